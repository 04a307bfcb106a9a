/* offer --keep and --select. */
#include "harness/database.h"

#define OFFER "qbridge offer --db \"$DB\" --to q "
#define RECEIVE "$UNSANITIZED receive q --all"

static const struct database_case {
    server_kind kind;
    client_kind client;
    const char *numbers; /* A table of the numbers 1 to 2500, as "seq". */
    const char *lines;   /* An aggregate of "sku" as a JSON array. */
} DATABASES[] = {
    {DEFAULT_CONFIG_POSTGRES, LIBPQ, "generate_series(1, 2500) seq", "json_agg(sku)"},
    {DEFAULT_CONFIG_POSTGRES, ODBC, "generate_series(1, 2500) seq", "json_agg(sku)"},
    {MARIADB, ODBC, "seq_1_to_2500", "json_arrayagg(sku)"},
    {SQLITE, ODBC,
     "(WITH RECURSIVE n (seq) AS (SELECT 1 UNION ALL SELECT seq + 1 FROM n WHERE seq < 2500) "
     "SELECT seq FROM n)",
     "json_group_array(sku)"}};

TEST(tables_and_views_are_exported_whole_and_in_order)
{
    static const char *const cases[][2] = {
        {"--table keyed --all", "seq 2500"},
        {"--table keyless --all --order-by 'id DESC'", "seq 2500 -1 1"},
        {"--table even --where 'id > 10' --order-by id", "seq 12 2 2500"},
        {"--table even --all --limit 3", "seq 2500 -2 2496"}};
    for (size_t i = 0; i < QB_COUNT(DATABASES); i++) {
        use_new_database(DATABASES[i].kind, DATABASES[i].client);
        run_sql("CREATE TABLE keyed (id integer PRIMARY KEY, note text);"
                "INSERT INTO keyed SELECT seq, 'x' FROM %s;"
                "CREATE TABLE keyless AS SELECT * FROM keyed;"
                "CREATE VIEW even AS SELECT * FROM keyed WHERE id %% 2 = 0 ORDER BY id DESC",
                DATABASES[i].numbers);
        for (size_t k = 0; k < QB_COUNT(cases); k++)
            expect_ok(OFFER "--keep --batch 400 %s && diff <(" RECEIVE " | tr -dc '0-9\\n') <(%s)",
                      cases[k][0], cases[k][1]);
        expect_sql("2500|2500", "SELECT count(*), (SELECT count(*) FROM keyless) FROM keyed");
    }
}

TEST(expressions_keep_their_types)
{
    for (size_t i = 0; i < QB_COUNT(DATABASES); i++) {
        use_new_database(DATABASES[i].kind, DATABASES[i].client);
        run_sql(
            "CREATE TABLE orders (id integer PRIMARY KEY, net decimal(8, 2), due date);"
            "CREATE TABLE line (order_id integer, sku text); CREATE VIEW v AS SELECT * FROM orders;"
            "INSERT INTO orders VALUES (1, 2.25, '2026-03-01');"
            "INSERT INTO line VALUES (1, '\u00e9,')");
        for (int is_view = 0; is_view < 2; is_view++)
            expect_output(
                "{\"No\":1,\"due\":\"2026-03-01\",\"total\":3.75,\"text\":\"7, AS "
                "x\",\"none\":null,"
                "\"day\":\"2026-03-01\",\"skus\":[\"\u00e9,\"]}",
                OFFER
                "--keep --all --table %s --select \"id AS No, due, net + 1.5 AS total, "
                "'7, AS x' AS text, NULL AS none, coalesce(due, due) AS day /* , */, "
                "CAST((SELECT %s FROM line WHERE order_id = id) AS JSON) AS skus\" >&2 && " RECEIVE,
                is_view ? "v" : "orders", DATABASES[i].lines);
        expect_error(1, "computed for each row",
                     OFFER "--keep --all --table orders --select 'count(*) AS n'");
        expect_error(1, "would lose column \"net\"",
                     OFFER "--all --table orders --select 'id, due, -net AS net'");
        expect_output("{\"id\":1,\"due\":\"2026-03-01\",\"price\":2.25,\"twice\":2}",
                      OFFER "--all --table orders --select 'id, due, net AS price, 2 * id AS "
                            "twice' >&2 && " RECEIVE);
        expect_sql("0", "SELECT count(*) FROM orders");
    }
}

