/* The command line, on local queues. */
#include <signal.h>

#include "harness/database.h"

#include <unistd.h>

TEST(only_create_and_init_make_a_node)
{
    static const char *const commands[] = {"send q x",   "peek q",    "queue list",
                                           "tx recover", "node show", "move --from a --to b"};
    for (size_t i = 0; i < QB_COUNT(commands); i++)
        expect_error(1, "there is no node at", "qbridge %s --node elsewhere", commands[i]);
    expect_error(2, "not the address of a queue", "qbridge queue create 'a b' --node elsewhere");
    expect_ok("test ! -e elsewhere && qbridge node init --node deep/er");
    expect_output("700", "stat -c %%a deep/er");
    expect_ok(
        "QBRIDGE_NODE= XDG_DATA_HOME=$PWD/data qbridge queue create q && test -d data/qbridge");
    expect_output(
        "1",
        "seq 6 | xargs -P 6 -I {} qbridge --node race node init --json | jq .id | sort -u | wc -l");
}

TEST(the_help_and_the_manual_page_list_the_brokers)
{
    assert_contains(capture_output("qbridge --help"),
                    "amqp://host?queue=offered a queue on RabbitMQ");
    assert_contains(capture_output("qbridge generate man"), "QBRIDGE_AMQP_PASSWORD");
}

TEST(every_command_has_help_with_an_example)
{
    const char *names =
        capture_output("qbridge --help | sed -n '/^Commands/,/^$/p' | cut -c 3-21 | sed '1d;$d'");
    int count = 0;
    for (qb_span remaining = qb_span_from_text(names); remaining.data; count++) {
        const qb_span name = qb_span_split(&remaining, '\n');
        expect_ok("qbridge %.*s --help | sed -n '/^Example/{n;p}' >example", QB_SPAN_ARGS(name));
        /* Exit code 2 would mean that the example has a usage error. */
        expect_ok("grep -q \"qbridge $(echo %.*s)\" example", QB_SPAN_ARGS(name));
        expect_ok("sed 's/--node [^ ]*//' example >script");
        assert_in_range(run_shell("QBRIDGE_NODE=/dev/null/none bash script"), 0, 1);
    }
    assert_true(count >= 18);
    expect_output("qbridge 0.1.0", "qbridge --version");
}

TEST(wrong_usage_is_exit_code_2)
{
    static const char *const cases[][2] = {
        {"", "needs a command"},
        {"frobnicate", "unknown command \"frobnicate\""},
        {"queue", "queue needs a command"},
        {"queue frob --x", "unknown command \"queue frob\""},
        {"send", "needs QUEUE"},
        {"send q a b", "too many arguments"},
        {"send q a --where x", "send has no option --where"},
        {"send q a --priority 8", "0|1|2|3|4|5|6|7"},
        {"send q a --ttl soon", "a time such as"},
        {"send q a --subject", "needs a value"},
        {"send amqp://user:secret@host a", "needs either ?queue"},
        {"peek q --limit 0", "positive integer"},
        {"peek q --limit amqp://user:secret@host", "positive integer"},
        {"peek q --limit 99999999999999999999", "positive integer"},
        {"peek q --id 5", "not a message id"},
        {"receive q --all --limit 2", "cannot be used together"},
        {"move --from q --to Q", "into itself"},
        {"offer --db x --table t --to q", "either --where or --all"},
        {"offer --db x --table t --to q --all --where a", "either --where or --all"},
        {"offer --db x --table t --to q --where ''", "non-empty"},
        {"offer --db x --table t --to q --where a --where b", "specified twice"},
        {"offer --db x --to q --all", "needs --table"},
    };
    for (size_t i = 0; i < QB_COUNT(cases); i++) {
        expect_error(2, cases[i][1], "qbridge %s", cases[i][0]);
        assert_null(strstr(get_last_stderr(), "secret"));
    }
}

TEST(messages_are_received_exactly_as_they_were_sent)
{
    expect_ok(
        "printf 'a\\0b\\n\\377' >bytes && qbridge send q <bytes && qbridge send '.\\private$\\Q' ''"
        " && qbridge send '.\\q' -- --dash");
    expect_output("YQBiCv8=", "qbridge peek q --limit 1 --json | jq -r .body_base64");
    expect_ok("qbridge receive q -0 | cmp - <(cat bytes; printf '\\0')");
    expect_output("\n--dash", "qbridge receive q --all");
    expect_exit(3, "qbridge receive q");
    expect_exit(3, "qbridge receive q --all --wait 50ms");
    expect_output("", "qbridge peek q");
}

