/* The steps that every broker's source shares. */
#ifndef QB_BROKER_SOURCE_H
#define QB_BROKER_SOURCE_H

#include "core/connector.h"

/** Call it at the end of each claim of a source that stores offsets. */
void broker_reject_expired(qb_batch *batch);

/** Call it at the end of each claim of a source that needs an inbox, once the items have their
 * keys. Rejects the expired items, and sets how long the inbox retains the keys. */
void broker_finish_claim(qb_batch *batch, const qb_address *address);

/** Implements dispose_rejected(): stores the rejected items in @p store as dead letters, which a
 * requeue sends back to @p address. */
qbr_status broker_dead_letter_rejected(struct qb_store *store, const qb_address *address, xa_tx *tx,
                                       qb_batch *batch, qbr_error *error);

#endif
