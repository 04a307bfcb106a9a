/* Runs writers, a sync and an apply concurrently, and repeatedly kills the sync and the apply. */
#include <signal.h>

#include "base/wait.h"
#include "harness/items.h"

#define TABLE "CREATE TABLE t (id integer PRIMARY KEY, v integer, note varchar(20))"

enum {
    WRITER_COUNT = 8
};

/* Asserts that, from the snapshot on, each change's "before" row equals the previous change's
 * "after" row. A duplicate, missing or reordered change would fail the check. */
static void expect_consistent_history(const char *queue)
{
    expect_output("0 true", "check-history %s", queue);
}

static void run_campaign(server_kind source, server_kind replica, const char *writer_sql)
{
    const int kill_count = is_long_run() ? 50 : 7;
    pid_t writers[WRITER_COUNT];
    pid_t jobs[3] = {0};
    uint64_t seed = 5;
    use_new_database(replica, replica == POSTGRES ? LIBPQ : ODBC);
    run_sql(TABLE);
    const char *replica_environment =
        format_string("DB='%s' SQL='%s'", getenv("DB"), getenv("SQL"));
    use_new_database(source, source <= DEFAULT_CONFIG_POSTGRES ? LIBPQ : ODBC);
    create_tables();
    fill_source(200);
    run_sql(TABLE
            "; INSERT INTO t SELECT 200 * (a.id - 1) + b.id, 0, a.note FROM src a, src b WHERE "
            "a.id <= 150");
    expect_ok("$UNSANITIZED queue create audit");
    const char *const commands[] = {
        "exec qbridge sync --db \"$DB\" --table t --to q --follow",
        format_string("%s; exec qbridge take --apply --from q --db \"$DB\" --table t --follow",
                      replica_environment),
        "exec $UNSANITIZED sync --db \"$DB\" --table t --to audit --follow --batch 700"};
    for (int i = 0; i < WRITER_COUNT; i++)
        writers[i] = start_shell("exec \"$SOURCE/tests/harness/writer\" %d %s", i, writer_sql);
    for (int round = 0; round < kill_count; round++) {
        for (size_t i = 0; i < QB_COUNT(jobs); i++)
            jobs[i] = start_shell("%s", commands[i]);
        qb_sleep(200, nullptr);
        for (size_t i = 0; i < QB_COUNT(jobs); i++) {
            qb_sleep(random_below(&seed, 250), nullptr);
            kill(jobs[i], SIGKILL);
            if (wait_for_exit(jobs[i]) != KILLED)
                fail_msg("%s", capture_output("tail jobs.log"));
        }
    }
    expect_ok("$UNSANITIZED sync --db \"$DB\" --table t --to q");
    expect_ok("$UNSANITIZED sync --db \"$DB\" --table t --to audit");
    expect_ok("sleep 1; touch stop");
    for (int i = 0; i < WRITER_COUNT; i++)
        assert_int_equal(wait_for_exit(writers[i]), 0);
    expect_ok("qbridge sync --db \"$DB\" --table t --to q");
    expect_ok("qbridge sync --db \"$DB\" --table t --to audit");
    expect_ok("$SQL <<<'SELECT * FROM t ORDER BY id' >source && [ $(wc -l <source) -gt 29000 ]");
    expect_ok("%s; qbridge take --apply --from q --db \"$DB\" --table t && $SQL <<<'SELECT * FROM "
              "t ORDER BY id' | diff source -",
              replica_environment);
    expect_consistent_history("audit");
    expect_all_resolved();
}

TEST(postgres_to_sqlite)
{
    run_campaign(POSTGRES, SQLITE, "BEGIN 'SELECT pg_sleep(random() / 50)'");
}

TEST(mariadb_to_postgres)
{
    run_campaign(MARIADB, POSTGRES, "BEGIN 'DO SLEEP(RAND() / 50)'");
}

TEST(sqlite_to_mariadb)
{
    run_campaign(SQLITE, MARIADB, "'BEGIN IMMEDIATE' 'SELECT 1'");
}

/* Each transfer keeps the sum at 0, and exchanges two values of a column that is unique in the
 * replica. Every twentieth one is too large for one batch. */
TEST(a_reader_sees_only_whole_transfers)
{
    const char *sync = "sync --capture wal --db \"$DB\" --table source.t --to q";
    const char *apply = "take --apply --db \"$DB\" --from q";
    uint64_t seed = 7;
    use_new_database(LOGICAL_POSTGRES, LIBPQ);
    run_sql("CREATE SCHEMA source; CREATE TABLE source.t (id integer PRIMARY KEY, balance integer, "
            "position integer, note text);"
            "CREATE TABLE t (LIKE source.t INCLUDING ALL, UNIQUE (position));"
            "INSERT INTO source.t SELECT i, 0, i FROM generate_series(1, 100) i");
    expect_ok("$UNSANITIZED %s && $UNSANITIZED %s", sync, apply);
    const pid_t writer = start_shell(
        "for ((i = 0; ; i++)); do [[ ! -e stop ]] || break; a=$((RANDOM %% 50 + 1)); echo \"BEGIN;"
        " UPDATE source.t SET balance = balance + 1, position = 101 - position WHERE id = $a;"
        " UPDATE source.t SET note = repeat('x', 15000) WHERE $i %% 20 = 19;"
        " UPDATE source.t SET balance = balance - 1, position = 101 - position WHERE id = 101 - $a;"
        " UPDATE source.t SET note = NULL WHERE note IS NOT NULL; COMMIT;\"; sleep 0.03; done | "
        "$SQL");
    const pid_t reader =
        start_shell("while [[ ! -e stop ]]; do echo 'SELECT sum(balance), count(*), count(note), "
                    "sum(abs(balance)) FROM t;'; sleep 0.01; done | $SQL >sums");
    for (int round = 0; round < (is_long_run() ? 100 : 5); round++) {
        const pid_t jobs[] = {start_shell("exec qbridge %s --follow --batch 7", sync),
                              start_shell("exec qbridge %s --follow --batch 3", apply)};
        const size_t first = random_below(&seed, 2);
        qb_sleep(300, nullptr);
        for (size_t i = 0; i < QB_COUNT(jobs); i++) {
            qb_sleep(random_below(&seed, 300), nullptr);
            kill(jobs[i ^ first], SIGKILL);
            assert_int_equal(wait_for_exit(jobs[i ^ first]), KILLED);
        }
    }
    expect_ok("qbridge %s && qbridge %s && sleep 0.2 && touch stop", sync, apply);
    assert_int_equal(wait_for_exit(writer), 0);
    assert_int_equal(wait_for_exit(reader), 0);
    expect_output("0|100|0", "cut -d '|' -f 1-3 sums | sort -u");
    expect_ok("[ $(sort -u sums | wc -l) -gt 1 ] && qbridge %s && qbridge %s", sync, apply);
    expect_sql(run_sql("SELECT * FROM source.t ORDER BY 1"), "SELECT * FROM t ORDER BY 1");
    expect_all_resolved();
}

#define CASE(name) cmocka_unit_test_setup(name, setup_node)

int main(void)
{
    const struct CMUnitTest tests[] = {CASE(postgres_to_sqlite), CASE(mariadb_to_postgres),
                                       CASE(sqlite_to_mariadb),
                                       CASE(a_reader_sees_only_whole_transfers)};
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
