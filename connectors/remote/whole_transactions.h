/* Ends the batches of a peer's queue with source transactions: see qb_source.keeps_transactions.
 *
 * The peer ends a claim anywhere. So the changes after the claim's last whole transaction stay
 * under the lease, and start the next batch. */
#ifndef QB_REMOTE_WHOLE_TRANSACTIONS_H
#define QB_REMOTE_WHOLE_TRANSACTIONS_H

#include "remote/reader.h"

/** Must be zero-initialized. */
typedef struct remote_transaction_reader {
    qb_batch remainder; /* Claimed under `remainder_lease_id`, and in no batch yet. */
    qb_id remainder_lease_id;
    xa_id transaction_id; /* Of the last claim. The following members are for that transaction. */
    size_t claimed_bytes; /* Approximates the memory that its claims take on the peer. */
    bool is_split;
} remote_transaction_reader;

/** Like remote_reader_fetch(). The items of a cumulative @p batch are consumed when @p tx commits.
 */
qbr_status remote_claim_transactions(remote_transaction_reader *self, remote_reader *reader,
                                     const remote_lease *lease, xa_tx *tx, qb_limits limits,
                                     qb_batch *batch, qbr_error *error);

#endif
