/* Settings and states that production servers of PostgreSQL have. */
#include <signal.h>

#include "harness/scenarios.h"

#define SET_STANDBY_NAMES(names)                                                                   \
    "$SQL -c \"ALTER SYSTEM SET synchronous_standby_names = '" names "'\""                         \
    " -c 'SELECT pg_reload_conf(), pg_sleep(0.3)' >/dev/null"
#define REPLICATION_WAIT "SELECT pid FROM pg_stat_activity WHERE wait_event = 'SyncRep'"

static void wait_for_replication_wait(const char *statement_pattern)
{
    wait_until("$SQL <<<\"" REPLICATION_WAIT " AND query LIKE '%s'\" | grep .", statement_pattern);
}

TEST(a_decision_is_kept_until_its_commit_is_replicated)
{
    static const client_kind clients[] = {LIBPQ, ODBC};
    for (size_t i = 0; i < QB_COUNT(clients); i++) {
        use_new_database(POSTGRES, clients[i]);
        run_sql("CREATE TABLE t (id int); ALTER DATABASE %s SET statement_timeout = '1s'",
                get_database_name());
        send_lines("{\"id\":1} {\"id\":2}");
        setenv("FAULT_DO", SET_STANDBY_NAMES("absent"), 1);
        const pid_t job = start_shell(
            "FAULT_AT=decided:1 exec qbridge-faulty take --db \"$DB\" --from q --table t");
        unsetenv("FAULT_DO");
        wait_for_replication_wait("%pg_logical_emit_message%");
        kill(job, SIGKILL);
        assert_int_equal(wait_for_exit(job), KILLED);
        /* The primary no longer has the branch, but recovery must still keep the decision. */
        assert_int_equal(count_prepared_transactions(), 0);
        expect_exit(KILLED, "timeout -s KILL 1 qbridge tx recover");
        expect_output("1", "sqlite3 \"$QBRIDGE_NODE/qbridge.db\" 'SELECT count(*) FROM trace'");
        expect_ok(SET_STANDBY_NAMES("") " && qbridge tx recover");
        expect_all_resolved();
        expect_sql("2", "SELECT count(*) FROM t");
        assert_int_equal(get_queue_depth("q"), 0);
    }
}

TEST(a_marker_decides_only_once_it_is_replicated)
{
    use_new_database(POSTGRES, LIBPQ);
    run_sql("CREATE TABLE t (id int); INSERT INTO t VALUES (1), (2)");
    setenv("FAULT_DO", SET_STANDBY_NAMES("absent"), 1);
    const pid_t job =
        start_shell("FAULT_AT=prepared:1 exec qbridge-faulty offer --db \"$DB\" --to q"
                    " --table t --all --commit marker");
    unsetenv("FAULT_DO");
    wait_for_replication_wait("COMMIT");
    run_sql("SELECT pg_cancel_backend(pid) FROM (" REPLICATION_WAIT ") waiting");
    wait_for_replication_wait("%pg_logical_emit_message%");
    expect_output("", "qbridge peek q");
    expect_ok(SET_STANDBY_NAMES(""));
    assert_int_equal(wait_for_exit(job), 0);
    assert_int_equal(get_queue_depth("q"), 2);
}

TEST(a_follower_waits_while_its_address_is_a_standby)
{
    use_new_database(POSTGRES, LIBPQ);
    run_sql("CREATE TABLE t (id int); INSERT INTO t VALUES (1)");
    const char *data_directory = run_sql("SHOW data_directory");
    expect_ok("%s && touch '%s/standby.signal' && %s", get_server_command("stop"), data_directory,
              get_server_command("start"));
    expect_error(1, "read-only standby", "qbridge offer --db \"$DB\" --to q --table t --all");
    const pid_t job =
        start_shell("exec qbridge offer --db \"$DB\" --to q --table t --all --follow 2>log");
    wait_until("grep 'read-only standby; trying again' log");
    run_sql("SELECT pg_promote()");
    expect_output("{\"id\":1}", "qbridge receive q --wait 30s");
    kill(job, SIGTERM);
    assert_int_equal(wait_for_exit(job), 0);
}

/* transaction_timeout exists from PostgreSQL 17. Older versions use statement_timeout instead. */
TEST(a_batch_shrinks_until_it_fits_the_transaction_timeout)
{
    static const client_kind clients[] = {LIBPQ, ODBC};
    for (size_t i = 0; i < QB_COUNT(clients); i++) {
        use_new_database(POSTGRES, clients[i]);
        run_sql(
            "CREATE TABLE t (id int); CREATE FUNCTION delay() RETURNS trigger LANGUAGE plpgsql AS"
            " $$ BEGIN PERFORM pg_sleep(0.02); RETURN NEW; END $$;"
            "CREATE TRIGGER delay BEFORE INSERT ON t FOR EACH ROW EXECUTE FUNCTION delay();"
            "ALTER DATABASE %s SET %s = '800ms'",
            get_database_name(),
            get_postgres_version() >= 170000 ? "transaction_timeout" : "statement_timeout");
        expect_ok("seq -f '{\"id\":%%g}' 50 | qbridge send q --lines");
        expect_output("moved 50 messages", "qbridge take --db \"$DB\" --from q --table t");
        expect_sql("50|50", "SELECT count(*), count(DISTINCT id) FROM t");
    }
}

TEST(doctor_reports_transactions_that_are_read_only)
{
    use_new_database(POSTGRES, LIBPQ);
    run_sql("CREATE TABLE t (id int); ALTER DATABASE %s SET default_transaction_read_only = on",
            get_database_name());
    expect_exit(1, "qbridge doctor --db \"$DB\" --table t");
    assert_contains(get_last_stdout(), "default_transaction_read_only");
    expect_error(1, "default_transaction_read_only",
                 "qbridge offer --db \"$DB\" --to q --table t --all --dry-run");
}

/* Before PostgreSQL 18 only a CHECK can express NOT NULL as NOT VALID, so the column does not
 * qualify as a key. */
TEST(a_sync_rejects_a_key_whose_not_null_is_not_valid)
{
    use_new_database(POSTGRES, LIBPQ);
    const bool has_named_not_null = get_postgres_version() >= 180000;
    run_sql("CREATE TABLE t (k int UNIQUE); INSERT INTO t VALUES (1), (NULL), (2);"
            "ALTER TABLE t ADD CONSTRAINT present %s NOT VALID",
            has_named_not_null ? "NOT NULL k" : "CHECK (k IS NOT NULL)");
    expect_error(1, has_named_not_null ? "NULL in key column" : "no primary key",
                 "qbridge sync --db \"$DB\" --table t --to q");
    expect_output("moved 3 rows", "qbridge offer --db \"$DB\" --table t --to q --all --batch 1");
}

#define CASE(name) cmocka_unit_test_setup(name, setup_node)

int main(void)
{
    const struct CMUnitTest tests[] = {
        CASE(a_decision_is_kept_until_its_commit_is_replicated),
        CASE(a_marker_decides_only_once_it_is_replicated),
        CASE(a_follower_waits_while_its_address_is_a_standby),
        CASE(a_batch_shrinks_until_it_fits_the_transaction_timeout),
        CASE(doctor_reports_transactions_that_are_read_only),
        CASE(a_sync_rejects_a_key_whose_not_null_is_not_valid),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
