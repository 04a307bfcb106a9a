/* Triggers test a change against --where when they log it, and the log has only the row's text. So
 * a new condition cannot be applied to a table's pending changes, and is refused instead. */
#ifndef QB_SQL_CAPTURE_PENDING_CHANGES_H
#define QB_SQL_CAPTURE_PENDING_CHANGES_H

#include "sql/capture/log.h"

/** Sets @p is_new if @p table has a condition that its current capture in @p log lacks, or has a
 * condition and only removed captures. */
qbr_status sync_has_new_condition(const sync_log *log, sync_table *table, bool *is_new,
                                  qbr_error *error);

/** Fails if the trigger log @p log has a row of @p table that was not tested against
 * `table->condition`. That failure does not let --schema skip the table, whose changes would then
 * be sent. The result is final only while the table's writers are excluded. */
qbr_status sync_check_pending_changes(sync_log *log, sync_table *table, qbr_error *error);

/** Sets @p is_found if the trigger log @p log has a row of @p table that would be sent. */
qbr_status sync_find_pending_change(sync_log *log, sync_table *table, bool *is_found,
                                    qbr_error *error);

#endif
