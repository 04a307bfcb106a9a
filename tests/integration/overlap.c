/* The optimistic fast paths of large jobs, each of which must detect when its assumption fails. */
#include <signal.h>

#include "harness/items.h"
#include "harness/sync.h"

#define SYNC_SOURCE "sync --db \"$DB\" --table src --to q"

static const struct {
    server_kind server;
    client_kind client;
} SERVERS[] = {{POSTGRES, LIBPQ}, {DEFAULT_CONFIG_POSTGRES, ODBC}, {MARIADB, ODBC}};

static void setup_database(size_t kind, int row_count)
{
    use_new_database(SERVERS[kind].server, SERVERS[kind].client);
    create_tables();
    fill_source(row_count);
    expect_ok("$UNSANITIZED queue purge q && $UNSANITIZED queue purge dead-xact");
}

/* Runs a statement in the open transaction of another session. */
static void execute_in_other_session(const char *statement)
{
    static int statement_count;
    expect_ok("echo \"%s; SELECT 'step %d';\" >>other.sql", statement, ++statement_count);
    wait_until("grep -x 'step %d' other.out", statement_count);
}

/* Opens a transaction in another session. The script commit-other-session commits the
 * transaction. */
static pid_t begin_other_session(void)
{
    expect_ok(": >other.sql >other.out");
    const pid_t other_session = start_shell("tail -n +1 -s 0.02 -f other.sql | $SQL >other.out");
    execute_in_other_session("BEGIN");
    return other_session;
}

static void end_other_session(pid_t other_session)
{
    kill(-other_session, SIGKILL);
    wait_for_exit(other_session);
}

TEST(overlapping_batches_skip_a_locked_row_and_keep_the_order)
{
    for (size_t kind = 0; kind < QB_COUNT(SERVERS); kind++) {
        setup_database(kind, 6000);
        const pid_t other_session = begin_other_session();
        execute_in_other_session("UPDATE src SET note = 'mine' WHERE id = 2750");
        expect_output("moved 5999 rows", "qbridge " OFFER " --batch 500");
        assert_string_equal(get_last_stderr(), "");
        expect_ok("commit-other-session");
        end_other_session(other_session);
        expect_sql("2750|mine", "SELECT * FROM src");
        expect_each_once(6000, false);
        expect_all_resolved();
    }
}

TEST(overlapping_batches_handle_larger_rows_and_a_limit)
{
    for (size_t kind = 0; kind < QB_COUNT(SERVERS); kind++) {
        setup_database(kind, 6000);
        run_sql("ALTER TABLE src ADD extra %s; UPDATE src SET extra = repeat('x', 100000) WHERE id "
                "BETWEEN 2701 AND 2800",
                SERVERS[kind].server == MARIADB ? "longtext" : "text");
        expect_output("moved 5200 rows", "qbridge " OFFER " --batch 500 --limit 5200");
        assert_string_equal(get_last_stderr(), "");
        expect_sql("5201|800", "SELECT min(id), count(*) FROM src");
        expect_each_once(6000, false);
    }
}

TEST(a_row_inserted_behind_a_long_scan_is_found)
{
    setup_database(0, 25000);
    expect_output("moved 25001 rows",
                  "echo \"INSERT INTO src VALUES (0, 'late')\" >late;"
                  "FAULT_AT=finished:2 FAULT_DO='$SQL <late' qbridge-faulty " OFFER
                  " --batch 1000");
    expect_sql("0", "SELECT count(*) FROM src");
}

TEST(a_retained_row_is_not_deleted_with_its_key_range)
{
    setup_database(2, 1000);
    run_sql(
        "UPDATE src SET id = id + 1000 WHERE id <> 500; UPDATE src SET note = char(1) WHERE id = "
        "500");
    expect_error(
        5, "row 500 cannot be moved",
        "echo \"INSERT INTO src SELECT seq, 'late' FROM seq_400_to_600 WHERE seq <> 500\" >late;"
        "FAULT_AT=finished:1 FAULT_DO='$SQL <late' qbridge-faulty " OFFER
        " --format xml --batch 300");
    assert_string_equal(get_last_stdout(), "moved 1199 rows, 1 left behind");
    expect_sql("500", "SELECT id FROM src");
    assert_int_equal(get_queue_depth("q"), 1199);
}

