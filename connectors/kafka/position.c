/* Finds the offset at which each partition continues, and detects a gap before it. */
#include "kafka/consumer.h"

#include "kafka/record.h"

#include <inttypes.h>

static const qb_offset NO_OFFSET = {QB_NO_OFFSET, QB_NO_OFFSET, 0};

typedef struct position_search {
    kafka_consumer *consumer;
    qb_stored_offsets stored;
    /* Of the assigned partitions. */
    rd_kafka_topic_partition_list_t *starts;
    rd_kafka_topic_partition_list_t *ends;
    rd_kafka_topic_partition_list_t *committed;
} position_search;

/* Fails with the message in @p error, or else only warns if the address says so. */
static qbr_status report_gap(const kafka_consumer *consumer, int32_t index, qbr_error *error)
{
    qb_error_add_prefix(error, "partition %" PRId32 " of topic \"%s\" has a gap", index,
                        consumer->client.url.path);
    if (consumer->client.url.parameters[KAFKA_GAP][0]) {
        consumer->warn(consumer->client.context, error->message);
        return QBR_OK;
    }
    qb_error_set_hint(error, "to accept that, and continue with the partition's first record, run "
                             "the job once with gap=skip in the address");
    return qb_error_set_status(error, QBR_FAILED);
}

/* A group's offset counts if one of Kafka's tools or another destination has advanced it. The
 * destination's own does not, since a restore of its database may have removed those records. */
static bool prefers_group_offset(const position_search *search, const qb_offset *stored,
                                 const rd_kafka_topic_partition_t *committed)
{
    const qb_span author = {committed->metadata, committed->metadata_size};
    if (committed->offset <= stored->next)
        return false;
    if (!qb_span_starts_with(author, KAFKA_NAME_PREFIX))
        return true;
    return search->consumer->stream.is_shared &&
           !qb_span_equal_text(author, search->consumer->destination_id);
}

static qbr_status check_in_range(const kafka_consumer *consumer, int32_t index, qb_offset *position,
                                 int64_t start, int64_t end, qbr_error *error)
{
    if (position->next >= start && position->next <= end)
        return QBR_OK;
    if (position->next < start)
        qb_error_set(error, QBR_CAUSE_OTHER,
                     "offsets %" PRId64 " to %" PRId64 " were deleted before they were taken",
                     position->next, start - 1);
    else
        qb_error_set(error, QBR_CAUSE_OTHER,
                     "its log ends at offset %" PRId64 ", but the next to take is %" PRId64
                     ", so the topic was created again or has lost records",
                     end, position->next);
    *position = (qb_offset){start, QB_NO_OFFSET, 0};
    return report_gap(consumer, index, error);
}

/* Replaces `start->offset`, the start of the log, with the offset to fetch from. */
static qbr_status position_partition(const position_search *search,
                                     rd_kafka_topic_partition_t *start, int64_t end,
                                     qbr_error *error)
{
    kafka_consumer *consumer = search->consumer;
    const int32_t index = start->partition;
    kafka_partition *partition = &consumer->partitions.items[index];
    const qb_offset stored = search->stored.offsets[index];
    const rd_kafka_topic_partition_t *committed =
        rdk.rd_kafka_topic_partition_list_find(search->committed, start->topic, index);
    qb_offset position = stored;
    if (prefers_group_offset(search, &stored, committed))
        position = (qb_offset){committed->offset, QB_NO_OFFSET, 0};
    else if (stored.next == QB_NO_OFFSET ||
             memcmp(&stored, &partition->invalid_offset, sizeof stored) == 0)
        position = (qb_offset){start->offset, QB_NO_OFFSET, 0};
    if (check_in_range(consumer, index, &position, start->offset, end, error) != QBR_OK)
        return error->status;
    partition->position = position;
    partition->expected_next = stored.next;
    partition->end = end;
    partition->has_group_offset = committed->offset >= 0;
    partition->is_changed = memcmp(&position, &stored, sizeof stored) != 0;
    partition->is_verifying =
        position.last_record >= start->offset && position.last_record < position.next;
    partition->is_at_end = !partition->is_verifying && position.next == end;
    partition->committed_next =
        partition->is_changed || partition->is_verifying ? QB_NO_OFFSET : stored.next;
    consumer->unfinished_count += !partition->is_at_end;
    start->offset = partition->is_verifying ? position.last_record : position.next;
    return QBR_OK;
}

static rd_kafka_topic_partition_list_t *list_assigned(const kafka_consumer *consumer,
                                                      int64_t offset)
{
    rd_kafka_topic_partition_list_t *list = rdk.rd_kafka_topic_partition_list_new(1);
    for (size_t i = 0; i < consumer->partitions.count; i++)
        if (consumer->partitions.items[i].is_assigned)
            rdk.rd_kafka_topic_partition_list_add(list, consumer->client.url.path, (int32_t)i)
                ->offset = offset;
    return list;
}

