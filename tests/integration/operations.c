/* Metrics, health, logs, checks and backups. */
#include "harness/items.h"
#include "harness/peers.h"

#include <signal.h>

#define MONITOR_CURL                                                                               \
    "curl -sS --noproxy '*' -H \"Authorization: Bearer $(<monitor.token)\" ${API%%/*}"
#define STORE "sqlite3 -cmd '.timeout 5000' "

static void create_monitor_token(void)
{
    expect_ok(RELEASE_ON_PEER "token create prometheus --allow monitor >monitor.token");
}

TEST(metrics_are_valid_for_prometheus_and_its_alert_rules)
{
    create_monitor_token();
    expect_ok(RELEASE_ON_PEER
              "queue create r && printf '[move onward]\\nfrom = r\\nto = q\\n' >east/qbridge.ini");
    start_peer_server();
    expect_ok("seq 5 | " RELEASE_ON_PEER "send r --lines && " RELEASE_ON_PEER
              "receive q --limit 2 --wait 20s");
    wait_until(MONITOR_CURL
               "/metrics >metrics && grep -E "
               "'^qbridge_job_last_success_timestamp_seconds[{]name=\"onward\"[}] [1-9]' metrics");
    expect_output("3\n5\n2",
                  "awk '/^qbridge_queue_(depth|arrivals_total|departures_total)[{]queue=\"q\"/ { "
                  "print $2 }' metrics");
    expect_ok(
        "promtool check metrics <metrics && promtool check rules \"$SOURCE/packaging/alerts.yml\"");
    expect_ok("check-alerts metrics");

    expect_output("true", MONITOR_CURL "/healthz -f | jq .healthy");
    expect_output("queue q has a depth of 3",
                  MONITOR_CURL "/healthz?max-depth=2 | jq -r .problems[]");
    expect_output("503", MONITOR_CURL "/healthz?max-age=0 -o reply -w '%%{http_code}'");
    expect_output("forbidden\nforbidden\nunauthorized",
                  "{ " MONITOR_CURL "/v1/queues/q/messages; " CURL
                  "${API%%/*}/metrics; curl -s --noproxy '*' ${API%%/*}/healthz; } | jq -r .code");
    stop_peer_server();
}

/* The database's proxy stops forwarding without closing the connection. */
TEST(the_health_check_fails_during_a_stall_and_passes_after_it)
{
    use_new_database(DEFAULT_CONFIG_POSTGRES, LIBPQ);
    create_tables();
    create_monitor_token();
    expect_ok("$UNSANITIZED token create east --allow send >west.token && " RELEASE_ON_PEER
              "queue create r && " RELEASE_ON_PEER "send r held");
    const int local_port = find_free_port();
    start_shell("exec $UNSANITIZED serve --listen 127.0.0.1:%d", local_port);
    expect_ok(RELEASE_ON_PEER "peer add west http://127.0.0.1:%d --token-file west.token",
              start_fault_proxy("link", local_port));
    expect_ok("printf '[serve]\\nlog-format = json\\n[offer out]\\ndb = %s\\ntable = src\\nall = "
              "yes\\nto = q\\n' >east/qbridge.ini",
              get_address_with_port(start_fault_proxy("database", get_server_port())));
    start_peer_server();
    wait_until(MONITOR_CURL "/healthz -f | jq -e '.jobs[0].last_success'");

    expect_ok("touch database.frozen link.cut && " RELEASE_ON_PEER "send west/q waits");
    expect_exit(KILLED,
                "$UNSANITIZED queue create mine && cp -a node spare && $UNSANITIZED --node spare "
                "node adopt --new-id "
                "&& FAULT_AT=prepared:1 qbridge-faulty --node spare move --from east/r --to mine");
    expect_ok("sleep 25");
    wait_until(MONITOR_CURL "/healthz >health; jq -e '.problems | length == 3' health");
    expect_output("job out is\ntransaction\nforwarding to west/q is",
                  "jq -r '.problems[] | sub(\" (stalled|qb1).*\"; \"\")' health");
    expect_output(
        "3", MONITOR_CURL
        "/metrics | grep -cE '^qbridge_(healthy 0|job_stalled.* 1|queue_forwarding_stalled.* 1)$'");

    fill_source(3);
    expect_ok("rm database.frozen link.cut && $UNSANITIZED --node spare tx recover");
    wait_until(MONITOR_CURL "/healthz -f && [ $(" RELEASE_ON_PEER "peek q | wc -l) = 3 ]");
    expect_ok("touch database.frozen");
    stop_peer_server();
    expect_output("info", "jq -rs 'map(select(.time and .message)) as $all | select($all == .) | "
                          ".[0].level' east.log");
    expect_ok("jq -es 'any(.job == \"out\" and .level == \"warning\")' east.log");
}

