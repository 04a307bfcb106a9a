/* Adds new messages to their queues, or to the subscribers of their topic. */
#ifndef QB_STORE_QUEUE_ARRIVAL_H
#define QB_STORE_QUEUE_ARRIVAL_H

#include "store/queue/entry.h"

/** Inside a write, stores the pending packs of @p writer: directly in their queues if @p owner_id
 * is ENTRY_READY, otherwise held by that branch. Fails if a queue was deleted or would exceed its
 * quota. */
qbr_status entries_add(store_db *db, const pack_writer *writer, int64_t owner_id, qbr_error *error);

/** Like entries_add(), for messages of the atomic run @p run_id, unless that is 0. */
qbr_status entries_add_to_run(store_db *db, const pack_writer *writer, int64_t owner_id,
                              int64_t run_id, qbr_error *error);

/** Counts the messages that entries_add() would store, once for each subscriber that gets them. */
int64_t entries_count_messages(const pack_writer *writer);

#endif
