#include "process/pool.h"

#include <stdlib.h>

#include "node/recovery.h"

enum {
    PREFETCH_WINDOW_US = 2000, /* About how long a message may wait in memory for a worker. */
    MAX_LEASE_BYTES = 1 << 20,
    MAX_RUN_LEASE_COUNT = 32768,
    MAX_RUN_LEASE_BYTES = 8 << 20,
    RETRY_INTERVAL_MS = 500
};

void pool_begin_pass(qbr_processor *pool)
{
    qb_set_free(&pool->pass.postponed);
    qb_set_free(&pool->pass.newly_postponed);
    pool->pass =
        (struct pool_pass){.start_ms = qb_monotonic_ms(), .last_handled_at = qb_realtime_ms()};
}

static void end_pass(qbr_processor *processor)
{
    if ((processor->ended = processor->options.every_ms == 0))
        return;
    pthread_mutex_unlock(&processor->mutex);
    qb_sleep(processor->pass.start_ms + processor->options.every_ms - qb_monotonic_ms(),
             &processor->stop);
    pthread_mutex_lock(&processor->mutex);
    pool_begin_pass(processor);
}

/* Returns how many messages to lease now, or 0 if some must be settled first. */
static size_t compute_lease_count(const qbr_processor *processor)
{
    const qbr_processor_options *options = &processor->options;
    const int64_t window_us =
        processor->webhook.endpoint ? POOL_WEBHOOK_WINDOW_US : PREFETCH_WINDOW_US;
    const size_t prefetch_count =
        qb_min(options->batch / 2,
               options->workers * (size_t)(window_us / (processor->average_handler_us + 1)));
    const size_t requested_count = processor->idle_count + 1 + prefetch_count;
    if (processor->leased_count > 0 &&
        (processor->isolated ||
         processor->leased_count + prefetch_count >= options->batch + options->workers))
        return 0;
    return options->limit ? qb_min(requested_count, options->limit - processor->pass.leased_count)
                          : requested_count;
}

/* The queue was empty at @p polled_at, when @p previous_leased_count messages were leased. */
static void wait_for_messages(qbr_processor *processor, int64_t polled_at,
                              size_t previous_leased_count)
{
    const int64_t wait_ms = processor->options.wait_ms;
    const int64_t idle_deadline = wait_ms > 0 ? processor->pass.last_handled_at + wait_ms : 0;
    const int64_t deadline =
        processor->pass.last_due_at > idle_deadline ? processor->pass.last_due_at : idle_deadline;
    if (wait_ms < 0 || polled_at < deadline) {
        const int64_t remaining_ms = deadline > qb_realtime_ms() ? deadline - qb_realtime_ms() : 0;
        /* While messages are leased, a local queue may only seem empty, as their groups are
         * blocked. */
        const bool is_idle = processor->consumer->is_remote || processor->leased_count == 0;
        pthread_mutex_unlock(&processor->mutex);
        if (is_idle && processor->consumer->ops->run_idle_tasks)
            processor->consumer->ops->run_idle_tasks(processor->consumer);
        node_report_activity(processor->node, QBR_IDLING, nullptr);
        processor->consumer->ops->wait(processor->consumer, wait_ms < 0 ? -1 : remaining_ms,
                                       &processor->stop);
        node_report_activity(processor->node, QBR_LOOKING, nullptr);
        pthread_mutex_lock(&processor->mutex);
    } else if (processor->leased_count > 0) {
        pthread_cond_wait(&processor->settled, &processor->mutex);
    } else if (previous_leased_count == 0) {
        pthread_mutex_unlock(&processor->mutex);
        const bool recovered = node_recover(processor->node, nullptr, true);
        if (processor->consumer->ops->run_idle_tasks)
            processor->consumer->ops->run_idle_tasks(processor->consumer);
        pthread_mutex_lock(&processor->mutex);
        if (!recovered)
            end_pass(processor);
    }
}

