/* Exchanges changes with Debezium itself, on Kafka Connect. */
#include "harness/kafka.h"

#define CONNECT "\"$SOURCE/tests/bench/peers/kafka-connect/run\" "
#define CREATE_TABLE                                                                               \
    "CREATE TABLE t (id int PRIMARY KEY, b bigint, n numeric(12, 3), v numeric, d double "         \
    "precision,"                                                                                   \
    " yes boolean, s text, bin bytea, j jsonb, day date, tm time, at timestamp, tz timestamptz,"   \
    " u uuid, big text, big_json jsonb); ALTER TABLE t ALTER big SET STORAGE EXTERNAL,"            \
    " ALTER big_json SET STORAGE EXTERNAL"
#define QUERY                                                                                      \
    "SELECT id, b, trim_scale(n::numeric), trim_scale(v::numeric), d, yes, s, bin, j::jsonb, "     \
    "day, tm, at, tz, u, md5(big),"                                                                \
    " md5(big_json::jsonb::text) FROM t ORDER BY id"

static int start_worker(void **state)
{
    setup_kafka(state);
    use_new_database(LOGICAL_POSTGRES, LIBPQ);
    setenv("PGPORT", format_string("%d", get_server_port()), 1);
    expect_ok(CONNECT "start worker ${KAFKA_HOSTS#*:}");
    return 0;
}

static int stop_worker([[maybe_unused]] void **state)
{
    return run_shell(CONNECT "stop worker");
}

static void insert_rows(void)
{
    run_sql(CREATE_TABLE "; INSERT INTO t SELECT n, 9007199254740993, -1234.5, "
                         "0.000012345678901234567890, 2.2e-308, true, 'é\"\\', '\\x00ff',"
                         " '{\"a\": [1, null]}', '2026-01-02', '23:59:59.999999', '1969-12-31 "
                         "23:59:59.999999', '2026-01-02 03:04:05.123456+02', gen_random_uuid(),"
                         " repeat(md5(n::text), 999), to_jsonb(repeat('y', 9000)) FROM "
                         "generate_series(1, 3) n; INSERT INTO t (id, v) VALUES (4, 1e20), (5, 0)");
}

/* The update leaves the out-of-line values as they are. */
static void change_rows(void)
{
    run_sql("UPDATE t SET n = id WHERE id < 3; UPDATE t SET id = 14 WHERE id = 4; DELETE FROM t "
            "WHERE id = 3");
}

TEST(the_jdbc_sink_builds_an_equal_table_from_a_sync)
{
#define SYNC "qbridge sync --db \"$DB\" --table t --to $Q --format debezium --capture wal"
    insert_rows();
    expect_ok(SYNC);
    change_rows();
    expect_ok(SYNC " && " SYNC " --remove && $SQL <<<\"" QUERY "\" >expected");
    use_new_database(POSTGRES, LIBPQ);
    /* The sink would create an unconstrained decimal as a double. It adds the other columns. */
    run_sql("CREATE TABLE t (id int PRIMARY KEY, v numeric)");
    /* The driver joins a batch into one upsert, which must not have two changes of a row. */
    expect_ok("PGPORT=%d " CONNECT "sink worker sink$$ %s topics=$TOPIC use.reduction.buffer=true",
              get_server_port(), get_database_name());
    wait_until("grep -oE 'ERROR.{,300}' worker/output >&2; $SQL <<<\"" QUERY
               "\" | diff - expected >&2");
}

TEST(an_apply_builds_an_equal_table_from_debezium)
{
    insert_rows();
    const char *name = format_string("source%s", get_database_name());
    setenv("TOPIC", format_string("%s.public.t", name), 1);
    expect_ok(CONNECT "source worker %s %s", name, get_database_name());
    wait_until("(($(" READ_TOPIC "| wc -l) == 5))");
    change_rows();
    wait_until("(($(" READ_TOPIC "-f '%%o\\n' | wc -l) == 12))");
    expect_ok(READ_TOPIC "| grep -c __debezium_unavailable_value && $SQL <<<\"" QUERY
                         "\" >expected");
    use_new_database(POSTGRES, LIBPQ);
    expect_ok(
        "qbridge take --apply --create-tables --from kafka://$KAFKA_HOSTS/$TOPIC --db \"$DB\"");
    expect_ok("$SQL <<<\"" QUERY "\" | diff - expected >&2");
}

#define CASE(name) cmocka_unit_test_setup_teardown(name, start_worker, stop_worker)

int main(void)
{
    const struct CMUnitTest tests[] = {
        CASE(the_jdbc_sink_builds_an_equal_table_from_a_sync),
        CASE(an_apply_builds_an_equal_table_from_debezium),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
