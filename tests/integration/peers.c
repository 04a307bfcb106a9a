/* Queues on another node, through the command. */
#include "harness/peers.h"
#include "harness/items.h"

#include <signal.h>
#include <stdlib.h>

#define LIST_DEAD_LETTERS(queue)                                                                   \
    "$UNSANITIZED peek " queue                                                                     \
    " --json | jq -r '.body + \"|\" + .headers[\"dead-origin\"] + \"|\" + "                        \
    ".headers[\"dead-reason\"]'"

TEST(every_address_form_resolves_to_the_queue)
{
    static const char *const addresses[] = {"east/q", "EAST\\Q", "east\\private$\\q",
                                            "DIRECT=OS:east\\q",
                                            "FormatName:direct=tcp:127.0.0.1\\private$\\q"};
    for (size_t i = 0; i < QB_COUNT(addresses); i++)
        expect_ok("qbridge send '%s' %zu", addresses[i], i);
    expect_output("0\n1\n2\n3\n4", RELEASE_ON_PEER "peek q");
    expect_output("outgoing:east/q",
                  "qbridge queue list --json | jq -r 'select(.destination).name'");
    expect_error(1, "\"paris\" is not a peer", "qbridge send paris/q x");
    expect_error(1, "not a peer", "qbridge send 'DIRECT=TCP:127.0.0.9\\q' x");
    expect_error(2, "not the address of a queue", "qbridge send east/a/b x");
    expect_error(2, "send to the destination", "qbridge send outgoing:east/q x");
    expect_error(2, "on its own node", "qbridge queue create east/new");
    expect_error(2, "on its own node", "qbridge queue delete east/q --force");
    expect_error(2, "needs https",
                 "qbridge peer add x http://peer.invalid:7801 --token-file east.token");
    expect_error(2, "save the token in a file",
                 "qbridge peer add x http://127.0.0.1:1 --token-file $(<east.token)");
    assert_null(strstr(get_last_stderr(), "qbt_"));
    stop_peer_server();
}

TEST(a_peers_queue_is_read_with_selection)
{
    use_new_database(SQLITE, ODBC);
    run_sql("CREATE TABLE dst (id integer, note text CHECK (note <> 'bad'))");
    static const char *const notes[] = {"pear", "peas", "bad", "plum", "fig", "date", "lime"};
    const char *lines = "";
    for (size_t i = 0; i < QB_COUNT(notes); i++)
        lines = format_string("%s{\"id\":%zu,\"note\":\"%s\"}\n", lines, i + 1, notes[i]);
    expect_ok("printf '%s' | " RELEASE_ON_PEER "send q --lines", lines);
    expect_output("7", "qbridge queue show east/q --json | jq .depth");
    expect_output("{\"id\":4,\"note\":\"plum\"}", "qbridge peek east/q --match note=pl*");
    expect_output("would move 2 messages", "qbridge take --from east/q --match 'note=pea?' --db "
                                           "$DB --table dst --dry-run | tail -n 1");
    expect_ok("qbridge take --from east/q --match 'note=pea?' --db $DB --table dst");
    expect_exit(5, "qbridge take --from east/q --limit 2 --db $DB --table dst");
    expect_sql("pear\npeas\nplum", "SELECT note FROM dst ORDER BY id");
    assert_contains(capture_output("qbridge peek east/dead-xact --json"), "CHECK constraint");
    expect_error(
        1, "no message in the queue fits",
        "$SQL <<<'CREATE TABLE other (x text)'; qbridge take --from east/q --db $DB --table other");
    expect_error(2, "--atomic cannot", "qbridge take --from east/q --db $DB --table dst --atomic");

    expect_exit(1, "qbridge receive east/q >/dev/full");
    expect_output("{\"id\":5,\"note\":\"fig\"}", "qbridge receive east/q");
    assert_contains(capture_output("qbridge watch east/q --above 1 --once"),
                    "east/q: depth trigger");
    expect_exit(5, "qbridge process east/q --max-attempts 2 --backoff 1ms -- grep -q date");
    expect_output("1\n2", RELEASE_ON_PEER "peek dead-xact --json | jq .attempts");
    expect_exit(3, "qbridge receive east/q --wait 50ms");
    assert_int_equal(get_peer_queue_depth("q"), 0);
    expect_all_resolved();
    stop_peer_server();
}

