/* Syncing a table whose key has an ENUM or a SET. */
#include "harness/scenarios.h"
#include "harness/sync.h"

/* The order of these labels is not that of their text, nor of the numbers that they spell. */
#define LABELS "('5', 'z', '3', 'e', '1', 'a')"

static const char *format_labels(int label_count)
{
    return capture_output("seq -s, -f \"'m%%g'\" %d -1 1", label_count);
}

static long count_index_reads(void)
{
    return strtol(run_sql("SELECT SUM(VARIABLE_VALUE) FROM information_schema.GLOBAL_STATUS WHERE"
                          " VARIABLE_NAME IN ('HANDLER_READ_NEXT', 'HANDLER_READ_KEY')"),
                  nullptr, 10);
}

static void wait_for_session(const char *condition)
{
    wait_until("echo \"SELECT 'found' FROM information_schema.PROCESSLIST WHERE %s\" | $SQL |"
               " grep found",
               condition);
}

static void expect_same_rows(void)
{
    const char *query = "SELECT COUNT(*), SUM(CRC32(CONCAT(k, '/', id))) FROM";
    expect_sql(run_sql("%s t", query), "%s copy", query);
}

TEST(the_snapshot_reads_each_row_once_in_linear_time)
{
    const struct {
        const char *type, *key, *number;
        int row_count;
    } cases[] = {
        {"enum" LABELS, "k, id", "seq % 7", 6000},
        {"enum" LABELS, "k, id", "6", 30000},
        {"enum" LABELS, "tenant, k, id", "seq % 7", 6000},
        {"set('5', 'z', '3', '1')", "k, id", "seq % 16", 6000},
        {format_string("enum(%s)", format_labels(1200)), "k, id", "seq % 1201", 6000},
        {format_string("set(%s)", format_labels(64)), "k", "seq << 40 | (seq % 2) << 63", 6000},
        {format_string("set(%s)", format_labels(64)), "tenant, k", "seq << 40 | (seq % 2) << 63",
         6000},
    };
    for (size_t i = 0; i < QB_COUNT(cases); i++) {
        const int row_count = cases[i].row_count;
        use_new_database(MARIADB, ODBC);
        run_sql("CREATE TABLE t (tenant int, k %s, id int, PRIMARY KEY (%s)); SET sql_mode = '';"
                "INSERT INTO t SELECT seq %% 3, %s, seq FROM seq_1_to_%d",
                cases[i].type, cases[i].key, cases[i].number, row_count);
        const long previous_read_count = count_index_reads();
        expect_output(format_string("moved %d changes", row_count), SYNC "t");
        assert_true(count_index_reads() - previous_read_count < 5L * row_count);
        expect_output(format_string("%d", row_count),
                      "$UNSANITIZED peek q | grep -o '\"id\":[0-9]*}' | sort -u | wc -l");
        expect_ok("$UNSANITIZED queue purge q");
    }
}

TEST(a_change_of_the_labels_restarts_the_snapshot)
{
    use_sync_database(MARIADB, ODBC, "k enum('a', 'b', 'c'), id int, PRIMARY KEY (k, id)");
    run_sql("INSERT INTO t SELECT 1 + seq %% 3, seq FROM seq_1_to_900");
    /* The triggers cannot be installed while a row is locked, so the snapshot is repeated. */
    expect_ok(SYNC "t && $UNSANITIZED queue purge q");
    run_sql("UPDATE qbridge_capture SET state = 'reading' WHERE state = 'live'");
    const pid_t writer = start_shell("echo \"BEGIN; SELECT id FROM t WHERE k = 'b' AND id = 301"
                                     " FOR UPDATE; SELECT SLEEP(600)\" | $SQL");
    wait_for_session("STATE = 'User sleep'");
    const pid_t sync = start_shell("exec " SYNC "t");
    wait_for_session("INFO LIKE 'INSERT %= 301 ORDER%'");
    const pid_t alter = start_shell("echo \"ALTER TABLE t MODIFY k enum('c', 'b', 'a')\" | $SQL");
    wait_for_session("STATE LIKE '%metadata lock'");
    run_sql("KILL %s",
            run_sql("SELECT ID FROM information_schema.PROCESSLIST WHERE STATE = 'User sleep'"));
    (void)wait_for_exit(writer);
    assert_int_equal(wait_for_exit(alter), 0);
    assert_int_equal(wait_for_exit(sync), 0);
    expect_ok(APPLY "--table copy");
    expect_same_rows();
}

