/* Converts typed AMQP table entries to and from message headers, which are text. */
#ifndef QB_RABBITMQ_FIELDS_H
#define QB_RABBITMQ_FIELDS_H

#include "base/utf8.h"
#include "rabbitmq/frames.h"

static inline amqp_table_entry_t rmq_make_text_entry(qb_span name, qb_span value)
{
    return (amqp_table_entry_t){
        rmq_span_to_bytes(name),
        {.kind = AMQP_FIELD_KIND_UTF8, .value.bytes = rmq_span_to_bytes(value)}};
}

bool rmq_is_string(const amqp_field_value_t *field);

/** Appends a header. A string that is not text becomes base64, and any other value JSON. */
void rmq_add_header(qb_buffer *out, const amqp_table_entry_t *entry);

#endif
