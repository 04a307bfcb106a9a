/* Converts messages to and from Kafka's records. docs/kafka.md has the mapping. */
#ifndef QB_KAFKA_RECORD_H
#define QB_KAFKA_RECORD_H

#include "core/batch.h"
#include "debezium/event_write.h"
#include "kafka/librdkafka.h"

typedef struct kafka_record {
    int32_t partition; /* Or RD_KAFKA_PARTITION_UA, for the one that the key selects. */
    qb_span key;       /* `key` and `value` are "no value" for null. */
    qb_span value;
    int64_t timestamp;
    rd_kafka_headers_t *headers;
} kafka_record;

/** Returns an upper bound of the size of a record batch that has only @p message. */
size_t kafka_get_record_size(const qb_message *message);

/** The result points into @p message and @p arena, and the caller owns its headers. */
kafka_record kafka_write_record(const qb_message *message, int64_t now_ms, qb_arena *arena);

/** Like kafka_write_record(). The result points into @p scratch. */
kafka_record kafka_write_event(const debezium_event *event, int64_t now_ms, qb_buffer *scratch);

/** Returns a hash of 63 bits that differs for the record at the same offset of another log. */
int64_t kafka_hash_record(const rd_kafka_message_t *record);

/** Appends @p record to @p batch, or returns nullptr. @p stream_hash identifies its topic, and
 * @p topic is the subject of a record that has none. */
qb_item *kafka_read_record(qb_batch *batch, const rd_kafka_message_t *record, uint64_t stream_hash,
                           qb_span topic, qb_buffer *scratch);

#endif
