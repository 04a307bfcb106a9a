#include "tm/recover.h"

#include <stdlib.h>

#include "base/wait.h"
#include "tm/crash_point.h"
#include "tm/resource_cache.h"

enum {
    /* How long to retry a resource that is busy with a run. The timeout decides no outcome. */
    BUSY_TIMEOUT_MS = 10000,
    TERMINATE_AFTER_MS = 2000, /* Time for a dead run's sessions to end by themselves. */
    RETRY_INTERVAL_MS = 10,
    /* How long a run stays unresolved while its markers cannot be deleted. */
    MARKER_CLEANUP_TIMEOUT_MS = 7 * 24 * 3600 * 1000
};

/* The recovery of one run. */
typedef struct recovery_context {
    xa_log *log;
    const xa_recovery_options *options;
    xa_resource_cache resource_cache;
    qb_arena arena;

    xa_id run;
    xa_record record;
    bool has_live_owner;        /* Another owner holds the run's lock. */
    bool abandoned;             /* The user has abandoned an unreachable resource. */
    qbr_error unresolved_error; /* Why the run is unresolved. Its status is QBR_OK if no error
                                   occurred. */
    qbr_error damage;           /* The last damage found. Its status is QBR_OK if there is none. */
} recovery_context;

typedef enum decision_lookup {
    DECISION_COMMIT,
    DECISION_ABORT,
    DECISION_UNREACHABLE, /* A decider is unreachable. */
    DECISION_IN_DOUBT     /* No decision was found, but abort cannot be presumed (invariant 10). */
} decision_lookup;

static bool is_heuristic(const xa_recovery_options *options)
{
    return options->action == XA_COMMIT || options->action == XA_ROLLBACK;
}

static void report_result(const recovery_context *recovery, const xa_id *id, xa_state state,
                          const char *address, const char *reason)
{
    const xa_recovery_result result = {*id, state, address, reason, recovery->record.started_at};
    if (recovery->options->report)
        recovery->options->report(recovery->options->context, &result);
}

static void report_unresolved(recovery_context *recovery, const xa_id *id, xa_state state,
                              const char *address, const qbr_error *error)
{
    if (recovery->unresolved_error.status == QBR_OK)
        recovery->unresolved_error = *error;
    report_result(recovery, id, state, address, error->message);
}

static decision_lookup find_decision(recovery_context *recovery, const xa_id *id, qbr_error *error)
{
    const char *doubt_reason = nullptr;
    if (!recovery->record.found)
        doubt_reason = "this node's store has no record of the transaction";
    else if (id->number <= recovery->record.committed_number)
        return DECISION_COMMIT;
    else if (!recovery->record.authoritative)
        doubt_reason = "the store was copied or restored, and may lack the decision";

    for (size_t i = 0; i < recovery->record.resource_count; i++) {
        const xa_locator *locator = &recovery->record.resources[i];
        xa_resource *last_resource = nullptr;
        xa_marker_state marker_state = XA_MARKER_UNKNOWN;
        if (locator->role != XA_LAST_RESOURCE)
            continue;
        if (xa_resource_cache_open(&recovery->resource_cache, locator, &last_resource, error) !=
                QBR_OK ||
            last_resource->ops->query_outcome(last_resource, id, &marker_state, error) != QBR_OK) {
            qb_error_add_prefix(error, "cannot query the outcome in %s", locator->address);
            return DECISION_UNREACHABLE;
        }
        /* The outcome is now recorded in the marker table, so a later query returns the same. */
        xa_mark_crash_point("asked");
        if (marker_state == XA_HAS_MARKER)
            return DECISION_COMMIT;
        if (marker_state == XA_MARKER_UNKNOWN)
            doubt_reason = "the transaction's marker is gone, so its resource or the store was "
                           "restored, or a broker has deleted it";
        else if (last_resource->address_changed)
            doubt_reason = "the database is at another address now, and could be a copy";
        else if (strcmp(last_resource->locator.history, locator->history) != 0)
            doubt_reason =
                "the database was restored or failed over, and may have lost the decision";
    }
    if (!doubt_reason)
        return DECISION_ABORT;
    (void)qb_fail(error, QBR_FAILED, "%s", doubt_reason);
    return DECISION_IN_DOUBT;
}

/* Returns the state to put @p branch in. If @p branch cannot be resolved, reports the reason and
 * returns XA_WAITING. */
