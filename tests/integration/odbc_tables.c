/* Rows moved between kinds of database, and tables specific to MariaDB and SQLite. */
#include "harness/items.h"

#define OFFER_FROM "qbridge offer --db \"$DB\" --to q --all --table "
#define TAKE_INTO "qbridge take --db \"$DB\" --from q --table "

static void expect_round_trip(const char *expected_file)
{
    expect_output("moved 3003 messages", TAKE_INTO "t");
    expect_output("moved 3003 rows", OFFER_FROM "t");
    expect_ok("qbridge peek q | cmp - %s", expected_file);
}

TEST(rows_round_trip_through_three_databases)
{
    use_new_database(POSTGRES, LIBPQ);
    const char *postgres_env = format_string("DB='%s' SQL='%s'", getenv("DB"), getenv("SQL"));
    run_sql(
        "CREATE TABLE a (id bigint PRIMARY KEY, t text, d numeric(52, 2), r float8, flag boolean,"
        " b bytea, day date, at timestamp, zoned timestamptz, j json);"
        "INSERT INTO a VALUES (9223372036854775807, E'\U0001F600 \"\\\\ ''?\\n',"
        " 12345678901234567890123456789012345678901234567890.10, 0.30000000000000004, true,"
        " '\\x00ff5c', '1000-01-01', '2027-03-04 23:59:58.123456', '2027-03-04 05:00+05:45',"
        " '{\"a\":[1.10,null]}'), (-1, '', 0, 5e-324, false, '', NULL, NULL, NULL, 'null');"
        "INSERT INTO a (id) VALUES (0);"
        "INSERT INTO a SELECT n, repeat('\u00e9', n), n / 7.0, n / 7.0, n %% 2 = 0, int4send(n),"
        " date '2000-01-01' + n, '2000-01-01'::timestamp + n * interval '1.001 s', now(), "
        "to_json(n)"
        " FROM generate_series(1, 3000) n;"
        "CREATE TABLE t (LIKE a INCLUDING ALL); INSERT INTO t TABLE a");
    expect_ok(OFFER_FROM "t && qbridge peek q >sent");

    use_new_database(MARIADB, ODBC);
    run_sql(
        "CREATE TABLE t (id bigint PRIMARY KEY, t text, d decimal(52, 2), r double, flag bit(1),"
        " b blob, day date, at datetime(6), zoned timestamp(6) NULL, j json)");
    expect_round_trip("sent");
    use_new_database(SQLITE, ODBC);
    run_sql(
        "CREATE TABLE t (id integer PRIMARY KEY, t text, d decimal_text, r double, flag boolean,"
        " b blob, day date, at datetime, zoned timestamptz, j json)");
    expect_round_trip("sent");

    expect_output("moved 3003 messages\n3003",
                  "%s; " TAKE_INTO "t && $SQL -c 'SELECT count(*) FROM a, t WHERE a.id = t.id AND"
                  " ROW(a.*)::text = ROW(t.*)::text'",
                  postgres_env);
}

TEST(mariadb_types_round_trip_in_any_time_zone)
{
    use_new_database(MARIADB, ODBC);
    run_sql(
        "CREATE TABLE a (id bigint unsigned PRIMARY KEY, f float, bits bit(64), y year, e "
        "enum('x', 'y'),"
        " s set('p', 'q'), tm time(3), ts timestamp(6) NULL, u uuid, fixed binary(3), tiny "
        "tinyint(1),"
        " nul text, twice bigint AS (tiny * 2));"
        "CREATE TABLE t LIKE a; INSERT INTO a VALUES (18446744073709551615, 16777216, "
        "x'ffffffffffffffff',"
        " 2027, 'y', 'p,q', '-838:59:59.5', '2027-10-31 01:30:00.5', uuid(), x'00', 7, x'610062',"
        " DEFAULT); INSERT INTO a (id) VALUES (18446744073709551614);"
        "INSERT INTO t (id, f, bits, y, e, s, tm, ts, u, fixed, tiny, nul)"
        " SELECT id, f, bits, y, e, s, tm, ts, u, fixed, tiny, nul FROM a;"
        "SET GLOBAL time_zone = '+05:45'");
    expect_ok(OFFER_FROM "t --batch 1");
    assert_contains(capture_output("qbridge peek q"), "\"ts\":\"2027-10-31T01:30:00.5Z\"");
    expect_ok(TAKE_INTO "t");
    expect_sql("2", "SET GLOBAL time_zone = '+00:00';"
                    "SELECT count(*) FROM (SELECT * FROM a INTERSECT SELECT * FROM t) same");
}

