/* An atomic run becomes visible at a peer all at once, whatever fails on either side. */

#include "harness/peers.h"

#include <signal.h>

/* Three full packs, so "forward --batch 1" stages the run in three requests. */
#define RUN_BODIES "seq 1001 1189"
#define STAGE_FIRST_PACK "FAULT_AT=staged:1 qbridge-faulty forward --batch 1"
#define PEEK_PEER RELEASE_ON_PEER "peek q"
#define RESOLVE_STAGED_RUN ON_PEER "tx resolve $(" RELEASE_ON_PEER "tx list --json | jq -r .id) "

enum {
    RUN_SIZE = 189
};

static void set_peer_url(int port, const char *path)
{
    expect_ok("$UNSANITIZED peer add east http://127.0.0.1:%d%s --token-file east.token", port,
              path);
}

/* Runs @p command while the peer's URL is wrong, so that its messages stay in the outgoing queue.
 */
static void run_offline(const char *command)
{
    set_peer_url(get_peer_port(), "/down");
    expect_ok("%s", command);
    set_peer_url(get_peer_port(), "");
}

/* Returns a command that sends each line from @p producer to @p destination, as one atomic run. */
static const char *format_run(const char *producer, const char *destination)
{
    return format_string("{ %s; } | $UNSANITIZED send q --lines && "
                         "$UNSANITIZED move --atomic --from q --to %s",
                         producer, destination);
}

static void enqueue_run(const char *destination)
{
    run_offline(format_run(RUN_BODIES, destination));
}

static void expect_same_output(const char *expected_command, const char *actual_command)
{
    expect_ok("diff <(%s) <(%s)", expected_command, actual_command);
}

static void expect_staged_count(int staged_count)
{
    assert_contains(capture_output(RELEASE_ON_PEER "tx list"),
                    format_string("with %d of %d messages staged", staged_count, RUN_SIZE));
}

static void expect_no_pending_work(void)
{
    expect_output("", "$UNSANITIZED tx list; " RELEASE_ON_PEER "tx list; "
                      "sqlite3 node/qbridge.db 'SELECT * FROM run_part'; "
                      "sqlite3 east/qbridge.db 'SELECT * FROM staged_run'");
    expect_ok("$UNSANITIZED node check && " RELEASE_ON_PEER "node check");
}

/* Forwards, and returns the number of batches that had to be staged. */
static long forward_and_count_batches(void)
{
    return strtol(capture_output("rm -f trace && FAULT_TRACE=trace qbridge-faulty forward --batch "
                                 "1 >&2 && awk '/staged/ { n++ } END { print n + 0 }' trace"),
                  nullptr, 10);
}

static void enqueue_run_between_messages(void)
{
    run_offline(
        format_string("$UNSANITIZED send east/q 1000 && %s && $UNSANITIZED send east/q 1190",
                      format_run(RUN_BODIES, "east/q")));
}

static void expect_all_or_nothing_then_completion(void)
{
    expect_ok("case $(" PEEK_PEER " | tail -1) in '' | 1000 | 1189 | 1190) ;; *) false; esac");
    expect_ok("$UNSANITIZED forward && $UNSANITIZED tx recover");
    expect_same_output("seq 1000 1190",
                       RELEASE_ON_PEER "receive q --all; $UNSANITIZED peek dead-xact");
    expect_output("", RELEASE_ON_PEER "tx list; $UNSANITIZED peek outgoing:east/q");
}

static int get_step_stride(void)
{
    return is_long_run() ? 1 : SAMPLED_STEP_STRIDE;
}

TEST(a_run_arrives_whole_and_in_order_after_a_crash_at_every_step_of_the_sender)
{
    int step = 1;
    for (int status = KILLED; status == KILLED; step += get_step_stride()) {
        enqueue_run_between_messages();
        status = run_shell("FAULT_AT=%d $REPEATED_FAULTY forward --batch 1", step);
        assert_true(status == KILLED || status == 0);
        expect_all_or_nothing_then_completion();
    }
    assert_true(step > 15);
    expect_no_pending_work();
    stop_peer_server();
}

