#include "kafka/client.h"

#include <stdio.h>

enum {
    HOST_TIMEOUT_MS = 5000,
    MAX_CALL_MS = 1600 /* A stopping job waits for at most one call. */
};

typedef rd_kafka_resp_err_t call_fn(kafka_client *client, void *context, int timeout_ms);

/* The timeouts are those after which a frozen broker's partitions are sought elsewhere. */
static const kafka_setting COMMON_SETTINGS[] = {{"client.id", "qbridge"},
                                                {"allow.auto.create.topics", "false"},
                                                {"socket.nagle.disable", "true"},
                                                {"socket.keepalive.enable", "true"},
                                                {"socket.timeout.ms", "10000"},
                                                {"api.version.request.timeout.ms", "5000"},
                                                {"socket.connection.setup.timeout.ms", "5000"},
                                                {"topic.metadata.refresh.interval.ms", "10000"},
                                                {"reconnect.backoff.max.ms", "1000"},
                                                {"ssl.endpoint.identification.algorithm", "https"},
                                                {}};

qbr_status kafka_client_init(kafka_client *client, const qb_target *target, qbr_error *error)
{
    const qb_address *address = &target->address;
    const qbr_status status = broker_url_parse(&client->url, &KAFKA_SYNTAX, address->name, error);
    memcpy(client->url.password, address->password, sizeof client->url.password);
    memcpy(client->address, address->name, sizeof client->address);
    client->on_peer_status = target->on_peer_status;
    client->context = target->context;
    return status;
}

/* librdkafka also reports a connection that is lost during the login as an authentication error. */
static bool is_refusal(rd_kafka_resp_err_t code, const char *reason)
{
    return (code == RD_KAFKA_RESP_ERR__AUTHENTICATION || code == RD_KAFKA_RESP_ERR__SSL) &&
           !strstr(reason, rdk.rd_kafka_err2str(RD_KAFKA_RESP_ERR__TRANSPORT)) &&
           !strstr(reason, rdk.rd_kafka_err2str(RD_KAFKA_RESP_ERR__TIMED_OUT));
}

/* Until 2.6.1, librdkafka repeats its nonce, which Kafka refuses from 4.0. */
static void add_login_hint(kafka_client *client)
{
    if (rdk.rd_kafka_version() < 0x02060100 && strstr(client->last_reason, "SCRAM"))
        qb_error_set_hint(&client->failure,
                          "if the password is correct: SCRAM with Kafka 4 needs librdkafka 2.6.1, "
                          "and this is %s; "
                          "upgrade it, or use kafkas:// with mechanism=plain or a certificate",
                          rdk.rd_kafka_version_str());
    else
        qb_error_set_hint(&client->failure,
                          "check the address's user, password, mechanism and certificates");
}

static void on_error([[maybe_unused]] rd_kafka_t *handle, int code, const char *reason,
                     void *context)
{
    kafka_client *client = context;
    client->has_disconnected = true;
    if (code != RD_KAFKA_RESP_ERR__ALL_BROKERS_DOWN) {
        /* The timing at the end would make each report of one outage differ. */
        const char *suffix = strstr(reason, " (after ");
        snprintf(client->last_reason, sizeof client->last_reason, "%.*s",
                 (int)(suffix ? (size_t)(suffix - reason) : strlen(reason)), reason);
    }
    if (is_refusal(code, reason)) {
        (void)qb_fail_as(&client->failure, QBR_FAILED, QBR_CAUSE_REFUSED,
                         "cannot connect to Kafka: %s", client->last_reason);
        add_login_hint(client);
    } else if (client->failure.status == QBR_OK &&
               (code == RD_KAFKA_RESP_ERR__ALL_BROKERS_DOWN || code == RD_KAFKA_RESP_ERR__FATAL))
        (void)qb_fail_as(&client->failure, QBR_TRANSIENT, QBR_CAUSE_DISCONNECTED, "%s: %s",
                         code == RD_KAFKA_RESP_ERR__FATAL ? "Kafka" : "cannot connect to Kafka",
                         client->last_reason[0] ? client->last_reason : reason);
}

/* Omits a setting with an empty value. */
static qbr_status apply_settings(rd_kafka_conf_t *configuration, const kafka_setting *settings,
                                 qbr_error *error)
{
    char reason[256];
    for (const kafka_setting *setting = settings; setting && setting->name; setting++)
        if (setting->value[0] && rdk.rd_kafka_conf_set(configuration, setting->name, setting->value,
                                                       reason, sizeof reason) != RD_KAFKA_CONF_OK)
            return qb_fail(error, QBR_FAILED, "librdkafka refuses the setting %s: %s",
                           setting->name, reason);
    return QBR_OK;
}

