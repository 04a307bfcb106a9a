#include "kafka/requests.h"

typedef struct admin_request {
    kafka_client *client;
    rd_kafka_queue_t *queue;
    rd_kafka_AdminOptions_t *options;
    rd_kafka_event_t *result;
} admin_request;

static admin_request begin_request(kafka_client *client)
{
    const admin_request request = {
        .client = client,
        .queue = rdk.rd_kafka_queue_new(client->handle),
        .options = rdk.rd_kafka_AdminOptions_new(client->handle, RD_KAFKA_ADMIN_OP_ANY)};
    rdk.rd_kafka_AdminOptions_set_request_timeout(request.options, KAFKA_TIMEOUT_MS, nullptr, 0);
    return request;
}

static qbr_status await_result(admin_request *request, qbr_error *error)
{
    const int64_t deadline_ms = qb_monotonic_ms() + KAFKA_TIMEOUT_MS;
    while (!(request->result = rdk.rd_kafka_queue_poll(request->queue, KAFKA_POLL_MS)))
        if (kafka_client_check(request->client, deadline_ms, error) != QBR_OK)
            return error->status;
    return QBR_OK;
}

static void end_request(const admin_request *request)
{
    if (request->result)
        rdk.rd_kafka_event_destroy(request->result);
    rdk.rd_kafka_AdminOptions_destroy(request->options);
    rdk.rd_kafka_queue_destroy(request->queue);
}

static void read_entry(kafka_topic_config *out, const rd_kafka_ConfigEntry_t *entry)
{
    const qb_span name = qb_span_from_text(rdk.rd_kafka_ConfigEntry_name(entry));
    const qb_span value = qb_span_from_text(rdk.rd_kafka_ConfigEntry_value(entry));
    if (!value.data)
        return;
    if (qb_span_equal_text(name, "max.message.bytes"))
        out->is_known = qb_span_to_int(value, &out->max_message_bytes);
    else if (qb_span_equal_text(name, "retention.ms"))
        qb_span_to_int(value, &out->retention_ms);
    else if (qb_span_equal_text(name, "cleanup.policy"))
        out->is_compacted = strstr(value.data, "compact") != nullptr;
    else if (qb_span_equal_text(name, "unclean.leader.election.enable"))
        out->allows_unclean_election = qb_span_equal_text(value, "true");
}

static rd_kafka_resp_err_t read_entries(kafka_topic_config *out, rd_kafka_event_t *result)
{
    size_t count = 0;
    if (rdk.rd_kafka_event_error(result))
        return rdk.rd_kafka_event_error(result);
    const rd_kafka_ConfigResource_t *resource =
        rdk.rd_kafka_DescribeConfigs_result_resources(result, &count)[0];
    const rd_kafka_ConfigEntry_t **entries = rdk.rd_kafka_ConfigResource_configs(resource, &count);
    for (size_t i = 0; i < count; i++)
        read_entry(out, entries[i]);
    return rdk.rd_kafka_ConfigResource_error(resource);
}

qbr_status kafka_read_topic_config(kafka_client *client, kafka_topic_config *out, qbr_error *error)
{
    admin_request request = begin_request(client);
    rd_kafka_ConfigResource_t *resource =
        rdk.rd_kafka_ConfigResource_new(RD_KAFKA_RESOURCE_TOPIC, client->url.path);
    *out = (kafka_topic_config){0};
    rdk.rd_kafka_DescribeConfigs(client->handle, &resource, 1, request.options, request.queue);
    rdk.rd_kafka_ConfigResource_destroy(resource);
    qbr_status status = await_result(&request, error);
    const rd_kafka_resp_err_t code = status == QBR_OK ? read_entries(out, request.result) : 0;
    if (code && code != RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED)
        status = kafka_fail(client, code, nullptr, error);
    end_request(&request);
    return status;
}

static qbr_status check_creation(const kafka_client *client, rd_kafka_event_t *result,
                                 qbr_error *error)
{
    size_t count = 0;
    if (rdk.rd_kafka_event_error(result))
        return kafka_fail(client, rdk.rd_kafka_event_error(result), nullptr, error);
    const rd_kafka_topic_result_t *topic =
        rdk.rd_kafka_CreateTopics_result_topics(result, &count)[0];
    const rd_kafka_resp_err_t code = rdk.rd_kafka_topic_result_error(topic);
    if (!code)
        return QBR_OK;
    (void)kafka_fail(client, code, rdk.rd_kafka_topic_result_error_string(topic), error);
    if (code == RD_KAFKA_RESP_ERR_TOPIC_ALREADY_EXISTS)
        error->cause = QBR_CAUSE_EXISTS;
    return qb_error_set_status(error, QBR_FAILED);
}

qbr_status kafka_create_topic(kafka_client *client, int partition_count, int replica_count,
                              const kafka_setting *settings, qbr_error *error)
{
    char reason[256];
    rd_kafka_NewTopic_t *topic = rdk.rd_kafka_NewTopic_new(client->url.path, partition_count,
                                                           replica_count, reason, sizeof reason);
    if (!topic)
        return qb_fail(error, QBR_USAGE, "cannot create the topic: %s", reason);
    for (const kafka_setting *setting = settings; setting->name; setting++)
        if (setting->value[0])
            rdk.rd_kafka_NewTopic_set_config(topic, setting->name, setting->value);
    admin_request request = begin_request(client);
    rdk.rd_kafka_AdminOptions_set_operation_timeout(request.options, KAFKA_TIMEOUT_MS, nullptr, 0);
    rdk.rd_kafka_CreateTopics(client->handle, &topic, 1, request.options, request.queue);
    rdk.rd_kafka_NewTopic_destroy(topic);
    const qbr_status status = await_result(&request, error) == QBR_OK
                                  ? check_creation(client, request.result, error)
                                  : error->status;
    end_request(&request);
    return status;
}
