/* Queues, messages and transactions, as an application uses them. */
#include <pthread.h>

#include "base/wait.h"
#include "harness/api.h"
#include "harness/items.h"

static qbr_queue *create_queue(const char *name, qbr_queue_kind kind, int64_t quota)
{
    const qbr_queue_options options = {sizeof options, kind, .max_bytes = quota};
    qbr_queue *queue = nullptr;
    assert_ok(qbr_queue_create(node, name, &options, &error));
    assert_ok(qbr_queue_open(&queue, node, name, &error));
    return queue;
}

static void send_with_ttl(qbr_queue *queue, qbr_tx *tx, const char *body, int64_t time_to_live_ms,
                          bool disposable)
{
    qbr_message *message = nullptr;
    assert_ok(qbr_message_new(&message, &error));
    qbr_message_set_body(message, body, strlen(body));
    qbr_message_set_time_to_live(message, time_to_live_ms);
    qbr_message_set_disposable(message, disposable);
    assert_ok(qbr_queue_send(queue, tx, message, &error));
    qbr_message_free(message);
}

TEST(each_kind_of_message_goes_only_to_its_kind_of_queue)
{
    qbr_queue *non_transactional_queue = create_queue("plain", QBR_QUEUE_PLAIN, 0);
    qbr_tx *tx = begin_test_tx();
    expect_status(QBR_FAILED, send_text(non_transactional_queue, tx, "a", &error));
    expect_status(QBR_FAILED, send_text(test_queue, nullptr, "b", &error));
    assert_ok(send_text(non_transactional_queue, nullptr, "c", &error));
    assert_ok(send_text(test_queue, tx, "d", &error));
    assert_string_equal(peek_bodies("q"), "");
    assert_ok(qbr_tx_commit(tx, &error));
    assert_string_equal(peek_bodies("plain"), "c");
    assert_string_equal(peek_bodies("q"), "d");
    qbr_queue_close(non_transactional_queue);
}

static void expect_received(qbr_tx *tx, const qbr_selector *selector, int number)
{
    qbr_message *message = nullptr;
    assert_ok(qbr_queue_receive(&message, test_queue, tx, selector, 0, &error));
    assert_int_equal(strtol(qbr_message_body(message, nullptr), nullptr, 10), number);
    qbr_message_free(message);
}

TEST(messages_that_a_long_transaction_prefetches_return_to_their_positions)
{
    send_numbers(300);
    for (int commits = 0; commits <= 1; commits++) {
        const char *ids[] = {capture_output("$UNSANITIZED peek q --json | jq -r .id | sed -n 202p"),
                             nullptr};
        qbr_tx *tx = begin_test_tx();
        for (int i = 1; i <= 200; i++)
            expect_received(tx, nullptr, i);
        assert_in_range(strtol(peek_bodies("q"), nullptr, 10), 203, 201 + 200 / 16);
        expect_received(tx, &(qbr_selector){.size = sizeof(qbr_selector), .ids = ids}, 202);
        expect_received(tx, nullptr, 201);
        if (commits)
            assert_ok(qbr_tx_commit(tx, &error));
        else
            qbr_tx_rollback(tx);
    }
    assert_string_equal(peek_bodies("q"), capture_output("echo $(seq 203 300)"));
    expect_ok("$UNSANITIZED node check");
}

TEST(only_an_express_queue_skips_the_sync)
{
    /* This process keeps the node open, so a command that closes the node does not sync. */
    expect_ok(
        "qbridge queue create express --express; qbridge queue create plain --non-transactional");
    expect_output("0", "FAULT_TRACE=a qbridge-faulty send express x; grep -c sync a || true");
    expect_ok("FAULT_TRACE=b qbridge-faulty send plain x; grep sync b");
}

TEST(of_two_messages_in_a_transaction_only_the_one_with_a_ttl_expires)
{
    qbr_tx *tx = begin_test_tx();
    send_with_ttl(test_queue, tx, "brief", 1000, true);
    send_with_ttl(test_queue, tx, "lasting", 0, false);
    assert_ok(qbr_tx_commit(tx, &error));
    wait_until("$UNSANITIZED peek dead-xact | grep brief");
    assert_string_equal(peek_bodies("q"), "lasting");
    assert_contains(capture_output("qbridge peek dead-xact --json"),
                    "{\"dead-origin\":\"q\",\"dead-reason\":\"its time to live ran out\"}");
    expect_ok("qbridge queue requeue q");
    assert_string_equal(peek_bodies("q"), "lasting brief");
}