TEST(a_run_arrives_whole_and_in_order_after_a_crash_at_every_step_of_the_receiver)
{
    int step = 1;
    for (bool is_killed = true; is_killed; step += get_step_stride()) {
        enqueue_run_between_messages();
        pid_t server =
            start_peer_server_with(format_string("FAULT_AT=%d $REPEATED_FAULTY", step), "");
        expect_ok("$UNSANITIZED forward --batch 1 --retry-for 0; [[ $? == [014] ]]");
        kill(server, SIGTERM);
        is_killed = wait_for_exit(server) == KILLED;
        server = start_peer_server_with("$UNSANITIZED", "");
        expect_all_or_nothing_then_completion();
        kill(server, SIGKILL);
        wait_for_exit(server);
    }
    assert_true(step > 9);
    expect_no_pending_work();
}

TEST(a_run_resumes_after_a_broken_link_and_a_killed_receiver)
{
    const pid_t server = start_peer_server();
    enqueue_run("east/q");
    set_peer_url(start_fault_proxy("link", get_peer_port()), "");
    expect_error(1, "cannot reach peer",
                 "FAULT_AT=staged:2 FAULT_DO='touch link.cut; sleep 0.1' qbridge-faulty forward "
                 "--batch 1 --retry-for 0");
    expect_staged_count(126);
    expect_output("", PEEK_PEER);
    assert_int_equal(get_queue_depth("outgoing:east/q"), RUN_SIZE);
    kill(server, SIGKILL);
    wait_for_exit(server);
    start_peer_server();
    expect_ok("rm link.cut");
    assert_int_equal(forward_and_count_batches(), 1);
    expect_same_output(RUN_BODIES, PEEK_PEER);
    expect_no_pending_work();
    stop_peer_server();
}

TEST(a_prepared_run_is_not_staged_again_after_a_rollback)
{
    enqueue_run("east/q");
    expect_exit(KILLED, "FAULT_AT=delivered:1 qbridge-faulty forward");
    expect_ok("qbridge tx recover");
    expect_staged_count(RUN_SIZE);
    assert_int_equal(forward_and_count_batches(), 0);
    expect_same_output(RUN_BODIES, PEEK_PEER);
    stop_peer_server();
}

TEST(a_decided_run_is_finished_once_the_link_returns)
{
    enqueue_run("east/q");
    set_peer_url(start_fault_proxy("link", get_peer_port()), "");
    expect_error(1, "decided but not finished",
                 "FAULT_AT=decided:1 FAULT_DO='touch link.cut; sleep 0.1' qbridge-faulty forward "
                 "--retry-for 0");
    expect_output("", PEEK_PEER);
    expect_ok("rm link.cut && qbridge forward");
    expect_same_output(RUN_BODIES, PEEK_PEER);
    expect_no_pending_work();
    stop_peer_server();
}

TEST(a_run_waits_until_the_quota_can_hold_all_of_it)
{
    expect_ok(RELEASE_ON_PEER "queue set q --max-bytes 700");
    enqueue_run_between_messages();
    expect_error(1, "an atomic run has 756 bytes for queue \"q\", whose quota is 700",
                 "qbridge forward");
    assert_contains(capture_output("qbridge queue list"), "raise its --max-bytes");
    expect_ok(RELEASE_ON_PEER "queue set q --max-bytes 758");
    expect_error(1, "756 new bytes and 4 stored bytes exceed its quota", "qbridge forward");
    expect_staged_count(RUN_SIZE);
    expect_output("1000\nlocal", ON_PEER "send q local >&2 && " ON_PEER "receive q --all");
    expect_ok(RELEASE_ON_PEER "queue set q --max-bytes 760");
    assert_int_equal(forward_and_count_batches(), 0);
    expect_same_output("seq 1001 1190", PEEK_PEER);
    stop_peer_server();
}

