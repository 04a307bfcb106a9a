/* Each worker is a thread that takes one batch at a time from claim to commit. While one worker
 * waits for a disk or a database, the others run. Batches are ordered at three points: the claim,
 * the put and, in the transaction manager, the decision. */
#include "move/engine.h"

enum {
    MAX_PREFETCH_COUNT = 256,
    ROUND_MS = 5000 /* Maximum round duration. The control thread then runs recovery. */
};

uint64_t move_get_remaining_limit(const move_engine *engine)
{
    const qbr_progress *progress = &engine->progress;
    const uint64_t used_count =
        progress->moved + progress->dead_lettered + progress->discarded + engine->in_flight_count;
    return engine->options->limit
               ? engine->options->limit - qb_min(engine->options->limit, used_count)
               : UINT64_MAX;
}

static void report_reject(const move_engine *engine, const qb_item *item, const char *reason)
{
    char id[QB_ID_TEXT_SIZE];
    qb_id_format(&item->message.id, id);
    if (engine->options->on_reject)
        engine->options->on_reject(engine->options->context,
                                   item->label.data ? item->label.data : id, reason);
}

void move_update_counters(const move_worker *worker)
{
    move_engine *engine = worker->engine;
    const qb_batch *batch = &worker->batch;
    qbr_progress *progress = &engine->progress;
    size_t skip_counts[QB_SKIP_UNCONFIRMED + 1] = {0};
    size_t dead_letter_count = 0;
    for (size_t i = 0; i < qb_batch_get_count(batch); i++) {
        const qb_item *item = qb_batch_get_item(batch, i);
        if (qb_item_is_invalid(item))
            report_reject(engine, item, item->rejection);
        if (item->dead_letter_reason && !item->rejection) {
            report_reject(engine, item, item->dead_letter_reason);
            dead_letter_count++;
        }
        skip_counts[item->skip_reason] += item->rejection != nullptr;
        if (engine->source->at_least_once && item->key.digest == 0 && !engine->warned_missing_id) {
            engine->warned_missing_id = true;
            engine->warn(engine->context, "a message has no id, so a crash or a lost connection "
                                          "could deliver the message twice");
        }
    }
    const qbr_progress *earlier = &worker->earlier_progress;
    progress->moved += earlier->moved;
    progress->discarded += earlier->discarded;
    progress->moved += qb_batch_get_count(batch) - skip_counts[QB_SKIP_INVALID] -
                       skip_counts[QB_SKIP_DUPLICATE] - skip_counts[QB_SKIP_UNCONFIRMED] -
                       batch->discarded_count - dead_letter_count;
    progress->dead_lettered += dead_letter_count;
    progress->repeats += skip_counts[QB_SKIP_DUPLICATE];
    progress->discarded += batch->discarded_count;
    *(engine->source->retains_rejected ? &progress->left : &progress->dead_lettered) +=
        skip_counts[QB_SKIP_INVALID];
    move_report_activity(engine, QBR_PROGRESSED, nullptr);
    if (engine->source->ops->on_committed && !engine->options->dry_run)
        engine->source->ops->on_committed(worker->source_session, batch);
    if (engine->options->on_progress)
        engine->options->on_progress(engine->options->context, progress);
}

/* The caller holds `engine->mutex`. */
static void record_failure(move_worker *worker)
{
    move_engine *engine = worker->engine;
    engine->halted = true;
    if (!engine->failed_worker || worker->ticket < engine->failed_worker->ticket)
        engine->failed_worker = worker;
}

