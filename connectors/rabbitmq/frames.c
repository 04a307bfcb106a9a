#include "rabbitmq/frames.h"

enum {
    FRAME_HEADER_SIZE = 7, /* A frame's type, channel and size. */
    FRAME_OVERHEAD = FRAME_HEADER_SIZE + 1,
    METHOD_HEADER_SIZE = 4,
    CONTENT_HEADER_SIZE = 12, /* The class id, a weight of 0, and the body size. */
    MAX_METHOD_SIZE = 2048,   /* For outgoing methods. */
    POOL_PAGE_SIZE = 16 << 10
};

static void store_big_endian(char *bytes, uint64_t value, size_t size)
{
    for (; size-- > 0; value >>= 8)
        bytes[size] = (char)value;
}

static uint64_t load_big_endian(const char *bytes, size_t size)
{
    uint64_t value = 0;
    for (size_t i = 0; i < size; i++)
        value = value << 8 | (unsigned char)bytes[i];
    return value;
}

/* Reserves space for a frame, and returns its payload address, or nullptr if out of memory. */
static char *begin_frame(qb_buffer *out, size_t max_payload_size)
{
    char *frame = qb_buffer_reserve(out, max_payload_size + FRAME_OVERHEAD);
    return frame ? frame + FRAME_HEADER_SIZE : nullptr;
}

static void end_frame(qb_buffer *out, unsigned type, unsigned channel, size_t size)
{
    char *frame = out->data + out->size;
    store_big_endian(frame, type, 1);
    store_big_endian(frame + 1, channel, 2);
    store_big_endian(frame + 3, size, 4);
    store_big_endian(frame + FRAME_HEADER_SIZE + size, AMQP_FRAME_END, 1);
    out->size += size + FRAME_OVERHEAD;
}

void rmq_add_method(qb_buffer *out, amqp_method_number_t method, void *arguments)
{
    char *payload = begin_frame(out, METHOD_HEADER_SIZE + MAX_METHOD_SIZE);
    const int size =
        payload ? amqp_encode_method(method, arguments,
                                     (amqp_bytes_t){MAX_METHOD_SIZE, payload + METHOD_HEADER_SIZE})
                : -1;
    if (size < 0) {
        out->failed = true;
        return;
    }
    store_big_endian(payload, method, METHOD_HEADER_SIZE);
    end_frame(out, AMQP_FRAME_METHOD,
              method >> 16 == AMQP_CONNECTION_OPEN_METHOD >> 16 ? 0 : RMQ_CHANNEL,
              METHOD_HEADER_SIZE + (size_t)size);
}

bool rmq_add_content(qb_buffer *out, amqp_basic_properties_t *properties, qb_span body,
                     size_t max_frame_size)
{
    const size_t max_payload_size = max_frame_size - FRAME_OVERHEAD;
    char *payload = begin_frame(out, max_payload_size);
    if (!payload)
        return true;
    const int size = amqp_encode_properties(
        AMQP_BASIC_CLASS, properties,
        (amqp_bytes_t){max_payload_size - CONTENT_HEADER_SIZE, payload + CONTENT_HEADER_SIZE});
    if (size < 0)
        return false;
    store_big_endian(payload, (uint64_t)AMQP_BASIC_CLASS << 16, 4);
    store_big_endian(payload + 4, body.size, 8);
    end_frame(out, AMQP_FRAME_HEADER, RMQ_CHANNEL, CONTENT_HEADER_SIZE + (size_t)size);
    for (size_t chunk_size; (chunk_size = qb_min(body.size, max_payload_size)) > 0 &&
                            (payload = begin_frame(out, chunk_size));
         body = qb_span_skip(body, chunk_size)) {
        memcpy(payload, body.data, chunk_size);
        end_frame(out, AMQP_FRAME_BODY, RMQ_CHANNEL, chunk_size);
    }
    return true;
}

void rmq_add_heartbeat(qb_buffer *out)
{
    if (begin_frame(out, 0))
        end_frame(out, AMQP_FRAME_HEARTBEAT, 0, 0);
}

static qbr_status fail_malformed(qbr_error *error)
{
    (void)qb_fail_as(error, QBR_TRANSIENT, QBR_CAUSE_DISCONNECTED,
                     "the server's response is not AMQP 0-9-1");
    qb_error_set_hint(error, "check the port, and whether the port serves amqp:// or amqps://");
    return QBR_TRANSIENT;
}

