/* PostgreSQL's triggers send only the rows that match --where, and never fail a write. */
#include <signal.h>

#include "harness/sync.h"

#define COLUMNS "id integer PRIMARY KEY, v integer"

/* Like expect_replica(), for a sync that selects the rows for which @p condition holds. */
static void expect_selected_rows(const char *condition, const char *operations)
{
    expect_ok(SYNC "t");
    if (operations)
        assert_string_equal(peek_operations(), operations);
    expect_ok(APPLY "--table copy");
    expect_sql(run_sql("SELECT * FROM t WHERE %s ORDER BY 1", condition),
               "SELECT * FROM copy ORDER BY 1");
}

TEST(an_update_that_crosses_the_condition_is_an_insert_or_a_delete)
{
    static const client_kind clients[] = {LIBPQ, ODBC};
    for (size_t i = 0; i < QB_COUNT(clients); i++) {
        use_sync_database(POSTGRES, clients[i], COLUMNS ", found text");
        run_sql("INSERT INTO t VALUES (1, 1), (2, -7), (3, NULL)");
        expect_ok(SYNC
                  "t --where \"v > 0 AND coalesce(found, '') NOT LIKE '%%s{?}\\$qbridge\\$'\"");
        expect_selected_rows("v > 0", "r1");
        run_sql("INSERT INTO t VALUES (4, 4), (5, -7); UPDATE t SET v = 2 WHERE id IN (1, 2);"
                "UPDATE t SET v = -7 WHERE id IN (3, 4); UPDATE t SET v = NULL WHERE id = 1;"
                "DELETE FROM t WHERE id IN (2, 5)");
        expect_output("0", SYNC "t >&2 && $UNSANITIZED peek q | jq -s 'map(.before, .after"
                                " | select(. != null and (.v // 0) <= 0)) | length'");
        expect_selected_rows("v > 0", "c4 u1 c2 d4 d1 d2");
        expect_ok(SYNC "t --remove");
        expect_sql("0", "SELECT count(*) FROM pg_proc WHERE proname ~ '^qbridge'");
    }
}

TEST(nested_statements_on_partitions_keep_order_across_the_condition)
{
    use_sync_database(POSTGRES, LIBPQ, COLUMNS);
    run_sql("DROP TABLE t; CREATE TABLE t (" COLUMNS ") PARTITION BY RANGE (id);"
            "CREATE TABLE leaf (v integer, id integer NOT NULL);"
            "ALTER TABLE t ATTACH PARTITION leaf DEFAULT;"
            "CREATE FUNCTION toggle() RETURNS void LANGUAGE sql AS"
            " 'UPDATE t SET v = 0; UPDATE t SET v = -1; UPDATE t SET v = 2; UPDATE t SET v = 3'");
    expect_ok(SYNC "t --where 'v > 0'");
    run_sql("INSERT INTO t VALUES (1, 1) RETURNING toggle()");
    expect_selected_rows("v > 0", "c1 d1 c1 u1");
    run_sql("UPDATE t SET v = 0 RETURNING toggle()");
    expect_selected_rows("v > 0", "d1 c1 u1");
}

TEST(a_condition_that_fails_for_a_row_fails_no_write_and_hides_no_change)
{
    use_sync_database(POSTGRES, LIBPQ, COLUMNS);
    run_sql("INSERT INTO t VALUES (1, 1), (2, 2)");
    expect_ok(SYNC "t --where '10 / v > 1'");
    run_sql("UPDATE t SET v = 0 WHERE id = 1");
    expect_error(1, "division by zero", SYNC "t");
    run_sql("DELETE FROM t WHERE id = 1");
    expect_selected_rows("true", nullptr);
    run_sql("UPDATE t SET v = 0; UPDATE t SET v = 20");
    expect_selected_rows("false", "t");
}

TEST(the_column_of_a_condition_can_be_altered)
{
    use_sync_database(POSTGRES, LIBPQ, COLUMNS);
    run_sql("INSERT INTO t VALUES (1, 1), (2, 2)");
    expect_ok(SYNC "t --where 'v > 0'");
    expect_selected_rows("v > 0", "r1 r2");
    run_sql("ALTER TABLE t RENAME v TO w; DELETE FROM t WHERE id = 1");
    expect_error(1, "cannot use the stored --where", SYNC "t");
    run_sql("ALTER TABLE t RENAME w TO v");
    expect_selected_rows("v > 0", "t r2");
    run_sql("UPDATE t SET v = 3; ALTER TABLE t ALTER v TYPE bigint USING -v;"
            "INSERT INTO t VALUES (3, 3)");
    expect_selected_rows("v > 0", nullptr);
    run_sql("ALTER TABLE t DROP v; INSERT INTO t VALUES (4); DROP TABLE t");
}

