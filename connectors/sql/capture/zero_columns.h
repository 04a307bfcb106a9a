/* The columns in which a SQLite log keeps the zeros of its images: see source/zero_signs.h. */
#ifndef QB_SQL_CAPTURE_ZERO_COLUMNS_H
#define QB_SQL_CAPTURE_ZERO_COLUMNS_H

#include "sql/capture/log.h"

/** Sets these variables, which are empty unless @p table has a column without an affinity. Each
 * item of a list follows a comma.
 *
 * - {old_zero_columns} and {new_zero_columns} list the log's columns.
 * - {old_zeros} and {row_zeros} list their values for the rows OLD and qbridge.
 * - {join_new_row} joins the updated row as qbridge. */
void sync_set_zero_variables(sync_table *table);

/** Adds the columns that @p table needs to the log. */
qbr_status sync_add_zero_columns(sync_log *log, sync_table *table, qbr_error *error);

#endif
