/* The transaction manager over the real store, with a fake resource that fails on demand. The
 * numbers refer to the invariants in xa/README.md. */
#include "harness/harness.h"
#include "store/open.h"
#include "tm/recover.h"
#include "tm/tx.h"

typedef struct fake_resource {
    xa_resource base;
    xa_id id;
    bool prepared;
    int commit_count, rollback_count;
    qbr_status prepare_result;
    int not_found_count; /* How many calls of finish_branch() fail with "no such branch" while the
                          * branch is still listed. */
} fake_resource;

static qb_store *store;
static xa_manager manager;
static xa_run *test_run;
static fake_resource fakes[2];
static qbr_error error;

static qbr_status begin_branch(xa_resource *self, const xa_id *id, qbr_error *out_error)
{
    (void)out_error;
    ((fake_resource *)self)->id = *id;
    return QBR_OK;
}

static bool abandon_branch(xa_resource *self)
{
    ((fake_resource *)self)->rollback_count++;
    return true;
}

static qbr_status prepare_branch(xa_resource *self, qbr_error *out_error)
{
    fake_resource *resource = (fake_resource *)self;
    resource->prepared =
        resource->prepare_result == QBR_OK || resource->prepare_result == QBR_UNKNOWN;
    return qb_fail(out_error, resource->prepare_result, "on cue");
}

static qbr_status finish_branch(xa_resource *self, const xa_id *id, bool commit,
                                qbr_error *out_error)
{
    fake_resource *resource = (fake_resource *)self;
    (void)id;
    if (resource->not_found_count-- > 0)
        return qb_fail_as(out_error, QBR_TRANSIENT, QBR_CAUSE_NOT_FOUND, "no such branch");
    resource->prepared = false;
    ++*(commit ? &resource->commit_count : &resource->rollback_count);
    return QBR_OK;
}

static qbr_status list_branches(xa_resource *self, xa_branch_info_vector *branches,
                                qbr_error *out_error)
{
    const xa_branch_info branch = {.id = ((fake_resource *)self)->id, .prepared = true};
    (void)out_error;
    if (((fake_resource *)self)->prepared)
        QB_VECTOR_ADD(branches, branch);
    return QBR_OK;
}

static qbr_status accept_id(xa_resource *self, const xa_id *id, qbr_error *out_error)
{
    (void)self, (void)id, (void)out_error;
    return QBR_OK;
}

static void close_fake(xa_resource *self)
{
    (void)self;
}

static qbr_status reopen_resource(void *context, const xa_locator *locator, xa_resource **out,
                                  qbr_error *out_error)
{
    (void)context, (void)out_error;
    *out = &fakes[locator->address[0] - '0'].base;
    return QBR_OK;
}

static int set_up(void **state)
{
    static const xa_resource_ops ops = {.begin = begin_branch,
                                        .rollback = abandon_branch,
                                        .close = close_fake,
                                        .prepare = prepare_branch,
                                        .finish = finish_branch,
                                        .list = list_branches,
                                        .register_run = accept_id,
                                        .delete_markers = accept_id};
    setup_directory(state);
    fakes[0] = (fake_resource){.base = {&ops, {XA_PREPARES, "first", "", "0", ""}, false}};
    fakes[1] = (fake_resource){.base = {&ops, {XA_PREPARES, "second", "", "1", ""}, false}};
    assert_int_equal(qb_store_open(&store, "node", true, &error), QBR_OK);
    manager = (xa_manager){qb_store_get_log(store), reopen_resource, nullptr};
    assert_int_equal(xa_run_open(&test_run, &manager, &error), QBR_OK);
    return 0;
}

static int tear_down(void **state)
{
    (void)state;
    xa_run_close(test_run, nullptr);
    qb_store_close(store);
    return 0;
}

static xa_tx *begin_with_resources(fake_resource *first, fake_resource *second)
{
    xa_tx *tx = nullptr;
    assert_int_equal(xa_tx_begin(&tx, test_run, &error), QBR_OK);
    assert_int_equal(xa_tx_join(tx, &first->base, &error), QBR_OK);
    assert_true(!second || xa_tx_join(tx, &second->base, &error) == QBR_OK);
    return tx;
}

static void run_recovery(void)
{
    assert_int_equal(xa_recover(&manager, &(xa_recovery_options){.action = XA_RECOVER}, &error),
                     QBR_OK);
}

static void close_owner_run(void)
{
    xa_run_close(test_run, nullptr);
    test_run = nullptr;
}

TEST(a_failed_prepare_rolls_back_every_branch)
{
    fakes[1].prepare_result = QBR_ITEM;
    assert_int_equal(xa_tx_commit(begin_with_resources(&fakes[0], &fakes[1]), &error), QBR_ITEM);
    assert_true(fakes[0].rollback_count == 1 && fakes[1].rollback_count == 1 && !fakes[0].prepared);
    /* Invariant 3: the branch could reappear after a crash, so no later transaction of the run may
     * commit. */
    assert_false(xa_run_is_usable(test_run));
}

