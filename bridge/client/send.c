#include "client/message.h"
#include "client/queue.h"
#include "client/tx.h"
#include "store/queue/branch.h"

#include <inttypes.h>
#include <stdio.h>

qb_message message_prepare_for_send(qbr_message *message, qb_id_generator *id_generator,
                                    bool is_remote, qb_buffer *scratch)
{
    qb_message *view = &message->view;
    view->id = qb_id_generate(id_generator);
    qb_id_format(&view->id, message->id);
    view->sent_at = qb_realtime_ms();
    view->due_at = message->delay_ms ? view->sent_at + message->delay_ms : 0;
    view->expires_at = message->time_to_live_ms ? view->sent_at + message->time_to_live_ms : 0;

    qb_message stored = *view;
    stored.attempts = 0;
    stored.target_queue_kind = QB_TARGET_TRANSACTIONAL;
    const bool has_delivery_timeout =
        is_remote && message->delivery_timeout_ms &&
        (!message->time_to_live_ms || message->delivery_timeout_ms < message->time_to_live_ms);
    if (stored.headers.size == 0 && !has_delivery_timeout)
        return stored;
    scratch->size = 0;
    qb_headers_add_without_routing(scratch, stored.headers);
    if (has_delivery_timeout) {
        char final_expiry[24];
        snprintf(final_expiry, sizeof final_expiry, "%" PRId64, stored.expires_at);
        qb_headers_add(scratch, qb_span_from_text(QB_EXPIRY_AFTER_DELIVERY),
                       qb_span_from_text(final_expiry));
        stored.expires_at = stored.sent_at + message->delivery_timeout_ms;
    }
    stored.headers = qb_buffer_get_span(scratch);
    return stored;
}

/* The caller holds the queue's mutex. */
static qbr_status add_to_branch(qbr_queue *queue, qbr_tx *tx, store_branch *branch,
                                qbr_message *message, qbr_error *error)
{
    const queue_location *location = &queue->location;
    qb_destination *destination = &queue->destination;
    qb_buffer headers = {0};
    bool is_unmatched = false;
    if (destination_refresh(destination, error) != QBR_OK ||
        destination_check(destination, &message->view, error) != QBR_OK ||
        (destination->queue.id == 0 &&
         qb_queue_get_or_create(destination->store, location->queue.name, &destination->queue,
                                error) != QBR_OK))
        return error->status;
    if (queue->body_limit != (size_t)destination->queue.max_body)
        queue->body_limit = (size_t)destination->queue.max_body;

    qb_message stored =
        message_prepare_for_send(message, &tx->pooled.id_generator,
                                 location->is_remote || location->queue.is_topic, &headers);
    if (location->is_remote)
        stored.target_queue_kind = message->any_kind       ? QB_TARGET_ANY
                                   : tx->non_transactional ? QB_TARGET_NON_TRANSACTIONAL
                                                           : QB_TARGET_TRANSACTIONAL;
    const qbr_status status =
        headers.failed ? qb_fail_memory(error)
                       : store_branch_send(branch, destination, &stored, &is_unmatched, error);
    if (status == QBR_OK && is_unmatched)
        tx->unmatched_count++;
    qb_buffer_free(&headers);
    return status;
}

static qbr_status send_in_tx(qbr_queue *queue, qbr_tx *tx, qbr_message *message, qbr_error *error)
{
    const queue_location *location = &queue->location;
    store_branch *branch = nullptr;
    if (tx->node != location->node)
        return qb_fail(error, QBR_USAGE, "the transaction and the queue belong to different nodes");
    if (location_check_send(location, !tx->non_transactional, error) != QBR_OK ||
        store_branch_get_or_create(&branch, location->node->store, tx->tx, error) != QBR_OK ||
        store_branch_spill(branch, error) != QBR_OK)
        return error->status;
    pthread_mutex_lock(&queue->mutex);
    const qbr_status status = add_to_branch(queue, tx, branch, message, error);
    pthread_mutex_unlock(&queue->mutex);
    return status;
}

qbr_status qbr_queue_send(qbr_queue *queue, qbr_tx *tx, qbr_message *message, qbr_error *error)
{
    if (message->setter_error)
        return qb_fail(error, message->setter_error == MESSAGE_NO_MEMORY ? QBR_FAILED : QBR_USAGE,
                       "the message cannot be sent: %s", message->setter_error);
    if (tx)
        return send_in_tx(queue, tx, message, error);
    if (qbr_tx_begin_plain(&tx, queue->location.node, error) != QBR_OK)
        return error->status;
    return tx_commit_or_rollback(tx, send_in_tx(queue, tx, message, error), error);
}
