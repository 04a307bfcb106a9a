/* A MariaDB sync sends what a statement stored, and never makes the statement fail. */
#include "harness/sync.h"

static void expect_same_rows(void)
{
    expect_replica("t", nullptr);
    expect_sql(run_sql("SELECT * FROM t ORDER BY 1, 2"), "SELECT * FROM copy ORDER BY 1, 2");
}

TEST(a_row_that_update_ignore_skips_is_unchanged)
{
    use_sync_database(MARIADB, ODBC, "id integer PRIMARY KEY, email varchar(9) UNIQUE");
    run_sql("INSERT INTO t VALUES (3, 'a'), (4, 'b')");
    expect_replica("t", "r3 r4");
    run_sql("UPDATE IGNORE t SET id = 3 WHERE id = 4");
    expect_replica("t", "u4 r3");
    run_sql("UPDATE IGNORE t SET email = 'a' WHERE id = 4;"
            "UPDATE IGNORE t SET id = 9, email = 'a' WHERE id = 4;"
            "UPDATE IGNORE t, (SELECT 4 AS id) other SET email = 'a' WHERE t.id = other.id");
    expect_replica("t", "u4 u4 u4");
    /* Without FLUSH TABLES, the server fails any two triggers that write to one cached table. */
    run_sql(
        "FLUSH TABLES; LOCK TABLES t WRITE; UPDATE t SET id = id + 10 ORDER BY id; REPLACE INTO t "
        "VALUES (13, "
        "'c');"
        "DELETE FROM t WHERE id = 14; UNLOCK TABLES");
    expect_replica("t", "u13 u14 d13 c13 d14");
}

TEST(a_row_that_a_foreign_key_protects_is_unchanged)
{
    use_sync_database(MARIADB, ODBC, "id integer PRIMARY KEY, name varchar(9) UNIQUE");
    run_sql("CREATE TABLE child (name varchar(9) REFERENCES t (name));"
            "INSERT INTO t VALUES (1, 'a'); INSERT INTO child VALUES ('a')");
    expect_replica("t", "r1");
    run_sql("UPDATE IGNORE t SET name = 'A'; DELETE IGNORE FROM t;"
            "DELETE IGNORE t FROM t JOIN child USING (name)");
    expect_replica("t", "u1");
}

TEST(a_no_op_update_keeps_its_timestamp)
{
    use_sync_database(MARIADB, ODBC,
                      "id integer PRIMARY KEY, v integer,"
                      " updated_at timestamp(6) DEFAULT NOW(6) ON UPDATE NOW(6)");
    run_sql("INSERT INTO t (id, v) VALUES (1, 1), (2, 2)");
    expect_replica("t", "r1 r2");
    run_sql("UPDATE t SET v = v WHERE id = 1;"
            "INSERT INTO t (id, v) VALUES (2, 2) ON DUPLICATE KEY UPDATE v = 2");
    expect_replica("t", nullptr);
}

TEST(for_portion_of_keeps_the_remainders)
{
    use_sync_database(
        MARIADB, ODBC,
        "id integer, s date, e date, v integer, PERIOD FOR p (s, e), PRIMARY KEY (id, s)");
    run_sql("INSERT INTO t VALUES (1, '2020-01-01', '2021-01-01', 1)");
    expect_same_rows();
    run_sql("UPDATE t FOR PORTION OF p FROM '2020-03-01' TO '2020-04-01' SET v = 2");
    expect_same_rows();
    run_sql("DELETE FROM t FOR PORTION OF p FROM '2020-06-01' TO '2020-07-01'");
    expect_same_rows();
    run_sql("UPDATE t FOR PORTION OF p FROM '2020-02-01' TO '2020-08-01' SET v = v + 1;"
            "DELETE FROM t FOR PORTION OF p FROM '2020-01-15' TO '2020-05-01'");
    expect_same_rows();
}

TEST(a_renamed_table_stays_writable)
{
    use_sync_database(MARIADB, ODBC, "id integer PRIMARY KEY, v integer");
    run_sql("INSERT INTO t VALUES (1, 1), (2, 2)");
    expect_replica("t", "r1 r2");
    run_sql("RENAME TABLE t TO renamed; UPDATE renamed SET v = 3; DELETE FROM renamed WHERE id = 1;"
            "RENAME TABLE renamed TO t");
    expect_replica("t", "u1 u2 d1 t r2");
}

