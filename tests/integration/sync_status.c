/* sync --status, and the figures that a sync job publishes for the metrics and the health check. */
#include "harness/peers.h"
#include "harness/sync.h"

#include <signal.h>

#define COLUMNS "id integer PRIMARY KEY, name varchar(20), secret varchar(20)"
#define STATUS "qbridge sync --status --db \"$DB\" "
#define STATUS_JSON STATUS "--json "
#define PEER_SYNC ON_PEER "sync --db \"$DB\" --to q --table t "
#define MONITOR_CURL                                                                               \
    "curl -sS --noproxy '*' -H \"Authorization: Bearer $(<monitor.token)\" ${API%%/*}"

static void expect_trigger_status(server_kind server, client_kind client)
{
    use_sync_database(server, client, COLUMNS);
    expect_error(3, "no sync was found", STATUS);
    run_sql("INSERT INTO t VALUES (1, 'a', 'x'), (2, 'b', 'y')");
    expect_ok(SYNC "t --columns id,name");
    expect_output("[true,\"q\",\"triggers\",0,0,null,\"live\",\"id,name\"]",
                  STATUS_JSON "| jq -c '[.this_node, .queue, .capture, .lag_ms, .backlog, "
                              ".retained_wal_bytes, .tables[].state, .tables[].columns]'");
    run_sql("UPDATE t SET name = 'c'; DELETE FROM t WHERE id = 1");
    run_sql("UPDATE %s SET at_ms = at_ms - 7200000 WHERE op = 'u'", get_log_name());
    expect_output("[3,false,120]", STATUS_JSON
                  "| jq -c '[.backlog, .backlog_estimated, (.lag_ms / 60000 | floor)]'");
    expect_ok(STATUS);
    assert_contains(get_last_stdout(), "(this node)");
    assert_contains(get_last_stdout(), " 3 changes\n");
    assert_contains(get_last_stdout(), ": live; columns id,name");
    assert_int_equal(get_queue_depth("q"), 2);
}

TEST(status_shows_the_backlog_and_the_lag_on_postgresql)
{
    expect_trigger_status(POSTGRES, LIBPQ);
}

TEST(status_shows_the_backlog_and_the_lag_on_mariadb)
{
    expect_trigger_status(MARIADB, ODBC);
}

TEST(status_shows_the_backlog_and_the_lag_on_sqlite)
{
    expect_trigger_status(SQLITE, ODBC);
}

TEST(status_works_through_odbc_and_a_pooler_on_postgresql)
{
    expect_trigger_status(POSTGRES, ODBC);
    expect_trigger_status(POSTGRES, POOLED_LIBPQ);
}

TEST(status_lists_every_node_and_schema_and_can_be_filtered)
{
    use_sync_database(POSTGRES, LIBPQ, COLUMNS);
    run_sql("CREATE SCHEMA \"Other\"; CREATE TABLE \"Other\".u (id integer PRIMARY KEY)");
    expect_ok(SYNC "t --table copy --where 'id > 5'");
    expect_ok("PGOPTIONS='-c search_path=\"Other\"' " ON_PEER "sync --db \"$DB\" --to q --table u");
    expect_output("false \"Other\".u null\ntrue public.t (id > 5)\ntrue public.copy (id > 5)",
                  STATUS_JSON
                  "| jq -r '\"\\(.this_node) \\(.tables[] | \"\\(.name) \\(.where)\")\"'");
    expect_output("public.copy", STATUS_JSON "--to Q --table copy | jq -r .tables[].name");
    expect_exit(3, STATUS "--to r");
    expect_output("false\nfalse",
                  "QBRIDGE_NODE=absent " STATUS_JSON "| jq .this_node; test ! -e absent");
    expect_error(2, "--status and --remove cannot be used together", STATUS "--remove");
    expect_error(2, "sync needs --to", "qbridge sync --db \"$DB\" --table t");
}

TEST(status_shows_an_unfinished_copy)
{
    use_sync_database(POSTGRES, LIBPQ, "id integer PRIMARY KEY");
    run_sql("INSERT INTO t VALUES (1), (2)");
    expect_ok(SYNC "t");
    run_sql("UPDATE qbridge_capture SET state = 'reading'");
    expect_output("copying", STATUS_JSON "| jq -r .tables[].state");
}

