/* Capturing each type of column, and installing, upgrading and removing the triggers. */
#include <signal.h>

#include "harness/sync.h"

#define COLUMNS "id integer PRIMARY KEY, v integer"

TEST(a_sync_after_remove_sends_a_truncation)
{
    static const server_kind servers[] = {POSTGRES, MARIADB, SQLITE};
    for (size_t i = 0; i < QB_COUNT(servers); i++) {
        use_sync_database(servers[i], servers[i] == POSTGRES ? LIBPQ : ODBC, COLUMNS);
        run_sql("INSERT INTO t VALUES (1, 1), (2, 2)");
        expect_replica("t", "r1 r2");
        expect_ok(SYNC "t --remove");
        run_sql("DELETE FROM t WHERE id = 1");
        expect_ok(SYNC "t --resnapshot");
        expect_replica("t", "t r2");
        expect_ok(SYNC "t --remove");
        run_sql("UPDATE t SET id = 3");
        expect_replica("t", "t r3");
    }
}

TEST(a_sync_that_has_missed_changes_is_not_removed)
{
    use_sync_database(SQLITE, ODBC, COLUMNS);
    run_sql("INSERT INTO t VALUES (1, 1)");
    expect_replica("t", "r1");
    run_sql("CREATE UNIQUE INDEX unique_v ON t (v); REPLACE INTO t VALUES (2, 1)");
    expect_error(1, "changes may have been missed, so a replica would lack changes",
                 SYNC "t --remove");
    expect_replica("t", "c2 t r2");
    expect_ok(SYNC "t --remove");
}

TEST(a_wide_sqlite_table_accepts_writes_and_keeps_storage_classes)
{
    use_sync_database(SQLITE, ODBC,
                      format_string("id PRIMARY KEY NOT NULL, data blob, flag boolean%s",
                                    capture_output("printf ', c%%d text' {1..600}")));
    expect_replica("t", "");
    expect_ok("$SQL <<<'INSERT INTO t (id) VALUES (1); UPDATE t SET c600 = 1'");
    expect_replica("t", "c1 u1");
    run_sql("REPLACE INTO t (id, data, flag) VALUES (1.0, 5.0, -1)");
    expect_replica("t", nullptr);
    expect_sql("real real -1", "SELECT typeof(id) || ' ' || typeof(data) || ' ' || flag FROM copy");
}

TEST(every_character_that_an_image_escapes_reaches_the_replica)
{
    static const struct {
        server_kind server;
        const char *columns, *text;
    } cases[] = {
        {MARIADB, "id integer PRIMARY KEY, a text, b blob", "x'275c22302c1a5a5d0a2727'"},
        {MARIADB, "id integer PRIMARY KEY, a text, b blob", "x'005c'"},
        {SQLITE, "id integer PRIMARY KEY, a text, b", "CAST(x'275c22302c1a5a5d0a2727' AS text)"}};
    for (size_t i = 0; i < QB_COUNT(cases); i++) {
        use_sync_database(cases[i].server, ODBC, cases[i].columns);
        run_sql("INSERT INTO t VALUES (1, %s, NULL), (2, 'NULL', '')", cases[i].text);
        expect_replica("t", "r1 r2");
        run_sql("INSERT INTO t VALUES (3, NULL, %s); UPDATE t SET b = a WHERE id = 1",
                cases[i].text);
        expect_replica("t", "c3 u1");
        const char *query = "SELECT id, hex(a), hex(b), a IS NULL, b IS NULL FROM";
        expect_sql(run_sql("%s t ORDER BY id", query), "%s copy ORDER BY id", query);
    }
}

