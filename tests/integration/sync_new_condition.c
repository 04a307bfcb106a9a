/* A new --where or --columns for a table that has pending changes. */
#include "harness/wal.h"

#define COLUMNS "id integer PRIMARY KEY, v integer"
#define CONDITION " --where 'v < 10'"
#define REFUSAL "cannot change --where while the table has pending changes"
#define SYNC_SCHEMA "qbridge sync --db \"$DB\" --to q --schema \"$SCHEMA\""
#define INSERT_ROWS "INSERT INTO t VALUES (1, 1), (2, 777)"

static const server_kind SERVERS[] = {POSTGRES, MARIADB, SQLITE};

static void use_database(server_kind server)
{
    use_sync_database(server, server == POSTGRES ? LIBPQ : ODBC, COLUMNS);
}

static void expect_no_excluded_value(void)
{
    expect_exit(1, "$UNSANITIZED peek q | grep '\":777'");
}

TEST(a_new_condition_is_refused_until_the_pending_changes_are_sent_or_discarded)
{
    for (size_t i = 0; i < QB_COUNT(SERVERS); i++) {
        use_database(SERVERS[i]);
        expect_ok(SYNC "t --where true");
        run_sql(INSERT_ROWS);
        expect_error(1, REFUSAL, SYNC "t" CONDITION);
        assert_string_equal(peek_operations(), "");
        expect_ok(SYNC "t --remove");
        expect_ok(SYNC "t" CONDITION);
        run_sql("INSERT INTO t VALUES (3, 3)");
        expect_error(1, "--remove --allow-loss, which discards", SYNC "t --where 'v < 2'");
        expect_ok(SYNC "t --remove --allow-loss");
        expect_ok(SYNC "t --where 'v < 2'");
        assert_string_equal(peek_operations(), "c1 c2 t r1 t r1");
    }
}

TEST(pending_changes_prevent_neither_repeating_nor_clearing_a_condition)
{
    for (size_t i = 0; i < QB_COUNT(SERVERS); i++) {
        use_database(SERVERS[i]);
        expect_ok(SYNC "t" CONDITION);
        run_sql(INSERT_ROWS);
        expect_ok(SYNC "t" CONDITION);
        run_sql("DELETE FROM t WHERE id = 1");
        expect_ok(SYNC "t --where true");
        assert_string_equal(peek_operations(), "c1 d1 t r2");
    }
}

TEST(pending_changes_can_be_sent_once_a_renaming_is_undone)
{
    use_database(POSTGRES);
    expect_ok(SYNC "t" CONDITION);
    run_sql(INSERT_ROWS "; ALTER TABLE t RENAME COLUMN v TO w");
    expect_error(1, REFUSAL, SYNC "t --where 'w < 10'");
    expect_error(1, "first undo the change of the table", SYNC "t --remove");
    run_sql("ALTER TABLE t RENAME COLUMN w TO v");
    expect_ok(SYNC "t");
    run_sql("ALTER TABLE t RENAME COLUMN v TO w");
    expect_ok(SYNC "t --where 'w < 10'");
    assert_memory_equal(peek_operations(), "c1 t", 4);
}

TEST(a_refused_condition_changes_no_table_of_the_schema)
{
    for (size_t i = 0; i < QB_COUNT(SERVERS); i++) {
        use_database(SERVERS[i]);
        const char *schema = SERVERS[i] == POSTGRES ? "public" : "main";
        setenv("SCHEMA", SERVERS[i] == MARIADB ? run_sql("SELECT DATABASE()") : schema, 1);
        expect_ok(SYNC_SCHEMA);
        run_sql(INSERT_ROWS);
        expect_error(1, REFUSAL, SYNC_SCHEMA CONDITION);
        assert_string_equal(peek_operations(), "");
        run_sql("CREATE TABLE u (" COLUMNS "); INSERT INTO u VALUES (3, 777)");
        expect_ok(SYNC_SCHEMA);
        assert_string_equal(peek_operations(), "c1 c2 r3");
    }
}

/* Runs @p command while a transaction has used the table in @p statement.
 * That transaction inserts row 2 and commits once the command has failed to lock the table,
 * and so has passed its first check. @p query selects a row once @p statement has run. */
