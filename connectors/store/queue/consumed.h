/* Deferred removals. A commit that consumes one message of each of many groups would update an
 * entry for each. It appends one row to the table `consumed` instead, and the messages stay in
 * their reservation until the rows are applied together. These functions run inside a write. */
#ifndef QB_STORE_QUEUE_CONSUMED_H
#define QB_STORE_QUEUE_CONSUMED_H

#include "store/queue/entry.h"

/** Records that the messages of @p entries, which one reservation holds, are consumed. */
void consumed_append(store_db *db, const store_entry_vector *entries);

/** Removes the consumed messages of the reservation @p owner_id from their queue. */
void consumed_apply(store_db *db, int64_t owner_id);

#endif
