/* Addresses, passwords and TLS. */
#include "rabbitmq/suite.h"

TEST(the_password_is_never_exposed)
{
    const pid_t job =
        start_shell("exec qbridge process $Q --follow -- sh -c 'env >seen.new; mv seen.new seen'");
    expect_ok("qbridge send $Q hello");
    wait_until("test -e seen");
    expect_ok("! grep -a s3cret /proc/%d/cmdline && grep -a 'amqp://\\*' /proc/%d/cmdline", job,
              job);
    expect_ok("grep QBRIDGE_ seen | tee variables | grep QBRIDGE_QUEUE=amqp://bridge@");
    expect_prompt_stop(job);
    expect_ok("print-broker-diagnostics &>diagnostics");
    expect_ok(
        "grep -q unroutable diagnostics && ! grep -rai s3cret diagnostics variables jobs.log node");
}

TEST(a_forwarder_finds_the_password_or_leaves_the_work_to_one_that_has_it)
{
    expect_error(0, "no password", "qbridge send ${Q/:" BROKER_PASSWORD "/} one");
    expect_error(1, "QBRIDGE_AMQP_PASSWORD", "qbridge forward");
    expect_ok("printf '%%s\\n' '# ours' amqp://bridge:other@elsewhere $BROKER >.amqppass && chmod "
              "644 .amqppass");
    expect_error(1, "set mode 600", "qbridge forward");
    expect_output("moved 1 message", "chmod 600 .amqppass && qbridge forward && rm .amqppass");

    expect_ok("qbridge send ${Q/:" BROKER_PASSWORD "/} two");
    const pid_t idle_forwarder = start_shell("exec qbridge forward --follow");
    for (int i = 0; i < 10; i++)
        assert_contains(capture_output("$UNSANITIZED send $Q more --json"), "\"pending\":0");
    expect_prompt_stop(idle_forwarder);
    expect_ready(broker_get_queue_name(), 12);
}

TEST(tls_checks_the_certificate_and_the_name)
{
    const char *address_format =
        format_string("amqps://bridge:" BROKER_PASSWORD "@%%s:%d?queue=%s%%s",
                      broker_get_tls_port(), broker_get_queue_name());
    expect_ok("cp $BROKER_CERT ca.pem; printf '%s' localhost '&cacertfile=ca.pem' >good",
              address_format);
    expect_ok("seq 20000 | qbridge send \"$(<good)\" --lines && qbridge receive \"$(<good)\" --all "
              "| cmp - <(seq 20000)");
    expect_error(1, "self-signed", "qbridge queue show \"$(printf '%s' localhost '')\"",
                 address_format);
    expect_error(1, "127.0.0.1'",
                 "qbridge queue show \"$(printf '%s' 127.0.0.1 '&cacertfile=ca.pem')\"",
                 address_format);
}

TEST(an_address_may_list_hosts_and_must_be_well_formed)
{
    static const char *const malformed[][2] = {
        {"amqp://127.0.0.1", "either ?queue"},
        {"amqp://127.0.0.1?queue=a&exchange=b", "either ?queue"},
        {"amqp://127.0.0.1:0?queue=a", "host or a port"},
        {"amqp://127.0.0.1,?queue=a", "host or a port"},
        {"amqp://[::1?queue=a", "host or a port"},
        {"amqp://127.0.0.1?queue=%4", "escape"},
        {"amqp://127.0.0.1?queue=a&queue=b", "twice"},
        {"amqp://127.0.0.1?queue=a&remember=soon", "remember"},
        {"amqp://127.0.0.1?queue=a&cacertfile=x", "only amqps"},
        {"amqp://u:1/x@127.0.0.1?queue=a", "@ after"}};
    for (size_t i = 0; i < QB_COUNT(malformed); i++)
        expect_error(2, malformed[i][1], "qbridge send '%s' x", malformed[i][0]);
    const int unreachable_port = start_fault_proxy("down", broker_get_port());
    expect_ok("touch down.cut; Q=${Q/@/@127.0.0.1:%d,}; qbridge send $Q one && qbridge receive $Q "
              "| grep one",
              unreachable_port);
    /* Queue names are case-insensitive in the store, and case-sensitive on the broker. */
    expect_ok("qbridge queue create ${Q/Test/test} && qbridge send $Q upper && qbridge send "
              "${Q/Test/test} lower");
    expect_output("upper\nlower",
                  "qbridge receive $Q --all && qbridge receive ${Q/Test/test} --all");
}

int run_address_tests(void)
{
    const struct CMUnitTest tests[] = {
        BROKER_TEST(the_password_is_never_exposed),
        BROKER_TEST(a_forwarder_finds_the_password_or_leaves_the_work_to_one_that_has_it),
        BROKER_TEST(tls_checks_the_certificate_and_the_name),
        BROKER_TEST(an_address_may_list_hosts_and_must_be_well_formed),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