TEST(a_transaction_that_commits_while_a_backlog_is_sent_keeps_its_order)
{
    for (size_t kind = 0; kind < QB_COUNT(SERVERS); kind++) {
        setup_database(kind, 1500);
        expect_ok("qbridge " SYNC_SOURCE " && $UNSANITIZED queue purge q");
        const pid_t other_session = begin_other_session();
        run_sql("UPDATE src SET note = 'x' WHERE id BETWEEN 2 AND 150");
        execute_in_other_session("UPDATE src SET note = 'first' WHERE id = 1");
        run_sql("UPDATE src SET note = 'y' WHERE id BETWEEN 2 AND 700");
        execute_in_other_session("UPDATE src SET note = 'second' WHERE id = 1");
        run_sql("UPDATE src SET note = 'z' WHERE id BETWEEN 2 AND 1500");
        expect_output(
            "moved 2349 changes",
            "FAULT_AT=decided:3 FAULT_DO='commit-other-session' qbridge-faulty " SYNC_SOURCE
            " --batch 100");
        end_other_session(other_session);
        expect_output("first second x y z", "$UNSANITIZED peek q | jq -rs '(1, 2) as $id | "
                                            ".[].after | select(.id == $id).note' | xargs");
        expect_all_resolved();
    }
}

/* Creates table "big" with @p row_count rows. Table "src" must have 400 rows. */
static void create_big_table(int row_count)
{
    run_sql(
        "CREATE TABLE big (id integer PRIMARY KEY); INSERT INTO big SELECT 400 * (a.id - 1) + b.id "
        "FROM src a, src b WHERE a.id <= %d",
        row_count / 400);
}

static void expect_big_table_in_order(int row_count)
{
    expect_ok(
        "$UNSANITIZED peek q | LC_ALL=C grep -o '\"after\":{\"id\":[0-9]*' | cut -d : -f 3 | cmp - "
        "<(seq %d)",
        row_count);
}

TEST(a_snapshot_of_many_ranges_has_each_row_once_and_in_order)
{
    /* The second sync sends more than the 45,000 rows that one run of the copier can copy. */
    const int row_count = is_long_run() ? 100000 : 56000;
    const int first_count = is_long_run() ? 20000 : 10000;
    for (size_t kind = 0; kind <= QB_COUNT(SERVERS); kind++) {
#ifdef __SANITIZE_THREAD__
        if (kind > 0 && !is_long_run())
            break;
#endif
        if (kind == QB_COUNT(SERVERS)) {
            use_new_database(SQLITE, ODBC);
            create_tables();
            fill_source(400);
        } else {
            setup_database(kind, 400);
        }
        create_big_table(row_count);
        expect_ok("$UNSANITIZED queue purge q; qbridge sync --db \"$DB\" --table big --to q "
                  "--limit %d",
                  first_count);
        expect_output(format_string("moved %d changes", row_count - first_count),
                      "qbridge sync --db \"$DB\" --table big --to q");
        expect_big_table_in_order(row_count);
    }
}

TEST(rows_that_violate_a_constraint_are_dead_lettered_with_the_databases_error)
{
    for (size_t kind = 0; kind < QB_COUNT(SERVERS); kind++) {
        setup_database(kind, 3000);
        run_sql(
            "CREATE TABLE parent (note varchar(40) PRIMARY KEY); INSERT INTO parent SELECT note "
            "FROM src WHERE id %% 70 <> 3;"
            "DROP TABLE dst; CREATE TABLE dst (id integer, note varchar(40), CONSTRAINT small "
            "CHECK (id %% 90 <> 5),"
            " CONSTRAINT known FOREIGN KEY (note) REFERENCES parent (note))");
        expect_exit(5, "qbridge " OFFER " && qbridge " TAKE " --batch 400");
        expect_output(capture_output("{ seq 3 70 3000; seq 5 90 3000; } | sort -n"),
                      "qbridge peek dead-xact | jq .id");
        expect_output(
            "43 known 34 small",
            "qbridge peek dead-xact --json | grep -o 'known\\|small' | sort | uniq -c | xargs");
        expect_each_once(3000, false);
    }
}

