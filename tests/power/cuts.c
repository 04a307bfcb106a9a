/* Power losses, which unlike a kill also discard unsynced writes (invariants 1 and 5). */
#include "harness/peers.h"
#include "power/disk.h"
#include "power/oracle.h"

#include <signal.h>

enum {
    NEVER = 0
};

/* Runs @p job with a power loss at event @p event_number, or after the job if that event does not
 * occur. Returns the exit status. */
typedef int trial_fn(const job_spec *job, long event_number, uint64_t seed, const char *settings);

/* The database is on the same machine, and so crashes too. */
static int run_with_node_power_loss(const job_spec *job, long event_number, uint64_t seed,
                                    const char *settings)
{
    reset_items(job);
    disk_flush("node");
    const int status =
        run_shell("SYSTEM_FAULT=cut:%ld SYSTEM_FAULT_COUNT=count %s qbridge-system-faults %s",
                  event_number, settings, job->arguments);
    if (status != KILLED)
        check_exit(0, status, __FILE__, __LINE__);
    if (uses_database(job))
        expect_ok("%s && %s", get_server_command("crash"), get_server_command("start"));
    disk_simulate_power_loss("node", seed);
    return status;
}

static int run_with_peer_power_loss(const job_spec *job, long event_number, uint64_t seed,
                                    const char *settings)
{
    reset_items(job);
    disk_flush("east");
    expect_ok(": >east.log");
    const pid_t server = start_shell(
        "SYSTEM_FAULT=cut:%ld SYSTEM_FAULT_COUNT=count %s exec qbridge-system-faults --node "
        "east serve --listen 127.0.0.1:%d 2>east.log",
        event_number, settings, get_peer_port());
    wait_until("grep -q 'listening on\\|power cut' east.log");
    const int sender_status = run_shell("$UNSANITIZED %s", job->arguments);
    assert_true(sender_status == 0 || sender_status == 1 || sender_status == 4);
    kill(server, SIGTERM);
    const int status = wait_for_exit(server);
    if (status != KILLED)
        expect_exit(status, "cat east.log >&2");
    disk_simulate_power_loss("east", seed);
    return status;
}

/* A job that failed or was killed must also complete when rerun. */
static void expect_recovery(const job_spec *job, trial_fn *run_trial, int status, const char *fault)
{
    const pid_t server =
        run_trial == run_with_peer_power_loss ? start_peer_server_with("$UNSANITIZED", "") : 0;
    expect_no_violation(job, status, fault);
    if (status != 0 && job->from != INPUT) {
        expect_ok("$UNSANITIZED %s", job->arguments);
        expect_no_violation(job, 0, fault);
    }
    if (server) {
        kill(server, SIGKILL);
        wait_for_exit(server);
    }
}

static void inject_power_losses(const job_spec *job, trial_fn *run_trial, long sample_count)
{
    uint64_t random_state = qb_span_hash(qb_span_from_text(job->name), 0);
    long power_loss_count = 0;
    /* With no final checkpoint, only the job's own syncs make its reported commits durable. */
    expect_recovery(job, run_trial, run_trial(job, NEVER, DISK_DROP_ALL, "SYSTEM_FAULT_SHARED=1"),
                    "a cut at the end");
    if (is_long_run() || !uses_database(job))
        expect_recovery(job, run_trial, run_trial(job, NEVER, 1, ""), "a cut after the checkpoint");
    const long event_count = read_event_count();
    for (long event_number = 0;
         (event_number = select_next_event(event_number, event_count, sample_count,
                                           &random_state)) <= event_count;) {
        const uint64_t seed = random_below(&random_state, 4) ? random_state : DISK_DROP_ALL;
        const int status = run_trial(job, event_number, seed, "");
        power_loss_count += status == KILLED;
        expect_recovery(job, run_trial, status,
                        format_string("cut:%ld with seed %ju", event_number, (uintmax_t)seed));
    }
    /* The number of events varies between runs, so each sampled event may have been past the end.
     */
    if (power_loss_count == 0) {
        const int status = run_trial(job, 1, DISK_DROP_ALL, "");
        power_loss_count += status == KILLED;
        expect_recovery(job, run_trial, status, "a cut at the first event");
    }
    print_message("%s: %ld cuts among %ld events\n", job->name, power_loss_count, event_count);
    assert_true(power_loss_count > 0);
}

static void the_node_loses_power(void **state)
{
    const job_spec *job = *state;
    if (job->to == PEER_QUEUE)
        start_peer_server_with("$UNSANITIZED", "");
    inject_power_losses(job, run_with_node_power_loss, uses_database(job) ? 1 : 4);
}

static void the_peer_loses_power(void **state)
{
    inject_power_losses(*state, run_with_peer_power_loss, 3);
}

/* Verifies that the oracle detects a missing sync. */
static void a_store_that_does_not_sync_is_detected(void **state)
{
    const job_spec *job = *state;
    const int status = run_with_node_power_loss(job, NEVER, DISK_DROP_ALL,
                                                "SYSTEM_FAULT_SHARED=1 SYSTEM_FAULT_NO_SYNC=1");
    const char *violation = find_violation(job, status);
    assert_non_null(violation);
    assert_string_equal(violation, "items \"\" have moved, and \"\" are left");
}

/* clang-format off */
#define CASE(test, job_value) {#test ": " #job_value, test, set_up_job, nullptr, (job_spec[]){job_value}}
/* clang-format on */

int main(void)
{
    const struct CMUnitTest tests[] = {
        CASE(the_node_loses_power, SEND),
        CASE(the_node_loses_power, MOVE),
        CASE(the_node_loses_power, OFFER_XA),
        CASE(the_node_loses_power, OFFER_MARKER),
        CASE(the_node_loses_power, TAKE_XA),
        CASE(the_node_loses_power, TAKE_MARKER),
        CASE(the_node_loses_power, FORWARD),
        CASE(the_peer_loses_power, FORWARD),
        CASE(a_store_that_does_not_sync_is_detected, SEND),
        CASE(a_store_that_does_not_sync_is_detected, OFFER_XA),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
