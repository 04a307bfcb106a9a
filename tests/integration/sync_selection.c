/* sync --where and --columns. */
#include "harness/sync.h"

#define COLUMNS "id integer PRIMARY KEY, v integer"

static const server_kind SERVERS[] = {POSTGRES, MARIADB, SQLITE};

static void use_database(server_kind server, const char *columns)
{
    use_sync_database(server, server == POSTGRES ? LIBPQ : ODBC, columns);
}

/* Syncs "t" with @p condition, and asserts that "copy" then has the rows that a query selects. */
static void expect_selected_rows(const char *condition, const char *operations)
{
    setenv("CONDITION", condition, 1);
    expect_ok(SYNC "t --where \"$CONDITION\"");
    if (operations)
        assert_string_equal(peek_operations(), operations);
    expect_ok("$UNSANITIZED take --apply --db \"$DB\" --from q --table copy");
    expect_sql(run_sql("SELECT id FROM t WHERE %s ORDER BY id", condition),
               "SELECT id FROM copy ORDER BY id");
}

TEST(a_row_that_crosses_the_condition_is_an_insert_or_a_delete)
{
    for (size_t i = 1; i < QB_COUNT(SERVERS); i++) {
        use_database(SERVERS[i], COLUMNS);
        run_sql("INSERT INTO t VALUES (1, 1), (2, 777)");
        expect_selected_rows("t.v < 10 /* comment */", "r1");
        run_sql("INSERT INTO t VALUES (3, 777), (4, NULL), (5, 5); UPDATE t SET v = 2 WHERE id = 2;"
                "UPDATE t SET v = 777 WHERE id = 1; UPDATE t SET id = 6 WHERE id = 5;"
                "UPDATE t SET v = 777 WHERE id = 4; DELETE FROM t WHERE id IN (2, 3);"
                "REPLACE INTO t VALUES (6, 777)");
        expect_ok(SYNC "t");
        expect_exit(1, "$UNSANITIZED peek q | grep '\"v\":777'");
        expect_selected_rows("v < 10 ", "c5 c2 d1 u6 d2 d6");
    }
}

TEST(a_selection_stays_until_an_option_replaces_it)
{
    for (size_t i = 0; i < QB_COUNT(SERVERS); i++) {
        use_database(SERVERS[i], COLUMNS ", secret varchar(9)");
        run_sql("INSERT INTO t VALUES (1, 1, 'hidden'), (2, 20, 'hidden')");
        expect_ok(SYNC "t --columns v,id --where 'v < 10'");
        run_sql("UPDATE t SET v = v + 1");
        expect_error(0, "--columns and --where of an earlier run still apply", SYNC "t");
        expect_output("moved 0 changes", SYNC "t --columns id,v --where 'v < 10'");
        assert_string_equal(peek_operations(), "r1 u1");
        expect_exit(1, "$UNSANITIZED receive q --all | grep hidden");
        expect_error(0, "has changed, so a truncation is sent",
                     SYNC "t --columns '*' --where true");
        assert_string_equal(peek_operations(), "t r1 r2");
        expect_output("2", "$UNSANITIZED peek q | grep -c hidden");
    }
}

TEST(an_invalid_selection_is_refused)
{
    static const char *const options[][2] = {
        {"--columns id,missing", "no column \"missing\""},
        {"--columns v", "lacks key column \"id\""},
        {"--where 'missing = 1'", "missing"},
        {"--where 'v IN (SELECT id FROM copy)'", "with no subquery"},
        {"--where 'created < CURRENT_TIMESTAMP'", "deterministic functions"},
        {"--where 'v = 1) OR (v = 2'", "unmatched closing parenthesis"}};
    for (size_t i = 0; i < QB_COUNT(SERVERS); i++) {
        use_database(SERVERS[i], COLUMNS ", created date");
        for (size_t j = 0; j < QB_COUNT(options); j++)
            expect_error(1, options[j][1], SYNC "t %s", options[j][0]);
        expect_error(1, "no table feeds", SYNC "t --remove");
    }
}

TEST(a_stored_selection_of_a_renamed_column_is_refused)
{
    for (size_t i = 0; i < QB_COUNT(SERVERS); i++) {
        use_database(SERVERS[i], COLUMNS);
        run_sql("INSERT INTO t VALUES (1, 1)");
        expect_ok(SYNC "t --columns id,v --where 'v > 0'");
        run_sql("ALTER TABLE t RENAME COLUMN v TO w; INSERT INTO t VALUES (2, 0)");
        expect_error(1, "column \"v\", which no longer exists", SYNC "t");
        expect_error(1, "cannot use the stored --where", SYNC "t --columns id,w");
        expect_ok(SYNC "t --columns id,w --where 'w > 0'");
        assert_contains(peek_operations(), "t r1");
    }
}

TEST(a_postgresql_condition_ignores_the_settings_of_a_writer)
{
    static const char condition[] =
        "length(f::text) > 5 AND length(b::text) = 4 AND quote_ident(n) = n";
    use_database(POSTGRES, "id integer PRIMARY KEY, f float8, b bytea, n text");
    expect_selected_rows(condition, "");
    run_sql("SET extra_float_digits = 0; SET bytea_output = escape; SET quote_all_identifiers = on;"
            "INSERT INTO t VALUES (1, 0.1::float8 + 0.2, 'A', 'x')");
    expect_selected_rows(condition, "c1");
}

