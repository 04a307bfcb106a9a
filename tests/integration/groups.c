/* Message groups through the command, HTTP and peers. */
#include "harness/peers.h"
#include "harness/sync.h"

#define POST CURL "-X POST "
#define GROUPS "--json | jq -r '.group // \"-\"' | paste -sd ' '"

TEST(a_retry_and_a_delay_hold_back_only_their_group)
{
    expect_ok("printf '%%s\\n' flaky a2 later a4 | $UNSANITIZED send q --lines --group a && "
              "printf '%%s\\n' bad b2 | $UNSANITIZED send q --lines --group b");
    expect_exit(5, "qbridge process q --workers 4 --backoff 10ms -- handler-with-failures");
    expect_output("flaky flaky flaky a2 later",
                  "grep -v ^b seen | cut -d ' ' -f 1 | paste -sd ' '");
    expect_output("b2 0", "grep b2 seen");
    expect_output("b", "$UNSANITIZED peek dead-xact " GROUPS);
    expect_ok("$UNSANITIZED queue purge q && $UNSANITIZED queue requeue && $UNSANITIZED send q "
              "delayed --group b --delay 1h && "
              "$UNSANITIZED send q blocked --group b --priority 7 && $UNSANITIZED send q free");
    expect_output("bad b\nfree ", "qbridge process q -- sh -c 'echo \"$(cat) $QBRIDGE_GROUP\"'");
    expect_exit(3, "qbridge receive q");
    expect_output("would move 0 messages",
                  "$UNSANITIZED queue create other && qbridge move --from q --to other --dry-run");
    expect_output("blocked", "$UNSANITIZED peek q");
    expect_ok("$UNSANITIZED node backup copy && $UNSANITIZED --node copy node adopt --new-id");
    expect_exit(3, "$UNSANITIZED --node copy receive q");
}

TEST(an_offer_takes_the_group_from_a_column_that_it_does_not_send)
{
    run_sql(
        "CREATE TABLE t (id integer PRIMARY KEY, customer text, is_sent boolean DEFAULT false);"
        "INSERT INTO t VALUES (1, 'a'), (2, NULL), (3, repeat('é', 900)), (4, repeat('é', 901))");
    expect_error(1, "the group names column \"client\"",
                 "qbridge offer --db \"$DB\" --table t --all --to q --group {client}");
    expect_ok("qbridge offer --db \"$DB\" --table t --where 'NOT is_sent' --set 'is_sent = true' "
              "--columns id --to q --group {customer}");
    expect_output("a -", "$UNSANITIZED peek q --limit 2 " GROUPS);
    expect_output("4", "$UNSANITIZED peek q --json | jq .group | sort -u | wc -l");
}

TEST(an_offer_with_groups_waits_for_a_locked_row)
{
    for (int i = 0; i < 3; i++) {
        use_new_database(i == 2 ? MARIADB : POSTGRES, i == 2 ? ODBC : LIBPQ);
        run_sql("CREATE TABLE t (id integer PRIMARY KEY, v integer); INSERT INTO t VALUES (1, 0), "
                "(2, 0), (3, 0)");
        const pid_t writer =
            start_shell("{ echo 'BEGIN; UPDATE t SET v = 1 WHERE id = 1;'; echo '\\! touch "
                        "locked'; wait-for-file locked; sleep 0.3; echo 'COMMIT;'; } | $SQL");
        expect_ok("wait-for-file locked && $UNSANITIZED offer --db \"$DB\" --table t --all --to q "
                  "--group g %s",
                  i == 1 ? "--order-by 'id + 0'" : "");
        assert_int_equal(wait_for_exit(writer), 0);
        expect_output(
            "1 1,2 0,3 0",
            "rm locked; $UNSANITIZED receive q --all | jq -r '\"\\(.id) \\(.v)\"' | paste -sd ,");
    }
}

TEST(a_key_with_several_spellings_keeps_order_with_its_table)
{
    static const struct {
        server_kind server;
        const char *type, *plain, *ambiguous;
    } cases[] = {{POSTGRES, "numeric", "1", "1.0"},
                 {POSTGRES, "float8", "0", "'-0'"},
                 {MARIADB, "varchar(9) CHARACTER SET utf8mb4", "'e'", "'é'"},
                 {MARIADB, "varchar(9)", "'a'", "'a '"},
                 {SQLITE, "", "1", "1.0"}};
    for (size_t i = 0; i < QB_COUNT(cases); i++) {
        use_sync_database(cases[i].server, cases[i].server == POSTGRES ? LIBPQ : ODBC,
                          format_string("id %s NOT NULL PRIMARY KEY", cases[i].type));
        expect_ok("$UNSANITIZED sync --db \"$DB\" --to q --table t");
        run_sql("INSERT INTO t VALUES (%s); DELETE FROM t; INSERT INTO t VALUES (%s)",
                cases[i].plain, cases[i].ambiguous);
        expect_output("false false true",
                      SYNC "t >/dev/null && $UNSANITIZED peek q --json | jq '.headers | "
                           "has(\"previous-group\")' | paste -sd ' '");
        expect_output("c", "$UNSANITIZED process q --limit 1 -- sh -c 'jq -r .op; ! $UNSANITIZED "
                           "receive q --all'");
    }
}

