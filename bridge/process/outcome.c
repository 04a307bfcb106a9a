#include "process/pool.h"

#include <stdlib.h>

#include "base/backoff.h"
#include "client/message.h"

static void finish_task(qbr_processor *processor, pool_task *task, bool durable)
{
    char id[QB_ID_TEXT_SIZE];
    processor->counters[durable ? task->counter : POOL_UNCOUNTED]++;
    if (durable && task->is_postponed)
        processor->counters[QBR_COUNT_POSTPONED]++;
    processor->conflict_count = durable ? 0 : processor->conflict_count;
    if (processor->consumer->ops->on_disposed)
        processor->consumer->ops->on_disposed(
            processor->consumer, task->item,
            durable && task->counter != QBR_COUNT_PENDING ? &task->disposition : nullptr);
    if (durable && pool_get_pause_us(processor) == 0)
        node_report_activity(processor->node, QBR_PROGRESSED, nullptr);
    if (durable && task->disposition.action == QB_MOVE_TO_DEAD_LETTER &&
        processor->options.on_reject) {
        qb_id_format(&task->item->message.id, id);
        processor->options.on_reject(processor->options.context, id, task->disposition.reason);
    }
    if (task->successor)
        pool_continue_run(processor, task->successor,
                          durable && task->disposition.action != QB_RETURN &&
                              task->counter != QBR_COUNT_PENDING);
    free(task->reason);
    processor->leased_count--;
    if (--task->lease->unsettled_count == 0) {
        qb_batch_free(&task->lease->batch);
        free(task->lease);
    }
}

static qbr_status begin_tx(const qbr_processor *processor, qbr_tx **out, qbr_error *error)
{
    return (processor->non_transactional ? qbr_tx_begin_plain : qbr_tx_begin)(out, processor->node,
                                                                              error);
}

/* Applies the dispositions of @p tasks, and commits or rolls back @p tx. */
static qbr_status commit_dispositions(const qbr_processor *processor, qbr_tx *tx,
                                      const pool_task *tasks, size_t count, qbr_error *error)
{
    qbr_status status = QBR_OK;
    for (size_t i = 0; i < count && status == QBR_OK; i++)
        status = processor->consumer->ops->dispose(processor->consumer, tx->tx, tasks[i].item,
                                                   &tasks[i].disposition, error);
    return tx_commit_or_rollback(tx, status, error);
}

void pool_commit_outcomes(pool_worker *worker)
{
    qbr_processor *processor = worker->pool;
    const pool_task_vector completed_tasks = processor->completed_tasks;
    pool_task *tasks = completed_tasks.items;
    const size_t count = completed_tasks.count;
    qbr_tx *tx = nullptr;
    qbr_error error;
    processor->completed_tasks = worker->tasks;
    const int64_t now_us = qb_monotonic_us();
    for (size_t i = 0; i < count; i++) {
        pool_lease *lease = tasks[i].lease;
        lease->has_expired = now_us > lease->deadline_us;
        tasks[i].item->can_defer_removal = lease->has_runs && !lease->has_expired;
    }
    pthread_mutex_unlock(&processor->mutex);
    const bool durable = begin_tx(processor, &tx, &error) == QBR_OK &&
                         commit_dispositions(processor, tx, tasks, count, &error) == QBR_OK;
    pthread_mutex_lock(&processor->mutex);
    if (!durable)
        (void)pool_retry_or_fail(processor, &error);
    for (size_t i = 0; i < count; i++)
        finish_task(processor, &tasks[i], durable);
    worker->tasks = completed_tasks;
    worker->tasks.count = 0;
    pthread_cond_signal(&processor->settled);
}

static void set_dead_letter(pool_task *task, const char *reason)
{
    task->reason = strdup(reason);
    task->disposition.action = QB_MOVE_TO_DEAD_LETTER;
    task->disposition.reason = task->reason ? task->reason : "";
    task->counter = QBR_COUNT_DEAD_LETTERED;
}

void pool_schedule_retry(qbr_processor *pool, pool_task *task, int64_t delay_ms, bool is_postponed)
{
    task->disposition.due_at = qb_realtime_ms() + delay_ms;
    task->is_postponed = is_postponed;
    /* If the allocation fails, the message is redelivered in this pass. */
    if (is_postponed)
        (void)qb_set_add(&pool->pass.newly_postponed, task->item->identity);
    else if (task->disposition.due_at > pool->pass.last_due_at)
        pool->pass.last_due_at = task->disposition.due_at;
}

