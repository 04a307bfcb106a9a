/* Chooses which leased messages can be handled. A lease usually has one message of each group. If
 * handlers are so fast that the claims would dominate, it has a run of each, and a message becomes
 * ready when the outcome of the one before it is durable. */
#include "process/pool.h"

#include "base/map.h"
#include "message/group.h"
#include "message/pack.h"

enum {
    MAX_RUN_LENGTH = 2 * PACK_MAX_MESSAGES,
    /* The time after which a lease that has one message of each group, or runs, no longer delays
     * the next lease. The rest of its runs then return to the queue. */
    ROUND_TIMEOUT_US = 5000,
    RUN_TIMEOUT_US = 500000
};

static void append_ready(qbr_processor *processor, pool_slot *slot)
{
    *(processor->first_ready ? &processor->last_ready->next_ready : &processor->first_ready) = slot;
    processor->last_ready = slot;
}

/* Links each slot to the next of its group, and returns whether there is any link. */
static bool link_runs(pool_slot *slots, size_t count, bool *has_failed)
{
    qb_map later_indexes = {0};
    bool has_runs = false;
    for (size_t i = count; i-- > 0;) {
        const int64_t id = qb_message_get_group_ids(&slots[i].item->message).current;
        if (id == 0)
            continue;
        const int64_t later_index = qb_map_get(&later_indexes, id, -1);
        qb_map_set_minimum(&later_indexes, id, (int64_t)i);
        if (later_index < 0)
            continue;
        slots[i].successor = &slots[later_index];
        slots[later_index].has_predecessor = has_runs = true;
    }
    *has_failed = later_indexes.failed;
    qb_map_free(&later_indexes);
    return has_runs;
}

bool pool_schedule_lease(qbr_processor *pool, pool_lease *lease, qb_limits limits)
{
    const size_t count = qb_batch_get_count(&lease->batch);
    pool_slot *slots = qb_arena_alloc_array(&lease->batch.arena, count, sizeof *slots);
    bool has_failed = !slots;
    for (size_t i = 0; slots && i < count; i++)
        slots[i] = (pool_slot){.lease = lease, .item = qb_batch_get_item(&lease->batch, i)};
    lease->has_runs = slots && limits.run_length > 1 && link_runs(slots, count, &has_failed);
    if (has_failed)
        return false;
    for (size_t i = 0; i < count; i++)
        if (!slots[i].has_predecessor)
            append_ready(pool, &slots[i]);

    const bool is_limited_by_groups =
        lease->has_runs || (count < limits.items && slots[0].item->message.group.size > 0);
    const bool forms_round = is_limited_by_groups && pool_is_fast(pool);
    lease->deadline_us = qb_monotonic_us() + (lease->has_runs ? RUN_TIMEOUT_US : ROUND_TIMEOUT_US);
    pool->round_deadline_us = forms_round ? lease->deadline_us : 0;
    /* A limit or a small batch bounds how many messages may be leased. */
    const bool allows_runs = !pool->consumer->is_remote && pool->options.limit == 0 &&
                             pool->options.batch == POOL_MAX_BATCH_SIZE;
    pool->run_length =
        forms_round && allows_runs ? qb_min(2 * qb_max(pool->run_length, 1), MAX_RUN_LENGTH) : 1;
    return true;
}

pool_slot *pool_take_ready(qbr_processor *pool)
{
    pool_slot *slot = pool->first_ready;
    pool->first_ready = slot->next_ready;
    return slot;
}

void pool_continue_run(qbr_processor *pool, pool_slot *successor, bool is_consumed)
{
    if (is_consumed && pool->stop == 0 && !successor->lease->has_expired) {
        append_ready(pool, successor);
        return;
    }
    pool->run_length = 0;
    for (; successor; successor = successor->successor) {
        successor->is_skipped = true;
        append_ready(pool, successor);
    }
}
