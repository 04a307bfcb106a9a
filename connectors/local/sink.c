#include "local/sink.h"

#include <stdio.h>
#include <stdlib.h>
#include <strings.h>

#include "base/set.h"
#include "store/queue/branch.h"
#include "store/queue/inbox.h"
#include "store/queue/offsets.h"

typedef struct local_queue_sink {
    qb_sink base;
    qb_store *store;
    qb_target_queue_kind target_queue_kind;
    char source_name[QB_QUEUE_NAME_SIZE];
    bool is_requeue;
    bool is_dry_run, is_atomic;
    bool routes_to_origin;      /* Each message goes to its origin. */
    bool is_move;               /* The messages may have passed through a broker before. */
    qb_queue queue;             /* Unset with `routes_to_origin`. */
    qb_queue dead_letter_queue; /* `id` is 0 unless items can have dead letters attached. */
} local_queue_sink;

typedef struct sink_session {
    qb_session base;
    qb_destination destination; /* With `routes_to_origin`, the last that was looked up. */
    char delivery_nonce[QB_ID_TEXT_SIZE]; /* Of the session's batch. */
    qb_set duplicate_ids; /* Each message with one of these ids needs a distinct nonce. */
} sink_session;

static local_queue_sink *get_sink(const sink_session *session)
{
    return (local_queue_sink *)session->base.endpoint;
}

static qbr_status connect_session(qb_session *self, qbr_error *error)
{
    sink_session *session = (sink_session *)self;
    const local_queue_sink *sink = get_sink(session);
    destination_free(&session->destination);
    session->destination = (qb_destination){.store = sink->store,
                                            .queue = sink->queue,
                                            .may_repeat_ids = sink->is_move,
                                            .source_name = sink->source_name};
    return destination_refresh(&session->destination, error);
}

static qbr_status route_to_origin(local_queue_sink *sink, qb_destination *destination,
                                  const qb_message *message, qbr_error *error)
{
    qb_queue *queue = &destination->queue;
    if (!sink->routes_to_origin)
        return QBR_OK;
    const qb_span origin = qb_headers_find(message->headers, qb_span_from_text(QB_DEAD_ORIGIN));
    if (!origin.data)
        return qb_fail(error, QBR_ITEM, "the message does not name an origin queue");
    if (queue->id != 0 && strcasecmp(origin.data, queue->name) == 0)
        return QBR_OK;
    /* A message from a broker's queue returns through an outgoing queue, which may not exist
     * yet. */
    destination_free(destination);
    qbr_status status = (qb_is_broker_outgoing_name(origin.data)
                             ? qb_queue_get_or_create
                             : qb_queue_find)(sink->store, origin.data, queue, error);
    if (status == QBR_OK)
        status = destination_refresh(destination, error);
    if (status != QBR_OK)
        queue->id = 0;
    return status != QBR_OK && error->cause == QBR_CAUSE_NOT_FOUND
               ? qb_error_set_status(error, QBR_ITEM)
               : status;
}

static qb_message build_stored_message(const sink_session *session, const qb_batch *batch,
                                       const qb_item *item, qb_buffer *headers)
{
    const local_queue_sink *sink = get_sink(session);
    qb_message message = item->message;
    const bool needs_nonce =
        sink->is_move && qb_is_broker_outgoing_name(session->destination.queue.name);
    if (!sink->routes_to_origin)
        message.target_queue_kind = (uint8_t)sink->target_queue_kind;
    if (!sink->is_requeue && !needs_nonce)
        return message;
    headers->size = 0;
    (sink->is_requeue ? qb_headers_add_for_requeue
                      : qb_headers_add_without_routing)(headers, message.headers);
    char item_nonce[QB_ID_TEXT_SIZE + 24];
    const bool is_duplicate =
        needs_nonce && qb_set_contains(&session->duplicate_ids, qb_message_hash_id(&message));
    if (is_duplicate)
        snprintf(item_nonce, sizeof item_nonce, "%s/%zu", session->delivery_nonce,
                 (size_t)(item - qb_batch_get_item(batch, 0)));
    if (needs_nonce)
        qb_headers_add(headers, qb_span_from_text(QB_DELIVERY_NONCE),
                       qb_span_from_text(is_duplicate ? item_nonce : session->delivery_nonce));
    message.headers = qb_buffer_get_span(headers);
    message.attempts = sink->is_requeue ? 0 : message.attempts;
    return message;
}

