/* Simulated threads and time. One thread runs at once, and the seed makes every choice.
 *
 * Outside sim_run() there is just the caller: a step does nothing, and a wait moves the clock. */
#ifndef SIM_SCHEDULER_H
#define SIM_SCHEDULER_H

#include <stdint.h>

#include "base/error.h"

enum {
    HARNESS_PROCESS = 0, /* Runs all code that is not qbridge, and is never killed. */
    MAX_PROCESSES = 16,
    NO_TIMEOUT = -1
};

typedef struct sim_state {
    int64_t now;             /* Milliseconds. */
    int process_id;          /* The process of the running thread. */
    bool is_uninterruptible; /* Thread switches and faults are disabled. */
    bool tracing;
    uint64_t step_count;
    uint64_t digest;   /* A hash of which thread ran at which time. */
    char failure[512]; /* The first check that failed, or empty. */
} sim_state;

extern sim_state sim;

void sim_reset(uint64_t seed, bool tracing);

uint64_t sim_random(void);
uint32_t sim_random_below(uint32_t bound);
bool sim_random_one_in(uint32_t odds);

/** Starts a thread and returns its index, which is reserved until the thread is joined or
 * killed. */
int sim_spawn(int process_id, void *(*body)(void *context), void *context);
void sim_join(int index);

/** Terminates every thread of @p process_id immediately, without unwinding. */
void sim_kill_threads(int process_id);

/** Runs threads until @p main_thread ends or a check fails. Calls @p on_switch whenever a thread
 * suspends, with `at_step` true if the thread suspended in sim_step(). */
void sim_run(int main_thread, void (*on_switch)(bool at_step));

/** Marks an operation that takes simulated time, and at which a fault can be injected. */
void sim_step(const char *name);

/** Yields to another thread, with probability 1/4. */
void sim_yield(void);

/** Sleeps until sim_wake() of @p channel, or for @p timeout_ms unless that is FOREVER. */
void sim_wait(const void *channel, int64_t timeout_ms);
void sim_wake(const void *channel);

void sim_trace(const char *format, ...) QB_PRINTF(1, 2);

/** Records a failure. Does not return if called from a simulated thread. */
void sim_fail(const char *format, ...) QB_PRINTF(1, 2);

#define sim_check(condition, ...) ((condition) ? (void)0 : sim_fail(__VA_ARGS__))

#endif
