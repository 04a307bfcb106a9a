/* MySQL features that MariaDB lacks or has under another syntax. Each case runs on the server that
 * $MYSQLD selects. */
#include "harness/scenarios.h"

#define OFFER_FROM "qbridge offer --db \"$DB\" --to q --all --table "
#define TAKE_INTO "qbridge take --db \"$DB\" --from q --table "

static bool is_mysql(void)
{
    return getenv("MYSQLD") != nullptr;
}

static int setup_database(void **state)
{
    setup_node(state);
    use_new_database(MARIADB, ODBC);
    return 0;
}

TEST(a_type_with_an_internal_encoding_is_transferred_as_bytes)
{
    const bool has_vector = is_mysql() && strcmp(run_sql("SELECT LEFT(VERSION(), 2)"), "8.") != 0;
    run_sql(
        "CREATE TABLE s (id int PRIMARY KEY, v %s); CREATE TABLE t LIKE s; INSERT INTO s VALUES "
        "(1, %s)",
        has_vector ? "vector(2)" : "point",
        has_vector ? "STRING_TO_VECTOR('[1,2]')" : "POINT(1, 2)");
    const char *bytes = run_sql("SELECT HEX(v) FROM s");
    expect_output(bytes,
                  OFFER_FROM "s >&2 && qbridge peek q | jq -r .v | base64 -d | basenc --base16");
    expect_ok(TAKE_INTO "t");
    expect_sql(bytes, "SELECT HEX(v) FROM t");

    run_sql("CREATE TABLE texts (id int PRIMARY KEY, v text); INSERT INTO texts VALUES (2, "
            "'[1,2,33]')");
    expect_error(5, "is not binary", OFFER_FROM "texts && " TAKE_INTO "t");
}

TEST(a_value_is_whole_after_a_temporary_table)
{
    static const char *const options[] = {
        "t --keep --include child", "t --keep --order-by 'rand()'",
        "t --keep --select '*, s * 1 AS e' --order-by 'rand()'", "joined --keep --order-by id",
        "t --include child --where 'id IN (SELECT id FROM child)' --order-by f"};
    run_sql(
        "CREATE TABLE t (id int PRIMARY KEY, d double, f float, m double(30, 20), a time(6),"
        " b datetime(6), c timestamp(6) NULL, y year, w bit(64), n decimal(65, 30), s double);"
        "INSERT INTO t VALUES (1, -1.2345678901234567e100, -1.234567e-15,"
        " -0.00000123456789012345, '-838:59:58.999999', '9999-12-31 23:59:59.999999',"
        " '2038-01-01 01:01:01.999999', 2155, 18446744073709551615, -0.1, -1.2345678901234568e-15);"
        "CREATE TABLE child (k int PRIMARY KEY, id int, d double,"
        " FOREIGN KEY (id) REFERENCES t (id));"
        "INSERT INTO child VALUES (1, 1, -1.2345678901234568e-15), (2, 1, "
        "2.2250738585072014e-308);"
        "CREATE VIEW joined AS SELECT DISTINCT t.* FROM t JOIN child USING (id)");
    const char *row = capture_output(OFFER_FROM "t --keep >&2 && qbridge receive q | tr -d '}'");
    assert_non_null(strstr(row, "\"d\":-1.2345678901234567e+100"));
    for (size_t i = 0; i < QB_COUNT(options); i++) {
        if (is_mysql() && strstr(options[i], "--select"))
            continue;
        const char *body = capture_output(
            "qbridge offer --db \"$DB\" --to q %s --table %s >&2 && qbridge receive q",
            strstr(options[i], "--where") ? "" : "--all", options[i]);
        assert_memory_equal(body, row, strlen(row));
        if (strstr(options[i], "--select"))
            assert_non_null(strstr(body, "\"e\":-1.2345678901234568e-15"));
        if (strstr(options[i], "--include"))
            assert_non_null(strstr(body, "-1.2345678901234568e-15},{\"k\":2,\"id\":1,"
                                         "\"d\":2.2250738585072014e-308}"));
    }
}

TEST(a_unique_index_that_the_optimizer_ignores_still_serves_as_the_key)
{
    run_sql(
        "CREATE TABLE t (a int NOT NULL, b int NOT NULL, UNIQUE KEY z (b), UNIQUE KEY hidden (a) "
        "%s);"
        "INSERT INTO t VALUES (1, 3), (2, 2), (3, 1)",
        is_mysql() ? "INVISIBLE" : "IGNORED");
    expect_output("moved 3 rows", OFFER_FROM "t --batch 2");
    expect_sql("0", "SELECT count(*) FROM t");
}

