#include <stdio.h>
#include <stdlib.h>
#include <strings.h>

#include "client/message.h"
#include "client/queue.h"
#include "client/tx.h"
#include "message/selector.h"
#include "node/recovery.h"

enum {
    /* A transaction prefetches one message per this many received from a queue. */
    RECEIVES_PER_PREFETCH = 16,
    MAX_PREFETCH_COUNT = 1024,
    MAX_PREFETCH_BYTES = 256 << 10
};

struct qbr_cursor {
    qb_source *source;
    qb_session *session;
    qb_batch batch;
    size_t next_index;
    size_t read_ahead;
    qbr_message borrowed_message;
};

static qbr_status open_source(qb_source **source, qb_session **session, qbr_queue *queue,
                              const qb_source_options *options, qbr_error *error)
{
    node_recover(queue->location.node, nullptr, false);
    return location_open_source_session(source, session, &queue->location, options, error);
}

/* @p tx owns the source, which is reused for later receives from @p queue. */
static qbr_status get_or_open_source(tx_source **out, qbr_queue *queue, qbr_tx *tx,
                                     const qb_conditions *conditions, qbr_error *error)
{
    const queue_location *location = &queue->location;
    tx_source new_source = {0};
    if (tx->is_foreign && location->is_remote)
        return qb_fail(error, QBR_USAGE,
                       "a transaction of another transaction manager cannot receive from a peer");
    for (size_t i = 0; i < tx->sources.count; i++) {
        *out = &tx->sources.items[i];
        if (strcasecmp((*out)->address, location_get_address(location)) == 0)
            return (*out)->source->ops->set_conditions((*out)->source, conditions, error);
    }
    if (!QB_VECTOR_RESERVE(&tx->sources, 1))
        return qb_fail_memory(error);
    const qbr_status status =
        open_source(&new_source.source, &new_source.session, queue,
                    &(qb_source_options){.conditions = conditions, .holds_groups = true}, error);
    if (status != QBR_OK)
        return status;
    snprintf(new_source.address, sizeof new_source.address, "%s", location_get_address(location));
    QB_VECTOR_ADD(&tx->sources, new_source);
    *out = &tx->sources.items[tx->sources.count - 1];
    return QBR_OK;
}

static qbr_status claim_batch(const tx_source *cached_source, qbr_tx *tx, size_t max_count,
                              int64_t timeout_ms, qb_batch *batch, qbr_error *error)
{
    qb_source *source = cached_source->source;
    const int64_t start = qb_monotonic_ms();
    for (;;) {
        qb_batch_clear(batch);
        const qb_lock_timeout previous =
            qb_set_lock_timeout((qb_lock_timeout){.timeout_ms = timeout_ms});
        const qbr_status status = source->ops->claim(
            cached_source->session, tx->tx,
            (qb_limits){max_count, max_count > 1 ? MAX_PREFETCH_BYTES : SIZE_MAX, 0, 0}, batch,
            error);
        qb_set_lock_timeout(previous);
        if (status != QBR_OK)
            return timeout_ms > 0 && error->cause == QBR_CAUSE_LOCKED ? QBR_TIMEOUT : status;
        if (qb_batch_get_count(batch) > 0)
            return QBR_OK;
        if (batch->source_state == QB_MORE || node_recover(tx->node, nullptr, false))
            continue;
        const int64_t remaining_ms = timeout_ms - (qb_monotonic_ms() - start);
        if (timeout_ms >= 0 && remaining_ms <= 0)
            return QBR_TIMEOUT;
        if (source->compacts_store)
            source->ops->run_idle_tasks(source);
        source->ops->wait(source, timeout_ms < 0 ? -1 : remaining_ms, nullptr);
    }
}

/* Each claim is a write to the store, so the claim size grows with `received_count`. */
static qbr_status prefetch_messages(tx_source *source, qbr_tx *tx, int64_t timeout_ms,
                                    qbr_error *error)
{
    const size_t max_count =
        qb_min(MAX_PREFETCH_COUNT, 1 + source->received_count / RECEIVES_PER_PREFETCH);
    const qbr_status status =
        claim_batch(source, tx, max_count, timeout_ms, &source->prefetched, error);
    for (size_t i = 0; i < qb_batch_get_count(&source->prefetched); i++)
        qb_batch_get_item(&source->prefetched, i)->skip_reason = QB_SKIP_UNCONFIRMED;
    source->next_index = 0;
    return status;
}

static qbr_status find_prefetched(tx_source *source, const qb_conditions *conditions, qb_item **out,
                                  qbr_error *error)
{
    const size_t count = qb_batch_get_count(&source->prefetched);
    qb_selector *selector = nullptr;
    while (source->next_index < count &&
           qb_batch_get_item(&source->prefetched, source->next_index)->skip_reason !=
               QB_SKIP_UNCONFIRMED)
        source->next_index++;
    if (source->next_index < count && qb_selector_open(&selector, conditions, error) != QBR_OK)
        return error->status;
    for (size_t i = source->next_index; i < count && !*out; i++) {
        qb_item *item = qb_batch_get_item(&source->prefetched, i);
        if (item->skip_reason == QB_SKIP_UNCONFIRMED &&
            qb_selector_matches(selector, &item->message))
            *out = item;
    }
    qb_selector_free(selector);
    return QBR_OK;
}

