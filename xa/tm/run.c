#include "tm/run.h"

#include <assert.h>
#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/random.h>

#include "base/vector.h"
#include "tm/crash_point.h"
#include "tm/recover.h"

enum {
    MAX_OPEN_TRANSACTIONS = QB_SEQUENCER_CAPACITY, /* Also the width of `ended_mask`. */
    MARKER_DELETE_BATCH_SIZE = 1024, /* Markers are deleted in batches of this size. */
    MAX_REGISTERED_RESOURCES =
        16 /* A run with this many registered resources is replaced by a new run. */
};

/* The largest number that fits in a transaction's name. */
static const uint64_t MAX_TX_NUMBER = 0xffffffffffU;

struct xa_run {
    xa_manager manager;
    xa_id id;
    int lock;

    qb_sequencer sequencers[XA_STAGE_COUNT];
    _Atomic bool write_failed[XA_STAGE_COUNT];
    _Atomic unsigned pending_write_count; /* Decision writes that the store has not completed. */
    _Atomic bool writes_awaited;
    qb_event write_ended;

    pthread_mutex_t mutex;
    uint64_t begun_number; /* The last transaction number assigned. */

    uint64_t completed_number; /* Every transaction up to this number has ended. */
    uint64_t ended_mask; /* Bit n: transaction completed_number + 1 + n has ended, out of order. */
    uint64_t markers_deleted_number;
    uint64_t pruned_number;
    _Atomic uint64_t first_failed_number; /* 0, or the first open transaction that failed. */
    uint64_t in_doubt_number;
    xa_recovery_need recovery_need;
    bool resolved;
    bool recorded;
    unsigned last_resource_count;
    QB_VECTOR(xa_locator) registered_resources;
    qb_arena arena;
};

[[maybe_unused]] static bool has_open_tx(const xa_run *run)
{
    return run->completed_number != run->begun_number;
}

qbr_status xa_run_open(xa_run **out, const xa_manager *manager, qbr_error *error)
{
    xa_log *log = manager->log;
    xa_id id = {0};
    int lock = -1;
    memcpy(id.node, log->node, sizeof id.node);
    while (lock < 0) {
        if (getrandom(&id.run, sizeof id.run, 0) != sizeof id.run)
            return qb_fail(error, QBR_FAILED, "cannot generate a run id: getrandom() failed: %s",
                           strerror(errno));
        id.run >>= 3;
        const qbr_status status = log->ops->lock(log, id.run, XA_LOCK_OWNER, &lock, error);
        if (status != QBR_OK)
            return status;
    }
    xa_run *run = calloc(1, sizeof *run);
    if (!run) {
        log->ops->unlock(log, lock);
        return qb_fail_memory(error);
    }
    run->manager = *manager;
    run->id = id;
    run->lock = lock;
    pthread_mutex_init(&run->mutex, nullptr);
    *out = run;
    return QBR_OK;
}

const xa_id *xa_run_get_id(const xa_run *run)
{
    return &run->id;
}

xa_log *xa_run_get_log(const xa_run *run)
{
    return run->manager.log;
}

bool xa_run_is_usable(xa_run *run)
{
    pthread_mutex_lock(&run->mutex);
    const bool usable = run->recovery_need == XA_CLEAN &&
                        run->begun_number < MAX_TX_NUMBER - MAX_OPEN_TRANSACTIONS &&
                        run->registered_resources.count < MAX_REGISTERED_RESOURCES &&
                        !run->registered_resources.failed;
    pthread_mutex_unlock(&run->mutex);
    return usable;
}

void xa_run_resume(xa_run *run)
{
    assert(!has_open_tx(run));
    run->first_failed_number = 0;
    run->write_failed[XA_STAGE_PREPARE] = run->write_failed[XA_STAGE_DECIDE] = false;
}

