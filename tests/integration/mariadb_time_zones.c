/* On a MariaDB server whose zone has daylight saving time, each TIMESTAMP keeps its instant, and
 * users' SQL keeps the server's zone. In Berlin, 2024-10-27 had the local time 02:30 twice. */
#include "harness/scenarios.h"
#include "harness/sync.h"

#define OFFER "qbridge offer --db \"$DB\" --to q --table t "
#define TAKE "qbridge take --db \"$DB\" --from q --table copy "
#define INSTANTS_QUERY "SELECT GROUP_CONCAT(UNIX_TIMESTAMP(ts) ORDER BY ts) FROM %s"
#define INSTANTS "0.0,1717196400.5,1729989000.0,1729990799.0,1729992600.0,1729996200.0"

static void use_berlin_database(const char *columns)
{
    use_sync_database(MARIADB, ODBC, columns);
    if (strcmp(run_sql("SELECT count(*) FROM mysql.time_zone_name WHERE name = 'Berlin'"), "0") ==
        0)
        expect_ok("(echo 'USE mysql;'; mariadb-tzinfo-to-sql /usr/share/zoneinfo/Europe/Berlin"
                  " Berlin) | $SQL");
    run_sql("SET GLOBAL time_zone = 'Berlin'");
}

static void insert_instants(void)
{
    run_sql("SET time_zone = '+00:00'; INSERT INTO t (id, ts) VALUES (1, 0), (1, '2024-05-31 "
            "23:00:00.5'),"
            " (1, '2024-10-27 00:30'), (1, '2024-10-27 00:59:59'), (1, '2024-10-27 01:30'),"
            " (1, '2024-10-27 02:30')");
}

TEST(an_offer_selects_and_updates_in_the_zone_of_the_server)
{
    use_berlin_database("id int, ts timestamp(1), sent datetime, PRIMARY KEY (id, ts)");
    insert_instants();
    expect_output("moved 1 row", OFFER "--where \"ts < '2024-06-01'\"");
    expect_output("moved 5 rows", OFFER "--where 'sent IS NULL' --set 'sent = now()'");
    expect_sql("5", "SELECT count(*) FROM t WHERE sent > now() - INTERVAL 10 MINUTE");
}

TEST(each_instant_of_a_repeated_hour_is_moved_once)
{
    static const char *const keys[] = {"id, ts", "ts, id", "ts"};
    for (size_t i = 0; i < 2 * QB_COUNT(keys); i++) {
        use_berlin_database(
            format_string("id int, ts timestamp(1), PRIMARY KEY (%s)", keys[i / 2]));
        insert_instants();
        expect_output("moved 6 rows", OFFER "--all --batch %d", i % 2 == 0 ? 1 : 100);
        expect_sql("0", "SELECT count(*) FROM t");
        expect_output("moved 6 messages", TAKE);
        expect_sql(INSTANTS, INSTANTS_QUERY, "copy");
    }
}

TEST(a_take_computes_defaults_in_the_zone_of_the_server)
{
    use_berlin_database("id int PRIMARY KEY, ts timestamp NULL, received datetime DEFAULT now(),"
                        " day date AS (date(ts)) STORED");
    send_lines("{\"id\":1,\"ts\":\"2024-05-31T23:00:00Z\"} {\"id\":2,\"ts\":null}"
               " {\"id\":3,\"ts\":\"2200-01-01T00:00:00Z\"}");
    expect_exit(5, TAKE);
    expect_dead_letter("2200-01-01");
    expect_sql("1717196400|2024-06-01\n|",
               "SELECT UNIX_TIMESTAMP(ts), day FROM copy"
               " WHERE received > now() - INTERVAL 10 MINUTE ORDER BY id");
}

/* The row's two instants have different UTC offsets, so no fixed offset is correct for both. */
TEST(a_generated_value_is_never_computed_at_another_offset)
{
    use_berlin_database("id int PRIMARY KEY, ts timestamp NULL, summer timestamp NULL,"
                        " day date AS (date(summer)) STORED");
    send_lines("{\"id\":1,\"ts\":\"2024-10-27T01:30:00Z\",\"summer\":\"2024-07-01T22:30:00Z\"}");
    expect_error(5, "a session in UTC can write the value", TAKE);
    expect_output("moved 1 message", "qbridge queue requeue dead-xact >&2 &&"
                                     " DB+=\"?InitStmt=SET%%20time_zone%%3D'%%2B00:00'\" && " TAKE);
    expect_sql("1729992600", "SELECT UNIX_TIMESTAMP(ts) FROM copy");
}

