#include "kafka/admin.h"

#include "kafka/requests.h"
#include "store/queue/queue.h"

#include <inttypes.h>
#include <stdio.h>

enum {
    REPLICA_COUNT = 3,
    PROPAGATION_POLL_MS = 10
};

typedef struct kafka_admin {
    qb_admin base;
    kafka_client client;
} kafka_admin;

static qbr_status describe_topic(kafka_client *client, qbr_error *error)
{
    const char *group = client->url.parameters[KAFKA_GROUP];
    const kafka_client_options options = {.type = *group ? RD_KAFKA_CONSUMER : RD_KAFKA_PRODUCER,
                                          .settings =
                                              (const kafka_setting[]){{"group.id", group}, {}}};
    if ((!client->handle || client->failure.status != QBR_OK) &&
        kafka_client_open(client, &options, error) != QBR_OK)
        return error->status;
    return kafka_client_describe(client, error);
}

/* Counts the offsets after those of the address's group, or after the start of the log. */
static qbr_status count_offsets(kafka_client *client, int64_t *out, qbr_error *error)
{
    const char *group = client->url.parameters[KAFKA_GROUP];
    rd_kafka_topic_partition_list_t *starts =
        kafka_client_list_partitions(client, RD_KAFKA_OFFSET_BEGINNING);
    rd_kafka_topic_partition_list_t *ends =
        kafka_client_list_partitions(client, RD_KAFKA_OFFSET_END);
    rd_kafka_topic_partition_list_t *committed =
        kafka_client_list_partitions(client, RD_KAFKA_OFFSET_INVALID);
    qbr_status status = kafka_client_resolve_offsets(client, starts, error);
    if (status == QBR_OK && *group)
        status = kafka_client_read_committed(client, committed, error);
    if (status == QBR_OK)
        status = kafka_client_resolve_offsets(client, ends, error);
    *out = 0;
    for (int i = 0; status == QBR_OK && i < ends->cnt; i++) {
        const int64_t taken = committed->elems[i].offset;
        const int64_t start = starts->elems[i].offset;
        const int64_t count = ends->elems[i].offset - (taken > start ? taken : start);
        *out += count > 0 ? count : 0;
    }
    rdk.rd_kafka_topic_partition_list_destroy(committed);
    rdk.rd_kafka_topic_partition_list_destroy(starts);
    rdk.rd_kafka_topic_partition_list_destroy(ends);
    return status;
}

static qbr_status describe_queue(qb_admin *self, qb_queue *out, qbr_error *error)
{
    kafka_admin *admin = (kafka_admin *)self;
    *out = (qb_queue){.kind = QB_TRANSACTIONAL, .bytes = -1, .max_body = -1};
    snprintf(out->name, sizeof out->name, "%s", admin->client.address);
    return describe_topic(&admin->client, error) == QBR_OK
               ? count_offsets(&admin->client, &out->depth, error)
               : error->status;
}

/* A setting that the caller has left to its default matches any value. */
static qbr_status check_same_settings(kafka_client *client,
                                      const qb_broker_queue_settings *settings, qbr_error *error)
{
    kafka_topic_config config;
    if (kafka_read_topic_config(client, &config, error) != QBR_OK)
        return error->status;
    if ((settings->partition_count == 0 || settings->partition_count == client->partition_count) &&
        (settings->retain_ms == 0 || settings->retain_ms == config.retention_ms) &&
        (settings->max_message_bytes == 0 ||
         settings->max_message_bytes == config.max_message_bytes))
        return QBR_OK;
    return qb_fail_as(error, QBR_FAILED, QBR_CAUSE_EXISTS,
                      "topic \"%s\" already exists, with a different number of partitions, "
                      "retention or maximum message size",
                      client->url.path);
}

