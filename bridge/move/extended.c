/* Extends one transaction over successive batches, until it holds whole source transactions and the
 * sink has no postponed item. If the queue has no such end, commits the longest prefix that has
 * one. The source and the sink hold the uncommitted work. */
#include "message/change.h"
#include "move/engine.h"

#include <inttypes.h>
#include <stdio.h>

enum {
    /* How long a job that waits for items keeps a transaction open, once the backlog has ended. */
    ARRIVAL_TIMEOUT_MS = 3000
};

typedef enum attempt_result {
    ATTEMPT_COMMITTED, /* Or had no items, or the job is stopping. */
    ATTEMPT_SPLIT,     /* The queue ends within a source transaction. */
    ATTEMPT_BLOCKED,   /* An item cannot be written. */
    ATTEMPT_RESTART,   /* The sink has done work that needs no transaction. */
    ATTEMPT_FAILED
} attempt_result;

/* The next batch of a source transaction, which a thread reads while the current one is written. */
typedef struct read_ahead {
    const move_worker *worker;
    xa_tx *tx;
    qb_limits limits;
    qb_batch batch;
    bool is_claimed; /* `status` and `error` have the result. */
    qbr_status status;
    qbr_error error;
} read_ahead;

typedef struct attempt_state {
    move_worker *worker;
    uint64_t limit;
    bool takes_whole_limit; /* Otherwise commits as early as possible. */

    uint64_t item_count;
    uint64_t transaction_start; /* The `prefix_count` of the last item. */
    bool is_split;
    int64_t deadline_ms; /* For more items to arrive, or 0. */
    qb_blocker blocker;
} attempt_state;

static void set_prefix_counts(attempt_state *attempt, qb_batch *batch)
{
    for (size_t i = 0; i < qb_batch_get_count(batch); i++) {
        qb_item *item = qb_batch_get_item(batch, i);
        if (!(i == 0 ? attempt->is_split
                     : qb_change_continues_transaction(&item[-1].message, &item->message)))
            attempt->transaction_start = attempt->item_count;
        item->prefix_count = attempt->transaction_start;
        attempt->item_count++;
    }
    if (qb_batch_get_count(batch) > 0)
        attempt->is_split = batch->is_split;
}

static qb_limits get_limits(const attempt_state *attempt)
{
    const uint64_t remaining_count = attempt->limit - qb_min(attempt->limit, attempt->item_count);
    return (qb_limits){
        .items = qb_max(1, qb_min(attempt->worker->engine->policy.batch_size, remaining_count)),
        .bytes = MOVE_BATCH_BYTES};
}

static void *run_read_ahead(void *context)
{
    read_ahead *next = context;
    const move_worker *worker = next->worker;
    const move_engine *engine = worker->engine;
    qb_set_lock_timeout(move_get_lock_timeout(engine));
    qb_batch_clear(&next->batch);
    next->status = engine->source->ops->claim(worker->source_session, next->tx, next->limits,
                                              &next->batch, &next->error);
    if (next->status == QBR_OK && engine->sink->ops->decode)
        engine->sink->ops->decode(worker->sink_session, &next->batch);
    return nullptr;
}

/* A claim does not change the transaction's list of branches, but the first put does. */
static qbr_status write_batch(attempt_state *attempt, read_ahead *next)
{
    move_worker *worker = attempt->worker;
    const qb_batch *batch = &worker->batch;
    pthread_t thread;
    next->limits = get_limits(attempt);
    next->is_claimed = batch->is_split && batch->source_state == QB_MORE &&
                       attempt->item_count > qb_batch_get_count(batch) &&
                       pthread_create(&thread, nullptr, run_read_ahead, next) == 0;
    const qbr_status status = move_write_batch(worker, next->tx);
    if (next->is_claimed)
        pthread_join(thread, nullptr);
    return status;
}

static qbr_status claim_batch(const attempt_state *attempt, read_ahead *next)
{
    move_worker *worker = attempt->worker;
    if (!next->is_claimed)
        return worker->engine->source->ops->claim(
            worker->source_session, next->tx, get_limits(attempt), &worker->batch, &worker->error);
    const qb_batch empty = worker->batch;
    worker->batch = next->batch;
    next->batch = empty;
    next->is_claimed = false;
    if (next->status != QBR_OK)
        worker->error = next->error;
    return next->status;
}

