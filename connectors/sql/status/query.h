/* Read-only queries on catalogs, and on qbridge's tables that may belong to another role. */
#ifndef QB_SQL_STATUS_QUERY_H
#define QB_SQL_STATUS_QUERY_H

#include "sql/core/session.h"

/** Like sql_fetch_rows(), in a read-only transaction of its own if the database needs that. A
 * @p query of nullptr selects no row.
 *
 * Unless nullptr, @p table is the quoted table that @p query reads. The call then fails if reading
 * @p table would run code of a less privileged role. */
qbr_status status_fetch_rows(sql_session *session, const char *query, const sql_var *vars,
                             const char *table, sql_rows *rows, qbr_error *error);

/** Calls status_fetch_rows() for the catalog query in the dialect's @p file, if that exists. */
qbr_status status_fetch_catalog(sql_session *session, const char *file, const sql_var *vars,
                                sql_rows *rows, qbr_error *error);

/** Returns the integer in a cell, or SYNC_UNKNOWN for NULL. A negative integer becomes 0. */
int64_t status_get_number(const sql_rows *rows, size_t row, size_t column);

#endif
