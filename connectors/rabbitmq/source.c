#include "rabbitmq/source.h"

#include "broker/source.h"
#include "rabbitmq/spool.h"
#include "tm/crash_point.h"

#include <stdlib.h>

enum {
    MAX_PREFETCH = 16000,
    MAX_ORDERED_PREFETCH = 2000,
    MAX_SCANNED = 10000, /* Each message that a scan receives counts towards its delivery limit. */
    MAX_WAIT_MS = 30000
};

typedef struct rmq_source {
    qb_source base;
    qb_address address;
    rmq_consumer consumer;
    rmq_spool spool;
    size_t scanned_spool_count; /* Since the last rewind. */
} rmq_source;

typedef struct source_session {
    qb_session base;
    bool is_from_spool; /* The session's batch. */
} source_session;

static rmq_consumer *lock_consumer(rmq_source *source)
{
    pthread_mutex_lock(&source->consumer.connection.mutex);
    return &source->consumer;
}

static qbr_status connect_source(qb_endpoint *self, qbr_error *error)
{
    rmq_consumer *consumer = lock_consumer((rmq_source *)self);
    const qbr_status status = rmq_consumer_open(consumer, error);
    pthread_mutex_unlock(&consumer->connection.mutex);
    return status;
}

/* The spool's messages precede the consumer's, so the spool is read only while no delivery is
 * claimed. */
static qbr_status claim_from_spool(rmq_source *source, xa_tx *tx, qb_limits limits, qb_batch *batch,
                                   qbr_error *error)
{
    rmq_consumer *consumer = lock_consumer(source);
    const bool is_consumer_idle = consumer->claimed_count == 0;
    pthread_mutex_unlock(&consumer->connection.mutex);
    if (!is_consumer_idle)
        return QBR_OK;
    if (tx && rmq_spool_protect_deliveries(&source->spool, error) != QBR_OK)
        return error->status;
    return rmq_spool_claim(&source->spool, tx, limits, batch, error);
}

static qbr_status claim_from_consumer(rmq_source *source, const xa_tx *tx, qb_limits limits,
                                      qb_batch *batch, qbr_error *error)
{
    rmq_consumer *consumer = lock_consumer(source);
    consumer->in_order = source->base.order != QB_ANY_ORDER;
    consumer->max_prefetch = qb_max(consumer->max_prefetch,
                                    qb_min(consumer->in_order ? MAX_ORDERED_PREFETCH : MAX_PREFETCH,
                                           2 * QB_MAX_WORKERS * limits.items));
    const size_t max_count = MAX_SCANNED - qb_min(MAX_SCANNED, source->scanned_spool_count);
    const qbr_status status = tx ? rmq_consumer_claim(consumer, limits, batch, error)
                                 : rmq_consumer_scan(consumer, max_count, limits, batch, error);
    pthread_mutex_unlock(&consumer->connection.mutex);
    return status;
}

/* If @p tx is nullptr, the scan ends with QB_PASS_ENDED after MAX_SCANNED messages. */
static qbr_status claim_batch(qb_session *session, xa_tx *tx, qb_limits limits, qb_batch *batch,
                              qbr_error *error)
{
    rmq_source *source = (rmq_source *)session->endpoint;
    qbr_status status = claim_from_spool(source, tx, limits, batch, error);
    ((source_session *)session)->is_from_spool = qb_batch_get_count(batch) > 0;
    if (!tx)
        source->scanned_spool_count += qb_batch_get_count(batch);
    if (status == QBR_OK && qb_batch_get_count(batch) == 0) {
        status = claim_from_consumer(source, tx, limits, batch, error);
        if (status == QBR_OK && tx)
            status = rmq_spool_keep_group_order(&source->spool, batch, error);
    }
    broker_finish_claim(batch, &source->address);
    return status;
}

static qbr_status dispose_rejected(qb_session *session, xa_tx *tx, qb_batch *batch,
                                   qbr_error *error)
{
    const rmq_source *source = (rmq_source *)session->endpoint;
    return broker_dead_letter_rejected(source->spool.store, &source->address, tx, batch, error);
}

