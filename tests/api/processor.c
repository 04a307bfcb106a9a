/* The processor and the watch, with threads. */
#include <signal.h>

#include "base/wait.h"
#include "harness/api.h"

enum {
    MESSAGE_COUNT = 20000
};

static _Atomic int call_counts[MESSAGE_COUNT + 1];
static _Atomic int shared_value;
static qbr_processor *processor;
static qbr_queue *output_queue;

#define WAIT_UNTIL(condition)                                                                      \
    for (const int64_t deadline = qb_monotonic_ms() + scale_timeout(30000); !(condition);          \
         qb_sleep(1, nullptr))                                                                     \
    assert_true(qb_monotonic_ms() < deadline)

static int record_call(const qbr_message *message)
{
    const int number = (int)strtol(qbr_message_body(message, nullptr), nullptr, 10);
    call_counts[number]++;
    return number;
}

static void create_processor(qbr_handler_fn *handler, qbr_processor_options options)
{
    options.size = sizeof options;
    options.queue = options.queue ? options.queue : "q";
    options.handler = handler;
    qbr_processor_free(processor);
    assert_ok(qbr_processor_new(&processor, node, &options, &error));
}

static uint64_t get_counter(qbr_counter counter)
{
    return qbr_processor_count(processor, counter);
}

static int tear_down(void **state)
{
    qbr_processor_free(processor);
    qbr_queue_close(output_queue);
    processor = nullptr;
    output_queue = nullptr;
    shared_value = 0;
    for (int i = 0; i <= MESSAGE_COUNT; i++)
        call_counts[i] = 0;
    return close_node(state);
}

static qbr_outcome commit_message(void *context, const qbr_message *message, qbr_tx *tx,
                                  qbr_error *reason)
{
    (void)context, (void)tx, (void)reason;
    record_call(message);
    return QBR_OUTCOME_COMMIT;
}

TEST(a_pool_handles_each_message_once)
{
    send_numbers(MESSAGE_COUNT);
    create_processor(commit_message, (qbr_processor_options){.workers = 8});
    assert_ok(qbr_processor_run(processor, &error));
    for (int i = 1; i <= MESSAGE_COUNT; i++)
        assert_int_equal(call_counts[i], 1);
    assert_int_equal(get_counter(QBR_COUNT_COMMITTED), MESSAGE_COUNT);
    assert_int_equal(get_queue_depth("q"), 0);
}

TEST(a_limit_takes_the_first_message_and_a_selector_the_matching_one)
{
    const char *id =
        capture_output("seq 4 | qbridge send q --lines; qbridge send q 5 --json | jq -r .id");
    create_processor(commit_message, (qbr_processor_options){.workers = 4, .limit = 1});
    assert_ok(qbr_processor_run(processor, &error));
    const qbr_selector selector = {.size = sizeof selector,
                                   .ids = (const char *const[]){id, nullptr}};
    create_processor(commit_message, (qbr_processor_options){.workers = 4, .selector = &selector});
    assert_ok(qbr_processor_run(processor, &error));
    assert_string_equal(peek_bodies("q"), "2 3 4");
}

/* Every call sends a message to `output_queue`, which may become visible only if the call
 * commits. */
static qbr_outcome select_outcome_by_number(void *context, const qbr_message *message, qbr_tx *tx,
                                            qbr_error *reason)
{
    const int number = record_call(message);
    (void)context;
    if (send_text(output_queue, tx, qbr_message_body(message, nullptr), reason) != QBR_OK)
        return QBR_OUTCOME_STOP;
    qb_error_set(reason, QBR_CAUSE_OTHER, "call %d", call_counts[number]);
    if (number == 5)
        return qbr_message_attempts(message) < 2 ? QBR_OUTCOME_FAIL : QBR_OUTCOME_COMMIT;
    return (qbr_outcome)(number - 1);
}

