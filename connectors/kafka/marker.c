#include "kafka/marker.h"

#include "base/wire.h"
#include "kafka/record.h"
#include "store/queue/checkpoint.h"

#include <stdio.h>

enum {
    MARKER_FORMAT = 1
};

typedef struct stored_marker {
    uint64_t format;
    kafka_marker marker;
} stored_marker;

typedef struct checkpoint_name {
    char text[XA_NAME_SIZE + 16];
} checkpoint_name;

typedef enum record_state {
    RECORD_UNDECIDED,
    RECORD_VISIBLE,
    RECORD_SKIPPED, /* The consumer has passed its offset. */
    RECORD_REPLACED /* Its offset is outside the log, or has another record. */
} record_state;

static checkpoint_name format_name(const xa_id *run)
{
    checkpoint_name name;
    snprintf(name.text, sizeof name.text, "kafka marker %s", xa_id_format(run, XA_RUN).text);
    return name;
}

qbr_status kafka_write_marker(qb_store *store, const xa_id *run, const kafka_marker *marker,
                              qbr_error *error)
{
    qb_buffer data = {0};
    qb_wire_add_number(&data, MARKER_FORMAT);
    qb_wire_add_number(&data, marker->number);
    qb_wire_add_number(&data, (uint64_t)marker->partition);
    qb_wire_add_number(&data, (uint64_t)marker->offset);
    qb_wire_add_number(&data, (uint64_t)marker->hash);
    return store_checkpoint_overwrite(store, format_name(run).text, &data, error);
}

qbr_status kafka_delete_marker(qb_store *store, const xa_id *run, qbr_error *error)
{
    return store_checkpoint_overwrite(store, format_name(run).text, &(qb_buffer){0}, error);
}

/* A damaged part gives the number 0, which proves nothing. */
static void on_part(void *context, [[maybe_unused]] const char *name, qb_span data)
{
    stored_marker *stored = context;
    kafka_marker *marker = &stored->marker;
    qb_wire wire = {data, false};
    stored->format = qb_wire_read_number(&wire);
    marker->number = qb_wire_read_number(&wire);
    marker->partition = (int32_t)qb_wire_read_bounded(&wire, INT32_MAX);
    marker->offset = (int64_t)qb_wire_read_number(&wire);
    marker->hash = (int64_t)qb_wire_read_number(&wire);
    if (!qb_wire_is_complete(&wire))
        marker->number = 0;
}

static qbr_status classify_event(const kafka_client *client, const kafka_marker *marker,
                                 const rd_kafka_message_t *event, record_state *out,
                                 qbr_error *error)
{
    if (event->err == RD_KAFKA_RESP_ERR__AUTO_OFFSET_RESET)
        *out = RECORD_REPLACED;
    else if (event->err && event->err != RD_KAFKA_RESP_ERR__PARTITION_EOF)
        return kafka_fail(client, event->err, rdk.rd_kafka_message_errstr(event), error);
    else if (event->offset > marker->offset)
        *out = RECORD_SKIPPED;
    else if (event->offset == marker->offset && !event->err)
        *out = kafka_hash_record(event) == marker->hash ? RECORD_VISIBLE : RECORD_REPLACED;
    return QBR_OK;
}

/* A consumer of committed records waits while an earlier transaction of any producer is open. */
static qbr_status await_record(kafka_client *client, const kafka_marker *marker, record_state *out,
                               qbr_error *error)
{
    const int64_t deadline_ms = qb_monotonic_ms() + KAFKA_TIMEOUT_MS;
    qbr_status status = QBR_OK;
    if (rdk.rd_kafka_consume_start(client->topic, marker->partition, marker->offset) != 0)
        return kafka_fail(client, rdk.rd_kafka_last_error(), nullptr, error);
    while (status == QBR_OK && *out == RECORD_UNDECIDED) {
        rd_kafka_message_t *event =
            rdk.rd_kafka_consume(client->topic, marker->partition, KAFKA_POLL_MS);
        status = event ? classify_event(client, marker, event, out, error)
                       : kafka_client_check(client, deadline_ms, error);
        if (event)
            rdk.rd_kafka_message_destroy(event);
    }
    rdk.rd_kafka_consume_stop(client->topic, marker->partition);
    return status;
}

static qbr_status read_record(kafka_client *client, const kafka_marker *marker,
                              const char *isolation_level, record_state *out, qbr_error *error)
{
    const kafka_setting settings[] = {{"isolation.level", isolation_level},
                                      {"enable.auto.commit", "false"},
                                      {"auto.offset.reset", "error"},
                                      {"enable.partition.eof", "true"},
                                      {"fetch.wait.max.ms", "20"},
                                      {"queued.min.messages", "1"},
                                      {"receive.message.max.bytes", "1000000000"},
                                      {}};
    *out = RECORD_UNDECIDED;
    qbr_status status = kafka_client_open(
        client, &(kafka_client_options){.type = RD_KAFKA_CONSUMER, .settings = settings}, error);
    if (status == QBR_OK)
        status = kafka_client_describe(client, error);
    if (status == QBR_OK && marker->partition < client->partition_count)
        status = await_record(client, marker, out, error);
    kafka_client_close(client);
    return status != QBR_OK && error->cause == QBR_CAUSE_NOT_FOUND ? QBR_OK : status;
}

qbr_status kafka_query_marker(kafka_client *client, qb_store *store, const xa_id *id,
                              xa_marker_state *out, qbr_error *error)
{
    stored_marker stored = {0};
    record_state state = RECORD_UNDECIDED;
    if (store_checkpoint_read(store, format_name(id).text, &(int64_t){0}, on_part, &stored,
                              error) != QBR_OK)
        return error->status;
    if (stored.format > MARKER_FORMAT)
        return store_checkpoint_fail_format("the marker of a Kafka transaction", stored.format,
                                            MARKER_FORMAT, error);
    const kafka_marker marker = stored.marker;
    if (marker.number == id->number &&
        read_record(client, &marker, "read_committed", &state, error) != QBR_OK)
        return error->status;
    *out =
        marker.number > id->number || state == RECORD_VISIBLE ? XA_HAS_MARKER : XA_MARKER_UNKNOWN;
    if (state != RECORD_SKIPPED)
        return QBR_OK;
    /* The record was aborted, unless compaction has removed it. */
    if (read_record(client, &marker, "read_uncommitted", &state, error) != QBR_OK)
        return error->status;
    if (state == RECORD_VISIBLE)
        *out = XA_NEVER_COMMITTED;
    return QBR_OK;
}
