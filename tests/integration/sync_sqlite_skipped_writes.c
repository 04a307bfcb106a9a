/* A sync misses no SQLite change that skips its triggers. */
#include <signal.h>

#include "harness/sync.h"

#define COLUMNS "id integer PRIMARY KEY, v integer"

TEST(a_sqlite_trigger_that_skips_later_triggers_hides_no_change)
{
    static const char *const raises[] = {"IGNORE", "FAIL, 'stop'"};
    for (size_t i = 0; i < QB_COUNT(raises); i++) {
        use_sync_database(SQLITE, ODBC, COLUMNS);
        run_sql("INSERT INTO t VALUES (1, 1), (2, 2), (3, 3)");
        expect_replica("t", "r1 r2 r3");
        run_sql("CREATE TRIGGER skip AFTER DELETE ON t BEGIN SELECT RAISE(%s); END", raises[i]);
        run_shell("$SQL <<<'DELETE FROM t WHERE id = 1'");
        expect_replica("t", "t r2 r3");
        run_sql("VACUUM");
        run_shell("$SQL <<<'DELETE FROM t WHERE id = 2'");
        expect_replica("t", "d2");
    }
}

/* Runs @p statement in a connection whose TEMP trigger skips the AFTER triggers of @p event. */
static void run_with_skipping_trigger(const char *event, const char *condition,
                                      const char *statement)
{
    expect_ok("$SQL <<<\"CREATE TEMP TRIGGER skip AFTER %s ON t WHEN %s BEGIN SELECT "
              "RAISE(IGNORE); END; %s\"",
              event, condition, statement);
}

TEST(a_temporary_sqlite_trigger_that_skips_later_triggers_hides_no_change)
{
    static const char *const writes[][3] = {
        {"INSERT", "1", "INSERT INTO t VALUES (0, 5)"},
        {"INSERT", "NEW.v = 5", "INSERT INTO t (v) VALUES (5), (6)"},
        {"INSERT", "1", "REPLACE INTO t VALUES (1, 5)"},
        {"INSERT", "1", "PRAGMA recursive_triggers = ON; REPLACE INTO t VALUES (1, 5)"},
        {"UPDATE", "1", "INSERT INTO t VALUES (1, 5) ON CONFLICT DO UPDATE SET v = 5"},
        {"UPDATE", "NEW.v = 5", "UPDATE t SET v = 5; UPDATE t SET v = 6"},
        {"UPDATE", "1", "UPDATE t SET id = 7 WHERE id = 1; INSERT INTO t VALUES (1, 1)"},
        {"DELETE", "1", "DELETE FROM t WHERE id = 1"}};
    for (size_t i = 0; i < QB_COUNT(writes); i++) {
        use_sync_database(SQLITE, ODBC, COLUMNS);
        run_sql("INSERT INTO t VALUES (1, 1), (2, 2)");
        expect_replica("t", "r1 r2");
        run_with_skipping_trigger(writes[i][0], writes[i][1], writes[i][2]);
        expect_error(0, "a writer skipped the capture triggers", SYNC "t");
        expect_replica("t", nullptr);
    }
}

TEST(a_following_sync_detects_a_skipped_sqlite_write_that_enclosed_other_writes)
{
    use_sync_database(SQLITE, ODBC, COLUMNS);
    run_sql("INSERT INTO t VALUES (1, 1), (2, 2); CREATE TRIGGER nested BEFORE DELETE ON t BEGIN "
            "INSERT OR IGNORE INTO t VALUES (2, 0), (3, 0), (2, 0), (3, 0); END");
    expect_replica("t", "r1 r2");
    const pid_t job = start_shell("exec " SYNC "t --follow");
    run_sql("UPDATE t SET v = 0 WHERE id = 1");
    wait_until("$UNSANITIZED peek q | grep '\"op\":\"u\"'");
    run_with_skipping_trigger("DELETE", "1", "DELETE FROM t WHERE id = 1");
    wait_until("$UNSANITIZED peek q | grep '\"op\":\"r\"'");
    kill(job, SIGTERM);
    assert_int_equal(wait_for_exit(job), 0);
    expect_replica("t", nullptr);
}

