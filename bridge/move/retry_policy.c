#include "move/retry_policy.h"

#include "base/span.h"

static constexpr size_t MAX_SERIAL_BATCHES = 256;
static constexpr unsigned BATCHES_AFTER_ISOLATION = 2;

retry_policy retry_policy_make(size_t max_batch_size, bool can_overlap_savepoints)
{
    return (retry_policy){.mode = RETRY_SERIAL,
                          .batch_size = max_batch_size,
                          .max_batch_size = max_batch_size,
                          .can_overlap_savepoints = can_overlap_savepoints,
                          .serial_batch_count = 1,
                          .next_serial_batch_count = 2};
}

static size_t halve_count(size_t count)
{
    return (count + 1) / 2;
}

/* Returns the mode after a batch in which an item failed. */
static retry_mode choose_savepoint_mode(const retry_policy *policy)
{
    return policy->can_overlap_savepoints && policy->batch_size == policy->max_batch_size
               ? RETRY_OVERLAPPED_SAVEPOINTS
               : RETRY_SAVEPOINTS;
}

static retry_policy apply_commit(retry_policy policy, retry_event event)
{
    if (policy.mode == RETRY_REJECTING && event.has_isolated_item) {
        policy.mode = RETRY_SAVEPOINTS;
        policy.candidate_count = 0;
    }
    policy.candidate_count -= qb_min(policy.candidate_count, event.item_count);
    policy.batch_size = policy.candidate_count > 0
                            ? halve_count(policy.candidate_count)
                            : qb_min(policy.max_batch_size, 2 * policy.batch_size);
    if (policy.mode == RETRY_BISECTING && policy.candidate_count == 0)
        policy.mode = RETRY_SAVEPOINTS;
    if (policy.mode == RETRY_SAVEPOINTS && event.has_isolated_item)
        policy.mode = choose_savepoint_mode(&policy);

    if (event.has_isolated_item || policy.candidate_count > 0)
        policy.serial_batch_count = BATCHES_AFTER_ISOLATION;
    else if (policy.serial_batch_count > 0)
        policy.serial_batch_count--;
    if (policy.serial_batch_count == 0) {
        policy.mode = RETRY_OVERLAPPED;
        policy.batch_size = policy.max_batch_size;
    }
    return policy;
}

static retry_policy apply_item_failure(retry_policy policy, size_t item_count)
{
    if (!retry_policy_uses_savepoints(&policy)) {
        policy.mode = choose_savepoint_mode(&policy);
    } else if (item_count == 1) {
        policy.mode = RETRY_REJECTING;
    } else {
        policy.candidate_count = item_count;
        policy.batch_size = halve_count(item_count);
        if (policy.mode != RETRY_REJECTING)
            policy.mode = RETRY_BISECTING;
    }
    return policy;
}

static retry_policy apply_failure(retry_policy policy, retry_event event)
{
    if (policy.mode == RETRY_OVERLAPPED)
        policy.mode = RETRY_SERIAL;
    policy.serial_batch_count = policy.next_serial_batch_count;
    policy.next_serial_batch_count =
        (unsigned)qb_min(MAX_SERIAL_BATCHES, 2 * (size_t)policy.next_serial_batch_count);
    switch (event.type) {
    case RETRY_ITEM_FAILED:
        return apply_item_failure(policy, event.item_count);
    case RETRY_INCOMPLETE:
        policy.mode = RETRY_EXTENDING;
        return policy;
    case RETRY_QUEUE_FULL:
        policy.batch_size = qb_max(1, halve_count(event.item_count));
        return policy;
    case RETRY_TOO_LARGE:
        policy.batch_size = policy.max_batch_size =
            qb_max(1, (event.item_count > 0 ? event.item_count : policy.max_batch_size) / 4);
        return policy;
    case RETRY_BLOCKED:
        policy.batch_size = event.item_count; /* The preceding items can move. */
        return policy;
    default:
        return policy;
    }
}

retry_policy retry_policy_advance(retry_policy policy, retry_event event)
{
    if (event.type == RETRY_WOKEN) {
        /* A wakeup is usually for a single item. */
        if (policy.mode == RETRY_OVERLAPPED) {
            policy.mode = RETRY_SERIAL;
            policy.serial_batch_count = 1;
        }
        return policy;
    }
    if (policy.mode == RETRY_OVERLAPPED_SAVEPOINTS)
        policy.mode = RETRY_SAVEPOINTS;
    if (policy.mode == RETRY_EXTENDING && event.type == RETRY_BATCH_COMMITTED)
        return retry_policy_make(policy.max_batch_size, policy.can_overlap_savepoints);
    if (event.type == RETRY_BATCH_COMMITTED)
        return event.item_count > 0 ? apply_commit(policy, event) : policy;
    return event.type == RETRY_ROUND_COMMITTED ? policy : apply_failure(policy, event);
}
