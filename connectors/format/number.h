/* Decimal numbers, handled as text. */
#ifndef QB_FORMAT_NUMBER_H
#define QB_FORMAT_NUMBER_H

#include "base/buffer.h"

typedef struct qb_number {
    bool is_negative;
    qb_span integer_part; /* Without leading zeros, so possibly empty. */
    qb_span fraction;     /* The digits after the point. */
    qb_span exponent;     /* Includes the "e". */
} qb_number;

/** Removes the decimal digits that start @p remaining, and returns them. */
qb_span qb_consume_digits(qb_span *remaining);

/** Reads JSON's numbers, and also the "+1", "007", ".5" and "5." that databases print. */
bool qb_number_parse(qb_number *out, qb_span text);

/** Returns the decimal places that @p number needs: 1 for 1.50, -2 for 300, and INT64_MIN for
 * zero. */
int64_t qb_number_get_scale(const qb_number *number);

/** Whether two numbers have the same value, in whatever notation. */
bool qb_number_equal(const qb_number *left, const qb_number *right);

/** Appends text that is equal for two numbers exactly if qb_number_equal() is true. */
void qb_number_add_canonical(qb_buffer *out, const qb_number *number);

/** Appends @p number as JSON, with its digits unchanged. */
void qb_number_add(qb_buffer *out, const qb_number *number);

/** Appends the shortest text that parses to the same double, or with @p is_single the same
 * float. */
void qb_number_add_shortest(qb_buffer *out, const qb_number *number, bool is_single);

/** Whether the float nearest to @p text is an integer that a 64-bit column could hold, and is so
 * large that the float's shortest text may be another integer. If so, sets @p out to the float. */
bool qb_is_large_float_integer(qb_span text, bool is_single, double *out);

/** Like qb_number_add_shortest(), for @p value, which must be finite. */
void qb_double_add(qb_buffer *out, double value, bool is_single);

/** Returns the double nearest to @p text, which is a number, "Inf" or "NaN". Ignores the locale. */
double qb_double_parse(qb_span text);

/** Whether @p number round-trips through a double, or with @p is_single through a float. */
bool qb_number_fits_float(const qb_number *number, bool is_single);

/** Appends @p number rounded half away from zero to @p scale decimal places. @p scale may be
 * negative, and must be less than the decimal places of @p number. */
void qb_number_add_rounded(qb_buffer *out, const qb_number *number, int64_t scale);

/** Parses an integer from 0 to UINT64_MAX in any notation, such as 1.0 or 1e3. */
bool qb_number_to_unsigned(qb_span text, uint64_t *out);

/** Returns the maximum number of significant decimal places after any point in @p text. */
int64_t qb_count_decimal_places(qb_span text);

/** Appends an integer without an exponent. Returns false if @p number has a fraction or over 100
 * digits. */
bool qb_number_add_integer(qb_buffer *out, const qb_number *number);

/** Whether the nearest double, or with @p is_single the nearest float, is accurate to the last
 * digit of @p number. */
bool qb_number_is_float_accurate(const qb_number *number, qb_span text, bool is_single);

#endif
