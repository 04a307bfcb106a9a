/* Which tables verify compares or refuses, their definitions and sequences, and the C API. */
#include <qbridge.h>

#include "harness/verify.h"

#define TABLE_T "CREATE TABLE t (id integer PRIMARY KEY, note varchar(20));"
#define ROWS_T "INSERT INTO t VALUES (1, 'a'), (2, 'b');"
#define AS_READER                                                                                  \
    "qbridge verify --db \"${DB/postgres@/reader@}\" --replica \"${REPLICA/postgres@/reader@}\" "

static void use_equal_tables(database_pair pair)
{
    use_database_pair(pair);
    run_sql(TABLE_T ROWS_T);
    run_replica_sql(TABLE_T ROWS_T);
}

static void use_equal_postgres_tables(void)
{
    use_equal_tables((database_pair){POSTGRES, LIBPQ, POSTGRES, LIBPQ});
}

TEST(a_schema_is_compared_table_by_table_with_its_mappings)
{
    use_equal_postgres_tables();
    run_sql("CREATE TABLE \"Users\" (id integer PRIMARY KEY, name text, age integer);"
            "INSERT INTO \"Users\" VALUES (1, 'a', 3)");
    run_replica_sql("CREATE TABLE people (id integer PRIMARY KEY, label text, age integer, other "
                    "text); INSERT INTO people VALUES (1, 'a', 3, 'x')");
    expect_differences("schema", "--schema public");
    expect_output("public.\"Users\": equal, 1 row\npublic.t: equal, 2 rows\nall 2 tables are equal",
                  VERIFY "--schema public --map-table Users=people --map name=label");
    run_replica_sql("UPDATE people SET age = 4");
    expect_differences("changed 1:age schema", "--schema public --map-table Users=people");
    expect_equal("--table Users --map-table Users=people --columns id");

    run_sql("CREATE TABLE a_heap (id integer); CREATE SCHEMA empty");
    expect_error(1, "no primary or unique key", VERIFY "--schema public");
    assert_contains(get_last_stdout(), "public.t: equal, 2 rows");
    expect_error(1, "has no table", VERIFY "--schema empty");
    expect_error(1, "does not exist", VERIFY "--table absent");
    expect_error(1, "no column \"absent\"", VERIFY "--table t --columns id,absent");
    expect_error(2, "--table or --schema", VERIFY);
    expect_error(2, "--map-table", VERIFY "--table t --map-table t");
}

TEST(a_table_is_not_compared_with_itself)
{
    static const server_kind servers[] = {POSTGRES, MARIADB, SQLITE};
    for (size_t i = 0; i < QB_COUNT(servers); i++) {
        use_new_database(servers[i], servers[i] == POSTGRES ? LIBPQ : ODBC);
        run_sql(TABLE_T ROWS_T "CREATE TABLE copy (id integer PRIMARY KEY, note varchar(20));"
                               "INSERT INTO copy SELECT * FROM t");
        if (servers[i] == SQLITE)
            expect_ok("ln \"${DB#sqlite:}\" \"${DB#sqlite:}.link\"");
        setenv("REPLICA",
               capture_output(servers[i] == SQLITE ? "echo \"$DB.link\""
                                                   : "echo \"${DB/127.0.0.1/localhost}\""),
               1);
        expect_error(1, "the source table itself", VERIFY "--table t");
        expect_equal("--table t --map-table t=copy");
    }
}

TEST(a_read_only_role_can_verify_unless_a_policy_hides_rows)
{
    use_equal_postgres_tables();
    run_sql("CREATE ROLE reader LOGIN; ALTER ROLE reader SET default_transaction_read_only = on;"
            "GRANT SELECT ON t TO reader");
    run_replica_sql("GRANT SELECT ON t TO reader; ALTER TABLE t ENABLE ROW LEVEL SECURITY;"
                    "CREATE POLICY p ON t FOR SELECT USING (true)");
    expect_output("public.t: equal, 2 rows", AS_READER "--table t");
    run_replica_sql("INSERT INTO t VALUES (3, 'c'); ALTER POLICY p ON t USING (id < 3)");
    expect_error(1, "row-level security", AS_READER "--table t");
    run_replica_sql("DELETE FROM t WHERE id = 3; ALTER TABLE t DISABLE ROW LEVEL SECURITY");
    run_sql("INSERT INTO t VALUES (3, 'c'); ALTER TABLE t ENABLE ROW LEVEL SECURITY;"
            "CREATE POLICY p ON t USING (id < 3)");
    expect_error(1, "row-level security", AS_READER "--table t");

    run_sql("CREATE SEQUENCE counter");
    expect_error(1, "read-only", VERIFY "--table t --where \"nextval('counter') > 0\"");
}

