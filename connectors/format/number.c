#include "format/number.h"

#include <float.h>
#include <locale.h>
#include <math.h>
#include <pthread.h>
#include <stdckdint.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    MAX_EXPONENT_DIGITS = 9,
    MAX_INTEGER_DIGITS = 100
};

qb_span qb_consume_digits(qb_span *remaining)
{
    qb_span digits = {remaining->data, 0};
    while (digits.size < remaining->size && (unsigned)(digits.data[digits.size] - '0') <= 9)
        digits.size++;
    *remaining = qb_span_skip(*remaining, digits.size);
    return digits;
}

static bool consume_either_char(qb_span *remaining, char first, char second)
{
    const bool found =
        remaining->size > 0 && (remaining->data[0] == first || remaining->data[0] == second);
    *remaining = qb_span_skip(*remaining, found);
    return found;
}

bool qb_number_parse(qb_number *out, qb_span text)
{
    *out = (qb_number){.is_negative = qb_span_starts_with(text, "-")};
    consume_either_char(&text, '-', '+');
    out->integer_part = qb_consume_digits(&text);
    if (consume_either_char(&text, '.', '.'))
        out->fraction = qb_consume_digits(&text);
    if (out->integer_part.size + out->fraction.size == 0)
        return false;
    while (consume_either_char(&out->integer_part, '0', '0')) {
    }
    out->exponent = text;
    if (consume_either_char(&text, 'e', 'E')) {
        consume_either_char(&text, '-', '+');
        const size_t digits = qb_consume_digits(&text).size;
        if (digits == 0 || digits > MAX_EXPONENT_DIGITS)
            return false;
    }
    return text.size == 0;
}

static int64_t get_exponent(const qb_number *number)
{
    int64_t value = 0;
    qb_span text = number->exponent;
    if (consume_either_char(&text, 'e', 'E')) {
        consume_either_char(&text, '+', '+');
        qb_span_to_int(text, &value);
    }
    return value;
}

static char get_digit(const qb_number *number, size_t index)
{
    if (index < number->integer_part.size)
        return number->integer_part.data[index];
    index -= number->integer_part.size;
    return (char)(index < number->fraction.size ? number->fraction.data[index] : '0');
}

int64_t qb_number_get_scale(const qb_number *number)
{
    size_t digit_count = number->integer_part.size + number->fraction.size;
    while (digit_count > 0 && get_digit(number, digit_count - 1) == '0')
        digit_count--;
    if (digit_count == 0)
        return INT64_MIN;
    return (int64_t)digit_count - (int64_t)number->integer_part.size - get_exponent(number);
}

void qb_number_add(qb_buffer *out, const qb_number *number)
{
    if (number->is_negative)
        qb_buffer_add_char(out, '-');
    qb_buffer_add_span(out,
                       number->integer_part.size ? number->integer_part : qb_span_from_text("0"));
    if (number->fraction.size > 0) {
        qb_buffer_add_char(out, '.');
        qb_buffer_add_span(out, number->fraction);
    }
    qb_buffer_add_span(out, number->exponent);
}

void qb_number_add_canonical(qb_buffer *out, const qb_number *number)
{
    const int64_t decimal_places = qb_number_get_scale(number);
    if (decimal_places == INT64_MIN)
        return;
    const size_t digit_count =
        (size_t)(decimal_places + (int64_t)number->integer_part.size + get_exponent(number));
    size_t index = 0;
    while (get_digit(number, index) == '0')
        index++;
    if (number->is_negative)
        qb_buffer_add_char(out, '-');
    for (; index < digit_count; index++)
        qb_buffer_add_char(out, get_digit(number, index));
    if (decimal_places != 0) {
        qb_buffer_add_char(out, 'e');
        qb_buffer_add_int(out, -decimal_places);
    }
}

bool qb_number_add_integer(qb_buffer *out, const qb_number *number)
{
    const int64_t decimal_places = qb_number_get_scale(number);
    const int64_t digits = (int64_t)number->integer_part.size + get_exponent(number);
    if (decimal_places == INT64_MIN) {
        qb_buffer_add_char(out, '0');
        return true;
    }
    if (decimal_places > 0 || digits > MAX_INTEGER_DIGITS)
        return false;
    if (number->is_negative)
        qb_buffer_add_char(out, '-');
    for (size_t i = 0; i < (size_t)digits; i++)
        qb_buffer_add_char(out, get_digit(number, i));
    return true;
}

static locale_t c_locale;

