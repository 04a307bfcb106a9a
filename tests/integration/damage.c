/* What the command does with damaged messages, and that a copy of a node holds no deleted ones. */
#include "harness/peers.h"

/* Three packs. The second has the messages 10063 to 10125. */
#define SEND_NUMBERS "seq 10000 10150 | $UNSANITIZED send q --lines"
#define ALTER_BODY "overwrite-text node/qbridge.db 10070 90070"

TEST(a_damaged_pack_is_quarantined_and_the_other_messages_flow)
{
    expect_ok(SEND_NUMBERS " && " ALTER_BODY);
    expect_error(1, "pack 2 is damaged, which affects 63 messages of queue \"q\"",
                 "qbridge node check");
    expect_error(1, "is damaged", "qbridge node backup backup");
    expect_error(5, "63 messages are skipped", "qbridge peek q >peeked");
    expect_error(5, "63 messages are quarantined", "qbridge receive q --all >received");
    expect_ok("diff <(seq 10000 10062; seq 10126 10150) received && diff received peeked");
    assert_int_equal(get_queue_depth("q"), 0);
    expect_error(1, "63 messages of queue \"q\", which arrived at", "qbridge node check");
    expect_exit(1, "qbridge doctor");
    assert_contains(get_last_stdout(), "63 damaged messages are quarantined");
    expect_output("63 90070",
                  "qbridge node quarantine >listed && echo $(wc -l <listed) $(grep 9007 listed)");
    expect_output(
        "63", "qbridge node backup backup >&2 && qbridge --node backup node quarantine | wc -l");
    expect_ok("qbridge node quarantine --purge && qbridge node check");
}

TEST(an_expiry_and_a_selector_also_quarantine)
{
    expect_ok(SEND_NUMBERS " --ttl 1ms && " ALTER_BODY);
    expect_error(5, "63 messages are quarantined", "qbridge queue list && qbridge queue list");
    assert_int_equal(get_queue_depth("dead-xact"), 88);
    expect_ok("overwrite-text node/qbridge.db 10150 90150");
    expect_error(5, "are quarantined",
                 "qbridge receive dead-xact --all --id $(qbridge peek dead-xact --json --limit 1 | "
                 "jq -r .id) >received");
    expect_ok("test $(<received) = 10000");
}

TEST(an_apply_does_not_skip_a_quarantined_change)
{
    use_new_database(SQLITE, ODBC);
    run_sql("CREATE TABLE t (id integer PRIMARY KEY)");
    expect_ok("for id in 10070 2; do echo '{\"op\":\"c\",\"after\":{\"id\":'$id'}}' | $UNSANITIZED "
              "send q --lines; done && " ALTER_BODY);
    expect_error(1, "must not skip any", "qbridge take --apply --from q --db \"$DB\" --table t");
    expect_sql("0", "SELECT count(*) FROM t");
}

TEST(an_atomic_job_moves_nothing_from_a_damaged_queue)
{
    expect_ok("$UNSANITIZED queue create other && " SEND_NUMBERS " && " ALTER_BODY);
    expect_error(1, "must not skip any", "qbridge move --from q --to other --atomic");
    assert_int_equal(get_queue_depth("other"), 0);
}

TEST(a_salvage_reports_commits_that_a_damaged_log_has_lost)
{
    expect_exit(KILLED,
                "$UNSANITIZED queue create idle; $UNSANITIZED receive idle --follow & "
                "until test -e node/qbridge.db-shm; do sleep 0.01; done; "
                "for body in 10070 10071; do $UNSANITIZED send q $body; done; kill -9 $!; wait $!");
    expect_ok("overwrite-text node/qbridge.db-wal 10071 90071");
    expect_exit(5, "qbridge node salvage new --json");
    assert_contains(get_last_stdout(), "\"lost_commits\":true");
    expect_error(1, "latest writes are missing", "qbridge node check");
}

