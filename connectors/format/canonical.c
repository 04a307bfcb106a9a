#include "format/canonical.h"

#include <math.h>

#include "format/datetime.h"
#include "format/fit.h"
#include "format/json.h"
#include "format/number.h"

/* The first byte of a canonical form. */
enum : char {
    CLASS_NULL = '0',
    CLASS_TEXT = 't',
    CLASS_BYTES = 'b',
    CLASS_NUMBER = 'n',
    CLASS_FLOAT = 'f',
    CLASS_TIME = 'd',
    CLASS_JSON = 'j'
};

static void add_verbatim(qb_buffer *out, char class, qb_span bytes)
{
    qb_buffer_add_char(out, class);
    qb_buffer_add_span(out, bytes);
}

/* Appends @p text in lower case, without the bytes of @p ignored. */
static void add_folded(qb_buffer *out, qb_span text, const char *ignored)
{
    qb_buffer_add_char(out, CLASS_TEXT);
    for (size_t i = 0; i < text.size; i++) {
        const char byte = text.data[i];
        if (!qb_span_contains(qb_span_from_text(ignored), byte))
            qb_buffer_add_char(out, (char)(byte >= 'A' && byte <= 'Z' ? byte - 'A' + 'a' : byte));
    }
}

/* For NaN and the infinities, which have several spellings. */
static void add_non_finite(qb_buffer *out, qb_span text)
{
    if (qb_span_equal_fold(text, qb_span_from_text("inf")))
        text = qb_span_from_text("infinity");
    else if (qb_span_equal_fold(text, qb_span_from_text("-inf")))
        text = qb_span_from_text("-infinity");
    add_folded(out, text, "");
}

static void add_number(qb_buffer *out, qb_span text)
{
    qb_number number;
    if (!qb_number_parse(&number, text)) {
        add_non_finite(out, text);
        return;
    }
    qb_buffer_add_char(out, CLASS_NUMBER);
    qb_number_add_canonical(out, &number);
}

static void add_double(qb_buffer *out, double value)
{
    if (isnan(value))
        value = NAN;
    else if (value == 0)
        value = 0; /* Not every database stores a negative zero. */
    add_verbatim(out, CLASS_FLOAT, (qb_span){(const char *)&value, sizeof value});
}

static void add_float(qb_buffer *out, const qb_column *column, qb_span cell, qb_buffer *scratch)
{
    qb_field field = {.text = cell};
    if (column->rounds_fraction)
        qb_value_export(column, cell, &field, scratch);
    const double value = qb_double_parse(field.text);
    const bool is_single = column->kind == QB_SINGLE || column->is_single_precision;
    add_double(out, is_single ? (double)(float)value : value);
}

static void add_boolean(qb_buffer *out, const qb_column *column, qb_span cell, qb_buffer *scratch)
{
    qb_field field;
    qb_value_export(column, cell, &field, scratch);
    if (field.type == QB_FIELD_BOOLEAN)
        field.text = qb_span_from_text(qb_span_equal_text(field.text, "true") ? "1" : "0");
    add_number(out, field.text);
}

static void add_timestamp(qb_buffer *out, qb_span cell)
{
    qb_datetime datetime;
    if (cell.size == 0 || qb_datetime_parse(&datetime, cell) != cell.size) {
        add_non_finite(out, cell);
        return;
    }
    if (datetime.hour == 24 && datetime.minute == 0 && datetime.second == 0) {
        qb_datetime next_day = datetime;
        next_day.hour = 23;
        next_day.minute = next_day.second = 59;
        if (qb_datetime_add_second(&next_day))
            datetime = next_day;
    }
    qb_buffer_add_char(out, CLASS_TIME);
    qb_datetime_format_sql(out, &datetime, "");
}

static void add_json(qb_buffer *out, qb_span json)
{
    const size_t start = out->size;
    qb_buffer_add_char(out, CLASS_JSON);
    if (qb_json_add_canonical(out, json))
        return;
    out->size = start;
    add_verbatim(out, CLASS_TEXT, json);
}

static int compare_spans(const void *left, const void *right)
{
    return qb_span_compare(*(const qb_span *)left, *(const qb_span *)right);
}

static void add_set(qb_buffer *out, qb_span text)
{
    qb_span_vector members = {0};
    while (text.data && text.size > 0)
        QB_VECTOR_ADD(&members, qb_span_split(&text, ','));
    if (members.count > 1)
        qsort(members.items, members.count, sizeof *members.items, compare_spans);
    qb_buffer_add_char(out, CLASS_TEXT);
    for (size_t i = 0; i < members.count; i++)
        if (i == 0 || !qb_span_equal(members.items[i - 1], members.items[i]))
            add_verbatim(out, ',', members.items[i]);
    out->failed |= members.failed;
    QB_VECTOR_FREE(&members);
}

