#include "rabbitmq/spool.h"

#include "broker/consumer.h"
#include "broker/retry_queue.h"
#include "rabbitmq/key.h"
#include "store/queue/inbox.h"

#include <inttypes.h>
#include <stdio.h>

/* The value of RMQ_KEY_HEADER is this version, then the series and digest of the key and of the
 * legacy key, all separated by colons. */
#define KEY_FORMAT "1"

static void add_key_header(qb_buffer *headers, const qb_item *item)
{
    const qb_inbox_key legacy_key = qb_inbox_get_legacy_key(item);
    char value[96];
    snprintf(value, sizeof value, KEY_FORMAT ":%" PRId64 ":%" PRId64 ":%" PRId64 ":%" PRId64,
             item->key.series, item->key.digest, legacy_key.series, legacy_key.digest);
    qb_headers_add(headers, qb_span_from_text(RMQ_KEY_HEADER), qb_span_from_text(value));
}

/* Moves RMQ_KEY_HEADER, which is the first header if present, to the item's keys. */
static qbr_status restore_keys(const rmq_spool *spool, qb_item *item, qb_arena *arena,
                               qbr_error *error)
{
    qb_span other_headers = item->message.headers;
    qb_span name;
    qb_span value;
    qb_inbox_key legacy_key = {0};
    int64_t *const fields[] = {&item->key.series, &item->key.digest, &legacy_key.series,
                               &legacy_key.digest};
    if (!qb_headers_next(&other_headers, &name, &value) ||
        !qb_span_equal_text(name, RMQ_KEY_HEADER))
        return QBR_OK;
    qb_span remaining = value;
    bool is_valid = qb_span_equal_text(qb_span_split(&remaining, ':'), KEY_FORMAT);
    for (size_t i = 0; is_valid && i < QB_COUNT(fields); i++)
        is_valid = remaining.data && qb_span_to_int(qb_span_split(&remaining, ':'), fields[i]);
    if (!is_valid)
        return qb_fail(error, QBR_FAILED,
                       "a message in queue \"%s\" needs a newer qbridge: header " RMQ_KEY_HEADER
                       " is \"%.*s\", expected format " KEY_FORMAT,
                       spool->name, QB_SPAN_ARGS(value));
    item->message.headers = other_headers;
    qb_inbox_set_legacy_key(item, legacy_key, arena);
    return arena->failed ? qb_fail_memory(error) : QBR_OK;
}

static qbr_status store_batch(rmq_spool *spool, qb_batch *batch, qbr_error *error)
{
    qb_store *store = spool->store;
    pack_writer messages = {0};
    store_inbox_row_vector inbox_rows = {0};
    qb_buffer headers = {0};
    if (qb_queue_get_or_create(store, spool->name, &spool->queue, error) != QBR_OK ||
        store_inbox_mark_duplicates(store, spool->scope, batch, error) != QBR_OK)
        return error->status;
    for (size_t i = 0; i < qb_batch_get_count(batch); i++) {
        const qb_item *item = qb_batch_get_item(batch, i);
        const store_inbox_row row = {qb_inbox_apply_scope(spool->scope, item->key),
                                     qb_realtime_ms() + spool->dedup_retention_ms};
        qb_message message = item->message;
        if (item->skip_reason == QB_SKIP_DUPLICATE)
            continue;
        if (item->key.digest != 0)
            QB_VECTOR_ADD(&inbox_rows, row);
        /* A processor deduplicates with the node's inbox, and so does not need the key again. */
        if (item->key.digest != 0 && spool->is_for_move) {
            headers.size = 0;
            add_key_header(&headers, item);
            qb_buffer_add_span(&headers, message.headers);
            message.headers = qb_buffer_get_span(&headers);
        }
        pack_writer_add(&messages, spool->queue.id, &message);
    }
    const qbr_status status =
        headers.failed
            ? qb_fail_memory(error)
            : store_inbox_write_transfer(
                  store, (store_transfer){.messages = &messages, .rows = &inbox_rows}, error);
    qb_buffer_free(&headers);
    QB_VECTOR_FREE(&inbox_rows);
    pack_writer_free(&messages);
    return status;
}

static void warn_once(rmq_spool *spool)
{
    char line[2 * QB_QUEUE_NAME_SIZE];
    if (spool->has_warned)
        return;
    spool->has_warned = true;
    snprintf(line, sizeof line,
             "moving redelivered messages to local queue \"%s\", so that a delivery limit cannot "
             "drop the messages; jobs on this node read that queue first",
             spool->name);
    spool->warn(spool->context, line);
}

/* @p status is that of the claim of @p batch. */
static qbr_status spool_deliveries(rmq_spool *spool, qb_batch *batch, qbr_status status,
                                   qbr_error *error)
{
    rmq_consumer *consumer = spool->consumer;
    if (status == QBR_OK)
        status = store_batch(spool, batch, error);

    /* After a crash here the broker delivers the messages again, and the inbox has their keys. */
    const size_t count = qb_batch_get_count(batch);
    pthread_mutex_lock(&consumer->connection.mutex);
    const bool had_succeeded = consumer->has_succeeded;
    for (size_t i = 0; i < count; i++) {
        if (status == QBR_OK)
            rmq_consumer_acknowledge(consumer, qb_batch_get_item(batch, i)->source_index, false);
        else
            rmq_consumer_release(consumer, qb_batch_get_item(batch, count - 1 - i)->source_index);
    }
    consumer->has_succeeded =
        had_succeeded; /* Spooling does not show that the job can process messages. */
    pthread_mutex_unlock(&consumer->connection.mutex);
    return status;
}

