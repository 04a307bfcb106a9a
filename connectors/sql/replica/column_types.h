/* Chooses the type of a column that --create-tables makes. docs/replicas.md has the table. */
#ifndef QB_SQL_REPLICA_COLUMN_TYPES_H
#define QB_SQL_REPLICA_COLUMN_TYPES_H

#include "sql/replica/table_definition.h"

typedef struct sql_type_request {
    const sql_dialect *dialect; /* Of the replica: PostgreSQL, MariaDB, MySQL or SQLite. */
    qb_span connector;          /* Of the source. */
    const sql_table_definition *table;
} sql_type_request;

/** Appends the type for @p column, which is of `request->table` or replaces one of its columns.
 * Text from the definition is used only if it is the name of a known type. */
void sql_add_column_type(qb_buffer *out, const sql_type_request *request,
                         const sql_column_definition *column);

/** Returns the column of the key whose values the created @p table generates, or nullptr. */
const sql_column_definition *sql_find_generated_key(const sql_table_definition *table);

/** Whether MariaDB's limit on the length of a key shortens a column of `request->table`. */
bool sql_is_key_shortened(const sql_type_request *request);

#endif
