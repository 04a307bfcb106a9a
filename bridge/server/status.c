#include "server/status.h"

#include "base/json_writer.h"
#include "client/queue.h"
#include "client/queue_record.h"
#include "server/query.h"
#include "server/visibility.h"

int64_t status_get_oldest_tx_age(const server_status *status)
{
    size_t oldest = 0;
    for (size_t i = 0; i < status->unresolved.count; i++)
        oldest = qb_max(oldest, (size_t)status_get_age(status, status->unresolved.items[i].since));
    return (int64_t)oldest;
}

static void end_problem(server_status *report)
{
    qb_buffer_add_char(&report->problems, '\0');
}

static void find_problems(server_status *report, int64_t max_depth, int64_t max_age_ms)
{
    const server_monitor *monitor = report->monitor;
    if (space_is_nearly_full(report->store.space)) {
        qb_buffer_printf(&report->problems,
                         "the node's disk is nearly full: %lld bytes are available",
                         (long long)report->store.space.available_bytes);
        end_problem(report);
    }
    if (report->store.quarantined_count > 0) {
        qb_buffer_printf(&report->problems, "%lld damaged messages are quarantined",
                         (long long)report->store.quarantined_count);
        end_problem(report);
    }
    for (size_t i = 0; i < report->jobs.count; i++) {
        const monitor_job *job = &report->jobs.items[i];
        if (!job->stalled)
            continue;
        qb_buffer_printf(&report->problems, "job %s is stalled: %s", job->state.name,
                         job->state.failed_at >= job->state.succeeded_at && job->state.failure[0]
                             ? job->state.failure
                             : "no progress, and no error was reported");
        end_problem(report);
    }
    for (size_t i = 0; i < report->unresolved.count; i++) {
        const monitor_tx *tx = &report->unresolved.items[i];
        if (status_get_age(report, tx->since) <= MONITOR_STALL_TIMEOUT_MS &&
            strcmp(tx->state, "in-doubt") != 0)
            continue;
        qb_buffer_printf(&report->problems, "transaction %s is unresolved: %s",
                         tx->id.text[0] ? tx->id.text : "(redacted)", tx->reason);
        end_problem(report);
    }
    for (size_t i = 0; i < report->queues.count; i++) {
        const qb_queue *queue = &report->queues.items[i];
        const monitor_queue *history = monitor_find_queue(monitor, queue->id);
        if (history && queue->last_error[0] && queue->depth > 0 &&
            status_get_age(report, history->stalled_since) > MONITOR_STALL_TIMEOUT_MS)
            qb_buffer_printf(&report->problems, "forwarding to %s is stalled: %s",
                             qb_queue_get_destination(queue), queue->last_error);
        else if (queue->depth > max_depth)
            qb_buffer_printf(&report->problems, "queue %s has a depth of %lld", queue->name,
                             (long long)queue->depth);
        else if (status_get_age(report, queue->oldest_arrived_at) > max_age_ms &&
                 !qb_queue_is_dead_letter(queue))
            qb_buffer_printf(&report->problems, "a message has waited %llds in queue %s",
                             (long long)status_get_age(report, queue->oldest_arrived_at) / 1000,
                             queue->name);
        else
            continue;
        end_problem(report);
    }
}

static void find_sync_problems(server_status *report, int64_t max_lag_ms)
{
    for (size_t i = 0; i < report->syncs.count; i++) {
        const qb_sync_report *sync = &report->syncs.items[i];
        const int64_t report_age_ms = status_get_age(report, sync->measured_at);
        if (sync->figures.is_slot_lost)
            qb_buffer_printf(&report->problems, "the sync to %s has lost its replication slot",
                             sync->queue);
        else if (sync->figures.broken_table_count > 0)
            qb_buffer_printf(
                &report->problems,
                "the sync to %s has a broken table; qbridge sync --status gives the fix",
                sync->queue);
        else if (sync->figures.lag_ms > max_lag_ms)
            qb_buffer_printf(&report->problems, "the sync to %s has a lag of %llds", sync->queue,
                             (long long)sync->figures.lag_ms / 1000);
        else if (report_age_ms > max_lag_ms && report_age_ms > MONITOR_STALL_TIMEOUT_MS)
            qb_buffer_printf(&report->problems, "the sync to %s was last measured %llds ago",
                             sync->queue, (long long)report_age_ms / 1000);
        else
            continue;
        end_problem(report);
    }
}

