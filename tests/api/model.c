/* Compares random sends, receives, rollbacks, delays, expiry, groups, a topic, retention and
 * reopening with an in-memory model. The linker replaces the library's clock with the one in this
 * file. */
#include "harness/api.h"

enum {
    SEED_COUNT = 4,
    LONG_SEED_COUNT = 300,
    STEP_COUNT = 1500,
    TRANSACTION_COUNT = 3,
    NO_INDEX = -1,
    GROUP_COUNT = 6
};

typedef enum message_state {
    UNSENT,
    QUEUED,
    REMOVED,
    DEAD_LETTERED
} message_state;

typedef struct model_message {
    message_state state;
    int owner_index; /* Index of the transaction that is sending or receiving the message. */
    int priority;
    int arrival_sequence;
    int64_t due_at, expires_at;
    bool is_odd;
    int group;         /* 0 for none. */
    bool is_published; /* To the topic, whose subscribers are "q" and, for odd messages, "odd". */
    bool is_unmatched;
    bool has_arrived;
    int64_t left_at; /* 0 unless the history of "q" has the message. */
    char id[40];
} model_message;

static int64_t now_ms;
static model_message model_messages[STEP_COUNT];
static int message_count;
static int arrival_count;
static qbr_tx *open_tx[TRANSACTION_COUNT];
static uint64_t seed;
static qbr_queue *topic;
static int64_t retain_ms;
static int blocked_count, replayed_count; /* Show that a seed has covered those cases. */

/* NOLINTNEXTLINE(bugprone-reserved-identifier,cert-dcl*): the linker chooses the name */
int64_t __wrap_qb_realtime_ms(void);
/* NOLINTNEXTLINE(bugprone-reserved-identifier,cert-dcl*) */
int64_t __wrap_qb_realtime_ms(void)
{
    return now_ms;
}

static void remove_message(model_message *message, message_state state)
{
    message->state = state;
    message->left_at = retain_ms > 0 ? now_ms : 0;
}

static void expire_messages(void)
{
    for (int i = 0; i < message_count; i++) {
        model_message *message = &model_messages[i];
        if (message->state == QUEUED && message->owner_index == NO_INDEX && message->expires_at &&
            message->expires_at <= now_ms)
            remove_message(message, DEAD_LETTERED);
        if (message->left_at <= now_ms - retain_ms)
            message->left_at = 0;
    }
}

static bool is_blocked(const model_message *message, int tx_index)
{
    for (int i = 0; i < message_count && message->group != 0; i++) {
        const model_message *other = &model_messages[i];
        if (other->state == QUEUED && other->group == message->group &&
            (other->owner_index != NO_INDEX
                 ? other->owner_index != tx_index
                 : other->due_at > now_ms && other->arrival_sequence < message->arrival_sequence))
            return true;
    }
    return false;
}

static bool precedes(const model_message *a, const model_message *b)
{
    return a->priority != b->priority ? a->priority > b->priority
                                      : a->arrival_sequence < b->arrival_sequence;
}

static int find_first_ready(bool only_odd, const model_message *required_message,
                            const model_message *after)
{
    int best = NO_INDEX;
    for (int i = 0; i < message_count; i++) {
        const model_message *message = &model_messages[i];
        if (message->state == QUEUED && message->owner_index == NO_INDEX &&
            message->due_at <= now_ms && (message->is_odd || !only_odd) &&
            (!required_message || message == required_message) &&
            (!after || precedes(after, message)) &&
            (best == NO_INDEX || precedes(message, &model_messages[best])))
            best = i;
    }
    return best;
}