TEST(virtual_columns_have_their_values)
{
    static const server_kind servers[] = {POSTGRES, MARIADB, SQLITE};
    for (size_t i = 0; i < QB_COUNT(servers); i++) {
        use_sync_database(servers[i], servers[i] == POSTGRES ? LIBPQ : ODBC,
                          COLUMNS ", total numeric(5, 1)");
        /* PostgreSQL has virtual columns from version 18, on which the long suite runs this
         * test. */
        const bool has_virtual = servers[i] != POSTGRES ||
                                 strtol(run_sql("SHOW server_version_num"), nullptr, 10) >= 180000;
        run_sql(
            "ALTER TABLE t DROP total; ALTER TABLE t ADD total numeric(5, 1) GENERATED ALWAYS AS "
            "(v * 2.5) %s; INSERT INTO t (id, v) VALUES (1, 1)",
            has_virtual ? "VIRTUAL" : "STORED");
        expect_replica("t", "r1");
        run_sql("INSERT INTO t (id, v) VALUES (2, NULL), (3, 3); UPDATE t SET v = 5 WHERE id = 1");
        expect_output("[null,null] [null,7.5] [2.5,12.5]",
                      SYNC "t >&2 && $UNSANITIZED peek q | jq -c '[.before.total, .after.total]' | "
                           "paste -sd ' '");
        expect_replica("t", "c2 c3 u1");
        if (servers[i] != POSTGRES || !has_virtual)
            continue;
        /* A value that overflows fails its readers, and not its writer. */
        run_sql("INSERT INTO t (id, v) VALUES (4, 100000); DELETE FROM t WHERE id > 1");
        expect_replica("t", nullptr);
        run_sql("ALTER TABLE t ALTER total SET EXPRESSION AS (v / 3.0)");
        expect_replica("t", "r1");
    }
}

TEST(a_renamed_enum_label_is_sent_at_any_depth)
{
    static const char *const columns[][2] = {{"state", "'new'"},       {"state[]", "'{new,done}'"},
                                             {"checked", "'new'"},     {"pair", "'(1,new)'"},
                                             {"checked[]", "'{new}'"}, {"states", "'[new,done]'"}};
    use_sync_database(POSTGRES, LIBPQ, "id integer PRIMARY KEY, v text");
    for (size_t i = 0; i < QB_COUNT(columns); i++) {
        run_sql("DROP TABLE t; DROP TYPE IF EXISTS state, pair CASCADE;"
                "CREATE TYPE state AS ENUM ('new', 'done'); CREATE DOMAIN checked AS state;"
                "CREATE TYPE pair AS (n integer, s state); CREATE TYPE states AS RANGE (subtype = "
                "state);"
                "CREATE TABLE t (id integer PRIMARY KEY, v %s); INSERT INTO t VALUES (1, %s)",
                columns[i][0], columns[i][1]);
        expect_ok(SYNC "t && $UNSANITIZED queue purge q");
        run_sql("ALTER TYPE state RENAME VALUE 'new' TO 'open'");
        expect_error(0, "a column's type has changed", SYNC "t");
        assert_string_equal(peek_operations(), "r1");
        assert_contains(capture_output("$UNSANITIZED receive q | jq -c .after.v"), "open");
    }
}

TEST(a_changed_type_sends_the_rows_again_only_if_their_text_may_differ)
{
    use_sync_database(POSTGRES, LIBPQ, "id text PRIMARY KEY, v text, p text");
    run_sql("CREATE TYPE state AS ENUM ('new'); CREATE TYPE name_key AS ENUM ('a', 'b');"
            "CREATE TYPE pair AS (n integer); DROP TABLE t;"
            "CREATE TABLE t (id name_key PRIMARY KEY, v state, p pair); INSERT INTO t VALUES ('a', "
            "'new', '(1)')");
    expect_replica("t", "ra");
    run_sql("ALTER TYPE state ADD VALUE 'late'; INSERT INTO t VALUES ('b', 'late', NULL)");
    expect_replica("t", "cb");
    run_sql("ALTER TYPE state ADD VALUE 'draft'; UPDATE t SET v = 'draft' WHERE id = 'b';"
            "ALTER TYPE state RENAME VALUE 'draft' TO 'final \"1\"'");
    expect_replica("t", "ub ra rb");
    run_sql("ALTER TYPE pair ADD ATTRIBUTE m integer");
    expect_replica("t", "ra rb");

    const pid_t job = start_shell("exec " SYNC "t --follow");
    run_sql("DELETE FROM t WHERE id = 'b'");
    wait_until("$UNSANITIZED peek q | grep '\"op\":\"d\"'");
    run_sql("ALTER TYPE name_key RENAME VALUE 'a' TO 'z'");
    wait_until("$UNSANITIZED peek q | grep '\"op\":\"r\"'");
    kill(job, SIGTERM);
    assert_int_equal(wait_for_exit(job), 0);
    expect_replica("t", "db t rz");
}

