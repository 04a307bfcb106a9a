/* Input over a documented limit is rejected in bounded memory and time, and nothing is lost. */
#include "harness/peers.h"

TEST(endless_or_oversized_input_is_refused)
{
    expect_error(1, "bytes, over the limit of 16777216", "qbridge-limited send q </dev/zero");
    expect_error(
        1, "line 2: the message is too large",
        "{ echo fine; tr '\\0' x </dev/zero; } 2>/dev/null | qbridge-limited send q --lines");
    expect_error(1, "the subject has 1025 bytes, over the limit of 1024",
                 "qbridge-limited send q x --subject %01025d", 0);
    expect_error(1, "bytes, over the limit of 65536",
                 "qbridge-limited send q x --header a=%040000d --header b=%040000d", 0, 0);
    expect_error(2, "up to 124", "qbridge-limited queue create q%0124d", 0);
    expect_error(2, "exceeds the limit of 1 MiB",
                 "qbridge-limited serve --check --config /dev/zero");
    expect_error(2, "long.ini:2: the line exceeds",
                 "printf '[serve]\\n%%020000d' 0 >long.ini; qbridge-limited serve --check --config "
                 "long.ini");
    expect_error(
        2, "the limit is 256 jobs",
        "seq -f '[move m%%g]' 257 >many.ini; qbridge-limited serve --check --config many.ini");
    expect_error(1, "is UTF-16 or binary",
                 "qbridge-limited peer add x http://127.0.0.1:1 --token-file /dev/zero");
    assert_int_equal(get_queue_depth("q"), 0);
}

TEST(a_document_that_is_too_deep_or_too_wide_is_dead_lettered)
{
    static const char *const cases[][2] = {
        {"printf '{\"note\":'; head -c 8000000 /dev/zero | tr '\\0' '['", "4096"},
        {"printf '<r><note>'; yes '<a>' | head -n 2000000", "4096"},
        {"printf '{'; seq -f '\"k%g\":1,' 900000; printf '\"id\":1}'", "4096"},
        {"printf '<r>'; seq -f '<k%g/>' 900000; printf '</r>'", "4096"},
        {"printf '<!DOCTYPE r [<!ENTITY a \"aaaa\"><!ENTITY b "
         "\"&a;&a;&a;\">]><r><note>&b;</note></r>'",
         "DTD"},
    };
    use_new_database(SQLITE, ODBC);
    run_sql("CREATE TABLE t (id integer, note text)");
    for (size_t i = 0; i < QB_COUNT(cases); i++) {
        expect_ok("$UNSANITIZED send q '{\"id\":1}' && { %s; true; } | $UNSANITIZED send q",
                  cases[i][0]);
        expect_exit(0, "qbridge-limited peek q --match note=x");
        expect_error(5, cases[i][1], "qbridge-limited take --from q --db $DB --table t");
    }
    expect_sql("5", "SELECT count(*) FROM t");
    assert_int_equal(get_queue_depth("dead-xact"), 5);
}

TEST(the_server_rejects_oversized_requests_in_bounded_memory)
{
    const pid_t server = start_peer_server_with("$UNSANITIZED", "");
    expect_output("431", "printf 'X-Long: %%0200000d' 0 >header; " CURL
                         "-H @header -o reply -w '%%{http_code}' $API/queues || true");
    expect_output("too-large", "head -c 200M /dev/zero | " CURL
                               "-T - -X POST $API/queues/q/messages | jq -r .code || true");
    expect_output("the body has more than 1000000 messages",
                  "seq 1000001 | " CURL
                  "--data-binary @- $API/queues/q/messages?lines | jq -r .error");
    expect_output(
        "too-large",
        "seq 900000 | " CURL
        "--data-binary @- \"$API/queues/q/messages?lines&header=a=%060000d\" | jq -r .code",
        0);
    expect_ok("awk '/VmHWM/ { exit $2 > 131072 }' /proc/%d/status", server);
    assert_int_equal(get_peer_queue_depth("q"), 0);
    stop_peer_server();
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(endless_or_oversized_input_is_refused, setup_offline_peer),
        cmocka_unit_test_setup(a_document_that_is_too_deep_or_too_wide_is_dead_lettered,
                               setup_offline_peer),
        cmocka_unit_test_setup(the_server_rejects_oversized_requests_in_bounded_memory,
                               setup_offline_peer),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
