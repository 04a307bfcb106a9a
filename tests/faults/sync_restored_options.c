/* A restore of the source or the node must not widen a table's --columns or --where. */
#include "harness/wal.h"

#define OPTIONS " --columns id,note --where 'id < 5'"
#define SCHEMA_SYNC "qbridge sync --db \"$DB\" --to q --schema main"
#define POSTGRES_SCHEMA_SYNC "qbridge sync --db \"$DB\" --to q --schema public"
#define REFUSAL "the database lacks the --columns and --where that this node has recorded"
#define COLUMNS "id integer PRIMARY KEY, note varchar(9), secret varchar(9)"
#define WIDE_COLUMNS COLUMNS ", extra integer"
#define INSERT_EXCLUDED_ROW "INSERT INTO t VALUES (9, 'excluded', 'excluded')"
#define RESTORE_FILE "cp backup.db \"$FILE\""
#define BACK_UP_DUMP "pg_dump --clean --if-exists \"$DB\" >dump.sql"
#define RESTORE_DUMP "$SQL -f dump.sql >/dev/null"

/* Syncs the empty table "t" with no option, so that no batch is sent. */
static void start_sqlite_sync(void)
{
    use_sync_database(SQLITE, ODBC, COLUMNS);
    setenv("FILE", get_database_name(), 1);
    expect_ok(SYNC "t && cp \"$FILE\" backup.db");
}

static void insert_included_row(void)
{
    run_sql("INSERT INTO t VALUES (1, 'a', 'excluded')");
}

static void expect_no_excluded_value(void)
{
    expect_output("0", "$UNSANITIZED peek q | grep -c excluded || true");
}

static void expect_only_included_row(void)
{
    expect_no_excluded_value();
    expect_output("{\"id\":1,\"note\":\"a\"}", "$UNSANITIZED peek q | tail -n 1 | jq -c .after");
}

TEST(a_restored_source_is_refused_until_the_options_are_given)
{
    start_sqlite_sync();
    expect_ok(SYNC "t" OPTIONS " && " RESTORE_FILE);
    expect_error(1, REFUSAL, SYNC "t");
    expect_error(1, REFUSAL, SYNC "t");
    expect_error(1, "lacks the --where that", SYNC "t --columns id,note");
    expect_ok(SYNC "t" OPTIONS);
    insert_included_row();
    expect_ok(SYNC "t");
    expect_only_included_row();
}

TEST(the_pending_changes_of_a_restored_source_are_not_sent)
{
    start_sqlite_sync();
    expect_ok(SYNC "t" OPTIONS " && " RESTORE_FILE);
    insert_included_row();
    run_sql(INSERT_EXCLUDED_ROW "; CREATE TABLE u (id integer PRIMARY KEY)");
    expect_error(1, REFUSAL, SYNC "u");
    expect_error(1, REFUSAL, SYNC "t --remove");
    expect_error(1, "pending changes", SYNC "t" OPTIONS);
    expect_ok(SYNC "t --remove --allow-loss");
    expect_error(1, "an earlier sync of this table had", SYNC "t");
    expect_ok(SYNC "t" OPTIONS);
    expect_only_included_row();
}

TEST(wider_options_of_a_backup_in_another_file_are_refused)
{
    start_sqlite_sync();
    expect_ok(SYNC "t --columns id,note,secret --where 'id < 99' && cp \"$FILE\" backup.db");
    expect_ok(SYNC "t" OPTIONS);
    expect_error(1, REFUSAL, "qbridge sync --db sqlite:backup.db --to q --table t");
}

TEST(cleared_options_stay_cleared)
{
    start_sqlite_sync();
    expect_ok(SYNC "t" OPTIONS " && " SYNC "t --columns '*' --where true");
    run_sql(INSERT_EXCLUDED_ROW);
    expect_replica("t", "t t c9");
}