TEST(the_log_is_found_under_any_search_path_and_role)
{
    use_sync_database(POSTGRES, LIBPQ, COLUMNS);
    run_sql("CREATE ROLE mover LOGIN; GRANT ALL ON SCHEMA public TO mover; ALTER TABLE t OWNER TO "
            "mover;"
            "INSERT INTO t VALUES (1, 1), (2, 2), (3, 3)");
    expect_ok("DB=${DB/postgres@/mover@}; " SYNC "t");
    run_sql("DELETE FROM t WHERE id = 1; CREATE SCHEMA mover AUTHORIZATION mover; CREATE SCHEMA "
            "postgres");
    expect_output("moved 1 change", "DB=${DB/postgres@/mover@}; " SYNC "t");
    run_sql("DELETE FROM t WHERE id = 2");
    expect_replica("t", "r1 r2 r3 d1 d2");
    run_sql("DELETE FROM t");
    expect_output("moved 1 change",
                  "PGOPTIONS='-c search_path=postgres' " SYNC "public.t --remove");
    expect_sql("0", "SELECT count(*) FROM pg_class WHERE relname ~ '^qbridge_(log|capture)'");

    use_sync_database(MARIADB, ODBC, COLUMNS);
    expect_ok(SYNC "t");
    expect_error(1, format_string("feeds the change log in database `%s`", get_database_name()),
                 "DB=${DB%%/*}/mysql; " SYNC "%s.t", get_database_name());
}

TEST(names_may_contain_dollar_quotes)
{
    static const client_kind clients[] = {LIBPQ, ODBC};
    static const char schema[] = "\"s$name$x$qbridge$'\\\"\"$$\"";
    for (size_t i = 0; i < QB_COUNT(clients); i++) {
        use_sync_database(POSTGRES, clients[i], "id integer PRIMARY KEY, \"$qbridge$\" integer");
        run_sql(
            "CREATE SCHEMA %s; ALTER TABLE t SET SCHEMA %s; ALTER DATABASE %s SET search_path = "
            "%s, public; INSERT INTO %s.t VALUES (1, 1)",
            schema, schema, get_database_name(), schema, schema);
        expect_ok(SYNC "t --commit marker");
        run_sql("INSERT INTO t VALUES (2, 2)");
        expect_replica("t", "r1 c2");
        expect_ok(SYNC "t --remove");
    }
}

/* Starts a session that runs @p statement in a transaction, and commits once "commit" exists. */
static pid_t start_open_transaction(const char *statement)
{
    expect_ok("rm -f commit session");
    const pid_t session = start_shell("run-open-transaction '%s' >session", statement);
    wait_until("test -s session");
    return session;
}

