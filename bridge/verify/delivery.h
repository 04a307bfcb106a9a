/* Finds the time before which every change of a sync has reached its replica.
 *
 * The monitor follows one marker at a time. A marker is the source's position at its start time. It
 * passes the sync when the log or the slot has nothing older, and passes the queue when the
 * messages that had arrived by then have left. A stage that makes no progress for the timeout is
 * stalled, and is no longer waited for. If the queue is on another node, the timeout replaces that
 * stage. */
#ifndef QB_VERIFY_DELIVERY_H
#define QB_VERIFY_DELIVERY_H

#include "node/node.h"
#include "sql/status/inventory.h"

typedef enum delivery_stage {
    DELIVERY_START,
    DELIVERY_SYNC,
    DELIVERY_QUEUE,
    DELIVERY_COMMIT /* The replica commits just after the queue. */
} delivery_stage;

/** Times are on the monotonic clock. */
typedef struct delivery_monitor {
    const sync_entry *entry; /* nullptr for a sync whose registry cannot be read. */
    int64_t delivered_until;
    bool is_stalled;           /* In `stage`. */
    bool has_assumed_delivery; /* A marker has passed the queue by the timeout. */
    bool has_warned;

    delivery_stage stage;
    int64_t stage_entered_at;
    int64_t marker_at;
    int64_t marker_position; /* In the write-ahead log, or among the queue's arrivals. */
    bool is_sync_hidden;     /* The sync's progress could not be read. */
    int64_t observed_position;
    int64_t advanced_at;
    int64_t next_poll_at;
} delivery_monitor;

typedef struct delivery_context {
    qbr_node *node; /* May be nullptr. */
    sql_session *session;
    int64_t timeout_ms;
} delivery_context;

/** Advances @p monitor, unless the last call was very recent. @p has_progress tells whether a
 * change was seen to arrive in the replica since the last call. */
qbr_status delivery_poll(delivery_monitor *monitor, const delivery_context *context,
                         bool has_progress, qbr_error *error);

/** Sets @p out to why a difference could still be a change in transit. Returns false if it cannot.
 */
bool delivery_describe_doubt(const delivery_monitor *monitor, qbr_error *out);

#endif