static qbr_status generate_delivery_nonce(sink_session *session, const qb_batch *batch,
                                          qbr_error *error)
{
    const qb_id nonce = qb_id_generate(&(qb_id_generator){0});
    qb_set *duplicate_ids = &session->duplicate_ids;
    qb_set visited_ids = {0};
    bool is_added = true;
    qb_id_format(&nonce, session->delivery_nonce);
    qb_set_free(duplicate_ids);
    for (size_t i = 0; i < qb_batch_get_count(batch) && is_added; i++) {
        const uint64_t identity = qb_message_hash_id(&qb_batch_get_item(batch, i)->message);
        is_added = qb_set_add(
            qb_set_contains(&visited_ids, identity) ? duplicate_ids : &visited_ids, identity);
    }
    qb_set_free(&visited_ids);
    return is_added ? QBR_OK : qb_fail_memory(error);
}

static qbr_status check_message(sink_session *session, qb_item *item, const qb_message *message,
                                qbr_error *error)
{
    if (destination_check(&session->destination, message, error) != QBR_OK)
        return error->status;
    /* Otherwise put_batch() finds the unmatched messages, so that each selector runs once. */
    if (!(get_sink(session)->is_atomic || get_sink(session)->is_dry_run) ||
        !destination_is_unmatched(&session->destination, message))
        return QBR_OK;
    item->dead_letter_reason = QB_UNMATCHED_REASON;
    return get_sink(session)->is_atomic ? qb_fail(error, QBR_ITEM, QB_UNMATCHED_REASON) : QBR_OK;
}

static qbr_status stage_batch(qb_session *self, qb_batch *batch, qbr_error *error)
{
    sink_session *session = (sink_session *)self;
    local_queue_sink *sink = get_sink(session);
    qb_queue *queue = &session->destination.queue;
    qb_buffer headers = {0};
    queue->id = sink->routes_to_origin ? 0 : queue->id;
    qbr_status status = destination_refresh(&session->destination, error);
    if (status == QBR_OK && sink->is_move &&
        (sink->routes_to_origin || qb_is_broker_outgoing_name(queue->name)))
        status = generate_delivery_nonce(session, batch, error);
    for (size_t i = 0; i < qb_batch_get_count(batch) && status == QBR_OK; i++) {
        qb_item *item = qb_batch_get_item(batch, i);
        if (item->rejection)
            continue;
        /* The delivery timeout no longer applies to a message taken back from an outgoing queue. */
        if (item->message.expires_at != 0 && !qb_queue_get_destination(queue) &&
            qb_headers_find(item->message.headers, qb_span_from_text(QB_EXPIRY_AFTER_DELIVERY))
                .data)
            batch->arena.failed |= !qb_message_strip_routing_headers(&item->message, &batch->arena);
        if ((status = route_to_origin(sink, &session->destination, &item->message, error)) ==
            QBR_OK) {
            const qb_message message = build_stored_message(session, batch, item, &headers);
            status = check_message(session, item, &message, error);
        }
        if (status == QBR_ITEM) {
            qb_batch_reject(batch, item, error);
            status = QBR_OK;
        }
    }
    qb_buffer_free(&headers);
    return status;
}

