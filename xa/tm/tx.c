#include "tm/tx.h"

#include <assert.h>
#include <stdlib.h>

#include "tm/crash_point.h"

enum {
    MAX_BRANCHES = 16
};

typedef enum branch_state {
    ACTIVE,
    PREPARING,
    PREPARED,
    COMMITTED,
    ABORTED,
    UNRESOLVED
} branch_state;

typedef struct tx_branch {
    xa_resource *resource;
    xa_id id;
    branch_state state;
} tx_branch;

struct xa_tx {
    xa_run *run;
    xa_id id;
    xa_recovery_need recovery_need;
    tx_branch *local;
    tx_branch *last_resource;
    size_t branch_count;
    tx_branch branches[MAX_BRANCHES];
};

static void raise_recovery_need(xa_tx *tx, xa_recovery_need recovery_need)
{
    if (recovery_need > tx->recovery_need)
        tx->recovery_need = recovery_need;
}

static void set_state(xa_tx *tx, tx_branch *participant, branch_state next)
{
    static const unsigned allowed[UNRESOLVED + 1] = {
        [ACTIVE] = 1U << PREPARING | 1U << COMMITTED | 1U << ABORTED | 1U << UNRESOLVED,
        [PREPARING] = 1U << PREPARED | 1U << ACTIVE | 1U << UNRESOLVED,
        [PREPARED] = 1U << COMMITTED | 1U << ABORTED | 1U << UNRESOLVED,
    };
    /* abort() is always safe, since recovery takes over. Continuing would not be. */
    if (!(allowed[participant->state] & 1U << next))
        abort();
    if (next == UNRESOLVED)
        raise_recovery_need(tx, XA_NEEDS_RECOVERY);
    else if (next == ABORTED && participant->state == PREPARED)
        raise_recovery_need(tx, XA_PREPARED_ROLLBACK);
    participant->state = next;
}

qbr_status xa_tx_begin(xa_tx **out, xa_run *run, qbr_error *error)
{
    xa_tx *tx = calloc(1, sizeof *tx);
    if (!tx)
        return qb_fail_memory(error);
    const qbr_status status = xa_run_begin_tx(run, &tx->id, error);
    if (status != QBR_OK) {
        free(tx);
        return status;
    }
    tx->run = run;
    *out = tx;
    return QBR_OK;
}

const xa_id *xa_tx_get_id(const xa_tx *tx)
{
    return &tx->id;
}

bool xa_tx_is_empty(const xa_tx *tx)
{
    return tx->branch_count == 0;
}

xa_resource *xa_tx_get_participant(const xa_tx *tx, size_t index)
{
    return index < tx->branch_count ? tx->branches[index].resource : nullptr;
}

xa_resource *xa_tx_get_local(const xa_tx *tx)
{
    return tx->local ? tx->local->resource : nullptr;
}

qbr_status xa_tx_join(xa_tx *tx, xa_resource *resource, qbr_error *error)
{
    const xa_role role = resource->locator.role;
    for (size_t i = 0; i < tx->branch_count; i++)
        if (tx->branches[i].resource == resource)
            return QBR_OK;
    if (role == XA_LAST_RESOURCE && tx->last_resource) {
        qb_error_set(error, QBR_CAUSE_CANNOT_PREPARE,
                     "cannot enlist %s: a transaction can have only one database that does not "
                     "prepare, and has %s",
                     resource->locator.address, tx->last_resource->resource->locator.address);
        qb_error_set_hint(error, "enable prepared transactions in the other databases");
        return qb_error_set_status(error, QBR_FAILED);
    }
    if (role == XA_PREPARES && xa_run_get_log(tx->run)->in_memory)
        return qb_fail(error, QBR_FAILED,
                       "cannot enlist %s for two-phase commit: a node in memory cannot resolve a "
                       "prepared branch after a crash",
                       resource->locator.address);
    if (tx->branch_count == MAX_BRANCHES)
        return qb_fail(error, QBR_FAILED, "a transaction can have at most %d resources",
                       MAX_BRANCHES);

    tx_branch *participant = &tx->branches[tx->branch_count];
    *participant = (tx_branch){resource, tx->id, ACTIVE};
    participant->id.branch = (unsigned)tx->branch_count;
    qbr_status status =
        role == XA_LOCAL ? QBR_OK : xa_run_register_resource(tx->run, resource, error);
    if (status == QBR_OK)
        status = resource->ops->begin(resource, &participant->id, error);
    if (status != QBR_OK)
        return status;
    tx->branch_count++;
    if (role == XA_LOCAL)
        tx->local = participant;
    else if (role == XA_LAST_RESOURCE)
        tx->last_resource = participant;
    return QBR_OK;
}

