#include "rabbitmq/properties.h"

#include "base/wait.h"
#include "message/group.h"
#include "rabbitmq/fields.h"
#include "rabbitmq/key.h"

#include <inttypes.h>
#include <stddef.h>
#include <stdio.h>

/* A message's original id, if the message is published under a per-delivery id. */
#define ORIGINAL_ID_HEADER "qbridge-id"

/* A message's expiry time. A broker drops a message after its AMQP `expiration`, so that property
 * is set only on disposable messages. Any other expired message is dead-lettered by its
 * consumer. */
#define DEADLINE_HEADER "qbridge-deadline"

/* An array of the names of the headers that the sender set. Any other was added by a broker, can
 * differ between two copies of the message, and so is left out of the inbox key. */
#define SENDER_HEADERS "x-qbridge-headers"

/* RabbitMQ's timestamp interceptor sets this header on each publish, whoever the sender is. */
#define BROKER_TIMESTAMP "timestamp_in_ms"

#define DELIVERY_COUNT "x-delivery-count"

enum {
    PERSISTENT = 2,
    MAX_TEXT_LENGTH = RMQ_TEXT_SIZE - 1
};

static const int64_t MAX_TTL_MS = UINT32_MAX;
static const uint64_t MAX_TIMESTAMP_SECONDS = 253402300799; /* The end of the year 9999. */

/* The AMQP properties that qb_message has no member for, and the headers that represent them. */
static const struct property_mapping {
    const char *header;
    size_t offset;
    amqp_flags_t flag;
    bool is_published; /* False for the user id, which the broker validates against the login. */
} PROPERTY_MAPPINGS[] = {
    {"amqp-reply-to", offsetof(amqp_basic_properties_t, reply_to), AMQP_BASIC_REPLY_TO_FLAG, true},
    {"amqp-app-id", offsetof(amqp_basic_properties_t, app_id), AMQP_BASIC_APP_ID_FLAG, true},
    {"amqp-content-encoding", offsetof(amqp_basic_properties_t, content_encoding),
     AMQP_BASIC_CONTENT_ENCODING_FLAG, true},
    {"amqp-user-id", offsetof(amqp_basic_properties_t, user_id), AMQP_BASIC_USER_ID_FLAG, false}};

/* Puts a key's bits in the first @p size bytes of an id, and marks the id as a UUID of version
 * 8. */
static void derive_id(qb_id *id, qb_inbox_key key, size_t size)
{
    for (size_t i = 0; i < size; i++)
        id->bytes[i] =
            (unsigned char)((uint64_t)(i < 8 ? key.digest : key.series >> 16) >> 8 * (i % 8));
    id->bytes[6] = (unsigned char)(0x80 | (id->bytes[6] & 0x0f));
    id->bytes[8] = (unsigned char)(0x80 | (id->bytes[8] & 0x3f));
}

/* Preserves the last two bytes of @p id, since an inbox is faster with sequential ids. */
static qb_id derive_delivery_id(qb_id id, qb_span delivery_nonce)
{
    const size_t prefix_size = QB_ID_SIZE - 2;
    derive_id(&id,
              rmq_compute_key(delivery_nonce, (qb_span){(const char *)id.bytes, prefix_size},
                              &(qb_message){0}),
              prefix_size);
    return id;
}

static qbr_status set_text(amqp_basic_properties_t *out, amqp_flags_t flag, amqp_bytes_t *field,
                           qb_span text, const char *property_name, qbr_error *error)
{
    if (text.size > MAX_TEXT_LENGTH)
        return qb_fail_as(error, QBR_ITEM, QBR_CAUSE_TOO_LARGE,
                          "the message's %s has %zu bytes, over AMQP's limit of 255 bytes",
                          property_name, text.size);
    *field = rmq_span_to_bytes(text);
    out->_flags |= text.size > 0 ? flag : 0;
    return QBR_OK;
}

static void add_entry(rmq_table_entry_vector *entries, qb_span name, qb_span value)
{
    const amqp_table_entry_t entry = rmq_make_text_entry(name, value);
    QB_VECTOR_ADD(entries, entry);
}

