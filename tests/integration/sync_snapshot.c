/* A snapshot sends each selected row once, however its ranges and packed rows meet the batches. */
#include "harness/sync.h"

#define COLUMNS "id integer PRIMARY KEY, v text"

typedef struct large_table {
    server_kind server;
    client_kind client;
    const char *rows;
} large_table;

/* The values have every character that delimits a record. On PostgreSQL one is too long to be
 * packed. */
static const large_table TABLES[] = {
    {POSTGRES, LIBPQ,
     "n, CASE n WHEN 700 THEN repeat('x', 20000) ELSE"
     " (ARRAY['a', ')(', '\")', '\\\")', '', NULL, 'é,'])[n % 7 + 1] END FROM generate_series(1, "
     "1500) n"},
    {MARIADB, ODBC, "seq, ELT(seq % 7, '(a', x'00', x'5c', x'2c27', '', 'é') FROM seq_1_to_1500"}};

static void use_large_table(const large_table *table)
{
    use_sync_database(table->server, table->client, COLUMNS);
    run_sql("INSERT INTO t SELECT %s", table->rows);
}

static void expect_each_row_once(void)
{
    expect_output("true", "$UNSANITIZED peek q | jq -s 'map(.key.id) == [range(1; 1501)] and"
                          " (map(.source.sequence) | . == unique) and all(.op == \"r\")'");
    expect_replica("t", nullptr);
}

static void expect_packed_rows(void)
{
    expect_sql("R", "SELECT DISTINCT op FROM %s WHERE ascii(op) = ascii('R')", get_log_name());
}

TEST(packed_rows_are_sent_in_batches_of_any_size)
{
    static const char *const options[] = {"", "--batch 250", "--batch 70"};
    for (const large_table *table = TABLES; table < TABLES + QB_COUNT(TABLES); table++) {
        for (size_t i = 0; i < QB_COUNT(options); i++) {
            use_large_table(table);
            expect_output("moved 1500 changes", SYNC "t %s", options[i]);
            expect_each_row_once();
        }
    }
}

TEST(a_snapshot_resumes_inside_a_packed_row)
{
    for (const large_table *table = TABLES; table < TABLES + QB_COUNT(TABLES); table++) {
        use_large_table(table);
        expect_output("moved 199 changes", SYNC "t --limit 199");
        expect_packed_rows();
        expect_output("moved 30 changes", SYNC "t --limit 30");
        expect_output("moved 1271 changes", SYNC "t");
        expect_each_row_once();
    }
}

TEST(a_packed_row_that_is_too_large_for_the_queue_stops_the_sync_at_that_row)
{
    for (const large_table *table = TABLES; table < TABLES + QB_COUNT(TABLES); table++) {
        use_large_table(table);
        run_sql("UPDATE t SET v = repeat(chr(1), 6000) WHERE id = 450");
        expect_ok("qbridge queue set q --max-message-bytes 30000");
        expect_error(1, "too large", SYNC "t");
        expect_output("449", "$UNSANITIZED peek q | wc -l");
        expect_ok("qbridge queue set q --max-message-bytes 100000");
        expect_output("moved 1051 changes", SYNC "t");
        expect_each_row_once();
    }
}

TEST(mariadb_rows_that_are_too_long_to_be_packed_are_sent)
{
    static const char *const updates[] = {"repeat('x', 60000) WHERE id = 700",
                                          "repeat('x', 1000) WHERE id < 200"};
    for (size_t i = 0; i < QB_COUNT(updates); i++) {
        use_large_table(&TABLES[1]);
        run_sql("UPDATE t SET v = %s", updates[i]);
        expect_output("moved 1500 changes", SYNC "t");
        expect_each_row_once();
    }
}

TEST(a_restart_of_mariadb_keeps_the_numbers_of_a_packed_row)
{
    use_large_table(&TABLES[1]);
    expect_output("moved 99 changes", SYNC "t --limit 99");
    expect_packed_rows();
    expect_ok("%s && %s", get_server_command("crash"), get_server_command("start"));
    run_sql("UPDATE t SET v = 'new' WHERE id = 1");
    expect_sql("0",
               "SELECT count(*) FROM %s u, %s r WHERE u.op = 'u' AND r.op = 'R' AND u.seq < r.seq "
               "+ r.old_row",
               get_log_name(), get_log_name());
}

TEST(a_packed_mariadb_snapshot_waits_for_an_open_write)
{
    use_large_table(&TABLES[1]);
    run_sql("CREATE TABLE first (" COLUMNS "); INSERT INTO first VALUES (1, 'a')");
    /* Installs the triggers, and stops before the snapshot of t. */
    expect_output("moved 1 change", SYNC "first --table t --limit 1");
    expect_sql("reading|",
               "SELECT state, reached FROM qbridge_capture WHERE id = 2 AND state <> 'counter'");
    expect_ok("$UNSANITIZED queue purge q");
    const pid_t writer =
        start_shell("run-open-transaction 'UPDATE t SET v = 1 WHERE id = 500; SELECT 1' >session");
    wait_until("test -s session");
    const pid_t job = start_shell("exec " SYNC "first --table t");
    wait_until("$UNSANITIZED peek q | grep '\"id\":499,'");
    expect_ok("touch commit");
    assert_int_equal(wait_for_exit(writer), 0);
    assert_int_equal(wait_for_exit(job), 0);
    expect_output("\"1\"",
                  "$UNSANITIZED peek q | jq 'select(.key.id == 500 and .op == \"r\").after.v'");
    expect_replica("t", nullptr);
}

TEST(a_snapshot_sends_only_the_rows_that_match_the_condition)
{
    static const server_kind servers[] = {POSTGRES, MARIADB, SQLITE};
    for (size_t i = 0; i < QB_COUNT(servers); i++) {
        use_sync_database(servers[i], servers[i] == POSTGRES ? LIBPQ : ODBC, COLUMNS);
        /* On every database, the first range has no matching row. */
        run_sql(
            "INSERT INTO t WITH RECURSIVE n (id) AS (SELECT 0 UNION ALL SELECT id + 1 FROM n"
            " WHERE id < 99) SELECT a.id * 100 + b.id, NULL FROM n a, n b;"
            "UPDATE t SET v = 'a' WHERE id IN (9500, 9502); UPDATE t SET v = 'b' WHERE id = 9501");
        expect_ok(SYNC "t --where \"v = 'a' OR v = 'c'\"");
        assert_string_equal(peek_operations(), "r9500 r9502");
    }
}

#define CASE(name) cmocka_unit_test_setup(name, setup_node)

int main(void)
{
    const struct CMUnitTest tests[] = {
        CASE(packed_rows_are_sent_in_batches_of_any_size),
        CASE(a_snapshot_resumes_inside_a_packed_row),
        CASE(a_packed_row_that_is_too_large_for_the_queue_stops_the_sync_at_that_row),
        CASE(mariadb_rows_that_are_too_long_to_be_packed_are_sent),
        CASE(a_restart_of_mariadb_keeps_the_numbers_of_a_packed_row),
        CASE(a_packed_mariadb_snapshot_waits_for_an_open_write),
        CASE(a_snapshot_sends_only_the_rows_that_match_the_condition),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
