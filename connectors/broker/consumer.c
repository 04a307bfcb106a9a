#include "broker/consumer.h"

#include <stdio.h>
#include <stdlib.h>

#include "local/reader.h"
#include "store/queue/branch.h"
#include "store/queue/inbox.h"
#include "tm/crash_point.h"

enum {
    /* At this depth, messages stay on the broker, as they should while a handler's database is
     * down. */
    MAX_RETRY_QUEUE_DEPTH = 1000,
    RETRY_POLL_INTERVAL_MS = 1000
};

typedef struct broker_consumer {
    qb_consumer base;
    broker_subscription *subscription;
    qb_store *store;
    int64_t dedup_retention_ms;
    qb_queue outgoing; /* Only `name` is set, as the origin of dead letters. */
    qb_queue retry_queue;
    local_reader *retry_reader;
    bool has_retries;         /* As of the last lease. */
    bool is_retry_queue_full; /* The last lease did not read from the broker. */
    bool has_reported_full_queue;
    void (*warn)(void *context, const char *line);
    void *context;
    _Atomic bool retry_added; /* Since the last lease. */
} broker_consumer;

qb_inbox_key broker_get_inbox_scope(void)
{
    return qb_inbox_make_scope(qb_span_from_text(QB_RETRIES));
}

static bool is_new_grouped_item(const qb_item *item)
{
    return item->message.group.size > 0 && item->skip_reason != QB_SKIP_DUPLICATE;
}

/* A broker does not keep a group in order, so grouped messages are leased from the retry queue. */
static qbr_status store_grouped_items(const broker_consumer *consumer, const qb_batch *batch,
                                      qbr_error *error)
{
    pack_writer messages = {0};
    store_inbox_row_vector rows = {0};
    for (size_t i = 0; i < qb_batch_get_count(batch); i++) {
        const qb_item *item = qb_batch_get_item(batch, i);
        if (!is_new_grouped_item(item))
            continue;
        pack_writer_add(&messages, consumer->retry_queue.id, &item->message);
        if (item->key.digest != 0)
            QB_VECTOR_ADD(
                &rows, (store_inbox_row){qb_inbox_apply_scope(broker_get_inbox_scope(), item->key),
                                         qb_realtime_ms() + consumer->dedup_retention_ms});
    }
    const qbr_status status =
        messages.pending_packs.count > 0 || pack_writer_has_failed(&messages)
            ? store_inbox_write_transfer(
                  consumer->store, (store_transfer){.messages = &messages, .rows = &rows}, error)
            : QBR_OK;
    pack_writer_free(&messages);
    QB_VECTOR_FREE(&rows);
    return status;
}

static qbr_status lease_from_broker(const broker_consumer *consumer, qb_limits limits,
                                    qb_batch *batch, qbr_error *error)
{
    broker_subscription *subscription = consumer->subscription;
    if (subscription->ops->fetch(subscription, limits, batch, error) != QBR_OK)
        return error->status;
    const size_t count = qb_batch_get_count(batch);
    if (count > 0 && (store_inbox_mark_duplicates(consumer->store, broker_get_inbox_scope(), batch,
                                                  error) != QBR_OK ||
                      store_grouped_items(consumer, batch, error) != QBR_OK)) {
        for (size_t i = count; i-- > 0;)
            subscription->ops->release(subscription, qb_batch_get_item(batch, i));
        return error->status;
    }
    size_t unique_count = 0;
    for (size_t i = 0; i < count; i++) {
        const qb_item *item = qb_batch_get_item(batch, i);
        if (is_new_grouped_item(item))
            batch->source_state = QB_MORE;
        if (item->skip_reason == QB_SKIP_DUPLICATE || is_new_grouped_item(item))
            subscription->ops->acknowledge(subscription, item, true);
        else
            *qb_batch_get_item(batch, unique_count++) = *item;
    }
    batch->items.count = unique_count;
    return QBR_OK;
}

