#include "scenario.h"

#include "core/source.h"

static const struct {
    sim_resource_id from, to;
    xa_role a, b; /* XA_LOCAL for a database that is not used. */
    unsigned weight;
} routes[] = {
    {STORE, STORE, XA_LOCAL, XA_LOCAL, 1},
    {DATABASE_A, STORE, XA_PREPARES, XA_LOCAL, 3},
    {STORE, DATABASE_A, XA_PREPARES, XA_LOCAL, 3},
    {DATABASE_A, STORE, XA_LAST_RESOURCE, XA_LOCAL, 3},
    {STORE, DATABASE_A, XA_LAST_RESOURCE, XA_LOCAL, 3},
    {DATABASE_A, DATABASE_B, XA_PREPARES, XA_PREPARES, 1},
    {DATABASE_A, DATABASE_B, XA_PREPARES, XA_LAST_RESOURCE, 1},
    {DATABASE_A, DATABASE_B, XA_LAST_RESOURCE, XA_PREPARES, 1},
};

static size_t select_random_route(void)
{
    unsigned total = 0;
    for (size_t i = 0; i < QB_COUNT(routes); i++)
        total += routes[i].weight;
    size_t route = 0;
    for (unsigned sample = sim_random_below(total); sample >= routes[route].weight; route++)
        sample -= routes[route].weight;
    return route;
}

static void select_bad_items(sim_scenario *scenario, uint32_t item_count)
{
    for (uint32_t remaining = sim_random_one_in(3) ? 1 + sim_random_below(3) : 0; remaining > 0;
         remaining--) {
        const item_set item = 1U << sim_random_below(item_count);
        if (scenario->sink != STORE && sim_random_one_in(2))
            *(sim_random_one_in(2) ? &scenario->fails_put : &scenario->fails_commit) |= item;
        else
            *(scenario->source != STORE && sim_random_one_in(2) ? &scenario->fails_remove
                                                                : &scenario->fails_stage) |= item;
    }
}

/* Enables a random subset of the fault kinds, so that a frequent kind does not exhaust the
 * schedule's fault count. */
static unsigned select_fault_kinds(void)
{
    unsigned faults = 0;
    while (faults == 0)
        for (unsigned kind = 0; kind < FAULT_KIND_COUNT; kind++)
            faults |=
                (unsigned)sim_random_one_in(
                    kind == FAULT_STORE_RESTORED || kind == FAULT_LAST_RESOURCE_RESTORED ? 8 : 3)
                << kind;
    return faults;
}

sim_scenario scenario_generate(void)
{
    static const qb_order orders[] = {QB_ANY_ORDER, QB_IN_ORDER, QB_WITHOUT_GAPS};
    const size_t route = select_random_route();
    const uint32_t item_count =
        1 + sim_random_below(sim_random_one_in(4) ? MAX_ITEMS : MAX_ITEMS / 2);
    sim_scenario scenario = {.source = routes[route].from,
                             .sink = routes[route].to,
                             .roles = {XA_LOCAL, routes[route].a, routes[route].b},
                             .all_items = (1U << item_count) - 1};
    scenario.has_shared_identity = routes[route].a == routes[route].b && sim_random_one_in(2);
    scenario.order = (int)orders[sim_random_below(QB_COUNT(orders))];
    scenario.enabled_faults = select_fault_kinds();
    scenario.fault_odds = 25U << sim_random_below(4);
    select_bad_items(&scenario, item_count);
    return scenario;
}