TEST(a_large_backlog_is_estimated)
{
    use_sync_database(POSTGRES, LIBPQ, "id integer PRIMARY KEY");
    expect_ok(SYNC "t");
    /* The numbers are dense at first and then sparse, as after one bulk statement and many small
     * transactions. */
    run_sql("INSERT INTO %s (seq, capture, op, at_ms) OVERRIDING SYSTEM VALUE"
            " SELECT CASE WHEN n < 110000 THEN n ELSE n * 100 END, 1, 'c', 0"
            " FROM generate_series(1, 200000) n",
            get_log_name());
    expect_output("true",
                  STATUS_JSON "| jq '.backlog_estimated and (.backlog - 200000 | fabs) < 20000'");
}

TEST(status_runs_no_code_of_the_role_that_owns_a_log)
{
    use_sync_database(POSTGRES, LIBPQ, COLUMNS);
    run_sql("CREATE ROLE tenant LOGIN; GRANT CREATE ON SCHEMA public TO tenant;"
            "ALTER TABLE t OWNER TO tenant");
    expect_ok("qbridge sync --db \"${DB/postgres@/tenant@}\" --to q --table t");
    run_sql("INSERT INTO t VALUES (1)");
    expect_output("1", STATUS_JSON "| jq .backlog");
    run_sql(
        "SET ROLE tenant; CREATE FUNCTION fail() RETURNS bigint IMMUTABLE LANGUAGE plpgsql AS"
        " 'BEGIN IF current_user <> ''tenant'' THEN RAISE ''function ran''; END IF; RETURN 1; END';"
        "CREATE INDEX ON %s ((seq + fail()))",
        get_log_name());
    expect_error(1, "has code that would run with the rights of role postgres", STATUS);
    assert_contains(get_last_stdout(), " unknown\n");

    run_sql("UPDATE qbridge_capture SET log = 'qbridge_log_0 OR true' WHERE state = 'live'");
    expect_exit(3, STATUS);
}

TEST(status_shows_both_distances_of_a_slot)
{
    use_sync_database(LOGICAL_POSTGRES, LIBPQ, COLUMNS);
    run_sql("INSERT INTO t VALUES (1)");
    expect_ok(SYNC "t --capture wal");
    run_sql("INSERT INTO t SELECT generate_series(2, 1001)");
    expect_output("[\"wal\",\"reserved\",false,null,null,\"live\",true,true,true]", STATUS_JSON
                  "| jq -c '[.capture, .wal_status, .slot_active, .backlog, "
                  ".safe_wal_bytes, .tables[].state, .backlog_bytes > 100000, "
                  ".retained_wal_bytes >= .backlog_bytes, .lag_ms > 0 and .lag_ms < 600000]'");
    expect_output("[false,null,\"unknown\",true]",
                  STATUS_JSON "--node east | jq -c '[.this_node, .lag_ms, .tables[].state, "
                              ".backlog_bytes > 100000]'");
    expect_ok(SYNC "t");
    expect_output("true", STATUS_JSON "| jq '.backlog_bytes < 100000'");
    run_sql("SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots");
    expect_output("[\"missing\",null,0]",
                  STATUS_JSON "| jq -c '[.wal_status, .backlog_bytes, .retained_wal_bytes]'");
}

/* Asserts that status and doctor report "t" with @p problem and @p hint. */
static void expect_broken_table(const char *problem, const char *hint)
{
    expect_output("broken", STATUS_JSON "| jq -r .tables[].state");
    expect_ok(STATUS);
    assert_contains(get_last_stdout(), problem);
    assert_contains(get_last_stdout(), hint);
    expect_exit(1, "qbridge doctor --db \"$DB\"");
    assert_contains(get_last_stdout(), problem);
    assert_contains(get_last_stdout(), hint);
}

static void expect_live_table(void)
{
    expect_output("live null", STATUS_JSON "| jq -r '.tables[] | \"\\(.state) \\(.problem)\"'");
}

static void expect_selection_is_checked(server_kind server, client_kind client)
{
    use_sync_database(server, client, COLUMNS);
    expect_ok(SYNC "t --where \"name <> ''\" %s",
              server == LOGICAL_POSTGRES ? "--capture wal" : "");
    expect_live_table();
    run_sql(server == SQLITE ? "ALTER TABLE t RENAME name TO former" : "ALTER TABLE t DROP name");
    expect_broken_table("column \"name\" in --where no longer exists", "with a new --where");
    run_sql("ALTER TABLE t RENAME COLUMN secret TO name");
    expect_broken_table("may now denote another column", "--resnapshot and --where");
    expect_ok(SYNC "t --where \"name <> ''\" --resnapshot");
    expect_live_table();
}

