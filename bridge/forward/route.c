#include "forward/forwarder.h"
#include "forward/run_delivery.h"
#include "local/sink.h"
#include "local/source.h"
#include "node/recovery.h"
#include "store/queue/history.h"

#include <inttypes.h>
#include <stdio.h>

enum {
    LINGER_MS = 5000,
    LOCK_POLL_MS = 5,
    LOCK_HOLDER_LOGIN_TIMEOUT_MS = 1000, /* The lock holder may only lack the broker's password. */
    LOCK_HOLDER_RETRY_TIMEOUT_MS = 3000, /* The lock holder retries within this time. */
    LOCK_HOLDER_IDLE_TIMEOUT_MS = 15000  /* The lock holder's requests time out within this time. */
};

/* Stores @p error_text, the reason why the messages are undelivered, for "queue list", and logs any
 * change. */
static void record_last_error(forward_route *route, const char *error_text)
{
    qbr_node *node = route->owner->node;
    qb_queue *queue = &route->location.queue;
    qbr_error line;
    if (route->fetches_dead_letters ||
        strncmp(queue->last_error, error_text, sizeof queue->last_error - 1) == 0)
        return;
    qb_error_set(&line, QBR_CAUSE_OTHER,
                 *error_text ? "messages for %s wait: %s" : "messages for %s are moving again%s",
                 location_get_address(&route->location), error_text);
    if (forwarder_is_following(route->owner) && (!*error_text || route->failure_count == 0))
        node_warn(node, line.message);
    snprintf(queue->last_error, sizeof queue->last_error, "%s", error_text);
    (void)qb_queue_save_metadata(node->store, queue, &line);
}

static void on_progress(void *context, const qbr_progress *progress)
{
    forward_route *route = context;
    if (progress->moved > route->moved_count)
        record_last_error(route, "");
    route->moved_count = progress->moved;
}

/* Called on a worker thread. The engine's mutex serializes this function with on_progress(). */
static void on_stall(void *context, const char *reason)
{
    forward_route *route = context;
    pthread_mutex_lock(&route->engine->mutex);
    record_last_error(route, reason);
    pthread_mutex_unlock(&route->engine->mutex);
}

static void on_reject(void *context, const char *item, const char *reason)
{
    qb_forwarder *owner = ((forward_route *)context)->owner;
    pthread_mutex_lock(&owner->mutex);
    if (owner->options.on_reject)
        owner->options.on_reject(owner->options.context, item, reason);
    pthread_mutex_unlock(&owner->mutex);
}

static bool recover_node(void *route, xa_resource *database, bool force)
{
    return node_recover(((forward_route *)route)->owner->node, database, force);
}

static void log_warning(void *route, const char *line)
{
    node_warn(((forward_route *)route)->owner->node, line);
}

static qbr_status open_dead_letter_endpoints(const forward_route *route, move_engine *engine,
                                             qbr_error *error)
{
    qb_store *store = route->owner->node->store;
    qb_queue dead_letter_queue;
    if (qb_queue_find(store, QB_DEAD_XACT_NAME, &dead_letter_queue, error) != QBR_OK ||
        location_open_source(&engine->source, &route->location,
                             &(qb_source_options){.conditions = &(qb_conditions){0}},
                             error) != QBR_OK)
        return error->status;
    const local_sink_options options = {.target_queue_kind = QB_TARGET_TRANSACTIONAL,
                                        .provenance = QB_MOVED};
    return local_sink_open(&engine->sink, store, &dead_letter_queue, &options, error);
}

static qbr_status open_delivery_endpoints(forward_route *route, move_engine *engine,
                                          qbr_error *error)
{
    const qb_exit exit = qb_exit_make(QB_EXIT_MOVED, location_get_address(&route->location));
    const qb_sink_options sink_options = {.failure_count = route->failure_count,
                                          .waits_indefinitely =
                                              forwarder_is_following(route->owner),
                                          .on_stall = on_stall,
                                          .context = route};
    if (local_source_open_outgoing(&engine->source, route->owner->node->store,
                                   &route->location.queue, &exit, error) != QBR_OK)
        return error->status;
    return location_open_sink(&engine->sink, &route->location, &sink_options, error);
}

