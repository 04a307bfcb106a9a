/* An atomic job whose data is much larger than its memory. The connector suite has the small
 * cases. */
#include <signal.h>

#include "harness/items.h"

static int row_count;

static void expect_counts(int in_table, int in_queue)
{
    expect_ok("$UNSANITIZED tx recover");
    expect_sql(format_string("%d", in_table), "SELECT count(*) FROM src");
    assert_int_equal(get_queue_depth("q"), in_queue);
}

TEST(an_atomic_job_fits_in_64_mib_and_moves_all_or_nothing_wherever_it_is_killed)
{
    row_count = is_long_run() ? 5000000 : 600000;
    create_tables();
    run_sql(
        "ALTER TABLE src ALTER note TYPE text; INSERT INTO src SELECT n, repeat(md5(n::text), 4) "
        "FROM generate_series(1, %d) n",
        row_count);
    for (int signal = SIGKILL; signal <= SIGTERM; signal += SIGTERM - SIGKILL) {
        const pid_t job = start_shell("exec $UNSANITIZED " OFFER " --atomic");
        wait_until("$UNSANITIZED queue show q --json | jq -e '.depth == 0 and .bytes > 8e6'");
        expect_exit(3, "$UNSANITIZED receive q");
        kill(job, signal);
        assert_int_equal(wait_for_exit(job), signal == SIGKILL ? KILLED : 1);
        expect_counts(row_count, 0);
    }
    expect_exit(KILLED, "FAULT_AT=prepared:1 qbridge-faulty " OFFER " --atomic --limit 100000");
    expect_counts(row_count, 0);

    expect_ok("/usr/bin/time -o memory -f %%M $UNSANITIZED " OFFER " --atomic");
    print_message("offering %d rows took %s KiB\n", row_count, capture_output("cat memory"));
    assert_in_range(strtol(get_last_stdout(), nullptr, 10), 1, 64 * 1024);
    expect_counts(0, row_count);
    expect_ok(
        "/usr/bin/time -o memory -f %%M $UNSANITIZED take --from q --db $DB --table src --atomic "
        "--commit marker");
    assert_in_range(strtol(capture_output("cat memory"), nullptr, 10), 1, 64 * 1024);
    expect_counts(row_count, 0);
    expect_all_resolved();
}

TEST(rows_that_exceed_a_batch_or_a_quota_do_not_break_atomicity)
{
    create_tables();
    fill_source(30);
    run_sql("ALTER TABLE src ALTER note TYPE text; UPDATE src SET note = repeat(md5(note), 100000) "
            "WHERE id > 20");
    expect_ok("qbridge queue create small --max-bytes 10M");
    expect_error(1, "is full",
                 "qbridge offer --db $DB --table src --all --to small --atomic --batch 15");
    expect_output("0", "qbridge queue show small --json | jq .bytes");
    expect_ok("qbridge " OFFER " --atomic --batch 15");
    expect_counts(0, 30);
}

#define CASE(name) cmocka_unit_test_setup(name, setup_postgres)

int main(void)
{
    const struct CMUnitTest tests[] = {
        CASE(an_atomic_job_fits_in_64_mib_and_moves_all_or_nothing_wherever_it_is_killed),
        CASE(rows_that_exceed_a_batch_or_a_quota_do_not_break_atomicity),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
