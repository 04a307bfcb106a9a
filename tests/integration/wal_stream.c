/* Properties of PostgreSQL's replication stream that would lose changes with no error. */
#include <signal.h>

#include "harness/wal.h"

static void sync_one_at_a_time(const char *tables, int change_count)
{
    for (int i = 0; i < change_count; i++)
        expect_output("moved 1 change",
                      "$UNSANITIZED sync --db \"$DB\" --to q --table %s --limit 1", tables);
    expect_output("moved 0 changes", SYNC "%s", tables);
}

/* The first commit record ends where the second starts, and the rows of a COPY share a position. */
TEST(a_run_resumes_between_changes_that_share_a_position)
{
    expect_ok(
        "seq 3 4 | $SQL -c BEGIN -c 'COPY t (id) FROM STDIN' -c \"PREPARE TRANSACTION 'early'\"");
    run_sql("BEGIN; INSERT INTO t VALUES (5); PREPARE TRANSACTION 'late'");
    expect_ok("$SQL -c \"COMMIT PREPARED 'late'\" -c \"COMMIT PREPARED 'early'\"");
    sync_one_at_a_time("t", 3);
    expect_replica("t", "c5 c3 c4");
}

/* The first run's connection has already described "child", and the later ones have not. */
TEST(a_run_resumes_among_cascades_and_descriptions_of_relations)
{
    run_sql("CREATE TYPE mood AS ENUM ('glad');"
            "CREATE TABLE child (id int PRIMARY KEY, parent int REFERENCES t ON DELETE CASCADE,"
            " m mood); INSERT INTO child VALUES (7, 1)");
    expect_ok(SYNC "t --table child");
    run_sql("INSERT INTO child VALUES (8, 2)");
    run_sql("DELETE FROM t WHERE id = 1; TRUNCATE t CASCADE; INSERT INTO t VALUES (3)");
    expect_ok(SYNC "t --table child --limit 3");
    sync_one_at_a_time("t --table child", 3);
    assert_string_equal(peek_operations(), "r7 c8 d1 d7 t t c3");
}

TEST(a_run_resumes_inside_a_transaction_that_the_server_has_spilled)
{
    run_sql("ALTER DATABASE %s SET logical_decoding_work_mem = '64kB'", get_database_name());
    run_sql("BEGIN; INSERT INTO t SELECT generate_series(3, 1000); SAVEPOINT s;"
            "INSERT INTO t SELECT generate_series(5000, 6000); ROLLBACK TO s;"
            "INSERT INTO t SELECT generate_series(1001, 2000); COMMIT");
    expect_ok(SYNC "t --limit 1200");
    expect_output("moved 798 changes", SYNC "t");
    expect_replica("t", nullptr);
    wait_until("$SQL -c 'SELECT 1 FROM pg_stat_replication_slots WHERE spill_txns > 0' | grep .");
}

/* Without FULL, an old row has NULL in place of each value but the key's. */
TEST(an_old_row_with_only_its_key_is_a_gap)
{
    run_sql("CREATE TABLE t (id int PRIMARY KEY, note text) PARTITION BY RANGE (id);"
            "CREATE TABLE part PARTITION OF t DEFAULT; CREATE TABLE copy (LIKE t INCLUDING ALL);"
            "INSERT INTO t VALUES (1, 'a'), (2, 'b')");
    expect_ok(WAL_SYNC "t");
    expect_replica("t", "r1 r2");
    static const char *const changes[][2] = {{"DELETE FROM t WHERE id = 1", "t r2"},
                                             {"UPDATE t SET id = 3", "t r3"}};
    for (size_t i = 0; i < QB_COUNT(changes); i++) {
        run_sql("ALTER TABLE part REPLICA IDENTITY DEFAULT; %s;"
                "ALTER TABLE part REPLICA IDENTITY FULL",
                changes[i][0]);
        expect_warning_and_replica("may have been missed", changes[i][1]);
    }
}

TEST(rows_that_arrive_by_ddl_are_copied)
{
    run_sql(
        "DROP TABLE t; CREATE TABLE t (LIKE copy INCLUDING ALL) PARTITION BY RANGE (id);"
        "CREATE TABLE low PARTITION OF t FOR VALUES FROM (0) TO (10); INSERT INTO t VALUES (3)");
    expect_replica("t", "t r3");
    run_sql("CREATE TABLE high (LIKE t INCLUDING ALL); INSERT INTO high VALUES (11);"
            "ALTER TABLE t ATTACH PARTITION high DEFAULT");
    expect_replica("t", "r11");
    run_sql(
        "ALTER TABLE t DETACH PARTITION high; ALTER TABLE high ALTER note TYPE text USING 'new';"
        "ALTER TABLE t ATTACH PARTITION high DEFAULT");
    expect_warning_and_replica("may have been missed", "t r3 r11");
}

