/* The lower bound from which a pass scans a PostgreSQL table that has an integer key.
 *
 * While an old snapshot is open, the index keeps an entry for every row that was moved, and a scan
 * from the first key reads them all. The bound advances in three steps:
 *
 * 1. The highest key that was read becomes the candidate. A transaction that has taken a lower key
 *    from the table's sequence holds a lock on that sequence until it ends.
 * 2. The transactions that hold such a lock after step 1 end.
 * 3. The bound advances to just before the first remaining row, until it reaches the candidate.
 *
 * So no change of a log can appear at or below the bound. A row of another table can: it may have a
 * key that the application chose, or begin to match --where. Such a table has a bound only while a
 * job follows it and has no groups to keep in order, and is still scanned from its first key for a
 * small share of the time. If that scan finds a row, the bound is suspended. */
#ifndef QB_SQL_SOURCE_SCAN_BOUND_H
#define QB_SQL_SOURCE_SCAN_BOUND_H

#include "core/batch.h"
#include "sql/source/query.h"

/** Must be zero-initialized. The bound itself is in the sql_query. */
typedef struct sql_scan_bound {
    bool is_following;
    _Atomic int64_t highest_read_key;
    _Atomic size_t read_count; /* Since the last candidate was chosen. */
    bool has_candidate;
    int64_t candidate;
    qb_arena arena;
    const char *writers; /* Of step 2, in `arena`. nullptr until they are first read. */
    int64_t advance_at_ms;
    int64_t full_scan_at_ms;
} sql_scan_bound;

/** Records a batch that was read. Of concurrent calls the lower key may prevail, which is safe. */
void sql_scan_bound_record_batch(sql_scan_bound *bound, const qb_batch *batch);

/** Advances or removes the bound of @p query, before a pass. No transaction may be open. */
qbr_status sql_scan_bound_update(sql_scan_bound *bound, sql_query *query, sql_session *session,
                                 sql_builder *builder, qbr_error *error);

/** Removes the bound, as after a failure, which may have been a failover. Frees its memory. */
void sql_scan_bound_reset(sql_scan_bound *bound, sql_query *query);

#endif
