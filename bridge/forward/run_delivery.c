#include "forward/run_delivery.h"

#include "message/change.h"
#include "move/engine.h"
#include "remote/atomic_run.h"
#include "remote/sink.h"
#include "store/queue/branch.h"
#include "tm/crash_point.h"

enum {
    MAX_BATCH_SIZE = 10000
};

static qb_limits get_batch_limits(const run_delivery *delivery)
{
    const uint64_t batch_size = delivery->options->batch;
    return (qb_limits){.items = batch_size ? qb_min(batch_size, MAX_BATCH_SIZE) : MAX_BATCH_SIZE,
                       .bytes = MOVE_BATCH_BYTES};
}

static qbr_status read_batch(const run_delivery *delivery, int64_t *position, qb_batch *batch,
                             qbr_error *error)
{
    if (*delivery->stopping)
        return qb_fail(error, QBR_TRANSIENT, "the forwarder was stopped within an atomic run");
    return outgoing_run_read(&delivery->run, get_batch_limits(delivery), position, batch, error);
}

static qbr_status stage_messages(const run_delivery *delivery, remote_run *copy, qb_batch *batch,
                                 qbr_error *error)
{
    for (qbr_progress staged = {0};;) {
        int64_t position = copy->position;
        if (read_batch(delivery, &position, batch, error) != QBR_OK)
            return error->status;
        if (qb_batch_get_count(batch) == 0)
            return QBR_OK;
        if (remote_run_stage(copy, batch, position, error) != QBR_OK)
            return error->status;
        /* The next forwarder would ask the peer for its position, and continue from there. */
        xa_mark_crash_point("staged");
        staged.moved += qb_batch_get_count(batch);
        delivery->options->on_progress(delivery->options->context, &staged);
    }
}

/* The peer prepares first, so that a full queue costs no claim. */
static qbr_status run_transaction(const run_delivery *delivery, const remote_run *copy,
                                  xa_run *tx_run, qbr_error *error)
{
    const qb_exit exit = qb_exit_make(QB_EXIT_MOVED, location_get_address(delivery->location));
    store_branch *branch = nullptr;
    xa_tx *tx = nullptr;
    if (xa_tx_begin(&tx, tx_run, error) == QBR_OK &&
        remote_run_prepare(copy, tx, error) == QBR_OK &&
        store_branch_get_or_create(&branch, delivery->run.store, tx, error) == QBR_OK &&
        store_branch_claim_run(branch, &delivery->run, &exit, error) == QBR_OK)
        return xa_tx_commit(tx, error);
    xa_tx_abort(tx);
    return error->status == QBR_UNKNOWN ? qb_error_set_status(error, QBR_TRANSIENT) : error->status;
}

static qbr_status commit_run(run_delivery *delivery, const remote_run *copy, qbr_error *error)
{
    xa_run *tx_run = nullptr;
    qbr_error recovery_error;
    bool is_committed = false;
    if (xa_run_open(&tx_run, &delivery->location->node->manager, error) != QBR_OK)
        return error->status;
    const qbr_status status = run_transaction(delivery, copy, tx_run, error);
    const bool is_resolved = xa_run_is_usable(tx_run) ||
                             xa_run_resolve(tx_run, &is_committed, &recovery_error) == QBR_OK;
    xa_run_close(tx_run, nullptr);
    if (status != QBR_OK && !is_committed)
        return status;
    delivery->progress.moved = (uint64_t)delivery->run.message_count;
    /* After a crash here, the next forwarder would find an empty run, and delete its record. */
    xa_mark_crash_point("run-committed");
    const qbr_status delete_status = outgoing_run_delete(&delivery->run, error);
    if (is_resolved)
        return delete_status;
    *error = recovery_error;
    if (error->cause != QBR_CAUSE_DAMAGED) {
        delivery->progress.pending = delivery->progress.moved;
        qb_error_add_prefix(error, "the atomic run is decided but not finished");
    }
    return qb_error_set_status(error, QBR_FAILED);
}

