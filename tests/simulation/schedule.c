#include "schedule.h"

#include "database.h"
#include "fault_injection.h"
#include "heap.h"
#include "invariants.h"
#include "locks.h"
#include "oracle.h"
#include "process.h"
#include "scenario.h"

#include <qbridge/queue.h>

enum {
    MAX_FAULTS = 8,
    MAX_COMMANDS = 5,
    RETAINED_MARKER_COUNT = 1024 /* As in xa/tm/run.c. */
};

static sim_process make_random_job(void)
{
    static const int64_t retry_timeouts_ms[] = {-1, 300, 3000, 3000};
    sim_process process = {.is_move = true};
    process.options.batch = 1 + sim_random_below(sim_random_one_in(4) ? 8 : 3);
    process.options.retry_ms = retry_timeouts_ms[sim_random_below(QB_COUNT(retry_timeouts_ms))];
    process.options.limit = sim_random_one_in(8) ? 1 + sim_random_below(MAX_ITEMS / 2) : 0;
    process.options.atomic = sim_random_one_in(12);
    process.options.wait_ms =
        !process.options.atomic && sim_random_one_in(12) ? QBR_WAIT_FOREVER : 0;
    process.initial_tx_count = model_get_last_resource() != STORE && sim_random_one_in(6)
                                   ? RETAINED_MARKER_COUNT - 3 - sim_random_below(4)
                                   : 0;
    return process;
}

static sim_resource_id select_two_phase_database(void)
{
    const sim_resource_id resource = (sim_resource_id)sim_random_below(DATABASE_B + 1);
    return model.scenario.roles[resource] == XA_PREPARES ? resource : STORE;
}

static const resource_contents *get_contents(sim_resource_id resource)
{
    return resource == STORE ? &model.store.live.contents : &model.databases[resource].contents;
}

/* Makes @p sweep an operator's random commit or rollback, without --force, which is safe whenever
 * the decision can be found. Returns false if no branch is selected. */
static bool select_manual_resolution(xa_recovery_options *sweep)
{
    const unsigned in_doubt_faults = 1U << FAULT_STORE_RESTORED |
                                     1U << FAULT_LAST_RESOURCE_RESTORED |
                                     1U << FAULT_WRONG_DATABASE | 1U << FAULT_RESTART;
    for (sim_resource_id resource = STORE;
         resource <= DATABASE_B && !(model.scenario.enabled_faults & in_doubt_faults); resource++) {
        const resource_contents *contents = get_contents(resource);
        if (contents->branch_count > 0) {
            sweep->target = oracle_make_xa_id(
                contents->branches[sim_random_below((uint32_t)contents->branch_count)].tx, 0);
            sweep->action = sim_random_one_in(2) ? XA_COMMIT : XA_ROLLBACK;
            return true;
        }
    }
    return false;
}

static sim_process make_random_command(void)
{
    sim_process process = {.extra_database = select_two_phase_database()};
    if (sim_random_one_in(4) && select_manual_resolution(&process.sweep))
        return process;
    if (sim_random_one_in(2))
        return make_random_job();
    process.uses_store_copy = model.has_backup && sim_random_one_in(3);
    process.sweep.action = sim_random_one_in(6) ? XA_LIST : XA_RECOVER;
    return process;
}

/* Waits for the process to exit. Stops its engine first if `wait_ms` is QBR_WAIT_FOREVER. */
static void stop_and_wait(const sim_process *process)
{
    while (process->is_alive && process->options.wait_ms == QBR_WAIT_FOREVER) {
        sim_wait(process, 1500);
        if (process->engine)
            move_engine_stop(process->engine);
    }
    process_wait_for_exit(process);
}

static void run_commands_with_faults(void)
{
    const uint32_t command_count = 1 + sim_random_below(MAX_COMMANDS);
    for (uint32_t i = 0; i < command_count; i++) {
        const sim_process command = i == 0 ? make_random_job() : make_random_command();
        const sim_process *process = process_start(&command);
        if (sim_random_one_in(2))
            stop_and_wait(process);
        else
            sim_wait(process, sim_random_below(150));
    }
    for (int i = HARNESS_PROCESS + 1; i < process_count; i++)
        stop_and_wait(&processes[i]);
    sim_trace("the faults end");
    model.remaining_faults = 0;
    model.databases[DATABASE_A].down_until = model.databases[DATABASE_B].down_until = 0;
}