static void add_text(qb_buffer *out, const qb_column *column, qb_span text)
{
    while (column->is_padded && text.size > 0 && text.data[text.size - 1] == ' ')
        text.size--;
    if (column->is_set)
        add_set(out, text);
    else if (column->is_uuid)
        add_folded(out, text, "-{}");
    else
        add_verbatim(out, CLASS_TEXT, text);
}

/* SQLite stores an integral real as an integer, or the reverse, depending on the affinity. */
static void add_dynamic_real(qb_buffer *out, qb_span text, qb_buffer *scratch)
{
    const double value = qb_double_parse(text);
    if (value != trunc(value) || value < -0x1p63 || value >= 0x1p63) {
        add_double(out, value);
        return;
    }
    scratch->size = 0;
    qb_buffer_add_int(scratch, (int64_t)value);
    add_number(out, qb_buffer_get_span(scratch));
}

/* In a key, each notation of a value is another row. */
static void add_dynamic_text(qb_buffer *out, const qb_column *column, qb_span text)
{
    const bool is_parsed = !column->selects_row;
    if (is_parsed && column->kind == QB_JSON)
        add_json(out, text);
    else if (is_parsed && qb_is_stored_time(column, text))
        add_timestamp(out, text);
    else
        add_verbatim(out, CLASS_TEXT, text);
}

static void add_dynamic(qb_buffer *out, const qb_column *column, qb_span cell, qb_buffer *scratch)
{
    const char tag = (char)(cell.size > 0 ? cell.data[0] : 0);
    switch (tag) {
    case 't':
        add_dynamic_text(out, column, qb_span_skip(cell, 1));
        return;
    case 'b':
        add_verbatim(out, CLASS_BYTES, qb_span_skip(cell, 1));
        return;
    case 'h':
    case 'x':
        qb_dynamic_decode_hex(scratch, cell);
        add_verbatim(out, tag == 'h' ? CLASS_TEXT : CLASS_BYTES, qb_buffer_get_span(scratch));
        return;
    case 'r':
        add_dynamic_real(out, qb_span_skip(cell, 1), scratch);
        return;
    default:
        add_number(out, cell);
    }
}

static void add_static(qb_buffer *out, const qb_column *column, qb_span cell, qb_buffer *scratch)
{
    qb_field field;
    switch (column->kind) {
    case QB_INTEGER:
    case QB_DECIMAL:
        add_number(out, cell);
        return;
    case QB_FLOAT:
    case QB_DOUBLE:
    case QB_SINGLE:
        add_float(out, column, cell, scratch);
        return;
    case QB_BOOLEAN:
        add_boolean(out, column, cell, scratch);
        return;
    case QB_DATE:
    case QB_TIMESTAMP:
    case QB_ZONED:
        add_timestamp(out, cell);
        return;
    case QB_JSON:
        add_json(out, cell);
        return;
    case QB_TIME:
    case QB_ZONED_LIST:
        qb_value_export(column, cell, &field, scratch);
        /* MariaDB's time has no negative zero. */
        add_verbatim(out, CLASS_TEXT,
                     qb_span_skip(field.text, qb_span_equal_text(field.text, "-00:00:00") ? 1 : 0));
        return;
    default:
        add_text(out, column, cell);
    }
}

void qb_canonical_add_cell(qb_buffer *out, const qb_column *column, qb_span cell,
                           qb_buffer *scratch)
{
    if (!cell.data)
        qb_buffer_add_char(out, CLASS_NULL);
    else if (column->is_dynamic)
        add_dynamic(out, column, cell, scratch);
    else
        add_static(out, column, cell, scratch);
    out->failed |= scratch->failed;
}

bool qb_compare_cells(const qb_column *column, qb_span left, qb_span right, bool *is_equal)
{
    qb_buffer forms = {0};
    qb_buffer scratch = {0};
    qb_canonical_add_cell(&forms, column, left, &scratch);
    const size_t left_size = forms.size;
    qb_canonical_add_cell(&forms, column, right, &scratch);
    const bool is_complete = !forms.failed;
    *is_equal = is_complete && qb_span_equal((qb_span){forms.data, left_size},
                                             qb_span_skip(qb_buffer_get_span(&forms), left_size));
    qb_buffer_free(&forms);
    qb_buffer_free(&scratch);
    return is_complete;
}
