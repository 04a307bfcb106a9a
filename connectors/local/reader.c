#include "local/reader.h"

#include <stdlib.h>

enum {
    MAX_PREFETCH_BYTES = 256 << 10
};

static void release_prefetched(local_reader *reader)
{
    reader->in_pass &= reader->prefetch_index == qb_batch_get_count(&reader->prefetched);
    store_reservation_close(reader->prefetch_reservation, false);
    qb_batch_clear(&reader->prefetched);
    reader->prefetch_reservation = nullptr;
    reader->prefetch_index = 0;
}

static qbr_status prefetch_messages(local_reader *reader, const xa_id *run, qbr_error *error)
{
    if (!reader->prefetch_reservation &&
        !(reader->prefetch_reservation = store_reservation_open(reader->store, run, false)))
        return qb_fail_memory(error);
    reader->prefetch_run = run->run;
    reader->scan.limits =
        (qb_limits){.items = reader->scan.limits.prefetch_count, .bytes = MAX_PREFETCH_BYTES};
    reader->prefetch_index = 0;
    store_branch_clear_tickets(reader->prefetch_reservation);
    qb_batch_clear(&reader->prefetched);
    return local_claim_for_branch(reader, reader->prefetch_reservation, &reader->prefetched, error);
}

static qbr_status take_prefetched(local_reader *reader, store_branch *branch, size_t max_items,
                                  qb_batch *batch, qbr_error *error)
{
    const size_t prefetched_count = qb_batch_get_count(&reader->prefetched);
    while (reader->prefetch_index < prefetched_count && qb_batch_get_count(batch) < max_items) {
        qb_item item = *qb_batch_get_item(&reader->prefetched, reader->prefetch_index++);
        qb_message_copy_to_arena(&item.message, nullptr, &batch->arena);
        const store_receipt receipt =
            store_reservation_get_receipt(reader->prefetch_reservation, &item);
        store_branch_take_reserved(branch, &receipt, &item);
        QB_VECTOR_ADD(&batch->items, item);
        batch->bytes += qb_message_get_size(&item.message);
    }
    batch->source_state =
        reader->prefetch_index < prefetched_count ? QB_MORE : reader->prefetched.source_state;
    return qb_batch_has_failed(batch) ? qb_fail_memory(error) : QBR_OK;
}

static qbr_status join_transaction(store_branch **out, const local_reader *reader, xa_tx *tx,
                                   qbr_error *error)
{
    if (store_branch_get_or_create(out, reader->store, tx, error) != QBR_OK)
        return error->status;
    store_branch_set_exit(*out, &reader->exit);
    if (reader->holds_groups)
        store_branch_hold_groups(*out);
    return QBR_OK;
}

qbr_status local_reader_claim(local_reader *reader, xa_tx *tx, qb_limits limits, qb_batch *batch,
                              qbr_error *error)
{
    store_branch *branch = nullptr;
    reader->scan.limits = limits;
    if (!tx)
        return local_peek_messages(reader, batch, error);
    if (join_transaction(&branch, reader, tx, error) != QBR_OK)
        return error->status;
    reader->run = xa_tx_get_id(tx)->run;
    if (batch->cumulative)
        store_branch_clear_tickets(branch);
    if (reader->prefetch_reservation && reader->prefetch_run != reader->run)
        release_prefetched(reader);
    if (reader->prefetch_index == qb_batch_get_count(&reader->prefetched)) {
        if (limits.prefetch_count < 2 * limits.items || reader->retains_rejected ||
            reader->scan.keeps_transactions)
            return local_claim_for_branch(reader, branch, batch, error);
        if (prefetch_messages(reader, xa_tx_get_id(tx), error) != QBR_OK)
            return error->status;
    }
    return take_prefetched(reader, branch, limits.items, batch, error);
}

/* A claimed item is consumed unless the branch is told otherwise. */
static void apply_disposition(const local_reader *reader, store_branch *branch, qb_item *item,
                              const qb_disposition *disposition)
{
    if (disposition->action == QB_RETURN)
        store_branch_release_claimed(branch, item, disposition->attempts, disposition->due_at);
    else if (disposition->action == QB_MOVE_TO_DEAD_LETTER)
        store_branch_dead_letter_claimed(branch, &reader->queue, item, disposition->attempts,
                                         disposition->reason);
}

