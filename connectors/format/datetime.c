#include "format/datetime.h"

#include <time.h>

static inline bool consume_literal(qb_span *remaining, const char *literal)
{
    const bool found = qb_span_starts_with(*remaining, literal);
    if (found)
        *remaining = qb_span_skip(*remaining, strlen(literal));
    return found;
}

static size_t count_digits(qb_span text)
{
    size_t count = 0;
    while (count < text.size && (unsigned)(text.data[count] - '0') <= 9)
        count++;
    return count;
}

/* Consumes @p prefix and two digits of at most @p max_value. Consumes nothing on failure. */
static inline bool consume_two_digits(qb_span *remaining, const char *prefix, int max_value,
                                      int *out)
{
    qb_span text = *remaining;
    if (!consume_literal(&text, prefix) ||
        count_digits((qb_span){text.data, qb_min(text.size, 2)}) < 2)
        return false;
    const int value = (text.data[0] - '0') * 10 + text.data[1] - '0';
    if (value > max_value)
        return false;
    *out = value;
    *remaining = qb_span_skip(text, 2);
    return true;
}

static bool consume_date(qb_span *remaining, qb_datetime *out)
{
    const bool is_negative = consume_literal(remaining, "-");
    if (!is_negative)
        consume_literal(remaining, "+");
    const size_t digits = count_digits(*remaining);
    if (digits < 4 || digits > 8 || !qb_span_to_int((qb_span){remaining->data, digits}, &out->year))
        return false;
    if (is_negative)
        out->year = -out->year;
    *remaining = qb_span_skip(*remaining, digits);
    return consume_two_digits(remaining, "-", 12, &out->month) &&
           consume_two_digits(remaining, "-", 31, &out->day);
}

static bool consume_time(qb_span *remaining, qb_datetime *out)
{
    qb_span text = *remaining;
    if (!(consume_literal(&text, "T") || consume_literal(&text, " ") ||
          consume_literal(&text, "t")) ||
        !consume_two_digits(&text, "", 24, &out->hour) ||
        !consume_two_digits(&text, ":", 59, &out->minute))
        return false;
    if (consume_two_digits(&text, ":", 60, &out->second) && consume_literal(&text, ".")) {
        out->fraction = (qb_span){text.data, count_digits(text)};
        text = qb_span_skip(text, out->fraction.size);
        while (out->fraction.size > 0 && out->fraction.data[out->fraction.size - 1] == '0')
            out->fraction.size--;
    }
    *remaining = text;
    return true;
}

static bool consume_zone(qb_span *remaining, int *seconds_east)
{
    int hours = 0;
    int minutes = 0;
    int seconds = 0;
    if (consume_literal(remaining, "Z") || consume_literal(remaining, "z"))
        return true;
    const bool is_west = consume_two_digits(remaining, "-", 23, &hours) ||
                         consume_two_digits(remaining, " -", 23, &hours);
    if (!is_west && !consume_two_digits(remaining, "+", 23, &hours) &&
        !consume_two_digits(remaining, " +", 23, &hours))
        return false;
    if (consume_two_digits(remaining, ":", 59, &minutes) ||
        consume_two_digits(remaining, "", 59, &minutes))
        consume_two_digits(remaining, ":", 59, &seconds);
    *seconds_east = (is_west ? -1 : 1) * (hours * 3600 + minutes * 60 + seconds);
    return true;
}

static int count_days_in_month(const qb_datetime *datetime)
{
    const bool is_leap_year =
        datetime->year % 4 == 0 && (datetime->year % 100 != 0 || datetime->year % 400 == 0);
    return datetime->month == 2 ? 28 + is_leap_year
                                : 30 + (datetime->month + datetime->month / 8) % 2;
}

static bool shift_to_utc(qb_datetime *datetime, int seconds_east)
{
    if (datetime->month == 0 || datetime->day == 0 || datetime->day > count_days_in_month(datetime))
        return false;
    /* A day is added to keep the sum positive. */
    const int seconds =
        datetime->hour * 3600 + datetime->minute * 60 + datetime->second - seconds_east + 86400;
    datetime->hour = seconds / 3600 % 24;
    datetime->minute = seconds / 60 % 60;
    datetime->second = seconds % 60;
    datetime->day += seconds / 86400 - 1;
    if (datetime->day < 1) {
        datetime->year -= datetime->month == 1;
        datetime->month = (datetime->month + 10) % 12 + 1;
        datetime->day = count_days_in_month(datetime);
    } else if (datetime->day > count_days_in_month(datetime)) {
        datetime->day -= count_days_in_month(datetime);
        datetime->year += datetime->month == 12;
        datetime->month = datetime->month % 12 + 1;
    }
    return true;
}

bool qb_datetime_add_second(qb_datetime *datetime)
{
    return shift_to_utc(datetime, -1);
}

size_t qb_datetime_parse(qb_datetime *out, qb_span text)
{
    qb_span remaining = text;
    int seconds_east = 0;
    *out = (qb_datetime){0};
    if (!consume_date(&remaining, out))
        return 0;
    out->date_size = text.size - remaining.size;
    out->has_time = consume_time(&remaining, out);
    out->has_zone = out->has_time && consume_zone(&remaining, &seconds_east);
    if (consume_literal(&remaining, " BC"))
        out->year = 1 - out->year;
    else
        out->is_local_midnight = seconds_east != 0 && out->hour == 0 && out->minute == 0 &&
                                 out->second == 0 && out->fraction.size == 0;
    if (seconds_east != 0 && !shift_to_utc(out, seconds_east))
        return 0;
    return text.size - remaining.size;
}

static char *write_two_digits(char *cursor, char prefix, int value)
{
    cursor[0] = prefix;
    cursor[1] = (char)('0' + value / 10);
    cursor[2] = (char)('0' + value % 10);
    return cursor + 3;
}

static void format_fields(qb_buffer *out, const qb_datetime *datetime, int64_t year, char separator)
{
    char text[16];
    for (int64_t power_of_ten = 1000; power_of_ten > year && power_of_ten > 1; power_of_ten /= 10)
        qb_buffer_add_char(out, '0');
    qb_buffer_add_int(out, year);
    char *end = write_two_digits(write_two_digits(text, '-', datetime->month), '-', datetime->day);
    if (datetime->has_time)
        end = write_two_digits(write_two_digits(write_two_digits(end, separator, datetime->hour),
                                                ':', datetime->minute),
                               ':', datetime->second);
    if (datetime->fraction.size > 0)
        *end++ = '.';
    qb_buffer_add(out, text, (size_t)(end - text));
    qb_buffer_add_span(out, datetime->fraction);
}

void qb_datetime_format_iso(qb_buffer *out, const qb_datetime *datetime)
{
    if (datetime->year < 0 || datetime->year > 9999)
        qb_buffer_add_char(out, datetime->year < 0 ? '-' : '+');
    format_fields(out, datetime, datetime->year < 0 ? -datetime->year : datetime->year, 'T');
    if (datetime->has_zone)
        qb_buffer_add_char(out, 'Z');
}

void qb_datetime_format_sql(qb_buffer *out, const qb_datetime *datetime, const char *zone)
{
    /* MySQL's "zero date", 0000-00-00, is not a year BC. */
    const bool is_bc = datetime->year < 0 || (datetime->year == 0 && datetime->month != 0);
    format_fields(out, datetime, is_bc ? 1 - datetime->year : datetime->year, ' ');
    qb_buffer_add_text(out, zone);
    if (is_bc)
        qb_buffer_add_text(out, " BC");
}
