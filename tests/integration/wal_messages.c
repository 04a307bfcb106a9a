/* The messages of a sync from the write-ahead log. */
#include "harness/wal.h"

/* Large and random enough to be stored out of line. */
#define LONG_TEXT "(SELECT string_agg(md5(n::text), '') FROM generate_series(1, 300) n)"
#define WITHOUT_POSITION                                                                           \
    "jq -c '{subject, group, headers, body: (.body | del(.source | .sequence, .ts_ms,"             \
    " .transaction_id, .commit_lsn, .ends_transaction))}'"

static void sync_both_modes(const char *options)
{
    expect_ok(WAL_SYNC "t %s && $UNSANITIZED sync --db \"$DB\" --to expected --table t %s", options,
              options);
}

static void expect_equal_queues(long message_count)
{
    assert_int_equal(get_queue_depth("q"), message_count);
    expect_ok("diff <($UNSANITIZED peek q --json | " WITHOUT_POSITION ")"
              " <($UNSANITIZED peek expected --json | " WITHOUT_POSITION ")");
}

TEST(messages_equal_those_of_triggers_under_any_settings)
{
    static const char *const settings[] = {"DateStyle = 'SQL, DMY'", "IntervalStyle = sql_standard",
                                           "TimeZone = 'Asia/Kolkata'", "bytea_output = escape",
                                           "extra_float_digits = -3"};
    expect_ok("$UNSANITIZED queue create expected");
    run_sql("CREATE TYPE mood AS ENUM ('sad', 'glad'); CREATE TYPE pair AS (a int, b text);"
            "CREATE TABLE t (id numeric, \"Zone $1\" timestamptz, PRIMARY KEY (id, \"Zone $1\"),"
            " doubled numeric GENERATED ALWAYS AS (id * 2) STORED, m mood, p pair, cash money,"
            " data bytea, j jsonb, f float8, span interval, day date, list int[], flags bit(3),"
            " shout text GENERATED ALWAYS AS (upper(note)) STORED, note text);"
            "INSERT INTO t VALUES (1.50, '2024-03-04 05:06+02', DEFAULT, 'sad', (1, 'x \"y\"'),"
            " -1234.5, '\\x00ff', 'null', 0.1::float8 + 0.2, '1 year -2 hours', '2024-03-04',"
            " '{1,NULL}', '101', DEFAULT, E'a\\\\,\"\\n') ;");
    for (size_t i = 0; i < QB_COUNT(settings); i++)
        run_sql("ALTER DATABASE %s SET %s", get_database_name(), settings[i]);
    sync_both_modes("--subject 'mood.{m}'");
    run_sql("INSERT INTO t (id, \"Zone $1\", m, note) VALUES (2, 'infinity', 'glad', '');"
            "UPDATE t SET m = 'glad', note = 'NULL' WHERE id < 2; UPDATE t SET id = 3 WHERE id < 2;"
            "DELETE FROM t WHERE id = 3; TRUNCATE t");
    sync_both_modes("--subject 'mood.{m}'");
    expect_equal_queues(6);
}

TEST(a_selection_gives_the_messages_of_triggers)
{
    static const char options[] = "--columns id,total --where \"state = 'open' AND total > 2\"";
    expect_ok("$UNSANITIZED queue create expected");
    run_sql("CREATE TYPE state AS ENUM ('open', 'closed');"
            "CREATE TABLE t (id int PRIMARY KEY, state state, secret text, n int,"
            " total int GENERATED ALWAYS AS (n * 2) STORED);"
            "INSERT INTO t VALUES (1, 'open', 'hidden', 5), (2, 'closed', 'hidden', 5),"
            " (3, NULL, 'hidden', 5)");
    sync_both_modes(options);
    run_sql("UPDATE t SET state = 'open' WHERE id = 2; UPDATE t SET n = 0 WHERE id = 1;"
            "UPDATE t SET n = 6 WHERE id = 2; UPDATE t SET n = 7 WHERE id = 3; DELETE FROM t WHERE "
            "id <> 2");
    sync_both_modes("");
    assert_string_equal(peek_operations(), "r1 c2 d1 u2");
    expect_equal_queues(4);
    expect_output("true", "$UNSANITIZED peek q | tail -n 1 | jq .source.ends_transaction");
    expect_exit(1, "$UNSANITIZED peek q --json | grep hidden");
}

