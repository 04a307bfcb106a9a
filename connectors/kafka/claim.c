/* Fills a batch with records, and with the offsets that follow them. */
#include "kafka/consumer.h"

#include "broker/source.h"
#include "kafka/record.h"
#include "message/change.h"

enum {
    LINGER_MS = 2,
    JOIN_TIMEOUT_MS = 75000,
    MAX_WAIT_MS = 1000,
    /* After a longer pause, the log may have been replaced under the records that were prefetched.
     */
    MAX_PAUSE_MS = 5000,
    /* The least time between a batch and one that has only offsets, in a job that follows. */
    IDLE_COMMIT_INTERVAL_MS = 2000,
    /* Half of librdkafka's queue, both in bytes and in records of the least size. */
    WAKEUP_BYTES = 2 << 20,
    MIN_RECORD_BYTES = 210
};

/* Once its queue has been full, librdkafka 2.0 fetches again only after up to a second, or when a
 * broker's thread has another request to send. The reply is not needed. */
static void wake_fetchers(kafka_consumer *consumer)
{
    rd_kafka_topic_partition_list_t *partitions =
        kafka_client_list_partitions(&consumer->client, RD_KAFKA_OFFSET_END);
    rdk.rd_kafka_offsets_for_times(consumer->client.handle, partitions, 1);
    rdk.rd_kafka_topic_partition_list_destroy(partitions);
    consumer->bytes_since_wakeup = 0;
}

static void set_at_end(kafka_consumer *consumer, kafka_partition *partition, bool is_at_end)
{
    if (partition->is_at_end != is_at_end)
        consumer->unfinished_count += is_at_end ? (size_t)-1 : 1;
    partition->is_at_end = is_at_end;
}

static qbr_status handle_error_event(kafka_consumer *consumer, const rd_kafka_message_t *event,
                                     qbr_error *error)
{
    consumer->is_positioned = false;
    if (event->err == RD_KAFKA_RESP_ERR__AUTO_OFFSET_RESET ||
        event->err == RD_KAFKA_RESP_ERR__MAX_POLL_EXCEEDED)
        return QBR_OK;
    return kafka_fail_handle(&consumer->client, event->err, rdk.rd_kafka_message_errstr(event),
                             error);
}

/* Transaction markers and aborted records have offsets too, so the end can be beyond the last
 * record. */
static qbr_status handle_event(kafka_consumer *consumer, const rd_kafka_message_t *event,
                               qb_batch *batch, qbr_error *error)
{
    const bool is_end = event->err == RD_KAFKA_RESP_ERR__PARTITION_EOF;
    if (event->err && !is_end)
        return handle_error_event(consumer, event, error);
    if ((size_t)event->partition >= consumer->partitions.count)
        return QBR_OK;
    kafka_partition *partition = &consumer->partitions.items[event->partition];
    qb_offset *position = &partition->position;
    if (!partition->is_assigned ||
        (partition->is_verifying && event->offset < position->last_record))
        return QBR_OK;
    if (partition->is_verifying &&
        kafka_consumer_verify(consumer, event->partition,
                              !is_end && event->offset == position->last_record ? event : nullptr,
                              error) != QBR_OK)
        return error->status;
    if (!consumer->is_positioned)
        return QBR_OK;
    if (is_end && event->offset > position->next) {
        position->next = event->offset;
        partition->is_changed = true;
    } else if (!is_end && event->offset >= position->next) {
        if (!kafka_read_record(batch, event, consumer->topic_hash,
                               qb_span_from_text(consumer->client.url.path), &consumer->scratch))
            return qb_fail_memory(error);
        *position = (qb_offset){event->offset + 1, event->offset, kafka_hash_record(event)};
        partition->is_changed = true;
        consumer->bytes_since_wakeup += qb_max(MIN_RECORD_BYTES, event->len);
    }
    set_at_end(consumer, partition,
               is_end || (!consumer->is_following && position->next >= partition->end));
    return QBR_OK;
}

static bool is_in_transaction(const kafka_consumer *consumer, const qb_batch *batch)
{
    const size_t count = qb_batch_get_count(batch);
    return consumer->keeps_transactions && count > 0 &&
           qb_change_has_successor(&qb_batch_get_item(batch, count - 1)->message);
}

static bool is_full(const kafka_consumer *consumer, const qb_batch *batch, qb_limits limits)
{
    if (qb_batch_get_count(batch) < limits.items && batch->bytes < limits.bytes)
        return false;
    return !is_in_transaction(consumer, batch) || batch->bytes >= limits.bytes + limits.bytes / 5;
}

/* Whether a claim must wait for more events, or else return what it has. */
static bool has_backlog(const kafka_consumer *consumer)
{
    return consumer->unfinished_count > 0 ||
           (consumer->rebalance == KAFKA_JOINING && !consumer->is_following);
}

static rd_kafka_message_t *poll_event(kafka_consumer *consumer, int timeout_ms)
{
    rd_kafka_message_t *event = consumer->next_record;
    consumer->next_record = nullptr;
    return event ? event : rdk.rd_kafka_consumer_poll(consumer->client.handle, timeout_ms);
}

