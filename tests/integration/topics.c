/* Topics, through the command, HTTP and peers. */
#include <signal.h>

#include "harness/api.h"
#include "harness/peers.h"
#include "harness/sync.h"

#define SUBSCRIBE "$UNSANITIZED topic subscribe events --to "
#define OFFER "qbridge offer --db \"$DB\" --table t --all --to events --subject 'n.{id}' --json"

static void create_topic(void)
{
    expect_ok("$UNSANITIZED topic create events && $UNSANITIZED queue create other");
}

TEST(each_subscriber_gets_what_it_selects_and_the_rest_is_dead_lettered)
{
    create_topic();
    expect_ok("qbridge topic subscribe events --to q --subject n.1 && " SUBSCRIBE
              "q --match 'kind=b*' && " SUBSCRIBE "other --match kind=ball --match id=2");
    expect_output(
        "[\"q\",null,[\"kind=b*\"]]\n[\"q\",\"n.1\",[]]\n[\"other\",null,[\"kind=ball\",\"id=2\"]]",
        "qbridge topic list --json | jq -c '[.queue, .subject, .match]'");
    run_sql("CREATE TABLE t (id integer PRIMARY KEY, kind text); INSERT INTO t VALUES (1, 'bear'), "
            "(2, 'ball'), (3, 'kite')");
    expect_error(1, "no subscription", OFFER " --atomic");
    expect_exit(5, OFFER " --dry-run");
    assert_contains(get_last_stdout(), "\"would_move\":2,\"would_reject\":1");
    expect_exit(5, OFFER);
    assert_contains(get_last_stdout(), "\"moved\":2,\"dead_lettered\":1");
    expect_sql("0", "SELECT count(*) FROM t");
    expect_output(
        "1 2 2",
        "for q in q other; do $UNSANITIZED receive $q --all; done | jq .id | paste -sd ' '");
    expect_output("{\"id\":3,\"kind\":\"kite\"}", SUBSCRIBE
                  "other && qbridge queue requeue events >/dev/null && $UNSANITIZED receive other");
    expect_output("0", "$UNSANITIZED node check >/dev/null && sqlite3 node/qbridge.db 'SELECT "
                       "count(*) FROM shared_data'");
}

TEST(a_body_is_stored_once_until_its_last_subscriber_has_it)
{
    create_topic();
    expect_ok(SUBSCRIBE "q && " SUBSCRIBE
                        "other && head -c 4M /dev/urandom >body && qbridge send events <body");
    expect_output(
        "4", "sqlite3 node/qbridge.db 'SELECT page_count * 8192 >> 20 FROM pragma_page_count'");
    expect_ok("$UNSANITIZED receive q | head -c 4M | cmp - body && $UNSANITIZED node check && "
              "$UNSANITIZED node backup copy");
    expect_ok("$UNSANITIZED receive other | head -c 4M | cmp - body && $UNSANITIZED node check");
    expect_ok(
        "$UNSANITIZED --node copy node adopt --new-id && $UNSANITIZED --node copy send events x && "
        "$UNSANITIZED --node copy receive other | head -c 4M | cmp - body");
}

TEST(a_full_subscriber_holds_the_sender_back_and_is_named)
{
    create_topic();
    expect_error(5, "match no subscription", "qbridge send events early");
    expect_ok(SUBSCRIBE "q && " SUBSCRIBE "other && $UNSANITIZED queue set other --max-bytes 10 && "
                        "$UNSANITIZED send events 12345678");
    expect_error(1, "queue \"other\" is full", "qbridge send events abc");
    expect_error(1, "subscriber \"other\" of topic \"events\"", "qbridge send events 12345678901");
    assert_string_equal(peek_bodies("q"), "12345678");
    expect_error(1, "subscribes to topic \"events\"", "qbridge queue delete other --force");
    assert_int_equal(get_queue_depth("other"), 1);
    expect_error(2, "into itself", "qbridge move --from q --to events");
    expect_error(2, "cannot be read", "qbridge receive events");
    expect_error(1, "is a topic", "qbridge queue create events");
    expect_ok("qbridge topic unsubscribe events --to other && $UNSANITIZED send events abc && "
              "qbridge topic delete events");
    assert_string_equal(peek_bodies("q"), "12345678 abc");
}

TEST(a_change_waits_for_a_subscriber_and_a_running_sync_notices_one)
{
    use_sync_database(SQLITE, ODBC, "id integer PRIMARY KEY");
    create_topic();
    run_sql("INSERT INTO t VALUES (1), (2)");
    expect_error(1, "a change cannot be skipped",
                 "qbridge sync --db \"$DB\" --table t --to events");
    const pid_t job =
        start_shell("exec qbridge sync --db \"$DB\" --table t --to events --follow 2>log");
    wait_until("grep -q 'no subscription' log");
    expect_ok(SUBSCRIBE "q");
    wait_until("test $($UNSANITIZED peek q | wc -l) = 2");
    kill(job, SIGTERM);
    assert_int_equal(wait_for_exit(job), 0);
    assert_int_equal(get_queue_depth("dead-xact"), 0);
}

