/* Dates, times and intervals. A database would also accept "now", drop a date or a zone, and round
 * or truncate a fraction of a second. */
#include "format/fit.h"

#include <inttypes.h>
#include <time.h>

#include "format/datetime.h"
#include "format/number.h"

#define TOO_PRECISE "has a finer fraction of a second than the column keeps"

enum {
    MAX_SCALE = 9,
    MAX_HOUR_DIGITS = 4,
    MILLISECOND_TICKS = 18000 /* SQL Server's datetime counts 300ths of a second. */
};

/* Rounds @p fraction to @p scale digits, in @p digits. Returns true if the rounding carries into
 * the seconds. */
static bool round_fraction(qb_span *fraction, int64_t scale, char digits[MAX_SCALE])
{
    const size_t digit_count = qb_min((size_t)scale, MAX_SCALE);
    bool carries = fraction->data[digit_count] >= '5';
    for (size_t i = digit_count; i-- > 0;) {
        digits[i] = (char)(fraction->data[i] + (carries ? 1 : 0));
        carries = digits[i] > '9';
        if (carries)
            digits[i] = '0';
    }
    *fraction = (qb_span){digits, digit_count};
    return carries;
}

static bool consume_field(qb_span *remaining, size_t max_digits, int64_t max_value, int64_t *out)
{
    const qb_span digits = qb_consume_digits(remaining);
    return digits.size <= max_digits && qb_span_to_int(digits, out) && *out <= max_value;
}

/* Accepts [-]H:M[:S[.F]]. If `is_zoned_time` is set, also any suffix that starts with a sign or
 * "Z". */
const char *qb_fit_time_of_day(qb_converter *converter)
{
    const qb_column *column = converter->column;
    qb_span remaining = converter->text;
    qb_span fraction = {"", 0};
    char digits[MAX_SCALE];
    int64_t hours = 0;
    int64_t minutes = 0;
    int64_t seconds = 0;
    const bool is_negative = qb_consume_prefix(&remaining, "-");
    bool is_valid = consume_field(&remaining, MAX_HOUR_DIGITS, INT64_MAX, &hours) &&
                    qb_consume_prefix(&remaining, ":") &&
                    consume_field(&remaining, 2, 59, &minutes);
    if (is_valid && qb_consume_prefix(&remaining, ":")) {
        is_valid = consume_field(&remaining, 2, 59, &seconds);
        if (qb_consume_prefix(&remaining, "."))
            fraction = qb_consume_digits(&remaining);
    }
    if (!is_valid ||
        (remaining.size > 0 &&
         !(column->is_zoned_time && qb_span_contains(qb_span_from_text("+-Z"), remaining.data[0]))))
        return "is not a time of day";
    while (fraction.size > 0 && fraction.data[fraction.size - 1] == '0')
        fraction.size--;
    seconds += 3600 * hours + 60 * minutes;
    if ((int64_t)fraction.size > column->scale) {
        if (!qb_may_round(converter))
            return TOO_PRECISE;
        seconds += round_fraction(&fraction, column->scale, digits) ? 1 : 0;
    }
    qb_buffer *out = &converter->adjusted;
    qb_buffer_printf(out, "%s%02" PRId64 ":%02" PRId64 ":%02" PRId64 "%s", is_negative ? "-" : "",
                     seconds / 3600, seconds / 60 % 60, seconds % 60, fraction.size > 0 ? "." : "");
    qb_buffer_add_span(out, fraction);
    qb_buffer_add_span(out, remaining);
    if (column->is_zoned_time && remaining.size == 0)
        qb_buffer_add_text(out, "+00");
    return qb_use_adjusted(converter);
}

/* SQL Server shows the ticks of its datetime as milliseconds that end in 0, 3 or 7. */
static bool is_on_tick(const qb_datetime *timestamp, int ticks_per_minute)
{
    if (ticks_per_minute == MILLISECOND_TICKS)
        return timestamp->fraction.size < 3 ||
               strchr("037", timestamp->fraction.data[2]) != nullptr;
    return ticks_per_minute == 0 || timestamp->second == 0;
}

bool qb_convert_epoch(qb_converter *converter)
{
    const int digit_count = converter->column->epoch_digits;
    int64_t ticks = 0;
    int64_t ticks_per_second = 1;
    struct tm utc;
    for (int i = 0; i < digit_count; i++)
        ticks_per_second *= 10;
    if (!qb_span_to_int(converter->text, &ticks))
        return false;
    const int64_t remainder = ticks % ticks_per_second;
    const time_t seconds = ticks / ticks_per_second - (remainder < 0 ? 1 : 0);
    /* A later year is the result of a wrong unit. */
    if (!gmtime_r(&seconds, &utc) || utc.tm_year < 1 - 1900 || utc.tm_year > 9999 - 1900)
        return false;
    qb_buffer_printf(&converter->decoded, "%04d-%02d-%02dT%02d:%02d:%02d.%0*" PRId64 "Z",
                     utc.tm_year + 1900, utc.tm_mon + 1, utc.tm_mday, utc.tm_hour, utc.tm_min,
                     utc.tm_sec, digit_count, remainder + (remainder < 0 ? ticks_per_second : 0));
    converter->text = qb_buffer_get_span(&converter->decoded);
    return true;
}

