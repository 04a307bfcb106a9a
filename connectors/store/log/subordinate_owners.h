/* Which token owns each branch that this store has prepared for a peer. */
#ifndef QB_STORE_LOG_SUBORDINATE_OWNERS_H
#define QB_STORE_LOG_SUBORDINATE_OWNERS_H

#include "base/vector.h"
#include "store/catalog/tokens.h"
#include "store/queue/queue.h"

typedef struct qb_subordinate_owner {
    xa_id id;                       /* The branch, as named by its own node. */
    char token[QB_SHORT_NAME_SIZE]; /* The name of the token that prepared the branch. */
    bool is_token_revoked;
    /* The queue that the branch receives from, or else sends to. Empty if the branch holds no
     * message. */
    char queue[QB_QUEUE_NAME_SIZE];
    bool sends_to_queue;
} qb_subordinate_owner;

typedef QB_VECTOR(qb_subordinate_owner) qb_subordinate_owner_vector;

/** Appends a qb_subordinate_owner to @p owners for each such branch. That includes any branch with
 * a heuristic outcome that has not been reported to its node yet. */
qbr_status qb_subordinates_list_owners(qb_store *store, qb_subordinate_owner_vector *owners,
                                       qbr_error *error);

#endif