TEST(the_options_of_a_schema_survive_a_restore)
{
    start_sqlite_sync();
    expect_ok(SCHEMA_SYNC OPTIONS " && " RESTORE_FILE);
    expect_error(1, REFUSAL, SCHEMA_SYNC);
    expect_ok(SCHEMA_SYNC OPTIONS);
    insert_included_row();
    expect_ok(SCHEMA_SYNC);
    expect_only_included_row();
}

TEST(a_restore_under_a_following_sync_sends_no_excluded_row)
{
    start_sqlite_sync();
    expect_ok("sqlite3 backup.db \"" INSERT_EXCLUDED_ROW "\"");
    insert_included_row();
    expect_ok(SYNC "t --columns id,note");
    const pid_t sync = start_shell("exec " SYNC "t --follow" OPTIONS " 2>log");
    wait_until("[[ $($UNSANITIZED peek q | jq -r .op | xargs) == *'t r t r' ]]");
    expect_ok("sqlite3 backup.db 'UPDATE %s SET seq = 99'", get_log_name()); /* Not sent yet. */
    expect_ok("sqlite3 -cmd '.timeout 9000' \"$FILE\" '.restore backup.db'");
    wait_until("grep -q '" REFUSAL "' log");
    assert_int_equal(wait_for_exit(sync), 1);
    expect_only_included_row();
}

TEST(a_restored_node_keeps_the_options_of_the_source)
{
    start_sqlite_sync();
    expect_ok(BACK_UP_NODE " && " SYNC "t" OPTIONS " && " RESTORE_NODE);
    insert_included_row();
    run_sql(INSERT_EXCLUDED_ROW);
    expect_ok(SYNC "t");
    expect_only_included_row();
}

static void start_postgres_sync(const char *mode)
{
    use_sync_database(LOGICAL_POSTGRES, LIBPQ, COLUMNS);
    expect_ok(SYNC "t --capture %s", mode);
}

static void expect_dump_is_refused(const char *mode, const char *other_mode)
{
    start_postgres_sync(mode);
    expect_ok(BACK_UP_DUMP " && " SYNC "t --remove");
    expect_ok(SYNC "t --capture %s" OPTIONS " && " RESTORE_DUMP, mode);
    insert_included_row();
    expect_error(1, REFUSAL, SYNC "t");
    expect_error(1, REFUSAL, SYNC "t --capture %s", other_mode);
    expect_error(1, REFUSAL, SYNC "t --remove");
    expect_ok(SYNC "t --remove --allow-loss && " SYNC "t --capture %s" OPTIONS, mode);
    expect_only_included_row();
}

TEST(a_dump_of_a_removed_wal_sync_is_refused)
{
    expect_dump_is_refused("wal", "triggers");
}

TEST(a_dump_of_a_removed_trigger_sync_is_refused)
{
    expect_dump_is_refused("triggers", "wal");
}

/* The node's backup of the registry has a higher id than the row with the options. */
TEST(a_restored_node_keeps_the_options_of_a_wal_sync)
{
    start_postgres_sync("wal");
    expect_ok(SYNC "t --resnapshot && " BACK_UP_NODE " && " SYNC "t --remove");
    expect_ok(WAL_SYNC "t" OPTIONS " && " RESTORE_NODE);
    insert_included_row();
    run_sql(INSERT_EXCLUDED_ROW);
    expect_ok(SYNC "t");
    expect_only_included_row();
}

static void expect_restored_table_needs_schema_options(const char *former_options)
{
    use_sync_database(SQLITE, ODBC, COLUMNS);
    setenv("FILE", get_database_name(), 1);
    run_sql("DROP TABLE copy");
    expect_ok(SCHEMA_SYNC " %s && cp \"$FILE\" backup.db", former_options);
    run_sql("DROP TABLE t");
    expect_ok(SYNC "t --remove && " SCHEMA_SYNC OPTIONS " && " RESTORE_FILE);
    expect_error(1, REFUSAL, SCHEMA_SYNC);
    expect_error(1, REFUSAL, SYNC "t");
    expect_ok(SCHEMA_SYNC OPTIONS);
    insert_included_row();
    run_sql(INSERT_EXCLUDED_ROW);
    expect_ok(SCHEMA_SYNC);
    expect_only_included_row();
}

