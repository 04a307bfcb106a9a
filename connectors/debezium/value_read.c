#include "debezium/value_read.h"

#include "debezium/decimal.h"
#include "format/binary.h"
#include "format/datetime.h"
#include "format/json.h"
#include "message/document.h"

#include <inttypes.h>
#include <stdio.h>
#include <time.h>

#define PLACEHOLDER "__debezium_unavailable_value"
#define MALFORMED "does not fit its schema"

enum {
    DAY_SECONDS = 86400,
    /* Debezium writes PostgreSQL's infinite dates as numbers beyond these. */
    MIN_DAYS = -2440588,
    MAX_DAYS = 106751991,
    MONTH_DAYS = 30,
    MAX_BIT_COUNT = 1 << 20
};

bool debezium_is_unavailable(const debezium_column *column, const qb_field *value)
{
    /* The placeholder in a text, a binary and an hstore column, and in three kinds of array. */
    static const char *const placeholders[] = {
        "\"" PLACEHOLDER "\"",
        "\"X19kZWJleml1bV91bmF2YWlsYWJsZV92YWx1ZQ==\"",
        "\"{\\\"" PLACEHOLDER "\\\":\\\"" PLACEHOLDER "\\\"}\"",
        "[\"" PLACEHOLDER "\"]",
        "[\"X19kZWJleml1bV91bmF2YWlsYWJsZV92YWx1ZQ==\"]",
        "[\"b68a35a7-17ad-35b3-af2a-ae46edb4545a\"]",
        "[95,95,100,101,98,101,122,105,117,109,95,117,110,97,118,97,105,108,97,98,108,101,95,118,"
        "97,108,117,101]"};
    if (value->json.size < sizeof PLACEHOLDER)
        return false;
    const bool is_bytes = column->type && strcmp(column->type->base, "bytes") == 0;
    for (size_t i = 0; i < QB_COUNT(placeholders); i++)
        if (qb_span_equal_text(value->json, placeholders[i]))
            return is_bytes == (strstr(placeholders[i], "==") != nullptr);
    return false;
}

/* Returns the whole seconds of @p ticks, rounded down. */
static int64_t split_ticks(int64_t ticks, int digit_count, char fraction[static 10])
{
    int64_t ticks_per_second = 1;
    for (int i = 0; i < digit_count; i++)
        ticks_per_second *= 10;
    const int64_t remainder = ticks % ticks_per_second;
    int64_t digits = remainder < 0 ? remainder + ticks_per_second : remainder;
    fraction[digit_count] = '\0';
    for (int i = digit_count; i-- > 0; digits /= 10)
        fraction[i] = (char)('0' + digits % 10);
    while (digit_count > 0 && fraction[digit_count - 1] == '0')
        fraction[--digit_count] = '\0';
    return ticks / ticks_per_second - (remainder < 0 ? 1 : 0);
}

static const char *add_datetime(qb_buffer *out, int64_t seconds, const char *fraction,
                                bool has_time)
{
    struct tm utc;
    if (seconds / DAY_SECONDS < MIN_DAYS || seconds / DAY_SECONDS > MAX_DAYS ||
        !gmtime_r(&(time_t){seconds}, &utc))
        return "is out of range, as Debezium writes an infinite date";
    qb_datetime_format_iso(out, &(qb_datetime){.year = (int64_t)utc.tm_year + 1900,
                                               .month = utc.tm_mon + 1,
                                               .day = utc.tm_mday,
                                               .hour = utc.tm_hour,
                                               .minute = utc.tm_min,
                                               .second = utc.tm_sec,
                                               .fraction = qb_span_from_text(fraction),
                                               .has_time = has_time});
    return nullptr;
}

static const char *add_instant(qb_buffer *out, int64_t ticks, int digit_count)
{
    const int64_t divisor = digit_count == 3 ? 1000 : 1;
    char fraction[10];
    if (ticks == DEBEZIUM_INFINITY / divisor || ticks == DEBEZIUM_NEGATIVE_INFINITY / divisor) {
        qb_buffer_add_text(out, ticks > 0 ? "infinity" : "-infinity");
        return nullptr;
    }
    const int64_t seconds = split_ticks(ticks, digit_count, fraction);
    return add_datetime(out, seconds, fraction, true);
}