TEST(a_dropped_condition_column_is_reported_on_postgresql)
{
    expect_selection_is_checked(POSTGRES, ODBC);
    expect_selection_is_checked(LOGICAL_POSTGRES, LIBPQ);
}

TEST(a_dropped_condition_column_is_reported_on_mariadb_and_sqlite)
{
    expect_selection_is_checked(MARIADB, ODBC);
    expect_selection_is_checked(SQLITE, ODBC);
}

/* Runs the DDL that @p query selects. */
static void expect_triggers_are_checked(const char *query)
{
    run_sql("%s", run_sql("%s", query));
    expect_broken_table("its triggers are disabled or dropped", "run the sync");
    expect_ok(SYNC "t");
    expect_live_table();
}

TEST(disabled_or_dropped_triggers_are_reported_on_postgresql)
{
    use_sync_database(POSTGRES, LIBPQ, COLUMNS);
    expect_ok(SYNC "t");
    expect_triggers_are_checked("SELECT 'ALTER TABLE t DISABLE TRIGGER USER'");
    expect_triggers_are_checked(
        "SELECT format('DROP TRIGGER %I ON t', min(tgname)) FROM pg_trigger");
}

static void expect_missing_table_is_reported(server_kind server, client_kind client)
{
    use_sync_database(server, client, COLUMNS);
    expect_ok(SYNC "t %s", server == LOGICAL_POSTGRES ? "--capture wal" : "");
    run_sql("ALTER TABLE t RENAME TO renamed");
    expect_broken_table("the table was dropped or renamed", "--remove");
    expect_ok(SYNC "renamed");
    expect_ok(SYNC "\"$(" STATUS_JSON "| jq -r '.tables[] | select(.problem).name')\" --remove");
    expect_live_table();
    run_sql("DROP TABLE renamed");
    expect_output("broken", STATUS_JSON "| jq -r .tables[].state");
}

TEST(a_missing_table_is_reported_on_postgresql)
{
    expect_missing_table_is_reported(POSTGRES, LIBPQ);
    expect_missing_table_is_reported(LOGICAL_POSTGRES, LIBPQ);
}

TEST(a_missing_table_is_reported_on_mariadb_and_sqlite)
{
    expect_missing_table_is_reported(MARIADB, ODBC);
    expect_missing_table_is_reported(SQLITE, ODBC);
}

static void expect_condition_is_checked(server_kind server, client_kind client)
{
    static const char *const cases[][2] = {
        {"ALTER TYPE state RENAME VALUE 'open' TO 'active'", "enum"},
        {"ALTER TYPE state RENAME TO phase", "public.state"},
        {"ALTER FUNCTION is_valid RENAME TO is_ok", "public.is_valid"},
        {"ALTER TABLE t ALTER s TYPE text", "operator does not exist"}};
    static const char *const conditions[] = {
        "s = 'open' AND is_valid(id)", "s = 'active' AND is_valid(id)",
        "s = 'active' AND is_valid(id)", "s = 'active' AND is_ok(id)"};
    use_sync_database(server, client, "id integer PRIMARY KEY");
    run_sql("CREATE TYPE state AS ENUM ('open'); ALTER TABLE t ADD s state;"
            "CREATE FUNCTION is_valid(integer) RETURNS boolean IMMUTABLE RETURN true");
    for (size_t i = 0; i < QB_COUNT(cases); i++) {
        expect_ok("$UNSANITIZED sync --db \"$DB\" --to q --table t --where \"%s\" %s",
                  conditions[i], server == LOGICAL_POSTGRES ? "--capture wal" : "");
        expect_live_table();
        run_sql("%s", cases[i][0]);
        assert_contains(capture_output(STATUS_JSON "| jq -r .tables[].problem"), cases[i][1]);
    }
    expect_broken_table("the stored --where can no longer be used", "with a new --where");
    expect_ok(SYNC "t --where true");
    expect_live_table();
}

TEST(an_unusable_condition_is_reported)
{
    expect_condition_is_checked(POSTGRES, ODBC);
}

TEST(an_unusable_condition_of_a_wal_sync_is_reported)
{
    expect_condition_is_checked(LOGICAL_POSTGRES, LIBPQ);
}

