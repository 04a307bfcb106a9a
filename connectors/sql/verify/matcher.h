/* Pairs the records of two sides by key, in whatever order they arrive, in bounded memory.
 *
 * A record waits in a hash table until the other side's arrives. If both sides sort their keys
 * alike, few records wait. When the table is full, its records go to temporary files by the hash of
 * their keys, and at the end each file is matched in the same way. */
#ifndef QB_SQL_VERIFY_MATCHER_H
#define QB_SQL_VERIFY_MATCHER_H

#include "sql/source/spool.h"
#include "sql/verify/record.h"

enum {
    VERIFY_PARTITION_BITS = 6
};

/** To initialize, set the members before `unmatched_counts` and zero the others. Not thread-safe.
 */
typedef struct verify_matcher {
    /* Receives two cells for each difference: the record of each side, or an empty cell if that
     * side has no row. Is started at the first difference. */
    sql_spool *differences;
    size_t max_bytes;

    size_t unmatched_counts[VERIFY_SIDE_COUNT]; /* In memory. */
    unsigned level; /* How many times these records have been partitioned. */
    struct verify_entry **buckets;
    size_t bucket_count;
    struct verify_entry *oldest, *newest;
    size_t byte_count;
    sql_spool partitions[1 << VERIFY_PARTITION_BITS];
    bool has_partitions;
} verify_matcher;

qbr_status verify_matcher_add(verify_matcher *matcher, qb_span record, qbr_error *error);

/** Matches the partitions, and writes each record that has no counterpart as a difference. */
qbr_status verify_matcher_finish(verify_matcher *matcher, qbr_error *error);

void verify_matcher_free(verify_matcher *matcher);

#endif