/* The ends are read last, since another job may be advancing the offsets. */
static qbr_status assign_partitions(position_search *search, qbr_error *error)
{
    kafka_consumer *consumer = search->consumer;
    kafka_client *client = &consumer->client;
    const bool has_group = consumer->destination_id[0] || consumer->stream.is_shared;
    if ((has_group && kafka_client_read_committed(client, search->committed, error) != QBR_OK) ||
        kafka_client_resolve_offsets(client, search->starts, error) != QBR_OK ||
        kafka_client_resolve_offsets(client, search->ends, error) != QBR_OK)
        return error->status;
    for (int i = 0; i < search->starts->cnt; i++)
        if (position_partition(search, &search->starts->elems[i], search->ends->elems[i].offset,
                               error) != QBR_OK)
            return error->status;
    const rd_kafka_resp_err_t code = rdk.rd_kafka_assign(client->handle, search->starts);
    return code ? kafka_fail_handle(client, code, nullptr, error) : QBR_OK;
}

static qbr_status update_assignment(kafka_consumer *consumer, qbr_error *error)
{
    const size_t count = (size_t)consumer->stream.partition_count;
    while (consumer->partitions.count < count) {
        kafka_partition *partition = QB_VECTOR_PUSH(&consumer->partitions);
        if (!partition)
            return qb_fail_memory(error);
        partition->committed_next = QB_NO_OFFSET;
        partition->invalid_offset = NO_OFFSET;
    }
    consumer->partitions.count = count;
    for (size_t i = 0; i < count && !consumer->is_member; i++)
        consumer->partitions.items[i].is_assigned = true;
    for (int i = 0; consumer->rebalance == KAFKA_ASSIGNING && i < consumer->assignment->cnt; i++) {
        const int32_t index = consumer->assignment->elems[i].partition;
        if ((size_t)index >= count)
            return kafka_fail(&consumer->client, RD_KAFKA_RESP_ERR__UNKNOWN_PARTITION, nullptr,
                              error);
        consumer->partitions.items[index].is_assigned = true;
    }
    return QBR_OK;
}

static qbr_status search_positions(position_search *search, const qb_offset_reader *reader,
                                   qbr_error *error)
{
    kafka_consumer *consumer = search->consumer;
    for (int32_t i = 0; i < consumer->stream.partition_count; i++)
        search->stored.offsets[i] = NO_OFFSET;
    if ((reader->read &&
         reader->read(reader->context, &consumer->stream, &search->stored, error) != QBR_OK) ||
        (!consumer->group[0] && kafka_consumer_join(consumer, &search->stored, error) != QBR_OK))
        return error->status;
    if (consumer->rebalance == KAFKA_JOINING)
        return QBR_OK;
    if (update_assignment(consumer, error) != QBR_OK)
        return error->status;
    search->starts = list_assigned(consumer, RD_KAFKA_OFFSET_BEGINNING);
    search->ends = list_assigned(consumer, RD_KAFKA_OFFSET_END);
    search->committed = list_assigned(consumer, RD_KAFKA_OFFSET_INVALID);
    const qbr_status status = assign_partitions(search, error);
    if (status == QBR_OK)
        consumer->rebalance = KAFKA_STEADY;
    rdk.rd_kafka_topic_partition_list_destroy(search->committed);
    rdk.rd_kafka_topic_partition_list_destroy(search->starts);
    rdk.rd_kafka_topic_partition_list_destroy(search->ends);
    return status;
}

qbr_status kafka_consumer_position(kafka_consumer *consumer, const qb_offset_reader *reader,
                                   qbr_error *error)
{
    kafka_consumer_rewind(consumer);
    consumer->unfinished_count = 0;
    consumer->client.has_disconnected = false;
    if (consumer->group[0] && consumer->rebalance == KAFKA_REVOKING)
        kafka_consumer_release(consumer);
    if (kafka_consumer_connect(consumer, error) != QBR_OK)
        return error->status;
    position_search search = {
        .consumer = consumer,
        .stored.offsets = calloc((size_t)consumer->stream.partition_count + 1, sizeof(qb_offset))};
    const qbr_status status =
        search.stored.offsets ? search_positions(&search, reader, error) : qb_fail_memory(error);
    free(search.stored.offsets);
    consumer->is_positioned = status == QBR_OK;
    consumer->polled_at_ms = qb_monotonic_ms();
    return status;
}

/* Compaction can remove the record. Deleting the topic would have removed the group's offset too.
 */
qbr_status kafka_consumer_verify(kafka_consumer *consumer, int32_t index,
                                 const rd_kafka_message_t *record, qbr_error *error)
{
    kafka_partition *partition = &consumer->partitions.items[index];
    if (record ? kafka_hash_record(record) == partition->position.last_hash
               : partition->has_group_offset) {
        partition->is_verifying = false;
        partition->committed_next = partition->expected_next;
        consumer->has_unreported_commit = true;
        return QBR_OK;
    }
    qb_error_set(error, QBR_CAUSE_OTHER,
                 "the record that was taken from offset %" PRId64
                 " is %s, so the topic %s created again",
                 partition->position.last_record, record ? "now another" : "gone",
                 record ? "was" : "may have been");
    consumer->is_positioned = false;
    if (report_gap(consumer, index, error) != QBR_OK)
        return error->status;
    partition->invalid_offset = partition->position;
    return QBR_OK;
}
