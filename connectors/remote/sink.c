#include "remote/sink.h"

#include <stdlib.h>

#include "remote/branch.h"

typedef struct peer_sink {
    qb_sink base;
    remote_session *session;
} peer_sink;

typedef struct sink_session {
    qb_session base;
    pack_writer staged;
} sink_session;

static qbr_status connect_sink(qb_endpoint *self, qbr_error *error)
{
    remote_lease lease;
    if (remote_session_acquire_lease(((peer_sink *)self)->session, &lease, error) == QBR_OK)
        return QBR_OK;
    /* stage_batch() handles a missing queue. */
    return error->cause == QBR_CAUSE_NOT_FOUND ? QBR_OK : error->status;
}

static bool accepts_all_items(const qb_queue *queue, const qb_batch *batch)
{
    qbr_error ignored;
    for (size_t i = 0; i < qb_batch_get_count(batch); i++)
        if (qb_queue_check_arrival(queue, &qb_batch_get_item(batch, i)->message, &ignored) !=
            QBR_OK)
            return false;
    return true;
}

/* Refreshes the queue's description first, so that no message is rejected based on stale data. */
static qbr_status reject_invalid_items(peer_sink *sink, qb_batch *batch, qbr_error *error)
{
    qb_queue queue = remote_session_get_queue(sink->session);
    if (remote_session_get_last_lease(sink->session).is_valid && accepts_all_items(&queue, batch))
        return QBR_OK;
    const bool is_missing = remote_describe_queue(sink->session, &queue, error) != QBR_OK;
    if (is_missing && error->cause != QBR_CAUSE_NOT_FOUND)
        return error->status;
    for (size_t i = 0; i < qb_batch_get_count(batch); i++) {
        qb_item *item = qb_batch_get_item(batch, i);
        if (is_missing || qb_queue_check_arrival(&queue, &item->message, error) != QBR_OK)
            qb_batch_reject(batch, item, error);
    }
    return QBR_OK;
}

static qbr_status stage_batch(qb_session *self, qb_batch *batch, qbr_error *error)
{
    peer_sink *sink = (peer_sink *)self->endpoint;
    pack_writer *staged = &((sink_session *)self)->staged;
    if (reject_invalid_items(sink, batch, error) != QBR_OK)
        return error->status;
    pack_writer_clear(staged);
    staged->is_for_peer = true;
    for (size_t i = 0; i < qb_batch_get_count(batch); i++) {
        qb_item *item = qb_batch_get_item(batch, i);
        if (!item->rejection && qb_message_strip_routing_headers(&item->message, &batch->arena))
            pack_writer_add(staged, 0, &item->message);
        else if (!item->rejection)
            return qb_fail_memory(error);
    }
    return QBR_OK;
}

/* Never fails with QBR_ITEM, so @p range always covers the whole batch. */
static qbr_status put_batch(qb_session *self, xa_tx *tx, qb_batch *batch, qb_range *range,
                            qbr_error *error)
{
    peer_sink *sink = (peer_sink *)self->endpoint;
    remote_branch *branch = nullptr;
    remote_lease lease;
    (void)batch, (void)range;
    if (remote_session_acquire_lease(sink->session, &lease, error) == QBR_OK &&
        remote_branch_get_or_join(&branch, sink->session, &lease, tx, error) == QBR_OK &&
        remote_branch_put(branch, &((sink_session *)self)->staged, error) == QBR_OK)
        return QBR_OK;
    /* The queue was deleted or changed after stage_batch(), which detects that on the retry. */
    if (error->cause == QBR_CAUSE_NOT_FOUND || error->status == QBR_ITEM)
        return qb_fail(error, QBR_TRANSIENT, "%s", error->message);
    return error->status == QBR_UNKNOWN ? qb_error_set_status(error, QBR_TRANSIENT) : error->status;
}

remote_session *remote_sink_get_session(const qb_sink *sink)
{
    return ((const peer_sink *)sink)->session;
}

static void interrupt_sink(qb_endpoint *self)
{
    remote_session_interrupt(((peer_sink *)self)->session);
}

static void clear_session(qb_session *self)
{
    pack_writer_free(&((sink_session *)self)->staged);
}

static void close_sink(qb_endpoint *self)
{
    remote_session_close(((peer_sink *)self)->session);
    free(self);
}

qbr_status remote_sink_open(qb_sink **out, const qb_target *target, const qb_sink_options *options,
                            qbr_error *error)
{
    static const qb_endpoint_ops endpoint_ops = {.session_size = sizeof(sink_session),
                                                 .connect = connect_sink,
                                                 .clear_session = clear_session,
                                                 .interrupt = interrupt_sink,
                                                 .close = close_sink};
    static const qb_sink_ops ops = {.stage = stage_batch, .put = put_batch};
    (void)options;
    peer_sink *sink = calloc(1, sizeof *sink);
    if (!sink)
        return qb_fail_memory(error);
    sink->base =
        (qb_sink){.endpoint = {.ops = &endpoint_ops, .max_sessions = QB_MAX_WORKERS}, .ops = &ops};
    if (remote_session_open(&sink->session, target, REMOTE_MODE_PUT, error) != QBR_OK) {
        free(sink);
        return error->status;
    }
    *out = &sink->base;
    return QBR_OK;
}
