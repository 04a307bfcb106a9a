/* Finds a node's peers. */
#ifndef QB_NODE_PEER_H
#define QB_NODE_PEER_H

#include "node/node.h"
#include "store/catalog/peers.h"

/** An unknown peer fails without QBR_CAUSE_NOT_FOUND, because the peer's queues may exist. */
qbr_status peer_find(qbr_node *node, qb_span name, qb_peer *out, qbr_error *error);

/** Finds the peer that has @p host as its name, or else as the host of its URL. */
qbr_status peer_find_host(qbr_node *node, const char *host, qb_peer *out, qbr_error *error);

#endif
