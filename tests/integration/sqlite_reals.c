/* A real in a SQLite column without an affinity keeps its type, its digits and its sign. */
#include "harness/sync.h"

#define COLUMNS "id integer PRIMARY KEY, a, b blob, name text UNIQUE"
#define DESCRIBE "SELECT id, typeof(a), quote(a), atan2(a, -1) < 0, atan2(b, -1) < 0 FROM "

static int setup_tables(void **state)
{
    const int status = setup_node(state);
    use_sync_database(SQLITE, ODBC, COLUMNS);
    return status;
}

/* Compares the columns a and b of each image in the queue. jq would reformat their numbers. */
static void expect_values(const char *expected)
{
    expect_output(expected, "$UNSANITIZED peek q | grep -Po '\"[ab]\":\\K[^,}]*' | xargs");
}

static void expect_identical_copy(void)
{
    expect_replica("t", nullptr);
    expect_sql(run_sql(DESCRIBE "t"), DESCRIBE "copy");
}

TEST(offer_and_take_keep_the_sign_of_a_zero)
{
    run_sql("INSERT INTO t (a, b) VALUES (-0.0, 0.0), (0, -0.0), (1767225600123456.0, -1.5)");
    const char *expected = run_sql(DESCRIBE "t");
    expect_ok("qbridge offer --db \"$DB\" --table t --all --to q");
    expect_values("-0.0 0.0 0 -0.0 1767225600123456.0 -1.5");
    expect_ok("qbridge take --db \"$DB\" --table copy --from q");
    expect_sql(expected, DESCRIBE "copy");
}

TEST(take_keeps_the_sign_of_a_zero_without_a_fraction)
{
    expect_ok("qbridge send q '{\"id\":1,\"a\":-0,\"b\":null}'");
    expect_ok("qbridge take --db \"$DB\" --table copy --from q");
    expect_sql("real|1", "SELECT typeof(a), atan2(a, -1) < 0 FROM copy");
}

TEST(sync_keeps_the_sign_of_a_zero_in_each_image)
{
    run_sql("INSERT INTO t VALUES (1, -0.0, 0.0, 'x')");
    expect_ok(SYNC "t");
    run_sql("INSERT INTO t VALUES (2, 0, -0.0, 'y'); UPDATE t SET a = 0.0, b = -0.0 WHERE id = 1;"
            "REPLACE INTO t VALUES (3, -0.0, -0.0, 'y')");
    expect_ok(SYNC "t");
    assert_string_equal(peek_operations(), "r1 c2 u1 d2 c3");
    expect_values("-0.0 0.0 0 -0.0 -0.0 0.0 0.0 -0.0 0 -0.0 -0.0 -0.0");
    expect_identical_copy();
    run_sql("DELETE FROM t WHERE id = 1");
    expect_ok(SYNC "t");
    expect_values("0.0 -0.0");
    expect_sql("0", "SELECT count(*) FROM sqlite_schema WHERE sql LIKE '%%atan2%%'");
}

TEST(tables_with_other_columns_and_a_condition_share_a_log)
{
    run_sql("CREATE TABLE u (a, new_row text, old_row text, b, PRIMARY KEY (a)) WITHOUT ROWID");
    expect_ok(SYNC "t && " SYNC "u --where 'b IS NOT NULL'");
    run_sql("INSERT INTO t (a) VALUES (-0.0); INSERT INTO u (a, b) VALUES (-0.0, 0.0);"
            "UPDATE u SET b = -0.0; UPDATE u SET b = NULL");
    expect_ok(SYNC "t");
    /* The key comes first in each message of u. */
    expect_values("-0.0 null -0.0 -0.0 0.0 -0.0 -0.0 0.0 -0.0 -0.0 -0.0 -0.0 -0.0");
}

TEST(sync_keeps_a_whole_real_with_many_digits)
{
    expect_ok(SYNC "t");
    run_sql("INSERT INTO t (a) VALUES (1767225600123456.0), (9007199254740994.0), "
            "(9223372036854775808.0), (123456789012345678.0)");
    expect_identical_copy();
}

#define CASE(name) cmocka_unit_test_setup(name, setup_tables)

int main(void)
{
    const struct CMUnitTest tests[] = {
        CASE(offer_and_take_keep_the_sign_of_a_zero),
        CASE(take_keeps_the_sign_of_a_zero_without_a_fraction),
        CASE(sync_keeps_the_sign_of_a_zero_in_each_image),
        CASE(tables_with_other_columns_and_a_condition_share_a_log),
        CASE(sync_keeps_a_whole_real_with_many_digits),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
