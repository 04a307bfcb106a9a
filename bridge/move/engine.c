#include "move/engine.h"
#include "base/backoff.h"

#include <assert.h>
#include <qbridge/queue.h>
#include <stdio.h>

enum {
    DEFAULT_BATCH_SIZE = 10000,
    MAX_BATCH_SIZE = 50000,
    SMALL_BATCH_SIZE = 100,
    LARGE_BATCH_WORKERS = 3,
    DEFAULT_RETRY_MS = 30000,
    INITIAL_BACKOFF_MS = 20,
    MAX_BACKOFF_MS = 2000,
    LOCK_POLL_MS = 100,
    /* Each pass rescans for items that appeared behind the previous pass's cursor. With busy
     * writers there are always some, and a job that does not follow must terminate. */
    MAX_PASSES = 3
};

/* The control thread's state between rounds. */
typedef struct control_state {
    move_engine *engine;
    unsigned pass_count;
    int64_t failing_since; /* 0 while the job is making progress. */
    int64_t failure_count;
    int64_t idle_since;
    bool warned;
    int exclusive_lock; /* The lock handle, or -1. */
} control_state;

static xa_resource *get_database(const move_engine *engine)
{
    qb_endpoint *source = &engine->source->endpoint;
    return qb_endpoint_get_resource(source->is_database ? source : &engine->sink->endpoint);
}

static qbr_status open_endpoints(void *context, qbr_error *error)
{
    move_engine *engine = context;
    if (move_add_sessions(&engine->workers[0], error) != QBR_OK ||
        qb_endpoint_connect(&engine->source->endpoint, error) != QBR_OK ||
        qb_endpoint_connect(&engine->sink->endpoint, error) != QBR_OK ||
        move_connect_sessions(&engine->workers[0], error) != QBR_OK)
        return error->status;
    const xa_resource *database = get_database(engine);
    if (database)
        engine->progress.commit = database->locator.role == XA_LAST_RESOURCE ? "marker" : "xa";
    return QBR_OK;
}

static bool handle_endpoint_error(move_engine *engine, qbr_error *error)
{
    const bool is_handled_by_source = qb_endpoint_handle_error(&engine->source->endpoint, error);
    return qb_endpoint_handle_error(&engine->sink->endpoint, error) || is_handled_by_source;
}

static bool is_following(const move_engine *engine)
{
    return engine->options->wait_ms == QBR_WAIT_FOREVER;
}

/* Sleeps before a retry. Returns false if the job is stopping or the retry timeout has expired. */
static bool back_off(control_state *control, const qbr_error *error)
{
    move_engine *engine = control->engine;
    const int64_t timeout_ms = engine->options->retry_ms ? engine->options->retry_ms
                               : is_following(engine)    ? INT64_MAX
                                                         : DEFAULT_RETRY_MS;
    /* A first schema change or inbox conflict is retried without a report. */
    const bool should_report = control->failing_since != 0 || (error->cause != QBR_CAUSE_OUTDATED &&
                                                               error->cause != QBR_CAUSE_EXISTS);
    if (should_report)
        move_report_activity(engine, QBR_STALLED, error->message);
    if (error->cause == QBR_CAUSE_LOCKED)
        return false; /* The wait for the lock has used up the timeout. */
    if (!control->warned && timeout_ms > 0 && should_report) {
        char line[sizeof error->message + 20];
        snprintf(line, sizeof line, "%s; trying again", error->message);
        engine->warn(engine->context, line);
        control->warned = true;
    }
    if (control->failing_since == 0) {
        control->failing_since = qb_monotonic_ms();
        control->failure_count = 0;
    }
    if (engine->stop != 0 || qb_monotonic_ms() - control->failing_since > timeout_ms)
        return false;
    qb_sleep(qb_compute_backoff(INITIAL_BACKOFF_MS, MAX_BACKOFF_MS, ++control->failure_count),
             &engine->stop);
    return true;
}

static void reset_backoff(control_state *control)
{
    if (control->warned && is_following(control->engine))
        control->engine->warn(control->engine->context, "working again");
    control->failing_since = 0;
    control->warned = false;
}

static void close_run(move_engine *engine)
{
    xa_resource *database = get_database(engine);
    xa_run_close(engine->run,
                 database && database->locator.role == XA_LAST_RESOURCE ? database : nullptr);
    engine->run = nullptr;
}

