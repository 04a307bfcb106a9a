/* A partial row has the table's key, and omits some other column. Under --on-conflict update it
 * updates an existing row even if it could not be inserted. An upsert does not do that: it checks
 * the proposed row, and fires insert triggers, before it finds the conflict. */
#ifndef QB_SQL_SINK_PARTIAL_ROW_H
#define QB_SQL_SINK_PARTIAL_ROW_H

#include "sql/sink/row.h"

/** Whether rows with @p column_set are partial. */
bool sql_is_partial(const sql_table *table, const sql_column_set *column_set);

/** Returns the first column that an insert needs and @p column_set omits, or nullptr. */
const qb_column *sql_find_missing_column(const sql_table *table, const sql_column_set *column_set);

#endif
