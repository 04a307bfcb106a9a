/* An AMQP URL, whose path is the vhost. */
#ifndef QB_RABBITMQ_URL_H
#define QB_RABBITMQ_URL_H

#include "broker/url.h"
#include "store/queue/queue.h"

enum {
    RMQ_TEXT_SIZE = BROKER_TEXT_SIZE /* AMQP's limit on a name, and a NUL. */
};

typedef enum rmq_parameter {
    RMQ_QUEUE,
    RMQ_EXCHANGE,
    RMQ_CA_FILE,
    RMQ_CERT_FILE,
    RMQ_KEY_FILE,
    RMQ_HEARTBEAT,
    RMQ_DEDUP_RETENTION
} rmq_parameter;

extern const broker_syntax RMQ_SYNTAX;

/** Returns 0 if the parameter is invalid. */
int rmq_get_heartbeat_seconds(const broker_url *url);

/** Implements qb_connector.parse_address. */
qbr_status rmq_parse_address(qb_address *out, const char *text, qbr_error *error);

#endif
