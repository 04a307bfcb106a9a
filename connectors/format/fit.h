/* The second step of a conversion: checks that a column holds a value exactly. Databases round, pad
 * or reinterpret many values without an error. Each function reads `converter->text`, writes any
 * change to `converter->adjusted`, and returns nullptr or an error text, as qb_convert_value()
 * does. */
#ifndef QB_FORMAT_FIT_H
#define QB_FORMAT_FIT_H

#include "format/converter.h"

#define QB_DUPLICATE_KEY "has a duplicate key, of which the column would drop one value"

/* fit.c */

const char *qb_fit_value(qb_converter *converter);

/** Whether @p text matches @p label, an ENUM or SET label as reported by the catalog. */
bool qb_matches_label(qb_span text, qb_span label);

/** Whether @p text has only the digits 0 and 1. */
bool qb_is_bit_string(qb_span text);

static inline const char *qb_use_adjusted(qb_converter *converter)
{
    converter->text = qb_buffer_get_span(&converter->adjusted);
    return nullptr;
}

static inline bool qb_may_round(const qb_converter *converter)
{
    return converter->allows_rounding && !converter->column->selects_row;
}

/** Removes @p prefix from the start of @p remaining. Returns false if @p prefix is absent. */
static inline bool qb_consume_prefix(qb_span *remaining, const char *prefix)
{
    if (!qb_span_starts_with(*remaining, prefix))
        return false;
    *remaining = qb_span_skip(*remaining, strlen(prefix));
    return true;
}

/* fit_lossy.c */

const char *qb_fit_lossy_type(qb_converter *converter);
const char *qb_fit_unsigned(qb_converter *converter, uint64_t max_value);

/* fit_time.c */

const char *qb_fit_time_of_day(qb_converter *converter);
const char *qb_fit_timestamp(qb_converter *converter);
const char *qb_fit_interval(qb_converter *converter);

/* dynamic.c */

#define QB_MICROSECOND_PATTERN "9999-99-99 99:99:99.999999"

/** Whether @p text equals @p pattern, in which a 9 stands for any digit. */
bool qb_has_time_pattern(qb_span text, const char *pattern);

/* literal.c */

/** Fits each element of an array, a range or a record to its member type. */
const char *qb_fit_elements(qb_converter *converter);

/** A first-step conversion: writes a JSON array as a literal of the column's array type. */
const char *qb_convert_json_to_literal(qb_converter *converter);

/* replica_key.c */

/** Runs after both steps. Fails if another number could convert to the same floating-point key. */
const char *qb_check_float_key(const qb_converter *converter);

/** Replaces `converter->text`, if that is an integer, with the ISO 8601 time for `accepts_epoch`.
 */
bool qb_convert_epoch(qb_converter *converter);

/** Fails if a replica would store text as a number that has another spelling. */
const char *qb_check_replica_number(const qb_converter *converter);

/** Runs after qb_check_float_key(). Fails if another source value could convert to the same key. */
const char *qb_check_replica_key(const qb_converter *converter);

#endif
