/* A kind of queue: a local queue, a queue on a peer, or a queue on one kind of broker. Each has one
 * constant of this type, and only bridge/node/registry.c lists them. */
#ifndef QB_CORE_CONNECTOR_H
#define QB_CORE_CONNECTOR_H

#include "core/admin.h"
#include "core/consumer.h"
#include "core/sink.h"
#include "core/source.h"

struct qb_peer;
struct qb_store;

/** Leaves space for a prefix within a queue's name. */
constexpr size_t QB_ADDRESS_SIZE = 1008;
constexpr size_t QB_PASSWORD_SIZE = 256;

typedef struct qb_address {
    /* The canonical form, which the node stores. Has no password, and since the store ignores
     * letter case, a broker's has no uppercase letters. */
    char name[QB_ADDRESS_SIZE];
    char password[QB_PASSWORD_SIZE]; /* Or empty. */
    bool needs_definitions;          /* Each change must have the definition of its table. */
    int64_t dedup_retention_ms;      /* How long an inbox keeps the ids of a broker's messages. */
} qb_address;

/** A queue, with the services of the node that opens the queue. */
typedef struct qb_target {
    qb_address address;
    /* The local queue, or the outgoing queue of a remote one. Valid only until the open returns. */
    const struct qb_queue *queue;
    struct qb_store *store;
    const char *node_id;
    /** Finds the peer that has the queue at @p address. Called again after each failure. Fails with
     * QBR_CAUSE_NOT_FOUND only if the queue definitely does not exist. */
    qbr_status (*find_peer)(void *context, const char *address, struct qb_peer *out,
                            qbr_error *error);
    void (*on_peer_status)(void *context, const char *peer, bool answered);
    void (*warn)(void *context, const char *line);
    void *context;
} qb_target;

typedef enum qb_capability : unsigned {
    QB_CAN_PREPARE = 1 << 0, /* A claim is part of the transaction. */
    QB_CAN_PEEK = 1 << 1,
    QB_CAN_SELECT = 1 << 2,
    QB_CAN_REPORT_AGE = 1 << 3,
    QB_CAN_REREAD = 1 << 4,        /* A claim hides nothing from other readers. */
    QB_CAN_WRITE_DEBEZIUM = 1 << 5 /* Its addresses take the parameter format=debezium. */
} qb_capability;

/** The registry reports a null open method as unsupported. None of them does network I/O. */
typedef struct qb_connector {
    const char *product;
    unsigned capabilities;

    /* For a broker. */
    const char *const *schemes; /* Each ends in "://". Terminated by nullptr. */
    const char *address_example;
    const char *password_variable; /* An environment variable that child programs do not get. */
    size_t forward_batch_size;     /* The default for its sink, or 0 for the move engine's. */
    /** Sets every member of @p out. Errors never quote any
     * part of @p text, which may contain a password. */
    qbr_status (*parse_address)(qb_address *out, const char *text, qbr_error *error);

    qbr_status (*open_source)(qb_source **out, const qb_target *target,
                              const qb_source_options *options, qbr_error *error);
    qbr_status (*open_consumer)(qb_consumer **out, const qb_target *target,
                                const qb_consumer_options *options, qbr_error *error);
    /** Opens the sink that delivers the messages of an outgoing queue. The sink rejects the
     * messages that its queue would never accept. */
    qbr_status (*open_sink)(qb_sink **out, const qb_target *target, const qb_sink_options *options,
                            qbr_error *error);
    qbr_status (*open_admin)(qb_admin **out, const qb_target *target, qbr_error *error);
    /** For a broker whose sink is a last resource: opens that resource for recovery. */
    qbr_status (*reopen_resource)(xa_resource **out, const qb_target *target, qbr_error *error);
} qb_connector;

#endif
