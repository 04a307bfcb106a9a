/* A consumer's group shares out the partitions, and shows the lag. Exactly-once delivery does not
 * depend on it. */
#include "kafka/consumer.h"

#include <inttypes.h>
#include <stdio.h>

enum {
    REPORT_INTERVAL_MS = 500,
    CLOSE_TIMEOUT_MS = 1500,
    MAX_DESTINATION_LENGTH = 100
};

static void drop_next_record(kafka_consumer *consumer)
{
    if (consumer->next_record)
        rdk.rd_kafka_message_destroy(consumer->next_record);
    consumer->next_record = nullptr;
}

static void set_assignment(kafka_consumer *consumer, rd_kafka_topic_partition_list_t *assignment)
{
    if (consumer->assignment)
        rdk.rd_kafka_topic_partition_list_destroy(consumer->assignment);
    consumer->assignment = assignment;
}

/* The reply is left until no claim is uncommitted. */
static void on_rebalance([[maybe_unused]] rd_kafka_t *handle, rd_kafka_resp_err_t code,
                         rd_kafka_topic_partition_list_t *partitions, void *context)
{
    kafka_consumer *consumer = context;
    const bool is_assigning = code == RD_KAFKA_RESP_ERR__ASSIGN_PARTITIONS;
    set_assignment(consumer,
                   is_assigning ? rdk.rd_kafka_topic_partition_list_copy(partitions) : nullptr);
    consumer->rebalance = is_assigning ? KAFKA_ASSIGNING : KAFKA_REVOKING;
    consumer->is_positioned = false;
}

static void add_callbacks(rd_kafka_conf_t *configuration)
{
    rdk.rd_kafka_conf_set_rebalance_cb(configuration, on_rebalance);
}

/* Runs on a thread of librdkafka, when the queue stops being empty. */
static void on_arrival([[maybe_unused]] rd_kafka_t *handle, void *client)
{
    qb_event_signal(&((kafka_client *)client)->event);
}

qbr_status kafka_consumer_connect(kafka_consumer *consumer, qbr_error *error)
{
    kafka_client *client = &consumer->client;
    const char *group = client->url.parameters[KAFKA_GROUP];
    if (client->failure.status != QBR_OK)
        kafka_consumer_close(consumer);
    if (kafka_client_describe(client, error) != QBR_OK)
        return error->status;
    const int length = snprintf(consumer->stream_name, sizeof consumer->stream_name, "%s/%s",
                                client->cluster_id, client->url.path);
    consumer->topic_hash = qb_span_hash(qb_span_from_text(consumer->stream_name), 0);
    if (*group)
        snprintf(consumer->stream_name + length, sizeof consumer->stream_name - (size_t)length,
                 " group=%s", group);
    consumer->stream = (qb_stream){consumer->stream_name, *group != '\0', client->partition_count};
    return QBR_OK;
}

static void format_group(char group[BROKER_TEXT_SIZE], const char *destination, uint64_t hash)
{
    char name[MAX_DESTINATION_LENGTH + 1] = "";
    size_t length = 0;
    for (; *destination && length < MAX_DESTINATION_LENGTH; destination++)
        if (strchr("abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._",
                   *destination))
            name[length++] = *destination;
    snprintf(group, BROKER_TEXT_SIZE, KAFKA_NAME_PREFIX "%s-%08" PRIx64, name, hash >> 32);
}

static qbr_status subscribe(kafka_consumer *consumer, qbr_error *error)
{
    kafka_client *client = &consumer->client;
    rd_kafka_topic_partition_list_t *topics = rdk.rd_kafka_topic_partition_list_new(1);
    rdk.rd_kafka_topic_partition_list_add(topics, client->url.path, RD_KAFKA_PARTITION_UA);
    const rd_kafka_resp_err_t code = rdk.rd_kafka_subscribe(client->handle, topics);
    rdk.rd_kafka_topic_partition_list_destroy(topics);
    consumer->is_member = true;
    consumer->rebalance = KAFKA_JOINING;
    return code ? kafka_fail_handle(client, code, nullptr, error) : QBR_OK;
}