static qbr_status write_header(amqp_basic_properties_t *out, rmq_table_entry_vector *entries,
                               qb_span name, qb_span value, qbr_error *error)
{
    for (const struct property_mapping *mapping = PROPERTY_MAPPINGS;
         mapping < PROPERTY_MAPPINGS + QB_COUNT(PROPERTY_MAPPINGS); mapping++)
        if (mapping->is_published && qb_span_equal_text(name, mapping->header))
            return set_text(out, mapping->flag,
                            (amqp_bytes_t *)(void *)((char *)out + mapping->offset), value,
                            mapping->header, error);
    if (name.size > MAX_TEXT_LENGTH)
        return qb_fail_as(error, QBR_ITEM, QBR_CAUSE_TOO_LARGE,
                          "a header name has %zu bytes, over AMQP's limit of 255 bytes", name.size);
    if (qb_span_equal_text(name, "CC") || qb_span_equal_text(name, "BCC"))
        return qb_fail(error, QBR_ITEM,
                       "RabbitMQ reserves the header %s for routing, and rejects a text value",
                       name.data);
    if (!qb_is_routing_header(name) && !qb_span_equal_text(name, ORIGINAL_ID_HEADER) &&
        !qb_span_equal_text(name, DEADLINE_HEADER) && !qb_span_equal_text(name, SENDER_HEADERS) &&
        !qb_span_equal_text(name, RMQ_KEY_HEADER))
        add_entry(entries, name, value);
    return QBR_OK;
}

/* Appends SENDER_HEADERS, for the first @p name_count of @p entries, and returns the whole table.
 * The array's values are stored after the table, so nothing more may be appended. */
static amqp_table_t finish_header_table(rmq_table_entry_vector *entries, size_t name_count)
{
    const size_t entry_count = entries->count;
    /* The array of names is stored after the last entry, in the memory of `name_count` entries. */
    static_assert(sizeof(amqp_field_value_t) <= sizeof(amqp_table_entry_t));
    if (!QB_VECTOR_EXTEND(entries, 1 + name_count))
        return (amqp_table_t){0};
    amqp_table_entry_t *table = entries->items;
    amqp_field_value_t *names = (void *)&table[entry_count + 1];
    for (size_t i = 0; i < name_count; i++)
        names[i] = (amqp_field_value_t){.kind = AMQP_FIELD_KIND_UTF8, .value.bytes = table[i].key};
    table[entry_count] = (amqp_table_entry_t){
        rmq_text_to_bytes(SENDER_HEADERS),
        {.kind = AMQP_FIELD_KIND_ARRAY, .value.array = {(int)name_count, names}}};
    return (amqp_table_t){(int)entry_count + 1, table};
}

static qbr_status write_properties(amqp_basic_properties_t *out, const qb_message *message,
                                   rmq_table_entry_vector *entries, qbr_error *error)
{
    qb_span remaining = message->headers;
    *out = (amqp_basic_properties_t){._flags =
                                         AMQP_BASIC_DELIVERY_MODE_FLAG | AMQP_BASIC_PRIORITY_FLAG |
                                         AMQP_BASIC_MESSAGE_ID_FLAG | AMQP_BASIC_TIMESTAMP_FLAG,
                                     .delivery_mode = PERSISTENT,
                                     .priority = message->priority,
                                     .timestamp = (uint64_t)message->sent_at / 1000};
    entries->count = 0;
    if (set_text(out, AMQP_BASIC_TYPE_FLAG, &out->type, message->subject, "subject", error) !=
            QBR_OK ||
        set_text(out, AMQP_BASIC_CONTENT_TYPE_FLAG, &out->content_type, message->content_type,
                 "content type", error) != QBR_OK ||
        set_text(out, AMQP_BASIC_CORRELATION_ID_FLAG, &out->correlation_id, message->correlation_id,
                 "correlation id", error) != QBR_OK)
        return error->status;
    if (message->group.size > 0)
        add_entry(entries, qb_span_from_text(QB_GROUP_HEADER), message->group);
    for (qb_span name, value; qb_headers_next(&remaining, &name, &value);)
        if (!(message->group.size > 0 && qb_span_equal_text(name, QB_GROUP_HEADER)) &&
            write_header(out, entries, name, value, error) != QBR_OK)
            return error->status;
    return QBR_OK;
}

