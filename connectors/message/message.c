#include "message/message.h"
#include "base/utf8.h"

static void copy_label(qb_span *label, qb_span previous, qb_arena *arena)
{
    if (label->size == 0)
        *label = (qb_span){"", 0};
    else
        *label = qb_span_equal(*label, previous) ? previous : qb_arena_copy(arena, *label);
}

void qb_message_copy_to_arena(qb_message *message, const qb_message *previous, qb_arena *arena)
{
    static const qb_message empty_message;
    if (!previous)
        previous = &empty_message;
    copy_label(&message->body, empty_message.body, arena);
    copy_label(&message->subject, previous->subject, arena);
    copy_label(&message->content_type, previous->content_type, arena);
    copy_label(&message->correlation_id, previous->correlation_id, arena);
    copy_label(&message->group, previous->group, arena);
    copy_label(&message->headers, previous->headers, arena);
}

qbr_status qb_message_check(const qb_message *message, size_t body_limit, qbr_error *error)
{
    const struct {
        const char *name;
        size_t size, limit;
    } parts[] = {
        {"body", message->body.size, body_limit},
        {"subject", message->subject.size, QB_LABEL_LIMIT},
        {"content type", message->content_type.size, QB_LABEL_LIMIT},
        {"correlation id", message->correlation_id.size, QB_LABEL_LIMIT},
        {"group", message->group.size, QB_LABEL_LIMIT},
        {"header block", message->headers.size, QB_HEADERS_LIMIT},
    };
    for (size_t i = 0; i < QB_COUNT(parts); i++)
        if (parts[i].size > parts[i].limit)
            return qb_fail_as(
                error, QBR_ITEM, QBR_CAUSE_TOO_LARGE,
                "the message is too large: the %s has %zu bytes, over the limit of %zu bytes",
                parts[i].name, parts[i].size, parts[i].limit);
    return QBR_OK;
}

bool qb_headers_next(qb_span *remaining, qb_span *name, qb_span *value)
{
    if (remaining->size == 0)
        return false;
    *name = qb_span_split(remaining, '\0');
    *value = qb_span_split(remaining, '\0');
    return remaining->data != nullptr;
}

qb_span qb_headers_find(qb_span headers, qb_span name)
{
    for (qb_span key, value; qb_headers_next(&headers, &key, &value);)
        if (qb_span_equal(key, name))
            return value;
    return (qb_span){nullptr, 0};
}

void qb_headers_add(qb_buffer *headers, qb_span name, qb_span value)
{
    qb_buffer_add_span(headers, name);
    qb_buffer_add_char(headers, '\0');
    qb_buffer_add_span(headers, value);
    qb_buffer_add_char(headers, '\0');
}

bool qb_is_routing_header(qb_span name)
{
    return qb_span_equal_text(name, QB_EXPIRY_AFTER_DELIVERY) ||
           qb_span_equal_text(name, QB_RETURN_PATH) || qb_span_equal_text(name, QB_DELIVERY_NONCE);
}

void qb_headers_add_without_routing(qb_buffer *out, qb_span headers)
{
    for (qb_span name, value; qb_headers_next(&headers, &name, &value);)
        if (!qb_is_routing_header(name))
            qb_headers_add(out, name, value);
}

void qb_headers_add_for_requeue(qb_buffer *out, qb_span headers)
{
    for (qb_span name, value; qb_headers_next(&headers, &name, &value);)
        if (!qb_span_equal_text(name, QB_DEAD_REASON) &&
            !qb_span_equal_text(name, QB_DEAD_ORIGIN) && !qb_is_routing_header(name))
            qb_headers_add(out, name, value);
}

bool qb_message_strip_routing_headers(qb_message *message, qb_arena *arena)
{
    if (message->expires_at == 0)
        return true;
    qb_buffer headers = {0};
    const qb_span expiry_header =
        qb_headers_find(message->headers, qb_span_from_text(QB_EXPIRY_AFTER_DELIVERY));
    if (expiry_header.data &&
        (!qb_span_to_int(expiry_header, &message->expires_at) || message->expires_at < 0))
        message->expires_at = 0;
    qb_headers_add_without_routing(&headers, message->headers);
    if (headers.size != message->headers.size)
        message->headers = qb_arena_copy(arena, qb_buffer_get_span(&headers));
    const bool has_succeeded = !headers.failed && !arena->failed;
    qb_buffer_free(&headers);
    return has_succeeded;
}

void qb_message_dead_letter(qb_message *message, const char *origin, const char *reason,
                            qb_buffer *scratch)
{
    qb_buffer_clear(scratch);
    qb_headers_add_for_requeue(scratch, message->headers);
    qb_headers_add(scratch, qb_span_from_text(QB_DEAD_ORIGIN), qb_span_from_text(origin));
    qb_headers_add(scratch, qb_span_from_text(QB_DEAD_REASON), qb_span_from_text(reason));
    message->headers = qb_buffer_get_span(scratch);
    message->expires_at = 0;
    message->due_at = 0;
}
