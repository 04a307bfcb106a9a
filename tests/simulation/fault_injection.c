#include "fault_injection.h"

#include "database.h"
#include "process.h"
#include "store.h"

static store_image store_backup;
static database_state last_resource_backup;

static void kill_all_processes(void)
{
    for (int i = HARNESS_PROCESS + 1; i < process_count; i++)
        process_kill(&processes[i]);
}

static sim_resource_id select_random_database(void)
{
    return model.scenario.roles[DATABASE_B] != XA_LOCAL && sim_random_one_in(2) ? DATABASE_B
                                                                                : DATABASE_A;
}

static void create_backups(void)
{
    sim_trace("backups are made");
    store_backup = model.store.durable;
    last_resource_backup = model.databases[model_get_last_resource()];
    last_resource_backup.down_until = 0;
    model.databases[LAST_RESOURCE_COPY] = last_resource_backup;
    if (!model.has_backup) /* After the first backup, a process may be using the copy. */
        store_restore(&model.store_copy, &store_backup, true);
    model.has_backup = true;
}

static void record_restore(sim_resource_id resource)
{
    model.was_restored = model.allows_in_doubt = true;
    model.items_were_restored |=
        resource == model.scenario.source || resource == model.scenario.sink;
}

/* If a last resource makes every decision, its markers cover even an undetected restore of the
 * store, so adoption is optional. */
static void restore_store(void)
{
    const bool last_resource_decides = model.scenario.roles[DATABASE_A] == XA_LAST_RESOURCE &&
                                       model.scenario.roles[DATABASE_B] == XA_LOCAL;
    kill_all_processes();
    record_restore(STORE);
    store_restore(&model.store, &store_backup, !last_resource_decides || sim_random_one_in(2));
}

static void restore_last_resource(sim_resource_id resource)
{
    const uint8_t history = model.databases[resource].history;
    database_crash(resource);
    record_restore(resource);
    model.databases[resource] = last_resource_backup;
    model.databases[resource].history = history + 1;
}

void inject_external_faults(void)
{
    sim_process *last_process = &processes[sim.process_id];
    if (model.remaining_faults == 0)
        return;
    if (sim_random_one_in(model.has_backup ? 400 : 40))
        create_backups();
    if (should_inject_fault(FAULT_KILL)) {
        process_kill(last_process);
    } else if (should_inject_fault(FAULT_POWER_LOSS)) {
        kill_all_processes();
        store_simulate_power_loss(&model.store);
    } else if (last_process->engine && should_inject_fault(FAULT_STOP)) {
        move_engine_stop(last_process->engine);
    } else if (should_inject_fault(FAULT_RESTART)) {
        database_crash(select_random_database());
    } else if (should_inject_fault(FAULT_OUTAGE)) {
        model.databases[select_random_database()].down_until =
            sim.now + sim_random_below(20U << sim_random_below(9));
    } else if (model.has_backup && should_inject_fault(FAULT_STORE_RESTORED)) {
        restore_store();
    } else if (model.has_backup && model_get_last_resource() != STORE &&
               should_inject_fault(FAULT_LAST_RESOURCE_RESTORED)) {
        restore_last_resource(model_get_last_resource());
    }
}
