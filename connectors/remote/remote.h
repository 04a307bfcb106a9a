/* A queue on another node. README.md explains how such a queue joins a transaction. */
#ifndef QB_REMOTE_REMOTE_H
#define QB_REMOTE_REMOTE_H

#include "core/connector.h"
#include "remote/protocol.h"
#include "store/catalog/peers.h"

/* The prefix of a peer's address in the decision log. */
#define REMOTE_PREFIX "peer:"

/** Requests the node id of @p peer. */
qbr_status remote_get_node_id(const qb_peer *peer, char node[XA_NODE_SIZE], qbr_error *error);

/** A reusable client for one remote queue, whose address is "peer/queue", or QB_PUBLIC and an id.
 * Contacts the peer only on first use. Only one thread may use a session at a time. */
typedef struct remote_session remote_session;

qbr_status remote_session_open(remote_session **out, const qb_target *target,
                               remote_access_mode access_mode, qbr_error *error);

/** Sets `out->name` to the target's address. */
qbr_status remote_describe_queue(remote_session *session, qb_queue *out, qbr_error *error);
/** Cancels the current and future requests that are safe to cancel. Safe in a signal handler. */
void remote_session_interrupt(remote_session *session);
void remote_session_close(remote_session *session);

/** Connects to a peer for recovery. */
qbr_status remote_resource_open(xa_resource **out, const qb_peer *peer,
                                void (*warn)(void *context, const char *line), void *context,
                                qbr_error *error);

#endif
