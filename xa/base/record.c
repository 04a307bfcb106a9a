#include "base/record.h"

#include "base/json_writer.h"
#include "base/timestamp.h"

#include <inttypes.h>

/* Returns the buffer of the JSON @p record, and begins its object if the buffer is empty. */
static qb_buffer *get_json_object(qb_record *record)
{
    if (record->text.size == 0)
        json_begin_object(&record->text, nullptr);
    return &record->text;
}

static void add_label(qb_record *record, const char *name)
{
    qb_buffer_printf(&record->text, "%s:%*s", name, (int)(19 - strlen(name)), "");
}

void record_add_text(qb_record *record, const char *name, const char *value)
{
    if (record->json) {
        json_write_text(get_json_object(record), name, value);
    } else if (value) {
        add_label(record, name);
        qb_buffer_printf(&record->text, "%s\n", value);
    }
}

void record_add_number(qb_record *record, const char *name, int64_t value)
{
    if (record->json) {
        json_write_int(get_json_object(record), name, value);
    } else {
        add_label(record, name);
        qb_buffer_printf(&record->text, "%" PRId64 "\n", value);
    }
}

void record_add_optional_number(qb_record *record, const char *name, int64_t value)
{
    if (value < 0)
        record_add_text(record, name, nullptr);
    else
        record_add_number(record, name, value);
}

void record_add_flag(qb_record *record, const char *name, bool value)
{
    if (record->json)
        json_write_bool(get_json_object(record), name, value);
    else
        record_add_text(record, name, value ? "true" : "false");
}

void record_add_timestamp(qb_record *record, const char *name, int64_t timestamp)
{
    if (timestamp == 0) {
        record_add_text(record, name, nullptr);
    } else if (record->json) {
        json_write_timestamp(get_json_object(record), name, timestamp);
    } else {
        add_label(record, name);
        qb_timestamp_format(&record->text, timestamp);
        qb_buffer_add_char(&record->text, '\n');
    }
}

void record_end(qb_record *record, qb_buffer *out)
{
    json_begin_value(out, nullptr);
    qb_buffer_add_span(out, qb_buffer_get_span(get_json_object(record)));
    json_end_object(out);
    out->failed |= record->text.failed;
    qb_buffer_free(&record->text);
}
