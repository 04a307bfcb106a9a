/* What a sync has sent: its position in the write-ahead log, and the state of each table. This is a
 * checkpoint in the node's store, and commits together with the messages. */
#ifndef QB_WAL_PROGRESS_H
#define QB_WAL_PROGRESS_H

#include "sql/capture/log.h"
#include "store/queue/checkpoint.h"

typedef struct wal_transaction {
    uint64_t commit_lsn; /* 0 for no transaction. */
    int64_t time_ms;
    uint32_t xid;
} wal_transaction;

typedef struct wal_position {
    /* Every transaction whose commit record is below this has been sent. 0 if there is no valid
     * position. */
    uint64_t lsn;
    wal_transaction last;  /* The last transaction that has been sent, wholly or in part. */
    uint64_t change_count; /* Of `last` that have been sent, if `last.commit_lsn` >= `lsn`. */
    uint64_t sequence;     /* Of the last message. */
    uint64_t timeline;
    uint64_t publication_version;
    bool is_leaving; /* The sync is being converted to triggers. */
} wal_position;

/** A relation that stores rows of a table: the table itself, or a partition. */
typedef struct wal_leaf {
    uint32_t id;
    uint64_t version; /* Changes if the relation leaves the publication or the table. */
    bool is_copied;
    const char *name; /* Quoted. Not stored, so nullptr until the table has been described. */
} wal_leaf;

/** The stored state of a table. */
typedef struct wal_table_state {
    qb_arena arena;
    const char *capture; /* The id of the row in the registry. */
    const char *definition;
    /* See evaluation.h. The query is nullptr if the table needs none. */
    const char *query;
    qb_span input_names;     /* A record. */
    qb_span generated_names; /* A record, or "no value". */
    const char *skip_reason; /* Why the table, which then has no leaf, is not synced, or nullptr. */
    QB_VECTOR(wal_leaf) leaves;
    qb_buffer last_key; /* A record: how far the first leaf without `is_copied` has been sent. */
    bool has_gap;       /* A change was missed, so a truncation and a new copy are due. */
} wal_table_state;

typedef enum wal_transition {
    WAL_NO_TRANSITION,
    WAL_UPDATE, /* Copy only the new leaves. */
    WAL_RESEND,
    WAL_TRUNCATE,
    WAL_DELETE /* Forget the table. */
} wal_transition;

typedef struct wal_table {
    char *source;          /* The quoted name. */
    wal_table_state state; /* `definition` is nullptr until the table's first transition. */
    bool is_dirty;         /* `state` differs from the store's. */
    /* How `next` replaces `state`, once the stream has reached the sync's `transition_lsn`. */
    wal_transition transition;
    wal_table_state next;
    bool was_interrupted;    /* Rows may have been sent even if there is no `state`. */
    bool is_partition;       /* Of another table of the sync. */
    uint64_t leaves_version; /* A hash of the latest result of wal/leaves.sql. */
    /* A hash of that and of the table's catalog rows, from before the latest comparison, or 0. */
    uint64_t compared_version;
    const char *reason;      /* For a warning, or nullptr. */
    sync_table *description; /* Of the latest state, while that has rows to copy. */
} wal_table;

typedef struct wal_progress {
    qb_store *store;
    char stream[128];
    int64_t version; /* Of the last checkpoint that was read or made. */
    wal_position position;
    uint64_t checkpoint_lsn; /* The `position.lsn` of that checkpoint. */
    char schema[160];        /* Of the registry, quoted. */
    QB_VECTOR(wal_table *) tables;
    bool is_damaged; /* A part failed its checksum, and so `position.lsn` is 0. */
} wal_progress;

/** Replaces @p progress with the stored state of the sync that has @p publication, in the database
 * of @p session. Set `store` first. */
qbr_status wal_progress_load(wal_progress *progress, const char *publication,
                             const sql_session *session, qbr_error *error);

/** Whether the state of a table has changed since the last checkpoint. */
bool wal_progress_is_dirty(const wal_progress *progress);

/** Makes @p out the update that stores @p progress. Reload @p progress unless that commits. */
void wal_progress_make_checkpoint(wal_progress *progress, store_checkpoint *out);

/** Stores @p progress, while no batch is in flight. */
qbr_status wal_progress_save(wal_progress *progress, qbr_error *error);

/** Frees the tables. */
void wal_progress_clear(wal_progress *progress);

/** Returns nullptr if there is no table named @p source. */
wal_table *wal_find_table(const wal_progress *progress, const char *source);

/** Returns nullptr if out of memory. */
wal_table *wal_get_or_create_table(wal_progress *progress, const char *source);

/** Returns the leaf of @p state that has @p id, or nullptr. */
wal_leaf *wal_find_leaf(const wal_table_state *state, uint32_t id);

/** Returns the leaf of @p state that is copied next, or nullptr. */
wal_leaf *wal_find_uncopied_leaf(const wal_table_state *state);

/** Whether every row and change of @p table has been sent, up to the position. */
static inline bool wal_table_is_complete(const wal_table *table)
{
    return table && table->state.definition && !table->state.has_gap &&
           !wal_find_uncopied_leaf(&table->state);
}

static inline void wal_record_gap(wal_table *table)
{
    table->is_dirty |= !table->state.has_gap;
    table->state.has_gap = true;
}

void wal_table_state_free(wal_table_state *state);

void wal_free_description(wal_table *table);

#endif
