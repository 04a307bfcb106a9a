/* Lists and measures the syncs of one database, of any node, and changes nothing. */
#ifndef QB_SQL_STATUS_INVENTORY_H
#define QB_SQL_STATUS_INVENTORY_H

#include "core/sync_figures.h"
#include "sql/capture/log.h"

/** A replication slot of qbridge. Each number may be SYNC_UNKNOWN. */
typedef struct sync_slot {
    const char *name;
    const char *publication;
    bool has_publication;
    bool is_active;
    bool is_lost;
    const char *wal_status; /* May be nullptr. */
    int64_t server_lsn;
    int64_t confirmed_lsn;
    int64_t retained_bytes;
    int64_t safe_bytes;
    int64_t measured_at; /* By the database's clock, before `server_lsn` was read. */
} sync_slot;

/** A table that needs repair. */
typedef struct sync_problem {
    const char *source;
    qbr_error error; /* The message is the cause, and the hint is the fix. */
} sync_problem;

/** The rows of one registry that have the same log or publication. */
typedef struct sync_entry {
    const char *schema; /* Of the registry, quoted. */
    const char *name;   /* Of the log or the publication. Safe to use in SQL. */
    const char *node;
    const char *queue;                /* In lowercase. */
    QB_VECTOR(sync_capture) captures; /* Without the retired ones. `last_key` is nullptr. */

    /* sync_measure_entry() sets these, except `figures.is_wal`. */
    sync_figures figures;
    bool is_estimate;      /* Of `figures.backlog_count`. */
    int64_t first_seq;     /* Of the oldest change in a log, or SYNC_UNKNOWN. */
    const sync_slot *slot; /* nullptr if there is none. */

    QB_VECTOR(sync_problem) problems; /* From sync_find_problems(). */
} sync_entry;

/** Calls sync_add_skipped_table() for each table that the WAL sync @p entry skips. Only the sync's
 * own node has stored those. */
typedef qbr_status sync_skipped_tables_fn(void *context, sql_session *session, sync_entry *entry,
                                          qbr_error *error);

/** To initialize, set `session` and optionally `find_skipped_tables` and `context`, and zero the
 * other members. */
typedef struct sync_inventory {
    sql_session *session;
    sync_skipped_tables_fn *find_skipped_tables;
    void *context;
    qb_arena arena;
    QB_VECTOR(sync_entry) entries;
    QB_VECTOR(sync_slot) slots;
    /* The registries that this role cannot read, or cannot read safely. */
    QB_VECTOR(struct sync_unreadable_registry {
        const char *schema;
        qbr_error error;
    })
    unreadable_registries;
} sync_inventory;

/** Lists the slots, and the syncs to @p destination, which is "NODE/QUEUE" in any case, or nullptr
 * for all. A database that does not support sync has none. */
qbr_status sync_inventory_load(sync_inventory *inventory, const char *destination,
                               qbr_error *error);

/** Measures @p entry. The lag of a slot that is behind stays unknown. */
qbr_status sync_measure_entry(sync_inventory *inventory, sync_entry *entry, qbr_error *error);

/** Sets the `problems` of @p entry, and `figures.broken_table_count`. After @p trigger_deadline, on
 * the monotonic clock, checks only the tables that have a selection, and no triggers. After a
 * failure, those found so far remain. */
qbr_status sync_find_problems(sync_inventory *inventory, sync_entry *entry,
                              int64_t trigger_deadline, qbr_error *error);

/** Makes @p reason the problem of the table @p source in @p entry, unless that table has one. */
void sync_add_skipped_table(sync_entry *entry, const char *source, const char *reason);

/** Returns the problem of the table @p source in @p entry, or nullptr. */
const qbr_error *sync_get_problem(const sync_entry *entry, const char *source);

/** Does not close `session`. */
void sync_inventory_free(sync_inventory *inventory);

#endif