TEST(a_truncation_reaches_each_subscriber_that_can_have_its_rows)
{
    use_sync_database(POSTGRES, LIBPQ, "id integer PRIMARY KEY, kind text");
    create_topic();
    expect_ok(SUBSCRIBE "q --subject 'shop.*.>' --match 'after=*' && " SUBSCRIBE
                        "other --subject 'shop.u*.>' && " SUBSCRIBE "other --subject shop");
    run_sql("INSERT INTO t VALUES (1, 'a')");
    expect_ok("for option in '' --resnapshot; do qbridge sync --db \"$DB\" --table t --to events "
              "--subject 'shop.t.{kind}' $option || exit; done");
    assert_string_equal(peek_operations(), "r1 t r1");
    assert_int_equal(get_queue_depth("other"), 0);
}

TEST(a_running_move_stops_when_its_source_subscribes)
{
    create_topic();
    expect_ok(SUBSCRIBE "other && $UNSANITIZED send q first");
    const pid_t job = start_shell("exec qbridge move --from q --to events --follow 2>log");
    wait_until("$UNSANITIZED peek other | grep first");
    expect_ok(SUBSCRIBE "q && $UNSANITIZED send q second");
    assert_int_equal(wait_for_exit(job), 2);
    assert_contains(read_text_file("log"), "into itself");
    assert_string_equal(peek_bodies("q"), "second");
}

TEST(a_delivery_timeout_applies_only_to_remote_subscribers)
{
    create_topic();
    expect_ok(SUBSCRIBE "east/q && " SUBSCRIBE
                        "q && qbridge send events late --reach-within 100ms && sleep 0.1");
    expect_output("outgoing:east/q",
                  "$UNSANITIZED peek dead-xact --json | jq -r '.headers[\"dead-origin\"]'");
    expect_output("[null,{}]", "$UNSANITIZED peek q --json | jq -c '[.expires_at, .headers]'");
}

TEST(a_topic_sends_to_a_peer_and_receives_from_a_peer_and_from_http)
{
    create_topic();
    expect_ok(RELEASE_ON_PEER "topic create inbound && " RELEASE_ON_PEER
                              "topic subscribe inbound --to q --subject yes");
    expect_error(1, "does not exist", "qbridge topic subscribe events --to east/mistyped");
    expect_ok(SUBSCRIBE "east/inbound && " SUBSCRIBE
                        "q && qbridge send events one --subject yes --group g");
    expect_output("one g", RELEASE_ON_PEER "receive q --json | jq -r '\"\\(.body) \\(.group)\"'");
    assert_string_equal(peek_bodies("q"), "one");
    expect_output("0 1", "for subject in yes no; do " CURL
                         "\"$API/queues/inbound/messages?subject=$subject\" -d x; done | jq "
                         ".dead_lettered | paste -sd ' '");
    assert_int_equal(get_peer_queue_depth("q"), 1);
    assert_int_equal(get_peer_queue_depth("dead-xact"), 1);
    expect_output("1 1",
                  "for _ in 1 2; do " CURL "$API/queues/inbound/messages -H 'Idempotency-Key: k' "
                  "-d x; done | jq .dead_lettered | paste -sd ' '");
    expect_ok("$UNSANITIZED send east/inbound brief --subject yes --ttl 1s");
    wait_until(RELEASE_ON_PEER
               "peek dead-xact --json | jq -e -s 'any(.headers[\"dead-origin\"] == \"q\")'");
    stop_peer_server();
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(each_subscriber_gets_what_it_selects_and_the_rest_is_dead_lettered,
                               setup_sqlite),
        cmocka_unit_test_setup(a_body_is_stored_once_until_its_last_subscriber_has_it, setup_node),
        cmocka_unit_test_setup(a_full_subscriber_holds_the_sender_back_and_is_named, setup_node),
        cmocka_unit_test_setup(a_change_waits_for_a_subscriber_and_a_running_sync_notices_one,
                               setup_node),
        cmocka_unit_test_setup(a_truncation_reaches_each_subscriber_that_can_have_its_rows,
                               setup_node),
        cmocka_unit_test_setup(a_running_move_stops_when_its_source_subscribes, setup_node),
        cmocka_unit_test_setup(a_delivery_timeout_applies_only_to_remote_subscribers,
                               setup_offline_peer),
        cmocka_unit_test_setup(a_topic_sends_to_a_peer_and_receives_from_a_peer_and_from_http,
                               setup_online_peer),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
