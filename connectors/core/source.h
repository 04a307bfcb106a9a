/* A source, from which batches of items are claimed.
 *
 * For each batch the move engine calls claim(), read_deferred(), precheck() and remove(), passes
 * the batch to the sink, calls dispose_rejected(), and commits. Claims never overlap one another.
 */
#ifndef QB_CORE_SOURCE_H
#define QB_CORE_SOURCE_H

#include "base/wait.h"
#include "core/batch.h"
#include "core/endpoint.h"
#include "message/selector.h"

typedef struct qb_source qb_source;

/** How strictly a source's items keep their order. */
typedef enum qb_order {
    QB_ANY_ORDER, /* A claim skips items that another transaction holds. */
    /* A claim skips no item. An invalid item is rejected, except for a sync's change. */
    QB_IN_ORDER,
    QB_WITHOUT_GAPS /* No item may be skipped, so an invalid item stops the job. */
} qb_order;

typedef struct qb_source_ops {
    /** Fills the empty @p batch with the next items, and sets `batch->source_state` unless more are
     * available. If @p tx is nullptr, only peeks at them. */
    qbr_status (*claim)(qb_session *session, xa_tx *tx, qb_limits limits, qb_batch *batch,
                        qbr_error *error);
    /** Required if claim() sets `batch->deferred_count`: reads between 1 and that many items,
     * concurrently with later claims. After any failure, the items are claimed again with no
     * concurrent batch. */
    qbr_status (*read_deferred)(qb_session *session, qb_batch *batch, qbr_error *error);
    /** Optional: rejects the items that remove() would certainly fail on, at a lower cost. */
    qbr_status (*precheck)(qb_session *session, xa_tx *tx, qb_batch *batch, qbr_error *error);
    /** For a source with `removes_before_put`: removes the claimed items in @p range. */
    qbr_status (*remove)(qb_session *session, xa_tx *tx, qb_batch *batch, qb_range *range,
                         qbr_error *error);
    /** Disposes of the rejected items, as part of @p tx. Optional only with `removes_before_put`.
     */
    qbr_status (*dispose_rejected)(qb_session *session, xa_tx *tx, qb_batch *batch,
                                   qbr_error *error);
    /** Optional: @p batch has committed. Calls never overlap, but may be out of order. */
    void (*on_committed)(qb_session *session, const qb_batch *batch);

    /** Discards every uncommitted claim. */
    void (*rewind)(qb_source *self);
    /** Returns the number of pending items, or -1. */
    int64_t (*count_items)(qb_source *self);
    /** After QB_DRAINED, sleeps until more items may be available. May return early. */
    void (*wait)(qb_source *self, int64_t timeout_ms, qb_event *stop);
    /** For a connector with QB_CAN_SELECT: later claims take only the items that match. */
    qbr_status (*set_conditions)(qb_source *self, const qb_conditions *conditions,
                                 qbr_error *error);
    /** For a source with `compacts_store`: performs cleanup while the job is idle. */
    void (*run_idle_tasks)(qb_source *self);
    /** For a source with `needs_maintenance`: runs between rounds, even if another job holds the
     * exclusive lock. Sets @p has_work to false if that job has left no items pending. */
    qbr_status (*run_maintenance)(qb_source *self, bool has_exclusive_lock, bool *has_work,
                                  qbr_error *error);
    /** Optional: ends background work, before the job releases the exclusive lock. */
    void (*finish)(qb_source *self);
} qb_source_ops;

struct qb_source {
    qb_endpoint endpoint;
    const qb_source_ops *ops;
    qb_order order;
    /* If not 0, only one job of the node at a time may read a source with this lock id. */
    uint64_t exclusive_lock_id;
    bool retains_rejected; /* A rejected item stays in the source, and is not dead-lettered. */
    bool at_least_once;  /* Joins no transaction, so an item may be redelivered after its commit. */
    bool stores_offsets; /* Joins no transaction, and has the sink store its position. */
    /* The removal of an item can fail, and so precedes the put, which may then reject no item. */
    bool removes_before_put;
    /* A claim exceeds its limits to complete a source transaction, or else sets `batch->is_split`.
     * One transaction can have several claims. */
    bool keeps_transactions;
    bool compacts_store;
    bool needs_maintenance;
};

/** The caller's policy for a queue's source. */
typedef struct qb_source_options {
    const qb_conditions *conditions;
    qb_order order;
    uint64_t exclusive_lock_id;
    bool is_read_only; /* Every claim is a peek. */
    uint64_t limit;    /* The maximum number of items that the caller will take, or 0. */
    /* Unless nullptr, a queue on a peer fails if its messages are not of this queue's kind. */
    const struct qb_queue *destination;
    bool keeps_transactions; /* A request for qb_source.keeps_transactions. */
    bool is_following;       /* The job reads until it is stopped. */
    bool is_atomic;          /* The job moves every item or none, so damaged items fail it. */
    /* The transactions do not overlap, and the next item of a group must see all their work. */
    bool holds_groups;
    const struct qb_exit *exit; /* For a queue's history. nullptr if the items are received. */
} qb_source_options;

/** Accepts nullptr. */
static inline void qb_source_close(qb_source *source)
{
    if (source)
        qb_endpoint_close(&source->endpoint);
}

#endif