TEST(a_following_job_detects_that_a_datetime_has_become_a_timestamp)
{
    use_berlin_database("id int PRIMARY KEY, ts datetime");
    run_sql("INSERT INTO t VALUES (1, NULL)");
    const pid_t offer = start_shell("exec " OFFER "--all --follow >/dev/null");
    const pid_t take = start_shell("exec " TAKE "--follow >/dev/null");
    wait_until("$SQL <<<'SELECT count(*) FROM copy' | grep -x 1");
    run_sql("ALTER TABLE t MODIFY ts timestamp NULL; INSERT INTO t VALUES (2, '2024-07-01 12:00')");
    wait_until("$SQL <<<'SELECT count(*) FROM copy' | grep -x 2");
    expect_sql("2024-07-01 10:00:00", "SELECT max(ts) FROM copy");
    run_sql("DELETE FROM copy; ALTER TABLE copy MODIFY ts timestamp NULL;"
            "INSERT INTO t VALUES (3, '2024-07-01 12:00')");
    wait_until("$SQL <<<'SELECT count(*) FROM copy' | grep -x 1");
    expect_sql("2024-07-01 12:00:00", "SELECT ts FROM copy");
    expect_ok("kill %d %d", (int)offer, (int)take);
    assert_int_equal(wait_for_exit(offer), 0);
    assert_int_equal(wait_for_exit(take), 0);
}

TEST(a_table_is_moved_and_synced_in_oracle_mode)
{
    use_berlin_database("id int PRIMARY KEY, ts timestamp NULL, v text");
    run_sql("INSERT INTO t VALUES (1, NULL, NULL); SET GLOBAL sql_mode = 'ORACLE'");
    expect_ok(SYNC "t && " APPLY "--table copy");
    run_sql("INSERT INTO t VALUES (2, NULL, NULL)");
    expect_ok(SYNC "t && " APPLY "--table copy");
    expect_sql("2", "SET GLOBAL sql_mode = DEFAULT;"
                    "SELECT count(*) FROM copy WHERE ts IS NULL AND v IS NULL");
}

TEST(a_replica_has_the_instants_and_the_generated_values_of_its_source)
{
    use_berlin_database("id int, ts timestamp(1), v int, PRIMARY KEY (ts, id)");
    run_sql("ALTER TABLE t ADD hour int AS (hour(ts)) VIRTUAL; ALTER TABLE copy ADD hour int");
    insert_instants();
    expect_ok(SYNC "t && " APPLY "--table copy");
    expect_sql(INSTANTS, INSTANTS_QUERY, "copy");
    expect_sql("1", "SELECT hour FROM copy WHERE UNIX_TIMESTAMP(ts) = 1717196400.5");
    run_sql("UPDATE t SET v = 1 WHERE UNIX_TIMESTAMP(ts) = 1729989000;"
            "DELETE FROM t WHERE UNIX_TIMESTAMP(ts) = 1729992600");
    expect_ok(SYNC "t && " APPLY "--table copy");
    expect_sql("1729989000.0|5", "SELECT UNIX_TIMESTAMP(ts), (SELECT count(*) FROM copy) FROM copy"
                                 " WHERE v = 1");
}

#define CASE(name) cmocka_unit_test_setup(name, setup_node)

int main(void)
{
    const struct CMUnitTest tests[] = {
        CASE(an_offer_selects_and_updates_in_the_zone_of_the_server),
        CASE(each_instant_of_a_repeated_hour_is_moved_once),
        CASE(a_take_computes_defaults_in_the_zone_of_the_server),
        CASE(a_generated_value_is_never_computed_at_another_offset),
        CASE(a_following_job_detects_that_a_datetime_has_become_a_timestamp),
        CASE(a_table_is_moved_and_synced_in_oracle_mode),
        CASE(a_replica_has_the_instants_and_the_generated_values_of_its_source),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
