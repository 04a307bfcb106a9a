/* Two-phase commit between nodes, with crashes on either side and network faults. */

#include "harness/items.h"
#include "harness/peers.h"

#include <signal.h>
#include <stdlib.h>

enum {
    ITEM_COUNT = 6 /* Three batches: the first runs serially, and the others overlap. */
};

#define NUMBERS "seq -f '{\"id\":%%g}' %d"

typedef struct crash_scenario {
    const char *setup_command, *job_arguments, *result_command;
} crash_scenario;

static void expect_no_transactions_or_dead_letters(void)
{
    expect_output("", "$UNSANITIZED tx list; " RELEASE_ON_PEER
                      "tx list; $UNSANITIZED peek dead-xact; " RELEASE_ON_PEER "peek dead-xact");
}

static crash_scenario make_forward_scenario(void)
{
    return (crash_scenario){
        format_string(
            "$UNSANITIZED peer add east http://127.0.0.1:%d/down --token-file east.token "
            "&& " NUMBERS
            " | $UNSANITIZED send east/q --lines && $UNSANITIZED peer add east ${API%%/*} "
            "--token-file east.token",
            get_peer_port(), ITEM_COUNT),
        "forward --batch 2", RELEASE_ON_PEER "receive q --all | jq .id"};
}

static crash_scenario make_take_scenario(const char *commit)
{
    return (crash_scenario){
        format_string(NUMBERS " | " RELEASE_ON_PEER "send q --lines", ITEM_COUNT),
        format_string("take --from east/q --db $DB --table dst --batch 2 --retry-for 0 --commit %s",
                      commit),
        "$SQL <<<'SELECT id FROM dst ORDER BY id; DELETE FROM dst'"};
}

/* Asserts that rerunning the job after a crash delivers each item exactly once. */
static void expect_completion(crash_scenario scenario)
{
    expect_ok("$UNSANITIZED %s && $UNSANITIZED tx recover", scenario.job_arguments);
    expect_output("1\n2\n3\n4\n5\n6", "%s", scenario.result_command);
    expect_output("0", "{ $UNSANITIZED queue list --json; " RELEASE_ON_PEER
                       "queue list --json; } | jq -s 'map(.depth) | add'");
    expect_no_transactions_or_dead_letters();
}

static void kill_client_at_every_step(crash_scenario scenario, int stride)
{
    int step = 1;
    for (int status = KILLED; status == KILLED; step += stride) {
        expect_ok("%s", scenario.setup_command);
        status = run_shell("FAULT_AT=%d $REPEATED_FAULTY %s", step, scenario.job_arguments);
        assert_true(status == KILLED || status == 0);
        run_shell("FAULT_AT=%d $REPEATED_FAULTY tx recover", step % 4 + 1);
        expect_completion(scenario);
    }
    assert_true(step > 3 * 4);
}

static void kill_server_at_every_step(crash_scenario scenario, int stride)
{
    int step = 1;
    for (bool killed = true; killed; step += stride) {
        const pid_t server =
            start_peer_server_with(format_string("FAULT_AT=%d $REPEATED_FAULTY", step), "");
        expect_ok("%s", scenario.setup_command);
        expect_ok("qbridge %s; [[ $? == [014] ]]", scenario.job_arguments);
        kill(server, SIGTERM);
        const int status = wait_for_exit(server);
        assert_true((killed = status == KILLED) || status == 0);
        const pid_t next = start_peer_server_with("$UNSANITIZED", "");
        expect_completion(scenario);
        kill(next, SIGKILL);
        wait_for_exit(next);
    }
    assert_true(step > 3 * 2);
}

TEST(forwarding_survives_a_crash_at_every_step_on_either_side)
{
    kill_server_at_every_step(make_forward_scenario(), 1);
    start_peer_server();
    kill_client_at_every_step(make_forward_scenario(), 1);
    stop_peer_server();
}

TEST(a_remote_take_survives_a_crash_at_every_step_on_either_side)
{
    static const char *const commit_modes[] = {"xa", "marker"};
    const int stride = is_long_run() ? 1 : SAMPLED_STEP_STRIDE;
    use_new_database(POSTGRES, LIBPQ);
    create_tables();
    for (size_t i = 0; i < QB_COUNT(commit_modes); i++) {
        kill_server_at_every_step(make_take_scenario(commit_modes[i]), stride);
        start_peer_server();
        kill_client_at_every_step(make_take_scenario(commit_modes[i]), stride);
        stop_peer_server();
        expect_all_resolved();
    }
}

TEST(a_prepared_branch_is_resolved_only_by_its_coordinator_or_an_operator)
{
    const pid_t server = start_peer_server();
    expect_exit(KILLED, RELEASE_ON_PEER
                "send q x --ttl 1s && FAULT_AT=decided:1 qbridge-faulty move --from east/q --to q");
    kill(server, SIGKILL);
    wait_for_exit(server);
    expect_exit(4, "qbridge tx recover");
    start_peer_server();
    expect_output("0",
                  "sleep 1; " ON_PEER "tx recover && " ON_PEER "queue purge q --json | jq .purged");
    expect_error(1, "a transaction holds", ON_PEER "queue delete q --force");
    assert_contains(capture_output(ON_PEER "tx list"), "a peer decides the outcome");
    expect_ok(ON_PEER "tx resolve $(" ON_PEER "tx list --json | jq -r .id) --rollback");
    expect_error(0, "damage", "qbridge tx recover");
    expect_output("", "$UNSANITIZED tx list; " RELEASE_ON_PEER "tx list");
    stop_peer_server();
}

