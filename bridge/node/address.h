/* Parses queue addresses, and selects the driver for a database address. */
#ifndef QB_NODE_ADDRESS_H
#define QB_NODE_ADDRESS_H

#include "core/connector.h"
#include "sql/core/driver.h"
#include "store/queue/queue.h"

typedef enum address_kind {
    ADDRESS_LOCAL,
    ADDRESS_INTERNAL, /* The full name of a queue that the node creates internally. */
    ADDRESS_PEER,
    ADDRESS_PUBLIC,
    ADDRESS_BROKER
} address_kind;

typedef struct queue_address {
    address_kind kind;
    char host[256];                /* For ADDRESS_PEER: a peer's name, or the host of its URL. */
    char name[QB_QUEUE_NAME_SIZE]; /* For ADDRESS_PUBLIC, QB_PUBLIC and the lowercase id. */
    qb_address broker; /* For ADDRESS_BROKER, in which case `name` is the outgoing queue's. */
} queue_address;

qbr_status address_parse_queue(queue_address *out, const char *address, qbr_error *error);

/** Fails unless @p name is valid for a peer, a token, a node or a job. @p noun is the kind of
 * object, for the error message. */
qbr_status address_check_short_name(const char *name, const char *noun, qbr_error *error);

/** Whether the queue name @p name matches the glob @p pattern, ignoring case. */
bool address_matches_pattern(qb_span pattern, const char *name);

/** Connects to a database with the driver that the scheme of @p address selects. */
qbr_status address_connect(sql_connection **out, const char *address, qbr_error *error);

/** Like address_connect(), with a network timeout. For callers that must not block on an
 * unresponsive connection, and that run no long statement. */
qbr_status address_connect_with_timeout(sql_connection **out, const char *address,
                                        qbr_error *error);

/** Returns the start of the broker address in @p text, or nullptr. */
const char *address_find_broker(const char *text);

#endif
