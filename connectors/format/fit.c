#include "format/fit.h"

#include <float.h>
#include <math.h>

#include "base/utf8.h"
#include "format/binary.h"
#include "format/json.h"
#include "format/number.h"

#define TOO_LONG "is too long for the column"

bool qb_is_bit_string(qb_span text)
{
    for (size_t i = 0; i < text.size; i++)
        if (text.data[i] != '0' && text.data[i] != '1')
            return false;
    return true;
}

static bool is_one_of(qb_span text, const char *const *candidates)
{
    for (; *candidates; candidates++)
        if (qb_span_equal_fold(text, qb_span_from_text(*candidates)))
            return true;
    return false;
}

/* The catalog has "?" for each character of a label that is outside the Basic Multilingual Plane.
 */
bool qb_matches_label(qb_span text, qb_span label)
{
    size_t offset = 0;
    for (size_t i = 0; i < label.size; i++) {
        if (offset == text.size)
            return false;
        if (label.data[i] == text.data[offset])
            offset++;
        else if (label.data[i] == '?' &&
                 qb_utf8_get_char_length(text.data + offset, text.size - offset) == 4)
            offset += 4;
        else
            return false;
    }
    return offset == text.size;
}

static bool is_label(const qb_column *column, qb_span text)
{
    for (size_t i = 0; i < column->label_count; i++)
        if (qb_matches_label(text, column->labels[i]))
            return true;
    return false;
}

/* MariaDB would read a number as an index or a bit mask, and would ignore letter case. */
static const char *fit_labels(const qb_column *column, qb_span text)
{
    if (!column->is_set)
        return is_label(column, text) ? nullptr : "is not a label of the column's ENUM";
    for (qb_span remaining = text; text.size > 0 && remaining.data;)
        if (!is_label(column, qb_span_split(&remaining, ',')))
            return "has a member that is not a label of the column's SET";
    return nullptr;
}

static bool is_octal_escape(qb_span text)
{
    return text.size == 4 && text.data[0] == '\\' && (text.data[1] == '2' || text.data[1] == '3') &&
           (unsigned)(text.data[2] - '0') < 8 && (unsigned)(text.data[3] - '0') < 8;
}

static const char *fit_text(const qb_converter *self)
{
    const qb_column *column = self->column;
    const qb_span text = self->text;
    if (!column->accepts_nul && qb_span_contains(text, '\0'))
        return "holds a NUL character, which the column cannot";
    /* A database would silently truncate excess characters that are all spaces. */
    if (column->width > 0 && text.size > column->width &&
        (column->counts_bytes || qb_utf8_count_chars(text) > column->width))
        return TOO_LONG;
    if (column->is_one_byte && text.size > 1 && !is_octal_escape(text))
        return TOO_LONG;
    if (column->is_ascii_only && qb_utf8_count_chars(text) != text.size)
        return "is not ASCII, and the column's character set might mangle it";
    return column->labels ? fit_labels(column, text) : nullptr;
}

static const char *fit_literal(qb_converter *self)
{
    const qb_column *column = self->column;
    const char *error_text = fit_text(self);
    if (!error_text && column->lossy_type != QB_NOT_LOSSY)
        error_text = qb_fit_lossy_type(self);
    if (error_text)
        return error_text;
    if (column->member_count > 0)
        return qb_fit_elements(self);
    if (column->is_zoned_time)
        return qb_fit_time_of_day(self);
    if (column->is_interval)
        return qb_fit_interval(self);
    if (column->scale != QB_ANY_SCALE && !qb_may_round(self) &&
        qb_count_decimal_places(self->text) > column->scale)
        return "has more decimal places than the column keeps";
    return nullptr;
}

/* Whether @p number is what the column's export makes of the float @p stored. */
static bool is_exported_as(qb_converter *self, double stored, const qb_number *number)
{
    qb_buffer cell = {0};
    qb_buffer text = {0};
    qb_field field;
    qb_number exported;
    qb_double_add(&cell, stored, false);
    qb_value_export(self->column, qb_buffer_get_span(&cell), &field, &text);
    const bool is_same =
        qb_number_parse(&exported, field.text) && qb_number_equal(number, &exported);
    self->arena->failed |= cell.failed || text.failed;
    qb_buffer_free(&cell);
    qb_buffer_free(&text);
    return is_same;
}

