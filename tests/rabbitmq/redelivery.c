/* A job that fails or crashes repeatedly loses nothing to a quorum queue's delivery limit. */
#include "harness/api.h"
#include "rabbitmq/suite.h"

#define TAKE_INTO_WRONG_TABLE "take --from $Q --db \"$DB\" --table other"

static void create_wrong_table(void)
{
    create_tables();
    run_sql("CREATE TABLE other (colour text)");
}

static void send_mismatched_messages(int count)
{
    expect_ok("seq -f '{\"colour\":\"%%g\"}' %d | $UNSANITIZED send $Q --lines", count);
}

static void expect_spool_and_queue_empty(void)
{
    assert_int_equal(get_queue_depth("retries:$Q"), 0);
    assert_int_equal(get_queue_depth("$Q"), 0);
}

/* The delivery limit is a default from RabbitMQ 4.0, and set by a policy on older versions. AMQP
 * exposes neither. */
TEST(a_take_that_keeps_failing_loses_nothing_to_an_undeclared_limit)
{
    const char *queue = use_declared_queue("default", 0, "x-queue-type=quorum");
    if (!broker_is_version_4())
        expect_ok("$RABBITMQ ctl $BROKER_DIR set_policy limit '^%s$' '{\"delivery-limit\":20}'",
                  queue);
    create_wrong_table();
    run_sql("ALTER TABLE dst ADD arrival serial");
    offer_items(100);
    for (int attempt = 0; attempt < 25; attempt++)
        expect_error(1, "no message in the queue fits", "%s " TAKE_INTO_WRONG_TABLE,
                     attempt < 4 ? "qbridge" : "$UNSANITIZED");
    expect_output("moved 100 messages", "qbridge " TAKE_FROM_BROKER);
    expect_sql("100|100", COUNT_ROWS_SQL);
    expect_sql("0", "SELECT count(*) FROM dst WHERE id <> arrival");
    expect_spool_and_queue_empty();
}

TEST(a_take_that_keeps_failing_loses_nothing_to_the_lowest_limits)
{
    create_wrong_table();
    for (int limit = 0; limit <= 1; limit++) {
        use_declared_queue(format_string("limit%d", limit), 0,
                           format_string("x-queue-type=quorum x-delivery-limit=%d", limit));
        offer_items(50);
        for (int attempt = 0; attempt < 3; attempt++)
            expect_exit(1, "qbridge " TAKE_INTO_WRONG_TABLE);
        /* An equivalent address with other parameters uses the same spool. */
        expect_output("moved 50 messages",
                      "qbridge take --from \"$Q&heartbeat=5\" --db \"$DB\" --table dst");
        expect_spool_and_queue_empty();
    }
}

TEST(a_take_that_keeps_crashing_loses_and_duplicates_nothing)
{
    use_queue_with_limit(2);
    create_tables();
    offer_items(100);
    /* The first batch commits and is not acknowledged, so the spool receives duplicates. */
    expect_exit(KILLED, "FAULT_AT=unacknowledged:1 qbridge-faulty " TAKE_FROM_BROKER " --limit 10");
    for (int attempt = 0; attempt < 4; attempt++)
        expect_exit(KILLED, "FAULT_AT=worked:1 qbridge-faulty " TAKE_FROM_BROKER);
    assert_true(get_queue_depth("retries:$Q") >= 10);
    expect_output("moved 5 messages, 10 repeats ignored", "qbridge " TAKE_FROM_BROKER " --limit 5");
    expect_output("{}", "qbridge receive $Q --json | jq -c '.headers | with_entries(select(.key | "
                        "test(\"qbridge\")))'");
    expect_output("moved 84 messages", "qbridge " TAKE_FROM_BROKER);
    expect_sql("99|99", COUNT_ROWS_SQL);
    expect_spool_and_queue_empty();
}

TEST(an_apply_that_keeps_stopping_keeps_its_changes_in_order)
{
    static const char apply[] = "qbridge take --from $Q --db \"$DB\" --table copy --apply";
    static const char sync[] = "$UNSANITIZED sync --db \"$DB\" --table src --to $Q";
    use_queue_with_limit(2);
    run_sql("CREATE TABLE src (id integer PRIMARY KEY, note text); CREATE TABLE copy (LIKE src "
            "INCLUDING ALL, CONSTRAINT blocker CHECK (id <> 20));"
            "INSERT INTO src SELECT n, 'first' FROM generate_series(1, 100) n");
    expect_ok("%s", sync);
    for (int attempt = 0; attempt < 5; attempt++) {
        expect_error(1, "blocker", "%s", apply);
        run_sql("UPDATE src SET note = 'version %d' WHERE id %% 10 = 0", attempt);
        expect_ok("%s", sync);
    }
    run_sql("ALTER TABLE copy DROP CONSTRAINT blocker");
    expect_ok("%s", apply);
    expect_sql(run_sql("SELECT * FROM src ORDER BY id"), "SELECT * FROM copy ORDER BY id");
    expect_spool_and_queue_empty();
}

