/* Reads the schema that Kafka Connect's JSON converter puts in each Debezium event. */
#ifndef QB_DEBEZIUM_SCHEMA_READ_H
#define QB_DEBEZIUM_SCHEMA_READ_H

#include "debezium/value_read.h"

typedef struct debezium_schema {
    debezium_column *columns;
    size_t column_count;
    qb_span types_header; /* The value of QB_TYPES_HEADER for the converted rows. */
} debezium_schema;

/** Parses the untrusted schema of an envelope into @p arena. Fails with QBR_ITEM. */
qbr_status debezium_read_schema(debezium_schema *out, qb_span json, qb_arena *arena,
                                qbr_error *error);

/** Returns the index of the column @p name, which is probably @p expected_index, or the column
 * count. */
size_t debezium_find_column(const debezium_schema *schema, qb_span name, size_t expected_index);

/** Appends the table's definition. @p key has the index of each column of the key. */
void debezium_write_definition(qb_buffer *out, const debezium_schema *schema, sql_table_name name,
                               const size_t *key, size_t key_count, bool is_postgresql,
                               qb_arena *arena);

#endif
