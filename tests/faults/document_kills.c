/* Orders move with their lines, from table to queue to table, through kills and beside a writer. */
#include "harness/database.h"

#define OFFER "offer --db \"$DB\" --table orders --include line --all --to q"
#define TAKE "take --db \"$DB\" --table orders_copy --include line=line_copy --from q"

enum {
    BATCH_SIZE = 100,
    MAX_STEP = 12
};

static void create_tables(const char *numbers)
{
    static const char *const suffixes[] = {"", "_copy"};
    for (size_t i = 0; i < QB_COUNT(suffixes); i++) {
        const char *orders = format_string("orders%s", suffixes[i]);
        const char *line = format_string("line%s", suffixes[i]);
        run_sql("CREATE TABLE %s (id integer PRIMARY KEY, customer varchar(20));"
                "CREATE TABLE %s (id integer PRIMARY KEY, order_id integer NOT NULL,"
                " sku varchar(20), FOREIGN KEY (order_id) REFERENCES %s (id) ON DELETE CASCADE);"
                "CREATE INDEX %s_order ON %s (order_id)",
                orders, line, orders, line, line);
    }
    run_sql("CREATE TABLE expected (id integer PRIMARY KEY, order_id integer, sku varchar(20));"
            "INSERT INTO orders SELECT seq, 'customer' FROM %s;"
            "INSERT INTO line SELECT 3 * id + n, id, 'initial' FROM orders,"
            " (SELECT 0 AS n UNION SELECT 1 UNION SELECT 2) numbers WHERE n < id %% 4;"
            "INSERT INTO expected SELECT * FROM line",
            numbers);
}

/* Returns whether the job was killed, at a step of the protocol or after a delay. */
static bool kill_job(const char *arguments, uint64_t *seed)
{
    const int status =
        random_below(seed, 2) == 0
            ? run_shell("FAULT_AT=%u $REPEATED_FAULTY %s --batch %d",
                        1 + random_below(seed, MAX_STEP), arguments, BATCH_SIZE)
            : run_shell("timeout -s KILL 0.%03u $UNSANITIZED %s --batch %d --limit %d",
                        20 + random_below(seed, 150), arguments, BATCH_SIZE, 10 * BATCH_SIZE);
    if (status != KILLED)
        check_exit(0, status, __FILE__, __LINE__);
    return status == KILLED;
}

static int get_order_count(void)
{
    return is_long_run() ? 100000 : 5000;
}

/* The table @p numbers has a row for each order, in its column "seq". */
static void run_campaign(server_kind kind, client_kind client, const char *numbers)
{
    uint64_t seed = kind + 1;
    use_new_database(kind, client);
    create_tables(numbers);
    const pid_t writer = start_shell("add-order-lines 1000000 %d", 2 * BATCH_SIZE);
    wait_until("$SQL <<<'SELECT 1 FROM expected WHERE id >= 1000000' | grep -q .");
    for (int kill_count = 0, round = 0; kill_count < (is_long_run() ? 100 : 6); round++) {
        assert_in_range(round, 0, 1000);
        kill_count += kill_job(round % 2 == 0 ? OFFER : TAKE, &seed) ? 1 : 0;
    }
    assert_string_not_equal(run_sql("SELECT count(*) FROM orders"), "0");
    expect_ok("qbridge " OFFER " && touch stop");
    assert_int_equal(wait_for_exit(writer), 0);
    expect_ok("$UNSANITIZED " OFFER " && qbridge " TAKE);
    print_message("%s lines were added\n",
                  run_sql("SELECT count(*) FROM expected WHERE id >= 1000000"));
    expect_sql(format_string("0|0|%d", get_order_count()),
               "SELECT (SELECT count(*) FROM orders), (SELECT count(*) FROM line), count(*) FROM "
               "orders_copy");
    expect_sql(
        "", "SELECT id FROM (SELECT * FROM expected UNION ALL SELECT * FROM line_copy) both_tables"
            " GROUP BY id, order_id, sku HAVING count(*) <> 2 LIMIT 9");
    assert_int_equal(get_queue_depth("q") + get_queue_depth("dead-xact"), 0);
    expect_all_resolved();
}

TEST(each_line_is_in_one_place_on_postgres)
{
    run_campaign(POSTGRES, LIBPQ, format_string("generate_series(1, %d) seq", get_order_count()));
}

TEST(each_line_is_in_one_place_on_mariadb)
{
    run_campaign(MARIADB, ODBC, format_string("seq_1_to_%d", get_order_count()));
}

TEST(each_line_is_in_one_place_on_sqlite)
{
    run_campaign(
        SQLITE, ODBC,
        format_string("(SELECT value AS seq FROM generate_series(1, %d))", get_order_count()));
}

#define CASE(name) cmocka_unit_test_setup(name, setup_node)

int main(void)
{
    const struct CMUnitTest tests[] = {CASE(each_line_is_in_one_place_on_postgres),
                                       CASE(each_line_is_in_one_place_on_mariadb),
                                       CASE(each_line_is_in_one_place_on_sqlite)};
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
