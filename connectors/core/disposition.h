/* What happens to a claimed or leased item. This is the only module that chooses between a retry
 * and a dead letter. */
#ifndef QB_CORE_DISPOSITION_H
#define QB_CORE_DISPOSITION_H

#include "core/batch.h"

/** These values are part of the peer protocol. */
typedef enum qb_action {
    QB_CONSUME = 0,
    QB_RETURN = 1,
    QB_MOVE_TO_DEAD_LETTER = 2
} qb_action;

typedef struct qb_disposition {
    qb_action action;
    int32_t attempts;
    int64_t due_at;     /* For QB_RETURN, or 0 for immediately. */
    const char *reason; /* For QB_MOVE_TO_DEAD_LETTER. */
} qb_disposition;

constexpr int QB_DEFAULT_MAX_ATTEMPTS = 5;
constexpr int64_t QB_DEFAULT_RETRY_DELAY_MS = 1000;
constexpr int64_t QB_MAX_RETRY_DELAY_MS = 3600LL * 1000;

/** The `max_attempts` for a failure that a retry would repeat. */
constexpr int64_t QB_NO_RETRY = 0;

/** Counts a failed attempt at @p item. The item becomes a dead letter for @p reason after
 * @p max_attempts, unless its queue @p retains_rejected items. Otherwise the item returns, and the
 * caller may set `due_at`. */
qb_disposition qb_get_failure_disposition(const qb_item *item, int64_t max_attempts,
                                          bool retains_rejected, const char *reason);

/** Returns the disposition of an item of a batch that is about to commit. */
qb_disposition qb_get_batch_disposition(const qb_item *item, bool retains_rejected);

#endif
