/* Cases that no schedule reaches, such as an operator's --force, run on the model in one thread. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

#include "database.h"
#include "oracle.h"
#include "schedule.h"
#include "store.h"
#include "tm/recover.h"
#include "tm/tx.h"

#define TEST(name) static void name([[maybe_unused]] void **state)

enum {
    MAX_TX_BRANCHES = 16,
    WEEK_MS = 7 * 24 * 3600 * 1000
};

static store_handle store;
static const xa_manager manager = {&store.log, session_reopen, nullptr};
static xa_run *run;
static qbr_error error;
static unsigned result_counts[XA_ABANDONED + 1];

static void open_run(void)
{
    assert_int_equal(xa_run_open(&run, &manager, &error), QBR_OK);
}

static void close_run(void)
{
    xa_run_close(run, nullptr);
    run = nullptr;
}

static int set_up(void **state)
{
    (void)state;
    sim_reset(1, false);
    schedule_prepare(&(sim_scenario){0}, 0);
    store_open(&store, &model.store);
    open_run();
    return 0;
}

static int tear_down(void **state)
{
    (void)state;
    close_run();
    assert_string_equal(sim.failure, "");
    return 0;
}

static xa_resource *connect_resource(sim_resource_id resource, xa_role role)
{
    sim_session *session = nullptr;
    assert_int_equal(session_open(&session, resource, role, &error), QBR_OK);
    return &session->base;
}

static xa_tx *begin_tx_with(xa_resource *member)
{
    xa_tx *tx = nullptr;
    assert_int_equal(xa_tx_begin(&tx, run, &error), QBR_OK);
    assert_true(xa_tx_is_empty(tx));
    assert_int_equal(xa_tx_join(tx, member, &error), QBR_OK);
    return tx;
}

/* Injects one fault of @p kind, at the next call that can fail that way. */
static void arm_fault(fault_kind kind)
{
    model.scenario.enabled_faults = 1U << kind;
    model.scenario.fault_odds = model.remaining_faults = 1;
}

/* Closes the run with a branch prepared at @p resource, as if the reply to PREPARE was lost. */
static xa_id create_undecided_branch(sim_resource_id resource)
{
    xa_tx *tx = begin_tx_with(connect_resource(resource, XA_PREPARES));
    const xa_id id = *xa_tx_get_id(tx);
    sim_session *member = (sim_session *)xa_tx_get_participant(tx, 0);
    assert_true(database_execute_request(member, REQUEST_PREPARE));
    database_end_session(member);
    assert_int_equal(xa_tx_commit(tx, &error), QBR_TRANSIENT);
    close_run();
    return id;
}

static void count_result(void *context, const xa_recovery_result *result)
{
    (void)context;
    result_counts[result->state]++;
}

static void run_sweep(xa_recovery_options options)
{
    memset(result_counts, 0, sizeof result_counts);
    options.report = count_result;
    assert_int_equal(xa_recover(&manager, &options, &error), QBR_OK);
}

static size_t get_branch_count(sim_resource_id resource)
{
    return model.databases[resource].contents.branch_count;
}

TEST(a_transaction_rejects_members_that_it_could_not_resolve)
{
    xa_tx *tx = begin_tx_with(connect_resource(DATABASE_A, XA_LAST_RESOURCE));
    assert_int_equal(xa_tx_join(tx, connect_resource(DATABASE_B, XA_LAST_RESOURCE), &error),
                     QBR_FAILED);
    assert_int_equal(error.cause, QBR_CAUSE_CANNOT_PREPARE);
    store.log.in_memory = true;
    assert_int_equal(xa_tx_join(tx, connect_resource(DATABASE_B, XA_PREPARES), &error), QBR_FAILED);
    store.log.in_memory = false;
    for (int i = 1; i <= MAX_TX_BRANCHES; i++)
        assert_int_equal(xa_tx_join(tx, connect_resource(DATABASE_B, XA_PREPARES), &error),
                         i < MAX_TX_BRANCHES ? QBR_OK : QBR_FAILED);
    assert_null(xa_tx_get_participant(tx, MAX_TX_BRANCHES));
    xa_tx_abort(tx);
}

TEST(a_run_that_cannot_cache_a_resource_does_not_register_it)
{
    xa_resource *last_resource = connect_resource(DATABASE_A, XA_LAST_RESOURCE);
    xa_tx *tx = nullptr;
    assert_int_equal(xa_tx_begin(&tx, run, &error), QBR_OK);
    arm_fault(FAULT_EXHAUSTION);
    sim.process_id = HARNESS_PROCESS + 1; /* An allocation of the harness never fails. */
    const qbr_status status = xa_tx_join(tx, last_resource, &error);
    sim.process_id = HARNESS_PROCESS;
    xa_tx_abort(tx);
    last_resource->ops->close(last_resource);
    assert_int_equal(status, QBR_FAILED);
    assert_false(xa_run_is_usable(run));
}

TEST(a_run_in_doubt_begins_no_transaction)
{
    bool committed = true;
    xa_tx *tx = begin_tx_with(connect_resource(DATABASE_A, XA_LAST_RESOURCE));
    arm_fault(FAULT_STATEMENT_ERROR);
    assert_int_equal(xa_tx_commit(tx, &error), QBR_UNKNOWN);
    assert_int_equal(xa_tx_begin(&tx, run, &error), QBR_TRANSIENT);
    assert_int_equal(xa_run_resolve(run, &committed, &error), QBR_OK);
    assert_false(committed);
}

