/* A process that is stopped during a write to the store. */
#include <signal.h>

#include "harness/peers.h"

static pid_t start_suspended_send(const char *fault_kind)
{
    const pid_t sender =
        start_shell("SYSTEM_FAULT=%s:1 exec qbridge-system-faults send q second", fault_kind);
    wait_until("grep -q 'State:.T' /proc/%d/status", sender);
    return sender;
}

static void resume_send(pid_t sender)
{
    kill(sender, SIGCONT);
    assert_int_equal(wait_for_exit(sender), 0);
}

TEST(ctrl_z_stops_a_process_after_its_write)
{
    const pid_t sender = start_suspended_send("suspend");
    expect_output("second", "qbridge receive q --wait 1ms");
    resume_send(sender);
}

TEST(a_stopped_writer_blocks_no_reader_and_is_named_by_writers)
{
    expect_ok("$UNSANITIZED send q first && " RELEASE_ON_PEER
              "token create monitor --allow monitor,send >monitor.token");
    setenv("QBRIDGE_NODE", "east", 1);
    expect_ok("$UNSANITIZED send q first");
    const pid_t sender = start_suspended_send("stop");
    const pid_t client = start_shell(CURL "$API/queues/q/messages -d third");
    const pid_t follower = start_shell("exec qbridge receive q --follow 2>follower.log");
    const pid_t processor = start_shell("exec qbridge process q --follow -- false 2>processor.log");
    const char *holder =
        format_string("process %d, which is stopped, has held the write lock", sender);
    expect_output("first", "qbridge peek q");
    expect_ok("qbridge queue list && qbridge tx list && qbridge doctor && qbridge node check");
    expect_exit(3, "qbridge receive q --subject none");
    expect_error(1, holder, "qbridge receive q --wait 1ms");
    wait_until("[ $(grep -l '%s' follower.log processor.log east.log | wc -l) = 3 ]", holder);
    expect_ok("curl -sSf --noproxy '*' -H \"Authorization: Bearer $(<monitor.token)\" "
              "${API%%/*}/healthz");
    kill(follower, SIGTERM);
    kill(processor, SIGTERM);
    assert_int_equal(wait_for_exit(follower), 0);
    assert_int_equal(wait_for_exit(processor), 0);
    resume_send(sender);
    assert_int_equal(wait_for_exit(client), 0);
    expect_output("first\nsecond\nthird", "qbridge receive q --all");
    stop_peer_server();
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(ctrl_z_stops_a_process_after_its_write, setup_node),
        cmocka_unit_test_setup(a_stopped_writer_blocks_no_reader_and_is_named_by_writers,
                               setup_online_peer),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
