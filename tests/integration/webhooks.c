/* process --post, against tests/scripts/webhook-receiver, which explains the scripts in the bodies.
 */
#include <signal.h>

#include "harness/api.h"
#include "harness/peers.h"

#define POST "qbridge process q --post \"$URL\" "
#define SECRET "AAECAwQFBgcICQoLDA0ODxAREhMUFRYXGBkaGxwdHh8="
#define OLD_SECRET "ICEiIyQlJicoKSorLC0uLzAxMjM0NTY3"

static pid_t receiver_pid;

/* Sets $URL, which has the token "hunter2" in its login, path and query. */
static void start_receiver_with(const char *scheme, const char *options)
{
    receiver_pid = start_shell("exec webhook-receiver %s", options);
    wait_until("test -s port");
    setenv("URL",
           format_string("%s://user:hunter2@127.0.0.1:%s/hunter2?key=hunter2", scheme,
                         read_text_file("port")),
           1);
}

static void start_receiver(void)
{
    start_receiver_with("http", "");
}

static int stop_receiver([[maybe_unused]] void **state)
{
    if (receiver_pid != 0) {
        kill(receiver_pid, SIGKILL);
        wait_for_exit(receiver_pid);
    }
    receiver_pid = 0;
    return 0;
}

/* Applies a jq filter to the array of all requests. */
static const char *query_requests(const char *filter)
{
    return capture_output("jq -scr '%s' requests", filter);
}

static void expect_no_attempts(const char *depth)
{
    expect_output(format_string("%s 0", depth),
                  "{ qbridge peek q --json; qbridge peek q --json --delayed; } |"
                  " jq -sr 'unique_by(.id) | \"\\(length) \\(map(.attempts) | add)\"'");
    assert_int_equal(get_queue_depth("dead-xact"), 0);
}

static void expect_clean_stop(pid_t pid)
{
    kill(pid, SIGTERM);
    assert_int_equal(wait_for_exit(pid), 0);
}

TEST(the_standard_webhooks_library_verifies_signatures)
{
    static const char *const secret_files[] = {"whsec_" SECRET,
                                               "\\357\\273\\277whsec_" SECRET "\\r\\n",
                                               "AAECAwQFBgcICQoLDA0ODxAREhMUFRYXGBkaGxwdHh8\\n",
                                               "whsec_" OLD_SECRET "\\nwhsec_" SECRET "\\n"};
    start_receiver();
    for (size_t i = 0; i < QB_COUNT(secret_files); i++)
        expect_ok("printf '%s' >secret; qbridge send q '{\"name\": \"Zoë\"}' && " POST
                  "--secret-file secret",
                  secret_files[i]);
    expect_output("4", "verify-webhooks whsec_" SECRET " <requests");
    expect_output("1", "tail -1 requests | verify-webhooks " OLD_SECRET);
    expect_error(1, "WebhookVerificationError", "head -1 requests | verify-webhooks " OLD_SECRET);
}

TEST(invalid_options_are_refused_without_quoting_secrets)
{
    static const struct {
        const char *setup, *arguments, *expected;
    } cases[] = {
        {"true", POST "-- true", "but not both"},
        {"true", "qbridge process q --secret-file secret -- true", "--secret-file needs --post"},
        {"true", "qbridge process q --post file://$PWD/hunter2", "expected an http or https URL"},
        {"true", "qbridge process q --post \"${URL#http://}\"", "expected an http or https URL"},
        {"true", "qbridge process q --post \"$URL x\"", "expected an http or https URL"},
        {"true", POST "--ca-file port", "needs an https URL"},
        {"true", POST "--secret-file whsec_hunter2", "cannot read the secret file: No such file"},
        {"echo >secret", POST "--secret-file secret", "the file is empty"},
        {"echo 'hunter2!' >secret", POST "--secret-file secret", "the secret is not base64"},
        {"echo hunter2A >secret", POST "--secret-file secret", "has 6 bytes, expected at least 16"},
        {"true", "qbridge process q $URL/hunter2", "needs process --post"},
        {"printf '%s\\n' " OLD_SECRET " " OLD_SECRET " >secret", POST "--secret-file secret",
         "several lines"},
        {"echo whsk_hunter2 >secret", POST "--secret-file secret", "Ed25519"},
        {"echo " SECRET " | iconv -t UTF-16 >secret", POST "--secret-file secret", "UTF-16"},
        {"printf 'whsec_%.0s" SECRET "' {1..5} >secret", POST "--secret-file secret",
         "more than 4"}};
    start_receiver();
    for (size_t i = 0; i < QB_COUNT(cases); i++) {
        expect_error(2, cases[i].expected, "%s; %s", cases[i].setup, cases[i].arguments);
        assert_null(strstr(get_last_stderr(), "hunter2"));
    }
}

