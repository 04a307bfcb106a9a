#include "base/json_writer.h"

#include "base/json_string.h"
#include "base/timestamp.h"

void json_begin_value(qb_buffer *out, const char *name)
{
    if (out->size > 0 && !qb_span_contains(qb_span_from_text("{[:"), out->data[out->size - 1]))
        qb_buffer_add_char(out, ',');
    if (!name)
        return;
    qb_buffer_add_char(out, '"');
    qb_buffer_add_text(out, name);
    qb_buffer_add_text(out, "\":");
}

void json_begin_object(qb_buffer *out, const char *name)
{
    json_begin_value(out, name);
    qb_buffer_add_char(out, '{');
}

void json_end_object(qb_buffer *out)
{
    qb_buffer_add_char(out, '}');
}

void json_begin_array(qb_buffer *out, const char *name)
{
    json_begin_value(out, name);
    qb_buffer_add_char(out, '[');
}

void json_end_array(qb_buffer *out)
{
    qb_buffer_add_char(out, ']');
}

void json_write_name(qb_buffer *out, qb_span text)
{
    json_write_string(out, nullptr, text);
    qb_buffer_add_char(out, ':');
}

void json_write_string(qb_buffer *out, const char *name, qb_span text)
{
    json_begin_value(out, name);
    qb_json_add_text(out, text);
}

void json_write_text(qb_buffer *out, const char *name, const char *text)
{
    json_begin_value(out, name);
    if (text)
        qb_json_add_text(out, qb_span_from_text(text));
    else
        qb_buffer_add_text(out, "null");
}

void json_write_int(qb_buffer *out, const char *name, int64_t value)
{
    json_begin_value(out, name);
    qb_buffer_add_int(out, value);
}

void json_write_bool(qb_buffer *out, const char *name, bool value)
{
    json_begin_value(out, name);
    qb_buffer_add_text(out, value ? "true" : "false");
}

void json_write_timestamp(qb_buffer *out, const char *name, int64_t milliseconds)
{
    json_begin_value(out, name);
    qb_buffer_add_char(out, '"');
    qb_timestamp_format(out, milliseconds);
    qb_buffer_add_char(out, '"');
}
