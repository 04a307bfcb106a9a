/* Workers in several processes keep each group in order, through failures and kills. */
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/wait.h"
#include "harness/api.h"

enum {
    PROCESS_COUNT = 3,
    MAX_GROUPS = 1000,
    MAX_KILLS = 100
};

/* Shared by all the processes. A generation identifies one process, from 1. */
typedef struct shared_state {
    _Atomic int last_sequences[MAX_GROUPS]; /* The last that a handler has committed. */
    _Atomic int last_generations[MAX_GROUPS];
    _Atomic int busy_generations[MAX_GROUPS];
    _Atomic bool is_killed[PROCESS_COUNT + MAX_KILLS + 1];
    _Atomic int handled_count, failure_count, violation_count;
} shared_state;

static shared_state *shared;
static int generation;
static unsigned failure_percent;

static qbr_outcome check_order([[maybe_unused]] void *context, const qbr_message *message,
                               [[maybe_unused]] qbr_tx *tx, [[maybe_unused]] qbr_error *reason)
{
    const long group = strtol(qbr_message_group(message), nullptr, 10);
    const int sequence = (int)strtol(qbr_message_body(message, nullptr), nullptr, 10);
    const int busy_generation = atomic_exchange(&shared->busy_generations[group], generation);
    const int last_sequence = shared->last_sequences[group];
    const bool is_redelivery =
        sequence == last_sequence && shared->is_killed[shared->last_generations[group]];
    if ((busy_generation != 0 && !shared->is_killed[busy_generation]) ||
        (sequence != last_sequence + 1 && !is_redelivery)) {
        fprintf(stderr, "group %ld: got %d after %d, while generation %d was busy\n", group,
                sequence, last_sequence, busy_generation);
        shared->violation_count++;
    }
    uint64_t seed =
        (uint64_t)(group * 1000003 + sequence) * 101 + (uint64_t)qbr_message_attempts(message);
    const bool fails = random_below(&seed, 100) < failure_percent;
    if (fails) {
        shared->failure_count++;
    } else if (!is_redelivery) {
        shared->last_generations[group] = generation;
        shared->last_sequences[group] = sequence;
        shared->handled_count++;
    }
    shared->busy_generations[group] = 0;
    return fails ? QBR_OUTCOME_FAIL : QBR_OUTCOME_COMMIT;
}

static pid_t start_processor(int index)
{
    generation++;
    const pid_t child = fork();
    if (child != 0)
        return child;
    const qbr_processor_options options = {.size = sizeof options,
                                           .queue = "q",
                                           .handler = check_order,
                                           .workers = index == 0 ? 2 : 3,
                                           .max_attempts = 100,
                                           .backoff_ms = 1,
                                           .wait_ms = QBR_WAIT_FOREVER};
    qbr_processor *processor = nullptr;
    setenv("CMOCKA_TEST_ABORT", "1", 1);
    reopen_node();
    assert_ok(qbr_processor_new(&processor, node, &options, &error));
    assert_ok(qbr_processor_run(processor, &error));
    _exit(1);
}

static void send_groups(int message_count, int group_count, uint64_t *seed)
{
    int sequences[MAX_GROUPS] = {0};
    char text[16];
    qbr_message *message = nullptr;
    qbr_tx *tx = begin_test_tx();
    assert_ok(qbr_message_new(&message, &error));
    for (int i = 0; i < message_count; i++) {
        const uint32_t group = random_below(seed, (uint32_t)group_count);
        snprintf(text, sizeof text, "%u", group);
        qbr_message_set_group(message, text);
        qbr_message_set_body(message, text,
                             (size_t)snprintf(text, sizeof text, "%d", ++sequences[group]));
        assert_ok(qbr_queue_send(test_queue, tx, message, &error));
    }
    assert_ok(qbr_tx_commit(tx, &error));
    qbr_message_free(message);
}

static void kill_processor(pid_t pid, int killed_generation)
{
    shared->is_killed[killed_generation] = true;
    kill(pid, SIGKILL);
    assert_int_equal(wait_for_exit(pid), KILLED);
}

static void run_campaign(int message_count, int group_count, int kill_count)
{
    uint64_t seed = 1;
    pid_t pids[PROCESS_COUNT];
    int generations[PROCESS_COUNT];
    shared =
        mmap(nullptr, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    assert_ptr_not_equal(shared, MAP_FAILED);
    generation = 0;
    send_groups(message_count, group_count, &seed);
    close_node(nullptr);
    for (int i = 0; i < PROCESS_COUNT; i++) {
        pids[i] = start_processor(i);
        generations[i] = generation;
    }
    int64_t deadline = qb_monotonic_ms() + scale_timeout(60000);
    for (int killed_count = 0; killed_count < kill_count && qb_monotonic_ms() < deadline;
         qb_sleep(1, nullptr)) {
        if (shared->handled_count < (killed_count + 1) * (message_count / (kill_count + 1)))
            continue;
        const int index = (int)random_below(&seed, PROCESS_COUNT);
        kill_processor(pids[index], generations[index]);
        pids[index] = start_processor(index);
        generations[index] = generation;
        killed_count++;
        deadline = qb_monotonic_ms() + scale_timeout(60000);
    }
    const bool is_drained = run_shell("scaled-timeout 60 sh -c 'until $UNSANITIZED queue show q "
                                      "--json | grep -q depth.:0,; do sleep 0.05; done'") == 0;
    for (int i = 0; i < PROCESS_COUNT; i++)
        kill_processor(pids[i], generations[i]);
    reopen_node();
    print_message("%d messages, %d failures, %d kills\n", shared->handled_count,
                  shared->failure_count, generation - PROCESS_COUNT);
    assert_true(is_drained);
    assert_int_equal(generation - PROCESS_COUNT, kill_count);
    assert_int_equal(shared->violation_count, 0);
    /* A process can be killed before it counts a message. */
    int sequence_sum = 0;
    for (int group = 0; group < group_count; group++)
        sequence_sum += shared->last_sequences[group];
    assert_int_equal(sequence_sum, message_count);
    assert_int_equal(get_queue_depth("dead-xact"), 0);
    expect_ok("$UNSANITIZED node check");
    munmap(shared, sizeof *shared);
}

TEST(groups_stay_in_order_through_failures_and_kills)
{
    failure_percent = 10;
    if (is_long_run())
        run_campaign(100000, MAX_GROUPS, MAX_KILLS);
    else
        run_campaign(5000, 50, 10);
}

/* Without failures, leases have long runs of each group. */
TEST(runs_stay_in_order_through_kills)
{
    failure_percent = 0;
    run_campaign(is_long_run() ? 1000000 : 30000, 100, is_long_run() ? MAX_KILLS : 5);
}

int main(void)
{
    const struct CMUnitTest tests[] = {API_TEST(groups_stay_in_order_through_failures_and_kills),
                                       API_TEST(runs_stay_in_order_through_kills)};
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
