/* Invariant 2 of xa/README.md: the network or the server fails around a commit. */
#include "connectors/suite.h"
#include "harness/proxy.h"

static bool uses_marker(void)
{
    return strcmp(suite.commit, "marker") == 0;
}

static const char *get_commit_pattern(void)
{
    return uses_marker() ? "COMMIT" : suite.server == MARIADB ? "XA COMMIT " : "COMMIT PREPARED ";
}

static const char *start_faulty_proxy(const char *pattern, proxy_fault fault)
{
    /* Run a job first, or one COMMIT would be for creating the marker table. Another COMMIT begins
     * the run. */
    expect_ok("qbridge " TAKE " $COMMIT --match none=none");
    return get_address_with_port(
        proxy_start(get_server_port(), pattern, strcmp(pattern, "COMMIT") == 0 ? 3 : 2, fault));
}

static void expect_both_jobs_survive(const char *pattern, proxy_fault fault)
{
    static const char *const jobs[] = {OFFER, TAKE};
    fill_source(10);
    for (size_t i = 0; i < QB_COUNT(jobs); i++) {
        expect_ok("DB='%s'; qbridge %s $COMMIT --batch 2 --json",
                  start_faulty_proxy(pattern, fault), jobs[i]);
        assert_contains(get_last_stdout(), "{\"moved\":10,\"dead_lettered\":0,\"pending\":0");
        assert_null(strstr(get_last_stderr(), "rolled back"));
        expect_all_resolved();
        expect_each_once(10, false);
        proxy_stop();
    }
}

TEST(a_commit_whose_reply_is_dropped_counts_once)
{
    expect_both_jobs_survive(get_commit_pattern(), DROP_REPLY);
}

TEST(a_commit_that_never_arrives_is_retried)
{
    expect_both_jobs_survive(get_commit_pattern(), DROP_REQUEST);
}

TEST(the_step_before_the_decision_loses_its_reply)
{
    const char *prepare = suite.server == MARIADB ? "XA PREPARE " : "PREPARE TRANSACTION ";
    expect_both_jobs_survive(uses_marker() ? "committed" : prepare, DROP_REPLY);
}

TEST(an_unknown_outcome_is_not_reported_as_a_failure)
{
    fill_source(4);
    const char *address = start_faulty_proxy(get_commit_pattern(), DROP_AND_REFUSE);
    expect_error(uses_marker() ? 4 : 1,
                 uses_marker() ? "not known yet" : "decided but not finished",
                 "DB='%s'; qbridge " OFFER " $COMMIT --batch 2 --retry-for 200ms --json", address);
    assert_contains(get_last_stdout(), "\"pending\":2");
    assert_null(strstr(get_last_stderr(), "rolled back"));
    expect_error(4, "recovery is incomplete", "qbridge tx recover");
    assert_contains(capture_output("qbridge tx list --json"), "\"state\":\"waiting\"");

    proxy_clear_fault();
    expect_ok("qbridge tx recover");
    expect_all_resolved();
    expect_each_once(4, false);
    assert_int_equal(get_queue_depth("q"), 4);
    proxy_stop();
}

/* The server crashes and restarts while the job is between its prepare and its commit. */
TEST(a_crash_of_the_server_loses_and_duplicates_nothing)
{
    static const char *const jobs[] = {OFFER, TAKE};
    static const char *const steps[] = {"prepared:2", "decided:1"};
    for (size_t step = 0; step < QB_COUNT(steps); step++) {
        fill_source(10);
        for (size_t i = 0; i < QB_COUNT(jobs); i++) {
            setenv(
                "RESTART",
                format_string("%s && %s", get_server_command("crash"), get_server_command("start")),
                1);
            expect_ok("FAULT_AT=%s FAULT_DO=$RESTART qbridge-faulty %s $COMMIT --batch 2 --json",
                      steps[step], jobs[i]);
            assert_contains(get_last_stdout(), "\"moved\":10,");
            expect_ok("qbridge tx recover");
            expect_all_resolved();
            expect_each_once(10, false);
        }
    }
}

int run_lost_reply_tests(void)
{
    const struct CMUnitTest tests[] = {
        SUITE_TEST(a_commit_whose_reply_is_dropped_counts_once),
        SUITE_TEST(a_commit_that_never_arrives_is_retried),
        SUITE_TEST(the_step_before_the_decision_loses_its_reply),
        SUITE_TEST(an_unknown_outcome_is_not_reported_as_a_failure),
    };
    const struct CMUnitTest crashes[] = {
        SUITE_TEST(a_crash_of_the_server_loses_and_duplicates_nothing),
    };
    return cmocka_run_group_tests_name("lost replies", tests, nullptr, nullptr) +
           (suite.is_primary
                ? cmocka_run_group_tests_name("server crashes", crashes, nullptr, nullptr)
                : 0);
}