/* Resolves the run's remaining branches, and determines the outcome of an in-doubt batch. */
static qbr_status resolve_run(control_state *control, qbr_error *error)
{
    move_engine *engine = control->engine;
    move_worker *failed_worker = engine->failed_worker;
    const bool in_doubt = failed_worker && failed_worker->error.status == QBR_UNKNOWN;
    bool committed = false;
    qbr_status status;
    while ((status = xa_run_resolve(engine->run, &committed, error)) == QBR_TRANSIENT &&
           back_off(control, error)) {
    }
    close_run(engine);
    if (committed) {
        move_update_counters(failed_worker);
        reset_backoff(control);
    }
    if (status == QBR_OK) {
        if (in_doubt && !committed)
            (void)qb_error_set_status(
                &failed_worker->error,
                failed_worker->error.cause == QBR_CAUSE_REFUSED ? QBR_FAILED : QBR_TRANSIENT);
        return QBR_OK;
    }
    if (error->cause == QBR_CAUSE_DAMAGED)
        return status;
    engine->progress.pending = failed_worker && !engine->options->atomic
                                   ? qb_batch_get_count(&failed_worker->batch)
                                   : engine->last_committed_count;
    if (in_doubt && !committed) {
        qb_error_add_prefix(error, "the outcome of the last batch is not known yet");
        status = QBR_UNKNOWN;
    } else if (failed_worker && failed_worker->error.status == QBR_FAILED) {
        *error = failed_worker->error;
        return QBR_FAILED;
    } else {
        qb_error_add_prefix(error, "the last batch is decided but not finished");
        status = QBR_FAILED;
    }
    qb_error_set_hint(
        error,
        "nothing is lost: \"qbridge tx recover\", or the next job, will resolve the transaction");
    return qb_error_set_status(error, status);
}

static void advance_policy(move_engine *engine, retry_event event)
{
    engine->policy = retry_policy_advance(engine->policy, event);
}

/* Whether the batch of @p worker can be claimed again at once, whatever its error was. A batch
 * whose outcome was unknown has by now committed. */
static bool is_failure_resolved(const move_worker *worker, bool is_handled)
{
    return is_handled || worker->error.status == QBR_UNKNOWN || worker->batch.deferred_count > 0;
}

static retry_event classify_failure(const move_worker *worker, bool is_handled)
{
    const qbr_error *error = &worker->error;
    const size_t count = qb_batch_get_count(&worker->batch);
    const bool is_atomic = worker->engine->options->atomic;
    retry_event event = {.type = RETRY_FAILED, .item_count = count};
    if (is_failure_resolved(worker, is_handled) || worker->schema_mismatch)
        return event;
    if (worker->engine->source->keeps_transactions &&
        (error->status == QBR_ITEM || worker->blocking_index != SIZE_MAX))
        return (retry_event){.type = RETRY_INCOMPLETE};
    if (error->status == QBR_FAILED && worker->blocking_index != SIZE_MAX &&
        worker->blocking_index > 0 && !is_atomic)
        return (retry_event){.type = RETRY_BLOCKED, .item_count = worker->blocking_index};
    if (error->status == QBR_ITEM &&
        qb_batch_count_accepted(&worker->batch, (qb_range){0, count, 0}) > 0)
        event.type = RETRY_ITEM_FAILED;
    else if (error->cause == QBR_CAUSE_QUEUE_FULL && !worker->has_unconfirmed)
        event.type = RETRY_QUEUE_FULL;
    else if (error->status == QBR_TRANSIENT && error->cause == QBR_CAUSE_TOO_LARGE)
        event.type = RETRY_TOO_LARGE;
    return event;
}

/* Advances the policy after the batch of @p failed_worker has failed. Returns QBR_OK if the job
 * continues. */
static qbr_status handle_batch_failure(control_state *control, move_worker *failed_worker,
                                       bool is_handled, qbr_error *error)
{
    move_engine *engine = control->engine;
    const retry_event event = classify_failure(failed_worker, is_handled);
    *error = failed_worker->error;
    advance_policy(engine, event);
    if (is_failure_resolved(failed_worker, is_handled) || event.type == RETRY_BLOCKED ||
        event.type == RETRY_INCOMPLETE)
        return QBR_OK;
    if (engine->options->atomic &&
        (error->status == QBR_ITEM || error->cause == QBR_CAUSE_QUEUE_FULL)) {
        qb_error_set_hint(error, "nothing was moved");
        return qb_error_set_status(error, QBR_FAILED);
    }
    if (failed_worker->schema_mismatch) {
        engine->schema_validated = true;
        return move_check_schema(engine, error);
    }
    if (event.type == RETRY_ITEM_FAILED) {
        if (engine->policy.mode == RETRY_REJECTING && event.item_count == 1) {
            engine->poison_item.identity = qb_batch_get_item(&failed_worker->batch, 0)->identity;
            engine->poison_item.error = *error;
        }
        return QBR_OK;
    }
    if (event.type == RETRY_QUEUE_FULL)
        return event.item_count > 1 || (is_following(engine) && back_off(control, error))
                   ? QBR_OK
                   : QBR_TRANSIENT;
    if (error->status == QBR_TRANSIENT && back_off(control, error))
        return QBR_OK;
    return error->status == QBR_ITEM ? qb_error_set_status(error, QBR_FAILED) : error->status;
}

