#include "rabbitmq/fields.h"

#include "base/utf8.h"
#include "format/binary.h"
#include "format/json.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>

enum {
    MAX_TABLE_DEPTH = 32
};

static void add_text(qb_buffer *out, qb_span bytes)
{
    (qb_utf8_is_text(bytes) ? qb_buffer_add_span : qb_base64_encode)(out, bytes);
}

static void add_real(qb_buffer *out, double value, int digits)
{
    const size_t start = out->size;
    qb_buffer_printf(out, isfinite(value) ? "%.*g" : "\"%.*g\"", digits, value);
    for (size_t i = start; i < out->size; i++)
        if (out->data[i] == ',') /* The application's locale may use a decimal comma. */
            out->data[i] = '.';
}

static void add_scalar(qb_buffer *out, const amqp_field_value_t *field)
{
    switch (field->kind) {
    case AMQP_FIELD_KIND_BOOLEAN:
        qb_buffer_add_text(out, field->value.boolean ? "true" : "false");
        break;
    case AMQP_FIELD_KIND_I8:
        qb_buffer_add_int(out, field->value.i8);
        break;
    case AMQP_FIELD_KIND_U8:
        qb_buffer_add_int(out, field->value.u8);
        break;
    case AMQP_FIELD_KIND_I16:
        qb_buffer_add_int(out, field->value.i16);
        break;
    case AMQP_FIELD_KIND_U16:
        qb_buffer_add_int(out, field->value.u16);
        break;
    case AMQP_FIELD_KIND_I32:
        qb_buffer_add_int(out, field->value.i32);
        break;
    case AMQP_FIELD_KIND_U32:
        qb_buffer_add_int(out, field->value.u32);
        break;
    case AMQP_FIELD_KIND_I64:
        qb_buffer_add_int(out, field->value.i64);
        break;
    case AMQP_FIELD_KIND_U64:
    case AMQP_FIELD_KIND_TIMESTAMP:
        qb_buffer_printf(out, "%" PRIu64, field->value.u64);
        break;
    case AMQP_FIELD_KIND_F32:
        add_real(out, field->value.f32, FLT_DECIMAL_DIG);
        break;
    case AMQP_FIELD_KIND_F64:
        add_real(out, field->value.f64, DBL_DECIMAL_DIG);
        break;
    case AMQP_FIELD_KIND_DECIMAL:
        qb_buffer_printf(out, "%" PRId32 "e-%u", (int32_t)field->value.decimal.value,
                         field->value.decimal.decimals);
        break;
    default:
        qb_buffer_add_text(out, "null");
    }
}

bool rmq_is_string(const amqp_field_value_t *field)
{
    return field->kind == AMQP_FIELD_KIND_UTF8 || field->kind == AMQP_FIELD_KIND_BYTES;
}

static void add_json_string(qb_buffer *out, amqp_bytes_t bytes)
{
    qb_buffer text = {0};
    add_text(&text, rmq_bytes_to_span(bytes));
    qb_json_add_text(out, qb_buffer_get_span(&text));
    out->failed |= text.failed;
    qb_buffer_free(&text);
}

/* NOLINTNEXTLINE(misc-no-recursion): @p depth bounds the recursion. */
static void add_json(qb_buffer *out, const amqp_field_value_t *field, int depth)
{
    const bool is_table = field->kind == AMQP_FIELD_KIND_TABLE;
    if (rmq_is_string(field)) {
        add_json_string(out, field->value.bytes);
    } else if ((is_table || field->kind == AMQP_FIELD_KIND_ARRAY) && depth < MAX_TABLE_DEPTH) {
        qb_buffer_add_char(out, is_table ? '{' : '[');
        for (int i = 0;
             i < (is_table ? field->value.table.num_entries : field->value.array.num_entries);
             i++) {
            qb_buffer_add_text(out, i > 0 ? "," : "");
            if (is_table) {
                add_json_string(out, field->value.table.entries[i].key);
                qb_buffer_add_char(out, ':');
            }
            add_json(out,
                     is_table ? &field->value.table.entries[i].value
                              : &field->value.array.entries[i],
                     depth + 1);
        }
        qb_buffer_add_char(out, is_table ? '}' : ']');
    } else {
        add_scalar(out, field);
    }
}

void rmq_add_header(qb_buffer *out, const amqp_table_entry_t *entry)
{
    const amqp_field_value_t *value = &entry->value;
    add_text(out, rmq_bytes_to_span(entry->key));
    qb_buffer_add_char(out, '\0');
    if (rmq_is_string(value))
        add_text(out, rmq_bytes_to_span(value->value.bytes));
    else
        add_json(out, value, 0);
    qb_buffer_add_char(out, '\0');
}