qbr_status rmq_add_publish(qb_buffer *out, const broker_url *url, const qb_message *message,
                           qb_span delivery_nonce, size_t max_frame_size, char id[QB_ID_TEXT_SIZE],
                           rmq_table_entry_vector *entries, qbr_error *error)
{
    const char *queue = url->parameters[RMQ_QUEUE];
    const qb_id published_id =
        delivery_nonce.data ? derive_delivery_id(message->id, delivery_nonce) : message->id;
    const size_t start = out->size;
    amqp_basic_properties_t properties;
    char original_id[QB_ID_TEXT_SIZE];
    char ttl[24];
    if (write_properties(&properties, message, entries, error) != QBR_OK)
        return error->status;
    const size_t header_count = entries->count;
    qb_id_format(&published_id, id);
    properties.message_id = (amqp_bytes_t){QB_ID_TEXT_SIZE - 1, id};
    if (delivery_nonce.data) {
        qb_id_format(&message->id, original_id);
        add_entry(entries, qb_span_from_text(ORIGINAL_ID_HEADER), qb_span_from_text(original_id));
    }
    /* Brokers reject a TTL above their limit, so omit such a TTL: expiring late is safer than
     * expiring early. */
    const int64_t remaining_ms =
        message->expires_at != 0 ? message->expires_at - qb_realtime_ms() : INT64_MAX;
    if (message->expires_at != 0 && !message->is_disposable) {
        snprintf(ttl, sizeof ttl, "%" PRId64, message->expires_at);
        add_entry(entries, qb_span_from_text(DEADLINE_HEADER), qb_span_from_text(ttl));
    } else if (remaining_ms <= MAX_TTL_MS) {
        properties.expiration = (amqp_bytes_t){
            (size_t)snprintf(ttl, sizeof ttl, "%" PRId64, remaining_ms > 0 ? remaining_ms : 0),
            ttl};
        properties._flags |= AMQP_BASIC_EXPIRATION_FLAG;
    }
    properties.headers = finish_header_table(entries, header_count);
    properties._flags |= AMQP_BASIC_HEADERS_FLAG;
    rmq_add_method(
        out, AMQP_BASIC_PUBLISH_METHOD,
        &(amqp_basic_publish_t){.exchange = rmq_text_to_bytes(url->parameters[RMQ_EXCHANGE]),
                                .routing_key = *queue ? rmq_text_to_bytes(queue) : properties.type,
                                .mandatory = true});
    if (rmq_add_content(out, &properties, message->body, max_frame_size))
        return out->failed || entries->failed ? qb_fail_memory(error) : QBR_OK;
    out->size = start;
    return qb_fail_as(error, QBR_ITEM, QBR_CAUSE_TOO_LARGE,
                      "the message's headers do not fit in the broker's frame of %zu bytes",
                      max_frame_size);
}

static void add_text_header(qb_buffer *out, const char *name, qb_span value)
{
    const amqp_table_entry_t entry = rmq_make_text_entry(qb_span_from_text(name), value);
    if (value.size > 0)
        rmq_add_header(out, &entry);
}

static qb_span get_text_property(const amqp_basic_properties_t *properties, amqp_flags_t flag,
                                 const amqp_bytes_t *field)
{
    return properties->_flags & flag ? rmq_bytes_to_span(*field) : qb_span_from_text("");
}

static amqp_table_t get_header_table(const amqp_basic_properties_t *properties)
{
    return properties->_flags & AMQP_BASIC_HEADERS_FLAG ? properties->headers : (amqp_table_t){0};
}

static const amqp_field_value_t *find_header(amqp_table_t headers, const char *name)
{
    for (int i = 0; i < headers.num_entries; i++)
        if (qb_span_equal_text(rmq_bytes_to_span(headers.entries[i].key), name))
            return &headers.entries[i].value;
    return nullptr;
}

/* @p sender_headers is the value of SENDER_HEADERS, or nullptr. */
static bool is_broker_header(qb_span name, const amqp_field_value_t *sender_headers)
{
    if (qb_span_equal_text(name, BROKER_TIMESTAMP))
        return true;
    /* rmq_compute_key() ignores the "x-" headers itself. */
    if (!sender_headers || sender_headers->kind != AMQP_FIELD_KIND_ARRAY ||
        qb_span_starts_with(name, "x-"))
        return false;
    for (int i = 0; i < sender_headers->value.array.num_entries; i++) {
        const amqp_field_value_t *listed = &sender_headers->value.array.entries[i];
        if (rmq_is_string(listed) && qb_span_equal(rmq_bytes_to_span(listed->value.bytes), name))
            return false;
    }
    return true;
}

