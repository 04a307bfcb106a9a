#include "debezium/value_write.h"

#include "debezium/decimal.h"
#include "format/binary.h"
#include "format/datetime.h"
#include "format/json.h"
#include "format/json_space.h"
#include "message/row.h"

#include <inttypes.h>
#include <stdckdint.h>
#include <time.h>

enum {
    DAY_SECONDS = 86400,
    MICROSECOND_DIGITS = 6,
    SECOND_MICROSECONDS = 1000000
};

static debezium_type_id choose_integer_type(const sql_column_definition *column)
{
    const int64_t bit_count = column->size + (column->traits & SQL_TRAIT_UNSIGNED ? 1 : 0);
    if (bit_count <= 32)
        return bit_count <= 16 ? DEBEZIUM_TYPE_INT16 : DEBEZIUM_TYPE_INT32;
    return bit_count <= 64 ? DEBEZIUM_TYPE_INT64 : DEBEZIUM_TYPE_DECIMAL;
}

debezium_type_id debezium_choose_type(const sql_column_definition *column)
{
    switch (column->family) {
    case SQL_FAMILY_INTEGER:
        return choose_integer_type(column);
    case SQL_FAMILY_DECIMAL:
        return column->size > 0 && column->scale >= 0 && column->scale <= column->size
                   ? DEBEZIUM_TYPE_DECIMAL
                   : DEBEZIUM_TYPE_VARIABLE_DECIMAL;
    case SQL_FAMILY_FLOAT:
        return column->size == 32 ? DEBEZIUM_TYPE_FLOAT : DEBEZIUM_TYPE_DOUBLE;
    case SQL_FAMILY_BOOLEAN:
        return DEBEZIUM_TYPE_BOOLEAN;
    case SQL_FAMILY_BINARY:
        return DEBEZIUM_TYPE_BYTES;
    case SQL_FAMILY_JSON:
        return DEBEZIUM_TYPE_JSON;
    case SQL_FAMILY_DATE:
        return DEBEZIUM_TYPE_DATE;
    case SQL_FAMILY_TIME:
    case SQL_FAMILY_DURATION:
        return DEBEZIUM_TYPE_MICRO_TIME;
    case SQL_FAMILY_TIMESTAMP:
        return column->traits & SQL_TRAIT_TIME_ZONE ? DEBEZIUM_TYPE_ZONED_TIMESTAMP
                                                    : DEBEZIUM_TYPE_MICRO_TIMESTAMP;
    case SQL_FAMILY_UUID:
        return DEBEZIUM_TYPE_UUID;
    default:
        return DEBEZIUM_TYPE_STRING;
    }
}

static qb_span find_header(debezium_cell cell, const char *prefix, qb_arena *arena)
{
    return qb_headers_find(cell.headers,
                           qb_arena_join(arena, qb_span_from_text(prefix), cell.field->name));
}

/* Only SQLite has values that are not of their column's type. */
static bool is_bytes(const sql_column_definition *column, debezium_cell cell, qb_arena *arena)
{
    const qb_span storage = column->traits & SQL_TRAIT_DYNAMIC
                                ? find_header(cell, QB_STORED_AS_HEADER, arena)
                                : (qb_span){0};
    return storage.data ? qb_span_equal_text(storage, "blob") : column->family == SQL_FAMILY_BINARY;
}

debezium_type_id debezium_choose_fallback_type(const sql_column_definition *column,
                                               debezium_cell cell, qb_arena *arena)
{
    return is_bytes(column, cell, arena) ? DEBEZIUM_TYPE_BYTES : DEBEZIUM_TYPE_STRING;
}

static int64_t get_decimal_scale(const sql_column_definition *column)
{
    return column->family == SQL_FAMILY_DECIMAL ? column->scale : 0;
}

static bool add_decimal(qb_buffer *out, const sql_column_definition *column, debezium_type_id type,
                        qb_span text, qb_arena *arena)
{
    const bool is_variable = type == DEBEZIUM_TYPE_VARIABLE_DECIMAL;
    qb_number number;
    if (!qb_number_parse(&number, text))
        return false;
    const int64_t scale = is_variable ? (int64_t)number.fraction.size : get_decimal_scale(column);
    if (is_variable)
        qb_buffer_printf(out, "{\"scale\":%" PRId64 ",\"value\":", scale);
    qb_buffer_add_char(out, '"');
    const bool is_exact = debezium_write_decimal(out, &number, scale, arena);
    qb_buffer_add_text(out, is_variable ? "\"}" : "\"");
    return is_exact;
}