TEST(message_text_cannot_add_a_header)
{
    start_receiver();
    expect_ok("text=$'a\\r\\nInjected: 100%% \\xc3\\xa9'; qbridge send q '' --subject \"$text\""
              " --group \"$text\" --correlation-id \"$text\" --content-type \"$text\""
              " --header \"$text=$text\" --header webhook-id=forged --header empty= &&"
              " qbridge send q '[1]' && qbridge send q x --content-type 'text/csv; header=absent'");
    const char *id = capture_output("qbridge peek q --json --limit 1 | jq -r .id");
    expect_ok(POST);
    assert_string_equal(
        query_requests(".[0].headers | keys | join(\" \")"),
        "accept authorization content-length content-type host idempotency-key "
        "qbridge-correlation-id qbridge-group qbridge-header-a%0d%0ainjected%3a%20100%25%20%c3%a9 "
        "qbridge-header-empty qbridge-header-webhook-id qbridge-subject user-agent webhook-id "
        "webhook-timestamp");
    assert_string_equal(
        query_requests(".[0].headers | [.\"webhook-id\", .\"idempotency-key\", .authorization, "
                       ".\"qbridge-group\"] | join(\" \")"),
        format_string("%s %s Basic dXNlcjpodW50ZXIy a%%0D%%0AInjected:%%20100%%25%%20%%C3%%A9", id,
                      id));
    assert_string_equal(query_requests("map(.headers.\"content-type\") | join(\",\")"),
                        "application/octet-stream,application/json,text/csv; header=absent");
}

TEST(workers_send_concurrently_on_open_connections)
{
    start_receiver();
    expect_ok("seq -f 'sleep=0.1 %%g' 12 | qbridge send q --lines && " POST "--workers 4");
    assert_string_equal(
        query_requests(
            "[length, (map(.active_count) | max), (map(.client_port) | unique | length)]"),
        "[12,4,4]");
    assert_int_equal(get_queue_depth("q"), 0);
}

TEST(groups_stay_in_order_when_requests_fail)
{
    start_receiver_with("http", "--failure-rate 0.1");
    expect_ok("for group in a b c d e f; do"
              " seq -f n%%g 100 | qbridge send q --lines --group $group; done");
    expect_ok(POST "--workers 4 --backoff 1ms --max-attempts 20");
    assert_string_equal(query_requests("length > 630"), "true");
    assert_string_equal(query_requests("map(select(.action == \"200\")) |"
                                       " group_by(.headers.\"qbridge-group\") |"
                                       " map(map(.body[1:] | tonumber) == [range(1; 101)])"),
                        "[true,true,true,true,true,true]");
    assert_int_equal(get_queue_depth("q") + get_queue_depth("dead-xact"), 0);
}

