/* A sync from the write-ahead log: its set-up and removal, its first copy, and tables that change.
 */
#include "harness/wal.h"

#define IDENTITY(table) "SELECT relreplident FROM pg_class WHERE relname = '" table "'"
#define PARTITIONED                                                                                \
    "CREATE TABLE t (id int PRIMARY KEY, note text) PARTITION BY RANGE (id);"                      \
    "CREATE TABLE low PARTITION OF t FOR VALUES FROM (0) TO (10);"                                 \
    "CREATE TABLE high (note text, id int NOT NULL);"                                              \
    "ALTER TABLE t ATTACH PARTITION high FOR VALUES FROM (10) TO (20);"                            \
    "CREATE TABLE copy (id int PRIMARY KEY, note text); INSERT INTO t VALUES (1, 'a'), (11, 'b')"

static void expect_nothing_installed(void)
{
    expect_sql("0|0||", "SELECT (SELECT count(*) FROM " WAL_SLOT "), count(*),"
                        " to_regclass('qbridge_capture'), to_regnamespace('qbridge_wal_guard')"
                        " FROM pg_publication WHERE pubname <> 'own'");
}

static void expect_refusal(const char *reason)
{
    expect_error(1, reason, WAL_SYNC "t");
    expect_nothing_installed();
    run_sql("UPDATE t SET id = id");
}

TEST(a_server_that_cannot_decode_is_refused)
{
    run_sql(
        "CREATE TABLE t (id int PRIMARY KEY); CREATE ROLE app LOGIN; ALTER TABLE t OWNER TO app;"
        "GRANT CREATE ON SCHEMA public TO app");
    static const char as_app[] = "DB=${DB/postgres@/app@}; " WAL_SYNC "t";
    expect_error(1, "ALTER ROLE app REPLICATION", as_app);
    run_sql("ALTER ROLE app REPLICATION");
    expect_error(1, "GRANT CREATE ON DATABASE", as_app);
    run_sql("GRANT CREATE ON DATABASE %s TO app; ALTER TABLE t OWNER TO postgres;"
            "GRANT SELECT ON t TO app",
            get_database_name());
    expect_error(1, "does not own", as_app);
    run_sql("ALTER TABLE t OWNER TO app;"
            "ALTER TABLE t ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY");
    expect_error(1, "row-level security", as_app);
    expect_nothing_installed();
    run_sql("ALTER TABLE t DISABLE ROW LEVEL SECURITY; INSERT INTO t VALUES (1)");
    expect_output("moved 1 change", as_app);

    run_sql("CREATE DATABASE legacy TEMPLATE template0 ENCODING WIN1252 LOCALE 'C'");
    expect_error(1, "encoding", "DB=${DB%%/*}/legacy; " WAL_SYNC "t");
    use_new_database(POSTGRES, LIBPQ);
    expect_error(1, "wal_level = logical", WAL_SYNC "t");
    use_new_database(SQLITE, ODBC);
    expect_error(1, "only on PostgreSQL", WAL_SYNC "t");
}

TEST(a_table_whose_writes_would_fail_is_refused)
{
    run_sql("CREATE TABLE t (id int, note text); INSERT INTO t VALUES (1)");
    expect_refusal("no primary key");
    run_sql("ALTER TABLE t ADD PRIMARY KEY (id), SET UNLOGGED");
    expect_refusal("unlogged");
    run_sql("ALTER TABLE t SET LOGGED; CREATE PUBLICATION own FOR TABLE t (id)");
    expect_refusal("has a column list");
    run_sql("ALTER PUBLICATION own SET TABLE t");
    expect_error(1, "typo", WAL_SYNC "t --subject 'a.{typo}'");
    expect_nothing_installed();
    if (get_postgres_version() < 180000)
        return;
    run_sql("ALTER TABLE t ADD doubled int GENERATED ALWAYS AS (id * 2) STORED");
    expect_refusal("omits generated column");
    run_sql("DROP PUBLICATION own; ALTER TABLE t ADD tripled int GENERATED ALWAYS AS (id * 3)");
    expect_refusal("is virtual");
}

