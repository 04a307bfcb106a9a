/* Retention, replay, trace and queue set, through the command. */
#include "harness/api.h"

static const char *send_message(const char *arguments)
{
    return capture_output("$UNSANITIZED send q %s --json | jq -r .id", arguments);
}

static void expect_trace(const char *expected, const char *id)
{
    expect_output(expected,
                  "$UNSANITIZED trace %s --json | jq -r '[.queue, .state, .to // empty] | join(\" "
                  "\")' | paste -sd ,",
                  id);
}

TEST(a_trace_follows_a_message_through_its_queues)
{
    expect_ok("qbridge queue set q --retain 1h && $UNSANITIZED queue create other --retain 1h");
    const char *moved = send_message("a");
    const char *expired = send_message("b --ttl 1ms");
    const char *delayed = send_message("c --delay 1h");
    expect_ok("$UNSANITIZED move --from q --to other");
    expect_trace("q moved other,other ready", moved);
    expect_trace("q expired,dead-xact ready", expired);
    expect_trace("q delayed", delayed);
    expect_output(
        "received\nheld",
        "$UNSANITIZED process other -- sh -c 'qbridge trace $QBRIDGE_ID --json' | jq -r .state | "
        "tail -1 >held; qbridge trace %s --json | jq -r .state | tail -1; cat held",
        moved);
    expect_ok("$UNSANITIZED queue purge q");
    expect_trace("q purged", delayed);
    expect_ok("$UNSANITIZED queue set q --retain 0 && $UNSANITIZED node check");
    expect_error(3, "is unknown", "qbridge trace %s", delayed);
    expect_error(2, "not a message id", "qbridge trace 17");
}

TEST(a_take_records_its_rows_and_dead_letters_in_each_commit_mode)
{
    run_sql("CREATE TABLE t (id integer CHECK (id > 0))");
    expect_ok("$UNSANITIZED queue set q --retain 1h");
    for (int i = 0; i < 2; i++) {
        const char *taken = send_message("'{\"id\":1}'");
        const char *rejected = send_message("'{\"id\":0}'");
        expect_exit(5, "qbridge take --from q --db \"$DB\" --table t --commit %s",
                    i == 0 ? "xa" : "marker");
        expect_trace("q taken t", taken);
        expect_trace("q rejected,dead-xact ready", rejected);
    }
    expect_output("0", "$UNSANITIZED queue purge dead-xact >/dev/null && $UNSANITIZED queue delete "
                       "q && $UNSANITIZED node check >/dev/null && sqlite3 node/qbridge.db 'SELECT "
                       "count(*) FROM pack'");
}

TEST(a_replay_sends_a_time_range_once_and_in_order_of_arrival)
{
    expect_error(1, "has no history", "qbridge replay q --since 1h");
    expect_ok("$UNSANITIZED queue set q --retain 1h && $UNSANITIZED queue create other && seq -f "
              "'{\"n\":%%g}' 200 | $UNSANITIZED send q --lines --group g");
    expect_ok("$UNSANITIZED receive q --all --match 'n=*7' && sleep 0.01 && TZ=Asia/Tokyo date "
              "+%%FT%%T.%%3N >middle && $UNSANITIZED receive q --all");
    expect_output("moved 20 messages",
                  "TZ=Asia/Tokyo qbridge replay q --since 1m --until $(<middle) --to other");
    assert_contains(get_last_stderr(), "before its history starts");
    expect_output("moved 180 messages",
                  "qbridge replay q --since $(<middle)+09:00 --to other --atomic");
    for (int i = 0; i < 2; i++)
        expect_ok("qbridge replay q --since 1m --batch 50 && $UNSANITIZED receive q --all --json | "
                  "jq -r 'select(.group == \"g\") | .body | fromjson.n' | diff - <(seq 200)");
    expect_error(2, "neither a time", "qbridge replay q --since 2026-02-30");
    expect_output("moved 200 messages",
                  "$UNSANITIZED node backup copy >/dev/null && $UNSANITIZED --node copy node adopt "
                  "--new-id >/dev/null && $UNSANITIZED --node copy replay q --since 1m");
}

static void delete_history([[maybe_unused]] void *context,
                           [[maybe_unused]] const qbr_progress *progress)
{
    qbr_queue_settings settings = QBR_QUEUE_SETTINGS_INIT;
    qbr_error set_error;
    settings.retain_ms = 0;
    assert_int_equal(qbr_queue_set(test_queue, &settings, &set_error), QBR_OK);
}

TEST(a_replay_fails_if_its_history_is_deleted_and_the_space_returns)
{
    const qbr_move_options options = {.size = sizeof options,
                                      .job = QBR_REPLAY,
                                      .from = "q",
                                      .batch = 10,
                                      .on_progress = delete_history};
    qbr_move *move = nullptr;
    expect_ok("$UNSANITIZED queue set q --retain 1h && seq -f %%01000g 20000 | $UNSANITIZED send q "
              "--lines && $UNSANITIZED receive q --all >/dev/null");
    assert_ok(qbr_move_new(&move, node, &options, &error));
    expect_status(QBR_FAILED, qbr_move_run(move, &error));
    assert_contains(error.message, "the replay is incomplete");
    qbr_move_free(move);
    expect_ok("test $(stat -c %%s node/qbridge.db) -lt 1000000");
}

TEST(new_limits_apply_to_an_open_queue)
{
    qbr_tx *tx = begin_test_tx();
    expect_ok("qbridge queue set q --max-message-bytes 3 --max-bytes 5");
    expect_status(QBR_ITEM, send_text(test_queue, tx, "four", &error));
    expect_ok("qbridge queue set q --max-message-bytes 1K --max-bytes 0");
    assert_ok(send_text(test_queue, tx, "seven b", &error));
    assert_ok(qbr_tx_commit(tx, &error));
    expect_error(2, "only its retention", "qbridge queue set dead-xact --max-bytes 1K");
    expect_error(2, "needs --max-bytes", "qbridge queue set q");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(a_trace_follows_a_message_through_its_queues, setup_node),
        cmocka_unit_test_setup(a_take_records_its_rows_and_dead_letters_in_each_commit_mode,
                               setup_postgres),
        cmocka_unit_test_setup(a_replay_sends_a_time_range_once_and_in_order_of_arrival,
                               setup_node),
        API_TEST(a_replay_fails_if_its_history_is_deleted_and_the_space_returns),
        API_TEST(new_limits_apply_to_an_open_queue),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
