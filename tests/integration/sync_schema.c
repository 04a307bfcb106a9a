/* sync --schema, and the changes of a schema that send no row again. */
#include <signal.h>

#include "harness/sync.h"

#define COLUMNS "id integer PRIMARY KEY, v integer"
#define SYNC_SCHEMA "qbridge sync --db \"$DB\" --to q --schema \"$SCHEMA\" "

static const server_kind SERVERS[] = {POSTGRES, MARIADB, SQLITE};

/* Uses a database whose $SCHEMA has the table "t", with one row, and a view. */
static void use_schema(server_kind server)
{
    const bool is_postgresql = server == POSTGRES || server == LOGICAL_POSTGRES;
    use_sync_database(server, is_postgresql ? LIBPQ : ODBC, COLUMNS);
    run_sql("DROP TABLE copy; CREATE VIEW a_view AS SELECT * FROM t; INSERT INTO t VALUES (1, 1)");
    const char *schema = is_postgresql ? "public" : "main";
    setenv("SCHEMA", server == MARIADB ? get_database_name() : schema, 1);
}

static const char *peek_tables(void)
{
    return capture_output("$UNSANITIZED peek q | jq -r .source.table | paste -sd ' '");
}

static void expect_schema_is_followed(server_kind server)
{
    use_schema(server);
    const pid_t job = start_shell("exec " SYNC_SCHEMA "--follow 2>warnings");
    wait_until("$UNSANITIZED peek q | grep '\"table\":\"t\"'");
    run_sql("CREATE TABLE keyless (id integer NOT NULL); INSERT INTO keyless VALUES (1)");
    wait_until("grep 'skipping table \"keyless\"' warnings");
    run_sql("CREATE TABLE later (" COLUMNS "); INSERT INTO later VALUES (1, 1)");
    wait_until("$UNSANITIZED peek q | grep '\"table\":\"later\"'");
    run_sql("CREATE UNIQUE INDEX unique_id ON keyless (id)");
    wait_until("$UNSANITIZED peek q | grep '\"table\":\"keyless\"'");
    kill(job, SIGTERM);
    assert_int_equal(wait_for_exit(job), 0);
    expect_output("1", "grep -c skipping warnings");
}

TEST(a_follower_reports_that_its_log_was_dropped_with_the_schema)
{
    use_schema(POSTGRES);
    const pid_t job = start_shell("exec " SYNC "t --follow 2>log");
    wait_until("$UNSANITIZED peek q | grep .");
    run_sql("BEGIN; DROP SCHEMA public CASCADE; CREATE SCHEMA public; CREATE TABLE t (" COLUMNS
            "); INSERT INTO t VALUES (2, 2); COMMIT");
    assert_int_equal(wait_for_exit(job), 1);
    assert_contains(capture_output("cat log"), "is gone: it or its schema was dropped");
    expect_ok(SYNC "t");
    assert_string_equal(peek_operations(), "r1 t r2");
}

TEST(a_postgresql_schema_is_followed)
{
    expect_schema_is_followed(POSTGRES);
}

TEST(a_mariadb_schema_is_followed)
{
    expect_schema_is_followed(MARIADB);
}

TEST(a_sqlite_schema_is_followed)
{
    expect_schema_is_followed(SQLITE);
}

/* Runs @p ddl once a following sync of "t" is idle, and waits for @p warning. */
static void expect_idle_sync_detects(const char *ddl, const char *warning)
{
    expect_ok(SYNC "t && $UNSANITIZED queue purge q");
    run_sql("UPDATE t SET id = id + 1");
    const pid_t job = start_shell("exec " SYNC "t --follow 2>warnings");
    wait_until("$UNSANITIZED peek q | grep '\"op\":\"u\"'");
    run_sql("%s", ddl);
    wait_until("grep \"%s\" warnings", warning);
    kill(job, SIGTERM);
    assert_int_equal(wait_for_exit(job), 0);
}

