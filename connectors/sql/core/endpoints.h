/* A table as a source and as a sink. The strings in the options must outlive the endpoint. */
#ifndef QB_SQL_CORE_ENDPOINTS_H
#define QB_SQL_CORE_ENDPOINTS_H

#include "core/sink.h"
#include "core/source.h"
#include "message/row_mapping.h"
#include "sql/core/driver.h"

typedef enum sql_commit_mode {
    SQL_COMMIT_AUTO,
    SQL_COMMIT_XA,
    SQL_COMMIT_MARKER
} sql_commit_mode;

typedef struct sql_table_config {
    sql_connect_fn *connect;
    const char *address;
    const char *table;
    sql_commit_mode commit_mode;
    bool dry_run;         /* Create nothing. */
    bool has_inbox;       /* The table is the sink of an at-least-once source. */
    bool allows_rounding; /* The sink rounds a value that is too precise for its column. */
    bool allows_loss;     /* For a replica: see qb_column.accepts_non_canonical. */
    bool fires_triggers;  /* A replica's triggers and foreign keys stay enabled. */
    struct sql_replica_settings *replica_settings; /* Required for an apply. */
    bool is_read_only;           /* The source keeps its rows, and joins no transaction. */
    const char *const *includes; /* nullptr, or as for sql_describe_document(). */
    bool has_offsets;            /* The table is the sink of a source that has `stores_offsets`. */
} sql_table_config;

/** The indexes of the messages that sql_translator_ops.translate may write. */
enum {
    SQL_TRANSLATED_MESSAGE,
    SQL_TRANSLATED_DEAD_LETTER, /* Written if the row cannot be sent whole: see qb_item. */
    SQL_TRANSLATED_COUNT
};

struct sql_session;

/** Builds the messages of a change log's rows. Each worker has its own translator. */
typedef struct sql_translator_ops {
    /** Returns nullptr if allocation fails. */
    void *(*create)(void *context);
    /** Runs before each read of the log. */
    void (*begin_batch)(void *translator);
    qbr_status (*translate)(void *translator, const qb_span *cells, qb_message *messages,
                            qb_arena *arena, qbr_error *error);
    /** Runs after each read of the log, on the same @p session. Sets @p has_changed if the rows
     * must be read and translated again. */
    qbr_status (*refresh)(void *translator, struct sql_session *session, bool *has_changed,
                          qbr_error *error);
    /** Runs after the last read for @p batch, and may add headers to its messages. */
    qbr_status (*finish_batch)(void *translator, struct sql_session *session, qb_batch *batch,
                               qbr_error *error);
    void (*destroy)(void *translator);
} sql_translator_ops;

typedef struct sql_source_options {
    const char *where; /* nullptr for every row. */
    const char *set;   /* nullptr to delete the rows. */
    const char *order_by;
    const char *columns; /* Comma-separated. nullptr for all. */
    const char *subject; /* nullptr for the table's name. */
    bool allow_loss;
    uint64_t limit; /* The maximum number of rows that the job will claim, or 0. */
    bool xml;
    const char *xml_root;         /* nullptr for the table's name. */
    qb_span headers;              /* For every message. */
    const char *select;           /* Replaces `columns`, unless nullptr. */
    bool keeps_rows;              /* See source/export.h. */
    const char *body_column;      /* Or nullptr. */
    qb_row_properties properties; /* Its `has_column_body` follows from `body_column`. */
    size_t max_body; /* Of the destination, so that a far larger row need not be read. Or 0. */

    bool prefers_key;      /* A row is located by its key, if it has one, and not by its row id. */
    bool needs_no_locator; /* The caller neither removes nor lists single rows. */
    void (*warn)(void *context, const char *line); /* May be nullptr. */

    /* Set for a change log, which is read without locks and always in order. */
    const sql_translator_ops *translator;
    void *context; /* For `warn` and `translator->create`. */
} sql_source_options;

typedef enum sql_conflict_policy {
    SQL_CONFLICT_REJECT,
    SQL_CONFLICT_UPDATE,
    SQL_CONFLICT_DISCARD
} sql_conflict_policy;

qbr_status sql_source_create(qb_source **out, const sql_table_config *config,
                             const sql_source_options *options, qbr_error *error);

/** Discards the state of each translator of @p self. No batch may be open. */
qbr_status sql_source_recreate_translators(qb_source *self, qbr_error *error);

qbr_status sql_sink_create(qb_sink **out, const sql_table_config *config,
                           sql_conflict_policy conflict, const qb_mapping_options *mapping,
                           qbr_error *error);

/** Creates a sink that applies the messages of a sync. If `config->table` is nullptr, each message
 * goes to the table that has the schema and the name of its source: see routing.h. */
qbr_status sql_apply_sink_create(qb_sink **out, const sql_table_config *config, qbr_error *error);

#endif