TEST(mariadb_tables_that_cannot_be_moved_safely_are_refused)
{
    use_new_database(MARIADB, ODBC);
    run_sql("CREATE TABLE old (id integer PRIMARY KEY) ENGINE MyISAM; INSERT INTO old VALUES (1);"
            "CREATE TABLE heap (id integer UNIQUE); INSERT INTO heap VALUES (NULL), (NULL)");
    expect_ok("qbridge send q '{\"id\":2}'");
    expect_error(1, "the storage engine is MyISAM", OFFER_FROM "old");
    expect_error(1, "the storage engine is MyISAM", TAKE_INTO "old");
    expect_error(1, "no primary key", OFFER_FROM "heap");
    expect_exit(1, "qbridge doctor --db $DB --table old");
    assert_contains(get_last_stdout(), "MyISAM");
    run_sql(
        "CREATE TABLE qbridge_marker (run varchar(80), seq bigint, outcome text) ENGINE MyISAM");
    expect_error(1, "the storage engine is MyISAM", TAKE_INTO "heap --commit marker");
    run_sql("SET GLOBAL innodb_flush_log_at_trx_commit = 2");
    const int status = run_shell(TAKE_INTO "heap");
    assert_contains(get_last_stderr(), "innodb_flush_log_at_trx_commit");
    expect_sql("1|2", "SET GLOBAL innodb_flush_log_at_trx_commit = 1;"
                      "SELECT (SELECT count(*) FROM old), (SELECT count(*) FROM heap)");
    assert_int_equal(status, 1);
    assert_int_equal(get_queue_depth("q"), 1);
}

TEST(mariadb_without_strict_mode_truncates_nothing)
{
    use_new_database(MARIADB, ODBC);
    run_sql(
        "CREATE TABLE t (a tinytext, b tinyint, c varchar(9) CHARACTER SET latin1, d varbinary(2),"
        " e enum('x'), f float, y year); SET GLOBAL sql_mode = ''");
    expect_ok(
        "{ printf '{\"a\":\"%%256s\"}\\n' x; printf '%%s\\n' '{\"b\":128}' '{\"c\":\"\U0001F600\"}'"
        " '{\"d\":\"AAAA\"}' '{\"e\":\"z\"}' '{\"f\":16777217}' '{\"y\":69}'; yes '{\"b\":1}' | "
        "head -n 50 || true;"
        " echo '{\"b\":999}'; } | qbridge send q --lines");
    expect_exit(5, TAKE_INTO "t");
    assert_string_equal(get_last_stdout(), "moved 50 messages, 8 dead-lettered");
    expect_sql("50|50", "SET GLOBAL sql_mode = DEFAULT; SELECT count(*), sum(b) FROM t");
}

TEST(a_mariadb_password_stays_out_of_the_store_and_the_errors)
{
    use_new_database(MARIADB, ODBC);
    create_tables();
    fill_source(3);
    run_sql("CREATE USER guarded@'127.0.0.1' IDENTIFIED BY 's3cr3t;}@'; GRANT ALL ON %s.* TO"
            " guarded@'127.0.0.1'; GRANT REFERENCES ON *.* TO guarded@'127.0.0.1'",
            get_database_name());
    expect_exit(
        KILLED,
        "DB=${DB/root/guarded:s3cr3t%%3B%%7D%%40}; FAULT_AT=decided:1 qbridge-faulty " OFFER);
    expect_exit(1, "grep -r s3cr3t node");
    expect_error(4, "Access denied", "qbridge tx recover");
    expect_ok("MYSQL_PWD='s3cr3t;}@' qbridge tx recover");
    expect_all_resolved();
    expect_error(1, "Access denied", "DB=${DB/root/guarded:s3cr3t}; qbridge " OFFER);
    assert_null(strstr(get_last_stderr(), "s3cr3t"));
}

