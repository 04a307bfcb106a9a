/* A source that keeps its rows. It takes no part in the job's transaction, and reads one snapshot.
 *
 * A table is read in key order, in a read transaction. If rows have no key in the required order,
 * as in a view, one statement copies them to a temporary table and numbers them. */
#ifndef QB_SQL_SOURCE_EXPORT_H
#define QB_SQL_SOURCE_EXPORT_H

#include "sql/source/state.h"

/** Checks `keeps_rows` and `select` against the other @p options and the database. */
qbr_status sql_check_export(const sql_source_options *options, const sql_dialect *dialect,
                            qbr_error *error);

/** Whether an export must read a copy of the rows of @p query. */
bool sql_needs_copy(const sql_query *query, const sql_session *session);

/** Makes @p query, which has its cells and no locator, read the temporary table. */
qbr_status sql_plan_copy(sql_query *query, qbr_error *error);

/** Returns the address of the connected export @p source, without any password. */
const char *sql_get_export_address(const qb_source *source);

/** The claim() of an export. */
qbr_status sql_claim_export(qb_session *self, xa_tx *tx, qb_limits limits, qb_batch *batch,
                            qbr_error *error);

#endif
