/* Eight writers run from before the first copy, while the sync is killed and its server fails. */
#include <signal.h>

#include "base/wait.h"
#include "harness/wal.h"

enum {
    WRITER_COUNT = 8,
    ROW_COUNT = 30000
};

static pid_t writers[WRITER_COUNT];
static uint64_t seed = 7;

static void start_writers(void)
{
    run_sql("CREATE TABLE t (id integer PRIMARY KEY, v integer, note varchar(20));"
            "CREATE TABLE copy (LIKE t INCLUDING ALL);"
            "INSERT INTO t SELECT n, 0 FROM generate_series(0, %d) n",
            ROW_COUNT - 1);
    for (int i = 0; i < WRITER_COUNT; i++)
        writers[i] = start_shell(
            "exec \"$SOURCE/tests/harness/writer\" %d BEGIN 'SELECT pg_sleep(random() / 100)'", i);
}

/* Small batches make the copy last for many kills. */
static void run_and_kill(const char *mode, const char *server_command)
{
    const pid_t job = start_shell(
        "exec qbridge sync --capture %s --db \"$DB\" --table t --to q --follow --batch 50", mode);
    qb_sleep(100 + random_below(&seed, 500), nullptr);
    if (server_command)
        expect_ok("%s", server_command);
    qb_sleep(server_command ? random_below(&seed, 1000) : 0, nullptr);
    kill(job, SIGKILL);
    if (wait_for_exit(job) != KILLED)
        fail_msg("%s", capture_output("tail jobs.log"));
}

static void expect_history(const char *truncation_count)
{
    expect_ok("$UNSANITIZED sync --db \"$DB\" --table t --to q && sleep 0.5 && touch stop");
    for (int i = 0; i < WRITER_COUNT; i++)
        assert_int_equal(wait_for_exit(writers[i]), 0);
    expect_ok(SYNC "t");
    expect_output("0 true", "check-history q");
    expect_output(truncation_count,
                  "$UNSANITIZED peek q >changes && { grep -c '^{\"op\":\"t\"' changes || true; }");
    expect_ok("$UNSANITIZED take --apply --db \"$DB\" --from q --table copy");
    expect_sql("0",
               "SELECT count(*) FROM ((TABLE t EXCEPT TABLE copy) UNION ALL (TABLE copy EXCEPT "
               "TABLE t)) difference");
}

/* Before PostgreSQL 17 a standby has no logical slot, so the failover causes one truncation. */
TEST(every_change_arrives_once_through_kills_crashes_and_a_failover)
{
    const int kill_count = is_long_run() ? 200 : 10;
    const bool has_failover_slots = get_postgres_version() >= 170000;
    const char *crash =
        format_string("%s && %s", get_server_command("crash"), get_server_command("start"));
    start_writers();
    for (int i = 1; i <= kill_count; i++)
        run_and_kill("wal", i % 10 == 0 ? crash : nullptr);
    expect_ok("%s", get_standby_command("create"));
    if (has_failover_slots)
        expect_ok("$SQL -c \"ALTER SYSTEM SET synchronized_standby_slots = 'standby'\""
                  " -c 'SELECT pg_reload_conf()'");
    /* On a slow machine every run may have been killed before it had set up the sync. */
    wait_until("$UNSANITIZED sync --capture wal --db \"$DB\" --table t --to q && %s",
               get_standby_command("sync"));
    run_and_kill("wal", get_standby_command("promote"));
    expect_history(has_failover_slots ? "0" : "1");
}

TEST(every_change_arrives_once_while_the_mode_changes_and_is_killed)
{
    const int round_count = is_long_run() ? 40 : 3;
    start_writers();
    expect_ok("$UNSANITIZED sync --db \"$DB\" --table t --to q");
    for (int round = 0; round < round_count; round++) {
        const char *mode = round % 2 == 0 ? "wal" : "triggers";
        run_and_kill(mode, nullptr);
        if (round % 3 != 2)
            expect_ok("qbridge sync --capture %s --db \"$DB\" --table t --to q", mode);
    }
    expect_history("0");
    expect_all_resolved();
}

TEST(a_conversion_that_stops_while_it_drops_the_change_log_causes_no_truncation)
{
    run_sql("CREATE TABLE t (id integer PRIMARY KEY); INSERT INTO t VALUES (1)");
    expect_ok(SYNC "t");
    run_sql("CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS"
            " $$BEGIN RAISE 'injected failure'; END$$;"
            "CREATE TRIGGER refuse BEFORE DELETE ON qbridge_capture FOR EACH ROW"
            " WHEN (old.state = 'removed') EXECUTE FUNCTION refuse()");
    expect_error(1, "injected failure", WAL_SYNC "t");
    run_sql("DROP FUNCTION refuse CASCADE; INSERT INTO t VALUES (2)");
    expect_ok(WAL_SYNC "t");
    assert_string_equal(peek_operations(), "r1 c2");
}

#define CASE(name) cmocka_unit_test_setup(name, setup_logical_postgres)

int main(void)
{
    const struct CMUnitTest tests[] = {
        CASE(every_change_arrives_once_through_kills_crashes_and_a_failover),
        CASE(every_change_arrives_once_while_the_mode_changes_and_is_killed),
        CASE(a_conversion_that_stops_while_it_drops_the_change_log_causes_no_truncation),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