qbr_status status_handle_request(http_request *request, status_writer *write, qbr_error *error)
{
    qb_store *store = http_get_store(request);
    server_monitor *monitor = &request->server->monitor;
    server_status report = {.monitor = monitor};
    int64_t max_depth = INT64_MAX;
    int64_t max_age_ms = INT64_MAX;
    int64_t max_lag_ms = INT64_MAX;
    const bool is_loaded =
        query_get_count(request, "max-depth", 0, INT64_MAX, &max_depth, error) == QBR_OK &&
        query_get_duration(request, "max-age", INT64_MAX, &max_age_ms, error) == QBR_OK &&
        query_get_duration(request, "max-lag", INT64_MAX, &max_lag_ms, error) == QBR_OK &&
        qb_store_describe(store, &report.store, error) == QBR_OK &&
        qb_registration_read(store, &report.registration, error) == QBR_OK &&
        qb_queue_list(store, &report.queues, error) == QBR_OK &&
        qb_sync_report_list(store, &report.syncs, error) == QBR_OK &&
        qb_peer_list(store, &report.peers, error) == QBR_OK;
    if (is_loaded) {
        report.now = qb_realtime_ms();
        pthread_mutex_lock(&monitor->mutex);
        visibility_filter_status(&report, &request->token);
        find_problems(&report, max_depth, max_age_ms);
        find_sync_problems(&report, max_lag_ms);
        write(request, &report);
        pthread_mutex_unlock(&monitor->mutex);
    }
    request->reply.failed |=
        report.problems.failed || report.jobs.failed || report.unresolved.failed;
    QB_VECTOR_FREE(&report.jobs);
    QB_VECTOR_FREE(&report.unresolved);
    QB_VECTOR_FREE(&report.queues);
    QB_VECTOR_FREE(&report.peers);
    QB_VECTOR_FREE(&report.syncs);
    qb_buffer_free(&report.problems);
    return is_loaded ? QBR_OK : error->status;
}

static void add_history(qb_buffer *out, const monitor_queue *history)
{
    json_begin_array(out, "history");
    for (size_t n = history && history->sample_count > MONITOR_SAMPLES
                        ? history->sample_count - MONITOR_SAMPLES
                        : 0;
         history && n < history->sample_count; n++) {
        const struct monitor_sample *sample = &history->samples[n % MONITOR_SAMPLES];
        json_begin_array(out, nullptr);
        json_write_int(out, nullptr, sample->sampled_at);
        json_write_int(out, nullptr, sample->depth);
        json_write_int(out, nullptr, sample->arrivals);
        json_end_array(out);
    }
    json_end_array(out);
}

static void write_syncs(qb_buffer *out, const qb_sync_report_vector *syncs)
{
    json_begin_array(out, "syncs");
    for (size_t i = 0; i < syncs->count; i++) {
        const qb_sync_report *sync = &syncs->items[i];
        qb_record record = {.json = true};
        record_add_text(&record, "id", sync->id);
        record_add_text(&record, "queue", sync->queue);
        record_add_text(&record, "database", nullify_empty(sync->address));
        record_add_text(&record, "capture", sync->figures.is_wal ? "wal" : "triggers");
        record_add_timestamp(&record, "measured_at", sync->measured_at);
        record_add_optional_number(&record, "lag_ms", sync->figures.lag_ms);
        record_add_optional_number(&record, "backlog", sync->figures.backlog_count);
        record_add_optional_number(&record, "backlog_bytes", sync->figures.backlog_bytes);
        record_add_optional_number(&record, "retained_wal_bytes", sync->figures.retained_bytes);
        record_add_optional_number(&record, "safe_wal_bytes", sync->figures.safe_bytes);
        record_end(&record, out);
    }
    json_end_array(out);
}

