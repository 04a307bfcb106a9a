/* A librdkafka handle for one topic, and the waits on that handle. Every wait has a deadline, and
 * ends on an interrupt. One thread uses a client at a time. */
#ifndef QB_KAFKA_CLIENT_H
#define QB_KAFKA_CLIENT_H

#include "base/wait.h"
#include "kafka/librdkafka.h"
#include "kafka/url.h"

enum {
    KAFKA_TIMEOUT_MS = 15000,
    KAFKA_POLL_MS = 100, /* The longest call between two checks for an interrupt. */
    KAFKA_CLUSTER_ID_SIZE = 96
};

/** The start of each name that qbridge chooses for a group or a transactional id. */
#define KAFKA_NAME_PREFIX "qbridge-"

typedef struct kafka_client {
    broker_url url;
    int64_t grace_ms; /* How long waits go on after an interrupt. */
    /* Told whether kafka_client_describe() has reached a broker. */
    void (*on_peer_status)(void *context, const char *peer, bool answered);
    void *context;
    char address[QB_ADDRESS_SIZE];
    rd_kafka_t *handle; /* nullptr while the client is closed. */
    rd_kafka_topic_t *topic;

    /* From kafka_client_describe(). */
    char cluster_id[KAFKA_CLUSTER_ID_SIZE];
    int32_t partition_count;
    int broker_count;

    /* From librdkafka's error callback. */
    qbr_error failure;     /* Unless its status is QBR_OK, the handle must be closed. */
    bool has_disconnected; /* From any broker. The owner clears this. */
    char last_reason[256]; /* Of the last error, or empty. */

    qb_event event; /* Signaled on an interrupt. */
    _Atomic bool is_interrupted;
    int64_t grace_deadline_ms;
} kafka_client;

typedef struct kafka_setting {
    const char *name; /* nullptr ends a list. */
    const char *value;
} kafka_setting;

typedef struct kafka_client_options {
    rd_kafka_type_t type;
    const kafka_setting *settings;
    void (*add_callbacks)(rd_kafka_conf_t *configuration); /* Their opaque is the client. */
} kafka_client_options;

/** Initializes a zeroed @p client, which is closed. */
qbr_status kafka_client_init(kafka_client *client, const qb_target *target, qbr_error *error);

/** Replaces the handle. Does not wait for a connection. @p options may be nullptr. */
qbr_status kafka_client_open(kafka_client *client, const kafka_client_options *options,
                             qbr_error *error);

/** Discards whatever the handle has not sent. Accepts a closed client. */
void kafka_client_close(kafka_client *client);

/** Async-signal-safe. */
void kafka_client_interrupt(kafka_client *client);

/** Runs the pending callbacks. Fails if the handle has failed, if the client has been interrupted,
 * or if @p deadline_ms has passed on the monotonic clock. */
qbr_status kafka_client_check(kafka_client *client, int64_t deadline_ms, qbr_error *error);

/** Converts @p code to a status. @p text may be nullptr. */
qbr_status kafka_fail(const kafka_client *client, rd_kafka_resp_err_t code, const char *text,
                      qbr_error *error);

/** Like kafka_fail(), and also sets `client->failure`, so that the handle is replaced. */
qbr_status kafka_fail_handle(kafka_client *client, rd_kafka_resp_err_t code, const char *text,
                             qbr_error *error);

/** Opens a closed @p client, and reads the metadata. Fails with QBR_CAUSE_NOT_FOUND, after setting
 * `cluster_id` and `broker_count`, if the topic does not exist. */
qbr_status kafka_client_describe(kafka_client *client, qbr_error *error);

/** Replaces each `offset` of @p partitions, RD_KAFKA_OFFSET_BEGINNING or RD_KAFKA_OFFSET_END, with
 * its number. */
qbr_status kafka_client_resolve_offsets(kafka_client *client,
                                        rd_kafka_topic_partition_list_t *partitions,
                                        qbr_error *error);

/** Sets the offsets and the metadata of @p partitions to those that the group of the consumer
 * @p client has committed. A missing offset is negative. */
qbr_status kafka_client_read_committed(kafka_client *client,
                                       rd_kafka_topic_partition_list_t *partitions,
                                       qbr_error *error);

/** Returns a list of all the topic's partitions, each with @p offset. */
rd_kafka_topic_partition_list_t *kafka_client_list_partitions(const kafka_client *client,
                                                              int64_t offset);

#endif