static qbr_status reopen_endpoints(control_state *control, qbr_error *error)
{
    qbr_status status;
    while ((status = open_endpoints(control->engine, error)) == QBR_TRANSIENT) {
        (void)handle_endpoint_error(control->engine, error);
        if (!back_off(control, error))
            break;
    }
    return status;
}

static void record_commit(move_engine *engine, size_t worker_count)
{
    const move_worker *worker = &engine->workers[0];
    const retry_event event = {.type = worker_count == 1 ? RETRY_BATCH_COMMITTED
                                                         : RETRY_ROUND_COMMITTED,
                               .item_count = qb_batch_get_count(&worker->batch),
                               .has_isolated_item = worker->has_isolated_item};
    engine->schema_validated |= worker_count == 1 && event.item_count > 0;
    advance_policy(engine, event);
}

static uint64_t count_handled(const qbr_progress *progress)
{
    return progress->moved + progress->dead_lettered + progress->left + progress->discarded +
           progress->repeats;
}

/* Runs one round, and handles its failure, if any. */
static qbr_status run_round(control_state *control, qbr_error *error)
{
    move_engine *engine = control->engine;
    const uint64_t previous_count = count_handled(&engine->progress);
    const size_t worker_count =
        !retry_policy_allows_overlap(&engine->policy) || engine->oversized
            ? 1
            : qb_min(engine->max_workers, qb_min(engine->source->endpoint.max_sessions,
                                                 engine->sink->endpoint.max_sessions));
    if (!engine->run && xa_run_open(&engine->run, engine->manager, error) != QBR_OK)
        return error->status;
    move_run_round(engine, (unsigned)worker_count);
    if (count_handled(&engine->progress) != previous_count)
        control->idle_since = 0;
    if (count_handled(&engine->progress) != previous_count ||
        (is_following(engine) && !engine->failed_worker))
        reset_backoff(control);

    move_worker *failed_worker = engine->failed_worker;
    const bool is_handled = failed_worker && handle_endpoint_error(engine, &failed_worker->error);
    const bool needs_recovery = !xa_run_is_usable(engine->run);
    if (needs_recovery && resolve_run(control, error) != QBR_OK)
        return error->status;
    if (!failed_worker) {
        record_commit(engine, worker_count);
        if (!needs_recovery)
            return QBR_OK;
        if (reopen_endpoints(control, error) != QBR_OK)
            return error->status;
        reset_backoff(control);
        return QBR_OK;
    }
    engine->source_state = QB_MORE;
    const qbr_status status = handle_batch_failure(control, failed_worker, is_handled, error);
    if (status != QBR_OK || engine->stop != 0)
        return status;
    engine->source->ops->rewind(engine->source);
    if (reopen_endpoints(control, error) != QBR_OK)
        return error->status;
    /* The batch may have waited for a lock that a dead job still holds. */
    (void)engine->recover(engine->context, get_database(engine),
                          !is_handled && !retry_policy_uses_savepoints(&engine->policy));
    return QBR_OK;
}

/* Prunes the run's log records before the source compacts the store, which would otherwise relocate
 * their pages. */
static void run_idle_tasks(move_engine *engine)
{
    if (!engine->source->compacts_store)
        return;
    if (engine->run)
        xa_run_prune(engine->run);
    engine->source->ops->run_idle_tasks(engine->source);
}

/* Waits while the source is empty. Returns whether to claim again. */
static bool wait_for_items(control_state *control)
{
    move_engine *engine = control->engine;
    const int64_t wait_ms = engine->options->wait_ms;
    const bool starts_new_pass = engine->source_state == QB_PASS_ENDED &&
                                 engine->pass_item_count > 0 &&
                                 (wait_ms != 0 || ++control->pass_count < MAX_PASSES);
    engine->pass_item_count = 0;
    if (starts_new_pass || engine->recover(engine->context, get_database(engine), wait_ms == 0))
        return true;
    if (control->idle_since == 0)
        control->idle_since = qb_monotonic_ms();
    const int64_t remaining_ms =
        wait_ms < 0 ? -1 : control->idle_since + wait_ms - qb_monotonic_ms();
    if (wait_ms == 0 || (wait_ms > 0 && remaining_ms <= 0))
        return false;
    run_idle_tasks(engine);
    move_report_activity(engine, QBR_IDLING, nullptr);
    engine->source->ops->wait(engine->source, remaining_ms, &engine->stop);
    move_report_activity(engine, QBR_LOOKING, nullptr);
    advance_policy(engine, (retry_event){.type = RETRY_WOKEN});
    return true;
}

