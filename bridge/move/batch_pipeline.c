#include "message/change.h"
#include "move/engine.h"

typedef qbr_status precheck_fn(qb_session *session, xa_tx *tx, qb_batch *batch, qbr_error *error);
typedef qbr_status range_fn(qb_session *session, xa_tx *tx, qb_batch *batch, qb_range *range,
                            qbr_error *error);

static size_t find_next_accepted(const qb_batch *batch, size_t from)
{
    while (from < qb_batch_get_count(batch) && qb_batch_get_item(batch, from)->rejection)
        from++;
    return from;
}

/* Calls @p apply on ever smaller ranges until each failure is narrowed to one item, which is
 * rejected. An item is rejected only if that item fails by itself, after all preceding items have
 * succeeded. */
static qbr_status isolate_failures(move_worker *worker, qb_session *session, range_fn *apply,
                                   xa_tx *tx)
{
    qb_batch *batch = &worker->batch;
    const size_t count = qb_batch_get_count(batch);
    size_t average_gap = 0; /* Moving average of the distance between failed items. */
    size_t failed_index_hint = SIZE_MAX;
    size_t failed_range_end =
        0; /* The end of a failed range whose failing item is not yet found. */
    size_t last_failure_end = 0;
    for (size_t from = find_next_accepted(batch, 0); from < count;
         from = find_next_accepted(batch, from)) {
        /* The work on a failed range is lost, so keep the range shorter than the expected distance
         * to the next failure. */
        const size_t stride =
            average_gap > 0 ? qb_max(average_gap, from - last_failure_end) * 2 / 3 + 1 : count;
        qb_range range = {from, qb_min(count, from + stride), SIZE_MAX};
        if (failed_index_hint >= from && failed_index_hint < failed_range_end)
            range.to = failed_index_hint + (failed_index_hint == from);
        else if (from < failed_range_end)
            range.to = from + qb_max(1, (failed_range_end - from) / 2);
        const qbr_status status = apply(session, tx, batch, &range, &worker->error);
        if (status == QBR_OK) {
            from = range.to;
        } else if (status != QBR_ITEM || worker->error.cause == QBR_CAUSE_OVERTAKEN) {
            return status;
        } else if (qb_batch_count_accepted(batch, range) == 1) {
            qb_batch_reject(batch, qb_batch_get_item(batch, from), &worker->error);
            worker->has_isolated_item = true;
            if (worker->engine->source->order == QB_WITHOUT_GAPS)
                break;
            const size_t latest_gap = from + 1 - last_failure_end;
            average_gap = average_gap > 0 ? (3 * average_gap + latest_gap) / 4 : latest_gap;
            last_failure_end = failed_range_end = from + 1;
        } else {
            failed_range_end = range.to;
            failed_index_hint = range.failed_index_hint;
        }
    }
    return batch->arena.failed ? qb_fail_memory(&worker->error) : QBR_OK;
}

static qbr_status apply_to_batch(move_worker *worker, qb_session *session, range_fn *apply,
                                 xa_tx *tx)
{
    qb_range all = {0, qb_batch_get_count(&worker->batch), SIZE_MAX};
    if (qb_batch_count_accepted(&worker->batch, all) == 0)
        return QBR_OK;
    return worker->batch.use_savepoints ? isolate_failures(worker, session, apply, tx)
                                        : apply(session, tx, &worker->batch, &all, &worker->error);
}