qbr_status xa_run_begin_tx(xa_run *run, xa_id *id, qbr_error *error)
{
    pthread_mutex_lock(&run->mutex);
    const bool allowed = run->recovery_need == XA_CLEAN && run->begun_number < MAX_TX_NUMBER &&
                         run->begun_number - run->completed_number < MAX_OPEN_TRANSACTIONS;
    if (allowed) {
        *id = run->id;
        id->number = ++run->begun_number;
    }
    pthread_mutex_unlock(&run->mutex);
    return allowed ? QBR_OK
                   : qb_fail_as(error, QBR_TRANSIENT, QBR_CAUSE_OVERTAKEN,
                                "cannot begin a transaction until an earlier transaction of the "
                                "run is resolved");
}

static bool is_registered(const xa_run *run, const xa_locator *resource)
{
    const xa_locator *locators = run->registered_resources.items;
    for (size_t i = 0; i < run->registered_resources.count; i++)
        if (xa_locator_equal(&locators[i], resource))
            return true;
    return false;
}

/* The caller holds the mutex. The copy of the locator is allocated first, since a second
 * register_run() after markers were deleted would make an incomplete record look complete
 * (invariant 10). */
static qbr_status register_resource(xa_run *run, xa_resource *participant, qbr_error *error)
{
    const xa_locator *resource = &participant->locator;
    xa_log *log = run->manager.log;
    const xa_locator locator_copy = {.role = resource->role,
                                     .identity =
                                         qb_arena_copy_text(&run->arena, resource->identity),
                                     .history = qb_arena_copy_text(&run->arena, resource->history),
                                     .address = qb_arena_copy_text(&run->arena, resource->address)};
    run->registered_resources.failed |= run->arena.failed;
    if (run->registered_resources.failed || !QB_VECTOR_RESERVE(&run->registered_resources, 1))
        return qb_fail_memory(error);
    run->recorded = true;
    qbr_status status = log->ops->register_resource(log, &run->id, resource, error);
    /* Recovery would find a record with nothing decided, and nothing to undo. */
    xa_mark_crash_point("enrolled");
    if (status == QBR_OK && resource->role == XA_LAST_RESOURCE) {
        run->last_resource_count++;
        status = participant->ops->register_run(participant, &run->id, error);
    }
    if (status == QBR_OK)
        QB_VECTOR_ADD(&run->registered_resources, locator_copy);
    return status;
}

qbr_status xa_run_register_resource(xa_run *run, xa_resource *participant, qbr_error *error)
{
    qbr_status status = QBR_OK;
    pthread_mutex_lock(&run->mutex);
    if (!is_registered(run, &participant->locator))
        status = register_resource(run, participant, error);
    pthread_mutex_unlock(&run->mutex);
    /* No work depends on the record yet, so an unknown outcome is an ordinary failure. */
    return status == QBR_UNKNOWN ? qb_error_set_status(error, QBR_FAILED) : status;
}

void xa_run_set_rollback_only(xa_run *run, uint64_t number)
{
    pthread_mutex_lock(&run->mutex);
    if (run->first_failed_number == 0 || number < run->first_failed_number)
        run->first_failed_number = number;
    pthread_mutex_unlock(&run->mutex);
}

xa_commit_ticket xa_run_get_ticket(xa_run *run, xa_stage stage, uint64_t number)
{
    return (xa_commit_ticket){&run->sequencers[stage], number, &run->write_failed[stage]};
}

void xa_run_begin_write(xa_run *run)
{
    assert(!run->writes_awaited);
    run->pending_write_count++;
}

void xa_run_end_write(xa_run *run)
{
    assert(run->pending_write_count > 0);
    run->pending_write_count--;
    if (run->writes_awaited)
        qb_event_signal(&run->write_ended);
}

/* The caller holds the current ticket, so no other thread waits here and no write begins. */
void xa_run_await_writes(xa_run *run)
{
    assert(!run->writes_awaited);
    run->writes_awaited = true;
    for (uint32_t observed_sequence = run->write_ended; run->pending_write_count > 0;
         observed_sequence = run->write_ended)
        qb_event_wait(&run->write_ended, observed_sequence, -1);
    run->writes_awaited = false;
}