static qbr_status read_records(kafka_consumer *consumer, qb_limits limits, qb_batch *batch,
                               qbr_error *error)
{
    const int64_t deadline_ms =
        qb_monotonic_ms() +
        (consumer->rebalance == KAFKA_JOINING ? JOIN_TIMEOUT_MS : KAFKA_TIMEOUT_MS);
    qbr_status status = QBR_OK;
    while (status == QBR_OK && consumer->is_positioned && !is_full(consumer, batch, limits)) {
        const bool can_end = qb_batch_get_count(batch) > 0 && !is_in_transaction(consumer, batch);
        rd_kafka_message_t *event = poll_event(consumer, 0);
        if (!event && consumer->is_positioned && has_backlog(consumer))
            event = poll_event(consumer, can_end ? LINGER_MS : KAFKA_POLL_MS);
        if (!event && (can_end || !has_backlog(consumer)))
            break;
        if (!event) {
            status = kafka_client_check(&consumer->client, deadline_ms, error);
            continue;
        }
        status = handle_event(consumer, event, batch, error);
        rdk.rd_kafka_message_destroy(event);
        if (consumer->bytes_since_wakeup >= WAKEUP_BYTES)
            wake_fetchers(consumer);
    }
    consumer->polled_at_ms = qb_monotonic_ms();
    return status;
}

static void add_offsets(kafka_consumer *consumer, qb_batch *batch)
{
    qb_offset_update *update = &batch->offsets;
    *update =
        (qb_offset_update){.stream = &consumer->stream,
                           .changes = qb_arena_alloc_array(
                               &batch->arena, consumer->partitions.count, sizeof *update->changes)};
    for (size_t i = 0; update->changes && i < consumer->partitions.count; i++) {
        kafka_partition *partition = &consumer->partitions.items[i];
        if (!partition->is_assigned || !partition->is_changed)
            continue;
        update->changes[update->count++] =
            (qb_offset_change){(int32_t)i, partition->expected_next, partition->position};
        partition->expected_next = partition->position.next;
        partition->is_changed = false;
    }
    if (update->count == 0)
        return;
    consumer->uncommitted_count++;
    consumer->claimed_at_ms = qb_monotonic_ms();
}

/* An extended transaction writes no batch that has only offsets. */
static bool has_offsets_due(const kafka_consumer *consumer, const qb_batch *batch)
{
    return qb_batch_get_count(batch) > 0 ||
           (!batch->cumulative && consumer->is_positioned &&
            (!consumer->is_following ||
             qb_monotonic_ms() - consumer->claimed_at_ms >= IDLE_COMMIT_INTERVAL_MS));
}

qbr_status kafka_consumer_claim(kafka_consumer *consumer, const qb_offset_reader *reader,
                                bool is_peek, qb_limits limits, qb_batch *batch, qbr_error *error)
{
    const bool is_extending = batch->cumulative && consumer->uncommitted_count > 0;
    if (consumer->is_positioned &&
        kafka_client_check(&consumer->client, INT64_MAX, error) != QBR_OK)
        return error->status;
    /* A peek has no stored offset to continue from. */
    if (!is_peek && !is_extending &&
        (consumer->client.has_disconnected ||
         qb_monotonic_ms() - consumer->polled_at_ms > MAX_PAUSE_MS))
        consumer->is_positioned = false;
    if (!consumer->is_positioned && is_extending)
        return qb_fail(error, QBR_TRANSIENT,
                       "the job lost its partitions during a source transaction");
    if (!consumer->is_positioned && consumer->uncommitted_count > 0) {
        batch->ends_round = true;
        return QBR_OK;
    }
    if ((!consumer->is_positioned && kafka_consumer_position(consumer, reader, error) != QBR_OK) ||
        read_records(consumer, limits, batch, error) != QBR_OK)
        return error->status;
    if (!is_peek && has_offsets_due(consumer, batch))
        add_offsets(consumer, batch);
    broker_reject_expired(batch);
    batch->is_split = batch->ends_round = is_in_transaction(consumer, batch);
    batch->is_partitioned = consumer->stream.partition_count > 1;
    const bool may_have_more = consumer->is_following && is_full(consumer, batch, limits);
    batch->source_state =
        !consumer->is_positioned || has_backlog(consumer) || may_have_more ? QB_MORE : QB_DRAINED;
    return qb_batch_has_failed(batch) ? qb_fail_memory(error) : QBR_OK;
}

void kafka_consumer_wait(kafka_consumer *consumer, uint32_t observed_sequence, int64_t timeout_ms)
{
    if (!consumer->is_positioned || consumer->client.is_interrupted)
        return;
    kafka_consumer_report(consumer, false);
    consumer->next_record = poll_event(consumer, 0);
    if (!consumer->next_record && consumer->is_positioned)
        qb_event_wait(&consumer->client.event, observed_sequence,
                      timeout_ms < 0 || timeout_ms > MAX_WAIT_MS ? MAX_WAIT_MS : timeout_ms);
}