/* A rejected item fails the batch, so there is none to dispose of. */
static qbr_status add_batch(attempt_state *attempt, read_ahead *next)
{
    move_worker *worker = attempt->worker;
    move_engine *engine = worker->engine;
    qb_batch *batch = &worker->batch;
    worker->earlier_progress.moved = attempt->item_count;
    move_reset_worker(worker);
    worker->ticket = ++engine->claim_count;
    qbr_status status = claim_batch(attempt, next);
    if (status == QBR_OK && qb_batch_get_count(batch) > 0) {
        set_prefix_counts(attempt, batch);
        if ((status = move_stage_batch(worker)) == QBR_OK)
            status = write_batch(attempt, next);
        move_report_activity(engine, QBR_PROGRESSED, nullptr);
    }
    move_advance_puts(worker);
    engine->source_state = batch->source_state;
    if (batch->source_state == QB_MORE || batch->is_split)
        attempt->deadline_ms = 0;
    return status;
}

/* Returns false, without waiting, if the attempt must end with the items that it has. */
static bool wait_for_items(attempt_state *attempt)
{
    move_engine *engine = attempt->worker->engine;
    const int64_t wait_ms = engine->options->wait_ms;
    const int64_t now_ms = qb_monotonic_ms();
    /* With no prefix to commit, a rollback would only repeat the work. */
    const bool waits_indefinitely =
        wait_ms < 0 && attempt->is_split && attempt->transaction_start == 0;
    if (attempt->deadline_ms == 0 || waits_indefinitely)
        attempt->deadline_ms =
            now_ms + (wait_ms >= 0 && wait_ms < ARRIVAL_TIMEOUT_MS ? wait_ms : ARRIVAL_TIMEOUT_MS);
    if (now_ms >= attempt->deadline_ms)
        return false;
    move_report_activity(engine, QBR_IDLING, nullptr);
    engine->source->ops->wait(engine->source, attempt->deadline_ms - now_ms, &engine->stop);
    move_report_activity(engine, QBR_LOOKING, nullptr);
    return true;
}

static attempt_result classify_failure(attempt_state *attempt)
{
    move_worker *worker = attempt->worker;
    if (worker->blocking_index != SIZE_MAX)
        attempt->blocker.prefix_count =
            qb_batch_get_item(&worker->batch, worker->blocking_index)->prefix_count;
    if (worker->blocking_index != SIZE_MAX || worker->error.status == QBR_ITEM)
        return ATTEMPT_BLOCKED;
    return worker->error.cause == QBR_CAUSE_OVERTAKEN ? ATTEMPT_RESTART : ATTEMPT_FAILED;
}

/* Returns ATTEMPT_COMMITTED once the transaction can commit, or if the job is stopping. */
static attempt_result add_batches(attempt_state *attempt, read_ahead *next)
{
    move_worker *worker = attempt->worker;
    move_engine *engine = worker->engine;
    while (engine->stop == 0) {
        attempt->blocker = (qb_blocker){.prefix_count = UINT64_MAX};
        if (add_batch(attempt, next) != QBR_OK)
            return classify_failure(attempt);
        const bool is_drained = engine->source_state != QB_MORE;
        const bool is_at_limit = attempt->item_count >= attempt->limit;
        if (attempt->is_split) {
            if (is_drained && !wait_for_items(attempt))
                return ATTEMPT_SPLIT;
            continue;
        }
        if (!is_drained && !is_at_limit && (attempt->takes_whole_limit || attempt->item_count == 0))
            continue;
        if (attempt->item_count == 0 ||
            engine->sink->ops->finish(worker->sink_session, is_drained || is_at_limit,
                                      &attempt->blocker, &worker->error) == QBR_OK)
            break;
        if (worker->error.status != QBR_ITEM || worker->error.cause == QBR_CAUSE_OVERTAKEN ||
            is_at_limit ||
            (is_drained && !(attempt->blocker.awaits_items && wait_for_items(attempt))))
            return classify_failure(attempt);
    }
    return ATTEMPT_COMMITTED;
}

