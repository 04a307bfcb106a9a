/* Jobs with --follow, under late commits, outages, connection pools and stalled connections. */
#include <signal.h>

#include "base/wait.h"
#include "harness/items.h"
#include "harness/proxy.h"

#define SYNC "sync --db \"$DB\" --table src --to q"
#define APPLY "take --apply --from q --db \"$DB\" --table copy"

static int set_up(void **state)
{
    setup_postgres(state);
    create_tables();
    return 0;
}

static void stop_job(pid_t job, int status)
{
    kill(job, SIGTERM);
    if (wait_for_exit(job) != status)
        fail_msg("%s", capture_output("tail jobs.log"));
}

static void wait_for_query_result(const char *query, const char *expected)
{
    wait_until("[ \"$($SQL <<<\"%s\")\" = '%s' ]", query, expected);
}

static void wait_for_depth(int expected)
{
    wait_until("$UNSANITIZED queue show q --json | grep '\"depth\":%d,'", expected);
}

TEST(a_row_that_commits_late_arrives_once)
{
    static const char *const jobs[] = {OFFER, SYNC};
    for (size_t i = 0; i < QB_COUNT(jobs); i++) {
        expect_ok("qbridge %s; qbridge queue purge q; rm -f open; mkfifo open", jobs[i]);
        const pid_t writer =
            start_shell("(echo 'BEGIN; INSERT INTO src VALUES (1);'; cat open) | $SQL");
        wait_for_query_result(
            "SELECT count(*) FROM pg_stat_activity WHERE state = 'idle in transaction'", "1");
        run_sql("INSERT INTO src VALUES (2)");
        const pid_t job = start_shell("exec qbridge %s --follow", jobs[i]);
        wait_for_depth(1);
        expect_ok("echo 'COMMIT;' >open");
        assert_int_equal(wait_for_exit(writer), 0);
        wait_for_depth(2);
        stop_job(job, 0);
        expect_output("2 1", "qbridge peek q | jq '.id // .key.id' | xargs");
    }
}

TEST(a_signal_in_mid_batch_takes_only_what_was_sent)
{
    fill_source(3000);
    const pid_t writer = start_shell("insert-rows-slowly 3001 3040 0.01");
    expect_ok("FAULT_AT=worked:5 FAULT_DO='kill -TERM $PPID' qbridge-faulty " OFFER
              " --follow --batch 10");
    assert_int_equal(wait_for_exit(writer), 0);
    assert_in_range(get_queue_depth("q"), 50, 2999);
    expect_all_resolved();
    expect_each_once(3040, false);
}

TEST(a_branch_is_resolved_after_an_outage_with_no_new_work)
{
    static const char *const jobs[] = {OFFER, TAKE " --commit xa", TAKE " --commit marker", SYNC};
    for (size_t i = 0; i < QB_COUNT(jobs); i++) {
        const bool takes = qb_span_starts_with(qb_span_from_text(jobs[i]), TAKE);
        expect_ok("$UNSANITIZED queue purge q; : >jobs.log");
        fill_source(3);
        if (takes)
            expect_ok("$UNSANITIZED " OFFER);
        setenv("CRASH", get_server_command("crash"), 1);
        const pid_t job = start_shell("rm -f down; FAULT_AT=decided:1 FAULT_DO=\"$CRASH && touch "
                                      "down\" exec qbridge-faulty %s --follow",
                                      jobs[i]);
        wait_until("test -e down");
        expect_ok("sleep 0.5; %s; rm down", get_server_command("start"));
        const int64_t restarted_at = qb_monotonic_ms();
        wait_for_query_result("SELECT count(*) FROM pg_prepared_xacts", "0");
        wait_for_depth(takes ? 0 : 3);
        wait_until("[ -z \"$($UNSANITIZED tx list)\" ]");
        assert_in_range(qb_monotonic_ms() - restarted_at, 0, scale_timeout(15000));
        if (!strstr(jobs[i], "marker"))
            wait_until("grep 'working again' jobs.log");
        stop_job(job, 0);
        expect_sql(takes ? "3" : "0", "SELECT count(*) FROM dst");
    }
}

TEST(a_follower_retries_an_outage_but_not_a_configuration_error)
{
    fill_source(1);
    expect_error(1, "does not exist", "DB=${DB}x; qbridge " OFFER " --follow");
    expect_ok("%s", get_server_command("stop"));
    const pid_t stopped = start_shell("exec qbridge " TAKE " --follow");
    const pid_t job = start_shell("exec qbridge " OFFER " --follow");
    wait_until("[ $(grep -c 'trying again' jobs.log) = 2 ]");
    stop_job(stopped, 0);
    expect_ok("%s", get_server_command("start"));
    wait_for_depth(1);
    stop_job(job, 0);
}

