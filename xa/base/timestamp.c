#include "base/timestamp.h"

#include <stdlib.h>
#include <time.h>

/* Pads @p value with zeros to the width of @p power_of_ten. This is faster than printf(). */
static void add_field(qb_buffer *out, int value, int power_of_ten, char suffix)
{
    for (; power_of_ten > value && power_of_ten > 1; power_of_ten /= 10)
        qb_buffer_add_char(out, '0');
    qb_buffer_add_int(out, value);
    qb_buffer_add_char(out, suffix);
}

void qb_timestamp_format(qb_buffer *out, int64_t milliseconds)
{
    time_t seconds = milliseconds / 1000;
    int fraction_ms = (int)(milliseconds % 1000);
    if (fraction_ms < 0) {
        seconds--;
        fraction_ms += 1000;
    }
    struct tm utc = {0};
    gmtime_r(&seconds, &utc);
    const int year = utc.tm_year + 1900;
    if (year < 0 || year > 9999)
        qb_buffer_add_char(out, year < 0 ? '-' : '+');
    add_field(out, abs(year), 1000, '-');
    add_field(out, utc.tm_mon + 1, 10, '-');
    add_field(out, utc.tm_mday, 10, 'T');
    add_field(out, utc.tm_hour, 10, ':');
    add_field(out, utc.tm_min, 10, ':');
    add_field(out, utc.tm_sec, 10, '.');
    add_field(out, fraction_ms, 100, 'Z');
}