TEST(poison_messages_block_only_their_groups)
{
    start_receiver();
    expect_ok("printf '%%s\\n' 500 blocked | qbridge send q --lines --group a &&"
              " printf '%%s\\n' 422 released | qbridge send q --lines --group b &&"
              " printf '%%s\\n' 403 204 | qbridge send q --lines");
    expect_exit(5, POST "--backoff 100ms --max-attempts 3");
    assert_string_equal(query_requests("group_by(.body) | map({(.[0].body): length}) | add"),
                        "{\"204\":1,\"403\":3,\"422\":4,\"500\":3,\"released\":1}");
    expect_output(format_string("422 3 the webhook at 127.0.0.1:%s returned status 422",
                                read_text_file("port")),
                  "qbridge peek dead-xact --json |"
                  " jq -r '\"\\(.body) \\(.attempts) \\(.headers.\"dead-reason\")\"'");
    assert_int_equal(get_queue_depth("q"), 3);
}

TEST(a_webhook_that_refuses_everything_dead_letters_nothing)
{
    static const char *const statuses[] = {"400", "500", "429"};
    start_receiver();
    expect_ok("seq -f n%%g 200 | qbridge send q --lines");
    for (size_t i = 0; i < QB_COUNT(statuses); i++) {
        expect_error(1, format_string("returned status %s", statuses[i]),
                     "echo %s >override; " POST "--backoff 10ms --max-attempts 2", statuses[i]);
        assert_null(strstr(get_last_stderr(), "hunter2"));
    }
    assert_string_equal(query_requests("length < 150"), "true");
    expect_ok("rm override; " POST "--wait 200ms");
    assert_string_equal(query_requests("map(select(.action == \"200\")) | length"), "200");
    assert_int_equal(get_queue_depth("dead-xact"), 0);
}

TEST(a_wrong_url_stops_the_job_and_no_redirect_is_followed)
{
    static const char *const statuses[] = {"307", "401", "404", "410"};
    start_receiver();
    expect_ok("qbridge send q a");
    for (size_t i = 0; i < QB_COUNT(statuses); i++) {
        expect_error(1, "the processor has stopped",
                     "echo %s >override; " POST "--follow --backoff 1ms --max-attempts 1",
                     statuses[i]);
        assert_contains(get_last_stderr(), format_string("returned status %s", statuses[i]));
        assert_null(strstr(get_last_stderr(), "hunter2"));
    }
    assert_string_equal(query_requests("[length, (map(.path) | unique)]"),
                        "[7,[\"/hunter2?key=hunter2\"]]");
    expect_no_attempts("1");
}

TEST(an_outage_is_retried_and_keeps_the_order)
{
    expect_ok("touch down; printf '%%s\\n' a b c | qbridge send q --lines");
    start_receiver();
    expect_error(1, "Connection refused", POST "--backoff 1ms");
    expect_no_attempts("3");
    const pid_t job = start_shell("exec " POST "--follow --backoff 5ms --max-attempts 1 2>log");
    wait_until("grep 'Connection refused' log");
    expect_exit(1, "grep hunter2 log /proc/%d/cmdline", (int)job);
    expect_ok("rm down");
    wait_until("test $(wc -l <requests) = 3");
    expect_clean_stop(job);
    assert_string_equal(query_requests("map(.body) | add"), "abc");
    assert_int_equal(get_queue_depth("q") + get_queue_depth("dead-xact"), 0);
}

TEST(a_request_without_a_response_does_not_commit)
{
    start_receiver();
    expect_exit(5, "printf '%%s\\n' 200 close | qbridge send q --lines && " POST "--backoff 1ms");
    assert_string_equal(query_requests(".[0].client_port == .[1].client_port"), "true");
    expect_no_attempts("1");
}

TEST(retry_after_delays_every_request)
{
    start_receiver();
    expect_ok(
        "printf '%%s\\n' 429+1,200 503@2,200 500+soon,500@-9,200 | qbridge send q --lines && " POST
        "--backoff 20ms");
    assert_string_equal(
        query_requests("[.[1].time - .[0].time >= 1, .[2].time - .[1].time >= 1, length]"),
        "[true,true,7]");
    expect_error(1, "returned status 429", "qbridge send q 429+99999999999999999999 && " POST);
    expect_output("1", "qbridge peek q --delayed | wc -l");
}

