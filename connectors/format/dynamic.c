/* Values of SQLite's columns, whose declared type is only an affinity. */
#include "format/fit.h"

#include <float.h>
#include <iconv.h>
#include <math.h>

#include "format/binary.h"
#include "format/conversion.h"
#include "format/datetime.h"
#include "format/json.h"
#include "format/number.h"

static bool is_numeric(qb_kind kind)
{
    return kind == QB_INTEGER || kind == QB_DECIMAL || kind == QB_DOUBLE || kind == QB_BOOLEAN;
}

static bool is_temporal(qb_kind kind)
{
    return kind == QB_DATE || kind == QB_TIMESTAMP || kind == QB_ZONED;
}

static void export_as(qb_kind kind, qb_span cell, qb_field *out, qb_buffer *scratch)
{
    qb_value_export(&(qb_column){.kind = kind, .scale = QB_ANY_SCALE}, cell, out, scratch);
}

static bool is_text_of_declared_kind(const qb_column *column, qb_span text)
{
    qb_datetime datetime;
    qb_number number;
    switch (column->kind) {
    case QB_TEXT:
    case QB_ANY:
        return true;
    case QB_JSON:
        return qb_json_is_valid(text);
    case QB_DATE:
    case QB_TIMESTAMP:
    case QB_ZONED:
        return text.size > 0 && qb_datetime_parse(&datetime, text) == text.size &&
               datetime.has_time == (column->kind != QB_DATE);
    default:
        return column->kind == QB_DECIMAL && qb_number_parse(&number, text);
    }
}

/* A trigger formats a real with the writer's SQLite, and each version prints other digits. So the
 * result depends only on the value of @p text. */
static void export_real(const qb_column *column, qb_span text, qb_field *out, qb_buffer *scratch)
{
    qb_buffer shortest = {0};
    if (text.size > DBL_DIG || !qb_span_contains(text, '.') || qb_span_contains(text, 'e')) {
        const double value = qb_double_parse(text);
        if (!isfinite(value)) {
            out->type = QB_FIELD_STRING;
            out->text = qb_span_from_text(value < 0 ? "-Infinity" : "Infinity");
            return;
        }
        qb_double_add(&shortest, value, false);
        text = shortest.failed ? text : qb_buffer_get_span(&shortest);
    }
    export_as(QB_DOUBLE, text, out, scratch);
    scratch->failed |= shortest.failed;
    qb_buffer_free(&shortest);
    /* Without an affinity, only the decimal point marks a real. */
    if ((column->kind == QB_ANY || column->kind == QB_BINARY) &&
        !qb_span_contains(out->text, '.') && !qb_span_contains(out->text, 'e')) {
        qb_buffer_add_text(scratch, ".0");
        out->text = qb_buffer_get_span(scratch);
    }
}

static const char *export_number(const qb_column *column, qb_span text, bool is_real, qb_field *out,
                                 qb_buffer *scratch)
{
    const qb_kind kind = column->kind;
    if (is_real)
        export_real(column, text, out, scratch);
    else
        export_as(kind == QB_BOOLEAN ? QB_BOOLEAN : QB_INTEGER, text, out, scratch);
    const bool matches_kind =
        kind == QB_DOUBLE || (out->type != QB_FIELD_STRING &&
                              (kind == QB_DECIMAL || kind == QB_ANY || kind == QB_JSON ||
                               (kind == QB_INTEGER && !is_real) || out->type == QB_FIELD_BOOLEAN));
    return matches_kind ? nullptr : "number";
}

/* Replaces the UTF-16 in @p text with UTF-8, which ends in an invalid byte if the conversion fails.
 */