qbr_status move_stage_batch(move_worker *worker)
{
    move_engine *engine = worker->engine;
    qb_batch *batch = &worker->batch;
    const qb_range all = {0, qb_batch_get_count(batch), SIZE_MAX};
    for (size_t i = 0; i < all.to && engine->policy.mode == RETRY_REJECTING; i++) {
        if (qb_batch_get_item(batch, i)->identity == engine->poison_item.identity) {
            qb_batch_reject(batch, qb_batch_get_item(batch, i), &engine->poison_item.error);
            worker->has_isolated_item = true;
        }
    }
    const bool has_accepted = qb_batch_count_accepted(batch, all) > 0;
    if (engine->sink->ops->stage &&
        engine->sink->ops->stage(worker->sink_session, batch, &worker->error) != QBR_OK)
        return worker->error.status;
    if (!engine->schema_validated && engine->sink->ops->preview &&
        engine->sink->ops->preview(worker->sink_session, batch, false, &worker->error) != QBR_OK)
        return worker->error.status;
    if (batch->arena.failed)
        return qb_fail_memory(&worker->error);
    worker->schema_mismatch =
        !engine->schema_validated && has_accepted && qb_batch_count_accepted(batch, all) == 0;
    return worker->schema_mismatch
               ? qb_fail(&worker->error, QBR_ITEM, "the sink rejected all %zu items of the batch",
                         qb_batch_get_count(batch))
               : QBR_OK;
}

static qbr_status put_batch(move_worker *worker, xa_tx *tx)
{
    const qb_sink *sink = worker->engine->sink;
    qb_range all = {0, qb_batch_get_count(&worker->batch), SIZE_MAX};
    /* An item that the source has already removed cannot be rejected: the batch must fail. */
    if (worker->engine->source->removes_before_put)
        return sink->ops->put(worker->sink_session, tx, &worker->batch, &all, &worker->error);
    return apply_to_batch(worker, worker->sink_session, sink->ops->put, tx);
}

static void await_put(move_worker *worker)
{
    move_engine *engine = worker->engine;
    const qb_sink *sink = engine->sink;
    qb_sequencer_wait(&engine->puts_begin, worker->ticket);
    if (sink->ops->is_independent &&
        sink->ops->is_independent(worker->sink_session, &worker->batch))
        qb_sequencer_advance(&engine->puts_begin, worker->ticket);
    else
        qb_sequencer_wait(&engine->puts_end, worker->ticket);
}

void move_advance_puts(move_worker *worker)
{
    qb_sequencer_advance(&worker->engine->puts_begin, worker->ticket);
    qb_sequencer_advance(&worker->engine->puts_end, worker->ticket);
}

size_t move_find_blocking_item(const move_engine *engine, const qb_batch *batch)
{
    const qb_order order = engine->source->order;
    const bool blocks_at_any = engine->options->atomic || order == QB_WITHOUT_GAPS;
    for (size_t i = 0; (blocks_at_any || order == QB_IN_ORDER) && i < qb_batch_get_count(batch);
         i++) {
        const qb_item *item = qb_batch_get_item(batch, i);
        if (qb_item_is_invalid(item) && (blocks_at_any || qb_is_change(&item->message)))
            return i;
    }
    return qb_batch_get_count(batch);
}

qbr_status move_fail_blocked(const char *prefix, const qb_item *item, qbr_error *error)
{
    char id[QB_ID_TEXT_SIZE];
    qb_id_format(&item->message.id, id);
    (void)qb_fail_as(error, QBR_FAILED, item->cause, "%s %s %.80s: %s", prefix,
                     item->label.data ? "row" : "message", item->label.data ? item->label.data : id,
                     item->rejection);
    qb_error_set_hint(error, "%s", item->hint ? item->hint : MOVE_BLOCKED_HINT);
    return QBR_FAILED;
}

static qbr_status check_none_rejected(move_worker *worker)
{
    const qb_batch *batch = &worker->batch;
    const size_t index = move_find_blocking_item(worker->engine, batch);
    if (index == qb_batch_get_count(batch))
        return QBR_OK;
    worker->blocking_index = index;
    (void)move_fail_blocked("stopped at", qb_batch_get_item(batch, index), &worker->error);
    if (worker->engine->options->atomic)
        qb_error_set_hint(&worker->error, "nothing was moved");
    return QBR_FAILED;
}

static qbr_status precheck_batch(move_worker *worker, qb_session *session, precheck_fn *precheck,
                                 xa_tx *tx)
{
    return precheck ? precheck(session, tx, &worker->batch, &worker->error) : QBR_OK;
}

