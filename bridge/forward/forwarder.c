#include "forward/forwarder.h"

#include "base/backoff.h"
#include "node/recovery.h"
#include "store/catalog/peers.h"

#include <stdlib.h>
#include <strings.h>

enum {
    POLL_INTERVAL_MS = 100,
    PRODUCER_POLL_INTERVAL_MS = 10,
    DEAD_LETTER_POLL_INTERVAL_MS = 3000,
    INITIAL_BACKOFF_MS = 25,
    MAX_BACKOFF_MS = 2000,
    /* For a transient error other than an outage, in a job that does not follow. */
    MAX_TRANSIENT_ATTEMPTS = 4,
    MAX_RUNNING_ROUTES = 64,
    MAX_LINGERING_ROUTES = 16
};

static const int64_t NEVER = INT64_MAX;

static forward_route *get_or_create_route(qb_forwarder *forwarder, const queue_location *location,
                                          bool fetches_dead_letters)
{
    forward_route **link = &forwarder->routes;
    while (*link && strcasecmp((*link)->queue_name, location->queue.name) != 0)
        link = &(*link)->next;
    if (!*link && (*link = calloc(1, sizeof **link)) != nullptr) {
        **link = (forward_route){.owner = forwarder,
                                 .location = *location,
                                 .fetches_dead_letters = fetches_dead_letters};
        memcpy((*link)->queue_name, location->queue.name, sizeof location->queue.name);
    }
    return *link;
}

static void *run_route(void *context)
{
    forward_route *route = context;
    forward_attempt_route(route);
    route->ended = true;
    qb_event_signal(&route->owner->change_event);
    return nullptr;
}

static bool should_retry(const qb_forwarder *forwarder, const forward_route *route)
{
    const qbr_error *error = &route->result;
    const bool is_retryable = error->status == QBR_TRANSIENT &&
                              error->cause != QBR_CAUSE_DISCONNECTED &&
                              error->cause != QBR_CAUSE_QUEUE_FULL;
    return (is_retryable && route->failure_count < MAX_TRANSIENT_ATTEMPTS) ||
           (!route->fetches_dead_letters &&
            qb_monotonic_ms() - forwarder->start_ms < forwarder->options.retry_ms);
}

static void reap_route(qb_forwarder *forwarder, forward_route *route)
{
    pthread_join(route->thread, nullptr);
    route->running = false;
    const bool failed = route->result.status != QBR_OK;
    route->failure_count = failed ? route->failure_count + 1 : 0;
    const int64_t backoff_ms =
        qb_compute_backoff(INITIAL_BACKOFF_MS, MAX_BACKOFF_MS, route->failure_count);
    if (route->producer_active && !failed)
        route->next_attempt_ms =
            qb_monotonic_ms() + (route->moved_count > 0 ? 0 : POLL_INTERVAL_MS);
    else if (!forwarder_is_following(forwarder))
        route->next_attempt_ms =
            failed && should_retry(forwarder, route) ? qb_monotonic_ms() + backoff_ms : NEVER;
    else
        route->next_attempt_ms =
            qb_monotonic_ms() + (route->fetches_dead_letters ? DEAD_LETTER_POLL_INTERVAL_MS
                                 : failed                    ? backoff_ms
                                                             : POLL_INTERVAL_MS);
}

/* The totals of one pass over the routes. */
typedef struct route_summary {
    unsigned running_count;
    bool unfinished;
    uint64_t waiting_count;
    const qbr_error *first_error;
    qbr_error stall_error; /* The last error of a broker's route, whichever process forwards that
                              route. */
} route_summary;

static void schedule_route(qb_forwarder *forwarder, route_summary *summary,
                           const queue_location *location, bool fetches_dead_letters)
{
    if (location_is_broker(location) && location->queue.depth > 0 && location->queue.last_error[0])
        (void)qb_fail(&summary->stall_error, QBR_TRANSIENT, "messages for %s wait: %s",
                      location_get_address(location), location->queue.last_error);
    forward_route *route = get_or_create_route(forwarder, location, fetches_dead_letters);
    if (route && !fetches_dead_letters && !route->running && location->queue.depth == 0 &&
        route->pending_count == 0)
        return;
    summary->unfinished |= !route || route->next_attempt_ms != NEVER;
    if (!route || route->running)
        return;
    summary->waiting_count += fetches_dead_letters ? 0
                                                   : (uint64_t)qb_max((size_t)location->queue.depth,
                                                                      route->pending_count);
    if (!fetches_dead_letters && route->result.status != QBR_OK && !summary->first_error)
        summary->first_error = &route->result;
    if (forwarder->stopping || route->next_attempt_ms > qb_monotonic_ms() ||
        summary->running_count == MAX_RUNNING_ROUTES)
        return;
    route->location = *location;
    route->lingers = forwarder_is_following(forwarder) && !fetches_dead_letters &&
                     summary->running_count < MAX_LINGERING_ROUTES;
    route->ended = false;
    route->producer_active = forwarder->producer_active;
    route->moved_count = 0;
    route->running = qb_thread_start(&route->thread, run_route, route);
    summary->running_count += route->running;
}