static xa_state choose_outcome(recovery_context *recovery, const xa_branch_info *branch,
                               const char *address)
{
    const xa_recovery_options *options = recovery->options;
    qbr_error reason;
    const decision_lookup decision = branch->foreign ? DECISION_IN_DOUBT
                                     : branch->prepared
                                         ? find_decision(recovery, &branch->id, &reason)
                                         : DECISION_ABORT;
    if (is_heuristic(options) && branch->prepared) {
        const bool commit = options->action == XA_COMMIT;
        const bool contradicts_decision = decision == (commit ? DECISION_ABORT : DECISION_COMMIT);
        if (contradicts_decision)
            (void)qb_fail(&reason, QBR_FAILED, "the recorded decision is %s",
                          commit ? "rollback" : "commit");
        if (decision == DECISION_IN_DOUBT || options->force ||
            decision == (commit ? DECISION_COMMIT : DECISION_ABORT))
            return contradicts_decision ? XA_DAMAGED : commit ? XA_COMMITTED : XA_ROLLED_BACK;
    } else if (decision == DECISION_COMMIT || decision == DECISION_ABORT) {
        return decision == DECISION_COMMIT ? XA_COMMITTED : XA_ROLLED_BACK;
    }
    report_unresolved(recovery, &branch->id,
                      decision == DECISION_IN_DOUBT ? XA_UNDECIDABLE : XA_WAITING, address,
                      &reason);
    return XA_WAITING;
}

static void describe_branch(recovery_context *recovery, const xa_branch_info *branch,
                            const char *address)
{
    if (!branch->prepared)
        return;
    if (recovery->has_live_owner)
        report_result(recovery, &branch->id, XA_RUNNING, address,
                      "the transaction's job is still running");
    else if (!recovery->record.found)
        report_result(recovery, &branch->id, XA_UNDECIDABLE, address,
                      "this node's store has no record of the transaction");
    else if (branch->id.number <= recovery->record.committed_number)
        report_result(recovery, &branch->id, XA_WAITING, address,
                      "decided: recovery will commit the transaction");
    else if (!recovery->record.authoritative)
        report_result(recovery, &branch->id, XA_UNDECIDABLE, address,
                      "the store was copied or restored");
    else
        report_result(recovery, &branch->id, XA_WAITING, address,
                      "recovery will query the transaction's decision");
}

static bool is_in_scope(const recovery_context *recovery, const xa_id *id)
{
    return id->run == recovery->run.run && strcmp(id->node, recovery->run.node) == 0 &&
           (!is_heuristic(recovery->options) || id->number == recovery->options->target.number);
}

/* Resolves the run's branches that @p resource lists now. Sets @p is_blocked if any branch cannot
 * be resolved. */
static qbr_status resolve_listed_branches(recovery_context *recovery, xa_resource *resource,
                                          bool *is_blocked, qbr_error *error)
{
    const char *address = resource->locator.address;
    xa_branch_info_vector branches = {0};
    qbr_status status = resource->ops->list(resource, &branches, error);
    for (size_t i = 0; i < branches.count && status == QBR_OK; i++) {
        const xa_branch_info *branch = &branches.items[i];
        if (!is_in_scope(recovery, &branch->id) ||
            (branch->foreign && !is_heuristic(recovery->options)))
            continue;
        if (recovery->options->action == XA_LIST) {
            describe_branch(recovery, branch, address);
            continue;
        }
        const xa_state state = choose_outcome(recovery, branch, address);
        if (state == XA_WAITING) {
            *is_blocked = true;
            continue;
        }
        const bool commit =
            state == XA_DAMAGED ? recovery->options->action == XA_COMMIT : state == XA_COMMITTED;
        status = resource->ops->finish(resource, &branch->id, commit, error);
        /* The next recovery would find the same decision, and one branch fewer. */
        xa_mark_crash_point("recovered");
        if (status == QBR_OK)
            report_result(recovery, &branch->id, branch->prepared ? state : XA_RELEASED, address,
                          state == XA_DAMAGED ? "the transaction was resolved manually against its "
                                                "decision, so its items are duplicated or lost"
                                              : "");
    }
    QB_VECTOR_FREE(&branches);
    return status;
}

