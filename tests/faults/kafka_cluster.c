/* Four bridges and three Kafka brokers, all of which are killed and frozen in turn. */
#include "base/wait.h"
#include "harness/kafka.h"

#include <signal.h>

enum {
    BROKER_COUNT = 3,
    BRIDGE_COUNT = 4, /* The first two offer, and the others take. */
    ROUND_COUNT = 4,
    FAULTS_PER_ROUND = 16,
    ROWS_PER_FAULT = 2000,
    GROUP_COUNT = 50,
    FREEZE_MS = 14000 /* Longer than the session of a consumer or a broker. */
};

/* Each offer has its own groups, since two nodes' outgoing queues have no common order. */
static pid_t start_bridge(int index)
{
    if (index < 2)
        return start_shell("exec qbridge --node bridge%d offer --db \"$DB\" --table src --where 'g "
                           "%% 2 = %d' --group '{g}' --to $Q --follow --batch 200",
                           index, index);
    return start_shell(
        "exec qbridge --node bridge%d take --from $Q --db \"$DB\" --table dst --follow --batch 200",
        index);
}

/* In half of the rounds a broker is killed, and in the others a broker and a bridge are frozen. */
static void run_round(pid_t bridges[BRIDGE_COUNT], int round, uint64_t *seed, int *row_count)
{
    const bool freezes = round % 2 == 1;
    const uint32_t frozen_index = freezes ? (uint32_t)round : BRIDGE_COUNT;
    int64_t thaw_at_ms = 0;
    for (int fault = 0; fault < FAULTS_PER_ROUND; fault++, *row_count += ROWS_PER_FAULT) {
        const uint32_t index = random_below(seed, BRIDGE_COUNT);
        run_sql("INSERT INTO src SELECT n, n %% %d FROM generate_series(%d, %d) n", GROUP_COUNT,
                *row_count + 1, *row_count + ROWS_PER_FAULT);
        qb_sleep(random_below(seed, 700), nullptr);
        if (fault == FAULTS_PER_ROUND / 3) {
            expect_ok("$KAFKA signal \"$KAFKA_DIR\"%d %s", round % BROKER_COUNT,
                      freezes ? "STOP" : "KILL");
            if (freezes)
                kill(bridges[frozen_index], SIGSTOP);
            thaw_at_ms = qb_monotonic_ms() + (freezes ? FREEZE_MS : 0);
        }
        if (index == frozen_index)
            continue;
        kill(bridges[index], SIGKILL);
        assert_int_equal(wait_for_exit(bridges[index]), KILLED);
        bridges[index] = start_bridge((int)index);
    }
    while (qb_monotonic_ms() < thaw_at_ms)
        qb_sleep(100, nullptr);
    if (freezes)
        kill(bridges[frozen_index], SIGCONT);
    expect_ok("$KAFKA %s \"$KAFKA_DIR\"%d %s", freezes ? "signal" : "start", round % BROKER_COUNT,
              freezes ? "CONT" : "");
}

TEST(every_row_arrives_once_and_in_order_while_bridges_and_brokers_fail)
{
    pid_t bridges[BRIDGE_COUNT];
    uint64_t seed = (uint64_t)qb_realtime_ms();
    int row_count = 0;
    print_message("seed %llu\n", (unsigned long long)seed);
    run_sql("CREATE TABLE src (id int PRIMARY KEY, g int); CREATE TABLE dst (id int, g int, "
            "arrival bigserial)");
    start_kafka_cluster(BROKER_COUNT);
    use_new_topic(6);
    for (int i = 0; i < BRIDGE_COUNT; i++) {
        expect_ok("$UNSANITIZED --node bridge%d queue create $Q", i);
        bridges[i] = start_bridge(i);
    }
    for (int round = 0; round < ROUND_COUNT; round++) {
        const int64_t start_ms = qb_monotonic_ms();
        run_round(bridges, round, &seed, &row_count);
        /* A transaction's timeout is a minute. */
        expect_ok("for _ in {1..%d}; do (($($SQL <<<'SELECT count(DISTINCT id) FROM dst') < %d)) "
                  "|| exit 0; sleep 0.5; done; tail -n 30 jobs.log >&2; false",
                  (int)scale_timeout(240), row_count);
        print_message("%d rows have arrived, after a round of %d s\n", row_count,
                      (int)((qb_monotonic_ms() - start_ms) / 1000));
    }
    for (int i = 0; i < BRIDGE_COUNT; i++) {
        kill(bridges[i], SIGTERM);
        assert_int_equal(wait_for_exit(bridges[i]), 0);
        expect_ok("qbridge --node bridge%d forward && qbridge --node bridge%d tx recover", i, i);
    }
    expect_output("moved 0 messages",
                  "qbridge --node bridge2 take --from $Q --db \"$DB\" --table dst");
    expect_sql(format_string("%d|%d|0", row_count, row_count),
               "SELECT count(*), count(DISTINCT id), count(*) FILTER (WHERE id < previous_id) FROM"
               " (SELECT id, lag(id) OVER (PARTITION BY g ORDER BY arrival) AS previous_id FROM "
               "dst) AS arrivals");
    expect_output(format_string("%d %d 0", row_count, row_count),
                  READ_TOPIC "| awk -F '[:,}]' '{ distinct += !seen[$2]++; reversed += $2 < "
                             "last[$4]; last[$4] = $2 } END { print NR, distinct, reversed }'");
    print_message("%s records were aborted\n",
                  capture_output("echo $(($(" READ_TOPIC
                                 "-X isolation.level=read_uncommitted | wc -l) - %d))",
                                 row_count));
    expect_ok("! grep -E '" SANITIZER_REPORT "' jobs.log >&2");
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test_setup(
        every_row_arrives_once_and_in_order_while_bridges_and_brokers_fail, setup_postgres)};
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
