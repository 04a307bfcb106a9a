/* Tests offer and take with their options, with bad items and with configuration errors. */
#include <signal.h>

#include "connectors/suite.h"

#define OFFER_FROM "qbridge offer $COMMIT --db \"$DB\" --to q --table "
#define TAKE_INTO "qbridge take $COMMIT --db \"$DB\" --from q --table "

static const char *peek_queued_ids(void)
{
    return capture_output("qbridge peek q | jq -r .id | xargs");
}

TEST(rows_go_to_the_queue_and_back)
{
    fill_source(2500);
    expect_ok("qbridge " OFFER " $COMMIT --batch 300 --json");
    assert_contains(get_last_stdout(), "{\"moved\":2500,\"dead_lettered\":0,\"pending\":0");
    assert_contains(get_last_stdout(), format_string("\"commit\":\"%s\"", suite.commit));
    expect_output("{\"id\":1,\"note\":\"item 1\"}", "qbridge peek q --limit 1");
    expect_each_once(2500, false);
    expect_output("moved 2500 messages", "qbridge " TAKE " $COMMIT --batch 300");
    expect_sql("2500|item 999", "SELECT count(*), max(note) FROM dst");
    expect_each_once(2500, false);
    expect_all_resolved();
}

TEST(where_limit_and_order_choose_the_rows)
{
    fill_source(20);
    expect_ok(OFFER_FROM "src --where 'id > 15 OR id = 3 -- a comment' --batch 2");
    assert_string_equal(peek_queued_ids(), "3 16 17 18 19 20");
    expect_ok("qbridge queue purge q");
    expect_ok(OFFER_FROM "src --all --order-by 'id DESC' --limit 5 --batch 2");
    assert_string_equal(peek_queued_ids(), "15 14 13 12 11");
    expect_sql("9", "SELECT count(*) FROM src");
    expect_output("moved 3 messages", TAKE_INTO "dst --limit 3 --batch 2");
    assert_string_equal(peek_queued_ids(), "12 11");
}

TEST(set_keeps_the_rows_and_sends_them_as_they_were)
{
    fill_source(5);
    expect_ok(OFFER_FROM "src --where \"note <> 'sent'\" --set \"note = 'sent'\" --batch 2");
    expect_output("{\"id\":5,\"note\":\"item 5\"}", "qbridge peek q | tail -n 1");
    expect_sql("5", "SELECT count(*) FROM src WHERE note = 'sent'");
    expect_error(1, "still matches --where",
                 OFFER_FROM "src --where 'id > 0' --set \"note = 'x'\"");
    expect_error(2, "--set needs a --where", OFFER_FROM "src --all --set \"note = 'x'\"");
    expect_sql("5", "SELECT count(*) FROM src WHERE note = 'sent'");
    assert_int_equal(get_queue_depth("q"), 5);
}

TEST(columns_and_subject_determine_the_message)
{
    fill_source(1);
    expect_error(1, "would lose column \"note\"", OFFER_FROM "src --all --columns id");
    expect_ok(OFFER_FROM "src --all --columns ID --allow-loss --subject 'toys.{note}.{{x}}'");
    expect_output("toys.item 1.{x} {\"id\":1} application/json",
                  "qbridge peek q --json | jq -r '[.subject, .body, .content_type] | join(\" \")'");
}

TEST(a_dry_run_changes_nothing)
{
    fill_source(30);
    expect_output("0 20", OFFER_FROM "src --where 'id > 10' --dry-run --batch 7 --json"
                                     " | jq -r '\"\\(.moved) \\(.would_move)\"'");
    expect_output("{\"id\":30,\"note\":\"item 30\"}\nwould move 1 row",
                  OFFER_FROM "src --all --order-by 'id DESC' --limit 1 --dry-run");
    expect_sql("30", "SELECT count(*) FROM src");
    assert_int_equal(get_queue_depth("q"), 0);
    assert_int_not_equal(run_shell("$SQL <<<'SELECT * FROM qbridge_marker'"), 0);
}

