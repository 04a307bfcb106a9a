#include "verify/delivery.h"

#include <strings.h>

#include "base/wait.h"
#include "store/queue/queue.h"
#include "wal/progress.h"

enum {
    /* A database and a queue commit one after the other, so a batch can briefly be in neither. */
    COMMIT_DELAY_MS = 300,
    MIN_POLL_INTERVAL_MS = 20,
    POLL_INTERVAL_FACTOR = 4 /* Times the duration of a poll, which can read a long log. */
};

typedef struct sync_state {
    bool is_readable;
    bool is_copying;
    int64_t position;   /* Changes whenever the sync sends something. */
    int64_t server_lsn; /* This and `confirmed_lsn` are for the write-ahead log. */
    int64_t confirmed_lsn;
    int64_t lag_ms; /* For triggers. */
} sync_state;

static bool is_on_this_node(const delivery_monitor *monitor, const delivery_context *context)
{
    return monitor->entry && context->node &&
           strcasecmp(context->node->manager.log->node, monitor->entry->node) == 0;
}

static qbr_status read_wal_copy(const delivery_context *context, const sync_entry *entry,
                                sync_state *out, qbr_error *error)
{
    wal_progress progress = {.store = context->node->store};
    const qbr_status status = wal_progress_load(&progress, entry->name, context->session, error);
    for (size_t i = 0; i < entry->captures.count && status == QBR_OK; i++) {
        const sync_capture *capture = &entry->captures.items[i];
        const wal_table *table = wal_find_table(&progress, capture->source);
        out->is_copying |= sync_is_current(capture) && !wal_table_is_complete(table) &&
                           !(table && table->state.skip_reason);
    }
    out->position += progress.version;
    wal_progress_clear(&progress);
    return status;
}

static void describe_entry(const sync_entry *entry, sync_state *out)
{
    if (entry->figures.is_wal) {
        *out = (sync_state){.is_readable = true, .server_lsn = INT64_MAX};
        if (!entry->figures.is_slot_lost) {
            out->server_lsn = entry->slot->server_lsn;
            out->position = out->confirmed_lsn = entry->slot->confirmed_lsn;
        }
        return;
    }
    *out = (sync_state){
        .is_readable = true, .position = entry->first_seq, .lag_ms = entry->figures.lag_ms};
    for (size_t i = 0; i < entry->captures.count; i++)
        out->is_copying |= sync_has_state(&entry->captures.items[i], "reading");
}

/* Leaves @p out unreadable if the role lacks a privilege, or the sync has been removed. */
static qbr_status read_sync_state(const delivery_monitor *monitor, const delivery_context *context,
                                  sync_state *out, qbr_error *error)
{
    sync_inventory inventory = {.session = context->session};
    qbr_status status = monitor->entry ? sync_inventory_load(&inventory, nullptr, error) : QBR_OK;
    for (size_t i = 0; i < inventory.entries.count && status == QBR_OK; i++) {
        sync_entry *entry = &inventory.entries.items[i];
        if (strcmp(entry->name, monitor->entry->name) != 0 ||
            strcmp(entry->schema, monitor->entry->schema) != 0)
            continue;
        status = sync_measure_entry(&inventory, entry, error);
        if (status == QBR_OK)
            describe_entry(entry, out);
        if (status == QBR_OK && entry->figures.is_wal && is_on_this_node(monitor, context))
            status = read_wal_copy(context, entry, out, error);
    }
    sync_inventory_free(&inventory);
    return status == QBR_FAILED ? QBR_OK : status;
}

/* Returns whether the sync's messages wait in a queue of this node until they are applied. */
static bool find_queue(const delivery_monitor *monitor, const delivery_context *context,
                       qb_queue *out)
{
    qbr_error ignored; /* The timeout then replaces the queue's figures. */
    return !monitor->is_sync_hidden && is_on_this_node(monitor, context) &&
           qb_queue_find(context->node->store, monitor->entry->queue, out, &ignored) == QBR_OK &&
           !out->is_topic;
}

static void record_position(delivery_monitor *monitor, const delivery_context *context,
                            int64_t position)
{
    const int64_t now = qb_monotonic_ms();
    if (position != monitor->observed_position)
        monitor->advanced_at = now;
    monitor->observed_position = position;
    monitor->is_stalled = now - monitor->advanced_at >= context->timeout_ms;
}

