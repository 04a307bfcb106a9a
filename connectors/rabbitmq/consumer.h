/* A consumer of one queue, which buffers deliveries in memory until they are acknowledged.
 *
 * A quorum queue counts each delivery that is returned unacknowledged, and may drop a message at
 * its delivery limit. So the consumer never rejects or requeues; subscribes only when a message
 * is requested, and never prefetches beyond `remaining_limit`; and after a failure the same
 * deliveries are claimed again from its buffer. */
#ifndef QB_RABBITMQ_CONSUMER_H
#define QB_RABBITMQ_CONSUMER_H

#include "rabbitmq/connection.h"

typedef struct rmq_delivery {
    struct rmq_delivery *next;
    uint64_t tag;             /* 0 if its connection has closed. */
    uint64_t subscription_id; /* The subscription that delivered the message. */
    size_t ticket;            /* Unique within the consumer. */
    int64_t return_count;     /* How often the message was returned to the broker. */
    qb_inbox_key key;
    qb_inbox_key legacy_key;
    qb_message message;
    char bytes[];
} rmq_delivery;

typedef struct rmq_consumer {
    rmq_connection connection; /* Its mutex guards all below. */
    qb_buffer origin;
    qb_buffer scratch;
    qb_id_generator id_generator;

    rmq_delivery *head;
    rmq_delivery **tail;
    rmq_delivery *first_unclaimed; /* The first delivery that is not claimed, or nullptr. */
    size_t buffered_count;
    size_t claimed_count;  /* Buffered deliveries that are claimed. */
    size_t returned_count; /* Buffered deliveries with a nonzero `return_count`. */
    size_t buffered_bytes;
    size_t last_ticket;
    size_t average_size;

    bool has_spool;
    bool has_read_declaration;
    int64_t delivery_limit; /* From the queue's declaration, or INT64_MAX if unknown. */
    /* Unless 0, the next prefetch count, regardless of `remaining_limit`. */
    size_t scan_prefetch;

    uint64_t remaining_limit; /* How many more may be delivered, including buffered deliveries. */
    size_t max_prefetch;      /* The maximum number of deliveries to buffer. */
    bool in_order;            /* No other consumer may hold earlier messages. */
    bool is_connected;        /* The connection state last reported to the caller. */
    bool has_succeeded;       /* At least one delivery has been processed. */
    bool last_attempt_failed; /* The last claimed deliveries were not processed. */
    uint64_t connection_generation; /* Incremented for each connection. */
    uint64_t subscription_id;
    size_t prefetch;       /* 0 unless subscribed. */
    size_t credit;         /* How many more the broker may send before an acknowledgement. */
    size_t stale_count;    /* Buffered deliveries that are not from the current subscription. */
    int64_t starved_since; /* In monotonic milliseconds, or 0. */
} rmq_consumer;

/** Initializes a zeroed consumer. The caller must free @p consumer even on failure. */
qbr_status rmq_consumer_init(rmq_consumer *consumer, const qb_address *address, qbr_error *error);
void rmq_consumer_free(rmq_consumer *consumer);

/* The following functions require the connection's mutex. */

/** Connects and checks the queue, unless already connected. Does not subscribe. */
qbr_status rmq_consumer_open(rmq_consumer *consumer, qbr_error *error);

/** Fills an empty batch with the next deliveries, waiting briefly for them to arrive. */
qbr_status rmq_consumer_claim(rmq_consumer *consumer, qb_limits limits, qb_batch *batch,
                              qbr_error *error);

/** Like rmq_consumer_claim(), for a caller that only inspects deliveries and acknowledges none.
 * Resubscribes as needed, and sets QB_PASS_ENDED once @p max_count deliveries are buffered or the
 * buffer is full. */
qbr_status rmq_consumer_scan(rmq_consumer *consumer, size_t max_count, qb_limits limits,
                             qb_batch *batch, qbr_error *error);

/** Whether an unclaimed delivery has been returned so often that the broker may drop the message on
 * the next return. If so, rmq_consumer_claim() claims nothing until the spool has drained the
 * consumer. */
bool rmq_consumer_exceeds_return_limit(const rmq_consumer *consumer);

/** Cancels the subscription, and claims every unclaimed delivery into @p batch. */
qbr_status rmq_consumer_drain(rmq_consumer *consumer, qb_batch *batch, qbr_error *error);

/** Waits up to @p timeout_ms for more deliveries. May return early. */
void rmq_consumer_wait(rmq_consumer *consumer, int64_t timeout_ms);

/** Acknowledges the delivery with @p ticket. If @p with_earlier, also acknowledges all earlier
 * deliveries, and subtracts the total from `remaining_limit`. Otherwise the caller must decrement
 * `remaining_limit` first. */
void rmq_consumer_acknowledge(rmq_consumer *consumer, size_t ticket, bool with_earlier);

/** Releases the claimed delivery with @p ticket, to be the next delivery claimed. */
void rmq_consumer_release(rmq_consumer *consumer, size_t ticket);

/** Releases all claimed deliveries. */
void rmq_consumer_rewind(rmq_consumer *consumer);

/** Cancels the subscription until a delivery is next requested. May temporarily unlock the mutex,
 * as may rmq_consumer_acknowledge(). */
void rmq_consumer_cancel(rmq_consumer *consumer);

#endif
