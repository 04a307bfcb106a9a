/* Converts dates and times between SQL's text format and ISO 8601. */
#ifndef QB_FORMAT_DATETIME_H
#define QB_FORMAT_DATETIME_H

#include "base/buffer.h"

typedef struct qb_datetime {
    int64_t year; /* ISO 8601 numbering: 0 is 1 BC. */
    int month, day, hour, minute, second;
    qb_span fraction;
    bool has_time;
    bool is_local_midnight; /* The input had a zone other than UTC, and there the time 00:00. */
    size_t date_size;       /* The bytes of the input's date. */
    bool has_zone;          /* The input had a zone, and the fields are now in UTC. */
} qb_datetime;

/** Parses a date, with an optional time and zone, from the start of @p text, and converts the value
 * to UTC. Returns the number of bytes consumed, or 0. */
size_t qb_datetime_parse(qb_datetime *out, qb_span text);

/** Advances @p datetime by one second. Returns false if its date is invalid. */
bool qb_datetime_add_second(qb_datetime *datetime);

/** Appends @p datetime as ISO 8601, with a "Z" if @p datetime has a zone. */
void qb_datetime_format_iso(qb_buffer *out, const qb_datetime *datetime);

/** Appends @p datetime in SQL's format, with @p zone after the time. */
void qb_datetime_format_sql(qb_buffer *out, const qb_datetime *datetime, const char *zone);

#endif
