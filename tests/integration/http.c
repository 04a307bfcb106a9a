/* The HTTP API, with curl as the client. */
#include "base/wait.h"
#include "harness/peers.h"

#include <arpa/inet.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

#define POST CURL "-X POST "

static void expect_http_error(int status, const char *expected_text, const char *arguments)
{
    expect_output(format_string("%d", status), CURL "-o reply -w '%%{http_code}' %s", arguments);
    assert_contains(capture_output("jq -r .error reply"), expected_text);
}

/* Validates @p file against the response schema for @p path, @p method and @p status in
 * schemas/openapi.json. */
static void expect_matches_schema(const char *file, const char *path, const char *method,
                                  const char *status)
{
    expect_ok("jq '.paths[\"/v1%s\"].%s.responses[\"%s\"].content[\"application/json\"].schema + "
              "{components}' "
              "\"$SOURCE/schemas/openapi.json\" >schema && jq -e '.type // .[\"$ref\"]' schema && "
              "/usr/bin/jsonschema -i %s schema",
              path, method, status, file);
}

TEST(a_message_is_sent_peeked_received_and_committed)
{
    expect_ok(CURL "-f \"$API/queues/q/messages?subject=toys.tin&priority=5&ttl=1h&header=a%%3Db\" "
                   "-H 'Content-Type: application/json' -d '{\"n\":1}' >sent");
    expect_ok("printf '\\xef\\xbb\\xbftwo\\r\\n\\r\\n\\xff' | " CURL
              "-f \"$API/queues/Q/messages?lines\" --data-binary @-");
    expect_output("3", CURL "$API/queues/q | jq .depth");
    expect_output("[\"toys.tin\",\"application/json\",5,\"b\"]",
                  CURL "\"$API/queues/q/messages?match=n%%3D1\" | jq -c '.messages[] | [.subject, "
                       ".content_type, .priority, .headers.a]'");
    expect_output("{\"n\":1}\ntwo\n/w==", POST "\"$API/queues/q/receive?limit=9\" | tee received | "
                                               "jq -r '.messages[] | .body // .body_base64'");
    expect_output("{\"messages\":[]}", POST "$API/queues/q/receive");
    assert_int_equal(get_peer_queue_depth("q"), 3);
    expect_output("{\"messages\":1}",
                  POST "$API/receipts/$(jq -r .messages[1].receipt received)/commit");
    expect_http_error(410, "already settled",
                      "-X POST $API/receipts/$(jq -r .messages[1].receipt received)/reject");
    expect_output("{\"messages\":2}", POST "$API/receipts/$(jq -r .receipt received)/commit");
    assert_int_equal(get_peer_queue_depth("q") + get_peer_queue_depth("dead-xact"), 0);

    expect_ok(CURL "$API/queues >queues && " CURL
                   "$API/openapi.json | diff - \"$SOURCE/schemas/openapi.json\"");
    expect_matches_schema("sent", "/queues/{queue}/messages", "post", "201");
    expect_matches_schema("received", "/queues/{queue}/receive", "post", "200");
    expect_matches_schema("queues", "/queues", "get", "200");
    stop_peer_server();
}

TEST(each_outcome_has_its_documented_effect)
{
    const char *const settle =
        POST "\"$API/receipts/$(" POST
             "\"$API/queues/q/receive?wait=20s&max-attempts=3\" | jq -r .receipt)/";
    expect_ok(RELEASE_ON_PEER "send q x && %sretry?delay=0\" && %sfail?delay=10ms\"", settle,
              settle);
    expect_output(
        "1", POST
        "\"$API/queues/q/receive?wait=20s&lease=100ms\" | tee lapsed | jq .messages[0].attempts");
    expect_ok("%sfail?reason=no+luck\"", settle);
    expect_http_error(410, "lease has ended",
                      "-X POST $API/receipts/$(jq -r .receipt lapsed)/commit");
    expect_ok(RELEASE_ON_PEER "send q y && %sreject\"", settle);
    expect_output("[3,\"no luck\"]\n[1,\"the receiver rejected the message\"]", RELEASE_ON_PEER
                  "peek dead-xact --json | jq -c '[.attempts, .headers[\"dead-reason\"]]'");

    /* A lease ends with its server, whether the server is stopped or killed. */
    expect_ok(RELEASE_ON_PEER "send q z && %srenew\"", settle);
    stop_peer_server();
    const pid_t server = start_peer_server();
    expect_output("z", POST "$API/queues/q/receive | jq -r .messages[].body");
    kill(server, SIGKILL);
    wait_for_exit(server);
    start_peer_server();
    expect_output("z", POST "$API/queues/q/receive | jq -r .messages[].body");
    stop_peer_server();
}

