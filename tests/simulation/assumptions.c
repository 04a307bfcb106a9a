/* Guarantees that the simulated store assumes, and that no other test checks on the real store. */
#include "harness/harness.h"
#include "store/open.h"

static const xa_locator database = {XA_PREPARES, "identity", "history", "address", ""};
static qb_store *store;
static xa_log *decision_log;
static xa_id run_id = {.run = 7};
static qbr_error error;

static int set_up(void **state)
{
    setup_directory(state);
    assert_int_equal(qb_store_open(&store, "node", true, &error), QBR_OK);
    decision_log = qb_store_get_log(store);
    memcpy(run_id.node, decision_log->node, sizeof run_id.node);
    assert_int_equal(decision_log->ops->register_resource(decision_log, &run_id, &database, &error),
                     QBR_OK);
    return 0;
}

static int tear_down(void **state)
{
    (void)state;
    qb_store_close(store);
    return 0;
}

/* Reads the record of `run_id`. Its `resources` are freed, and must not be used. */
static xa_record read_run_record(void)
{
    qb_arena arena = {0};
    xa_record found;
    assert_int_equal(decision_log->ops->read(decision_log, run_id.run, &found, &arena, &error),
                     QBR_OK);
    qb_arena_free(&arena);
    assert_true(found.found);
    return found;
}

/* Invariant 8. */
TEST(a_failed_write_fails_the_writes_with_later_tickets)
{
    qb_sequencer sequencer = {0};
    _Atomic bool broken = false;
    const xa_decision unrecorded = {.id = {.run = run_id.run + 1, .number = 1}};
    const xa_decision second = {.id = {.run = run_id.run, .number = 2}};
    xa_commit_ticket commit_ticket = {&sequencer, 1, &broken};
    assert_int_equal(
        decision_log->ops->decide(decision_log, nullptr, &unrecorded, &commit_ticket, &error),
        QBR_FAILED);
    commit_ticket.number++;
    assert_int_equal(
        decision_log->ops->decide(decision_log, nullptr, &second, &commit_ticket, &error),
        QBR_TRANSIENT);
    assert_int_equal(sequencer.last_completed, 2);
    assert_int_equal(read_run_record().committed_number, 0);
}

/* Invariant 10. */
TEST(an_adopted_store_is_authoritative_for_no_earlier_run)
{
    assert_true(read_run_record().authoritative);
    qb_store_close(store);
    expect_ok("cp -a node copy");
    assert_int_equal(qb_store_open(&store, "copy", false, &error), QBR_OK);
    assert_int_equal(qb_store_adopt(store, false, &error), QBR_OK);
    decision_log = qb_store_get_log(store);
    assert_false(read_run_record().authoritative);
}

#define CASE(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        CASE(a_failed_write_fails_the_writes_with_later_tickets),
        CASE(an_adopted_store_is_authoritative_for_no_earlier_run),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