TEST(checking_a_condition_calls_no_function)
{
    use_sync_database(POSTGRES, LIBPQ, COLUMNS);
    run_sql("CREATE FUNCTION is_valid(integer) RETURNS boolean IMMUTABLE RETURN true;"
            "CREATE DOMAIN code AS integer CHECK (is_valid(VALUE))");
    expect_ok(SYNC "t --where \"is_valid(1) AND id = ANY ('{1}'::code[]) AND id > -1.5e3"
                   " AND name !~ 'it''s \\\\\\\\d\\$' AND name <> '?'\"");
    run_sql("CREATE OR REPLACE FUNCTION is_valid(integer) RETURNS boolean IMMUTABLE"
            " LANGUAGE plpgsql AS 'BEGIN RAISE ''function ran''; END'");
    expect_live_table();
}

TEST(dropped_triggers_are_reported_on_mariadb_and_sqlite)
{
    use_sync_database(SQLITE, ODBC, COLUMNS);
    expect_ok(SYNC "t");
    expect_triggers_are_checked(
        "SELECT 'DROP TRIGGER ' || name FROM sqlite_schema WHERE name GLOB 'qbridge_log_*_u'");
    use_sync_database(MARIADB, ODBC, COLUMNS);
    expect_ok(SYNC "t");
    expect_triggers_are_checked("SELECT CONCAT('DROP TRIGGER ', MIN(TRIGGER_NAME)) FROM"
                                " information_schema.TRIGGERS WHERE TRIGGER_SCHEMA = DATABASE()");
    /* The catalog hides the triggers from this user. */
    run_sql("CREATE USER reader@'127.0.0.1'; GRANT SELECT ON %s.* TO reader@'127.0.0.1'",
            get_database_name());
    expect_output(
        "live", "qbridge sync --status --json --db \"${DB/root/reader}\" | jq -r .tables[].state");
}

static void start_monitored_server(void)
{
    expect_ok(RELEASE_ON_PEER "token create prometheus --allow monitor >monitor.token");
    start_peer_server();
}

TEST(a_sync_that_is_blocked_by_a_full_queue_publishes_its_backlog)
{
    use_sync_database(POSTGRES, LIBPQ, COLUMNS);
    start_monitored_server();
    setenv("DB", capture_output("echo \"${DB/postgres@/postgres:hunter2@}\""), 1);
    expect_ok(PEER_SYNC);
    expect_output("[\"q\",\"triggers\",0,0]", MONITOR_CURL
                  "/healthz -f | jq -c '.syncs[] | [.queue, .capture, .lag_ms, .backlog]'");

    expect_ok(RELEASE_ON_PEER "queue set q --max-bytes 1K && printf %%900s x | " RELEASE_ON_PEER
                              "send q");
    run_sql("INSERT INTO t VALUES (1), (2), (3); UPDATE %s SET at_ms = at_ms - 600000",
            get_log_name());
    const pid_t job = start_shell("exec " PEER_SYNC "--follow 2>job.log");
    wait_until(MONITOR_CURL
               "/metrics >metrics && grep '^qbridge_sync_backlog_changes{.*} 3$' metrics");
    expect_ok("grep -E '^qbridge_sync_lag_seconds[{]queue=\"q\",database=\"postgresql:.*[}] "
              "6[0-9]{2}[.]' metrics");
    expect_ok("promtool check metrics <metrics && ! grep -r hunter2 east metrics");
    expect_ok(MONITOR_CURL "/healthz?max-lag=1h -f");
    expect_ok(MONITOR_CURL "/healthz?max-lag=5m | jq -r .problems[]");
    assert_contains(get_last_stdout(), "the sync to q has a lag of 6");
    kill(job, SIGTERM);
    assert_int_equal(wait_for_exit(job), 0);

    expect_ok("sqlite3 -cmd '.timeout 5000' east/qbridge.db"
              " 'UPDATE sync_report SET measured_at = measured_at - 7200000'");
    expect_ok(MONITOR_CURL "/healthz?max-lag=1h | jq -r .problems[]");
    assert_contains(get_last_stdout(), "the sync to q was last measured 72");

    expect_ok(PEER_SYNC "--remove --allow-loss");
    expect_output("[]", MONITOR_CURL "/healthz?max-lag=1h -f | jq -c .syncs");
}

TEST(a_token_sees_only_the_syncs_of_its_queues_and_no_address)
{
    use_sync_database(SQLITE, ODBC, COLUMNS);
    expect_ok(RELEASE_ON_PEER "queue create r && " RELEASE_ON_PEER
                              "token create limited --allow monitor --queue r >monitor.token");
    start_peer_server();
    expect_ok(PEER_SYNC "&& " ON_PEER "sync --db \"$DB\" --to r --table t");
    /* Two databases that feed one queue have a report each. */
    use_sync_database(SQLITE, ODBC, COLUMNS);
    expect_ok(ON_PEER "sync --db \"$DB\" --to r --table t");
    expect_output("[[\"r\",null],[\"r\",null]]",
                  MONITOR_CURL "/healthz -f | jq -c '[.syncs[] | [.queue, .database]]'");
}