TEST(partly_staged_runs_of_two_senders_do_not_deadlock_on_a_quota)
{
    expect_ok(RELEASE_ON_PEER "queue set q --max-bytes 800 && export QBRIDGE_NODE=north && "
                              "$UNSANITIZED queue create q && $UNSANITIZED peer add east "
                              "${API%%/*}/down --token-file east.token && %s && "
                              "$UNSANITIZED peer add east ${API%%/*} --token-file east.token",
              format_run("seq 2001 2189", "east/q"));
    enqueue_run("east/q");
    expect_exit(KILLED, "FAULT_AT=staged:2 qbridge-faulty --node north forward --batch 1");
    expect_ok("qbridge forward --batch 1");
    expect_error(1, "is full", "qbridge --node north forward");
    expect_same_output(RUN_BODIES, RELEASE_ON_PEER "receive q --all");
    expect_same_output("seq 2001 2189", "qbridge --node north forward >&2 && " PEEK_PEER);
    expect_no_pending_work();
    stop_peer_server();
}

static void expect_dead_letters(const char *producer, const char *reason)
{
    assert_contains(capture_output("$UNSANITIZED peek dead-xact --json | tail -1"), reason);
    expect_same_output(format_string("{ %s; } | sort", producer),
                       "$UNSANITIZED receive dead-xact --all | sort");
    expect_no_pending_work();
}

TEST(one_refused_message_dead_letters_its_whole_run)
{
    const char *producer = RUN_BODIES "; echo too-large";
    expect_ok(RELEASE_ON_PEER "queue set q --max-message-bytes 5");
    run_offline(
        format_string("%s && $UNSANITIZED send east/q next", format_run(producer, "east/q")));
    expect_exit(5, "qbridge forward --batch 1");
    expect_dead_letters(producer, "the body has 9 bytes");
    expect_output("next", PEEK_PEER);

    enqueue_run("east/missing");
    expect_exit(5, "qbridge forward");
    expect_dead_letters(RUN_BODIES, "does not exist");

    run_offline(format_run(producer, "east/q"));
    expect_exit(KILLED, "FAULT_AT=run-rejected:1 qbridge-faulty forward --batch 1");
    expect_exit(5, RELEASE_ON_PEER "queue set q --max-message-bytes 1M && qbridge forward");
    expect_dead_letters(producer, "63 of its 190 messages");
    expect_output("next", PEEK_PEER);
    stop_peer_server();
}

TEST(dead_letters_can_be_sent_again_as_a_run)
{
    enqueue_run("east/missing");
    expect_exit(5, "qbridge forward");
    run_offline("qbridge move --atomic --from dead-xact --to east/q");
    expect_exit(KILLED, STAGE_FIRST_PACK);
    expect_staged_count(63);
    expect_same_output(RUN_BODIES, "qbridge forward >&2 && " PEEK_PEER);
    stop_peer_server();
}

TEST(a_csv_file_is_a_run)
{
    run_offline("{ echo id; " RUN_BODIES "; } | qbridge send east/q --format csv");
    expect_exit(KILLED, STAGE_FIRST_PACK);
    expect_staged_count(63);
    expect_output("", PEEK_PEER);
    expect_same_output(RUN_BODIES, "qbridge forward >&2 && " PEEK_PEER " | jq -r .id");
    stop_peer_server();
}

TEST(a_delayed_run_does_not_hold_back_later_messages)
{
    expect_ok("{ echo id; seq 3; } | qbridge send east/q --format csv --delay %llds && "
              "$UNSANITIZED send east/q 0",
              (long long)scale_timeout(2));
    expect_output("0", RELEASE_ON_PEER "receive q --all");
    wait_until("$UNSANITIZED forward; " PEEK_PEER " | grep -q .");
    expect_same_output("seq 3", PEEK_PEER " | jq -r .id");
    expect_no_pending_work();
    stop_peer_server();
}

