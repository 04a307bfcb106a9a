/* AMQP 0-9-1 framing in buffers. rabbitmq-c encodes and decodes the frame payloads. */
#ifndef QB_RABBITMQ_FRAMES_H
#define QB_RABBITMQ_FRAMES_H

#include "base/buffer.h"

#include <amqp.h>

enum {
    RMQ_CHANNEL = 1, /* The only channel that is opened. */
    RMQ_MAX_FRAME_SIZE = 128 << 10
};

static inline amqp_bytes_t rmq_span_to_bytes(qb_span span)
{
    const union {
        const void *const_pointer;
        void *mutable_pointer; /* rabbitmq-c omits const, but only reads the data. */
    } data = {span.data ? span.data : ""};
    return (amqp_bytes_t){span.size, data.mutable_pointer};
}

static inline amqp_bytes_t rmq_text_to_bytes(const char *text)
{
    return rmq_span_to_bytes(qb_span_from_text(text));
}

static inline qb_span rmq_bytes_to_span(amqp_bytes_t bytes)
{
    return (qb_span){bytes.len > 0 ? bytes.bytes : "", bytes.len};
}

/** @p arguments is rabbitmq-c's struct for the method. */
void rmq_add_method(qb_buffer *out, amqp_method_number_t method, void *arguments);

/** Appends a message's header and body frames. Returns false and appends nothing if @p properties
 * do not fit in one frame. */
bool rmq_add_content(qb_buffer *out, amqp_basic_properties_t *properties, qb_span body,
                     size_t max_frame_size);

void rmq_add_heartbeat(qb_buffer *out);

/** A method, with its message if any. Valid until the next rmq_read_command(). */
typedef struct rmq_command {
    amqp_method_number_t method; /* 0 if no complete command is buffered. */
    const void *arguments;
    const amqp_basic_properties_t *properties; /* nullptr if rabbitmq-c cannot decode them. */
    qb_span raw_properties;
    qb_span body;
} rmq_command;

/** Assembles frames into commands. Zero-initialize the reader, and append received bytes to
 * `input`. */
typedef struct rmq_reader {
    qb_buffer input;
    size_t consumed_size;
    amqp_pool_t pool;
    /* The partially received message. Other channels' frames may be interleaved with its frames. */
    enum {
        RMQ_AWAITS_METHOD,
        RMQ_AWAITS_HEADER,
        RMQ_AWAITS_BODY
    } state;
    qb_buffer method;
    qb_buffer properties;
    qb_buffer body;
    uint64_t body_size;
} rmq_reader;

qbr_status rmq_read_command(rmq_reader *reader, rmq_command *out, qbr_error *error);
void rmq_reader_free(rmq_reader *reader);

#endif