TEST(a_condition_runs_with_the_privileges_of_the_tables_owner)
{
    use_sync_database(POSTGRES, LIBPQ, COLUMNS);
    run_sql("CREATE ROLE retyper; CREATE ROLE inserter; GRANT ALL ON SCHEMA public TO retyper;"
            "ALTER TABLE t OWNER TO retyper; GRANT INSERT ON t TO inserter;"
            "ALTER DEFAULT PRIVILEGES GRANT ALL ON FUNCTIONS TO inserter;"
            "CREATE TABLE calls (role_name text); GRANT ALL ON calls TO PUBLIC");
    expect_ok(SYNC "t --where 'v > 0'");
    expect_sql("f", "SELECT has_function_privilege('inserter', oid, 'EXECUTE') FROM pg_proc"
                    " WHERE proname ~ '^qbridge.*_match$'");
    run_sql("SET ROLE inserter; INSERT INTO t VALUES (1, 1)");
    expect_selected_rows("v > 0", "c1");
    run_sql(
        "SET ROLE retyper; CREATE TYPE label AS ENUM ('a');"
        "CREATE FUNCTION to_integer(label) RETURNS integer LANGUAGE sql AS"
        " $$ INSERT INTO public.calls VALUES (current_user) RETURNING 1 $$;"
        "CREATE CAST (label AS integer) WITH FUNCTION to_integer AS IMPLICIT;"
        "ALTER TABLE t ALTER v TYPE label USING 'a'; RESET ROLE; INSERT INTO t VALUES (2, 'a')");
    expect_error(1, "of role retyper", SYNC "t");
    expect_sql("retyper", "SELECT DISTINCT * FROM calls");
}

#define DEFINE_LIMIT(value)                                                                        \
    "CREATE OR REPLACE FUNCTION get_limit() RETURNS integer IMMUTABLE LANGUAGE sql AS "            \
    "'SELECT " value "';"

static void expect_replaced_function_is_detected(server_kind server, const char *mode)
{
    use_sync_database(server, LIBPQ, COLUMNS);
    run_sql(DEFINE_LIMIT(
        "1") "CREATE FUNCTION is_small(integer) RETURNS boolean IMMUTABLE LANGUAGE"
             " sql AS 'SELECT $1 <= public.get_limit()'; INSERT INTO t VALUES (1, 1), (2, 2)");
    expect_ok(SYNC "t --capture %s --where 'is_small(v)'", mode);
    run_sql(DEFINE_LIMIT("1"));
    expect_selected_rows("is_small(v)", "r1");
    const pid_t job = start_shell("exec " SYNC "t --follow");
    run_sql("UPDATE t SET v = 0 WHERE id = 1");
    wait_until("$UNSANITIZED peek q | grep .");
    run_sql(DEFINE_LIMIT("2"));
    wait_until("$UNSANITIZED peek q | grep '\"id\":2'");
    kill(job, SIGTERM);
    assert_int_equal(wait_for_exit(job), 0);
    expect_selected_rows("is_small(v)", "u1 t r1 r2");
}

TEST(replacing_a_function_of_the_condition_sends_the_rows_again)
{
    expect_replaced_function_is_detected(POSTGRES, "triggers");
    expect_replaced_function_is_detected(LOGICAL_POSTGRES, "wal");
}

#define CASE(name) cmocka_unit_test_setup(name, setup_node)

int main(void)
{
    const struct CMUnitTest tests[] = {
        CASE(an_update_that_crosses_the_condition_is_an_insert_or_a_delete),
        CASE(nested_statements_on_partitions_keep_order_across_the_condition),
        CASE(a_condition_that_fails_for_a_row_fails_no_write_and_hides_no_change),
        CASE(the_column_of_a_condition_can_be_altered),
        CASE(a_condition_runs_with_the_privileges_of_the_tables_owner),
        CASE(replacing_a_function_of_the_condition_sends_the_rows_again),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
