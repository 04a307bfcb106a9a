#include "model.h"

model_state model;
uint64_t fault_counts[FAULT_KIND_COUNT];

const char *const fault_names[FAULT_KIND_COUNT] = {
    [FAULT_KILL] = "kill",
    [FAULT_POWER_LOSS] = "power loss",
    [FAULT_STOP] = "stop signal",
    [FAULT_DISCONNECT] = "disconnection",
    [FAULT_RESTART] = "database crash",
    [FAULT_OUTAGE] = "outage",
    [FAULT_STATEMENT_ERROR] = "refusal",
    [FAULT_DISK_FULL] = "full disk",
    [FAULT_IO_ERROR] = "I/O error",
    [FAULT_EXHAUSTION] = "no memory, thread or entropy",
    [FAULT_STORE_RESTORED] = "restored store",
    [FAULT_LAST_RESOURCE_RESTORED] = "restored last resource",
    [FAULT_WRONG_DATABASE] = "copy or impostor answers",
};

void model_reset(const sim_scenario *scenario, unsigned max_faults)
{
    memset(&model, 0, sizeof model);
    model.scenario = *scenario;
    model.remaining_faults = max_faults;
    if (scenario->source == STORE)
        model.store.live.contents.source = model.store.durable.contents.source =
            scenario->all_items;
    else
        model.databases[scenario->source].contents.source = scenario->all_items;
}

bool should_inject_fault(fault_kind kind)
{
    /* A fault kind with few injection points gets a higher probability at each. */
    static const uint32_t weights[FAULT_KIND_COUNT] = {
        [FAULT_DISCONNECT] = 2, [FAULT_STATEMENT_ERROR] = 4, [FAULT_DISK_FULL] = 4,
        [FAULT_IO_ERROR] = 4,   [FAULT_EXHAUSTION] = 1,      [FAULT_WRONG_DATABASE] = 1000};
    if (model.remaining_faults == 0 || !(model.scenario.enabled_faults >> kind & 1) ||
        sim.is_uninterruptible || sim_random_below(model.scenario.fault_odds) > weights[kind])
        return false;
    model.remaining_faults--;
    model.injected_faults |= 1U << kind;
    model.changed = true;
    fault_counts[kind]++;
    sim_trace("FAULT: %s", fault_names[kind]);
    return true;
}

sim_resource_id model_get_last_resource(void)
{
    return model.scenario.roles[DATABASE_A] == XA_LAST_RESOURCE   ? DATABASE_A
           : model.scenario.roles[DATABASE_B] == XA_LAST_RESOURCE ? DATABASE_B
                                                                  : STORE;
}

sim_branch *contents_find_branch(resource_contents *contents, tx_key tx)
{
    for (size_t i = 0; i < contents->branch_count; i++)
        if (is_same_tx(contents->branches[i].tx, tx))
            return &contents->branches[i];
    return nullptr;
}

static bool tx_precedes(tx_key a, tx_key b)
{
    return a.run != b.run ? a.run < b.run : a.number < b.number;
}

/* Keeps `branches` sorted by transaction, the order in which the store lists them. */
void contents_put_branch(resource_contents *contents, const sim_branch *work)
{
    contents_resolve_branch(contents, *work, false);
    sim_check(contents->branch_count < MAX_RESOURCE_BRANCHES, "branches pile up");
    size_t index = contents->branch_count++;
    for (; index > 0 && tx_precedes(work->tx, contents->branches[index - 1].tx); index--)
        contents->branches[index] = contents->branches[index - 1];
    contents->branches[index] = *work;
}

void contents_resolve_branch(resource_contents *contents, sim_branch work, bool commit)
{
    sim_branch *existing = contents_find_branch(contents, work.tx);
    model.changed = true;
    if (existing)
        memmove(existing, existing + 1,
                (size_t)(&contents->branches[--contents->branch_count] - existing) *
                    sizeof *existing);
    if (!commit)
        return;
    sim_check(model.items_were_restored || !(contents->sink & work.inserted),
              "items %#x are repeated", contents->sink & work.inserted);
    contents->source &= ~work.removed;
    contents->dead_letters |= work.dead_lettered;
    contents->sink |= work.inserted;
    for (item_set remaining = work.inserted; remaining; remaining &= remaining - 1)
        contents->positions[__builtin_ctz(remaining)] = work.position;
}

item_set contents_get_locked_items(const resource_contents *contents)
{
    item_set locked = 0;
    for (size_t i = 0; i < contents->branch_count; i++)
        locked |= contents->branches[i].locked;
    return locked;
}