TEST(a_wal_sync_publishes_its_retained_wal_and_a_lost_slot)
{
    use_sync_database(LOGICAL_POSTGRES, LIBPQ, COLUMNS);
    start_monitored_server();
    expect_ok(PEER_SYNC "--capture wal");
    expect_output("[\"wal\",true,true,null]", MONITOR_CURL
                  "/healthz -f | jq -c '.syncs[] | [.capture, .lag_ms >= 0 and .lag_ms "
                  "< 600000, .retained_wal_bytes >= 0, .backlog]'");
    expect_ok(MONITOR_CURL "/metrics | grep '^qbridge_sync_slot_lost{.*} 0$'");
    run_sql("SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots");
    expect_exit(1, PEER_SYNC "--table absent");
    expect_output("the sync to q has lost its replication slot",
                  MONITOR_CURL "/healthz | jq -r .problems[]");
    expect_ok(PEER_SYNC "&& " MONITOR_CURL "/healthz -f");
}

TEST(health_reports_a_broken_table)
{
    static const char problem[] =
        "the sync to q has a broken table; qbridge sync --status gives the fix";
    use_sync_database(POSTGRES, LIBPQ, COLUMNS);
    start_monitored_server();
    expect_ok(PEER_SYNC "--where \"name <> ''\"");
    run_sql("ALTER TABLE t DROP name");
    expect_exit(1, PEER_SYNC);
    expect_output(problem, MONITOR_CURL "/healthz | jq -r .problems[]");
    expect_ok(PEER_SYNC "--where true && " MONITOR_CURL "/healthz -f");
    /* This job fails before it can repair the triggers. */
    run_sql("ALTER TABLE t DISABLE TRIGGER USER");
    expect_exit(1, PEER_SYNC "--table absent");
    expect_output(problem, MONITOR_CURL "/healthz | jq -r .problems[]");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(status_shows_the_backlog_and_the_lag_on_postgresql, setup_node),
        cmocka_unit_test_setup(status_shows_the_backlog_and_the_lag_on_mariadb, setup_node),
        cmocka_unit_test_setup(status_shows_the_backlog_and_the_lag_on_sqlite, setup_node),
        cmocka_unit_test_setup(status_works_through_odbc_and_a_pooler_on_postgresql, setup_node),
        cmocka_unit_test_setup(status_lists_every_node_and_schema_and_can_be_filtered,
                               setup_offline_peer),
        cmocka_unit_test_setup(status_shows_an_unfinished_copy, setup_node),
        cmocka_unit_test_setup(a_large_backlog_is_estimated, setup_node),
        cmocka_unit_test_setup(status_runs_no_code_of_the_role_that_owns_a_log, setup_node),
        cmocka_unit_test_setup(status_shows_both_distances_of_a_slot, setup_offline_peer),
        cmocka_unit_test_setup(a_dropped_condition_column_is_reported_on_postgresql, setup_node),
        cmocka_unit_test_setup(a_dropped_condition_column_is_reported_on_mariadb_and_sqlite,
                               setup_node),
        cmocka_unit_test_setup(disabled_or_dropped_triggers_are_reported_on_postgresql, setup_node),
        cmocka_unit_test_setup(dropped_triggers_are_reported_on_mariadb_and_sqlite, setup_node),
        cmocka_unit_test_setup(a_missing_table_is_reported_on_postgresql, setup_node),
        cmocka_unit_test_setup(a_missing_table_is_reported_on_mariadb_and_sqlite, setup_node),
        cmocka_unit_test_setup(an_unusable_condition_is_reported, setup_node),
        cmocka_unit_test_setup(an_unusable_condition_of_a_wal_sync_is_reported, setup_node),
        cmocka_unit_test_setup(checking_a_condition_calls_no_function, setup_node),
        cmocka_unit_test_setup(health_reports_a_broken_table, setup_offline_peer),
        cmocka_unit_test_setup(a_sync_that_is_blocked_by_a_full_queue_publishes_its_backlog,
                               setup_offline_peer),
        cmocka_unit_test_setup(a_token_sees_only_the_syncs_of_its_queues_and_no_address,
                               setup_offline_peer),
        cmocka_unit_test_setup(a_wal_sync_publishes_its_retained_wal_and_a_lost_slot,
                               setup_offline_peer),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
