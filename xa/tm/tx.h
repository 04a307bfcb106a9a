/* The transactions of a run. README.md has the protocol and the invariants. */
#ifndef QB_TM_TX_H
#define QB_TM_TX_H

#include "tm/run.h"

typedef struct xa_tx xa_tx;

/** Begins the run's next transaction. Different threads may run different transactions. */
qbr_status xa_tx_begin(xa_tx **out, xa_run *run, qbr_error *error);

const xa_id *xa_tx_get_id(const xa_tx *tx);

/** Starts a branch on @p resource, unless @p resource has a branch. The resource must outlive the
 * transaction. */
qbr_status xa_tx_join(xa_tx *tx, xa_resource *resource, qbr_error *error);

/** Whether no resource has joined. */
bool xa_tx_is_empty(const xa_tx *tx);

/** Returns the participant at @p index, counted from 0 in join order, or nullptr. */
xa_resource *xa_tx_get_participant(const xa_tx *tx, size_t index);
/** Returns the participant whose role is XA_LOCAL, or nullptr. */
xa_resource *xa_tx_get_local(const xa_tx *tx);

/**
 * Commits, after every earlier transaction of the run has been decided, and frees @p tx.
 *
 * @return QBR_OK once the commit point is durable, even if phase two must be left to
 *         xa_run_resolve(); QBR_UNKNOWN if the decider's reply was lost; anything else means that
 *         the transaction rolled back.
 */
qbr_status xa_tx_commit(xa_tx *tx, qbr_error *error);

/** Prepares a transaction whose only participant is the store, and whose branch is marked as
 * foreign, and frees @p tx. After a failure the branch may still be prepared. */
qbr_status xa_tx_prepare_subordinate(xa_tx *tx, qbr_error *error);

/** Rolls back and frees @p tx, which may be nullptr. See xa_run_resume(). */
void xa_tx_abort(xa_tx *tx);

#endif