static void expect_refusal_after_commit(const char *command, const char *statement,
                                        const char *query)
{
    expect_ok("rm -f log commit");
    const pid_t writer =
        start_shell("(echo 'BEGIN; %s;'; until [ -e commit ]; do sleep 0.05; done;"
                    " echo 'INSERT INTO t VALUES (2, 777); COMMIT;') | $SQL >/dev/null",
                    statement);
    wait_until("$SQL <<<\"%s\" | grep .", query);
    const pid_t job = start_shell("exec %s 2>log", command);
    wait_until("grep 'cannot lock table' log");
    expect_ok("touch commit");
    assert_int_equal(wait_for_exit(writer), 0);
    assert_int_equal(wait_for_exit(job), 1);
    expect_ok("grep '" REFUSAL "' log");
    assert_string_equal(peek_operations(), "");
    expect_ok(SYNC "t");
    assert_contains(peek_operations(), "c2");
}

#define FIND_POSTGRES_WRITER "SELECT 1 FROM pg_locks WHERE relation = 't'::regclass"

TEST(a_change_that_commits_just_before_the_triggers_are_replaced_is_detected)
{
    static const char *const queries[] = {
        FIND_POSTGRES_WRITER, "SET TRANSACTION ISOLATION LEVEL READ UNCOMMITTED; SELECT id FROM t"};
    for (size_t i = 0; i < QB_COUNT(queries); i++) {
        use_database(SERVERS[i]);
        expect_ok(SYNC "t");
        expect_refusal_after_commit(SYNC "t" CONDITION, "INSERT INTO t VALUES (1, 1)", queries[i]);
    }
}

TEST(the_write_ahead_log_applies_a_new_condition_to_pending_changes)
{
    run_sql("CREATE TABLE t (" COLUMNS ")");
    expect_ok(WAL_SYNC "t");
    run_sql(INSERT_ROWS ", (3, 3); UPDATE t SET v = 777 WHERE id = 3");
    expect_ok(SYNC "t" CONDITION);
    assert_string_equal(peek_operations(), "c1 c3 d3 t r1");
    run_sql("INSERT INTO t VALUES (4, 4); ALTER TABLE t ADD w integer; INSERT INTO t VALUES (5, 5, "
            "5), (6, 6, 777)");
    expect_ok(SYNC "t --where 'w < 10'");
    assert_string_equal(peek_operations(), "c1 c3 d3 t r1 c5 t r5");
    expect_no_excluded_value();
}

TEST(a_conversion_sends_no_change_that_a_new_condition_excludes)
{
    run_sql("CREATE TABLE t (" COLUMNS ")");
    expect_ok(SYNC "t");
    /* Creating the slot would wait for a transaction that has written. */
    expect_refusal_after_commit(WAL_SYNC "t" CONDITION, "SELECT FROM t", FIND_POSTGRES_WRITER);
    expect_ok(WAL_SYNC "t" CONDITION);
    run_sql("INSERT INTO t VALUES (3, 3)");
    expect_error(1, "cannot change --where while converting to triggers",
                 SYNC "t --capture triggers --where 'v < 2'");
    expect_ok(SYNC "t --capture triggers" CONDITION);
    assert_string_equal(peek_operations(), "c2 t c3");
    run_sql("INSERT INTO t VALUES (4, 4)");
    expect_error(1, REFUSAL, WAL_SYNC "t --where 'v < 2'");
    expect_sql("0", "SELECT count(*) FROM " WAL_SLOT);
}

TEST(a_conversion_sends_no_column_that_a_new_list_excludes)
{
    static const char *const modes[] = {"triggers", "wal", "triggers"};
    run_sql("CREATE TABLE t (" COLUMNS ")");
    for (size_t i = 0; i + 1 < QB_COUNT(modes); i++) {
        expect_ok(SYNC "t --columns '*' --capture %s && $UNSANITIZED queue purge q", modes[i]);
        run_sql("INSERT INTO t VALUES (%zu, 777)", i);
        expect_error(1, "with the new --columns and without --capture",
                     SYNC "t --columns id --capture %s", modes[i + 1]);
        expect_ok(SYNC "t --columns id");
        run_sql("INSERT INTO t VALUES (%zu, 777)", i + 10);
        expect_ok(SYNC "t --columns id --capture %s", modes[i + 1]);
        assert_contains(peek_operations(), format_string("c%zu", i + 10));
        expect_no_excluded_value();
    }
}