TEST(referenced_rows_are_retained_and_the_others_move_once)
{
    for (size_t kind = 0; kind < QB_COUNT(SERVERS); kind++) {
        setup_database(kind, 3000);
        run_sql(
            "ALTER TABLE src ADD UNIQUE (note, id); CREATE TABLE one (\"its id\" integer, "
            "CONSTRAINT by_id FOREIGN KEY (\"its id\") REFERENCES src (id));"
            "CREATE TABLE two (id integer, note varchar(40), CONSTRAINT by_pair "
            "FOREIGN KEY (note, id) REFERENCES src (note, id));"
            "INSERT INTO one SELECT id FROM src WHERE id %% 70 = 3; INSERT INTO one VALUES (NULL);"
            "INSERT INTO two SELECT id, note FROM src WHERE id %% 90 = 5");
        expect_exit(5, "qbridge " OFFER " --batch 400");
        assert_string_equal(get_last_stdout(), "moved 2923 rows, 77 left behind");
        assert_contains(get_last_stderr(), "by_id");
        assert_contains(get_last_stderr(), "by_pair");
        expect_sql(capture_output("{ seq 3 70 3000; seq 5 90 3000; } | sort -n"),
                   "SELECT id FROM src ORDER BY id");
        expect_each_once(3000, false);
        expect_all_resolved();
    }
}

TEST(a_row_referenced_only_within_its_batch_moves_despite_a_retained_row)
{
    for (size_t kind = 0; kind < QB_COUNT(SERVERS); kind++) {
        setup_database(kind, 400);
        run_sql(
            "ALTER TABLE src ADD up integer; ALTER TABLE src ADD FOREIGN KEY (up) REFERENCES src "
            "(id); UPDATE src SET up = id + 1 WHERE id < 300;"
            "CREATE TABLE one (id integer, FOREIGN KEY (id) REFERENCES src (id));"
            "INSERT INTO one VALUES (350)");
        expect_exit(5, "qbridge " OFFER);
        expect_sql("350", "SELECT id FROM src");
        assert_int_equal(get_queue_depth("q"), 399);
    }
}

TEST(false_positives_of_the_precheck_are_inserted_once)
{
    for (size_t kind = 0; kind < QB_COUNT(SERVERS); kind++) {
        setup_database(kind, 1000);
        /* The constraint precheck evaluates an omitted column as NULL, not as its default. */
        run_sql(
            "DROP TABLE dst; CREATE TABLE dst (id integer, note varchar(40), extra integer DEFAULT "
            "1,"
            " CHECK (id <> 7 AND (id %% 50 <> 0 OR extra IS NOT NULL)))");
        expect_exit(5, "qbridge " OFFER " >&2 && qbridge " TAKE " --batch 200");
        assert_string_equal(get_last_stdout(), "moved 999 messages, 1 dead-lettered");
        expect_each_once(1000, false);
    }
}

TEST(rows_may_reference_earlier_rows_of_a_batch_that_has_an_invalid_row)
{
    for (size_t kind = 0; kind < QB_COUNT(SERVERS); kind++) {
        setup_database(kind, 1);
        run_sql(
            "CREATE TABLE tree (id integer PRIMARY KEY, up integer, CHECK (id <> 400), FOREIGN KEY "
            "(up) REFERENCES tree (id))");
        expect_exit(5, "seq 400 | jq -c '{id: ., up: (if . > 1 then . - 1 else null end)}' | "
                       "qbridge send q --lines >&2 &&"
                       "qbridge take --from q --db \"$DB\" --table tree");
        assert_string_equal(get_last_stdout(), "moved 399 messages, 1 dead-lettered");
    }
}

TEST(sqlite_rows_move_in_row_id_order_unless_order_by_is_set)
{
    use_new_database(SQLITE, ODBC);
    for (int ordered = 0; ordered <= 1; ordered++) {
        run_sql("CREATE TABLE IF NOT EXISTS t (k text PRIMARY KEY); INSERT INTO t VALUES ('c'), "
                "(NULL), ('a'), (NULL), ('b')");
        expect_output(ordered ? "null null a b c" : "c null a null b",
                      "qbridge offer --db \"$DB\" --table t --all --to q --batch 2 %s >&2 && "
                      "qbridge receive q --all | jq -r .k | xargs",
                      ordered ? "--order-by k" : "");
    }
}

TEST(rows_that_reuse_the_row_ids_of_a_deleted_batch_keep_their_order)
{
    use_new_database(SQLITE, ODBC);
    run_sql("CREATE TABLE t (k text PRIMARY KEY); INSERT INTO t VALUES ('a'), ('b')");
    expect_output("a b c d e", "echo \"INSERT INTO t VALUES ('c'), ('d'), ('e')\" >late; "
                               "FAULT_AT=published:2 FAULT_DO='$SQL <late'"
                               " qbridge-faulty offer --db \"$DB\" --table t --all --to q --batch "
                               "1 >&2 && qbridge peek q | jq -r .k | xargs");
}

