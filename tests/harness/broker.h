/* A real RabbitMQ, and a client that shares no code with the connector. A program has
 * exclusive use of its broker. A case that stops or reconfigures the broker must restore the
 * broker. */
#ifndef QB_HARNESS_BROKER_H
#define QB_HARNESS_BROKER_H

#include "harness/database.h"

#include <amqp.h>

#define BROKER_PASSWORD "s3cret-Word"

enum {
    BROKER_MAX_BODY_BYTES = 300000
};

/** A cmocka setup: setup_postgres(), and a new quorum queue on the broker. $Q is the queue's
 * address and $BROKER the broker's. $RABBITMQ runs scripts/rabbitmq, and $BROKER_DIR is the
 * broker's directory. */
int setup_broker(void **state);

/** The name of the queue in $Q. A test should use this name as the prefix of its other queues. */
const char *broker_get_queue_name(void);

int broker_get_port(void);

/** The port for TLS, whose certificate is for "localhost" and is in $BROKER_CERT. */
int broker_get_tls_port(void);

/** Starts a cluster of @p count nodes instead of one broker. Their directories are $BROKER_DIR
 * followed by an index from 0. $Q lists every node, and names a queue that is not declared yet. */
void start_cluster(int count);

/** Declares a quorum queue, with @p argument set to @p value unless @p argument is nullptr. */
void broker_declare_quorum_queue(const char *queue, const char *argument, int value);

enum {
    BROKER_TRANSIENT = 1,
    BROKER_AUTO_DELETE = 2,
    BROKER_EXCLUSIVE = 4 /* The declaring connection stays open until the next exclusive queue is
                          * declared. */
};

/** Declares any queue. @p flags is a mask of the constants above. @p arguments is like
 * "x-queue-type=quorum x-max-length=10", where a value is a number, "true" or a string. */
void broker_declare_queue(const char *queue, unsigned flags, const char *arguments);

/** Whether the broker is RabbitMQ 4 or later. */
bool broker_is_version_4(void);

void broker_bind_queue(const char *queue, const char *exchange, const char *pattern);

/** Publishes to a queue, and waits for the confirm. @p properties may be nullptr. */
void broker_publish(const char *queue, const char *body, const amqp_basic_properties_t *properties);

/** Removes and returns the first message of @p queue, which must not be empty. Free the message
 * with amqp_destroy_message(). */
amqp_message_t broker_get_message(const char *queue);

/** Waits until exactly @p count messages are ready in a queue that has no consumer. */
void expect_ready(const char *queue, int count);

#endif
