/* Processors that consume from the broker. */
#include "harness/api.h"
#include "rabbitmq/suite.h"

#include <postgresql/libpq-fe.h>

TEST(a_processor_acknowledges_outcomes_and_keeps_its_retries)
{
    use_queue_with_limit(0);
    expect_ok("printf '%%s\\n' good bad flaky later | qbridge send $Q --lines");
    expect_exit(5, "qbridge process $Q --backoff 10ms --workers 2 -- handler-with-failures");
    expect_output("bad 0\nflaky 0\nflaky 1\nflaky 2\ngood 0\nlater 0", "sort seen");
    expect_output("bad", "qbridge peek dead-xact");
    expect_output("later", "qbridge peek retries:$Q");
    expect_ok("qbridge queue requeue $Q && " FORWARD);
    expect_output("bad\nlater", "qbridge process $Q -- sh -c 'cat; echo' | sort");
    assert_int_equal(
        get_queue_depth("retries:$Q") + get_queue_depth("$Q") + get_queue_depth("dead-xact"), 0);
}

TEST(a_killed_processor_loses_and_duplicates_no_outcome)
{
    expect_ok("qbridge send $Q once");
    expect_exit(KILLED, "qbridge process $Q -- sh -c 'kill -9 $PPID'");
    expect_ready(broker_get_queue_name(), 1);
    expect_exit(KILLED, "FAULT_AT=unacknowledged:1 qbridge-faulty process $Q -- cat");
    assert_string_equal(get_last_stdout(), "once");
    expect_ready(broker_get_queue_name(), 1);
    expect_output("", "qbridge process $Q -- cat");
    expect_ready(broker_get_queue_name(), 0);
}

TEST(a_group_survives_the_broker_and_keeps_its_order_there)
{
    expect_ok("$UNSANITIZED topic create events && $UNSANITIZED topic subscribe events --to $Q && "
              "$UNSANITIZED queue set q --retain 1h");
    setenv("QBRIDGE_AMQP_PASSWORD", BROKER_PASSWORD, 1);
    expect_ok("printf '%%s\\n' flaky second third | qbridge send events --lines --group g");
    expect_ok("qbridge process $Q --backoff 10ms --workers 3 -- handler-with-failures");
    expect_output("flaky 0\nflaky 1\nflaky 2\nsecond 0\nthird 0", "cat seen");

    expect_ok("$UNSANITIZED send q again --group h && $UNSANITIZED move --from q --to events && "
              "$UNSANITIZED replay q --since 1h --to events");
    unsetenv("QBRIDGE_AMQP_PASSWORD");
    expect_ready(broker_get_queue_name(), 2);
    expect_output("[\"h\",{}]\n[\"h\",{}]",
                  "qbridge receive $Q --limit 2 --json | jq -c '[.group, .headers]'");
}

TEST(a_job_does_not_overtake_a_retry_of_its_group)
{
    expect_ok("$UNSANITIZED send $Q first --group g");
    expect_exit(5, "$UNSANITIZED process $Q --backoff 1h -- sh -c 'exit 75'");
    expect_ok("$UNSANITIZED send $Q second --group g && $UNSANITIZED send $Q other --group h");
    expect_output("other", "qbridge receive $Q --all");
    expect_output("first\nsecond",
                  "$UNSANITIZED receive retries:$Q --delayed && qbridge receive $Q --all");
    expect_ready(broker_get_queue_name(), 0);
}

typedef struct worker_state {
    PGconn *connection;
    qbr_resource *resource;
} worker_state;

static qbr_status start_worker(void **out, void *address, qbr_node *worker_node,
                               qbr_error *worker_error)
{
    worker_state *worker = *out = calloc(1, sizeof *worker);
    worker->connection = PQconnectdb(address);
    return qbr_resource_postgres(&worker->resource, worker_node, worker->connection,
                                 QBR_COMMIT_MARKER, worker_error);
}

static void end_worker(void *context)
{
    worker_state *worker = context;
    qbr_resource_close(worker->resource);
    PQfinish(worker->connection);
    free(worker);
}

static qbr_outcome insert_row(void *context, const qbr_message *message, qbr_tx *tx,
                              qbr_error *reason)
{
    const worker_state *worker = context;
    const char *body = qbr_message_body(message, nullptr);
    if (qbr_tx_enlist(tx, worker->resource, reason) != QBR_OK)
        return QBR_OUTCOME_STOP;
    PQclear(PQexecParams(worker->connection,
                         "INSERT INTO dst SELECT * FROM json_populate_record(NULL::dst, $1)", 1,
                         nullptr, &body, nullptr, nullptr, 0));
    return QBR_OUTCOME_COMMIT;
}

/* Item 7 fails at commit, after the store has prepared its inbox key. */
TEST(a_handlers_work_happens_once_and_a_failed_commit_leaves_no_key)
{
    qbr_processor *processor = nullptr;
    create_tables();
    offer_items_twice(50);
    run_sql(
        "CREATE TABLE known AS SELECT generate_series(1, 50) AS id EXCEPT SELECT 7; ALTER TABLE "
        "known ADD PRIMARY KEY (id);"
        "ALTER TABLE dst ADD FOREIGN KEY (id) REFERENCES known INITIALLY DEFERRED");
    const qbr_processor_options options = {.size = sizeof options,
                                           .queue = getenv("Q"),
                                           .handler = insert_row,
                                           .context = getenv("DB"),
                                           .workers = 4,
                                           .max_attempts = 2,
                                           .backoff_ms = 1,
                                           .on_worker_start = start_worker,
                                           .on_worker_end = end_worker};
    reopen_node();
    assert_ok(qbr_processor_new(&processor, node, &options, &error));
    assert_ok(qbr_processor_run(processor, &error));
    qbr_processor_free(processor);
    close_node(nullptr);
    expect_sql("49|49", COUNT_ROWS_SQL);
    expect_output("[7,2]",
                  "qbridge peek dead-xact --json | jq -c '[(.body | fromjson.id), .attempts]'");
    expect_ready(broker_get_queue_name(), 0);
}

int run_handler_tests(void)
{
    const struct CMUnitTest tests[] = {
        BROKER_TEST(a_processor_acknowledges_outcomes_and_keeps_its_retries),
        BROKER_TEST(a_killed_processor_loses_and_duplicates_no_outcome),
        BROKER_TEST(a_group_survives_the_broker_and_keeps_its_order_there),
        BROKER_TEST(a_job_does_not_overtake_a_retry_of_its_group),
        BROKER_TEST(a_handlers_work_happens_once_and_a_failed_commit_leaves_no_key),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