static const char *add_time(qb_buffer *out, int64_t ticks, const debezium_type *type)
{
    char fraction[10];
    if (ticks == INT64_MIN)
        return MALFORMED;
    const int64_t seconds = split_ticks(ticks < 0 ? -ticks : ticks, type->size, fraction);
    if (type->encoding == DEBEZIUM_DURATION && seconds >= (int64_t)MONTH_DAYS * DAY_SECONDS)
        return "may have had months, which Debezium approximates unless its "
               "interval.handling.mode is string";
    qb_buffer_printf(out, "%s%02" PRId64 ":%02d:%02d%s%s", ticks < 0 ? "-" : "", seconds / 3600,
                     (int)(seconds / 60 % 60), (int)(seconds % 60), *fraction ? "." : "", fraction);
    return nullptr;
}

/* The least significant byte is first, and zero bytes at the end may be missing. */
static const char *add_bits(qb_buffer *out, qb_span base64, int64_t length)
{
    qb_buffer bytes = {0};
    if (length <= 0 || length > MAX_BIT_COUNT)
        return "is a bit string whose length Debezium does not send";
    const bool is_valid = qb_base64_decode(&bytes, base64);
    for (size_t i = (size_t)length; is_valid && i-- > 0;)
        qb_buffer_add_char(
            out, i / 8 < bytes.size && (unsigned char)bytes.data[i / 8] >> i % 8 & 1 ? '1' : '0');
    out->failed |= bytes.failed;
    qb_buffer_free(&bytes);
    return is_valid ? nullptr : MALFORMED;
}

static qb_field get_member(const qb_field_vector *members, const char *name)
{
    const qb_field *member =
        qb_find_field((qb_field_list){members->items, members->count}, qb_span_from_text(name));
    return member ? *member : (qb_field){0};
}

static const char *add_struct(qb_buffer *out, debezium_encoding encoding, qb_span json,
                              qb_arena *arena)
{
    qb_field_vector members = {0};
    qbr_error ignored;
    int64_t scale = 0;
    bool is_valid = qb_json_read(json, QB_JSON_OBJECT, &members, arena, &ignored) == QBR_OK;
    const qb_field x = get_member(&members, "x");
    const qb_field y = get_member(&members, "y");
    const bool has_srid = get_member(&members, "srid").type != QB_FIELD_NULL;
    if (is_valid && encoding == DEBEZIUM_VARIABLE_DECIMAL) {
        is_valid = qb_span_to_int(get_member(&members, "scale").text, &scale) &&
                   debezium_read_decimal(out, get_member(&members, "value").text, scale, arena);
    } else if (is_valid) {
        is_valid = x.type == QB_FIELD_NUMBER && y.type == QB_FIELD_NUMBER;
        qb_buffer_printf(out, "(%.*s,%.*s)", QB_SPAN_ARGS(x.text), QB_SPAN_ARGS(y.text));
    }
    QB_VECTOR_FREE(&members);
    if (has_srid)
        return "is a point with a reference system, which qbridge does not convert";
    return is_valid ? nullptr : MALFORMED;
}

/* Appends the text of a value whose encoding is not DEBEZIUM_PLAIN. That text needs no escapes. */
static const char *add_decoded_text(qb_buffer *out, const debezium_column *column,
                                    const qb_field *value, qb_arena *arena)
{
    const debezium_type *type = column->type;
    int64_t number = 0;
    switch (type->encoding) {
    case DEBEZIUM_DECIMAL:
        /* The converter's decimal.format is numeric. */
        if (value->type == QB_FIELD_NUMBER) {
            qb_buffer_add_span(out, value->text);
            return nullptr;
        }
        return value->type == QB_FIELD_STRING &&
                       debezium_read_decimal(out, value->text, column->scale, arena)
                   ? nullptr
                   : MALFORMED;
    case DEBEZIUM_VARIABLE_DECIMAL:
    case DEBEZIUM_POINT:
        return add_struct(out, type->encoding, value->json, arena);
    case DEBEZIUM_BITS:
        return add_bits(out, value->text, column->size);
    default:
        break;
    }
    if (value->type != QB_FIELD_NUMBER || !qb_span_to_int(value->text, &number))
        return MALFORMED;
    if (type->encoding == DEBEZIUM_DAYS)
        return number < INT32_MIN || number > INT32_MAX
                   ? MALFORMED
                   : add_datetime(out, number * DAY_SECONDS, "", false);
    return type->encoding == DEBEZIUM_INSTANT ? add_instant(out, number, type->size)
                                              : add_time(out, number, type);
}

