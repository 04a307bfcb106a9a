/* A sync with triggers whose source or node is restored, moved or failed over. */
#include <signal.h>

#include "harness/sync.h"

#define COLUMNS "id integer PRIMARY KEY, note varchar(9)"
#define WARNING "one of them was restored or replaced"
#define STANDBY "\"$SOURCE/tests/harness/standby\" "

/* On SQLite, $FILE is the database. */
static void start_sync(server_kind server)
{
    use_sync_database(server, server == MARIADB || server == SQLITE ? ODBC : LIBPQ, COLUMNS);
    setenv("FILE", get_database_name(), 1);
    run_sql("INSERT INTO t VALUES (1, 'a')");
    expect_replica("t", "r1");
}

/* Leaves the change in the queue, since "copy" is restored together with its source. */
static void send_lost_change(void)
{
    run_sql("INSERT INTO t VALUES (2, 'lost')");
    expect_ok(SYNC "t");
}

/* The source has more changes after the restore than it has lost. */
static void expect_truncation_after_writes(void)
{
    run_sql("INSERT INTO t VALUES (3, 'b'), (4, 'c'); DELETE FROM t WHERE id = 3");
    expect_error(0, WARNING, SYNC "t --batch 1");
    expect_replica("t", "c2 c3 c4 d3 t r1 r4");
    run_sql("DELETE FROM t WHERE id = 4");
    expect_replica("t", "d4");
}

static void expect_sqlite_restore_truncates(const char *back_up, const char *restore)
{
    start_sync(SQLITE);
    expect_ok("%s", back_up);
    send_lost_change();
    expect_ok("%s", restore);
    expect_truncation_after_writes();
}

TEST(a_sqlite_dump_is_detected)
{
    expect_sqlite_restore_truncates("sqlite3 \"$FILE\" .dump >dump.sql",
                                    "rm \"$FILE\" && sqlite3 \"$FILE\" <dump.sql");
}

TEST(a_copy_of_a_sqlite_file_is_detected)
{
    expect_sqlite_restore_truncates("cp \"$FILE\" backup.db", "cp backup.db \"$FILE\"");
}

TEST(a_backup_of_a_removed_sync_is_detected)
{
    start_sync(SQLITE);
    expect_ok("cp \"$FILE\" backup.db && " SYNC "t --remove");
    send_lost_change();
    expect_ok("cp backup.db \"$FILE\"");
    expect_replica("t", "t r1 r2 t r1");
}

TEST(a_second_backup_is_detected_after_a_first)
{
    start_sync(SQLITE);
    expect_ok("cp \"$FILE\" first.db");
    send_lost_change();
    expect_ok("cp \"$FILE\" second.db && cp first.db \"$FILE\" && " SYNC "t");
    expect_ok("cp second.db \"$FILE\"");
    expect_replica("t", "c2 t r1 t r1 r2");
}

TEST(a_current_backup_and_a_moved_file_send_nothing_again)
{
    start_sync(SQLITE);
    expect_ok("cp \"$FILE\" backup.db");
    run_sql("INSERT INTO t VALUES (2, 'lost')");
    expect_ok("mv backup.db moved.db && sqlite3 moved.db 'INSERT INTO t VALUES (3, NULL)'");
    expect_ok("qbridge sync --db sqlite:moved.db --to q --table t && mv moved.db \"$FILE\"");
    expect_ok(SYNC "t");
    assert_string_equal(peek_operations(), "c3");
}

TEST(a_restored_source_cannot_be_removed_before_it_is_sent_again)
{
    start_sync(SQLITE);
    expect_ok("cp \"$FILE\" backup.db");
    send_lost_change();
    expect_error(1, "a replica would lack changes", "cp backup.db \"$FILE\" && " SYNC "t --remove");
}

/* The capture after the restore has the id of one that had three columns. */
static void expect_following_sync_truncates(const char *restore)
{
    start_sync(SQLITE);
    expect_ok("cp \"$FILE\" backup.db");
    run_sql("ALTER TABLE t ADD extra integer DEFAULT 7");
    const pid_t sync = start_shell("exec " SYNC "t --follow");
    wait_until("$UNSANITIZED peek q | grep -q extra");
    expect_ok("%s", restore);
    wait_until("[[ $($UNSANITIZED peek q | jq -r .op | xargs) == 'r t r' ]]");
    kill(sync, SIGTERM);
    assert_int_equal(wait_for_exit(sync), 0);
    expect_output("{\"id\":1,\"note\":\"a\"}", "$UNSANITIZED peek q | tail -n 1 | jq -c .after");
}

