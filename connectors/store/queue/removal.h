/* Purges and deletes queues. */
#ifndef QB_STORE_QUEUE_REMOVAL_H
#define QB_STORE_QUEUE_REMOVAL_H

#include "store/queue/queue.h"

/** Deletes the messages that no transaction holds. */
qbr_status qb_queue_purge(qb_store *store, const qb_queue *queue, int64_t *purged_count,
                          qbr_error *error);

qbr_status qb_queue_check_not_subscribed(qb_store *store, const qb_queue *queue, qbr_error *error);

/** Deletes @p queue, which must be empty and subscribe to no topic, or deletes a topic. */
qbr_status qb_queue_delete(qb_store *store, const qb_queue *queue, qbr_error *error);

#endif