void pool_set_disposition(qbr_processor *pool, pool_task *task, qbr_outcome outcome,
                          const char *reason)
{
    qb_disposition *disposition = &task->disposition;
    const bool failed = outcome == QBR_OUTCOME_FAIL || outcome == QBR_OUTCOME_REJECT;
    const bool can_dead_letter = !pool->consumer->retains_rejected;
    if (failed)
        *disposition = qb_get_failure_disposition(
            task->item, outcome == QBR_OUTCOME_REJECT ? QB_NO_RETRY : pool->options.max_attempts,
            !can_dead_letter, reason);
    if (outcome == QBR_OUTCOME_COMMIT) {
        disposition->action = QB_CONSUME;
        task->counter = QBR_COUNT_COMMITTED;
    } else if (disposition->action == QB_MOVE_TO_DEAD_LETTER) {
        const char *default_reason =
            outcome == QBR_OUTCOME_FAIL ? "the handler failed" : "the handler rejected the message";
        set_dead_letter(task, *reason ? reason : default_reason);
    } else if (outcome != QBR_OUTCOME_STOP) {
        task->counter = failed ? QBR_COUNT_FAILED : QBR_COUNT_RETRIED;
        pool_schedule_retry(pool, task,
                            qb_compute_backoff(pool->options.backoff_ms, QB_MAX_RETRY_DELAY_MS,
                                               failed ? disposition->attempts : 1),
                            !(failed && can_dead_letter) && pool->options.wait_ms >= 0);
    }
}

/* Returns true if the disposition of @p task is determined without calling the handler. */
static bool dispose_without_handler(qbr_processor *processor, pool_task *task)
{
    const qb_item *item = task->item;
    for (size_t i = 0; i < qb_min(processor->deferred_outcome_count, POOL_MAX_DEFERRED_OUTCOMES);
         i++) {
        pool_deferred_outcome *deferred_outcome = &processor->deferred_outcomes[i];
        if (deferred_outcome->reason && deferred_outcome->identity == item->identity) {
            pool_set_disposition(processor, task, deferred_outcome->outcome,
                                 deferred_outcome->reason);
            free(deferred_outcome->reason);
            deferred_outcome->reason = nullptr;
            return true;
        }
    }
    if (processor->consumer->at_least_once && item->message.expires_at != 0 &&
        item->message.expires_at <= qb_realtime_ms()) {
        set_dead_letter(task, QB_EXPIRED);
        return true;
    }
    if (pool_get_pause_us(processor) > 0) {
        /* The message returns unchanged, and does not count towards `options.limit`. */
        processor->pass.leased_count -= processor->pass.leased_count > 0;
        return true;
    }
    /* A crash during a request counts an attempt, but a webhook runs none of the user's code. */
    if (processor->webhook.endpoint || item->message.attempts < processor->options.max_attempts ||
        processor->consumer->retains_rejected)
        return processor->stop != 0;
    set_dead_letter(
        task, "the message has no attempts left, and the last attempt may have crashed the worker");
    return true;
}

static void defer_outcome(qbr_processor *processor, const qb_item *item, qbr_outcome outcome,
                          const char *reason)
{
    pool_deferred_outcome *deferred_outcome =
        &processor
             ->deferred_outcomes[processor->deferred_outcome_count++ % POOL_MAX_DEFERRED_OUTCOMES];
    free(deferred_outcome->reason);
    *deferred_outcome = (pool_deferred_outcome){item->identity, outcome, strdup(reason)};
    /* The redelivery that applies this deferred outcome does not count towards `options.limit`. */
    processor->pass.leased_count -= processor->pass.leased_count > 0;
}

/* Runs without the mutex. Sets `task->counter` if the handler's transaction consumed the
 * message. */
