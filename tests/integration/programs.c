/* process and watch, and the programs that they run. */
#include <signal.h>

#include "harness/harness.h"

static const char *get_dead_letters(void)
{
    return capture_output("qbridge peek dead-xact --json | jq -r '\"\\(.body) \\(.attempts) "
                          "\\(.headers[\"dead-reason\"])\"'");
}

TEST(a_program_gets_the_message_as_text_and_no_password)
{
    expect_ok("printf '$(touch x)\\0\\377' >body; qbridge send q --subject '`touch x`' --priority 6"
              " --header 'my-name=a b' <body");
    expect_output("`touch x`|6|0|a b|q|$x;|",
                  "PGPASSWORD=secret MYSQL_PWD=secret QBRIDGE_HEADER_OLD=1 qbridge process q -- sh "
                  "-c 'cmp - body &&"
                  " echo "
                  "\"$QBRIDGE_SUBJECT|$QBRIDGE_PRIORITY|$QBRIDGE_ATTEMPTS|$QBRIDGE_HEADER_MY_NAME|$"
                  "QBRIDGE_QUEUE|"
                  "$0|$PGPASSWORD$MYSQL_PWD$QBRIDGE_HEADER_OLD\"' '$x;'");
    expect_exit(1, "test -e x");
    expect_ok("head -c 3000000 /dev/zero | qbridge send q && qbridge process q -- true");
    assert_int_equal(get_queue_depth("q") + get_queue_depth("dead-xact"), 0);
}

TEST(the_exit_status_is_the_outcome)
{
    expect_ok("printf '%%s\\n' 0 75 65 3 | qbridge send q --lines");
    expect_exit(5, "qbridge process q --json --max-attempts 3 --backoff 5ms -- sh -c 'read n; echo "
                   "$n >>calls; exit $n'");
    assert_contains(get_last_stdout(),
                    "{\"moved\":1,\"dead_lettered\":2,\"pending\":0,\"retried\":1,\"failed\":2,");
    expect_output("0 75 65 3 3 3", "xargs <calls");
    assert_string_equal(get_dead_letters(),
                        "65 1 sh exited with status 65\n3 3 sh exited with status 3");
    assert_int_equal(get_queue_depth("q"), 1);
}

TEST(a_program_that_cannot_run_costs_no_attempt)
{
    expect_ok("qbridge send q a; echo '#!/no/such' >broken; chmod +x broken");
    expect_error(1, "executable program \"nosuch\"", "qbridge process q -- nosuch");
    expect_error(1, "check its #! line", "qbridge process q -- ./broken");
    expect_error(2, "needs QUEUE -- PROGRAM", "qbridge process q");
    expect_output("0", "qbridge peek q --json | jq .attempts");
}

TEST(a_hung_program_is_terminated_with_its_children)
{
    expect_exit(5, "qbridge send q a; qbridge process q --timeout 300ms --max-attempts 1 --"
                   " sh -c 'trap \"\" TERM; sleep 600 & echo $! >child; wait'");
    assert_string_equal(get_dead_letters(), "a 1 sh timed out");
    wait_until("! grep -s '^State:.[RS]' /proc/$(cat child)/status");
}

TEST(a_message_that_kills_qbridge_is_dead_lettered_and_order_holds)
{
    expect_ok("seq 5 | qbridge send q --lines");
    for (int i = 0; i < 4; i++)
        expect_exit(i < 3 ? KILLED : 5,
                    "qbridge process q --max-attempts 3 -- handler-that-kills-qbridge");
    expect_output("1 2 2 2 3 4 5", "sleep 1.1; xargs <calls");
    assert_contains(get_dead_letters(), "2 3 the message has no attempts left");
}

TEST(a_signal_lets_programs_finish_or_requeues_their_messages)
{
    expect_ok("printf '%%s\\n' 0.5 600 next | qbridge send q --lines");
    const pid_t job =
        start_shell("exec qbridge process q --follow --workers 2 --grace 2s -- sh -c 'read "
                    "t; touch started$t; sleep $t'");
    wait_until("test -e started0.5 -a -e started600");
    kill(job, SIGTERM);
    assert_int_equal(wait_for_exit(job), 0);
    expect_output("600 0", "qbridge peek q --json --limit 1 | jq -r '\"\\(.body) \\(.attempts)\"'");
    assert_int_equal(get_queue_depth("q"), 2);
}

TEST(workers_run_concurrently_and_several_commands_share_a_queue)
{
    expect_ok("seq 4 | qbridge send q --lines");
    expect_ok("scaled-timeout 60 qbridge process q --workers 4 -- handler-with-barrier 4");
    expect_ok("seq 200 | qbridge send q --lines");
    expect_ok(
        "seq 2 | xargs -P 2 -I {} $UNSANITIZED process q --workers 3 -- xargs | sort -n | cmp "
        "- <(seq 200)");
}

TEST(a_watch_prints_or_runs_a_program)
{
    const pid_t job = start_shell("exec qbridge watch q --above 1 -- sh -c 'echo $QBRIDGE_TRIGGER "
                                  "$QBRIDGE_DEPTH >>fired; exit 1'");
    expect_ok("qbridge send q a; qbridge send q b");
    wait_until("grep -x 'depth 2' fired");
    expect_ok("qbridge queue purge q; sleep 0.3; seq 3 | qbridge send q --lines");
    wait_until("grep -x 'depth 3' fired");
    kill(job, SIGINT);
    assert_int_equal(wait_for_exit(job), 0);
    expect_output("depth 3",
                  "qbridge watch q --above 0 --once --json | jq -r '\"\\(.trigger) \\(.depth)\"'");
    assert_contains(capture_output("qbridge watch q --older-than 100ms --every 20ms --once"),
                    "age trigger");
    expect_error(1, "exited with status 1", "qbridge watch q --above 0 --once -- false");
    expect_error(1, "does not exist",
                 "(sleep 0.3; qbridge queue delete q --force) & qbridge watch q --above 9");
}

#define CASE(name) cmocka_unit_test_setup(name, setup_node)

int main(void)
{
    const struct CMUnitTest tests[] = {
        CASE(a_program_gets_the_message_as_text_and_no_password),
        CASE(the_exit_status_is_the_outcome),
        CASE(a_program_that_cannot_run_costs_no_attempt),
        CASE(a_hung_program_is_terminated_with_its_children),
        CASE(a_message_that_kills_qbridge_is_dead_lettered_and_order_holds),
        CASE(a_signal_lets_programs_finish_or_requeues_their_messages),
        CASE(workers_run_concurrently_and_several_commands_share_a_queue),
        CASE(a_watch_prints_or_runs_a_program),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