static void lease_messages(qbr_processor *processor, size_t requested_count)
{
    const int64_t polled_at = qb_realtime_ms();
    const size_t previous_leased_count = processor->leased_count;
    const bool leases_runs =
        processor->run_length > 1 && pool_is_fast(processor) && processor->leased_count == 0;
    const qb_limits limits =
        leases_runs
            ? (qb_limits){qb_min(requested_count * processor->run_length, MAX_RUN_LEASE_COUNT),
                          MAX_RUN_LEASE_BYTES, 0, processor->run_length}
            : (qb_limits){requested_count, MAX_LEASE_BYTES, 0, 1};
    qbr_error error;
    qb_set_merge_and_free(&processor->pass.postponed, &processor->pass.newly_postponed);
    pthread_mutex_unlock(&processor->mutex);
    node_recover(processor->node, nullptr, false);
    pool_lease *new_lease = calloc(1, sizeof *new_lease);
    const qbr_status status = new_lease
                                  ? processor->consumer->ops->lease(
                                        processor->consumer, xa_run_get_id(processor->run), limits,
                                        &processor->pass.postponed, &new_lease->batch, &error)
                                  : qb_fail_memory(&error);
    pthread_mutex_lock(&processor->mutex);
    if (status == QBR_OK) {
        processor->disconnected = false;
    } else if (processor->stop != 0 && error.cause == QBR_CAUSE_LOCKED) {
        /* The stop has cancelled the wait for the write lock, and nothing was leased. */
    } else if (pool_retry_or_fail(processor, &error)) {
        pthread_mutex_unlock(&processor->mutex);
        qb_sleep(RETRY_INTERVAL_MS, &processor->stop);
        pthread_mutex_lock(&processor->mutex);
    }
    if (!new_lease)
        return;
    processor->isolated = new_lease->batch.isolated;
    const size_t count = status == QBR_OK ? qb_batch_get_count(&new_lease->batch) : 0;
    if (count > 0 && pool_schedule_lease(processor, new_lease, limits)) {
        new_lease->unsettled_count = count;
        processor->leased_count += count;
        processor->pass.leased_count += count;
        return;
    }
    if (count > 0) {
        (void)qb_fail_memory(&error);
        pool_fail(processor, &error);
    }
    const bool drained =
        status == QBR_OK && count == 0 && new_lease->batch.source_state == QB_DRAINED;
    qb_batch_free(&new_lease->batch);
    free(new_lease);
    if (drained)
        wait_for_messages(processor, polled_at, previous_leased_count);
}

/* No message stays leased during a pause, which can outlast a lease on a peer or a broker. */
static void wait_for_pause(qbr_processor *processor, int64_t pause_us)
{
    if (processor->leased_count > 0) {
        pthread_cond_wait(&processor->settled, &processor->mutex);
        return;
    }
    pthread_mutex_unlock(&processor->mutex);
    if (processor->consumer->ops->run_idle_tasks)
        processor->consumer->ops->run_idle_tasks(processor->consumer);
    qb_sleep(pause_us / 1000 + 1, &processor->stop);
    pthread_mutex_lock(&processor->mutex);
}

void pool_fetch_messages(qbr_processor *pool)
{
    const size_t requested_count = compute_lease_count(pool);
    pool->leasing = true;
    const int64_t deadline_us = pool->round_deadline_us;
    const int64_t pause_us = pool_get_pause_us(pool);
    if (pause_us > 0 && requested_count > 0)
        wait_for_pause(pool, pause_us);
    else if (pool->leased_count > 0 && deadline_us != 0 && qb_monotonic_us() < deadline_us)
        pthread_cond_clockwait(
            &pool->settled, &pool->mutex, CLOCK_MONOTONIC,
            &(struct timespec){deadline_us / 1000000, deadline_us % 1000000 * 1000});
    else if (requested_count > 0)
        lease_messages(pool, requested_count);
    else if (pool->leased_count > 0)
        pthread_cond_wait(&pool->settled, &pool->mutex);
    else
        end_pass(pool);
    pool->leasing = false;
}
