/* Offsets, their fence, and gaps. */
#include "kafka/suite.h"

#include <signal.h>

TEST(each_destination_takes_each_record_once)
{
    static const struct {
        server_kind kind;
        client_kind client;
    } databases[] = {{MARIADB, ODBC}, {SQLITE, ODBC}, {SQLITE, GENERIC_ODBC}, {POSTGRES, LIBPQ}};
    create_tables();
    offer_items(30);
    for (size_t i = 0; i < QB_COUNT(databases); i++) {
        use_new_database(databases[i].kind, databases[i].client);
        create_tables();
        expect_output("would move 30 messages",
                      "qbridge " TAKE_FROM_TOPIC " --dry-run | tail -n 1");
        expect_output("moved 7 messages", "qbridge " TAKE_FROM_TOPIC " --limit 7");
        expect_output("moved 23 messages", "qbridge " TAKE_FROM_TOPIC " --batch 4");
        expect_output("moved 0 messages", "qbridge take --from $Q --db \"$DB\" --table %s",
                      databases[i].kind == MARIADB ? "'`dst`'" : "DST");
        expect_sql("30|30", COUNT_ROWS_SQL);
    }
    expect_output("30 30 30 30",
                  "echo $(qbridge peek $Q | wc -l) $(qbridge receive $Q --all | wc -l)"
                  " $(qbridge process $Q -- echo | wc -l) $(qbridge move --from $Q --to q --json | "
                  "jq .moved)");
    expect_exit(3, "qbridge receive $Q");
    expect_output("moved 0 messages",
                  "qbridge process $Q -- echo && qbridge move --from $Q --to q");
    expect_output(
        "0 0 0",
        "$KAFKA tool $KAFKA_DIR consumer.group.ConsumerGroupCommand --describe --all-groups |"
        " awk -v topic=$TOPIC '$2 == topic && $1 ~ /^qbridge-q-/ { print $6 }' | xargs");
    run_sql("UPDATE qbridge_offset SET row_format = 2");
    expect_error(1, "needs a newer qbridge", "qbridge " TAKE_FROM_TOPIC);
}

TEST(a_take_that_is_killed_at_any_step_duplicates_nothing)
{
    create_tables();
    run_sql("ALTER TABLE dst ADD CHECK (id <> 2)");
    for (int step = 1, status = KILLED; status == KILLED; step++) {
        offer_items(3);
        status = run_shell("FAULT_AT=%d $REPEATED_FAULTY " TAKE_FROM_TOPIC, step);
        assert_true(status == KILLED || (status == 5 && step > 5));
        run_shell("$UNSANITIZED " TAKE_FROM_TOPIC);
        expect_each_once(3, true);
        expect_ok("$UNSANITIZED queue purge dead-xact");
    }
    expect_all_resolved();
}

TEST(a_stalled_job_is_fenced_by_the_destination)
{
    static const char *const jobs[] = {TAKE_FROM_TOPIC, "move --from $Q --to q"};
    create_tables();
    offer_items(6);
    for (size_t i = 0; i < QB_COUNT(jobs); i++) {
        expect_ok("rm -f stalled go; qbridge %s --limit 1", jobs[i]);
        const pid_t stalled_job = start_shell("FAULT_AT=%s:1 FAULT_DO='touch stalled; "
                                              "wait-for-file go' qbridge-faulty %s >stalled.out",
                                              i == 0 ? "enrolled" : "worked", jobs[i]);
        wait_until("test -e stalled");
        expect_output("moved 3 messages", "qbridge %s --limit 3 && touch go", jobs[i]);
        assert_int_equal(wait_for_exit(stalled_job), 0);
        expect_output("moved 2 messages", "cat stalled.out");
    }
    expect_sql("6|6", COUNT_ROWS_SQL);
    expect_output("6 6", "echo $(qbridge peek q | wc -l) $(qbridge peek q | sort -u | wc -l)");
}