static void report_full_queue(broker_consumer *consumer)
{
    qbr_error line;
    if (consumer->has_reported_full_queue)
        return;
    consumer->has_reported_full_queue = true;
    qb_error_set(&line, QBR_CAUSE_QUEUE_FULL,
                 "messages stay on the broker while %d or more wait in queue \"%s\"",
                 MAX_RETRY_QUEUE_DEPTH, consumer->retry_queue.name);
    consumer->warn(consumer->context, line.message);
}

static qbr_status lease_items(qb_consumer *self, const xa_id *run, qb_limits limits,
                              const qb_set *excluded_ids, qb_batch *batch, qbr_error *error)
{
    broker_consumer *consumer = (broker_consumer *)self;
    qb_queue retry_queue;
    consumer->retry_added = false;
    const broker_subscription_ops *ops = consumer->subscription->ops;
    if ((ops->protect_deliveries &&
         ops->protect_deliveries(consumer->subscription, error) != QBR_OK) ||
        qb_queue_find(consumer->store, consumer->retry_queue.name, &retry_queue, error) != QBR_OK)
        return error->status;
    consumer->has_retries = retry_queue.depth > 0;
    consumer->is_retry_queue_full = retry_queue.depth >= MAX_RETRY_QUEUE_DEPTH;
    if (consumer->has_retries) {
        const qbr_status status =
            local_reader_lease(consumer->retry_reader, run, limits, excluded_ids, batch, error);
        if (status == QBR_OK && qb_batch_get_count(batch) == 0 && consumer->is_retry_queue_full)
            report_full_queue(consumer);
        if (status != QBR_OK || qb_batch_get_count(batch) > 0 ||
            batch->source_state != QB_DRAINED || consumer->is_retry_queue_full)
            return status;
        qb_batch_clear(batch);
    }
    return lease_from_broker(consumer, limits, batch, error);
}

static bool is_retry(const qb_item *item)
{
    return item->receipt != nullptr;
}

static qbr_status dispose_item(qb_consumer *self, xa_tx *tx, qb_item *item,
                               const qb_disposition *disposition, qbr_error *error)
{
    const broker_consumer *consumer = (broker_consumer *)self;
    store_branch *branch = nullptr;
    qb_batch single_batch = {.dedup_retention_ms = consumer->dedup_retention_ms};
    if (is_retry(item))
        return local_reader_dispose(consumer->retry_reader, tx, item, disposition, error);
    if (disposition->action == QB_RETURN && disposition->due_at == 0)
        return QBR_OK;
    QB_VECTOR_ADD(&single_batch.items, *item);
    const qbr_status status =
        single_batch.items.failed
            ? qb_fail_memory(error)
            : store_inbox_deduplicate(consumer->store, broker_get_inbox_scope(), tx, &single_batch,
                                      error);
    const bool is_duplicate =
        status == QBR_OK && qb_batch_get_item(&single_batch, 0)->skip_reason == QB_SKIP_DUPLICATE;
    qb_batch_free(&single_batch);
    if (status != QBR_OK ||
        store_branch_get_or_create(&branch, consumer->store, tx, error) != QBR_OK)
        return error->status;
    /* Another processor on this node has processed a copy concurrently. */
    if (is_duplicate)
        return item->has_handler_work ? qb_inbox_fail_conflict(error) : QBR_OK;
    qb_message message = item->message;
    message.attempts = disposition->attempts;
    message.due_at = disposition->due_at;
    if (disposition->action == QB_MOVE_TO_DEAD_LETTER)
        store_branch_dead_letter(branch, &consumer->outgoing, &message, disposition->reason);
    return disposition->action == QB_RETURN
               ? store_branch_put(branch, &consumer->retry_queue, &message, error)
               : QBR_OK;
}