TEST(json_output_follows_its_schema)
{
    expect_ok("qbridge send q '\u00e9' --subject a.b --ttl 1h --header k=v=w --correlation-id c"
              " --content-type text/plain --priority 5 && printf '\\377' | qbridge send q");
    expect_ok("qbridge peek q --json | split -l 1 - message");
    expect_ok("ls message* | xargs -I {} /usr/bin/python3 -m jsonschema -i {} "
              "\"$SOURCE/schemas/message.schema.json\"");
    expect_output("[\"\u00e9\",\"a.b\",\"v=w\",\"c\",\"text/plain\",5]",
                  "jq -c '[.body, .subject, .headers.k, .correlation_id, .content_type, "
                  ".priority]' messageaa");
    expect_output("q dead-letter dead-xact", "qbridge queue list --json | jq -r .name | xargs");
}

TEST(lines_may_have_a_bom_and_crlf_endings)
{
    expect_ok("printf '\\357\\273\\277one\\r\\n\\r\\n  \\ntwo \\nthree' | qbridge send q --lines");
    expect_output("one\ntwo \nthree", "qbridge receive q --all");
    expect_error(1, "UTF-16", "echo one | iconv -t UTF-16 | qbridge send q --lines");
}

TEST(lines_from_a_file_are_sent_all_or_none)
{
    expect_ok("qbridge queue create small --max-message-bytes 100 && seq 1000000 >lines &&"
              " head -c 101 /dev/zero | tr '\\0' x >>lines");
    expect_error(1, "line 1000001: the message is too large",
                 "$UNSANITIZED send small --lines <lines");
    expect_output("0 0", "qbridge queue show small --json | jq -r '\"\\(.depth) \\(.bytes)\"'");
}

TEST(lines_from_a_stream_are_sent_as_they_arrive)
{
    expect_ok("mkfifo more");
    const pid_t sender = start_shell("(echo first; cat more) | qbridge send q --lines");
    expect_output("first", "qbridge receive q --wait 20s && echo second >more");
    assert_int_equal(wait_for_exit(sender), 0);
    expect_output("second", "qbridge receive q");
}

TEST(the_size_limit_is_exact_and_quick)
{
    expect_ok("head -c 16777216 /dev/zero | qbridge send q");
    expect_error(1, "over the limit of 16777216 bytes",
                 "head -c 16777217 /dev/zero | qbridge send q");
    expect_error(1, "too large", "qbridge send q </dev/zero");
    expect_error(1, "too large", "qbridge send q --lines </dev/zero");
    expect_output("16777217", "qbridge receive q --all | wc -c");
}

TEST(a_message_that_cannot_be_printed_is_kept)
{
    expect_ok("qbridge send q precious");
    expect_error(1, "No space left", "qbridge receive q >/dev/full");
    expect_error(1, "cannot write", "qbridge receive q >&-");
    expect_error(1, "Broken pipe", "mkfifo pipe; exec 3<>pipe 4>pipe 3<&-; qbridge receive q >&4");
    expect_output("precious", "qbridge receive q");
}

TEST(selectors_leave_unmatched_messages_in_order)
{
    expect_ok("qbridge queue create other");
    for (int n = 1; n <= 6; n++)
        expect_ok("qbridge send q '{\"n\":%d}' --subject toys.%d.x", n, n % 2);
    expect_output("moved 3 messages",
                  "qbridge move --from q --to other --subject 'toys.1.>' --batch 1");
    expect_output("{\"n\":4}", "qbridge receive q --match n=4");
    expect_output("{\"n\":6}",
                  "qbridge receive q --id $(qbridge peek q --json | tail -n 1 | jq -r .id)");
    expect_output("2 1 3 5", "(qbridge peek q; qbridge peek other) | jq .n | xargs");
}

TEST(a_move_keeps_order_and_ids_at_any_batch_size)
{
    expect_ok("qbridge queue create other && seq 3000 | qbridge send q --lines && qbridge peek q "
              "--json >before");
    expect_output("moved 1000 messages", "qbridge move --from q --to other --batch 1 --limit 1000");
    expect_ok(
        "qbridge move --from q --to other --batch 70 && qbridge peek other --json | cmp - before");
    assert_int_equal(get_queue_depth("q"), 0);
}