TEST(an_idle_sync_detects_ddl_that_fires_no_trigger)
{
    use_schema(MARIADB);
    expect_idle_sync_detects("TRUNCATE t", "may have been missed");
    use_schema(POSTGRES);
    run_sql("CREATE TYPE color AS ENUM ('red'); ALTER TABLE t ADD colors color[]");
    expect_idle_sync_detects("ALTER TYPE color RENAME VALUE 'red' TO 'rose'", "type has changed");
    expect_idle_sync_detects("ALTER TABLE t DISABLE TRIGGER USER", "may have been missed");
}

TEST(only_a_first_setup_is_refused_for_tables_without_a_key)
{
    for (size_t i = 0; i < QB_COUNT(SERVERS); i++) {
        use_schema(SERVERS[i]);
        expect_error(1, "schema \"missing\" does not exist", "SCHEMA=missing; " SYNC_SCHEMA);
        run_sql("CREATE TABLE first (v integer); CREATE TABLE second (v integer)");
        expect_error(1, "2 tables of schema", SYNC_SCHEMA);
        assert_contains(get_last_stderr(), "table \"first\": the table has no primary key");
        assert_contains(get_last_stderr(), "table \"second\": the table has no primary key");
        expect_error(1, "no table feeds", SYNC_SCHEMA "--remove");

        run_sql("DROP TABLE first; DROP TABLE second");
        expect_output("moved 1 change", SYNC_SCHEMA);
        run_sql("CREATE TABLE first (v integer); CREATE TABLE second (" COLUMNS ");"
                "INSERT INTO second VALUES (1, 1); DELETE FROM t");
        expect_error(1, "1 table of schema", SYNC_SCHEMA);
        assert_contains(get_last_stderr(), "skipping table \"first\"");
        assert_string_equal(peek_tables(), "t t second");
    }
}

TEST(a_table_that_is_left_out_is_reported_and_a_schema_is_removed)
{
    for (size_t i = 0; i < QB_COUNT(SERVERS); i++) {
        use_schema(SERVERS[i]);
        run_sql("CREATE TABLE \"it's\" (" COLUMNS "); CREATE TABLE dropped (" COLUMNS ")");
        expect_ok(SYNC_SCHEMA);
        run_sql("DROP TABLE dropped");
        expect_ok(SYNC "t 2>warnings");
        expect_ok("command=$(sed -n 's/.*still feeds queue \"q\"; to send its pending changes and "
                  "stop that, run: //p' warnings); eval \"${command/URL/\\$DB}\"");
        run_sql("INSERT INTO \"it's\" VALUES (1, 1); DELETE FROM t");
        expect_output("moved 1 change", SYNC_SCHEMA "--remove");
        expect_error(1, "no table feeds", SYNC_SCHEMA "--remove");
    }
}

TEST(a_schema_lists_no_partition_and_may_be_empty)
{
    use_schema(POSTGRES);
    run_sql("CREATE SCHEMA shop");
    setenv("SCHEMA", "Shop", 1);
    expect_ok(SYNC_SCHEMA "&& " SYNC_SCHEMA "--remove");
    expect_sql("0", "SELECT count(*) FROM pg_class WHERE relname LIKE 'qbridge_log%%'");
    run_sql("CREATE TABLE shop.whole (" COLUMNS ") PARTITION BY RANGE (id);"
            "CREATE TABLE shop.part PARTITION OF shop.whole DEFAULT; INSERT INTO shop.whole VALUES "
            "(1, 1);"
            "CREATE TABLE shop.owned (v integer); ALTER EXTENSION plpgsql ADD TABLE shop.owned");
    expect_ok(SYNC_SCHEMA "--table t");
    assert_string_equal(peek_tables(), "t whole");
}