TEST(writes_work_without_a_usable_primary_key)
{
    run_sql(
        "CREATE TABLE u (id int NOT NULL UNIQUE); CREATE TABLE d (id int PRIMARY KEY DEFERRABLE);"
        "INSERT INTO u VALUES (1); INSERT INTO d VALUES (1)");
    expect_ok(SYNC "t --table u --table d --allow-loss");
    run_sql("UPDATE u SET id = 2; UPDATE d SET id = 2; ALTER TABLE t DROP CONSTRAINT t_pkey;"
            "UPDATE t SET note = 'c'");
    expect_error(1, "no primary key", SYNC "t");
    run_sql("ALTER TABLE t ADD PRIMARY KEY (id)");
    expect_ok(SYNC "t --table u --table d");
    assert_string_equal(peek_operations(), "r1 r1 u2 u2 u1 u2 t r1 r2");
}

TEST(a_later_column_list_makes_the_sync_restore_the_identity)
{
    run_sql("SET qbridge.check_ddl = off; CREATE PUBLICATION own FOR TABLE t (id)");
    expect_error(1, "has a column list", SYNC "t");
    run_sql("UPDATE t SET note = 'c'; DROP PUBLICATION own");
    expect_warning_and_replica("may have been missed", "t r1 r2");
}

TEST(removal_sends_the_rest_and_restores_each_identity)
{
    run_sql("CREATE TABLE u (id int NOT NULL); CREATE UNIQUE INDEX \"U key\" ON u (id);"
            "ALTER TABLE u REPLICA IDENTITY USING INDEX \"U key\";"
            "CREATE TABLE f (id int PRIMARY KEY); ALTER TABLE f REPLICA IDENTITY FULL");
    expect_ok(SYNC "t --table u --table f");
    expect_ok("$UNSANITIZED queue create second && qbridge sync --capture wal --db \"$DB\" --to "
              "second --table u");
    run_sql("INSERT INTO t VALUES (3)");
    expect_output("moved 1 change", SYNC "t --table u --table f --remove");
    expect_sql("d", IDENTITY("t"));
    expect_sql("f", IDENTITY("f"));
    expect_sql("f", IDENTITY("u"));
    expect_ok("qbridge sync --db \"$DB\" --to second --table u --remove");
    expect_sql("t", "SELECT indisreplident FROM pg_index WHERE indrelid = 'u'::regclass");
    expect_nothing_installed();
    expect_ok(WAL_SYNC "t");
    expect_replica("t", "c3 t r1 r2 r3");
}

TEST(removal_keeps_an_identity_that_another_publication_needs)
{
    run_sql("CREATE PUBLICATION own FOR TABLE t WHERE (note = 'a')");
    expect_ok(SYNC "t --remove");
    run_sql("UPDATE t SET note = 'c'");
    expect_nothing_installed();
}

TEST(another_node_can_remove_the_sync)
{
    run_sql("DROP TABLE t");
    expect_error(1, "does not feed", SYNC "other.t --remove --allow-loss");
    expect_ok("qbridge node init --node other && qbridge sync --node other --db \"$DB\" --to q "
              "--table t --remove --allow-loss"
              " --of-node %s",
              run_sql("SELECT DISTINCT split_part(destination, '/', 1) FROM qbridge_capture"));
    expect_nothing_installed();
}

TEST(a_dry_run_changes_nothing)
{
    run_sql(PARTITIONED);
    expect_ok(WAL_SYNC "t --dry-run");
    assert_contains(get_last_stdout(), "ALTER TABLE ONLY public.high REPLICA IDENTITY FULL");
    assert_contains(get_last_stdout(), "CREATE EVENT TRIGGER qbridge_wal_guard");
    expect_nothing_installed();
    expect_sql("d", IDENTITY("high"));
}

TEST(set_up_waits_for_a_prepared_transaction_and_can_be_stopped)
{
    run_sql("CREATE TABLE t (id int PRIMARY KEY); CREATE TABLE copy (id int PRIMARY KEY)");
    run_sql("BEGIN; INSERT INTO t VALUES (1); PREPARE TRANSACTION 'open'");
    const pid_t job = start_shell("exec " WAL_SYNC "t 2>log");
    wait_until("grep pg_prepared_xacts log");
    stop_wal_follower(job);
    expect_nothing_installed();
    run_sql("COMMIT PREPARED 'open'");
    expect_ok(WAL_SYNC "t");
    expect_replica("t", "r1");
}