TEST(a_run_with_a_change_waits_instead_of_being_dead_lettered)
{
    const char *producer = "echo 1; echo '{\"op\":\"c\",\"key\":{\"id\":1}}'";
    expect_ok(RELEASE_ON_PEER "queue set q --max-message-bytes 5");
    run_offline(format_run(producer, "east/q"));
    expect_error(1, "with a sync's changes cannot be delivered", "qbridge forward");
    expect_ok(RELEASE_ON_PEER "queue set q --max-message-bytes 1M && qbridge forward");
    expect_same_output(producer, PEEK_PEER);
    stop_peer_server();
}

TEST(a_message_that_expires_after_staging_dead_letters_its_whole_run)
{
    run_offline(format_string("$UNSANITIZED send q expiring --ttl %llds && %s",
                              (long long)scale_timeout(2), format_run(RUN_BODIES, "east/q")));
    expect_ok("$UNSANITIZED peek outgoing:east/q | grep expiring");
    expect_exit(5, "FAULT_AT=delivered:1 FAULT_DO='until $UNSANITIZED peek dead-xact | grep -q .; "
                   "do sleep 0.1; done' qbridge-faulty forward");
    expect_output("", PEEK_PEER);
    expect_dead_letters(RUN_BODIES "; echo expiring", "1 of its 190 messages expired");
    stop_peer_server();
}

TEST(a_damaged_pack_keeps_the_rest_of_its_run_from_the_peer)
{
    run_offline(format_run("seq 10001 10189", "east/q"));
    expect_ok("sqlite3 node/qbridge.db \"UPDATE pack SET checksum = 1 WHERE id = (SELECT max(id) "
              "FROM pack)\"");
    expect_error(5, "63 messages are quarantined", "qbridge forward --batch 1");
    expect_output("", PEEK_PEER "; " RELEASE_ON_PEER "tx list");
    expect_same_output("seq 10001 10126", "$UNSANITIZED peek dead-xact");
    stop_peer_server();
}

TEST(a_staged_copy_that_is_damaged_is_sent_again)
{
    static const char *const statements[] = {"UPDATE staged_run SET position = position + 1",
                                             "UPDATE staged_run SET held_count = 64"};
    for (size_t i = 0; i < QB_COUNT(statements); i++) {
        enqueue_run("east/q");
        expect_exit(KILLED, STAGE_FIRST_PACK);
        expect_ok("sqlite3 east/qbridge.db '%s'", statements[i]);
        if (i == 0)
            expect_error(1, "the staged run for queue \"q\"", ON_PEER "node check");
        assert_int_equal(forward_and_count_batches(), i == 0 ? 3 : 2 + 3);
        expect_same_output(RUN_BODIES, RELEASE_ON_PEER "receive q --all");
    }
    stop_peer_server();
}

TEST(each_subscriber_of_a_peers_topic_gets_the_whole_run)
{
    expect_ok(RELEASE_ON_PEER "topic create t && " RELEASE_ON_PEER
                              "topic subscribe t --to q && " RELEASE_ON_PEER
                              "queue create late --max-bytes 600");
    enqueue_run("east/t");
    expect_exit(KILLED, STAGE_FIRST_PACK);
    expect_ok(RELEASE_ON_PEER "topic subscribe t --to late");
    expect_error(1, "at least 756 bytes for queue \"late\"", "qbridge forward --batch 1");
    expect_output("", PEEK_PEER "; " RELEASE_ON_PEER "peek late");
    expect_ok(RELEASE_ON_PEER "queue set late --max-bytes 756 && qbridge forward");
    expect_same_output(RUN_BODIES, PEEK_PEER);
    expect_same_output(RUN_BODIES, RELEASE_ON_PEER "peek late");
    expect_no_pending_work();
    stop_peer_server();
}

TEST(a_remote_subscriber_of_a_local_topic_gets_its_share_at_once)
{
    expect_ok("$UNSANITIZED topic create t && $UNSANITIZED queue create all && "
              "$UNSANITIZED topic subscribe t --to all && "
              "$UNSANITIZED topic subscribe t --to east/q --match 'id=1*'");
    run_offline(format_run("seq -f '{\"id\":%g}' 189", "t"));
    assert_int_equal(get_queue_depth("all"), RUN_SIZE);
    expect_exit(KILLED, STAGE_FIRST_PACK);
    expect_output("", PEEK_PEER);
    expect_same_output("seq 189 | grep ^1", "qbridge forward >&2 && " PEEK_PEER " | jq .id");
    expect_no_pending_work();
    stop_peer_server();
}