static void convert_to_utf8(qb_buffer *text, const char *encoding)
{
    qb_buffer converted = {0};
    char *input = text->data;
    size_t input_size = text->size;
    size_t output_size = 2 * input_size;
    char *output = qb_buffer_reserve(&converted, output_size);
    iconv_t converter = iconv_open("UTF-8", encoding);
    if ((intptr_t)converter != -1) {
        if (output) {
            (void)iconv(converter, &input, &input_size, &output, &output_size);
            converted.size = (size_t)(output - converted.data);
        }
        iconv_close(converter);
    }
    if (input_size > 0)
        qb_buffer_add_text(&converted, "\xff");
    converted.failed |= text->failed;
    qb_buffer_free(text);
    *text = converted;
}

void qb_dynamic_decode_hex(qb_buffer *out, qb_span cell)
{
    static const char *const encodings[] = {"UTF-16le", "UTF-16be"};
    qb_span hex = qb_span_skip(cell, 1);
    const char *encoding = nullptr;
    for (size_t i = 0; i < QB_COUNT(encodings); i++)
        if (qb_span_starts_with(hex, encodings[i]))
            encoding = encodings[i];
    if (encoding)
        qb_span_split(&hex, ':');
    out->size = 0;
    qb_hex_decode(out, hex);
    if (encoding)
        convert_to_utf8(out, encoding);
}

void qb_dynamic_export(const qb_column *column, qb_span cell, qb_field *out, const char **stored_as,
                       qb_buffer *scratch)
{
    const int tag = cell.size > 0 ? cell.data[0] : 0;
    *stored_as = nullptr;
    if (tag == 0) {
        export_as(QB_TEXT, cell, out, scratch);
    } else if (tag == 'x') {
        export_as(QB_HEX, cell, out, scratch);
        *stored_as = column->kind == QB_BINARY ? nullptr : "blob";
    } else if (tag == 'h') {
        qb_dynamic_decode_hex(scratch, cell);
        *out = (qb_field){.type = QB_FIELD_STRING, .text = qb_buffer_get_span(scratch)};
        *stored_as = column->kind == QB_TEXT || column->kind == QB_ANY ? nullptr : "text";
    } else if (tag == 't') {
        const bool matches_kind = is_text_of_declared_kind(column, qb_span_skip(cell, 1));
        export_as(matches_kind ? column->kind : QB_TEXT, qb_span_skip(cell, 1), out, scratch);
        *stored_as = matches_kind ? nullptr : "text";
    } else {
        *stored_as =
            export_number(column, qb_span_skip(cell, tag == 'r'), tag == 'r', out, scratch);
    }
}

const char *qb_cell_export(const qb_column *column, qb_span cell, qb_field *out, qb_buffer *scratch)
{
    const char *stored_as = nullptr;
    if (column->is_dynamic) {
        qb_dynamic_export(column, cell, out, &stored_as, scratch);
    } else if (column->kind == QB_JSON && !column->validates_json && cell.data &&
               !qb_json_is_valid(cell)) {
        /* MariaDB's json_valid() accepts some invalid JSON, and can be disabled. */
        *out = (qb_field){.type = QB_FIELD_STRING, .text = cell};
        stored_as = "text";
    } else {
        qb_value_export(column, cell, out, scratch);
    }
    return stored_as;
}

bool qb_is_stored_time(const qb_column *column, qb_span text)
{
    return is_temporal(column->kind) && is_text_of_declared_kind(column, text);
}

bool qb_has_time_pattern(qb_span text, const char *pattern)
{
    if (text.size != strlen(pattern))
        return false;
    for (size_t i = 0; i < text.size; i++)
        if (pattern[i] == '9' ? (unsigned)(text.data[i] - '0') > 9 : text.data[i] != pattern[i])
            return false;
    return true;
}

qb_span qb_get_stored_time_text(const qb_column *column, qb_span cell)
{
    if (!is_temporal(column->kind) || !qb_span_starts_with(cell, "t"))
        return (qb_span){nullptr, 0};
    const qb_span text = qb_span_skip(cell, 1);
    const bool is_default =
        qb_has_time_pattern(text, "9999-99-99") ||
        qb_has_time_pattern(text, "9999-99-99 99:99:99") ||
        (qb_has_time_pattern(text, QB_MICROSECOND_PATTERN) && text.data[text.size - 1] != '0');
    return is_default ? (qb_span){nullptr, 0} : text;
}