TEST(a_follower_waits_for_queue_capacity_and_tries_a_rejected_item_once)
{
    fill_source(100);
    expect_ok("qbridge queue delete q && qbridge queue create q --max-bytes 500");
    const pid_t offer = start_shell("exec qbridge " OFFER " --follow");
    wait_until("grep 'is full' jobs.log");
    const pid_t take = start_shell("exec qbridge " TAKE " --follow");
    wait_for_query_result("SELECT count(*) FROM dst", "100");
    expect_ok("qbridge send q bad");
    wait_until("qbridge peek dead-xact | grep bad");
    stop_job(offer, 0);
    stop_job(take, 5);

    const pid_t retry = start_shell(
        "exec qbridge take --from dead-xact --db $DB --table dst --follow --json >summary");
    expect_ok("qbridge send q '{\"id\":101}' --ttl 1ms");
    wait_for_query_result("SELECT count(*) FROM dst", "101");
    stop_job(retry, 5);
    expect_output("1", "jq .left summary");
}

TEST(order_holds_for_each_key_through_forced_retries)
{
    run_sql(
        "CREATE TABLE copy (LIKE src INCLUDING ALL); CREATE TABLE seen (n serial, id integer, note "
        "text); CREATE SEQUENCE calls;"
        "CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN IF nextval('calls') "
        "%% 1777 = 0 THEN"
        " RAISE serialization_failure; END IF; INSERT INTO seen (id, note) VALUES (NEW.id, "
        "NEW.note); RETURN NULL; END $$;"
        "CREATE TRIGGER note AFTER INSERT OR UPDATE ON copy FOR EACH ROW EXECUTE FUNCTION note();"
        "INSERT INTO src SELECT generate_series(1, 10), '0'");
    const pid_t sync = start_shell("exec qbridge " SYNC " --follow --batch 100");
    const pid_t apply = start_shell("exec qbridge " APPLY " --follow --batch 100 --fire-triggers");
    wait_for_query_result("SELECT count(*) FROM seen", "10");
    for (int i = 1; i <= 1000; i++) {
        run_sql("UPDATE src SET note = %d", i);
        if (i % 200 == 0)
            run_sql("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE application_name "
                    "= 'qbridge'");
    }
    wait_for_query_result("SELECT count(*) FROM seen", "10010");
    stop_job(sync, 0);
    stop_job(apply, 0);
    expect_sql("0|t",
               "SELECT count(*), (SELECT last_value > 10010 FROM calls) FROM (SELECT note::int + 1 "
               "<> row_number()"
               " OVER (PARTITION BY id ORDER BY n) AS wrong FROM seen) numbered WHERE wrong");
}

TEST(columns_change_under_following_jobs_with_old_messages_queued)
{
    fill_source(2);
    const pid_t offer = start_shell("exec qbridge " OFFER " --follow");
    wait_for_depth(2);
    run_sql(
        "ALTER TABLE src ADD price numeric; ALTER TABLE dst ADD price numeric(4, 1); INSERT INTO "
        "src VALUES (3, 'x', 1.5)");
    const pid_t take = start_shell("exec qbridge " TAKE " --follow");
    wait_for_query_result("SELECT count(*), sum(price) FROM dst", "3|1.5");
    run_sql("ALTER TABLE dst DROP note; INSERT INTO src VALUES (4, 'kept', 1)");
    wait_until("qbridge peek dead-xact | grep kept");
    run_sql(
        "ALTER TABLE src DROP note, ALTER price TYPE text; INSERT INTO src VALUES (5, '2.55'), (6, "
        "'2.5')");
    wait_for_query_result("SELECT count(*), sum(price) FROM dst", "4|4.0");
    stop_job(offer, 0);
    stop_job(take, 5);
    expect_each_once(6, false);
}

/* The take has used the old columns, and is paused while messages that fit only those columns are
 * queued. */
