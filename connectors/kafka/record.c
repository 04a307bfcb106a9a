#include "kafka/record.h"

#include "base/utf8.h"
#include "base/wait.h"
#include "format/binary.h"
#include "message/change.h"
#include "message/group.h"
#include "message/outbox.h"

#include <inttypes.h>
#include <stddef.h>
#include <stdio.h>

#define ID_HEADER "qbridge-id"
#define PRIORITY_HEADER "qbridge-priority"
#define SENT_AT_HEADER "qbridge-sent-at"
#define DEADLINE_HEADER "qbridge-deadline"

/* Precedes the name of a message's header whose value is the base64 of a record's. */
#define BASE64_PREFIX "base64."

enum {
    /* Kafka deletes records by their timestamps, so an older message gets the current time. */
    MAX_TIMESTAMP_AGE_MS = 60000,
    RECORD_OVERHEAD_BYTES = 384,
    HEADER_OVERHEAD_BYTES = 4
};

static const int64_t MAX_TIME_MS = 253402300799999; /* The end of the year 9999. */

static const struct label_mapping {
    const char *header;
    size_t offset;
} LABELS[] = {{"qbridge-subject", offsetof(qb_message, subject)},
              {"content-type", offsetof(qb_message, content_type)},
              {"qbridge-correlation-id", offsetof(qb_message, correlation_id)}};

size_t kafka_get_record_size(const qb_message *message)
{
    size_t size = RECORD_OVERHEAD_BYTES + qb_message_get_size(message) + message->content_type.size;
    for (qb_span remaining = message->headers, name, value;
         qb_headers_next(&remaining, &name, &value);)
        size += HEADER_OVERHEAD_BYTES;
    return size;
}

static void add_header(kafka_record *record, qb_span name, qb_span value)
{
    rdk.rd_kafka_header_add(record->headers, name.data, (ssize_t)name.size, value.data,
                            (ssize_t)value.size);
}

static void add_number_header(kafka_record *record, const char *name, int64_t number)
{
    char text[24];
    snprintf(text, sizeof text, "%" PRId64, number);
    add_header(record, qb_span_from_text(name), qb_span_from_text(text));
}

static void write_header(kafka_record *record, qb_span name, qb_span value, qb_arena *arena)
{
    if (qb_span_starts_with(name, BASE64_PREFIX)) {
        qb_buffer bytes = {0};
        if (qb_base64_decode(&bytes, value)) {
            name = qb_span_skip(name, strlen(BASE64_PREFIX));
            value = qb_arena_copy(arena, qb_buffer_get_span(&bytes));
        }
        arena->failed |= bytes.failed;
        qb_buffer_free(&bytes);
    }
    if (qb_span_equal_text(name, QB_RECORD_KEY_HEADER))
        record->key = value;
    else if (qb_span_equal_text(name, QB_NULL_BODY_HEADER) && record->value.size == 0)
        record->value = (qb_span){0};
    else if (!qb_is_routing_header(name))
        add_header(record, name, value);
}

/* The properties come first, since a reader takes each from the first header of its name. */
kafka_record kafka_write_record(const qb_message *message, int64_t now_ms, qb_arena *arena)
{
    const bool is_recent =
        message->sent_at <= now_ms && message->sent_at > now_ms - MAX_TIMESTAMP_AGE_MS;
    char id[QB_ID_TEXT_SIZE];
    /* A truncation or a new key is in order with other keys only within one partition. */
    kafka_record record = {
        .partition = qb_is_change(message) ? 0 : RD_KAFKA_PARTITION_UA,
        .key = message->group.size > 0 ? message->group : (qb_span){0},
        .value = {message->body.size > 0 ? message->body.data : "", message->body.size},
        .timestamp = is_recent ? message->sent_at : now_ms,
        .headers = rdk.rd_kafka_headers_new(8)};
    qb_id_format(&message->id, id);
    add_header(&record, qb_span_from_text(ID_HEADER), (qb_span){id, sizeof id - 1});
    for (size_t i = 0; i < QB_COUNT(LABELS); i++) {
        const qb_span *label = (const void *)((const char *)message + LABELS[i].offset);
        if (label->size > 0)
            add_header(&record, qb_span_from_text(LABELS[i].header), *label);
    }
    if (message->priority != QB_DEFAULT_PRIORITY)
        add_number_header(&record, PRIORITY_HEADER, message->priority);
    if (!is_recent)
        add_number_header(&record, SENT_AT_HEADER, message->sent_at);
    if (message->expires_at != 0)
        add_number_header(&record, DEADLINE_HEADER, message->expires_at);
    for (qb_span remaining = message->headers, name, value;
         qb_headers_next(&remaining, &name, &value);)
        write_header(&record, name, value, arena);
    return record;
}

