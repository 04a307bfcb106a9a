/* Faults that need PostgreSQL-specific features to inject. */
#include <signal.h>

#include "harness/items.h"
#include "harness/proxy.h"
#include "node/address.h"
#include "sql/commit/participant.h"

static int set_up(void **state)
{
    setup_postgres(state);
    create_tables();
    fill_source(6);
    return 0;
}

static void sleep_at_commit(const char *seconds)
{
    run_sql("CREATE FUNCTION nap() RETURNS trigger LANGUAGE plpgsql AS"
            " $$ BEGIN PERFORM pg_sleep(%s); RETURN NULL; END $$;"
            "CREATE CONSTRAINT TRIGGER nap AFTER DELETE ON src INITIALLY DEFERRED FOR EACH ROW"
            " WHEN (OLD.id = 1) EXECUTE FUNCTION nap()",
            seconds);
}

static void wait_for_commit_sleep(void)
{
    wait_until("$SQL <<<\"SELECT 1 FROM pg_stat_activity WHERE wait_event = 'PgSleep'\" | grep 1");
}

TEST(the_backend_is_terminated_between_the_phases)
{
    expect_ok(
        "FAULT_AT=decided:1 FAULT_DO=\"$SQL -c \\\"SELECT pg_terminate_backend(pid, 5000) FROM "
        "pg_stat_activity WHERE application_name = 'qbridge'\\\" >&2\" qbridge-faulty " OFFER
        " --batch 2");
    assert_string_equal(get_last_stdout(), "moved 6 rows");
    assert_int_equal(get_last_stderr()[0], 't'); /* A backend was terminated. */
    expect_all_resolved();
    expect_each_once(6, false);
}

/* Invariants 4 and 7. */
TEST(a_dead_jobs_commit_is_still_running_when_the_next_job_starts)
{
    static const char *const modes[] = {"xa", "marker"};
    sleep_at_commit("0.7");
    for (size_t i = 0; i < QB_COUNT(modes); i++) {
        const pid_t job = start_shell("exec qbridge " OFFER " --commit %s", modes[i]);
        wait_for_commit_sleep();
        kill(job, SIGKILL);
        assert_int_equal(wait_for_exit(job), KILLED);
        expect_ok("qbridge " OFFER " --commit %s", modes[i]);
        assert_int_equal(get_queue_depth("q"), 6);
        expect_all_resolved();
        expect_each_once(6, false);
        expect_ok("qbridge take --from q --db \"$DB\" --table src");
    }
}

/* Invariant 4 in isolation, without the fence that recovery runs first. */
TEST(querying_a_last_resource_waits_for_a_commit_in_flight)
{
    sql_session *last_resource = nullptr;
    xa_marker_state marker_state = XA_MARKER_UNKNOWN;
    qbr_error error;
    xa_id id;
    sleep_at_commit("0.7");
    const pid_t job = start_shell("exec qbridge " OFFER " --commit marker");
    wait_for_commit_sleep();
    kill(job, SIGKILL);
    wait_for_exit(job);
    assert_true(xa_id_parse(&id,
                            qb_span_from_text(capture_output("qbridge tx list --json | jq -r .id")),
                            XA_TRANSACTION));
    assert_int_equal(sql_session_open(&last_resource, address_connect, getenv("DB"), &error),
                     QBR_OK);
    assert_int_equal(sql_init_last_resource(last_resource, nullptr, false, &error), QBR_OK);
    assert_int_equal(last_resource->resource.ops->query_outcome(&last_resource->resource, &id,
                                                                &marker_state, &error),
                     QBR_OK);
    sql_session_close(last_resource);
    assert_int_equal(marker_state, XA_HAS_MARKER);
}

TEST(a_dead_jobs_session_that_hangs_is_terminated)
{
    sleep_at_commit("600");
    const pid_t job = start_shell("exec qbridge " OFFER);
    wait_for_commit_sleep();
    kill(job, SIGKILL);
    wait_for_exit(job);
    expect_ok("qbridge tx recover");
    run_sql("SET lock_timeout = '1s'; DROP TRIGGER nap ON src");
    expect_all_resolved();
    expect_each_once(6, false);
}