TEST(a_column_that_is_left_out_never_replaces_a_dropped_key)
{
    run_sql("CREATE TABLE t (id int PRIMARY KEY, secret text, code int)");
    expect_ok(WAL_SYNC "t --columns id,code");
    run_sql("ALTER TABLE t DROP id, ADD PRIMARY KEY (code); INSERT INTO t VALUES ('hidden', 1)");
    expect_ok(SYNC "t --columns code");
    assert_string_equal(peek_operations(), "c t r");
    expect_exit(1, "$UNSANITIZED peek q --json | grep hidden");
}

TEST(a_row_is_not_sent_if_its_condition_lacks_a_column)
{
    run_sql("CREATE TABLE t (id int PRIMARY KEY, deleted_at date)");
    expect_ok(WAL_SYNC "t --where 'deleted_at IS NULL'");
    run_sql("ALTER TABLE t RENAME deleted_at TO removed_at; INSERT INTO t VALUES (1, now()), (2, "
            "NULL); ALTER TABLE t RENAME removed_at TO deleted_at");
    expect_ok(SYNC "t");
    assert_string_equal(peek_operations(), "t r2");
}

TEST(a_generated_column_that_cannot_be_recomputed_is_refused)
{
    static const char *const expressions[] = {"twice(id)", "f::text", "tableoid"};
    const bool is_streamed = get_postgres_version() >= 180000;
    run_sql("CREATE FUNCTION twice(int) RETURNS int IMMUTABLE LANGUAGE sql AS 'SELECT 2 * $1'");
    for (size_t i = 0; i < QB_COUNT(expressions); i++) {
        run_sql("CREATE TABLE t%zu (id int PRIMARY KEY, f float8, g text GENERATED ALWAYS AS (%s) "
                "STORED)",
                i, expressions[i]);
        expect_exit(is_streamed ? 0 : 1, WAL_SYNC "t%zu --columns '*'", i);
        assert_contains(get_last_stderr(), is_streamed ? "" : "generated column \"g\"");
        expect_ok(WAL_SYNC "t%zu --columns id,f", i);
    }
    run_sql("INSERT INTO t2 VALUES (1, 2)");
    expect_ok(SYNC "t2");
    expect_output("{\"id\":1,\"f\":2}", "$UNSANITIZED peek q | tail -n 1 | jq -c .after");
    if (get_postgres_version() >= 160000)
        return;
    run_sql("CREATE TABLE t (id int PRIMARY KEY, g int) PARTITION BY RANGE (id);"
            "CREATE TABLE part (id int NOT NULL, g int GENERATED ALWAYS AS (id) STORED);"
            "ALTER TABLE t ATTACH PARTITION part DEFAULT");
    expect_error(1, "generated only in partition", SYNC "t --columns '*'");
}

TEST(a_condition_that_fails_for_a_change_stops_the_sync_and_not_the_writer)
{
    run_sql("CREATE TABLE t (id int PRIMARY KEY, n int); CREATE TABLE copy (LIKE t INCLUDING ALL)");
    expect_ok(WAL_SYNC "t --where '10 / n > 1'");
    run_sql("INSERT INTO t VALUES (1, 0)");
    expect_error(1, "division by zero", SYNC "t");
    run_sql("UPDATE t SET n = 1");
    expect_ok(SYNC "t --resnapshot");
    expect_replica("t", "t r1");
}

TEST(out_of_line_values_are_whole)
{
    run_sql("UPDATE t SET note = " LONG_TEXT " WHERE id = 1");
    expect_replica("t", "u1");
    run_sql("UPDATE t SET id = 3 WHERE id = 1");
    expect_ok(SYNC "t");
    expect_output("[9600,9600]",
                  "$UNSANITIZED peek q | jq -c '[.before.note, .after.note | length]'");
    expect_replica("t", "u3");
}

TEST(transactions_arrive_in_commit_order_and_are_marked)
{
    run_sql("BEGIN; INSERT INTO t VALUES (3); SAVEPOINT s; INSERT INTO t VALUES (9); ROLLBACK TO s;"
            "INSERT INTO t VALUES (4); PREPARE TRANSACTION 'first'");
    expect_ok("seq 5 7 | $SQL -c 'COPY t (id) FROM STDIN'");
    run_sql("BEGIN; INSERT INTO t VALUES (10); ROLLBACK");
    expect_ok(SYNC "t");
    run_sql("COMMIT PREPARED 'first'");
    run_sql("SET synchronous_commit = off; SELECT pg_replication_origin_create('other');"
            "SELECT pg_replication_origin_session_setup('other');"
            "SELECT pg_logical_emit_message(false, 'qbridge', 'x'); DELETE FROM t WHERE id = 1;"
            "SELECT pg_replication_origin_session_reset(), pg_replication_origin_drop('other')");
    expect_ok(SYNC "t");
    expect_output("[[false,false,true],[false,true],[true]]",
                  "$UNSANITIZED peek q | jq -sc 'map(.source) | group_by(.commit_lsn) |"
                  " map(map(.ends_transaction))'");
    expect_replica("t", "c5 c6 c7 c3 c4 d1");
}

