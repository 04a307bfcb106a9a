#include "process.h"

#include <inttypes.h>
#include <stdlib.h>

#include "endpoints.h"
#include "heap.h"
#include "locks.h"
#include "node/recovery.h"
#include "oracle.h"

enum {
    RECOVERY_INTERVAL_MS = 900
};

typedef struct sim_job {
    sim_process *process;
    xa_manager manager;
    sim_endpoint source, sink;
    int64_t next_recovery;
} sim_job;

sim_process processes[MAX_PROCESSES];
int process_count;

static void on_recovery_result(void *context, const xa_recovery_result *result)
{
    sim_process *process = context;
    sim_trace("finding %d for number %" PRIu64 ": %s", result->state, result->id.number,
              result->reason);
    process->result_counts[result->state]++;
    if (result->state == XA_UNDECIDABLE)
        process->last_in_doubt = result->id;
    sim_check(result->state != XA_DAMAGED, "damage is reported");
}

static unsigned get_resolved_count(const sim_process *process)
{
    return process->result_counts[XA_COMMITTED] + process->result_counts[XA_ROLLED_BACK] +
           process->result_counts[XA_RELEASED];
}

/* The engine's recovery callback, modelled on node_recover(). */
static bool run_recovery(void *context, xa_resource *database, bool immediately)
{
    sim_job *job = context;
    const unsigned previous_count = get_resolved_count(job->process);
    const xa_recovery_options sweep = {
        .extra_resource = database && database->locator.role == XA_PREPARES ? database : nullptr,
        .report = on_recovery_result,
        .context = job->process};
    qbr_error ignored;
    job->source.has_polled_recovery = true;
    if (!immediately && sim.now < job->next_recovery)
        return false;
    job->next_recovery = sim.now + RECOVERY_INTERVAL_MS;
    job->source.has_recovered = true;
    (void)xa_recover(&job->manager, &sweep, &ignored);
    return get_resolved_count(job->process) > previous_count;
}

static void on_warning(void *context, const char *line)
{
    (void)context;
    sim_trace("warning: %s", line);
}

static void on_progress(void *context, const qbr_progress *progress)
{
    const sim_process *process = context;
    sim_check(process->options.atomic ||
                  progress->moved + progress->dead_lettered <= oracle_get_item_count(process->id),
              "invariant 1: items are reported as moved before their commit point");
}

/* Opens a run and commits @p tx_count empty transactions, because an open run deletes markers only
 * after about a thousand transactions. */
static xa_run *open_run_with_commits(const xa_manager *manager, unsigned tx_count)
{
    xa_run *run = nullptr;
    xa_tx *tx = nullptr;
    qbr_error error;
    sim.is_uninterruptible = true;
    qbr_status status = xa_run_open(&run, manager, &error);
    for (unsigned i = 0; i < tx_count && status == QBR_OK; i++)
        if ((status = xa_tx_begin(&tx, run, &error)) == QBR_OK)
            status = xa_tx_commit(tx, &error);
    sim.is_uninterruptible = false;
    sim_check(status == QBR_OK, "an empty transaction fails: %s", error.message);
    return run;
}

static qbr_status run_move(sim_process *process, store_handle *store, qbr_error *error)
{
    store_participant participants[QB_MAX_WORKERS];
    sim_job job = {.process = process, .manager = {&store->log, session_reopen, nullptr}};
    for (size_t i = 0; i < QB_COUNT(participants); i++)
        store_participant_init(&participants[i], store);
    source_init(&job.source, participants);
    sink_init(&job.sink, participants);
    process->options.context = process;
    process->options.on_progress = on_progress;
    move_engine engine = {.source = &job.source.source,
                          .sink = &job.sink.sink,
                          .manager = &job.manager,
                          .options = &process->options,
                          .recover = run_recovery,
                          .warn = on_warning,
                          .context = &job,
                          .run =
                              process->initial_tx_count
                                  ? open_run_with_commits(&job.manager, process->initial_tx_count)
                                  : nullptr};
    move_engine_init(&engine);
    process->engine = &engine;
    const qbr_status status = move_engine_run(&engine, error);
    process->engine = nullptr;
    process->reported_count = engine.progress.moved + engine.progress.dead_lettered;
    move_engine_close_endpoints(&engine);
    move_engine_free(&engine);
    return status;
}

static qbr_status run_sweep(sim_process *process, store_handle *store, qbr_error *error)
{
    sim_session *extra_session = nullptr;
    if (process->extra_database != STORE &&
        session_open(&extra_session, process->extra_database, XA_PREPARES, error) != QBR_OK)
        return error->status;
    process->sweep.extra_resource = (xa_resource *)extra_session;
    process->sweep.report = on_recovery_result;
    process->sweep.context = process;
    const qbr_status status =
        xa_recover(&(xa_manager){&store->log, session_reopen, nullptr}, &process->sweep, error);
    if (extra_session)
        extra_session->base.ops->close(&extra_session->base);
    sim_check(process->sweep.action != XA_LIST || get_resolved_count(process) == 0,
              "a listing settles a branch");
    return status;
}

static void *run_process(void *context)
{
    sim_process *process = context;
    store_handle store;
    qbr_error error;
    store_open(&store, process->uses_store_copy ? &model.store_copy : &model.store);
    sim_trace("starts: %s", process->is_move           ? "a move"
                            : process->uses_store_copy ? "a sweep of a copy"
                                                       : "a sweep");
    process->status =
        process->is_move ? run_move(process, &store, &error) : run_sweep(process, &store, &error);
    sim_trace("ends with status %d: %s", process->status,
              process->status == QBR_OK ? "" : error.message);
    sim_check(heap_reclaim(process->id) == 0, "a process leaks memory");
    sim_check(locks_reclaim(process->id) == 0, "invariant 6: a process ends with a lock");
    sim_check(sessions_reclaim(process->id) == 0, "a process leaks a connection");
    process->is_alive = false;
    sim_wake(process);
    return nullptr;
}

sim_process *process_start(const sim_process *command)
{
    if (process_count == MAX_PROCESSES)
        abort();
    sim_process *process = &processes[process_count];
    *process = *command;
    process->id = process_count++;
    process->is_alive = true;
    (void)sim_spawn(process->id, run_process, process);
    return process;
}

void process_wait_for_exit(const sim_process *process)
{
    while (process->is_alive)
        sim_wait(process, NO_TIMEOUT);
    sim_kill_threads(process->id);
}

void process_kill(sim_process *process)
{
    if (!process->is_alive)
        return;
    sim_trace("process %d dies", process->id);
    process->is_alive = false;
    process->was_killed = true;
    process->engine = nullptr;
    sim_kill_threads(process->id);
    (void)heap_reclaim(process->id);
    (void)locks_reclaim(process->id);
    (void)sessions_reclaim(process->id);
    sim_wake(process);
}

void processes_check_reports(void)
{
    for (const sim_process *process = &processes[HARNESS_PROCESS + 1];
         process < processes + process_count; process++) {
        const uint64_t actual_count = oracle_get_item_count(process->id);
        sim_check(process->was_killed || process->reported_count == actual_count ||
                      (process->status == QBR_UNKNOWN && process->reported_count < actual_count),
                  "invariant 2: process %d reports %" PRIu64 " items with status %d, but moved "
                  "%" PRIu64,
                  process->id, process->reported_count, process->status, actual_count);
        sim_check(process->options.limit == 0 || actual_count <= process->options.limit,
                  "a job passes its limit");
        sim_check(!process->options.atomic || oracle_get_commit_count(process->id) <= 1,
                  "an atomic job commits twice");
    }
}
