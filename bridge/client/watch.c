#include <qbridge/watch.h>

#include <stdlib.h>

#include "client/queue.h"
#include "node/recovery.h"

enum {
    /* Each poll takes the write lock, and so competes with the writers of a busy queue. */
    MIN_POLL_INTERVAL_MS = 2,
    CLAIMED_RECHECK_MS = 1000,
    REMOTE_POLL_INTERVAL_MS = 500
};

struct qbr_watch {
    qbr_node *node;
    qbr_watch_options options;
    queue_location location;
    qb_admin *admin; /* nullptr unless `location` is remote. */

    qb_event stop_event;
    bool is_triggered[2]; /* Each trigger's condition at the last poll. */
    bool in_background;
    pthread_t thread;
};

qbr_status qbr_watch_new(qbr_watch **out, qbr_node *node, const qbr_watch_options *options,
                         qbr_error *error)
{
    qbr_watch watch = {.node = node};
    const qbr_watch_options *watch_options = &watch.options;
    *out = nullptr;
    if (read_options(&watch.options, sizeof watch.options, options, error) != QBR_OK)
        return error->status;
    if (!watch_options->on_fire || watch_options->depth < 0 ||
        !is_valid_duration(watch_options->age_ms) || !is_valid_duration(watch_options->every_ms) ||
        (watch_options->depth == 0 && watch_options->age_ms == 0))
        return qb_fail(error, QBR_USAGE,
                       "qbr_watch_options needs on_fire, and a positive depth or age_ms (depth "
                       "%lld, age_ms %lld, every_ms %lld)",
                       (long long)watch_options->depth, (long long)watch_options->age_ms,
                       (long long)watch_options->every_ms);
    if (location_resolve(&watch.location, node, watch_options->queue, error) != QBR_OK ||
        (watch.location.is_remote &&
         location_open_admin(&watch.admin, &watch.location, error) != QBR_OK))
        return error->status;
    if (watch.location.is_remote && watch_options->every_ms == 0)
        watch.options.every_ms = REMOTE_POLL_INTERVAL_MS;
    const bool is_age_unsupported =
        !location_has_capability(&watch.location, QB_CAN_REPORT_AGE) && watch_options->age_ms > 0;
    if (is_age_unsupported || !(*out = malloc(sizeof watch))) {
        qb_admin_close(watch.admin);
        return is_age_unsupported ? qb_fail(error, QBR_USAGE,
                                            "cannot watch the age of a broker's queue: a broker "
                                            "does not report the age of its messages")
                                  : qb_fail_memory(error);
    }
    memcpy(*out, &watch, sizeof watch);
    return QBR_OK;
}

static void update_trigger(qbr_watch *watch, qbr_trigger trigger, bool is_triggered,
                           const qb_queue *queue)
{
    const qbr_queue_info info = queue_make_info(queue);
    if (is_triggered && !watch->is_triggered[trigger] && watch->stop_event == 0)
        watch->options.on_fire(watch->options.context, trigger, &info);
    watch->is_triggered[trigger] = is_triggered;
}

static int64_t get_earlier_deadline(int64_t a, int64_t b)
{
    return a == 0 || (b != 0 && b < a) ? b : a;
}

static void wait_for_change(qbr_watch *watch, const qb_queue_snapshot *snapshot,
                            int64_t age_deadline)
{
    int64_t wake_at = get_earlier_deadline(snapshot->next_timer,
                                           watch->is_triggered[QBR_TRIGGER_AGE] ? 0 : age_deadline);
    if (snapshot->has_held_messages)
        wake_at = get_earlier_deadline(wake_at, qb_realtime_ms() + CLAIMED_RECHECK_MS);
    qb_sleep(MIN_POLL_INTERVAL_MS, &watch->stop_event);
    const int64_t remaining_ms = wake_at - qb_realtime_ms();
    if (watch->stop_event == 0 && (wake_at == 0 || remaining_ms > 0))
        qb_event_wait(snapshot->event, snapshot->observed_sequence, wake_at ? remaining_ms : -1);
}

/* Retries while a remote queue is unreachable. Returns QBR_TIMEOUT if the watch is stopped during
 * the retries. */
static qbr_status poll_queue(qbr_watch *watch, qb_queue_snapshot *snapshot, qbr_error *error)
{
    if (!watch->location.is_remote)
        return qb_queue_take_snapshot(watch->node->store, &watch->location.queue, snapshot, error);
    qbr_status status;
    for (bool warned = false; (status = watch->admin->ops->describe(watch->admin, &snapshot->queue,
                                                                    error)) == QBR_TRANSIENT;
         warned = true) {
        if (!warned && watch->stop_event == 0)
            node_warn(watch->node, error->message);
        node_report_activity(watch->node, QBR_STALLED, error->message);
        qb_sleep(REMOTE_POLL_INTERVAL_MS, &watch->stop_event);
        if (watch->stop_event != 0)
            return QBR_TIMEOUT;
    }
    return status;
}

qbr_status qbr_watch_run(qbr_watch *watch, qbr_error *error)
{
    const qbr_watch_options *options = &watch->options;
    while (watch->stop_event == 0) {
        qb_queue_snapshot snapshot = {0};
        node_recover(watch->node, nullptr, false);
        const qbr_status status = poll_queue(watch, &snapshot, error);
        if (status != QBR_OK)
            return status == QBR_TIMEOUT ? QBR_OK : status;
        const int64_t age_deadline = options->age_ms && snapshot.queue.oldest_arrived_at
                                         ? snapshot.queue.oldest_arrived_at + options->age_ms
                                         : 0;
        update_trigger(watch, QBR_TRIGGER_DEPTH,
                       options->depth > 0 && snapshot.queue.depth >= options->depth,
                       &snapshot.queue);
        update_trigger(watch, QBR_TRIGGER_AGE,
                       age_deadline != 0 && qb_realtime_ms() >= age_deadline, &snapshot.queue);
        node_report_activity(watch->node, QBR_IDLING, nullptr);
        if (options->every_ms > 0)
            qb_sleep(options->every_ms, &watch->stop_event);
        else
            wait_for_change(watch, &snapshot, age_deadline);
    }
    return QBR_OK;
}

static void *run_in_background(void *context)
{
    qbr_watch *watch = context;
    qbr_error error;
    if (qbr_watch_run(watch, &error) != QBR_OK) {
        qb_error_add_prefix(&error, "the watch of queue \"%s\" has ended",
                            watch->location.queue.name);
        node_warn(watch->node, error.message);
    }
    return nullptr;
}

qbr_status qbr_watch_start(qbr_watch *watch, qbr_error *error)
{
    if (watch->in_background)
        return qb_fail(error, QBR_USAGE,
                       "qbr_watch_start() has already been called for this watch");
    watch->in_background = pthread_create(&watch->thread, nullptr, run_in_background, watch) == 0;
    return watch->in_background ? QBR_OK
                                : qb_fail(error, QBR_FAILED, "cannot start the watch's thread");
}

void qbr_watch_stop(qbr_watch *watch)
{
    qb_event_signal(&watch->stop_event);
    if (watch->location.is_remote)
        qb_admin_interrupt(watch->admin);
    else
        qb_event_signal(qb_queue_get_watcher_event(watch->node->store, &watch->location.queue));
}

void qbr_watch_free(qbr_watch *watch)
{
    if (watch && watch->in_background) {
        qbr_watch_stop(watch);
        pthread_join(watch->thread, nullptr);
    }
    if (watch)
        qb_admin_close(watch->admin);
    free(watch);
}