TEST(a_change_has_its_table_and_keys_as_groups)
{
    use_sync_database(POSTGRES, LIBPQ, "id integer PRIMARY KEY, v text");
    expect_ok(SYNC "t && $UNSANITIZED queue purge q");
    run_sql("INSERT INTO t VALUES (1, 'a'); UPDATE t SET v = 'b'; UPDATE t SET id = 2; DELETE FROM "
            "t; TRUNCATE t");
    expect_output("public.t:{\"id\":1} null\npublic.t:{\"id\":1} null\npublic.t:{\"id\":2} "
                  "public.t:{\"id\":1}\npublic.t:{\"id\":2} null\npublic.t null",
                  SYNC "t >/dev/null && $UNSANITIZED peek q --json | jq -r '\"\\(.group) "
                       "\\(.headers[\"previous-group\"])\"'");
}

TEST(an_http_lease_blocks_its_group_for_every_reader)
{
    expect_ok(CURL "-f \"$API/queues/q/messages?lines&group=a\" --data-binary $'a1\\na2\\na3' && "
                   "$UNSANITIZED send east/q b1 --group b --header k=v && $UNSANITIZED send east/q "
                   "b2 --group b");
    expect_output("a1 a\nb1 b", POST "\"$API/queues/q/receive?limit=9\" | tee received | jq -r "
                                     "'.messages[] | \"\\(.body) \\(.group)\"'");
    expect_output("{\"k\":\"v\"}", "jq -c .messages[1].headers received");
    expect_exit(3, "qbridge receive east/q");
    expect_exit(3, RELEASE_ON_PEER "receive q");
    expect_ok(POST "-f \"$API/receipts/$(jq -r .messages[0].receipt received)/commit\" && " POST
                   "-f \"$API/receipts/$(jq -r .messages[1].receipt received)/retry?delay=1h\"");
    expect_output("a2 a\na3 a",
                  "qbridge process east/q --workers 4 -- sh -c 'echo \"$(cat) $QBRIDGE_GROUP\"'");
    stop_peer_server();
}

TEST(overlapping_batches_from_a_peer_take_a_whole_group)
{
    expect_ok("seq 300 | " RELEASE_ON_PEER "send q --lines --group a");
    expect_output("moved 300 messages", "qbridge move --from east/q --to q --batch 7");
    expect_output("a", "$UNSANITIZED peek q --json | jq -r .group | uniq");
    expect_ok("qbridge receive q --all --batch 7 | diff - <(seq 300)");
    stop_peer_server();
}

TEST(a_peer_unblocks_a_group_after_the_database_commits)
{
    use_new_database(POSTGRES, LIBPQ);
    run_sql("CREATE TABLE t (id integer)");
    start_peer_server();
    expect_ok("seq -f '{\"id\":%%g}' 2 | " RELEASE_ON_PEER "send q --lines --group a");
    expect_exit(KILLED, "FAULT_AT=finished:1 qbridge-faulty take --from east/q --db \"$DB\" "
                        "--table t --limit 1 --commit xa");
    expect_sql("1", "SELECT id FROM t");
    expect_exit(3, RELEASE_ON_PEER "receive q");
    expect_output("{\"id\":2}",
                  "$UNSANITIZED tx recover >/dev/null && " RELEASE_ON_PEER "receive q");
    stop_peer_server();
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(a_retry_and_a_delay_hold_back_only_their_group, setup_node),
        cmocka_unit_test_setup(an_offer_takes_the_group_from_a_column_that_it_does_not_send,
                               setup_postgres),
        cmocka_unit_test_setup(an_offer_with_groups_waits_for_a_locked_row, setup_node),
        cmocka_unit_test_setup(a_key_with_several_spellings_keeps_order_with_its_table, setup_node),
        cmocka_unit_test_setup(a_change_has_its_table_and_keys_as_groups, setup_node),
        cmocka_unit_test_setup(an_http_lease_blocks_its_group_for_every_reader, setup_online_peer),
        cmocka_unit_test_setup(a_peer_unblocks_a_group_after_the_database_commits,
                               setup_offline_peer),
        cmocka_unit_test_setup(overlapping_batches_from_a_peer_take_a_whole_group,
                               setup_online_peer),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