TEST(a_new_column_sends_the_rows_again_only_if_it_has_unsent_values)
{
    static const struct {
        server_kind server;
        const char *ddl;
        const char *operations;
    } cases[] = {
        {POSTGRES, "ALTER TABLE t ADD a integer", ""},
        {POSTGRES, "ALTER TABLE t ADD b integer; UPDATE t SET b = 1", "u1 r1"},
        {POSTGRES, "ALTER TABLE t ADD c integer DEFAULT 5; ALTER TABLE t ALTER c DROP DEFAULT",
         "r1"},
        {POSTGRES, "ALTER TABLE t ADD d float DEFAULT random(); ALTER TABLE t ALTER d DROP DEFAULT",
         "r1"},
        {POSTGRES, "ALTER TABLE t ADD e integer; COMMIT; UPDATE t SET e = 1", "u1"},
        {POSTGRES,
         "ALTER TABLE t ADD f integer; COMMIT; UPDATE t SET f = 1; COMMIT; ALTER TABLE t RENAME f "
         "TO g",
         "u1 r1"},
        {POSTGRES, "ALTER TABLE t DROP e", "r1"},
        {POSTGRES, "ALTER TABLE t ADD f integer", ""},
        {POSTGRES, "ALTER TABLE t ADD e integer", "r1"},
        {SQLITE, "ALTER TABLE t ADD a integer", ""},
        {SQLITE, "UPDATE t SET a = 1", "u1"},
        {SQLITE, "ALTER TABLE t ADD b integer DEFAULT 5", "r1"},
        {SQLITE, "ALTER TABLE t ADD c integer; UPDATE t SET c = 1", "u1 r1"},
        {SQLITE, "ALTER TABLE t RENAME c TO d", "r1"},
        {SQLITE, "ALTER TABLE t ADD C integer", "r1"}};
    for (size_t i = 0; i < QB_COUNT(cases); i++) {
        if (i == 0 || cases[i].server != cases[i - 1].server) {
            use_schema(cases[i].server);
            expect_ok(SYNC "t");
        }
        run_sql("BEGIN; %s; COMMIT", cases[i].ddl);
        expect_ok("$UNSANITIZED queue purge q && " SYNC "t");
        assert_string_equal(peek_operations(), cases[i].operations);
    }
}

TEST(a_new_partition_sends_the_rows_again_only_if_it_has_rows)
{
    use_sync_database(POSTGRES, LIBPQ, COLUMNS);
    run_sql("DROP TABLE t; CREATE TABLE t (" COLUMNS ") PARTITION BY LIST (id);"
            "CREATE TABLE one PARTITION OF t FOR VALUES IN (1); INSERT INTO t VALUES (1, 1)");
    expect_replica("t", "r1");
    run_sql("CREATE TABLE two PARTITION OF t FOR VALUES IN (2)");
    expect_replica("t", "");
    run_sql(
        "INSERT INTO t VALUES (2, 2); CREATE TABLE three (" COLUMNS ");"
        "INSERT INTO three VALUES (3, 3); ALTER TABLE t ATTACH PARTITION three FOR VALUES IN (3)");
    expect_replica("t", "c2 r1 r2 r3");
}

TEST(triggers_from_a_schema_dump_log_nothing)
{
    static const char writes[] = "INSERT INTO t VALUES (2, 2); UPDATE t SET v = 3;"
                                 "UPDATE t SET id = 3; DELETE FROM t;";
    static const char *const options[] = {"--where true", "--where 'v > 0'"};
    for (size_t i = 0; i < 2 * QB_COUNT(options); i++) {
        const server_kind server = i < QB_COUNT(options) ? MARIADB : SQLITE;
        use_schema(server);
        expect_ok(SYNC "t %s", options[i % QB_COUNT(options)]);
        const char *log = get_log_name();
        if (server == SQLITE)
            expect_ok("$SQL <<<'.schema --nosys' >dump.sql");
        else
            expect_ok("mariadb-dump --no-defaults --skip-ssl -h 127.0.0.1 -P %d -u root --no-data "
                      "%s >dump.sql",
                      get_server_port(), get_database_name());
        use_new_database(server, ODBC);
        expect_ok("$SQL <dump.sql");
        run_sql(writes);
        expect_sql("0", "SELECT count(*) FROM %s", log);
    }
}

static const char *peek_rows(void)
{
    return capture_output("$UNSANITIZED receive q --all | jq -c .after | paste -sd ' '");
}

