/* Transactions on the store, for the files under store/. */
#ifndef QB_STORE_ENGINE_TRANSACTION_H
#define QB_STORE_ENGINE_TRANSACTION_H

#include <pthread.h>

#include "store/engine/db.h"
#include "store/engine/wal.h"
#include "tm/log.h"

typedef struct qb_store qb_store;

/** The store's own branches, as a resource that needs no transaction to list and finish them. */
typedef struct store_resource {
    xa_resource base;
    qb_store *store;
} store_resource;

/** The body of a transaction. May run on another thread, and must call no other resource. On
 * failure, its changes are rolled back. The body need not check for errors of @p db. */
typedef qbr_status store_work(store_db *db, void *context, qbr_error *error);

struct qb_store {
    xa_log log; /* First member, so that an xa_log * can be cast to a qb_store *. */
    store_resource branches;
    int directory;
    store_lock_file lock_file;
    wal_guard guard;
    const char *adoption_reason;
    bool has_lost_writes; /* The reason is that the store lacks its last synced writes. */
    /* Runs after a write that found damage. Its context is the store_damage. */
    store_work *quarantine;
    /* Runs before a write while disk space is short, until it fails for lack of anything to delete.
     * Its context is `has_reported_discard`. */
    store_work *free_space;
    _Atomic size_t expected_bytes; /* See store_expect_bytes(). */
    bool has_reported_discard;
    _Atomic int64_t damaged_message_count; /* That this handle has quarantined or skipped. */

    pthread_mutex_t db_mutex; /* Guards the next four members. */
    store_db db;
    int synchronous;        /* The connection's setting: 1 for FULL, 0 for NORMAL, -1 if unknown. */
    int64_t recorded_clock; /* The clock that this handle last put in the clock file, or 0. */
    bool poisoned;          /* A commit failed in a way that leaves the file in doubt. */

    pthread_mutex_t writer_queue_mutex; /* Guards the queue of writers. */
    struct store_job *first_writer;
    struct store_job *last_writer;
    bool has_leader;
};

typedef enum store_durability {
    STORE_LAZY,   /* A power failure may undo this write and all later writes. */
    STORE_SYNCED, /* Durable, with all earlier writes, before becoming visible. */
    /* Synced, and never part of a group commit, whose savepoints keep each changed page in memory.
     */
    STORE_SYNCED_ALONE
} store_durability;

/** Runs @p work in a write transaction. Concurrent writers share one group commit. Returns
 * QBR_UNKNOWN if that commit failed with an I/O error, and QBR_TRANSIENT if the write found damaged
 * messages, which are then quarantined, or if the write lock timed out. */
qbr_status store_write(qb_store *store, store_durability durability, store_work *work,
                       void *context, qbr_error *error);

/** Announces that a later write adds @p byte_count bytes of messages, for which histories must
 * leave space. */
void store_expect_bytes(qb_store *store, size_t byte_count);

/** Quarantines the entry of @p damage, and reports that. */
qbr_status store_quarantine(qb_store *store, store_damage damage, qbr_error *error);

/** Logs that the messages of @p damage are not delivered, with the @p consequence. */
void store_report_damage(qb_store *store, const store_damage *damage, const char *consequence);

/** Like store_write(), at the position in the commit order that @p commit_ticket gives. */
qbr_status store_write_ordered(qb_store *store, const xa_commit_ticket *commit_ticket,
                               store_durability durability, store_work *work, void *context,
                               qbr_error *error);

/** Like store_write(), for housekeeping: waits only briefly for the lock. Returns true on success.
 */
bool store_try_write(qb_store *store, store_durability durability, store_work *work, void *context);

/** Whether a write has failed only to quarantine damaged messages, and so can be repeated at once.
 */
static inline bool store_has_quarantined(qbr_status status, const qbr_error *error)
{
    return status == QBR_TRANSIENT && error->cause == QBR_CAUSE_CORRUPT;
}

enum {
    STORE_RECHECK_MS = 100
};

/** Reads the @p sequence of @p event, which a write signals before it commits. Returns true if a
 * later store_read() sees every write that has signaled so far. Otherwise read again after
 * STORE_RECHECK_MS. */
bool store_observe_event(qb_store *store, const qb_event *event, uint32_t *sequence);

/** Runs @p work on a snapshot, without blocking other processes. @p work must return quickly. */
qbr_status store_read(qb_store *store, store_work *work, void *context, qbr_error *error);

#endif
