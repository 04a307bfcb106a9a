/* The types of Debezium's schemas, for its default settings and the exact alternatives. */
#ifndef QB_DEBEZIUM_TYPES_H
#define QB_DEBEZIUM_TYPES_H

#include "sql/replica/table_definition.h"

/** The `source.version` of the events that qbridge writes. */
#define DEBEZIUM_QBRIDGE_VERSION "qbridge"

/** The parameter of a field's schema with which qbridge names a key's loose collation. */
#define DEBEZIUM_COLLATION_PARAMETER "qbridge.collation"

/** How a JSON value represents the column's. */
typedef enum debezium_encoding {
    DEBEZIUM_PLAIN, /* As in qbridge's own messages. */
    DEBEZIUM_DECIMAL,
    DEBEZIUM_VARIABLE_DECIMAL,
    DEBEZIUM_DAYS,     /* Since 1970. */
    DEBEZIUM_INSTANT,  /* Ticks since 1970. */
    DEBEZIUM_TIME,     /* Ticks since midnight. */
    DEBEZIUM_DURATION, /* Ticks, where a month is a fixed number of them. */
    DEBEZIUM_BITS,
    DEBEZIUM_POINT
} debezium_encoding;

typedef struct debezium_type {
    const char *base; /* The schema's "type". */
    const char *name; /* The schema's "name", or nullptr. */
    sql_type_family family;
    int size; /* The bits of a number, or the digits of a second that a tick has. */
    debezium_encoding encoding;
    const char *postgresql_type;
} debezium_type;

/** The types that qbridge writes. */
typedef enum debezium_type_id {
    DEBEZIUM_TYPE_STRING,
    DEBEZIUM_TYPE_BYTES,
    DEBEZIUM_TYPE_BOOLEAN,
    DEBEZIUM_TYPE_INT16,
    DEBEZIUM_TYPE_INT32,
    DEBEZIUM_TYPE_INT64,
    DEBEZIUM_TYPE_FLOAT,
    DEBEZIUM_TYPE_DOUBLE,
    DEBEZIUM_TYPE_DECIMAL,
    DEBEZIUM_TYPE_VARIABLE_DECIMAL,
    DEBEZIUM_TYPE_JSON,
    DEBEZIUM_TYPE_UUID,
    DEBEZIUM_TYPE_DATE,
    DEBEZIUM_TYPE_MICRO_TIME,
    DEBEZIUM_TYPE_MICRO_TIMESTAMP,
    DEBEZIUM_TYPE_ZONED_TIMESTAMP
} debezium_type_id;

/** PostgreSQL's infinite timestamps, in microseconds. */
constexpr int64_t DEBEZIUM_INFINITY = 9223372036825200000;
constexpr int64_t DEBEZIUM_NEGATIVE_INFINITY = -9223372036832400000;

const debezium_type *debezium_get_type(debezium_type_id id);

/** Returns nullptr for an unknown type. A string with an unknown @p name is a plain string. */
const debezium_type *debezium_find_type(qb_span base, qb_span name);

#endif
