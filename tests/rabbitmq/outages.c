/* Outages of the database or the broker do not count towards a delivery limit, and hang no job. */
#include "base/wait.h"
#include "harness/api.h"
#include "rabbitmq/suite.h"

/* With a delivery limit of 0, the broker drops any message that is requeued after delivery. */
TEST(no_command_prefetches_more_than_it_consumes)
{
    use_queue_with_limit(0);
    create_tables();
    offer_items(500);
    for (int i = 0; i < 3; i++)
        expect_ok("qbridge receive $Q");
    expect_ok("qbridge " TAKE_FROM_BROKER " --limit 137 --batch 10");
    expect_ok("qbridge process $Q --limit 10 --workers 3 -- true");
    expect_error(2, "cannot peek at queue", "qbridge peek $Q");
    expect_error(2, "cannot peek at queue", "qbridge " TAKE_FROM_BROKER " --dry-run");
    expect_error(2, "cannot read queue", "qbridge " TAKE_FROM_BROKER " --subject src");
    expect_error(2, "--atomic cannot", "qbridge " TAKE_FROM_BROKER " --atomic");
    expect_error(2, "exchange cannot be read", "qbridge receive \"$BROKER?exchange=amq.topic\"");
    expect_error(2, "broker's own tools", "qbridge queue purge $Q");
    expect_exit(1, "qbridge take --from $Q --db \"$DB\" --table missing");
    /* This job's message is requeued, and so dropped, which shows that the limit applies. */
    expect_exit(KILLED, "FAULT_AT=worked:1 qbridge-faulty " TAKE_FROM_BROKER " --limit 1");
    expect_ready(format_string("%s-limited", broker_get_queue_name()), 349);
    expect_output("moved 349 messages", "qbridge " TAKE_FROM_BROKER);
}

TEST(a_batch_that_finishes_after_a_later_batch_still_counts_against_the_limit)
{
    use_queue_with_limit(0);
    create_tables();
    offer_items(400);
    expect_output(
        "moved 300 messages",
        "FAULT_AT=finished:3 FAULT_DO='sleep 1; touch held' qbridge-faulty " TAKE_FROM_BROKER
        " --limit 300 --batch 10 --commit xa && [ -e held ]");
    expect_ready(format_string("%s-limited", broker_get_queue_name()), 100);
}

TEST(a_database_outage_requeues_no_message)
{
    use_queue_with_limit(0);
    create_tables();
    const int port = start_fault_proxy("database", get_server_port());
    const pid_t consumer =
        start_shell("exec qbridge take --from \"$Q&heartbeat=1\" --db %s --table dst --follow",
                    get_address_with_port(port));
    offer_items(1);
    wait_until("$SQL <<<'SELECT count(*) FROM dst' | grep -x 1");
    expect_ok("touch database.cut");
    offer_items(200);
    qb_sleep(3500, nullptr); /* Longer than the broker's heartbeat timeout. */
    expect_ok("grep 'trying again' jobs.log && rm database.cut");
    wait_until("$SQL <<<'SELECT count(*) FROM dst' | grep -x 200");
    expect_prompt_stop(consumer);
    expect_sql("200|200", COUNT_ROWS_SQL);
}

TEST(an_outage_that_exceeds_the_consumer_timeout_counts_as_one_delivery)
{
    static const char settings[] =
        "$RABBITMQ ctl $BROKER_DIR eval 'application:set_env(rabbit, consumer_timeout, %d), "
        "application:set_env(rabbit, channel_tick_interval, %d).'";
    use_queue_with_limit(1);
    create_tables();
    run_sql(
        "CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RAISE disk_full; END';"
        "CREATE TRIGGER outage BEFORE INSERT ON dst EXECUTE FUNCTION refuse()");
    offer_items(20);
    expect_ok(settings, 200, 50);
    const pid_t consumer = start_shell("exec qbridge " TAKE_FROM_BROKER " --follow");
    wait_until("grep 'trying again' jobs.log");
    qb_sleep(2000, nullptr);
    expect_ready(format_string("%s-limited", broker_get_queue_name()), 20);
    expect_ok(settings, 1800000, 60000);
    run_sql("DROP TRIGGER outage ON dst");
    wait_until("$SQL <<<'SELECT count(*) FROM dst' | grep -x 20");
    expect_prompt_stop(consumer);
    expect_sql("20|20", COUNT_ROWS_SQL);
}

static void record_activity(void *activity, qbr_activity new_activity, const char *last_error)
{
    (void)last_error;
    *(_Atomic qbr_activity *)activity = new_activity;
}

static void *run_move(void *move)
{
    qbr_error failure;
    return qbr_move_run(move, &failure) == QBR_OK ? move : nullptr;
}

