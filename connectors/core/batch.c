#include "core/batch.h"

size_t qb_batch_count_accepted(const qb_batch *batch, qb_range range)
{
    size_t accepted_count = 0;
    for (size_t i = range.from; i < range.to; i++)
        accepted_count += qb_batch_get_item(batch, i)->rejection == nullptr;
    return accepted_count;
}

qb_item *qb_batch_add(qb_batch *batch, const qb_message *message)
{
    qb_item *item = QB_VECTOR_PUSH(&batch->items);
    if (!item)
        return nullptr;
    item->message = *message;
    qb_message_copy_to_arena(
        &item->message, qb_batch_get_count(batch) > 1 ? &item[-1].message : nullptr, &batch->arena);
    item->identity = qb_message_hash_id(message);
    batch->bytes += qb_message_get_size(message);
    return item;
}

void qb_batch_attach_dead_letter(qb_batch *batch, qb_item *item, const qb_message *dead_letter,
                                 qb_id id)
{
    qb_message *copy = qb_arena_alloc_array(&batch->arena, 1, sizeof *copy);
    if (!copy)
        return;
    *copy = *dead_letter;
    copy->id = id;
    item->dead_letter = copy;
    batch->bytes += qb_message_get_size(copy);
}

void qb_batch_reject(qb_batch *batch, qb_item *item, const qbr_error *reason)
{
    item->rejection = qb_arena_copy_text(&batch->arena, reason->message);
    item->hint = reason->hint[0] ? qb_arena_copy_text(&batch->arena, reason->hint) : nullptr;
    item->cause = reason->cause;
}

void qb_batch_clear(qb_batch *batch)
{
    QB_VECTOR_CLEAR(&batch->items);
    qb_arena_clear(&batch->arena);
    batch->bytes = 0;
    batch->decoded = nullptr;
    batch->offsets.count = 0;
    batch->discarded_count = batch->deferred_count = 0;
    batch->source_state = QB_MORE;
    batch->isolated = batch->put_deferred = batch->ends_round = batch->is_split = false;
}

void qb_batch_free(qb_batch *batch)
{
    QB_VECTOR_FREE(&batch->items);
    qb_arena_free(&batch->arena);
}