static const char *fit_integer(qb_converter *self, const qb_number *number)
{
    if (!number->fraction.data && number->exponent.size == 0)
        return nullptr;
    /* An array of floats has their shortest text. */
    double nearest = 0;
    if (self->value->type == QB_FROM_LITERAL && self->value->is_declared &&
        number->exponent.size > 0 && !qb_may_round(self) &&
        qb_is_large_float_integer(self->text, true, &nearest))
        return "has a floating-point element whose text omits its last digits";
    if (qb_number_get_scale(number) > 0 && qb_may_round(self))
        qb_number_add_rounded(&self->adjusted, number, 0);
    else if (!qb_number_add_integer(&self->adjusted, number))
        return "is not a whole number in range";
    return qb_use_adjusted(self);
}

static const char *fit_float(qb_converter *self, const qb_number *number)
{
    const bool is_single = self->column->is_single_precision || self->column->kind == QB_SINGLE;
    /* A row's message has the exact value of a large integer, even with an exponent. */
    double stored = 0;
    const bool is_exact = self->value->type == QB_FROM_NUMBER && self->value->is_declared &&
                                  qb_is_large_float_integer(self->text, is_single, &stored)
                              ? is_exported_as(self, stored, number)
                              : qb_number_is_float_accurate(number, self->text, is_single);
    if (is_exact && self->column->kind != QB_SINGLE)
        return nullptr;
    const double nearest = qb_double_parse(self->text);
    if (!isfinite(is_single ? (double)(float)nearest : nearest))
        return "is out of the column's range";
    if (!is_exact && !qb_may_round(self))
        return "has more digits than the column keeps";
    if (!is_single || fabs(nearest) <= FLT_MAX)
        return nullptr;
    /* MariaDB parses a float as a double, and the shortest text of FLT_MAX exceeds FLT_MAX. */
    qb_double_add(&self->adjusted, (float)nearest, false);
    return qb_use_adjusted(self);
}

/* MariaDB rounds the distance from the floor, in binary. That can change a negative number, and
 * gives a double that may not be the nearest. The cell becomes that double, which a key must equal.
 */
static const char *fit_rounded_fraction(qb_converter *self, const qb_number *number)
{
    const bool is_single = self->column->kind == QB_SINGLE;
    const double value = qb_double_parse(self->text);
    const double factor = pow(10, (double)self->column->scale);
    const double stored = floor(value) + rint((value - floor(value)) * factor) / factor;
    const double nearest = is_single ? (double)(float)stored : stored;
    if (!qb_may_round(self) && !(isfinite(nearest) && is_exported_as(self, nearest, number)))
        return "has more digits than the column keeps";
    if (is_single || !isfinite(stored))
        return nullptr;
    self->adjusted.size = 0;
    qb_double_add(&self->adjusted, stored, false);
    return qb_use_adjusted(self);
}

/* Returns 0 for a number whose digits before the point are all zeros, whatever its exponent. */
static int64_t count_integer_digits(const qb_number *number)
{
    if (number->integer_part.size == 0 || number->exponent.size == 0)
        return (int64_t)number->integer_part.size;
    const double exponent = qb_double_parse(qb_span_skip(number->exponent, 1));
    return (int64_t)number->integer_part.size + (int64_t)fmax(INT32_MIN, fmin(INT32_MAX, exponent));
}

