/* A source that yields the changes of PostgreSQL tables from the write-ahead log. README.md in this
 * directory explains why no change is missed or repeated. */
#ifndef QB_WAL_WAL_H
#define QB_WAL_WAL_H

#include "sql/capture/sync.h"
#include "store/engine/store.h"

typedef struct wal_source wal_source;

typedef struct wal_options {
    qb_store *store; /* Has the position, and must have the source's destination. */
    qb_event *stop;
    /* The source is drained once it has passed the changes that were committed when it started. */
    bool stops_at_start;
    /** Resolves the node's prepared transactions in @p database, for which a new slot would wait.
     */
    void (*recover)(void *context, xa_resource *database);
    void *context;
} wal_options;

qbr_status wal_source_create(wal_source **out, const sql_table_config *config,
                             const sql_sync_options *sync_options, const wal_options *options,
                             qbr_error *error);

/** Closing the result frees @p source. */
qb_source *wal_get_source(wal_source *source);

typedef enum wal_mode {
    WAL_MODE_UNCHANGED, /* Triggers, unless the sync is installed on the write-ahead log. */
    WAL_MODE_TRIGGERS,
    WAL_MODE_WAL
} wal_mode;

/** What a job does next. After draining, it calls wal_begin_step() again. */
typedef enum wal_step {
    WAL_STEP_RUN_TRIGGERS,
    WAL_STEP_RUN_WAL,
    WAL_STEP_DRAIN_TRIGGERS, /* Drain a trigger source that names no table, and uninstall that. */
    WAL_STEP_DRAIN_WAL       /* Drain a WAL source that names no table, and uninstall that. */
} wal_step;

/** Compares the installed sync, on any database, with @p mode. If they differ, or a conversion was
 * interrupted, moves each table to the other mode unless @p is_read_only. */
qbr_status wal_begin_step(wal_source *source, wal_mode mode, bool is_read_only, wal_step *out,
                          qbr_error *error);

/** For WAL_STEP_RUN_TRIGGERS: returns a trigger source with the options and the connection of
 * @p source. The caller owns the result, and may then only close @p source. */
sync_source *wal_take_trigger_source(wal_source *source);

/** Like sql_sync_dry_run(). */
qbr_status wal_dry_run(wal_source *source, qb_buffer *script, qbr_error *error);

/** Like sql_sync_check_complete(). */
qbr_status wal_check_skipped_tables(const wal_source *source, qbr_error *error);

/** Like sql_sync_uninstall(). Also removes the tables that have moved to triggers, and after the
 * last table the slot and the publication. */
qbr_status wal_uninstall(wal_source *source, qbr_error *error);

#endif
