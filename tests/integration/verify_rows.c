/* What verify finds in the rows of two tables that nothing is changing. */
#include "harness/verify.h"

#define REPLICATE                                                                                  \
    "$UNSANITIZED sync --db \"$DB\" --to q --table t && "                                          \
    "$UNSANITIZED take --apply --from q --db \"$REPLICA\" "

static const database_pair POSTGRES_PAIR = {POSTGRES, LIBPQ, POSTGRES, LIBPQ};

static const char *get_value_columns(server_kind server)
{
    if (server == MARIADB)
        return "price decimal(30, 12), seen datetime(6), doc json, photo blob, ratio double";
    if (server == SQLITE)
        return "price decimal, seen timestamp, doc json, photo blob, ratio real";
    return "price numeric, seen timestamp, doc jsonb, photo bytea, ratio float8";
}

static void check_smallest_changes(database_pair pair)
{
    use_database_pair(pair);
    run_replica_sql("CREATE TABLE t (id integer PRIMARY KEY, note varchar(20), %s)",
                    get_value_columns(pair.replica_server));
    run_sql("CREATE TABLE t (id integer PRIMARY KEY, note varchar(20), %s)",
            get_value_columns(pair.source_server));
    for (int id = 1; id <= 11; id++)
        run_sql("INSERT INTO t VALUES (%d, '%s', 1.000000000001, '2026-01-01 00:00:00.000001', "
                "'{\"b\":  9007199254740993, \"a\": 1e2}', %s, 0.1)",
                id, id == 4 ? "" : "r\u00e9sum\u00e9",
                pair.source_server == POSTGRES ? "'\\x00ff'" : "x'00ff'");
    expect_ok(REPLICATE);
    expect_equal("--table t");
    run_replica_sql(
        "UPDATE t SET note = 'resum\u00e9' WHERE id = 1;"
        "UPDATE t SET note = 'R\u00e9sum\u00e9' WHERE id = 2;"
        "UPDATE t SET note = 'r\u00e9sum\u00e9 ' WHERE id = 3;"
        "UPDATE t SET note = NULL WHERE id = 4; UPDATE t SET price = 1.000000000002 WHERE id = 5;"
        "UPDATE t SET seen = '2026-01-01 00:00:00.000002' WHERE id = 6;"
        "UPDATE t SET doc = '{\"b\": 9007199254740992, \"a\": 100}' WHERE id = 7;"
        "UPDATE t SET photo = '', ratio = 0.10000000000000002 WHERE id = 8;"
        "UPDATE t SET id = 12 WHERE id = 9;"
        "UPDATE t SET doc = '{\"a\":100.0,\"b\":9007199254740993}' WHERE id = 10");
    expect_differences(
        "changed 1:note changed 2:note changed 3:note changed 4:note changed 5:price "
        "changed 6:seen changed 7:doc changed 8:photo,ratio extra 12 missing 9",
        "--table t --wait 0");
}

TEST(the_smallest_changes_are_found_from_postgres_to_mariadb)
{
    check_smallest_changes((database_pair){POSTGRES, LIBPQ, MARIADB, ODBC});
}

TEST(the_smallest_changes_are_found_from_mariadb_to_sqlite)
{
    check_smallest_changes((database_pair){MARIADB, ODBC, SQLITE, ODBC});
}

TEST(the_smallest_changes_are_found_from_sqlite_to_postgres_through_odbc)
{
    check_smallest_changes((database_pair){SQLITE, ODBC, POSTGRES, ODBC});
}

TEST(the_output_has_both_values_and_full_counts)
{
    use_database_pair((database_pair){POSTGRES, LIBPQ, SQLITE, ODBC});
    run_sql("CREATE TABLE t (id integer PRIMARY KEY, note text);"
            "INSERT INTO t SELECT i, repeat('\u00e9', 500) || 'a' FROM generate_series(1, 30) i");
    run_replica_sql("CREATE TABLE t (id integer PRIMARY KEY, note text);"
                    "INSERT INTO t VALUES (1, NULL), (2, printf('%%.*c', 500, '\u00e9') || 'b')");
    expect_exit(1, VERIFY
                "--table t --limit 3 >out; code=$?; sed -E 's/(\u00e9)+/E/g' out; exit $code");
    assert_string_equal(get_last_stdout(), "public.t: changed row {\"id\":1}\n"
                                           "  note: source \"E\u2026\", replica null\n"
                                           "public.t: changed row {\"id\":2}\n"
                                           "  note: source \"\u2026Ea\", replica \"\u2026Eb\"\n"
                                           "public.t: missing row {\"id\":3}\n"
                                           "public.t: differs, 30 rows, 28 missing, 2 changed");
    expect_exit(1, "TERM=xterm script -qec '" VERIFY "--table t' /dev/null");
    assert_contains(get_last_stdout(), "100%  30 of 30");
}