TEST(responses_are_bounded_in_size_and_time)
{
    start_receiver();
    expect_ok("qbridge send q endless && " POST "--timeout 0");
    expect_error(0, "timed out after 500 ms",
                 "qbridge send q trickle,200 && " POST "--timeout 500ms --backoff 1ms");
    assert_int_equal(get_queue_depth("q"), 0);
}

TEST(a_signal_lets_requests_finish_or_cancels_them)
{
    start_receiver();
    expect_ok("printf '%%s\\n' sleep=0.3 sleep=600 | qbridge send q --lines");
    const pid_t job = start_shell("exec " POST "--workers 2 --grace 1s --timeout 0");
    wait_until("test $(wc -l <requests) = 2");
    expect_clean_stop(job);
    expect_output("sleep=600", "qbridge peek q");
    expect_no_attempts("1");
}

TEST(crashes_during_a_request_dead_letter_nothing)
{
    start_receiver();
    expect_ok("qbridge send q sleep=600,sleep=600,200");
    for (int count = 1; count <= 2; count++) {
        const pid_t job = start_shell("exec " POST "--max-attempts 1");
        wait_until("test $(wc -l <requests) = %d", count);
        kill(job, SIGKILL);
        assert_int_equal(wait_for_exit(job), KILLED);
    }
    expect_ok(POST "--max-attempts 1");
    assert_int_equal(get_queue_depth("q") + get_queue_depth("dead-xact"), 0);
}

TEST(tls_verifies_the_certificate_and_the_host)
{
    expect_ok("openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 -subj "
              "/CN=receiver -addext subjectAltName=IP:127.0.0.1 -keyout key.pem -out ca.pem &&"
              " cat key.pem ca.pem >server.pem && qbridge send q a");
    start_receiver_with("https", "--certificate server.pem");
    expect_error(1, "self-signed certificate", POST "--follow");
    expect_error(1, "host name 'localhost'",
                 "qbridge process q --follow --ca-file ca.pem --post ${URL/127.0.0.1/localhost}");
    expect_error(2, "cannot read the CA file", POST "--ca-file missing.pem");
    expect_no_attempts("1");
    expect_ok(POST "--ca-file ca.pem");
    assert_string_equal(query_requests("map(.body)"), "[\"a\"]");
}

TEST(a_supervised_job_posts)
{
    start_receiver();
    expect_ok(
        "echo " SECRET " >secret; qbridge send q a;"
        " printf '[process notify]\\nqueue = q\\npost = %%s\\nsecret-file = secret\\n' \"$URL\""
        " >jobs.ini; { cat jobs.ini; echo 'run = true'; } >both.ini");
    expect_error(2, "but not both", "qbridge serve --check --config both.ini");
    const pid_t server =
        start_shell("exec qbridge serve --listen 127.0.0.1:0 --config jobs.ini 2>log");
    wait_until("grep webhook-signature requests");
    expect_clean_stop(server);
    expect_exit(1, "grep hunter2 log");
    assert_int_equal(get_queue_depth("q"), 0);
}

TEST(a_queue_on_a_peer_survives_pauses)
{
    start_receiver();
    expect_ok("printf '%%s\\n' a 429,500,200 b | " ON_PEER "send q --lines --group g &&"
              " seq 20 | " ON_PEER "send q --lines");
    expect_ok("qbridge process east/q --post \"$URL\" --workers 2 --backoff 5ms");
    assert_string_equal(
        query_requests("[length, map(select(.headers.\"qbridge-group\") | .action)]"),
        "[25,[\"200\",\"429\",\"500\",\"200\",\"200\"]]");
    assert_int_equal(get_peer_queue_depth("q"), 0);
    stop_peer_server();
}

