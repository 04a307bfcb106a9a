/* The interface that a connector implements to take part in transactions. One thread uses a
 * resource at a time, and a resource works on one branch at a time. */
#ifndef QB_TM_RESOURCE_H
#define QB_TM_RESOURCE_H

#include "base/buffer.h"
#include "base/vector.h"
#include "tm/id.h"

/* The log stores these numbers. */
typedef enum xa_role {
    XA_LOCAL = 0,
    XA_PREPARES = 1,
    XA_LAST_RESOURCE = 2
} xa_role;

/** The log's record of a resource, used to reconnect to the resource and to verify its identity. */
typedef struct xa_locator {
    xa_role role;
    const char *identity; /* Independent of the address used to connect. */
    const char *history;  /* Changes when the resource may have lost committed state. */
    const char *address;  /* Holds no password (invariant 11). */
    const char *detail;   /* Any other parameters that reopen() needs. */
} xa_locator;

/** Also compares addresses, since identically provisioned servers can share an identity. */
static inline bool xa_locator_equal(const xa_locator *a, const xa_locator *b)
{
    return a->role == b->role && strcmp(a->identity, b->identity) == 0 &&
           strcmp(a->history, b->history) == 0 && strcmp(a->address, b->address) == 0;
}

/** A branch that a resource holds. */
typedef struct xa_branch_info {
    xa_id id;
    bool prepared;
    bool foreign;     /* Decided by another transaction manager. */
    xa_name superior; /* If that manager is another node, its name for the branch. */
} xa_branch_info;

typedef QB_VECTOR(xa_branch_info) xa_branch_info_vector;

typedef enum xa_marker_state {
    XA_HAS_MARKER,
    XA_NEVER_COMMITTED,
    XA_MARKER_UNKNOWN /* No marker exists, but the resource has no record of that part of the run.
                       */
} xa_marker_state;

typedef struct xa_resource xa_resource;

typedef struct xa_resource_ops {
    /** Starts work on a branch. */
    qbr_status (*begin)(xa_resource *self, const xa_id *id, qbr_error *error);
    /** Rolls back unprepared work. Returns false if the work may remain until recovery. */
    bool (*rollback)(xa_resource *self);
    /** Optional: the transaction has ended, and no longer refers to the resource. */
    void (*detach)(xa_resource *self);
    /** Optional: sets @p is_fenced if the dead @p run has no session left that could prepare or
     * hold a lock. If @p terminate is set, also tries to terminate those sessions. */
    qbr_status (*fence)(xa_resource *self, const xa_id *run, bool terminate, bool *is_fenced,
                        qbr_error *error);
    /** Closes a resource that recovery opened. */
    void (*close)(xa_resource *self);

    /* For XA_PREPARES. XA_LOCAL implements finish() and list(), and prepares through the log. */

    /** Makes the work durable but undecided. QBR_UNKNOWN if the branch may have been prepared. */
    qbr_status (*prepare)(xa_resource *self, qbr_error *error);
    /** Commits or rolls back branch @p id. Returns QBR_OK only if the resource acknowledged the
     * command. */
    qbr_status (*finish)(xa_resource *self, const xa_id *id, bool commit, qbr_error *error);
    /** Appends to @p branches an xa_branch_info for every qbridge branch, of any node. */
    qbr_status (*list)(xa_resource *self, xa_branch_info_vector *branches, qbr_error *error);
    /** For a resource that sets `native_xid`: sets @p rolled_back if the branch with @p native_xid
     * is known to have rolled back. */
    qbr_status (*query_native_xid)(xa_resource *self, int64_t native_xid, bool *rolled_back,
                                   qbr_error *error);

    /** Finish a branch after those of other resources: its commit unblocks message groups, whose
     * next receivers must see the rest of the transaction. */
    bool finishes_last;

    /* For XA_LAST_RESOURCE. */

    /** Commits a "begun" marker for @p run. Without that marker, a missing marker does not prove an
     * abort (invariant 10). */
    qbr_status (*register_run)(xa_resource *self, const xa_id *run, qbr_error *error);
    /** Writes the transaction's marker, uncommitted, and waits for the acknowledgement. */
    qbr_status (*write_marker)(xa_resource *self, qbr_error *error);
    /** Commits durably. Any failure except QBR_UNKNOWN guarantees a rollback (invariant 2). */
    qbr_status (*commit)(xa_resource *self, qbr_error *error);
    /** Determines the final outcome of transaction @p id (invariant 4). */
    qbr_status (*query_outcome)(xa_resource *self, const xa_id *id, xa_marker_state *out,
                                qbr_error *error);
    /** Deletes a run's markers up to `last->number`, or every row of the run if that is 0. The
     * resource stays authoritative for later numbers. */
    qbr_status (*delete_markers)(xa_resource *self, const xa_id *last, qbr_error *error);
} xa_resource_ops;

struct xa_resource {
    const xa_resource_ops *ops;
    xa_locator locator;
    bool address_changed; /* Reopened at an address other than the recorded one, so possibly a
                             copy. */
    int64_t native_xid;   /* The id of the last prepared branch for query_native_xid(), or 0. */
};

#endif