static void update_counters(forward_route *route, const qbr_progress *progress)
{
    qb_forwarder *owner = route->owner;
    char line[QB_QUEUE_NAME_SIZE];
    pthread_mutex_lock(&owner->mutex);
    route->engine = nullptr;
    route->run_sink = nullptr;
    route->moved_count = progress->moved;
    route->pending_count += progress->pending;
    *(route->fetches_dead_letters ? &owner->progress.dead_lettered : &owner->progress.moved) +=
        progress->moved;
    owner->progress.dead_lettered += progress->dead_lettered;
    pthread_mutex_unlock(&owner->mutex);
    const char *address = location_get_address(&route->location);
    snprintf(line, sizeof line,
             "messages that expired at peer \"%.*s\" are now in dead-xact: %" PRIu64,
             (int)strcspn(address, "/"), address, progress->moved);
    if (route->fetches_dead_letters && progress->moved > 0)
        node_warn(owner->node, line);
}

static qbr_status move_messages(forward_route *route, uint64_t limit, bool lingers,
                                qbr_error *error)
{
    qb_forwarder *owner = route->owner;
    const uint64_t default_batch_size = route->location.connector->forward_batch_size;
    const qbr_move_options options = {.batch = owner->options.batch ? owner->options.batch
                                                                    : default_batch_size,
                                      .limit = limit,
                                      .wait_ms = lingers ? LINGER_MS : 0,
                                      .retry_ms = -1,
                                      .context = route,
                                      .on_reject = on_reject,
                                      .on_progress = on_progress};
    move_engine engine = {.manager = &owner->node->manager,
                          .options = &options,
                          .recover = recover_node,
                          .warn = log_warning,
                          .context = route};
    qbr_status status = route->fetches_dead_letters
                            ? open_dead_letter_endpoints(route, &engine, error)
                            : open_delivery_endpoints(route, &engine, error);
    if (status == QBR_OK) {
        move_engine_init(&engine);
        pthread_mutex_lock(&owner->mutex);
        route->engine = &engine;
        route->moved_count = 0;
        pthread_mutex_unlock(&owner->mutex);
        if (!owner->stopping)
            status = move_engine_run(&engine, error);
        update_counters(route, &engine.progress);
        move_engine_free(&engine);
    }
    move_engine_close_endpoints(&engine);
    return status;
}

static qbr_status deliver_run(forward_route *route, const outgoing_run *run, qbr_error *error)
{
    qb_forwarder *owner = route->owner;
    const qbr_move_options options = {.batch = owner->options.batch,
                                      .context = route,
                                      .on_reject = on_reject,
                                      .on_progress = on_progress};
    run_delivery delivery = {.run = *run,
                             .location = &route->location,
                             .stopping = &owner->stopping,
                             .options = &options};
    if (location_open_sink(&delivery.sink, &route->location, &(qb_sink_options){0}, error) !=
        QBR_OK)
        return error->status;
    pthread_mutex_lock(&owner->mutex);
    route->run_sink = delivery.sink;
    route->moved_count = 0;
    pthread_mutex_unlock(&owner->mutex);
    const qbr_status status = forward_deliver_run(&delivery, error);
    update_counters(route, &delivery.progress);
    qb_sink_close(delivery.sink);
    return status;
}

/* Alternates between ordinary messages and atomic runs. A run is delivered only if it was already
 * committed when the preceding move began, so that move has seen every earlier message. */
static qbr_status move_messages_and_runs(forward_route *route, qbr_error *error)
{
    qb_store *store = route->owner->node->store;
    outgoing_run run = {0};
    do {
        if (outgoing_run_find(&run, store, &route->location.queue, error) != QBR_OK)
            return error->status;
        const int64_t expected_id = run.id;
        if (move_messages(route, 0, route->lingers && run.id == 0, error) != QBR_OK ||
            outgoing_run_find(&run, store, &route->location.queue, error) != QBR_OK)
            return error->status;
        if (run.id != 0 && run.id == expected_id && !route->owner->stopping &&
            deliver_run(route, &run, error) != QBR_OK)
            return error->status;
    } while (run.id != 0 && !route->owner->stopping);
    return QBR_OK;
}

/* To preserve order, only one forwarder at a time may drain a queue. If another holds the lock, a
 * job that does not follow waits for that forwarder's result, and leaves @p lock at -1 if no work
 * remains. */