TEST(a_table_is_added_after_its_open_writers_have_ended)
{
    run_sql("CREATE TABLE u (id int PRIMARY KEY); ALTER TABLE u REPLICA IDENTITY FULL");
    run_sql("BEGIN; INSERT INTO u VALUES (7); PREPARE TRANSACTION 'open'");
    expect_error(1, "a prepared transaction", SYNC "t --table u --retry-for 0");
    run_sql("COMMIT PREPARED 'open'");
    expect_ok(SYNC "t --table u");
    assert_string_equal(peek_operations(), "r7");
}

TEST(another_job_adds_and_removes_a_table_while_one_follows)
{
    const pid_t job = start_wal_follower("");
    run_sql("CREATE TABLE u (id int PRIMARY KEY); INSERT INTO u VALUES (7)");
    expect_error(0, "still feeds", SYNC "u");
    assert_string_equal(peek_operations(), "r7");
    run_sql("INSERT INTO u VALUES (8)");
    expect_ok(SYNC "u --remove");
    run_sql("INSERT INTO u VALUES (9); INSERT INTO t VALUES (3)");
    expect_ok(SYNC "t");
    assert_string_equal(peek_operations(), "r7 c8 c3");
    expect_error(1, "another job runs the sync", SYNC "t --capture triggers --retry-for 0");
    stop_wal_follower(job);
}

TEST(a_schema_is_followed)
{
    run_sql("CREATE SCHEMA shop; CREATE TABLE shop.a (id int PRIMARY KEY);"
            "INSERT INTO shop.a VALUES (5)");
    const pid_t job = start_wal_follower("--schema shop");
    run_sql("CREATE TABLE shop.keyless (id int); INSERT INTO shop.keyless VALUES (7);"
            "CREATE TABLE shop.b (id int PRIMARY KEY); INSERT INTO shop.b VALUES (6)");
    wait_until("grep 'skipping.*no primary key' log && qbridge peek q | grep '\"id\":6'");
    stop_wal_follower(job);
    expect_error(1, "shop.keyless", SYNC "t --schema shop");
    run_sql("ALTER TABLE shop.keyless ADD PRIMARY KEY (id)");
    expect_ok(SYNC "t --schema shop");
    assert_string_equal(peek_operations(), "r5 r6 r7");
    expect_ok(SYNC "t --schema shop --remove");
    expect_nothing_installed();
}

/* Only the second job accepts the deferrable key. */
TEST(another_job_fails_if_the_follower_skips_its_table)
{
    run_sql("CREATE SCHEMA shop");
    const pid_t job = start_wal_follower("--schema shop");
    run_sql("CREATE TABLE shop.u (id int PRIMARY KEY DEFERRABLE); INSERT INTO shop.u VALUES (7)");
    wait_until("grep skipping log");
    expect_ok(SYNC "shop.u --allow-loss");
    run_sql("ALTER TABLE shop.u ADD filled int DEFAULT 8");
    wait_until("grep -c skipping log | grep 2");
    expect_error(1, "the job that follows this sync skips table", SYNC "shop.u --allow-loss");
    assert_contains(get_last_stderr(), "deferrable");
    expect_ok("qbridge sync --status --db \"$DB\" --json | grep 'broken.*deferrable'");
    expect_exit(1, "qbridge doctor --db \"$DB\" >findings");
    expect_ok("grep 'shop.u.* is broken: .*deferrable' findings");
    run_sql("ALTER TABLE shop.u DROP CONSTRAINT u_pkey, ADD PRIMARY KEY (id)");
    expect_ok(SYNC "shop.u");
    stop_wal_follower(job);
    assert_string_equal(peek_operations(), "r7 t r7");
}

TEST(a_schema_run_reports_a_stored_selection)
{
    run_sql("DROP TABLE copy");
    expect_ok(SYNC "t --columns id");
    expect_error(0, "of an earlier run still applies",
                 "qbridge sync --db \"$DB\" --to q --schema public");
}

