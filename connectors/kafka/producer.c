#include "kafka/producer.h"

#include <inttypes.h>
#include <stddef.h>
#include <stdio.h>

enum {
    MAX_BATCH_BYTES = 1000000,
    BATCH_OVERHEAD_BYTES = 512,
    /* A broker closes the connection of a request that exceeds 100 MiB, by default. */
    UNKNOWN_LIMIT_BYTES = 64 << 20,
    BUFFER_KIB = 8 << 10,
    ABORT_TIMEOUT_MS = 3000,
    STOP_GRACE_MS = 1000
};

typedef rd_kafka_error_t *transaction_step_fn(rd_kafka_t *handle, int timeout_ms);

static kafka_producer *get_producer(void *client)
{
    return (kafka_producer *)(void *)((char *)client - offsetof(kafka_producer, client));
}

/* Takes @p failure. */
static qbr_status check_failure(kafka_producer *producer, rd_kafka_error_t *failure,
                                qbr_error *error)
{
    if (!failure)
        return QBR_OK;
    producer->has_failed = true;
    (void)kafka_fail(&producer->client, rdk.rd_kafka_error_code(failure),
                     rdk.rd_kafka_error_string(failure), error);
    rdk.rd_kafka_error_destroy(failure);
    return error->status;
}

/* A call of @p step that has timed out is resumed by the next one. */
static qbr_status run_step(kafka_producer *producer, transaction_step_fn *step, int64_t timeout_ms,
                           qbr_error *error)
{
    for (const int64_t deadline_ms = qb_monotonic_ms() + timeout_ms;;) {
        rd_kafka_error_t *failure = step(producer->client.handle, KAFKA_POLL_MS);
        if (!failure || !rdk.rd_kafka_error_is_retriable(failure))
            return check_failure(producer, failure, error);
        rdk.rd_kafka_error_destroy(failure);
        if (kafka_client_check(&producer->client, deadline_ms, error) != QBR_OK) {
            producer->has_failed = true;
            return error->status;
        }
    }
}

static bool is_record_error(rd_kafka_resp_err_t code)
{
    return code == RD_KAFKA_RESP_ERR_MSG_SIZE_TOO_LARGE ||
           code == RD_KAFKA_RESP_ERR_RECORD_LIST_TOO_LARGE ||
           code == RD_KAFKA_RESP_ERR_INVALID_RECORD;
}

static void on_delivery([[maybe_unused]] rd_kafka_t *handle, const rd_kafka_message_t *record,
                        void *client)
{
    kafka_producer *producer = get_producer(client);
    kafka_marker *marker = &producer->marker;
    producer->unacknowledged_bytes -= record->key_len + record->len;
    if (!producer->delivery_error || is_record_error(record->err))
        producer->delivery_error = record->err;
    if (!record->err && marker->offset < 0)
        *marker = (kafka_marker){marker->number, record->partition, record->offset,
                                 kafka_hash_record(record)};
}

static void add_callbacks(rd_kafka_conf_t *configuration)
{
    rdk.rd_kafka_conf_set_dr_msg_cb(configuration, on_delivery);
}

static void close_handle(kafka_producer *producer)
{
    kafka_client_close(&producer->client);
    producer->is_transactional = false;
    producer->unacknowledged_bytes = 0;
    producer->delivery_error = RD_KAFKA_RESP_ERR_NO_ERROR;
}