TEST(dead_letters_are_requeued_to_their_original_queues)
{
    static const char *const queues[] = {"a", "b", "gone"};
    for (size_t i = 0; i < QB_COUNT(queues); i++) {
        expect_ok("qbridge queue create %s", queues[i]);
        expect_ok("qbridge send %s %s --ttl 1ms --header k=v", queues[i], queues[i]);
    }
    expect_ok("sleep 0.01; qbridge queue delete gone");
    assert_int_equal(get_queue_depth("dead-xact"), 3);
    expect_output("moved 1 message", "qbridge queue requeue b");
    expect_error(5, "queue \"gone\" does not exist", "qbridge queue requeue dead-xact");
    expect_output("a {\"k\":\"v\"} null",
                  "qbridge peek a --json | jq -r '\"\\(.body) \\(.headers) \\(.expires_at)\"'");
    expect_output("moved 1 message\ngone", "qbridge queue requeue --to q && qbridge receive q");
    expect_error(1, "accepts only dead letters", "qbridge send dead-xact x");
}

TEST(a_waiting_receiver_gets_what_is_sent_and_expires_meanwhile)
{
    expect_output("late", "(sleep 0.5; qbridge send q late --ttl 1ms >/dev/null) &"
                          " scaled-timeout 30 qbridge receive dead-xact --wait 1h");
}

TEST(a_queue_of_messages_that_all_fail_is_unchanged)
{
    expect_ok(
        "qbridge queue create tiny --max-message-bytes 1 && seq 10 40 | qbridge send q --lines");
    expect_error(1, "no message in the queue fits", "qbridge move --from q --to tiny");
    expect_exit(5, "qbridge send q 1 && qbridge move --from q --to tiny --batch 3");
    assert_true(get_queue_depth("tiny") == 1 && get_queue_depth("dead-xact") == 31);
}

TEST(deleting_and_creating_destroy_nothing_by_accident)
{
    expect_ok("qbridge send q x && qbridge queue create Q");
    expect_error(1, "with a different kind", "qbridge queue create q --express");
    expect_error(1, "is not empty", "qbridge queue delete q");
    expect_error(1, "every node requires its dead-letter queues",
                 "qbridge queue delete dead-xact --force");
    expect_ok("qbridge queue delete q --force");
    expect_error(1, "does not exist", "qbridge queue show q");
}

TEST(disk_space_is_reclaimed_after_a_drain_or_a_purge)
{
    static const char *const drains[] = {"receive q --all >/dev/null", "queue purge q"};
    for (size_t i = 0; i < QB_COUNT(drains); i++) {
        expect_ok("seq -f %%0200g 100000 | $UNSANITIZED send q --lines && find node/*.db* -size "
                  "+15M | grep .");
        expect_output("", "qbridge %s >/dev/null && find node/*.db* -size +1M", drains[i]);
    }
}

TEST(many_processes_share_a_queue)
{
    expect_ok("send-and-receive-concurrently");
    expect_output("180 180", "echo $(cat received? | wc -l) $(sort -u received? | wc -l)");
    assert_int_equal(get_queue_depth("q"), 0);
}

TEST(a_waiting_receiver_gets_the_message_that_a_killed_receiver_claimed)
{
    expect_ok("qbridge send q held");
    const pid_t first_receiver = start_shell(
        "FAULT_AT=worked:1 FAULT_DO='touch holding; sleep 60' exec qbridge-faulty receive q");
    wait_until("test -e holding");
    const pid_t waiting_receiver = start_shell("exec qbridge receive q --follow >got");
    expect_exit(3, "qbridge receive q --wait 100ms");
    kill(-first_receiver, SIGKILL);
    wait_for_exit(first_receiver);
    wait_until("grep held got");
    kill(waiting_receiver, SIGTERM);
    assert_int_equal(wait_for_exit(waiting_receiver), 0);
    assert_int_equal(get_queue_depth("q"), 0);
}

TEST(a_terminal_gets_a_progress_bar)
{
    expect_ok("qbridge queue create other && seq 10 | qbridge send q --lines");
    assert_contains(
        capture_output(
            "TERM=xterm script -qec 'qbridge move --from q --to other --batch 5' /dev/null"),
        " 50%  5 of 10");
    expect_output("moved 10 messages", "qbridge move --from other --to q 2>&1");
}

/* Runs @p command on a pseudo-terminal, and returns what reaches the terminal. */
static const char *get_terminal_output(const char *command)
{
    setenv("COMMAND", command, 1);
    return capture_output("TERM=dumb script -qec \"$COMMAND\" /dev/null | sed 's/\\r$//'");
}

