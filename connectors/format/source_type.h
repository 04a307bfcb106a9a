/* The type that a value had in its source. A body cannot show that type where several types are
 * written as strings, or as nested JSON, so a row's message lists those columns in a header. */
#ifndef QB_FORMAT_SOURCE_TYPE_H
#define QB_FORMAT_SOURCE_TYPE_H

#include "format/value.h"

/** A header with this prefix holds the types. The rest of its name is the format's version. */
#define QB_TYPES_HEADER_PREFIX "source-types-v"

/** Its value is a JSON object from column name to type name. A column that the object omits is
 * text, unless the body shows a number or a boolean. A generated column has the word "generated",
 * and then its type name unless the name would be omitted. */
#define QB_TYPES_HEADER QB_TYPES_HEADER_PREFIX "1"

typedef enum qb_source_type {
    QB_FROM_STRING, /* A string in a message that has no types. */
    QB_FROM_TEXT,
    QB_FROM_NUMBER,
    QB_FROM_BOOLEAN,
    QB_FROM_BINARY,
    QB_FROM_BITS,
    QB_FROM_JSON,
    QB_FROM_TIME, /* A date, a time of day or a timestamp. */
    QB_FROM_LITERAL,
    QB_FROM_BIT_ARRAY,    /* A literal whose elements look like decimal numbers, and are not. */
    QB_FROM_NUMBER_ARRAY, /* A literal whose elements can look like bit strings, and are not. */
    QB_FROM_ANY,          /* Text or a number, which differs from row to row. */
    QB_SOURCE_TYPE_COUNT
} qb_source_type;

qb_source_type qb_get_source_type(const qb_column *column);

/** The name of @p type in a header. */
const char *qb_source_type_get_name(qb_source_type type);

/** Appends the value of QB_TYPES_HEADER for @p columns. Numbers and booleans are listed only if
 * @p is_xml is set. */
void qb_source_types_write(qb_buffer *out, const qb_column *columns, size_t column_count,
                           bool is_xml);

typedef struct qb_source_column {
    qb_source_type type;
    bool is_generated;
    bool is_declared; /* By a header other than QB_TYPES_HEADER. */
} qb_source_column;

/** Parses one value of the QB_TYPES_HEADER object. Returns false if @p text names no type. */
bool qb_source_column_parse(qb_span text, qb_source_column *out);

#endif