TEST(composite_and_text_keys_work)
{
    run_sql(
        "CREATE TABLE pairs (id integer, a varchar(10) NOT NULL, b integer NOT NULL,"
        " PRIMARY KEY (a, b));"
        "INSERT INTO pairs VALUES (1, 'it''s', 1), (2, 'it''s', 2), (3, 'it''s', 10), (4, 'x?', 1),"
        " (5, 'z', -1), (6, 'z', 0), (7, 'zz', 0)");
    expect_ok(OFFER_FROM "pairs --where 'id <> 5' --batch 2");
    assert_string_equal(peek_queued_ids(), "1 2 3 4 6 7");
    expect_ok(TAKE_INTO "pairs");
    expect_sql("7|28", "SELECT count(*), sum(id) FROM pairs");
}

TEST(rows_that_tie_in_the_order_are_each_sent_once)
{
    fill_source(1000);
    run_sql("UPDATE src SET note = '2027-01-01 00:00:00'");
    expect_exit(KILLED,
                "FAULT_AT=decided:3 qbridge-faulty " OFFER " $COMMIT --order-by note --batch 100");
    expect_ok("qbridge " OFFER " $COMMIT --order-by note --batch 100");
    assert_int_equal(get_queue_depth("q"), 1000);
    expect_each_once(1000, false);
}

TEST(conflicts_follow_the_policy)
{
    static const char *const send =
        "qbridge send q --lines <<<$'{\"id\":1,\"note\":\"a\"}\\n"
        "{\"id\":9,\"note\":\"b\"}\\n{\"id\":9,\"note\":\"c\"}\\n{\"id\":2}'";
    fill_source(2);
    expect_output("moved 1 message, 3 discarded", "%s; " TAKE_INTO "src --on-conflict discard",
                  send);
    expect_sql("1|item 1\n2|item 2\n9|b", "SELECT * FROM src ORDER BY id");
    expect_output("moved 4 messages", "%s; " TAKE_INTO "src --on-conflict update", send);
    expect_sql("1|a\n2|item 2\n9|c", "SELECT * FROM src ORDER BY id");
    fill_source(2);
    expect_exit(5, "%s; " TAKE_INTO "src", send);
    assert_string_equal(get_last_stdout(), "moved 1 message, 3 dead-lettered");
    expect_sql("1|item 1\n2|item 2\n9|b", "SELECT * FROM src ORDER BY id");
    expect_error(1, "no primary or unique key", TAKE_INTO "dst --on-conflict update");
}

TEST(one_bad_message_in_500_is_dead_lettered)
{
    fill_source(500);
    expect_ok("qbridge " OFFER " $COMMIT");
    run_sql("DROP TABLE dst; CREATE TABLE dst (id integer, note varchar(40),"
            " CONSTRAINT not_this_one CHECK (id <> 321))");
    expect_exit(KILLED, "FAULT_AT=decided:1 qbridge-faulty " TAKE " $COMMIT --batch 500");
    expect_ok("qbridge " TAKE " $COMMIT || [ $? = 5 ]");
    expect_sql("499", "SELECT count(*) FROM dst");
    expect_output("1 q true", "qbridge peek dead-xact --json | jq -r '\"\\(.attempts) "
                              "\\(.headers[\"dead-origin\"]) \\(.headers[\"dead-reason\"] | "
                              "contains(\"not_this_one\"))\"'");
    expect_each_once(500, false);
}

TEST(duplicate_keys_and_rejected_rows_in_every_batch_are_dead_lettered)
{
    fill_source(3000);
    run_sql(
        "DROP TABLE dst; CREATE TABLE dst (id integer, note varchar(40), PRIMARY KEY (note, id), "
        "CHECK (id %% 250 <> 7));"
        "INSERT INTO dst SELECT * FROM src WHERE id %% 100 = 1");
    expect_ok("qbridge " OFFER " $COMMIT && qbridge send q '{\"id\":2999,\"note\":\"item 2999\"}'");
    expect_exit(5, "qbridge " TAKE " $COMMIT --batch 300");
    expect_sql("2988", "SELECT count(*) FROM dst");
    expect_output(capture_output("{ seq 1 100 3000; seq 7 250 3000; echo 2999; } | sort -n"),
                  "qbridge peek dead-xact | jq .id");
    expect_all_resolved();
}

