/* The stored state of named jobs. */
#include "harness/api.h"

static qbr_job_state load_state(const char *name)
{
    qbr_job_state state = QBR_JOB_STATE_INIT;
    assert_ok(qbr_job_state_load(&state, node, name, &error));
    return state;
}

TEST(a_save_changes_only_the_nonzero_timestamps_of_one_job)
{
    const qbr_job_state failure = {
        .size = sizeof failure, .covered_to = 10, .failed_at = 20, .failure = "disk full"};
    const qbr_job_state success = {.size = sizeof success, .succeeded_at = 30};
    assert_ok(qbr_job_state_save(node, "nightly", &failure, &error));
    assert_ok(qbr_job_state_save(node, "nightly", &success, &error));

    const qbr_job_state actual = load_state("nightly");
    assert_int_equal(actual.covered_to, 10);
    assert_int_equal(actual.failed_at, 20);
    assert_int_equal(actual.succeeded_at, 30);
    assert_string_equal(actual.failure, "disk full");
    assert_int_equal(load_state("other").failed_at, 0);
}

TEST(an_invalid_name_or_struct_size_is_a_usage_error)
{
    qbr_job_state job_state = QBR_JOB_STATE_INIT;
    assert_int_equal(qbr_job_state_load(&job_state, node, nullptr, &error), QBR_USAGE);
    assert_int_equal(qbr_job_state_save(node, "two words", &job_state, &error), QBR_USAGE);
    job_state.size = 0;
    assert_int_equal(qbr_job_state_load(&job_state, node, "nightly", &error), QBR_USAGE);
    assert_int_equal(qbr_job_state_save(node, "nightly", &job_state, &error), QBR_USAGE);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        API_TEST(a_save_changes_only_the_nonzero_timestamps_of_one_job),
        API_TEST(an_invalid_name_or_struct_size_is_a_usage_error),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
