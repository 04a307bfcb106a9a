/* Enforces the `max_bytes` of a queue. A staged run counts only once it is prepared, so partly
 * staged runs block neither one another nor other senders. Until then it must fit by itself. */
#ifndef QB_STORE_QUEUE_QUOTA_H
#define QB_STORE_QUEUE_QUOTA_H

#include "store/engine/db.h"

/** Fails with QBR_CAUSE_QUEUE_FULL unless the branch @p owner_id, or with 0 a committing write, may
 * add @p new_bytes to @p queue_id. Also fails if the queue was deleted. */
qbr_status quota_check(store_db *db, int64_t queue_id, int64_t owner_id, int64_t new_bytes,
                       qbr_error *error);

#endif