TEST(a_follower_sends_again_only_the_table_that_has_changed)
{
    run_sql("CREATE SCHEMA shop");
    const pid_t job = start_wal_follower("--schema shop");
    run_sql("CREATE TABLE shop.u (id int PRIMARY KEY); INSERT INTO shop.u VALUES (7)");
    wait_until("$UNSANITIZED peek q | grep '\"id\":7' && $UNSANITIZED queue purge q");
    run_sql("ALTER TABLE shop.u ADD filled int DEFAULT 8");
    wait_until("$UNSANITIZED peek q | grep '\"filled\":8'");
    assert_string_equal(peek_operations(), "r7");
    run_sql("ALTER PUBLICATION %s DROP TABLE shop.u; UPDATE shop.u SET filled = 9",
            get_publication_name());
    wait_until("$UNSANITIZED peek q | grep '\"filled\":9'");
    stop_wal_follower(job);
    assert_string_equal(peek_operations(), "r7 t r7");
}

TEST(a_copy_resumes_after_its_last_row)
{
    run_sql("CREATE TABLE t (id int, part text, note text, PRIMARY KEY (part, id));"
            "CREATE TABLE copy (LIKE t INCLUDING ALL);"
            "INSERT INTO t SELECT n, 'a,\"' FROM generate_series(1, 4) n");
    expect_ok(WAL_SYNC "t --limit 2");
    expect_error(1, "a replica would lack changes", SYNC "t --remove");
    run_sql("UPDATE t SET note = 'new' WHERE id IN (1, 3); UPDATE t SET id = 0 WHERE id = 4");
    expect_replica("t", "r1 r2 u1 u3 u0 r3");
}

static void wait_for_blocked_sessions(int count)
{
    wait_until("$SQL <<<'SELECT count(*) FROM pg_locks WHERE NOT granted' | grep -x %d", count);
}

/* Starts the copy of "t", whose condition blocks the first chunk's query at row 5 until the
 * transaction "pause" ends. The slot exists before that transaction, for which a new slot would
 * wait. */
static pid_t start_paused_copy(int row_count)
{
    run_sql("CREATE TABLE t (id int PRIMARY KEY, n int); CREATE TABLE copy (LIKE t INCLUDING ALL);"
            "INSERT INTO t SELECT n, n FROM generate_series(1, %d) n;"
            "CREATE TABLE other (id int PRIMARY KEY);"
            "CREATE FUNCTION pause(id int) RETURNS boolean IMMUTABLE LANGUAGE plpgsql AS $$ BEGIN"
            " IF id = 5 THEN PERFORM pg_advisory_xact_lock(1); END IF; RETURN true; END $$",
            row_count);
    expect_ok(WAL_SYNC "other");
    run_sql("BEGIN; SELECT pg_advisory_xact_lock(1); PREPARE TRANSACTION 'pause'");
    const pid_t job = start_shell("exec " SYNC "t --where 'pause(id)' 2>log");
    wait_for_blocked_sessions(1);
    return job;
}

TEST(a_rewrite_during_the_copy_loses_no_row)
{
    const pid_t job = start_paused_copy(12000);
    const pid_t rewrite = start_shell("$SQL -c 'ALTER TABLE t ALTER n TYPE bigint USING -n'");
    wait_for_blocked_sessions(2);
    run_sql("COMMIT PREPARED 'pause'");
    assert_int_equal(wait_for_exit(rewrite), 0);
    assert_int_equal(wait_for_exit(job), 0);
    expect_ok(APPLY "--table copy");
    expect_sql("12000", "SELECT count(*) FROM copy WHERE n < 0");
}

TEST(a_row_that_changes_after_it_was_read_is_not_sent_stale)
{
    const pid_t job = start_paused_copy(5);
    run_sql("UPDATE t SET n = 0 WHERE id = 2; DELETE FROM t WHERE id = 3;"
            "UPDATE t SET id = 6 WHERE id = 4");
    run_sql("COMMIT PREPARED 'pause'");
    assert_int_equal(wait_for_exit(job), 0);
    expect_replica("t", "u2 d3 u6 r1 r5");
}