TEST(json_keeps_every_digit_or_is_a_dead_letter)
{
    run_sql("CREATE TABLE t (id int PRIMARY KEY, doc json)");
    send_lines("{\"id\":1,\"doc\":[18446744073709551615,0.1]}"
               " {\"id\":2,\"doc\":[0.12345678901234567890123]}");
    expect_exit(is_mysql() ? 5 : 0, TAKE_INTO "t");
    if (is_mysql())
        expect_dead_letter("more digits than the column keeps");
    else
        expect_sql("[0.12345678901234567890123]", "SELECT doc FROM t WHERE id = 2");

    run_sql("GRANT SELECT, UPDATE, DELETE ON t TO %s", use_new_user());
    expect_output("\"array\"",
                  OFFER_FROM "t --allow-loss --limit 1 --dry-run | head -n 1 | jq '.doc | type'");
}

TEST(a_trigger_that_the_user_cannot_read_deletes_nothing)
{
    run_sql("CREATE TABLE t (id int PRIMARY KEY); CREATE TABLE other (id int);"
            "INSERT INTO t VALUES (1); INSERT INTO other VALUES (1);"
            "CREATE TRIGGER clean AFTER DELETE ON t FOR EACH ROW DELETE FROM other");
    const char *user = use_new_user();
    run_sql(
        "GRANT SELECT, INSERT, UPDATE, DELETE, CREATE ON %s.* TO %s; GRANT REFERENCES ON *.* TO %s",
        get_database_name(), user, user);
    expect_error(1, is_mysql() ? "would also delete 1 other rows" : "GRANT TRIGGER",
                 OFFER_FROM "t");
    expect_sql("1|1", "SELECT * FROM t, other");
}

/* Runs @p alteration of order_lines, which adds a cascade, during the first batch of an offer. The
 * statement waits for that batch's lock on the table, and so ends after the batch's last check. */
static void expect_new_cascade_stops_offer(const char *constraint, const char *alteration)
{
    run_sql("CREATE TABLE orders (id int PRIMARY KEY); CREATE TABLE order_lines (order_id int%s);"
            "CREATE TRIGGER slow BEFORE DELETE ON orders FOR EACH ROW DO SLEEP(1 / OLD.id);"
            "INSERT INTO orders VALUES (1), (8), (9), (10); INSERT INTO order_lines VALUES (10)",
            constraint);
    const pid_t job = start_shell(OFFER_FROM "orders --batch 1 2>/dev/null");
    wait_until("$SQL <<<'SHOW PROCESSLIST' | grep -q 'User sleep'");
    run_sql("SET foreign_key_checks = 0; ALTER TABLE order_lines %s ADD FOREIGN KEY (order_id)"
            " REFERENCES orders (id) ON DELETE CASCADE",
            alteration);
    assert_int_equal(wait_for_exit(job), 1);
    expect_sql("10", "SELECT order_id FROM order_lines");
}

TEST(a_cascade_whose_statement_began_before_the_last_check_stops_an_offer)
{
    expect_new_cascade_stops_offer("", "");
}

TEST(a_foreign_key_that_is_replaced_by_a_cascade_stops_an_offer)
{
    expect_new_cascade_stops_offer(", CONSTRAINT old FOREIGN KEY (order_id) REFERENCES orders (id)",
                                   "DROP FOREIGN KEY old,");
}

#define CASE(name) cmocka_unit_test_setup(name, setup_database)

int main(void)
{
    const struct CMUnitTest tests[] = {
        CASE(a_type_with_an_internal_encoding_is_transferred_as_bytes),
        CASE(a_value_is_whole_after_a_temporary_table),
        CASE(a_unique_index_that_the_optimizer_ignores_still_serves_as_the_key),
        CASE(json_keeps_every_digit_or_is_a_dead_letter),
        CASE(a_trigger_that_the_user_cannot_read_deletes_nothing),
        CASE(a_cascade_whose_statement_began_before_the_last_check_stops_an_offer),
        CASE(a_foreign_key_that_is_replaced_by_a_cascade_stops_an_offer),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
