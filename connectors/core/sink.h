/* A sink, to which batches of items are written.
 *
 * For each batch the move engine calls stage(), deduplicate(), precheck(), put(), write_offsets()
 * and confirm(), and commits. Puts run in claim order, unless is_independent() returns true. */
#ifndef QB_CORE_SINK_H
#define QB_CORE_SINK_H

#include "core/batch.h"
#include "core/endpoint.h"

/** Why an extended transaction cannot commit yet. */
typedef struct qb_blocker {
    /* The `prefix_count` of the first item that is not written, or UINT64_MAX if unknown. */
    uint64_t prefix_count;
    bool awaits_items; /* Items that are still on their way may remove the blocker. */
} qb_blocker;

typedef struct qb_sink_ops {
    /** Optional: does a part of stage() for the next batch of an extended transaction, without the
     * database. Runs on another thread, during the put() of the previous batch. */
    void (*decode)(qb_session *session, qb_batch *batch);
    /** Optional: does the work that needs no transaction, and rejects the items that can never be
     * written. If an extended transaction prevents that work, fails with QBR_CAUSE_OVERTAKEN, and
     * is called again after a rollback. */
    qbr_status (*stage)(qb_session *session, qb_batch *batch, qbr_error *error);
    /** Optional: rejects the staged items that put() would fail on because of what the sink now
     * holds. Only for a dry run, or before a job's first write. If @p is_dry_run, treats the
     * accepted items, also of earlier dry-run calls, as written. Otherwise stops at the first
     * accepted item. */
    qbr_status (*preview)(qb_session *session, qb_batch *batch, bool is_dry_run, qbr_error *error);
    /** Optional: whether the staged @p batch can be written concurrently with earlier batches,
     * because they cannot block one another and their order is not observable. Called in claim
     * order. */
    bool (*is_independent)(qb_session *session, const qb_batch *batch);
    /** For an `at_least_once` source: marks the items that are in the sink's inbox as duplicates,
     * and adds the others to the inbox as part of @p tx. Called under the same ordering as
     * put(). */
    qbr_status (*deduplicate)(qb_session *session, xa_tx *tx, qb_batch *batch, qbr_error *error);
    /** For a source with `stores_offsets`: see qb_read_offsets_fn. No batch is in flight. */
    qbr_status (*read_offsets)(qb_session *session, const qb_stream *stream, qb_stored_offsets *out,
                               qbr_error *error);
    /** Applies @p update as part of @p tx, which @p update must outlive. Every earlier transaction
     * has ended. A stale offset fails this call or the commit. */
    qbr_status (*write_offsets)(qb_session *session, xa_tx *tx, const qb_offset_update *update,
                                qbr_error *error);
    /** Optional: rejects the items that put() would certainly fail on, at a lower cost. */
    qbr_status (*precheck)(qb_session *session, xa_tx *tx, qb_batch *batch, qbr_error *error);
    qbr_status (*put)(qb_session *session, xa_tx *tx, qb_batch *batch, qb_range *range,
                      qbr_error *error);
    /** Optional, for a sink that joins no transaction: waits for confirmation of the items that
     * put() sent, concurrently with later puts. Marks each unconfirmed item as QB_SKIP_UNCONFIRMED,
     * and fails if there is one. The batch then still commits, so that the confirmed items are not
     * sent again. */
    qbr_status (*confirm)(qb_session *session, qb_batch *batch, qbr_error *error);
    /** Optional. In a batch with `is_extended`, put() may postpone an item that fails, since a
     * later item can replace it or remove the cause. Fails with QBR_ITEM, and sets @p blocker,
     * unless the transaction can commit. Retries the postponed items first if @p is_drained. */
    qbr_status (*finish)(qb_session *session, bool is_drained, qb_blocker *blocker,
                         qbr_error *error);
} qb_sink_ops;

typedef struct qb_sink {
    qb_endpoint endpoint;
    const qb_sink_ops *ops;
    bool serial_puts; /* put() must wait until the previous batch has ended. */
} qb_sink;

/** The caller's policy for the sink that delivers an outgoing queue. */
typedef struct qb_sink_options {
    unsigned failure_count;  /* Of earlier attempts. Selects the host that is tried first. */
    bool waits_indefinitely; /* No timeout applies while a broker blocks publishers. */
    /** Reports why delivery is stalled, while the sink waits. May be called from any worker
     * thread. */
    void (*on_stall)(void *context, const char *reason);
    void *context;
} qb_sink_options;

/** Accepts nullptr. */
static inline void qb_sink_close(qb_sink *sink)
{
    if (sink)
        qb_endpoint_close(&sink->endpoint);
}

#endif
