/* The X/Open resource managers that this process has opened. Recovery can reach only these. */
#ifndef QB_NODE_XOPEN_MANAGERS_H
#define QB_NODE_XOPEN_MANAGERS_H

#include "node/node.h"
#include "xopen/resource.h"

typedef struct open_xopen_manager {
    xopen_manager manager;
    pthread_t thread; /* The thread that called xa_open(). */
    struct open_xopen_manager *next;
} open_xopen_manager;

/** @p entry must stay valid until node_remove_xopen_manager(). */
void node_add_xopen_manager(qbr_node *node, open_xopen_manager *entry);

/** Does nothing if @p entry was not added. */
void node_remove_xopen_manager(qbr_node *node, open_xopen_manager *entry);

/** Connects to the resource manager at @p locator for recovery, if this process has opened that
 * manager. */
qbr_status node_reopen_xopen_manager(qbr_node *node, const xa_locator *locator, xa_resource **out,
                                     qbr_error *error);

#endif