TEST(control_characters_are_escaped_on_a_terminal_and_exact_in_a_pipe)
{
    static const char escaped_body[] =
        "\\u001b[2J\\u0007\\u000d\\u0000\\u007f\\u009b\\x9b\tZoë\nend\\xe2\\x82";
    expect_ok("printf '\\e[2J\\a\\r\\0\\x7f\\xc2\\x9b\\x9b\\tZoë\\nend\\xe2\\x82' >body && qbridge "
              "send q --header $'note=\\xc2\\x9b\\x7f' --correlation-id $'\\xc2\\x9d' <body");
    expect_ok("qbridge peek q | cmp - <(cat body; echo)");
    assert_string_equal(get_terminal_output("qbridge peek q"), escaped_body);
    assert_contains(get_terminal_output("qbridge peek q --json"), "\"note\":\"\\u009b\\u007f\"");
    assert_string_equal(get_terminal_output("qbridge peek q --json | cat >piped"), "");
    assert_string_equal(get_terminal_output("qbridge receive q"), escaped_body);
    expect_ok("grep -F $'\"correlation_id\":\"\\xc2\\x9d\"' piped");

    /* The buffer of stdout ends inside some of these three-byte characters. */
    const char *long_line = capture_output("printf '€%%.0s' {1..9000} | tee body");
    expect_ok("qbridge send q <body");
    assert_string_equal(get_terminal_output("qbridge receive q"), long_line);
}

TEST(a_database_error_is_escaped_on_a_terminal)
{
    use_new_database(SQLITE, ODBC);
    run_sql(
        "CREATE TABLE dst (id integer); CREATE TRIGGER refuse BEFORE INSERT ON dst WHEN NEW.id = 2 "
        "BEGIN SELECT RAISE(ABORT, 'bad \xc2\x9b"
        "2J value'); END");
    expect_ok("qbridge send q --lines $'{\"id\":1}\\n{\"id\":2}'");
    assert_contains(get_terminal_output("qbridge take --from q --db $DB --table dst; [ $? = 5 ]"),
                    "bad \\u009b2J value");
    assert_contains(get_terminal_output("qbridge peek dead-xact --json"), "bad \\u009b2J value");
}

TEST(a_permission_error_on_the_node_has_a_hint)
{
    /* File modes do not restrict root. */
    const char *launcher =
        geteuid() == 0 ? "setpriv --reuid 65534 --regid 65534 --clear-groups" : "";
    expect_ok("cp $(command -v qbridge) unprivileged-qbridge && mkdir -m 000 unreadable");
    expect_error(1, "as the node's owner", "%s ./unprivileged-qbridge queue list --node unreadable",
                 launcher);
    expect_ok("rmdir unreadable");
}

#define CASE(name) cmocka_unit_test_setup(name, setup_node)

int main(void)
{
    const struct CMUnitTest tests[] = {
        CASE(only_create_and_init_make_a_node),
        CASE(the_help_and_the_manual_page_list_the_brokers),
        CASE(every_command_has_help_with_an_example),
        CASE(wrong_usage_is_exit_code_2),
        CASE(messages_are_received_exactly_as_they_were_sent),
        CASE(json_output_follows_its_schema),
        CASE(lines_may_have_a_bom_and_crlf_endings),
        CASE(lines_from_a_file_are_sent_all_or_none),
        CASE(lines_from_a_stream_are_sent_as_they_arrive),
        CASE(the_size_limit_is_exact_and_quick),
        CASE(a_message_that_cannot_be_printed_is_kept),
        CASE(selectors_leave_unmatched_messages_in_order),
        CASE(a_move_keeps_order_and_ids_at_any_batch_size),
        CASE(dead_letters_are_requeued_to_their_original_queues),
        CASE(a_waiting_receiver_gets_what_is_sent_and_expires_meanwhile),
        CASE(a_queue_of_messages_that_all_fail_is_unchanged),
        CASE(deleting_and_creating_destroy_nothing_by_accident),
        CASE(disk_space_is_reclaimed_after_a_drain_or_a_purge),
        CASE(many_processes_share_a_queue),
        CASE(a_waiting_receiver_gets_the_message_that_a_killed_receiver_claimed),
        CASE(a_terminal_gets_a_progress_bar),
        CASE(control_characters_are_escaped_on_a_terminal_and_exact_in_a_pipe),
        CASE(a_database_error_is_escaped_on_a_terminal),
        CASE(a_permission_error_on_the_node_has_a_hint),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
