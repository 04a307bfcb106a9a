/* Converts a value of qbridge's own messages to its form in a Debezium event. */
#ifndef QB_DEBEZIUM_VALUE_WRITE_H
#define QB_DEBEZIUM_VALUE_WRITE_H

#include "debezium/types.h"
#include "format/field.h"

/** A field, and the headers of its row. */
typedef struct debezium_cell {
    const qb_field *field;
    qb_span headers;
} debezium_cell;

debezium_type_id debezium_choose_type(const sql_column_definition *column);

/** Returns a type that can hold @p cell exactly, for a value that its column's type cannot. */
debezium_type_id debezium_choose_fallback_type(const sql_column_definition *column,
                                               debezium_cell cell, qb_arena *arena);

/** Appends @p cell as JSON. Returns false, leaving @p out incomplete, if @p type cannot hold it. */
bool debezium_write_value(qb_buffer *out, const sql_column_definition *column,
                          debezium_type_id type, debezium_cell cell, qb_arena *arena);

/** Appends the schema of a field. */
void debezium_write_field_schema(qb_buffer *out, const sql_column_definition *column,
                                 debezium_type_id type);

/** Appends the headers that describe how SQLite stores a value that is written as @p type. */
void debezium_write_storage_headers(qb_buffer *out, debezium_type_id type, debezium_cell cell,
                                    qb_arena *arena);

#endif
