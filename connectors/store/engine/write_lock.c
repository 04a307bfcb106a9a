#include "store/engine/write_lock.h"

#include <stdio.h>
#include <unistd.h>

#include "base/file.h"
#include "store/engine/suspension.h"

enum {
    HANDOFF_MS = 2, /* How long other writers leave the lock to one that has been woken. */
    DEFAULT_TIMEOUT_MS = 30000,
    OPTIONAL_TIMEOUT_MS = 200,
    /* Lower bounds of any other timeout. A holder that runs may only be waiting for the disk. */
    STOPPED_HOLDER_TIMEOUT_MS = 1000,
    RUNNING_HOLDER_TIMEOUT_MS = 4000
};

static bool is_process_stopped(int pid)
{
    char path[32];
    char process_status[128] = "";
    size_t size = sizeof process_status - 1;
    snprintf(path, sizeof path, "/proc/%d/status", pid);
    return qb_file_read(path, process_status, &size) == 0 &&
           strcasestr(process_status, "\nState:\tT");
}

static void describe_holder(const store_lock_file *lock_file, int64_t stalled_ms, qbr_error *out)
{
    const int pid = lock_file->page->writer_pid;
    const bool is_stopped = is_process_stopped(pid);
    char holder[64] = "another process";
    if (pid != 0)
        snprintf(holder, sizeof holder, "process %d%s", pid,
                 is_stopped ? ", which is stopped," : "");
    qb_error_set(out, QBR_CAUSE_LOCKED,
                 "%s has held the write lock of the node at \"%s\" for %lld ms", holder,
                 lock_file->directory_path, (long long)stalled_ms);
    if (is_stopped)
        qb_error_set_hint(out, "resume it with \"kill -CONT %d\", or kill it; nothing is lost",
                          pid);
}

static bool is_stall_abnormal(const store_lock_file *lock_file, int64_t stalled_ms)
{
    return stalled_ms >= RUNNING_HOLDER_TIMEOUT_MS ||
           (stalled_ms >= STOPPED_HOLDER_TIMEOUT_MS &&
            is_process_stopped(lock_file->page->writer_pid));
}

static bool has_timed_out(const store_lock_file *lock_file, int64_t stalled_ms)
{
    const qb_lock_timeout timeout = qb_get_lock_timeout();
    const int64_t timeout_ms = timeout.stop && *timeout.stop != 0 ? 1
                               : timeout.timeout_ms               ? timeout.timeout_ms
                                                                  : DEFAULT_TIMEOUT_MS;
    if (timeout.is_optional)
        return stalled_ms >= OPTIONAL_TIMEOUT_MS;
    return timeout_ms >= 0 && stalled_ms >= timeout_ms && is_stall_abnormal(lock_file, stalled_ms);
}

qbr_status write_lock_check_timeout(const store_lock_file *lock_file, qbr_error *error)
{
    const int64_t stalled_since = lock_file->stalled_since;
    const int64_t stalled_ms = stalled_since ? qb_monotonic_ms() - stalled_since : 0;
    if (!has_timed_out(lock_file, stalled_ms))
        return QBR_OK;
    describe_holder(lock_file, stalled_ms, error);
    return qb_error_set_status(error, QBR_TRANSIENT);
}

/* On failure, errno is EAGAIN or EACCES if another process has the lock. */
static bool try_acquire(store_lock_file *lock_file, pthread_mutex_t *mutex)
{
    pthread_mutex_lock(mutex);
    suspension_defer();
    if (lock_file_try_lock(lock_file)) {
        lock_file->page->writer_pid = getpid();
        lock_file->page->is_handed_off = false;
        lock_file->stalled_since = 0;
        return true;
    }
    const int error_code = errno;
    suspension_allow();
    pthread_mutex_unlock(mutex);
    errno = error_code;
    return false;
}

static void record_stall(store_lock_file *lock_file, uint32_t sequence)
{
    const int64_t stalled_ms = qb_monotonic_ms() - lock_file->stalled_since;
    if (lock_file->stalled_since == 0 || lock_file->stalled_sequence != sequence) {
        lock_file->stalled_since = qb_monotonic_ms();
        lock_file->stalled_sequence = sequence;
        lock_file->has_reported_stall = false;
    } else if (!lock_file->has_reported_stall && !qb_get_lock_timeout().is_optional &&
               is_stall_abnormal(lock_file, stalled_ms)) {
        qbr_error warning;
        describe_holder(lock_file, stalled_ms, &warning);
        qb_error_add_prefix(&warning, "waiting");
        lock_file_warn(lock_file, warning.message);
        lock_file->has_reported_stall = true;
    }
}

qbr_status write_lock_acquire(store_lock_file *lock_file, pthread_mutex_t *mutex, qbr_error *error)
{
    lock_file_page *page = lock_file->page;
    for (bool has_waited = false;;) {
        const uint32_t sequence = page->unlocked;
        const bool yields = !has_waited && page->is_handed_off;
        if (!yields) {
            if (try_acquire(lock_file, mutex))
                return QBR_OK;
            if (errno != EAGAIN && errno != EACCES)
                return lock_file_fail(lock_file, "lock", error);
            record_stall(lock_file, sequence);
            if (write_lock_check_timeout(lock_file, error) != QBR_OK)
                return error->status;
        }
        has_waited =
            qb_event_wait(&page->unlocked, sequence, yields ? HANDOFF_MS : WRITE_LOCK_POLL_MS);
    }
}

void write_lock_release(store_lock_file *lock_file, pthread_mutex_t *mutex)
{
    lock_file_page *page = lock_file->page;
    page->writer_pid = 0;
    /* Before the unlock, or an observer could take this for the end of the next write. */
    if (atomic_exchange(&page->has_observers, false))
        qb_event_signal(&page->write_ended);
    page->is_handed_off = true;
    lock_file_unlock(lock_file);
    if (!qb_event_signal_one(&page->unlocked))
        page->is_handed_off = false;
    suspension_allow();
    pthread_mutex_unlock(mutex);
}

/* A write by this handle holds the mutex that the reader locks next, and so needs no wait. */
bool write_lock_wait_for_write(const store_lock_file *lock_file)
{
    lock_file_page *page = lock_file->page;
    if (page->writer_pid == 0)
        return true;
    const uint32_t sequence = page->write_ended;
    page->has_observers = true;
    if (page->writer_pid == 0 || !lock_file_is_locked_by_another(lock_file))
        return true;
    qb_event_wait(&page->write_ended, sequence, WRITE_LOCK_POLL_MS);
    return page->write_ended != sequence;
}
