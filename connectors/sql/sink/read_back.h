/* Values that a statement may not store as they are: that of a generated column, on a conflict that
 * of a GENERATED ALWAYS identity column, and an array in a replica's key, whose elements can have
 * another type in the source; and any value for a table that `reads_back_rows`. A row with such a
 * value is written alone and read back, and fails if the table holds another value. */
#ifndef QB_SQL_SINK_READ_BACK_H
#define QB_SQL_SINK_READ_BACK_H

#include "sql/sink/row.h"

/** Sets `row->expected` from the @p cells and @p has_value flags of qb_row_read(). */
void sql_set_expected_cells(sql_row *row, const sql_table *table, const qb_span *cells,
                            const bool *has_value, sql_conflict_policy conflict, qb_arena *arena);

/** Returns a copy of `row->expected`, in @p arena. */
const qb_span *sql_copy_expected_cells(const sql_row *row, const sql_table *table, qb_arena *arena);

/** Appends @p keyword and the list of the columns for which @p row has an expected cell. */
void sql_add_expected_columns(sql_builder *builder, const char *keyword, const sql_table *table,
                              const sql_row *row);

/** Fails with QBR_ITEM unless @p stored has one row, with the expected cells of @p row. */
qbr_status sql_check_expected_cells(const sql_table *table, const sql_row *row,
                                    const sql_rows *stored, qbr_error *error);

#endif