/* Marks the items whose attached dead letters the sink has stored, so that they are reported. */
static void reject_dead_lettered(move_worker *worker)
{
    for (size_t i = 0; i < qb_batch_get_count(&worker->batch); i++) {
        qb_item *item = qb_batch_get_item(&worker->batch, i);
        if (item->dead_letter)
            item->rejection =
                qb_headers_find(item->dead_letter->headers, qb_span_from_text(QB_DEAD_REASON)).data;
    }
}

static bool has_unconfirmed_item(const qb_batch *batch)
{
    for (size_t i = 0; i < qb_batch_get_count(batch); i++)
        if (qb_batch_get_item(batch, i)->skip_reason == QB_SKIP_UNCONFIRMED)
            return true;
    return false;
}

static qbr_status write_offsets(move_worker *worker, xa_tx *tx)
{
    move_engine *engine = worker->engine;
    if (worker->batch.offsets.count == 0)
        return QBR_OK;
    qb_sequencer_wait(&engine->puts_end, worker->ticket);
    return engine->sink->ops->write_offsets(worker->sink_session, tx, &worker->batch.offsets,
                                            &worker->error);
}

qbr_status move_write_batch(move_worker *worker, xa_tx *tx)
{
    const qb_source *source = worker->engine->source;
    const qb_sink *sink = worker->engine->sink;
    if (precheck_batch(worker, worker->source_session, source->ops->precheck, tx) != QBR_OK ||
        (source->removes_before_put &&
         apply_to_batch(worker, worker->source_session, source->ops->remove, tx) != QBR_OK) ||
        check_none_rejected(worker) != QBR_OK)
        return worker->error.status;
    await_put(worker);
    if ((source->at_least_once && sink->ops->deduplicate(worker->sink_session, tx, &worker->batch,
                                                         &worker->error) != QBR_OK) ||
        precheck_batch(worker, worker->sink_session, sink->ops->precheck, tx) != QBR_OK ||
        put_batch(worker, tx) != QBR_OK || check_none_rejected(worker) != QBR_OK ||
        write_offsets(worker, tx) != QBR_OK)
        return worker->error.status;
    reject_dead_lettered(worker);
    /* A batch with savepoints rejects failing items, so such a batch must not overlap an earlier
     * batch whose uncommitted rows those items may need. The next batch's offsets must see these.
     */
    if (!sink->serial_puts && !source->stores_offsets && !worker->batch.put_deferred &&
        !worker->batch.use_savepoints)
        move_advance_puts(worker);
    worker->has_unconfirmed =
        sink->ops->confirm &&
        sink->ops->confirm(worker->sink_session, &worker->batch, &worker->error) != QBR_OK;
    /* An item that is not marked would leave its source. */
    return worker->has_unconfirmed && !has_unconfirmed_item(&worker->batch) ? worker->error.status
                                                                            : QBR_OK;
}

qbr_status move_process_batch(move_worker *worker, xa_tx *tx)
{
    const qb_source *source = worker->engine->source;
    if (qb_batch_get_count(&worker->batch) == 0)
        return write_offsets(worker, tx);
    if (move_stage_batch(worker) != QBR_OK || move_write_batch(worker, tx) != QBR_OK)
        return worker->error.status;
    return source->ops->dispose_rejected
               ? source->ops->dispose_rejected(worker->source_session, tx, &worker->batch,
                                               &worker->error)
               : QBR_OK;
}

qbr_status move_process_and_commit(move_worker *worker, xa_tx *tx)
{
    qbr_status status =
        worker->batch.is_split
            ? qb_fail(&worker->error, QBR_ITEM, "the batch ends within a source transaction")
            : move_process_batch(worker, tx);
    if (status == QBR_OK)
        status = xa_tx_commit(tx, &worker->error);
    else
        xa_tx_abort(tx);
    move_advance_puts(worker);
    return status;
}
