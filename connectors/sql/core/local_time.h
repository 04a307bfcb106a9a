/* MariaDB's TIMESTAMP, which stores an instant but is written and compared as a local time.
 *
 * A session stays in the server's time zone, since --where, defaults, triggers and generated
 * columns depend on that zone. Cells are in UTC. Where the clocks go back, two instants have one
 * local time, and the functions here tell them apart. */
#ifndef QB_SQL_CORE_LOCAL_TIME_H
#define QB_SQL_CORE_LOCAL_TIME_H

#include "sql/core/table.h"

/** Appends a comparison of @p column, which has `is_local_time` set, with @p cell. @p comparison is
 * one of "=", ">", "<" and "<=". */
void sql_add_instant_comparison(sql_builder *builder, const sql_column *column,
                                const char *comparison, qb_span cell);

/** Whether the last statement, which ended with @p status, may have failed on an instant whose
 * local time is ambiguous. */
bool sql_is_local_time_error(const sql_session *session, const sql_table *table, qbr_status status);

/** Runs @p statement, which writes one row. If a value has no unique local time, the statement is
 * run again in a zone without daylight saving time, at the server's current offset. */
qbr_status sql_run_row_write(sql_session *session, const sql_table *table, sql_statement *statement,
                             qbr_error *error);

#endif