TEST(offline_sends_wait_and_then_arrive_in_order)
{
    use_new_database(SQLITE, ODBC);
    create_tables();
    fill_source(300);
    expect_output("[300,300]", "qbridge offer --db $DB --table src --all --to east/q --batch 7 "
                               "--json | jq -c '[.moved, .pending]'");
    expect_error(0, "cannot reach peer \"east\"", "qbridge send east/q '{\"id\":301}'");
    assert_contains(capture_output("qbridge queue list"), "last error: cannot reach peer \"east\"");
    expect_error(1, "messages for east/q wait", "qbridge forward");

    const pid_t forwarder = start_shell("exec qbridge forward --follow --batch 11");
    start_peer_server();
    wait_until("[ $(" RELEASE_ON_PEER "peek q | wc -l) = 301 ]");
    expect_ok("qbridge send east/q '{\"id\":302}' && diff <(seq 302) <(" RELEASE_ON_PEER
              "peek q | jq .id)");
    expect_output("[0,null]",
                  "qbridge queue show outgoing:east/q --json | jq -c '[.depth, .trouble]'");
    kill(forwarder, SIGTERM);
    assert_int_equal(wait_for_exit(forwarder), 0);
    stop_peer_server();
}

/* Forwarding to a queue that is missing, deleted, full or of the other kind. */
TEST(undeliverable_messages_are_retained_or_dead_lettered)
{
    expect_ok(RELEASE_ON_PEER "queue create gone && " RELEASE_ON_PEER
                              "queue create small --max-bytes 10 && " RELEASE_ON_PEER
                              "queue create plain --non-transactional");
    expect_ok("$UNSANITIZED send east/missing a");
    expect_ok("$UNSANITIZED send east/gone b");
    expect_ok("$UNSANITIZED send q c && $UNSANITIZED move --from q --to east/plain");
    expect_ok("$UNSANITIZED send east/q d --non-transactional");
    expect_ok("$UNSANITIZED send east/plain either");
    expect_ok("$UNSANITIZED send east/small --lines $'1111\\n2222\\nmuch too large\\n3333\\n4444'");
    expect_ok(RELEASE_ON_PEER "queue delete gone");
    start_peer_server();
    expect_error(1, "is full", "qbridge forward");
    expect_ok(LIST_DEAD_LETTERS("dead-xact") " | sort");
    assert_contains(get_last_stdout(),
                    "a|outgoing:east/missing|peer \"east\" returned an error: queue \"missing\" "
                    "does not exist\nb|outgoing:east/gone|");
    assert_contains(get_last_stdout(),
                    "c|outgoing:east/plain|queue \"east/plain\" is not transactional");
    assert_contains(capture_output(LIST_DEAD_LETTERS("dead-letter")),
                    "d|outgoing:east/q|queue \"east/q\" is transactional");
    expect_output("either", RELEASE_ON_PEER "peek plain");
    assert_contains(capture_output("qbridge queue list"), "is full");

    expect_output("1111\n2222", RELEASE_ON_PEER "receive small --all");
    expect_ok("qbridge forward; [[ $? == [05] ]]");
    expect_output("3333\n4444", RELEASE_ON_PEER "receive small --all");
    assert_contains(capture_output(LIST_DEAD_LETTERS("dead-xact")),
                    "much too large|outgoing:east/small|the message is too large");
    expect_ok(RELEASE_ON_PEER
              "queue create missing && qbridge queue requeue east/missing && qbridge forward");
    expect_output("a", RELEASE_ON_PEER "peek missing");
    assert_int_equal(get_queue_depth("dead-xact") + get_peer_queue_depth("dead-xact") +
                         get_peer_queue_depth("dead-letter"),
                     3);

    /* A change is never skipped. */
    expect_ok(RELEASE_ON_PEER
              "queue create tiny --max-message-bytes 20 && printf '%%s\\n' first "
              "'{\"op\":\"d\",\"key\":{\"id\":1234567}}' last | qbridge send east/tiny --lines");
    expect_output("first", RELEASE_ON_PEER "peek tiny");
    assert_int_equal(get_queue_depth("outgoing:east/tiny"), 2);
    assert_contains(capture_output("qbridge queue show outgoing:east/tiny --json | jq -r .trouble"),
                    "too large");
    expect_ok("qbridge send east/absent '{\"op\":\"d\",\"key\":{\"id\":1}}'");
    assert_int_equal(get_queue_depth("outgoing:east/absent"), 1);
    assert_contains(
        capture_output("qbridge queue show outgoing:east/absent --json | jq -r .trouble"),
        "does not exist");

    /* While the peer is reachable, a move to a missing or non-transactional queue moves nothing. */
    expect_error(1, "does not exist",
                 "$UNSANITIZED send q x && qbridge move --from q --to east/typo");
    expect_error(1, "is not transactional", "qbridge move --from q --to east/plain");
    assert_int_equal(get_queue_depth("q"), 1);
    stop_peer_server();
}