TEST(columns_that_change_are_sent_again_only_if_values_may_have)
{
    run_sql("ALTER TABLE t ADD extra int; ALTER TABLE copy ADD extra int");
    run_sql("UPDATE t SET extra = 1 WHERE id = 1");
    expect_replica("t", "u1");
    run_sql("VACUUM (FULL, ANALYZE) t");
    expect_replica("t", "");
    run_sql("UPDATE t SET note = 'c' WHERE id = 2;"
            "ALTER TABLE t ADD filled int DEFAULT 7; ALTER TABLE copy ADD filled int");
    expect_warning_and_replica("definition has changed", "u2 r1 r2");
    run_sql("ALTER TABLE t ALTER extra TYPE int USING 9");
    expect_warning_and_replica("definition has changed", "r1 r2");
}

TEST(a_key_that_was_dropped_for_a_while_is_a_gap)
{
    static const char *const modes[] = {"wal", "triggers"};
    for (size_t i = 0; i < QB_COUNT(modes); i++) {
        expect_ok(SYNC "t --capture %s", modes[i]);
        run_sql("REINDEX TABLE CONCURRENTLY t");
        expect_replica("t", "");
        run_sql("ALTER TABLE t DROP CONSTRAINT t_pkey; UPDATE t SET id = id + 1;"
                "ALTER TABLE t ADD PRIMARY KEY (id)");
        expect_warning_and_replica("the key was dropped", nullptr);
    }
}

TEST(a_copy_continues_after_a_key_of_any_type)
{
    static const char *const keys[][2] = {{"pair", "(n, 'x')::pair"},
                                          {"level", "('l' || n)::level"},
                                          {"money", "n * 1000.5"},
                                          {"int[]", "ARRAY[n]"},
                                          {"bytea", "int4send(n)"}};
    run_sql("CREATE TYPE pair AS (a int, b text); CREATE TYPE level AS ENUM ('l3', 'l2', 'l1')");
    for (size_t i = 0; i < QB_COUNT(keys); i++)
        run_sql("CREATE TABLE t%zu (k %s PRIMARY KEY); INSERT INTO t%zu SELECT %s FROM "
                "generate_series(1, 2) n",
                i, keys[i][0], i, keys[i][1]);
    for (size_t i = 0; i < QB_COUNT(keys); i++)
        expect_ok("$UNSANITIZED sync --capture wal --db \"$DB\" --to q --schema public --limit %d",
                  i == 0 ? 1 : 2);
    expect_ok("qbridge sync --db \"$DB\" --to q --schema public && qbridge queue create second");
    expect_output("10", "$UNSANITIZED peek q | jq -c .key | sort -u | wc -l");
    assert_int_equal(get_queue_depth("q"), 10);
    run_sql("INSERT INTO t0 SELECT (n, 'x')::pair FROM generate_series(3, 10000) n");
    expect_output("moved 10000 changes", "qbridge sync --db \"$DB\" --to second --table t0");
}

TEST(the_registry_is_found_after_its_schema_is_renamed)
{
    run_sql("CREATE SCHEMA util; CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1)");
    expect_ok("PGOPTIONS=-csearch_path=util,public " WAL_SYNC "t");
    run_sql("DELETE FROM t; ALTER SCHEMA util RENAME TO renamed");
    expect_ok(SYNC "t");
    assert_string_equal(peek_operations(), "r1 d1");
    expect_ok("PGOPTIONS=-csearch_path=missing " SYNC "public.t --remove");
    expect_nothing_installed();
}

TEST(a_renamed_table_keeps_its_original_identity)
{
    run_sql("CREATE TABLE former (id int PRIMARY KEY)");
    expect_ok("qbridge sync --capture wal --db \"$DB\" --to q --schema public");
    run_sql("ALTER TABLE former RENAME TO t");
    expect_ok(SYNC "t --schema public && " SYNC "t --schema public --remove");
    expect_sql("d", IDENTITY("t"));
}

TEST(a_recreated_table_is_truncated)
{
    run_sql("INSERT INTO t VALUES (3); ALTER TABLE t RENAME TO former");
    expect_error(0, "no longer exists", SYNC "copy");
    expect_sql("d", IDENTITY("former"));
    expect_ok(SYNC "copy --remove && $UNSANITIZED queue purge q");
    run_sql("CREATE TABLE t (LIKE copy INCLUDING ALL); INSERT INTO t VALUES (4);"
            "INSERT INTO former VALUES (5)");
    expect_replica("t", "t r4");
}

