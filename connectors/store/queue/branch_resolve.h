/* Commits or rolls back the store's branches: for their owner, for recovery, or for another
 * transaction manager. */
#ifndef QB_STORE_QUEUE_BRANCH_RESOLVE_H
#define QB_STORE_QUEUE_BRANCH_RESOLVE_H

#include "store/engine/transaction.h"

/* These values, except BRANCH_MISSING, are persisted in the store. */
typedef enum branch_state {
    BRANCH_MISSING = -1,
    BRANCH_ACTIVE = 0,
    BRANCH_PREPARED = 1,
    BRANCH_HEURISTIC_COMMIT = 2,
    BRANCH_HEURISTIC_ROLLBACK = 3
} branch_state;

/** Sets up the resource through which recovery sees the store's branches. */
void branch_init_resource(qb_store *store);

/** Inside a write, commits or rolls back the branch @p owner_id. */
void branch_resolve(store_db *db, int64_t owner_id, bool commit);

/** Like branch_resolve(), in a separate write, for the branch's owner. @p commit_ticket may be
 * nullptr. */
qbr_status branch_write_outcome(qb_store *store, const xa_commit_ticket *commit_ticket,
                                const xa_id *id, bool commit, qbr_error *error);

/** Releases the messages of the reservation @p owner_id; on failure, recovery does so later. With
 * @p handler_crashed, marks them as poison candidates. */
void branch_release_reservation(qb_store *store, int64_t owner_id, bool handler_crashed);

/* The branches of X/Open transaction managers. For those of peers, see subordinate.h. */

typedef enum foreign_command {
    FOREIGN_COMMIT,
    FOREIGN_ROLLBACK,
    FOREIGN_FORGET /* Deletes a branch that has a heuristic outcome. */
} foreign_command;

qbr_status foreign_find_branch(qb_store *store, qb_span xid, branch_state *state, qbr_error *error);

/** Durably applies another transaction manager's @p command, if the branch's @p state allows the
 * command. */
qbr_status foreign_apply_command(qb_store *store, qb_span xid, foreign_command command,
                                 branch_state *state, qbr_error *error);

/** Appends the XID of each foreign branch to @p xids, each prefixed by a length byte. */
qbr_status foreign_list_xids(qb_store *store, qb_buffer *xids, qbr_error *error);

#endif