TEST(an_expired_message_goes_to_the_dead_letter_queue_for_its_kind)
{
    expect_ok(RELEASE_ON_PEER "queue create plain --non-transactional");
    expect_ok("qbridge send east/q slow --reach-within 50ms && qbridge send east/plain lazy "
              "--non-transactional --ttl 50ms && "
              "qbridge send east/q prompt --reach-within 1h");
    wait_until(LIST_DEAD_LETTERS(
        "dead-xact") " | grep -x 'slow|outgoing:east/q|it did not reach its queue in time'");
    wait_until("$UNSANITIZED peek dead-letter | grep -x lazy");
    start_peer_server();
    expect_ok(
        "qbridge forward && $UNSANITIZED send east/q unread --ttl 1500ms && $UNSANITIZED send "
        "east/plain "
        "unseen --ttl 1500ms");
    expect_output("[\"prompt\",false]\n[\"unread\",true]",
                  "$UNSANITIZED peek east/q --json | jq -c '[.body, has(\"expires_at\")]'");
    expect_ok(RELEASE_ON_PEER "token revoke west && " RELEASE_ON_PEER
                              "token create next --allow send --queue q >east.token");
    wait_until("$UNSANITIZED forward; " LIST_DEAD_LETTERS(
        "dead-xact") " | grep '^unread|outgoing:east/q|.*after it had arrived'");
    wait_until(RELEASE_ON_PEER "peek dead-letter | grep -x unseen");
    assert_int_equal(get_peer_queue_depth("dead-xact"), 0);
    assert_int_equal(get_queue_depth("dead-xact"), 2);
    stop_peer_server();
}

TEST(a_public_queue_is_found_through_the_directory)
{
    use_new_database(DEFAULT_CONFIG_POSTGRES, LIBPQ);
    expect_error(1, "has no directory", ON_PEER "queue create offered --public");
    expect_ok(ON_PEER "node init --directory $DB --name tokyo && qbridge node init --directory "
                      "${DB/postgres@/postgres:hush@}");
    expect_exit(1, "grep -r hush node");
    expect_ok(ON_PEER
              "queue create offered --public && qbridge queue create offered --public && " ON_PEER
              "queue create offered --public");
    expect_output("2", "qbridge queue locate 'OFF*' | wc -l");
    expect_exit(3, "qbridge queue locate other");
    setenv(
        "PUBLIC",
        capture_output("qbridge queue locate --json | jq -r 'select(.node == \"tokyo\").address'"),
        1);

    expect_ok("%s", get_server_command("stop"));
    expect_error(0, "cannot use the directory",
                 "qbridge send $PUBLIC one && qbridge send "
                 "PUBLIC=00000000-0000-4000-8000-000000000000 stray");
    expect_ok(ON_PEER "send ${PUBLIC^^} home && %s", get_server_command("start"));
    expect_exit(5, "qbridge forward");
    expect_output("home\none", "qbridge receive $PUBLIC --all");
    assert_contains(capture_output(LIST_DEAD_LETTERS("dead-xact")), "the directory lists no queue");

    /* A directory entry can route a message only to a configured peer. */
    expect_error(0, "no peer of this node has",
                 "qbridge peer remove east && qbridge send $PUBLIC two");
    expect_output("1", ON_PEER "queue delete offered && qbridge queue locate | wc -l");
    run_sql("UPDATE qbridge_directory SET queue = '2' WHERE id = 'format'");
    expect_error(1, "needs a newer qbridge", "qbridge queue locate");
    stop_peer_server();
}