TEST(an_unchanged_condition_is_accepted_after_its_column_is_retyped)
{
    static const char sync[] = SYNC "t --where \"region IN ('eu', 'uk')\"";
    use_sync_database(POSTGRES, LIBPQ, "id integer PRIMARY KEY, region varchar(5)");
    expect_ok("%s", sync);
    run_sql("ALTER TABLE t ALTER region TYPE text; INSERT INTO t VALUES (1, 'eu'), (2, 'us')");
    expect_ok("%s", sync);
    assert_string_equal(peek_operations(), "c1 t r1");
    run_sql("ALTER TABLE t ALTER region TYPE varchar(9); INSERT INTO t VALUES (3, 'eu')");
    expect_error(1, "run the sync without --where", SYNC "t --where \"region = 'uk'\"");
    expect_ok(SYNC "t");
    run_sql("INSERT INTO t VALUES (4, 'uk')");
    expect_ok("%s", sync);
    assert_string_equal(peek_operations(), "c1 t r1 c3 t r1 r3 c4 t r1 r3 r4");
}

TEST(white_space_changes_a_condition_only_inside_quotes)
{
    for (size_t i = 0; i < QB_COUNT(SERVERS); i++) {
        use_database(SERVERS[i]);
        expect_ok(SYNC "t --where \"v<=10 AND 'a b'<>'c'\"");
        run_sql(INSERT_ROWS);
        expect_error(1, REFUSAL, SYNC "t --where \"v<=10 AND 'a  b'<>'c'\"");
        expect_ok(SYNC "t --where \" v <= 10 AND 'a b' <> 'c' \"");
        assert_string_equal(peek_operations(), "c1");
    }
}

static void expect_removal_needs_stored_options(const char *mode)
{
    expect_ok(SYNC "t %s --columns id,v" CONDITION, mode);
    run_sql("INSERT INTO t VALUES (1, 1)");
    expect_error(1, "--remove cannot change --columns,", SYNC "t --remove --columns id" CONDITION);
    expect_error(1, "--remove cannot change --where,", SYNC "t --remove --where 'v < 1'");
    expect_error(1, "--remove cannot change --where,",
                 SYNC_SCHEMA " --table t --remove --where true");
    assert_string_equal(peek_operations(), "");
    run_sql("INSERT INTO t VALUES (2, 2); DROP TABLE t");
    expect_ok(SYNC "t --remove --columns V,id --where 'v<10'");
    assert_string_equal(peek_operations(), "c1 c2");
}

TEST(a_removal_accepts_only_the_stored_options)
{
    use_database(SQLITE);
    setenv("SCHEMA", "main", 1);
    expect_removal_needs_stored_options("");
    /* The table's own --where is exempt from that of the schema. */
    expect_ok(SYNC "copy --where true");
    expect_error(1, "--remove cannot change --columns,",
                 SYNC_SCHEMA " --remove --columns id" CONDITION);
    expect_ok(SYNC_SCHEMA " --remove --allow-loss --columns id");
}

TEST(a_removal_from_the_write_ahead_log_accepts_only_the_stored_options)
{
    run_sql("CREATE TABLE t (" COLUMNS ")");
    setenv("SCHEMA", "public", 1);
    expect_removal_needs_stored_options("--capture wal");
}

static void expect_table_is_not_skipped(const char *mode, const char *other_mode)
{
    static const char refusal[] = "its changes would be sent without the new";
    setenv("SCHEMA", "public", 1);
    run_sql("CREATE TABLE t (" COLUMNS "); CREATE TABLE other (id integer PRIMARY KEY, w integer)");
    expect_ok(SYNC_SCHEMA " --capture %s", mode);
    run_sql("INSERT INTO other VALUES (1, 777)");
    expect_error(1, refusal, SYNC_SCHEMA " --columns id,v");
    expect_error(1, refusal, SYNC_SCHEMA " --where 'v < id'");
    expect_error(1, refusal, SYNC_SCHEMA " --where 'v < id' --capture %s", other_mode);
    assert_string_equal(peek_operations(), "");
    expect_ok(SYNC "other --columns id --where true");
    expect_ok(SYNC_SCHEMA " --columns id,v" CONDITION);
    expect_no_excluded_value();
    /* A table that already has the options is still skipped. */
    run_sql("ALTER TABLE t RENAME v TO renamed; INSERT INTO other VALUES (2, 777)");
    expect_error(1, "skipping", SYNC_SCHEMA " --columns id,v" CONDITION);
    assert_contains(peek_operations(), "c2");
}

