/* The interface of the transaction manager's decision log. Thread-safe. */
#ifndef QB_TM_LOG_H
#define QB_TM_LOG_H

#include "base/arena.h"
#include "base/sequencer.h"
#include "tm/resource.h"

typedef struct xa_log xa_log;

/** A decided branch, and the resource's own transaction id (`value`), by which the resource can
 * report the branch's actual outcome. */
typedef struct xa_native_xid {
    uint64_t number;
    xa_locator resource;
    int64_t value;
} xa_native_xid;

typedef struct xa_decision {
    xa_id id;
    uint64_t
        completed_number; /* The run's native XIDs up to this transaction number can be deleted. */
    const xa_native_xid *native_xids;
    size_t native_xid_count;
} xa_decision;

/** The log's record of a run. */
typedef struct xa_record {
    bool found;
    bool authoritative; /* False once the store has been adopted: the record may be incomplete. */
    uint64_t committed_number; /* The last transaction that the log itself decided. */
    int64_t started_at;        /* Milliseconds since the Unix epoch. */
    xa_locator *resources;
    size_t resource_count;
    xa_native_xid *native_xids;
    size_t native_xid_count;
} xa_record;

/** A transaction's position in the order of store writes. The store advances `sequencer` as soon as
 * the write is queued, so that the next transaction's write can share the same fsync. The store
 * sets `write_failed` if the write fails, and fails the write if that flag is already set
 * (invariant 8). */
typedef struct xa_commit_ticket {
    qb_sequencer *sequencer;
    uint64_t number;
    _Atomic bool *write_failed;
} xa_commit_ticket;

typedef enum xa_lock_kind {
    XA_LOCK_OWNER,   /* Does not wait. */
    XA_LOCK_RECOVERY /* Waits for another recovery of the run, but not for its owner. */
} xa_lock_kind;

typedef struct xa_log_ops {
    /** Acquires the lock of @p run. Sets @p handle to -1 if the run has a live owner. */
    qbr_status (*lock)(xa_log *self, uint64_t run, xa_lock_kind kind, int *handle,
                       qbr_error *error);
    void (*unlock)(xa_log *self, int handle);
    /** Durably adds @p resource to the record of @p run, and creates the record if necessary. */
    qbr_status (*register_resource)(xa_log *self, const xa_id *run, const xa_locator *resource,
                                    qbr_error *error);
    /** Commits the work of @p local and @p decision in one write. Either may be nullptr. Any
     * failure except QBR_UNKNOWN guarantees that neither was written. */
    qbr_status (*decide)(xa_log *self, xa_resource *local, const xa_decision *decision,
                         const xa_commit_ticket *ticket, qbr_error *error);
    /** Prepares the work of @p local, as xa_resource_ops.prepare would. */
    qbr_status (*prepare)(xa_resource *local, const xa_commit_ticket *ticket, qbr_error *error);
    /** Commits the branch of @p local after that branch is prepared and decided. */
    qbr_status (*publish)(xa_resource *local, const xa_commit_ticket *ticket, qbr_error *error);
    /** Makes a synced write, after which everything that can be read is durable. */
    qbr_status (*sync)(xa_log *self, qbr_error *error);
    qbr_status (*read)(xa_log *self, uint64_t run, xa_record *out, qb_arena *arena,
                       qbr_error *error);
    /** Durably saves the recoverable messages of transaction @p id, whose branch was rolled back
     * externally in the resource of @p native_xid, and deletes @p native_xid. Describes the damage
     * in @p damage_report. */
    qbr_status (*recover_messages)(xa_log *self, const xa_id *id, const xa_native_xid *native_xid,
                                   qbr_error *damage_report, qbr_error *error);
    /** Optional: deletes a run's native XIDs up to @p last. After a failure they are deleted
     * later. */
    void (*prune)(xa_log *self, const xa_id *last);
    /** Appends to @p runs an xa_id for each recorded run that is unresolved. */
    qbr_status (*list_unresolved)(xa_log *self, xa_id_vector *runs, qbr_error *error);
    /** Marks @p run as resolved, or deletes its record if @p erase is set. */
    qbr_status (*finalize_run)(xa_log *self, uint64_t run, bool erase, qbr_error *error);
} xa_log_ops;

struct xa_log {
    const xa_log_ops *ops;
    char node[XA_NODE_SIZE];
    /* The log is lost at process exit, so no prepared branch may depend on the log. */
    bool in_memory;
    xa_resource *local; /* Lists and finishes the store's own branches, from any thread. */
};

/** Everything that transactions and recovery need from the layers above. */
typedef struct xa_manager {
    xa_log *log;
    /** Reconnects to the resource at @p locator. The caller verifies its identity. */
    qbr_status (*reopen)(void *context, const xa_locator *locator, xa_resource **out,
                         qbr_error *error);
    void *context;
} xa_manager;

#endif