TEST(a_salvage_dead_letters_the_messages_whose_entries_are_lost)
{
    expect_ok(SEND_NUMBERS " && $UNSANITIZED receive q --limit 3");
    expect_ok("dd if=/dev/zero of=node/qbridge.db bs=8192 count=1 conv=notrunc seek=$(sqlite3 "
              "node/qbridge.db \"SELECT rootpage - 1 FROM sqlite_schema WHERE name = 'entry'\")");
    expect_error(1, "qbridge node salvage", "qbridge receive q");
    expect_exit(5, "qbridge node salvage new --json");
    assert_contains(get_last_stdout(),
                    "\"queued\":0,\"dead_lettered\":148,\"quarantined\":0,\"missing\":0");
    expect_ok("export QBRIDGE_NODE=new; qbridge node adopt && qbridge node check && qbridge queue "
              "requeue dead-xact && diff <(seq 10003 10150) <(qbridge receive q --all)");
}

TEST(a_damaged_decision_log_decides_nothing)
{
    use_new_database(POSTGRES, LIBPQ);
    run_sql("CREATE TABLE t AS SELECT 1 AS id");
    expect_exit(
        KILLED,
        "FAULT_AT=decided:1 qbridge-faulty offer --db \"$DB\" --table t --all --to q --commit xa");
    expect_ok("sqlite3 node/qbridge.db 'DROP TRIGGER run_updated; UPDATE run SET committed = 0'");
    expect_error(1, "the decision log does not match its checksum", "qbridge tx recover");
    assert_int_equal(count_prepared_transactions(), 1);
    run_sql("COMMIT PREPARED '%s'", run_sql("SELECT gid FROM pg_prepared_xacts"));
}

TEST(a_message_that_is_altered_between_peers_is_sent_again)
{
    expect_ok("$UNSANITIZED peer add east http://127.0.0.1:%d --token-file east.token",
              start_fault_proxy("link", get_peer_port()));
    expect_ok("touch link.corrupt && qbridge send east/q corrupt-me && test ! -e link.corrupt");
    expect_output("corrupt-me", "qbridge forward >&2 && " RELEASE_ON_PEER "peek q");
    expect_output("corrupt-me", "touch link.corrupt && qbridge receive east/q --all");
    expect_exit(1, "test -e link.corrupt");
    stop_peer_server();
}

TEST(a_backup_has_no_removed_body)
{
    expect_ok("$UNSANITIZED queue create purged && seq -f secret-%%0300g 900 | $UNSANITIZED send "
              "purged --lines && "
              "printf '{\"a\":\"%%s\"}\\n' secret kept | $UNSANITIZED send q --lines && "
              "qbridge receive q --match a=secret && qbridge queue purge purged && grep -q secret "
              "node/qbridge.db");
    expect_exit(1, "qbridge node backup backup && grep -r secret backup");
    expect_output("{\"a\":\"kept\"}", "export QBRIDGE_NODE=backup; qbridge node adopt >&2 && "
                                      "qbridge node check >&2 && qbridge receive q --all");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(a_damaged_pack_is_quarantined_and_the_other_messages_flow,
                               setup_node),
        cmocka_unit_test_setup(an_expiry_and_a_selector_also_quarantine, setup_node),
        cmocka_unit_test_setup(an_apply_does_not_skip_a_quarantined_change, setup_node),
        cmocka_unit_test_setup(an_atomic_job_moves_nothing_from_a_damaged_queue, setup_node),
        cmocka_unit_test_setup(a_salvage_reports_commits_that_a_damaged_log_has_lost, setup_node),
        cmocka_unit_test_setup(a_salvage_dead_letters_the_messages_whose_entries_are_lost,
                               setup_node),
        cmocka_unit_test_setup(a_damaged_decision_log_decides_nothing, setup_node),
        cmocka_unit_test_setup(a_message_that_is_altered_between_peers_is_sent_again,
                               setup_online_peer),
        cmocka_unit_test_setup(a_backup_has_no_removed_body, setup_node),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
