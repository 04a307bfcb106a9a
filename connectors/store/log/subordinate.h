/* Subordinate branches, which this store has prepared for transactions of its peers. */
#ifndef QB_STORE_LOG_SUBORDINATE_H
#define QB_STORE_LOG_SUBORDINATE_H

#include "store/engine/store.h"

/** Sets @p found if @p id is a subordinate branch. Otherwise, if @p queue_id is not 0, fails
 * with QBR_TRANSIENT while an earlier run of the same node has uncommitted sends to that queue. */
qbr_status qb_subordinates_check(qb_store *store, const xa_id *id, int64_t queue_id, bool *found,
                                 qbr_error *error);

typedef struct qb_subordinate_decision {
    xa_id id;
    bool commit;
    /* Also commit the earlier branches of the same run. A run decides in order, so they are decided
     * as committed, and their messages must not become visible after this branch's. */
    bool with_earlier;
    /* Must be the token that prepared the branches. If that token is revoked, `is_allowed` must
     * permit each branch's operation: receiving from its queue, or else sending to that queue. */
    const char *token;
    bool (*is_allowed)(const void *context, const char *queue, bool is_send);
    const void *context;
    bool damaged; /* Output: a branch had the opposite heuristic outcome. */
} qb_subordinate_decision;

/** Durably applies a peer's @p decision. Succeeds if the branch no longer exists. */
qbr_status qb_subordinates_resolve(qb_store *store, qb_subordinate_decision *decision,
                                   qbr_error *error);

#endif
