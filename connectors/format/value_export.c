#include "format/value.h"

#include <float.h>
#include <stdio.h>

#include "format/binary.h"
#include "format/datetime.h"
#include "format/number.h"

static const char *const KIND_NAMES[QB_KIND_COUNT] = {
    [QB_TEXT] = "text",
    [QB_INTEGER] = "integer",
    [QB_DECIMAL] = "decimal",
    [QB_FLOAT] = "float",
    [QB_DOUBLE] = "double",
    [QB_SINGLE] = "single",
    [QB_ANY] = "any",
    [QB_BOOLEAN] = "boolean",
    [QB_BINARY] = "binary",
    [QB_HEX] = "hex",
    [QB_BITS] = "bits",
    [QB_LITERAL] = "literal",
    [QB_JSON] = "json",
    [QB_DATE] = "date",
    [QB_TIME] = "time",
    [QB_TIMESTAMP] = "timestamp",
    [QB_ZONED] = "zoned",
    [QB_ARRAY] = "array",
    [QB_ZONED_LIST] = "zoned list",
};

const char *qb_kind_get_name(qb_kind kind)
{
    return KIND_NAMES[kind];
}

qb_kind qb_kind_parse(qb_span name)
{
    for (size_t kind = 0; kind < QB_KIND_COUNT; kind++)
        if (qb_span_equal_text(name, KIND_NAMES[kind]))
            return (qb_kind)kind;
    return QB_TEXT;
}

/* Appends @p number rounded to @p scale, without trailing zeros. */
static void add_trimmed_to_scale(qb_buffer *out, const qb_number *number, int64_t scale)
{
    qb_buffer text = {0};
    qb_number rounded;
    qb_number_add_rounded(&text, number, scale);
    if (qb_number_parse(&rounded, qb_buffer_get_span(&text))) {
        const int64_t decimal_places = qb_number_get_scale(&rounded);
        rounded.fraction.size = decimal_places > 0 ? (size_t)decimal_places : 0;
        qb_number_add(out, &rounded);
    }
    out->failed |= text.failed;
    qb_buffer_free(&text);
}

/* The shortest text of a large float ends in zeros, or in an exponent, where the value has other
 * digits. Appends the exact digits if they differ. */
static bool add_exact_integer(qb_buffer *out, const qb_column *column, const qb_number *number,
                              qb_span cell)
{
    const bool is_single = column->kind == QB_SINGLE || column->is_single_precision;
    char digits[24];
    double value = 0;
    qb_number exact;
    if ((number->exponent.size == 0 &&
         number->integer_part.size <= (is_single ? FLT_DIG : DBL_DIG)) ||
        !qb_is_large_float_integer(cell, is_single, &value))
        return false;
    snprintf(digits, sizeof digits, "%.0f", value);
    if (qb_number_parse(&exact, qb_span_from_text(digits)) && number->exponent.size > 0 &&
        qb_number_equal(number, &exact))
        qb_number_add(out, number);
    else
        qb_buffer_add_text(out, digits);
    return true;
}

static void add_float(qb_buffer *out, const qb_column *column, const qb_number *number,
                      qb_span cell)
{
    if (add_exact_integer(out, column, number, cell))
        return;
    /* MariaDB shows a FLOAT(M,D) or a DOUBLE(M,D) with D decimal places. */
    if (column->kind != QB_FLOAT && qb_number_get_scale(number) > column->scale)
        add_trimmed_to_scale(out, number, column->scale);
    else if (column->kind != QB_FLOAT && column->scale == QB_ANY_SCALE)
        qb_number_add_shortest(out, number, column->kind == QB_SINGLE);
    else
        qb_number_add(out, number);
}

static void export_number(const qb_column *column, qb_span cell, qb_field *out, qb_buffer *scratch)
{
    const qb_kind kind = column->kind;
    qb_number number;
    if (!qb_number_parse(&number, cell))
        return; /* NaN and the infinities are strings. */
    if (kind == QB_FLOAT || kind == QB_DOUBLE || kind == QB_SINGLE)
        add_float(scratch, column, &number, cell);
    else
        qb_number_add(scratch, &number);
    out->type = QB_FIELD_NUMBER;
    out->text = qb_buffer_get_span(scratch);
}