TEST(a_byte_with_no_utf8_form_is_a_dead_letter)
{
    use_sync_database(MARIADB, ODBC, "id integer PRIMARY KEY, a varchar(9) CHARSET cp1250");
    run_sql("INSERT INTO t VALUES (1, x'4181'), (2, x'8a3f225c'), (3, NULL), (4, '')");
    expect_exit(5, SYNC "t");
    assert_string_equal(peek_operations(), "r2 r3 r4");
    run_sql("INSERT INTO t VALUES (5, x'4281'); UPDATE t SET a = x'4381' WHERE id = 5");
    expect_exit(5, SYNC "t");
    expect_output("3", "$UNSANITIZED peek dead-xact | grep -c '<0x4[123]81>'");
    run_sql("UPDATE t SET a = 'valid' WHERE id = 1; DELETE FROM t WHERE id = 5");
    expect_replica("t", "r2 r3 r4 u1 d5");
}

TEST(keys_with_the_same_utf8_form_are_not_merged)
{
    use_sync_database(MARIADB, ODBC,
                      "k varchar(5) CHARSET cp932 COLLATE cp932_bin PRIMARY KEY, v integer,"
                      " note varchar(5) CHARSET cp932");
    run_sql("INSERT INTO t VALUES (x'8790', 1, NULL), (x'81e0', 2, x'81e0')");
    expect_exit(5, SYNC "t");
    run_sql("UPDATE t SET v = 3 WHERE v = 1; DELETE FROM t WHERE v = 3");
    expect_exit(5, SYNC "t");
    expect_ok(APPLY "--table copy");
    expect_sql("81E0|2|81E0", "SELECT HEX(k), v, HEX(note) FROM copy");
}

#define SJIS_COLUMNS "k varchar(5) COLLATE sjis_japanese_nopad_ci PRIMARY KEY, v text CHARSET sjis"
/* 0x955C ends with the byte of a backslash, and 0x8981 0x5F contains 0x815F. */
#define INSERT_SJIS_ROWS                                                                           \
    "INSERT INTO t VALUES (x'5c', x'433a5c61'), ('a', x'955c89815f'), ('b', NULL);"
#define SELECT_SJIS_ROWS "SELECT HEX(k), HEX(v) FROM %s ORDER BY 1"

TEST(a_sjis_backslash_keeps_its_byte_in_a_replica)
{
    use_sync_database(MARIADB, ODBC, SJIS_COLUMNS);
    run_sql(INSERT_SJIS_ROWS);
    expect_ok(SYNC "t && " APPLY "--table copy");
    expect_sql(run_sql(SELECT_SJIS_ROWS, "t"), SELECT_SJIS_ROWS, "copy");
    run_sql("INSERT INTO t VALUES (x'5c5c', x'5c'); DELETE FROM t WHERE k = x'5c';"
            "UPDATE t SET v = x'5c' WHERE k = 'b'");
    expect_ok(SYNC "t && " APPLY "--table copy");
    expect_sql(run_sql(SELECT_SJIS_ROWS, "t"), SELECT_SJIS_ROWS, "copy");
}

TEST(a_sjis_backslash_keeps_its_byte_in_an_offer_and_a_take)
{
    use_sync_database(MARIADB, ODBC, SJIS_COLUMNS);
    run_sql(INSERT_SJIS_ROWS);
    const char *expected_rows = run_sql(SELECT_SJIS_ROWS, "t");
    expect_ok("qbridge offer --db \"$DB\" --to q --table t --all");
    expect_sql("0", "SELECT COUNT(*) FROM t");
    expect_ok("qbridge send q '{\"k\":\"c\",\"v\":\"é\"}'");
    expect_error(5, "0xC3A9 to 'sjis'", "qbridge take --db \"$DB\" --from q --table copy");
    expect_sql(expected_rows, SELECT_SJIS_ROWS, "copy");
}

TEST(a_value_that_converts_back_to_other_bytes_is_refused)
{
    use_sync_database(MARIADB, ODBC,
                      "id integer PRIMARY KEY, s text CHARSET sjis, c text CHARSET cp932,"
                      " u text CHARSET ujis");
    run_sql("INSERT INTO t VALUES (1, x'815f', '', ''), (2, '', x'8790', ''), (3, '', '', x'a1c0'),"
            " (4, x'5c', x'5c', x'5c')");
    expect_exit(5, SYNC "t");
    run_sql("INSERT INTO t SELECT id + 4, s, c, u FROM t");
    expect_exit(5, SYNC "t");
    assert_string_equal(peek_operations(), "r4 c8");
    expect_exit(5, "qbridge offer --db \"$DB\" --to q --table t --all");
    expect_sql("1,2,3,5,6,7", "SELECT GROUP_CONCAT(id ORDER BY id) FROM t");
}

