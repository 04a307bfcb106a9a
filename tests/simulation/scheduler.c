#include "scheduler.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "fiber.h"

enum {
    MAX_SWITCHES = 500000,
    NO_THREAD = -1
};

static const int64_t NEVER = INT64_MAX;

typedef struct sim_thread {
    enum {
        UNUSED,
        CREATED,
        STARTED,
        ENDED
    } state;
    int process_id;
    int64_t ready_at;
    const void *channel;
    void *(*body)(void *context);
    void *context;
} sim_thread;

sim_state sim;

static sim_thread threads[MAX_FIBERS];
static int thread_count;
static int current_thread = NO_THREAD;
static bool stopped_at_step;
static uint64_t random_state;
static uint32_t switch_odds; /* Varies by seed, for both fine and coarse interleavings. */
static uint32_t stall_odds;

/* SplitMix64, so that consecutive seeds give uncorrelated sequences. */
uint64_t sim_random(void)
{
    uint64_t mixed = random_state += 0x9e3779b97f4a7c15U;
    mixed = (mixed ^ mixed >> 30) * 0xbf58476d1ce4e5b9U;
    mixed = (mixed ^ mixed >> 27) * 0x94d049bb133111ebU;
    return mixed ^ mixed >> 31;
}

uint32_t sim_random_below(uint32_t bound)
{
    return (uint32_t)((sim_random() >> 32) * bound >> 32);
}

bool sim_random_one_in(uint32_t odds)
{
    return sim_random_below(odds) == 0;
}

void sim_reset(uint64_t seed, bool tracing)
{
    sim = (sim_state){.now = 1000, .tracing = tracing};
    thread_count = 0;
    current_thread = NO_THREAD;
    random_state = seed;
    switch_odds = 1U << sim_random_below(4);
    stall_odds = 8U << sim_random_below(5);
}

int sim_spawn(int process_id, void *(*body)(void *context), void *context)
{
    int index = 0;
    while (index < thread_count && threads[index].state != UNUSED)
        index++;
    if (index == MAX_FIBERS)
        abort();
    thread_count += index == thread_count;
    threads[index] = (sim_thread){CREATED, process_id, sim.now, nullptr, body, context};
    return index;
}

void sim_join(int index)
{
    while (threads[index].state != ENDED)
        sim_wait(&threads[index], NO_TIMEOUT);
    threads[index].state = UNUSED;
}

void sim_kill_threads(int process_id)
{
    for (int i = 0; i < thread_count; i++)
        if (threads[i].process_id == process_id)
            threads[i] = (sim_thread){.ready_at = NEVER};
    while (thread_count > 0 && threads[thread_count - 1].state == UNUSED)
        thread_count--;
}

static void run_thread(void)
{
    sim_thread *thread = &threads[current_thread];
    thread->body(thread->context);
    thread->state = ENDED;
    sim_wake(thread);
    sim_wait(nullptr, NO_TIMEOUT);
}

/* Selects the next thread. If none is ready, advances the clock to the earliest `ready_at`. */
static int select_next_thread(int last)
{
    if (last < thread_count && threads[last].ready_at <= sim.now && !sim_random_one_in(switch_odds))
        return last;
    int ready[MAX_FIBERS];
    uint32_t count = 0;
    int earliest = 0;
    for (int i = 0; i < thread_count; i++) {
        if (threads[i].ready_at <= sim.now)
            ready[count++] = i;
        if (threads[i].ready_at < threads[earliest].ready_at)
            earliest = i;
    }
    if (count > 0)
        return ready[sim_random_below(count)];
    if (threads[earliest].ready_at == NEVER)
        return NO_THREAD;
    sim.now = threads[earliest].ready_at;
    return earliest;
}

void sim_run(int main_thread, void (*on_switch)(bool at_step))
{
    int next = main_thread;
    for (int switches = 0; threads[main_thread].state != ENDED && !sim.failure[0]; switches++) {
        sim_check(switches < MAX_SWITCHES, "the schedule does not end");
        if ((next = select_next_thread(next)) == NO_THREAD) {
            sim_fail("deadlock: every thread waits for another");
            return;
        }
        const bool is_new = threads[next].state == CREATED;
        threads[next].state = STARTED;
        threads[next].channel = nullptr;
        sim.digest = (sim.digest + (uint64_t)(sim.now * MAX_FIBERS + next)) * 0x100000001b3U;
        sim.process_id = threads[next].process_id;
        stopped_at_step = false;
        current_thread = next;
        fiber_resume(next, is_new ? run_thread : nullptr);
        current_thread = NO_THREAD;
        if (!sim.failure[0])
            on_switch(stopped_at_step);
    }
    sim.process_id = HARNESS_PROCESS;
}

void sim_step(const char *name)
{
    if (current_thread == NO_THREAD || sim.is_uninterruptible)
        return;
    if (sim.tracing)
        sim_trace("%s", name);
    sim.step_count++;
    sim.now++;
    stopped_at_step = true;
    sim_wait(nullptr, sim_random_one_in(stall_odds) ? sim_random_below(100) : 0);
}

void sim_yield(void)
{
    if (current_thread != NO_THREAD && !sim.is_uninterruptible && sim_random_one_in(4))
        sim_wait(nullptr, sim_random_one_in(stall_odds) ? sim_random_below(100) : 0);
}

void sim_wait(const void *channel, int64_t timeout_ms)
{
    if (current_thread == NO_THREAD) {
        if (timeout_ms == NO_TIMEOUT)
            abort();
        sim.now += timeout_ms;
        return;
    }
    threads[current_thread].channel = channel;
    threads[current_thread].ready_at = timeout_ms == NO_TIMEOUT ? NEVER : sim.now + timeout_ms;
    fiber_suspend();
}

void sim_wake(const void *channel)
{
    for (int i = 0; i < thread_count; i++)
        if (threads[i].channel == channel)
            threads[i].ready_at = sim.now;
}

void sim_trace(const char *format, ...)
{
    if (!sim.tracing)
        return;
    va_list arguments;
    va_start(arguments, format);
    if (current_thread == NO_THREAD)
        printf("%8" PRId64 "        ", sim.now);
    else
        printf("%8" PRId64 " %2d.%-2d  ", sim.now, sim.process_id, current_thread);
    vprintf(format, arguments);
    putchar('\n');
    va_end(arguments);
}

void sim_fail(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    if (!sim.failure[0])
        vsnprintf(sim.failure, sizeof sim.failure, format, arguments);
    va_end(arguments);
    if (current_thread != NO_THREAD)
        sim_wait(nullptr, NO_TIMEOUT);
}