/* A sweep has no counts to check later, so its slot in `processes` is reused. */
static sim_process run_sweep(xa_recovery_options sweep, sim_resource_id extra_database)
{
    const sim_process *process =
        process_start(&(sim_process){.sweep = sweep, .extra_database = extra_database});
    process_wait_for_exit(process);
    sim_check(process->status == QBR_OK, "invariant 7: recovery fails with no fault");
    process_count--;
    return *process;
}

/* Runs "tx recover" with each database, and resolves each in-doubt transaction to the oracle's
 * outcome. */
static void recover_all_resources(void)
{
    for (sim_resource_id resource = STORE; resource <= DATABASE_B; resource++) {
        if (resource != STORE && model.scenario.roles[resource] != XA_PREPARES)
            continue;
        for (sim_process finished; (finished = run_sweep((xa_recovery_options){0}, resource))
                                       .result_counts[XA_UNDECIDABLE] > 0;) {
            const bool commit = oracle_is_decided(oracle_get_tx_key(&finished.last_in_doubt));
            sim_check(model.allows_in_doubt,
                      "invariant 7: a person is needed with nothing restored");
            (void)run_sweep((xa_recovery_options){.action = commit ? XA_COMMIT : XA_ROLLBACK,
                                                  .target = finished.last_in_doubt},
                            resource);
        }
    }
    check_all_resolved();
}

static void wait_for_orphans(void)
{
    for (int64_t delay_ms = 100; database_has_orphans(); delay_ms *= 4)
        sim_wait(nullptr, delay_ms);
}

static void run_last_job(void)
{
    const bool expects_failure = model.scenario.order == QB_WITHOUT_GAPS && model_get_bad_items();
    const sim_process *process = process_start(
        &(sim_process){.is_move = true, .options.batch = 2 + sim_random_below(MAX_ITEMS)});
    process_wait_for_exit(process);
    sim_check(process->status == (expects_failure ? QBR_FAILED : QBR_OK),
              "with no fault, a job has status %d", process->status);
}

static void *drive_schedule(void *unused)
{
    run_commands_with_faults();
    /* Recovery must succeed while a hung session exists. A job must succeed without a prior
     * recovery, unless a transaction may be in doubt or a branch has reappeared in a database that
     * the job does not search. */
    const bool needs_recovery =
        model.allows_in_doubt || (model.injected_faults >> FAULT_RESTART & 1 &&
                                  model.scenario.roles[DATABASE_B] != XA_LOCAL);
    if (model.was_restored)
        wait_for_orphans();
    if (needs_recovery || sim_random_one_in(2))
        recover_all_resources();
    wait_for_orphans();
    run_last_job();
    check_all_resolved();
    check_all_delivered();
    processes_check_reports();
    return unused;
}

static void on_thread_switch(bool at_step)
{
    check_step_invariants();
    if (at_step && !sim.failure[0]) {
        inject_external_faults();
        check_step_invariants();
    }
}

void schedule_prepare(const sim_scenario *scenario, unsigned max_faults)
{
    model_reset(scenario, max_faults);
    oracle_reset();
    locks_reset();
    session_count = 0;
    process_count = HARNESS_PROCESS + 1;
}

bool schedule_run(uint64_t seed, bool tracing)
{
    sim_reset(seed, tracing);
    const sim_scenario scenario = scenario_generate();
    schedule_prepare(&scenario, 1 + sim_random_below(MAX_FAULTS));
    sim_trace("from site %d to site %d, roles %d and %d, order %d, items %#x", scenario.source,
              scenario.sink, scenario.roles[DATABASE_A], scenario.roles[DATABASE_B], scenario.order,
              scenario.all_items);
    sim_trace("unfit %#x, immovable %#x, refused %#x, deferred %#x", scenario.fails_stage,
              scenario.fails_remove, scenario.fails_put, scenario.fails_commit);
    (void)sim_spawn(HARNESS_PROCESS, database_reap_orphans, nullptr);
    sim_run(sim_spawn(HARNESS_PROCESS, drive_schedule, nullptr), on_thread_switch);
    for (int i = HARNESS_PROCESS + 1; i < process_count; i++)
        (void)heap_reclaim(i);
    return !sim.failure[0];
}