/* A topic on one broker has no other copy, so that broker syncs each write. */
static qbr_status create_topic(kafka_client *client, const qb_broker_queue_settings *settings,
                               qbr_error *error)
{
    const int replica_count = (int)qb_min(REPLICA_COUNT, (size_t)client->broker_count);
    char retention_ms[24];
    char max_message_bytes[24] = "";
    snprintf(retention_ms, sizeof retention_ms, "%" PRId64,
             settings->retain_ms > 0 ? settings->retain_ms : -1);
    if (settings->max_message_bytes > 0)
        snprintf(max_message_bytes, sizeof max_message_bytes, "%" PRId64,
                 settings->max_message_bytes);
    const kafka_setting topic_settings[] = {{"cleanup.policy", "delete"},
                                            {"retention.ms", retention_ms},
                                            {"retention.bytes", "-1"},
                                            {"max.message.bytes", max_message_bytes},
                                            {"min.insync.replicas", replica_count > 1 ? "2" : "1"},
                                            {"flush.messages", replica_count > 1 ? "" : "1"},
                                            {}};
    return kafka_create_topic(client,
                              settings->partition_count > 0 ? (int)settings->partition_count : -1,
                              replica_count, topic_settings, error);
}

static qbr_status create_queue(qb_admin *self, const qb_broker_queue_settings *settings,
                               qbr_error *error)
{
    kafka_client *client = &((kafka_admin *)self)->client;
    if (settings->max_bytes != 0)
        return qb_fail(
            error, QBR_USAGE,
            "a Kafka topic has no --max-bytes, since Kafka would drop its oldest records");
    if (settings->partition_count < 0 || settings->partition_count > INT32_MAX)
        return qb_fail(error, QBR_USAGE, "invalid number of partitions: %" PRId64,
                       settings->partition_count);
    qbr_status status = describe_topic(client, error);
    if (status == QBR_OK)
        return check_same_settings(client, settings, error);
    if (error->cause != QBR_CAUSE_NOT_FOUND ||
        (create_topic(client, settings, error) != QBR_OK && error->cause != QBR_CAUSE_EXISTS))
        return error->status;
    const int64_t deadline_ms = qb_monotonic_ms() + KAFKA_TIMEOUT_MS;
    while ((status = kafka_client_describe(client, error)) != QBR_OK &&
           error->cause == QBR_CAUSE_NOT_FOUND && qb_monotonic_ms() < deadline_ms)
        qb_sleep(PROPAGATION_POLL_MS, nullptr);
    return status == QBR_OK ? count_offsets(client, &(int64_t){0}, error) : status;
}

static qbr_status check_retention(qb_admin *self, qbr_error *error)
{
    kafka_client *client = &((kafka_admin *)self)->client;
    kafka_topic_config config;
    if (describe_topic(client, error) != QBR_OK ||
        kafka_read_topic_config(client, &config, error) != QBR_OK)
        return error->status;
    const bool loses_by_key = config.is_compacted && !client->url.parameters[KAFKA_FORMAT][0];
    if (config.is_known && !loses_by_key && !config.allows_unclean_election)
        return QBR_OK;
    if (!config.is_known) {
        (void)qb_fail_as(error, QBR_FAILED, QBR_CAUSE_MISFIT,
                         "cannot check that topic \"%s\" keeps its records: the user may not read "
                         "its configuration",
                         client->url.path);
        qb_error_set_hint(error, "grant DescribeConfigs on the topic, or pass --allow-loss");
        return QBR_FAILED;
    }
    (void)qb_fail_as(error, QBR_FAILED, QBR_CAUSE_MISFIT, "topic \"%s\" can discard messages: %s",
                     client->url.path,
                     loses_by_key ? "its cleanup.policy keeps only the last record of each key"
                                  : "it has unclean.leader.election.enable");
    qb_error_set_hint(error, "change that setting, or accept the loss with --allow-loss");
    return QBR_FAILED;
}

static void disconnect_admin(qb_admin *self)
{
    kafka_client_close(&((kafka_admin *)self)->client);
}

static void interrupt_admin(qb_admin *self)
{
    kafka_client_interrupt(&((kafka_admin *)self)->client);
}

static void close_admin(qb_admin *self)
{
    disconnect_admin(self);
    free(self);
}

qbr_status kafka_admin_open(qb_admin **out, const qb_target *target, qbr_error *error)
{
    static const qb_admin_ops ops = {.describe = describe_queue,
                                     .create = create_queue,
                                     .check_retention = check_retention,
                                     .disconnect = disconnect_admin,
                                     .interrupt = interrupt_admin,
                                     .close = close_admin};
    kafka_admin *admin = calloc(1, sizeof *admin);
    if (!admin)
        return qb_fail_memory(error);
    admin->base.ops = &ops;
    if (kafka_client_init(&admin->client, target, error) != QBR_OK) {
        free(admin);
        return error->status;
    }
    *out = &admin->base;
    return QBR_OK;
}
