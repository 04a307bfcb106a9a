/* The state of one WAL source, shared by the files of this directory. */
#ifndef QB_WAL_STATE_H
#define QB_WAL_STATE_H

#include "wal/copy.h"
#include "wal/wal.h"

/* The states of a table's row in the registry, in addition to "removed", and to "retired" for a
 * table that has moved to triggers. */
#define WAL_STATE_NEW "new"
#define WAL_STATE_RESTARTED "restarted" /* The table's first copy follows a truncation. */

enum {
    WAL_REFRESH_INTERVAL_MS = 1000
};

/** The sync's objects on the server. */
typedef struct wal_installation {
    uint64_t publication_version; /* 0 if there is no publication. */
    bool has_slot;
    bool is_slot_lost;
    uint64_t confirmed_lsn;
    bool has_registry;
} wal_installation;

struct wal_source {
    qb_source base;
    wal_options options;
    sync_source *trigger_source; /* For the same destination. nullptr once it has been taken. */
    sync_log *trigger_log;       /* Of `trigger_source`. */
    /* Its name is the publication's, and no table's. Borrows the session of `trigger_log`. */
    sync_log log;
    char slot[64];
    wal_installation installation;

    bool is_inspected; /* wal_begin_step() has called wal_load(), for the first connection. */
    bool is_validated;
    bool is_registered; /* `options.tables` have been added or removed. */
    /* `progress` is that of the store and of the batches in flight. Only the job that has the
     * exclusive lock changes `progress`. */
    bool is_loaded;
    const char *reset_reason; /* Why the position cannot be continued, or nullptr. */
    wal_progress progress;
    sync_envelopes envelopes;
    wal_stream stream;
    wal_copy copy;

    uint64_t transition_lsn; /* Where the tables' transitions take effect, or 0 if there is none. */
    uint64_t start_lsn;      /* Follows the changes that were committed when the job started. */
    uint64_t catalog_version;
    int64_t refresh_at;
    int64_t save_at;
    int64_t wait_started_at;
    int64_t restore_deadline; /* See restore.c. 0 unless the job waits for a restore. */
    int64_t skip_check_at;    /* See standby.c. This and `skip_check_lsn` are initially 0. */
    uint64_t skip_check_lsn;
    bool has_evaluation_failed;
    /* The database had no replica when its log reached `unbound_lsn`. `next_unbound_lsn` is the
     * result of the last wal/bindings.sql, which the next confirms. Both are 0 if unknown. */
    uint64_t unbound_lsn;
    uint64_t next_unbound_lsn;
    unsigned empty_claim_count; /* Since the last claim that had an item. */
    bool is_busy;               /* The last window had many transactions: see source.c. */
    int64_t window_end_ms;
    qb_id_generator id_generator;
};

/* installation.c */

/** Connects if necessary, sets the names of @p source, and reads `installation`, `progress` and the
 * registry. On a database other than PostgreSQL, only connects. */
qbr_status wal_load(wal_source *source, qbr_error *error);

qbr_status wal_read_installation(wal_source *source, qbr_error *error);

static inline bool wal_is_installed(const wal_source *source)
{
    return source->installation.publication_version != 0 || source->installation.has_slot ||
           source->progress.version != 0;
}

/** Fails if the server, the connection or the role cannot read the write-ahead log. */
qbr_status wal_check_server(wal_source *source, qbr_error *error);

/** Creates the registry if that is missing, and the publication. */
qbr_status wal_create_publication(wal_source *source, qbr_error *error);

/** Drops the slot, the publication and the stored position. */
qbr_status wal_drop_installation(wal_source *source, qbr_error *error);

/** Drops the installation of the wal_source @p context if that has no table, since its slot would
 * retain the server's log unnoticed. */
qbr_status wal_drop_if_unused(void *context, qbr_error *error);

/* slot.c */

/** Connects `source->stream`, without starting it. If the stored position cannot be continued,
 * creates a new slot and records a gap in each table. */
qbr_status wal_open_slot(wal_source *source, qbr_error *error);

qbr_status wal_start_stream(wal_source *source, qbr_error *error);

/* restore.c */

/** Before the slot is replaced, fails with QBR_TRANSIENT if the job should wait for a restore. */
qbr_status wal_check_no_restore(wal_source *source, qbr_error *error);

/* registry_backup.c */

/** Restores the rows that the registry has lost, and then backs up the current ones. Sets
 * `was_interrupted` of each table. The captures must have been loaded under the registry's lock. */
qbr_status wal_repair_registry(wal_source *source, qbr_error *error);

/** Adds the rows that the registry has lost to the loaded captures, and writes nothing. */
qbr_status wal_load_lost_captures(wal_source *source, qbr_error *error);

