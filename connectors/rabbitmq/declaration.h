/* The flags and arguments that a queue is declared with.
 *
 * AMQP has no method that reads them. But if an existing queue is redeclared differently,
 * RabbitMQ's error names the first mismatch and its current value, so repeated declarations
 * converge on the queue's actual declaration. Policies cannot be discovered this way. */
#ifndef QB_RABBITMQ_DECLARATION_H
#define QB_RABBITMQ_DECLARATION_H

#include "rabbitmq/connection.h"

enum {
    RMQ_MAX_ARGUMENTS = 32,
    RMQ_ARGUMENT_NAME_SIZE = 64
};

typedef struct rmq_argument {
    char name[RMQ_ARGUMENT_NAME_SIZE];
    char value[RMQ_TEXT_SIZE];
    uint8_t kind; /* AMQP_FIELD_KIND_UTF8, _I64 or _BOOLEAN; or _VOID if the queue has none. */
} rmq_argument;

typedef struct rmq_declaration {
    bool is_durable;
    bool is_auto_delete;
    bool is_exclusive;
    /* The broker accepted this declaration. Otherwise some arguments may be wrong. */
    bool is_complete;
    bool lacks_dead_letter_exchange; /* The configured exchange does not exist. */
    rmq_argument arguments[RMQ_MAX_ARGUMENTS];
    size_t argument_count;
} rmq_declaration;

/** The declaration of "queue create": a quorum queue that discards nothing, and rejects messages
 * beyond @p max_bytes unless @p max_bytes is 0. */
void rmq_declaration_init(rmq_declaration *out, int64_t max_bytes);

/** Declares the queue of @p connection, which must be open. The caller holds the connection's
 * mutex. */
qbr_status rmq_declaration_send(const rmq_declaration *declaration, rmq_connection *connection,
                                qbr_error *error);

/** Discovers as much of the existing queue's declaration as the broker reveals. The caller holds
 * the mutex of @p connection, which must have no unacknowledged deliveries, since its channel is
 * closed. */
qbr_status rmq_declaration_discover(rmq_declaration *out, rmq_connection *connection,
                                    qbr_error *error);

/** The queue's x-delivery-limit, or INT64_MAX if none is known. */
int64_t rmq_declaration_get_delivery_limit(const rmq_declaration *declaration);

/** Fails with QBR_CAUSE_MISFIT if the broker can discard confirmed messages. */
qbr_status rmq_declaration_check_retention(const rmq_declaration *declaration,
                                           const char *queue_name, qbr_error *error);

#endif
