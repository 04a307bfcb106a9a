/* A failed sync, a full disk and a failed allocation, at each point in turn. A job then succeeds or
 * reports the cause, and no item is lost, duplicated or dead-lettered (invariants 1 and 2). */
#include "power/disk.h"
#include "power/oracle.h"

typedef struct failure_spec {
    const char *kind;            /* The KIND in $SYSTEM_FAULT. */
    const char *error_substring; /* Expected in the error message. */
    long sample_count;
} failure_spec;

static int run_with_fault(const job_spec *job, const char *fault)
{
    reset_items(job);
    disk_flush("node");
    return run_shell("SYSTEM_FAULT=%s SYSTEM_FAULT_COUNT=count qbridge-system-faults %s 2>errors",
                     fault, job->arguments);
}

/* A failure after a commit point is left to recovery. Later batches are rolled back, and since
 * these jobs do not retry, they report that rollback instead of the failure. */
static bool is_expected_result(failure_spec failure, int status, const char *stderr_text)
{
    if (status == 1)
        return strstr(stderr_text, failure.error_substring) ||
               strstr(stderr_text, "an earlier transaction");
    return status == 0 || (status == 4 && (strstr(stderr_text, failure.error_substring) ||
                                           strstr(stderr_text, "not known")));
}

/* Returns the violation in the job's exit status, error message or resulting state, or nullptr. */
static const char *check_outcome(const job_spec *job, failure_spec failure, int status,
                                 uint64_t seed)
{
    static unsigned queue_count;
    const char *stderr_text = read_file_prefix("errors");
    /* Use the node again after the failed sync, before the power loss. */
    if (strcmp(failure.kind, "sync") == 0)
        expect_ok("export SYSTEM_FAULT_SHARED=1; qbridge-system-faults tx recover && "
                  "qbridge-system-faults queue "
                  "create later%u",
                  ++queue_count);
    disk_simulate_power_loss("node", seed);
    const char *violation = find_violation(job, status);
    return violation || !is_expected_result(failure, status, stderr_text)
               ? format_string("%s\n%.1500s", violation ? violation : "no clear error", stderr_text)
               : nullptr;
}

static void inject_failures(const job_spec *job, failure_spec failure)
{
    uint64_t random_state = qb_span_hash(qb_span_from_text(job->name), 0);
    long injected_count = 0;
    long reported_count = 0;
    long violation_count = 0;
    assert_int_equal(run_with_fault(job, format_string("%s:0", failure.kind)), 0);
    const long event_count = read_event_count();
    for (long event_number = 0;
         (event_number = select_next_event(event_number, event_count, failure.sample_count,
                                           &random_state)) <= event_count;) {
        const char *fault = format_string("%s:%ld", failure.kind, event_number);
        const int status = run_with_fault(job, fault);
        injected_count += read_event_count() >= event_number;
        reported_count += status != 0;
        const char *violation =
            check_outcome(job, failure, status, event_number % 2 ? DISK_DROP_ALL : random_state);
        if (violation && ++violation_count)
            print_error("%s, after %s and status %d: %s\n", job->name, fault, status, violation);
    }
    print_message("%s: %ld of %ld failed, and %ld ended the job\n", job->name, injected_count,
                  event_count, reported_count);
    assert_int_equal(violation_count, 0);
    assert_true(injected_count > 0);
}

static void syncs_fail(void **state)
{
    inject_failures(*state, (failure_spec){"sync", "I/O error", 4});
}

static void the_disk_fills(void **state)
{
    inject_failures(*state, (failure_spec){"disk", "the disk is full", 3});
}

static void an_allocation_fails(void **state)
{
    inject_failures(*state, (failure_spec){"memory", "memory", 4});
}

static void every_later_allocation_fails(void **state)
{
    inject_failures(*state, (failure_spec){"famine", "memory", 4});
}

static void an_allocation_of_sqlite_fails(void **state)
{
    inject_failures(*state, (failure_spec){"sqlite", "memory", 3});
}

/* clang-format off */
#define CASE(test, job_value) {#test ": " #job_value, test, set_up_job, nullptr, (job_spec[]){job_value}}
/* clang-format on */
#define CASES(test)                                                                                \
    CASE(test, SEND), CASE(test, MOVE), CASE(test, OFFER_XA), CASE(test, OFFER_MARKER),            \
        CASE(test, TAKE_XA), CASE(test, TAKE_MARKER)

int main(void)
{
    const struct CMUnitTest sampled_tests[] = {
        CASE(syncs_fail, MOVE),
        CASE(syncs_fail, OFFER_XA),
        CASE(the_disk_fills, SEND),
        CASE(the_disk_fills, TAKE_MARKER),
        CASE(an_allocation_fails, SEND),
        CASE(an_allocation_fails, TAKE_XA),
        CASE(every_later_allocation_fails, OFFER_MARKER),
        CASE(an_allocation_of_sqlite_fails, MOVE),
    };
    const struct CMUnitTest all_tests[] = {
        CASES(syncs_fail),
        CASES(the_disk_fills),
        CASES(an_allocation_fails),
        CASES(every_later_allocation_fails),
        CASES(an_allocation_of_sqlite_fails),
    };
    return is_long_run() ? cmocka_run_group_tests(all_tests, nullptr, nullptr)
                         : cmocka_run_group_tests(sampled_tests, nullptr, nullptr);
}