static qbr_status convert_to_ordinary_messages(const run_delivery *delivery, qbr_error *error)
{
    qbr_error warning;
    qb_error_set(&warning, QBR_CAUSE_OTHER,
                 "the peer of %s runs qbridge 0.1, so an atomic run of %lld messages arrives batch "
                 "by batch",
                 location_get_address(delivery->location), (long long)delivery->run.message_count);
    node_warn(delivery->location->node, warning.message);
    return outgoing_run_delete(&delivery->run, error);
}

static qbr_status send_run(run_delivery *delivery, qb_batch *batch, qbr_error *error)
{
    const outgoing_run *run = &delivery->run;
    remote_run copy = {.session = remote_sink_get_session(delivery->sink),
                       .id = run->id,
                       .message_count = run->message_count};
    qb_queue queue;
    bool is_supported = true;
    if (remote_run_resume(&copy, &queue, &is_supported, error) != QBR_OK)
        return error->status;
    if (!is_supported)
        return convert_to_ordinary_messages(delivery, error);
    if (outgoing_run_check_ready(run, error) != QBR_OK)
        return error->status;
    if (queue.max_bytes > 0 && run->bytes > queue.max_bytes)
        return qb_fail_as(error, QBR_TRANSIENT, QBR_CAUSE_QUEUE_FULL,
                          "an atomic run has %lld bytes for queue \"%s\", whose quota is %lld; "
                          "raise its --max-bytes",
                          (long long)run->bytes, queue.name, (long long)queue.max_bytes);
    if (stage_messages(delivery, &copy, batch, error) != QBR_OK)
        return error->status;
    return commit_run(delivery, &copy, error);
}

/* A sync's change is never dead-lettered, since the replica would be wrong. */
static qbr_status check_no_changes(const run_delivery *delivery, const qbr_error *cause,
                                   qb_batch *batch, qbr_error *error)
{
    int64_t position = 0;
    do {
        if (read_batch(delivery, &position, batch, error) != QBR_OK)
            return error->status;
        for (size_t i = 0; i < qb_batch_get_count(batch); i++)
            if (qb_is_change(&qb_batch_get_item(batch, i)->message))
                return qb_fail(error, QBR_FAILED,
                               "an atomic run with a sync's changes cannot be delivered: %s",
                               cause->message);
    } while (qb_batch_get_count(batch) > 0);
    return QBR_OK;
}

static qbr_status dead_letter_messages(run_delivery *delivery, const char *reason, qb_batch *batch,
                                       qbr_error *error)
{
    int64_t position = 0;
    do {
        if (outgoing_run_dead_letter(&delivery->run, reason, get_batch_limits(delivery), &position,
                                     batch, error) != QBR_OK)
            return error->status;
        /* The next forwarder would find the run incomplete, and dead-letter the rest. */
        xa_mark_crash_point("run-rejected");
        delivery->progress.dead_lettered += qb_batch_get_count(batch);
        for (size_t i = 0; i < qb_batch_get_count(batch); i++) {
            char id[QB_ID_TEXT_SIZE];
            qb_id_format(&qb_batch_get_item(batch, i)->message.id, id);
            delivery->options->on_reject(delivery->options->context, id, reason);
        }
    } while (qb_batch_get_count(batch) > 0);
    return outgoing_run_delete_empty(&delivery->run, error);
}

/* On entry, @p error says why the run can never be delivered. */
static qbr_status reject_run(run_delivery *delivery, qb_batch *batch, qbr_error *error)
{
    qbr_error reason = *error;
    if (check_no_changes(delivery, &reason, batch, error) != QBR_OK ||
        (remote_run_discard(remote_sink_get_session(delivery->sink), error) != QBR_OK &&
         error->cause != QBR_CAUSE_NOT_FOUND))
        return error->status;
    qb_error_add_prefix(&reason, "its atomic run cannot be delivered");
    return dead_letter_messages(delivery, reason.message, batch, error);
}

qbr_status forward_deliver_run(run_delivery *delivery, qbr_error *error)
{
    qb_batch batch = {0};
    if (delivery->run.message_count == 1)
        return outgoing_run_delete(&delivery->run, error);
    qbr_status status = send_run(delivery, &batch, error);
    if (status != QBR_OK && delivery->progress.moved == 0 &&
        (status == QBR_ITEM || error->cause == QBR_CAUSE_NOT_FOUND))
        status = reject_run(delivery, &batch, error);
    qb_batch_free(&batch);
    return status;
}