TEST(one_bad_row_in_500_is_retained_and_reported)
{
    fill_source(500);
    run_sql("CREATE TABLE child (parent integer, FOREIGN KEY (parent) REFERENCES src (id));"
            "INSERT INTO child VALUES (321)");
    expect_error(5, "row 321 cannot be moved", "qbridge " OFFER " $COMMIT --batch 500");
    assert_string_equal(get_last_stdout(), "moved 499 rows, 1 left behind");
    expect_sql("321", "SELECT id FROM src");
    expect_each_once(500, false);
    expect_all_resolved();
}

TEST(many_bad_messages_of_many_kinds_leave_the_good_ones_in_order)
{
    run_sql("DROP TABLE dst; CREATE TABLE dst (id integer PRIMARY KEY, note varchar(5))");
    expect_ok("print-mixed-messages | qbridge send q --lines");
    expect_exit(5, TAKE_INTO "dst --batch 70");
    assert_string_equal(get_last_stdout(), "moved 552 messages, 48 dead-lettered");
    expect_sql("552|0", "SELECT count(*), count(note) FROM dst");
    expect_output("not JSON\n{\"id\":2}\n{\"id\":10,\"note\":\"too long\"}\n{\"colour\":1}",
                  "qbridge peek dead-xact --limit 4");
}

TEST(configuration_errors_stop_the_job_with_nothing_moved)
{
    fill_source(40);
    expect_error(1, "table \"nosuch\": the table does not exist", OFFER_FROM "nosuch --all");
    expect_error(1, "nosuch", OFFER_FROM "src --where 'nosuch = 1'");
    expect_error(1, "nosuch", OFFER_FROM "src --where 'id > 0' --set 'nosuch = 1'");
    expect_error(1, "nosuch", OFFER_FROM "src --all --order-by nosuch");
    expect_error(1, "no column \"nosuch\"", OFFER_FROM "src --all --columns id,nosuch");
    expect_error(1, "column \"nosuch\"", OFFER_FROM "src --all --subject '{nosuch}'");
    expect_error(1, "queue \"nosuch\" does not exist",
                 "qbridge offer --db \"$DB\" --table src --all --to nosuch");
    expect_error(1, "does not exist", OFFER_FROM "'src; DROP TABLE dst' --all");
    expect_sql("40", "SELECT count(*) FROM src");

    expect_ok("qbridge " OFFER " $COMMIT");
    run_sql("CREATE TABLE other (id integer, title varchar(40))");
    expect_error(1, "does not exist", TAKE_INTO "nosuch");
    expect_error(1, "the table has no column \"note\"", TAKE_INTO "other --batch 1");
    assert_int_equal(get_queue_depth("q"), 40);
    assert_int_equal(get_queue_depth("dead-xact"), 0);
    expect_all_resolved();
}

TEST(a_cascading_delete_needs_permission)
{
    fill_source(1);
    run_sql("CREATE TABLE order_lines (parent integer,"
            " FOREIGN KEY (parent) REFERENCES src (id) ON DELETE CASCADE);"
            "INSERT INTO order_lines VALUES (1)");
    expect_error(1, "would also delete rows in \"order_lines\"", "qbridge " OFFER " $COMMIT");
    expect_sql("1", "SELECT count(*) FROM order_lines");
    expect_ok("qbridge " OFFER " $COMMIT --allow-loss");
    expect_sql("0", "SELECT count(*) FROM order_lines");
}

TEST(several_jobs_share_a_table_and_a_queue)
{
    fill_source(3000);
    expect_ok("run-concurrently 'qbridge " OFFER " $COMMIT --json >>offers --batch '{7,40,300} "
              "'qbridge " TAKE " $COMMIT --batch '{7,40,300}");
    expect_output("3000", "jq -s 'map(.moved) | add' offers");
    expect_each_once(3000, true);
    expect_ok("run-concurrently 'qbridge " TAKE " $COMMIT --batch '{7,40,300}");
    expect_sql("3000|3000", "SELECT count(*), count(DISTINCT id) FROM dst");
    expect_all_resolved();
}