/* Returns the limits for the next claim of @p worker. `items` is 0 once the round has ended. */
static qb_limits acquire_ticket(move_worker *worker)
{
    move_engine *engine = worker->engine;
    pthread_mutex_lock(&engine->mutex);
    const uint64_t remaining_limit = move_get_remaining_limit(engine);
    qb_limits limits = {.items = qb_min(engine->policy.batch_size, remaining_limit),
                        .bytes = MOVE_BATCH_BYTES,
                        .prefetch_count = qb_min(engine->prefetch_count, remaining_limit)};
    engine->halted |= limits.items == 0 || engine->stop != 0 ||
                      qb_monotonic_ms() > engine->round_deadline_ms ||
                      !xa_run_is_usable(engine->run);
    if (engine->halted)
        limits.items = 0;
    else
        worker->ticket = ++engine->claim_count;
    pthread_mutex_unlock(&engine->mutex);
    return limits;
}

void move_reset_worker(move_worker *worker)
{
    qb_batch_clear(&worker->batch);
    worker->batch.use_savepoints = retry_policy_uses_savepoints(&worker->engine->policy);
    worker->has_isolated_item = worker->schema_mismatch = worker->has_unconfirmed = false;
    worker->blocking_index = SIZE_MAX;
}

/* The caller holds `engine->mutex`. */
static void check_batch_size(move_engine *engine, const qb_batch *batch)
{
    engine->oversized |= batch->bytes > MOVE_BATCH_BYTES + MOVE_BATCH_BYTES / 4;
    engine->halted |= engine->oversized;
}

static xa_tx *abort_batch(move_worker *worker, xa_tx *tx)
{
    xa_tx_abort(tx);
    move_advance_puts(worker);
    return nullptr;
}

/* Returns the transaction of a batch that has items or offsets, or nullptr once the round has
 * ended. */
static xa_tx *claim_batch(move_worker *worker)
{
    move_engine *engine = worker->engine;
    qb_batch *batch = &worker->batch;
    const qb_limits limits = acquire_ticket(worker);
    xa_tx *tx = nullptr;
    if (limits.items == 0)
        return nullptr;
    move_reset_worker(worker);
    worker->earlier_progress = (qbr_progress){0};
    qbr_status status = xa_tx_begin(&tx, engine->run, &worker->error);
    if (status == QBR_OK)
        status =
            engine->source->ops->claim(worker->source_session, tx, limits, batch, &worker->error);

    const size_t count = status == QBR_OK ? qb_batch_get_count(batch) + batch->deferred_count : 0;
    pthread_mutex_lock(&engine->mutex);
    engine->in_flight_count += count;
    engine->pass_item_count += count;
    engine->source_state = batch->source_state;
    engine->halted |= count == 0 || batch->source_state != QB_MORE || batch->ends_round;
    check_batch_size(engine, batch);
    if (status != QBR_OK)
        record_failure(worker);
    pthread_mutex_unlock(&engine->mutex);
    return count > 0 || (status == QBR_OK && batch->offsets.count > 0) ? tx
                                                                       : abort_batch(worker, tx);
}

static xa_tx *read_deferred_items(move_worker *worker, xa_tx *tx)
{
    move_engine *engine = worker->engine;
    qb_batch *batch = &worker->batch;
    const qbr_status status =
        engine->source->ops->read_deferred(worker->source_session, batch, &worker->error);
    pthread_mutex_lock(&engine->mutex);
    engine->in_flight_count -=
        batch->deferred_count - (status == QBR_OK ? qb_batch_get_count(batch) : 0);
    check_batch_size(engine, batch);
    if (status == QBR_OK)
        batch->deferred_count = 0;
    else
        record_failure(worker);
    pthread_mutex_unlock(&engine->mutex);
    return status == QBR_OK ? tx : abort_batch(worker, tx);
}

static bool move_batch(move_worker *worker)
{
    move_engine *engine = worker->engine;
    pthread_mutex_lock(&engine->claim_mutex);
    xa_tx *tx = claim_batch(worker);
    pthread_mutex_unlock(&engine->claim_mutex);
    if (tx && worker->batch.deferred_count > 0)
        tx = read_deferred_items(worker, tx);
    if (!tx)
        return false;

    const qbr_status status = move_process_and_commit(worker, tx);
    pthread_mutex_lock(&engine->mutex);
    engine->in_flight_count -= qb_batch_get_count(&worker->batch);
    if (status == QBR_OK) {
        move_update_counters(worker);
        engine->last_committed_count = qb_batch_get_count(&worker->batch);
    }
    if (status != QBR_OK || worker->has_unconfirmed)
        record_failure(worker);
    pthread_mutex_unlock(&engine->mutex);
    return status == QBR_OK && !worker->has_unconfirmed;
}

