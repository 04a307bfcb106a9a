/* Resolves a queue address and opens its endpoints. */
#ifndef QB_NODE_QUEUE_LOCATION_H
#define QB_NODE_QUEUE_LOCATION_H

#include "core/connector.h"
#include "node/node.h"
#include "store/queue/queue.h"

typedef struct queue_location {
    qbr_node *node;
    const qb_connector *connector;
    bool is_remote;
    /* For a remote queue, its outgoing queue, whose id is 0 until
     * location_ensure_outgoing_queue(). */
    qb_queue queue;
    int64_t dedup_retention_ms; /* For a broker, from the "remember" parameter of its address. */
    bool needs_definitions;     /* See qb_address. */
} queue_location;

/** Finds a local queue, or the peer or the broker of a remote queue. Does no network I/O. */
qbr_status location_resolve(queue_location *out, qbr_node *node, const char *address,
                            qbr_error *error);

/** Returns the remote location that @p outgoing delivers to. */
queue_location location_from_outgoing_queue(qbr_node *node, const qb_queue *outgoing);

/** Returns the location at which @p peer stores this node's messages that expired on the peer. */
queue_location location_get_returns_queue(qbr_node *node, const char *peer);

static inline const char *location_get_address(const queue_location *location)
{
    return location->is_remote ? qb_queue_get_destination(&location->queue) : location->queue.name;
}

static inline bool location_is_broker(const queue_location *location)
{
    return location->is_remote && qb_is_broker_outgoing_name(location->queue.name);
}

static inline bool location_has_capability(const queue_location *location, qb_capability capability)
{
    return (location->connector->capabilities & capability) != 0;
}

/** Creates a queue on a broker. */
qbr_status location_create_queue(const queue_location *location,
                                 const qb_broker_queue_settings *settings, qbr_error *error);

/** Fails unless @p location accepts new messages: sent in a transaction if @p transactional is set,
 * and outside one otherwise. */
qbr_status location_check_send(const queue_location *location, bool transactional,
                               qbr_error *error);

/** Creates the outgoing queue of a remote location, if missing. */
qbr_status location_ensure_outgoing_queue(queue_location *location, qbr_error *error);

/** Reads the current state of the queue. Its name in @p out is its address. */
qbr_status location_describe_queue(const queue_location *location, qb_queue *out, qbr_error *error);

/** For a remote location. */
qbr_status location_open_admin(qb_admin **out, const queue_location *location, qbr_error *error);

/** For a broker: calls check_retention() of @p admin. The node caches a success for a minute. */
qbr_status location_check_retention(const queue_location *location, qb_admin *admin,
                                    qbr_error *error);

/** Whether @p error, from location_check_retention(), says that the queue can discard messages. */
static inline bool location_is_retention_error(const qbr_error *error)
{
    return error->status == QBR_FAILED && error->cause == QBR_CAUSE_MISFIT;
}

/** Opens a source and its session 0, for a caller that runs no batches concurrently. A source with
 * QB_CAN_PREPARE connects by itself on a claim. Closing the source frees the session. */
qbr_status location_open_source_session(qb_source **source, qb_session **session,
                                        const queue_location *location,
                                        const qb_source_options *options, qbr_error *error);

/** Fails unless the messages of @p location can be read without being claimed. */
qbr_status location_check_can_peek(const queue_location *location, qbr_error *error);

qbr_status location_open_source(qb_source **out, const queue_location *location,
                                const qb_source_options *options, qbr_error *error);
qbr_status location_open_consumer(qb_consumer **out, const queue_location *location,
                                  const qb_consumer_options *options, qbr_error *error);

/** Opens the sink that delivers the messages of an outgoing queue to the remote @p location. */
qbr_status location_open_sink(qb_sink **out, const queue_location *location,
                              const qb_sink_options *options, qbr_error *error);

#endif
