#include "base/wait.h"

#include <errno.h>
#include <limits.h>
#include <linux/futex.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

static thread_local qb_lock_timeout lock_timeout;

static int64_t read_clock(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return (int64_t)now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

int64_t qb_realtime_ms(void)
{
    return read_clock(CLOCK_REALTIME) / 1000;
}

int64_t qb_monotonic_ms(void)
{
    return qb_monotonic_us() / 1000;
}

int64_t qb_monotonic_us(void)
{
    return read_clock(CLOCK_MONOTONIC);
}

void qb_event_signal(qb_event *event)
{
    const int saved_errno = errno;
    atomic_fetch_add(event, 1);
    syscall(SYS_futex, event, FUTEX_WAKE, INT_MAX, nullptr, nullptr, 0);
    errno = saved_errno;
}

bool qb_event_signal_one(qb_event *event)
{
    atomic_fetch_add(event, 1);
    return syscall(SYS_futex, event, FUTEX_WAKE, 1, nullptr, nullptr, 0) > 0;
}

bool qb_event_wait(qb_event *event, uint32_t observed_sequence, int64_t timeout_ms)
{
    const struct timespec timeout = {timeout_ms / 1000, timeout_ms % 1000 * 1000000};
    return syscall(SYS_futex, event, FUTEX_WAIT, observed_sequence,
                   timeout_ms < 0 ? nullptr : &timeout, nullptr, 0) == 0 ||
           errno == ETIMEDOUT;
}

qb_lock_timeout qb_set_lock_timeout(qb_lock_timeout timeout)
{
    const qb_lock_timeout previous = lock_timeout;
    lock_timeout = timeout;
    return previous;
}

qb_lock_timeout qb_get_lock_timeout(void)
{
    return lock_timeout;
}

void qb_sleep(int64_t timeout_ms, qb_event *stop)
{
    qb_event unsignaled_event = 0;
    qb_event *event = stop ? stop : &unsignaled_event;
    const int64_t deadline = qb_monotonic_ms() + timeout_ms;
    for (int64_t remaining_ms = timeout_ms; remaining_ms > 0 && *event == 0;
         remaining_ms = deadline - qb_monotonic_ms())
        qb_event_wait(event, 0, remaining_ms);
}

sigset_t qb_block_signals(void)
{
    sigset_t all_signals;
    sigset_t previous_mask;
    sigfillset(&all_signals);
    pthread_sigmask(SIG_SETMASK, &all_signals, &previous_mask);
    return previous_mask;
}

bool qb_thread_start(pthread_t *thread, void *(*run)(void *context), void *context)
{
    const sigset_t previous_mask = qb_block_signals();
    const bool started = pthread_create(thread, nullptr, run, context) == 0;
    pthread_sigmask(SIG_SETMASK, &previous_mask, nullptr);
    return started;
}
