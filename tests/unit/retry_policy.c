/* The move engine's retry policy. */
#include "harness/harness.h"

#include "move/retry_policy.h"

static constexpr size_t MAX_BATCH_SIZE = 100;

static retry_policy apply_event(retry_policy policy, retry_event_type type, size_t item_count)
{
    return retry_policy_advance(policy, (retry_event){.type = type, .item_count = item_count});
}

static retry_policy commit_batch(retry_policy policy, bool has_isolated_item)
{
    return retry_policy_advance(
        policy, (retry_event){RETRY_BATCH_COMMITTED, policy.batch_size, has_isolated_item});
}

static retry_policy make_overlapped(bool can_overlap_savepoints)
{
    const retry_policy policy =
        commit_batch(retry_policy_make(MAX_BATCH_SIZE, can_overlap_savepoints), false);
    assert_int_equal(policy.mode, RETRY_OVERLAPPED);
    return policy;
}

static unsigned count_commits_until_overlapped(retry_policy *policy)
{
    unsigned commit_count = 0;
    for (; policy->mode != RETRY_OVERLAPPED; commit_count++)
        *policy = commit_batch(*policy, false);
    assert_int_equal(policy->batch_size, policy->max_batch_size);
    return commit_count;
}

TEST(each_failure_doubles_the_number_of_serial_batches_up_to_a_limit)
{
    static const unsigned expected_counts[] = {2, 4, 8, 16, 32, 64, 128, 256, 256};
    retry_policy policy = make_overlapped(true);
    for (size_t i = 0; i < QB_COUNT(expected_counts); i++) {
        policy = apply_event(policy, RETRY_FAILED, MAX_BATCH_SIZE);
        assert_int_equal(policy.mode, RETRY_SERIAL);
        assert_int_equal(count_commits_until_overlapped(&policy), expected_counts[i]);
    }
}

TEST(the_first_batch_after_a_wakeup_is_serial)
{
    retry_policy policy = apply_event(make_overlapped(true), RETRY_WOKEN, 0);
    policy = apply_event(policy, RETRY_BATCH_COMMITTED, 0);
    assert_int_equal(policy.mode, RETRY_SERIAL);
    assert_int_equal(count_commits_until_overlapped(&policy), 1);
}

TEST(savepoints_overlap_only_while_items_keep_failing)
{
    retry_policy policy = apply_event(make_overlapped(true), RETRY_ITEM_FAILED, MAX_BATCH_SIZE);
    assert_int_equal(policy.mode, RETRY_OVERLAPPED_SAVEPOINTS);
    policy = apply_event(policy, RETRY_ROUND_COMMITTED, 0);
    assert_int_equal(policy.mode, RETRY_SAVEPOINTS);
    assert_int_equal(commit_batch(policy, true).mode, RETRY_OVERLAPPED_SAVEPOINTS);
    assert_int_equal(count_commits_until_overlapped(&policy), 2);

    policy = apply_event(make_overlapped(false), RETRY_ITEM_FAILED, MAX_BATCH_SIZE);
    assert_int_equal(policy.mode, RETRY_SAVEPOINTS);
    assert_int_equal(commit_batch(policy, true).mode, RETRY_SAVEPOINTS);
}

TEST(bisection_identifies_an_item_at_any_index)
{
    for (size_t poison_index = 0; poison_index < MAX_BATCH_SIZE; poison_index++) {
        retry_policy policy = make_overlapped(true);
        size_t next_index = 0;
        for (unsigned batch_count = 0; policy.mode != RETRY_REJECTING; batch_count++) {
            assert_in_range(batch_count, 0, 15);
            const size_t item_count = policy.batch_size;
            if (poison_index < next_index + item_count) {
                policy = apply_event(policy, RETRY_ITEM_FAILED, item_count);
            } else {
                policy = commit_batch(policy, false);
                next_index += item_count;
            }
        }
        assert_int_equal(next_index, poison_index);
        policy = commit_batch(policy, true);
        assert_int_equal(policy.mode, RETRY_SAVEPOINTS);
        assert_int_equal(count_commits_until_overlapped(&policy), 2);
    }
}

TEST(a_full_queue_or_a_blocking_item_shrinks_only_the_next_batches)
{
    retry_policy policy = apply_event(make_overlapped(true), RETRY_QUEUE_FULL, 7);
    assert_int_equal(policy.batch_size, 4);
    assert_int_equal(commit_batch(policy, false).batch_size, 8);
    assert_int_equal(apply_event(policy, RETRY_BLOCKED, 3).batch_size, 3);
    assert_int_equal(count_commits_until_overlapped(&policy), 2);
    assert_int_equal(policy.batch_size, MAX_BATCH_SIZE);
}

TEST(a_limit_of_the_database_shrinks_every_later_batch)
{
    retry_policy policy = apply_event(make_overlapped(true), RETRY_TOO_LARGE, 80);
    assert_int_equal(count_commits_until_overlapped(&policy), 2);
    assert_int_equal(policy.batch_size, 20);
    assert_int_equal(apply_event(policy, RETRY_TOO_LARGE, 0).batch_size, 5);
    assert_int_equal(apply_event(policy, RETRY_TOO_LARGE, 1).batch_size, 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_failure_doubles_the_number_of_serial_batches_up_to_a_limit),
        cmocka_unit_test(the_first_batch_after_a_wakeup_is_serial),
        cmocka_unit_test(savepoints_overlap_only_while_items_keep_failing),
        cmocka_unit_test(bisection_identifies_an_item_at_any_index),
        cmocka_unit_test(a_full_queue_or_a_blocking_item_shrinks_only_the_next_batches),
        cmocka_unit_test(a_limit_of_the_database_shrinks_every_later_batch),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