static bool export_boolean(qb_span cell, qb_field *out)
{
    const bool is_true = qb_span_equal_text(cell, "t") || qb_span_equal_text(cell, "1") ||
                         qb_span_equal_text(cell, "true");
    if (!is_true && !qb_span_equal_text(cell, "f") && !qb_span_equal_text(cell, "0") &&
        !qb_span_equal_text(cell, "false"))
        return false;
    out->type = QB_FIELD_BOOLEAN;
    out->text = qb_span_from_text(is_true ? "true" : "false");
    return true;
}

/* Some databases pad the fraction with zeros. */
static void export_time(qb_span cell, qb_field *out)
{
    if (!qb_span_contains(cell, '.'))
        return;
    while (cell.data[out->text.size - 1] == '0')
        out->text.size--;
    out->text.size -= cell.data[out->text.size - 1] == '.';
}

static void export_hex(qb_span cell, qb_buffer *scratch)
{
    enum {
        HEX_CHUNK_SIZE = 3 * 4096 * 2 /* A multiple of base64's three-byte group. */
    };
    qb_buffer bytes = {0};
    for (size_t offset = qb_span_starts_with(cell, "\\") + 1U; offset < cell.size;
         offset += HEX_CHUNK_SIZE) {
        bytes.size = 0;
        qb_hex_decode(&bytes,
                      (qb_span){cell.data + offset, qb_min(HEX_CHUNK_SIZE, cell.size - offset)});
        qb_base64_encode(scratch, qb_buffer_get_span(&bytes));
    }
    scratch->failed |= bytes.failed;
    qb_buffer_free(&bytes);
}

/* A line break in JSON is only ever white space, and a message should be one line. */
static void export_json(qb_span cell, qb_field *out, qb_buffer *scratch)
{
    out->type = QB_FIELD_NESTED;
    if (!qb_span_contains(cell, '\n') && !qb_span_contains(cell, '\r'))
        return;
    qb_buffer_add_span(scratch, cell);
    for (size_t i = 0; i < scratch->size; i++)
        if (scratch->data[i] == '\n' || scratch->data[i] == '\r')
            scratch->data[i] = ' ';
    out->text = qb_buffer_get_span(scratch);
}

static void export_datetime(const qb_column *column, qb_span cell, qb_field *out,
                            qb_buffer *scratch)
{
    qb_datetime datetime;
    if (cell.size == 0 || qb_datetime_parse(&datetime, cell) != cell.size)
        return; /* "infinity" is exported unchanged. */
    datetime.has_zone |= column->kind == QB_ZONED && datetime.has_time;
    qb_datetime_format_iso(scratch, &datetime);
    out->text = qb_buffer_get_span(scratch);
}

/* Each timestamp in an array or range is quoted, and in the session's zone. */
static void export_zoned_list(qb_span cell, qb_buffer *scratch)
{
    while (cell.data) {
        qb_datetime datetime;
        const qb_span chunk = qb_span_split(&cell, '"');
        const size_t parsed_size = qb_datetime_parse(&datetime, chunk);
        if (parsed_size > 0 && datetime.has_zone)
            qb_datetime_format_sql(scratch, &datetime, "+00");
        qb_buffer_add_span(
            scratch, qb_span_skip(chunk, parsed_size > 0 && datetime.has_zone ? parsed_size : 0));
        if (cell.data)
            qb_buffer_add_char(scratch, '"');
    }
}

void qb_value_export(const qb_column *column, qb_span cell, qb_field *out, qb_buffer *scratch)
{
    out->type = cell.data ? QB_FIELD_STRING : QB_FIELD_NULL;
    out->text = cell;
    scratch->size = 0;
    switch (cell.data ? column->kind : QB_TEXT) {
    case QB_INTEGER:
    case QB_DECIMAL:
    case QB_FLOAT:
    case QB_DOUBLE:
    case QB_SINGLE:
        export_number(column, cell, out, scratch);
        return;
    case QB_BOOLEAN:
        if (!export_boolean(cell, out))
            export_number(column, cell, out, scratch);
        return;
    case QB_TIME:
        export_time(cell, out);
        return;
    case QB_JSON:
        export_json(cell, out, scratch);
        return;
    case QB_DATE:
    case QB_TIMESTAMP:
    case QB_ZONED:
        export_datetime(column, cell, out, scratch);
        return;
    case QB_BINARY:
        qb_base64_encode(scratch, cell);
        break;
    case QB_HEX:
        export_hex(cell, scratch);
        break;
    case QB_ZONED_LIST:
        export_zoned_list(cell, scratch);
        break;
    default:
        return;
    }
    out->text = qb_buffer_get_span(scratch);
}
