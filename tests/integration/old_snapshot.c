/* While an old snapshot is open, a job that follows a table stays prompt and misses no row. Either
 * it does not scan the rows that it has moved, or it repeats the slow poll only after a write. */
#include <signal.h>

#include "harness/sync.h"

#define SERVER_LOG "current_setting('data_directory') || '/../log'"
#define OFFER "qbridge offer --db \"$DB\" --to q --all --table "

enum {
    MOVED_ROWS = 1200
};

static const char *log_offset; /* The size of the server's log when the test began. */

static void wait_for_message_count(int count)
{
    wait_until("test $($UNSANITIZED peek q | wc -l) = %d", count);
}

static void stop_job(pid_t job)
{
    kill(job, SIGTERM);
    assert_int_equal(wait_for_exit(job), 0);
}

/* A prepared transaction with a transaction id keeps every later version from being removed. */
static void use_table_with_old_snapshot(void)
{
    use_sync_database(POSTGRES, LIBPQ, "id serial PRIMARY KEY, v integer");
    run_sql("BEGIN; SELECT txid_current(); PREPARE TRANSACTION 'old'");
    run_sql("ALTER DATABASE %s SET log_statement = 'all'", get_database_name());
    log_offset = run_sql("SELECT size FROM pg_stat_file(" SERVER_LOG ")");
}

static void insert_rows(void)
{
    run_sql("INSERT INTO t (v) SELECT generate_series(1, %d)", MOVED_ROWS);
}

/* Returns a query for the bound after which the last claim started, if any. */
static const char *format_bound_query(void)
{
    return format_string("SELECT (regexp_match(claims.log, '.* > ([1-9][0-9]*) ORDER BY \\S+ LIMIT "
                         "[0-9]{2}'))[1] FROM"
                         " pg_read_file(" SERVER_LOG ", %s, 10000000) claims (log)",
                         log_offset);
}

static void wait_for_bound(long minimum)
{
    setenv("BOUND_QUERY", format_bound_query(), 1);
    wait_until("test \"$($SQL <<<\"$BOUND_QUERY\")\" -ge %ld", minimum);
}

TEST(a_sync_skips_the_changes_that_it_has_sent_but_no_late_commit)
{
    use_table_with_old_snapshot();
    expect_ok(SYNC "t");
    const pid_t job = start_shell("exec " SYNC "t --follow");
    run_sql("BEGIN; INSERT INTO t (v) VALUES (-1); PREPARE TRANSACTION 'late'");
    insert_rows();
    wait_for_message_count(MOVED_ROWS);
    expect_ok("sleep 0.3"); /* Time for the bound to advance, which it must not. */
    expect_sql("", "%s", format_bound_query());
    run_sql("COMMIT PREPARED 'late'");
    run_sql("UPDATE t SET v = -2 WHERE id = 1");
    wait_for_message_count(MOVED_ROWS + 2);
    expect_output("c1 u1",
                  "$UNSANITIZED peek q | tail -n 2 | jq -r '\"\\(.op)\\(.key.id)\"' | xargs");
    wait_for_bound(MOVED_ROWS);
    run_sql("ROLLBACK PREPARED 'old'");
    stop_job(job);
}

TEST(an_offer_skips_the_rows_that_it_has_moved_but_no_row_with_a_lower_key)
{
    use_table_with_old_snapshot();
    const pid_t job = start_shell("exec " OFFER "t --follow");
    insert_rows();
    wait_for_message_count(MOVED_ROWS);
    wait_for_bound(MOVED_ROWS);
    run_sql("INSERT INTO t VALUES (7, 0)");
    wait_for_message_count(MOVED_ROWS + 1);
    run_sql("ROLLBACK PREPARED 'old'");
    stop_job(job);
}

/* Each poll takes 60 ms, so the job would sleep for 10 s between two. */
static void expect_poll_after_write(server_kind server, client_kind client, const char *condition)
{
    use_sync_database(server, client, "id varchar(9) PRIMARY KEY, v integer");
    run_sql("INSERT INTO t VALUES ('slow', 0)");
    const pid_t job = start_shell(
        "exec qbridge offer --db \"$DB\" --to q --table t --follow --where \"%s\"", condition);
    expect_ok("sleep 1.5");
    run_sql("INSERT INTO t VALUES ('new', 1)");
    expect_output("{\"id\":\"new\",\"v\":1}",
                  "$UNSANITIZED receive q --wait $((7 * TEST_TIMEOUT_SCALE))s");
    stop_job(job);
}

TEST(a_write_ends_the_sleep_after_a_slow_poll_on_postgres)
{
    expect_poll_after_write(POSTGRES, LIBPQ, "v > 0 OR CAST(pg_sleep(0.06) AS text) = 'never'");
}

TEST(a_write_ends_the_sleep_after_a_slow_poll_on_mariadb)
{
    expect_poll_after_write(MARIADB, ODBC, "v > 0 OR SLEEP(0.06)");
}

#define CASE(name) cmocka_unit_test_setup(name, setup_node)

int main(void)
{
    const struct CMUnitTest tests[] = {
        CASE(a_sync_skips_the_changes_that_it_has_sent_but_no_late_commit),
        CASE(an_offer_skips_the_rows_that_it_has_moved_but_no_row_with_a_lower_key),
        CASE(a_write_ends_the_sleep_after_a_slow_poll_on_postgres),
        CASE(a_write_ends_the_sleep_after_a_slow_poll_on_mariadb),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
