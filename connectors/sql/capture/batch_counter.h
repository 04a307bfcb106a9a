/* Detects that a source or its node was restored, by counting the log's batches in both.
 *
 * 1. A batch's transaction adds 1 to the source's counter and 1 to the node's. So the two are equal
 *    whenever no batch is unresolved, whatever has crashed.
 * 2. Restoring either side to a time before a batch makes them differ, and later batches preserve
 *    the difference. The application's writes affect neither.
 * 3. After a difference every capture is set to `changing`, and both sides get a counter with a new
 *    random id. So no other backup or copy of the source can match the node again.
 * 4. The node's counter is created first. So a node that lacks the source's counter was restored,
 *    even if that counts no batch, as after a conversion from the write-ahead log.
 *
 * The source's counter is in the registry, whose privileges and publications then cover it. It has
 * a row for each session, so that overlapping batches do not wait for one another. */
#ifndef QB_SQL_CAPTURE_BATCH_COUNTER_H
#define QB_SQL_CAPTURE_BATCH_COUNTER_H

#include "sql/capture/log.h"

/** Compares the counters, and creates them if needed. Sets @p id, and @p is_restored if the
 * captures were set to `changing`. The caller holds the exclusive lock, and has no open batch. */
qbr_status sync_check_batch_counter(sync_log *log, int64_t *id, bool *is_restored,
                                    qbr_error *error);

/** Adds 1 to both counters @p id in @p tx, which the session of @p row_session has joined. */
qbr_status sync_count_batch(const sync_log *log, int64_t id, qb_session *row_session, xa_tx *tx,
                            qbr_error *error);

/** Deletes both counters, when the log is dropped. */
qbr_status sync_delete_batch_counter(sync_log *log, qbr_error *error);

#endif
