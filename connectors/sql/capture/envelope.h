/* Writes change messages, for either capture mode. */
#ifndef QB_SQL_CAPTURE_ENVELOPE_H
#define QB_SQL_CAPTURE_ENVELOPE_H

#include "sql/capture/announcement.h"
#include "sql/commit/identity.h"

/** How to serialize the changes of one table that have one column set. */
typedef struct sync_format {
    struct sync_format *next;
    qb_span id; /* `id` and `column_set` identify the format. */
    qb_span column_set;
    size_t cell_count;    /* In each row of a sync_change. */
    size_t *cell_indexes; /* For each column of `layout`, its index among those cells. */
    sync_layout layout;   /* Has only the columns that are sent. */
    qb_row_writer *row_writer;
    qb_row_writer *key_writer;
    qb_span *key_cells;
    qb_span source;               /* The constant prefix of the envelope's `source` member. */
    qb_span group;                /* A truncation's group, and the start of every other. */
    qb_span lineage;              /* The JSON of `source.lineage`, or "no value" until read. */
    qb_span definition;           /* See sync_define_layout(). */
    bool is_in_batch;             /* Since the last sync_begin_batch(). */
    bool has_json;                /* Whether a column is of kind QB_JSON. */
    bool is_used;                 /* Since the last sync_refresh_lineage(). */
    bool has_obsolete_key;        /* See sync_check_obsolete_key(). */
    bool needs_key_check;         /* For translator.c: a change could replace a row of a replica. */
    uint64_t checked_key_version; /* For translator.c: from sync_read_key_version(), or 0. */
    qb_span checked_ids; /* For translator.c: the column ids at the last check of the selection. */
    bool has_logged_names; /* For translator.c: an image can end with the column names. */
    qb_span checked_names; /* For translator.c: the last logged names that proved safe. */
} sync_format;

/** The state of one thread that writes messages. Set `log`, and zero the other members. */
typedef struct sync_envelopes {
    sync_log *log;
    qb_arena arena;
    sync_format *formats;
    sql_identity database_id;
    sql_identity instance_id;
    sync_first_message_vector first_messages; /* Since the last sync_begin_batch(). */
    qb_arena scratch; /* `scratch` and `body` are reused for each message. */
    qb_buffer body;
} sync_envelopes;

typedef struct sync_change {
    qb_span operation;
    const qb_span *old_cells; /* Either row is nullptr if the change has no such row. */
    const qb_span *new_cells;
    qb_span sequence;
    qb_span time_ms;
    qb_span transaction; /* Further members of `source`, each after a comma. */
} sync_change;

/** Fails unless `options.subject`, which is set, uses only columns that @p source sends. */
qbr_status sync_check_subject(const sync_log *log, sync_table *source, qbr_error *error);

/** Returns the format that was added with @p id and @p column_set, or nullptr. */
sync_format *sync_find_format(const sync_envelopes *envelopes, qb_span id, qb_span column_set);

/** Adds a format for the table @p definition to @p envelopes, with the session of its log.
 * @p column_set is "no value", or replaces the definition's columns. Only the columns that
 * @p latest_definition selects are sent. */
qbr_status sync_add_format(sync_format **out, sync_envelopes *envelopes, qb_span id,
                           const char *definition, const char *latest_definition,
                           qb_span column_set, qbr_error *error);

/** Precedes the first change of a batch. */
void sync_begin_batch(sync_envelopes *envelopes);

/** Follows the last change of @p batch, and calls sync_announce(). */
qbr_status sync_finish_batch(sync_envelopes *envelopes, sql_session *session, qb_batch *batch,
                             qbr_error *error);

/** Writes the SQL_TRANSLATED_COUNT @p messages of @p change, in @p arena. The caller clears
 * `envelopes->scratch` between changes. */
qbr_status sync_write_envelope(sync_envelopes *envelopes, sync_format *format,
                               const sync_change *change, qb_message *messages, qb_arena *arena,
                               qbr_error *error);

/** Like sync_write_envelope(), but writes only a dead letter. @p change has no cells. */
qbr_status sync_write_withheld_change(sync_envelopes *envelopes, sync_format *format,
                                      const sync_change *change, qb_message *messages,
                                      qb_arena *arena, qbr_error *error);

/** Reads the lineage of each format with `is_used`, and sets @p has_changed if that differs from
 * the previous lineage. Must run after the changes were read: see invariant 1 in binding.h. */
qbr_status sync_refresh_lineage(sync_envelopes *envelopes, sql_session *session, bool *has_changed,
                                qbr_error *error);

void sync_envelopes_free(sync_envelopes *envelopes);

#endif
