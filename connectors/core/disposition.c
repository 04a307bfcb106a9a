#include "core/disposition.h"

qb_disposition qb_get_failure_disposition(const qb_item *item, int64_t max_attempts,
                                          bool retains_rejected, const char *reason)
{
    const int32_t attempts =
        item->message.attempts < INT32_MAX ? item->message.attempts + 1 : INT32_MAX;
    if (retains_rejected || attempts < max_attempts)
        return (qb_disposition){.action = QB_RETURN, .attempts = attempts};
    return (qb_disposition){
        .action = QB_MOVE_TO_DEAD_LETTER, .attempts = attempts, .reason = reason};
}

qb_disposition qb_get_batch_disposition(const qb_item *item, bool retains_rejected)
{
    const bool is_invalid = qb_item_is_invalid(item);
    if (is_invalid && !retains_rejected)
        return qb_get_failure_disposition(item, QB_NO_RETRY, false, item->rejection);
    const bool stays = is_invalid || item->skip_reason == QB_SKIP_UNCONFIRMED;
    return (qb_disposition){.action = stays ? QB_RETURN : QB_CONSUME,
                            .attempts = item->message.attempts};
}