static void enter_stage(delivery_monitor *monitor, delivery_stage stage)
{
    monitor->stage = stage;
    monitor->stage_entered_at = monitor->advanced_at = qb_monotonic_ms();
    monitor->is_stalled = false;
}

static qbr_status poll_sync(delivery_monitor *monitor, const delivery_context *context,
                            qbr_error *error)
{
    const int64_t now = qb_monotonic_ms();
    sync_state state = {0};
    if (read_sync_state(monitor, context, &state, error) != QBR_OK) {
        /* A transient failure, such as a lock timeout, counts as no progress. */
        if (monitor->stage == DELIVERY_START && monitor->advanced_at == 0)
            monitor->advanced_at = now;
        record_position(monitor, context, monitor->observed_position);
        return context->session->connection->is_broken ? error->status : QBR_OK;
    }
    if (monitor->stage == DELIVERY_START) {
        enter_stage(monitor, DELIVERY_SYNC);
        monitor->marker_at = now;
        monitor->marker_position = state.server_lsn;
    }
    const bool has_older_change = state.confirmed_lsn < monitor->marker_position ||
                                  (state.lag_ms > 0 && state.lag_ms >= now - monitor->marker_at);
    if (state.is_readable && (state.is_copying || has_older_change)) {
        record_position(monitor, context, state.position);
        return QBR_OK;
    }
    monitor->is_sync_hidden = !state.is_readable;
    monitor->marker_position = -1;
    enter_stage(monitor, DELIVERY_QUEUE);
    return QBR_OK;
}

static bool has_commit_delay_passed(const delivery_monitor *monitor)
{
    return qb_monotonic_ms() - monitor->stage_entered_at >= COMMIT_DELAY_MS;
}

static void pass_marker(delivery_monitor *monitor)
{
    monitor->delivered_until = monitor->marker_at;
    enter_stage(monitor, DELIVERY_START);
}

static void poll_queue(delivery_monitor *monitor, const delivery_context *context)
{
    qb_queue queue;
    if (!has_commit_delay_passed(monitor))
        return;
    if (find_queue(monitor, context, &queue)) {
        const int64_t departure_count = queue.arrivals - queue.depth;
        if (monitor->marker_position < 0)
            monitor->marker_position = queue.arrivals;
        record_position(monitor, context, departure_count);
        if (departure_count >= monitor->marker_position)
            enter_stage(monitor, DELIVERY_COMMIT);
    } else if (qb_monotonic_ms() - monitor->advanced_at >= context->timeout_ms) {
        monitor->has_assumed_delivery = true;
        pass_marker(monitor);
    }
}

qbr_status delivery_poll(delivery_monitor *monitor, const delivery_context *context,
                         bool has_progress, qbr_error *error)
{
    const int64_t started_at = qb_monotonic_ms();
    if (has_progress)
        monitor->advanced_at = started_at;
    if (started_at < monitor->next_poll_at)
        return QBR_OK;
    if (monitor->stage == DELIVERY_COMMIT) {
        if (has_commit_delay_passed(monitor))
            pass_marker(monitor);
    } else if (monitor->stage == DELIVERY_QUEUE) {
        poll_queue(monitor, context);
    } else if (poll_sync(monitor, context, error) != QBR_OK) {
        return error->status;
    }
    const int64_t now = qb_monotonic_ms();
    monitor->next_poll_at = now + MIN_POLL_INTERVAL_MS + POLL_INTERVAL_FACTOR * (now - started_at);
    return QBR_OK;
}

bool delivery_describe_doubt(const delivery_monitor *monitor, qbr_error *out)
{
    const char *queue = monitor->entry ? monitor->entry->queue : "";
    if (monitor->is_stalled && monitor->stage != DELIVERY_QUEUE)
        qb_error_set(out, QBR_CAUSE_OTHER,
                     "the sync to queue \"%s\" is behind and makes no progress, so the differences "
                     "may be changes that it has not sent",
                     queue);
    else if (monitor->is_stalled)
        qb_error_set(out, QBR_CAUSE_OTHER,
                     "no apply is taking the changes in queue \"%s\", so the differences may be "
                     "those changes",
                     queue);
    else if (monitor->has_assumed_delivery)
        qb_error_set(out, QBR_CAUSE_OTHER,
                     "cannot see whether the sync's changes have been applied, because %s; if the "
                     "replica lags by more than --wait, raise that",
                     monitor->is_sync_hidden ? "this role cannot read the sync's tables"
                                             : "they are not in a queue of this node");
    return monitor->is_stalled || monitor->has_assumed_delivery;
}
