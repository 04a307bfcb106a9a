/* Invalid rows tend to cluster, and isolating each after a failure takes several statements. A
 * precheck finds a batch's candidates with one query, and rejects those that then fail
 * individually. */
#ifndef QB_SQL_CORE_PRECHECK_H
#define QB_SQL_CORE_PRECHECK_H

#include "core/batch.h"
#include "sql/core/table.h"

enum {
    SQL_MIN_PRECHECK_ROWS = 100,
    SQL_MAX_FALSE_POSITIVES = 8 /* In a batch. */
};

/** Resets @p remaining_batches, the number of batches still to precheck, if @p has_rejected.
 * Otherwise decrements the count, down to 0. */
void sql_update_precheck_count(_Atomic int *remaining_batches, bool has_rejected);

/** Sets @p out to the condition that the catalog query in @p file generates for @p table, or to
 * nullptr. */
qbr_status sql_fetch_condition(sql_session *session, const sql_table *table, const char *file,
                               qb_arena *arena, const char **out, qbr_error *error);

/** Rolls back the statement that ran for @p item since sql_set_savepoint(), and rejects @p item if
 * @p outcome is QBR_ITEM. */
qbr_status sql_finish_row_check(sql_session *session, qbr_status outcome, qb_batch *batch,
                                qb_item *item, qbr_error *error);

#endif
