/* Message groups in processors and transactions. */
#include <postgresql/libpq-fe.h>
#include <signal.h>
#include <stdio.h>

#include "harness/api.h"

enum {
    CHANGE_COUNT = 3000,
    KEY_COUNT = 12,
    NO_KEY = -1
};

/* A truncation has no key. */
typedef struct test_change {
    int table, key, previous_key;
    bool is_ambiguous; /* Its previous group is its table. */
} test_change;

static test_change changes[CHANGE_COUNT];
static _Atomic bool is_handled[CHANGE_COUNT];
static _Atomic int violation_count;

static void send_grouped(qbr_tx *tx, const char *group, const char *previous_group,
                         const char *body)
{
    qbr_message *message = nullptr;
    assert_ok(qbr_message_new(&message, &error));
    qbr_message_set_body(message, body, strlen(body));
    qbr_message_set_group(message, group);
    qbr_message_set_subject(message, "selected");
    qbr_message_set_header(message, "previous-group", previous_group);
    assert_ok(qbr_queue_send(test_queue, tx, message, &error));
    qbr_message_free(message);
}

static void run_processor(qbr_processor_options options)
{
    qbr_processor *processor = nullptr;
    options.size = sizeof options;
    options.queue = "q";
    options.backoff_ms = 1;
    assert_ok(qbr_processor_new(&processor, node, &options, &error));
    assert_ok(qbr_processor_run(processor, &error));
    qbr_processor_free(processor);
}

static bool has_key(const test_change *change, int key)
{
    return key != NO_KEY && (change->key == key || change->previous_key == key);
}

static bool must_keep_order(const test_change *a, const test_change *b)
{
    return a->table == b->table &&
           (a->key == NO_KEY || b->key == NO_KEY || a->is_ambiguous || b->is_ambiguous ||
            has_key(a, b->key) || has_key(a, b->previous_key));
}

static qbr_outcome check_predecessors(void *failure_interval, const qbr_message *message,
                                      [[maybe_unused]] qbr_tx *tx,
                                      [[maybe_unused]] qbr_error *reason)
{
    const long index = strtol(strrchr(qbr_message_body(message, nullptr), ':') + 1, nullptr, 10);
    for (long i = index - 1; i >= 0 && i > index - 200; i--)
        violation_count += !is_handled[i] && must_keep_order(&changes[i], &changes[index]);
    if (index % *(int *)failure_interval == 0 && qbr_message_attempts(message) == 0)
        return QBR_OUTCOME_FAIL;
    violation_count += is_handled[index];
    is_handled[index] = true;
    return QBR_OUTCOME_COMMIT;
}

static const char *format_group(int table, int key)
{
    return key == NO_KEY ? format_string("s.t%d", table)
                         : format_string("s.t%d:{\"id\":%d}", table, key);
}

static void send_changes(uint64_t seed)
{
    qbr_tx *tx = begin_test_tx();
    for (int i = 0; i < CHANGE_COUNT; i++) {
        const uint32_t kind = random_below(&seed, 200);
        test_change *change = &changes[i];
        change->table = (int)random_below(&seed, 2);
        change->key = kind == 0 ? NO_KEY : (int)random_below(&seed, KEY_COUNT);
        change->previous_key = kind > 190 ? (int)random_below(&seed, KEY_COUNT) : NO_KEY;
        change->is_ambiguous = kind == 1;
        is_handled[i] = false;
        send_grouped(tx, format_group(change->table, change->key),
                     change->previous_key == NO_KEY && !change->is_ambiguous
                         ? nullptr
                         : format_group(change->table, change->previous_key),
                     format_string("{\"op\":\"%c\",\"key\":%d}", kind == 0 ? 't' : 'u', i));
    }
    assert_ok(qbr_tx_commit(tx, &error));
}

TEST(key_changes_and_truncations_keep_order_with_all_their_groups)
{
    const qbr_selector selector = {.size = sizeof selector, .subject = "selected"};
    for (unsigned round = 0; round < 4; round++) {
        int failure_interval = round < 2 ? 20 : 500;
        send_changes(round + 1);
        run_processor((qbr_processor_options){.handler = check_predecessors,
                                              .context = &failure_interval,
                                              .workers = 8,
                                              .selector = round % 2 ? &selector : nullptr});
        assert_int_equal(violation_count, 0);
        for (int i = 0; i < CHANGE_COUNT; i++)
            assert_true(is_handled[i]);
    }
    assert_int_equal(get_queue_depth("q"), 0);
    expect_ok("$UNSANITIZED node check");
}

static const char *receive_body(qbr_tx *tx)
{
    qbr_message *message = nullptr;
    const qbr_status status =
        qbr_queue_receive(&message, test_queue, tx, nullptr, QBR_NO_WAIT, &error);
    const char *body =
        format_string("%s", status == QBR_OK ? qbr_message_body(message, nullptr) : "none");
    assert_true(status == QBR_OK || status == QBR_TIMEOUT);
    qbr_message_free(message);
    return body;
}