TEST(sqlite_keeps_whatever_type_each_value_has)
{
    use_new_database(SQLITE, ODBC);
    run_sql(
        "CREATE TABLE a (n integer, t text, any, r real); CREATE TABLE t (n integer, t text, any, "
        "r real);"
        "INSERT INTO a VALUES ('seven', x'00ff', 1, 9e999), (1.5, 'a' || char(0) || 'b', '1', 0.1 "
        "+ 0.2),"
        " (9007199254740993, '007', x'31', 'NaN'), (NULL, NULL, NULL, NULL), (NULL, NULL, NULL, "
        "NULL);"
        "INSERT INTO t SELECT * FROM a");
    expect_ok(OFFER_FROM "t --batch 2 && " TAKE_INTO "t");
    expect_sql("5", "SELECT count(*) FROM a, t WHERE a.rowid = t.rowid AND quote(a.n) = quote(t.n)"
                    " AND hex(a.t) = hex(t.t) AND typeof(a.t) = typeof(t.t) AND quote(a.any) ="
                    " quote(t.any) AND a.r IS t.r");
}

TEST(a_rollback_that_sqlite_makes_by_itself_commits_nothing_twice)
{
    use_new_database(SQLITE, ODBC);
    create_tables();
    fill_source(9);
    run_sql("DROP TABLE dst; CREATE TABLE dst (id integer, note text UNIQUE ON CONFLICT ROLLBACK);"
            "UPDATE src SET note = 'twin' WHERE id IN (2, 5)");
    expect_exit(5, "qbridge " OFFER " && qbridge " TAKE);
    expect_sql("8", "SELECT count(*) FROM dst");
    expect_each_once(9, false);
    expect_all_resolved();
}

TEST(rows_that_change_after_prefetch_are_sent_with_their_new_values)
{
    use_new_database(SQLITE, ODBC);
    create_tables();
    fill_source(3000);
    expect_ok("echo \"UPDATE src SET note = 'new' WHERE id = 1001\" >change;"
              "FAULT_AT=published:1 FAULT_DO='sleep 0.2; $SQL <change' qbridge-faulty " OFFER
              " --batch 1000");
    expect_output("{\"id\":1001,\"note\":\"new\"}", "qbridge peek q --match id=1001");
    expect_each_once(3000, false);
}

TEST(the_generic_dialect_retries_beside_another_writer_of_sqlite)
{
    use_new_database(SQLITE, GENERIC_ODBC);
    create_tables();
    fill_source(600);
    run_sql("PRAGMA journal_mode = WAL");
    /* A transaction that has read cannot write after another transaction has committed. */
    const pid_t writer = start_shell("wait-for-file moving && insert-rows-slowly 601 700 0.002");
    expect_ok("FAULT_AT=published:1 FAULT_DO='touch moving' qbridge-faulty " OFFER " --batch 3");
    assert_int_equal(wait_for_exit(writer), 0);
    expect_each_once(700, false);
    expect_all_resolved();
}

TEST(text_is_utf8_through_every_driver_in_the_c_locale)
{
    static const server_kind servers[] = {POSTGRES, MARIADB, SQLITE};
    for (size_t i = 0; i < QB_COUNT(servers); i++) {
        use_new_database(servers[i], ODBC);
        run_sql("CREATE TABLE \"gr\u00f6\u00dfe\" (\"\u00e9 ?\" varchar(9) PRIMARY KEY);"
                "INSERT INTO \"gr\u00f6\u00dfe\" VALUES ('a'), ('\U0001F600')");
        expect_output("{\"\u00e9 ?\":\"\U0001F600\"}",
                      "export LC_ALL=C; " OFFER_FROM
                      "gr\u00f6\u00dfe --batch 1 >&2 && qbridge peek q"
                      " | tail -n 1 && " TAKE_INTO "gr\u00f6\u00dfe >&2");
        expect_sql("\U0001F600", "SELECT * FROM \"gr\u00f6\u00dfe\" WHERE \"\u00e9 ?\" <> 'a'");
    }
}

#define CASE(name) cmocka_unit_test_setup(name, setup_node)

int main(void)
{
    const struct CMUnitTest tests[] = {
        CASE(rows_round_trip_through_three_databases),
        CASE(mariadb_types_round_trip_in_any_time_zone),
        CASE(mariadb_tables_that_cannot_be_moved_safely_are_refused),
        CASE(mariadb_without_strict_mode_truncates_nothing),
        CASE(a_mariadb_password_stays_out_of_the_store_and_the_errors),
        CASE(sqlite_keeps_whatever_type_each_value_has),
        CASE(a_rollback_that_sqlite_makes_by_itself_commits_nothing_twice),
        CASE(rows_that_change_after_prefetch_are_sent_with_their_new_values),
        CASE(the_generic_dialect_retries_beside_another_writer_of_sqlite),
        CASE(text_is_utf8_through_every_driver_in_the_c_locale),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
