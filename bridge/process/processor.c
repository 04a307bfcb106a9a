#include "process/pool.h"

#include <inttypes.h>
#include <signal.h>
#include <stdlib.h>

#include "client/message.h"
#include "node/queue_location.h"
#include "node/recovery.h"

enum {
    MAX_WORKERS = 1024,
    MAX_PREFETCH_COUNT = 31,
    MAX_INBOX_CONFLICTS = 60,
    INITIAL_HANDLER_ESTIMATE_US =
        10000 /* Until the handler has been timed, nothing is prefetched. */
};

void pool_fail(qbr_processor *pool, const qbr_error *error)
{
    if (pool->failure.status == QBR_OK) {
        pool->failure = *error;
        if (error->status != QBR_UNKNOWN)
            pool->failure.status = QBR_FAILED;
    }
    qbr_processor_stop(pool);
    pthread_cond_signal(&pool->settled);
}

bool pool_retry_or_fail(qbr_processor *pool, const qbr_error *error)
{
    const bool runs_until_stopped =
        pool->options.wait_ms == QBR_WAIT_FOREVER || pool->options.every_ms > 0;
    /* Another copy of a broker's message is being committed, and the next lease will see the
     * outcome. */
    if (error->status == QBR_TRANSIENT && error->cause == QBR_CAUSE_EXISTS &&
        pool->conflict_count++ < MAX_INBOX_CONFLICTS)
        return true;
    /* The damage that rolled the write back has been quarantined. */
    if (error->status == QBR_TRANSIENT && error->cause == QBR_CAUSE_CORRUPT)
        return true;
    if (!pool->consumer->is_remote || error->status != QBR_TRANSIENT ||
        !(runs_until_stopped || pool->stop != 0)) {
        pool_fail(pool, error);
        return false;
    }
    if (!pool->disconnected && pool->stop == 0)
        node_warn(pool->node, error->message);
    pool->disconnected = true;
    node_report_activity(pool->node, QBR_STALLED, error->message);
    return true;
}

static void run_worker_loop(pool_worker *worker)
{
    qbr_processor *processor = worker->pool;
    for (bool must_commit = false;;) {
        if (processor->first_ready && !(must_commit && processor->completed_tasks.count > 0)) {
            must_commit = pool_handle_next(worker);
        } else if (processor->completed_tasks.count > 0) {
            pool_commit_outcomes(worker);
            must_commit = false;
        } else if (processor->stop != 0 || processor->ended) {
            return;
        } else if (!processor->leasing) {
            pool_fetch_messages(processor);
        } else {
            processor->idle_count++;
            pthread_cond_wait(&processor->work_available, &processor->mutex);
            processor->idle_count--;
        }
    }
}

static void *run_worker(void *context)
{
    pool_worker *worker = context;
    qbr_processor *processor = worker->pool;
    const qbr_processor_options *options = &processor->options;
    qbr_error error = {.message = "a worker could not start"};
    worker->context = options->context;
    qb_set_lock_timeout(
        (qb_lock_timeout){.timeout_ms = options->every_ms > 0 ? QBR_WAIT_FOREVER : options->wait_ms,
                          .stop = &processor->stop});
    const bool ready =
        !options->on_worker_start || options->on_worker_start(&worker->context, options->context,
                                                              processor->node, &error) == QBR_OK;
    pthread_mutex_lock(&processor->mutex);
    if (ready)
        run_worker_loop(worker);
    else
        pool_fail(processor, &error);
    pthread_cond_broadcast(&processor->work_available);
    pthread_mutex_unlock(&processor->mutex);
    qbr_tx_rollback(worker->tx);
    QB_VECTOR_FREE(&worker->tasks);
    if (ready && options->on_worker_end)
        options->on_worker_end(worker->context);
    return nullptr;
}

static qbr_status check_options(qbr_processor_options *options, qbr_error *error)
{
    if (!options->handler == !options->webhook)
        return qb_fail(error, QBR_USAGE, "a processor needs a handler or a webhook, but not both");
    if (options->workers > MAX_WORKERS)
        return qb_fail(error, QBR_USAGE, "a processor has at most %d workers", MAX_WORKERS);
    if (options->max_attempts < 0)
        return qb_fail(error, QBR_USAGE, "invalid qbr_processor_options.max_attempts: %" PRId64,
                       (int64_t)options->max_attempts);
    if (!is_valid_duration(options->backoff_ms))
        return qb_fail(error, QBR_USAGE, "invalid qbr_processor_options.backoff_ms: %" PRId64,
                       (int64_t)options->backoff_ms);
    if (!is_valid_duration(options->every_ms))
        return qb_fail(error, QBR_USAGE, "invalid qbr_processor_options.every_ms: %" PRId64,
                       (int64_t)options->every_ms);
    if (options->wait_ms != QBR_WAIT_FOREVER && !is_valid_duration(options->wait_ms))
        return qb_fail(error, QBR_USAGE, "invalid qbr_processor_options.wait_ms: %" PRId64,
                       (int64_t)options->wait_ms);
    options->workers += options->workers == 0;
    options->batch = options->batch == 0 || options->batch > POOL_MAX_BATCH_SIZE
                         ? POOL_MAX_BATCH_SIZE
                         : options->batch;
    options->max_attempts = options->max_attempts ? options->max_attempts : QB_DEFAULT_MAX_ATTEMPTS;
    options->backoff_ms = options->backoff_ms ? options->backoff_ms : QB_DEFAULT_RETRY_DELAY_MS;
    return QBR_OK;
}

