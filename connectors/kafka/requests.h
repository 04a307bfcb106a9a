/* The requests of Kafka's admin API that the connector makes. The client must be open. */
#ifndef QB_KAFKA_REQUESTS_H
#define QB_KAFKA_REQUESTS_H

#include "kafka/client.h"

typedef struct kafka_topic_config {
    bool is_known; /* False if the user may not read the configuration. */
    int64_t max_message_bytes;
    int64_t retention_ms;
    bool is_compacted;
    bool allows_unclean_election;
} kafka_topic_config;

qbr_status kafka_read_topic_config(kafka_client *client, kafka_topic_config *out, qbr_error *error);

/** Fails with QBR_CAUSE_EXISTS if the topic exists. A count of -1 selects the broker's default. */
qbr_status kafka_create_topic(kafka_client *client, int partition_count, int replica_count,
                              const kafka_setting *settings, qbr_error *error);

#endif