qbr_status rmq_spool_keep_group_order(rmq_spool *spool, qb_batch *batch, qbr_error *error)
{
    bool has_groups = false;
    if (!spool->reader)
        return QBR_OK;
    batch->ends_round = true;
    for (size_t i = 0; i < qb_batch_get_count(batch); i++)
        has_groups |= qb_batch_get_item(batch, i)->message.group.size > 0;
    if (!has_groups)
        return QBR_OK;
    const qbr_status status = spool_deliveries(spool, batch, QBR_OK, error);
    qb_batch_clear(batch);
    return status;
}

static qbr_status spool_unclaimed_deliveries(rmq_spool *spool, qbr_error *error)
{
    qb_batch batch = {0};
    pthread_mutex_lock(&spool->consumer->connection.mutex);
    qbr_status status = rmq_consumer_drain(spool->consumer, &batch, error);
    pthread_mutex_unlock(&spool->consumer->connection.mutex);
    status = spool_deliveries(spool, &batch, status, error);
    qb_batch_free(&batch);
    if (status == QBR_OK)
        warn_once(spool);
    return status;
}

static bool needs_spooling(rmq_consumer *consumer, bool is_closing)
{
    pthread_mutex_lock(&consumer->connection.mutex);
    const bool is_at_risk =
        rmq_consumer_exceeds_return_limit(consumer) ||
        (is_closing && consumer->first_unclaimed && consumer->delivery_limit == 0);
    const bool is_up = consumer->connection.state == RMQ_UP;
    pthread_mutex_unlock(&consumer->connection.mutex);
    /* If the connection is down, the broker has already requeued the deliveries. */
    return consumer->has_spool && is_at_risk && (is_up || !is_closing);
}

qbr_status rmq_spool_protect_deliveries(rmq_spool *spool, qbr_error *error)
{
    return needs_spooling(spool->consumer, false) ? spool_unclaimed_deliveries(spool, error)
                                                  : QBR_OK;
}

void rmq_spool_protect_before_close(rmq_spool *spool)
{
    qbr_error error;
    if (!needs_spooling(spool->consumer, true) ||
        spool_unclaimed_deliveries(spool, &error) == QBR_OK)
        return;
    qb_error_add_prefix(&error, "cannot move redelivered messages to queue \"%s\"", spool->name);
    spool->warn(spool->context, error.message);
}

static void close_reader(rmq_spool *spool)
{
    local_reader_close(spool->reader);
    spool->reader = nullptr;
}

/* Reads `queue`, and opens `reader` if the queue has messages. */
static qbr_status refresh_queue(rmq_spool *spool, qbr_error *error)
{
    qb_store *store = spool->store;
    if (qb_queue_find(store, spool->name, &spool->queue, error) != QBR_OK) {
        spool->queue = (qb_queue){0};
        if (error->cause != QBR_CAUSE_NOT_FOUND)
            return error->status;
    }
    if (spool->queue.depth == 0) {
        close_reader(spool); /* An empty queue can be deleted and recreated with another id. */
        return QBR_OK;
    }
    if (spool->reader)
        return QBR_OK;
    return local_reader_open(&spool->reader, store, &spool->queue,
                             &(local_reader_options){.order = spool->order}, error);
}

qbr_status rmq_spool_claim(rmq_spool *spool, xa_tx *tx, qb_limits limits, qb_batch *batch,
                           qbr_error *error)
{
    if (refresh_queue(spool, error) != QBR_OK)
        return error->status;
    if (!spool->reader)
        return QBR_OK;
    limits.prefetch_count = 0;
    do {
        if (local_reader_claim(spool->reader, tx, limits, batch, error) != QBR_OK)
            return error->status;
    } while (qb_batch_get_count(batch) == 0 && batch->source_state == QB_MORE);
    batch->source_state = QB_MORE; /* The consumer is read next. */
    /* The consumer's `remaining_limit` is not known until this batch has committed. */
    batch->ends_round = qb_batch_get_count(batch) > 0;
    for (size_t i = 0; i < qb_batch_get_count(batch); i++)
        if (restore_keys(spool, qb_batch_get_item(batch, i), &batch->arena, error) != QBR_OK)
            return error->status;
    return QBR_OK;
}

void rmq_spool_rewind(rmq_spool *spool)
{
    if (spool->reader)
        local_reader_rewind(spool->reader);
}

qbr_status rmq_spool_init(rmq_spool *spool, rmq_consumer *consumer, const qb_target *target,
                          qbr_error *error)
{
    spool->consumer = consumer;
    spool->store = target->store;
    spool->warn = target->warn;
    spool->context = target->context;
    /* An in-memory store is less durable than the broker. */
    consumer->has_spool = !qb_store_get_log(target->store)->in_memory;
    spool->dedup_retention_ms = target->address.dedup_retention_ms;
    spool->scope = broker_get_inbox_scope();
    return broker_choose_retry_queue(spool->name, spool->store, &RMQ_SYNTAX, target->address.name,
                                     RMQ_QUEUE, error) == QBR_OK
               ? refresh_queue(spool, error)
               : error->status;
}

void rmq_spool_free(rmq_spool *spool)
{
    close_reader(spool);
}
