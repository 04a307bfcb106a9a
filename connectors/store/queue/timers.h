/* Delays, times to live and retention. There is no daemon, so each reader of a queue runs due
 * timers first. */
#ifndef QB_STORE_QUEUE_TIMERS_H
#define QB_STORE_QUEUE_TIMERS_H

#include "store/engine/transaction.h"

/** Returns when the next message of any queue becomes due or expires, or 0. */
int64_t timers_get_next(store_db *db);

/** Inside a write, runs a bounded number of due timers. */
qbr_status timers_run(store_db *db, qbr_error *error);

/** Runs all due timers. Does nothing if @p store cannot be written. */
void timers_run_all_due(qb_store *store);

#endif
