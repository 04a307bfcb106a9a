/* A queue's depth and size, and the events that announce their changes. These functions run inside
 * a transaction of the store. */
#ifndef QB_STORE_QUEUE_COUNTERS_H
#define QB_STORE_QUEUE_COUNTERS_H

#include "store/engine/db.h"

/* Changes to one queue's counters, accumulated so that its row is written once. */
typedef struct counter_delta {
    int64_t queue_id, depth, bytes;
    bool has_arrivals;
    int64_t arrival_count; /* Messages added to the depth, without subtracting removals. */
    bool adds_groups;
} counter_delta;

/** Writes and clears @p delta, and wakes whoever waits for that change. */
void counters_flush(store_db *db, counter_delta *delta);

/** Wakes the receivers of @p queue_id. They wait for this write to end, so they find it committed
 * or its process dead. A signal after the commit could be lost in a crash. */
void entries_notify(store_db *db, int64_t queue_id);

queue_traits queue_get_traits(store_db *db, int64_t queue_id);

#endif
