/* The idle runs of a node, which its applications' transactions reuse. Thread-safe. */
#ifndef QB_NODE_RUN_POOL_H
#define QB_NODE_RUN_POOL_H

#include "format/id.h"
#include "node/node.h"
#include "tm/run.h"

typedef struct pooled_run {
    xa_run *run;
    qb_id_generator id_generator; /* Reused with the run, which saves reading random bytes. */
} pooled_run;

/** Takes an idle run, or opens a new one. */
qbr_status node_acquire_run(qbr_node *node, pooled_run *out, qbr_error *error);

/** Returns @p pooled to the pool. Its run must be usable, and have no open transaction. */
void node_release_run(qbr_node *node, const pooled_run *pooled);

void node_close_idle_runs(qbr_node *node);

#endif