TEST(a_restored_table_needs_the_later_options_of_its_schema)
{
    expect_restored_table_needs_schema_options("");
}

TEST(a_restored_table_needs_the_narrower_options_of_its_schema)
{
    expect_restored_table_needs_schema_options("--columns id,note,secret --where 'id < 99'");
}

/* The capture keeps the first text, and the node stores the second. */
TEST(an_equivalent_condition_of_a_wal_schema_is_no_restore)
{
    use_sync_database(LOGICAL_POSTGRES, LIBPQ, COLUMNS);
    expect_ok(POSTGRES_SCHEMA_SYNC " --capture wal" OPTIONS);
    expect_ok(POSTGRES_SCHEMA_SYNC " --where '(ID < 5)'");
    run_sql("CREATE TABLE later (" COLUMNS "); INSERT INTO later VALUES (1, 'a', 'excluded')");
    expect_ok(POSTGRES_SCHEMA_SYNC);
    expect_only_included_row();
}

TEST(a_conversion_that_gives_a_schema_its_options_is_no_restore)
{
    use_sync_database(LOGICAL_POSTGRES, LIBPQ, COLUMNS);
    expect_ok(POSTGRES_SCHEMA_SYNC " && " POSTGRES_SCHEMA_SYNC " --capture wal" OPTIONS);
    insert_included_row();
    expect_ok(POSTGRES_SCHEMA_SYNC " --capture triggers");
    expect_only_included_row();
}

/* The table "later" has too few of the columns of "t" to resemble it. */
static void expect_new_table_needs_lost_options(const char *command)
{
    expect_ok("%s && " BACK_UP_NODE " && %s" OPTIONS " && " RESTORE_NODE, command, command);
    run_sql("CREATE TABLE later (id integer PRIMARY KEY, note varchar(9), other varchar(9));"
            "INSERT INTO later VALUES (1, 'a', 'excluded'), (9, 'excluded', 'excluded')");
    for (int i = 0; i < 2; i++)
        expect_error(1, "this node has no record of the --columns and --where", "%s", command);
    expect_error(1, "no record of the --where", SYNC "later --columns id,note");
    expect_ok("%s" OPTIONS, command);
    expect_only_included_row();
    run_sql("CREATE TABLE last (id integer PRIMARY KEY, note varchar(9))");
    expect_ok("%s", command);
}

TEST(a_new_table_needs_the_options_that_a_restored_node_has_lost)
{
    use_sync_database(SQLITE, ODBC, WIDE_COLUMNS);
    expect_new_table_needs_lost_options(SCHEMA_SYNC);
}

TEST(a_new_published_table_needs_the_options_that_a_restored_node_has_lost)
{
    use_sync_database(LOGICAL_POSTGRES, LIBPQ, WIDE_COLUMNS);
    expect_new_table_needs_lost_options(POSTGRES_SCHEMA_SYNC " --capture wal");
}

TEST(a_new_table_does_not_get_the_outdated_options_of_a_restored_node)
{
    use_sync_database(SQLITE, ODBC, COLUMNS);
    expect_ok(SCHEMA_SYNC " --columns id,note,secret && " BACK_UP_NODE);
    expect_ok(SCHEMA_SYNC " --columns id,note && " RESTORE_NODE);
    run_sql("CREATE TABLE later (" COLUMNS "); INSERT INTO later VALUES (1, 'a', 'excluded')");
    expect_error(1, "no record of the --columns", SCHEMA_SYNC);
    expect_no_excluded_value();
}