kafka_record kafka_write_event(const debezium_event *event, int64_t now_ms, qb_buffer *scratch)
{
    const debezium_text *texts[] = {&event->key, &event->value};
    qb_span spans[QB_COUNT(texts)] = {};
    size_t size = 0;
    scratch->size = 0;
    for (size_t i = 0; i < QB_COUNT(texts); i++) {
        qb_buffer_add_span(scratch, texts[i]->schema);
        qb_buffer_add_span(scratch, texts[i]->payload);
    }
    for (size_t i = 0; i < QB_COUNT(texts) && !scratch->failed; size += spans[i++].size)
        if (texts[i]->schema.data)
            spans[i] =
                (qb_span){scratch->data + size, texts[i]->schema.size + texts[i]->payload.size};
    kafka_record record = {RD_KAFKA_PARTITION_UA, spans[0], spans[1], now_ms,
                           rdk.rd_kafka_headers_new(0)};
    for (qb_span remaining = event->headers, name, value;
         qb_headers_next(&remaining, &name, &value);)
        add_header(&record, name, value);
    return record;
}

int64_t kafka_hash_record(const rd_kafka_message_t *record)
{
    const uint64_t seed = (uint64_t)rdk.rd_kafka_message_timestamp(record, nullptr);
    return (int64_t)(qb_span_hash(
                         (qb_span){record->payload ? record->payload : "", record->len},
                         qb_span_hash((qb_span){record->key ? record->key : "", record->key_len},
                                      seed)) >>
                     1);
}

static void append_header(qb_buffer *headers, qb_span name, qb_span value)
{
    const bool is_text =
        qb_utf8_is_text(value) && !qb_span_starts_with(name, BASE64_PREFIX) && name.size > 0;
    qb_buffer_add_text(headers, is_text ? "" : BASE64_PREFIX);
    (qb_utf8_is_text(name) ? qb_buffer_add_span : qb_base64_encode)(headers, name);
    qb_buffer_add_char(headers, '\0');
    (is_text ? qb_buffer_add_span : qb_base64_encode)(headers, value);
    qb_buffer_add_char(headers, '\0');
}

static bool read_number(int64_t *out, qb_span text, int64_t max_value)
{
    int64_t number = 0;
    if (!qb_span_to_int(text, &number) || number < 0 || number > max_value)
        return false;
    *out = number;
    return true;
}