/** Records that @p capture is about to be removed, so that it is not restored. */
qbr_status wal_back_up_removal(wal_source *source, const sync_capture *capture, qbr_error *error);

qbr_status wal_delete_registry_backup(wal_source *source, qbr_error *error);

/* standby.c */

/** The maintenance of a job that lacks the exclusive lock. */
qbr_status wal_run_standby(wal_source *source, bool *has_work, qbr_error *error);

/* publication.c */

/** Installs the event trigger of wal/guard.sql, if that is missing and the role may. The
 * publication must exist. */
qbr_status wal_install_guard(wal_source *source, qbr_error *error);

/** Fails if a relation of @p table cannot be published. */
qbr_status wal_check_leaves(wal_source *source, sync_table *table, qbr_error *error);

/** Inside a transaction that has written the table's row of the registry, whose `reached` is
 * @p identities: publishes the leaves of @p table, with REPLICA IDENTITY FULL. */
qbr_status wal_publish_leaves(wal_source *source, sync_table *table, const char *identities,
                              qbr_error *error);

/** Appends the published leaves of @p table to @p out. Fails like wal_check_leaves(). */
qbr_status wal_read_leaves(wal_source *source, sync_table *table, wal_table_state *out,
                           bool *has_unpublished, qbr_error *error);

/** Inside a transaction, unpublishes every relation of @p capture, and restores its identity. */
qbr_status wal_release_all(wal_source *source, const sync_capture *capture, qbr_error *error);

/** The same in a transaction of its own, for the relations that have left the table, and for all of
 * them if the table has become a partition of another. Also releases a relation whose publication
 * now makes writes fail. Sets `table->is_partition` and `table->leaves_version`. */
qbr_status wal_release_former(wal_source *source, const sync_capture *capture, wal_table *table,
                              qbr_error *error);

/* registration.c */

/** Fails if @p table, which has its selection, cannot be synced. */
qbr_status wal_check_table(wal_source *source, sync_table *table, qbr_error *error);

/** Checks that each table that the options name can be synced. */
qbr_status wal_validate_tables(wal_source *source, qbr_error *error);

/** Inside a transaction, replaces the row of @p table with one whose id is `table->capture`. */
qbr_status wal_replace_row(wal_source *source, const sync_table *table, const char *state,
                           const char *identities, qbr_error *error);

/** Inside a transaction, writes a row of the registry for @p table and sets `table->capture`. */
qbr_status wal_insert_capture(wal_source *source, sync_table *table, const char *state,
                              qbr_error *error);

/** Adds @p named, or replaces its selection, unless `named->is_started` is set. */
sync_named_table_fn wal_add_named_table;

/** Calls wal_add_named_table() for each table that the options name. */
qbr_status wal_add_tables(wal_source *source, qbr_error *error);

/** Inside a transaction, releases the relations of @p capture and sets its state. */
qbr_status wal_stop_capture(wal_source *source, const sync_capture *capture, const char *state,
                            qbr_error *error);

/** Stops @p capture as "removed", in a transaction of its own. @p vars has {table} and {name}. */
qbr_status wal_remove_capture(wal_source *source, const sync_capture *capture, const sql_var *vars,
                              qbr_error *error);

/** Stops capturing the tables that the options name. */
qbr_status wal_remove_tables(wal_source *source, qbr_error *error);

/** Calls wal_add_tables() or wal_remove_tables(), unless `source->is_registered` is set. */
qbr_status wal_register_tables(wal_source *source, qbr_error *error);

/* reconciliation.c */

/** Sets @p out to the state that @p table has now, but for its leaves. */
qbr_status wal_make_state(wal_source *source, sync_table *table, const char *capture,
                          wal_table_state *out, qbr_error *error);

/** Sets @p is_complete if every row and change of @p table, which has @p capture, either has been
 * sent or is in the stream. */
qbr_status wal_check_complete(wal_source *source, const sync_capture *capture, sync_table *table,
                              bool *is_complete, qbr_error *error);

/** Reads a number that differs from `catalog_version` if wal_reconcile_tables() is due. */
qbr_status wal_read_catalog_version(wal_source *source, uint64_t *out, qbr_error *error);

/** Compares each table with its state, and schedules transitions. */
qbr_status wal_reconcile_tables(wal_source *source, qbr_error *error);

/** Applies the transition of @p table. Returns true if a truncation must be sent. */
bool wal_apply_transition(wal_source *source, wal_table *table);

/* claim.c */

/** Fills @p batch, and advances `source->progress` past its items. */
qbr_status wal_fill_batch(wal_source *source, qb_limits limits, qb_batch *batch, qbr_error *error);

/* conversion.c */

/** Deletes the rows of the tables that were removed or have moved to triggers, and then calls
 * wal_drop_if_unused(). */
qbr_status wal_purge_captures(wal_source *source, qbr_error *error);

#endif
