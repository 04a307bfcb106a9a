/* A dry run changes nothing, and predicts the exit status and the counts of the real run. */
#include "harness/items.h"
#include "harness/peers.h"

#define TAKE "take --from q --db \"$DB\" --table dst"
#define COUNT_QUEUES "$UNSANITIZED queue list --json | jq -c '[.name, .depth]'"

/* Runs @p arguments with and then without --dry-run. Both runs must exit with @p expected_status
 * and report the same counts. */
static void expect_dry_run_matches(int expected_status, const char *arguments)
{
    const char *depths = format_string("%s", capture_output(COUNT_QUEUES));
    expect_exit(expected_status, "qbridge %s --json --dry-run >predicted", arguments);
    expect_output(depths, COUNT_QUEUES);
    expect_exit(expected_status, "qbridge %s --json >actual", arguments);
    const char *predicted =
        format_string("%s", capture_output("jq -c '[.would_move, .would_reject]' predicted"));
    expect_output(predicted, "jq -c '[.moved, .dead_lettered + .left]' actual");
}

static void send_rows(const char *queue, const char *column, int count)
{
    expect_ok("seq -f '{\"%s\":%%g}' %d | $UNSANITIZED send %s --lines", column, count, queue);
}

TEST(a_take_of_messages_that_match_no_column_fails_in_both)
{
    create_tables();
    send_rows("q", "colour", 30);
    expect_dry_run_matches(1, TAKE);
    expect_error(1, "no message in the queue fits", "qbridge " TAKE " --dry-run");
    expect_dry_run_matches(1, TAKE " --limit 5");
    send_rows("q", "id", 10);
    expect_dry_run_matches(5, TAKE " --limit 5");
    expect_dry_run_matches(5, TAKE " --batch 7");
    expect_sql("10", "SELECT count(*) FROM dst");
}

TEST(a_few_unreadable_messages_are_dead_letters_in_both)
{
    create_tables();
    expect_ok("seq -f 'text %%g' 3 | $UNSANITIZED send q --lines");
    expect_dry_run_matches(5, TAKE);
    expect_ok("seq -f 'text %%g' 10 | $UNSANITIZED send q --lines");
    expect_dry_run_matches(1, TAKE);
}

TEST(a_move_of_messages_that_are_all_too_large_fails_in_both)
{
    expect_ok("$UNSANITIZED queue create tiny --max-message-bytes 4");
    send_rows("q", "id", 20);
    expect_dry_run_matches(1, "move --from q --to tiny");
    expect_ok("$UNSANITIZED send q ok");
    expect_dry_run_matches(1, "move --from q --to tiny --atomic");
    expect_dry_run_matches(5, "move --from q --to tiny");
    expect_dry_run_matches(5, "queue requeue --to tiny");
}

TEST(one_bad_item_fails_an_atomic_job_in_both)
{
    create_tables();
    send_rows("q", "id", 10);
    send_rows("q", "colour", 1);
    expect_dry_run_matches(1, TAKE " --atomic --batch 4");

    fill_source(20);
    expect_ok("$UNSANITIZED queue create small --max-message-bytes 25");
    expect_dry_run_matches(1, "offer --db \"$DB\" --table src --all --to small --atomic");
    expect_dry_run_matches(5, "offer --db \"$DB\" --table src --all --to small");
}

TEST(an_apply_stops_at_the_same_change_in_both)
{
    run_sql("CREATE TABLE src (id integer PRIMARY KEY); CREATE TABLE dst (id integer PRIMARY KEY);"
            "INSERT INTO src VALUES (1), (2), (3)");
    expect_ok(
        "$UNSANITIZED sync --db \"$DB\" --table src --to q && $UNSANITIZED send q 'not a change'");
    run_sql("INSERT INTO src VALUES (4)");
    expect_ok("$UNSANITIZED sync --db \"$DB\" --table src --to q");
    expect_dry_run_matches(1, TAKE " --apply");
    expect_sql("3", "SELECT count(*) FROM dst");
}

TEST(a_take_from_a_peer_matches_its_dry_run)
{
    use_new_database(SQLITE, ODBC);
    create_tables();
    send_rows("east/q", "colour", 12);
    expect_dry_run_matches(1, "take --from east/q --db \"$DB\" --table dst");
    send_rows("east/q", "id", 3);
    expect_exit(5, "qbridge take --from east/q --db \"$DB\" --table dst --batch 5 --dry-run");
    assert_contains(get_last_stdout(), "would move 3 messages, 12 would be dead-lettered");
    expect_exit(5, "qbridge take --from east/q --db \"$DB\" --table dst --batch 5");
    assert_string_equal(get_last_stdout(), "moved 3 messages, 12 dead-lettered");
    stop_peer_server();
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(a_take_of_messages_that_match_no_column_fails_in_both, setup_sqlite),
        cmocka_unit_test_setup(a_few_unreadable_messages_are_dead_letters_in_both, setup_sqlite),
        cmocka_unit_test_setup(a_move_of_messages_that_are_all_too_large_fails_in_both, setup_node),
        cmocka_unit_test_setup(one_bad_item_fails_an_atomic_job_in_both, setup_sqlite),
        cmocka_unit_test_setup(an_apply_stops_at_the_same_change_in_both, setup_sqlite),
        cmocka_unit_test_setup(a_take_from_a_peer_matches_its_dry_run, setup_online_peer),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
