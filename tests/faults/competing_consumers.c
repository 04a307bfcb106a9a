/* Three buyer nodes compete for the same items, while their jobs and servers are killed at random
 * steps and their connections are closed and stalled. Item ids are not keys, since a key could hide
 * a duplicate. */
#include "base/wait.h"
#include "harness/peers.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    BUYER_COUNT = 3,
    ITEMS_PER_BUYER = 200
};

typedef struct buyer_node {
    const char *database, *client;
    int port;
} buyer_node;

static buyer_node setup_buyer(int buyer_index, server_kind server)
{
    use_new_database(server, server == POSTGRES ? LIBPQ : ODBC);
    buyer_node buyer = {format_string("%s", getenv("DB")), format_string("%s", getenv("SQL")),
                        find_free_port()};
    if (server == MARIADB) {
        expect_ok("printf '[ODBC]\\nDRIVER=MariaDB "
                  "Unicode\\nSERVER=127.0.0.1\\nPORT=%d\\nUID=root\\nDATABASE=%s\\n' >buyer.dsn",
                  get_server_port(), get_database_name());
        buyer.database = "odbc:FILEDSN=buyer.dsn";
    }
    run_sql("CREATE TABLE checklist (n %s, id integer)", server == POSTGRES ? "serial PRIMARY KEY"
                                                         : server == MARIADB
                                                             ? "integer AUTO_INCREMENT PRIMARY KEY"
                                                             : "integer PRIMARY KEY");
    expect_ok("seq -f 'INSERT INTO checklist (id) VALUES (%%g);' %d %d | { echo 'BEGIN;'; cat; "
              "echo 'COMMIT;'; } | $SQL",
              buyer_index * ITEMS_PER_BUYER + 1, (buyer_index + 1) * ITEMS_PER_BUYER);
    expect_ok("$UNSANITIZED --node n%d queue create offered && $UNSANITIZED --node n%d token "
              "create others "
              "--allow send,receive >token%d",
              buyer_index, buyer_index, buyer_index);
    return buyer;
}

/* Repeats @p command while the file "running" exists. Most runs are killed at a random step up to
 * @p max_step. */
static pid_t start_restart_loop(int buyer_index, int max_step, const char *command)
{
    static int seed;
    return start_shell("exec crash-repeatedly %d %d %d %s 2>>errors", ++seed, buyer_index, max_step,
                       command);
}

static void inject_network_faults(int64_t duration_ms)
{
    uint64_t seed = 6;
    for (const int64_t deadline = qb_monotonic_ms() + duration_ms; qb_monotonic_ms() < deadline;) {
        const char *fault = format_string("link%u.%s", random_below(&seed, BUYER_COUNT),
                                          random_below(&seed, 2) ? "cut" : "frozen");
        /* In a long run, a fault occasionally outlasts a request timeout or a lease. */
        const uint32_t max_fault_ms = is_long_run() && random_below(&seed, 15) == 0 ? 20000 : 700;
        expect_ok("touch %s", fault);
        qb_sleep(random_below(&seed, max_fault_ms), nullptr);
        assert_int_equal(remove(fault), 0);
        qb_sleep(random_below(&seed, 500), nullptr);
    }
}

static void verify_items(const buyer_node buyers[BUYER_COUNT])
{
    for (int i = 0; i < BUYER_COUNT; i++)
        wait_until(
            "$UNSANITIZED --node n%d tx recover --db '%s' && $UNSANITIZED --node n%d forward", i,
            buyers[i].database, i);
    for (int i = 0; i < BUYER_COUNT; i++) {
        wait_until("[ -z \"$($UNSANITIZED --node n%d tx list --db '%s')\" ]", i,
                   buyers[i].database);
        expect_ok(
            "%s <<<'SELECT id FROM checklist' >>found && $UNSANITIZED --node n%d peek offered | jq "
            ".id >>found",
            buyers[i].client, i);
    }
    expect_ok("diff <(seq %d) <(sort -n found)", BUYER_COUNT * ITEMS_PER_BUYER);
}

TEST(every_item_exists_exactly_once_after_crashes_and_network_faults)
{
    const buyer_node buyers[BUYER_COUNT] = {setup_buyer(0, POSTGRES), setup_buyer(1, MARIADB),
                                            setup_buyer(2, SQLITE)};
    pid_t jobs[BUYER_COUNT][3];
    for (int i = 0; i < BUYER_COUNT; i++) {
        const int proxy_port = start_fault_proxy(format_string("link%d", i), buyers[i].port);
        for (int other = 0; other < BUYER_COUNT; other++)
            expect_ok(
                "$UNSANITIZED --node n%d peer add n%d http://127.0.0.1:%d --token-file token%d",
                other, i, proxy_port, i);
    }
    expect_ok("touch running");
    for (int i = 0; i < BUYER_COUNT; i++) {
        const char *table =
            format_string("--db '%s' --table checklist --retry-for 1s --limit 40 --batch 7 --json",
                          buyers[i].database);
        jobs[i][0] = start_restart_loop(
            i, 150, format_string("serve --listen 127.0.0.1:%d", buyers[i].port));
        jobs[i][1] = start_restart_loop(
            i, 90,
            format_string("offer %s --all --columns id --allow-loss --to {peer/}offered", table));
        jobs[i][2] = start_restart_loop(
            i, 60, format_string("take %s --from {peer}/offered >>taken", table));
    }
    inject_network_faults(is_long_run() ? 240000 : 12000);
    expect_ok("rm running");
    for (int i = 0; i < BUYER_COUNT; i++) {
        kill(-jobs[i][0], SIGKILL);
        wait_for_exit(jobs[i][0]);
        start_shell("exec $UNSANITIZED --node n%d serve --listen 127.0.0.1:%d", i, buyers[i].port);
    }
    for (int i = 0; i < BUYER_COUNT; i++)
        for (int job = 1; job < 3; job++)
            wait_for_exit(jobs[i][job]);

    verify_items(buyers);
    expect_exit(1, "grep -E '" SANITIZER_REPORT
                   "|damage' errors || grep -vE '^exit (0|1|4|137)$' exits");
    print_message("%s kills", capture_output("grep -c 137 exits"));
    print_message(", and %s items taken by jobs that lived\n",
                  capture_output("jq -se 'map(.moved) | add | select(. > 0)' taken"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(every_item_exists_exactly_once_after_crashes_and_network_faults,
                               setup_directory),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
