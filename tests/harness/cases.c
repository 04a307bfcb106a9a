#include "harness/cases.h"

#include <fnmatch.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <cmocka.h>

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the linker's names. */
typeof(_cmocka_run_group_tests) __real__cmocka_run_group_tests, __wrap__cmocka_run_group_tests;

static const char *pattern_argument;
static bool is_listing;
static size_t listing_interval = 1;
static size_t listing_remainder;
static size_t selected_count;
static size_t selected_index;
static int failure_count;

void select_cases(const char *argument)
{
    const bool lists_variants = argument && strcmp(argument, "--list-variants") == 0;
    is_listing = lists_variants || (argument && strcmp(argument, "--list") == 0);
    const char *sample = lists_variants ? getenv("TEST_SAMPLE_VARIANTS") : nullptr;
    if (sample) {
        listing_interval = 3;
        listing_remainder = strtoul(sample, nullptr, 16) % listing_interval;
    }
    pattern_argument = is_listing ? nullptr : argument;
}

bool has_failed_case(void)
{
    return failure_count > 0;
}

size_t get_selected_case_index(void)
{
    return selected_count == 1 ? selected_index : 0;
}

static void check_selection(void)
{
    if (pattern_argument && selected_count == 0) {
        fprintf(stderr, "no test case matches \"%s\"\n", pattern_argument);
        _exit(2);
    }
}

/* glibc passes the arguments of main() to a constructor. */
[[gnu::constructor]] static void read_arguments(int argc, char **argv)
{
    select_cases(argc > 1 ? argv[1] : nullptr);
    atexit(check_selection);
}

/* Replaces the function behind cmocka_run_group_tests(), since cmocka cannot list cases, and runs a
 * group's setup even if none of its cases is selected. */
int __wrap__cmocka_run_group_tests(const char *group_name, const struct CMUnitTest *const tests,
                                   const size_t num_tests, CMFixtureFunction group_setup,
                                   CMFixtureFunction group_teardown)
{
    const char *pattern = pattern_argument ? pattern_argument : getenv("TEST_FILTER");
    size_t match_count = 0;
    for (size_t i = 0; i < num_tests; i++) {
        if (pattern && fnmatch(pattern, tests[i].name, 0) != 0)
            continue;
        match_count++;
        selected_index = i;
        if (is_listing && i % listing_interval == listing_remainder)
            puts(tests[i].name);
    }
    selected_count += match_count;
    if (is_listing || match_count == 0)
        return 0;
    if (pattern)
        cmocka_set_test_filter(pattern);
    const int result =
        __real__cmocka_run_group_tests(group_name, tests, num_tests, group_setup, group_teardown);
    failure_count += result != 0;
    return result;
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
