/* A transactional producer, as the last resource of a run: see README.md. */
#ifndef QB_KAFKA_PRODUCER_H
#define QB_KAFKA_PRODUCER_H

#include "kafka/marker.h"
#include "kafka/record.h"
#include "kafka/requests.h"
#include "tm/resource.h"

typedef struct kafka_producer {
    xa_resource resource;
    kafka_client client;
    char identity[KAFKA_CLUSTER_ID_SIZE];
    int64_t max_record_bytes;
    qb_store *store;
    xa_id run; /* Of the client's handle, if `is_transactional`. */
    bool is_transactional;
    size_t unacknowledged_bytes; /* Of keys and values. */
    kafka_marker marker; /* Of the open transaction. Its offset is negative until a delivery. */
    rd_kafka_resp_err_t delivery_error;
    bool has_failed; /* No transaction may begin until kafka_producer_connect(). */
} kafka_producer;

/** Initializes a zeroed @p producer. Release it with kafka_client_close(). */
qbr_status kafka_producer_init(kafka_producer *producer, const qb_target *target, qbr_error *error);

/** Makes `resource` ready to join a transaction. */
qbr_status kafka_producer_connect(kafka_producer *producer, qbr_error *error);

/** Adds @p record to the open transaction, and takes its headers. A record that the broker refuses
 * fails the commit with QBR_ITEM. */
qbr_status kafka_producer_send(kafka_producer *producer, const kafka_record *record,
                               qbr_error *error);

/** Implements qb_connector.reopen_resource. */
qbr_status kafka_producer_reopen(xa_resource **out, const qb_target *target, qbr_error *error);

#endif