static qbr_status apply_address(rd_kafka_conf_t *configuration, const broker_url *url,
                                qbr_error *error)
{
    static const char *const protocols[2][2] = {{"plaintext", "ssl"},
                                                {"sasl_plaintext", "sasl_ssl"}};
    const bool uses_sasl = url->user[0] != '\0';
    const char *key_file = url->parameters[KAFKA_KEY_FILE];
    char password[BROKER_TEXT_SIZE];
    qb_buffer hosts = {0};
    memcpy(password, url->password, sizeof password);
    if (uses_sasl && !password[0] && broker_find_password(url, password, error) != QBR_OK)
        return error->status;
    for (unsigned i = 0; i < url->host_count; i++)
        qb_buffer_printf(&hosts, "%s%s:%d", i > 0 ? "," : "", url->hosts[i].name,
                         url->hosts[i].port);
    const kafka_setting settings[] = {
        {"bootstrap.servers", qb_buffer_get_text(&hosts)},
        {"security.protocol", protocols[uses_sasl][url->uses_tls]},
        {"sasl.mechanism", uses_sasl ? kafka_get_mechanism(url) : ""},
        {"sasl.username", url->user},
        {"sasl.password", password},
        {"ssl.ca.location", url->parameters[KAFKA_CA_FILE]},
        {"ssl.certificate.location", url->parameters[KAFKA_CERT_FILE]},
        {"ssl.key.location", *key_file ? key_file : url->parameters[KAFKA_CERT_FILE]},
        {}};
    const qbr_status status =
        hosts.failed ? qb_fail_memory(error) : apply_settings(configuration, settings, error);
    qb_buffer_free(&hosts);
    return status;
}

qbr_status kafka_client_open(kafka_client *client, const kafka_client_options *options,
                             qbr_error *error)
{
    static const kafka_client_options default_options = {.type = RD_KAFKA_PRODUCER};
    char reason[256];
    kafka_client_close(client);
    if (!options)
        options = &default_options;
    if (librdkafka_load(error) != QBR_OK)
        return error->status;
    rd_kafka_conf_t *configuration = rdk.rd_kafka_conf_new();
    rdk.rd_kafka_conf_set_opaque(configuration, client);
    rdk.rd_kafka_conf_set_error_cb(configuration, on_error);
    rdk.rd_kafka_conf_set_log_cb(configuration, nullptr);
    if (options->add_callbacks)
        options->add_callbacks(configuration);
    if (apply_settings(configuration, COMMON_SETTINGS, error) != QBR_OK ||
        apply_address(configuration, &client->url, error) != QBR_OK ||
        apply_settings(configuration, options->settings, error) != QBR_OK) {
        rdk.rd_kafka_conf_destroy(configuration);
        return error->status;
    }
    client->handle = rdk.rd_kafka_new(options->type, configuration, reason, sizeof reason);
    if (!client->handle) {
        rdk.rd_kafka_conf_destroy(configuration);
        return qb_fail_as(error, QBR_FAILED, QBR_CAUSE_REFUSED, "cannot create a Kafka client: %s",
                          reason);
    }
    client->topic = rdk.rd_kafka_topic_new(client->handle, client->url.path, nullptr);
    if (client->topic)
        return QBR_OK;
    kafka_client_close(client);
    return qb_fail(error, QBR_FAILED, "librdkafka refuses the topic \"%s\"", client->url.path);
}

void kafka_client_close(kafka_client *client)
{
    if (client->topic)
        rdk.rd_kafka_topic_destroy(client->topic);
    if (client->handle)
        rdk.rd_kafka_destroy_flags(client->handle, RD_KAFKA_DESTROY_F_NO_CONSUMER_CLOSE);
    client->topic = nullptr;
    client->handle = nullptr;
    client->failure.status = QBR_OK;
    client->last_reason[0] = '\0';
}

void kafka_client_interrupt(kafka_client *client)
{
    client->is_interrupted = true;
    qb_event_signal(&client->event);
}