TEST(the_directory_works_through_odbc)
{
    static const server_kind servers[] = {SQLITE, MARIADB};
    for (size_t i = 0; i < QB_COUNT(servers); i++) {
        use_new_database(servers[i], ODBC);
        expect_ok(ON_PEER
                  "node init --directory $DB && qbridge node init --directory $DB && " ON_PEER
                  "queue create q --public");
        expect_ok("qbridge send $(qbridge queue locate q | cut -d ' ' -f 1) %zu", i);
    }
    expect_output("0\n1", RELEASE_ON_PEER "peek q");
    stop_peer_server();
}

/* A node's directory is copied, and both copies run. */
TEST(copies_of_a_node_are_unusable_until_they_are_adopted)
{
    expect_ok("$UNSANITIZED send east/q once; " RELEASE_ON_PEER
              "send q there && cp -a node copy && cp -a east east-copy");
    expect_error(1, "must be adopted before use",
                 "qbridge --node east-copy serve --listen 127.0.0.1:0");
    start_peer_server();
    expect_error(1, "already has a running server", ON_PEER "serve --listen 127.0.0.1:0");
    expect_error(1, "must be adopted before use", "qbridge --node copy forward");
    expect_error(1, "must be adopted before use", "qbridge --node copy receive east/q");
    expect_output("there\nonce", "qbridge forward >&2 && " RELEASE_ON_PEER "peek q");

    expect_ok("$UNSANITIZED --node east-copy node adopt && $UNSANITIZED --node east-copy peer add "
              "east ${API%%/*} "
              "--token-file east.token");
    expect_error(1, "has this node's id", "qbridge --node east-copy receive east/q");
    expect_output("there",
                  "$UNSANITIZED --node east-copy node adopt --new-id >&2 && qbridge --node "
                  "east-copy receive east/q");
    stop_peer_server();
}

TEST(a_token_is_limited_by_action_and_queue)
{
    expect_ok(RELEASE_ON_PEER "queue create secret && " RELEASE_ON_PEER "send q x");
    expect_ok(RELEASE_ON_PEER "token create narrow --allow peek --queue 'Q*' >narrow");
    expect_exit(1, "grep -rF $(<narrow) east");
    expect_ok("printf '\\xef\\xbb\\xbf%%s\\r\\n\\r\\n' $(<narrow) >east.token");
    expect_output("x", "qbridge peek east/q");
    expect_error(1, "may not receive from queue \"q\"", "qbridge receive east/q");
    expect_error(1, "may not inspect queue \"secret\"", "qbridge peek east/secret");
    expect_error(1, "may not inspect queue \"absent\"", "qbridge peek east/absent");
    expect_error(0, "may not send to queue \"q\"", "qbridge send east/q held");
    expect_error(1, "has been revoked", RELEASE_ON_PEER "token revoke narrow && qbridge forward");
    expect_ok(RELEASE_ON_PEER "token create wide --allow send >east.token && qbridge forward");
    expect_output("x\nheld", RELEASE_ON_PEER "peek q");
    expect_output("west send,receive *\nwide send *", ON_PEER "token list | tr -s ' '");
    expect_error(2, "not \"write\"", ON_PEER "token create other --allow send,write");
    expect_error(1, "already exists", ON_PEER "token create wide --allow send");
    stop_peer_server();
}

TEST(a_token_lists_and_fences_only_its_own_runs)
{
    expect_ok(RELEASE_ON_PEER "queue create secret && " RELEASE_ON_PEER "send secret x");
    expect_ok(RELEASE_ON_PEER "token create narrow --allow send --queue q >narrow.token");
    expect_ok(RELEASE_ON_PEER "token create next --allow receive --queue secret >next.token");
    expect_ok("$UNSANITIZED --node other queue create q");
    expect_ok("$UNSANITIZED --node other peer add east ${API%%/*} --token-file east.token");
    expect_exit(KILLED, "FAULT_AT=decided:1 qbridge-faulty move --from east/secret --to q");
    expect_output("foreign", "qbridge --node other tx list --db peer:east --json | jq -r .state");
    expect_output("", "cp narrow.token east.token && qbridge --node other tx list --db peer:east");

    /* Recovery with another token is refused, and so keeps the decision. */
    for (int attempt = 0; attempt < 2; attempt++) {
        expect_exit(4, "qbridge tx recover");
        assert_contains(get_last_stdout(), "prepared with another token");
        expect_ok("cp next.token east.token");
    }
    expect_exit(4, RELEASE_ON_PEER "token revoke west && cp narrow.token east.token && "
                                   "qbridge tx recover");
    assert_int_equal(get_peer_queue_depth("secret"), 1);
    assert_contains(capture_output("cp next.token east.token && qbridge tx recover"), "committed");
    assert_int_equal(get_peer_queue_depth("secret"), 0);
    expect_output("x", "$UNSANITIZED peek q");
    stop_peer_server();
}

