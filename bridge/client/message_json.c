#include "client/message.h"

#include "base/json_writer.h"
#include "base/utf8.h"
#include "format/binary.h"

void message_append_json_members(qb_buffer *out, const qb_message *view)
{
    char id[QB_ID_TEXT_SIZE];
    qb_id_format(&view->id, id);
    json_write_text(out, "id", id);
    json_write_string(out, "subject", view->subject);
    json_write_string(out, "content_type", view->content_type);
    if (view->correlation_id.size > 0)
        json_write_string(out, "correlation_id", view->correlation_id);
    if (view->group.size > 0)
        json_write_string(out, "group", view->group);
    json_write_int(out, "priority", view->priority);
    json_write_int(out, "attempts", view->attempts);
    json_write_timestamp(out, "sent_at", view->sent_at);
    if (view->expires_at != 0)
        json_write_timestamp(out, "expires_at", view->expires_at);

    json_begin_object(out, "headers");
    for (qb_span remaining = view->headers, name, value;
         qb_headers_next(&remaining, &name, &value);) {
        json_write_name(out, name);
        json_write_string(out, nullptr, value);
    }
    json_end_object(out);
    if (qb_utf8_is_valid(view->body)) {
        json_write_string(out, "body", view->body);
    } else {
        json_begin_value(out, "body_base64");
        qb_buffer_add_char(out, '"');
        qb_base64_encode(out, view->body);
        qb_buffer_add_char(out, '"');
    }
}

char *qbr_message_to_json(const qbr_message *message)
{
    qb_buffer out = {0};
    json_begin_object(&out, nullptr);
    message_append_json_members(&out, &message->view);
    json_end_object(&out);
    qb_buffer_add_char(&out, '\0');
    if (out.failed)
        qb_buffer_free(&out);
    return out.data;
}
