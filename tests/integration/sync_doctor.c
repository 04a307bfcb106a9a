/* The checks of "doctor" for syncs. Each test runs the fix that doctor prints. */
#include "harness/peers.h"
#include "harness/sync.h"

#define COLUMNS "id integer PRIMARY KEY, name varchar(20) UNIQUE"
#define DOCTOR "qbridge doctor --db \"$DB\" --json "

/* Asserts that doctor's only finding other than "ok" is of @p check, and saves the fix at the end
 * of its hint in the file "fix". */
static void expect_finding(const char *verdict, const char *check, const char *message_part)
{
    expect_exit(strcmp(verdict, "problem") == 0 ? 1 : 0, DOCTOR ">checks");
    expect_output(format_string("%s %s", verdict, check),
                  "jq 'select(.verdict != \"ok\" and .check != \"durability\")' checks >finding &&"
                  " jq -r '\"\\(.verdict) \\(.check)\"' finding");
    assert_contains(capture_output("jq -r .message finding"), message_part);
    expect_ok("jq -r .hint finding | sed 's/.*run: //' >fix");
}

static void expect_no_finding(void)
{
    expect_output("", DOCTOR "| jq 'select(.verdict != \"ok\" and .check != \"durability\")'");
}

static void expect_no_sync(void)
{
    expect_no_finding();
    expect_exit(3, "qbridge sync --status --db \"$DB\"");
}

static void expect_deleted_queue_is_reported(server_kind server, client_kind client)
{
    use_sync_database(server, client, COLUMNS);
    run_sql("CREATE TABLE \"It's\" (id integer PRIMARY KEY)");
    run_sql("CREATE TABLE \"Dropped one\" (id integer PRIMARY KEY)");
    expect_ok(SYNC "t --table \\\"It\\'s\\\" --table '\"Dropped one\"'");
    expect_no_finding();
    run_sql("DROP TABLE \"Dropped one\"");
    expect_ok("$UNSANITIZED queue delete q");
    expect_finding("problem", "sync", "its queue no longer exists");
    expect_ok("bash fix && $UNSANITIZED queue create q");
    expect_no_sync();
}

TEST(a_sync_whose_queue_was_deleted_is_a_problem)
{
    expect_deleted_queue_is_reported(POSTGRES, LIBPQ);
    expect_deleted_queue_is_reported(MARIADB, ODBC);
    expect_deleted_queue_is_reported(SQLITE, ODBC);
}

TEST(an_old_backlog_of_another_node_is_reported)
{
    use_sync_database(POSTGRES, LIBPQ, COLUMNS);
    expect_ok(ON_PEER "sync --db \"$DB\" --to q --table t");
    run_sql("INSERT INTO t VALUES (1)");
    expect_no_finding();
    run_sql("UPDATE %s SET at_ms = at_ms - 7200000", get_log_name());
    expect_finding("warning", "sync", "nothing is draining them");
    expect_ok("bash fix");
    expect_no_sync();
}

TEST(a_bulk_update_leads_to_a_warning_and_to_advice_on_the_capture_mode)
{
    use_sync_database(POSTGRES, LIBPQ, "id integer PRIMARY KEY");
    expect_ok(SYNC "t");
    expect_output("", DOCTOR "| jq 'select(.check == \"capture\")'");
    /* A session reports its statistics when it ends. */
    expect_ok("$SQL <<<'INSERT INTO t SELECT generate_series(1, 100000)'");
    expect_finding("warning", "sync", "has 100000 waiting changes");
    expect_ok("jq -r 'select(.check == \"capture\") | .message, .hint' checks");
    assert_contains(get_last_stdout(), "about 100000 changes, and --capture wal");
    assert_contains(get_last_stdout(), "wal_level = logical and restart PostgreSQL; then");
}

TEST(a_dropped_definer_is_a_problem)
{
    use_sync_database(MARIADB, ODBC, COLUMNS);
    run_sql("CREATE USER syncer@'127.0.0.1'; GRANT ALL ON *.* TO syncer@'127.0.0.1'");
    expect_ok("qbridge sync --db \"${DB/root@/syncer@}\" --to q --table t");
    expect_no_finding();
    run_sql("DROP USER syncer@'127.0.0.1'");
    assert_null(try_sql("INSERT INTO t VALUES (1, 'a')"));
    expect_finding("problem", "triggers", "`syncer`@`127.0.0.1`");
    expect_ok("$SQL <fix");
    expect_no_finding();
    run_sql("INSERT INTO t VALUES (1, 'a'), (2, 'b'); UPDATE t SET id = 3 WHERE id = 1;"
            "DELETE FROM t WHERE id = 2");
    expect_replica("t", "c1 c2 u3 d2");
}

