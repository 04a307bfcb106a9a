/* A sync from the write-ahead log whose slot, server or node is lost, restored or failed over. */
#include <signal.h>

#include "harness/wal.h"

#define SET_STANDBY_NAMES(names)                                                                   \
    "$SQL -c \"ALTER SYSTEM SET synchronous_standby_names = '" names "'\""                         \
    " -c 'SELECT pg_reload_conf(), pg_sleep(0.3)' >/dev/null"

static void restart_server(const char *action)
{
    expect_ok("%s && %s", get_server_command(action), get_server_command("start"));
}

TEST(a_slot_that_moves_back_repeats_nothing)
{
    run_sql("INSERT INTO t VALUES (3)");
    run_sql("INSERT INTO t VALUES (4), (5)");
    expect_ok(SYNC "t");
    restart_server("crash");
    run_sql("INSERT INTO t VALUES (6), (7)");
    expect_ok(SYNC "t --limit 1");
    restart_server("stop");
    expect_replica("t", "c3 c4 c5 c6 c7");
}

TEST(a_slot_that_is_dropped_advanced_or_recreated_is_a_gap)
{
    static const char *const actions[] = {
        "pg_drop_replication_slot(slot_name)",
        "pg_replication_slot_advance(slot_name, pg_current_wal_lsn())",
        "pg_drop_replication_slot(slot_name), pg_create_logical_replication_slot(slot_name, "
        "'pgoutput')"};
    for (size_t i = 0; i < QB_COUNT(actions); i++) {
        run_sql("UPDATE t SET note = '%zu'", i);
        run_sql("SELECT %s FROM " WAL_SLOT, actions[i]);
        expect_warning_and_replica("replication slot", "t r1 r2");
    }
}

TEST(a_dropped_registry_is_a_gap)
{
    run_sql("DROP TABLE qbridge_capture; DELETE FROM t WHERE id = 1");
    expect_warning_and_replica("qbridge_capture no longer exists", "t r2");
}

TEST(an_invalidated_slot_is_a_gap)
{
    expect_ok("$SQL -c 'ALTER SYSTEM SET max_slot_wal_keep_size = 0' -c 'SELECT pg_reload_conf()'");
    wait_until("$SQL -c \"UPDATE t SET note = 'c'\" -c 'SELECT pg_switch_wal()' -c CHECKPOINT"
               " -c \"SELECT wal_status FROM " WAL_SLOT "\" | grep lost");
    expect_error(1, "a replica would lack changes", SYNC "t --remove");
    assert_contains(get_last_stderr(), "invalidated");
    expect_replica("t", "t r1 r2");
    if (get_postgres_version() < 180000)
        return;
    expect_ok("$SQL -c 'ALTER SYSTEM RESET max_slot_wal_keep_size'"
              " -c \"ALTER SYSTEM SET idle_replication_slot_timeout = '1s'\""
              " -c 'SELECT pg_reload_conf()' -c 'DELETE FROM t WHERE id = 1'");
    wait_until("$SQL -c 'SELECT txid_current()' -c CHECKPOINT"
               " -c \"SELECT invalidation_reason FROM " WAL_SLOT "\" | grep idle_timeout");
    expect_ok("$SQL -c 'ALTER SYSTEM RESET idle_replication_slot_timeout'"
              " -c 'SELECT pg_reload_conf()'");
    expect_warning_and_replica("invalidated", "t r2");
}

TEST(a_restored_node_is_a_gap)
{
    expect_ok("$UNSANITIZED node backup backup");
    run_sql("DELETE FROM t WHERE id = 1");
    expect_ok(SYNC "t && rm -r \"$QBRIDGE_NODE\" && mv backup \"$QBRIDGE_NODE\" && qbridge node "
                   "adopt");
    expect_warning_and_replica("ahead of this node", "t r2");
}

TEST(a_damaged_position_is_a_gap)
{
    expect_ok(
        "sqlite3 \"$QBRIDGE_NODE/qbridge.db\" \"UPDATE checkpoint SET checksum = 1 WHERE name "
        "<> ''\"");
    expect_warning_and_replica("no valid position", "t r1 r2");
}