static xa_commit_ticket wait_for_stage(const xa_tx *tx, xa_stage stage)
{
    const xa_commit_ticket ticket = xa_run_get_ticket(tx->run, stage, tx->id.number);
    qb_sequencer_wait(ticket.sequencer, ticket.number);
    return ticket;
}

static void complete_stage(const xa_tx *tx, xa_stage stage)
{
    qb_sequencer_advance(xa_run_get_ticket(tx->run, stage, tx->id.number).sequencer, tx->id.number);
}

static qbr_status prepare_branch(xa_tx *tx, tx_branch *participant, qbr_error *error)
{
    /* The store prepares in ticket order, since preparing assigns the messages' queue positions. */
    const xa_commit_ticket ticket =
        participant == tx->local ? wait_for_stage(tx, XA_STAGE_PREPARE) : (xa_commit_ticket){0};
    set_state(tx, participant, PREPARING);
    const qbr_status status =
        participant == tx->local
            ? xa_run_get_log(tx->run)->ops->prepare(participant->resource, &ticket, error)
            : participant->resource->ops->prepare(participant->resource, error);
    /* Recovery would find this branch and no decision, and roll the branch back. */
    xa_mark_crash_point("prepared");
    set_state(tx, participant,
              status == QBR_OK        ? PREPARED
              : status == QBR_UNKNOWN ? UNRESOLVED
                                      : ACTIVE);
    /* Whatever the state of the branch, the transaction is known not to commit. */
    return status == QBR_UNKNOWN ? qb_error_set_status(error, QBR_TRANSIENT) : status;
}

static qbr_status run_phase_one(xa_tx *tx, qbr_error *error)
{
    qbr_status status = QBR_OK;
    xa_mark_crash_point("worked");
    if (tx->last_resource) {
        status = tx->last_resource->resource->ops->write_marker(tx->last_resource->resource, error);
        /* The uncommitted marker is rolled back if the session ends. From here on, query_outcome()
         * blocks until this session's transaction commits or rolls back. */
        xa_mark_crash_point("marked");
    }
    if (status == QBR_OK && tx->last_resource && tx->local)
        status = prepare_branch(tx, tx->local, error);
    for (size_t i = 0; i < tx->branch_count && status == QBR_OK; i++)
        if (tx->branches[i].resource->locator.role == XA_PREPARES)
            status = prepare_branch(tx, &tx->branches[i], error);
    return status;
}

static qbr_status write_decision(const xa_tx *tx, const xa_commit_ticket *ticket, qbr_error *error)
{
    xa_log *log = xa_run_get_log(tx->run);
    const bool is_local_only = tx->branch_count == (tx->local ? 1U : 0U);
    xa_native_xid native_xids[MAX_BRANCHES];
    xa_decision decision = {tx->id, xa_run_get_completed_number(tx->run), native_xids, 0};
    for (size_t i = 0; i < tx->branch_count; i++) {
        const xa_resource *resource = tx->branches[i].resource;
        if (resource->native_xid != 0)
            native_xids[decision.native_xid_count++] =
                (xa_native_xid){tx->id.number, resource->locator, resource->native_xid};
    }
    return log->ops->decide(log, xa_tx_get_local(tx), is_local_only ? nullptr : &decision, ticket,
                            error);
}

static qbr_status commit_decider(xa_tx *tx, const xa_commit_ticket *ticket, qbr_error *error)
{
    tx_branch *decider = tx->last_resource ? tx->last_resource : tx->local;
    qbr_status status = QBR_OK;
    if (tx->last_resource)
        xa_run_await_writes(tx->run);
    if (xa_run_is_rollback_only(tx->run, tx->id.number))
        return qb_fail_as(error, QBR_TRANSIENT, QBR_CAUSE_OVERTAKEN,
                          "transaction %s was rolled back because an earlier transaction failed",
                          xa_id_format(&tx->id, XA_TRANSACTION).text);
    if (tx->last_resource) {
        status = decider->resource->ops->commit(decider->resource, error);
    } else if (tx->branch_count > 0) {
        xa_run_begin_write(tx->run);
        status = write_decision(tx, ticket, error);
        if (status != QBR_OK)
            xa_run_set_rollback_only(tx->run, tx->id.number);
        xa_run_end_write(tx->run);
    }
    /* The commit point. Recovery would find the decision and commit every prepared branch. */
    xa_mark_crash_point("decided");
    if (status == QBR_OK && decider)
        set_state(tx, decider, COMMITTED);
    return status;
}