/* The proxy delays the prepare request until its job has been killed and recovered over a direct
 * connection. */
TEST(a_late_prepare_is_rejected)
{
    start_peer_server();
    const int proxy_port = start_fault_proxy("link", get_peer_port());
    expect_ok(RELEASE_ON_PEER
              "send q x && $UNSANITIZED peer add east http://127.0.0.1:%d --token-file east.token",
              proxy_port);
    const pid_t job =
        start_shell("FAULT_AT=worked:1 FAULT_DO='touch link.frozen' exec qbridge-faulty "
                    "move --from east/q --to q");
    wait_until("test -e link.frozen && sleep 0.3");
    kill(job, SIGKILL);
    assert_int_equal(wait_for_exit(job), KILLED);
    expect_ok(
        "$UNSANITIZED peer add east ${API%%/*} --token-file east.token && qbridge tx recover && rm "
        "link.frozen && sleep 0.3");
    expect_no_transactions_or_dead_letters();
    expect_output("x", "$UNSANITIZED peek q; " RELEASE_ON_PEER "peek q");
    stop_peer_server();
}

TEST(a_decided_batch_is_finished_by_forward_and_blocks_nothing_else)
{
    start_peer_server();
    expect_ok("$UNSANITIZED peer add east http://127.0.0.1:%d --token-file east.token",
              start_fault_proxy("link", get_peer_port()));
    expect_error(0, "decided but not finished",
                 "FAULT_AT=decided:2 FAULT_DO='touch link.cut' qbridge-faulty send east/q x");
    expect_error(0, "has not been sent to peer", "mv link.cut link.frozen && qbridge queue list");
    expect_ok(RELEASE_ON_PEER
              "token revoke west && " RELEASE_ON_PEER
              "token create other --allow send --queue other >east.token && rm link.frozen");
    expect_error(4, "prepared with another token", "qbridge tx recover");
    expect_ok(RELEASE_ON_PEER
              "token create next --allow send --queue q >east.token && qbridge forward");
    expect_output("x", RELEASE_ON_PEER "peek q");
    expect_no_transactions_or_dead_letters();
    stop_peer_server();
}

TEST(a_restored_sender_finds_branches_that_are_missing_from_its_log)
{
    expect_ok("$UNSANITIZED send east/q x && cp -a node backup");
    start_peer_server();
    expect_exit(KILLED, "FAULT_AT=delivered:1 qbridge-faulty forward");
    expect_error(1, "tx list --db peer:NAME",
                 "rm -r node && mv backup node && qbridge node adopt && qbridge forward");
    expect_ok("qbridge tx resolve $(qbridge tx list --db peer:east --json | jq -r .id) --rollback "
              "--db peer:east && qbridge forward");
    expect_output("x", RELEASE_ON_PEER "peek q");
    stop_peer_server();
}

TEST(a_suspended_consumer_loses_its_lease_and_cannot_prepare)
{
    start_peer_server();
    expect_ok(RELEASE_ON_PEER "send q x");
    const pid_t job =
        start_shell("FAULT_AT=worked:1 FAULT_DO='touch stopped; kill -STOP $PPID' exec "
                    "qbridge-faulty move --from east/q --to q");
    wait_until("test -e stopped");
    expect_output("x", ON_PEER "receive q --wait 1m");
    kill(job, SIGCONT);
    assert_int_equal(wait_for_exit(job), 0);
    assert_int_equal(get_queue_depth("q"), 0);
    expect_no_transactions_or_dead_letters();
    stop_peer_server();
}

TEST(a_stalled_connection_is_reported_and_does_not_block_a_stop)
{
    start_peer_server();
    expect_ok("$UNSANITIZED peer add east http://127.0.0.1:%d --token-file east.token && touch "
              "link.frozen",
              start_fault_proxy("link", get_peer_port()));
    const pid_t jobs[] = {start_shell("exec qbridge move --from east/q --to q --follow"),
                          start_shell("exec qbridge serve --listen 127.0.0.1:0")};
    expect_error(0, "the request timed out", "qbridge send east/q x");
    for (size_t i = 0; i < QB_COUNT(jobs); i++) {
        kill(jobs[i], SIGTERM);
        assert_int_equal(wait_for_exit(jobs[i]), 0);
    }
    expect_output("x", "rm link.frozen && qbridge forward >&2 && " RELEASE_ON_PEER "peek q");
    stop_peer_server();
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(forwarding_survives_a_crash_at_every_step_on_either_side,
                               setup_offline_peer),
        cmocka_unit_test_setup(a_remote_take_survives_a_crash_at_every_step_on_either_side,
                               setup_offline_peer),
        cmocka_unit_test_setup(a_prepared_branch_is_resolved_only_by_its_coordinator_or_an_operator,
                               setup_offline_peer),
        cmocka_unit_test_setup(a_late_prepare_is_rejected, setup_offline_peer),
        cmocka_unit_test_setup(a_decided_batch_is_finished_by_forward_and_blocks_nothing_else,
                               setup_offline_peer),
        cmocka_unit_test_setup(a_restored_sender_finds_branches_that_are_missing_from_its_log,
                               setup_offline_peer),
        cmocka_unit_test_setup(a_suspended_consumer_loses_its_lease_and_cannot_prepare,
                               setup_offline_peer),
        cmocka_unit_test_setup(a_stalled_connection_is_reported_and_does_not_block_a_stop,
                               setup_offline_peer),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