TEST(each_outcome_has_its_effect)
{
    assert_ok(qbr_queue_create(node, "out", nullptr, &error));
    assert_ok(qbr_queue_open(&output_queue, node, "out", &error));
    send_numbers(5);
    create_processor(select_outcome_by_number,
                     (qbr_processor_options){.max_attempts = 4, .backoff_ms = 10});
    const int64_t started_at = qb_monotonic_ms();
    assert_ok(qbr_processor_run(processor, &error));
    assert_true(qb_monotonic_ms() - started_at >= 10 + 20 + 40 - 3);
    assert_string_equal(format_string("%d %d %d %d %d", call_counts[1], call_counts[2],
                                      call_counts[3], call_counts[4], call_counts[5]),
                        "1 1 1 4 3");
    assert_string_equal(peek_bodies("out"), "1 5");
    expect_output("3 1 call 1\n4 4 call 4", "qbridge peek dead-xact --json | jq -r '\"\\(.body) "
                                            "\\(.attempts) \\(.headers[\"dead-reason\"])\"'");
    wait_until("qbridge peek q --json | jq -e '.body == \"2\" and .attempts == 0'");
    assert_true(get_counter(QBR_COUNT_COMMITTED) == 2 && get_counter(QBR_COUNT_RETRIED) == 1 &&
                get_counter(QBR_COUNT_FAILED) == 5 && get_counter(QBR_COUNT_DEAD_LETTERED) == 2);

    create_processor(select_outcome_by_number,
                     (qbr_processor_options){.queue = "dead-xact", .backoff_ms = 1});
    assert_ok(qbr_processor_run(processor, &error));
    assert_true(get_queue_depth("dead-xact") == 2 && call_counts[3] == 2 && call_counts[4] == 5);
}

static qbr_outcome retry_message(void *context, const qbr_message *message, qbr_tx *tx,
                                 qbr_error *reason)
{
    (void)context, (void)tx, (void)reason;
    record_call(message);
    return QBR_OUTCOME_RETRY;
}

TEST(a_pass_tries_each_message_once_however_soon_it_is_due_again)
{
    send_numbers(2000);
    create_processor(retry_message, (qbr_processor_options){.backoff_ms = 1, .batch = 1});
    assert_ok(qbr_processor_run(processor, &error));
    for (int i = 1; i <= 2000; i++)
        assert_int_equal(call_counts[i], 1);
}

static qbr_outcome stop_at_50(void *context, const qbr_message *message, qbr_tx *tx,
                              qbr_error *reason)
{
    (void)context, (void)tx;
    qb_error_set(reason, QBR_CAUSE_OTHER, "no such table");
    return record_call(message) == 50 ? QBR_OUTCOME_STOP : QBR_OUTCOME_COMMIT;
}

TEST(a_handler_that_stops_leaves_the_remaining_messages_unchanged)
{
    send_numbers(500);
    create_processor(stop_at_50, (qbr_processor_options){0});
    expect_status(QBR_FAILED, qbr_processor_run(processor, &error));
    assert_contains(error.message, "no such table");
    expect_ok("qbridge peek q --json | jq -r 'select(.attempts == 0).body' | cmp - <(seq 50 500)");
}

static qbr_outcome block_at_1000(void *context, const qbr_message *message, qbr_tx *tx,
                                 qbr_error *reason)
{
    (void)context, (void)tx, (void)reason;
    for (const int number = record_call(message); number == 1000 && !shared_value;)
        qb_sleep(1, nullptr);
    return QBR_OUTCOME_COMMIT;
}

TEST(one_slow_message_blocks_no_other_and_a_stop_waits_for_it)
{
    create_processor(block_at_1000,
                     (qbr_processor_options){.workers = 2, .wait_ms = QBR_WAIT_FOREVER});
    assert_ok(qbr_processor_start(processor, &error));
    send_numbers(3000);
    WAIT_UNTIL(get_counter(QBR_COUNT_COMMITTED) == 2999);
    assert_int_equal(get_counter(QBR_COUNT_BUSY), 1);
    qbr_processor_stop(processor);
    send_numbers(2);
    shared_value = 1;
    assert_ok(qbr_processor_wait(processor, &error));
    assert_int_equal(get_counter(QBR_COUNT_COMMITTED), 3000);
    assert_string_equal(peek_bodies("q"), "1 2");
}

TEST(a_timer_handles_up_to_the_limit_at_each_interval)
{
    send_numbers(6);
    create_processor(commit_message,
                     (qbr_processor_options){.workers = 3, .limit = 2, .every_ms = 60});
    const int64_t started_at = qb_monotonic_ms();
    assert_ok(qbr_processor_start(processor, &error));
    WAIT_UNTIL(get_counter(QBR_COUNT_COMMITTED) == 6);
    assert_true(qb_monotonic_ms() - started_at >= 120);
    create_processor(commit_message, (qbr_processor_options){.every_ms = 3600000});
    assert_ok(qbr_processor_start(processor, &error)); /* Teardown must not wait for every_ms. */
}

