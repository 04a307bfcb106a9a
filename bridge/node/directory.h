/* A node's use of the directory of public queues. */
#ifndef QB_NODE_DIRECTORY_H
#define QB_NODE_DIRECTORY_H

#include "node/node.h"
#include "store/catalog/peers.h"
#include "store/queue/queue.h"

qbr_status directory_fail_not_configured(qbr_error *error);

/** Finds the peer that hosts the public queue @p id. Fails with QBR_CAUSE_NOT_FOUND if the
 * directory has no entry for @p id. */
qbr_status directory_find_peer(qbr_node *node, const char *id, qb_peer *out, qbr_error *error);

/** Removes the directory entry of the deleted @p queue. Logs a warning on failure. */
void directory_remove_queue(qbr_node *node, const qb_queue *queue);

/** Lists the local @p queue in the directory, and first assigns a public id if @p queue has
 * none. */
qbr_status directory_publish_queue(qbr_node *node, qb_queue *queue, qbr_error *error);

#endif
