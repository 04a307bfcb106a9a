/* The status in the text format of Prometheus. */
#include "server/status.h"

static void begin_family(qb_buffer *out, const char *name, const char *help)
{
    qb_buffer_printf(out, "# HELP qbridge_%s %s\n# TYPE qbridge_%s %s\n", name, help, name,
                     strstr(name, "_total") ? "counter" : "gauge");
}

/* A list of each label's name and value. */
#define LABELS(...) ((const char *const[]){__VA_ARGS__, nullptr})

static void add_label_value(qb_buffer *out, const char *text)
{
    for (; *text; text++) {
        if (strchr("\"\\\n", *text))
            qb_buffer_add_char(out, '\\');
        qb_buffer_add_char(out, *text == '\n' ? 'n' : *text);
    }
}

/* A family whose name has "seconds" takes its value in milliseconds. @p labels may be nullptr. */
static void add_sample(qb_buffer *out, const char *name, const char *const *labels, int64_t value)
{
    qb_buffer_printf(out, "qbridge_%s", name);
    for (size_t i = 0; labels && labels[i]; i += 2) {
        qb_buffer_printf(out, "%c%s=\"", i == 0 ? '{' : ',', labels[i]);
        add_label_value(out, labels[i + 1]);
        qb_buffer_add_text(out, labels[i + 2] ? "\"" : "\"}");
    }
    if (strstr(name, "seconds"))
        qb_buffer_printf(out, " %lld.%03lld\n", (long long)value / 1000, (long long)value % 1000);
    else
        qb_buffer_printf(out, " %lld\n", (long long)value);
}

static void add_unlabelled_metric(qb_buffer *out, const char *name, const char *help, int64_t value)
{
    begin_family(out, name, help);
    add_sample(out, name, nullptr, value);
}

static void add_queues(qb_buffer *out, const server_status *status)
{
    static const char *const families[][2] = {
        {"queue_depth", "Messages in the queue, including those that are delayed or held."},
        {"queue_bytes", "The total size of the queue's messages."},
        {"queue_quota_bytes", "The size at which sends are rejected, or 0."},
        {"queue_oldest_age_seconds", "How long the oldest ready message has waited."},
        {"queue_arrivals_total", "Messages that have entered the queue."},
        {"queue_departures_total", "Messages that have left the queue, for any reason."},
        {"queue_forwarding_stalled",
         "1 for an outgoing queue whose messages could not be delivered."},
    };
    for (size_t family = 0; family < QB_COUNT(families); family++) {
        begin_family(out, families[family][0], families[family][1]);
        for (size_t i = 0; i < status->queues.count; i++) {
            const qb_queue *queue = &status->queues.items[i];
            const int64_t values[QB_COUNT(families)] = {
                queue->depth,
                queue->bytes,
                queue->max_bytes,
                status_get_age(status, queue->oldest_arrived_at),
                queue->arrivals,
                queue->arrivals - queue->depth,
                queue->last_error[0] && queue->depth > 0};
            add_sample(out, families[family][0], LABELS("queue", queue->name), values[family]);
        }
    }
}

/* Prometheus reserves the label "job". */
static void add_jobs(qb_buffer *out, const monitor_job_vector *jobs)
{
    static const char *const families[][2] = {
        {"job_last_success_timestamp_seconds",
         "When the job last made progress or was idle, or 0."},
        {"job_last_failure_timestamp_seconds", "When the job last failed, or 0."},
        {"job_stalled", "1 if the job is not making progress."},
    };
    for (size_t family = 0; family < QB_COUNT(families); family++) {
        begin_family(out, families[family][0], families[family][1]);
        for (size_t i = 0; i < jobs->count; i++) {
            const monitor_job *job = &jobs->items[i];
            const int64_t values[QB_COUNT(families)] = {job->state.succeeded_at,
                                                        job->state.failed_at, job->stalled};
            add_sample(out, families[family][0], LABELS("name", job->state.name), values[family]);
        }
    }
}

/* An unknown figure has no sample. */
static void add_syncs(qb_buffer *out, const qb_sync_report_vector *syncs)
{
    static const char *const families[][2] = {
        {"sync_measured_timestamp_seconds", "When a sync job last measured the other figures."},
        {"sync_lag_seconds", "The age of the oldest unsent change; for WAL, an upper bound."},
        {"sync_backlog_changes", "Changes that wait in the log table; above 100000, an estimate."},
        {"sync_backlog_bytes", "The WAL after the slot's confirmed position."},
        {"sync_retained_wal_bytes", "The WAL that the slot keeps on the database server."},
        {"sync_safe_wal_bytes", "How much more WAL may be written before the slot can be lost."},
        {"sync_slot_lost", "1 if the replication slot is invalid or missing."},
    };
    for (size_t family = 0; family < QB_COUNT(families); family++) {
        begin_family(out, families[family][0], families[family][1]);
        for (size_t i = 0; i < syncs->count; i++) {
            const qb_sync_report *sync = &syncs->items[i];
            const sync_figures *figures = &sync->figures;
            const int64_t values[QB_COUNT(families)] = {sync->measured_at,
                                                        figures->lag_ms,
                                                        figures->backlog_count,
                                                        figures->backlog_bytes,
                                                        figures->retained_bytes,
                                                        figures->safe_bytes,
                                                        figures->is_wal ? figures->is_slot_lost
                                                                        : SYNC_UNKNOWN};
            if (values[family] >= 0)
                add_sample(out, families[family][0],
                           LABELS("queue", sync->queue, "database", sync->address, "id", sync->id),
                           values[family]);
        }
    }
}

void status_write_metrics(http_request *request, const server_status *status)
{
    qb_buffer *out = &request->reply;
    add_unlabelled_metric(out, "healthy", "1 if /healthz finds no problem.",
                          status->problems.size == 0);
    add_unlabelled_metric(out, "store_bytes", "The size of the node's store.",
                          status->store.file_bytes);
    add_unlabelled_metric(out, "disk_nearly_full",
                          "1 if new messages are refused for lack of disk space, or soon will be.",
                          space_is_nearly_full(status->store.space));
    add_unlabelled_metric(out, "quarantined_messages",
                          "Messages that were removed from their queues because of damage.",
                          status->store.quarantined_count);
    add_unlabelled_metric(out, "unsettled_transactions",
                          "Transactions that are prepared or await recovery.",
                          (int64_t)status->unresolved.count);
    add_unlabelled_metric(out, "unsettled_oldest_age_seconds",
                          "The time since the server first saw the oldest unresolved transaction.",
                          status_get_oldest_tx_age(status));
    add_queues(out, status);
    add_jobs(out, &status->jobs);
    add_syncs(out, &status->syncs);
}