static bool is_original_id_header(const amqp_table_entry_t *entry)
{
    return qb_span_equal_text(rmq_bytes_to_span(entry->key), ORIGINAL_ID_HEADER) &&
           rmq_is_string(&entry->value);
}

static bool is_group_header(const amqp_table_entry_t *entry)
{
    return qb_span_equal_text(rmq_bytes_to_span(entry->key), QB_GROUP_HEADER) &&
           rmq_is_string(&entry->value) && entry->value.value.bytes.len <= QB_LABEL_LIMIT &&
           qb_utf8_is_text(rmq_bytes_to_span(entry->value.value.bytes));
}

static bool read_deadline(int64_t *deadline, const amqp_table_entry_t *entry)
{
    return qb_span_equal_text(rmq_bytes_to_span(entry->key), DEADLINE_HEADER) &&
           rmq_is_string(&entry->value) &&
           qb_span_to_int(rmq_bytes_to_span(entry->value.value.bytes), deadline);
}

/* Whether @p entry is transport metadata, rather than one of the message's headers. */
static bool is_transport_header(const amqp_table_entry_t *entry)
{
    const qb_span name = rmq_bytes_to_span(entry->key);
    int64_t deadline = 0;
    return name.size == 0 || is_original_id_header(entry) || is_group_header(entry) ||
           read_deadline(&deadline, entry) || qb_is_routing_header(name) ||
           qb_span_equal_text(name, DELIVERY_COUNT) || qb_span_equal_text(name, SENDER_HEADERS) ||
           qb_span_equal_text(name, RMQ_KEY_HEADER);
}

/* Appends the headers that a broker added if @p from_broker, and otherwise the sender's headers. */
static void copy_headers(qb_buffer *out, amqp_table_t headers, bool from_broker)
{
    const amqp_field_value_t *sender_headers = find_header(headers, SENDER_HEADERS);
    for (int i = 0; i < headers.num_entries; i++) {
        const amqp_table_entry_t *entry = &headers.entries[i];
        if (is_broker_header(rmq_bytes_to_span(entry->key), sender_headers) == from_broker &&
            !is_transport_header(entry))
            rmq_add_header(out, entry);
    }
}

static int64_t read_return_count(const amqp_basic_deliver_t *route, amqp_table_t headers)
{
    const amqp_field_value_t *count = find_header(headers, DELIVERY_COUNT);
    if (!route->redelivered || !count)
        return 0;
    if (count->kind == AMQP_FIELD_KIND_I32)
        return count->value.i32;
    return count->kind == AMQP_FIELD_KIND_I64 ? count->value.i64 : 0;
}

/* Appends the sender's headers, sets the group and `expires_at` of @p message, and returns the
 * value of ORIGINAL_ID_HEADER, if any. */
static qb_span read_headers(qb_buffer *out, qb_message *message,
                            const amqp_basic_properties_t *properties)
{
    const amqp_table_t headers = get_header_table(properties);
    qb_span original_id = {0};
    int64_t deadline = 0;
    for (int i = 0; i < headers.num_entries; i++) {
        const amqp_table_entry_t *entry = &headers.entries[i];
        if (is_original_id_header(entry))
            original_id = rmq_bytes_to_span(entry->value.value.bytes);
        else if (is_group_header(entry))
            message->group = rmq_bytes_to_span(entry->value.value.bytes);
        else if (read_deadline(&deadline, entry))
            message->expires_at =
                deadline > 0 && deadline / 1000 <= (int64_t)MAX_TIMESTAMP_SECONDS ? deadline : 0;
    }
    copy_headers(out, headers, false);
    for (const struct property_mapping *mapping = PROPERTY_MAPPINGS;
         mapping < PROPERTY_MAPPINGS + QB_COUNT(PROPERTY_MAPPINGS); mapping++)
        add_text_header(
            out, mapping->header,
            get_text_property(
                properties, mapping->flag,
                (const amqp_bytes_t *)(const void *)((const char *)properties + mapping->offset)));
    return original_id;
}