/* Joining a group takes seconds, so a job that ends reads every partition instead. The fence of its
 * offsets makes that safe, unless other destinations share a named group. */
qbr_status kafka_consumer_join(kafka_consumer *consumer, const qb_stored_offsets *stored,
                               qbr_error *error)
{
    kafka_client *client = &consumer->client;
    const char *destination = stored->destination ? stored->destination : "peek";
    const uint64_t hash = qb_span_hash(qb_span_from_text(destination), stored->location_hash);
    char group[BROKER_TEXT_SIZE];
    if (consumer->stream.is_shared)
        memcpy(group, client->url.parameters[KAFKA_GROUP], sizeof group);
    else
        format_group(group, destination, qb_span_hash(qb_span_from_text(client->url.path), hash));
    if (stored->destination)
        snprintf(consumer->destination_id, sizeof consumer->destination_id,
                 KAFKA_NAME_PREFIX "%016" PRIx64, stored->origin_hash);
    const kafka_setting settings[] = {
        {"group.id", group},
        {"isolation.level", "read_committed"},
        {"enable.auto.commit", "false"},
        {"enable.auto.offset.store", "false"},
        {"auto.offset.reset", "error"},
        {"enable.partition.eof", "true"},
        {"check.crcs", "true"},
        {"session.timeout.ms", "10000"},
        {"heartbeat.interval.ms", "1000"},
        {"max.poll.interval.ms", "60000"},
        {"fetch.wait.max.ms", consumer->is_following ? "100" : "5"},
        {"fetch.error.backoff.ms", "50"},
        /* A broker returns its first batch whatever these are. A fetch is
         * decompressed whole, and Debezium's events grow twenty times. */
        {"message.max.bytes", "524288"},
        {"fetch.max.bytes", "524288"},
        {"receive.message.max.bytes", "1000000000"},
        /* See WAKEUP_BYTES. */
        {"queued.max.messages.kbytes", "4096"},
        {"queued.min.messages", "20000"},
        {}};
    if (kafka_client_open(client,
                          &(kafka_client_options){RD_KAFKA_CONSUMER, settings, add_callbacks},
                          error) != QBR_OK)
        return error->status;
    memcpy(consumer->group, group, sizeof group);
    consumer->queue = rdk.rd_kafka_queue_get_consumer(client->handle);
    rdk.rd_kafka_queue_cb_event_enable(consumer->queue, on_arrival, client);
    consumer->rebalance = KAFKA_STEADY;
    if (kafka_client_describe(client, error) != QBR_OK) {
        client->failure = *error;
        return error->status;
    }
    return !consumer->is_read_only && (consumer->is_following || consumer->stream.is_shared)
               ? subscribe(consumer, error)
               : QBR_OK;
}

void kafka_consumer_report(kafka_consumer *consumer, bool waits)
{
    kafka_client *client = &consumer->client;
    if (!consumer->has_unreported_commit || consumer->is_read_only || !consumer->group[0])
        return;
    consumer->has_unreported_commit = false;
    consumer->reported_at_ms = qb_monotonic_ms();
    rd_kafka_topic_partition_list_t *offsets = rdk.rd_kafka_topic_partition_list_new(1);
    for (size_t i = 0; i < consumer->partitions.count; i++) {
        const int64_t next = consumer->partitions.items[i].committed_next;
        if (next == QB_NO_OFFSET)
            continue;
        rd_kafka_topic_partition_t *offset =
            rdk.rd_kafka_topic_partition_list_add(offsets, client->url.path, (int32_t)i);
        offset->offset = next;
        offset->metadata_size = strlen(consumer->destination_id);
        offset->metadata =
            memcpy(rdk.rd_kafka_mem_malloc(client->handle, offset->metadata_size + 1),
                   consumer->destination_id, offset->metadata_size + 1);
    }
    rd_kafka_queue_t *replies = rdk.rd_kafka_queue_new(client->handle);
    if (offsets->cnt > 0 &&
        !rdk.rd_kafka_commit_queue(client->handle, offsets, replies, nullptr, nullptr) && waits)
        rdk.rd_kafka_event_destroy(rdk.rd_kafka_queue_poll(replies, CLOSE_TIMEOUT_MS));
    rdk.rd_kafka_queue_destroy(replies);
    rdk.rd_kafka_topic_partition_list_destroy(offsets);
}

