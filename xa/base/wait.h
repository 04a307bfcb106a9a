/* Clocks, events and thread creation. */
#ifndef QB_BASE_WAIT_H
#define QB_BASE_WAIT_H

#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdint.h>

/** Returns milliseconds since the Unix epoch, for stored timestamps. */
int64_t qb_realtime_ms(void);

/** Returns milliseconds on the monotonic clock, for deadlines. */
int64_t qb_monotonic_ms(void);

/** Returns microseconds on the monotonic clock. */
int64_t qb_monotonic_us(void);

/** An event count: a futex word that threads, or processes that map the word, wait on until its
 * value changes. */
typedef _Atomic uint32_t qb_event;

/** Increments @p event and wakes every waiter. Async-signal-safe. */
void qb_event_signal(qb_event *event);

/** Waits while @p event equals @p observed_sequence, for at most @p timeout_ms (no limit if
 * negative). May return early. Returns true if the thread slept, until a wakeup or the timeout. */
bool qb_event_wait(qb_event *event, uint32_t observed_sequence, int64_t timeout_ms);

/** Like qb_event_signal(), but wakes only the longest waiter. Returns whether there was one. */
bool qb_event_signal_one(qb_event *event);

/** Sleeps for @p timeout_ms, or until @p stop (which may be nullptr) has been signaled. */
void qb_sleep(int64_t timeout_ms, qb_event *stop);

/** When a thread stops waiting for a lock whose holder makes no progress. */
typedef struct qb_lock_timeout {
    int64_t timeout_ms;   /* 0 for the default, or negative for none. */
    const qb_event *stop; /* Shortens the timeout once signaled. May be nullptr. */
    bool is_optional;     /* The work can be skipped, so the wait is brief. */
} qb_lock_timeout;

/** Sets the calling thread's lock timeout, and returns the previous one. */
qb_lock_timeout qb_set_lock_timeout(qb_lock_timeout timeout);
qb_lock_timeout qb_get_lock_timeout(void);

/** Blocks every signal in this thread, and returns the previous signal mask. */
sigset_t qb_block_signals(void);

/** Starts a background thread that has every signal blocked. */
bool qb_thread_start(pthread_t *thread, void *(*run)(void *context), void *context);

#endif
