/* The retry policy of webhooks, on a simulated clock. */
#include "process/webhook_policy.h"

#include "harness/harness.h"

static webhook_policy policy;
static int64_t now_us;

static int create_policy([[maybe_unused]] void **state)
{
    policy = (webhook_policy){.backoff_ms = 1000, .max_attempts = 5};
    now_us = 1;
    return 0;
}

static int free_policy([[maybe_unused]] void **state)
{
    webhook_policy_free(&policy);
    return 0;
}

/* Waits for the pause to end, and simulates a request of 1 ms. */
static webhook_decision simulate_request(uint64_t message_number, webhook_result result)
{
    const int64_t start_us = 1 + (policy.resume_us > now_us ? policy.resume_us : now_us);
    now_us = start_us + 1000;
    return webhook_policy_decide(
        &policy, &(webhook_exchange){2 * message_number, start_us, now_us, {.result = result}});
}

static int64_t get_pause_ms(void)
{
    return policy.resume_us > now_us ? (policy.resume_us - now_us) / 1000 : 0;
}

TEST(an_endpoint_that_starts_refusing_everything_costs_at_most_one_message)
{
    simulate_request(1, WEBHOOK_ACCEPTED);
    for (int i = 0; i < policy.max_attempts; i++)
        assert_true(simulate_request(2, WEBHOOK_INVALID).counts_attempt);
    for (uint64_t i = 0; i < 1000; i++)
        assert_false(simulate_request(3 + i / 10, WEBHOOK_INVALID).counts_attempt);
}

TEST(only_a_request_that_started_later_shows_that_a_message_is_invalid)
{
    assert_false(simulate_request(1, WEBHOOK_INVALID).counts_attempt);
    webhook_policy_decide(&policy, &(webhook_exchange){.message_hash = 4, .start_us = now_us - 1});
    simulate_request(3, WEBHOOK_FAILED);
    assert_false(simulate_request(1, WEBHOOK_INVALID).counts_attempt);
    simulate_request(4, WEBHOOK_ACCEPTED);
    simulate_request(5, WEBHOOK_FAILED);
    assert_false(simulate_request(3, WEBHOOK_INVALID).counts_attempt);
    assert_true(simulate_request(1, WEBHOOK_INVALID).counts_attempt);
}

TEST(pauses_double_up_to_a_minute_until_a_request_is_accepted)
{
    static const int64_t expected_seconds[] = {1, 2, 4, 8, 16, 32, 60, 60};
    for (size_t i = 0; i < QB_COUNT(expected_seconds); i++) {
        assert_false(simulate_request(1, WEBHOOK_UNREACHABLE).stops_processor);
        /* Another worker's concurrent request. */
        webhook_policy_decide(&policy,
                              &(webhook_exchange){4, now_us, now_us, {WEBHOOK_UNREACHABLE, 0}});
        assert_int_equal(get_pause_ms(), 1000 * expected_seconds[i]);
    }
    simulate_request(1, WEBHOOK_ACCEPTED);
    assert_false(simulate_request(2, WEBHOOK_UNVERIFIED).stops_processor);
    assert_int_equal(get_pause_ms(), 1000);
}

TEST(known_poison_messages_back_off_without_pausing_the_endpoint)
{
    for (uint64_t i = 1; i <= 100; i++) {
        simulate_request(i, WEBHOOK_FAILED);
        simulate_request(1000 + i, WEBHOOK_ACCEPTED);
    }
    webhook_decision decision = {0};
    for (uint64_t i = 0; i < 1000; i++)
        decision = simulate_request(1 + i % 100, WEBHOOK_FAILED);
    assert_int_equal(policy.resume_us, 0);
    assert_false(decision.counts_attempt);
    assert_int_equal(decision.delay_ms, 5 * 60 * 1000);
}

TEST(a_series_of_poison_messages_is_passed)
{
    enum {
        POISON_COUNT = 2000
    };
    static int64_t due_us[POISON_COUNT];
    for (size_t index = 0; index < POISON_COUNT;) {
        const int64_t delay_ms = simulate_request(1 + index, WEBHOOK_INVALID).delay_ms;
        due_us[index] = now_us + 1000 * delay_ms;
        assert_true(now_us < 3600LL * 1000 * 1000);
        /* The queue delivers its first message that is due. */
        for (index = 0; index < POISON_COUNT && due_us[index] > now_us + 1000 * get_pause_ms();)
            index++;
    }
}

TEST(a_throttled_message_is_due_after_the_pause)
{
    for (int i = 0; i < 10; i++) {
        const int64_t delay_ms = simulate_request(1, WEBHOOK_THROTTLED).delay_ms;
        assert_true(get_pause_ms() >= 1000 && delay_ms >= get_pause_ms() + 1000);
    }
}

TEST(a_week_of_refusals_costs_one_message_after_each_doubling_timeout)
{
    constexpr int64_t HOUR_US = 3600LL * 1000 * 1000;
    uint64_t heads[] = {1000, 2000}; /* The first message of each of two groups. */
    uint64_t dead_letter_count = 0;
    for (size_t i = 0; now_us < HOUR_US * 7 * 24; i = 1 - i, now_us += HOUR_US / 12) {
        if (!simulate_request(heads[i], WEBHOOK_INVALID).counts_attempt)
            continue;
        heads[i]++;
        assert_true(now_us >= HOUR_US * ((2LL << dead_letter_count++) - 1));
    }
    assert_int_equal(dead_letter_count, 7);
}

#define POLICY_TEST(name) cmocka_unit_test_setup_teardown(name, create_policy, free_policy)

int main(void)
{
    const struct CMUnitTest tests[] = {
        POLICY_TEST(an_endpoint_that_starts_refusing_everything_costs_at_most_one_message),
        POLICY_TEST(only_a_request_that_started_later_shows_that_a_message_is_invalid),
        POLICY_TEST(pauses_double_up_to_a_minute_until_a_request_is_accepted),
        POLICY_TEST(known_poison_messages_back_off_without_pausing_the_endpoint),
        POLICY_TEST(a_series_of_poison_messages_is_passed),
        POLICY_TEST(a_throttled_message_is_due_after_the_pause),
        POLICY_TEST(a_week_of_refusals_costs_one_message_after_each_doubling_timeout),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