const char *qb_fit_timestamp(qb_converter *converter)
{
    const qb_column *column = converter->column;
    const qb_span text = converter->text;
    const bool allows_rounding = qb_may_round(converter);
    char digits[MAX_SCALE];
    qb_datetime timestamp;
    if (text.size == 0 || qb_datetime_parse(&timestamp, text) != text.size) {
        const bool is_infinite = qb_span_equal_fold(text, qb_span_from_text("infinity")) ||
                                 qb_span_equal_fold(text, qb_span_from_text("-infinity"));
        if (!is_infinite)
            return "is not an ISO 8601 date or time";
        return column->is_finite ? "is not a finite date or time" : nullptr;
    }
    /* .NET writes a date as the start of that day in the sender's time zone. */
    if (column->kind == QB_DATE && timestamp.is_local_midnight)
        (void)qb_datetime_parse(&timestamp, (qb_span){text.data, timestamp.date_size});
    if (column->is_finite && (timestamp.year < 0 || timestamp.year > 9999))
        return "is outside the column's range of years";
    /* Only PostgreSQL has a `utc_suffix`. It refuses MariaDB's zero dates. */
    if (column->utc_suffix && (timestamp.month == 0 || timestamp.day == 0))
        return "is not a date of the calendar";
    timestamp.has_time = column->kind != QB_DATE;
    if (!timestamp.has_time) {
        if (!allows_rounding &&
            (timestamp.hour || timestamp.minute || timestamp.second || timestamp.fraction.size))
            return "has a time of day, which the column would drop";
        timestamp.fraction.size = 0;
    }
    if ((int64_t)timestamp.fraction.size > column->scale) {
        if (!allows_rounding)
            return TOO_PRECISE;
        if (round_fraction(&timestamp.fraction, column->scale, digits) &&
            !qb_datetime_add_second(&timestamp))
            return "is not a date of the calendar";
    }
    if (!allows_rounding && !is_on_tick(&timestamp, column->ticks_per_minute))
        return "is more precise than the column's clock tick";
    if (!allows_rounding && timestamp.second == 60 && !column->is_dynamic)
        return "is a leap second, which the column cannot hold";
    qb_datetime_format_sql(&converter->adjusted, &timestamp,
                           column->kind == QB_ZONED && column->utc_suffix ? column->utc_suffix
                                                                          : "");
    return qb_use_adjusted(converter);
}

/* Whether the ISO 8601 duration @p text has only integer amounts of @p units, in which "m" is
 * minutes. */
static bool has_only_units(qb_span text, const char *units)
{
    bool is_after_t = false;
    bool is_zero = true;
    for (size_t i = 1; i < text.size; i++) {
        const char letter = (char)(is_after_t && text.data[i] == 'M' ? 'm' : text.data[i]);
        if (letter == '-' || (letter >= '0' && letter <= '9'))
            is_zero &= letter == '-' || letter == '0';
        else if (letter == '.' || (!is_zero && !strchr(units, letter)))
            return false;
        else
            is_zero = true;
        is_after_t |= letter == 'T';
    }
    return qb_span_starts_with(text, "P") && is_zero;
}

/* PostgreSQL rounds a fraction of a year to months, and a number with an exponent to its scale. */
static bool has_inexact_number(qb_span text)
{
    while (text.data && text.size > 0) {
        const bool is_fraction = qb_consume_prefix(&text, ".");
        if (qb_consume_digits(&text).size == 0) {
            text = qb_span_skip(text, is_fraction ? 0 : 1);
            continue;
        }
        const qb_span unit = qb_span_trim(text);
        if (qb_span_starts_with(unit, "e-") || qb_span_starts_with(unit, "E-") ||
            (is_fraction && (qb_span_starts_with(unit, "Y") || qb_span_starts_with(unit, "y"))))
            return true;
    }
    return false;
}

const char *qb_fit_interval(qb_converter *converter)
{
    const qb_column *column = converter->column;
    const qb_source_type type = converter->value->type;
    if (type == QB_FROM_NUMBER && converter->value->is_declared)
        return "is a number, which has no unit of time";
    if (memmem(converter->text.data, converter->text.size, "::", 2))
        return "is not an interval"; /* The server would read the IPv6 address ::1 as a second. */
    if (qb_may_round(converter))
        return nullptr;
    if (column->units && !has_only_units(converter->text, column->units))
        return "is not an ISO 8601 duration in the units that the column keeps";
    if (qb_count_decimal_places(converter->text) > column->scale)
        return "has more decimal places than the column keeps";
    return has_inexact_number(converter->text) ? "has a fraction that the column would round"
                                               : nullptr;
}