/* No capture has the options that are given after the backup. */
static void expect_source_keeps_options(const char *sync, const char *schema)
{
    expect_ok("%s --schema %s && " BACK_UP_NODE, sync, schema);
    expect_ok("%s --table t --table copy --columns '*' --where true", sync);
    expect_ok("%s --schema %s" OPTIONS " && " RESTORE_NODE, sync, schema);
    run_sql("CREATE TABLE later (id integer PRIMARY KEY, note varchar(9), other varchar(9));"
            "INSERT INTO later VALUES (1, 'a', 'excluded')");
    expect_error(1, "no record of the --columns and --where", "%s --schema %s", sync, schema);
    expect_error(1, "no record of the --where", "%s --table later --columns id,note", sync);
    expect_ok("%s --table t --table copy --columns '*' --where true", sync);
    expect_ok("%s --schema %s" OPTIONS, sync, schema);
    expect_no_excluded_value();

    run_sql("CREATE TABLE removed (id integer PRIMARY KEY, a varchar(9), b varchar(9));"
            "INSERT INTO removed VALUES (1, 'a', 'excluded')");
    expect_ok(BACK_UP_NODE " && %s --table removed --columns id,a --where true", sync);
    expect_ok("%s --table removed --remove && " RESTORE_NODE, sync);
    expect_error(1, "an earlier sync of this table had --columns", "%s --table removed", sync);
    expect_no_excluded_value();
    expect_ok("%s --table removed --columns id --where true", sync);
    expect_sql("0", "SELECT count(*) FROM qbridge_capture WHERE state = 'former'");
    expect_ok("%s --schema %s --remove --allow-loss", sync, schema);
    expect_error(0, "qbridge_capture", "! $SQL <<<'SELECT 1 FROM qbridge_capture'");
}

TEST(the_source_keeps_the_options_of_a_schema_and_of_a_removed_table)
{
    use_sync_database(SQLITE, ODBC, COLUMNS);
    expect_source_keeps_options("qbridge sync --db \"$DB\" --to q", "main");
}

TEST(a_wal_source_keeps_the_options_of_a_schema_and_of_a_removed_table)
{
    use_sync_database(LOGICAL_POSTGRES, LIBPQ, COLUMNS);
    expect_source_keeps_options("qbridge sync --capture wal --db \"$DB\" --to q", "public");
}

TEST(a_schema_does_not_replace_an_own_option_that_a_restored_node_has_lost)
{
    use_sync_database(SQLITE, ODBC, COLUMNS);
    insert_included_row();
    expect_ok(SCHEMA_SYNC
              " --columns id,note,secret && $UNSANITIZED queue purge q && " BACK_UP_NODE);
    expect_ok(SYNC "t --columns id,note && " RESTORE_NODE);
    expect_ok(SCHEMA_SYNC " --columns id,note,secret");
    expect_only_included_row();
}

#define CASE(name) cmocka_unit_test_setup(name, setup_node)

int main(void)
{
    const struct CMUnitTest tests[] = {
        CASE(a_restored_source_is_refused_until_the_options_are_given),
        CASE(the_pending_changes_of_a_restored_source_are_not_sent),
        CASE(wider_options_of_a_backup_in_another_file_are_refused),
        CASE(cleared_options_stay_cleared),
        CASE(the_options_of_a_schema_survive_a_restore),
        CASE(a_restore_under_a_following_sync_sends_no_excluded_row),
        CASE(a_restored_node_keeps_the_options_of_the_source),
        CASE(a_dump_of_a_removed_wal_sync_is_refused),
        CASE(a_dump_of_a_removed_trigger_sync_is_refused),
        CASE(a_restored_node_keeps_the_options_of_a_wal_sync),
        CASE(a_restored_table_needs_the_later_options_of_its_schema),
        CASE(a_restored_table_needs_the_narrower_options_of_its_schema),
        CASE(an_equivalent_condition_of_a_wal_schema_is_no_restore),
        CASE(a_conversion_that_gives_a_schema_its_options_is_no_restore),
        CASE(a_new_table_needs_the_options_that_a_restored_node_has_lost),
        CASE(a_new_published_table_needs_the_options_that_a_restored_node_has_lost),
        CASE(a_new_table_does_not_get_the_outdated_options_of_a_restored_node),
        CASE(the_source_keeps_the_options_of_a_schema_and_of_a_removed_table),
        CASE(a_wal_source_keeps_the_options_of_a_schema_and_of_a_removed_table),
        CASE(a_schema_does_not_replace_an_own_option_that_a_restored_node_has_lost),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