TEST(a_send_with_an_idempotency_key_is_deduplicated_across_a_restart)
{
    const char *const send = CURL "$API/queues/q/messages -H 'Idempotency-Key: order 7' -d";
    const pid_t server = start_peer_server();
    expect_output("1", "seq 8 | xargs -P 8 -I {} %s x | jq -r .id | sort -u | tee id | wc -l",
                  send);
    kill(server, SIGKILL);
    wait_for_exit(server);
    start_peer_server();
    const char *first = capture_output("cat id");
    expect_output(format_string("%s true", first), "%s x | jq -j '.id, \" \", .repeated'", send);
    expect_http_error(422, "another message",
                      "$API/queues/q/messages -H 'Idempotency-Key: order 7' -d y");
    assert_int_equal(get_peer_queue_depth("q"), 1);
    stop_peer_server();
}

TEST(long_polls_share_new_messages_and_block_no_other_request)
{
    const pid_t polls =
        start_shell(POST "-Z --parallel-immediate --parallel-max 60 --no-progress-meter "
                         "\"$API/queues/q/receive?wait=1m&max-attempts=[1-60]\" >polled");
    expect_exit(28, POST
                "-m 0.3 \"$API/queues/q/receive?wait=1m\""); /* Disconnects, and leases nothing. */
    expect_ok("seq 60 | " CURL "-f \"$API/queues/q/messages?lines=true\" --data-binary @-");
    assert_int_equal(wait_for_exit(polls), 0);
    expect_ok("diff <(seq 60) <(jq -r .messages[].body polled | sort -n)");

    const pid_t revoked = start_shell(
        "curl -s --noproxy '*' -X POST -H \"Authorization: Bearer $(" RELEASE_ON_PEER
        "token create brief --allow receive)\" \"$API/queues/q/receive?wait=1m\" >revoked");
    wait_until(RELEASE_ON_PEER "token list | grep brief && sleep 0.3");
    expect_ok(RELEASE_ON_PEER "token revoke brief && " RELEASE_ON_PEER "send q secret");
    assert_int_equal(wait_for_exit(revoked), 0);
    expect_output("unauthorized\nsecret", "jq -r .code revoked && " RELEASE_ON_PEER "receive q");

    const pid_t last = start_shell(POST "\"$API/queues/q/receive?wait=5m\" >last");
    expect_exit(28, POST "-m 0.3 \"$API/queues/q/receive?wait=1m\"");
    stop_peer_server();
    assert_int_equal(wait_for_exit(last), 0);
    expect_output("{\"messages\":[]}", "cat last");
}

TEST(bad_requests_get_precise_errors)
{
    static const struct {
        int status;
        const char *expected_text, *arguments;
    } cases[] = {
        {404, "unknown route /v1/queue", "$API/queue"},
        {404, "does not exist", "$API/queues/absent/messages -d x"},
        {405, "needs POST", "$API/queues/q/receive"},
        {400, "no parameter \"wiat\"", "-X POST $API/queues/q/receive?wiat=1s"},
        {400, "specified twice", "\"$API/queues/q/messages?limit=1&limit=2\""},
        {400, "from 0 to 7", "$API/queues/q/messages?priority=8 -d x"},
        {400, "at most 300s", "-X POST $API/queues/q/receive?wait=1h"},
        {400, "not UTF-8", "$API/queues/q/messages?subject=%ff -d x"},
        {400, "takes no body", "$API/queues/q/receive -d wait=1s"},
        {400, "malformed receipt", "-X POST $API/receipts/7/commit"},
        {400, "ordinary queue", "$API/queues/outgoing:x"},
        {400, "ordinary queue", "$API/queues/tokyo%5Cq/messages -d x"},
        {409, "only dead letters", "$API/queues/dead-xact/messages -d x"},
        {413, "limit is 8 bytes", "$API/queues/small/messages -d 123456789"},
        {413, "limit is 8 bytes",
         "$API/queues/small/messages -d 123456789 -H 'Transfer-Encoding: chunked'"},
        {413, "line 2", "$API/queues/small/messages?lines --data-binary $'1\\n123456789'"},
        {413, "too large", "$API/queues/q/messages -d x -H 'Content-Length: 99999999999'"},
        {507, "is full", "$API/queues/small/messages?lines --data-binary $'12345678\\n12345678'"},
        {400, "well-formed", "$API/peer/open -d nonsense"},
        {400, "well-formed", "$API/peer/put -d nonsense"},
    };
    expect_ok(RELEASE_ON_PEER "queue create small --max-message-bytes 8 --max-bytes 10");
    for (size_t i = 0; i < QB_COUNT(cases); i++)
        expect_http_error(cases[i].status, cases[i].expected_text, cases[i].arguments);
    expect_output("unauthorized", "curl -s --noproxy '*' $API/queues | jq -r .code");
    expect_output("401", "curl -s --noproxy '*' -o reply -w '%%{http_code}' -H 'Authorization: "
                         "Bearer qbt_wrong' $API/queues/q/messages -d x");
    expect_exit(1, "grep qbt_ reply east.log");
    assert_int_equal(get_peer_queue_depth("q") + get_peer_queue_depth("small"), 0);
    stop_peer_server();
}