TEST(following_bridges_share_the_partitions)
{
    pid_t bridges[2];
    create_tables();
    for (int i = 0; i < 2; i++)
        bridges[i] = start_shell("$UNSANITIZED --node bridge%d queue create q && exec qbridge "
                                 "--node bridge%d move --from \"$Q?group=$TOPIC\" --to q --follow",
                                 i, i);
    int count = 0;
    do {
        assert_true(count < 3000);
        offer_items(30);
        count += 30;
        wait_until("(( $($UNSANITIZED --node bridge0 peek q | wc -l) + $($UNSANITIZED --node "
                   "bridge1 peek q | wc -l) == %d ))",
                   count);
    } while (run_shell("[[ $($UNSANITIZED --node bridge0 peek q) && $($UNSANITIZED --node bridge1 "
                       "peek q) ]]") != 0);
    kill(bridges[0], SIGTERM);
    assert_int_equal(wait_for_exit(bridges[0]), 0);
    offer_items(30);
    wait_until("$UNSANITIZED queue show \"$Q?group=$TOPIC\" | grep 'depth: *0$'");
    kill(bridges[1], SIGTERM);
    assert_int_equal(wait_for_exit(bridges[1]), 0);
    expect_output(format_string("%d 1", count + 30),
                  "for i in 0 1; do qbridge --node bridge$i peek q --json; done | jq -rs '[length, "
                  "(group_by(.id) | map(length) | max)] | join(\" \")'");
}

TEST(a_renamed_table_does_not_take_its_records_again)
{
    static const server_kind kinds[] = {MARIADB, SQLITE, POSTGRES};
    create_tables();
    offer_items(5);
    for (size_t i = 0; i < QB_COUNT(kinds); i++) {
        use_new_database(kinds[i], ODBC);
        create_tables();
        expect_ok("qbridge " TAKE_FROM_TOPIC " --limit 3");
        run_sql("ALTER TABLE dst RENAME TO renamed");
        expect_error(1, "no longer exists", "qbridge take --from $Q --db \"$DB\" --table renamed");
        run_sql("%s", format_string("%s", strstr(get_last_stderr(), "UPDATE")));
        expect_output("moved 2 messages", "qbridge take --from $Q --db \"$DB\" --table renamed");
    }
}

TEST(destinations_that_take_turns_in_a_group_divide_the_records)
{
    use_new_topic(1);
    create_tables();
    offer_items(6);
    for (int i = 0; i < 2; i++)
        expect_ok("qbridge take --from \"$Q?group=$TOPIC\" --db \"$DB\" --table dst --limit 1 && "
                  "qbridge move --from \"$Q?group=$TOPIC\" --to q --limit 2");
    expect_sql("1\n4", "SELECT id FROM dst ORDER BY id");
    expect_output("2 3 5 6", "qbridge peek q | jq .id | xargs");
}

TEST(destinations_with_the_same_name_each_get_all_partitions)
{
    create_tables();
    offer_items(30);
    expect_ok("sqlite3 a.db 'CREATE TABLE dst (id int, note text)' && qbridge take --from $Q --db "
              "sqlite:a.db --table dst --ignore-unknown-fields --limit 1 && cp a.db b.db");
    pid_t jobs[2];
    for (int i = 0; i < 2; i++)
        jobs[i] = start_shell("exec qbridge take --from $Q --db sqlite:%c.db --table dst "
                              "--ignore-unknown-fields --follow",
                              'a' + i);
    wait_until("[[ $(for f in a b; do sqlite3 -cmd '.timeout 5000' $f.db 'SELECT count(*) FROM "
               "dst'; done | xargs) == '30 30' ]]");
    for (int i = 0; i < 2; i++) {
        kill(jobs[i], SIGTERM);
        assert_int_equal(wait_for_exit(jobs[i]), 0);
    }
}

