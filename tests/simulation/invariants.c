#include "invariants.h"

#include "core/source.h"
#include "database.h"
#include "oracle.h"

static const resource_contents *get_contents(sim_resource_id resource, const store_image *image)
{
    return resource == STORE ? &image->contents : &model.databases[resource].contents;
}

static bool is_decided_in(const store_image *image, tx_key tx)
{
    bool decided = oracle_is_decided(tx);
    for (size_t i = 0; i < image->unsynced_count; i++)
        decided |= is_same_tx(image->unsynced[i], tx);
    return decided;
}

/* Checks that each item is in exactly one location, treating decided branches as committed. */
static void check_one_location_per_item(const store_image *image, const char *state_name)
{
    const resource_contents *from = get_contents(model.scenario.source, image);
    const resource_contents *to = get_contents(model.scenario.sink, image);
    item_set source = from->source;
    item_set dead_letters = from->dead_letters;
    item_set sink = to->sink;
    item_set duplicates = 0;
    for (const sim_branch *branch = from->branches; branch < from->branches + from->branch_count;
         branch++) {
        if (branch->prepared && is_decided_in(image, branch->tx)) {
            duplicates |= dead_letters & branch->dead_lettered;
            source &= ~branch->removed;
            dead_letters |= branch->dead_lettered;
        }
    }
    for (const sim_branch *branch = to->branches; branch < to->branches + to->branch_count;
         branch++) {
        if (branch->prepared && is_decided_in(image, branch->tx)) {
            duplicates |= sink & branch->inserted;
            sink |= branch->inserted;
        }
    }
    duplicates |= (source & sink) | (source & dead_letters) | (sink & dead_letters);
    sim_check(!duplicates, "items %#x are in two places %s", duplicates, state_name);
    sim_check((source | dead_letters | sink) == model.scenario.all_items, "items %#x are lost %s",
              model.scenario.all_items & ~(source | dead_letters | sink), state_name);
    sim_check(!(dead_letters & ~model_get_bad_items()), "good items %#x are dead-lettered",
              dead_letters & ~model_get_bad_items());
    sim_check(!(sink & model_get_bad_items()), "bad items %#x have moved",
              sink & model_get_bad_items());
}

static void check_order(const resource_contents *to)
{
    uint16_t last = 0;
    for (item_set remaining = to->sink; remaining; remaining &= remaining - 1) {
        const int item = __builtin_ctz(remaining);
        sim_check(to->positions[item] >= last, "invariant 8: item %d is ahead of an earlier one",
                  item);
        last = to->positions[item];
    }
}

static bool record_lists_resource(const run_record *record, sim_resource_id resource)
{
    for (size_t i = 0; i < record->resource_count; i++)
        if (record->resources[i].resource == resource && record->resources[i].role == XA_PREPARES)
            return true;
    return false;
}

static bool has_commit_marker(sim_resource_id resource, tx_key tx)
{
    const marker_row *found = database_find_marker(resource, tx);
    return found && !found->aborted;
}

/* Checks that recovery would find this branch and its decision if every process exited now. */
static void check_recoverable(sim_resource_id resource, const sim_branch *branch,
                              const store_image *image)
{
    const tx_key tx = branch->tx;
    const run_record *record = &image->records[tx.run];
    sim_check(record->found, "invariant 5: a branch of %d.%d has no record", tx.run, tx.number);
    sim_check(resource == STORE || record_lists_resource(record, resource),
              "invariant 3: the record of %d.%d does not list a resource", tx.run, tx.number);
    sim_check(!record->resolved || branch->has_reappeared,
              "invariants 5 and 7: a run is called settled, but %d.%d is or may become prepared",
              tx.run, tx.number);
    sim_check(!oracle_is_decided(tx) || tx.number <= record->committed ||
                  has_commit_marker(DATABASE_A, tx) || has_commit_marker(DATABASE_B, tx),
              "invariant 5: nothing proves that %d.%d committed, and it has a branch left", tx.run,
              tx.number);
}

static void check_image(const store_image *image, const char *state_name)
{
    if (!model.items_were_restored)
        check_one_location_per_item(image, state_name);
    if (model.was_restored)
        return;
    for (sim_resource_id resource = STORE; resource <= DATABASE_B; resource++) {
        const resource_contents *contents = get_contents(resource, image);
        for (size_t i = 0; i < contents->branch_count; i++)
            if (contents->branches[i].prepared)
                check_recoverable(resource, &contents->branches[i], image);
    }
    for (const sim_session *session = sessions; session < sessions + session_count; session++)
        if (session->is_alive && session->request == REQUEST_PREPARE)
            check_recoverable(session->resource, &session->work, image);
}

void check_step_invariants(void)
{
    if (!model.changed)
        return;
    model.changed = false;
    check_image(&model.store.live, "now");
    check_image(&model.store.durable, "if the power fails");
    if (model.scenario.order != QB_ANY_ORDER && !model.items_were_restored)
        check_order(get_contents(model.scenario.sink, &model.store.live));
}

void check_all_resolved(void)
{
    const store_image *image = &model.store.live;
    for (sim_resource_id resource = STORE; resource <= DATABASE_B; resource++) {
        const resource_contents *contents = get_contents(resource, image);
        sim_check(contents->branch_count == 0, "invariant 7: a branch of %d.%d is left at site %d",
                  contents->branches[0].tx.run, contents->branches[0].tx.number, resource);
    }
    for (size_t i = 0; i < oracle_get_run_count(); i++)
        sim_check(!image->records[i].found || image->records[i].resolved,
                  "invariant 7: run %zu is left unsettled", i);
}

void check_all_delivered(void)
{
    const unsigned process_faults = 1U << FAULT_KILL | 1U << FAULT_POWER_LOSS | 1U << FAULT_STOP;
    const item_set bad = model_get_bad_items();
    const item_set remaining = get_contents(model.scenario.source, &model.store.live)->source;
    item_set expected = model.scenario.source == STORE ? 0 : bad;
    if (model.scenario.order == QB_WITHOUT_GAPS && bad)
        expected = model.scenario.all_items & ~((1U << __builtin_ctz(bad)) - 1);
    sim_check(remaining == expected, "the source ends with items %#x, not %#x", remaining,
              expected);
    /* Commit markers may remain only if a fault could have prevented their deletion. */
    for (sim_resource_id resource = DATABASE_A;
         resource <= DATABASE_B && !(model.injected_faults & ~process_faults); resource++)
        for (size_t i = 0; i < model.databases[resource].marker_count; i++)
            sim_check(model.databases[resource].markers[i].aborted, "markers are left behind");
}