/* The restored server keeps its timeline and its slot. In the second round its log has grown past
 * the stored position again, so only the missing transaction reveals the restore. */
TEST(a_server_that_is_restored_from_a_file_copy_is_a_gap)
{
    const char *data = format_string("'%s/data'", get_server_directory());
    for (int row_count = 0; row_count <= 2000; row_count += 2000) {
        expect_ok("%s && cp -a %s %s.old && %s", get_server_command("stop"), data, data,
                  get_server_command("start"));
        run_sql("INSERT INTO t SELECT generate_series(100, 300)");
        expect_replica("t", nullptr);
        expect_ok("%s && rm -r %s && mv %s.old %s && %s", get_server_command("crash"), data, data,
                  data, get_server_command("start"));
        run_sql("CREATE TABLE filler%d AS SELECT generate_series(1, %d)", row_count,
                row_count * 10);
        expect_ok(SYNC "t");
        assert_contains(get_last_stderr(), row_count ? "does not continue" : "sent again");
        expect_replica("t", "t r1 r2");
    }
}

TEST(a_failover_continues_only_with_a_synchronized_slot)
{
    expect_ok("%s", get_standby_command("create"));
    run_sql("INSERT INTO t VALUES (3)");
    wait_until(SYNC "t && %s", get_standby_command("sync"));
    expect_replica("t", "c3");
    run_sql("INSERT INTO t VALUES (4)");
    wait_until("%s", get_standby_command("sync"));
    expect_ok("%s", get_standby_command("promote"));
    run_sql("INSERT INTO t VALUES (5)");
    expect_replica("t", get_postgres_version() >= 170000 ? "c4 c5" : "t r1 r2 r3 r4 r5");
}

/* Before PostgreSQL 17 the test copies the slot, as some cluster managers do. */
TEST(a_failover_that_undoes_a_sent_change_is_a_gap)
{
    expect_ok("%s", get_standby_command("create"));
    wait_until(SYNC "t && %s", get_standby_command("sync"));
    expect_ok("%s", get_standby_command("stop"));
    if (get_postgres_version() < 170000)
        expect_ok("cp -a '%s'/data/pg_replslot/qbridge_wal_* '%s.standby/data/pg_replslot'",
                  get_server_directory(), get_server_directory());
    run_sql("INSERT INTO t VALUES (3)");
    expect_replica("t", "c3");
    expect_ok("%s", get_standby_command("promote"));
    run_sql("INSERT INTO t VALUES (4); CREATE TABLE filler AS SELECT generate_series(1, 20000)");
    expect_warning_and_replica("failed over or restored", "t r1 r2 r4");
}

/* The stream has the update while its writer waits for an absent standby, and no query sees it. */
TEST(a_copy_waits_for_a_change_that_was_sent_before_it_was_visible)
{
    run_sql("INSERT INTO t VALUES (3, 'old')");
    expect_ok(SYNC "t --resnapshot --limit 3");
    expect_ok(SET_STANDBY_NAMES("absent"));
    const pid_t writer = start_shell("$SQL -c \"UPDATE t SET note = 'new' WHERE id = 3\"");
    wait_until("$SQL -c \"SELECT 1 FROM pg_stat_activity WHERE wait_event = 'SyncRep'\" | grep .");
    expect_ok(SYNC "t --limit 1");
    expect_exit(124, "timeout 1.5 " SYNC "t");
    assert_string_equal(peek_operations(), "c3 t r1 u3");
    expect_ok(SET_STANDBY_NAMES(""));
    assert_int_equal(wait_for_exit(writer), 0);
    expect_replica("t", "c3 t r1 u3 r2 r3");
    expect_ok(SET_STANDBY_NAMES("*"));
    expect_error(1, "synchronous_standby_names", SYNC "t");
    expect_ok(SET_STANDBY_NAMES(""));
}