/* Returns the replies of /v1/status, /healthz and /metrics to a new token with @p token_options. */
static const char *get_monitoring_replies(const char *token_options)
{
    static int token_count;
    return capture_output(RELEASE_ON_PEER "token create token%d %s >monitor.token && " MONITOR_CURL
                                          "/v1/status | tee status.json && " MONITOR_CURL
                                          "/healthz && " MONITOR_CURL "/metrics",
                          ++token_count, token_options);
}

TEST(monitoring_reveals_no_content_and_no_other_queue)
{
    static const char *const private_details[] = {"payroll", "auditor", "s3cret", "qb1."};
    use_new_database(DEFAULT_CONFIG_POSTGRES, LIBPQ);
    run_sql("CREATE TABLE dst (id integer PRIMARY KEY, salary integer)");
    expect_ok(RELEASE_ON_PEER "queue create payroll");
    expect_ok(RELEASE_ON_PEER "send q held");
    expect_ok(RELEASE_ON_PEER "send payroll "
                              "'{\"op\":\"c\",\"key\":{\"id\":1},\"after\":{\"id\":1,\"salary\":"
                              "\"s3cret\"},\"source\":{\"table\":\"src\"}}'");
    expect_ok(RELEASE_ON_PEER "peer add auditor http://127.0.0.1:%d --token-file east.token",
              find_free_port());
    expect_ok(RELEASE_ON_PEER "send auditor/ledger waits");
    expect_ok("printf '%%s\\n' '[take payroll-apply]' 'from = payroll' 'apply = yes' \"db = $DB\" "
              "'table = dst' '[move relay]' 'from = .\\private$\\q' 'to = payroll' "
              "'subject = none' >east/qbridge.ini");
    start_peer_server();
    expect_exit(KILLED, "FAULT_AT=prepared:1 qbridge-faulty move --from east/q --to q");
    get_monitoring_replies("--allow admin");
    wait_until(MONITOR_CURL "/v1/status | jq -e '(.jobs[0].last_error | contains(\"s3cret\")) and "
                            ".unsettled[0]'");

    const char *replies = get_monitoring_replies("--allow monitor,peek --queue q");
    for (size_t i = 0; i < QB_COUNT(private_details); i++)
        if (strstr(replies, private_details[i]))
            fail_msg("\"%s\" is in:\n%s", private_details[i], replies);
    expect_output("[[\"relay\"],[\"q\"],[\"foreign\"]]",
                  "jq -c '[[.jobs[].name], [.queues[].name], [.unsettled[].state]]' status.json");

    replies = get_monitoring_replies("--allow monitor");
    assert_contains(replies, "qbridge_job_last_failure_timestamp_seconds{name=\"payroll-apply\"}");
    assert_contains(replies, "\"id\":\"qb1.");
    assert_null(strstr(replies, "s3cret"));
    expect_ok("jq -e '.queues[] | select(.destination).trouble | contains(\"may peek\")' "
              "status.json");

    assert_contains(get_monitoring_replies("--allow monitor,peek --queue payroll"), "s3cret");
    stop_peer_server();
}