qbr_status kafka_client_check(kafka_client *client, int64_t deadline_ms, qbr_error *error)
{
    rdk.rd_kafka_poll(client->handle, 0);
    const int64_t now_ms = qb_monotonic_ms();
    if (client->failure.status != QBR_OK) {
        *error = client->failure;
        return error->status;
    }
    if (client->is_interrupted && client->grace_deadline_ms == 0)
        client->grace_deadline_ms = now_ms + client->grace_ms;
    if (client->grace_deadline_ms != 0 && now_ms >= client->grace_deadline_ms)
        return qb_fail_as(error, QBR_TRANSIENT, QBR_CAUSE_DISCONNECTED,
                          "the job was stopped while it waited for Kafka");
    if (now_ms < deadline_ms)
        return QBR_OK;
    (void)qb_fail_as(&client->failure, QBR_TRANSIENT, QBR_CAUSE_DISCONNECTED,
                     "Kafka did not reply in time%s%s", client->last_reason[0] ? ": " : "",
                     client->last_reason);
    *error = client->failure;
    return QBR_TRANSIENT;
}

static const char *get_missing_permission(rd_kafka_resp_err_t code)
{
    switch (code) {
    case RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED:
        return "Read on the topic, and to send also Write, or to create it Create and Describe";
    case RD_KAFKA_RESP_ERR_GROUP_AUTHORIZATION_FAILED:
        return "Read on its group, whose name starts with " KAFKA_NAME_PREFIX
               " unless the address has one";
    case RD_KAFKA_RESP_ERR_TRANSACTIONAL_ID_AUTHORIZATION_FAILED:
    case RD_KAFKA_RESP_ERR_CLUSTER_AUTHORIZATION_FAILED:
        return "Write on the transactional ids that start with " KAFKA_NAME_PREFIX;
    default:
        return nullptr;
    }
}

qbr_status kafka_fail(const kafka_client *client, rd_kafka_resp_err_t code, const char *text,
                      qbr_error *error)
{
    const char *topic = client->url.path;
    const char *permission = get_missing_permission(code);
    if (code == RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_OR_PART) {
        (void)qb_fail_as(error, QBR_FAILED, QBR_CAUSE_NOT_FOUND, "Kafka has no topic \"%s\"",
                         topic);
        qb_error_set_hint(error,
                          "check the name, or create the topic with \"qbridge queue create\"");
        return QBR_FAILED;
    }
    (void)qb_fail_as(error, permission ? QBR_FAILED : QBR_TRANSIENT,
                     permission ? QBR_CAUSE_REFUSED : QBR_CAUSE_DISCONNECTED,
                     "Kafka topic \"%s\": %s", topic,
                     text && *text ? text : rdk.rd_kafka_err2str(code));
    if (permission)
        qb_error_set_hint(error, "the user needs %s", permission);
    return error->status;
}

qbr_status kafka_fail_handle(kafka_client *client, rd_kafka_resp_err_t code, const char *text,
                             qbr_error *error)
{
    (void)kafka_fail(client, code, text, error);
    client->failure = *error;
    return error->status;
}

static bool is_retriable(rd_kafka_resp_err_t code)
{
    return code != RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_OR_PART && !get_missing_permission(code);
}

/* Repeats @p call, which has no side effect, with ever longer timeouts until a broker replies. */
static qbr_status repeat_call(kafka_client *client, call_fn *call, void *context,
                              int64_t total_timeout_ms, qbr_error *error)
{
    const int64_t deadline_ms = qb_monotonic_ms() + total_timeout_ms;
    for (int timeout_ms = KAFKA_POLL_MS / 2;;
         timeout_ms = (int)qb_min(MAX_CALL_MS, 2 * (size_t)timeout_ms)) {
        const int64_t retry_at_ms = qb_monotonic_ms() + KAFKA_POLL_MS / 2;
        const rd_kafka_resp_err_t code = call(client, context, timeout_ms);
        if (code == RD_KAFKA_RESP_ERR_NO_ERROR)
            return QBR_OK;
        if (!is_retriable(code))
            return kafka_fail(client, code, nullptr, error);
        if (!client->last_reason[0] && code > 0)
            snprintf(client->last_reason, sizeof client->last_reason, "%s",
                     rdk.rd_kafka_err2str(code));
        if (kafka_client_check(client, deadline_ms, error) != QBR_OK)
            return error->status;
        const int64_t delay_ms = retry_at_ms - qb_monotonic_ms();
        if (delay_ms > 0)
            qb_sleep(delay_ms, &client->event);
    }
}