TEST(a_processor_that_keeps_crashing_loses_nothing)
{
    use_queue_with_limit(2);
    expect_ok("seq 20 | $UNSANITIZED send $Q --lines");
    for (int attempt = 0; attempt < 4; attempt++)
        expect_exit(KILLED, "qbridge process $Q -- sh -c 'kill -9 $PPID'");
    expect_ok("qbridge process $Q --backoff 1ms -- sh -c 'cat; echo' | sort -n | cmp - <(seq 20)");
    expect_spool_and_queue_empty();
}

TEST(a_node_in_memory_leaves_redelivered_messages_on_the_broker)
{
    create_wrong_table();
    offer_items(10);
    const qbr_move_options options = {.size = sizeof options,
                                      .job = QBR_TAKE,
                                      .from = getenv("Q"),
                                      .database = getenv("DB"),
                                      .table = "other"};
    for (int attempt = 0; attempt < 3; attempt++) {
        qbr_node *memory_node = nullptr;
        qbr_move *move = nullptr;
        assert_ok(qbr_node_open(&memory_node, nullptr, QBR_NODE_MEMORY, &error));
        assert_ok(qbr_move_new(&move, memory_node, &options, &error));
        assert_int_equal(qbr_move_run(move, &error), QBR_FAILED);
        assert_contains(error.message, "no message in the queue fits");
        qbr_move_free(move);
        qbr_node_close(memory_node);
        expect_ready(broker_get_queue_name(), 10);
    }
}

TEST(a_spooled_message_of_a_newer_format_is_refused)
{
    use_queue_with_limit(0);
    create_wrong_table();
    offer_items(1);
    expect_error(1, "moving redelivered messages", "qbridge " TAKE_INTO_WRONG_TABLE);
    /* An unfinished upgrade gives the edited pack its checksum. */
    expect_ok("sqlite3 node/qbridge.db \"UPDATE node SET next_upgraded_pack = 1; UPDATE pack SET "
              "queue = 0, checksum = NULL, data = CAST(replace(data, "
              "'qbridge-inbox-key' || char(0) || '1', 'qbridge-inbox-key' || char(0) || '2') AS "
              "BLOB)\"");
    expect_error(1, "needs a newer qbridge", "qbridge " TAKE_FROM_BROKER);
    assert_int_equal(get_queue_depth("retries:$Q"), 1);
}

TEST(mismatched_messages_at_the_head_of_the_queue_do_not_block_later_messages)
{
    static const int mismatch_counts[] = {32, 1500};
    create_tables();
    for (size_t i = 0; i < QB_COUNT(mismatch_counts); i++) {
        send_mismatched_messages(mismatch_counts[i]);
        offer_items(100);
        expect_exit(5, "qbridge " TAKE_FROM_BROKER);
        assert_string_equal(get_last_stdout(), format_string("moved 100 messages, %d dead-lettered",
                                                             mismatch_counts[i]));
        expect_ready(broker_get_queue_name(), 0);
    }
    send_mismatched_messages(40);
    offer_items(1);
    expect_exit(5, "qbridge " TAKE_FROM_BROKER " --limit 3");
    assert_string_equal(get_last_stdout(), "moved 0 messages, 3 dead-lettered");
    expect_ready(broker_get_queue_name(), 38);
}

TEST(spooled_mismatched_messages_do_not_block_later_messages)
{
    create_tables();
    send_mismatched_messages(32);
    for (int attempt = 0; attempt < 3; attempt++)
        expect_error(1, "no message in the queue fits", "qbridge " TAKE_FROM_BROKER);
    assert_int_equal(get_queue_depth("retries:$Q"), 32);
    offer_items(100);
    expect_exit(5, "qbridge " TAKE_FROM_BROKER);
    assert_string_equal(get_last_stdout(), "moved 100 messages, 32 dead-lettered");
    expect_output("0", "qbridge peek dead-xact --json | grep -c qbridge-inbox-key || true");
    expect_spool_and_queue_empty();
}

TEST(the_scan_for_a_matching_message_is_bounded)
{
    create_tables();
    send_mismatched_messages(10010);
    offer_items(1);
    expect_error(1, "none of the first 10000 messages in the queue fits",
                 "qbridge " TAKE_FROM_BROKER);
    expect_ready(broker_get_queue_name(), 10011);
}

int run_redelivery_tests(void)
{
    const struct CMUnitTest tests[] = {
        BROKER_TEST(a_take_that_keeps_failing_loses_nothing_to_an_undeclared_limit),
        BROKER_TEST(a_take_that_keeps_failing_loses_nothing_to_the_lowest_limits),
        BROKER_TEST(a_take_that_keeps_crashing_loses_and_duplicates_nothing),
        BROKER_TEST(an_apply_that_keeps_stopping_keeps_its_changes_in_order),
        BROKER_TEST(a_processor_that_keeps_crashing_loses_nothing),
        BROKER_TEST(a_node_in_memory_leaves_redelivered_messages_on_the_broker),
        BROKER_TEST(a_spooled_message_of_a_newer_format_is_refused),
        BROKER_TEST(mismatched_messages_at_the_head_of_the_queue_do_not_block_later_messages),
        BROKER_TEST(spooled_mismatched_messages_do_not_block_later_messages),
        BROKER_TEST(the_scan_for_a_matching_message_is_bounded),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
