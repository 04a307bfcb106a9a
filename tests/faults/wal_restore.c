/* A sync from the write-ahead log whose objects are dropped or restored with the application's. */
#include "harness/wal.h"

#define DUMP "\"$(\"$SOURCE/scripts/postgres\" bin)/pg_dump\" --clean --if-exists \"$DB\""
#define RESET_SCHEMA                                                                               \
    "SET client_min_messages = warning; DROP SCHEMA public CASCADE; CREATE SCHEMA public;"
#define CREATE_TABLE                                                                               \
    "CREATE TABLE t (id int PRIMARY KEY, note text); INSERT INTO t VALUES (4, 'secret');"

static void wait_for_row(int id)
{
    wait_until("$UNSANITIZED peek q | grep '\"id\":%d'", id);
}

static void exclude_note(void)
{
    expect_ok(SYNC "t --columns id && $UNSANITIZED queue purge q");
}

static void expect_no_note(void)
{
    expect_exit(1, "$UNSANITIZED peek q | grep note");
}

/* The restore pauses after it has dropped everything. */
TEST(a_follower_creates_nothing_during_a_restore_and_then_truncates)
{
    expect_ok(DUMP
              " | sed '0,/^CREATE TABLE/s//\\\\! until test -e resume; do sleep 0.1; done\\n&/'"
              " | grep -v '^.\\(un\\)\\?restrict' >dump.sql");
    const pid_t job = start_wal_follower("");
    run_sql("INSERT INTO t VALUES (3)");
    wait_for_row(3);
    const pid_t restore = start_shell("$SQL -v ON_ERROR_STOP=1 -f dump.sql >/dev/null");
    wait_until("grep 'trying again' log");
    expect_sql("0", "SELECT count(*) FROM " WAL_SLOT);
    expect_ok("touch resume");
    assert_int_equal(wait_for_exit(restore), 0);
    wait_for_row(2);
    stop_wal_follower(job);
    expect_replica("t", "c3 t r1 r2");
}

TEST(a_follower_creates_nothing_while_another_session_runs_ddl)
{
    const pid_t job = start_wal_follower("");
    const pid_t restore = start_shell("until test -e resume; do sleep 0.1; done |"
                                      " $SQL -c 'DROP PUBLICATION %s' -c 'COPY copy FROM STDIN'",
                                      get_publication_name());
    wait_until("grep 'may be restoring a dump' log");
    expect_sql("0", "SELECT count(*) FROM pg_publication");
    expect_error(1, "has not recreated the replication slot", SYNC "t --retry-for 0");
    expect_ok("touch resume");
    assert_int_equal(wait_for_exit(restore), 0);
    wait_for_row(2);
    stop_wal_follower(job);
    expect_replica("t", "t r1 r2");
}

TEST(a_follower_keeps_its_table_and_columns_after_the_schema_is_reset)
{
    exclude_note();
    const pid_t job = start_wal_follower("");
    run_sql(RESET_SCHEMA CREATE_TABLE);
    wait_for_row(4);
    run_sql("INSERT INTO t VALUES (5, 'secret')");
    wait_for_row(5);
    stop_wal_follower(job);
    assert_string_equal(peek_operations(), "t r4 c5");
    expect_no_note();
}

TEST(a_follower_restores_the_rows_of_a_truncated_registry)
{
    const pid_t job = start_wal_follower("");
    run_sql("TRUNCATE qbridge_capture; DELETE FROM t WHERE id = 1");
    wait_for_row(2);
    stop_wal_follower(job);
    expect_replica("t", nullptr);
    expect_ok(SYNC "t --remove");
    expect_sql("d", "SELECT relreplident FROM pg_class WHERE relname = 't'");
}

TEST(a_follower_recreates_its_publication_and_registry)
{
    const pid_t job = start_wal_follower("");
    run_sql("DROP PUBLICATION %s; DROP TABLE qbridge_capture; DELETE FROM t WHERE id = 1",
            get_publication_name());
    wait_for_row(2);
    stop_wal_follower(job);
    expect_replica("t", "t r2");
}

TEST(an_older_dump_does_not_undo_a_selection)
{
    expect_ok(DUMP " >dump.sql");
    exclude_note();
    expect_ok("$SQL -f dump.sql >/dev/null && " SYNC "t");
    assert_string_equal(peek_operations(), "t r1 r2");
    expect_no_note();
}

TEST(a_removed_table_stays_removed_until_its_row_is_restored_and_then_truncates)
{
    run_sql("CREATE TABLE u (id int PRIMARY KEY); INSERT INTO u VALUES (7)");
    expect_ok(SYNC "u");
    run_sql("CREATE TABLE saved AS TABLE qbridge_capture; DROP TABLE u");
    expect_ok(SYNC "u --remove --allow-loss");
    run_sql("CREATE TABLE u (id int PRIMARY KEY); INSERT INTO u VALUES (8)");
    expect_ok(SYNC "t");
    assert_string_equal(peek_operations(), "r7");
    run_sql("INSERT INTO qbridge_capture SELECT * FROM saved WHERE id = 2");
    expect_ok(SYNC "t");
    assert_string_equal(peek_operations(), "r7 t r8");
}

TEST(a_restored_node_does_not_undo_a_removal)
{
    run_sql("CREATE TABLE u (id int PRIMARY KEY); INSERT INTO u VALUES (7)");
    expect_ok(SYNC "u && $UNSANITIZED queue purge q && $UNSANITIZED node backup backup && " SYNC
                   "u --remove && rm -r \"$QBRIDGE_NODE\" && mv backup \"$QBRIDGE_NODE\" &&"
                   " $UNSANITIZED node adopt && " SYNC "t");
    expect_exit(1, "$UNSANITIZED peek q | grep '\"id\":7'");
}

TEST(a_sync_whose_schema_was_dropped_can_be_removed)
{
    run_sql(RESET_SCHEMA);
    expect_error(1, "changes have been missed", SYNC "t --remove");
    expect_ok(SYNC "t --remove --allow-loss");
    expect_sql("0", "SELECT count(*) FROM " WAL_SLOT);
    expect_sql("0", "SELECT count(*) FROM pg_publication");
    run_sql(CREATE_TABLE);
    expect_ok(WAL_SYNC "t");
    assert_string_equal(peek_operations(), "t r4");
}

#define CASE(name) cmocka_unit_test_setup(name, setup_wal_sync)

int main(void)
{
    const struct CMUnitTest tests[] = {
        CASE(a_follower_creates_nothing_during_a_restore_and_then_truncates),
        CASE(a_follower_creates_nothing_while_another_session_runs_ddl),
        CASE(a_follower_keeps_its_table_and_columns_after_the_schema_is_reset),
        CASE(a_follower_restores_the_rows_of_a_truncated_registry),
        CASE(a_follower_recreates_its_publication_and_registry),
        CASE(an_older_dump_does_not_undo_a_selection),
        CASE(a_removed_table_stays_removed_until_its_row_is_restored_and_then_truncates),
        CASE(a_restored_node_does_not_undo_a_removal),
        CASE(a_sync_whose_schema_was_dropped_can_be_removed),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