TEST(each_node_resolves_only_its_own_branches)
{
    const char *first = format_string("DB='%s' QBRIDGE_NODE=node", getenv("DB"));
    run_sql("BEGIN; INSERT INTO dst VALUES (99, 'by hand'); PREPARE TRANSACTION 'by hand'");
    const char *first_sql = format_string("%s", getenv("SQL"));
    expect_exit(KILLED, "FAULT_AT=decided:1 qbridge-faulty " OFFER " --batch 2");
    expect_exit(KILLED, "export QBRIDGE_NODE=other; qbridge queue create q;"
                        "FAULT_AT=prepared:1 qbridge-faulty " OFFER " --batch 2");
    use_new_database(POSTGRES, LIBPQ);
    create_tables();
    fill_source(6);
    expect_exit(KILLED, "export QBRIDGE_NODE=third; qbridge queue create q;"
                        "FAULT_AT=decided:1 qbridge-faulty " OFFER);
    assert_int_equal(count_prepared_transactions(), 4);

    expect_output("foreign waiting",
                  "%s; qbridge tx list --db $DB --json | jq -r .state | sort | xargs", first);
    expect_output("committed", "%s; qbridge tx recover --db $DB --json | jq -r .state", first);
    assert_int_equal(count_prepared_transactions(), 3);
    expect_output("rolled-back", "qbridge tx recover --node other --db $DB --json | jq -r .state");
    expect_output("committed", "qbridge tx recover --node third --db $DB --json | jq -r .state");
    expect_sql("by hand", "SELECT gid FROM pg_prepared_xacts");
    expect_output(
        "3 4 5 6",
        "%s -c \"ROLLBACK PREPARED 'by hand'\" -c 'SELECT id FROM src ORDER BY id' | xargs",
        first_sql);
}

TEST(a_bad_item_keeps_its_reason_and_its_count_wherever_the_job_is_killed)
{
    static const char *const steps[] = {"prepared:1", "decided:1", "finished:1"};
    run_sql("CREATE TABLE child (parent integer CONSTRAINT has_child REFERENCES src);"
            "ALTER TABLE dst ADD CONSTRAINT not_this_one CHECK (id <> 321)");
    for (size_t i = 0; i < QB_COUNT(steps); i++) {
        fill_source(500);
        run_sql("INSERT INTO child VALUES (321)");
        expect_exit(KILLED, "FAULT_AT=%s qbridge-faulty " OFFER " --batch 500", steps[i]);
        expect_error(5, "has_child", "qbridge " OFFER " --batch 500");
        expect_sql("321", "DELETE FROM child; SELECT id FROM src");

        expect_exit(KILLED,
                    "$UNSANITIZED " OFFER " && FAULT_AT=%s qbridge-faulty " TAKE " --batch 500",
                    steps[i]);
        expect_ok("qbridge " TAKE " || [ $? = 5 ]");
        expect_sql("499", "SELECT count(*) FROM dst");
        expect_output("[1,true]", "$UNSANITIZED peek dead-xact --json | jq -c '[.attempts, "
                                  "(.headers[\"dead-reason\"] | contains(\"not_this_one\"))]'");
        expect_each_once(500, false);
        expect_ok("$UNSANITIZED queue purge dead-xact");
    }
    expect_all_resolved();
}

TEST(a_reply_that_never_arrives_times_out)
{
    expect_ok("qbridge " TAKE " --commit marker");
    const int port = proxy_start(get_server_port(), "COMMIT", 2, DISCARD_REPLY);
    expect_output("moved 6 rows", "DB='%s'; qbridge " OFFER " --commit marker",
                  get_address_with_port(port));
    expect_all_resolved();
    expect_each_once(6, false);
    proxy_stop();
}