static rd_kafka_resp_err_t read_metadata(kafka_client *client, [[maybe_unused]] void *context,
                                         int timeout_ms)
{
    const rd_kafka_metadata_t *metadata = nullptr;
    rd_kafka_resp_err_t code =
        rdk.rd_kafka_metadata(client->handle, false, client->topic, &metadata, timeout_ms);
    if (code != RD_KAFKA_RESP_ERR_NO_ERROR)
        return code;
    char *cluster_id = rdk.rd_kafka_clusterid(client->handle, 0);
    snprintf(client->cluster_id, sizeof client->cluster_id, "%s", cluster_id ? cluster_id : "");
    rdk.rd_kafka_mem_free(client->handle, cluster_id);
    client->broker_count = metadata->broker_cnt;
    code = metadata->topic_cnt == 1 ? metadata->topics[0].err : RD_KAFKA_RESP_ERR__PARTIAL;
    if (code == RD_KAFKA_RESP_ERR_NO_ERROR)
        client->partition_count = metadata->topics[0].partition_cnt;
    rdk.rd_kafka_metadata_destroy(metadata);
    return client->cluster_id[0] ? code : RD_KAFKA_RESP_ERR__PARTIAL;
}

qbr_status kafka_client_describe(kafka_client *client, qbr_error *error)
{
    if (!client->handle && kafka_client_open(client, nullptr, error) != QBR_OK)
        return error->status;
    const qbr_status status =
        repeat_call(client, read_metadata, nullptr,
                    (int64_t)HOST_TIMEOUT_MS * client->url.host_count + MAX_CALL_MS, error);
    client->on_peer_status(client->context, client->address,
                           status == QBR_OK || error->cause == QBR_CAUSE_NOT_FOUND);
    return status;
}

/* The two logical offsets are also Kafka's timestamps for the start and the end of a log. */
static rd_kafka_resp_err_t list_offsets(kafka_client *client, void *context, int timeout_ms)
{
    rd_kafka_topic_partition_list_t *partitions = context;
    rd_kafka_topic_partition_list_t *result = rdk.rd_kafka_topic_partition_list_copy(partitions);
    rd_kafka_resp_err_t code = rdk.rd_kafka_offsets_for_times(client->handle, result, timeout_ms);
    for (int i = 0; i < result->cnt && code == RD_KAFKA_RESP_ERR_NO_ERROR; i++)
        code = result->elems[i].offset < 0 && !result->elems[i].err ? RD_KAFKA_RESP_ERR__PARTIAL
                                                                    : result->elems[i].err;
    for (int i = 0; i < result->cnt && code == RD_KAFKA_RESP_ERR_NO_ERROR; i++)
        partitions->elems[i].offset = result->elems[i].offset;
    rdk.rd_kafka_topic_partition_list_destroy(result);
    /* A broker that has just started may not know a partition yet. */
    return code == RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_OR_PART ? RD_KAFKA_RESP_ERR__PARTIAL : code;
}

qbr_status kafka_client_resolve_offsets(kafka_client *client,
                                        rd_kafka_topic_partition_list_t *partitions,
                                        qbr_error *error)
{
    return partitions->cnt > 0
               ? repeat_call(client, list_offsets, partitions, KAFKA_TIMEOUT_MS, error)
               : QBR_OK;
}

static rd_kafka_resp_err_t fetch_committed(kafka_client *client, void *context, int timeout_ms)
{
    rd_kafka_topic_partition_list_t *partitions = context;
    rd_kafka_resp_err_t code = rdk.rd_kafka_committed(client->handle, partitions, timeout_ms);
    for (int i = 0; i < partitions->cnt && !code; i++)
        code = partitions->elems[i].err;
    return code;
}

qbr_status kafka_client_read_committed(kafka_client *client,
                                       rd_kafka_topic_partition_list_t *partitions,
                                       qbr_error *error)
{
    return partitions->cnt > 0
               ? repeat_call(client, fetch_committed, partitions, KAFKA_TIMEOUT_MS, error)
               : QBR_OK;
}

rd_kafka_topic_partition_list_t *kafka_client_list_partitions(const kafka_client *client,
                                                              int64_t offset)
{
    rd_kafka_topic_partition_list_t *list =
        rdk.rd_kafka_topic_partition_list_new(client->partition_count);
    for (int32_t i = 0; i < client->partition_count; i++)
        rdk.rd_kafka_topic_partition_list_add(list, client->url.path, i)->offset = offset;
    return list;
}