/* Batches are decided in order, so all batches before @p batch have committed too. */
static void on_batch_committed(qb_session *session, const qb_batch *batch)
{
    const size_t count = qb_batch_get_count(batch);
    rmq_consumer *consumer = lock_consumer((rmq_source *)session->endpoint);
    /* After a crash here the broker redelivers the messages, and the inbox has their keys. */
    xa_mark_crash_point("unacknowledged");
    for (size_t i = 0; i < count; i++)
        consumer->remaining_limit += consumer->remaining_limit < UINT64_MAX &&
                                     qb_batch_get_item(batch, i)->skip_reason == QB_SKIP_DUPLICATE;
    if (((source_session *)session)->is_from_spool)
        consumer->remaining_limit -= qb_min(consumer->remaining_limit, count);
    else if (count > 0)
        rmq_consumer_acknowledge(consumer, qb_batch_get_item(batch, count - 1)->source_index, true);
    pthread_mutex_unlock(&consumer->connection.mutex);
}

static void rewind_source(qb_source *self)
{
    rmq_source *source = (rmq_source *)self;
    rmq_consumer *consumer = lock_consumer(source);
    consumer->last_attempt_failed |= consumer->claimed_count > 0;
    rmq_consumer_rewind(consumer);
    pthread_mutex_unlock(&consumer->connection.mutex);
    rmq_spool_rewind(&source->spool);
    source->scanned_spool_count = 0;
}

static void finish_source(qb_source *self)
{
    rewind_source(self);
    rmq_spool_protect_before_close(&((rmq_source *)self)->spool);
}

static int64_t count_items(qb_source *self)
{
    rmq_consumer *consumer = lock_consumer((rmq_source *)self);
    const int64_t ready_count = consumer->connection.ready_count;
    pthread_mutex_unlock(&consumer->connection.mutex);
    return ready_count + ((rmq_source *)self)->spool.queue.depth;
}

static void wait_for_items(qb_source *self, int64_t timeout_ms, qb_event *stop)
{
    rmq_consumer *consumer = lock_consumer((rmq_source *)self);
    (void)stop;
    rmq_consumer_wait(consumer, timeout_ms < 0 ? MAX_WAIT_MS : timeout_ms);
    pthread_mutex_unlock(&consumer->connection.mutex);
}

static void interrupt_source(qb_endpoint *self)
{
    rmq_connection_interrupt(&((rmq_source *)self)->consumer.connection);
}

static void close_source(qb_endpoint *self)
{
    rmq_source *source = (rmq_source *)self;
    rmq_spool_free(&source->spool);
    rmq_consumer_free(&source->consumer);
    free(source);
}

qbr_status rmq_source_open(qb_source **out, const qb_target *target,
                           const qb_source_options *options, qbr_error *error)
{
    static const qb_endpoint_ops endpoint_ops = {.session_size = sizeof(source_session),
                                                 .connect = connect_source,
                                                 .interrupt = interrupt_source,
                                                 .close = close_source};
    static const qb_source_ops ops = {.claim = claim_batch,
                                      .dispose_rejected = dispose_rejected,
                                      .on_committed = on_batch_committed,
                                      .rewind = rewind_source,
                                      .count_items = count_items,
                                      .wait = wait_for_items,
                                      .finish = finish_source};
    rmq_source *source = calloc(1, sizeof *source);
    if (!source)
        return qb_fail_memory(error);
    source->base = (qb_source){.endpoint = {.ops = &endpoint_ops, .max_sessions = QB_MAX_WORKERS},
                               .ops = &ops,
                               .order = options->order,
                               .exclusive_lock_id = options->exclusive_lock_id,
                               .at_least_once = true};
    source->consumer.remaining_limit = options->limit ? options->limit : UINT64_MAX;
    source->spool = (rmq_spool){.is_for_move = true, .order = options->order};
    source->address = target->address;
    if (rmq_consumer_init(&source->consumer, &target->address, error) != QBR_OK ||
        rmq_spool_init(&source->spool, &source->consumer, target, error) != QBR_OK) {
        close_source(&source->base.endpoint);
        return error->status;
    }
    *out = &source->base;
    return QBR_OK;
}