static attempt_result run_transaction(attempt_state *attempt)
{
    move_worker *worker = attempt->worker;
    move_engine *engine = worker->engine;
    xa_tx *tx = nullptr;
    xa_run_resume(engine->run);
    if (xa_tx_begin(&tx, engine->run, &worker->error) != QBR_OK)
        return ATTEMPT_FAILED;
    read_ahead next = {
        .worker = worker, .tx = tx, .batch = {.cumulative = true, .is_extended = true}};
    const attempt_result result = add_batches(attempt, &next);
    qb_batch_free(&next.batch);
    if (result != ATTEMPT_COMMITTED || engine->stop != 0 || attempt->item_count == 0) {
        xa_tx_abort(tx);
        engine->source->ops->rewind(engine->source);
        return result;
    }
    if (xa_tx_commit(tx, &worker->error) != QBR_OK) {
        engine->source->ops->rewind(engine->source);
        return worker->error.status == QBR_ITEM ? ATTEMPT_BLOCKED : ATTEMPT_FAILED;
    }
    engine->last_committed_count = attempt->item_count;
    move_update_counters(worker);
    return ATTEMPT_COMMITTED;
}

static attempt_result run_attempt(attempt_state *out, move_worker *worker, uint64_t limit,
                                  bool takes_whole_limit)
{
    for (;;) {
        *out = (attempt_state){
            .worker = worker, .limit = limit, .takes_whole_limit = takes_whole_limit};
        const attempt_result result = run_transaction(out);
        if (result != ATTEMPT_RESTART)
            return result;
        if (!xa_run_is_usable(worker->engine->run) ||
            worker->engine->sink->ops->stage(worker->sink_session, &worker->batch,
                                             &worker->error) != QBR_OK)
            return ATTEMPT_FAILED;
    }
}

/* Commits the items that precede the blocker of @p failed, by bisection if its index is unknown.
 */
static attempt_result commit_prefix(attempt_state failed)
{
    move_engine *engine = failed.worker->engine;
    for (;;) {
        const bool is_known = failed.blocker.prefix_count != UINT64_MAX;
        const uint64_t limit =
            qb_min(failed.transaction_start,
                   is_known ? failed.blocker.prefix_count : failed.item_count / 2);
        attempt_state prefix;
        if (limit == 0 || engine->stop != 0 || !xa_run_is_usable(engine->run))
            return ATTEMPT_COMMITTED;
        const attempt_result result = run_attempt(&prefix, failed.worker, limit, true);
        if (result == ATTEMPT_BLOCKED && prefix.item_count < failed.item_count) {
            failed = prefix;
            continue;
        }
        if (result != ATTEMPT_COMMITTED || is_known || prefix.item_count == 0 ||
            prefix.item_count > failed.transaction_start)
            return result;
        failed.item_count -= prefix.item_count;
        failed.transaction_start -= prefix.item_count;
    }
}

static void warn_split(move_engine *engine, uint64_t item_count)
{
    char line[160];
    snprintf(line, sizeof line,
             "the queue has only a part of a source transaction, so %" PRIu64 " %s for the rest",
             item_count, item_count == 1 ? "change waits" : "changes wait");
    if (!engine->warned_split)
        engine->warn(engine->context, line);
    engine->warned_split = true;
}

static qbr_status extend_transaction(move_worker *worker)
{
    move_engine *engine = worker->engine;
    attempt_state first;
    const attempt_result result =
        run_attempt(&first, worker, move_get_remaining_limit(engine), false);
    if (result == ATTEMPT_COMMITTED || result == ATTEMPT_FAILED)
        return result == ATTEMPT_FAILED ? worker->error.status : QBR_OK;
    const qbr_error blocker_error = worker->error;
    if (result == ATTEMPT_SPLIT) {
        first.blocker.prefix_count = first.transaction_start;
        warn_split(engine, first.item_count - first.transaction_start);
    }
    const uint64_t moved_count = engine->progress.moved;
    if (commit_prefix(first) == ATTEMPT_FAILED)
        return worker->error.status;
    engine->source_state = QB_DRAINED;
    if (result == ATTEMPT_BLOCKED)
        worker->error = blocker_error;
    else if (engine->stop != 0 || engine->progress.moved - moved_count == first.transaction_start)
        return QBR_OK;
    if (!worker->error.hint[0])
        qb_error_set_hint(&worker->error, MOVE_BLOCKED_HINT);
    worker->blocking_index = SIZE_MAX;
    return qb_error_set_status(&worker->error, QBR_FAILED);
}

void move_run_extended_round(move_engine *engine)
{
    move_worker *worker = &engine->workers[0];
    worker->batch.cumulative = worker->batch.is_extended = true;
    if (extend_transaction(worker) != QBR_OK)
        engine->failed_worker = worker;
    worker->batch.cumulative = worker->batch.is_extended = false;
}
