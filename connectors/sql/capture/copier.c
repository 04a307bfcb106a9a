#include "sql/capture/copier.h"

#include <stdio.h>

enum {
    MAX_BACKLOG_ROWS = 10 * SYNC_MAX_RANGE_ROWS,
    MAX_THREAD_MS = 1000, /* The tables are not checked for changes while the thread runs. */
    /* For a database with a single write lock. */
    MAX_EXCLUSIVE_RANGES = 5,
    MAX_EXCLUSIVE_MS = 200,
    MIN_YIELD_INTERVAL_MS = 50,
    WRITER_YIELD_MS = 10
};

void sync_copier_record_claim(sync_copier *copier, size_t claimed_count, bool is_drained)
{
    copier->has_drained |= is_drained;
    if (is_drained && !copier->is_running)
        copier->backlog = 0;
    else
        copier->backlog -= qb_min(copier->backlog, claimed_count);
}

static bool has_capacity(const sync_copier *copier)
{
    return copier->backlog + SYNC_MAX_RANGE_ROWS <= MAX_BACKLOG_ROWS;
}

/* Returns true if the capture may have more ranges to copy. */
static bool copy_range(sync_copier *copier)
{
    pthread_mutex_lock(&copier->log->mutex);
    const sync_capture *next = sync_find_pending_snapshot(copier->log);
    const bool has_more =
        next && strcmp(next->id, copier->capture) == 0 &&
        qb_error_set_status(&copier->error,
                            sync_copy_next_range(copier->log, next, &copier->error)) == QBR_OK;
    pthread_mutex_unlock(&copier->log->mutex);
    copier->backlog += SYNC_MAX_RANGE_ROWS;
    return has_more;
}

/* Copies at least one range, so that the snapshot advances however soon the thread must stop. */
static void *run_thread(void *context)
{
    sync_copier *copier = context;
    const int64_t deadline = qb_monotonic_ms() + MAX_THREAD_MS;
    for (bool has_more = copy_range(copier); has_more;) {
        qb_sleep(1, nullptr); /* Lets a waiting thread acquire the mutex. */
        if (copier->must_stop || qb_monotonic_ms() >= deadline)
            break;
        if (has_capacity(copier))
            has_more = copy_range(copier);
    }
    copier->is_done = true;
    return nullptr;
}

/* For a database with a single write lock. After another writer's commit is detected, yields the
 * lock before every range. */
static void yield_and_copy_ranges(sync_copier *copier)
{
    pthread_mutex_lock(&copier->log->mutex);
    const int64_t previous_commit_count = sql_get_data_version(copier->log->session);
    pthread_mutex_unlock(&copier->log->mutex);
    /* Several small tables are copied between two yields. */
    if (copier->has_contention || qb_monotonic_ms() - copier->yielded_at >= MIN_YIELD_INTERVAL_MS) {
        qb_sleep(WRITER_YIELD_MS, nullptr);
        copier->yielded_at = qb_monotonic_ms();
    }
    const int64_t deadline = qb_monotonic_ms() + MAX_EXCLUSIVE_MS;
    const int max_ranges = copier->has_contention ? 1 : MAX_EXCLUSIVE_RANGES;
    for (int i = 0; i < max_ranges && qb_monotonic_ms() < deadline && copy_range(copier); i++)
        qb_sleep(1, nullptr); /* Lets a waiting writer acquire the lock. */
    pthread_mutex_lock(&copier->log->mutex);
    copier->has_contention |= sql_get_data_version(copier->log->session) != previous_commit_count;
    pthread_mutex_unlock(&copier->log->mutex);
}

void sync_copier_resume(sync_copier *copier)
{
    pthread_mutex_lock(&copier->log->mutex);
    const sync_capture *next = sync_find_pending_snapshot(copier->log);
    const bool allows_concurrent_writers =
        copier->log->session->dialect->overlap != SQL_OVERLAP_SINGLE_WRITER;
    copier->has_drained &= next && strcmp(next->id, copier->capture) == 0;
    snprintf(copier->capture, sizeof copier->capture, "%s", next ? next->id : "");
    pthread_mutex_unlock(&copier->log->mutex);
    if (!copier->has_drained ||
        (allows_concurrent_writers ? !has_capacity(copier) : copier->backlog > 0))
        return;
    copier->is_done = copier->must_stop = false;
    if (!allows_concurrent_writers)
        yield_and_copy_ranges(copier);
    else if (!(copier->is_running =
                   pthread_create(&copier->thread, nullptr, run_thread, copier) == 0))
        (void)copy_range(copier);
}

qbr_status sync_copier_finish(sync_copier *copier, qbr_error *error)
{
    const bool was_running = copier->is_running;
    copier->is_running = false;
    copier->must_stop = true;
    if (was_running)
        pthread_join(copier->thread, nullptr);
    const qbr_status status = copier->error.status;
    if (status != QBR_OK)
        *error = copier->error;
    copier->error.status = QBR_OK;
    return status;
}
