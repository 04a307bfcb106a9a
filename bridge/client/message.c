#include "client/message.h"

#include <stdlib.h>

#include "base/utf8.h"
#include "node/node.h"

enum {
    PART_BODY,
    PART_SUBJECT,
    PART_CONTENT_TYPE,
    PART_CORRELATION_ID,
    PART_GROUP,
    PART_HEADERS
};

const char MESSAGE_NO_MEMORY[] = "out of memory";

static qb_span *get_part_span(qbr_message *message, int part)
{
    qb_message *view = &message->view;
    qb_span *const spans[MESSAGE_PART_COUNT] = {&view->body,         &view->subject,
                                                &view->content_type, &view->correlation_id,
                                                &view->group,        &view->headers};
    return spans[part];
}

/* @p bytes may point into the message, so the old buffer is freed only after the copy. */
static void set_part(qbr_message *message, int part, qb_span bytes)
{
    qb_buffer *buffer = &message->parts[part];
    if (bytes.size >= buffer->capacity && bytes.size > 0) {
        qb_buffer new_buffer = {0};
        qb_buffer_add_span(&new_buffer, bytes);
        qb_buffer_free(buffer);
        *buffer = new_buffer;
    } else if ((buffer->size = bytes.size) > 0) {
        memmove(buffer->data, bytes.data, bytes.size);
    }
    *get_part_span(message, part) =
        (qb_span){buffer->size ? qb_buffer_get_text(buffer) : "", buffer->size};
    if (buffer->failed)
        message->setter_error = MESSAGE_NO_MEMORY;
}

static void set_text_property(qbr_message *message, int part, const char *text)
{
    if (qb_utf8_is_valid(qb_span_from_text(text)))
        set_part(message, part, qb_span_from_text(text));
    else
        message->setter_error = "the subject, content type, correlation id or group is not UTF-8";
}

void message_init_borrowed(qbr_message *out, const qb_message *view)
{
    *out = (qbr_message){.view = *view};
    qb_id_format(&view->id, out->id);
}

qbr_status message_copy(qbr_message **out, const qb_message *view, qbr_error *error)
{
    qbr_message *message = malloc(sizeof *message);
    if (message) {
        message_init_borrowed(message, view);
        for (int part = 0; part < MESSAGE_PART_COUNT; part++)
            set_part(message, part, *get_part_span(message, part));
    }
    if (!message || message->setter_error) {
        qbr_message_free(message);
        *out = nullptr;
        return qb_fail_memory(error);
    }
    *out = message;
    return QBR_OK;
}

qbr_status qbr_message_new(qbr_message **out, qbr_error *error)
{
    return message_copy(out, &(qb_message){.priority = QB_DEFAULT_PRIORITY}, error);
}

void qbr_message_free(qbr_message *message)
{
    for (int part = 0; message && part < MESSAGE_PART_COUNT; part++)
        qb_buffer_free(&message->parts[part]);
    free(message);
}

void qbr_message_set_body(qbr_message *message, const void *bytes, size_t size)
{
    set_part(message, PART_BODY, (qb_span){bytes, size});
}

void qbr_message_set_subject(qbr_message *message, const char *subject)
{
    set_text_property(message, PART_SUBJECT, subject);
}

void qbr_message_set_content_type(qbr_message *message, const char *type)
{
    set_text_property(message, PART_CONTENT_TYPE, type);
}

void qbr_message_set_correlation_id(qbr_message *message, const char *id)
{
    set_text_property(message, PART_CORRELATION_ID, id);
}

void qbr_message_set_group(qbr_message *message, const char *group)
{
    set_text_property(message, PART_GROUP, group);
}

void qbr_message_set_header(qbr_message *message, const char *name, const char *value)
{
    qb_buffer headers = {0};
    qb_span remaining = message->view.headers;
    if (!name || !*name || !qb_utf8_is_valid(qb_span_from_text(name)) ||
        !qb_utf8_is_valid(qb_span_from_text(value))) {
        message->setter_error = "a header's name is empty, or its name or value is not UTF-8";
        return;
    }
    for (qb_span key, old_value; qb_headers_next(&remaining, &key, &old_value);)
        if (!qb_span_equal_text(key, name))
            qb_headers_add(&headers, key, old_value);
    if (value)
        qb_headers_add(&headers, qb_span_from_text(name), qb_span_from_text(value));
    if (headers.failed)
        message->setter_error = MESSAGE_NO_MEMORY;
    else
        set_part(message, PART_HEADERS, qb_buffer_get_span(&headers));
    qb_buffer_free(&headers);
}

