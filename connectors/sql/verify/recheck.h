/* Decides which of a scan's differences are real, and which were changes in transit.
 *
 * 1. A key is equal once the replica is seen in a state that the source was seen to have. So a row
 *    that changes continually need not be equal on both sides at one moment.
 * 2. A key differs if the source's state has been constant since a time up to which every change
 *    has been delivered, and the replica has another state after that delivery.
 * 3. A key to which neither applies within the timeout is unconfirmed. */
#ifndef QB_SQL_VERIFY_RECHECK_H
#define QB_SQL_VERIFY_RECHECK_H

#include "sql/source/spool.h"
#include "sql/verify/lookup.h"

/** Times are on the monotonic clock. */
typedef struct verify_recheck_options {
    sql_spool *differences;
    int64_t start_offset, end_offset; /* Of the pair's differences. */
    int64_t scanned_at;               /* When the scan had ended. */
    int64_t timeout_ms;
    /** Sets @p out to a time before which every change of the source has been delivered, or will
     * not be. That time must eventually pass any other. @p has_progress tells whether a key has
     * become equal since the last call. nullptr if no change is in transit. */
    qbr_status (*get_delivery_time)(void *context, bool has_progress, int64_t *out,
                                    qbr_error *error);
    /** May use @p lookup, and change @p candidate. */
    qbr_status (*report)(void *context, verify_lookup *lookup, verify_candidate *candidate,
                         bool is_confirmed, qbr_error *error);
    void *context;
} verify_recheck_options;

qbr_status verify_recheck_pair(verify_pair *pair, const verify_recheck_options *options,
                               qbr_error *error);

#endif