TEST(a_sqlite_write_without_effect_sends_nothing)
{
    use_sync_database(SQLITE, ODBC, COLUMNS " UNIQUE");
    run_sql("INSERT INTO t VALUES (1, 1), (2, 2); CREATE TRIGGER keep BEFORE DELETE ON t "
            "WHEN OLD.id = 2 BEGIN SELECT RAISE(IGNORE); END");
    expect_replica("t", "r1 r2");
    run_sql(
        "INSERT OR IGNORE INTO t (v) VALUES (1), (3), (2); DELETE FROM t WHERE id > 1;"
        "UPDATE OR IGNORE t SET v = 2 WHERE id = 1;"
        "INSERT INTO t VALUES (1, 4), (1, 5), (1, 6) ON CONFLICT DO UPDATE SET v = excluded.v;"
        "CREATE TEMP TRIGGER nested AFTER UPDATE ON t BEGIN UPDATE t SET v = 8 WHERE v = 7; END;"
        "UPDATE t SET v = 7 WHERE id = 1; DROP TRIGGER nested; INSERT OR IGNORE INTO t VALUES (2, "
        "9)");
    expect_replica("t", "c3 d3 u1 u1 u1 u1 u1");
    expect_sql("0", "SELECT count(*) FROM %s",
               run_sql("SELECT name FROM sqlite_schema WHERE name GLOB '*_open'"));
}

TEST(a_skipped_sqlite_update_is_detected_although_its_values_compare_equal)
{
    static const char *const assignments[] = {"name = 'A'", "untyped = 1.0"};
    for (size_t i = 0; i < QB_COUNT(assignments); i++) {
        use_sync_database(SQLITE, ODBC,
                          "id integer PRIMARY KEY, name text COLLATE NOCASE, untyped");
        run_sql("INSERT INTO t VALUES (1, 'a', 1)");
        expect_replica("t", "r1");
        run_with_skipping_trigger("UPDATE", "1", format_string("UPDATE t SET %s", assignments[i]));
        expect_replica("t", "t r1");
    }
}

TEST(a_sqlite_write_without_effect_is_recognized_after_a_column_is_added)
{
    use_sync_database(SQLITE, ODBC, COLUMNS);
    run_sql("INSERT INTO t VALUES (1, 1)");
    expect_replica("t", "r1");
    run_sql("INSERT OR IGNORE INTO t VALUES (1, 2); ALTER TABLE t ADD note text; ALTER TABLE copy "
            "ADD note text");
    expect_replica("t", "");
}

TEST(a_sqlite_replace_that_cascades_into_its_table_hides_no_deletion)
{
    static const char *const writes[][3] = {
        {"", "CASCADE", "UPDATE OR REPLACE t SET id = 1 WHERE id = 2"},
        {"UNIQUE", "CASCADE", "UPDATE OR REPLACE t SET v = 1 WHERE id = 2"},
        {"UNIQUE", "SET NULL", "REPLACE INTO t VALUES (1, 3, NULL)"},
        {"UNIQUE", "SET NULL", "REPLACE INTO t VALUES (3, 1, NULL)"}};
    for (size_t i = 0; i < QB_COUNT(writes); i++) {
        use_sync_database(SQLITE, ODBC, COLUMNS ", parent integer");
        run_sql("DROP TABLE t; CREATE TABLE t (" COLUMNS
                " %s, parent integer REFERENCES t ON DELETE %s);"
                "INSERT INTO t VALUES (1, 1, NULL), (2, 2, 1), (3, 3, NULL), (4, 4, 3)",
                writes[i][0], writes[i][1]);
        expect_replica("t", "r1 r2 r3 r4");
        expect_ok("$SQL <<<'PRAGMA foreign_keys = ON; %s'", writes[i][2]);
        expect_replica("t", nullptr);
    }
}

TEST(a_sqlite_before_trigger_may_change_its_table_unless_replace_could_hide_a_row)
{
    use_sync_database(SQLITE, ODBC, COLUMNS);
    run_sql(
        "CREATE TABLE relay (v integer);"
        "CREATE TRIGGER clear AFTER INSERT ON relay BEGIN UPDATE \"t\" SET v = NULL; END;"
        "CREATE TRIGGER indirect BEFORE INSERT ON t BEGIN INSERT INTO relay(v) VALUES (1); END");
    expect_replica("t", "");
    run_sql("INSERT INTO t VALUES (1, 1), (2, 2)");
    expect_replica("t", "c1 u1 c2");
    run_sql("CREATE UNIQUE INDEX unique_v ON t (v)");
    expect_error(1, "BEFORE trigger indirect writes to the table", SYNC "t");
    run_sql("DROP TRIGGER clear");
    expect_replica("t", "t r1 r2");
}

TEST(incremental_blob_io_cannot_bypass_a_sqlite_sync)
{
    static const char *const write_blob =
        "python3 -c 'import sqlite3, sys; sqlite3.connect(sys.argv[1])"
        ".blobopen(\"t\", \"v\", 1).write(b\"a\")' \"${DB#*:}\"";
    use_sync_database(SQLITE, ODBC, "id integer PRIMARY KEY, v blob");
    run_sql("INSERT INTO t VALUES (1, zeroblob(1))");
    expect_replica("t", "r1");
    expect_error(1, "cannot open indexed column for writing", "%s", write_blob);
    expect_replica("t", "");
    run_sql("DROP INDEX %s",
            run_sql("SELECT name FROM sqlite_schema WHERE name GLOB '*_no_blob_io'"));
    expect_output("moved 0 changes", SYNC "t --allow-loss && %s", write_blob);
    expect_replica("t", "t r1");
    expect_error(1, "cannot open indexed column for writing", "%s", write_blob);
    expect_ok(SYNC "t --remove && %s", write_blob);
}