TEST(a_restore_under_a_following_sync_is_detected)
{
    expect_following_sync_truncates("sqlite3 -cmd '.timeout 9000' \"$FILE\" '.restore backup.db'");
}

TEST(a_file_that_is_replaced_under_a_following_sync_is_detected)
{
    expect_following_sync_truncates("mv backup.db \"$FILE\"");
}

TEST(a_failover_to_a_lagging_standby_is_detected)
{
    start_sync(POSTGRES);
    setenv("SERVER", get_server_directory(), 1);
    expect_ok(STANDBY "create \"$SERVER\" && " STANDBY "stop \"$SERVER\"");
    send_lost_change();
    expect_ok(STANDBY "promote \"$SERVER\"");
    expect_truncation_after_writes();
}

TEST(a_copy_of_a_mariadb_data_directory_is_detected)
{
    start_sync(MARIADB);
    setenv("DATA", format_string("%s/data", get_server_directory()), 1);
    const char *stop = get_server_command("stop");
    const char *start = get_server_command("start");
    expect_ok("%s && cp -a \"$DATA\" backup && %s", stop, start);
    send_lost_change();
    expect_ok("%s && rm -r \"$DATA\" && mv backup \"$DATA\" && %s", stop, start);
    expect_truncation_after_writes();
}

TEST(a_restored_node_is_detected)
{
    start_sync(POSTGRES);
    expect_ok(BACK_UP_NODE);
    send_lost_change();
    expect_ok(RESTORE_NODE);
    expect_error(0, WARNING, SYNC "t");
    expect_replica("t", "t r1 r2");
}

static int run_sync_until_step(int step)
{
    const int status =
        run_shell("FAULT_AT=%d $REPEATED_FAULTY sync --db \"$DB\" --to q --table t", step);
    assert_true(status == 0 || status == KILLED);
    return status;
}

static void expect_no_truncation_after_crashes(server_kind server)
{
    start_sync(server);
    int step = 0;
    for (int status = KILLED; status == KILLED;) {
        run_sql("UPDATE t SET note = '%d'", ++step);
        status = run_sync_until_step(step);
        expect_replica("t", "u1");
    }
    assert_true(step > 3);
}

TEST(no_crash_causes_a_truncation_with_a_marker)
{
    expect_no_truncation_after_crashes(SQLITE);
}

TEST(no_crash_causes_a_truncation_with_prepared_transactions)
{
    expect_no_truncation_after_crashes(POSTGRES);
}

TEST(no_crash_hides_a_restore)
{
    start_sync(SQLITE);
    int step = 0;
    for (int status = KILLED; status == KILLED; step += step < 4 ? 1 : SAMPLED_STEP_STRIDE) {
        expect_ok("cp \"$FILE\" backup.db");
        send_lost_change();
        expect_ok("cp backup.db \"$FILE\"");
        status = run_sync_until_step(step + 1);
        expect_replica("t", "c2 t r1");
    }
    assert_true(step > 3);
}

#define CASE(name) cmocka_unit_test_setup(name, setup_node)

int main(void)
{
    const struct CMUnitTest tests[] = {
        CASE(a_sqlite_dump_is_detected),
        CASE(a_copy_of_a_sqlite_file_is_detected),
        CASE(a_backup_of_a_removed_sync_is_detected),
        CASE(a_second_backup_is_detected_after_a_first),
        CASE(a_current_backup_and_a_moved_file_send_nothing_again),
        CASE(a_restored_source_cannot_be_removed_before_it_is_sent_again),
        CASE(a_restore_under_a_following_sync_is_detected),
        CASE(a_file_that_is_replaced_under_a_following_sync_is_detected),
        CASE(a_failover_to_a_lagging_standby_is_detected),
        CASE(a_copy_of_a_mariadb_data_directory_is_detected),
        CASE(a_restored_node_is_detected),
        CASE(no_crash_causes_a_truncation_with_a_marker),
        CASE(no_crash_causes_a_truncation_with_prepared_transactions),
        CASE(no_crash_hides_a_restore),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
