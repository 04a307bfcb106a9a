#include "store/queue/counters.h"

#include <assert.h>

void entries_notify(store_db *db, int64_t queue_id)
{
    assert(db->is_writing);
    qb_event_signal(lock_file_get_receiver_event(db->lock_file, queue_id));
    qb_event_signal(lock_file_get_watcher_event(db->lock_file, queue_id));
}

queue_traits queue_get_traits(store_db *db, int64_t queue_id)
{
    if (db->cached_traits.id != queue_id) {
        const int64_t flags =
            DB_RUN(db, "SELECT (has_groups <> 0) + 2 * (retain_ms > 0) FROM queue WHERE id = ?1",
                   queue_id);
        db->cached_traits = (queue_traits){queue_id, flags & 1, flags & 2};
    }
    return db->cached_traits;
}

void counters_flush(store_db *db, counter_delta *delta)
{
    if (delta->depth != 0 || delta->bytes != 0 || delta->arrival_count != 0)
        DB_RUN(db,
               "UPDATE queue SET depth = depth + ?2, bytes = bytes + ?3, arrivals = arrivals + ?4"
               " WHERE id = ?1",
               delta->queue_id, delta->depth, delta->bytes, delta->arrival_count);
    /* A message that leaves may unblock its group. */
    if (delta->has_arrivals ||
        (delta->depth != 0 && queue_get_traits(db, delta->queue_id).has_groups))
        entries_notify(db, delta->queue_id);
    else if (delta->depth != 0)
        qb_event_signal(lock_file_get_watcher_event(db->lock_file, delta->queue_id));
    *delta = (counter_delta){0};
}