static void on_item_disposed(qb_consumer *self, const qb_item *item,
                             const qb_disposition *disposition)
{
    broker_consumer *consumer = (broker_consumer *)self;
    broker_subscription *subscription = consumer->subscription;
    const bool is_released =
        !disposition || (disposition->action == QB_RETURN && disposition->due_at == 0);
    /* After a crash here the broker redelivers the message, and the inbox has its key. */
    xa_mark_crash_point("unacknowledged");
    if (!is_retry(item) && is_released)
        subscription->ops->release(subscription, item);
    else if (!is_retry(item))
        subscription->ops->acknowledge(subscription, item, false);
    if (is_retry(item) || (disposition && disposition->action == QB_RETURN))
        consumer->retry_added = true;
    subscription->ops->wake(subscription);
}

static void run_idle_tasks(qb_consumer *self)
{
    const broker_consumer *consumer = (broker_consumer *)self;
    local_reader_run_idle_tasks(consumer->retry_reader);
    consumer->subscription->ops->pause(consumer->subscription);
}

static void wait_for_items(qb_consumer *self, int64_t timeout_ms, qb_event *stop)
{
    const broker_consumer *consumer = (broker_consumer *)self;
    const int64_t due_at =
        consumer->has_retries ? local_reader_get_wait_condition(consumer->retry_reader).wake_at : 0;
    (void)stop;
    /* Poll, since another processor on this node may add to the retry queue. */
    if (timeout_ms < 0 || timeout_ms > RETRY_POLL_INTERVAL_MS)
        timeout_ms = RETRY_POLL_INTERVAL_MS;
    if (due_at != 0 && due_at - qb_realtime_ms() < timeout_ms)
        timeout_ms = due_at - qb_realtime_ms();
    consumer->subscription->ops->wait(consumer->subscription, timeout_ms,
                                      !consumer->is_retry_queue_full, &consumer->retry_added);
}

static void interrupt_consumer(qb_consumer *self)
{
    broker_subscription *subscription = ((broker_consumer *)self)->subscription;
    subscription->ops->interrupt(subscription);
}

static void close_consumer(qb_consumer *self)
{
    broker_consumer *consumer = (broker_consumer *)self;
    consumer->subscription->ops->close(consumer->subscription);
    local_reader_close(consumer->retry_reader);
    free(consumer);
}

static qbr_status open_retry_queue(broker_consumer *consumer, qbr_error *error)
{
    if (qb_queue_get_or_create(consumer->store, consumer->subscription->retry_queue_name,
                               &consumer->retry_queue, error) != QBR_OK)
        return error->status;
    /* With this name, the retry queue's dead letters are requeued to the broker like the others. */
    qb_queue renamed = consumer->retry_queue;
    memcpy(renamed.name, consumer->outgoing.name, sizeof renamed.name);
    return local_reader_open(&consumer->retry_reader, consumer->store, &renamed,
                             &(local_reader_options){.holds_groups = true}, error);
}

qbr_status broker_consumer_open(qb_consumer **out, broker_subscription *subscription,
                                const qb_target *target, qbr_error *error)
{
    static const qb_consumer_ops ops = {.lease = lease_items,
                                        .dispose = dispose_item,
                                        .on_disposed = on_item_disposed,
                                        .run_idle_tasks = run_idle_tasks,
                                        .wait = wait_for_items,
                                        .interrupt = interrupt_consumer,
                                        .close = close_consumer};
    broker_consumer *consumer = calloc(1, sizeof *consumer);
    if (!consumer) {
        subscription->ops->close(subscription);
        return qb_fail_memory(error);
    }
    consumer->base = (qb_consumer){.ops = &ops, .is_remote = true, .at_least_once = true};
    consumer->subscription = subscription;
    consumer->store = target->store;
    consumer->warn = target->warn;
    consumer->context = target->context;
    consumer->dedup_retention_ms = target->address.dedup_retention_ms;
    snprintf(consumer->outgoing.name, sizeof consumer->outgoing.name, QB_OUTGOING "%s",
             target->address.name);
    if (open_retry_queue(consumer, error) != QBR_OK) {
        close_consumer(&consumer->base);
        return error->status;
    }
    *out = &consumer->base;
    return QBR_OK;
}
