/* Parses counts, sizes and durations in options. Each function returns false unless all of @p text
 * is valid. */
#ifndef QB_BASE_UNITS_H
#define QB_BASE_UNITS_H

#include "base/span.h"

#define QB_TIME_EXAMPLES "a time such as 250ms, 2s, 5m, 1h or 7d"

bool qb_parse_count(const char *text, int64_t *out);
/** Such as 4096, 64K or 1.5G. */
bool qb_parse_size(const char *text, int64_t *bytes);
/** A bare number is in seconds. */
bool qb_parse_duration(const char *text, int64_t *milliseconds);

/** Such as yes, off, True or 0. */
bool qb_parse_flag(const char *text, bool *out);

#endif