bool qb_preserves_stored_text(const qb_column *column, const qb_value *value)
{
    if (!value->stored_text.data || !column->is_dynamic ||
        !qb_is_stored_time(column, value->stored_text))
        return false;
    /* The body may have been edited since the header was written. */
    qb_buffer scratch = {0};
    qb_field exported;
    const bool is_zoned = qb_span_contains(value->field->text, 'Z');
    export_as(is_zoned ? QB_ZONED : QB_TIMESTAMP, value->stored_text, &exported, &scratch);
    const bool is_same = qb_span_equal(exported.text, value->field->text);
    qb_buffer_free(&scratch);
    return is_same;
}

/* Sets @p tag for a value that looks like a number. Returns nullptr or an error text. */
static const char *tag_number(qb_converter *converter, const char **tag)
{
    const qb_kind kind = converter->column->kind;
    const qb_span text = converter->text;
    int64_t integer = 0;
    qb_number number;
    *tag = "r";
    if (qb_column_has_no_affinity(converter->column) && qb_span_equal_text(text, "-0"))
        return nullptr;
    const bool has_plus = qb_span_starts_with(text, "+") && !qb_span_starts_with(text, "+-");
    const qb_span digits = qb_span_skip(text, has_plus ? 1 : 0);
    if (kind != QB_DOUBLE && qb_span_to_int(digits, &integer)) {
        *tag = "";
        if (has_plus)
            converter->text = qb_arena_copy(converter->arena, digits);
        return nullptr;
    }
    if (kind == QB_INTEGER)
        return "is not a whole number in range";
    if (!qb_number_parse(&number, qb_span_trim(text))) {
        if (qb_span_equal_fold(text, qb_span_from_text("NaN")))
            *tag = "t"; /* As a real, NaN would become NULL. */
        return nullptr;
    }
    if (!isfinite(qb_double_parse(text)))
        return "is out of the column's range";
    return kind == QB_DOUBLE || qb_may_round(converter) || qb_number_fits_float(&number, false)
               ? nullptr
               : "has more digits than the column keeps";
}

/* Returns the kind that preserves the type of @p value, as far as the affinity of @p column
 * allows. */
static qb_kind choose_kind(const qb_column *column, const qb_value *value)
{
    if (value->type == QB_FROM_BINARY)
        return QB_BINARY;
    if (column->has_text_affinity)
        return QB_TEXT;
    if (value->type == QB_FROM_NUMBER || value->field->type == QB_FIELD_NUMBER)
        return column->kind == QB_DOUBLE ? QB_DOUBLE : QB_DECIMAL;
    return value->type == QB_FROM_BOOLEAN ? QB_BOOLEAN : QB_TEXT;
}

const char *qb_convert_dynamic(qb_converter *converter, const qb_column *column,
                               const qb_value *value, const char **tag)
{
    qb_column *effective = &converter->dynamic_column;
    qb_number number;
    const bool is_epoch = column->accepts_epoch && value->type == QB_FROM_NUMBER;
    if ((value->has_undeclared_type && !is_epoch) || column->kind == QB_ANY) {
        *effective = *column;
        effective->kind = choose_kind(column, value);
        effective->width = 0;
        column = effective;
    }
    const char *error_text = qb_convert_value(converter, column, value);
    *tag = column->kind == QB_BINARY ? "b" : "t";
    if (!error_text && qb_preserves_stored_text(column, value))
        converter->text = value->stored_text;
    if (error_text || column->kind == QB_BINARY || column->has_text_affinity)
        return error_text;
    if (is_numeric(column->kind))
        return tag_number(converter, tag);
    if (!column->is_approximate || !qb_number_parse(&number, qb_span_trim(converter->text)))
        return nullptr;
    return column->kind == QB_JSON ? tag_number(converter, tag)
                                   : "is text that the column would turn into a number";
}
