#include "broker/source.h"

#include <assert.h>
#include <stdio.h>

#include "store/queue/branch.h"

void broker_reject_expired(qb_batch *batch)
{
    for (size_t i = 0; i < qb_batch_get_count(batch); i++) {
        qb_item *item = qb_batch_get_item(batch, i);
        if (item->message.expires_at != 0 && item->message.expires_at <= qb_realtime_ms())
            item->rejection = QB_EXPIRED;
    }
}

void broker_finish_claim(qb_batch *batch, const qb_address *address)
{
    assert(address->dedup_retention_ms > 0);
    batch->dedup_retention_ms = address->dedup_retention_ms;
    /* Other publishers may give two messages the same id, and only one of them may cause a
     * failure. */
    for (size_t i = 0; i < qb_batch_get_count(batch); i++) {
        qb_item *item = qb_batch_get_item(batch, i);
        item->identity ^= (uint64_t)item->key.digest;
    }
    broker_reject_expired(batch);
}

qbr_status broker_dead_letter_rejected(qb_store *store, const qb_address *address, xa_tx *tx,
                                       qb_batch *batch, qbr_error *error)
{
    store_branch *branch = nullptr;
    qb_queue origin = {0};
    snprintf(origin.name, sizeof origin.name, QB_OUTGOING "%s", address->name);
    for (size_t i = 0; i < qb_batch_get_count(batch); i++) {
        qb_item *item = qb_batch_get_item(batch, i);
        const qb_disposition disposition = qb_get_batch_disposition(item, false);
        if (disposition.action != QB_MOVE_TO_DEAD_LETTER)
            continue;
        if (store_branch_get_or_create(&branch, store, tx, error) != QBR_OK)
            return error->status;
        item->message.attempts = disposition.attempts;
        store_branch_dead_letter(branch, &origin, &item->message, disposition.reason);
    }
    return QBR_OK;
}