TEST(a_run_can_end_inside_a_transaction)
{
    run_sql("INSERT INTO t SELECT generate_series(3, 7)");
    run_sql("INSERT INTO t VALUES (8)");
    for (int i = 0; i < 3; i++)
        expect_output("moved 2 changes", SYNC "t --limit 2");
    expect_replica("t", "c3 c4 c5 c6 c7 c8");
}

TEST(a_large_transaction_needs_little_memory)
{
    const int row_count = is_long_run() ? 10000000 : 300000;
    run_sql("INSERT INTO t SELECT n, repeat('x', 100) FROM generate_series(3, %d) n",
            row_count + 2);
    expect_ok("/usr/bin/time -f %%M -o memory $UNSANITIZED sync --db \"$DB\" --to q --table t");
    assert_int_equal(get_queue_depth("q"), row_count);
    assert_in_range(strtol(read_text_file("memory"), nullptr, 10), 1, 64 << 10);
}

TEST(a_full_queue_loses_nothing)
{
    run_sql("INSERT INTO t SELECT n, repeat('x', 1000) FROM generate_series(3, 12) n");
    expect_ok("$UNSANITIZED queue set q --max-bytes 8K");
    expect_error(1, "full", SYNC "t");
    assert_in_range(get_queue_depth("q"), 1, 9);
    expect_ok("$UNSANITIZED queue set q --max-bytes 0");
    expect_replica("t", "c3 c4 c5 c6 c7 c8 c9 c10 c11 c12");
}

TEST(text_that_is_not_utf8_becomes_a_dead_letter)
{
    run_sql("CREATE DATABASE raw TEMPLATE template0 ENCODING SQL_ASCII LOCALE 'C'");
    setenv("DB", format_string("postgresql://postgres@127.0.0.1:%d/raw", get_server_port()), 1);
    expect_ok("$SQL -d raw -c \"CREATE TABLE t (id int PRIMARY KEY, note text);"
              " INSERT INTO t VALUES (1, E'\\\\x81'), (2, 'a')\"");
    expect_error(5, "not UTF-8", WAL_SYNC "t");
    expect_ok("$SQL -d raw -c \"INSERT INTO t VALUES (3, E'\\\\x82'), (4, 'b')\"");
    expect_error(5, "not UTF-8", SYNC "t");
    assert_string_equal(peek_operations(), "r2 c4");
    assert_int_equal(get_queue_depth("dead-xact"), 2);
}

TEST(a_cycle_through_a_replica_is_detected)
{
    expect_ok("$UNSANITIZED queue create back");
    expect_ok("qbridge sync --capture wal --db \"$DB\" --to back --table copy");
    expect_output("2", "$UNSANITIZED peek back | jq '.source.lineage | split(\" \") | length' | "
                       "sort -u");
}

#define CASE(name) cmocka_unit_test_setup(name, setup_wal_sync)
#define EMPTY_CASE(name) cmocka_unit_test_setup(name, setup_logical_postgres)

int main(void)
{
    const struct CMUnitTest tests[] = {
        EMPTY_CASE(messages_equal_those_of_triggers_under_any_settings),
        EMPTY_CASE(a_selection_gives_the_messages_of_triggers),
        EMPTY_CASE(a_column_that_is_left_out_never_replaces_a_dropped_key),
        EMPTY_CASE(a_row_is_not_sent_if_its_condition_lacks_a_column),
        EMPTY_CASE(a_generated_column_that_cannot_be_recomputed_is_refused),
        EMPTY_CASE(a_condition_that_fails_for_a_change_stops_the_sync_and_not_the_writer),
        CASE(out_of_line_values_are_whole),
        CASE(transactions_arrive_in_commit_order_and_are_marked),
        CASE(a_run_can_end_inside_a_transaction),
        CASE(a_large_transaction_needs_little_memory),
        CASE(a_full_queue_loses_nothing),
        EMPTY_CASE(text_that_is_not_utf8_becomes_a_dead_letter),
        CASE(a_cycle_through_a_replica_is_detected),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
