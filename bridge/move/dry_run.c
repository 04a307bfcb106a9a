/* Dry runs and the schema check, which peek at items without moving them. */
#include "move/engine.h"

enum {
    /* If at least this many messages are all unreadable, the queue is assumed to be the wrong
     * one. */
    MIN_UNREADABLE_COUNT = 10
};

static qbr_status peek_batch(move_engine *engine, qb_batch *batch, size_t item_count,
                             qbr_error *error)
{
    const qb_limits limits = {item_count, MOVE_BATCH_BYTES, 0, 0};
    qb_batch_clear(batch);
    return engine->source->ops->claim(engine->workers[0].source_session, nullptr, limits, batch,
                                      error);
}

static qbr_status stage_batch(move_engine *engine, qb_batch *batch, bool is_dry_run,
                              qbr_error *error)
{
    const qb_sink_ops *ops = engine->sink->ops;
    qb_session *session = engine->workers[0].sink_session;
    if (ops->stage && ops->stage(session, batch, error) != QBR_OK)
        return error->status;
    return ops->preview ? ops->preview(session, batch, is_dry_run, error) : QBR_OK;
}

static bool has_accepted_items(const qb_batch *batch)
{
    return qb_batch_count_accepted(batch, (qb_range){0, qb_batch_get_count(batch), 0}) > 0;
}

static qbr_status fail_blocked(move_engine *engine, const qb_item *item, qbr_error *error)
{
    (void)move_fail_blocked("would stop at", item, error);
    if (engine->options->atomic)
        engine->progress.moved = 0;
    if (engine->options->atomic || !item->hint)
        qb_error_set_hint(error, engine->options->atomic
                                     ? "with --atomic, nothing would move"
                                     : "that item and all later items would remain in the source");
    return QBR_FAILED;
}

/* Emits and counts what a real run would do with a staged batch. */
static qbr_status report_batch(move_engine *engine, qb_batch *batch, qbr_error *error)
{
    const size_t item_count = qb_batch_get_count(batch);
    const size_t blocking_index = move_find_blocking_item(engine, batch);
    for (size_t i = 0; i < blocking_index; i++)
        if (!qb_batch_get_item(batch, i)->rejection &&
            !qb_batch_get_item(batch, i)->dead_letter_reason &&
            engine->emit_message(engine->options, &qb_batch_get_item(batch, i)->message, error) !=
                QBR_OK)
            return error->status;
    if (blocking_index == item_count) {
        move_update_counters(&engine->workers[0]);
        return QBR_OK;
    }
    const qb_item blocking_item = *qb_batch_get_item(batch, blocking_index);
    batch->items.count = blocking_index;
    move_update_counters(&engine->workers[0]);
    return fail_blocked(engine, &blocking_item, error);
}

static qbr_status dry_run_batch(move_engine *engine, qb_batch *batch, qbr_error *error)
{
    if (peek_batch(engine, batch,
                   qb_min(engine->policy.batch_size, move_get_remaining_limit(engine)),
                   error) != QBR_OK)
        return error->status;
    /* As in a real run, a first batch that the sink rejects entirely may mean the wrong sink. */
    const bool validates_schema = !engine->schema_validated && has_accepted_items(batch);
    if (stage_batch(engine, batch, true, error) != QBR_OK)
        return error->status;
    engine->schema_validated |= qb_batch_get_count(batch) > 0;
    if (!validates_schema || has_accepted_items(batch))
        return report_batch(engine, batch, error);
    if (move_check_schema(engine, error) != QBR_OK)
        return error->status;
    engine->source->ops->rewind(engine->source);
    qb_batch_clear(batch);
    return QBR_OK;
}

qbr_status move_dry_run(move_engine *engine, qbr_error *error)
{
    qb_batch *batch = &engine->workers[0].batch;
    while (batch->source_state == QB_MORE && move_get_remaining_limit(engine) > 0 &&
           engine->stop == 0)
        if (dry_run_batch(engine, batch, error) != QBR_OK)
            return error->status;
    return QBR_OK;
}

qbr_status move_check_schema(move_engine *engine, qbr_error *error)
{
    enum {
        SCAN_BATCH_SIZE = 1000
    };
    qb_batch *batch = &engine->workers[0].batch;
    qbr_error sample_error = {0};
    size_t rejected_count = 0;
    engine->source->ops->rewind(engine->source);
    for (batch->source_state = QB_MORE; batch->source_state == QB_MORE && engine->stop == 0;) {
        if (peek_batch(engine, batch, SCAN_BATCH_SIZE, error) != QBR_OK ||
            stage_batch(engine, batch, false, error) != QBR_OK)
            return error->status;
        for (size_t i = 0; i < qb_batch_get_count(batch); i++) {
            const qb_item *item = qb_batch_get_item(batch, i);
            if (!item->rejection)
                return QBR_OK;
            if (rejected_count++ == 0 ||
                (item->cause == QBR_CAUSE_MISFIT && sample_error.cause != item->cause))
                qb_error_set(&sample_error, item->cause, "%s", item->rejection);
        }
    }
    /* A scan that was stopped proves nothing about the rest of the queue. */
    if (engine->stop != 0 ||
        (sample_error.cause != QBR_CAUSE_MISFIT && rejected_count < MIN_UNREADABLE_COUNT))
        return QBR_OK;
    if (batch->source_state == QB_PASS_ENDED) {
        (void)qb_fail_as(error, QBR_FAILED, sample_error.cause,
                         "none of the first %zu messages in the queue fits: %s", rejected_count,
                         sample_error.message);
        qb_error_set_hint(error,
                          "nothing was moved or dead-lettered; if the destination is correct, move "
                          "these messages to another queue with \"qbridge move --limit %zu\"",
                          rejected_count);
        return QBR_FAILED;
    }
    (void)qb_fail_as(error, QBR_FAILED, sample_error.cause, "no message in the queue fits: %s",
                     sample_error.message);
    qb_error_set_hint(error, "nothing was moved or dead-lettered; check that the destination "
                             "matches the queue's messages");
    return QBR_FAILED;
}