TEST(installing_triggers_behind_an_open_transaction_barely_delays_writers)
{
    /* The writer's lock timeout allows for a loaded machine, and is below the default 5 s. */
    static const struct {
        server_kind server;
        const char *session_id, *set_timeout;
    } cases[] = {{POSTGRES, "pg_backend_pid()", "SET lock_timeout = 1000"},
                 {MARIADB, "CONNECTION_ID()", "SET lock_wait_timeout = 1"}};
    for (size_t i = 0; i < QB_COUNT(cases); i++) {
        use_sync_database(cases[i].server, cases[i].server == POSTGRES ? LIBPQ : ODBC, COLUMNS);
        run_sql("INSERT INTO t VALUES (2, 0)");
        const pid_t blocker = start_open_transaction(
            format_string("INSERT INTO t VALUES (1, 1); SELECT %s", cases[i].session_id));
        const pid_t job = start_shell("exec " SYNC "t 2>sync.log");
        int attempt_count = 0;
        do {
            assert_true(attempt_count++ < scale_timeout(300));
            run_sql("%s; UPDATE t SET v = v + 1 WHERE id = 2", cases[i].set_timeout);
        } while (run_shell("grep -q \"session $(<session)\\b\" sync.log") != 0);
        expect_ok("touch commit");
        assert_int_equal(wait_for_exit(blocker), 0);
        assert_int_equal(wait_for_exit(job), 0);
        expect_replica("t", "r1 r2");
    }
}

TEST(a_column_that_is_only_described_differently_sends_nothing_again)
{
    static const server_kind servers[] = {POSTGRES, MARIADB, SQLITE};
    for (size_t i = 0; i < QB_COUNT(servers); i++) {
        use_sync_database(servers[i], servers[i] == POSTGRES ? LIBPQ : ODBC, COLUMNS);
        run_sql("INSERT INTO t VALUES (1, 1)");
        expect_replica("t", "r1");
        run_sql("UPDATE qbridge_capture SET definition = replace(definition, '\"integer\"', "
                "'\"decimal\"'); INSERT INTO t VALUES (2, 2)");
        expect_replica("t", "c2");
        expect_sql("retired\nlive",
                   "SELECT state FROM qbridge_capture WHERE state <> 'counter' ORDER BY id");
        run_sql("DELETE FROM t WHERE id = 1");
        expect_replica("t", "d1");
    }
}

TEST(an_upgrade_sends_the_rows_again_only_if_the_old_triggers_could_reorder_changes)
{
    use_released_sync();
    run_sql(PLPGSQL_TRIGGER(
        "stamp", "NEW.note := 'stamped'; RETURN NEW;") "CREATE TRIGGER stamp BEFORE INSERT ON item "
                                                       "FOR EACH ROW EXECUTE FUNCTION stamp();"
                                                       "INSERT INTO item (id) VALUES (8)");
    expect_replica("item", "c8");

    use_released_sync();
    run_sql(
        "CREATE FUNCTION clear_notes() RETURNS void LANGUAGE sql AS 'UPDATE item SET note = "
        "NULL';" PLPGSQL_TRIGGER(
            "clear",
            "PERFORM clear_notes(); RETURN NEW;") "CREATE TRIGGER clear BEFORE INSERT ON item FOR "
                                                  "EACH ROW EXECUTE FUNCTION clear();"
                                                  "INSERT INTO item (id, note) VALUES (8, 'a'), "
                                                  "(9, 'b')");
    expect_error(0, "may have changed the table's rows out of order", SYNC "item");
    expect_replica("item", nullptr);
}

#define CASE(name) cmocka_unit_test_setup(name, setup_node)

int main(void)
{
    const struct CMUnitTest tests[] = {
        CASE(a_sync_after_remove_sends_a_truncation),
        CASE(a_sync_that_has_missed_changes_is_not_removed),
        CASE(a_wide_sqlite_table_accepts_writes_and_keeps_storage_classes),
        CASE(every_character_that_an_image_escapes_reaches_the_replica),
        CASE(virtual_columns_have_their_values),
        CASE(a_renamed_enum_label_is_sent_at_any_depth),
        CASE(a_changed_type_sends_the_rows_again_only_if_their_text_may_differ),
        CASE(the_log_is_found_under_any_search_path_and_role),
        CASE(names_may_contain_dollar_quotes),
        CASE(installing_triggers_behind_an_open_transaction_barely_delays_writers),
        CASE(a_column_that_is_only_described_differently_sends_nothing_again),
        CASE(an_upgrade_sends_the_rows_again_only_if_the_old_triggers_could_reorder_changes),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