static int connect_to_peer(void)
{
    const struct sockaddr_in address = {.sin_family = AF_INET,
                                        .sin_port = htons((uint16_t)get_peer_port()),
                                        .sin_addr = {htonl(INADDR_LOOPBACK)}};
    const int socket_fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    assert_int_equal(connect(socket_fd, (const struct sockaddr *)&address, sizeof address), 0);
    return socket_fd;
}

TEST(slow_clients_are_disconnected)
{
    start_peer_server_with("qbridge", "--max-connections 2");
    const char *request_prefixes[] = {
        "GET /v1/queues HTTP/1.1\r\nX-Slow: ",
        format_string("POST /v1/queues/q/messages HTTP/1.1\r\nHost: x\r\nAuthorization: "
                      "Bearer %s\r\nContent-Length: 9999\r\n\r\n",
                      capture_output("cat east.token"))};
    const int slow_sockets[] = {connect_to_peer(), connect_to_peer()};
    for (size_t i = 0; i < QB_COUNT(slow_sockets); i++)
        assert_true(send(slow_sockets[i], request_prefixes[i], strlen(request_prefixes[i]), 0) > 0);
    assert_int_not_equal(run_shell(CURL "$API/queues"), 0);
    for (size_t i = 0; i < QB_COUNT(slow_sockets); i++) {
        int bytes_sent = 0;
        while (send(slow_sockets[i], "x", 1, MSG_NOSIGNAL) == 1 &&
               poll(&(struct pollfd){.fd = slow_sockets[i], .events = POLLRDHUP}, 1, 200) == 0)
            assert_in_range(++bytes_sent, 1, 200);
        close(slow_sockets[i]);
    }
    wait_until(CURL "-f $API/queues");
    assert_int_equal(get_peer_queue_depth("q"), 0);
    stop_peer_server();
}

static void make_certificate(const char *name, const char *host)
{
    expect_ok("openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 -subj "
              "/CN=%s -addext subjectAltName=%s -keyout %s.key -out %s.crt",
              name, host, name, name);
}

TEST(tls_is_verified_and_certificates_are_reloaded)
{
    make_certificate("good", "IP:127.0.0.1");
    make_certificate("other", "DNS:other.invalid");
    expect_error(2, "needs TLS", ON_PEER "serve --listen 0.0.0.0:0 --check");
    expect_error(1, "cannot use the TLS certificate and key",
                 ON_PEER "serve --listen 127.0.0.1:0 --tls-cert good.crt --tls-key other.key");
    expect_ok("cp good.crt live.crt && cp good.key live.key");
    const pid_t server =
        start_peer_server_with("qbridge", "--tls-cert live.crt --tls-key live.key");
    setenv("ROOT", format_string("https://127.0.0.1:%d", get_peer_port()), 1);
    expect_ok(CURL "-f --cacert good.crt $ROOT/v1/queues/q/messages -d one");
    assert_int_not_equal(run_shell(CURL "$API/queues"), 0);
    expect_error(0, "certificate",
                 "qbridge peer add east $ROOT --token-file east.token && qbridge send east/q two");
    expect_output("one\ntwo", "qbridge peer add east $ROOT --token-file east.token --ca-file "
                              "good.crt && qbridge forward >&2 && qbridge receive east/q --all");

    expect_ok("cp other.crt live.crt && kill -HUP %d", server);
    wait_until("grep 'previous configuration remains active' east.log");
    expect_ok("qbridge queue show east/q && cp other.key live.key && kill -HUP %d", server);
    wait_until("grep reloaded east.log");
    expect_error(1, "certificate", "qbridge queue show east/q");
    expect_error(
        1, "no alternative certificate subject name",
        "qbridge peer add east $ROOT --token-file east.token --ca-file other.crt && qbridge "
        "queue show east/q");
    stop_peer_server();
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(a_message_is_sent_peeked_received_and_committed, setup_online_peer),
        cmocka_unit_test_setup(each_outcome_has_its_documented_effect, setup_online_peer),
        cmocka_unit_test_setup(a_send_with_an_idempotency_key_is_deduplicated_across_a_restart,
                               setup_offline_peer),
        cmocka_unit_test_setup(long_polls_share_new_messages_and_block_no_other_request,
                               setup_online_peer),
        cmocka_unit_test_setup(bad_requests_get_precise_errors, setup_online_peer),
        cmocka_unit_test_setup(slow_clients_are_disconnected, setup_offline_peer),
        cmocka_unit_test_setup(tls_is_verified_and_certificates_are_reloaded, setup_offline_peer),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