/* The previous holder of the exclusive lock may have died in a transaction, so recovery runs after
 * the lock is acquired. */
static qbr_status try_exclusive_lock(control_state *control, qbr_error *error)
{
    move_engine *engine = control->engine;
    xa_log *log = engine->manager->log;
    if (log->ops->lock(log, engine->source->exclusive_lock_id, XA_LOCK_OWNER,
                       &control->exclusive_lock, error) != QBR_OK)
        return error->status;
    if (control->exclusive_lock < 0)
        return QBR_OK;
    (void)engine->recover(engine->context, get_database(engine), true);
    if (move_check_predecessors(log, qb_endpoint_get_resource(&engine->source->endpoint), error) ==
        QBR_OK)
        return QBR_OK;
    log->ops->unlock(log, control->exclusive_lock);
    control->exclusive_lock = -1;
    return error->status;
}

/* Waits until this job may read the source. Sets @p has_work to false if reading is no longer
 * needed. */
static qbr_status acquire_source(control_state *control, bool *has_work, qbr_error *error)
{
    move_engine *engine = control->engine;
    qb_source *source = engine->source;
    while (engine->stop == 0) {
        if (source->exclusive_lock_id && control->exclusive_lock < 0 &&
            try_exclusive_lock(control, error) != QBR_OK) {
            if (error->status != QBR_TRANSIENT || !back_off(control, error))
                return error->status;
            continue;
        }
        const bool has_exclusive_lock = !source->exclusive_lock_id || control->exclusive_lock >= 0;
        qbr_status status =
            source->needs_maintenance
                ? source->ops->run_maintenance(source, has_exclusive_lock, has_work, error)
                : QBR_OK;
        if (status == QBR_OK && (has_exclusive_lock || !(*has_work |= is_following(engine))))
            return QBR_OK;
        if (status == QBR_OK && !source->needs_maintenance)
            status =
                qb_fail(error, QBR_TRANSIENT,
                        "cannot lock the source: another ordered job holds the exclusive lock");
        if (status == QBR_TRANSIENT)
            (void)handle_endpoint_error(engine, error);
        if (status == QBR_OK) {
            move_report_activity(engine, QBR_IDLING, nullptr);
            qb_sleep(LOCK_POLL_MS, &engine->stop);
            move_report_activity(engine, QBR_LOOKING, nullptr);
        } else if (status != QBR_TRANSIENT || !back_off(control, error) ||
                   reopen_endpoints(control, error) != QBR_OK) {
            return error->status;
        }
    }
    *has_work = false;
    return QBR_OK;
}

static qbr_status run_rounds(control_state *control, qbr_error *error)
{
    move_engine *engine = control->engine;
    for (bool has_work = true; move_get_remaining_limit(engine) > 0;) {
        const qbr_status status = acquire_source(control, &has_work, error);
        if (status != QBR_OK || !has_work)
            return status;
        if (run_round(control, error) != QBR_OK)
            return error->status;
        if (engine->options->atomic &&
            (!engine->failed_worker || count_handled(&engine->progress) > 0))
            break;
        if (engine->source_state == QB_MORE)
            (void)engine->recover(engine->context, get_database(engine), false);
        else if (move_get_remaining_limit(engine) > 0 && !wait_for_items(control))
            break;
    }
    return QBR_OK;
}

/* A failure at startup is more likely a configuration error than an outage. A following job retries
 * unless the server refused the job, and any job retries after a conflict. */
static qbr_status retry_at_startup(control_state *control, move_operation *operation, void *context,
                                   qbr_error *error)
{
    qbr_status status = operation(context, error);
    while (status == QBR_TRANSIENT && error->cause != QBR_CAUSE_REFUSED &&
           (is_following(control->engine) || error->cause == QBR_CAUSE_OTHER ||
            error->cause == QBR_CAUSE_OUTDATED) &&
           back_off(control, error))
        status = operation(context, error);
    return status;
}

/* A stop request during backoff leaves no incomplete work. */
static qbr_status finish_run(move_engine *engine, qbr_status status)
{
    engine->progress.stopped = engine->stop != 0;
    return status == QBR_TRANSIENT && engine->progress.stopped ? QBR_OK : status;
}

