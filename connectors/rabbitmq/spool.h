/* The spool keeps a job that fails or crashes repeatedly from exhausting a quorum queue's delivery
 * limit. The limit may come from a policy or a default, which AMQP does not reveal. So once a
 * message has been returned to the broker twice, that message is moved to the local queue
 * "retries:ADDRESS" before processing. Every reader of the address on this node reads that queue
 * first.
 *
 * 1. A delivery is acknowledged only after a synced write has stored the message.
 * 2. That write adds its key to the node's inbox, so a message is spooled once.
 * 3. For a move the key is also stored in RMQ_KEY_HEADER, for the destination's inbox.
 * 4. A move spools all of its consumer's buffered deliveries, and only while no batch is in flight.
 *    So the spool's messages precede the consumer's, in the broker's order. */
#ifndef QB_RABBITMQ_SPOOL_H
#define QB_RABBITMQ_SPOOL_H

#include "local/reader.h"
#include "rabbitmq/consumer.h"

typedef struct rmq_spool {
    rmq_consumer *consumer;
    qb_store *store;
    void (*warn)(void *context, const char *line);
    void *context;
    bool is_for_move;
    qb_order order;
    int64_t dedup_retention_ms;
    qb_inbox_key scope;
    char name[QB_QUEUE_NAME_SIZE];
    qb_queue queue;       /* As last read. Zeroed until the queue exists. */
    local_reader *reader; /* For a move. nullptr until the queue has had messages. */
    bool has_warned;
} rmq_spool;

/** Initializes a spool that is zeroed except for `is_for_move` and `order`. The caller must free
 * @p spool even on failure. */
qbr_status rmq_spool_init(rmq_spool *spool, rmq_consumer *consumer, const qb_target *target,
                          qbr_error *error);

/** Accepts a zeroed spool. */
void rmq_spool_free(rmq_spool *spool);

/* Calls to the following functions must not overlap, and must not hold the consumer's mutex. */

/** If rmq_consumer_exceeds_return_limit(), spools every unclaimed delivery. */
qbr_status rmq_spool_protect_deliveries(rmq_spool *spool, qbr_error *error);

/** Like rmq_spool_protect_deliveries(), for deliveries that are about to be returned to the broker.
 * Reports a failure as a warning. */
void rmq_spool_protect_before_close(rmq_spool *spool);

/** Claims spooled messages as a source does. The batch stays empty if there are none. */
qbr_status rmq_spool_claim(rmq_spool *spool, xa_tx *tx, qb_limits limits, qb_batch *batch,
                           qbr_error *error);

/** If the spool has messages, which may block their groups, and the deliveries in @p batch have
 * groups, spools those deliveries and empties @p batch. */
qbr_status rmq_spool_keep_group_order(rmq_spool *spool, qb_batch *batch, qbr_error *error);

void rmq_spool_rewind(rmq_spool *spool);

#endif
