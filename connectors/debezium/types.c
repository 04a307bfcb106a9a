#include "debezium/types.h"

#define DATA "io.debezium.data."
#define TIME "io.debezium.time."
#define CONNECT "org.apache.kafka.connect.data."

/* clang-format off */
static const debezium_type TYPES[] = {
    [DEBEZIUM_TYPE_STRING] = {"string", nullptr, SQL_FAMILY_TEXT, 0, DEBEZIUM_PLAIN, "text"},
    [DEBEZIUM_TYPE_BYTES] = {"bytes", nullptr, SQL_FAMILY_BINARY, 0, DEBEZIUM_PLAIN, "bytea"},
    [DEBEZIUM_TYPE_BOOLEAN] = {"boolean", nullptr, SQL_FAMILY_BOOLEAN, 0, DEBEZIUM_PLAIN, "boolean"},
    [DEBEZIUM_TYPE_INT16] = {"int16", nullptr, SQL_FAMILY_INTEGER, 16, DEBEZIUM_PLAIN, "smallint"},
    [DEBEZIUM_TYPE_INT32] = {"int32", nullptr, SQL_FAMILY_INTEGER, 32, DEBEZIUM_PLAIN, "integer"},
    [DEBEZIUM_TYPE_INT64] = {"int64", nullptr, SQL_FAMILY_INTEGER, 64, DEBEZIUM_PLAIN, "bigint"},
    [DEBEZIUM_TYPE_FLOAT] = {"float", nullptr, SQL_FAMILY_FLOAT, 32, DEBEZIUM_PLAIN, "real"},
    [DEBEZIUM_TYPE_DOUBLE] = {"double", nullptr, SQL_FAMILY_FLOAT, 64, DEBEZIUM_PLAIN, "double precision"},
    [DEBEZIUM_TYPE_DECIMAL] = {"bytes", CONNECT "Decimal", SQL_FAMILY_DECIMAL, 0, DEBEZIUM_DECIMAL, "numeric"},
    [DEBEZIUM_TYPE_VARIABLE_DECIMAL] = {"struct", DATA "VariableScaleDecimal", SQL_FAMILY_DECIMAL, 0, DEBEZIUM_VARIABLE_DECIMAL, "numeric"},
    [DEBEZIUM_TYPE_JSON] = {"string", DATA "Json", SQL_FAMILY_JSON, 0, DEBEZIUM_PLAIN, "json"},
    [DEBEZIUM_TYPE_UUID] = {"string", DATA "Uuid", SQL_FAMILY_UUID, 0, DEBEZIUM_PLAIN, "uuid"},
    [DEBEZIUM_TYPE_DATE] = {"int32", TIME "Date", SQL_FAMILY_DATE, 0, DEBEZIUM_DAYS, "date"},
    [DEBEZIUM_TYPE_MICRO_TIME] = {"int64", TIME "MicroTime", SQL_FAMILY_TIME, 6, DEBEZIUM_TIME, "time without time zone"},
    [DEBEZIUM_TYPE_MICRO_TIMESTAMP] = {"int64", TIME "MicroTimestamp", SQL_FAMILY_TIMESTAMP, 6, DEBEZIUM_INSTANT, "timestamp without time zone"},
    [DEBEZIUM_TYPE_ZONED_TIMESTAMP] = {"string", TIME "ZonedTimestamp", SQL_FAMILY_TIMESTAMP, 6, DEBEZIUM_PLAIN, "timestamp with time zone"},
    {"int8", nullptr, SQL_FAMILY_INTEGER, 8, DEBEZIUM_PLAIN, "smallint"},
    {"int32", TIME "Year", SQL_FAMILY_INTEGER, 16, DEBEZIUM_PLAIN, "smallint"},
    {"int32", CONNECT "Date", SQL_FAMILY_DATE, 0, DEBEZIUM_DAYS, "date"},
    {"int32", CONNECT "Time", SQL_FAMILY_TIME, 3, DEBEZIUM_TIME, "time without time zone"},
    {"int32", TIME "Time", SQL_FAMILY_TIME, 3, DEBEZIUM_TIME, "time without time zone"},
    {"int64", TIME "NanoTime", SQL_FAMILY_TIME, 9, DEBEZIUM_TIME, "time without time zone"},
    {"int64", CONNECT "Timestamp", SQL_FAMILY_TIMESTAMP, 3, DEBEZIUM_INSTANT, "timestamp without time zone"},
    {"int64", TIME "Timestamp", SQL_FAMILY_TIMESTAMP, 3, DEBEZIUM_INSTANT, "timestamp without time zone"},
    {"int64", TIME "NanoTimestamp", SQL_FAMILY_TIMESTAMP, 9, DEBEZIUM_INSTANT, "timestamp without time zone"},
    {"int64", TIME "MicroDuration", SQL_FAMILY_LITERAL, 6, DEBEZIUM_DURATION, "interval"},
    {"string", TIME "Interval", SQL_FAMILY_LITERAL, 0, DEBEZIUM_PLAIN, "interval"},
    {"string", TIME "ZonedTime", SQL_FAMILY_LITERAL, 0, DEBEZIUM_PLAIN, "time with time zone"},
    {"bytes", DATA "Bits", SQL_FAMILY_BITS, 0, DEBEZIUM_BITS, "bit varying"},
    {"struct", DATA "geometry.Point", SQL_FAMILY_LITERAL, 0, DEBEZIUM_POINT, "point"},
};
/* clang-format on */

const debezium_type *debezium_get_type(debezium_type_id id)
{
    return &TYPES[id];
}

const debezium_type *debezium_find_type(qb_span base, qb_span name)
{
    for (size_t i = 0; i < QB_COUNT(TYPES); i++)
        if (qb_span_equal_text(base, TYPES[i].base) && qb_span_equal_text(name, TYPES[i].name))
            return &TYPES[i];
    return qb_span_equal_text(base, "string") ? &TYPES[DEBEZIUM_TYPE_STRING] : nullptr;
}
