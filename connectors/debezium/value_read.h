/* Converts a value of a Debezium event to its form in qbridge's own messages. */
#ifndef QB_DEBEZIUM_VALUE_READ_H
#define QB_DEBEZIUM_VALUE_READ_H

#include "debezium/types.h"
#include "format/field.h"

typedef struct debezium_column {
    qb_span name;
    qb_span prefix;            /* The name in JSON, and a colon. */
    const debezium_type *type; /* Of an array's elements. nullptr if unknown. */
    qb_span type_name;         /* For an error message. */
    const char *collation;     /* nullptr unless the schema names one. */
    bool is_array;
    int64_t scale;
    int64_t size; /* A decimal's digits, or a bit string's length. 0 if unknown. */
} debezium_column;

/** Whether @p value stands for an out-of-line value that the change has left as it was. */
bool debezium_is_unavailable(const debezium_column *column, const qb_field *value);

/** Appends @p value as JSON. Returns nullptr, or a text that completes the sentence "the value
 * ...". */
const char *debezium_read_value(qb_buffer *out, const debezium_column *column,
                                const qb_field *value, qb_arena *arena);

#endif
