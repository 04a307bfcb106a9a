#include "oracle.h"

#include "core/source.h"

enum {
    MAX_TX_NUMBERS = 2048
};

typedef struct run_entry {
    uint64_t id;
    int process_id;
    int64_t started_at;
    uint16_t last_decided;
    uint16_t first_rolled_back; /* The lowest number whose prepared branch was rolled back. */
    uint64_t decided[MAX_TX_NUMBERS / 64];
    item_set intents[QB_SEQUENCER_CAPACITY];
} run_entry;

const char LOCAL_NODE[XA_NODE_SIZE] = "0123456789abcdef0123456789abcdef";

static run_entry runs[MAX_RUNS];
static struct totals {
    size_t run_count;
    item_set removed_items;
    uint64_t item_counts[MAX_PROCESSES];
    unsigned commit_counts[MAX_PROCESSES];
} totals;

void oracle_reset(void)
{
    totals = (struct totals){0};
}

void oracle_begin_run(uint64_t run)
{
    for (size_t i = 0; i < totals.run_count; i++)
        sim_check(runs[i].id != run, "invariant 3: a run's id is used again");
    sim_check(totals.run_count < MAX_RUNS, "runs begin without end");
    runs[totals.run_count++] = (run_entry){.id = run,
                                           .process_id = sim.process_id,
                                           .started_at = sim.now,
                                           .first_rolled_back = MAX_TX_NUMBERS};
}

size_t oracle_get_run_count(void)
{
    return totals.run_count;
}

int64_t oracle_get_start_time(size_t run)
{
    return runs[run].started_at;
}

tx_key oracle_get_tx_key(const xa_id *id)
{
    sim_check(id->number < MAX_TX_NUMBERS, "transactions begin without end");
    for (size_t i = totals.run_count; i-- > 0;)
        if (runs[i].id == id->run)
            return (tx_key){(uint16_t)i, (uint16_t)id->number};
    sim_fail("invariant 6: a run is in use that nobody locked");
    return (tx_key){0};
}

xa_id oracle_make_xa_id(tx_key tx, unsigned qualifier)
{
    xa_id id = {.run = runs[tx.run].id, .number = tx.number, .branch = qualifier};
    memcpy(id.node, LOCAL_NODE, sizeof id.node);
    return id;
}

void oracle_record_intent(tx_key tx, item_set items)
{
    runs[tx.run].intents[tx.number % QB_SEQUENCER_CAPACITY] = items;
}

void oracle_record_decision(tx_key tx)
{
    run_entry *run = &runs[tx.run];
    const item_set items = run->intents[tx.number % QB_SEQUENCER_CAPACITY];
    sim_trace("transaction %d.%d commits, with items %#x", tx.run, tx.number, items);
    sim_check(tx.number > run->last_decided, "invariant 8: %d.%d is decided after %d.%d", tx.run,
              tx.number, tx.run, run->last_decided);
    sim_check(tx.number < run->first_rolled_back,
              "invariant 8: %d.%d commits, though a prepared branch of %d.%d was rolled back",
              tx.run, tx.number, tx.run, run->first_rolled_back);
    totals.removed_items |= items;
    if (model.scenario.order != QB_ANY_ORDER && !model.items_were_restored && items) {
        const item_set earlier = (1U << (31 - __builtin_clz(items))) - 1;
        const item_set exempt = model.scenario.order == QB_IN_ORDER ? model_get_bad_items() : 0;
        sim_check(!(earlier & ~totals.removed_items & ~exempt),
                  "invariant 8: %d.%d overtakes items %#x", tx.run, tx.number,
                  earlier & ~totals.removed_items & ~exempt);
    }
    run->last_decided = tx.number;
    run->decided[tx.number / 64] |= (uint64_t)1 << tx.number % 64;
    totals.item_counts[run->process_id] += (uint64_t)__builtin_popcount(items);
    totals.commit_counts[run->process_id]++;
    model.changed = true;
}

bool oracle_is_decided(tx_key tx)
{
    return runs[tx.run].decided[tx.number / 64] >> tx.number % 64 & 1;
}

static bool could_be_decided(const store_image *image, tx_key tx)
{
    for (size_t i = 0; i < image->unsynced_count; i++)
        if (is_same_tx(image->unsynced[i], tx))
            return true;
    return false;
}

void oracle_finish_branch(tx_key tx, bool commit)
{
    run_entry *run = &runs[tx.run];
    sim_trace("a branch of %d.%d %s", tx.run, tx.number, commit ? "commits" : "rolls back");
    if (commit) {
        sim_check(oracle_is_decided(tx),
                  "invariant 1: a branch of %d.%d commits with no durable decision", tx.run,
                  tx.number);
        return;
    }
    sim_check(!oracle_is_decided(tx), "a branch of %d.%d is rolled back, though it was decided",
              tx.run, tx.number);
    sim_check(!could_be_decided(&model.store.live, tx) &&
                  !(model.store.has_indeterminate_write &&
                    could_be_decided(&model.store.indeterminate, tx)),
              "invariant 6: a branch of %d.%d is rolled back while its decision may yet surface",
              tx.run, tx.number);
    sim_check(tx.number > run->last_decided,
              "invariant 8: %d.%d was decided before a prepared branch of %d.%d is rolled back",
              tx.run, run->last_decided, tx.run, tx.number);
    if (tx.number < run->first_rolled_back)
        run->first_rolled_back = tx.number;
}

uint64_t oracle_get_item_count(int process_id)
{
    return totals.item_counts[process_id];
}

unsigned oracle_get_commit_count(int process_id)
{
    return totals.commit_counts[process_id];
}