/* Retries until the run has no branch at @p resource, and no session that could prepare one. */
static qbr_status resolve_resource(recovery_context *recovery, xa_resource *resource,
                                   qbr_error *error)
{
    for (const int64_t start_ms = qb_monotonic_ms();;) {
        const int64_t elapsed_ms = qb_monotonic_ms() - start_ms;
        bool is_fenced = true;
        bool is_blocked = false;
        qbr_status status = QBR_OK;
        if (resource->ops->fence && recovery->options->action == XA_RECOVER)
            status = resource->ops->fence(resource, &recovery->run, elapsed_ms > TERMINATE_AFTER_MS,
                                          &is_fenced, error);
        if (status == QBR_OK && resource->locator.role != XA_LAST_RESOURCE)
            status = resolve_listed_branches(recovery, resource, &is_blocked, error);
        if (status == QBR_OK && (is_fenced || is_blocked))
            return QBR_OK;
        if (status == QBR_OK)
            status = qb_fail(error, QBR_TRANSIENT, "a session of the stopped job is still active");
        /* A branch that is busy or "unknown" is listed again (invariant 5). */
        if (status != QBR_TRANSIENT || error->cause == QBR_CAUSE_DISCONNECTED ||
            elapsed_ms > BUSY_TIMEOUT_MS)
            return status;
        qb_sleep(RETRY_INTERVAL_MS, nullptr);
    }
}

/* A decided branch that @p resource no longer lists may have been rolled back externally. Native
 * XIDs are queried only within the same `history`, since another history reuses the same values. */
static qbr_status detect_heuristic_rollbacks(recovery_context *recovery, xa_resource *resource,
                                             qbr_error *error)
{
    const xa_locator *locator = &resource->locator;
    for (size_t i = 0;
         i < recovery->record.native_xid_count && recovery->options->action == XA_RECOVER; i++) {
        const xa_native_xid *native_xid = &recovery->record.native_xids[i];
        xa_id id = recovery->run;
        bool rolled_back = false;
        id.number = native_xid->number;
        if (!resource->ops->query_native_xid || !xa_locator_equal(locator, &native_xid->resource))
            continue;
        if (resource->ops->query_native_xid(resource, native_xid->value, &rolled_back, error) !=
                QBR_OK ||
            (rolled_back &&
             recovery->log->ops->recover_messages(recovery->log, &id, native_xid, &recovery->damage,
                                                  error) != QBR_OK))
            return error->status;
        if (rolled_back)
            report_result(recovery, &id, XA_DAMAGED, locator->address, recovery->damage.message);
    }
    return QBR_OK;
}

static void recover_resource(recovery_context *recovery, xa_locator locator, xa_resource *resource)
{
    qbr_error error;
    if ((resource || xa_resource_cache_open(&recovery->resource_cache, &locator, &resource,
                                            &error) == QBR_OK) &&
        resolve_resource(recovery, resource, &error) == QBR_OK &&
        detect_heuristic_rollbacks(recovery, resource, &error) == QBR_OK)
        return;
    /* A last resource holds no branch, and is contacted only to release a dead session's row
     * locks. */
    if (locator.role == XA_LAST_RESOURCE)
        return;
    xa_id last = recovery->run;
    last.number = recovery->record.committed_number;
    if (is_heuristic(recovery->options) && recovery->options->force && !resource)
        recovery->abandoned = true;
    if (recovery->abandoned)
        report_result(recovery, &last, XA_ABANDONED, locator.address, error.message);
    else
        report_unresolved(recovery, &last, recovery->has_live_owner ? XA_RUNNING : XA_WAITING,
                          locator.address, &error);
}

/* Must precede query_outcome(), which would wait for a session that may never end by itself. */
static void fence_last_resources(recovery_context *recovery)
{
    for (size_t i = 0;
         i < recovery->record.resource_count && recovery->options->action == XA_RECOVER; i++)
        if (recovery->record.resources[i].role == XA_LAST_RESOURCE)
            recover_resource(recovery, recovery->record.resources[i], nullptr);
}

static void recover_resources(recovery_context *recovery)
{
    xa_resource *extra_resource = recovery->options->extra_resource;
    for (size_t i = 0; i < recovery->record.resource_count; i++) {
        const xa_locator *locator = &recovery->record.resources[i];
        if (locator->role != XA_PREPARES)
            continue;
        if (extra_resource && strcmp(extra_resource->locator.identity, locator->identity) == 0 &&
            strcmp(extra_resource->locator.address, locator->address) == 0)
            extra_resource = nullptr;
        recover_resource(recovery, *locator, nullptr);
    }
    if (extra_resource)
        recover_resource(recovery, extra_resource->locator, extra_resource);
    /* Last, since the store may then deliver messages whose receivers need the other work. */
    recover_resource(recovery, recovery->log->local->locator, recovery->log->local);
}