/* Runs before the XA_STAGE_DECIDE ticket completes, so that messages become visible in order. */
static void commit_local_branch(xa_tx *tx, const xa_commit_ticket *ticket)
{
    assert(tx->last_resource && tx->last_resource->state == COMMITTED);
    qbr_error ignored; /* Recovery gets and reports the same error. */
    const qbr_status status =
        xa_run_get_log(tx->run)->ops->publish(tx->local->resource, ticket, &ignored);
    /* Recovery would find the marker, and any other branch that is left. */
    xa_mark_crash_point("published");
    set_state(tx, tx->local, status == QBR_OK ? COMMITTED : UNRESOLVED);
}

static void finish_branch(xa_tx *tx, tx_branch *participant, bool commit)
{
    qbr_error ignored; /* Recovery gets and reports the same error. */
    xa_resource *resource = participant->resource;
    if (participant->state == ACTIVE) {
        set_state(tx, participant, resource->ops->rollback(resource) ? ABORTED : UNRESOLVED);
    } else if (participant->state == PREPARED) {
        const qbr_status status =
            resource->ops->finish(resource, &participant->id, commit, &ignored);
        /* Recovery would find the decision, if any, and the branches that are left. */
        xa_mark_crash_point("finished");
        set_state(tx, participant, status != QBR_OK ? UNRESOLVED : commit ? COMMITTED : ABORTED);
    }
}

static void finish_branches(xa_tx *tx, bool commit)
{
    for (size_t i = 0; i < tx->branch_count; i++)
        if (!tx->branches[i].resource->ops->finishes_last)
            finish_branch(tx, &tx->branches[i], commit);
    for (size_t i = 0; i < tx->branch_count; i++)
        if (tx->branches[i].resource->ops->finishes_last)
            finish_branch(tx, &tx->branches[i], commit);
}

static void mark_in_doubt(xa_tx *tx)
{
    for (size_t i = 0; i < tx->branch_count; i++)
        if (tx->branches[i].state == ACTIVE || tx->branches[i].state == PREPARED)
            set_state(tx, &tx->branches[i], UNRESOLVED);
    raise_recovery_need(tx, XA_IN_DOUBT);
}

static void end_tx(xa_tx *tx)
{
    xa_log *log = xa_run_get_log(tx->run);
    xa_id last = tx->id;
    qbr_error ignored; /* Remaining markers are deleted when the run closes. */
    last.number = xa_run_end_tx(tx->run, tx->id.number, tx->recovery_need);
    /* The store finishes its branches without fsync, so sync before deleting markers (invariant
     * 5). */
    if (last.number > 0 && tx->last_resource && log->ops->sync(log, &ignored) == QBR_OK)
        (void)tx->last_resource->resource->ops->delete_markers(tx->last_resource->resource, &last,
                                                               &ignored);
    for (size_t i = 0; i < tx->branch_count; i++)
        if (tx->branches[i].resource->ops->detach)
            tx->branches[i].resource->ops->detach(tx->branches[i].resource);
    free(tx);
}

void xa_tx_abort(xa_tx *tx)
{
    if (!tx)
        return;
    xa_run_set_rollback_only(tx->run, tx->id.number);
    finish_branches(tx, false); /* Before waiting: an earlier transaction may need these locks. */
    complete_stage(tx, XA_STAGE_PREPARE);
    complete_stage(tx, XA_STAGE_DECIDE);
    end_tx(tx);
}

qbr_status xa_tx_prepare_subordinate(xa_tx *tx, qbr_error *error)
{
    assert(tx->local && tx->branch_count == 1);
    const qbr_status status = prepare_branch(tx, tx->local, error);
    if (status != QBR_OK) {
        xa_tx_abort(tx);
        return status;
    }
    /* Recovery would find a foreign branch, and not resolve that branch. */
    complete_stage(tx, XA_STAGE_PREPARE);
    complete_stage(tx, XA_STAGE_DECIDE);
    end_tx(tx);
    return QBR_OK;
}

qbr_status xa_tx_commit(xa_tx *tx, qbr_error *error)
{
    xa_commit_ticket ticket = {0};
    qbr_status status = run_phase_one(tx, error);
    if (status == QBR_OK) {
        complete_stage(tx, XA_STAGE_PREPARE);
        ticket = wait_for_stage(tx, XA_STAGE_DECIDE);
        status = commit_decider(tx, &ticket, error);
    }
    if (status != QBR_OK && status != QBR_UNKNOWN) {
        xa_tx_abort(tx);
        return status;
    }
    if (status == QBR_UNKNOWN)
        mark_in_doubt(tx);
    else if (tx->local && tx->local->state == PREPARED)
        commit_local_branch(tx, &ticket);
    if (tx->recovery_need != XA_CLEAN)
        xa_run_set_rollback_only(tx->run, tx->id.number);
    complete_stage(tx, XA_STAGE_DECIDE);
    finish_branches(tx, true);
    end_tx(tx);
    return status;
}