TEST(a_failure_can_be_logged_as_json)
{
    expect_output("error|queue \"absent\" does not exist|true",
                  "{ qbridge peek absent --log-format json || true; } 2>&1 | jq -j '.level, \"|\", "
                  ".message, \"|\", has(\"hint\")'");
}

TEST(a_backup_of_a_busy_node_is_a_consistent_snapshot)
{
    expect_ok("$UNSANITIZED queue create r && seq 20000 | $UNSANITIZED send q --lines");
    const pid_t jobs[] = {
        start_shell("exec $UNSANITIZED move --from q --to r --follow --batch 50"),
        start_shell("exec $UNSANITIZED move --from r --to q --follow --batch 70")};
    for (int i = 0; i < 3; i++) {
        expect_output(
            "20000",
            "qbridge node backup copies/%d >&2 && qbridge node check --json | jq .messages", i);
        expect_output("20000", "qbridge node check --node copies/%d --json | jq .messages", i);
    }
    for (size_t i = 0; i < QB_COUNT(jobs); i++) {
        kill(jobs[i], SIGTERM);
        assert_int_equal(wait_for_exit(jobs[i]), 0);
    }
    expect_error(1, "must be adopted before use", "qbridge --node copies/1 receive q");
    expect_ok(
        "export QBRIDGE_NODE=copies/1 && qbridge node adopt && diff <(seq 20000) <({ $UNSANITIZED "
        "peek q; $UNSANITIZED peek r; } | sort -n)");
    expect_error(1, "is not empty", "qbridge node backup copies/1");
    expect_error(1, "is not empty", "qbridge node backup node");
    expect_error(1, "cannot back up", "ulimit -f 64 && $UNSANITIZED node backup small");
    expect_output("", "ls small");
}

TEST(a_check_finds_each_kind_of_damage)
{
    static const char *const cases[][2] = {
        {"UPDATE queue SET depth = depth + 1", "the depth or size of queue"},
        {"DELETE FROM pack WHERE id = 2", "pack 2 is missing"},
        {"DELETE FROM entry WHERE pack = 2", "pack 2 is in no queue"},
        {"UPDATE entry SET holder = 77 WHERE pack = 2", "held by no transaction"},
        {"UPDATE pack SET data = substr(data, 1, 50) WHERE id = 2", "pack 2 is damaged"},
        {"DELETE FROM spent", "the messages of pack 1"},
        {"UPDATE entry SET mask = whole WHERE pack = 1", "the messages of pack 1"},
    };
    expect_ok("seq 9000 | $UNSANITIZED send q --lines && $UNSANITIZED receive q && $UNSANITIZED "
              "send q later --delay "
              "1h && qbridge node check");
    for (size_t i = 0; i < QB_COUNT(cases); i++)
        expect_error(1, cases[i][1],
                     "$UNSANITIZED node backup copy%zu && " STORE
                     "copy%zu/qbridge.db '%s' && qbridge node check --node copy%zu",
                     i, i, cases[i][0], i);
    expect_error(
        1, "is damaged",
        "$UNSANITIZED node backup torn && dd if=/dev/zero of=torn/qbridge.db bs=8192 seek=30 "
        "count=2 conv=notrunc && qbridge node check --node torn");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(metrics_are_valid_for_prometheus_and_its_alert_rules,
                               setup_offline_peer),
        cmocka_unit_test_setup(the_health_check_fails_during_a_stall_and_passes_after_it,
                               setup_offline_peer),
        cmocka_unit_test_setup(monitoring_reveals_no_content_and_no_other_queue,
                               setup_offline_peer),
        cmocka_unit_test_setup(a_failure_can_be_logged_as_json, setup_offline_peer),
        cmocka_unit_test_setup(a_backup_of_a_busy_node_is_a_consistent_snapshot,
                               setup_offline_peer),
        cmocka_unit_test_setup(a_check_finds_each_kind_of_damage, setup_offline_peer),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
