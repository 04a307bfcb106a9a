#include "webhook/headers.h"

#include <stdio.h>

#include "base/wait.h"
#include "format/json.h"
#include "format/percent.h"

/* The visible ASCII characters that are reserved in a URL, except for the percent sign. */
#define SAFE_VALUE_CHARS "!\"#$&'()*+,/:;<=>?@[\\]^`{|}"

static void add_line(qb_buffer *text, const char *prefix, qb_span value)
{
    qb_buffer_add_text(text, prefix);
    qb_buffer_add_span(text, value);
    qb_buffer_add_char(text, '\0');
}

/* A NUL must follow @p value, unless @p value is empty. */
static void add_encoded_line(qb_buffer *text, const char *prefix, const char *name, qb_span value)
{
    qb_buffer_add_text(text, prefix);
    qb_percent_encode(text, name, "", QB_PERCENT_MIXED_CASE);
    /* libcurl omits "NAME:", and sends "NAME;" as a header with an empty value. */
    qb_buffer_add_text(text, value.size > 0 ? ": " : ";");
    if (value.size > 0)
        qb_percent_encode(text, value.data, SAFE_VALUE_CHARS, QB_PERCENT_MIXED_CASE);
    qb_buffer_add_char(text, '\0');
}

static void add_property(qb_buffer *text, const char *name, qb_span value)
{
    if (value.size > 0)
        add_encoded_line(text, "qbridge-", name, value);
}

static bool is_printable_ascii(qb_span text)
{
    for (size_t i = 0; i < text.size; i++)
        if (text.data[i] < ' ' || text.data[i] > '~')
            return false;
    return true;
}

static qb_span get_content_type(const qb_message *message)
{
    if (message->content_type.size > 0) {
        const qb_span type = qb_span_trim(message->content_type);
        if (type.size > 0 && is_printable_ascii(type))
            return type;
    }
    return qb_span_from_text(message->body.size > 0 && qb_json_is_valid(message->body)
                                 ? QB_JSON_TYPE
                                 : "application/octet-stream");
}

bool webhook_headers_build(webhook_headers *out, const qb_message *message,
                           const webhook_signer *signer)
{
    char id[QB_ID_TEXT_SIZE];
    char timestamp[24];
    qb_buffer *text = &out->text;
    *out = (webhook_headers){0};
    qb_id_format(&message->id, id);
    snprintf(timestamp, sizeof timestamp, "%lld", (long long)(qb_realtime_ms() / 1000));

    add_line(text, "User-Agent: ", qb_span_from_text("qbridge"));
    add_line(text, "Content-Type: ", get_content_type(message));
    add_line(text, "Idempotency-Key: ", qb_span_from_text(id));
    add_line(text, "webhook-id: ", qb_span_from_text(id));
    add_line(text, "webhook-timestamp: ", qb_span_from_text(timestamp));
    if (signer->key_count > 0) {
        qb_buffer_add_text(text, "webhook-signature: ");
        webhook_signer_sign(signer, id, timestamp, message->body, text);
        qb_buffer_add_char(text, '\0');
    }
    add_property(text, "subject", message->subject);
    add_property(text, "group", message->group);
    add_property(text, "correlation-id", message->correlation_id);
    for (qb_span remaining = message->headers, name, value;
         qb_headers_next(&remaining, &name, &value);)
        add_encoded_line(text, "qbridge-header-", name.data, value);
    if (text->failed)
        return false;

    for (size_t offset = 0; offset < text->size; offset += strlen(text->data + offset) + 1)
        QB_VECTOR_ADD(&out->lines, text->data + offset);
    QB_VECTOR_ADD(&out->lines, nullptr);
    return !out->lines.failed;
}

void webhook_headers_free(webhook_headers *headers)
{
    QB_VECTOR_FREE(&headers->lines);
    qb_buffer_free(&headers->text);
}