static void create_table_with_secret(const char *name)
{
    run_sql("CREATE TABLE %s (" COLUMNS
            ", secret integer); INSERT INTO %s VALUES (1, 1, 7), (2, 20, 7)",
            name, name);
}

static void expect_schema_selection_is_stored(server_kind server)
{
    const char *mode = server == LOGICAL_POSTGRES ? "--capture wal " : "";
    use_schema(server);
    run_sql("DROP VIEW a_view; DROP TABLE t");
    expect_ok(SYNC_SCHEMA "%s--columns id,v --where 'v < 10'", mode);
    create_table_with_secret("first");
    expect_error(0, "of an earlier run still apply", SYNC_SCHEMA "%s", mode);
    assert_string_equal(peek_rows(), "{\"id\":1,\"v\":1}");

    run_sql("CREATE TABLE misfit (id integer PRIMARY KEY, other integer);"
            "INSERT INTO misfit VALUES (3, 7)");
    expect_error(1, "sync this one once with --table", SYNC_SCHEMA);
    expect_ok(SYNC "misfit --columns id --where true");
    create_table_with_secret("second");
    expect_ok(SYNC_SCHEMA);
    assert_string_equal(peek_rows(), "{\"id\":3} {\"id\":1,\"v\":1}");

    expect_ok(SYNC_SCHEMA "--where true && $UNSANITIZED queue purge q");
    create_table_with_secret("third");
    expect_ok(SYNC_SCHEMA);
    assert_string_equal(peek_rows(), "{\"id\":1,\"v\":1} {\"id\":2,\"v\":20}");
    expect_ok(SYNC_SCHEMA "--remove");
    assert_null(try_sql("SELECT 1 FROM qbridge_capture"));
}

TEST(a_postgresql_schema_keeps_its_selection_for_new_tables)
{
    expect_schema_selection_is_stored(POSTGRES);
}

TEST(a_wal_schema_keeps_its_selection_for_new_tables)
{
    expect_schema_selection_is_stored(LOGICAL_POSTGRES);
}

TEST(a_mariadb_schema_keeps_its_selection_for_new_tables)
{
    expect_schema_selection_is_stored(MARIADB);
}

TEST(a_sqlite_schema_keeps_its_selection_for_new_tables)
{
    expect_schema_selection_is_stored(SQLITE);
}

TEST(a_selection_of_one_table_does_not_apply_to_new_tables)
{
    use_schema(POSTGRES);
    expect_ok(SYNC_SCHEMA "&& " SYNC "t --columns id && $UNSANITIZED queue purge q");
    run_sql("CREATE TABLE later (id integer PRIMARY KEY, other integer);"
            "INSERT INTO later VALUES (1, 2)");
    expect_ok(SYNC_SCHEMA);
    assert_string_equal(peek_rows(), "{\"id\":1,\"other\":2}");
}

#define CASE(name) cmocka_unit_test_setup(name, setup_node)

int main(void)
{
    const struct CMUnitTest tests[] = {
        CASE(a_follower_reports_that_its_log_was_dropped_with_the_schema),
        CASE(a_postgresql_schema_is_followed),
        CASE(a_mariadb_schema_is_followed),
        CASE(a_sqlite_schema_is_followed),
        CASE(an_idle_sync_detects_ddl_that_fires_no_trigger),
        CASE(only_a_first_setup_is_refused_for_tables_without_a_key),
        CASE(a_table_that_is_left_out_is_reported_and_a_schema_is_removed),
        CASE(a_schema_lists_no_partition_and_may_be_empty),
        CASE(a_new_column_sends_the_rows_again_only_if_it_has_unsent_values),
        CASE(a_new_partition_sends_the_rows_again_only_if_it_has_rows),
        CASE(triggers_from_a_schema_dump_log_nothing),
        CASE(a_postgresql_schema_keeps_its_selection_for_new_tables),
        CASE(a_wal_schema_keeps_its_selection_for_new_tables),
        CASE(a_mariadb_schema_keeps_its_selection_for_new_tables),
        CASE(a_sqlite_schema_keeps_its_selection_for_new_tables),
        CASE(a_selection_of_one_table_does_not_apply_to_new_tables),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