static void create_c_locale(void)
{
    c_locale = newlocale(LC_ALL_MASK, "C", (locale_t)0);
}

/* Returns the previous locale, for the caller to restore. */
static locale_t use_c_locale(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, create_c_locale);
    return uselocale(c_locale);
}

double qb_double_parse(qb_span text)
{
    char stack_buffer[64];
    char *copy = text.size < sizeof stack_buffer ? stack_buffer : malloc(text.size + 1);
    if (!copy)
        return NAN;
    memcpy(copy, text.data, text.size);
    copy[text.size] = '\0';
    const locale_t previous_locale = use_c_locale();
    const double value = strtod(copy, nullptr);
    uselocale(previous_locale);
    if (copy != stack_buffer)
        free(copy);
    return value;
}

void qb_double_add(qb_buffer *out, double value, bool is_single)
{
    char text[32];
    const locale_t previous_locale = use_c_locale();
    if (is_single && fabs(value) <= FLT_MAX)
        value = (float)value;
    /* A subnormal has fewer significant digits. */
    const bool is_subnormal = fabs(value) < (is_single ? FLT_MIN : DBL_MIN);
    for (int digits = is_subnormal ? 1
                      : is_single  ? FLT_DIG
                                   : DBL_DIG;
         digits <= DBL_DECIMAL_DIG; digits++) {
        snprintf(text, sizeof text, "%.*g", digits, value);
        if (is_single ? strtof(text, nullptr) == (float)value : strtod(text, nullptr) == value)
            break;
    }
    uselocale(previous_locale);
    qb_buffer_add_text(out, text);
}

bool qb_is_large_float_integer(qb_span text, bool is_single, double *out)
{
    const double value = qb_double_parse(text);
    if (!(fabs(value) <= 0x1p64))
        return false;
    *out = is_single ? (double)(float)value : value;
    return fabs(*out) > (is_single ? 0x1p24 : 0x1p53);
}

static bool fits_digit_count(const qb_number *number, size_t digits)
{
    return number->integer_part.size + number->fraction.size <= digits &&
           number->exponent.size == 0;
}

void qb_number_add_shortest(qb_buffer *out, const qb_number *number, bool is_single)
{
    const size_t start = out->size;
    qb_number trimmed = *number;
    while (trimmed.fraction.size > 0 && trimmed.fraction.data[trimmed.fraction.size - 1] == '0')
        trimmed.fraction.size--;
    qb_number_add(out, &trimmed);
    if (fits_digit_count(&trimmed, is_single ? FLT_DIG : DBL_DIG) || out->failed)
        return;
    const double value = qb_double_parse(qb_span_skip(qb_buffer_get_span(out), start));
    if (isfinite(value)) {
        out->size = start;
        qb_double_add(out, value, is_single);
    }
}

/* Returns the digit whose weight is ten to the power of @p power. */
static char get_digit_at_power(const qb_number *number, int64_t power)
{
    const int64_t index = (int64_t)number->integer_part.size + get_exponent(number) - 1 - power;
    return (char)(index < 0 ? '0' : get_digit(number, (size_t)index));
}

void qb_number_add_rounded(qb_buffer *out, const qb_number *number, int64_t scale)
{
    const int64_t integer_digit_count = (int64_t)number->integer_part.size + get_exponent(number);
    const size_t start = out->size;
    const bool carries = get_digit_at_power(number, -scale - 1) >= '5';
    qb_buffer_add_text(out, number->is_negative ? "-0" : "0"); /* The 0 absorbs a final carry. */
    for (int64_t power = integer_digit_count > 1 ? integer_digit_count - 1 : 0;
         power >= 0 || power >= -scale; power--) {
        qb_buffer_add_text(out, power == -1 ? "." : "");
        qb_buffer_add_char(out, get_digit_at_power(number, power));
    }
    /* A negative scale zeroes that many integer digits. */
    int64_t cleared_count = scale < 0 ? -scale : 0;
    for (size_t i = out->size; !out->failed && i-- > start;) {
        if (out->data[i] == '.' || out->data[i] == '-')
            continue;
        if (cleared_count-- > 0 || (carries && out->data[i] == '9')) {
            out->data[i] = '0';
        } else {
            out->data[i] = (char)(out->data[i] + (carries ? 1 : 0));
            break;
        }
    }
}

