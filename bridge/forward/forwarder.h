/* Store and forward. Each outgoing queue is drained by an ordinary move to its peer or broker, on
 * its own thread, so that an unresponsive peer blocks no other route. forwarder.c schedules the
 * delivery attempts, route.c runs one attempt, and run_delivery.c delivers an atomic run. */
#ifndef QB_FORWARD_FORWARDER_H
#define QB_FORWARD_FORWARDER_H

#include "move/engine.h"
#include "node/queue_location.h"

#include <qbridge/queue.h>

typedef struct qb_forwarder qb_forwarder;

typedef struct forward_route {
    struct forward_route *next;
    qb_forwarder *owner;
    char queue_name[QB_QUEUE_NAME_SIZE]; /* Constant, so readable by the forwarder at any time. */
    bool fetches_dead_letters; /* Fetches expired messages from `location` instead of delivering
                                  there. */

    /* While `running` is set, the route's thread owns these members. */
    queue_location location;
    pthread_t thread;
    bool running;
    _Atomic bool ended;
    bool lingers;         /* The move waits for more messages, and keeps its connections open. */
    bool probing;         /* The queue was full, so one message is tried first. */
    bool producer_active; /* The owner's `producer_active` when this attempt began. */
    qbr_error result;     /* The result of the last attempt. */
    unsigned failure_count;
    uint64_t moved_count; /* Messages moved by the last move. */
    /* Messages that have left the queue, and whose branch the peer has not yet been told to
     * commit. */
    uint64_t pending_count;
    int64_t next_attempt_ms; /* On the monotonic clock. */

    move_engine *engine; /* May be nullptr. `owner->mutex` guards these three members. */
    qb_sink *run_sink;   /* Open while an atomic run is delivered. */
    qb_admin *probe;     /* Open while the retention of a broker's queue is checked. */
} forward_route;

struct qb_forwarder {
    /* Set by the caller. */
    qbr_node *node;
    const queue_location *single_destination; /* A queue or a topic. nullptr selects every route. */
    /* Only `batch`, `wait_ms`, `retry_ms`, `allow_loss`, `on_reject` and `context` apply. */
    qbr_move_options options;

    _Atomic bool producer_active; /* A job is still filling the queue, so keep running when the
                                     queue is empty. */
    _Atomic bool stalled; /* Messages wait for a broker whose last delivery attempt failed. */
    _Atomic bool stopping;
    qb_event change_event;
    int64_t start_ms; /* On the monotonic clock. */
    forward_route *routes;
    pthread_mutex_t mutex; /* Guards the callbacks, and `progress`. */
    qbr_progress progress;
};

/** Initializes a forwarder whose caller-set members are assigned and whose other members are
 * zero. */
void forwarder_init(qb_forwarder *forwarder);

/** Attempts each route or, with QBR_WAIT_FOREVER, repeats until forwarder_stop(). Fails with the
 * error of a route that still has undelivered messages. */
qbr_status forwarder_run(qb_forwarder *forwarder, qbr_error *error);

/** Clears `producer_active`, so that forwarder_run() returns once every queued message has been
 * attempted. */
void forwarder_end_input(qb_forwarder *forwarder);

/** Async-signal-safe. */
void forwarder_stop(qb_forwarder *forwarder);
void forwarder_free(qb_forwarder *forwarder);

static inline bool forwarder_is_following(const qb_forwarder *forwarder)
{
    return forwarder->options.wait_ms == QBR_WAIT_FOREVER;
}

/** If the owner has `allow_loss`, records that option on the node for the broker queue of @p route,
 * so that every forwarder delivers to the queue. Defined in retention.c, as is
 * forward_check_retention(). */
qbr_status forward_record_allowed_loss(const forward_route *route, qbr_error *error);

/** Fails if the route's broker queue can discard messages and no loss is allowed, or if an outage
 * prevents the check. */
qbr_status forward_check_retention(forward_route *route, qbr_error *error);

/** Runs one delivery attempt on @p route, and sets `route->result`. */
void forward_attempt_route(forward_route *route);

#endif
