/* A peer as a transactional resource: the code shared by its branches and recovery. */
#ifndef QB_REMOTE_RESOURCE_H
#define QB_REMOTE_RESOURCE_H

#include "remote/connection.h"
#include "remote/remote.h"

typedef struct remote_resource {
    xa_resource base;
    remote_connection *connection;
    char node[XA_NODE_SIZE]; /* The peer's id, which is its identity. */
    char address[sizeof REMOTE_PREFIX + QB_SHORT_NAME_SIZE];
    void (*warn)(void *context, const char *line);
    void *context;
} remote_resource;

/** Sets `base.locator`, which points into the resource. */
void remote_resource_set_locator(remote_resource *resource, const char *peer, const char *node);

/** See xa_resource_ops.finish, and qb_subordinate_decision for @p with_earlier. */
qbr_status remote_finish_branch(const remote_resource *resource, const xa_id *id, bool commit,
                                bool with_earlier, qbr_error *error);

#endif