TEST(a_token_cannot_end_the_lease_of_another)
{
    expect_ok(RELEASE_ON_PEER "queue create secret && " RELEASE_ON_PEER
                              "send secret x && cp east.token "
                              "west.token && " RELEASE_ON_PEER
                              "token create narrow --allow send --queue q >narrow.token");
    expect_exit(KILLED, "FAULT_AT=worked:1 qbridge-faulty move --from east/secret --to q");
    expect_exit(4, "cp narrow.token east.token && qbridge tx recover");
    assert_contains(get_last_stdout(), "the run has a lease of another token");
    expect_exit(3, RELEASE_ON_PEER "receive secret");
    expect_output("x", "cp west.token east.token && qbridge tx recover >&2 && " RELEASE_ON_PEER
                       "receive secret");
    stop_peer_server();
}

TEST(a_replica_on_another_node_follows_its_table_across_outages)
{
    use_new_database(SQLITE, ODBC);
    run_sql("CREATE TABLE src (id integer PRIMARY KEY, note text); CREATE TABLE dst (id integer "
            "PRIMARY KEY, note text); INSERT INTO src VALUES (1, 'a'), (2, 'b')");
    const pid_t jobs[] = {
        start_shell("exec qbridge sync --db $DB --table src --to east/q --follow"),
        start_shell("exec qbridge take --from east/q --apply --db $DB --table dst --follow"),
        start_shell("exec qbridge process east/dead-letter --follow -- true")};
    for (int round = 0; round < 2; round++) {
        wait_until("$UNSANITIZED queue list | grep 'last error: cannot reach'");
        start_peer_server();
        wait_until("[ \"$($SQL <<<'SELECT * FROM dst')\" = \"$($SQL <<<'SELECT * FROM src')\" ]");
        stop_peer_server();
        run_sql("UPDATE src SET note = note || '+'; DELETE FROM src WHERE id = 2");
    }
    for (size_t i = 0; i < QB_COUNT(jobs); i++) {
        kill(jobs[i], SIGTERM);
        assert_int_equal(wait_for_exit(jobs[i]), 0);
    }
    expect_sql("1|a+", "SELECT * FROM dst");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(every_address_form_resolves_to_the_queue, setup_online_peer),
        cmocka_unit_test_setup(a_peers_queue_is_read_with_selection, setup_online_peer),
        cmocka_unit_test_setup(offline_sends_wait_and_then_arrive_in_order, setup_offline_peer),
        cmocka_unit_test_setup(undeliverable_messages_are_retained_or_dead_lettered,
                               setup_offline_peer),
        cmocka_unit_test_setup(an_expired_message_goes_to_the_dead_letter_queue_for_its_kind,
                               setup_offline_peer),
        cmocka_unit_test_setup(a_public_queue_is_found_through_the_directory, setup_online_peer),
        cmocka_unit_test_setup(the_directory_works_through_odbc, setup_online_peer),
        cmocka_unit_test_setup(copies_of_a_node_are_unusable_until_they_are_adopted,
                               setup_offline_peer),
        cmocka_unit_test_setup(a_token_is_limited_by_action_and_queue, setup_online_peer),
        cmocka_unit_test_setup(a_token_lists_and_fences_only_its_own_runs, setup_online_peer),
        cmocka_unit_test_setup(a_token_cannot_end_the_lease_of_another, setup_online_peer),
        cmocka_unit_test_setup(a_replica_on_another_node_follows_its_table_across_outages,
                               setup_offline_peer),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