/* Invariant 1: a kill cannot expose a missing sync, so this test checks the order of events. */
TEST(the_store_syncs_before_anything_relies_on_it)
{
    expect_ok("FAULT_TRACE=xa qbridge-faulty " OFFER " --commit xa --limit 1");
    assert_contains(capture_output("uniq xa | xargs"),
                    "sync enrolled worked prepared sync decided finished");
    expect_ok("FAULT_TRACE=marker qbridge-faulty " OFFER " --commit marker --limit 1");
    assert_contains(capture_output("uniq marker | xargs"),
                    "marked sync prepared decided published sync closing");
    expect_exit(KILLED, "FAULT_AT=prepared:1 qbridge-faulty " OFFER " --commit xa");
    expect_ok("FAULT_TRACE=recovery qbridge-faulty tx recover");
    assert_contains(capture_output("uniq recovery | xargs"), "sync synced recovered");
}

TEST(a_commit_is_durable_even_if_synchronous_commit_is_off)
{
    run_sql("CREATE TABLE seen (setting text DEFAULT current_setting('synchronous_commit'))");
    expect_ok("qbridge send q {} && PGOPTIONS='-c synchronous_commit=off' qbridge take --from q"
              " --db \"$DB\" --table seen --commit marker");
    expect_sql("on", "TABLE seen");
}

TEST(markers_do_not_accumulate_in_a_long_job)
{
    fill_source(2200);
    expect_exit(KILLED, "FAULT_AT=marked:2100 qbridge-faulty " OFFER " --commit marker --batch 1");
    assert_in_range(strtol(run_sql("SELECT count(*) FROM qbridge_marker"), nullptr, 10), 2, 100);
    expect_ok("qbridge tx recover");
    expect_all_resolved();
    expect_each_once(2200, false);
}

/* Invariant 11. */
TEST(passwords_stay_out_of_the_store_and_the_errors)
{
    const char *address = format_string("postgresql://guarded:s3cr3t@127.0.0.1:%d/%s",
                                        get_server_port(), run_sql("SELECT current_database()"));
    run_sql("CREATE ROLE guarded LOGIN PASSWORD 's3cr3t'; GRANT ALL ON src TO guarded");
    expect_ok("sed -i '1i host all guarded 127.0.0.1/32 scram-sha-256' %s",
              run_sql("SHOW hba_file"));
    run_sql("SELECT pg_reload_conf(), pg_sleep(0.2)");
    expect_exit(KILLED, "DB='%s'; FAULT_AT=decided:1 qbridge-faulty " OFFER, address);
    expect_exit(1, "grep -r s3cr3t node");
    expect_error(4, "password", "qbridge tx recover");
    expect_ok("qbridge tx recover --db '%s'", address);
    expect_all_resolved();

    static const char *const invalid_addresses[] = {
        "guarded:s3cr3t2@127.0.0.1:$port/postgres",
        "guarded:x@s3cr3t@127.0.0.1:$port/postgres",
        "guarded:s3cr3t/x@127.0.0.1:$port/postgres",
        "guarded:s3cr3t%zz@127.0.0.1:$port/postgres",
        "127.0.0.1?password=s3cr3t&user=me@127.0.0.1:$port",
        "guarded:s3cr3t@[::1/postgres"};
    for (size_t i = 0; i < QB_COUNT(invalid_addresses); i++) {
        expect_error(i == 0 ? 1 : 2, i == 0 ? "password authentication failed" : "malformed",
                     "port=%d; DB=\"postgresql://%s\"; qbridge " OFFER, get_server_port(),
                     invalid_addresses[i]);
        assert_null(strstr(get_last_stderr(), "s3cr3t"));
    }
}

#define CASE(name) cmocka_unit_test_setup(name, set_up)

int main(void)
{
    const struct CMUnitTest tests[] = {
        CASE(the_backend_is_terminated_between_the_phases),
        CASE(a_dead_jobs_commit_is_still_running_when_the_next_job_starts),
        CASE(querying_a_last_resource_waits_for_a_commit_in_flight),
        CASE(a_dead_jobs_session_that_hangs_is_terminated),
        CASE(each_node_resolves_only_its_own_branches),
        CASE(a_bad_item_keeps_its_reason_and_its_count_wherever_the_job_is_killed),
        CASE(a_reply_that_never_arrives_times_out),
        CASE(the_store_syncs_before_anything_relies_on_it),
        CASE(a_commit_is_durable_even_if_synchronous_commit_is_off),
        CASE(markers_do_not_accumulate_in_a_long_job),
        CASE(passwords_stay_out_of_the_store_and_the_errors),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