TEST(keys_with_the_same_text_are_refused)
{
    use_new_database(MARIADB, ODBC);
    run_sql("CREATE TABLE t (k enum('a', '') PRIMARY KEY);"
            "CREATE TABLE prefixed (k text, PRIMARY KEY (k(3)))");
    expect_error(1, "two rows could have keys with the same text", SYNC "t");
    expect_error(1, "the primary key has a prefix", SYNC "prefixed");
}

static void create_table(server_kind server, const char *labels)
{
    const bool is_postgres = server != MARIADB && server != SQLITE;
    use_new_database(server, is_postgres ? LIBPQ : ODBC);
    const char *type = server == MARIADB ? format_string("enum%s", labels) : "text";
    if (is_postgres)
        run_sql("CREATE TYPE label AS ENUM %s", labels);
    run_sql("CREATE TABLE t (k %s PRIMARY KEY, v int)", is_postgres ? "label" : type);
}

TEST(an_enum_key_reaches_each_kind_of_replica)
{
    static const struct {
        server_kind source, replica;
        const char *options;
    } cases[] = {{MARIADB, MARIADB, ""},
                 {MARIADB, POSTGRES, ""},
                 {MARIADB, SQLITE, ""},
                 {POSTGRES, MARIADB, ""},
                 {LOGICAL_POSTGRES, MARIADB, "--capture wal"},
                 {LOGICAL_POSTGRES, LOGICAL_POSTGRES, "--capture wal"}};
    for (size_t i = 0; i < QB_COUNT(cases); i++) {
        create_table(cases[i].source, LABELS);
        run_sql("INSERT INTO t VALUES ('5', 1), ('3', 2), ('e', 3), ('1', 4), ('z', 5)");
        expect_output("moved 5 changes", SYNC "t %s", cases[i].options);
        run_sql("DELETE FROM t WHERE k = '3'; UPDATE t SET k = 'a' WHERE k = '5';"
                "UPDATE t SET v = 6 WHERE k = 'e'");
        expect_ok(SYNC "t %s", cases[i].options);
        create_table(cases[i].replica, "('1', '3', '5', 'a', 'z', 'e')");
        expect_ok(APPLY);
        expect_sql("a|1\n1|4\nz|5\ne|6", "SELECT * FROM t ORDER BY v");
    }
}

TEST(a_replica_whose_labels_compare_equal_is_refused)
{
    create_table(POSTGRES, "('a', 'A')");
    run_sql("INSERT INTO t VALUES ('a', 1), ('A', 2)");
    expect_ok(SYNC "t");
    use_new_database(MARIADB, ODBC);
    run_sql("SET sql_mode = ''; CREATE TABLE t (k enum('a', 'A') PRIMARY KEY, v int)");
    expect_error(1, "two rows could be merged", APPLY);
    run_sql(
        "DROP TABLE t; CREATE TABLE t (k enum('a', 'A') COLLATE utf8mb4_bin PRIMARY KEY, v int)");
    expect_output("moved 2 changes", APPLY);
    expect_sql("a|1\nA|2", "SELECT * FROM t ORDER BY v");
}

#define CASE(name) cmocka_unit_test_setup(name, setup_node)

int main(void)
{
    const struct CMUnitTest tests[] = {
        CASE(the_snapshot_reads_each_row_once_in_linear_time),
        CASE(a_change_of_the_labels_restarts_the_snapshot),
        CASE(keys_with_the_same_text_are_refused),
        CASE(an_enum_key_reaches_each_kind_of_replica),
        CASE(a_replica_whose_labels_compare_equal_is_refused),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