TEST(a_slot_that_another_client_has_read_is_a_gap)
{
    run_sql("DELETE FROM t WHERE id = 1");
    const char *lsn = run_sql("SELECT pg_current_wal_flush_lsn()");
    const pid_t client =
        start_shell("exec \"$(\"$SOURCE/scripts/postgres\" bin)/pg_recvlogical\" -d \"$DB\" "
                    "--start -n -s 1 -F 1"
                    " -S %s -o proto_version=1 -o publication_names=%s -f frames",
                    run_sql("SELECT slot_name FROM " WAL_SLOT), get_publication_name());
    wait_until("test -s frames");
    const pid_t job = start_shell("exec " SYNC "t 2>log");
    wait_until("grep 'is active\\|ahead of this node' log");
    wait_until("$SQL -c \"SELECT 1 FROM " WAL_SLOT " AND confirmed_flush_lsn >= '%s'\" | grep .",
               lsn);
    kill(client, SIGKILL);
    (void)wait_for_exit(client);
    assert_int_equal(wait_for_exit(job), 0);
    expect_replica("t", "t r2");
}

/* A major upgrade, like a restored dump, keeps the publication and the registry. */
TEST(a_clone_of_the_database_gets_its_own_slot_and_a_new_copy)
{
    run_sql("DELETE FROM t WHERE id = 1");
    expect_ok("$SQL -c 'CREATE DATABASE clone' && \"$(\"$SOURCE/scripts/postgres\" bin)/pg_dump\""
              " \"$DB\" | $SQL -d clone");
    expect_error(0, "no valid position", "DB=${DB%%/*}/clone; " SYNC "t");
    assert_string_equal(peek_operations(), "t r2");
    expect_ok("$UNSANITIZED queue purge q");
    expect_replica("t", "d1");
}

TEST(a_server_with_no_free_slot_is_reported)
{
    run_sql("CREATE TABLE t (id int PRIMARY KEY)");
    const pid_t holder =
        start_shell("exec run-open-transaction \"SELECT pg_create_physical_replication_slot('s' || "
                    "n, false, true)"
                    " FROM generate_series(1, current_setting('max_replication_slots')::int) n\"");
    wait_until("$SQL -c \"SELECT count(*) = current_setting('max_replication_slots')::int"
               " FROM pg_replication_slots\" | grep t");
    expect_error(1, "all replication slots are in use", WAL_SYNC "t");
    expect_sql("0", "SELECT count(*) FROM pg_publication");
    expect_ok("touch commit");
    assert_int_equal(wait_for_exit(holder), 0);
}

TEST(a_follower_adds_the_lineage_of_a_table_that_becomes_a_replica)
{
    run_sql("CREATE TABLE t (id int PRIMARY KEY, note text); CREATE TABLE origin (LIKE t INCLUDING "
            "ALL)");
    const pid_t job = start_wal_follower("");
    for (int id = 1; id <= 2; id++) {
        run_sql("INSERT INTO t VALUES (%d)", id);
        expect_output("1", "$UNSANITIZED receive q --wait 30s --limit 1 |"
                           " jq '.source.lineage | split(\" \") | length'");
    }
    run_sql("INSERT INTO origin VALUES (3)");
    expect_ok("$UNSANITIZED queue create first && $UNSANITIZED sync --db \"$DB\" --to first --table"
              " origin && $UNSANITIZED take --apply --db \"$DB\" --from first --table t");
    expect_output("2", "$UNSANITIZED receive q --wait 30s --limit 1 |"
                       " jq '.source.lineage | split(\" \") | length'");
    stop_wal_follower(job);
}

/* The server requests a reply after half of its timeout, here while it waits to send more rows. */
TEST(a_keepalive_inside_a_transaction_does_not_end_it)
{
    run_sql("ALTER DATABASE %s SET wal_sender_timeout = '4s'", get_database_name());
    const pid_t job = start_wal_follower("");
    kill(job, SIGSTOP);
    run_sql("INSERT INTO t SELECT n, repeat('x', 60000) FROM generate_series(3, 202) n");
    expect_ok("sleep 2.2");
    kill(job, SIGCONT);
    expect_output("[200,1,[202]]",
                  "$UNSANITIZED receive q --wait 30s --limit 200 | jq -sc '[length,"
                  " (map(.source.commit_lsn) | unique | length),"
                  " map(select(.source.ends_transaction).after.id)]'");
    stop_wal_follower(job);
    assert_int_equal(get_queue_depth("q"), 0);
}

#define CASE(name) cmocka_unit_test_setup(name, setup_wal_sync)
#define EMPTY_CASE(name) cmocka_unit_test_setup(name, setup_logical_postgres)

int main(void)
{
    const struct CMUnitTest tests[] = {
        CASE(a_run_resumes_between_changes_that_share_a_position),
        CASE(a_run_resumes_among_cascades_and_descriptions_of_relations),
        CASE(a_run_resumes_inside_a_transaction_that_the_server_has_spilled),
        EMPTY_CASE(an_old_row_with_only_its_key_is_a_gap),
        CASE(rows_that_arrive_by_ddl_are_copied),
        CASE(a_slot_that_another_client_has_read_is_a_gap),
        CASE(a_clone_of_the_database_gets_its_own_slot_and_a_new_copy),
        EMPTY_CASE(a_server_with_no_free_slot_is_reported),
        EMPTY_CASE(a_follower_adds_the_lineage_of_a_table_that_becomes_a_replica),
        CASE(a_keepalive_inside_a_transaction_does_not_end_it),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