TEST(a_sync_that_resumes_a_snapshot_duplicates_no_row)
{
    const int row_count = 100000;
    setup_database(0, 400);
    create_big_table(row_count);
    setenv("JOB", "$UNSANITIZED sync --db \"$DB\" --table big --to q", 1);
    for (int i = 0; i < 3; i++)
        expect_ok("run-concurrently \"$JOB --limit 10000\" \"$JOB --limit 10000\"");
    expect_ok("%s", getenv("JOB"));
    expect_big_table_in_order(row_count);
}

TEST(batches_from_the_write_ahead_log_commit_in_order)
{
    use_new_database(LOGICAL_POSTGRES, LIBPQ);
    run_sql("CREATE TABLE t (id integer PRIMARY KEY, v integer); INSERT INTO t SELECT "
            "generate_series(1, 2000)");
    expect_ok("qbridge sync --db \"$DB\" --to q --table t --capture wal --batch 50");
    run_sql("UPDATE t SET v = 1");
    expect_ok("qbridge sync --db \"$DB\" --to q --table t --batch 50");
    expect_ok("diff <(seq 4000) <($UNSANITIZED peek q | jq .source.sequence)");
    expect_ok("diff <(seq 2000; seq 2000) <($UNSANITIZED peek q | jq .key.id)");
}

/* Each kind of change that ends the decoding of a batch occurs within one. */
TEST(the_batches_of_a_source_transaction_are_decoded_while_one_is_written)
{
    use_sync_database(LOGICAL_POSTGRES, LIBPQ, "id integer PRIMARY KEY, v bigint");
    run_sql("ALTER TABLE copy ALTER v TYPE smallint");
    expect_ok("$UNSANITIZED sync --capture wal --db \"$DB\" --table t --to q");
    run_sql(
        "BEGIN; INSERT INTO t SELECT n, n FROM generate_series(1, 110) n; TRUNCATE t;"
        "INSERT INTO t SELECT n, CASE n WHEN 75 THEN 1e9 ELSE n END FROM generate_series(1, 200) n;"
        "UPDATE t SET id = -id, v = 0 WHERE id > 50; DELETE FROM t WHERE id %% 7 = 0; COMMIT");
    expect_ok("$UNSANITIZED sync --db \"$DB\" --table t --to q && qbridge take --apply --db \"$DB\""
              " --from q --table copy --batch 20");
    expect_sql(run_sql("SELECT * FROM t ORDER BY id"), "SELECT * FROM copy ORDER BY id");
    expect_sql("1", "SELECT count(DISTINCT xmin::text) FROM copy");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(batches_from_the_write_ahead_log_commit_in_order, setup_node),
        cmocka_unit_test_setup(overlapping_batches_skip_a_locked_row_and_keep_the_order,
                               setup_node),
        cmocka_unit_test_setup(overlapping_batches_handle_larger_rows_and_a_limit, setup_node),
        cmocka_unit_test_setup(a_row_inserted_behind_a_long_scan_is_found, setup_node),
        cmocka_unit_test_setup(a_retained_row_is_not_deleted_with_its_key_range, setup_node),
        cmocka_unit_test_setup(a_transaction_that_commits_while_a_backlog_is_sent_keeps_its_order,
                               setup_node),
        cmocka_unit_test_setup(a_snapshot_of_many_ranges_has_each_row_once_and_in_order,
                               setup_node),
        cmocka_unit_test_setup(
            rows_that_violate_a_constraint_are_dead_lettered_with_the_databases_error, setup_node),
        cmocka_unit_test_setup(referenced_rows_are_retained_and_the_others_move_once, setup_node),
        cmocka_unit_test_setup(a_row_referenced_only_within_its_batch_moves_despite_a_retained_row,
                               setup_node),
        cmocka_unit_test_setup(false_positives_of_the_precheck_are_inserted_once, setup_node),
        cmocka_unit_test_setup(rows_may_reference_earlier_rows_of_a_batch_that_has_an_invalid_row,
                               setup_node),
        cmocka_unit_test_setup(sqlite_rows_move_in_row_id_order_unless_order_by_is_set, setup_node),
        cmocka_unit_test_setup(rows_that_reuse_the_row_ids_of_a_deleted_batch_keep_their_order,
                               setup_node),
        cmocka_unit_test_setup(a_sync_that_resumes_a_snapshot_duplicates_no_row, setup_node),
        cmocka_unit_test_setup(the_batches_of_a_source_transaction_are_decoded_while_one_is_written,
                               setup_node),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
