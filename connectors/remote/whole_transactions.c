#include "remote/whole_transactions.h"

#include "message/change.h"

enum {
    /* A peer holds claimed messages in memory, and allows 1 GiB for all its clients. */
    MAX_CLAIMED_BYTES = 512 << 20
};

/* Appends the items of @p source from @p index on to @p destination. */
static void copy_items(qb_batch *destination, const qb_batch *source, size_t index)
{
    for (; index < qb_batch_get_count(source); index++)
        remote_reader_copy_item(destination, qb_batch_get_item(source, index));
}

/* Returns the number of items of @p batch that precede an incomplete source transaction. */
static size_t count_whole_items(const qb_batch *batch)
{
    size_t count = qb_batch_get_count(batch);
    if (count == 0 || !qb_change_has_successor(&qb_batch_get_item(batch, count - 1)->message))
        return count;
    count--;
    while (count > 0 &&
           qb_change_continues_transaction(&qb_batch_get_item(batch, count - 1)->message,
                                           &qb_batch_get_item(batch, count)->message))
        count--;
    return count;
}

static void end_at_transaction(remote_transaction_reader *self, const remote_reader *reader,
                               qb_batch *batch)
{
    const size_t count = count_whole_items(batch);
    /* A selector can exclude the change that ends a transaction. */
    if (count == qb_batch_get_count(batch) ||
        (batch->source_state != QB_MORE && remote_reader_has_conditions(reader)))
        return;
    if (count == 0) {
        batch->is_split = batch->ends_round = true;
        return;
    }
    copy_items(&self->remainder, batch, count);
    batch->items.count = count;
    batch->bytes -= self->remainder.bytes;
    batch->source_state = QB_MORE;
}

static qbr_status fail_too_large(qbr_error *error)
{
    (void)qb_fail(error, QBR_FAILED,
                  "a source transaction exceeds %d MiB, the limit for a queue on a peer",
                  MAX_CLAIMED_BYTES >> 20);
    qb_error_set_hint(error, "bring the changes to a local queue with \"qbridge move\", and apply "
                             "them from there");
    return QBR_FAILED;
}

qbr_status remote_claim_transactions(remote_transaction_reader *self, remote_reader *reader,
                                     const remote_lease *lease, xa_tx *tx, qb_limits limits,
                                     qb_batch *batch, qbr_error *error)
{
    const xa_id *id = xa_tx_get_id(tx);
    if (id->run != self->transaction_id.run || id->number != self->transaction_id.number) {
        self->transaction_id = *id;
        self->claimed_bytes = 0;
    }
    /* The search for a change that replaces a failed one ends here. */
    if (self->claimed_bytes > MAX_CLAIMED_BYTES) {
        batch->source_state = QB_DRAINED;
        return self->is_split ? fail_too_large(error) : QBR_OK;
    }
    if (qb_id_equal(&self->remainder_lease_id, &lease->id))
        copy_items(batch, &self->remainder, 0);
    qb_batch_clear(&self->remainder);
    self->remainder_lease_id = lease->id;
    limits.items = qb_max(1, limits.items - qb_min(limits.items, qb_batch_get_count(batch)));
    if (remote_reader_fetch(reader, lease, id->run, limits, &reader->retained_ids, batch, error) !=
        QBR_OK)
        return error->status;
    end_at_transaction(self, reader, batch);
    if (qb_batch_has_failed(&self->remainder))
        return qb_fail_memory(error);
    self->is_split = batch->is_split;
    self->claimed_bytes += batch->bytes + 2 * qb_batch_get_count(batch) * sizeof(qb_item);
    return batch->cumulative && qb_batch_get_count(batch) > 0
               ? remote_reader_dispose_batch(reader, tx, batch, error)
               : QBR_OK;
}