TEST(an_export_is_one_snapshot_and_needs_only_select)
{
    use_new_database(DEFAULT_CONFIG_POSTGRES, LIBPQ);
    run_sql(
        "CREATE TABLE t (id int PRIMARY KEY, n int); INSERT INTO t VALUES (1, 0), (2, 0), (3, 0);"
        "CREATE FUNCTION wait_for_lock() RETURNS int LANGUAGE sql AS"
        " 'SELECT 0 FROM pg_advisory_xact_lock_shared(7)';"
        "CREATE ROLE reader LOGIN; GRANT SELECT ON t TO reader;"
        "ALTER ROLE reader SET default_transaction_read_only = on");
    const pid_t holder = start_shell("exec run-open-transaction 'SELECT pg_advisory_xact_lock(7)'");
    wait_until("$SQL -c \"SELECT 1 FROM pg_locks WHERE objid = 7\" | grep .");
    const pid_t job =
        start_shell("DB=${DB/postgres@/reader@}; exec " OFFER
                    "--table t --all --keep --batch 1 --select 'id, n + wait_for_lock() AS n'");
    wait_until("$SQL -c \"SELECT 1 FROM pg_locks WHERE objid = 7 AND NOT granted\" | grep .");
    run_sql("UPDATE t SET n = 1; DELETE FROM t WHERE id = 2; INSERT INTO t VALUES (4, 1)");
    expect_ok("touch commit");
    assert_int_equal(wait_for_exit(holder), 0);
    assert_int_equal(wait_for_exit(job), 0);
    expect_output("{\"id\":1,\"n\":0}\n{\"id\":2,\"n\":0}\n{\"id\":3,\"n\":0}", RECEIVE);
}

TEST(a_failed_export_sends_nothing)
{
    use_new_database(SQLITE, ODBC);
    run_sql("CREATE TABLE t (id integer PRIMARY KEY, note text);"
            "INSERT INTO t VALUES (1, 'a'), (2, 'b'), (3, CAST(x'ff' AS text))");
    expect_error(1, "not UTF-8", OFFER "--table t --all --keep --batch 1");
    expect_error(2, "--keep cannot be used", OFFER "--table t --all --keep --follow");
    expect_error(2, "with AS and a name", OFFER "--table t --all --keep --select 'id + 1'");
    expect_error(2, "two fields named \"id\"",
                 OFFER "--table t --all --keep --select '*, 1 AS id'");
    expect_error(1, "a semicolon", OFFER "--table t --all --keep --select 'id; DROP TABLE t'");
    expect_error(2, "has a position", OFFER "--table t --all --keep --order-by 'id, 2 DESC'");
    assert_int_equal(get_queue_depth("q"), 0);
    expect_output(
        "{\"a\":[1],\"b\":\"[2]\"}",
        OFFER "--table t --where 'id = 1' --keep --select \"(CAST('[1]' AS JSON)) /* c */ AS a, "
              "coalesce(CAST('[2]' AS json), 0) AS b\" >&2 && " RECEIVE);
    expect_output("A\nB", OFFER "--table t --where 'id < 3' --keep --select 'note AS B, "
                                "upper(note) AS b' --body b >&2 && " RECEIVE);
}

TEST(mariadb_never_alters_a_value_or_skips_a_key_silently)
{
    use_new_database(MARIADB, ODBC);
    run_sql("CREATE TABLE t (id int PRIMARY KEY, p text); INSERT INTO t VALUES (1, '{\"a\":1,}');"
            "CREATE VIEW v AS SELECT * FROM t;"
            "CREATE TABLE legacy (k varchar(4) CHARACTER SET cp932 PRIMARY KEY, n int);"
            "INSERT INTO legacy VALUES (x'ed40', 1), (x'ee40', 2), (x'f040', 3)");
    static const char *const options[] = {"--table t", "--table t --keep", "--table v --keep"};
    for (size_t i = 0; i < QB_COUNT(options); i++) {
        expect_error(1, "JSON", OFFER "--all %s --select '*, CAST(p AS JSON) AS j'", options[i]);
        expect_error(1, "was cut",
                     OFFER "--all %s --select \"*, (SELECT group_concat(repeat(seq, 900)) "
                           "FROM seq_1_to_1000) AS j\"",
                     options[i]);
    }
    expect_error(1, "no UTF-8 form", OFFER "--all --table legacy --keep --select n --batch 1");
    assert_int_equal(get_queue_depth("q"), 0);
}

