/* A row that is staged for a table. */
#ifndef QB_SQL_SINK_ROW_H
#define QB_SQL_SINK_ROW_H

#include "base/vector.h"
#include "sql/core/endpoints.h"
#include "sql/core/table.h"

/** The columns that a row has values for. Rows may share a column set. */
typedef struct sql_column_set {
    size_t count;
    size_t columns[];
} sql_column_set;

typedef struct sql_row {
    const sql_column_set *column_set;
    const qb_span *cells;
    /* Unless nullptr, a cell for each column of the table: see read_back.h. Most have no value. */
    const qb_span *expected;
    size_t item_index; /* In the batch. */
} sql_row;

typedef QB_VECTOR(sql_row) sql_row_vector;

/** Fails with QBR_ITEM if a row of @p size bytes would exceed `session->max_statement_bytes`, which
 * would make the server close the connection. */
qbr_status sql_check_row_size(const sql_session *session, size_t size, qbr_error *error);

/** Copies only the @p cells for which @p has_value is set, so that a sparse row of a wide table
 * stays small. Reuses @p previous if that column set matches. */
sql_row sql_row_compact(const qb_span *cells, const bool *has_value, size_t width,
                        const sql_column_set *previous, qb_arena *arena);

/** Returns the cells of @p row for the key of @p table, or nullptr if any is missing. */
const qb_span *sql_row_get_key(const sql_table *table, const sql_row *row, qb_arena *arena);

#endif