TEST(a_signal_stops_the_job_between_batches)
{
    fill_source(5000);
    const pid_t writer = start_shell("insert-rows-slowly 5001 5040 0.01");
    expect_ok("FAULT_AT=prepared:4 FAULT_DO='kill -TERM $PPID' qbridge-faulty " OFFER
              " $COMMIT --batch 10 --json >summary");
    assert_int_equal(wait_for_exit(writer), 0);
    assert_in_range(get_queue_depth("q"), 40, 4000);
    const char *summary = format_string("true %ld", get_queue_depth("q"));
    expect_output(summary, "jq -r '\"\\(.stopped) \\(.moved)\"' summary");
    expect_all_resolved();
    expect_each_once(5040, false);
}

TEST(a_full_queue_keeps_the_remaining_rows_in_the_table)
{
    fill_source(100);
    expect_ok("qbridge queue delete q && qbridge queue create q --max-bytes 1000");
    expect_error(1, "queue \"q\" is full", "qbridge " OFFER " $COMMIT");
    assert_in_range(get_queue_depth("q"), 15, 25);
    expect_all_resolved();
    expect_each_once(100, false);
}

TEST(an_atomic_job_moves_all_or_nothing)
{
    static const char *const jobs[] = {OFFER, TAKE};
    fill_source(9);
    for (size_t i = 0; i < QB_COUNT(jobs); i++) {
        expect_exit(KILLED, "FAULT_AT=prepared:1 qbridge-faulty %s $COMMIT --atomic --batch 2",
                    jobs[i]);
        expect_ok("qbridge tx recover");
        assert_int_equal(get_queue_depth("q"), i == 0 ? 0 : 9);
        expect_exit(KILLED, "FAULT_AT=decided:1 qbridge-faulty %s $COMMIT --atomic --batch 2",
                    jobs[i]);
        expect_ok("qbridge tx recover");
        assert_int_equal(get_queue_depth("q"), i == 0 ? 9 : 0);
        expect_each_once(9, false);
    }
    fill_source(9);
    const char *id = capture_output("qbridge " OFFER
                                    " $COMMIT --atomic --batch 2 --limit 7 --json | jq -r .run");
    expect_output(format_string("7 %s", id),
                  "qbridge peek q --json | jq -r '.headers[\"run-id\"]' | uniq -c | xargs");
    expect_error(1, "nothing was moved",
                 "qbridge send q '{\"id\":\"x\"}'; qbridge " TAKE " $COMMIT --atomic --batch 2");
    expect_sql("0", "SELECT count(*) FROM dst");
    expect_output("moved 7 messages", "qbridge " TAKE " $COMMIT --atomic --batch 2 --limit 7");
    expect_all_resolved();
}

int run_move_tests(void)
{
    const struct CMUnitTest tests[] = {
        SUITE_TEST(rows_go_to_the_queue_and_back),
        SUITE_TEST(where_limit_and_order_choose_the_rows),
        SUITE_TEST(set_keeps_the_rows_and_sends_them_as_they_were),
        SUITE_TEST(columns_and_subject_determine_the_message),
        SUITE_TEST(a_dry_run_changes_nothing),
        SUITE_TEST(composite_and_text_keys_work),
        SUITE_TEST(rows_that_tie_in_the_order_are_each_sent_once),
        SUITE_TEST(configuration_errors_stop_the_job_with_nothing_moved),
        SUITE_TEST(a_signal_stops_the_job_between_batches),
        SUITE_TEST(a_full_queue_keeps_the_remaining_rows_in_the_table),
        SUITE_TEST(an_atomic_job_moves_all_or_nothing),
    };
    /* These need a driver that gives standard SQLSTATEs, which SQLite's does not, or a dialect. */
    const struct CMUnitTest errors[] = {
        SUITE_TEST(conflicts_follow_the_policy),
        SUITE_TEST(one_bad_message_in_500_is_dead_lettered),
        SUITE_TEST(duplicate_keys_and_rejected_rows_in_every_batch_are_dead_lettered),
        SUITE_TEST(one_bad_row_in_500_is_retained_and_reported),
        SUITE_TEST(many_bad_messages_of_many_kinds_leave_the_good_ones_in_order),
        SUITE_TEST(a_cascading_delete_needs_permission),
        SUITE_TEST(several_jobs_share_a_table_and_a_queue),
    };
    return cmocka_run_group_tests_name("moves", tests, nullptr, nullptr) +
           (suite.client == GENERIC_ODBC && suite.server == SQLITE
                ? 0
                : cmocka_run_group_tests_name("errors", errors, nullptr, nullptr));
}