TEST(an_idle_sync_releases_the_log_and_lets_the_server_stop)
{
    setenv("DB", format_string("%s?options=-cwal_sender_timeout%%3D3s", getenv("DB")), 1);
    const pid_t job = start_wal_follower("");
    expect_ok("$SQL -d postgres -c 'CREATE TEMP TABLE unrelated AS SELECT generate_series(1, "
              "20000)'");
    const char *lsn = run_sql("SELECT pg_current_wal_lsn()");
    wait_until("$SQL -c CHECKPOINT -c 'SELECT txid_current()' -c \"SELECT 'released' FROM " WAL_SLOT
               " AND restart_lsn >= '%s'\" | grep released",
               lsn);
    expect_output("", "cat log");
    expect_ok("timeout 10 %s && %s", get_server_command("stop"), get_server_command("start"));
    run_sql("INSERT INTO t VALUES (3)");
    expect_output("3", "qbridge receive q --wait 30s --limit 1 | jq .key.id");
    stop_wal_follower(job);
}

TEST(a_follower_that_cannot_store_changes_loses_none_and_lets_the_server_stop)
{
    setenv("DB", format_string("%s?options=-cwal_sender_timeout%%3D1500", getenv("DB")), 1);
    expect_ok("$UNSANITIZED queue set q --max-bytes 8K");
    const pid_t job = start_wal_follower("");
    kill(job, SIGSTOP);
    run_sql("INSERT INTO t SELECT n, repeat('x', 1000) FROM generate_series(3, 12) n");
    wait_until("$SQL -c \"SELECT active FROM " WAL_SLOT "\" | grep f");
    kill(job, SIGCONT);
    wait_until("$UNSANITIZED peek q | grep .");
    expect_ok("timeout 10 %s && %s", get_server_command("stop"), get_server_command("start"));
    expect_ok("$UNSANITIZED queue set q --max-bytes 0");
    wait_until("$UNSANITIZED peek q | grep '\"id\":12'");
    stop_wal_follower(job);
    expect_replica("t", "c3 c4 c5 c6 c7 c8 c9 c10 c11 c12");
}

TEST(a_follower_replaces_a_slot_that_is_dropped)
{
    const pid_t job = start_wal_follower("");
    kill(job, SIGSTOP);
    run_sql(
        "DELETE FROM t WHERE id = 1; SELECT pg_terminate_backend(active_pid, 5000) FROM " WAL_SLOT
        "; SELECT pg_drop_replication_slot(slot_name) FROM " WAL_SLOT);
    kill(job, SIGCONT);
    wait_until("grep 'no longer exists' log");
    expect_replica("t", nullptr);
    stop_wal_follower(job);
}

TEST(a_failed_sync_of_the_store_loses_nothing)
{
    run_sql("INSERT INTO t SELECT generate_series(3, 8)");
    for (int sync_count = 1; sync_count <= 4; sync_count++)
        (void)run_shell("FAULT_SYNC=%d qbridge-faulty sync --db \"$DB\" --to q --table t --batch 1"
                        " --limit 3",
                        sync_count);
    expect_replica("t", "c3 c4 c5 c6 c7 c8");
}

#define CASE(name) cmocka_unit_test_setup(name, setup_wal_sync)

int main(void)
{
    const struct CMUnitTest tests[] = {
        CASE(a_slot_that_moves_back_repeats_nothing),
        CASE(a_slot_that_is_dropped_advanced_or_recreated_is_a_gap),
        CASE(a_dropped_registry_is_a_gap),
        CASE(an_invalidated_slot_is_a_gap),
        CASE(a_restored_node_is_a_gap),
        CASE(a_damaged_position_is_a_gap),
        CASE(a_server_that_is_restored_from_a_file_copy_is_a_gap),
        CASE(a_failover_continues_only_with_a_synchronized_slot),
        CASE(a_failover_that_undoes_a_sent_change_is_a_gap),
        CASE(a_copy_waits_for_a_change_that_was_sent_before_it_was_visible),
        CASE(an_idle_sync_releases_the_log_and_lets_the_server_stop),
        CASE(a_follower_that_cannot_store_changes_loses_none_and_lets_the_server_stop),
        CASE(a_follower_replaces_a_slot_that_is_dropped),
        CASE(a_failed_sync_of_the_store_loses_nothing),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