TEST(a_value_that_the_replica_cannot_hold_differs_unless_rounding_is_expected)
{
    use_database_pair(POSTGRES_PAIR);
    run_sql("CREATE TABLE t (id integer PRIMARY KEY, price numeric, prices numeric[]);"
            "INSERT INTO t VALUES (1, 1.005, '{1.5}'), (2, 1.5, '{1.005}')");
    run_replica_sql("CREATE TABLE t (id integer PRIMARY KEY, price numeric(5, 2), prices "
                    "numeric(5, 2)[])");
    expect_ok(REPLICATE "--round");
    expect_differences("changed 1:price changed 2:prices", "--table t --wait 0");
    assert_contains(read_text_file("verify.json"), "more decimal places than the column keeps");
    expect_equal("--table t --round --wait 0");
}

TEST(a_literal_is_compared_as_the_replica_parses_it)
{
    use_database_pair((database_pair){SQLITE, ODBC, POSTGRES, LIBPQ});
    run_sql("CREATE TABLE t (id integer PRIMARY KEY, age text, codes text, words text);"
            "INSERT INTO t VALUES (1, '1 mon', '{ \"a\" }', 'b & a'), (2, '1 mon', '{a}', 'a'),"
            "(3, '1 day', '{ab}', 'a'), (4, '1 day', '{a}', 'a')");
    run_replica_sql("CREATE TABLE t (id integer PRIMARY KEY, age interval, codes char(2)[], words "
                    "tsquery)");
    expect_ok(REPLICATE);
    expect_equal("--table t --wait 0");
    run_replica_sql("UPDATE t SET age = '30 days' WHERE id = 2");
    run_sql("UPDATE t SET codes = '{abc}' WHERE id = 3; UPDATE t SET words = 'a &' WHERE id = 4");
    expect_differences("changed 2:age changed 3:codes changed 4:words", "--table t --wait 0");
}

TEST(text_keys_in_different_orders_are_matched_across_pages)
{
    use_database_pair((database_pair){MARIADB, ODBC, SQLITE, ODBC});
    run_sql("CREATE TABLE t (kind enum('z', 'a'), name varchar(20), PRIMARY KEY (kind, name));"
            "INSERT INTO t SELECT IF(seq %% 2, 'a', 'z'), CONCAT(IF(seq %% 3, 'a', 'B'), seq) "
            "FROM seq_1_to_21000");
    run_replica_sql(
        "CREATE TABLE t (kind text, name text, PRIMARY KEY (kind, name));"
        "WITH RECURSIVE n (i) AS (VALUES (1) UNION ALL SELECT i + 1 FROM n LIMIT 21000) "
        "INSERT INTO t SELECT iif(i %% 2, 'a', 'z'), iif(i %% 3, 'a', 'B') || i FROM n;"
        "UPDATE t SET name = 'A7' WHERE name = 'a7'");
    expect_differences("extra a/A7 missing a/a7", "--table t");
    assert_contains(read_text_file("verify.json"), "\"source_rows\":21000,\"replica_rows\":21000");
}

TEST(no_row_is_skipped_where_a_page_ends_between_keys_that_a_column_equates)
{
    static const char *const fill =
        "CREATE TABLE t (id text COLLATE NOCASE, v integer, PRIMARY KEY (id COLLATE BINARY));"
        "WITH RECURSIVE n (i) AS (VALUES (1) UNION ALL SELECT i + 1 FROM n LIMIT 9999) "
        "INSERT INTO t SELECT i, 0 FROM n; INSERT INTO t VALUES ('A', 0), ('a', 0)";
    use_database_pair((database_pair){SQLITE, ODBC, SQLITE, ODBC});
    run_sql("%s", fill);
    run_replica_sql("%s; UPDATE t SET v = 1 WHERE id = 'a'", fill);
    expect_differences("changed A:v changed a:v", "--table t");
}

TEST(a_key_can_be_a_domain_over_an_enum)
{
    static const char *const fill =
        "CREATE TYPE color AS ENUM ('red', 'blue'); CREATE DOMAIN shade AS color;"
        "CREATE TABLE t (color shade, id integer, v integer, PRIMARY KEY (color, id));"
        "INSERT INTO t SELECT color, id, 0 FROM unnest(enum_range(NULL::color)) color, "
        "generate_series(1, 5001) id";
    use_database_pair(POSTGRES_PAIR);
    run_sql("%s", fill);
    run_replica_sql("%s; UPDATE t SET v = 1 WHERE id = 5001", fill);
    expect_differences("changed blue/5001:v changed red/5001:v", "--table t");
}