/* Restores the file "dump.sql" in the current database, and applies doctor's fix. */
static void expect_restored_objects_are_removed(void)
{
    expect_ok("$SQL <dump.sql");
    expect_finding("warning", "orphans", "have no row in qbridge_capture");
    expect_ok("$SQL <fix");
    expect_no_sync();
    run_sql("INSERT INTO t VALUES (1, 'a')");
}

TEST(the_objects_of_a_restored_schema_can_be_removed_on_postgresql)
{
    use_sync_database(POSTGRES, LIBPQ, COLUMNS);
    expect_ok(SYNC "t --table copy --where 'id > 0'");
    expect_ok("\"$(\"$SOURCE/scripts/postgres\" bin)/pg_dump\" --schema-only \"$DB\" >dump.sql");
    use_new_database(POSTGRES, LIBPQ);
    expect_restored_objects_are_removed();
    expect_sql("", "SELECT relname FROM pg_class WHERE relname ~ 'qbridge_log' UNION ALL"
                   " SELECT proname FROM pg_proc WHERE proname ~ 'qbridge_log' UNION ALL"
                   " SELECT tgname FROM pg_trigger WHERE tgname ~ 'qbridge_log'");
}

/* The dump names its database, so it is restored in place. */
TEST(the_objects_of_a_restored_schema_can_be_removed_on_mariadb)
{
    use_sync_database(MARIADB, ODBC, COLUMNS);
    expect_ok(SYNC "t");
    expect_ok("mariadb-dump --no-defaults --skip-ssl -h 127.0.0.1 -P %d -u root -d %s >dump.sql",
              get_server_port(), get_database_name());
    expect_restored_objects_are_removed();
    expect_sql("", "SHOW TRIGGERS; SHOW TABLES LIKE 'qbridge_log%%'");
}

TEST(triggers_restored_without_their_log_fail_no_write_on_mariadb)
{
    use_sync_database(MARIADB, ODBC, COLUMNS);
    expect_ok(SYNC "t && " SYNC "copy --where 'id > 0'");
    expect_ok(
        "mariadb-dump --no-defaults --skip-ssl -h 127.0.0.1 -P %d -u root %s t copy >dump.sql",
        get_server_port(), get_database_name());
    use_new_database(MARIADB, ODBC);
    expect_ok("for table in t copy; do echo \"INSERT INTO $table VALUES (2, 'b');"
              " UPDATE $table SET id = 3; DELETE FROM $table;\"; done >>dump.sql");
    expect_restored_objects_are_removed();
    expect_sql("", "SHOW TRIGGERS");
}

TEST(the_objects_of_a_restored_schema_can_be_removed_on_sqlite)
{
    use_sync_database(SQLITE, ODBC, COLUMNS);
    expect_ok(SYNC "t && $SQL <<<'.schema --nosys' >dump.sql");
    use_new_database(SQLITE, ODBC);
    expect_restored_objects_are_removed();
    expect_sql("", "SELECT name FROM sqlite_master WHERE name LIKE 'qbridge_log%%'");
}

TEST(the_triggers_of_one_unregistered_table_can_be_removed)
{
    use_sync_database(POSTGRES, LIBPQ, COLUMNS);
    run_sql("CREATE TABLE p (id integer PRIMARY KEY) PARTITION BY RANGE (id);"
            "CREATE TABLE p1 PARTITION OF p DEFAULT");
    expect_ok(SYNC "t --table p");
    run_sql("DELETE FROM qbridge_capture WHERE source = 'public.p'");
    expect_finding("warning", "orphans", "have no row in qbridge_capture");
    expect_ok("$SQL <fix");
    expect_no_finding();
    run_sql("INSERT INTO p VALUES (1); INSERT INTO t VALUES (2)");
    expect_replica("t", "c2");
}

static void use_wal_sync(void)
{
    use_sync_database(LOGICAL_POSTGRES, LIBPQ, COLUMNS);
    expect_ok(SYNC "t --capture wal");
}