TEST(a_database_that_is_restored_elsewhere_takes_its_records_again)
{
#define TAKE_IN_GROUP                                                                              \
    "qbridge take --from \"$Q?group=$TOPIC\" --table dst --ignore-unknown-fields --db "
    create_tables();
    offer_items(5);
    expect_ok("sqlite3 a.db 'CREATE TABLE dst (id int)' && " TAKE_IN_GROUP
              "sqlite:a.db --limit 2 && cp a.db b.db");
    expect_output("moved 3 messages", TAKE_IN_GROUP "sqlite:a.db");
    expect_output("moved 3 messages", TAKE_IN_GROUP "sqlite:b.db");
}

TEST(a_gap_stops_the_job)
{
    create_tables();
    use_new_topic(1);
    offer_items(4);
    expect_ok("qbridge " TAKE_FROM_TOPIC " --limit 1 && qbridge move --from $Q --to q");
    expect_ok("jq -n '{partitions: [{topic: env.TOPIC, partition: 0, offset: 3}]}' >offsets.json &&"
              " $KAFKA tool $KAFKA_DIR DeleteRecordsCommand --offset-json-file offsets.json");
    expect_error(1, "offsets 1 to 2 were deleted", "qbridge " TAKE_FROM_TOPIC);
    expect_error(0, "has a gap", "qbridge take --from \"$Q?gap=skip\" --db \"$DB\" --table dst");
    expect_sql("1\n4", "SELECT id FROM dst ORDER BY id");

    expect_ok("$KAFKA tool $KAFKA_DIR TopicCommand --delete --topic $TOPIC");
    wait_until("qbridge queue create $Q --partitions 1");
    expect_error(1, "the topic was created again", "qbridge move --from $Q --to q");
    offer_items(9);
    expect_error(1, "is now another", "qbridge move --from $Q --to q");
    expect_output("moved 9 messages", "qbridge move --from \"$Q?gap=skip\" --to q");
    expect_output("moved 0 messages", "qbridge move --from $Q --to q");
}

TEST(a_replica_follows_whole_transactions_key_changes_and_truncations)
{
    use_new_database(LOGICAL_POSTGRES, LIBPQ);
    run_sql("CREATE TABLE t (id int PRIMARY KEY, u int UNIQUE DEFERRABLE); INSERT INTO t SELECT n, "
            "n FROM generate_series(1, 20) n");
#define SYNC_AND_APPLY                                                                             \
    "qbridge sync --capture wal --db \"$DB\" --table t --to $Q && qbridge take --apply --from $Q " \
    "--db sqlite:copy.db --batch 3"
    expect_ok("sqlite3 copy.db 'CREATE TABLE t (id integer PRIMARY KEY, u integer UNIQUE)' "
              "&& " SYNC_AND_APPLY);
    run_sql("TRUNCATE t; INSERT INTO t SELECT n, n FROM generate_series(1, 9) n; UPDATE t SET u = "
            "10 - u; UPDATE t SET id = id + 100");
    expect_ok(SYNC_AND_APPLY " && qbridge verify --db \"$DB\" --replica sqlite:copy.db --table t");
    expect_output("moved 0 changes\nmoved 0 changes", SYNC_AND_APPLY);
    expect_output("9", "qbridge take --apply --from $Q --db sqlite:copy.db --map-table t=t2 "
                       "--create-tables >/dev/null && sqlite3 copy.db 'SELECT count(*) FROM t2'");
    expect_ok("qbridge sync --db \"$DB\" --table t --to $Q --remove");
}

int run_taking_tests(void)
{
    const struct CMUnitTest tests[] = {
        CASE(each_destination_takes_each_record_once),
        CASE(a_take_that_is_killed_at_any_step_duplicates_nothing),
        CASE(a_stalled_job_is_fenced_by_the_destination),
        CASE(following_bridges_share_the_partitions),
        CASE(a_renamed_table_does_not_take_its_records_again),
        CASE(destinations_that_take_turns_in_a_group_divide_the_records),
        CASE(destinations_with_the_same_name_each_get_all_partitions),
        CASE(a_database_that_is_restored_elsewhere_takes_its_records_again),
        CASE(a_gap_stops_the_job),
        CASE(a_replica_follows_whole_transactions_key_changes_and_truncations),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
