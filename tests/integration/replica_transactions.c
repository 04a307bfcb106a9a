/* A replica gets each transaction of a write-ahead log whole or not at all. */
#include "harness/peers.h"
#include "harness/wal.h"

#include <signal.h>

#define QUICK_SYNC                                                                                 \
    "$UNSANITIZED sync --capture wal --db \"$DB\" --to q --table source.t --table source.other "
/* Each source transaction writes its own number to `batch`, in rows that no other one writes. */
#define COUNT_SPLIT                                                                                \
    "SELECT count(*) FROM (SELECT FROM t GROUP BY batch HAVING count(DISTINCT xmin::text) > 1) "   \
    "split"
#define COUNT_COMMITS "SELECT count(DISTINCT xmin::text) FROM t"

static void create_tables(void)
{
    run_sql("CREATE SCHEMA source; CREATE TABLE source.t (id serial PRIMARY KEY, batch integer, "
            "note text);"
            "CREATE TABLE source.other (id serial PRIMARY KEY);"
            "CREATE TABLE t (id integer PRIMARY KEY, batch integer, note text); CREATE TABLE other "
            "(id integer PRIMARY KEY)");
    expect_ok(QUICK_SYNC);
}

static int setup_tables(void **state)
{
    const int status = setup_logical_postgres(state);
    create_tables();
    return status;
}

static void commit_transactions(int first, int last, int row_count, int note_size)
{
    run_sql("DO $$ BEGIN FOR i IN %d..%d LOOP INSERT INTO source.t (batch, note) SELECT i, "
            "repeat('x', %d) FROM generate_series(1, %d);"
            " INSERT INTO source.other DEFAULT VALUES; COMMIT; END LOOP; END $$",
            first, last, note_size, row_count);
}

TEST(small_transactions_share_a_commit_and_none_is_split)
{
    commit_transactions(1, 40, 6, 1);
    expect_output("moved 280 changes", QUICK_SYNC ">/dev/null && " APPLY "--batch 30");
    expect_sql("0", COUNT_SPLIT);
    expect_sql("8", COUNT_COMMITS);

    commit_transactions(41, 80, 6, 1);
    expect_output("moved 240 changes", QUICK_SYNC ">/dev/null && " APPLY "--batch 10 --subject t");
    expect_sql("0", COUNT_SPLIT);
}

TEST(a_transaction_that_exceeds_a_batch_is_invisible_until_it_is_whole)
{
    commit_transactions(1, 2, 3, 1);
    commit_transactions(3, 3, 600, 10000);
    expect_ok(QUICK_SYNC "--limit 500");
    expect_error(0, "492 changes wait for the rest", APPLY);
    expect_sql("6", "SELECT count(*) FROM t");

    const pid_t apply = start_shell("exec " APPLY "--follow");
    wait_until("$SQL <<<\"SELECT 1 FROM pg_stat_activity WHERE state = 'idle in transaction' AND "
               "backend_xid IS NOT NULL\" | grep .");
    expect_sql("6", "SELECT count(*) FROM t");
    expect_ok(QUICK_SYNC);
    wait_until("[ $($SQL <<<'SELECT count(*) FROM other') = 3 ]");
    expect_sql("606", "SELECT count(*) FROM t");
    kill(apply, SIGTERM);
    assert_int_equal(wait_for_exit(apply), 0);
}

TEST(a_table_that_first_occurs_within_a_large_transaction_is_bound)
{
    commit_transactions(1, 1, 600, 10000);
    expect_output("moved 601 changes", QUICK_SYNC ">/dev/null && " APPLY);
    expect_sql("other\nt", "SELECT target_table FROM qbridge_binding ORDER BY 1");
}

TEST(an_invalid_change_holds_back_its_whole_transaction)
{
    run_sql("ALTER TABLE other ADD CHECK (id <> 3)");
    commit_transactions(1, 4, 5, 1);
    expect_error(1, "table \"other\", key {\"id\":3}", QUICK_SYNC "&& " APPLY);
    expect_sql("10|2", "SELECT count(*), max(batch) FROM t");
    run_sql("DELETE FROM source.other WHERE id = 3");
    expect_output("moved 13 changes", QUICK_SYNC ">/dev/null && " APPLY);
}

TEST(a_limit_ends_with_a_transaction)
{
    commit_transactions(1, 3, 5, 1);
    expect_output("moved 12 changes", QUICK_SYNC ">/dev/null && " APPLY "--limit 7");
}

#define MOVE_TO_PEER "$UNSANITIZED move --from q --to east/q "
#define APPLY_FROM_PEER "qbridge take --apply --db \"$DB\" --from east/q "

TEST(the_queue_of_a_peer_keeps_transactions_whole)
{
    use_new_database(LOGICAL_POSTGRES, LIBPQ);
    create_tables();
    commit_transactions(1, 40, 6, 1);
    commit_transactions(41, 41, 99, 1);
    expect_ok(QUICK_SYNC "&& " MOVE_TO_PEER "--limit 350");
    expect_error(0, "70 changes wait for the rest", APPLY_FROM_PEER "--batch 30");
    expect_sql("240", "SELECT count(*) FROM t");
    expect_sql("10", COUNT_COMMITS);
    expect_sql("0", COUNT_SPLIT);

    run_sql("ALTER TABLE other ADD CHECK (id <> 43)");
    commit_transactions(42, 44, 5, 1);
    expect_ok(QUICK_SYNC "&& " MOVE_TO_PEER);
    expect_error(1, "table \"other\", key {\"id\":43}", APPLY_FROM_PEER "--batch 30");
    expect_sql("42", "SELECT max(batch) FROM t");
    run_sql("DELETE FROM source.other WHERE id = 43");
    expect_ok(QUICK_SYNC "&& " MOVE_TO_PEER);
    expect_output("moved 13 changes", APPLY_FROM_PEER "--batch 4");
    expect_sql("354", "SELECT count(*) FROM t");
    assert_int_equal(get_peer_queue_depth("q"), 0);
    stop_peer_server();
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(small_transactions_share_a_commit_and_none_is_split, setup_tables),
        cmocka_unit_test_setup(a_transaction_that_exceeds_a_batch_is_invisible_until_it_is_whole,
                               setup_tables),
        cmocka_unit_test_setup(a_table_that_first_occurs_within_a_large_transaction_is_bound,
                               setup_tables),
        cmocka_unit_test_setup(an_invalid_change_holds_back_its_whole_transaction, setup_tables),
        cmocka_unit_test_setup(a_limit_ends_with_a_transaction, setup_tables),
        cmocka_unit_test_setup(the_queue_of_a_peer_keeps_transactions_whole, setup_online_peer),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