qbr_status local_reader_dispose_rejected(local_reader *reader, xa_tx *tx, qb_batch *batch,
                                         qbr_error *error)
{
    store_branch *branch = nullptr;
    if (store_branch_get_or_create(&branch, reader->store, tx, error) != QBR_OK)
        return error->status;
    for (size_t i = 0; i < qb_batch_get_count(batch); i++) {
        qb_item *item = qb_batch_get_item(batch, i);
        const qb_disposition disposition = qb_get_batch_disposition(item, reader->retains_rejected);
        apply_disposition(reader, branch, item, &disposition);
    }
    return QBR_OK;
}

qbr_status local_reader_lease(local_reader *reader, const xa_id *run, qb_limits limits,
                              const qb_set *excluded_ids, qb_batch *batch, qbr_error *error)
{
    reader->scan.excluded_ids = excluded_ids;
    reader->resumes_scan =
        reader->scan.selector || reader->retains_rejected || excluded_ids->count > 0;
    if (!reader->lease_reservation && !(reader->lease_reservation = store_reservation_open(
                                            reader->store, run, !reader->is_mover)))
        return qb_fail_memory(error);
    reader->scan.limits = limits;
    store_branch_clear_tickets(reader->lease_reservation);
    if (reader->has_leased_runs &&
        store_reservation_apply_removals(reader->lease_reservation, error) != QBR_OK)
        return error->status;
    reader->has_leased_runs |= limits.run_length > 1;
    if (local_claim_for_branch(reader, reader->lease_reservation, batch, error) != QBR_OK)
        return error->status;
    store_receipt *receipts =
        qb_arena_alloc_array(&batch->arena, qb_batch_get_count(batch), sizeof *receipts);
    for (size_t i = 0; receipts && i < qb_batch_get_count(batch); i++) {
        receipts[i] =
            store_reservation_get_receipt(reader->lease_reservation, qb_batch_get_item(batch, i));
        qb_batch_get_item(batch, i)->receipt = &receipts[i];
    }
    return batch->arena.failed ? qb_fail_memory(error) : QBR_OK;
}

qbr_status local_reader_dispose(const local_reader *reader, xa_tx *tx, qb_item *item,
                                const qb_disposition *disposition, qbr_error *error)
{
    store_branch *branch = nullptr;
    if (join_transaction(&branch, reader, tx, error) != QBR_OK)
        return error->status;
    store_branch_take_reserved(branch, item->receipt, item);
    apply_disposition(reader, branch, item, disposition);
    return QBR_OK;
}

local_claim_end local_reader_get_claim_end(const local_reader *reader)
{
    return reader->latest;
}

void local_reader_on_committed(local_reader *reader, const qb_batch *batch, local_claim_end end)
{
    if (end.claim_number > reader->committed.claim_number)
        reader->committed = end;
    for (size_t i = 0; reader->retains_rejected && i < qb_batch_get_count(batch); i++)
        if (qb_batch_get_item(batch, i)->rejection)
            (void)qb_set_add(&reader->pending_retained_ids,
                             /* If this fails, the item is retried. */
                             qb_batch_get_item(batch, i)->identity);
}

void local_reader_rewind(local_reader *reader)
{
    release_prefetched(reader);
    scan_forget_blocked(&reader->scan);
    /* Restarting at the head is always correct, but would claim the retained items again. */
    reader->in_pass = reader->retains_rejected && reader->committed.claim_number > 0;
    reader->scan.position = reader->in_pass ? reader->committed.position : (scan_position){0};
}

int64_t local_reader_count_messages(const local_reader *reader)
{
    return reader->scan.selector ? -1 : reader->queue.depth;
}

qb_wait_condition local_reader_get_wait_condition(const local_reader *reader)
{
    return (qb_wait_condition){local_get_receiver_event(reader), reader->observed_sequence,
                               reader->wake_at, reader->earliest_wake_at};
}

bool qb_wait_for_condition(const qb_wait_condition *condition, int64_t timeout_ms)
{
    if (timeout_ms != 0)
        qb_sleep(condition->earliest_wake_at - qb_monotonic_ms(), nullptr);
    if (condition->wake_at != 0) {
        const int64_t remaining_ms =
            condition->wake_at > qb_realtime_ms() ? condition->wake_at - qb_realtime_ms() : 0;
        timeout_ms = timeout_ms < 0 || remaining_ms < timeout_ms ? remaining_ms : timeout_ms;
    }
    qb_event_wait(condition->event, condition->observed_sequence, timeout_ms);
    return *condition->event != condition->observed_sequence ||
           (condition->wake_at != 0 && condition->wake_at <= qb_realtime_ms());
}