/* Returns false if @p datetime is not a valid time that a number of microseconds can hold. */
static bool count_microseconds(const qb_datetime *datetime, int64_t *out)
{
    struct tm fields = {.tm_year = (int)datetime->year - 1900,
                        .tm_mon = datetime->month - 1,
                        .tm_mday = datetime->day};
    const int64_t seconds =
        (int64_t)timegm(&fields) + datetime->hour * 3600 + datetime->minute * 60 + datetime->second;
    int64_t fraction = 0;
    for (size_t i = 0; i < MICROSECOND_DIGITS; i++)
        fraction =
            fraction * 10 + (i < datetime->fraction.size ? datetime->fraction.data[i] - '0' : 0);
    return fields.tm_mon == datetime->month - 1 && fields.tm_mday == datetime->day &&
           datetime->fraction.size <= MICROSECOND_DIGITS &&
           !ckd_mul(out, seconds, SECOND_MICROSECONDS) && !ckd_add(out, *out, fraction);
}

static bool add_time(qb_buffer *out, debezium_type_id type, const qb_field *field, qb_arena *arena)
{
    const bool is_timestamp =
        type == DEBEZIUM_TYPE_MICRO_TIMESTAMP || type == DEBEZIUM_TYPE_ZONED_TIMESTAMP;
    const bool is_infinite =
        qb_span_equal_text(field->text, "infinity") || qb_span_equal_text(field->text, "-infinity");
    const qb_span text = type == DEBEZIUM_TYPE_MICRO_TIME
                             ? qb_arena_join(arena, qb_span_from_text("1970-01-01T"), field->text)
                             : field->text;
    const int64_t day_microseconds = (int64_t)DAY_SECONDS * SECOND_MICROSECONDS;
    qb_datetime datetime = {0};
    int64_t ticks = qb_span_starts_with(text, "-") ? DEBEZIUM_NEGATIVE_INFINITY : DEBEZIUM_INFINITY;
    if (!(is_infinite && is_timestamp) &&
        (text.size == 0 || qb_datetime_parse(&datetime, text) != text.size ||
         !count_microseconds(&datetime, &ticks)))
        return false;
    if (type == DEBEZIUM_TYPE_ZONED_TIMESTAMP) {
        qb_buffer_add_span(out, field->json);
        return is_infinite || datetime.has_zone;
    }
    qb_buffer_add_int(out, type == DEBEZIUM_TYPE_DATE ? ticks / day_microseconds : ticks);
    /* SQLite's columns hold dates and timestamps alike, with or without a time zone. */
    const bool has_time = qb_span_contains(text, ':');
    if (type == DEBEZIUM_TYPE_DATE)
        return !has_time;
    if (is_timestamp)
        return is_infinite || (has_time && !datetime.has_zone);
    return !datetime.has_zone && ticks <= day_microseconds;
}

static bool add_json(qb_buffer *out, debezium_cell cell, qb_arena *arena)
{
    const qb_span spaces = find_header(cell, QB_JSON_SPACE_HEADER, arena);
    qb_buffer original = {0};
    if (spaces.data)
        qb_json_space_decode(&original, cell.field->json, spaces);
    const bool is_valid =
        qb_json_add_string(out, spaces.data ? qb_buffer_get_span(&original) : cell.field->json);
    out->failed |= original.failed;
    qb_buffer_free(&original);
    return is_valid;
}

static bool add_integer(qb_buffer *out, const qb_field *field)
{
    int64_t number = qb_span_equal_text(field->json, "true") ? 1 : 0;
    const bool is_valid = field->type == QB_FIELD_BOOLEAN ||
                          (field->type == QB_FIELD_NUMBER && qb_span_to_int(field->text, &number));
    qb_buffer_add_int(out, number);
    return is_valid;
}