TEST(an_operator_can_resolve_a_staged_run_without_loss_or_duplicates)
{
    enqueue_run("east/q");
    expect_exit(KILLED, STAGE_FIRST_PACK);
    expect_output("0", ON_PEER "tx recover && " ON_PEER "queue purge q --json | jq .purged");
    expect_error(1, "a transaction holds", ON_PEER "queue delete q --force");
    expect_staged_count(63);
    expect_ok(RESOLVE_STAGED_RUN "--rollback");
    expect_output("0",
                  RELEASE_ON_PEER "tx list; " RELEASE_ON_PEER "queue show q --json | jq .bytes");

    expect_exit(KILLED, STAGE_FIRST_PACK);
    expect_ok(RESOLVE_STAGED_RUN "--commit");
    expect_same_output("seq 1001 1063", PEEK_PEER);
    assert_int_equal(forward_and_count_batches(), 2);
    expect_same_output(RUN_BODIES, PEEK_PEER);
    expect_no_pending_work();
    stop_peer_server();
}

TEST(the_staged_copy_of_a_purged_or_deleted_run_is_discarded)
{
    enqueue_run("east/q");
    expect_exit(KILLED, STAGE_FIRST_PACK);
    expect_ok("qbridge queue purge outgoing:east/q && qbridge send east/q next");
    expect_no_pending_work();

    enqueue_run("east/q");
    expect_exit(KILLED, STAGE_FIRST_PACK);
    expect_ok("qbridge queue delete outgoing:east/q --force && %s", format_run("seq 2", "east/q"));
    expect_output("next\n1\n2", PEEK_PEER);
    expect_no_pending_work();
    stop_peer_server();
}

TEST(a_run_continues_between_restored_backups_and_with_a_new_token)
{
    enqueue_run("east/q");
    expect_exit(KILLED, STAGE_FIRST_PACK);
    expect_ok("qbridge node backup node.backup && " ON_PEER "node backup east.backup");
    expect_exit(KILLED, STAGE_FIRST_PACK);
    stop_peer_server();
    expect_ok("for name in node east; do rm -r $name && mv $name.backup $name && "
              "qbridge --node $name node adopt || exit; done");
    expect_ok(RELEASE_ON_PEER "token revoke west && " RELEASE_ON_PEER
                              "token create next --allow send --queue q >east.token");
    start_peer_server();
    expect_staged_count(63);
    assert_int_equal(forward_and_count_batches(), 2);
    expect_same_output(RUN_BODIES, PEEK_PEER);
    expect_no_pending_work();
    stop_peer_server();
}

TEST(a_run_keeps_the_order_of_each_priority_and_group)
{
    run_offline(format_string("$UNSANITIZED send east/q before --priority 1 && "
                              "$UNSANITIZED send q low --priority 1 && "
                              "$UNSANITIZED send q high --priority 7 && %s && %s",
                              format_run("echo first", "east/q"), format_run("seq 2", "east/q")));
    expect_output("high\nfirst\n1\n2\nbefore\nlow",
                  "qbridge forward >&2 && " RELEASE_ON_PEER "receive q --all");

    expect_ok("$UNSANITIZED send east/q delayed --group g --delay 1h && "
              "seq 2 | $UNSANITIZED send q --lines --group g");
    expect_error(0, "follows a delayed message", "qbridge move --atomic --from q --to east/q");
    expect_output("", PEEK_PEER);
    stop_peer_server();
}