/* Up to 256 delayed messages are loaded at once, and more are looked up. */
TEST(many_delayed_groups_block_only_their_own_messages)
{
    qbr_message *message = nullptr;
    qbr_tx *tx = begin_test_tx();
    assert_ok(qbr_message_new(&message, &error));
    qbr_message_set_delay(message, 3600000);
    send_grouped(tx, "399", nullptr, "before");
    for (int i = 0; i < 400; i++) {
        qbr_message_set_group(message, format_string("%d", i));
        assert_ok(qbr_queue_send(test_queue, tx, message, &error));
    }
    for (int i = 0; i < 2000; i++)
        send_grouped(tx, format_string("%d", i % 400), nullptr, "blocked");
    send_grouped(tx, "400", nullptr, "free");
    assert_ok(qbr_tx_commit(tx, &error));
    qbr_message_free(message);
    assert_string_equal(receive_body(nullptr), "before");
    assert_string_equal(receive_body(nullptr), "free");
    assert_string_equal(receive_body(nullptr), "none");
    expect_output("1\n5",
                  "$UNSANITIZED receive q --delayed | wc -l; $UNSANITIZED receive q --all | wc -l");
}

TEST(a_message_that_returns_into_a_skipped_range_is_delivered)
{
    qbr_tx *tx = begin_test_tx();
    for (int i = 0; i < 2000; i++)
        send_grouped(tx, i == 1000 ? "other" : "hot", nullptr, format_string("%d", i));
    assert_ok(qbr_tx_commit(tx, &error));
    qbr_tx *hot_tx = begin_test_tx();
    assert_string_equal(receive_body(hot_tx), "0");
    tx = begin_test_tx();
    assert_string_equal(receive_body(tx), "1000");
    assert_string_equal(receive_body(nullptr), "none");
    expect_output("1", "sqlite3 node/qbridge.db 'SELECT count(*) FROM group_range'");
    qbr_tx_rollback(tx);
    assert_string_equal(receive_body(nullptr), "1000");
    assert_string_equal(receive_body(hot_tx), "1");
    assert_ok(qbr_tx_commit(hot_tx, &error));
    assert_string_equal(receive_body(nullptr), "2");
}

static qbr_outcome crash_at_poison([[maybe_unused]] void *context, const qbr_message *message,
                                   [[maybe_unused]] qbr_tx *tx, [[maybe_unused]] qbr_error *reason)
{
    if (strcmp(qbr_message_body(message, nullptr), "poison") == 0)
        raise(SIGKILL);
    return QBR_OUTCOME_COMMIT;
}

static void process_until_poison(void)
{
    run_processor(
        (qbr_processor_options){.handler = crash_at_poison, .workers = 4, .max_attempts = 1});
}

TEST(a_poison_message_behind_a_long_group_is_isolated)
{
    qbr_tx *tx = begin_test_tx();
    for (int i = 0; i < 500; i++)
        send_grouped(tx, "long", nullptr, "x");
    send_grouped(tx, "short", nullptr, "poison");
    assert_ok(qbr_tx_commit(tx, &error));
    int crash_count = 0;
    while (crash_count < 10 && is_killed_in_child(process_until_poison, 0))
        crash_count++;
    assert_in_range(crash_count, 1, 3);
    assert_string_equal(peek_bodies("dead-xact"), "poison");
    assert_int_equal(get_queue_depth("q"), 0);
}

typedef struct worker_state {
    PGconn *connection;
    qbr_resource *resource;
} worker_state;

static qbr_status connect_worker(void **out, void *address, qbr_node *worker_node,
                                 qbr_error *worker_error)
{
    worker_state *worker = *out = calloc(1, sizeof *worker);
    worker->connection = PQconnectdb(address);
    return qbr_resource_postgres(&worker->resource, worker_node, worker->connection, QBR_COMMIT_XA,
                                 worker_error);
}

static void disconnect_worker(void *context)
{
    worker_state *worker = context;
    qbr_resource_close(worker->resource);
    PQfinish(worker->connection);
    free(worker);
}

/* An INSERT takes no lock that would make it wait for the previous message's transaction. */
static qbr_outcome insert_count(void *context, [[maybe_unused]] const qbr_message *message,
                                qbr_tx *tx, qbr_error *reason)
{
    const worker_state *worker = context;
    if (qbr_tx_enlist(tx, worker->resource, reason) != QBR_OK)
        return QBR_OUTCOME_STOP;
    PQclear(PQexec(worker->connection, "INSERT INTO counts SELECT count(*) FROM counts"));
    return QBR_OUTCOME_COMMIT;
}

static void process_into_database(void)
{
    run_processor((qbr_processor_options){.handler = insert_count,
                                          .context = getenv("DB"),
                                          .workers = 4,
                                          .wait_ms = 100,
                                          .on_worker_start = connect_worker,
                                          .on_worker_end = disconnect_worker});
}

TEST(a_handler_sees_the_sql_of_the_previous_message_of_its_group)
{
    use_new_database(POSTGRES, LIBPQ);
    run_sql("CREATE TABLE counts (n bigint)");
    expect_ok("seq 300 | $UNSANITIZED send q --lines --group g");
    process_into_database();
    expect_sql("300|300", "SELECT count(*), count(DISTINCT n) FROM counts");
    expect_ok("$UNSANITIZED node check");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        API_TEST(key_changes_and_truncations_keep_order_with_all_their_groups),
        API_TEST(many_delayed_groups_block_only_their_own_messages),
        API_TEST(a_message_that_returns_into_a_skipped_range_is_delivered),
        API_TEST(a_poison_message_behind_a_long_group_is_isolated),
        API_TEST(a_handler_sees_the_sql_of_the_previous_message_of_its_group),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