TEST(a_sqlite_table_that_is_rebuilt_with_its_triggers_is_sent_again)
{
    use_sync_database(SQLITE, ODBC, COLUMNS);
    run_sql("INSERT INTO t VALUES (1, 1), (2, 2)");
    expect_replica("t", "r1 r2");
    run_sql("VACUUM");
    expect_replica("t", "");
    const char *definitions =
        run_sql("SELECT sql || ';' FROM sqlite_schema WHERE tbl_name = 't' AND type <> 'table'");
    run_sql("BEGIN; CREATE TABLE new (" COLUMNS "); INSERT INTO new VALUES (2, 3); DROP TABLE t;"
            "ALTER TABLE new RENAME TO t; %s COMMIT",
            definitions);
    expect_replica("t", "t r2");
}

TEST(a_sqlite_replace_for_a_row_id_or_a_default_hides_no_deletion)
{
    static const char *const statements[] = {
        "REPLACE INTO t (rowid, id, v) VALUES (1, 3, 3)",
        "UPDATE OR REPLACE t SET rowid = 1, id = 3 WHERE id = 2", "REPLACE INTO t VALUES (3, NULL)",
        "UPDATE OR REPLACE t SET id = 3, v = NULL WHERE id = 2"};
    for (size_t i = 0; i < QB_COUNT(statements); i++) {
        use_sync_database(SQLITE, ODBC, "id int PRIMARY KEY, v int NOT NULL DEFAULT (abs(1))");
        run_sql("CREATE UNIQUE INDEX unique_v ON t (v); INSERT INTO t VALUES (1, 1)");
        expect_replica("t", "r1");
        run_sql("INSERT INTO t VALUES (4, 2); UPDATE t SET id = 2 WHERE id = 4");
        expect_replica("t", "c4 u2");
        run_sql("%s", statements[i]);
        expect_replica("t", nullptr);
    }
}

TEST(a_sqlite_replace_for_a_literal_default_is_sent_as_a_delete)
{
    use_sync_database(SQLITE, ODBC, "id int PRIMARY KEY, v int NOT NULL DEFAULT '1' UNIQUE");
    run_sql("INSERT INTO t VALUES (1, 1), (2, 2)");
    expect_replica("t", "r1 r2");
    run_sql("INSERT OR IGNORE INTO t VALUES (3, NULL); REPLACE INTO t VALUES (3, NULL);"
            "UPDATE OR REPLACE t SET v = NULL WHERE id = 2");
    expect_replica("t", "d1 c3 d3 u2");
}

TEST(a_sqlite_unique_column_that_depends_on_an_automatic_key_is_refused)
{
    use_sync_database(SQLITE, ODBC,
                      "id integer PRIMARY KEY, v text, g AS (')' || \"id\" % 2) UNIQUE");
    expect_error(1, "may depend on the automatic value of id", SYNC "t");
    use_sync_database(
        SQLITE, ODBC,
        "id integer PRIMARY KEY, v text, g AS (lower(v) || ' id ') UNIQUE, CHECK (id > 0)");
    expect_replica("t", "");
}

#define CASE(name) cmocka_unit_test_setup(name, setup_node)

int main(void)
{
    const struct CMUnitTest tests[] = {
        CASE(a_sqlite_trigger_that_skips_later_triggers_hides_no_change),
        CASE(a_temporary_sqlite_trigger_that_skips_later_triggers_hides_no_change),
        CASE(a_following_sync_detects_a_skipped_sqlite_write_that_enclosed_other_writes),
        CASE(a_sqlite_write_without_effect_sends_nothing),
        CASE(a_skipped_sqlite_update_is_detected_although_its_values_compare_equal),
        CASE(a_sqlite_write_without_effect_is_recognized_after_a_column_is_added),
        CASE(a_sqlite_replace_that_cascades_into_its_table_hides_no_deletion),
        CASE(a_sqlite_before_trigger_may_change_its_table_unless_replace_could_hide_a_row),
        CASE(incremental_blob_io_cannot_bypass_a_sqlite_sync),
        CASE(a_sqlite_table_that_is_rebuilt_with_its_triggers_is_sent_again),
        CASE(a_sqlite_replace_for_a_row_id_or_a_default_hides_no_deletion),
        CASE(a_sqlite_replace_for_a_literal_default_is_sent_as_a_delete),
        CASE(a_sqlite_unique_column_that_depends_on_an_automatic_key_is_refused),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
