/* A consumer, which leases a queue's items so that each can be handled and disposed of
 * individually. Calls do not overlap, except where a method says so. */
#ifndef QB_CORE_CONSUMER_H
#define QB_CORE_CONSUMER_H

#include "base/set.h"
#include "base/wait.h"
#include "core/disposition.h"
#include "message/selector.h"
#include "tm/tx.h"

typedef struct qb_consumer qb_consumer;

typedef struct qb_consumer_ops {
    /** Fills the empty @p batch with items that stay leased until a transaction disposes of them,
     * the consumer is closed, or the owner of @p run dies. An item that may have crashed an earlier
     * run is leased only while no other item is. Skips items whose identities are in
     * @p excluded_ids. */
    qbr_status (*lease)(qb_consumer *self, const xa_id *run, qb_limits limits,
                        const qb_set *excluded_ids, qb_batch *batch, qbr_error *error);
    /** Applies @p disposition to the leased @p item as part of @p tx, which @p item must outlive.
     * Thread-safe. */
    qbr_status (*dispose)(qb_consumer *self, xa_tx *tx, qb_item *item,
                          const qb_disposition *disposition, qbr_error *error);
    /** Optional: the transaction of dispose() has ended. @p disposition is nullptr unless that
     * transaction is known to have committed. May overlap lease() and wait(). */
    void (*on_disposed)(qb_consumer *self, const qb_item *item, const qb_disposition *disposition);
    /** Optional: performs cleanup while the caller is idle. */
    void (*run_idle_tasks)(qb_consumer *self);
    /** After QB_DRAINED, sleeps until more items may be available. May return early. */
    void (*wait)(qb_consumer *self, int64_t timeout_ms, qb_event *stop);
    /** Interrupts wait(), after `stop` has been signaled. Async-signal-safe. */
    void (*interrupt)(qb_consumer *self);
    void (*close)(qb_consumer *self);
} qb_consumer_ops;

struct qb_consumer {
    const qb_consumer_ops *ops;
    bool retains_rejected; /* A failed item stays in the queue, and is not dead-lettered. */
    bool is_remote;        /* An outage can end its leases, and their items are then redelivered. */
    bool at_least_once;    /* See qb_source. */
};

typedef struct qb_consumer_options {
    const qb_conditions *conditions;
    size_t max_leased; /* The maximum number of items that the caller leases at once. */
    bool can_pause;    /* The caller may stop leasing at any time, for a long period. */
    bool is_following; /* The caller reads until it is stopped. */
} qb_consumer_options;

#endif
