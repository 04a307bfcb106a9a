/* Rows that exchange unique values cannot be updated in any order. So they are deleted, and then
 * inserted with their new values, in the same transaction. */
#ifndef QB_SQL_REPLICA_EVICTION_H
#define QB_SQL_REPLICA_EVICTION_H

#include "sql/replica/postponed.h"

/** Sets @p out to those columns of the stored row with @p key that @p row lacks, in @p arena.
 * Either row can be empty. */
qbr_status sql_read_missing_columns(sql_session *session, const sql_table *table,
                                    const qb_span *key, const sql_row *row, sql_row *out,
                                    qb_arena *arena, qbr_error *error);

/** Deletes the rows of @p target that postponed changes would update, after saving the columns that
 * only the replica has. Sets @p has_evicted if there was such a change, and the rows could be
 * deleted. */
qbr_status sql_evict_rows(sql_replica *replica, sql_postponed *postponed, sql_replica_table *target,
                          bool *has_evicted, qbr_error *error);

#endif
