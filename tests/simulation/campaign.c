/* Runs schedules from seed 1 upwards. SCHEDULES=N sets their count; SEED=N traces only seed N. */
#include <inttypes.h>
#include <sanitizer/common_interface_defs.h>
#include <setjmp.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include <cmocka.h>

#include "schedule.h"

#pragma weak __sanitizer_set_death_callback

enum {
    DEFAULT_SCHEDULE_COUNT = 2000,
    LONG_SCHEDULE_COUNT = 1000000
};

static char crash_message[64];

static void print_crash_message(void)
{
    if (write(STDERR_FILENO, crash_message, strlen(crash_message)) < 0)
        _exit(EXIT_FAILURE);
}

static void on_crash(int signal_number)
{
    print_crash_message();
    _exit(128 + signal_number);
}

/* Replaces cmocka's signal handlers, which would longjmp off a simulated thread's stack without
 * printing the seed. */
static void install_crash_handlers(void)
{
    const struct sigaction action = {.sa_handler = on_crash};
    sigaction(SIGABRT, &action, nullptr);
    sigaction(SIGSEGV, &action, nullptr);
    if (__sanitizer_set_death_callback)
        __sanitizer_set_death_callback(print_crash_message);
}

static uint64_t get_env_number(const char *name, uint64_t default_value)
{
    const char *text = getenv(name);
    char *end = nullptr;
    if (!text)
        return default_value;
    const uint64_t value = strtoull(text, &end, 10);
    if (*end || value == 0)
        fail_msg("%s must be a positive number, not \"%s\"", name, text);
    return value;
}

static void run_seed(uint64_t seed, bool tracing)
{
    snprintf(crash_message, sizeof crash_message, "seed %" PRIu64 ": the program crashed\n", seed);
    if (!schedule_run(seed, tracing))
        fail_msg("seed %" PRIu64 ": %s\nTo trace it, set SEED=%" PRIu64, seed, sim.failure, seed);
    crash_message[0] = '\0';
}

static void the_invariants_hold_in_every_schedule(void **state)
{
    const uint64_t count = get_env_number(
        "SCHEDULES", getenv("LONG_TESTS") ? LONG_SCHEDULE_COUNT : DEFAULT_SCHEDULE_COUNT);
    uint64_t steps = 0;
    (void)state;
    install_crash_handlers();
    if (getenv("SEED")) {
        run_seed(get_env_number("SEED", 1), true);
        return;
    }
    for (uint64_t seed = 1; seed <= count; seed++) {
        run_seed(seed, false);
        steps += sim.step_count;
    }
    print_message("%" PRIu64 " schedules, %" PRIu64 " steps, and these faults:\n", count, steps);
    for (size_t kind = 0; kind < FAULT_KIND_COUNT; kind++) {
        print_message("%10" PRIu64 " %s\n", fault_counts[kind], fault_names[kind]);
        assert_true(fault_counts[kind] > 0 || count < DEFAULT_SCHEDULE_COUNT);
    }
}

static void a_seed_gives_the_same_schedule_whatever_ran_before(void **state)
{
    uint64_t digests[100];
    (void)state;
    install_crash_handlers();
    for (size_t i = 0; i < QB_COUNT(digests); i++) {
        run_seed(i + 1, false);
        digests[i] = sim.digest;
        assert_true(i == 0 || digests[i] != digests[i - 1]);
    }
    for (size_t i = QB_COUNT(digests); i-- > 0;) {
        run_seed(i + 1, false);
        assert_int_equal(sim.digest, digests[i]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_invariants_hold_in_every_schedule),
        cmocka_unit_test(a_seed_gives_the_same_schedule_whatever_ran_before),
    };
    setvbuf(stdout, nullptr, _IOLBF, 0);
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