static qbr_status open_transactional_handle(kafka_producer *producer, const char *name,
                                            qbr_error *error)
{
    char batch_bytes[24];
    char buffer_kib[24];
    const int64_t limit = producer->max_record_bytes;
    snprintf(batch_bytes, sizeof batch_bytes, "%zu",
             qb_min(MAX_BATCH_BYTES,
                    qb_max(BATCH_OVERHEAD_BYTES + 1, (size_t)limit) - BATCH_OVERHEAD_BYTES));
    snprintf(buffer_kib, sizeof buffer_kib, "%" PRId64, BUFFER_KIB + limit / 1024);
    const kafka_setting settings[] = {
        {"transactional.id", name},
        {"partitioner", "murmur2_random"},
        {"compression.codec", producer->client.url.parameters[KAFKA_FORMAT][0] ? "lz4" : "none"},
        {"message.max.bytes", "1000000000"},
        {"batch.size", batch_bytes},
        {"queue.buffering.max.kbytes", buffer_kib},
        {"linger.ms", "500"},
        /* The coordinator refuses a transaction until it has completed the previous one. */
        {"retry.backoff.ms", "10"},
        {}};
    close_handle(producer);
    return kafka_client_open(&producer->client,
                             &(kafka_client_options){RD_KAFKA_PRODUCER, settings, add_callbacks},
                             error);
}

/* A new handle fences every earlier one of @p run, and waits until their last transaction has
 * committed or aborted. */
static qbr_status attach_to_run(kafka_producer *producer, const xa_id *run, qbr_error *error)
{
    kafka_client *client = &producer->client;
    char name[sizeof KAFKA_NAME_PREFIX + XA_NAME_SIZE];
    if (producer->is_transactional && producer->run.run == run->run && !producer->has_failed)
        return QBR_OK;
    snprintf(name, sizeof name, KAFKA_NAME_PREFIX "%s", xa_id_format(run, XA_RUN).text);
    producer->has_failed = true;
    /* With no connection yet, librdkafka would seek the coordinator only after half a second. */
    if (open_transactional_handle(producer, name, error) != QBR_OK ||
        (kafka_client_describe(client, error) != QBR_OK && error->cause != QBR_CAUSE_NOT_FOUND))
        return error->status;
    if (strcmp(client->cluster_id, producer->identity) != 0)
        return qb_fail(error, QBR_FAILED, "the address reaches more than one Kafka cluster");
    if (run_step(producer, rdk.rd_kafka_init_transactions, KAFKA_TIMEOUT_MS, error) != QBR_OK)
        return error->status;
    producer->run = *run;
    producer->is_transactional = true;
    producer->has_failed = false;
    return QBR_OK;
}

static qbr_status begin_branch(xa_resource *self, const xa_id *id, qbr_error *error)
{
    kafka_producer *producer = (kafka_producer *)self;
    if (producer->has_failed)
        return qb_fail_as(error, QBR_TRANSIENT, QBR_CAUSE_OVERTAKEN,
                          "an earlier Kafka transaction has failed");
    producer->marker = (kafka_marker){.number = id->number, .offset = -1};
    return attach_to_run(producer, id, error) == QBR_OK
               ? check_failure(producer, rdk.rd_kafka_begin_transaction(producer->client.handle),
                               error)
               : error->status;
}

/* An abort is proved by the aborted record, and never by a missing marker. */
static qbr_status register_run([[maybe_unused]] xa_resource *self,
                               [[maybe_unused]] const xa_id *run, [[maybe_unused]] qbr_error *error)
{
    return QBR_OK;
}

static qbr_status check_deliveries(const kafka_producer *producer, qbr_error *error)
{
    const rd_kafka_resp_err_t code = producer->delivery_error;
    if (!code)
        return QBR_OK;
    if (!is_record_error(code))
        return kafka_fail(&producer->client, code, nullptr, error);
    return qb_fail_as(error, QBR_ITEM,
                      code == RD_KAFKA_RESP_ERR_INVALID_RECORD ? QBR_CAUSE_OTHER
                                                               : QBR_CAUSE_TOO_LARGE,
                      "topic \"%s\" refuses the message: %s", producer->client.url.path,
                      rdk.rd_kafka_err2str(code));
}

/* Waits until at most @p max_count records are unacknowledged, for as long as their number falls.
 */