/* Appends a quoted element of PostgreSQL's array literal. */
static const char *add_element(qb_buffer *out, const debezium_column *column,
                               const qb_field *element, qb_arena *arena)
{
    const char *error_text =
        element->type == QB_FIELD_NESTED && column->type->encoding == DEBEZIUM_PLAIN ? MALFORMED
                                                                                     : nullptr;
    qb_buffer_add_char(out, '"');
    if (column->type->encoding != DEBEZIUM_PLAIN) {
        error_text = add_decoded_text(out, column, element, arena);
    } else if (column->type->family == SQL_FAMILY_BINARY) {
        qb_buffer bytes = {0};
        error_text = qb_base64_decode(&bytes, element->text) ? nullptr : MALFORMED;
        qb_buffer_add_text(out, "\\\\x");
        qb_hex_encode(out, qb_buffer_get_span(&bytes));
        out->failed |= bytes.failed;
        qb_buffer_free(&bytes);
    } else {
        for (size_t i = 0; i < element->text.size; i++) {
            if (element->text.data[i] == '"' || element->text.data[i] == '\\')
                qb_buffer_add_char(out, '\\');
            qb_buffer_add_char(out, element->text.data[i]);
        }
    }
    qb_buffer_add_char(out, '"');
    return error_text;
}

static const char *add_array(qb_buffer *out, const debezium_column *column, qb_span json,
                             qb_arena *arena)
{
    qb_field_vector elements = {0};
    qb_buffer literal = {0};
    qbr_error ignored;
    const char *error_text = nullptr;
    if (qb_json_read(json, QB_JSON_ARRAY, &elements, arena, &ignored) != QBR_OK ||
        qb_json_has_lone_surrogate(json))
        error_text = "is not an array of up to 4,096 valid elements";
    qb_buffer_add_char(&literal, '{');
    for (size_t i = 0; i < elements.count && !error_text; i++) {
        qb_buffer_add_text(&literal, i > 0 ? "," : "");
        if (elements.items[i].type == QB_FIELD_NULL)
            qb_buffer_add_text(&literal, "NULL");
        else
            error_text = add_element(&literal, column, &elements.items[i], arena);
    }
    qb_buffer_add_char(&literal, '}');
    if (!qb_json_add_string(out, qb_buffer_get_span(&literal)))
        error_text = MALFORMED;
    out->failed |= literal.failed;
    qb_buffer_free(&literal);
    QB_VECTOR_FREE(&elements);
    return error_text;
}

const char *debezium_read_value(qb_buffer *out, const debezium_column *column,
                                const qb_field *value, qb_arena *arena)
{
    if (value->type != QB_FIELD_NULL && !column->type)
        return "has a type that qbridge does not convert";
    if (value->type != QB_FIELD_NULL && column->is_array)
        return add_array(out, column, value->json, arena);
    if (value->type == QB_FIELD_NULL || column->type->encoding == DEBEZIUM_PLAIN) {
        qb_buffer_add_span(out, value->json);
        return value->type == QB_FIELD_NESTED ? MALFORMED : nullptr;
    }
    const char *quote = column->type->family == SQL_FAMILY_DECIMAL ? "" : "\"";
    qb_buffer_add_text(out, quote);
    const char *error_text = add_decoded_text(out, column, value, arena);
    qb_buffer_add_text(out, quote);
    return error_text;
}
