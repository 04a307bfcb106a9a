#include "kafka/sink.h"

#include "kafka/producer.h"

#include <inttypes.h>

enum {
    WORKER_COUNT = 2 /* One claims and stages a batch while the other has the transaction. */
};

typedef struct kafka_sink {
    qb_sink base;
    kafka_producer producer;
} kafka_sink;

typedef struct sink_session {
    qb_session base;
    debezium_event_vector events; /* Of the staged batch. */
    qb_buffer scratch;
} sink_session;

static bool writes_events(const kafka_producer *producer)
{
    return producer->client.url.parameters[KAFKA_FORMAT][0] != '\0';
}

static qbr_status connect_sink(qb_endpoint *self, qbr_error *error)
{
    return kafka_producer_connect(&((kafka_sink *)self)->producer, error);
}

/* Events are compressed, so only the broker knows whether one is too large. */
static qbr_status stage_batch(qb_session *session, qb_batch *batch, qbr_error *error)
{
    const kafka_producer *producer = &((kafka_sink *)session->endpoint)->producer;
    if (writes_events(producer))
        return debezium_write_events(&((sink_session *)session)->events, batch, error);
    for (size_t i = 0; i < qb_batch_get_count(batch); i++) {
        qb_item *item = qb_batch_get_item(batch, i);
        qbr_error reason;
        if (!qb_message_strip_routing_headers(&item->message, &batch->arena))
            return qb_fail_memory(error);
        const size_t size = kafka_get_record_size(&item->message);
        if (item->rejection || size <= (size_t)producer->max_record_bytes)
            continue;
        (void)qb_fail_as(&reason, QBR_ITEM, QBR_CAUSE_TOO_LARGE,
                         "the record needs up to %zu bytes, and the max.message.bytes of topic "
                         "\"%s\" is %" PRId64,
                         size, producer->client.url.path, producer->max_record_bytes);
        qb_batch_reject(batch, item, &reason);
    }
    return QBR_OK;
}

/* A change may have no event, and a transaction needs a record as its marker. */
static qbr_status put_events(sink_session *session, xa_tx *tx, const qb_batch *batch,
                             qb_range range, qbr_error *error)
{
    kafka_producer *producer = &((kafka_sink *)session->base.endpoint)->producer;
    const int64_t now_ms = qb_realtime_ms();
    qbr_status status = QBR_OK;
    for (size_t i = 0; i < session->events.count && status == QBR_OK; i++) {
        const debezium_event *event = &session->events.items[i];
        if (event->item_index < range.from || event->item_index >= range.to ||
            qb_batch_get_item(batch, event->item_index)->rejection)
            continue;
        if (xa_tx_join(tx, &producer->resource, error) != QBR_OK)
            return error->status;
        const kafka_record record = kafka_write_event(event, now_ms, &session->scratch);
        status = kafka_producer_send(producer, &record, error);
    }
    return status == QBR_OK && session->scratch.failed ? qb_fail_memory(error) : status;
}

static qbr_status put_batch(qb_session *session, xa_tx *tx, qb_batch *batch, qb_range *range,
                            qbr_error *error)
{
    kafka_producer *producer = &((kafka_sink *)session->endpoint)->producer;
    const int64_t now_ms = qb_realtime_ms();
    if (writes_events(producer))
        return put_events((sink_session *)session, tx, batch, *range, error);
    qbr_status status = xa_tx_join(tx, &producer->resource, error);
    for (size_t i = range->from; i < range->to && status == QBR_OK; i++) {
        const qb_item *item = qb_batch_get_item(batch, i);
        if (item->rejection)
            continue;
        const kafka_record record = kafka_write_record(&item->message, now_ms, &batch->arena);
        status = kafka_producer_send(producer, &record, error);
    }
    return status == QBR_OK && batch->arena.failed ? qb_fail_memory(error) : status;
}

static xa_resource *get_resource(qb_endpoint *self)
{
    kafka_producer *producer = &((kafka_sink *)self)->producer;
    return producer->identity[0] ? &producer->resource : nullptr;
}

static void interrupt_sink(qb_endpoint *self)
{
    kafka_client_interrupt(&((kafka_sink *)self)->producer.client);
}

static void clear_session(qb_session *self)
{
    QB_VECTOR_FREE(&((sink_session *)self)->events);
    qb_buffer_free(&((sink_session *)self)->scratch);
}

static void close_sink(qb_endpoint *self)
{
    kafka_client_close(&((kafka_sink *)self)->producer.client);
    free(self);
}

qbr_status kafka_sink_open(qb_sink **out, const qb_target *target,
                           [[maybe_unused]] const qb_sink_options *options, qbr_error *error)
{
    static const qb_endpoint_ops endpoint_ops = {.session_size = sizeof(sink_session),
                                                 .connect = connect_sink,
                                                 .clear_session = clear_session,
                                                 .get_resource = get_resource,
                                                 .interrupt = interrupt_sink,
                                                 .close = close_sink};
    static const qb_sink_ops ops = {.stage = stage_batch, .put = put_batch};
    kafka_sink *sink = calloc(1, sizeof *sink);
    if (!sink)
        return qb_fail_memory(error);
    sink->base = (qb_sink){.endpoint = {.ops = &endpoint_ops, .max_sessions = WORKER_COUNT},
                           .ops = &ops,
                           .serial_puts = true};
    if (kafka_producer_init(&sink->producer, target, error) != QBR_OK) {
        free(sink);
        return error->status;
    }
    *out = &sink->base;
    return QBR_OK;
}