static qbr_outcome call_handler(pool_worker *worker, pool_task *task, qbr_error *reason)
{
    qbr_processor *processor = worker->pool;
    qbr_message message;
    if (!worker->tx && begin_tx(processor, &worker->tx, reason) != QBR_OK)
        return QBR_OUTCOME_STOP;
    qbr_tx *tx = worker->tx;
    message_init_borrowed(&message, &task->item->message);
    reason->status = QBR_OK;
    reason->cause = QBR_CAUSE_OTHER;
    reason->message[0] = reason->hint[0] = '\0';
    tx->is_borrowed = true;
    processor->counters[QBR_COUNT_BUSY]++;
    qbr_outcome outcome = processor->options.handler(worker->context, &message, tx, reason);
    processor->counters[QBR_COUNT_BUSY]--;
    tx->is_borrowed = false;
    outcome = (unsigned)outcome > QBR_OUTCOME_STOP ? QBR_OUTCOME_FAIL : outcome;
    if (xa_tx_is_empty(tx->tx) && tx->failure.status == QBR_OK)
        return outcome;

    worker->tx = nullptr;
    if (outcome != QBR_OUTCOME_COMMIT) {
        qbr_tx_rollback(tx);
        return outcome;
    }
    const pool_task consumed = {.item = task->item, .disposition = {.action = QB_CONSUME}};
    task->item->has_handler_work = true;
    const qbr_status status = commit_dispositions(processor, tx, &consumed, 1, reason);
    task->item->has_handler_work = false;
    if (status == QBR_OK || status == QBR_UNKNOWN) {
        task->counter = status == QBR_OK ? QBR_COUNT_COMMITTED : QBR_COUNT_PENDING;
        task->disposition = consumed.disposition;
        return QBR_OUTCOME_COMMIT;
    }
    return status == QBR_ITEM        ? QBR_OUTCOME_FAIL
           : status == QBR_TRANSIENT ? QBR_OUTCOME_RETRY
                                     : QBR_OUTCOME_STOP;
}

static void enqueue_completed(qbr_processor *processor, pool_task *task)
{
    pool_task *task_copy = QB_VECTOR_PUSH(&processor->completed_tasks);
    qbr_error error;
    if (task_copy) {
        *task_copy = *task;
        return;
    }
    (void)qb_fail_memory(&error);
    pool_fail(processor, &error);
    finish_task(processor, task, false);
}

void pool_record_duration(qbr_processor *pool, int64_t elapsed_us)
{
    pool->average_handler_us = (3 * pool->average_handler_us + elapsed_us) / 4;
    if (pool->options.wait_ms > 0)
        pool->pass.last_handled_at = qb_realtime_ms();
}

/* Returns true if `completed_tasks` must be committed now. */
static bool handle_with_webhook(qbr_processor *processor, pool_task *task)
{
    const int64_t start_us = qb_monotonic_us();
    pool_post_message(processor, task);
    if (processor->completed_tasks.count == 0)
        processor->webhook.commit_deadline_us = start_us + POOL_WEBHOOK_WINDOW_US;
    enqueue_completed(processor, task);
    return qb_monotonic_us() >= processor->webhook.commit_deadline_us ||
           processor->options.batch == 1;
}

bool pool_handle_next(pool_worker *worker)
{
    qbr_processor *processor = worker->pool;
    const pool_slot *slot = pool_take_ready(processor);
    qb_item *item = slot->item;
    pool_task task = {.lease = slot->lease,
                      .item = item,
                      .disposition = {.action = QB_RETURN, .attempts = item->message.attempts},
                      .counter = POOL_UNCOUNTED,
                      .successor = slot->is_skipped ? nullptr : slot->successor};
    qbr_error reason;
    if (slot->is_skipped || dispose_without_handler(processor, &task)) {
        enqueue_completed(processor, &task);
        return false;
    }
    if (processor->first_ready || !processor->leasing || processor->completed_tasks.count > 0)
        pthread_cond_signal(&processor->work_available);
    if (processor->webhook.endpoint)
        return handle_with_webhook(processor, &task);
    pthread_mutex_unlock(&processor->mutex);
    const int64_t start_us = qb_monotonic_us();
    const qbr_outcome outcome = call_handler(worker, &task, &reason);
    const int64_t elapsed_us = qb_monotonic_us() - start_us;
    pthread_mutex_lock(&processor->mutex);

    pool_record_duration(processor, elapsed_us);
    if (outcome == QBR_OUTCOME_STOP && processor->stop == 0) {
        qb_error_add_prefix(&reason, "the processor has stopped");
        pool_fail(processor, &reason);
    }
    if (task.counter == POOL_UNCOUNTED && !item->lease_ended) {
        pool_set_disposition(processor, &task, outcome, reason.message);
        enqueue_completed(processor, &task);
        return elapsed_us >= POOL_FAST_HANDLER_US || processor->options.batch == 1;
    }
    if (outcome != QBR_OUTCOME_COMMIT)
        defer_outcome(processor, item, outcome, reason.message);
    finish_task(processor, &task, true);
    pthread_cond_signal(&processor->settled);
    return false;
}