static qbr_status decode_method(rmq_reader *reader, qb_span payload, rmq_command *out,
                                qbr_error *error)
{
    void *arguments = nullptr;
    const amqp_method_number_t method =
        (amqp_method_number_t)load_big_endian(payload.data, METHOD_HEADER_SIZE);
    if (reader->pool.pagesize == 0)
        init_amqp_pool(&reader->pool, POOL_PAGE_SIZE);
    recycle_amqp_pool(&reader->pool);
    if (amqp_decode_method(method, &reader->pool,
                           rmq_span_to_bytes(qb_span_skip(payload, METHOD_HEADER_SIZE)),
                           &arguments) < 0)
        return fail_malformed(error);
    *out = (rmq_command){.method = method, .arguments = arguments};
    return QBR_OK;
}

static qbr_status end_message(rmq_reader *reader, rmq_command *out, qbr_error *error)
{
    void *properties = nullptr;
    reader->state = RMQ_AWAITS_METHOD;
    if (decode_method(reader, qb_buffer_get_span(&reader->method), out, error) != QBR_OK)
        return error->status;
    out->raw_properties = qb_buffer_get_span(&reader->properties);
    out->body = qb_buffer_get_span(&reader->body);
    if (amqp_decode_properties(AMQP_BASIC_CLASS, &reader->pool,
                               rmq_span_to_bytes(out->raw_properties), &properties) >= 0)
        out->properties = properties;
    return QBR_OK;
}

static void replace_contents(qb_buffer *buffer, qb_span bytes)
{
    qb_buffer_clear(buffer);
    qb_buffer_add_span(buffer, bytes);
}

static qbr_status process_frame(rmq_reader *reader, uint64_t type, qb_span payload,
                                rmq_command *out, qbr_error *error)
{
    if (type == AMQP_FRAME_METHOD && payload.size >= METHOD_HEADER_SIZE) {
        if (!amqp_method_has_content(
                (amqp_method_number_t)load_big_endian(payload.data, METHOD_HEADER_SIZE)))
            return decode_method(reader, payload, out, error);
        replace_contents(&reader->method, payload);
        reader->state = RMQ_AWAITS_HEADER;
    } else if (type == AMQP_FRAME_HEADER && reader->state == RMQ_AWAITS_HEADER &&
               payload.size >= CONTENT_HEADER_SIZE) {
        reader->body_size = load_big_endian(payload.data + 4, 8);
        replace_contents(&reader->properties, qb_span_skip(payload, CONTENT_HEADER_SIZE));
        qb_buffer_clear(&reader->body);
        reader->state = RMQ_AWAITS_BODY;
    } else if (type == AMQP_FRAME_BODY && reader->state == RMQ_AWAITS_BODY &&
               payload.size <= reader->body_size - reader->body.size) {
        qb_buffer_add_span(&reader->body, payload);
    } else if (type != AMQP_FRAME_HEARTBEAT) {
        return fail_malformed(error);
    }
    if (reader->method.failed || reader->properties.failed || reader->body.failed)
        return qb_fail_memory(error);
    return reader->state == RMQ_AWAITS_BODY && reader->body.size == reader->body_size
               ? end_message(reader, out, error)
               : QBR_OK;
}

qbr_status rmq_read_command(rmq_reader *reader, rmq_command *out, qbr_error *error)
{
    qb_span remaining;
    out->method = 0;
    while ((remaining = qb_span_skip(qb_buffer_get_span(&reader->input), reader->consumed_size))
               .size >= FRAME_HEADER_SIZE) {
        const uint64_t type = load_big_endian(remaining.data, 1);
        const uint64_t size = load_big_endian(remaining.data + 3, 4);
        /* Headers added by the broker can make a message's properties exceed the negotiated frame
         * size. */
        if (type > AMQP_FRAME_HEARTBEAT || size > 16 * RMQ_MAX_FRAME_SIZE)
            return fail_malformed(error);
        if (remaining.size < size + FRAME_OVERHEAD)
            break;
        if (load_big_endian(remaining.data + FRAME_HEADER_SIZE + size, 1) != AMQP_FRAME_END)
            return fail_malformed(error);
        reader->consumed_size += size + FRAME_OVERHEAD;
        const qbr_status status = process_frame(
            reader, type, (qb_span){remaining.data + FRAME_HEADER_SIZE, size}, out, error);
        if (status != QBR_OK || out->method != 0)
            return status;
    }
    if (reader->consumed_size > 0)
        memmove(reader->input.data, remaining.data, remaining.size);
    reader->input.size = remaining.size;
    reader->consumed_size = 0;
    return QBR_OK;
}

void rmq_reader_free(rmq_reader *reader)
{
    empty_amqp_pool(&reader->pool);
    qb_buffer_free(&reader->input);
    qb_buffer_free(&reader->method);
    qb_buffer_free(&reader->properties);
    qb_buffer_free(&reader->body);
}