void local_reader_wait(const local_reader *reader, int64_t timeout_ms, const qb_event *stop)
{
    const qb_wait_condition condition = local_reader_get_wait_condition(reader);
    /* A stop after this check signals the event, which then differs from `observed_sequence`. */
    if (!stop || *stop == 0)
        (void)qb_wait_for_condition(&condition, timeout_ms);
}

void local_reader_run_idle_tasks(local_reader *reader)
{
    release_prefetched(reader);
    qb_store_shrink(reader->store);
    if (reader->pending_retained_ids.count > 0) {
        qb_set_merge_and_free(&reader->retained_ids, &reader->pending_retained_ids);
        reader->scan.excluded_ids = &reader->retained_ids;
    }
}

void local_reader_interrupt(const local_reader *reader)
{
    qb_event_signal(local_get_receiver_event(reader));
}

void local_reader_close(local_reader *reader)
{
    if (!reader)
        return;
    release_prefetched(reader);
    store_reservation_close(reader->lease_reservation, reader->has_crashed);
    qb_set_free(&reader->retained_ids);
    qb_set_free(&reader->pending_retained_ids);
    qb_batch_free(&reader->prefetched);
    qb_batch_free(&reader->matches);
    QB_VECTOR_FREE(&reader->matched_entries);
    QB_VECTOR_FREE(&reader->matched_keys);
    QB_VECTOR_FREE(&reader->scan.keys);
    group_filter_free(&reader->scan.group_filter);
    QB_VECTOR_FREE(&reader->isolated_groups);
    qb_selector_free(reader->scan.selector);
    free(reader);
}

qbr_status local_reader_set_conditions(local_reader *reader, const qb_conditions *conditions,
                                       qbr_error *error)
{
    qb_selector *selector = nullptr;
    if (qb_selector_open(&selector, conditions, error) != QBR_OK)
        return error->status;
    qb_selector_free(reader->scan.selector);
    reader->scan.selector = selector;
    reader->scan.is_delayed = conditions->is_delayed;
    reader->scan.last_skipped_pack = reader->examined_number = 0;
    reader->resumes_scan = selector || reader->retains_rejected;
    reader->in_pass = false;
    return QBR_OK;
}

void local_reader_set_peer_run(local_reader *reader, const xa_id *run)
{
    reader->peer_run = xa_id_format(run, XA_RUN);
}

void local_reader_mark_crashed(local_reader *reader)
{
    reader->has_crashed = true;
}

bool local_reader_retains_rejected(const local_reader *reader)
{
    return reader->retains_rejected;
}

bool local_reader_has_found_run(const local_reader *reader)
{
    return reader->has_found_run;
}

qbr_status local_reader_open(local_reader **out, qb_store *store, const qb_queue *queue,
                             const local_reader_options *options, qbr_error *error)
{
    static const qb_conditions no_conditions = {0};
    if (queue->is_topic) {
        (void)qb_fail(error, QBR_USAGE, "\"%s\" is a topic, which cannot be read", queue->name);
        qb_error_set_hint(error, "read a queue that subscribes to it; see \"qbridge topic list\"");
        return QBR_USAGE;
    }
    local_reader *reader = malloc(sizeof *reader);
    if (!reader)
        return qb_fail_memory(error);
    *reader = (local_reader){.order = options->order,
                             .retains_rejected = qb_queue_is_dead_letter(queue),
                             .fails_at_quarantine =
                                 options->is_atomic || options->order == QB_WITHOUT_GAPS,
                             .stops_at_run = options->stops_at_run,
                             .store = store,
                             .queue = *queue,
                             .scan.queue_id = queue->id,
                             .scan.keeps_transactions = options->keeps_transactions,
                             .is_mover = options->is_mover,
                             .leases_whole_groups = options->leases_whole_groups,
                             .holds_groups = options->holds_groups,
                             .is_read_only = options->is_read_only,
                             .exit = options->exit ? *options->exit : (qb_exit){0}};
    if (local_reader_set_conditions(
            reader, options->conditions ? options->conditions : &no_conditions, error) != QBR_OK) {
        free(reader);
        return error->status;
    }
    *out = reader;
    return QBR_OK;
}
