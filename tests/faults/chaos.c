/* Every job and connector at once, while processes, servers and connections are killed,
 * suspended and restarted.
 *
 * Numbered rows are inserted into PostgreSQL, and go through a peer, MariaDB, a broker and SQLite
 * to a table with no unique key, which has a replica. The producer's counter is synced to the
 * peer, where each of its values must arrive in order. The checks read the tables with the
 * databases' own clients. */
#include "base/wait.h"
#include "harness/broker.h"
#include "harness/peers.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    ROWS_PER_INSERT = 20
};

#define TABLE(db, table) "--db \"$" db "\" --table " table

static const char *const JOBS[] = {
    "offer " TABLE("LIBPQ", "source") " --all --to first --commit xa --batch 7",
    "move --from first --to east/q --batch 9",
    "take --from east/q " TABLE("MARIADB", "stage") " --batch 5",
    "offer " TABLE(
        "MARIADB",
        "stage") " --all --columns id --allow-loss --to \"$Q\" --commit marker --batch 11",
    "take --from \"$Q\" " TABLE("SQLITE", "stage"),
    "offer " TABLE("SQLITE", "stage") " --all --columns id --allow-loss --to last --batch 13",
    "take --from last " TABLE("ODBC", "result") " --commit marker --batch 8",
    "sync " TABLE("LIBPQ", "result") " --to changes",
    "take --from changes --apply " TABLE("SQLITE", "result"),
    "sync " TABLE("LIBPQ", "counter") " --to east/ticks --batch 3",
    "process tasks --workers 2",
};

enum {
    SERVER_INDEX = QB_COUNT(JOBS),
    PROCESS_COUNT
};

static const char *const PROXY_NAMES[] = {"postgres", "mariadb", "broker", "peer"};
static const char *restart_commands[3];

static void set_up_database(server_kind kind, client_kind client, const char *name,
                            const char *proxy_name)
{
    use_new_database(kind, client);
    setenv(name,
           proxy_name ? get_address_with_port(start_fault_proxy(proxy_name, get_server_port()))
                      : capture_output("echo \"$DB\""),
           1);
    setenv(format_string("%s_SQL", name), capture_output("echo \"$SQL\""), 1);
}

static void set_up(void **state)
{
    setup_broker(state);
    setenv("Q",
           format_string("amqp://bridge:" BROKER_PASSWORD "@127.0.0.1:%d?queue=%s",
                         start_fault_proxy("broker", broker_get_port()), broker_get_queue_name()),
           1);
    restart_commands[0] = "$RABBITMQ crash \"$BROKER_DIR\" && $RABBITMQ start \"$BROKER_DIR\"";

    set_up_database(POSTGRES, LIBPQ, "LIBPQ", "postgres");
    setenv("ODBC",
           format_string(
               "odbc:Driver={PostgreSQL Unicode};Server=127.0.0.1;Port=%d;UID=postgres;Database=%s",
               get_server_port(), get_database_name()),
           1);
    run_sql(
        "CREATE TABLE source (id integer PRIMARY KEY); CREATE TABLE result (n serial PRIMARY KEY, "
        "id integer);"
        "CREATE TABLE counter (one integer PRIMARY KEY, produced integer); INSERT INTO counter "
        "VALUES "
        "(1, 0)");
    restart_commands[1] =
        format_string("%s && %s", get_server_command("crash"), get_server_command("start"));
    set_up_database(MARIADB, ODBC, "MARIADB", "mariadb");
    run_sql("CREATE TABLE stage (n integer AUTO_INCREMENT PRIMARY KEY, id integer)");
    restart_commands[2] =
        format_string("%s && %s", get_server_command("crash"), get_server_command("start"));
    set_up_database(SQLITE, ODBC, "SQLITE", nullptr);
    run_sql(
        "PRAGMA journal_mode = WAL; CREATE TABLE stage (n integer PRIMARY KEY, id integer); CREATE "
        "TABLE result (n integer PRIMARY KEY, id integer)");

    const int port = find_free_port();
    setenv("PORT", format_string("%d", port), 1);
    setenv("PROGRAM", is_long_run() ? capture_output("echo \"$UNSANITIZED\"") : "qbridge", 1);
    expect_ok("xargs -n 1 $UNSANITIZED queue create <<<'first last changes tasks'");
    expect_ok("xargs -n 1 " RELEASE_ON_PEER "queue create <<<'q ticks'");
    expect_ok(RELEASE_ON_PEER "token create west --allow send,receive >east.token");
    expect_ok("$UNSANITIZED peer add east http://127.0.0.1:%d --token-file east.token",
              start_fault_proxy("peer", port));
    expect_ok("$UNSANITIZED sync " TABLE("LIBPQ", "counter") " --to east/ticks");
}

/* Starts the jobs, the peer's server and the producer. Each job and the server restart whenever
 * they exit, and have a pid file. */
static void start_processes(void)
{
    for (int i = 0; i < PROCESS_COUNT; i++) {
        const char *command =
            i == SERVER_INDEX
                ? "--node east serve --listen 127.0.0.1:$PORT"
                : format_string("%s --follow%s", JOBS[i],
                                i == SERVER_INDEX - 1
                                    ? " --max-attempts 1000000 -- sh -c 'echo $(cat) >>done'"
                                    : "");
        start_shell("exec restart-forever %d $PROGRAM %s &>>log%d", i, command, i);
    }
    start_shell("exec produce-items %d", ROWS_PER_INSERT);
    wait_until("ls $(seq -f pid%%g 0 %d)", SERVER_INDEX);
}