TEST(a_synced_table_that_a_new_option_does_not_fit_stops_the_run)
{
    expect_table_is_not_skipped("triggers", "wal");
}

TEST(a_published_table_that_a_new_option_does_not_fit_stops_the_run)
{
    expect_table_is_not_skipped("wal", "triggers");
}

static void expect_missing_table_stops_run(const char *mode, const char *other_mode)
{
    static const char refusal[] = "its pending changes would be sent without the new";
    setenv("SCHEMA", "public", 1);
    run_sql("CREATE TABLE t (" COLUMNS "); CREATE TABLE dropped (" COLUMNS ")");
    expect_ok(SYNC_SCHEMA " --capture %s", mode);
    run_sql("INSERT INTO dropped VALUES (1, 777); DROP TABLE dropped");
    expect_error(1, refusal, SYNC_SCHEMA " --columns id");
    expect_error(1, refusal, SYNC_SCHEMA CONDITION);
    expect_error(1, refusal, SYNC_SCHEMA CONDITION " --capture %s", other_mode);
    expect_ok(SYNC "dropped --remove --allow-loss && " SYNC_SCHEMA CONDITION);
    expect_no_excluded_value();
    /* A missing table that already has the option does not stop the run. */
    run_sql("INSERT INTO t VALUES (2, 2); DROP TABLE t");
    expect_ok(SYNC_SCHEMA CONDITION);
    assert_contains(peek_operations(), "c2");
}

TEST(a_dropped_table_stops_a_run_with_a_new_option)
{
    expect_missing_table_stops_run("triggers", "wal");
}

TEST(a_dropped_published_table_stops_a_run_with_a_new_option)
{
    expect_missing_table_stops_run("wal", "triggers");
}

TEST(a_renamed_table_stops_a_run_with_a_new_option)
{
    use_database(SQLITE);
    setenv("SCHEMA", "main", 1);
    expect_ok(SYNC_SCHEMA);
    run_sql(INSERT_ROWS "; ALTER TABLE t RENAME TO renamed");
    expect_error(1, "would be sent without the new --columns", SYNC_SCHEMA " --columns id");
    expect_no_excluded_value();
}

#define CASE(name) cmocka_unit_test_setup(name, setup_node)
#define WAL_CASE(name) cmocka_unit_test_setup(name, setup_logical_postgres)

int main(void)
{
    const struct CMUnitTest tests[] = {
        CASE(a_new_condition_is_refused_until_the_pending_changes_are_sent_or_discarded),
        CASE(pending_changes_prevent_neither_repeating_nor_clearing_a_condition),
        CASE(pending_changes_can_be_sent_once_a_renaming_is_undone),
        CASE(a_refused_condition_changes_no_table_of_the_schema),
        CASE(a_change_that_commits_just_before_the_triggers_are_replaced_is_detected),
        WAL_CASE(the_write_ahead_log_applies_a_new_condition_to_pending_changes),
        WAL_CASE(a_conversion_sends_no_change_that_a_new_condition_excludes),
        WAL_CASE(a_conversion_sends_no_column_that_a_new_list_excludes),
        CASE(an_unchanged_condition_is_accepted_after_its_column_is_retyped),
        CASE(white_space_changes_a_condition_only_inside_quotes),
        CASE(a_removal_accepts_only_the_stored_options),
        WAL_CASE(a_removal_from_the_write_ahead_log_accepts_only_the_stored_options),
        WAL_CASE(a_synced_table_that_a_new_option_does_not_fit_stops_the_run),
        WAL_CASE(a_published_table_that_a_new_option_does_not_fit_stops_the_run),
        WAL_CASE(a_dropped_table_stops_a_run_with_a_new_option),
        WAL_CASE(a_dropped_published_table_stops_a_run_with_a_new_option),
        CASE(a_renamed_table_stops_a_run_with_a_new_option),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
