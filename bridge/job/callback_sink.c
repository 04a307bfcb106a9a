#include "job/callback_sink.h"

#include <stdlib.h>

#include "client/message.h"
#include "store/queue/branch.h"
#include "store/queue/inbox.h"
#include "store/queue/offsets.h"

#define OFFSET_DESTINATION "(receive)" /* Not the name of any queue. */

typedef struct callback_sink {
    qb_sink base;
    qb_store *store;
    const qbr_move_options *options;
} callback_sink;

qbr_status move_emit_message(const qbr_move_options *options, const qb_message *view,
                             qbr_error *error)
{
    qbr_message message;
    if (!options->on_message)
        return QBR_OK;
    message_init_borrowed(&message, view);
    qb_error_set(error, QBR_CAUSE_OTHER, "the callback failed");
    return options->on_message(options->context, &message, error) == QBR_OK
               ? QBR_OK
               : qb_error_set_status(error, QBR_FAILED);
}

static qbr_status deliver_batch(qb_session *session, xa_tx *tx, qb_batch *batch, qb_range *range,
                                qbr_error *error)
{
    const qbr_move_options *options = ((callback_sink *)session->endpoint)->options;
    (void)tx;
    for (size_t i = range->from; i < range->to; i++)
        if (qb_batch_get_item(batch, i)->skip_reason != QB_SKIP_DUPLICATE &&
            move_emit_message(options, &qb_batch_get_item(batch, i)->message, error) != QBR_OK)
            return QBR_FAILED;
    if (options->on_flush && options->on_flush(options->context, error) != QBR_OK)
        return qb_error_set_status(error, QBR_FAILED);
    return QBR_OK;
}

static qbr_status deduplicate_batch(qb_session *session, xa_tx *tx, qb_batch *batch,
                                    qbr_error *error)
{
    return store_inbox_deduplicate(((callback_sink *)session->endpoint)->store,
                                   qb_inbox_make_scope(qb_span_from_text("")), tx, batch, error);
}

static qbr_status read_offsets(qb_session *session, const qb_stream *stream, qb_stored_offsets *out,
                               qbr_error *error)
{
    return store_offsets_read(((callback_sink *)session->endpoint)->store, OFFSET_DESTINATION,
                              stream, out, error);
}

static qbr_status write_offsets(qb_session *session, xa_tx *tx, const qb_offset_update *update,
                                qbr_error *error)
{
    return store_branch_write_offsets(((callback_sink *)session->endpoint)->store, tx,
                                      OFFSET_DESTINATION, update, error);
}

static void close_sink(qb_endpoint *self)
{
    free(self);
}

qbr_status callback_sink_open(qb_sink **out, qb_store *store, const qbr_move_options *options,
                              qbr_error *error)
{
    static const qb_endpoint_ops endpoint_ops = {.close = close_sink};
    static const qb_sink_ops ops = {.deduplicate = deduplicate_batch,
                                    .read_offsets = read_offsets,
                                    .write_offsets = write_offsets,
                                    .put = deliver_batch};
    callback_sink *sink = malloc(sizeof *sink);
    if (!sink)
        return qb_fail_memory(error);
    *sink = (callback_sink){
        .base = {.endpoint = {.ops = &endpoint_ops, .max_sessions = 1}, .ops = &ops},
        .store = store,
        .options = options};
    *out = &sink->base;
    return QBR_OK;
}