static void send_random_message(int tx_index)
{
    const int64_t delay_ms = random_below(&seed, 5) == 0 ? random_below(&seed, 300) : 0;
    const int64_t time_to_live_ms = random_below(&seed, 4) == 0 ? 1 + random_below(&seed, 600) : 0;
    const int priority = random_below(&seed, 3) == 0 ? (int)random_below(&seed, 8) : 3;
    const char *body = format_string("%d", message_count);
    model_message *self = &model_messages[message_count++];
    qbr_message *message = nullptr;
    *self = (model_message){.state = UNSENT,
                            .owner_index = tx_index,
                            .priority = priority,
                            .due_at = now_ms + delay_ms,
                            .expires_at = time_to_live_ms ? now_ms + time_to_live_ms : 0};
    self->is_odd = random_below(&seed, 2);
    /* Group 1 has a long backlog. */
    self->group = random_below(&seed, 2) ? 1 : (int)random_below(&seed, GROUP_COUNT);
    self->is_published = random_below(&seed, 3) == 0;
    self->is_unmatched = self->is_published && random_below(&seed, 10) == 0;
    assert_ok(qbr_message_new(&message, &error));
    qbr_message_set_body(message, body, strlen(body));
    qbr_message_set_subject(message, format_string("%s.%s", self->is_unmatched ? "tools" : "toys",
                                                   self->is_odd ? "odd" : "even"));
    qbr_message_set_group(message, self->group ? format_string("%d", self->group) : nullptr);
    qbr_message_set_priority(message, priority);
    qbr_message_set_delay(message, delay_ms);
    qbr_message_set_time_to_live(message, time_to_live_ms);
    assert_ok(qbr_queue_send(self->is_published ? topic : test_queue, open_tx[tx_index], message,
                             &error));
    memcpy(self->id, qbr_message_id(message), 37);
    qbr_message_free(message);
}

static void receive_random_message(int tx_index)
{
    const uint32_t selector_kind = random_below(&seed, 6);
    const model_message *required_message =
        selector_kind == 0 && message_count > 0
            ? &model_messages[random_below(&seed, (uint32_t)message_count)]
            : nullptr;
    const char *const ids[] = {required_message ? required_message->id : nullptr, nullptr};
    const qbr_selector selector = {sizeof selector, ids,     selector_kind == 1 ? "*.odd" : nullptr,
                                   nullptr,         nullptr, false};
    int expected_index = find_first_ready(selector_kind == 1, required_message, nullptr);
    for (; expected_index != NO_INDEX && is_blocked(&model_messages[expected_index], tx_index);
         blocked_count++)
        expected_index =
            find_first_ready(selector_kind == 1, required_message, &model_messages[expected_index]);
    qbr_message *message = nullptr;
    expect_status(expected_index == NO_INDEX ? QBR_TIMEOUT : QBR_OK,
                  qbr_queue_receive(&message, test_queue,
                                    tx_index == NO_INDEX ? nullptr : open_tx[tx_index], &selector,
                                    QBR_NO_WAIT, &error));
    if (expected_index == NO_INDEX)
        return;
    assert_string_equal(qbr_message_body(message, nullptr), format_string("%d", expected_index));
    assert_string_equal(qbr_message_id(message), model_messages[expected_index].id);
    model_messages[expected_index].owner_index = tx_index;
    if (tx_index == NO_INDEX)
        remove_message(&model_messages[expected_index], REMOVED);
    qbr_message_free(message);
}

static void end_tx(int tx_index, bool commit)
{
    if (commit)
        assert_ok(qbr_tx_commit(open_tx[tx_index], &error));
    else
        qbr_tx_rollback(open_tx[tx_index]);
    open_tx[tx_index] = nullptr;
    for (int i = 0; i < message_count; i++) {
        model_message *message = &model_messages[i];
        if (message->owner_index != tx_index)
            continue;
        message->owner_index = NO_INDEX;
        if (message->state == QUEUED && commit) {
            remove_message(message, REMOVED);
        } else if (message->state == UNSENT && commit) {
            message->arrival_sequence = ++arrival_count;
            message->has_arrived = true;
            message->state = message->is_unmatched ? DEAD_LETTERED : QUEUED;
        } else if (message->state == UNSENT) {
            message->state = REMOVED;
        }
    }
}