/* Writes the health check's members, with which the status reply also begins. */
static void write_summary(qb_buffer *out, const server_status *report, bool with_history)
{
    json_write_bool(out, "healthy", report->problems.size == 0);
    json_begin_array(out, "problems");
    for (qb_span remaining = qb_buffer_get_span(&report->problems); remaining.size > 0;)
        json_write_string(out, nullptr, qb_span_split(&remaining, '\0'));
    json_end_array(out);
    json_write_int(out, "oldest_unsettled_ms", status_get_oldest_tx_age(report));

    json_begin_array(out, "queues");
    for (size_t i = 0; i < report->queues.count; i++) {
        const qb_queue *queue = &report->queues.items[i];
        const qbr_queue_info info = queue_make_info(queue);
        qb_record record = {.json = true};
        record_add_queue(&record, &info);
        record_add_number(&record, "age_ms", status_get_age(report, queue->oldest_arrived_at));
        record_add_number(&record, "arrivals", queue->arrivals);
        if (with_history)
            add_history(&record.text, monitor_find_queue(report->monitor, queue->id));
        record_end(&record, out);
    }
    json_end_array(out);

    json_begin_array(out, "jobs");
    for (size_t i = 0; i < report->jobs.count; i++) {
        const monitor_job *job = &report->jobs.items[i];
        qb_record record = {.json = true};
        record_add_text(&record, "name", job->state.name);
        record_add_text(&record, "schedule", job->schedule);
        record_add_text(&record, "state",
                        job->stalled   ? "stalled"
                        : job->running ? "running"
                                       : "waiting");
        record_add_timestamp(&record, "last_success", job->state.succeeded_at);
        record_add_timestamp(&record, "last_failure", job->state.failed_at);
        record_add_text(&record, "last_error", nullify_empty(job->state.failure));
        record_end(&record, out);
    }
    json_end_array(out);
    write_syncs(out, &report->syncs);
}

void status_write_health(http_request *request, const server_status *status)
{
    qb_buffer *out = &request->reply;
    json_begin_object(out, nullptr);
    write_summary(out, status, false);
    json_end_object(out);
    request->status = status->problems.size == 0 ? MHD_HTTP_OK : MHD_HTTP_SERVICE_UNAVAILABLE;
}

void status_write_json(http_request *request, const server_status *status)
{
    qb_buffer *out = &request->reply;
    json_begin_object(out, nullptr);
    write_summary(out, status, true);
    json_write_text(out, "node",
                    status->registration.name[0] ? status->registration.name : status->store.id);
    json_write_text(out, "version", qbr_version());
    json_write_int(out, "now", status->now);
    json_write_int(out, "store_bytes", status->store.file_bytes);
    json_begin_array(out, "peers");
    for (size_t i = 0; i < status->peers.count; i++) {
        qb_record record = {.json = true};
        record_add_text(&record, "name", status->peers.items[i].name);
        record_add_text(&record, "url", status->peers.items[i].url);
        record_end(&record, out);
    }
    json_end_array(out);
    json_begin_array(out, "unsettled");
    for (size_t i = 0; i < status->unresolved.count; i++) {
        const monitor_tx *tx = &status->unresolved.items[i];
        qb_record record = {.json = true};
        record_add_text(&record, "id", tx->id.text);
        record_add_text(&record, "state", tx->state);
        record_add_text(&record, "place", tx->resource);
        record_add_text(&record, "reason", tx->reason);
        record_add_number(&record, "age_ms", status_get_age(status, tx->since));
        record_end(&record, out);
    }
    json_end_array(out);
    json_end_object(out);
}