/* Every branch is complete. Makes that durable, then deletes the markers (invariant 5). */
static qbr_status finalize_run(recovery_context *recovery, qbr_error *error)
{
    xa_id last = recovery->run;
    last.number = 0;
    qbr_status status = recovery->log->ops->sync(recovery->log, error);
    for (size_t i = 0; i < recovery->record.resource_count && status == QBR_OK; i++) {
        xa_resource *last_resource = nullptr;
        qbr_error ignored; /* Stale markers are harmless, and a later recovery tries again. */
        if (recovery->record.resources[i].role != XA_LAST_RESOURCE ||
            !recovery->record.authoritative)
            continue;
        if ((xa_resource_cache_open(&recovery->resource_cache, &recovery->record.resources[i],
                                    &last_resource, &ignored) != QBR_OK ||
             last_resource->ops->delete_markers(last_resource, &last, &ignored) != QBR_OK) &&
            qb_realtime_ms() - recovery->record.started_at < MARKER_CLEANUP_TIMEOUT_MS)
            return QBR_OK;
        /* The next recovery would find no branch, and so query no marker. */
        xa_mark_crash_point("forgot");
    }
    return status == QBR_OK
               ? recovery->log->ops->finalize_run(recovery->log, recovery->run.run, false, error)
               : status;
}

static qbr_status read_record(recovery_context *recovery, qbr_error *error)
{
    xa_log *log = recovery->log;
    recovery->unresolved_error.status = QBR_OK;
    qbr_status status =
        log->ops->read(log, recovery->run.run, &recovery->record, &recovery->arena, error);
    if (status != QBR_OK || !recovery->record.found || recovery->options->action == XA_LIST)
        return status;
    /* A partly failed commit may still become visible or be lost. A synced write fixes its
     * outcome. */
    status = log->ops->sync(log, error);
    xa_mark_crash_point("synced");
    return status == QBR_OK
               ? log->ops->read(log, recovery->run.run, &recovery->record, &recovery->arena, error)
               : status;
}

/* Connecting to an unresponsive resource is slow, and other recoveries of the run wait for its
 * lock. So the lock is released while a dead run's resources are opened. */
static qbr_status lock_run(recovery_context *recovery, uint64_t run, int *lock, qbr_error *error)
{
    xa_log *log = recovery->log;
    qbr_status status = log->ops->lock(log, run, XA_LOCK_RECOVERY, lock, error);
    if (status != QBR_OK || *lock < 0 || recovery->options->action != XA_RECOVER)
        return status;
    status = log->ops->read(log, run, &recovery->record, &recovery->arena, error);
    log->ops->unlock(log, *lock);
    for (size_t i = 0; status == QBR_OK && i < recovery->record.resource_count; i++) {
        xa_resource *resource = nullptr;
        qbr_error ignored; /* The resource cache stores the error. */
        (void)xa_resource_cache_open(&recovery->resource_cache, &recovery->record.resources[i],
                                     &resource, &ignored);
    }
    return status == QBR_OK ? log->ops->lock(log, run, XA_LOCK_RECOVERY, lock, error) : status;
}

static qbr_status recover_run(recovery_context *recovery, const xa_id *run, qbr_error *error)
{
    const xa_action action = recovery->options->action;
    int lock = -1;
    qbr_status status = lock_run(recovery, run->run, &lock, error);
    if (status != QBR_OK)
        return status;
    recovery->run = *run;
    recovery->has_live_owner = lock < 0;
    if (recovery->has_live_owner && is_heuristic(recovery->options))
        return qb_fail(error, QBR_FAILED, "the job of transaction %s is still running",
                       xa_id_format(&recovery->options->target, XA_TRANSACTION).text);
    if (recovery->has_live_owner && action == XA_RECOVER)
        return QBR_OK;
    status = read_record(recovery, error);
    if (status == QBR_OK) {
        fence_last_resources(recovery);
        recover_resources(recovery);
    }
    if (status == QBR_OK && action == XA_RECOVER && recovery->record.found &&
        recovery->unresolved_error.status == QBR_OK)
        status = finalize_run(recovery, error);
    else if (status == QBR_OK && recovery->abandoned)
        status = recovery->log->ops->finalize_run(recovery->log, run->run, false, error);
    if (lock >= 0)
        recovery->log->ops->unlock(recovery->log, lock);
    return status;
}

