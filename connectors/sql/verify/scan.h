/* Reads both tables of a pair at once, on two threads, and lists the keys that differ. */
#ifndef QB_SQL_VERIFY_SCAN_H
#define QB_SQL_VERIFY_SCAN_H

#include "sql/source/spool.h"
#include "sql/verify/pair.h"

/** Is called on the caller's thread with the source rows that have been read since the last call. A
 * failure ends the work. */
typedef qbr_status verify_progress_fn(void *context, uint64_t row_count, qbr_error *error);

/** Appends to @p differences as verify_matcher does, and sets @p row_counts for each side. */
qbr_status verify_scan_pair(verify_pair *pair, sql_spool *differences,
                            uint64_t row_counts[VERIFY_SIDE_COUNT], verify_progress_fn *on_progress,
                            void *context, qbr_error *error);

#endif