TEST(long_values_shrink_the_page_and_are_compared_to_their_end)
{
    static const char *const fill =
        "CREATE TABLE t (id integer PRIMARY KEY, note longtext);"
        "INSERT INTO t SELECT seq, CONCAT(REPEAT('x', CASE seq WHEN 20 THEN 9000000 WHEN 30 THEN "
        "5000 WHEN 10 THEN 300 ELSE 1 END), 'a') FROM seq_1_to_50";
    use_database_pair((database_pair){MARIADB, ODBC, MARIADB, ODBC});
    run_sql("%s", fill);
    run_replica_sql("%s; UPDATE t SET note = REPLACE(note, 'a', 'b') WHERE id %% 10 = 0", fill);
    expect_differences(
        "changed 10:note changed 20:note changed 30:note changed 40:note changed 50:note",
        "--table t");
}

TEST(a_duplicate_row_is_a_difference)
{
    use_database_pair((database_pair){SQLITE, ODBC, SQLITE, ODBC});
    run_sql("CREATE TABLE t (id text PRIMARY KEY, part integer NOT NULL);"
            "INSERT INTO t VALUES ('a', 1), (NULL, 1), (NULL, 2)");
    run_replica_sql("CREATE TABLE t (id text, part integer NOT NULL, PRIMARY KEY (id, part));"
                    "INSERT INTO t VALUES ('a', 1), (NULL, 2), (NULL, 1)");
    expect_equal("--table t");
    run_replica_sql("INSERT INTO t VALUES ('a', 2), (NULL, 2)");
    expect_differences("extra a extra null", "--table t");
    assert_contains(read_text_file("verify.json"), "several rows with this key");
    run_replica_sql("DROP TABLE t; CREATE TABLE t AS SELECT 'a' AS id, 1 AS part");
    assert_contains(list_differences(1, "--table t"), "no primary or unique key");
}

TEST(a_key_in_another_notation_needs_allow_loss)
{
    use_database_pair((database_pair){SQLITE, ODBC, POSTGRES, LIBPQ});
    run_sql("CREATE TABLE t (id text PRIMARY KEY); INSERT INTO t VALUES ('007')");
    run_replica_sql("CREATE TABLE t (id integer PRIMARY KEY); INSERT INTO t VALUES (7)");
    expect_differences("extra 7 missing 007", "--table t");
    assert_contains(read_text_file("verify.json"), "--allow-loss");
    expect_equal("--table t --allow-loss");
    run_sql("INSERT INTO t VALUES ('7'), ('99999999999')");
    assert_contains(list_differences(1, "--table t --allow-loss"), "7 missing 99999999999");
}

TEST(text_with_no_utf8_form_does_not_equal_a_question_mark)
{
    use_database_pair((database_pair){MARIADB, ODBC, SQLITE, ODBC});
    run_sql("CREATE TABLE t (id integer PRIMARY KEY, note varchar(5) CHARACTER SET cp1250);"
            "INSERT INTO t VALUES (1, x'81'), (2, '?')");
    run_replica_sql("CREATE TABLE t (id integer PRIMARY KEY, note text);"
                    "INSERT INTO t VALUES (1, '?'), (2, '?')");
    expect_differences("changed 1:note", "--table t");
    assert_contains(read_text_file("verify.json"), "<0x81>");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(the_smallest_changes_are_found_from_postgres_to_mariadb, setup_node),
        cmocka_unit_test_setup(the_smallest_changes_are_found_from_mariadb_to_sqlite, setup_node),
        cmocka_unit_test_setup(the_smallest_changes_are_found_from_sqlite_to_postgres_through_odbc,
                               setup_node),
        cmocka_unit_test_setup(the_output_has_both_values_and_full_counts, setup_node),
        cmocka_unit_test_setup(
            a_value_that_the_replica_cannot_hold_differs_unless_rounding_is_expected, setup_node),
        cmocka_unit_test_setup(a_literal_is_compared_as_the_replica_parses_it, setup_node),
        cmocka_unit_test_setup(text_keys_in_different_orders_are_matched_across_pages, setup_node),
        cmocka_unit_test_setup(
            no_row_is_skipped_where_a_page_ends_between_keys_that_a_column_equates, setup_node),
        cmocka_unit_test_setup(a_key_can_be_a_domain_over_an_enum, setup_node),
        cmocka_unit_test_setup(long_values_shrink_the_page_and_are_compared_to_their_end,
                               setup_node),
        cmocka_unit_test_setup(a_duplicate_row_is_a_difference, setup_node),
        cmocka_unit_test_setup(a_key_in_another_notation_needs_allow_loss, setup_node),
        cmocka_unit_test_setup(text_with_no_utf8_form_does_not_equal_a_question_mark, setup_node),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
