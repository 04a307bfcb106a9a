/* Sends an atomic run to a peer: stages a copy of its messages, and then prepares that copy. */
#ifndef QB_REMOTE_ATOMIC_RUN_H
#define QB_REMOTE_ATOMIC_RUN_H

#include "remote/remote.h"
#include "tm/tx.h"

typedef struct remote_run {
    remote_session *session; /* Opened with REMOTE_MODE_PUT. */
    int64_t id;
    int64_t message_count;
    int64_t position; /* Where the messages that the peer has staged end. */
} remote_run;

/** Sets `run->position`, and discards any other run that this node has staged for the queue. Sets
 * @p queue to the queue's description, and clears @p is_supported if the peer cannot stage a run.
 */
qbr_status remote_run_resume(remote_run *run, qb_queue *queue, bool *is_supported,
                             qbr_error *error);

/** Stages @p batch, which has the messages from `run->position` to @p end_position. Fails with
 * QBR_ITEM if the queue can never accept one of them. */
qbr_status remote_run_stage(remote_run *run, qb_batch *batch, int64_t end_position,
                            qbr_error *error);

/** Prepares the staged run as a branch of @p tx. A rollback leaves the run staged. */
qbr_status remote_run_prepare(const remote_run *run, xa_tx *tx, qbr_error *error);

/** Discards whichever run this node has staged for the queue of @p session. */
qbr_status remote_run_discard(remote_session *session, qbr_error *error);

#endif