bool qb_number_to_unsigned(qb_span text, uint64_t *out)
{
    qb_number number;
    *out = 0;
    if (!qb_number_parse(&number, text))
        return false;
    const int64_t decimal_places = qb_number_get_scale(&number);
    if (decimal_places == INT64_MIN)
        return true;
    if (decimal_places > 0 || number.is_negative)
        return false;
    for (int64_t power = (int64_t)number.integer_part.size + get_exponent(&number); power-- > 0;)
        if (ckd_mul(out, *out, 10) || ckd_add(out, *out, get_digit_at_power(&number, power) - '0'))
            return false;
    return true;
}

bool qb_number_equal(const qb_number *left, const qb_number *right)
{
    const int64_t decimal_places = qb_number_get_scale(left);
    if (decimal_places != qb_number_get_scale(right))
        return false;
    if (decimal_places == INT64_MIN)
        return true;
    const size_t digit_count = qb_max(left->integer_part.size + left->fraction.size,
                                      right->integer_part.size + right->fraction.size);
    for (int64_t power = -decimal_places; power < -decimal_places + (int64_t)digit_count; power++)
        if (get_digit_at_power(left, power) != get_digit_at_power(right, power))
            return false;
    return left->is_negative == right->is_negative;
}

int64_t qb_count_decimal_places(qb_span text)
{
    int64_t max_places = 0;
    for (qb_span_split(&text, '.'); text.data; qb_span_split(&text, '.')) {
        qb_span remaining = text;
        const qb_number number = {.fraction = qb_consume_digits(&remaining), .exponent = {"", 0}};
        const int64_t decimal_places = qb_number_get_scale(&number);
        max_places = decimal_places > max_places ? decimal_places : max_places;
    }
    return max_places;
}

/* Without an exponent, the trailing zeros of an integer are significant digits. */
static bool is_plain_integer(const qb_number *number)
{
    return number->exponent.size == 0 && qb_number_get_scale(number) <= 0;
}

/* Whether the float nearest to @p number, which is a plain integer, equals @p number. */
static bool is_float_integer(const qb_number *number, bool is_single)
{
    char digits[DBL_MAX_10_EXP + 2];
    if (number->integer_part.size >= sizeof digits)
        return false;
    const double nearest = qb_double_parse(number->integer_part);
    snprintf(digits, sizeof digits, "%.0f", is_single ? (double)(float)nearest : nearest);
    return qb_span_equal_text(number->integer_part, digits);
}

bool qb_number_fits_float(const qb_number *number, bool is_single)
{
    const int64_t decimal_places = qb_number_get_scale(number);
    if (fits_digit_count(number, is_single ? FLT_DIG : DBL_DIG) || decimal_places == INT64_MIN)
        return true;
    if (is_plain_integer(number))
        return is_float_integer(number, is_single);
    qb_buffer text = {0};
    qb_number round_tripped;
    qb_number_add_shortest(&text, number, is_single);
    const bool is_same = isfinite(qb_double_parse(qb_buffer_get_span(&text))) &&
                         qb_number_parse(&round_tripped, qb_buffer_get_span(&text)) &&
                         qb_number_equal(number, &round_tripped);
    qb_buffer_free(&text);
    return is_same;
}

bool qb_number_is_float_accurate(const qb_number *number, qb_span text, bool is_single)
{
    const int64_t decimal_places = qb_number_get_scale(number);
    char copy[400];
    char unit[32];
    if (fits_digit_count(number, is_single ? FLT_DIG : DBL_DIG) || decimal_places == INT64_MIN)
        return true;
    if (is_plain_integer(number))
        return is_float_integer(number, is_single);
    if (text.size >= sizeof copy)
        return false;
    snprintf(copy, sizeof copy, "%.*s", (int)text.size, text.data);
    snprintf(unit, sizeof unit, "1e%lld", (long long)-decimal_places);
    const locale_t previous_locale = use_c_locale();
    const long double input = strtold(copy, nullptr);
    const long double stored = is_single ? strtof(copy, nullptr) : strtod(copy, nullptr);
    const long double last_digit = strtold(unit, nullptr);
    uselocale(previous_locale);
    /* A long double cannot resolve a difference beyond 19 digits. */
    if (fabsl(input) >= last_digit * 1e19L)
        return false;
    const long double parse_error =
        fabsl(input) < last_digit * 1e17L ? fabsl(input) * LDBL_EPSILON : 0;
    /* Next to a power of two, the shortest text of a value is not always the nearest. */
    int exponent = 0;
    if (fabsl(frexpl(stored, &exponent)) == 0.5L)
        return fabsl(input - stored) < last_digit;
    return fabsl(input - stored) <= last_digit / 2 + parse_error;
}