/* Commits can be recorded out of order. */
static void advance_commit(kafka_partition *partition, int64_t next)
{
    if (next > partition->committed_next)
        partition->committed_next = next;
}

void kafka_consumer_record_commit(kafka_consumer *consumer, const qb_offset_update *update,
                                  bool is_cumulative)
{
    if (consumer->uncommitted_count == 0 || (update->count == 0 && !is_cumulative))
        return;
    for (size_t i = 0; i < update->count; i++)
        advance_commit(&consumer->partitions.items[update->changes[i].partition],
                       update->changes[i].offset.next);
    for (size_t i = 0; is_cumulative && i < consumer->partitions.count; i++) {
        kafka_partition *partition = &consumer->partitions.items[i];
        if (partition->is_assigned && !partition->is_verifying)
            advance_commit(partition, partition->expected_next);
    }
    consumer->has_unreported_commit = true;
    if (qb_monotonic_ms() - consumer->reported_at_ms >= REPORT_INTERVAL_MS)
        kafka_consumer_report(consumer, false);
    /* Last, since a claim that finds no uncommitted one may reallocate the partitions. */
    consumer->uncommitted_count -= is_cumulative ? consumer->uncommitted_count : 1;
}

void kafka_consumer_rewind(kafka_consumer *consumer)
{
    drop_next_record(consumer);
    consumer->is_positioned = false;
    consumer->uncommitted_count = 0;
}

void kafka_consumer_release(kafka_consumer *consumer)
{
    consumer->has_unreported_commit = true;
    kafka_consumer_report(consumer, true);
    rdk.rd_kafka_assign(consumer->client.handle, nullptr);
    consumer->partitions.count = 0;
    consumer->rebalance = KAFKA_JOINING;
}

/* The other members would otherwise wait for the session's timeout. */
static void leave_group(kafka_consumer *consumer)
{
    rd_kafka_t *handle = consumer->client.handle;
    const int64_t deadline_ms = qb_monotonic_ms() + CLOSE_TIMEOUT_MS;
    rdk.rd_kafka_error_destroy(rdk.rd_kafka_consumer_close_queue(handle, consumer->queue));
    while (!rdk.rd_kafka_consumer_closed(handle) && qb_monotonic_ms() < deadline_ms) {
        if (consumer->rebalance == KAFKA_ASSIGNING || consumer->rebalance == KAFKA_REVOKING)
            rdk.rd_kafka_assign(handle, nullptr);
        consumer->rebalance = KAFKA_JOINING;
        consumer->next_record = rdk.rd_kafka_consumer_poll(handle, 1);
        drop_next_record(consumer);
    }
}

void kafka_consumer_close(kafka_consumer *consumer)
{
    kafka_consumer_rewind(consumer);
    if (consumer->client.failure.status == QBR_OK) {
        consumer->has_unreported_commit = true;
        kafka_consumer_report(consumer, true);
    }
    if (consumer->is_member)
        leave_group(consumer);
    if (consumer->queue) {
        rdk.rd_kafka_queue_cb_event_enable(consumer->queue, nullptr, nullptr);
        rdk.rd_kafka_queue_destroy(consumer->queue);
    }
    set_assignment(consumer, nullptr);
    kafka_client_close(&consumer->client);
    consumer->queue = nullptr;
    consumer->is_member = false;
    consumer->group[0] = '\0';
    QB_VECTOR_FREE(&consumer->partitions);
    qb_buffer_free(&consumer->scratch);
}