TEST(a_long_text_of_quotes_and_backslashes_is_captured)
{
    use_sync_database(MARIADB, ODBC, "id integer PRIMARY KEY, document longtext");
    expect_ok(SYNC "t");
    run_sql("INSERT INTO t VALUES (1, REPEAT(CONCAT('a\"', CHAR(92 USING utf8mb4)), 100000))");
    expect_ok(SYNC "t && " APPLY "--table copy");
    expect_sql("300000|1", "SELECT LENGTH(copy.document), copy.document = t.document FROM copy, t");
}

TEST(ddl_that_is_undone_between_runs_sends_a_truncation)
{
    use_sync_database(MARIADB, ODBC, "id integer PRIMARY KEY, parent_id integer");
    run_sql("CREATE TABLE parent (id integer PRIMARY KEY); INSERT INTO parent VALUES (1), (2);"
            "INSERT INTO t VALUES (1, 1), (2, 2)");
    expect_replica("t", "r1 r2");
    run_sql(
        "SET foreign_key_checks = 0;"
        "ALTER TABLE t ADD CONSTRAINT f FOREIGN KEY (parent_id) REFERENCES parent (id) ON DELETE "
        "CASCADE;"
        "SET foreign_key_checks = 1; DELETE FROM parent WHERE id = 1;"
        "ALTER TABLE t DROP FOREIGN KEY f");
    expect_replica("t", "t r2");

    run_sql("ALTER TABLE t PARTITION BY RANGE (id) (PARTITION p1 VALUES LESS THAN (10))");
    expect_replica("t", "t r2");
    run_sql("ALTER TABLE t ADD PARTITION (PARTITION p2 VALUES LESS THAN (30));"
            "INSERT INTO t VALUES (21, 1); ALTER TABLE t DROP PARTITION p2");
    expect_replica("t", "c21 t r2");
}

TEST(dropping_a_table_of_the_log_fails_no_write_and_hides_no_change)
{
    static const char *const suffixes[] = {"", "_gap", "_active"};
    use_sync_database(MARIADB, ODBC, "id integer PRIMARY KEY, v integer");
    expect_replica("t", "");
    const char *log = get_log_name();
    run_sql("DROP TABLE %s, %s_gap; INSERT INTO t VALUES (1, 1)", log, log);
    expect_replica("t", "t r1");
    for (size_t i = 0; i < QB_COUNT(suffixes); i++) {
        run_sql("DROP TABLE %s%s; UPDATE t SET v = v + 1", log, suffixes[i]);
        expect_error(0, "changes may have been missed", SYNC "t");
    }
    expect_same_rows();
}

/* Each round starts in the second of the previous CREATE_TIME of the log. */
TEST(renaming_the_log_and_back_hides_no_change)
{
    use_sync_database(MARIADB, ODBC, "id integer PRIMARY KEY, v integer");
    expect_ok(SYNC "t");
    const char *log = get_log_name();
    for (int id = 1; id <= 2; id++) {
        run_sql("RENAME TABLE %s TO moved, %s_gap TO moved_gap, %s_active TO moved_active;"
                "INSERT INTO t VALUES (%d, 1);"
                "RENAME TABLE moved TO %s, moved_gap TO %s_gap, moved_active TO %s_active",
                log, log, log, id, log, log, log);
        expect_replica("t", id == 1 ? "t r1" : "t r1 r2");
    }
    run_sql("OPTIMIZE TABLE %s; INSERT INTO t VALUES (3, 1)", log);
    expect_replica("t", "c3");
}

#define CASE(name) cmocka_unit_test_setup(name, setup_node)

int main(void)
{
    const struct CMUnitTest tests[] = {
        CASE(a_row_that_update_ignore_skips_is_unchanged),
        CASE(a_row_that_a_foreign_key_protects_is_unchanged),
        CASE(a_no_op_update_keeps_its_timestamp),
        CASE(for_portion_of_keeps_the_remainders),
        CASE(a_renamed_table_stays_writable),
        CASE(a_byte_with_no_utf8_form_is_a_dead_letter),
        CASE(keys_with_the_same_utf8_form_are_not_merged),
        CASE(a_sjis_backslash_keeps_its_byte_in_a_replica),
        CASE(a_sjis_backslash_keeps_its_byte_in_an_offer_and_a_take),
        CASE(a_value_that_converts_back_to_other_bytes_is_refused),
        CASE(a_long_text_of_quotes_and_backslashes_is_captured),
        CASE(ddl_that_is_undone_between_runs_sends_a_truncation),
        CASE(dropping_a_table_of_the_log_fails_no_write_and_hides_no_change),
        CASE(renaming_the_log_and_back_hides_no_change),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