bool debezium_write_value(qb_buffer *out, const sql_column_definition *column,
                          debezium_type_id type, debezium_cell cell, qb_arena *arena)
{
    const qb_field *field = cell.field;
    if (!field ||
        (field->type == QB_FIELD_NULL && (column->family != SQL_FAMILY_JSON ||
                                          !find_header(cell, QB_JSON_NULL_HEADER, arena).data))) {
        qb_buffer_add_text(out, "null");
        return true;
    }
    if (is_bytes(column, cell, arena) != (type == DEBEZIUM_TYPE_BYTES))
        return false;
    switch (type) {
    case DEBEZIUM_TYPE_INT16:
    case DEBEZIUM_TYPE_INT32:
    case DEBEZIUM_TYPE_INT64:
        return add_integer(out, field);
    case DEBEZIUM_TYPE_DECIMAL:
    case DEBEZIUM_TYPE_VARIABLE_DECIMAL:
        return field->type == QB_FIELD_NUMBER && add_decimal(out, column, type, field->text, arena);
    case DEBEZIUM_TYPE_JSON:
        return !find_header(cell, QB_STORED_AS_HEADER, arena).data && add_json(out, cell, arena);
    case DEBEZIUM_TYPE_DATE:
    case DEBEZIUM_TYPE_MICRO_TIME:
    case DEBEZIUM_TYPE_MICRO_TIMESTAMP:
    case DEBEZIUM_TYPE_ZONED_TIMESTAMP:
        return field->type == QB_FIELD_STRING && add_time(out, type, field, arena);
    /* Kafka Connect would read the string "NaN" as 0. */
    case DEBEZIUM_TYPE_FLOAT:
    case DEBEZIUM_TYPE_DOUBLE:
    case DEBEZIUM_TYPE_BOOLEAN:
        qb_buffer_add_span(out, field->json);
        return field->type == (type == DEBEZIUM_TYPE_BOOLEAN ? QB_FIELD_BOOLEAN : QB_FIELD_NUMBER);
    default:
        if (field->type != QB_FIELD_STRING)
            return qb_json_add_string(out, field->json);
        qb_buffer_add_span(out, field->json);
        return true;
    }
}

void debezium_write_storage_headers(qb_buffer *out, debezium_type_id type, debezium_cell cell,
                                    qb_arena *arena)
{
    if (!cell.field)
        return;
    const bool is_quoted_number =
        type == DEBEZIUM_TYPE_STRING && cell.field->type == QB_FIELD_NUMBER;
    const struct {
        const char *prefix;
        qb_span value;
    } headers[] = {{QB_STORED_AS_HEADER, is_quoted_number
                                             ? qb_span_from_text("number")
                                             : find_header(cell, QB_STORED_AS_HEADER, arena)},
                   {QB_STORED_TEXT_HEADER, find_header(cell, QB_STORED_TEXT_HEADER, arena)}};
    for (size_t i = 0; i < QB_COUNT(headers); i++) {
        if (!headers[i].value.data)
            continue;
        qb_buffer_add_text(out, headers[i].prefix);
        qb_headers_add(out, cell.field->name, headers[i].value);
    }
}

/* An old row may have only its key, so every other field is optional. */
void debezium_write_field_schema(qb_buffer *out, const sql_column_definition *column,
                                 debezium_type_id type)
{
    const debezium_type *description = debezium_get_type(type);
    qb_buffer_printf(out, "{\"type\":\"%s\",", description->base);
    if (type == DEBEZIUM_TYPE_VARIABLE_DECIMAL)
        qb_buffer_add_text(
            out, "\"fields\":[{\"type\":\"int32\",\"optional\":false,\"field\":\"scale\"},"
                 "{\"type\":\"bytes\",\"optional\":false,\"field\":\"value\"}],");
    qb_buffer_printf(out, "\"optional\":%s,", column->key_position > 0 ? "false" : "true");
    if (description->name)
        qb_buffer_printf(out, "\"name\":\"%s\",\"version\":1,", description->name);
    if (type == DEBEZIUM_TYPE_DECIMAL)
        qb_buffer_printf(out,
                         "\"parameters\":{\"scale\":\"%" PRId64
                         "\",\"connect.decimal.precision\":\"%" PRId64 "\"},",
                         get_decimal_scale(column),
                         sql_count_integer_digits(column) + get_decimal_scale(column));
    else if (column->collation) {
        qb_buffer_add_text(out, "\"parameters\":{\"" DEBEZIUM_COLLATION_PARAMETER "\":");
        qb_json_add_text(out, qb_span_from_text(column->collation));
        qb_buffer_add_text(out, "},");
    }
    qb_buffer_add_text(out, "\"field\":");
    qb_json_add_text(out, qb_span_from_text(column->name));
    qb_buffer_add_char(out, '}');
}
