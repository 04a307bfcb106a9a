#include "base/units.h"

#include <stdckdint.h>
#include <strings.h>

typedef struct unit {
    const char *name;
    int64_t size;
} unit;

/* Parses a number such as 1.5 and its unit, as an integer count of the smallest unit. */
static bool parse_with_unit(const char *text, const unit *units, int64_t *out)
{
    const size_t digits = strspn(text, "0123456789.");
    int64_t mantissa = 0;
    int64_t scale = 1;
    qb_span fraction = {text, digits};
    const qb_span integer_part = qb_span_split(&fraction, '.');
    if (digits > 18 || integer_part.size + fraction.size == 0 || qb_span_contains(fraction, '.'))
        return false;
    for (size_t i = 0; i < digits; i++)
        mantissa = text[i] == '.' ? mantissa : mantissa * 10 + (text[i] - '0');
    for (size_t i = 0; i < fraction.size; i++)
        scale *= 10;
    for (; units->name; units++) {
        if (strcasecmp(text + digits, units->name) != 0)
            continue;
        if (ckd_mul(out, mantissa, units->size) || *out % scale != 0)
            return false;
        *out /= scale;
        return true;
    }
    return false;
}

bool qb_parse_count(const char *text, int64_t *out)
{
    static const unit counts[] = {{"", 1}, {0}};
    return parse_with_unit(text, counts, out);
}

bool qb_parse_size(const char *text, int64_t *bytes)
{
    static const unit sizes[] = {
        {"", 1},          {"K", 1 << 10},   {"M", 1 << 20},   {"G", 1 << 30},
        {"KiB", 1 << 10}, {"MiB", 1 << 20}, {"GiB", 1 << 30}, {0}};
    return parse_with_unit(text, sizes, bytes);
}

bool qb_parse_duration(const char *text, int64_t *milliseconds)
{
    static const unit times[] = {{"", 1000},     {"ms", 1},       {"s", 1000}, {"m", 60000},
                                 {"h", 3600000}, {"d", 86400000}, {0}};
    return parse_with_unit(text, times, milliseconds) && *milliseconds < INT64_MAX / 4;
}

bool qb_parse_flag(const char *text, bool *out)
{
    static const char *const literals[] = {"no", "yes", "false", "true", "off", "on", "0", "1"};
    for (size_t i = 0; i < sizeof literals / sizeof *literals; i++) {
        if (strcasecmp(text, literals[i]) == 0) {
            *out = i % 2 == 1;
            return true;
        }
    }
    return false;
}