static void report_foreign(const recovery_context *recovery, const xa_branch_info *branch,
                           const char *address)
{
    qbr_error reason;
    qb_error_set(&reason, QBR_CAUSE_OTHER, "%s%s",
                 branch->superior.text[0] ? "a peer decides the outcome, as transaction "
                 : branch->foreign        ? "another transaction manager decides the outcome"
                                          : "the transaction belongs to another node",
                 branch->superior.text);
    report_result(recovery, &branch->id, XA_FOREIGN, address, reason.message);
}

/* Appends to @p runs the runs of this node that hold a branch at @p resource. */
static qbr_status add_runs_with_branches(recovery_context *recovery, xa_resource *resource,
                                         xa_id_vector *runs, qbr_error *error)
{
    xa_branch_info_vector branches = {0};
    const qbr_status status = resource->ops->list(resource, &branches, error);
    for (size_t i = 0; i < branches.count; i++) {

        const xa_branch_info *branch = &branches.items[i];
        if (!branch->foreign &&
            (resource == recovery->log->local || strcmp(branch->id.node, recovery->log->node) == 0))
            QB_VECTOR_ADD(runs, branch->id);
        else if (recovery->options->action == XA_LIST)
            report_foreign(recovery, branch, resource->locator.address);
    }
    QB_VECTOR_FREE(&branches);
    return status;
}

static int compare_runs(const void *a, const void *b)
{
    const uint64_t left = ((const xa_id *)a)->run;
    const uint64_t right = ((const xa_id *)b)->run;
    return (left > right) - (left < right);
}

static qbr_status find_runs(recovery_context *recovery, xa_id_vector *runs, qbr_error *error)
{
    qbr_status status = QBR_OK;
    if (is_heuristic(recovery->options)) {
        QB_VECTOR_ADD(runs, recovery->options->target);
    } else {
        status = recovery->log->ops->list_unresolved(recovery->log, runs, error);
        if (status == QBR_OK)
            status = add_runs_with_branches(recovery, recovery->log->local, runs, error);
        if (status == QBR_OK && recovery->options->extra_resource)
            status =
                add_runs_with_branches(recovery, recovery->options->extra_resource, runs, error);
    }
    if (runs->count > 0)
        qsort(runs->items, runs->count, sizeof(xa_id), compare_runs);
    return runs->failed ? qb_fail_memory(error) : status;
}

qbr_status xa_recover(const xa_manager *manager, const xa_recovery_options *options,
                      qbr_error *error)
{
    recovery_context recovery = {
        .log = manager->log, .options = options, .resource_cache = {.manager = manager}};
    xa_id_vector run_ids = {0};
    qbr_status status = find_runs(&recovery, &run_ids, error);
    const xa_id *runs = run_ids.items;
    for (size_t i = 0; i < run_ids.count && status == QBR_OK; i++)
        if (i == 0 || runs[i].run != runs[i - 1].run)
            status = recover_run(&recovery, &runs[i], error);
    QB_VECTOR_FREE(&run_ids);
    xa_resource_cache_close(&recovery.resource_cache);
    qb_arena_free(&recovery.arena);
    return status;
}

qbr_status xa_recover_locked_run(const xa_manager *manager, const xa_id *id, bool *committed,
                                 qbr_error *error)
{
    const xa_recovery_options options = {.action = XA_RECOVER};
    recovery_context recovery = {.log = manager->log,
                                 .options = &options,
                                 .resource_cache = {.manager = manager},
                                 .run = *id};
    qbr_status status = read_record(&recovery, error);
    if (status == QBR_OK)
        fence_last_resources(&recovery);
    if (status == QBR_OK && id->number > 0) {
        const decision_lookup decision = find_decision(&recovery, id, error);
        *committed = decision == DECISION_COMMIT;
        if (decision != DECISION_COMMIT && decision != DECISION_ABORT)
            status = error->status;
    }
    if (status == QBR_OK) {
        recover_resources(&recovery);
        if ((status = recovery.unresolved_error.status) != QBR_OK)
            *error = recovery.unresolved_error;
    }
    if (status == QBR_OK && recovery.record.found)
        status = finalize_run(&recovery, error);
    if (status == QBR_OK && (status = recovery.damage.status) != QBR_OK)
        *error = recovery.damage;
    xa_resource_cache_close(&recovery.resource_cache);
    qb_arena_free(&recovery.arena);
    return status;
}