TEST(a_change_of_the_publication_or_the_identity_is_a_gap)
{
    static const char *const interruptions[][2] = {
        {"ALTER PUBLICATION %s DROP TABLE t", "ALTER PUBLICATION %s ADD TABLE t"},
        {"ALTER PUBLICATION %s SET TABLE t WHERE (id < 0)", "SELECT '%s'"},
        {"ALTER PUBLICATION %s SET (publish = 'insert')",
         "ALTER PUBLICATION %s SET (publish = 'insert, update, delete, truncate')"},
        {"DROP PUBLICATION %s", "CREATE PUBLICATION %s FOR TABLE t"},
        {"DROP PUBLICATION %s", "SELECT '%s'"},
        {"ALTER TABLE t REPLICA IDENTITY DEFAULT; SELECT '%s'",
         "ALTER TABLE t REPLICA IDENTITY FULL; SELECT '%s'"}};
    const char *publication = get_publication_name();
    for (size_t i = 0; i < QB_COUNT(interruptions); i++) {
        expect_ok("$SQL -c \"$(printf \"%s\" %s)\" -c \"UPDATE t SET note = '%zu'\" -c \"$(printf "
                  "\"%s\" %s)\"",
                  interruptions[i][0], publication, i, interruptions[i][1], publication);
        expect_warning_and_replica("truncation", "t r1 r2");
    }
    expect_ok(SYNC "t --remove");
    expect_sql("d", IDENTITY("t"));
}

TEST(partitions_are_sent_as_their_table)
{
    run_sql(PARTITIONED);
    expect_ok(WAL_SYNC "t");
    expect_replica("t", "r1 r11");
    run_sql("UPDATE t SET id = 12 WHERE id = 1; DELETE FROM t WHERE id = 11;"
            "CREATE TABLE unused PARTITION OF t FOR VALUES FROM (30) TO (40)");
    expect_ok(SYNC "t");
    expect_output("a b", "$UNSANITIZED peek q | jq -r '.before.note // empty' | paste -sd ' '");
    expect_replica("t", "d1 c12 d11");
    run_sql("CREATE TABLE late PARTITION OF t FOR VALUES FROM (20) TO (30);"
            "INSERT INTO t VALUES (21), (22), (2); DELETE FROM t WHERE id = 22");
    expect_replica("t", "c2 r21");
    run_sql("TRUNCATE high");
    expect_warning_and_replica("may have been missed", "t r2 r21");
    run_sql("ALTER TABLE t DETACH PARTITION low");
    expect_warning_and_replica("may have been missed", "t r21");
    expect_sql("d", IDENTITY("low"));
    run_sql("TRUNCATE t; INSERT INTO t VALUES (13)");
    expect_replica("t", "t c13");
    expect_error(1, "partition of a table that is synced", SYNC "t --table high");
}

TEST(a_synced_table_can_become_a_partition)
{
    run_sql(PARTITIONED "; CREATE TABLE late (LIKE t INCLUDING ALL); INSERT INTO late VALUES (21)");
    expect_ok(WAL_SYNC "t --table late && $UNSANITIZED queue purge q");
    run_sql("ALTER TABLE t ATTACH PARTITION late FOR VALUES FROM (20) TO (30)");
    expect_error(0, "now a partition", SYNC "t");
    run_sql("DELETE FROM late");
    expect_ok(SYNC "t");
    expect_output("r t\nd t", "$UNSANITIZED peek q | jq -r '\"\\(.op) \\(.source.table)\"'");
}

TEST(the_capture_mode_changes_with_no_lost_or_repeated_change)
{
    run_sql("INSERT INTO t VALUES (3), (4)");
    expect_ok(SYNC "t --capture triggers --limit 1");
    run_sql("INSERT INTO t VALUES (5)");
    expect_ok(SYNC "t");
    expect_sql("0|d", "SELECT count(*), (" IDENTITY("t") ") FROM " WAL_SLOT);
    run_sql("INSERT INTO t VALUES (6), (7)");
    expect_ok(WAL_SYNC "t --limit 1");
    run_sql("INSERT INTO t VALUES (8)");
    expect_replica("t", "c3 c4 c5 c6 c7 c8");
    expect_sql("0", "SELECT count(*) FROM pg_proc WHERE starts_with(proname, 'qbridge')");
}