TEST(a_second_last_resource_is_rejected_when_it_joins)
{
    fakes[0].base.locator.role = fakes[1].base.locator.role = XA_LAST_RESOURCE;
    xa_tx *tx = begin_with_resources(&fakes[0], nullptr);
    assert_int_equal(xa_tx_join(tx, &fakes[1].base, &error), QBR_FAILED);
    xa_tx_abort(tx);
}

TEST(invariant_3_a_different_resource_at_the_address_is_skipped)
{
    fakes[0].prepare_result = QBR_UNKNOWN;
    assert_int_equal(xa_tx_commit(begin_with_resources(&fakes[0], nullptr), &error), QBR_TRANSIENT);
    close_owner_run();
    fakes[0].base.locator.identity = "an impostor";
    run_recovery();
    assert_true(fakes[0].prepared);
    fakes[0].base.locator.identity = "first";
    run_recovery();
    assert_true(!fakes[0].prepared && fakes[0].rollback_count == 1);
}

TEST(invariant_3_two_resources_with_one_identity_are_both_recorded)
{
    bool committed = false;
    fakes[1].base.locator.identity = fakes[0].base.locator.identity;
    fakes[1].not_found_count = 1;
    assert_int_equal(xa_tx_commit(begin_with_resources(&fakes[0], &fakes[1]), &error), QBR_OK);
    assert_int_equal(xa_run_resolve(test_run, &committed, &error), QBR_OK);
    assert_int_equal(fakes[1].commit_count, 1);
}

TEST(invariant_5_an_unknown_id_does_not_complete_a_listed_branch)
{
    bool committed = false;
    fakes[0].not_found_count = 3;
    assert_int_equal(xa_tx_commit(begin_with_resources(&fakes[0], nullptr), &error), QBR_OK);
    assert_true(fakes[0].prepared && !xa_run_is_usable(test_run));
    assert_int_equal(xa_run_resolve(test_run, &committed, &error), QBR_OK);
    assert_true(!fakes[0].prepared && fakes[0].commit_count == 1);
}

TEST(invariant_6_recovery_skips_a_run_whose_owner_is_running)
{
    fakes[0].not_found_count = 1;
    assert_int_equal(xa_tx_commit(begin_with_resources(&fakes[0], nullptr), &error), QBR_OK);
    run_recovery();
    assert_true(fakes[0].prepared);
    close_owner_run();
    run_recovery();
    assert_int_equal(fakes[0].commit_count, 1);
}

TEST(invariant_7_a_branch_that_is_prepared_after_recovery_is_still_resolved)
{
    fakes[0].prepare_result = QBR_UNKNOWN;
    assert_int_equal(xa_tx_commit(begin_with_resources(&fakes[0], nullptr), &error), QBR_TRANSIENT);
    close_owner_run();
    fakes[0].prepared = false;
    run_recovery();
    fakes[0].prepared = true;
    assert_int_equal(
        xa_recover(&manager, &(xa_recovery_options){.extra_resource = &fakes[0].base}, &error),
        QBR_OK);
    assert_true(!fakes[0].prepared && fakes[0].rollback_count == 1);
}

TEST(invariant_8_an_abort_also_aborts_later_transactions)
{
    xa_tx *first = begin_with_resources(&fakes[0], nullptr);
    xa_tx_abort(first);
    /* This includes a transaction that begins after `first` has ended. */
    assert_int_equal(xa_tx_commit(begin_with_resources(&fakes[1], nullptr), &error), QBR_TRANSIENT);
    assert_int_equal(error.cause, QBR_CAUSE_OVERTAKEN);
    assert_true(fakes[1].commit_count == 0 && fakes[1].rollback_count == 1);
}

TEST(invariant_10_a_forgotten_commit_that_reappears_is_not_presumed_aborted)
{
    assert_int_equal(xa_tx_commit(begin_with_resources(&fakes[0], nullptr), &error), QBR_OK);
    close_owner_run();
    fakes[0].prepared = true; /* As on a lagging standby. */
    assert_int_equal(
        xa_recover(&manager, &(xa_recovery_options){.extra_resource = &fakes[0].base}, &error),
        QBR_OK);
    assert_true(fakes[0].prepared);
}

#define CASE(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        CASE(a_failed_prepare_rolls_back_every_branch),
        CASE(a_second_last_resource_is_rejected_when_it_joins),
        CASE(invariant_3_a_different_resource_at_the_address_is_skipped),
        CASE(invariant_3_two_resources_with_one_identity_are_both_recorded),
        CASE(invariant_5_an_unknown_id_does_not_complete_a_listed_branch),
        CASE(invariant_6_recovery_skips_a_run_whose_owner_is_running),
        CASE(invariant_7_a_branch_that_is_prepared_after_recovery_is_still_resolved),
        CASE(invariant_8_an_abort_also_aborts_later_transactions),
        CASE(invariant_10_a_forgotten_commit_that_reappears_is_not_presumed_aborted),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