TEST(an_expired_non_transactional_message_is_dead_lettered_unless_disposable)
{
    qbr_queue *non_transactional_queue = create_queue("plain", QBR_QUEUE_PLAIN, 0);
    send_with_ttl(non_transactional_queue, nullptr, "dropped", 1, true);
    send_with_ttl(non_transactional_queue, nullptr, "kept", 1, false);
    qb_sleep(5, nullptr);
    assert_string_equal(peek_bodies("dead-letter"), "kept");
    assert_int_equal(get_queue_depth("plain") + get_queue_depth("dead-xact"), 0);
    qbr_queue_close(non_transactional_queue);
}

TEST(a_handler_failure_an_oversized_message_and_a_full_queue_are_distinct_errors)
{
    expect_ok(
        "head -c $((16 * 1024 * 1024 - 1)) /dev/zero | tr '\\0' x >large; qbridge send q <large");
    expect_error(5, "exited with status 1",
                 "qbridge process q --max-attempts 2 --backoff 1ms -- false");
    expect_ok("qbridge peek dead-xact | cmp - <(cat large; echo)");
    expect_error(1, "too large", "(cat large; echo x) | qbridge send q");

    qbr_queue *small = create_queue("small", QBR_QUEUE_PLAIN, 5);
    expect_status(QBR_ITEM, send_text(small, nullptr, "123456", &error));
    assert_int_equal(error.cause, QBR_CAUSE_TOO_LARGE);
    assert_ok(send_text(small, nullptr, "12345", &error));
    expect_status(QBR_TRANSIENT, send_text(small, nullptr, "6", &error));
    assert_int_equal(error.cause, QBR_CAUSE_QUEUE_FULL);
    assert_string_equal(peek_bodies("small"), "12345");
    qbr_queue_close(small);
}

TEST(a_receive_waits_indefinitely_until_a_timeout_or_not_at_all)
{
    qbr_message *message = nullptr;
    expect_status(QBR_TIMEOUT,
                  qbr_queue_receive(&message, test_queue, nullptr, nullptr, QBR_NO_WAIT, &error));
    const int64_t started_at = qb_monotonic_ms();
    expect_status(QBR_TIMEOUT,
                  qbr_queue_receive(&message, test_queue, nullptr, nullptr, 50, &error));
    assert_true(qb_monotonic_ms() - started_at >= 50);
    const pid_t sender =
        start_shell("qbridge send q late --delay 100ms --header a=b --correlation-id c");
    assert_ok(qbr_queue_receive(&message, test_queue, nullptr, nullptr, QBR_WAIT_FOREVER, &error));
    assert_true(qb_realtime_ms() >= qbr_message_sent_at(message) + 100);
    assert_string_equal(qbr_message_header(message, "a"), "b");
    assert_string_equal(qbr_message_correlation_id(message), "c");
    qbr_message_free(message);
    assert_int_equal(wait_for_exit(sender), 0);
}

TEST(a_waiting_receiver_gets_what_a_sender_decided_before_it_crashed)
{
    qbr_message *message = nullptr;
    use_new_database(SQLITE, ODBC);
    create_tables();
    fill_source(1);
    const pid_t sender = start_shell("sleep 0.2; FAULT_AT=decided:1 qbridge-faulty " OFFER);
    const int64_t started_at = qb_monotonic_ms();
    assert_ok(qbr_queue_receive(&message, test_queue, nullptr, nullptr, 60000, &error));
    assert_true(qb_monotonic_ms() - started_at < 60000);
    qbr_message_free(message);
    assert_int_equal(wait_for_exit(sender), KILLED);
}

TEST(fields_read_back_in_either_format)
{
    static const qbr_field fields[] = {{"a b", "<\u00e9>\r\n", QBR_FIELD_TEXT},
                                       {"price", "1.10", QBR_FIELD_NUMBER},
                                       {"wanted", "true", QBR_FIELD_BOOLEAN},
                                       {"none", nullptr, QBR_FIELD_TEXT}};
    qbr_message *message = nullptr;
    char *value = nullptr;
    assert_ok(qbr_message_new(&message, &error));
    for (int format = QBR_FORMAT_XML; format >= QBR_FORMAT_JSON; format--) {
        qbr_message_set_fields(message, (qbr_format)format, "Toy", fields, QB_COUNT(fields));
        for (size_t i = 0; i < QB_COUNT(fields); i++) {
            assert_ok(qbr_message_field(&value, message, fields[i].name, &error));
            assert_string_equal(value ? value : "-", fields[i].value ? fields[i].value : "-");
            free(value);
        }
    }
    assert_contains(qbr_message_body(message, nullptr),
                    "\"price\":1.10,\"wanted\":true,\"none\":null}");
    qbr_message_set_body(message, "x", 1);
    expect_status(QBR_ITEM, qbr_message_field(&value, message, "price", &error));
    qbr_message_free(message);
}

enum {
    THREAD_COUNT = 8,
    MESSAGES_PER_THREAD = 200
};