TEST(a_mariadb_view_sends_json_as_its_table_does)
{
    use_new_database(MARIADB, ODBC);
    run_sql("CREATE TABLE t (id int PRIMARY KEY, j json, s longtext COLLATE utf8mb4_bin);"
            "INSERT INTO t VALUES (1, '[1]', '[2]');"
            "CREATE VIEW v AS SELECT j AS renamed, s, json_array(id) AS built FROM t GROUP BY id");
    expect_output("{\"renamed\":[1],\"s\":\"[2]\",\"built\":[1]}",
                  OFFER "--table v --all --keep >&2 && " RECEIVE);
}

TEST(a_question_mark_operator_is_refused_through_odbc)
{
    static const char *const options[] = {"--where \"j ? 'a'\"",
                                          "--all --select \"j ?| '{a}' AS x\""};
    use_new_database(DEFAULT_CONFIG_POSTGRES, ODBC);
    run_sql("CREATE TABLE t (id int PRIMARY KEY, j jsonb); INSERT INTO t VALUES (1, '{\"?\":1}')");
    for (size_t i = 0; i < QB_COUNT(options); i++)
        expect_error(1, "jsonb_exists()", OFFER "--table t --keep %s", options[i]);
    expect_output("{\"id\":1}", OFFER "--table t --keep --select id "
                                      "--where \"jsonb_exists(j, '?')\" >&2 && " RECEIVE);
}

TEST(a_retry_after_a_crash_sends_nothing_twice)
{
#define EXPORT "offer --db \"$DB\" --to q --table t --all --keep"
    use_new_database(SQLITE, ODBC);
    run_sql("CREATE TABLE t (id integer PRIMARY KEY); INSERT INTO t VALUES (1), (2)");
    expect_exit(KILLED, "FAULT_AT=exported:1 exec qbridge-faulty " EXPORT);
    expect_error(0, "nothing is sent again", "qbridge " EXPORT);
    assert_int_equal(get_queue_depth("q"), 2);
    expect_exit(KILLED, "FAULT_AT=exported:1 exec qbridge-faulty " EXPORT);
    assert_int_equal(get_queue_depth("q"), 4);
    run_sql("UPDATE t SET id = 3 WHERE id = 2");
    expect_error(1, "--after-crash skip", "qbridge " EXPORT);
    expect_exit(KILLED, "FAULT_AT=exported:1 exec qbridge-faulty " EXPORT " --after-crash skip");
    assert_contains(get_last_stderr(), "nothing is sent again");
    assert_int_equal(get_queue_depth("q"), 4);
    expect_error(0, "this is a new run", "qbridge " EXPORT " --after-crash send");
    assert_int_equal(get_queue_depth("q"), 6);
    expect_error(0, "its summary is lost", "qbridge " EXPORT " >/dev/full");
    assert_int_equal(get_queue_depth("q"), 8);

    /* A run that overlaps a live one is no retry. */
    const pid_t first_run =
        start_shell("FAULT_AT=exported:1 FAULT_DO='touch committed; sleep 0.5' exec "
                    "qbridge-faulty " EXPORT);
    wait_until("[ -e committed ]");
    expect_output("moved 2 rows", "qbridge " EXPORT " | cut -c 1-12");
    assert_int_equal(wait_for_exit(first_run), 0);
    assert_int_equal(get_queue_depth("q"), 12);
}

#define CASE(name) cmocka_unit_test_setup(name, setup_node)

int main(void)
{
    const struct CMUnitTest tests[] = {
        CASE(tables_and_views_are_exported_whole_and_in_order),
        CASE(expressions_keep_their_types),
        CASE(an_export_is_one_snapshot_and_needs_only_select),
        CASE(a_failed_export_sends_nothing),
        CASE(mariadb_never_alters_a_value_or_skips_a_key_silently),
        CASE(a_mariadb_view_sends_json_as_its_table_does),
        CASE(a_question_mark_operator_is_refused_through_odbc),
        CASE(a_retry_after_a_crash_sends_nothing_twice),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