static qbr_outcome crash_at_700(void *context, const qbr_message *message, qbr_tx *tx,
                                qbr_error *reason)
{
    (void)context;
    if (record_call(message) == 700)
        raise(SIGKILL);
    return send_text(output_queue, tx, qbr_message_body(message, nullptr), reason) == QBR_OK
               ? QBR_OUTCOME_COMMIT
               : QBR_OUTCOME_STOP;
}

static void run_until_poison_message(void)
{
    assert_ok(qbr_queue_open(&output_queue, node, "out", &error));
    create_processor(crash_at_700, (qbr_processor_options){.workers = 6, .max_attempts = 2});
    assert_ok(qbr_processor_run(processor, &error));
    qbr_processor_free(processor);
}

TEST(only_the_message_that_kills_the_process_is_dead_lettered)
{
    int crash_count = 0;
    assert_ok(qbr_queue_create(node, "out", nullptr, &error));
    send_numbers(1000);
    while (is_killed_in_child(run_until_poison_message, 0))
        assert_in_range(++crash_count, 1, 3);
    assert_string_equal(peek_bodies("dead-xact"), "700");
    expect_ok("qbridge peek out | sort -n | cmp - <(seq 1000 | grep -vx 700)");
}

static void record_trigger(void *context, qbr_trigger trigger, const qbr_queue_info *queue)
{
    (void)context;
    shared_value = (int)queue->depth;
    call_counts[trigger]++;
}

static qbr_watch *start_watch(qbr_watch_options options)
{
    qbr_watch *watch = nullptr;
    options.size = sizeof options;
    options.queue = "q";
    options.on_fire = record_trigger;
    assert_ok(qbr_watch_new(&watch, node, &options, &error));
    assert_ok(qbr_watch_start(watch, &error));
    return watch;
}

TEST(a_depth_trigger_fires_once_for_each_rise)
{
    for (int64_t interval_ms = 0; interval_ms <= 10; interval_ms += 10) {
        call_counts[QBR_TRIGGER_DEPTH] = 0;
        send_numbers(3);
        qbr_watch *watch = start_watch((qbr_watch_options){.depth = 3, .every_ms = interval_ms});
        WAIT_UNTIL(call_counts[QBR_TRIGGER_DEPTH] == 1);
        send_numbers(3);
        expect_ok("qbridge receive q --all; sleep 0.3");
        send_numbers(2);
        send_numbers(5);
        WAIT_UNTIL(call_counts[QBR_TRIGGER_DEPTH] == 2);
        qbr_watch_free(watch);
        assert_true(shared_value == 7 && call_counts[QBR_TRIGGER_DEPTH] == 2 &&
                    call_counts[QBR_TRIGGER_AGE] == 0);
        expect_ok("qbridge queue purge q");
    }
}

TEST(an_age_trigger_counts_from_when_a_message_is_ready)
{
    qbr_watch *watch = start_watch((qbr_watch_options){.age_ms = 150});
    const int64_t started_at = qb_monotonic_ms();
    expect_ok("$UNSANITIZED send q late --delay 200ms");
    WAIT_UNTIL(call_counts[QBR_TRIGGER_AGE] == 1);
    assert_true(qb_monotonic_ms() - started_at >= 349);
    qbr_watch_free(watch);
}

#define CASE(name) cmocka_unit_test_setup_teardown(name, open_node, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        CASE(a_pool_handles_each_message_once),
        CASE(a_limit_takes_the_first_message_and_a_selector_the_matching_one),
        CASE(each_outcome_has_its_effect),
        CASE(a_pass_tries_each_message_once_however_soon_it_is_due_again),
        CASE(a_handler_that_stops_leaves_the_remaining_messages_unchanged),
        CASE(one_slow_message_blocks_no_other_and_a_stop_waits_for_it),
        CASE(a_timer_handles_up_to_the_limit_at_each_interval),
        CASE(only_the_message_that_kills_the_process_is_dead_lettered),
        CASE(a_depth_trigger_fires_once_for_each_rise),
        CASE(an_age_trigger_counts_from_when_a_message_is_ready),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
