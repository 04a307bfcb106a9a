/* Publishes a sync job's lag, backlog and retained WAL to the node's store: every few seconds, even
 * while the job is blocked, and at the job's end. A failure never affects the job. */
#ifndef QB_JOB_SYNC_REPORTER_H
#define QB_JOB_SYNC_REPORTER_H

#include <qbridge/move.h>

#include "node/queue_location.h"

typedef struct sync_reporter sync_reporter;

/** Starts a thread for the sync to @p to, which opens its own connection when it first measures.
 * Returns nullptr if the job has nothing to report, or on failure. */
sync_reporter *sync_reporter_start(qbr_node *node, const qbr_move_options *options,
                                   const queue_location *to);

/** Lets @p reporter, which may be nullptr, start to measure, now that the job has finished or
 * stalled in its set-up. On SQLite, a reader would parse the schema again after each new trigger.
 */
void sync_reporter_activate(sync_reporter *reporter);

/** Publishes once more, and frees @p reporter, which may be nullptr. Waits only a few seconds for
 * the database. @p is_interrupted means that the job has failed or was stopped. */
void sync_reporter_stop(sync_reporter *reporter, bool is_interrupted);

#endif