TEST(a_following_forwarder_delivers_a_run_that_commits_while_it_waits)
{
    const pid_t forwarder = start_shell("exec qbridge forward --follow");
    expect_ok("$UNSANITIZED send east/q 1000");
    wait_until(PEEK_PEER " | grep -q 1000");
    expect_ok("%s && $UNSANITIZED send east/q 1190", format_run(RUN_BODIES, "east/q"));
    wait_until(PEEK_PEER " | grep -q 1190");
    expect_same_output("seq 1000 1190", PEEK_PEER);
    kill(forwarder, SIGTERM);
    assert_int_equal(wait_for_exit(forwarder), 0);
    expect_no_pending_work();
    stop_peer_server();
}

/* The run has several parts, and more entries than one statement resolves. */
TEST(a_large_export_fits_in_48_mib_on_both_sides)
{
    const int row_count = is_long_run() ? 2000000 : 80000;
    const pid_t server = start_peer_server_with("$UNSANITIZED", "");
    expect_ok("sqlite3 rows.db 'CREATE TABLE src AS SELECT value AS id, hex(zeroblob(50)) AS note "
              "FROM generate_series(1, %d)'",
              row_count);
    run_offline("$UNSANITIZED offer --db sqlite:rows.db --table src --all --keep --to east/q");
    expect_exit(KILLED, "FAULT_AT=staged:3 $REPEATED_FAULTY forward");
    assert_int_equal(get_peer_queue_depth("q"), 0);
    expect_ok("/usr/bin/time -o memory -f %%M $UNSANITIZED forward");
    assert_in_range(strtol(read_text_file("memory"), nullptr, 10), 1, 48 * 1024);
    assert_in_range(
        strtol(capture_output("awk '/VmHWM/ { print $2 }' /proc/%d/status", server), nullptr, 10),
        1, 48 * 1024);
    expect_same_output(format_string("seq %d", row_count),
                       PEEK_PEER " | grep -o '\"id\":[0-9]*' | cut -d: -f2");
    expect_no_pending_work();
    stop_peer_server();
}

#define ONLINE(name) cmocka_unit_test_setup(name, setup_online_peer)
#define OFFLINE(name) cmocka_unit_test_setup(name, setup_offline_peer)

int main(void)
{
    const struct CMUnitTest tests[] = {
        ONLINE(a_run_arrives_whole_and_in_order_after_a_crash_at_every_step_of_the_sender),
        OFFLINE(a_run_arrives_whole_and_in_order_after_a_crash_at_every_step_of_the_receiver),
        OFFLINE(a_run_resumes_after_a_broken_link_and_a_killed_receiver),
        ONLINE(a_prepared_run_is_not_staged_again_after_a_rollback),
        ONLINE(a_decided_run_is_finished_once_the_link_returns),
        ONLINE(a_run_waits_until_the_quota_can_hold_all_of_it),
        ONLINE(partly_staged_runs_of_two_senders_do_not_deadlock_on_a_quota),
        ONLINE(one_refused_message_dead_letters_its_whole_run),
        ONLINE(dead_letters_can_be_sent_again_as_a_run),
        ONLINE(a_csv_file_is_a_run),
        ONLINE(a_delayed_run_does_not_hold_back_later_messages),
        ONLINE(a_run_with_a_change_waits_instead_of_being_dead_lettered),
        ONLINE(a_message_that_expires_after_staging_dead_letters_its_whole_run),
        ONLINE(a_damaged_pack_keeps_the_rest_of_its_run_from_the_peer),
        ONLINE(a_staged_copy_that_is_damaged_is_sent_again),
        ONLINE(each_subscriber_of_a_peers_topic_gets_the_whole_run),
        ONLINE(a_remote_subscriber_of_a_local_topic_gets_its_share_at_once),
        ONLINE(an_operator_can_resolve_a_staged_run_without_loss_or_duplicates),
        ONLINE(the_staged_copy_of_a_purged_or_deleted_run_is_discarded),
        ONLINE(a_run_continues_between_restored_backups_and_with_a_new_token),
        ONLINE(a_run_keeps_the_order_of_each_priority_and_group),
        ONLINE(a_following_forwarder_delivers_a_run_that_commits_while_it_waits),
        OFFLINE(a_large_export_fits_in_48_mib_on_both_sides),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