TEST(the_api_posts)
{
    qbr_processor *processor = nullptr;
    start_receiver();
    reopen_node();
    qbr_webhook_options webhook = QBR_WEBHOOK_OPTIONS_INIT;
    const qbr_processor_options options = {
        .size = sizeof options, .queue = "q", .workers = 3, .backoff_ms = 1, .webhook = &webhook};
    expect_status(QBR_USAGE, qbr_processor_new(&processor, node, &options, &error));
    webhook.url = getenv("URL");
    send_numbers(99);
    expect_ok("qbridge send q 502,200");
    assert_ok(qbr_processor_new(&processor, node, &options, &error));
    assert_ok(qbr_processor_run(processor, &error));
    assert_int_equal(qbr_processor_count(processor, QBR_COUNT_COMMITTED), 100);
    assert_int_equal(qbr_processor_count(processor, QBR_COUNT_RETRIED), 1);
    assert_int_equal(qbr_processor_count(processor, QBR_COUNT_POSTPONED), 0);
    qbr_processor_free(processor);
    close_node(nullptr);
}

TEST(an_invalid_first_message_releases_its_group_but_restarts_cost_no_more)
{
    start_receiver();
    expect_ok("printf '%%s\\n' 422 a | qbridge send q --lines --group g");
    expect_exit(5, POST "--backoff 1ms --max-attempts 2");
    assert_int_equal(get_queue_depth("q"), 0);
    expect_ok("echo 400 >override; seq -f n%%g 3 | qbridge send q --lines --group g");
    for (int i = 0; i < 3; i++)
        expect_exit(5, POST "--backoff 1ms --max-attempts 2 --wait 20ms");
    expect_output("422\nn1", "qbridge peek dead-xact");
}

TEST(a_second_response_does_not_commit_the_next_message)
{
    start_receiver();
    expect_exit(5, "printf '%%s\\n' twice=0.005 500 | qbridge send q --lines && " POST
                   "--backoff 1ms");
    expect_no_attempts("1");
}

TEST(large_requests_and_chunked_responses_share_a_connection)
{
    start_receiver();
    expect_ok("printf 'chunked %%0999999d\\n' 1 2 | qbridge send q --lines && " POST);
    assert_string_equal(query_requests("[map(.body | length), .[0].client_port == .[1].client_port,"
                                       " (.[0].headers.host | test(\"^127.0.0.1:[0-9]+$\"))]"),
                        "[[1000007,1000007],true,true]");
}

#define WEBHOOK_TEST(name) cmocka_unit_test_setup_teardown(name, setup_node, stop_receiver)

int main(void)
{
    const struct CMUnitTest tests[] = {
        WEBHOOK_TEST(the_standard_webhooks_library_verifies_signatures),
        WEBHOOK_TEST(invalid_options_are_refused_without_quoting_secrets),
        WEBHOOK_TEST(message_text_cannot_add_a_header),
        WEBHOOK_TEST(workers_send_concurrently_on_open_connections),
        WEBHOOK_TEST(groups_stay_in_order_when_requests_fail),
        WEBHOOK_TEST(poison_messages_block_only_their_groups),
        WEBHOOK_TEST(a_webhook_that_refuses_everything_dead_letters_nothing),
        WEBHOOK_TEST(a_wrong_url_stops_the_job_and_no_redirect_is_followed),
        WEBHOOK_TEST(an_outage_is_retried_and_keeps_the_order),
        WEBHOOK_TEST(a_request_without_a_response_does_not_commit),
        WEBHOOK_TEST(retry_after_delays_every_request),
        WEBHOOK_TEST(responses_are_bounded_in_size_and_time),
        WEBHOOK_TEST(a_signal_lets_requests_finish_or_cancels_them),
        WEBHOOK_TEST(crashes_during_a_request_dead_letter_nothing),
        WEBHOOK_TEST(tls_verifies_the_certificate_and_the_host),
        WEBHOOK_TEST(a_supervised_job_posts),
        cmocka_unit_test_setup_teardown(a_queue_on_a_peer_survives_pauses, setup_online_peer,
                                        stop_receiver),
        WEBHOOK_TEST(the_api_posts),
        WEBHOOK_TEST(an_invalid_first_message_releases_its_group_but_restarts_cost_no_more),
        WEBHOOK_TEST(a_second_response_does_not_commit_the_next_message),
        WEBHOOK_TEST(large_requests_and_chunked_responses_share_a_connection),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