static qbr_status acquire_queue_lock(forward_route *route, int *lock, qbr_error *error)
{
    const qb_forwarder *owner = route->owner;
    xa_log *log = owner->node->manager.log;
    const uint64_t lock_id =
        qb_span_hash(qb_span_from_text(QB_OUTGOING), (uint64_t)route->location.queue.id) >> 3;
    const int64_t started_at = qb_realtime_ms();
    int64_t changed_at = qb_monotonic_ms();
    for (int64_t depth = -1, read_pack = 0;; qb_sleep(LOCK_POLL_MS, nullptr)) {
        qb_queue_snapshot snapshot;
        outgoing_run run;
        if (log->ops->lock(log, lock_id, XA_LOCK_OWNER, lock, error) != QBR_OK)
            return error->status;
        if (*lock >= 0 || forwarder_is_following(owner) || owner->stopping)
            return QBR_OK;
        if (qb_queue_take_snapshot(owner->node->store, &route->location.queue, &snapshot, error) !=
                QBR_OK ||
            outgoing_run_find(&run, owner->node->store, &route->location.queue, error) != QBR_OK)
            return error->status;
        if (snapshot.queue.oldest_arrived_at > started_at ||
            (snapshot.queue.oldest_arrived_at == 0 && !snapshot.has_held_messages))
            return QBR_OK;
        if (snapshot.queue.depth != depth || run.read_pack > read_pack) {
            changed_at = qb_monotonic_ms();
            depth = snapshot.queue.depth;
            read_pack = run.read_pack;
        }
        const int64_t timeout_ms = !snapshot.queue.last_error[0]  ? LOCK_HOLDER_IDLE_TIMEOUT_MS
                                   : owner->options.retry_ms >= 0 ? LOCK_HOLDER_RETRY_TIMEOUT_MS
                                   : location_is_broker(&route->location)
                                       ? LOCK_HOLDER_LOGIN_TIMEOUT_MS
                                       : 0;
        if (qb_monotonic_ms() - changed_at >= timeout_ms)
            return qb_fail_as(error, QBR_TRANSIENT, QBR_CAUSE_DISCONNECTED, "%s",
                              snapshot.queue.last_error[0]
                                  ? snapshot.queue.last_error
                                  : "another process is forwarding the messages, and is stalled");
    }
}

static qbr_status deliver_queue(forward_route *route, qbr_error *error)
{
    xa_log *log = route->owner->node->manager.log;
    int lock = -1;
    qbr_status status = forward_record_allowed_loss(route, error);
    if (status == QBR_OK)
        status = acquire_queue_lock(route, &lock, error);
    if (status != QBR_OK || lock < 0)
        return status;
    const qb_queue listed =
        route->location.queue; /* The last forwarder may have changed the queue's last error. */
    status = qb_queue_find(route->owner->node->store, listed.name, &route->location.queue, error);
    if (status == QBR_OK)
        status = forward_check_retention(route, error);
    if (status == QBR_OK && route->probing)
        status = move_messages(route, 1, false, error);
    if (status == QBR_OK)
        status = move_messages_and_runs(route, error);
    route->pending_count = status == QBR_OK ? 0 : route->pending_count;
    route->probing = status != QBR_OK && error->cause == QBR_CAUSE_QUEUE_FULL;
    if (!route->owner->stopping)
        record_last_error(route, status == QBR_OK ? "" : error->message);
    log->ops->unlock(log, lock);
    return status;
}

/* The peer has one queue of expired messages for each of its own queues, and exposes one at a time.
 * The request also detects that a peer is reachable again, so that recovery can resolve a dead
 * job's branches there. */
static qbr_status fetch_dead_letters(forward_route *route, qbr_error *error)
{
    qb_queue dead_letter_queue;
    qbr_status status = location_describe_queue(&route->location, &dead_letter_queue, error);
    if (status == QBR_OK || error->cause == QBR_CAUSE_NOT_FOUND)
        node_recover(route->owner->node, nullptr, true);
    for (route->moved_count = 1;
         status == QBR_OK && dead_letter_queue.depth > 0 && route->moved_count > 0;)
        if ((status = move_messages(route, 0, false, error)) == QBR_OK)
            status = location_describe_queue(&route->location, &dead_letter_queue, error);
    return status;
}

void forward_attempt_route(forward_route *route)
{
    qbr_error *result = &route->result;
    result->status =
        (route->fetches_dead_letters ? fetch_dead_letters : deliver_queue)(route, result);
    if (result->status != QBR_OK)
        qb_error_add_prefix(result, "messages for %s wait", location_get_address(&route->location));
}