TEST(a_postgresql_condition_is_resolved_under_the_search_path)
{
    use_database(POSTGRES, COLUMNS);
    run_sql("INSERT INTO t VALUES (1, 1), (2, 2); CREATE SEQUENCE calls;"
            "CREATE FUNCTION count_call() RETURNS bigint RETURN nextval('calls');"
            "CREATE FUNCTION get_limit() RETURNS integer IMMUTABLE LANGUAGE plpgsql"
            " AS 'BEGIN PERFORM public.count_call(); RETURN 2; END';"
            "CREATE ROLE other; ALTER FUNCTION get_limit OWNER TO other");
    expect_error(1, "uses function public.get_limit() of role other",
                 SYNC "t --where 'v < get_limit()'");
    expect_sql("f", "SELECT is_called FROM calls");
    run_sql("ALTER FUNCTION get_limit OWNER TO postgres");
    expect_selected_rows("v < get_limit() AND v::text <> '\\'", "r1");
}

TEST(a_sqlite_condition_compares_as_a_query_does)
{
    static const char *const conditions[] = {"v = '1'", "name = 1", "name = 'ABC'",
                                             "\"name\" NOT LIKE 'A!_%' ESCAPE '!'"};
    for (size_t i = 0; i < QB_COUNT(conditions); i++) {
        use_database(SQLITE, COLUMNS ", name text COLLATE NOCASE");
        expect_selected_rows(conditions[i], "");
        run_sql("PRAGMA case_sensitive_like = ON;"
                "INSERT INTO t VALUES (1, 1, '1'), (2, 1, 'abc'), (3, 2, 'a_c'), (4, 1, 'aBc'), "
                "(5, 1, 1);"
                "UPDATE t SET v = 3, name = 'a_' WHERE id = 4; DELETE FROM t WHERE id = 5");
        expect_selected_rows(conditions[i], nullptr);
    }
}

TEST(a_sqlite_condition_that_could_fail_a_write_is_refused)
{
    use_database(SQLITE, COLUMNS ", document text");
    expect_error(1, "add a generated column", SYNC "t --where \"json_extract(document, '$.a')\"");
    expect_error(1, "add a generated column", SYNC "t --where \"document ->> 'a'\"");
    expect_error(1, "depends on the current time", SYNC "t --where \"document > date('now')\"");
    expect_error(1, "needs one string as its pattern", SYNC "t --where \"'a' LIKE document\"");
    expect_error(1, "rowid is not a column", SYNC "t --where 'rowid > 1'");
}

TEST(a_mariadb_condition_ignores_the_settings_of_a_writer)
{
    static const char condition[] = "created >= '2020-01-01 12:00' AND name = 'ABC' OR name = 7";
    use_database(MARIADB, "id integer PRIMARY KEY, created timestamp NULL, name varchar(9)");
    expect_selected_rows(condition, "");
    run_sql("SET time_zone = '+05:00'; INSERT INTO t VALUES (1, '2020-01-01 16:00', 'abc'),"
            " (2, '2020-01-01 18:00', 'abc'), (3, '2020-01-01 18:00', 'abc'), (4, NULL, '7 days');"
            "SET time_zone = '-05:00'; DELETE FROM t WHERE id = 3; UPDATE IGNORE t SET id = 4 "
            "WHERE id = 1");
    expect_selected_rows(condition, "c2 c3 c4 d3 r4");
    expect_selected_rows("name REGEXP '^a b'", "t");
    run_sql("SET default_regex_flags = 'EXTENDED'; INSERT INTO t VALUES (5, NULL, 'a b'), (6, "
            "NULL, 'ab')");
    expect_selected_rows("name REGEXP '^a b'", "c5");
}

TEST(a_mariadb_condition_that_fails_leaves_no_gap)
{
    static const char condition[] = "v + 1 > 1";
    use_database(MARIADB, "id integer PRIMARY KEY, v bigint");
    expect_selected_rows(condition, "");
    run_sql("INSERT INTO t VALUES (1, 9223372036854775807)");
    expect_error(1, "out of range", SYNC "t");
    run_sql("UPDATE t SET v = 1");
    expect_selected_rows(condition, nullptr);
    expect_sql("1", "SELECT v FROM copy");
}

#define CASE(name) cmocka_unit_test_setup(name, setup_node)

int main(void)
{
    const struct CMUnitTest tests[] = {
        CASE(a_row_that_crosses_the_condition_is_an_insert_or_a_delete),
        CASE(a_selection_stays_until_an_option_replaces_it),
        CASE(an_invalid_selection_is_refused),
        CASE(a_stored_selection_of_a_renamed_column_is_refused),
        CASE(a_postgresql_condition_ignores_the_settings_of_a_writer),
        CASE(a_postgresql_condition_is_resolved_under_the_search_path),
        CASE(a_sqlite_condition_compares_as_a_query_does),
        CASE(a_sqlite_condition_that_could_fail_a_write_is_refused),
        CASE(a_mariadb_condition_ignores_the_settings_of_a_writer),
        CASE(a_mariadb_condition_that_fails_leaves_no_gap),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