TEST(a_destination_that_narrows_under_a_following_take_loses_no_value)
{
    static const struct {
        server_kind server;
        client_kind client;
        const char *retype;
    } cases[] = {{POSTGRES, LIBPQ, "ALTER price TYPE"},
                 {POSTGRES, ODBC, "ALTER price TYPE"},
                 {MARIADB, ODBC, "MODIFY price"}};
    for (size_t i = 0; i < QB_COUNT(cases); i++) {
        use_new_database(cases[i].server, cases[i].client);
        run_sql("CREATE TABLE dst (id integer, note varchar(9), price decimal(4, 2))");
        expect_ok(
            "$UNSANITIZED queue purge dead-xact; rm -f held go; $UNSANITIZED send q '{\"id\":1}'");
        const pid_t take = start_shell(
            "FAULT_AT=finished:1 FAULT_DO='touch held; wait-for-file go' exec qbridge-faulty " TAKE
            " --follow");
        wait_until("test -e held");
        expect_ok("printf '{\"id\":%%s}\\n' '2,\"price\":2.55' '3,\"note\":\"kept\"' "
                  "'4,\"price\":2.50' | $UNSANITIZED send q --lines");
        run_sql("ALTER TABLE dst DROP note, %s decimal(4, 1)", cases[i].retype);
        expect_ok("touch go");
        wait_for_depth(0);
        stop_job(take, 5);
        expect_sql("1|\n4|2.5", "SELECT * FROM dst ORDER BY id");
        expect_output("{\"id\":2,\"price\":2.55}\n{\"id\":3,\"note\":\"kept\"}",
                      "$UNSANITIZED peek dead-xact | sort");
    }
}

TEST(sync_and_apply_survive_kills_through_a_pool)
{
    static const char *const modes[] = {"xa", "marker"};
    uint64_t seed = 14;
    use_new_database(POSTGRES, POOLED_LIBPQ);
    create_tables();
    fill_source(1000);
    run_sql("CREATE TABLE copy (LIKE src INCLUDING ALL)");
    for (int round = 0; round < 12; round++) {
        const pid_t jobs[] = {
            start_shell("exec qbridge " SYNC " --follow --batch 20 --commit %s", modes[round % 2]),
            start_shell("exec qbridge " APPLY " --follow --batch 20 --commit %s",
                        modes[round / 2 % 2])};
        run_sql("UPDATE src SET note = note || '.' WHERE id %% 3 = %d", round % 3);
        for (size_t i = 0; i < QB_COUNT(jobs); i++) {
            qb_sleep(100 + random_below(&seed, 100), nullptr);
            kill(jobs[i], SIGKILL);
            assert_int_equal(wait_for_exit(jobs[i]), KILLED);
        }
    }
    expect_ok("qbridge " SYNC " && qbridge " APPLY);
    expect_sql("1000", "SELECT count(*) FROM (TABLE src INTERSECT TABLE copy) same");
    expect_all_resolved();
}

static void expect_job_survives_stall(const char *pattern)
{
    fill_source(4);
    const char *address = get_address_with_port(proxy_start(get_server_port(), pattern, 1, FREEZE));
    expect_ok("qbridge queue purge q; : >jobs.log");
    const pid_t job = start_shell("DB='%s'; exec qbridge " OFFER " --follow --batch 2", address);
    while (!proxy_was_injected())
        qb_sleep(10, nullptr);
    const pid_t stopped =
        start_shell("DB='%s'; exec qbridge " TAKE " --follow 2>/dev/null", address);
    qb_sleep(1000, nullptr);
    stop_job(stopped, 4);
    qb_sleep(10000, nullptr);
    wait_until("grep 'trying again' jobs.log");
    proxy_clear_fault();
    wait_for_depth(4);
    stop_job(job, 0);
    expect_all_resolved();
    expect_each_once(4, false);
    proxy_stop();
}

TEST(a_stalled_connection_is_reported_and_replaced_and_does_not_block_a_stop)
{
    expect_job_survives_stall("PREPARE TRANSACTION ");
    if (!is_long_run())
        return;
    use_new_database(MARIADB, ODBC);
    create_tables();
    expect_job_survives_stall("XA PREPARE ");
}

#define CASE(name) cmocka_unit_test_setup(name, set_up)

int main(void)
{
    const struct CMUnitTest tests[] = {
        CASE(a_row_that_commits_late_arrives_once),
        CASE(a_signal_in_mid_batch_takes_only_what_was_sent),
        CASE(a_branch_is_resolved_after_an_outage_with_no_new_work),
        CASE(a_follower_retries_an_outage_but_not_a_configuration_error),
        CASE(a_follower_waits_for_queue_capacity_and_tries_a_rejected_item_once),
        CASE(order_holds_for_each_key_through_forced_retries),
        CASE(columns_change_under_following_jobs_with_old_messages_queued),
        CASE(a_destination_that_narrows_under_a_following_take_loses_no_value),
        CASE(sync_and_apply_survive_kills_through_a_pool),
        CASE(a_stalled_connection_is_reported_and_replaced_and_does_not_block_a_stop),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