static bool may_target_peer(const qb_queue_vector *outgoing, const qb_peer *peer)
{
    for (size_t i = 0; i < outgoing->count; i++) {
        qb_span address = qb_span_from_text(qb_queue_get_destination(&outgoing->items[i]));
        if (qb_span_starts_with(address, QB_PUBLIC) ||
            qb_span_equal_fold(qb_span_split(&address, '/'), qb_span_from_text(peer->name)))
            return true;
    }
    return false;
}

static qbr_status schedule_routes(qb_forwarder *forwarder, route_summary *summary, qbr_error *error)
{
    qb_queue_vector queues = {0};
    qb_peer_vector peers = {0};
    for (forward_route *route = forwarder->routes; route; route = route->next) {
        if (route->running && route->ended)
            reap_route(forwarder, route);
        summary->running_count += route->running;
    }
    const qb_queue *destination =
        forwarder->single_destination ? &forwarder->single_destination->queue : nullptr;
    const int64_t topic_id = destination && destination->is_topic ? destination->id : 0;
    qbr_status status = qb_queue_list_outgoing(forwarder->node->store, topic_id, &queues, error);
    if (status == QBR_OK && !destination && queues.count > 0)
        status = qb_peer_list(forwarder->node->store, &peers, error);
    for (size_t i = 0; i < queues.count; i++) {
        const queue_location location =
            location_from_outgoing_queue(forwarder->node, &queues.items[i]);
        if (!destination || topic_id != 0 ||
            strcasecmp(destination->name, location.queue.name) == 0)
            schedule_route(forwarder, summary, &location, false);
    }
    for (size_t i = 0; i < peers.count; i++) {
        const queue_location location =
            location_get_returns_queue(forwarder->node, peers.items[i].name);
        if (may_target_peer(&queues, &peers.items[i]))
            schedule_route(forwarder, summary, &location, true);
    }
    QB_VECTOR_FREE(&queues);
    QB_VECTOR_FREE(&peers);
    return status;
}

static void stop_routes(qb_forwarder *forwarder)
{
    pthread_mutex_lock(&forwarder->mutex);
    for (forward_route *route = forwarder->routes; route; route = route->next) {
        qb_admin_interrupt(route->probe);
        if (route->run_sink)
            qb_endpoint_interrupt(&route->run_sink->endpoint);
        if (route->engine)
            move_engine_stop(route->engine);
    }
    pthread_mutex_unlock(&forwarder->mutex);
}

static void report_stall(qb_forwarder *forwarder, const qbr_error *stall)
{
    const bool stalled = stall->status != QBR_OK;
    if (atomic_exchange(&forwarder->stalled, stalled) != stalled)
        node_report_activity(forwarder->node, stalled ? QBR_STALLED : QBR_IDLING,
                             stalled ? stall->message : nullptr);
}

qbr_status forwarder_run(qb_forwarder *forwarder, qbr_error *error)
{
    forwarder->start_ms = qb_monotonic_ms();
    if (!forwarder->single_destination)
        node_recover(forwarder->node, nullptr, true);
    for (;;) {
        const uint32_t observed_sequence = forwarder->change_event;
        const bool producer_active = forwarder->producer_active;
        route_summary summary = {0};
        if (forwarder->stopping)
            stop_routes(forwarder);
        const qbr_status status = schedule_routes(forwarder, &summary, error);
        report_stall(forwarder, &summary.stall_error);
        if (summary.running_count == 0 &&
            (forwarder->stopping ||
             (!forwarder_is_following(forwarder) && !producer_active && !summary.unfinished))) {
            forwarder->progress.waiting = summary.waiting_count;
            forwarder->progress.stopped = forwarder->stopping;
            if (status != QBR_OK || !summary.first_error || forwarder->stopping)
                return status;
            *error = *summary.first_error;
            return error->status;
        }
        qb_event_wait(&forwarder->change_event, observed_sequence,
                      producer_active && !summary.running_count && !summary.first_error
                          ? PRODUCER_POLL_INTERVAL_MS
                          : POLL_INTERVAL_MS);
    }
}

void forwarder_init(qb_forwarder *forwarder)
{
    forwarder->progress = (qbr_progress){.expected = -1, .commit = "xa"};
    pthread_mutex_init(&forwarder->mutex, nullptr);
}

void forwarder_end_input(qb_forwarder *forwarder)
{
    forwarder->producer_active = false;
    qb_event_signal(&forwarder->change_event);
}

void forwarder_stop(qb_forwarder *forwarder)
{
    forwarder->stopping = true;
    qb_event_signal(&forwarder->change_event);
}

void forwarder_free(qb_forwarder *forwarder)
{
    for (forward_route *route = forwarder->routes, *next; route; route = next) {
        next = route->next;
        free(route);
    }
    pthread_mutex_destroy(&forwarder->mutex);
}