bool xa_run_is_rollback_only(const xa_run *run, uint64_t number)
{
    const uint64_t failed_number = run->first_failed_number;
    return failed_number != 0 && failed_number < number;
}

uint64_t xa_run_get_completed_number(xa_run *run)
{
    pthread_mutex_lock(&run->mutex);
    const uint64_t completed_number = run->recovery_need == XA_CLEAN ? run->completed_number : 0;
    pthread_mutex_unlock(&run->mutex);
    return completed_number;
}

uint64_t xa_run_end_tx(xa_run *run, uint64_t number, xa_recovery_need recovery_need)
{
    uint64_t deletable_number = 0;
    pthread_mutex_lock(&run->mutex);
    assert(number > run->completed_number && number <= run->begun_number);
    if (recovery_need > run->recovery_need)
        run->recovery_need = recovery_need;
    if (recovery_need == XA_IN_DOUBT &&
        (run->in_doubt_number == 0 || number < run->in_doubt_number))
        run->in_doubt_number = number;
    run->ended_mask |= (uint64_t)1 << (number - run->completed_number - 1);
    for (; run->ended_mask & 1; run->ended_mask >>= 1)
        run->completed_number++;
    if (run->recovery_need == XA_CLEAN &&
        run->completed_number - run->markers_deleted_number >= MARKER_DELETE_BATCH_SIZE)
        deletable_number = run->markers_deleted_number = run->completed_number;
    pthread_mutex_unlock(&run->mutex);
    return deletable_number;
}

void xa_run_prune(xa_run *run)
{
    assert(!has_open_tx(run));
    xa_log *log = run->manager.log;
    xa_id last = run->id;
    last.number = xa_run_get_completed_number(run);
    if (!run->recorded || last.number <= run->pruned_number || !log->ops->prune)
        return;
    run->pruned_number = last.number;
    log->ops->prune(log, &last);
}

qbr_status xa_run_resolve(xa_run *run, bool *committed, qbr_error *error)
{
    assert(!has_open_tx(run));
    xa_id last = run->id;
    last.number = run->in_doubt_number;
    if (run->recovery_need >= XA_NEEDS_RECOVERY && !run->resolved) {
        const qbr_status status = xa_recover_locked_run(&run->manager, &last, committed, error);
        if (status != QBR_OK)
            return status;
        run->resolved = true;
    }
    return QBR_OK;
}

/* Every branch is complete. A failure here only leaves cleanup to recovery. */
static void finalize_run(xa_run *run, xa_resource *last_resource)
{
    assert(run->recovery_need < XA_NEEDS_RECOVERY);
    xa_log *log = run->manager.log;
    qbr_error ignored;
    xa_id last = run->id;
    if (run->last_resource_count > (last_resource ? 1U : 0U)) {
        bool committed = false;
        if (xa_recover_locked_run(&run->manager, &last, &committed, &ignored) == QBR_OK &&
            run->recovery_need == XA_CLEAN)
            (void)log->ops->finalize_run(log, run->id.run, true, &ignored);
        return;
    }
    if (run->last_resource_count > 0 && last_resource &&
        (log->ops->sync(log, &ignored) != QBR_OK ||
         last_resource->ops->delete_markers(last_resource, &last, &ignored) != QBR_OK))
        return;
    /* Recovery would find a record, but no branch and no marker. */
    xa_mark_crash_point("closing");
    (void)log->ops->finalize_run(log, run->id.run, run->recovery_need == XA_CLEAN, &ignored);
}

void xa_run_close(xa_run *run, xa_resource *last_resource)
{
    if (!run)
        return;
    assert(!has_open_tx(run));
    if (run->recorded && run->recovery_need < XA_NEEDS_RECOVERY)
        finalize_run(run, last_resource);
    run->manager.log->ops->unlock(run->manager.log, run->lock);
    pthread_mutex_destroy(&run->mutex);
    QB_VECTOR_FREE(&run->registered_resources);
    qb_arena_free(&run->arena);
    free(run);
}