/* Returns false if the header is not a valid property that @p message lacks. */
static bool read_property(qb_message *message, bool *has_id, qb_span name, qb_span value)
{
    int64_t priority = 0;
    if (qb_span_equal_text(name, ID_HEADER)) {
        const bool is_read =
            !*has_id && value.size == QB_ID_TEXT_SIZE - 1 && qb_id_parse(&message->id, value.data);
        *has_id |= is_read;
        return is_read;
    }
    for (size_t i = 0; i < QB_COUNT(LABELS); i++) {
        qb_span *label = (void *)((char *)message + LABELS[i].offset);
        if (qb_span_equal_text(name, LABELS[i].header) && label->size == 0 &&
            value.size <= QB_LABEL_LIMIT && qb_utf8_is_text(value)) {
            *label = value;
            return true;
        }
    }
    if (qb_span_equal_text(name, PRIORITY_HEADER) &&
        read_number(&priority, value, QB_MAX_PRIORITY)) {
        message->priority = (uint8_t)priority;
        return true;
    }
    return (qb_span_equal_text(name, SENT_AT_HEADER) &&
            read_number(&message->sent_at, value, MAX_TIME_MS)) ||
           (qb_span_equal_text(name, DEADLINE_HEADER) &&
            read_number(&message->expires_at, value, MAX_TIME_MS));
}

/* Each reader derives the same UUID, of version 8, for a record that has no id. */
static qb_id derive_id(uint64_t identity, int64_t timestamp)
{
    const uint64_t halves[] = {
        identity, qb_span_hash((qb_span){(const char *)&timestamp, sizeof timestamp}, identity)};
    qb_id id;
    memcpy(id.bytes, halves, sizeof id.bytes);
    id.bytes[6] = (unsigned char)(0x80 | (id.bytes[6] & 0x0f));
    id.bytes[8] = (unsigned char)(0x80 | (id.bytes[8] & 0x3f));
    return id;
}

/* Returns whether @p record has an id. */
static bool read_headers(qb_message *message, const rd_kafka_message_t *record, qb_buffer *out)
{
    rd_kafka_headers_t *headers = nullptr;
    bool has_id = false;
    const char *name = nullptr;
    const void *data = nullptr;
    size_t size = 0;
    if (rdk.rd_kafka_message_headers(record, &headers) != RD_KAFKA_RESP_ERR_NO_ERROR)
        return false;
    for (size_t i = 0; !rdk.rd_kafka_header_get_all(headers, i, &name, &data, &size); i++) {
        const qb_span header_name = qb_span_from_text(name);
        const qb_span value = {data ? data : "", size};
        if (!read_property(message, &has_id, header_name, value) &&
            !qb_is_routing_header(header_name) &&
            !qb_span_equal_text(header_name, QB_RECORD_KEY_HEADER))
            append_header(out, header_name, value);
    }
    return has_id;
}

qb_item *kafka_read_record(qb_batch *batch, const rd_kafka_message_t *record, uint64_t stream_hash,
                           qb_span topic, qb_buffer *scratch)
{
    const int64_t timestamp = rdk.rd_kafka_message_timestamp(record, nullptr);
    const int64_t position[] = {record->partition, record->offset};
    const uint64_t identity =
        qb_span_hash((qb_span){(const char *)position, sizeof position}, stream_hash);
    const qb_span key = {record->key, record->key_len};
    qb_message message = {.body = {record->payload ? record->payload : "", record->len},
                          .group = key,
                          .sent_at = timestamp > 0 && timestamp <= MAX_TIME_MS ? timestamp
                                                                               : qb_realtime_ms(),
                          .priority = QB_DEFAULT_PRIORITY};
    qb_buffer_clear(scratch);
    if (!read_headers(&message, record, scratch))
        message.id = derive_id(identity, timestamp);
    if (message.subject.size == 0)
        message.subject = topic;
    if (key.data && (key.size == 0 || key.size > QB_LABEL_LIMIT || !qb_utf8_is_text(key))) {
        message.group = qb_group_copy_to_arena(key, &batch->arena);
        append_header(scratch, qb_span_from_text(QB_RECORD_KEY_HEADER), key);
    }
    if (!record->payload)
        qb_headers_add(scratch, qb_span_from_text(QB_NULL_BODY_HEADER), qb_span_from_text("true"));
    message.headers = qb_buffer_get_span(scratch);
    qb_item *item = scratch->failed ? nullptr : qb_batch_add(batch, &message);
    if (item)
        item->identity = identity;
    return item;
}