/* Returns @p bytes if they are text. Otherwise stores them as base64 in the header @p name, and
 * returns an empty span. */
static qb_span read_label(qb_buffer *headers, const char *name, qb_span bytes)
{
    if (qb_utf8_is_text(bytes))
        return bytes;
    add_text_header(headers, name, bytes);
    return qb_span_from_text("");
}

static bool read_uuid(qb_id *out, qb_span text)
{
    char copy[QB_ID_TEXT_SIZE] = "";
    if (text.size != sizeof copy - 1)
        return false;
    memcpy(copy, text.data, text.size);
    return qb_id_parse(out, copy);
}

static void read_times(qb_message *out, const amqp_basic_properties_t *properties)
{
    const bool has_timestamp = properties->_flags & AMQP_BASIC_TIMESTAMP_FLAG &&
                               properties->timestamp > 0 &&
                               properties->timestamp <= MAX_TIMESTAMP_SECONDS;
    int64_t ttl = 0;
    out->sent_at = has_timestamp ? (int64_t)properties->timestamp * 1000 : qb_realtime_ms();
    if (qb_span_to_int(
            get_text_property(properties, AMQP_BASIC_EXPIRATION_FLAG, &properties->expiration),
            &ttl) &&
        ttl > 0 && ttl <= MAX_TTL_MS)
        out->expires_at = qb_realtime_ms() + ttl;
}

bool rmq_read_delivery(rmq_decoded_delivery *out, const rmq_command *delivery, qb_span origin,
                       qb_id_generator *id_generator, qb_buffer *scratch)
{
    static const amqp_basic_properties_t empty_properties;
    const amqp_basic_deliver_t *route = delivery->arguments;
    const amqp_basic_properties_t *properties =
        delivery->properties ? delivery->properties : &empty_properties;
    const qb_span id =
        get_text_property(properties, AMQP_BASIC_MESSAGE_ID_FLAG, &properties->message_id);
    const qb_span type = get_text_property(properties, AMQP_BASIC_TYPE_FLAG, &properties->type);
    const qb_span subject = route->exchange.len > 0 && route->routing_key.len > 0
                                ? rmq_bytes_to_span(route->routing_key)
                                : type;
    qb_buffer *headers = scratch;
    qb_message *message = &out->item.message;
    qb_buffer_clear(headers);
    *out = (rmq_decoded_delivery){.item.message = {.body = delivery->body,
                                                   .subject = subject,
                                                   .priority = QB_DEFAULT_PRIORITY},
                                  .return_count =
                                      read_return_count(route, get_header_table(properties))};
    const qb_span original_id = read_headers(headers, message, properties);
    message->headers = qb_buffer_get_span(headers);
    message->content_type =
        get_text_property(properties, AMQP_BASIC_CONTENT_TYPE_FLAG, &properties->content_type);
    message->correlation_id =
        get_text_property(properties, AMQP_BASIC_CORRELATION_ID_FLAG, &properties->correlation_id);
    if (id.size > 0)
        out->item.key = rmq_compute_key(origin, id, message);
    copy_headers(headers, get_header_table(properties), true);
    if (id.size > 0 && headers->size > message->headers.size) {
        message->headers = qb_buffer_get_span(headers);
        out->legacy_key = rmq_compute_key(origin, id, message);
    }
    if (!read_uuid(&message->id, original_id) && !read_uuid(&message->id, id)) {
        add_text_header(headers, "amqp-message-id", id);
        if (id.size > 0)
            derive_id(&message->id, out->item.key, QB_ID_SIZE);
        else
            message->id = qb_id_generate(id_generator);
    }
    if (!delivery->properties)
        add_text_header(headers, "amqp-properties", delivery->raw_properties);
    if (!qb_span_equal(type, subject))
        add_text_header(headers, "amqp-type", type);
    message->subject = read_label(headers, "amqp-subject", subject);
    message->content_type = read_label(headers, "amqp-content-type", message->content_type);
    message->correlation_id = read_label(headers, "amqp-correlation-id", message->correlation_id);
    message->headers = qb_buffer_get_span(headers);
    if (properties->_flags & AMQP_BASIC_PRIORITY_FLAG)
        message->priority = (uint8_t)qb_min(properties->priority, QB_MAX_PRIORITY);
    read_times(message, properties);
    return !headers->failed;
}
