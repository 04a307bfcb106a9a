/* Invariants 1 and 5 to 8 of xa/README.md, against kill -9. */
#include <signal.h>

#include "base/wait.h"
#include "connectors/suite.h"

enum {
    ITEM_COUNT = 6 /* Three batches: the first runs serially, and the others overlap. */
};

static void reset_job_items(const char *job)
{
    expect_ok("$UNSANITIZED queue purge q");
    fill_source(ITEM_COUNT);
    if (strcmp(job, TAKE) == 0)
        expect_ok("$UNSANITIZED " OFFER " $COMMIT");
}

/* Kills @p job at each step, and then kills the recovery that follows: one step later at each
 * attempt, or in a long run at each recovery step after a new crash of the job. Samples the job's
 * steps unless `suite.is_primary`. */
static void crash_at_every_step(const char *job)
{
    const int stride = suite.is_primary ? 1 : SAMPLED_STEP_STRIDE;
    int crash_count = 0;
    int recovery_crash_count = 0;
    for (int step = 1, recovery_step = 1;;) {
        reset_job_items(job);
        const int status =
            run_shell("FAULT_AT=%d $REPEATED_FAULTY %s $COMMIT --batch 2", step, job);
        if (status == 0)
            break;
        assert_int_equal(status, KILLED);
        int recovery_status = 0;
        do {
            recovery_status = run_shell("FAULT_AT=%d $REPEATED_FAULTY tx recover", recovery_step++);
            recovery_crash_count += recovery_status == KILLED;
        } while (recovery_status == KILLED && !is_long_run());
        if (recovery_status == KILLED) {
            expect_ok("qbridge tx recover");
        } else {
            check_exit(0, recovery_status, __FILE__, __LINE__);
            crash_count++;
            step += stride;
            recovery_step = 1;
        }
        expect_all_resolved();
        expect_each_once(ITEM_COUNT, false);
    }
    expect_each_once(ITEM_COUNT, false);
    assert_true(crash_count >= (3 * 4 + 2) / stride);
    assert_true(recovery_crash_count > crash_count);
}

TEST(an_offer_survives_a_crash_at_every_step)
{
    crash_at_every_step(OFFER);
}

TEST(a_take_survives_a_crash_at_every_step)
{
    crash_at_every_step(TAKE);
}

TEST(the_next_job_recovers_by_itself)
{
    fill_source(ITEM_COUNT);
    expect_exit(KILLED, "FAULT_AT=decided:2 qbridge-faulty " OFFER " $COMMIT --batch 2");
    assert_string_not_equal(capture_output("qbridge tx list"), "");
    expect_exit(KILLED, "FAULT_AT=prepared:2 qbridge-faulty " TAKE " $COMMIT --batch 2");
    expect_ok("qbridge " OFFER " $COMMIT");
    expect_ok("qbridge " TAKE " $COMMIT");
    expect_sql("6", "SELECT count(*) FROM dst");
    expect_all_resolved();
    expect_each_once(ITEM_COUNT, false);
}

/* Kills @p job at a random time after its first commit. Returns false if the job finished first. */
static bool kill_at_random(const char *job, uint64_t *seed)
{
    static const int batch_sizes[] = {1, 1, 3, 20};
    expect_ok("rm -f trace");
    const pid_t process = start_shell("FAULT_TRACE=trace exec qbridge-faulty %s $COMMIT --batch %d",
                                      job, batch_sizes[random_below(seed, QB_COUNT(batch_sizes))]);
    /* One job in five is killed during startup instead, which includes recovery from the previous
     * kill. */
    if (random_below(seed, 5) > 0)
        expect_ok("wait-for-decision %d", process);
    qb_sleep(random_below(seed, 40), nullptr);
    kill(process, SIGKILL);
    const int status = wait_for_exit(process);
    if (status != 0 && status != KILLED)
        fail_msg("the job ended with %d: %s", status, capture_output("tail -n 40 jobs.log"));
    return status == KILLED;
}

TEST(nothing_is_lost_or_duplicated_in_random_kills)
{
    enum {
        RANDOM_KILL_ITEM_COUNT = 12000
    };
    const int target_kill_count = is_long_run() ? 200 : 10;
    uint64_t seed = 20270102;
    for (int kill_count = 0; kill_count < target_kill_count;) {
        fill_source(RANDOM_KILL_ITEM_COUNT);
        for (bool has_work = true; has_work && kill_count < target_kill_count;
             kill_count += has_work)
            if ((has_work = kill_at_random(OFFER, &seed)))
                kill_count += kill_at_random(TAKE, &seed);
        expect_ok("qbridge tx recover");
        expect_all_resolved();
        expect_each_once(RANDOM_KILL_ITEM_COUNT, false);
        expect_ok("qbridge " OFFER " $COMMIT && qbridge " TAKE " $COMMIT");
        expect_sql("12000|12000", "SELECT count(*), count(DISTINCT id) FROM dst");
    }
}

int run_crash_tests(void)
{
    const struct CMUnitTest tests[] = {
        SUITE_TEST(an_offer_survives_a_crash_at_every_step),
        SUITE_TEST(a_take_survives_a_crash_at_every_step),
        SUITE_TEST(the_next_job_recovers_by_itself),
    };
    const struct CMUnitTest random_kills[] = {
        SUITE_TEST(nothing_is_lost_or_duplicated_in_random_kills),
    };
    int failure_count = cmocka_run_group_tests_name("crashes", tests, nullptr, nullptr);
    if (suite.is_primary)
        failure_count +=
            cmocka_run_group_tests_name("random kills", random_kills, nullptr, nullptr);
    return failure_count;
}