qbr_status qbr_message_set_header_pair(qbr_message *message, const char *pair, qbr_error *error)
{
    const char *equals = strchr(pair, '=');
    if (!equals)
        return qb_fail(error, QBR_USAGE, "a header has no \"=\", expected NAME=VALUE");
    char *name = strndup(pair, (size_t)(equals - pair));
    if (!name)
        return qb_fail_memory(error);
    qbr_message_set_header(message, name, equals + 1);
    free(name);
    return QBR_OK;
}

void qbr_message_set_priority(qbr_message *message, int priority)
{
    if (priority >= 0 && priority <= QB_MAX_PRIORITY)
        message->view.priority = (uint8_t)priority;
    else
        message->setter_error = "the priority is not from 0 to 7";
}

static void set_duration(qbr_message *message, int64_t *duration, int64_t milliseconds)
{
    if (is_valid_duration(milliseconds))
        *duration = milliseconds;
    else
        message->setter_error = "a delay or a time to live is negative, or over 1000 years";
}

void qbr_message_set_delay(qbr_message *message, int64_t milliseconds)
{
    set_duration(message, &message->delay_ms, milliseconds);
}

void qbr_message_set_time_to_live(qbr_message *message, int64_t milliseconds)
{
    set_duration(message, &message->time_to_live_ms, milliseconds);
}

void qbr_message_set_time_to_reach(qbr_message *message, int64_t milliseconds)
{
    set_duration(message, &message->delivery_timeout_ms, milliseconds);
}

void qbr_message_set_any_kind(qbr_message *message, bool any_kind)
{
    message->any_kind = any_kind;
}

void qbr_message_set_disposable(qbr_message *message, bool disposable)
{
    message->view.is_disposable = disposable;
}

static const char *get_text_or_empty(qb_span span)
{
    return span.size > 0 ? span.data : "";
}

const char *qbr_message_id(const qbr_message *message)
{
    return message->id;
}

const char *qbr_message_body(const qbr_message *message, size_t *size)
{
    if (size)
        *size = message->view.body.size;
    return get_text_or_empty(message->view.body);
}

const char *qbr_message_subject(const qbr_message *message)
{
    return get_text_or_empty(message->view.subject);
}

const char *qbr_message_content_type(const qbr_message *message)
{
    return get_text_or_empty(message->view.content_type);
}

const char *qbr_message_correlation_id(const qbr_message *message)
{
    return get_text_or_empty(message->view.correlation_id);
}

const char *qbr_message_group(const qbr_message *message)
{
    return get_text_or_empty(message->view.group);
}

const char *qbr_message_header(const qbr_message *message, const char *name)
{
    return qb_headers_find(message->view.headers, qb_span_from_text(name)).data;
}

const char *qbr_message_next_header(const qbr_message *message, const char *previous)
{
    qb_span remaining = message->view.headers;
    qb_span name;
    qb_span value;
    if (previous) {
        remaining = qb_span_skip(remaining, (size_t)(previous - remaining.data));
        qb_headers_next(&remaining, &name, &value);
    }
    return qb_headers_next(&remaining, &name, &value) ? name.data : nullptr;
}

int qbr_message_priority(const qbr_message *message)
{
    return message->view.priority;
}

int qbr_message_attempts(const qbr_message *message)
{
    return message->view.attempts;
}

int64_t qbr_message_sent_at(const qbr_message *message)
{
    return message->view.sent_at;
}

int64_t qbr_message_expires_at(const qbr_message *message)
{
    return message->view.expires_at;
}

qbr_status read_selector(qb_conditions *out, const qbr_selector *selector, qbr_error *error)
{
    qbr_selector options;
    const qbr_status status = read_options(&options, sizeof options, selector, error);
    *out = (qb_conditions){options.ids, options.subject, options.fields, options.origin,
                           options.delayed};
    return status;
}
