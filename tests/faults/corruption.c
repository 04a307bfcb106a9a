/* A damaged store delivers no altered message, and loses none that its check does not report. */
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "harness/api.h"

enum {
    MESSAGE_COUNT = 700,
    MAX_BODY_SIZE = 40000,
    BLOCK_SIZE = 4096,
    TRIAL_COUNT = 48,
    LONG_TRIAL_COUNT = 2000
};

static const char *const QUEUES[] = {"q", "other"};
static const char *const FILES[] = {"node/qbridge.db", "node/qbridge.db-wal", "node/qbridge.lock"};

/* The message numbered `index` is a function of that number. Every fifth is taken before the
 * damage. */
static const char *format_body(int index, size_t *size)
{
    static char body[MAX_BODY_SIZE];
    uint64_t seed = (uint64_t)index + 1;
    const size_t prefix_size = (size_t)snprintf(body, sizeof body, "%d:", index);
    *size = index % 97 == 1 ? MAX_BODY_SIZE : 40;
    for (size_t i = prefix_size; i < *size; i++)
        body[i] = (char)('a' + random_below(&seed, 26));
    return body;
}

static const char *get_queue_name(int index)
{
    return QUEUES[index / 150 % 2];
}

static const char *get_subject(int index)
{
    return index % 5 == 0 ? "taken" : "kept";
}

static int get_priority(int index)
{
    return index / 100 % 3;
}

static bool is_delayed(int index)
{
    return index / 10 == 33;
}

static void send_messages(int first_index, int end_index)
{
    qbr_tx *tx = begin_test_tx();
    for (int index = first_index; index < end_index; index++) {
        qbr_queue *queue = nullptr;
        size_t size = 0;
        const char *body = format_body(index, &size);
        qbr_message *message = nullptr;
        assert_ok(qbr_message_new(&message, &error));
        qbr_message_set_body(message, body, size);
        qbr_message_set_subject(message, get_subject(index));
        qbr_message_set_priority(message, get_priority(index));
        qbr_message_set_delay(message, is_delayed(index) ? 3600000 : 0);
        assert_ok(qbr_queue_open(&queue, node, get_queue_name(index), &error));
        assert_ok(qbr_queue_send(queue, tx, message, &error));
        qbr_queue_close(queue);
        qbr_message_free(message);
    }
    assert_ok(qbr_tx_commit(tx, &error));
}

typedef struct delivery_log {
    const char *queue;
    bool is_delivered[MESSAGE_COUNT];
    int count;
} delivery_log;

static qbr_status on_message(void *context, const qbr_message *message,
                             [[maybe_unused]] qbr_error *out_error)
{
    delivery_log *log = context;
    size_t size = 0;
    size_t expected_size = 0;
    const char *body = qbr_message_body(message, &size);
    const int index = (int)strtol(body, nullptr, 10);
    assert_in_range(index, 0, MESSAGE_COUNT - 1);
    const char *expected = format_body(index, &expected_size);
    assert_int_equal(size, expected_size);
    assert_memory_equal(body, expected, size);
    assert_string_equal(qbr_message_subject(message), get_subject(index));
    if (strcmp(log->queue, "dead-xact") != 0) {
        assert_int_equal(qbr_message_priority(message), get_priority(index));
        assert_true(strcmp(log->queue, get_queue_name(index)) == 0 ||
                    strstr(log->queue, "salvaged-"));
    }
    log->count += !log->is_delivered[index];
    log->is_delivered[index] = true;
    return QBR_OK;
}

/* A job may fail on a damaged store. */
static void drain_queue(qbr_node *source, const char *queue, const char *subject, delivery_log *log)
{
    for (int delayed = 0; delayed < 2; delayed++) {
        const qbr_selector selector = {
            .size = sizeof selector, .subject = subject, .delayed = delayed};
        const qbr_move_options options = {.size = sizeof options,
                                          .job = QBR_DELIVER,
                                          .from = log->queue = queue,
                                          .selector = &selector,
                                          .retry_ms = -1,
                                          .batch = 1000,
                                          .context = log,
                                          .on_message = on_message};
        qbr_move *move = nullptr;
        if (qbr_move_new(&move, source, &options, &error) == QBR_OK)
            (void)qbr_move_run(move, &error);
        qbr_move_free(move);
    }
}

static void copy_file(const char *path, qb_buffer *out)
{
    struct stat info = {0};
    const int file = open(path, O_RDONLY | O_CLOEXEC);
    assert_true(file >= 0 && fstat(file, &info) == 0);
    assert_int_equal(read(file, qb_buffer_reserve(out, (size_t)info.st_size), (size_t)info.st_size),
                     info.st_size);
    out->size = (size_t)info.st_size;
    close(file);
}

/* Returns the files of a node whose process has crashed, with its last messages in the log. */
static void create_image(qb_buffer images[], delivery_log *taken)
{
    expect_ok("$UNSANITIZED queue create other");
    for (int index = 0; index < MESSAGE_COUNT; index += 70) {
        if (index == MESSAGE_COUNT - 70) {
            for (size_t i = 0; i < QB_COUNT(QUEUES); i++)
                drain_queue(node, QUEUES[i], "taken", taken);
            close_node(nullptr);
            reopen_node();
        }
        send_messages(index, index + 70);
    }
    expect_ok("cp -r node image");
    close_node(nullptr);
    for (size_t i = 0; i < QB_COUNT(FILES); i++)
        copy_file(format_string("image%s", strchr(FILES[i], '/')), &images[i]);
}