static qbr_status await_deliveries(kafka_producer *producer, int max_count, qbr_error *error)
{
    rd_kafka_t *handle = producer->client.handle;
    int64_t deadline_ms = 0;
    for (int previous_count = -1, count; (count = rdk.rd_kafka_outq_len(handle)) > max_count;
         previous_count = count) {
        if (count != previous_count)
            deadline_ms = qb_monotonic_ms() + KAFKA_TIMEOUT_MS;
        /* A full batch needs no flush, during which librdkafka polls without sleeping. */
        if (producer->unacknowledged_bytes >
            (size_t)producer->client.partition_count * MAX_BATCH_BYTES)
            rdk.rd_kafka_poll(handle, 1);
        else
            rdk.rd_kafka_flush(handle, 1);
        if (producer->delivery_error)
            break;
        if (kafka_client_check(&producer->client, deadline_ms, error) != QBR_OK)
            return error->status;
    }
    return check_deliveries(producer, error);
}

/* librdkafka copies the data, though its parameter is not const. */
static rd_kafka_vu_t make_bytes_field(rd_kafka_vtype_t type, qb_span bytes)
{
    rd_kafka_vu_t field = {type, .u.mem.size = bytes.size};
    memcpy((void *)&field.u.mem.ptr, (const void *)&bytes.data, sizeof bytes.data);
    return field;
}

qbr_status kafka_producer_send(kafka_producer *producer, const kafka_record *record,
                               qbr_error *error)
{
    rd_kafka_t *handle = producer->client.handle;
    const rd_kafka_vu_t fields[] = {{RD_KAFKA_VTYPE_RKT, .u.rkt = producer->client.topic},
                                    {RD_KAFKA_VTYPE_PARTITION, .u.i32 = record->partition},
                                    {RD_KAFKA_VTYPE_MSGFLAGS, .u.i = RD_KAFKA_MSG_F_COPY},
                                    make_bytes_field(RD_KAFKA_VTYPE_KEY, record->key),
                                    make_bytes_field(RD_KAFKA_VTYPE_VALUE, record->value),
                                    {RD_KAFKA_VTYPE_TIMESTAMP, .u.i64 = record->timestamp},
                                    {RD_KAFKA_VTYPE_HEADERS, .u.headers = record->headers}};
    qbr_status status = QBR_OK;
    for (rd_kafka_error_t *failure; status == QBR_OK && (failure = rdk.rd_kafka_produceva(
                                                             handle, fields, QB_COUNT(fields)));) {
        const rd_kafka_resp_err_t code = rdk.rd_kafka_error_code(failure);
        rdk.rd_kafka_error_destroy(failure);
        if (code == RD_KAFKA_RESP_ERR__QUEUE_FULL) {
            status = await_deliveries(producer, rdk.rd_kafka_outq_len(handle) / 2, error);
            continue;
        }
        rdk.rd_kafka_poll(handle, 0);
        status =
            kafka_fail(&producer->client,
                       producer->delivery_error ? producer->delivery_error : code, nullptr, error);
        /* The record that was refused is an earlier one, which the commit reports. */
        if (is_record_error(producer->delivery_error))
            status = QBR_ITEM;
    }
    if (status == QBR_OK)
        producer->unacknowledged_bytes += record->key.size + record->value.size;
    else
        rdk.rd_kafka_headers_destroy(record->headers);
    return status == QBR_ITEM ? QBR_OK : status;
}

static qbr_status write_marker(xa_resource *self, qbr_error *error)
{
    kafka_producer *producer = (kafka_producer *)self;
    if (await_deliveries(producer, 0, error) != QBR_OK)
        return error->status;
    /* A broker gives no offset for a batch that it has recognized as a repeat. */
    if (producer->marker.offset < 0)
        return qb_fail(error, QBR_TRANSIENT, "Kafka did not report the offset of any record");
    return kafka_write_marker(producer->store, &producer->run, &producer->marker, error);
}