TEST(a_change_of_mode_that_fails_leaves_no_slot)
{
    run_sql("CREATE TABLE t (id int PRIMARY KEY); CREATE TABLE copy (id int PRIMARY KEY)");
    expect_ok(SYNC "t");
    const pid_t reader = start_shell("exec run-open-transaction 'TABLE t'");
    wait_until("$SQL <<<\"SELECT 1 FROM pg_locks WHERE relation = 't'::regclass\" | grep .");
    expect_error(1, "cannot lock table", WAL_SYNC "t --retry-for 0");
    expect_sql("0", "SELECT count(*) FROM " WAL_SLOT);
    expect_ok("touch commit");
    assert_int_equal(wait_for_exit(reader), 0);
    run_sql("INSERT INTO t VALUES (1)");
    expect_replica("t", "c1");
}

TEST(a_gap_before_a_change_of_mode_is_not_forgotten)
{
    run_sql("SELECT pg_drop_replication_slot(slot_name) FROM " WAL_SLOT
            "; DELETE FROM t WHERE id = 1");
    expect_ok(SYNC "t --capture triggers");
    expect_replica("t", "t r2");
    run_sql("ALTER TABLE t DISABLE TRIGGER ALL; UPDATE t SET id = 3");
    expect_ok(WAL_SYNC "t");
    expect_replica("t", "t r3");
    run_sql("ALTER TABLE t REPLICA IDENTITY DEFAULT; UPDATE t SET id = 4;"
            "ALTER TABLE t REPLICA IDENTITY FULL");
    expect_ok(SYNC "t --capture triggers");
    expect_replica("t", "t r4");
}

#define CASE(name) cmocka_unit_test_setup(name, setup_wal_sync)
#define EMPTY_CASE(name) cmocka_unit_test_setup(name, setup_logical_postgres)

int main(void)
{
    const struct CMUnitTest tests[] = {
        EMPTY_CASE(a_server_that_cannot_decode_is_refused),
        EMPTY_CASE(a_table_whose_writes_would_fail_is_refused),
        CASE(writes_work_without_a_usable_primary_key),
        CASE(a_later_column_list_makes_the_sync_restore_the_identity),
        CASE(removal_sends_the_rest_and_restores_each_identity),
        CASE(removal_keeps_an_identity_that_another_publication_needs),
        CASE(another_node_can_remove_the_sync),
        EMPTY_CASE(a_dry_run_changes_nothing),
        EMPTY_CASE(set_up_waits_for_a_prepared_transaction_and_can_be_stopped),
        CASE(a_table_is_added_after_its_open_writers_have_ended),
        CASE(another_job_adds_and_removes_a_table_while_one_follows),
        CASE(a_schema_is_followed),
        CASE(another_job_fails_if_the_follower_skips_its_table),
        CASE(a_schema_run_reports_a_stored_selection),
        CASE(a_follower_sends_again_only_the_table_that_has_changed),
        EMPTY_CASE(a_copy_resumes_after_its_last_row),
        EMPTY_CASE(a_rewrite_during_the_copy_loses_no_row),
        EMPTY_CASE(a_row_that_changes_after_it_was_read_is_not_sent_stale),
        CASE(columns_that_change_are_sent_again_only_if_values_may_have),
        CASE(a_key_that_was_dropped_for_a_while_is_a_gap),
        EMPTY_CASE(a_copy_continues_after_a_key_of_any_type),
        EMPTY_CASE(the_registry_is_found_after_its_schema_is_renamed),
        EMPTY_CASE(a_renamed_table_keeps_its_original_identity),
        CASE(a_recreated_table_is_truncated),
        CASE(a_change_of_the_publication_or_the_identity_is_a_gap),
        EMPTY_CASE(partitions_are_sent_as_their_table),
        EMPTY_CASE(a_synced_table_can_become_a_partition),
        CASE(the_capture_mode_changes_with_no_lost_or_repeated_change),
        EMPTY_CASE(a_change_of_mode_that_fails_leaves_no_slot),
        CASE(a_gap_before_a_change_of_mode_is_not_forgotten),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