static void wait_for_activity(const _Atomic qbr_activity *activity, bool stalled)
{
    for (const int64_t deadline = qb_monotonic_ms() + scale_timeout(30000);
         (*activity == QBR_STALLED) != stalled; qb_sleep(10, nullptr))
        assert_true(qb_monotonic_ms() < deadline);
}

TEST(a_job_is_stalled_for_as_long_as_its_messages_wait)
{
    _Atomic qbr_activity activity = QBR_LOOKING;
    qbr_move *move = nullptr;
    pthread_t thread;
    void *result = nullptr;
    expect_ok("touch link.cut; $UNSANITIZED send q one");
    const qbr_move_options options = {.size = sizeof options,
                                      .job = QBR_MOVE,
                                      .from = "q",
                                      .to = start_queue_proxy("link"),
                                      .wait_ms = QBR_WAIT_FOREVER};
    reopen_node();
    qbr_node_set_pulse(node, record_activity, &activity);
    assert_ok(qbr_move_new(&move, node, &options, &error));
    assert_true(qb_thread_start(&thread, run_move, move));
    wait_for_activity(&activity, true);
    expect_ok("$UNSANITIZED send q two");
    wait_until("$UNSANITIZED queue show outgoing:%s | grep 'depth: *2'", options.to);
    assert_int_equal(activity, QBR_STALLED);
    expect_ok("rm link.cut");
    wait_for_activity(&activity, false);
    qbr_move_stop(move);
    pthread_join(thread, &result);
    assert_non_null(result);
    qbr_move_free(move);
    close_node(nullptr);
    expect_ready(broker_get_queue_name(), 2);
}

TEST(a_blocked_broker_stalls_a_job_that_can_still_stop)
{
    create_tables();
    fill_source(2000);
    run_sql("ALTER TABLE src ALTER note TYPE text; UPDATE src SET note = repeat('x', 10000); ALTER "
            "TABLE dst ALTER note TYPE text");
    expect_ok("$RABBITMQ ctl $BROKER_DIR set_vm_memory_high_watermark absolute 1");
    const pid_t producer = start_shell("exec qbridge " OFFER_TO_BROKER " --follow");
    wait_until("$UNSANITIZED queue list | grep 'blocks publishers: low on memory'");
    expect_sql("0", "SELECT count(*) FROM src");
    expect_prompt_stop(producer);
    expect_ok("grep 'wait: .*blocks publishers' jobs.log");
    expect_ok("$RABBITMQ ctl $BROKER_DIR set_vm_memory_high_watermark 0.4");
    wait_until(FORWARD);
    expect_ok("qbridge " TAKE_FROM_BROKER);
    expect_sql("2000|2000", COUNT_ROWS_SQL);
}

TEST(a_suspended_broker_stalls_jobs_that_can_still_stop)
{
    create_tables();
    setenv("Q", format_string("%s&heartbeat=1", getenv("Q")), 1);
    const pid_t jobs[] = {start_shell("exec qbridge " OFFER_TO_BROKER " --follow 2>offer.log"),
                          start_shell("exec qbridge " TAKE_FROM_BROKER " --follow 2>take.log"),
                          start_shell("exec qbridge watch $Q --above 5 2>watch.log")};
    fill_source(1);
    wait_until("$SQL <<<'SELECT count(*) FROM dst' | grep -x 1");
    expect_ok("$RABBITMQ signal $BROKER_DIR STOP");
    run_sql("INSERT INTO src VALUES (2, 'late')");
    wait_until("grep 'timed out' offer.log && grep 'timed out' take.log && "
               "grep 'timed out' watch.log");
    const pid_t late_job = start_shell("exec qbridge move --from q --to $Q");
    for (size_t i = 0; i < QB_COUNT(jobs); i++)
        expect_prompt_stop(jobs[i]);
    wait_until("ls -l /proc/%d/fd | grep socket", late_job);
    expect_prompt_stop(late_job);
    expect_ok("$RABBITMQ signal $BROKER_DIR CONT");
    wait_until(FORWARD);
    wait_until("qbridge " TAKE_FROM_BROKER " && $SQL <<<'SELECT count(*) FROM dst' | grep -x 2");
}

int run_outage_tests(void)
{
    const struct CMUnitTest tests[] = {
        BROKER_TEST(no_command_prefetches_more_than_it_consumes),
        BROKER_TEST(a_batch_that_finishes_after_a_later_batch_still_counts_against_the_limit),
        BROKER_TEST(a_database_outage_requeues_no_message),
        BROKER_TEST(an_outage_that_exceeds_the_consumer_timeout_counts_as_one_delivery),
        BROKER_TEST(a_job_is_stalled_for_as_long_as_its_messages_wait),
        BROKER_TEST(a_blocked_broker_stalls_a_job_that_can_still_stop),
        BROKER_TEST(a_suspended_broker_stalls_jobs_that_can_still_stop),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