/* Receives from "q" and sends to @p output_queue. Every fifth transaction is rolled back. */
static void *relay_messages(void *output_queue)
{
    qbr_error thread_error;
    for (int i = 0, commit_count = 0; commit_count < MESSAGES_PER_THREAD; i++) {
        qbr_tx *tx = nullptr;
        qbr_message *message = nullptr;
        if (qbr_tx_begin(&tx, node, &thread_error) != QBR_OK ||
            qbr_queue_receive(&message, test_queue, tx, nullptr, 30000, &thread_error) != QBR_OK ||
            qbr_queue_send(output_queue, tx, message, &thread_error) != QBR_OK)
            return output_queue;
        qbr_message_free(message);
        if (i % 5 == 0)
            qbr_tx_rollback(tx);
        else if (qbr_tx_commit(tx, &thread_error) == QBR_OK)
            commit_count++;
        else
            return output_queue;
    }
    return nullptr;
}

static void expect_threads_relay_each_once(void)
{
    qbr_queue *output_queue = create_queue("out", QBR_QUEUE_TRANSACTIONAL, 0);
    pthread_t threads[THREAD_COUNT];
    bool was_received[THREAD_COUNT * MESSAGES_PER_THREAD + 1] = {0};
    qbr_message *message = nullptr;
    for (int i = 0; i < THREAD_COUNT; i++)
        assert_int_equal(pthread_create(&threads[i], nullptr, relay_messages, output_queue), 0);
    send_numbers(THREAD_COUNT * MESSAGES_PER_THREAD);
    for (int i = 0; i < THREAD_COUNT; i++) {
        void *failed = nullptr;
        pthread_join(threads[i], &failed);
        assert_null(failed);
    }
    qbr_tx *tx = begin_test_tx();
    for (int i = 0; i < THREAD_COUNT * MESSAGES_PER_THREAD; i++) {
        assert_ok(qbr_queue_receive(&message, output_queue, tx, nullptr, QBR_NO_WAIT, &error));
        const long number = strtol(qbr_message_body(message, nullptr), nullptr, 10);
        assert_false(was_received[number]);
        was_received[number] = true;
        qbr_message_free(message);
    }
    assert_ok(qbr_tx_commit(tx, &error));
    assert_ok(qbr_queue_delete(output_queue, &error));
    assert_ok(qbr_queue_delete(test_queue, &error));
    qbr_queue_close(output_queue);
}

TEST(threads_share_a_node)
{
    expect_threads_relay_each_once();
}

TEST(a_node_in_memory_does_the_same_and_leaves_no_file)
{
    close_node(nullptr);
    expect_ok("rm -r node");
    assert_ok(qbr_node_open(&node, nullptr, QBR_NODE_MEMORY, &error));
    test_queue = create_queue("q", QBR_QUEUE_TRANSACTIONAL, 0);
    expect_threads_relay_each_once();
    expect_output("", "ls");
}

TEST(a_move_runs_inside_the_application)
{
    static const server_kind servers[] = {POSTGRES, DEFAULT_CONFIG_POSTGRES, SQLITE};
    for (size_t i = 0; i < 2 * QB_COUNT(servers); i++) {
        const bool offers = i % 2 == 0;
        if (offers) {
            use_new_database(servers[i / 2], servers[i / 2] == SQLITE ? ODBC : LIBPQ);
            create_tables();
            fill_source(4000);
        }
        const qbr_move_options options = {.size = sizeof options,
                                          .job = offers ? QBR_OFFER : QBR_TAKE,
                                          .from = "q",
                                          .to = "q",
                                          .database = getenv("DB"),
                                          .table = offers ? "src" : "dst",
                                          .all = true,
                                          .batch = offers ? 500 : 20};
        qbr_move *move = nullptr;
        assert_ok(qbr_move_new(&move, node, &options, &error));
        assert_ok(qbr_move_run(move, &error));
        assert_int_equal(qbr_move_progress(move)->moved, 4000);
        qbr_move_free(move);
        expect_each_once(4000, false);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        API_TEST(each_kind_of_message_goes_only_to_its_kind_of_queue),
        API_TEST(messages_that_a_long_transaction_prefetches_return_to_their_positions),
        API_TEST(only_an_express_queue_skips_the_sync),
        API_TEST(of_two_messages_in_a_transaction_only_the_one_with_a_ttl_expires),
        API_TEST(an_expired_non_transactional_message_is_dead_lettered_unless_disposable),
        API_TEST(a_handler_failure_an_oversized_message_and_a_full_queue_are_distinct_errors),
        API_TEST(a_receive_waits_indefinitely_until_a_timeout_or_not_at_all),
        API_TEST(a_waiting_receiver_gets_what_a_sender_decided_before_it_crashed),
        API_TEST(fields_read_back_in_either_format),
        API_TEST(threads_share_a_node),
        API_TEST(a_node_in_memory_does_the_same_and_leaves_no_file),
        API_TEST(a_move_runs_inside_the_application),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