static bool is_in_odd_queue(const model_message *message)
{
    return message->has_arrived && message->is_published && message->is_odd &&
           !message->is_unmatched;
}

static bool has_expired(const model_message *message)
{
    return message->expires_at != 0 && message->expires_at <= now_ms;
}

/* Returns how many copies of @p message the queue @p name has. Nothing reads the queue "odd". */
static int count_copies(const model_message *message, const char *name)
{
    if (strcmp(name, "q") == 0)
        return message->state == QUEUED;
    if (strcmp(name, "odd") == 0)
        return is_in_odd_queue(message) && !has_expired(message);
    if (strcmp(name, "dead-xact") == 0)
        return (message->state == DEAD_LETTERED) +
               (is_in_odd_queue(message) && has_expired(message));
    return 0;
}

static void check_depth([[maybe_unused]] void *context, const qbr_queue_info *queue)
{
    int64_t expected = 0;
    for (int i = 0; i < message_count; i++)
        expected += count_copies(&model_messages[i], queue->name);
    assert_int_equal(queue->depth, expected);
}

static void check_trace_record(void *context, const qbr_trace_record *record)
{
    model_message *message = context;
    if (strcmp(record->queue, "q") != 0)
        return;
    assert_int_equal(record->left_at, message->left_at);
    if (message->state != QUEUED)
        assert_int_equal(record->state,
                         message->state == REMOVED ? QBR_STATE_RECEIVED : QBR_STATE_EXPIRED);
    else if (message->owner_index != NO_INDEX)
        assert_int_equal(record->state, QBR_STATE_HELD);
    else
        assert_int_equal(record->state,
                         message->due_at > now_ms ? QBR_STATE_DELAYED : QBR_STATE_READY);
    message->id[0] = '\0';
}

static void trace_random_message(void)
{
    if (message_count == 0)
        return;
    const model_message *message =
        &model_messages[message_count - 1 -
                        (int)random_below(&seed, (uint32_t)qb_min(100, (size_t)message_count))];
    model_message copy = *message;
    assert_ok(qbr_node_trace(node, message->id, check_trace_record, &copy, &error));
    const bool is_found = copy.id[0] == '\0';
    assert_int_equal(is_found, message->state == QUEUED || message->left_at != 0);
}

typedef struct replay_check {
    int64_t since;
    int last_sequence, count;
} replay_check;

static qbr_status check_replayed_message(void *context, const qbr_message *replayed,
                                         [[maybe_unused]] qbr_error *out_error)
{
    replay_check *check = context;
    const model_message *message =
        &model_messages[strtol(qbr_message_body(replayed, nullptr), nullptr, 10)];
    assert_string_equal(qbr_message_id(replayed), message->id);
    assert_true(message->left_at >= check->since &&
                message->arrival_sequence > check->last_sequence);
    check->last_sequence = message->arrival_sequence;
    check->count++;
    return QBR_OK;
}

static void compare_replay_with_model(void)
{
    replay_check check = {.since = now_ms - random_below(&seed, 1000)};
    const qbr_move_options options = {.size = sizeof options,
                                      .job = QBR_REPLAY,
                                      .from = "q",
                                      .since = check.since,
                                      .batch = 5,
                                      .dry_run = true,
                                      .context = &check,
                                      .on_message = check_replayed_message};
    qbr_move *move = nullptr;
    int expected_count = 0;
    assert_ok(qbr_move_new(&move, node, &options, &error));
    assert_ok(qbr_move_run(move, &error));
    qbr_move_free(move);
    for (int i = 0; i < message_count; i++)
        expected_count += model_messages[i].left_at >= check.since;
    assert_int_equal(check.count, expected_count);
    replayed_count += check.count;
}

static void set_retention(int64_t milliseconds)
{
    qbr_queue_settings settings = QBR_QUEUE_SETTINGS_INIT;
    settings.retain_ms = retain_ms = milliseconds;
    assert_ok(qbr_queue_set(test_queue, &settings, &error));
}