static const char *fit_number(qb_converter *self)
{
    static const char *const specials[] = {"NaN", "Infinity", "-Infinity", "Inf", "-Inf", nullptr};
    const qb_column *column = self->column;
    qb_number number;
    if (!qb_number_parse(&number, self->text)) {
        if (!is_one_of(self->text, specials))
            return "is not a number";
        return column->kind == QB_INTEGER || column->is_finite ? "is not a finite number" : nullptr;
    }
    if (column->is_unsigned && number.is_negative && qb_number_get_scale(&number) != INT64_MIN)
        return "is negative, and the column is unsigned";
    if (column->is_unsigned) {
        const char *error_text = fit_integer(self, &number);
        return error_text ? error_text : qb_fit_unsigned(self, UINT32_MAX);
    }
    if (column->kind == QB_INTEGER || column->kind == QB_BOOLEAN)
        return fit_integer(self, &number);
    if (column->max_integer_digits > 0 &&
        count_integer_digits(&number) > column->max_integer_digits)
        return "is out of the column's range";
    if (qb_number_get_scale(&number) > column->scale) {
        if (!qb_may_round(self))
            return "has more decimal places than the column keeps";
        qb_number_add_rounded(&self->adjusted, &number, column->scale);
        return qb_use_adjusted(self);
    }
    const char *error_text = column->kind == QB_DECIMAL ? nullptr : fit_float(self, &number);
    return error_text || !column->rounds_fraction ? error_text
                                                  : fit_rounded_fraction(self, &number);
}

static const char *fit_bit_field(qb_converter *self)
{
    const size_t width = self->column->width;
    uint64_t number = 0;
    const char *error_text = fit_number(self);
    if (!error_text &&
        (!qb_number_to_unsigned(self->text, &number) || (width < 64 && number >> width != 0)))
        return "has more bits than the column keeps";
    return error_text;
}

/* MariaDB would read 69 as 2069, and "0" as 2000. */
static const char *fit_year(qb_converter *self)
{
    uint64_t year = 0;
    if (!qb_number_to_unsigned(self->text, &year) || (year > 0 && year < 1000) || year > 9999)
        return "is not a year of four digits";
    qb_buffer_printf(&self->adjusted, "%04u", (unsigned)year);
    return qb_use_adjusted(self);
}

static const char *fit_boolean(qb_converter *self)
{
    static const char *const true_literals[] = {"true", "t", nullptr};
    static const char *const false_literals[] = {"false", "f", nullptr};
    uint64_t number = 0;
    if (is_one_of(self->text, true_literals))
        number = 1;
    else if (!is_one_of(self->text, false_literals) &&
             (!qb_number_to_unsigned(self->text, &number) || number > 1))
        return self->column->accepts_integers ? fit_number(self) : "is not true or false";
    self->text = qb_span_from_text(number == 1 ? "1" : "0");
    return nullptr;
}

static const char *fit_width(const qb_column *column, size_t size)
{
    if (column->width > 0 && size > column->width)
        return TOO_LONG;
    return column->has_fixed_width && size < column->width
               ? "is shorter than the column's fixed width"
               : nullptr;
}

static const char *fit_hex(qb_converter *self)
{
    qb_buffer_add_text(&self->adjusted, "\\x");
    qb_hex_encode(&self->adjusted, self->text);
    return qb_use_adjusted(self);
}

const char *qb_fit_value(qb_converter *converter)
{
    const qb_column *column = converter->column;
    switch (column->kind) {
    case QB_INTEGER:
        if (column->is_year)
            return fit_year(converter);
        return column->is_bit_field ? fit_bit_field(converter) : fit_number(converter);
    case QB_DECIMAL:
    case QB_FLOAT:
    case QB_DOUBLE:
    case QB_SINGLE:
        return fit_number(converter);
    case QB_BOOLEAN:
        return fit_boolean(converter);
    case QB_BINARY:
        return fit_width(column, converter->text.size);
    case QB_HEX:
        return fit_hex(converter);
    case QB_BITS:
        return qb_is_bit_string(converter->text) ? fit_width(column, converter->text.size)
                                                 : "is not a bit string";
    case QB_JSON:
        return column->merges_keys
                   ? qb_json_find_loss(converter->text,
                                       column->is_approximate && !qb_may_round(converter))
                   : nullptr;
    case QB_TIME:
        return qb_fit_time_of_day(converter);
    case QB_DATE:
    case QB_TIMESTAMP:
    case QB_ZONED:
        return qb_fit_timestamp(converter);
    case QB_LITERAL:
    case QB_ARRAY:
    case QB_ZONED_LIST:
        return fit_literal(converter);
    default:
        return fit_text(converter);
    }
}
