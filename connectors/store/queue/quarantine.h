/* The messages that were removed from their queues because of damage. */
#ifndef QB_STORE_QUEUE_QUARANTINE_H
#define QB_STORE_QUEUE_QUARANTINE_H

#include "message/message.h"
#include "store/engine/transaction.h"

/** Implements qb_store.quarantine. */
qbr_status quarantine_add_entry(store_db *db, void *damage, qbr_error *error);

/** Inside a write, computes the depth and size of every queue from its entries. */
void quarantine_recount_queues(store_db *db);

/** Fails if messages of the queue with @p queue_id and @p name are quarantined. */
qbr_status quarantine_check_no_gap(store_db *db, int64_t queue_id, const char *name,
                                   qbr_error *error);

/** @p message may have been altered in any way, and has the headers of a dead letter. */
typedef qbr_status qb_quarantine_fn(void *context, const qb_message *message, qbr_error *error);

/** Passes @p visit each quarantined message that can still be parsed. */
qbr_status qb_quarantine_list(qb_store *store, qb_quarantine_fn *visit, void *context,
                              qbr_error *error);

/** Deletes the quarantined messages whose entries were intact. */
qbr_status qb_quarantine_purge(qb_store *store, int64_t *purged_count, qbr_error *error);

#endif