static void *run_worker(void *worker)
{
    qb_set_lock_timeout(move_get_lock_timeout(((move_worker *)worker)->engine));
    while (move_batch(worker)) {
    }
    return nullptr;
}

static qbr_status read_sink_offsets(void *context, const qb_stream *stream, qb_stored_offsets *out,
                                    qbr_error *error)
{
    const move_worker *worker = context;
    return worker->engine->sink->ops->read_offsets(worker->sink_session, stream, out, error);
}

qbr_status move_add_sessions(move_worker *worker, qbr_error *error)
{
    const move_engine *engine = worker->engine;
    if (!worker->source_session &&
        qb_endpoint_add_session(&worker->source_session, &engine->source->endpoint, error) !=
            QBR_OK)
        return error->status;
    worker->source_session->offset_reader = (qb_offset_reader){read_sink_offsets, worker};
    return worker->sink_session
               ? QBR_OK
               : qb_endpoint_add_session(&worker->sink_session, &engine->sink->endpoint, error);
}

qbr_status move_connect_sessions(const move_worker *worker, qbr_error *error)
{
    const qbr_status status = qb_session_connect(worker->source_session, error);
    return status == QBR_OK ? qb_session_connect(worker->sink_session, error) : status;
}

static bool open_worker(move_worker *worker)
{
    return move_add_sessions(worker, &worker->error) == QBR_OK &&
           move_connect_sessions(worker, &worker->error) == QBR_OK;
}

static bool is_halted(move_engine *engine)
{
    pthread_mutex_lock(&engine->mutex);
    const bool halted = engine->halted;
    pthread_mutex_unlock(&engine->mutex);
    return halted;
}

/* Each worker starts while the next one is opened. The calling thread runs the last worker. */
static void run_workers(move_engine *engine, unsigned worker_count)
{
    unsigned started_count = 0;
    bool ready = true;
    while (ready && started_count + 1 < worker_count &&
           pthread_create(&engine->workers[started_count].thread, nullptr, run_worker,
                          &engine->workers[started_count]) == 0) {
        started_count++;
        ready = !is_halted(engine);
        /* If the database has no free connection, continue with fewer workers. */
        if (ready && !(ready = open_worker(&engine->workers[started_count])))
            engine->max_workers = started_count;
    }
    if (ready)
        run_worker(&engine->workers[started_count]);
    while (started_count > 0)
        pthread_join(engine->workers[--started_count].thread, nullptr);
}

void move_run_round(move_engine *engine, unsigned worker_count)
{
    xa_run_resume(engine->run);
    engine->halted = false;
    engine->failed_worker = nullptr;
    engine->source_state = QB_MORE;
    engine->round_deadline_ms = qb_monotonic_ms() + ROUND_MS;
    engine->prefetch_count = worker_count > 1 ? MAX_PREFETCH_COUNT : 0;
    if (engine->options->atomic) {
        move_run_atomic_round(engine);
        return;
    }
    if (engine->policy.mode == RETRY_EXTENDING) {
        move_run_extended_round(engine);
        return;
    }
    /* Oversized items move serially, so free the memory of the idle workers. */
    for (unsigned i = 1; engine->oversized && i < QB_MAX_WORKERS; i++)
        qb_batch_free(&engine->workers[i].batch);
    engine->oversized = false;
    if (worker_count == 1) {
        move_batch(&engine->workers[0]);
        return;
    }
    run_workers(engine, worker_count);
}