qbr_status move_engine_retry(move_engine *engine, move_operation *operation, void *context,
                             qbr_error *error)
{
    control_state control = {.engine = engine};
    const qbr_status status = retry_at_startup(&control, operation, context, error);
    if (status == QBR_OK)
        reset_backoff(&control);
    return finish_run(engine, status);
}

static qbr_status run_job(move_engine *engine, qbr_error *error)
{
    control_state control = {.engine = engine, .exclusive_lock = -1};
    qbr_status status = retry_at_startup(&control, open_endpoints, engine, error);
    if (status == QBR_OK && engine->options->dry_run)
        return move_dry_run(engine, error);
    if (status == QBR_OK) {
        (void)engine->recover(engine->context, get_database(engine), true);
        if (engine->options->on_progress)
            engine->progress.expected = engine->source->ops->count_items(engine->source);
        status = run_rounds(&control, error);
    }
    run_idle_tasks(engine);
    close_run(engine);
    if (engine->source->ops->finish)
        engine->source->ops->finish(engine->source);
    if (control.exclusive_lock >= 0)
        engine->manager->log->ops->unlock(engine->manager->log, control.exclusive_lock);
    return finish_run(engine, status);
}

qb_lock_timeout move_get_lock_timeout(const move_engine *engine)
{
    const qbr_move_options *options = engine->options;
    const int64_t timeout_ms = options->retry_ms < 0 ? 1
                               : options->retry_ms   ? options->retry_ms
                                                     : options->wait_ms;
    return (qb_lock_timeout){.timeout_ms = timeout_ms, .stop = &engine->stop};
}

qbr_status move_engine_run(move_engine *engine, qbr_error *error)
{
    const qb_lock_timeout previous = qb_set_lock_timeout(move_get_lock_timeout(engine));
    const qbr_status status = run_job(engine, error);
    qb_set_lock_timeout(previous);
    return status;
}

static void initialize_policy(move_engine *engine)
{
    assert(engine->source->removes_before_put || engine->source->ops->dispose_rejected);
    const uint64_t batch_size = engine->options->batch;
    engine->policy =
        retry_policy_make(batch_size ? qb_min(batch_size, MAX_BATCH_SIZE) : DEFAULT_BATCH_SIZE,
                          !engine->source->removes_before_put);
    /* Small batches mostly wait for fsync, which many workers can share. Large batches use more
     * memory, and three workers keep the database and the store busy. */
    engine->max_workers =
        engine->policy.batch_size <= SMALL_BATCH_SIZE ? QB_MAX_WORKERS : LARGE_BATCH_WORKERS;
    /* Skip the schema check if the source retains rejected items or is ordered, or if
     * `options->atomic` is set. */
    engine->schema_validated = engine->source->retains_rejected ||
                               engine->source->order != QB_ANY_ORDER || engine->options->atomic;
}

void move_engine_replace_source(move_engine *engine, qb_source *source)
{
    assert(!engine->interruptible_source && !source->endpoint.ops->interrupt);
    qb_source_close(engine->source);
    engine->source = source;
    for (unsigned i = 0; i < QB_MAX_WORKERS; i++)
        engine->workers[i].source_session = nullptr;
    engine->progress.commit = "local";
    initialize_policy(engine);
}

void move_engine_init(move_engine *engine)
{
    initialize_policy(engine);
    engine->progress = (qbr_progress){.expected = -1, .commit = "local"};
    if (engine->source->endpoint.ops->interrupt)
        engine->interruptible_source = &engine->source->endpoint;
    pthread_mutex_init(&engine->claim_mutex, nullptr);
    pthread_mutex_init(&engine->mutex, nullptr);
    for (unsigned i = 0; i < QB_MAX_WORKERS; i++)
        engine->workers[i].engine = engine;
}

void move_engine_stop(move_engine *engine)
{
    qb_event_signal(&engine->stop);
    if (engine->interruptible_source)
        qb_endpoint_interrupt(engine->interruptible_source);
    qb_endpoint_interrupt(&engine->sink->endpoint);
}

void move_engine_free(move_engine *engine)
{
    for (unsigned i = 0; i < QB_MAX_WORKERS; i++)
        qb_batch_free(&engine->workers[i].batch);
    pthread_mutex_destroy(&engine->claim_mutex);
    pthread_mutex_destroy(&engine->mutex);
}

void move_engine_close_endpoints(const move_engine *engine)
{
    qb_source_close(engine->source);
    qb_sink_close(engine->sink);
}