/* Enough messages to keep fast handlers busy, and few enough not to starve other processors. */
static size_t get_max_leased_count(const qbr_processor_options *options)
{
    return options->workers + qb_min(options->batch - 1, MAX_PREFETCH_COUNT);
}

static qbr_status init_processor(qbr_processor *processor, const qbr_processor_options *options,
                                 qbr_error *error)
{
    qb_conditions conditions;
    queue_location location;
    if (read_options(&processor->options, sizeof processor->options, options, error) != QBR_OK ||
        check_options(&processor->options, error) != QBR_OK ||
        (processor->options.webhook && pool_open_webhook(processor, error) != QBR_OK) ||
        read_selector(&conditions, processor->options.selector, error) != QBR_OK ||
        location_resolve(&location, processor->node, processor->options.queue, error) != QBR_OK ||
        location_open_consumer(
            &processor->consumer, &location,
            &(qb_consumer_options){.conditions = &conditions,
                                   .max_leased = get_max_leased_count(&processor->options),
                                   .is_following = processor->options.wait_ms == QBR_WAIT_FOREVER,
                                   .can_pause = processor->options.limit > 0 ||
                                                processor->options.every_ms > 0 ||
                                                processor->webhook.endpoint},
            error) != QBR_OK ||
        xa_run_open(&processor->run, &processor->node->manager, error) != QBR_OK)
        return error->status;
    processor->non_transactional = location.queue.kind != QB_TRANSACTIONAL;
    processor->workers = calloc(processor->options.workers, sizeof *processor->workers);
    return processor->workers ? QBR_OK : qb_fail_memory(error);
}

qbr_status qbr_processor_new(qbr_processor **out, qbr_node *node,
                             const qbr_processor_options *options, qbr_error *error)
{
    qbr_processor *processor = calloc(1, sizeof *processor);
    *out = nullptr;
    if (!processor)
        return qb_fail_memory(error);
    processor->node = node;
    processor->average_handler_us = INITIAL_HANDLER_ESTIMATE_US;
    pthread_mutex_init(&processor->mutex, nullptr);
    pthread_cond_init(&processor->work_available, nullptr);
    pthread_cond_init(&processor->settled, nullptr);
    const qbr_status status = init_processor(processor, options, error);
    if (status == QBR_OK)
        *out = processor;
    else
        qbr_processor_free(processor);
    return status;
}

qbr_status qbr_processor_start(qbr_processor *processor, qbr_error *error)
{
    sigset_t blocked_signals;
    sigset_t previous_mask;
    if (processor->started)
        return qb_fail(error, QBR_USAGE, "a processor starts only once");
    processor->started = true;
    node_recover(processor->node, nullptr, true);
    pool_begin_pass(processor);
    /* SIGINT and SIGTERM must not interrupt a handler's system calls. */
    sigemptyset(&blocked_signals);
    sigaddset(&blocked_signals, SIGINT);
    sigaddset(&blocked_signals, SIGTERM);
    pthread_sigmask(SIG_BLOCK, &blocked_signals, &previous_mask);
    for (; processor->running_count < processor->options.workers; processor->running_count++) {
        pool_worker *worker = &processor->workers[processor->running_count];
        worker->pool = processor;
        if (pthread_create(&worker->thread, nullptr, run_worker, worker) != 0)
            break;
    }
    pthread_sigmask(SIG_SETMASK, &previous_mask, nullptr);
    if (processor->running_count == processor->options.workers)
        return QBR_OK;
    qbr_processor_stop(processor);
    (void)qbr_processor_wait(processor, error);
    return qb_fail(error, QBR_FAILED, "cannot start %u threads", processor->options.workers);
}

qbr_status qbr_processor_wait(qbr_processor *processor, qbr_error *error)
{
    for (; processor->running_count > 0; processor->running_count--)
        pthread_join(processor->workers[processor->running_count - 1].thread, nullptr);
    if (processor->failure.status != QBR_OK)
        *error = processor->failure;
    return processor->failure.status;
}

qbr_status qbr_processor_run(qbr_processor *processor, qbr_error *error)
{
    const qbr_status status = qbr_processor_start(processor, error);
    return status == QBR_OK ? qbr_processor_wait(processor, error) : status;
}

void qbr_processor_stop(qbr_processor *processor)
{
    qb_event_signal(&processor->stop);
    processor->consumer->ops->interrupt(processor->consumer);
    if (processor->webhook.endpoint)
        webhook_cancel_requests(processor->webhook.endpoint);
}

uint64_t qbr_processor_count(const qbr_processor *processor, qbr_counter counter)
{
    return (unsigned)counter < POOL_COUNTER_COUNT ? processor->counters[counter] : 0;
}

void qbr_processor_free(qbr_processor *processor)
{
    qbr_error ignored;
    if (!processor)
        return;
    if (processor->running_count > 0) {
        qbr_processor_stop(processor);
        (void)qbr_processor_wait(processor, &ignored);
    }
    if (processor->consumer)
        processor->consumer->ops->close(processor->consumer);
    xa_run_close(processor->run, nullptr);
    webhook_close(processor->webhook.endpoint);
    webhook_policy_free(&processor->webhook.policy);
    for (size_t i = 0; i < POOL_MAX_DEFERRED_OUTCOMES; i++)
        free(processor->deferred_outcomes[i].reason);
    qb_set_free(&processor->pass.postponed);
    qb_set_free(&processor->pass.newly_postponed);
    QB_VECTOR_FREE(&processor->completed_tasks);
    pthread_cond_destroy(&processor->work_available);
    pthread_cond_destroy(&processor->settled);
    pthread_mutex_destroy(&processor->mutex);
    free(processor->workers);
    free(processor);
}