/* Overwrites the files in place, since a node identifies them by their inodes. */
static void restore_image(const qb_buffer images[])
{
    expect_ok("rm -rf node/qbridge.db-shm node/qbridge.clock.* salvaged");
    for (size_t i = 0; i < QB_COUNT(FILES); i++) {
        const int file = open(FILES[i], O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
        assert_int_equal(write(file, images[i].data, images[i].size), images[i].size);
        close(file);
    }
}

/* Most of the file is bodies, so half of the bit flips aim at the records and the page headers. */
static void corrupt_file(const qb_buffer images[], uint64_t *seed)
{
    static const char zeros[BLOCK_SIZE];
    const size_t index = random_below(seed, 8) == 0;
    const qb_buffer *image = &images[index];
    const uint32_t kind = random_below(seed, 8);
    const int file = open(FILES[index], O_WRONLY | O_CLOEXEC);
    size_t offset = random_below(seed, (uint32_t)image->size);
    while (kind < 3 &&
           (image->data[offset] == 0 || (image->data[offset] >= 'a' && image->data[offset] <= 'z')))
        offset = random_below(seed, (uint32_t)qb_min(image->size, 256 << 10));
    const char flipped = (char)(image->data[offset] ^ 1 << random_below(seed, 8));
    if (kind < 5)
        assert_int_equal(pwrite(file, &flipped, 1, (off_t)offset), 1);
    else if (kind < 7)
        assert_int_equal(pwrite(file, zeros, BLOCK_SIZE, (off_t)(offset / BLOCK_SIZE * BLOCK_SIZE)),
                         BLOCK_SIZE);
    else
        assert_int_equal(ftruncate(file, (off_t)offset), 0);
    close(file);
}

static void drain_node(qbr_node *source, const char *subject, delivery_log *log)
{
    for (size_t i = 0; i < QB_COUNT(QUEUES); i++)
        drain_queue(source, QUEUES[i], subject, log);
    for (size_t i = 0; subject && i < QB_COUNT(QUEUES); i++)
        drain_queue(source, QUEUES[i], nullptr, log);
}

/* Returns the number of messages that the salvaged node delivers. */
static int salvage_node(const delivery_log *taken)
{
    qbr_salvage_report report;
    qbr_node *salvaged = nullptr;
    int64_t count = 0;
    delivery_log log = *taken;
    if (qbr_node_salvage("node", "salvaged", &report, &error) != QBR_OK)
        return 0;
    assert_ok(qbr_node_open(&salvaged, "salvaged", QBR_NODE_EXISTING, &error));
    assert_ok(qbr_node_adopt(salvaged, false, &error));
    assert_ok(qbr_node_purge_quarantine(salvaged, &count, &error));
    assert_int_equal(count, report.quarantined);
    assert_ok(qbr_node_check(salvaged, &count, &error));
    assert_int_equal(count, report.queued + report.dead_lettered);
    drain_node(salvaged, nullptr, &log);
    drain_queue(salvaged, "dead-xact", nullptr, &log);
    drain_queue(salvaged, "salvaged-3", nullptr, &log);
    drain_queue(salvaged, "salvaged-4", nullptr, &log);
    qbr_node_close(salvaged);
    return log.count - taken->count;
}

TEST(no_corruption_alters_a_message_or_loses_one_unreported)
{
    const int trial_count = is_long_run() ? LONG_TRIAL_COUNT : TRIAL_COUNT;
    qb_buffer images[QB_COUNT(FILES)] = {0};
    delivery_log taken = {0};
    int reported_count = 0;
    int lossy_count = 0;
    long delivered_count = 0;
    long salvaged_count = 0;
    create_image(images, &taken);
    for (int trial = 0; trial < trial_count; trial++) {
        uint64_t seed = (uint64_t)trial * 0x9e3779b97f4a7c15U + 1;
        qbr_node *damaged = nullptr;
        delivery_log log = taken;
        int64_t count = 0;
        restore_image(images);
        corrupt_file(images, &seed);
        const int trial_salvaged_count = salvage_node(&taken);
        const bool is_reported =
            qbr_node_open(&damaged, "node", QBR_NODE_EXISTING, &error) != QBR_OK ||
            qbr_node_check(damaged, &count, &error) != QBR_OK;
        if (damaged)
            drain_node(damaged, trial % 2 ? "kept" : nullptr, &log);
        if (log.count < MESSAGE_COUNT &&
            (!is_reported || (damaged && qbr_node_check(damaged, &count, &error) == QBR_OK)))
            fail_msg("trial %d lost %d messages, and the check passes %s", trial,
                     MESSAGE_COUNT - log.count, is_reported ? "afterwards" : "before");
        qbr_node_close(damaged);
        reported_count += is_reported;
        lossy_count += log.count < MESSAGE_COUNT;
        delivered_count += is_reported ? log.count - taken.count : 0;
        salvaged_count += is_reported ? trial_salvaged_count : 0;
    }
    const long stored_count = (long)reported_count * (MESSAGE_COUNT - taken.count);
    assert_in_range(lossy_count, trial_count / 4, trial_count);
    print_message("%d corruptions: %d reported, %d lost messages. Of the messages of the reported "
                  "stores, %ld%% were delivered and %ld%% salvaged.\n",
                  trial_count, reported_count, lossy_count, 100 * delivered_count / stored_count,
                  100 * salvaged_count / stored_count);
    assert_true(salvaged_count > delivered_count);
    for (size_t i = 0; i < QB_COUNT(FILES); i++)
        qb_buffer_free(&images[i]);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(no_corruption_alters_a_message_or_loses_one_unreported, open_node),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
