/* A broker's deliveries, from which broker_consumer_open() makes a consumer. */
#ifndef QB_BROKER_SUBSCRIPTION_H
#define QB_BROKER_SUBSCRIPTION_H

#include "core/batch.h"

typedef struct broker_subscription broker_subscription;

/** acknowledge(), release(), wake() and interrupt() may overlap any method. */
typedef struct broker_subscription_ops {
    /** Optional: runs before the retry queue is read, and may move deliveries to that queue. */
    qbr_status (*protect_deliveries)(broker_subscription *self, qbr_error *error);
    /** Fills the empty @p batch with deliveries that have their `key` set and no `receipt`. Sets
     * QB_DRAINED if no more are available. Omits and acknowledges a duplicate of a delivery that is
     * still leased. May instead move the deliveries to the retry queue, and set QB_MORE. A broker
     * that always does so needs neither of the next two methods. */
    qbr_status (*fetch)(broker_subscription *self, qb_limits limits, qb_batch *batch,
                        qbr_error *error);
    /** Removes @p item from the broker. @p is_duplicate is set if @p item was not handled. */
    void (*acknowledge)(broker_subscription *self, const qb_item *item, bool is_duplicate);
    /** Makes @p item the next to be fetched. */
    void (*release)(broker_subscription *self, const qb_item *item);
    /** The caller is idle, and may fetch nothing for a long time. */
    void (*pause)(broker_subscription *self);
    /** Returns at once if @p is_woken is set. Otherwise waits up to @p timeout_ms for wake(), and
     * with @p needs_deliveries also for a delivery. May return early. */
    void (*wait)(broker_subscription *self, int64_t timeout_ms, bool needs_deliveries,
                 const _Atomic bool *is_woken);
    void (*wake)(broker_subscription *self);
    void (*interrupt)(broker_subscription *self); /* Async-signal-safe. */
    void (*close)(broker_subscription *self);
} broker_subscription_ops;

struct broker_subscription {
    const broker_subscription_ops *ops;
    const char *retry_queue_name; /* Starts with QB_RETRIES. */
};

#endif
