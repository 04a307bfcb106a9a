#include "kafka/subscription.h"

#include "broker/consumer.h"
#include "broker/retry_queue.h"
#include "kafka/consumer.h"
#include "store/queue/inbox.h"
#include "store/queue/offsets.h"
#include "tm/crash_point.h"

#define OFFSET_DESTINATION "(process)" /* Not the name of any queue. */

enum {
    TRANSFER_COUNT = 500, /* Half the depth at which a retry queue is full. */
    TRANSFER_BYTES = 4 << 20
};

typedef struct kafka_subscription {
    broker_subscription base;
    kafka_consumer consumer;
    qb_store *store;
    char retry_queue_name[QB_QUEUE_NAME_SIZE];
} kafka_subscription;

static kafka_consumer *get_consumer(broker_subscription *subscription)
{
    return &((kafka_subscription *)subscription)->consumer;
}

static qbr_status read_offsets(void *store, const qb_stream *stream, qb_stored_offsets *out,
                               qbr_error *error)
{
    return store_offsets_read(store, OFFSET_DESTINATION, stream, out, error);
}

static qbr_status store_batch(const kafka_subscription *subscription, const qb_batch *batch,
                              qbr_error *error)
{
    pack_writer messages = {0};
    qb_queue queue;
    if (qb_queue_find(subscription->store, subscription->retry_queue_name, &queue, error) != QBR_OK)
        return error->status;
    for (size_t i = 0; i < qb_batch_get_count(batch); i++)
        pack_writer_add(&messages, queue.id, &qb_batch_get_item(batch, i)->message);
    const qbr_status status =
        store_inbox_write_transfer(subscription->store,
                                   (store_transfer){.messages = &messages,
                                                    .offsets = batch->offsets,
                                                    .offset_destination = OFFSET_DESTINATION},
                                   error);
    pack_writer_free(&messages);
    return status;
}

static qbr_status transfer_records(broker_subscription *self, [[maybe_unused]] qb_limits limits,
                                   qb_batch *batch, qbr_error *error)
{
    kafka_subscription *subscription = (kafka_subscription *)self;
    kafka_consumer *consumer = &subscription->consumer;
    qbr_status status = kafka_consumer_claim(
        consumer, &(qb_offset_reader){read_offsets, subscription->store}, false,
        (qb_limits){.items = TRANSFER_COUNT, .bytes = TRANSFER_BYTES}, batch, error);
    if (status == QBR_OK && batch->offsets.count > 0) {
        status = store_batch(subscription, batch, error);
        /* After a crash here the retry queue has the records, and the node their offsets. */
        xa_mark_crash_point("unacknowledged");
    }
    if (status == QBR_OK)
        kafka_consumer_record_commit(consumer, &batch->offsets, false);
    else
        kafka_consumer_rewind(consumer);
    const bool has_stale_offset = status == QBR_TRANSIENT && error->cause == QBR_CAUSE_EXISTS;
    const qb_source_state state =
        qb_batch_get_count(batch) > 0 || has_stale_offset ? QB_MORE : batch->source_state;
    qb_batch_clear(batch);
    batch->source_state = state;
    return has_stale_offset ? QBR_OK : status;
}

static void report_offsets(broker_subscription *self)
{
    kafka_consumer_report(get_consumer(self), false);
}

static void wait_for_records(broker_subscription *self, int64_t timeout_ms, bool needs_deliveries,
                             const _Atomic bool *is_woken)
{
    kafka_consumer *consumer = get_consumer(self);
    const uint32_t observed_sequence = consumer->client.event;
    if (*is_woken || timeout_ms <= 0 || consumer->client.is_interrupted)
        return;
    if (needs_deliveries)
        kafka_consumer_wait(consumer, observed_sequence, timeout_ms);
    else
        qb_event_wait(&consumer->client.event, observed_sequence, timeout_ms);
}

static void wake_subscription(broker_subscription *self)
{
    qb_event_signal(&get_consumer(self)->client.event);
}

static void interrupt_subscription(broker_subscription *self)
{
    kafka_client_interrupt(&get_consumer(self)->client);
}

static void close_subscription(broker_subscription *self)
{
    kafka_consumer_close(get_consumer(self));
    free(self);
}

qbr_status kafka_subscription_open(qb_consumer **out, const qb_target *target,
                                   const qb_consumer_options *options, qbr_error *error)
{
    static const broker_subscription_ops ops = {.fetch = transfer_records,
                                                .pause = report_offsets,
                                                .wait = wait_for_records,
                                                .wake = wake_subscription,
                                                .interrupt = interrupt_subscription,
                                                .close = close_subscription};
    if (qb_store_get_log(target->store)->in_memory)
        return qb_fail(
            error, QBR_USAGE,
            "a node in memory cannot process a Kafka topic, since it would lose its offsets");
    kafka_subscription *subscription = calloc(1, sizeof *subscription);
    if (!subscription)
        return qb_fail_memory(error);
    subscription->base = (broker_subscription){&ops, subscription->retry_queue_name};
    subscription->store = target->store;
    subscription->consumer.is_following = options->is_following;
    subscription->consumer.warn = target->warn;
    if (kafka_client_init(&subscription->consumer.client, target, error) != QBR_OK ||
        broker_choose_retry_queue(subscription->retry_queue_name, target->store, &KAFKA_SYNTAX,
                                  target->address.name, KAFKA_GROUP, error) != QBR_OK) {
        free(subscription);
        return error->status;
    }
    return broker_consumer_open(out, &subscription->base, target, error);
}