static qbr_status commit_branch(xa_resource *self, qbr_error *error)
{
    return run_step((kafka_producer *)self, rdk.rd_kafka_commit_transaction, KAFKA_TIMEOUT_MS,
                    error) == QBR_OK
               ? QBR_OK
               : qb_error_set_status(error, QBR_UNKNOWN);
}

/* librdkafka's requests do not name a transaction, so a delayed abort could end the next one. That
 * one therefore gets a new handle, and so a new epoch. */
static bool rollback_branch(xa_resource *self)
{
    kafka_producer *producer = (kafka_producer *)self;
    qbr_error ignored;
    const bool is_aborted =
        run_step(producer, rdk.rd_kafka_abort_transaction, ABORT_TIMEOUT_MS, &ignored) == QBR_OK;
    close_handle(producer);
    producer->has_failed = true;
    return is_aborted;
}

static qbr_status fence_run(xa_resource *self, const xa_id *run, [[maybe_unused]] bool terminate,
                            bool *is_fenced, qbr_error *error)
{
    *is_fenced = true;
    return attach_to_run((kafka_producer *)self, run, error);
}

static qbr_status query_outcome(xa_resource *self, const xa_id *id, xa_marker_state *out,
                                qbr_error *error)
{
    kafka_producer *producer = (kafka_producer *)self;
    if (attach_to_run(producer, id, error) != QBR_OK)
        return error->status;
    close_handle(producer);
    return kafka_query_marker(&producer->client, producer->store, id, out, error);
}

static qbr_status delete_markers(xa_resource *self, const xa_id *last, qbr_error *error)
{
    return last->number == 0 ? kafka_delete_marker(((kafka_producer *)self)->store, last, error)
                             : QBR_OK;
}

static void close_resource(xa_resource *self)
{
    close_handle((kafka_producer *)self);
    free(self);
}

qbr_status kafka_producer_init(kafka_producer *producer, const qb_target *target, qbr_error *error)
{
    static const xa_resource_ops ops = {.begin = begin_branch,
                                        .rollback = rollback_branch,
                                        .fence = fence_run,
                                        .close = close_resource,
                                        .register_run = register_run,
                                        .write_marker = write_marker,
                                        .commit = commit_branch,
                                        .query_outcome = query_outcome,
                                        .delete_markers = delete_markers};
    producer->resource = (xa_resource){
        .ops = &ops,
        .locator = {XA_LAST_RESOURCE, producer->identity, "", producer->client.address, ""}};
    producer->store = target->store;
    producer->max_record_bytes = UNKNOWN_LIMIT_BYTES;
    producer->client.grace_ms = STOP_GRACE_MS;
    return kafka_client_init(&producer->client, target, error);
}

qbr_status kafka_producer_connect(kafka_producer *producer, qbr_error *error)
{
    kafka_client *client = &producer->client;
    kafka_topic_config config;
    close_handle(producer);
    if (kafka_client_describe(client, error) != QBR_OK ||
        kafka_read_topic_config(client, &config, error) != QBR_OK)
        return error->status;
    memcpy(producer->identity, client->cluster_id, sizeof producer->identity);
    producer->max_record_bytes = config.is_known ? config.max_message_bytes : UNKNOWN_LIMIT_BYTES;
    producer->has_failed = false;
    return QBR_OK;
}

qbr_status kafka_producer_reopen(xa_resource **out, const qb_target *target, qbr_error *error)
{
    kafka_producer *producer = calloc(1, sizeof *producer);
    if (!producer)
        return qb_fail_memory(error);
    if (kafka_producer_init(producer, target, error) != QBR_OK ||
        (kafka_client_describe(&producer->client, error) != QBR_OK &&
         error->cause != QBR_CAUSE_NOT_FOUND)) {
        close_resource(&producer->resource);
        return error->status;
    }
    memcpy(producer->identity, producer->client.cluster_id, sizeof producer->identity);
    *out = &producer->resource;
    return QBR_OK;
}
