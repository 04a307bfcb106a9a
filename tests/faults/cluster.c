/* Four bridges and a three-node RabbitMQ, all of which are killed in turn. */
#include "base/wait.h"
#include "harness/broker.h"
#include "harness/items.h"

#include <signal.h>

enum {
    NODE_COUNT = 3,
    BRIDGE_COUNT = 4, /* The first two offer, and the others take. */
    ROUND_COUNT = 4,
    KILLS_PER_ROUND = 12,
    ROWS_PER_KILL = 4000
};

static pid_t start_bridge(int bridge)
{
    return start_shell(bridge < 2
                           ? "exec qbridge --node bridge%d offer --db \"$DB\" --table src --all "
                             "--to $Q --follow --batch 500"
                           : "exec qbridge --node bridge%d take --from $Q --db \"$DB\" --table "
                             "dst --follow --batch 500",
                       bridge);
}

static int find_leader(void)
{
    wait_until("find-queue-leader");
    return (int)strtol(get_last_stdout(), nullptr, 10);
}

TEST(every_row_arrives_once_while_bridges_and_leaders_are_killed)
{
    pid_t bridges[BRIDGE_COUNT];
    uint64_t seed = (uint64_t)qb_realtime_ms();
    int row_count = 0;
    print_message("seed %llu\n", (unsigned long long)seed);
    create_tables();
    start_cluster(NODE_COUNT);
    for (int i = 0; i < BRIDGE_COUNT; i++) {
        expect_ok("$UNSANITIZED --node bridge%d queue create $Q", i);
        bridges[i] = start_bridge(i);
    }
    for (int round = 0; round < ROUND_COUNT; round++) {
        const int leader = find_leader();
        for (int kill_count = 0; kill_count < KILLS_PER_ROUND;
             kill_count++, row_count += ROWS_PER_KILL) {
            const uint32_t bridge_index = random_below(&seed, BRIDGE_COUNT);
            run_sql("INSERT INTO src SELECT n, 'item ' || n FROM generate_series(%d, %d) n",
                    row_count + 1, row_count + ROWS_PER_KILL);
            qb_sleep(random_below(&seed, 400), nullptr);
            if (kill_count == KILLS_PER_ROUND / 3)
                expect_ok("$RABBITMQ signal \"$BROKER_DIR\"%d KILL", leader);
            kill(bridges[bridge_index], SIGKILL);
            assert_int_equal(wait_for_exit(bridges[bridge_index]), KILLED);
            bridges[bridge_index] = start_bridge((int)bridge_index);
        }
        /* The two remaining nodes must deliver every row. */
        wait_until("$SQL <<<'SELECT count(DISTINCT id) FROM dst' | grep -x %d", row_count);
        expect_ok("$RABBITMQ start \"$BROKER_DIR\"%d", leader);
        print_message("node %d was killed as leader, and %d rows have arrived\n", leader,
                      row_count);
    }
    for (int i = 0; i < BRIDGE_COUNT; i++) {
        kill(bridges[i], SIGTERM);
        assert_int_equal(wait_for_exit(bridges[i]), 0);
    }
    /* Any message still in transit is a duplicate. */
    for (int i = 0; i < 4; i++) {
        expect_ok("QBRIDGE_AMQP_PASSWORD=" BROKER_PASSWORD " qbridge --node bridge%d forward", i);
        expect_ok("qbridge --node bridge%d tx recover", i);
    }
    expect_ok("qbridge --node bridge2 take --from $Q --db \"$DB\" --table dst");
    expect_sql(format_string("%d|%d|1|%d|0", row_count, row_count, row_count),
               "SELECT count(*), count(DISTINCT id), min(id), max(id), (SELECT count(*) FROM src) "
               "FROM dst");
    for (int i = 0; i < 4; i++)
        expect_output(
            "0", "$UNSANITIZED --node bridge%d queue list --json | jq -s 'map(.depth) | add'", i);
    assert_int_equal(get_queue_depth("$Q"), 0);
    assert_int_equal(count_prepared_transactions(), 0);
    expect_ok("! grep -E '" SANITIZER_REPORT "' jobs.log >&2");
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test_setup(
        every_row_arrives_once_while_bridges_and_leaders_are_killed, setup_postgres)};
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