static void set_server_parameter(const char *assignment)
{
    expect_ok("$SQL <<<\"ALTER SYSTEM SET %s; SELECT pg_reload_conf();\"", assignment);
}

TEST(a_slot_that_retains_much_wal_or_is_lost_is_reported)
{
    use_wal_sync();
    expect_no_finding();
    expect_ok(DOCTOR "| grep 'max_slot_wal_keep_size is -1'");
    set_server_parameter("max_wal_size = '32MB'");
    for (int id = 1; id <= 3; id++)
        run_sql("INSERT INTO t VALUES (%d); SELECT pg_switch_wal()", id);
    expect_finding("warning", "slot", "is inactive, and retains");

    set_server_parameter("max_slot_wal_keep_size = 0");
    wait_until("$SQL <<<'CHECKPOINT; SELECT wal_status FROM pg_replication_slots' | grep lost");
    expect_finding("problem", "slot", "is lost");
    expect_ok("bash fix");
    expect_no_sync();
}

TEST(a_slot_without_its_publication_or_its_sync_is_a_problem)
{
    use_wal_sync();
    run_sql("DROP PUBLICATION %s", get_log_name());
    expect_finding("problem", "slot", "no longer exists");
    run_sql("DROP TABLE qbridge_capture");
    expect_finding("problem", "slot", "no sync has a row for the slot");
    expect_ok("$SQL <fix");
    expect_no_sync();
}

TEST(a_sync_without_its_slot_and_a_publication_without_its_sync_are_reported)
{
    use_wal_sync();
    run_sql("SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots");
    expect_finding("problem", "slot", "has no slot");
    run_sql("DELETE FROM qbridge_capture");
    expect_finding("warning", "orphans", "qbridge_wal_");
    expect_ok("$SQL <fix");
    expect_no_sync();
}

/* pg_receivewal stands in for a standby, since the server cannot tell them apart. */
TEST(a_standby_that_the_slot_does_not_wait_for_is_reported_from_postgresql_17)
{
    use_wal_sync();
    run_sql("SELECT pg_create_physical_replication_slot('standby', true)");
    start_shell("mkdir wal && exec \"$(\"$SOURCE/scripts/postgres\" bin)/pg_receivewal\" -D wal"
                " -S standby -d \"$DB?application_name=standby\"");
    wait_until("$SQL <<<'SELECT slot_name FROM pg_replication_slots WHERE active' | grep standby");
    if (strtol(run_sql("SHOW server_version_num"), nullptr, 10) >= 170000) {
        expect_finding("warning", "failover", "synchronized_standby_slots is empty");
        expect_ok("$SQL <fix");
        wait_until("$SQL <<<'SHOW synchronized_standby_slots' | grep -x standby");
    }
    expect_no_finding();
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(a_sync_whose_queue_was_deleted_is_a_problem, setup_node),
        cmocka_unit_test_setup(an_old_backlog_of_another_node_is_reported, setup_offline_peer),
        cmocka_unit_test_setup(a_bulk_update_leads_to_a_warning_and_to_advice_on_the_capture_mode,
                               setup_node),
        cmocka_unit_test_setup(a_dropped_definer_is_a_problem, setup_node),
        cmocka_unit_test_setup(the_objects_of_a_restored_schema_can_be_removed_on_postgresql,
                               setup_node),
        cmocka_unit_test_setup(the_objects_of_a_restored_schema_can_be_removed_on_mariadb,
                               setup_node),
        cmocka_unit_test_setup(the_objects_of_a_restored_schema_can_be_removed_on_sqlite,
                               setup_node),
        cmocka_unit_test_setup(triggers_restored_without_their_log_fail_no_write_on_mariadb,
                               setup_node),
        cmocka_unit_test_setup(the_triggers_of_one_unregistered_table_can_be_removed, setup_node),
        cmocka_unit_test_setup(a_slot_that_retains_much_wal_or_is_lost_is_reported, setup_node),
        cmocka_unit_test_setup(a_slot_without_its_publication_or_its_sync_is_a_problem, setup_node),
        cmocka_unit_test_setup(
            a_sync_without_its_slot_and_a_publication_without_its_sync_are_reported, setup_node),
        cmocka_unit_test_setup(
            a_standby_that_the_slot_does_not_wait_for_is_reported_from_postgresql_17, setup_node),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