static qbr_status receive_in_tx(qbr_message **out, qbr_queue *queue, qbr_tx *tx,
                                const qbr_selector *selector, int64_t timeout_ms, qbr_error *error)
{
    qb_conditions conditions;
    tx_source *cached_source = nullptr;
    qb_item *item = nullptr;
    qb_batch batch = {0};
    if (tx->node != queue->location.node)
        return qb_fail(error, QBR_USAGE, "the transaction and the queue belong to different nodes");
    if (!location_has_capability(&queue->location, QB_CAN_PREPARE))
        return qb_fail(
            error, QBR_USAGE,
            "a broker cannot join a transaction, so its queues are read by a move or a processor");
    if (!tx->non_transactional && queue->location.queue.kind != QB_TRANSACTIONAL)
        return qb_fail(error, QBR_FAILED, "queue \"%s\" is not transactional",
                       queue->location.queue.name);
    qbr_status status = read_selector(&conditions, selector, error);
    if (status != QBR_OK ||
        (status = get_or_open_source(&cached_source, queue, tx, &conditions, error)) != QBR_OK ||
        (status = find_prefetched(cached_source, &conditions, &item, error)) != QBR_OK)
        return status;
    const bool is_remote = queue->location.is_remote;
    if (!item && !selector && !is_remote && !tx->is_borrowed &&
        cached_source->received_count >= RECEIVES_PER_PREFETCH) {
        status = prefetch_messages(cached_source, tx, timeout_ms, error);
        item = status == QBR_OK ? qb_batch_get_item(&cached_source->prefetched, 0) : nullptr;
    } else if (!item) {
        status = claim_batch(cached_source, tx, 1, timeout_ms, &batch, error);
        if (status == QBR_OK && is_remote)
            status = cached_source->source->ops->dispose_rejected(cached_source->session, tx->tx,
                                                                  &batch, error);
        item = status == QBR_OK ? qb_batch_get_item(&batch, 0) : nullptr;
    }
    if (item) {
        item->skip_reason = QB_SKIP_INVALID;
        cached_source->received_count++;
        /* A commit must not remove a message that was not returned to the caller. */
        if ((status = message_copy(out, &item->message, error)) != QBR_OK)
            tx->failure = *error;
    }
    qb_batch_free(&batch);
    return status;
}

qbr_status qbr_queue_receive(qbr_message **out, qbr_queue *queue, qbr_tx *tx,
                             const qbr_selector *selector, int64_t timeout_ms, qbr_error *error)
{
    *out = nullptr;
    if (tx)
        return receive_in_tx(out, queue, tx, selector, timeout_ms, error);
    if (qbr_tx_begin_plain(&tx, queue->location.node, error) != QBR_OK)
        return error->status;
    const qbr_status status = tx_commit_or_rollback(
        tx, receive_in_tx(out, queue, tx, selector, timeout_ms, error), error);
    /* After QBR_UNKNOWN the message may have been removed, so `*out` may be the only copy. */
    if (status != QBR_OK && status != QBR_UNKNOWN) {
        qbr_message_free(*out);
        *out = nullptr;
    }
    return status;
}

qbr_status qbr_cursor_open(qbr_cursor **out, qbr_queue *queue, const qbr_selector *selector,
                           qbr_error *error)
{
    qbr_cursor *cursor = calloc(1, sizeof *cursor);
    *out = nullptr;
    if (!cursor)
        return qb_fail_memory(error);
    qb_conditions conditions;
    if (read_selector(&conditions, selector, error) != QBR_OK ||
        open_source(&cursor->source, &cursor->session, queue,
                    &(qb_source_options){.conditions = &conditions, .is_read_only = true},
                    error) != QBR_OK) {
        free(cursor);
        return error->status;
    }
    cursor->read_ahead = 1;
    *out = cursor;
    return QBR_OK;
}

qbr_status qbr_cursor_next(const qbr_message **out, qbr_cursor *cursor, qbr_error *error)
{
    qb_batch *batch = &cursor->batch;
    *out = nullptr;
    while (cursor->next_index == qb_batch_get_count(batch)) {
        const qb_limits limits = {cursor->read_ahead, MAX_PREFETCH_BYTES, 0, 0};
        qb_batch_clear(batch);
        cursor->next_index = 0;
        cursor->read_ahead = qb_min(MAX_PREFETCH_COUNT, 2 * cursor->read_ahead);
        if (cursor->source->ops->claim(cursor->session, nullptr, limits, batch, error) != QBR_OK) {
            qb_batch_clear(batch);
            return error->status;
        }
        if (qb_batch_get_count(batch) == 0 && batch->source_state != QB_MORE)
            return QBR_TIMEOUT;
    }
    message_init_borrowed(&cursor->borrowed_message,
                          &qb_batch_get_item(batch, cursor->next_index++)->message);
    *out = &cursor->borrowed_message;
    return QBR_OK;
}

void qbr_cursor_close(qbr_cursor *cursor)
{
    if (!cursor)
        return;
    qb_source_close(cursor->source);
    qb_batch_free(&cursor->batch);
    free(cursor);
}
