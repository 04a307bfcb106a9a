/* Moves batches sequentially in a single transaction. The source and the sink hold the uncommitted
 * work, so memory use stays at one batch. */
#include "move/engine.h"

static qbr_status add_batch(move_worker *worker, xa_tx *tx)
{
    move_engine *engine = worker->engine;
    qb_batch *batch = &worker->batch;
    const qb_limits limits = {qb_min(engine->policy.batch_size, move_get_remaining_limit(engine)),
                              MOVE_BATCH_BYTES, 0, 0};
    worker->ticket = ++engine->claim_count;
    qbr_status status =
        engine->source->ops->claim(worker->source_session, tx, limits, batch, &worker->error);
    if (status == QBR_OK && qb_batch_get_count(batch) > 0)
        status = move_process_batch(worker, tx);
    move_advance_puts(worker);
    if (status != QBR_OK)
        return status;
    if (engine->on_atomic_batch)
        engine->on_atomic_batch(engine->context, batch, engine->in_flight_count == 0);
    engine->source_state = batch->source_state;
    engine->in_flight_count += qb_batch_get_count(batch);
    worker->earlier_progress.moved += qb_batch_get_count(batch) - batch->discarded_count;
    worker->earlier_progress.discarded += batch->discarded_count;
    if (engine->options->on_progress)
        engine->options->on_progress(engine->options->context, &worker->earlier_progress);
    move_reset_worker(worker);
    return QBR_OK;
}

void move_run_atomic_round(move_engine *engine)
{
    move_worker *worker = &engine->workers[0];
    xa_tx *tx = nullptr;
    move_reset_worker(worker);
    worker->batch.cumulative = true;
    worker->earlier_progress = engine->progress;
    qbr_status status = xa_tx_begin(&tx, engine->run, &worker->error);
    while (status == QBR_OK && engine->source_state == QB_MORE &&
           move_get_remaining_limit(engine) > 0 && engine->stop == 0)
        status = add_batch(worker, tx);
    bool should_commit = status == QBR_OK && engine->stop == 0 && engine->in_flight_count > 0;
    if (should_commit && engine->before_atomic_commit)
        status = engine->before_atomic_commit(engine->context, tx, &should_commit, &worker->error);
    engine->last_committed_count = engine->in_flight_count;
    engine->in_flight_count = 0;
    if (status == QBR_OK && should_commit)
        status = xa_tx_commit(tx, &worker->error);
    else
        xa_tx_abort(tx);
    if (status != QBR_OK)
        engine->failed_worker = worker;
    else if (should_commit)
        move_update_counters(worker);
}