TEST(tables_and_columns_that_mariadb_hides_are_not_skipped)
{
#define AS_MARIADB_READER "qbridge verify --db \"${DB/root/reader}\" --replica \"$REPLICA\" "
    use_equal_tables((database_pair){MARIADB, ODBC, SQLITE, ODBC});
    run_sql("CREATE USER reader@'127.0.0.1'; GRANT SELECT (id) ON t TO reader@'127.0.0.1'");
    expect_error(1, "denied", AS_MARIADB_READER "--table t");
    expect_ok(AS_MARIADB_READER "--table t --columns id");
    run_sql("GRANT SELECT ON t TO reader@'127.0.0.1'");
    expect_error(1, "may not see every table", AS_MARIADB_READER "--schema %s",
                 get_database_name());
    run_sql("GRANT SELECT ON %s.* TO reader@'127.0.0.1'", get_database_name());
    expect_ok(AS_MARIADB_READER "--schema %s", get_database_name());
}

TEST(a_sequence_behind_its_table_is_a_difference_and_one_behind_its_source_a_warning)
{
    use_database_pair((database_pair){MARIADB, ODBC, POSTGRES, LIBPQ});
    run_sql("CREATE TABLE t (id integer AUTO_INCREMENT PRIMARY KEY, note text);" ROWS_T);
    run_replica_sql("CREATE TABLE t (id serial PRIMARY KEY, note text);" ROWS_T
                    "SELECT setval('t_id_seq', 2, false)");
    expect_differences("sequence", "--table t");
    run_replica_sql("%s", capture_output("jq -r '.hint // empty' verify.json | sed 's/.*run: //'"));
    expect_ok(VERIFY "--table t");
    assert_string_equal(get_last_stderr(), "");
    run_sql("INSERT INTO t VALUES (9, ''); DELETE FROM t WHERE id = 9");
    expect_error(0, "would next return 3, but the source's has already reached 9",
                 VERIFY "--table t");
}

TEST(a_sequence_that_no_column_owns_is_compared_with_its_source)
{
    use_equal_postgres_tables();
    run_sql("CREATE SEQUENCE countdown INCREMENT -1; SELECT setval('countdown', -5)");
    run_replica_sql("CREATE SEQUENCE countdown INCREMENT -1; SELECT setval('countdown', -4)");
    expect_differences("sequence", "--schema public");
    expect_ok("qbridge sync --db \"$DB\" --schema public --to q");
    const pid_t apply = start_shell("sleep 0.5; qbridge take --apply --db \"$REPLICA\" --from q");
    expect_equal("--schema public --wait 1m");
    assert_int_equal(wait_for_exit(apply), 0);
}

TEST(a_connection_pool_keeps_no_setting)
{
    use_equal_tables((database_pair){POSTGRES, POOLED_LIBPQ, POSTGRES, LIBPQ});
    run_replica_sql("UPDATE t SET note = 'c' WHERE id = 2");
    expect_differences("changed 2:note", "--table t");
    expect_ok("qbridge offer --db \"$DB\" --table t --all --to q");
}

static void record_difference(void *context, const qbr_difference *difference)
{
    assert_int_equal(difference->column_count, 1);
    *(const char **)context =
        format_string("%s %s %s", difference->key, difference->columns[0]->source_value,
                      difference->columns[0]->replica_value);
}

static bool cancel_comparison(void *context, uint64_t row_count, int64_t total_count)
{
    *(const char **)context = format_string("%d of %d", (int)row_count, (int)total_count);
    return false;
}

TEST(the_api_reports_differences_and_can_be_cancelled)
{
    use_equal_tables((database_pair){SQLITE, ODBC, SQLITE, ODBC});
    const char *event = nullptr;
    bool is_equal = false;
    qbr_error error;
    qbr_verify_options options = QBR_VERIFY_OPTIONS_INIT;
    assert_int_equal(qbr_verify(&is_equal, nullptr, &options, &error), QBR_USAGE);
    options.database = getenv("DB");
    options.replica = getenv("REPLICA");
    options.schema = "main";
    assert_int_equal(qbr_verify(&is_equal, nullptr, &options, &error), QBR_OK);
    assert_true(is_equal);

    run_sql("UPDATE t SET note = NULL WHERE id = 2");
    options.on_difference = record_difference;
    options.context = &event;
    assert_int_equal(qbr_verify(&is_equal, nullptr, &options, &error), QBR_OK);
    assert_false(is_equal);
    assert_string_equal(event, "{\"id\":2} null \"b\"");

    options.on_progress = cancel_comparison;
    assert_int_equal(qbr_verify(&is_equal, nullptr, &options, &error), QBR_FAILED);
    assert_string_equal(event, "2 of 2");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(a_schema_is_compared_table_by_table_with_its_mappings, setup_node),
        cmocka_unit_test_setup(a_table_is_not_compared_with_itself, setup_node),
        cmocka_unit_test_setup(a_read_only_role_can_verify_unless_a_policy_hides_rows, setup_node),
        cmocka_unit_test_setup(tables_and_columns_that_mariadb_hides_are_not_skipped, setup_node),
        cmocka_unit_test_setup(
            a_sequence_behind_its_table_is_a_difference_and_one_behind_its_source_a_warning,
            setup_node),
        cmocka_unit_test_setup(a_sequence_that_no_column_owns_is_compared_with_its_source,
                               setup_node),
        cmocka_unit_test_setup(a_connection_pool_keeps_no_setting, setup_node),
        cmocka_unit_test_setup(the_api_reports_differences_and_can_be_cancelled, setup_node),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