static void compare_with_model(void)
{
    const qbr_message *message = nullptr;
    qbr_cursor *cursor = nullptr;
    assert_ok(qbr_queue_list(node, check_depth, nullptr, &error));
    assert_ok(qbr_cursor_open(&cursor, test_queue, nullptr, &error));
    for (int i = find_first_ready(false, nullptr, nullptr); i != NO_INDEX;
         i = find_first_ready(false, nullptr, &model_messages[i])) {
        assert_ok(qbr_cursor_next(&message, cursor, &error));
        assert_string_equal(qbr_message_id(message), model_messages[i].id);
    }
    expect_status(QBR_TIMEOUT, qbr_cursor_next(&message, cursor, &error));
    qbr_cursor_close(cursor);
    trace_random_message();
    if (retain_ms > 0)
        compare_replay_with_model();
}

static void rollback_and_reopen(void)
{
    for (int tx_index = 0; tx_index < TRANSACTION_COUNT; tx_index++)
        end_tx(tx_index, false);
    qbr_queue_close(topic);
    close_node(nullptr);
    reopen_node();
    assert_ok(qbr_queue_open(&topic, node, "topic", &error));
}

static void create_topic(void)
{
    assert_ok(qbr_topic_create(node, "topic", &error));
    assert_ok(qbr_queue_create(node, "odd", nullptr, &error));
    assert_ok(qbr_topic_subscribe(
        node, "topic", "q", &(qbr_selector){.size = sizeof(qbr_selector), .subject = "toys.*"},
        &error));
    assert_ok(qbr_topic_subscribe(
        node, "topic", "odd", &(qbr_selector){.size = sizeof(qbr_selector), .subject = "toys.odd"},
        &error));
    assert_ok(qbr_queue_open(&topic, node, "topic", &error));
}

static void run_random_step(void)
{
    const int tx_index = (int)random_below(&seed, TRANSACTION_COUNT);
    const uint32_t choice = random_below(&seed, 100);
    if (!open_tx[tx_index])
        open_tx[tx_index] = begin_test_tx();
    if (choice < 40)
        send_random_message(tx_index);
    else if (choice < 68)
        receive_random_message(choice < 62 ? tx_index : NO_INDEX);
    else if (choice < 86)
        end_tx(tx_index, choice < 80);
    else if (choice < 95)
        now_ms += random_below(&seed, 100);
    else if (choice < 99)
        compare_with_model();
    else if (retain_ms > 0 && random_below(&seed, 2))
        set_retention(1 + random_below(&seed, 1500));
    else
        rollback_and_reopen();
    expire_messages();
    /* A history has the time at which a timer ran, so with retention they run after every step. */
    if (retain_ms > 0)
        assert_ok(qbr_queue_list(node, check_depth, nullptr, &error));
}

TEST(the_queue_matches_an_in_memory_model)
{
    for (uint64_t initial_seed = 1; initial_seed <= (is_long_run() ? LONG_SEED_COUNT : SEED_COUNT);
         initial_seed++) {
        int dead_letter_count = 0;
        print_message("seed %d\n", (int)initial_seed);
        open_node(nullptr);
        seed = initial_seed;
        now_ms = 1800000000000;
        message_count = blocked_count = replayed_count = 0;
        create_topic();
        set_retention(initial_seed % 2 == 0 ? 800 : 0);
        for (int step = 0; step < STEP_COUNT; step++)
            run_random_step();
        rollback_and_reopen();
        expire_messages();
        compare_with_model();
        for (int i = 0; i < message_count; i++)
            dead_letter_count += model_messages[i].state == DEAD_LETTERED;
        assert_true(dead_letter_count > 0 && blocked_count > 0 &&
                    (replayed_count > 0 || retain_ms == 0));
        assert_ok(qbr_node_check(node, &(int64_t){0}, &error));
        qbr_queue_close(topic);
        close_node(nullptr);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(the_queue_matches_an_in_memory_model)};
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