TEST(an_unreachable_database_blocks_only_its_own_runs)
{
    /* Recovery processes runs in id order, so test each database as the unreachable one. */
    for (sim_resource_id down = DATABASE_A; down <= DATABASE_B; down++) {
        assert_int_equal(tear_down(nullptr) + set_up(nullptr), 0);
        const size_t reachable = down == DATABASE_A;
        create_undecided_branch(DATABASE_A);
        open_run();
        create_undecided_branch(DATABASE_B);
        model.databases[down].down_until = INT64_MAX;
        run_sweep((xa_recovery_options){0});
        assert_true(result_counts[XA_WAITING] == 1 && result_counts[XA_ROLLED_BACK] == 1);
        assert_true(model.store.live.records[reachable].resolved);
        assert_false(model.store.live.records[!reachable].resolved);
    }
}

TEST(forcing_a_branch_against_its_decision_is_reported_as_damage)
{
    xa_recovery_options manual_commit = {.action = XA_COMMIT,
                                         .target = create_undecided_branch(DATABASE_A)};
    run_sweep(manual_commit);
    assert_true(result_counts[XA_WAITING] == 1 && get_branch_count(DATABASE_A) == 1);
    manual_commit.force = true;
    run_sweep(manual_commit);
    assert_true(result_counts[XA_DAMAGED] == 1 && get_branch_count(DATABASE_A) == 0);
    /* The oracle has detected the damage too. */
    assert_non_null(strstr(sim.failure, "commits with no durable decision"));
    sim.failure[0] = '\0';
}

TEST(an_abandoned_branch_is_resolved_if_its_database_becomes_reachable)
{
    const xa_id id = create_undecided_branch(DATABASE_A);
    model.databases[DATABASE_A].down_until = INT64_MAX;
    run_sweep((xa_recovery_options){.action = XA_ROLLBACK, .target = id, .force = true});
    assert_int_equal(result_counts[XA_ABANDONED], 1);
    run_sweep((xa_recovery_options){0});
    assert_int_equal(result_counts[XA_WAITING], 0);
    model.databases[DATABASE_A].down_until = 0;
    run_sweep((xa_recovery_options){.extra_resource = connect_resource(DATABASE_A, XA_PREPARES)});
    assert_true(result_counts[XA_ROLLED_BACK] == 1 && get_branch_count(DATABASE_A) == 0);
}

TEST(unreachable_markers_keep_a_run_unresolved_for_a_week)
{
    xa_tx *tx = begin_tx_with(connect_resource(DATABASE_A, XA_LAST_RESOURCE));
    model.databases[DATABASE_A].down_until = INT64_MAX;
    xa_tx_abort(tx);
    close_run();
    sim.now += WEEK_MS - 1;
    run_sweep((xa_recovery_options){0});
    assert_false(model.store.live.records[0].resolved);
    sim.now++;
    run_sweep((xa_recovery_options){0});
    assert_true(model.store.live.records[0].resolved);
}

TEST(a_subordinate_branch_is_either_prepared_or_absent)
{
    store_participant part;
    store_participant_init(&part, &store);
    xa_tx *tx = begin_tx_with(&part.base);
    arm_fault(FAULT_DISK_FULL);
    assert_int_equal(xa_tx_prepare_subordinate(tx, &error), QBR_FAILED);
    assert_int_equal(model.store.live.contents.branch_count, 0);
    xa_run_resume(run);
    assert_int_equal(xa_tx_prepare_subordinate(begin_tx_with(&part.base), &error), QBR_OK);
    assert_int_equal(model.store.durable.contents.branch_count, 1);
    assert_true(model.store.durable.contents.branches[0].prepared && xa_run_is_usable(run));
}

TEST(a_name_is_read_back_only_as_it_was_written)
{
    xa_id id = *xa_run_get_id(run);
    xa_id parsed;
    id.number = 0xabc;
    id.branch = 15;
    const xa_name name = xa_id_format(&id, XA_BRANCH);
    assert_true(xa_id_parse(&parsed, qb_span_from_text(name.text), XA_BRANCH));
    assert_true(parsed.run == id.run && parsed.number == id.number && parsed.branch == id.branch);
    assert_string_equal(parsed.node, LOCAL_NODE);
    assert_false(xa_id_parse(&parsed, qb_span_from_text(name.text), XA_TRANSACTION));
    for (size_t i = 0; name.text[i]; i++) {
        xa_name corrupted = name;
        corrupted.text[i] = 'X';
        assert_false(xa_id_parse(&parsed, qb_span_from_text(corrupted.text), XA_BRANCH));
    }
}

#define CASE(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        CASE(a_transaction_rejects_members_that_it_could_not_resolve),
        CASE(a_run_that_cannot_cache_a_resource_does_not_register_it),
        CASE(a_run_in_doubt_begins_no_transaction),
        CASE(an_unreachable_database_blocks_only_its_own_runs),
        CASE(forcing_a_branch_against_its_decision_is_reported_as_damage),
        CASE(an_abandoned_branch_is_resolved_if_its_database_becomes_reachable),
        CASE(unreachable_markers_keep_a_run_unresolved_for_a_week),
        CASE(a_subordinate_branch_is_either_prepared_or_absent),
        CASE(a_name_is_read_back_only_as_it_was_written),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
