/* The node's count of the batches of each change log: see sql/capture/batch_counter.h. */
#ifndef QB_STORE_CATALOG_SYNC_COUNTERS_H
#define QB_STORE_CATALOG_SYNC_COUNTERS_H

#include "store/engine/transaction.h"

/** Matches the counter with `id`, and any counter with both other members. No counter has id 0. */
typedef struct qb_sync_counter_key {
    int64_t id;
    const char *destination;
    int64_t database_id;
} qb_sync_counter_key;

/** Describes the counters that match a key. */
typedef struct qb_sync_counter_summary {
    int64_t batch_count;      /* Their sum. */
    bool is_only_id;          /* The counter with the key's `id` is the only match. */
    bool has_other_database;  /* One of them has another `database_id`. */
    bool has_prepared_branch; /* An unresolved branch may still add to one of them. */
} qb_sync_counter_summary;

qbr_status qb_sync_counter_summarize(qb_store *store, const qb_sync_counter_key *key,
                                     qb_sync_counter_summary *out, qbr_error *error);

/** Deletes the counters that match @p key, and unless @p new_id is 0 creates the counter @p new_id
 * with @p batch_count. */
qbr_status qb_sync_counter_replace(qb_store *store, const qb_sync_counter_key *key, int64_t new_id,
                                   int64_t batch_count, qbr_error *error);

/** Inside a write, adds @p batch_count to the counter @p id. */
void qb_sync_counter_add(store_db *db, int64_t id, int64_t batch_count);

#endif
