#include "kafka/source.h"

#include "broker/source.h"
#include "kafka/consumer.h"
#include "tm/crash_point.h"

typedef struct kafka_source {
    qb_source base;
    kafka_consumer consumer;
    qb_address address;
    struct qb_store *store;
} kafka_source;

static kafka_consumer *get_consumer(void *source)
{
    return &((kafka_source *)source)->consumer;
}

static qbr_status connect_source(qb_endpoint *self, qbr_error *error)
{
    return kafka_consumer_connect(get_consumer(self), error);
}

static qbr_status claim_batch(qb_session *session, xa_tx *tx, qb_limits limits, qb_batch *batch,
                              qbr_error *error)
{
    return kafka_consumer_claim(get_consumer(session->endpoint), &session->offset_reader, !tx,
                                limits, batch, error);
}

static qbr_status dispose_rejected(qb_session *session, xa_tx *tx, qb_batch *batch,
                                   qbr_error *error)
{
    const kafka_source *source = (kafka_source *)session->endpoint;
    return broker_dead_letter_rejected(source->store, &source->address, tx, batch, error);
}

static void on_batch_committed(qb_session *session, const qb_batch *batch)
{
    /* After a crash here the group's offsets are behind, and the destination's count. */
    xa_mark_crash_point("unacknowledged");
    kafka_consumer_record_commit(get_consumer(session->endpoint), &batch->offsets,
                                 batch->cumulative);
}

static void rewind_source(qb_source *self)
{
    kafka_consumer_rewind(get_consumer(self));
}

/* Another job's commit is progress, so the claim is repeated at once from the new offsets. */
static bool handle_error([[maybe_unused]] qb_endpoint *self, qbr_error *error)
{
    return error->status == QBR_TRANSIENT && error->cause == QBR_CAUSE_EXISTS;
}

static int64_t count_items([[maybe_unused]] qb_source *self)
{
    return -1;
}

static void wait_for_items(qb_source *self, int64_t timeout_ms, [[maybe_unused]] qb_event *stop)
{
    kafka_consumer *consumer = get_consumer(self);
    kafka_consumer_wait(consumer, consumer->client.event, timeout_ms);
}

static void finish_source(qb_source *self)
{
    kafka_consumer_close(get_consumer(self));
}

static void interrupt_source(qb_endpoint *self)
{
    kafka_client_interrupt(&get_consumer(self)->client);
}

static void close_source(qb_endpoint *self)
{
    kafka_consumer_close(get_consumer(self));
    free(self);
}

qbr_status kafka_source_open(qb_source **out, const qb_target *target,
                             const qb_source_options *options, qbr_error *error)
{
    static const qb_endpoint_ops endpoint_ops = {.connect = connect_source,
                                                 .handle_error = handle_error,
                                                 .interrupt = interrupt_source,
                                                 .close = close_source};
    static const qb_source_ops ops = {.claim = claim_batch,
                                      .dispose_rejected = dispose_rejected,
                                      .on_committed = on_batch_committed,
                                      .rewind = rewind_source,
                                      .count_items = count_items,
                                      .wait = wait_for_items,
                                      .finish = finish_source};
    kafka_source *source = calloc(1, sizeof *source);
    if (!source)
        return qb_fail_memory(error);
    source->base = (qb_source){.endpoint = {.ops = &endpoint_ops, .max_sessions = QB_MAX_WORKERS},
                               .ops = &ops,
                               .order = options->order,
                               .exclusive_lock_id = options->exclusive_lock_id,
                               .stores_offsets = true,
                               .keeps_transactions = options->keeps_transactions};
    source->address = target->address;
    source->store = target->store;
    kafka_consumer *consumer = &source->consumer;
    consumer->is_following = options->is_following;
    consumer->is_read_only = options->is_read_only;
    consumer->keeps_transactions = options->keeps_transactions;
    consumer->warn = target->warn;
    if (kafka_client_init(&consumer->client, target, error) != QBR_OK) {
        free(source);
        return error->status;
    }
    *out = &source->base;
    return QBR_OK;
}