static qbr_status put_batch(qb_session *self, xa_tx *tx, qb_batch *batch, qb_range *range,
                            qbr_error *error)
{
    sink_session *session = (sink_session *)self;
    local_queue_sink *sink = get_sink(session);
    qb_buffer headers = {0};
    store_branch *branch = nullptr;
    qbr_status status = store_branch_get_or_create(&branch, sink->store, tx, error);
    if (status == QBR_OK && sink->is_atomic)
        store_branch_set_atomic_run(branch);
    for (size_t i = range->from; i < range->to && status == QBR_OK; i++) {
        qb_item *item = qb_batch_get_item(batch, i);
        if (item->rejection)
            continue;
        const qb_message *dead_letter = item->dead_letter;
        if (dead_letter)
            status = store_branch_put(branch, &sink->dead_letter_queue, dead_letter, error);
        if (status != QBR_OK || (dead_letter && item->message.body.size == 0))
            continue;
        if ((status = route_to_origin(sink, &session->destination, &item->message, error)) !=
            QBR_OK)
            break;
        const qb_message message = build_stored_message(session, batch, item, &headers);
        bool is_unmatched = false;
        status = headers.failed ? qb_fail_memory(error)
                                : store_branch_send(branch, &session->destination, &message,
                                                    &is_unmatched, error);
        item->dead_letter_reason = is_unmatched ? QB_UNMATCHED_REASON : nullptr;
    }
    qb_buffer_free(&headers);
    if (status == QBR_OK && range->from < range->to &&
        qb_batch_get_item(batch, range->from)->label.data)
        store_branch_set_labels(branch, qb_batch_get_item(batch, range->from)->label,
                                qb_batch_get_item(batch, range->to - 1)->label);
    if (status == QBR_OK && batch->cumulative)
        status = store_branch_spill(branch, error);
    /* QBR_ITEM means that an origin queue was deleted after stage_batch(). The next attempt rejects
     * its messages. */
    return status == QBR_ITEM ? qb_error_set_status(error, QBR_TRANSIENT) : status;
}

static qbr_status deduplicate_batch(qb_session *self, xa_tx *tx, qb_batch *batch, qbr_error *error)
{
    const sink_session *session = (sink_session *)self;
    const local_queue_sink *sink = get_sink(session);
    return store_inbox_deduplicate(
        sink->store, qb_inbox_make_scope(qb_span_from_text(session->destination.queue.name)), tx,
        batch, error);
}

static qbr_status read_offsets(qb_session *self, const qb_stream *stream, qb_stored_offsets *out,
                               qbr_error *error)
{
    const local_queue_sink *sink = get_sink((sink_session *)self);
    return store_offsets_read(sink->store, sink->queue.name, stream, out, error);
}

static qbr_status write_offsets(qb_session *self, xa_tx *tx, const qb_offset_update *update,
                                qbr_error *error)
{
    const local_queue_sink *sink = get_sink((sink_session *)self);
    return store_branch_write_offsets(sink->store, tx, sink->queue.name, update, error);
}

static void clear_session(qb_session *self)
{
    qb_set_free(&((sink_session *)self)->duplicate_ids);
    destination_free(&((sink_session *)self)->destination);
}

static void close_sink(qb_endpoint *self)
{
    free(self);
}

qbr_status local_sink_open(qb_sink **out, qb_store *store, const qb_queue *queue,
                           const local_sink_options *options, qbr_error *error)
{
    static const qb_endpoint_ops endpoint_ops = {.session_size = sizeof(sink_session),
                                                 .connect_session = connect_session,
                                                 .clear_session = clear_session,
                                                 .close = close_sink};
    static const qb_sink_ops ops = {.stage = stage_batch,
                                    .deduplicate = deduplicate_batch,
                                    .read_offsets = read_offsets,
                                    .write_offsets = write_offsets,
                                    .put = put_batch};
    local_queue_sink *sink = malloc(sizeof *sink);
    if (!sink)
        return qb_fail_memory(error);
    *sink = (local_queue_sink){
        .base = {.endpoint = {.ops = &endpoint_ops, .max_sessions = QB_MAX_WORKERS}, .ops = &ops},
        .store = store,
        .target_queue_kind = options->target_queue_kind,
        .is_dry_run = options->is_dry_run,
        .is_atomic = options->is_atomic,
        .is_requeue = options->provenance == QB_REQUEUED,
        .is_move = options->provenance != QB_FIRST_DELIVERY,
        .routes_to_origin = !queue,
        .queue = queue ? *queue : (qb_queue){0}};
    snprintf(sink->source_name, sizeof sink->source_name, "%s",
             options->source_name ? options->source_name : "");
    if (options->stores_dead_letters &&
        qb_queue_find(store, QB_DEAD_XACT_NAME, &sink->dead_letter_queue, error) != QBR_OK) {
        free(sink);
        return error->status;
    }
    *out = &sink->base;
    return QBR_OK;
}