/* Sends the signal only if the pid still belongs to a process of this test. */
static bool signal_process(uint32_t process_index, const char *signal_name)
{
    return run_shell(
               "pid=$(<pid%u); [ \"$(readlink /proc/$pid/cwd)\" = \"$PWD\" ] && kill -%s $pid",
               process_index, signal_name) == 0;
}

/* Returns whether a fault was injected. */
static bool inject_random_fault(uint64_t *seed, int fault_index, int fault_counts[4])
{
    const uint32_t random_value = random_below(seed, 1000);
    const uint32_t target_index = random_below(seed, PROCESS_COUNT);
    /* A short run restarts each database once, but not the broker, which is slow to start. */
    const int restart = !is_long_run()      ? (fault_index == 10   ? 1
                                               : fault_index == 25 ? 2
                                                                   : -1)
                        : random_value < 2  ? 0
                        : random_value < 10 ? 1
                        : random_value < 16 ? 2
                                            : -1;
    if (restart >= 0) {
        expect_ok("%s", restart_commands[restart]);
        return ++fault_counts[0];
    }
    if (random_value < 200) {
        const char *fault =
            format_string("%s.%s", PROXY_NAMES[target_index % QB_COUNT(PROXY_NAMES)],
                          random_below(seed, 2) ? "cut" : "frozen");
        expect_ok("touch %s", fault);
        qb_sleep(30 + random_below(seed, 200), nullptr);
        assert_int_equal(remove(fault), 0);
        return ++fault_counts[1];
    }
    if (random_value >= 300)
        return signal_process(target_index, "KILL") && ++fault_counts[2];
    if (!signal_process(target_index, "STOP"))
        return false;
    qb_sleep(random_below(seed, 200), nullptr);
    signal_process(target_index, "CONT");
    return ++fault_counts[3];
}

static long capture_number(const char *command)
{
    return strtol(capture_output("%s", command), nullptr, 10);
}

/* Waits until @p command prints at least @p expected. The timeout restarts whenever the count
 * increases. */
static void wait_for_count(const char *command, long expected)
{
    for (long count; (count = capture_number(command)) < expected;)
        wait_until("[ $(%s) -gt %ld ] || { tail -n 3 log* >&2; false; }", command, count);
}

static void verify_items(long produced_count)
{
    wait_for_count("$SQLITE_SQL <<<'SELECT count(*) FROM result'", produced_count);
    wait_for_count(RELEASE_ON_PEER "peek ticks | wc -l", produced_count / ROWS_PER_INSERT + 1);
    wait_until("[ -z \"$($UNSANITIZED tx list --db \"$LIBPQ\"; $UNSANITIZED tx list --db "
               "\"$MARIADB\"; " RELEASE_ON_PEER "tx list)\" ]");
    wait_until("[ $({ $UNSANITIZED queue list --json; " RELEASE_ON_PEER
               "queue list --json; } | jq -s 'map(select(.name != \"ticks\").depth) | add') = 0 ]");
    expect_ok("diff <(seq %ld) <($LIBPQ_SQL <<<'SELECT id FROM result ORDER BY id')",
              produced_count);
    expect_ok("diff <($LIBPQ_SQL <<<'SELECT * FROM result ORDER BY n') <($SQLITE_SQL <<<'SELECT * "
              "FROM result ORDER BY n')");
    expect_ok("diff <(seq 0 %d %ld) <(" RELEASE_ON_PEER "peek ticks | jq .after.produced)",
              ROWS_PER_INSERT, produced_count);
    expect_output(
        "",
        "$LIBPQ_SQL <<<'SELECT id FROM source; SELECT gid FROM pg_prepared_xacts'; $MARIADB_SQL "
        "<<<'SELECT id FROM stage; XA RECOVER'; $SQLITE_SQL <<<'SELECT id FROM stage'");
    expect_output("", "comm -23 <(sort sent) <(sort -u done)");
    expect_ok("qbridge node check && " ON_PEER "node check");
    expect_exit(1, "grep -E '" SANITIZER_REPORT "|damage' log* || grep -vE ' (0|1|4|137)$' exits");
}

TEST(nothing_is_lost_duplicated_reordered_or_left_prepared)
{
    const int total_fault_count = is_long_run() ? 5000 : 40;
    uint64_t seed = 9;
    int fault_counts[4] = {0};
    set_up(state);
    start_processes();
    for (int fault_index = 0; fault_index < total_fault_count;
         qb_sleep(random_below(&seed, is_long_run() ? 150 : 300), nullptr))
        fault_index += inject_random_fault(&seed, fault_index, fault_counts);
    const long arrived_count = capture_number("$LIBPQ_SQL <<<'SELECT count(*) FROM result'");
    wait_until("touch stop; test -e stopped");
    const long produced_count = capture_number("$LIBPQ_SQL <<<'SELECT produced FROM counter'");
    print_message("%d server crashes, %d link faults, %d kills and %d freezes; %ld of %ld items "
                  "had arrived by their end\n",
                  fault_counts[0], fault_counts[1], fault_counts[2], fault_counts[3], arrived_count,
                  produced_count);
    assert_true(produced_count > 0);
    verify_items(produced_count);
    print_message("Jobs that gave up and were started again: %s\n",
                  capture_output("grep -cE ' [14]$' exits || true"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(nothing_is_lost_duplicated_reordered_or_left_prepared),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
