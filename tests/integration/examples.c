/* Everything under examples/. */
#include <signal.h>
#include <unistd.h>

#include "base/wait.h"
#include "harness/database.h"
#include "harness/fixture.h"

TEST(the_quickstart_moves_the_checklist)
{
    static const char *const options[] = {"", "--postgres"};
    for (size_t i = 0; i < QB_COUNT(options); i++) {
        expect_ok("QBRIDGE=$(command -v qbridge) \"$SOURCE/examples/quickstart\" %s", options[i]);
        assert_contains(get_last_stdout(), i == 0 ? "--db sqlite:" : "--db postgresql:");
        assert_contains(get_last_stdout(), "The buyer has:\nYo-yo | not wanted\n");
        assert_contains(get_last_stdout(),
                        "The finder has:\nPeanuts lunch box | wanted\nPearl chess set | wanted\n");
        assert_contains(get_last_stdout(),
                        "peek offered\n{\"description\":\"Tin robot\",\"wanted\":true}");
    }
}

/* A cmocka setup: setup_node(), with the compiled examples on the PATH, and the installation that
 * they use in "prefix". */
static int setup_examples(void **state)
{
    setup_node(state);
    const char *directory = get_shared_directory("examples", "build-examples");
    assert_int_equal(symlink(format_string("%s/prefix", directory), "prefix"), 0);
    setenv("PATH", format_string("%s/examples:%s", directory, getenv("PATH")), 1);
    return 0;
}

TEST(the_library_exports_only_the_public_api_and_compiles_as_cpp)
{
    expect_output("",
                  "nm -D --defined-only $(find prefix/ -name libqbridge.so) | awk '$3 !~ /^qbr_/'");
    expect_ok("compile-headers prefix/include");
}

TEST(an_order_and_its_email_commit_atomically)
{
    use_new_database(DEFAULT_CONFIG_POSTGRES, LIBPQ);
    run_sql(
        "CREATE TABLE orders (id serial PRIMARY KEY, customer text, item text CHECK (item <> ''))");
    expect_ok(
        "qbridge queue create outbox --max-bytes 200 && place_order $DB a@example.com 'Tin robot'");
    expect_error(1, "violates check", "place_order $DB b@example.com ''");
    expect_error(1, "is full", "place_order $DB c@example.com %0100d", 0);
    expect_sql("a@example.com", "SELECT customer FROM orders");
    expect_ok("qbridge send outbox '<Mail><to>no subject</to></Mail>' && mkdir pickup && "
              "email_worker pickup");
    expect_output("To: a@example.com\r\nSubject: Your order\r\n\r\nTin robot\r",
                  "cat pickup/*.eml");
    assert_contains(capture_output("qbridge peek dead-xact --json"), "needs a to and a subject");
    assert_int_equal(get_queue_depth("outbox"), 0);
    expect_all_resolved();
}

TEST(the_replica_follows_its_source)
{
    assert_contains(capture_output("QBRIDGE=$(command -v qbridge) \"$SOURCE/examples/replica\""),
                    "delete:\nPearl chess set|wanted\nRed tin robot|found");
}

TEST(the_collectors_audit_passes)
{
    assert_contains(capture_output("QBRIDGE=$(command -v qbridge) \"$SOURCE/examples/collector\""),
                    "last error: cannot reach peer \"tokyo\"");
    assert_contains(get_last_stdout(), "london has 11 items on its list, and 100 on offer\n");
    assert_contains(get_last_stdout(), "Each of the 600 items is in exactly one place.");
}

TEST(the_nightly_unit_offers_the_want_list)
{
    use_new_database(DEFAULT_CONFIG_POSTGRES, LIBPQ);
    expect_ok("$SQL <\"$SOURCE/schemas/postgresql/checklist.sql\"; qbridge queue create offered");
    run_sql("INSERT INTO checklist VALUES ('a', true), ('b', false)");
    expect_output(
        "1", "sed -n 's|^ExecStart=.*/bin/||p' "
             "\"$SOURCE/examples/nightly/qbridge-nightly.service\" | DATABASE=$DB sh | jq .moved");
}

TEST(the_depth_alarm_fires)
{
    const pid_t alarm = start_shell("exec depth_alarm q 2 >alarms");
    expect_ok("qbridge send q --lines $'a\\nb'");
    wait_until("grep 'q is too deep, with 2 messages' alarms");
    kill(alarm, SIGTERM);
    assert_int_equal(wait_for_exit(alarm), 0);
}

static void check_pool_under_kills(server_kind server)
{
    const int message_count = is_long_run() ? 100000 : 4000;
    const int kill_count = is_long_run() ? 100 : 6;
    uint64_t seed = 4;
    use_new_database(server, LIBPQ);
    run_sql("CREATE TABLE received (body text)");
    expect_ok("seq %d >lines && $UNSANITIZED send q --lines <lines", message_count);
    for (int i = 0; i < kill_count; i++) {
        const long initial_depth = get_queue_depth("q");
        const pid_t pool = start_shell("exec worker_pool q $DB");
        /* Every fifth pool is killed during startup, which includes recovery of the previous pool's
         * run. */
        if (i % 5 > 0)
            wait_until("[ $($UNSANITIZED queue show q --json | jq .depth) -lt %ld ]",
                       initial_depth - 100);
        qb_sleep(random_below(&seed, 30), nullptr);
        kill(pool, SIGKILL);
        assert_int_equal(wait_for_exit(pool), KILLED);
    }
    expect_ok("worker_pool q $DB");
    expect_sql(format_string("%d|%d", message_count, message_count),
               "SELECT count(*), count(DISTINCT body) FROM received");
    assert_int_equal(get_queue_depth("q") + get_queue_depth("dead-xact"), 0);
    expect_all_resolved();
}

TEST(ten_workers_that_keep_being_killed_apply_each_message_once)
{
    check_pool_under_kills(POSTGRES);
    check_pool_under_kills(DEFAULT_CONFIG_POSTGRES);
}

TEST(the_outbox_reaches_both_inboxes)
{
    expect_ok("QBRIDGE=$(command -v qbridge) \"$SOURCE/examples/outbox\"");
    assert_contains(get_last_stdout(),
                    "billing:\norder-1|order.placed|{\"item\": \"Tin robot\"}|a1\n"
                    "order-2|order.placed|{\"item\": \"Yo-yo\"}|\n");
    assert_contains(get_last_stdout(), "shipping:\norder-1|order.paid|{\"amount\": 12.50}|b2");
}

TEST(the_export_keeps_its_rows)
{
    expect_output("The shop still has 2 orders. The warehouse has:\n2|220|[\"Tin robot\",\"Pearl "
                  "chess set\"]",
                  "QBRIDGE=$(command -v qbridge) \"$SOURCE/examples/export\"");
}

#define CASE(name) cmocka_unit_test_setup(name, setup_examples)

int main(void)
{
    const struct CMUnitTest tests[] = {
        CASE(the_quickstart_moves_the_checklist),
        CASE(the_library_exports_only_the_public_api_and_compiles_as_cpp),
        CASE(an_order_and_its_email_commit_atomically),
        CASE(the_replica_follows_its_source),
        CASE(the_collectors_audit_passes),
        CASE(the_nightly_unit_offers_the_want_list),
        CASE(the_depth_alarm_fires),
        CASE(ten_workers_that_keep_being_killed_apply_each_message_once),
        CASE(the_outbox_reaches_both_inboxes),
        CASE(the_export_keeps_its_rows),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
