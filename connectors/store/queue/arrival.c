#include "store/queue/arrival.h"

#include <assert.h>

#include "store/queue/group_index.h"
#include "store/queue/kind.h"
#include "store/queue/quota.h"
#include "store/queue/run_part.h"

static qbr_status charge_quota(store_db *db, int64_t owner_id, counter_delta *delta,
                               qbr_error *error)
{
    if (quota_check(db, delta->queue_id, owner_id, delta->bytes, error) != QBR_OK)
        return error->status;
    if (delta->adds_groups && delta->queue_id > QB_DEAD_LETTER &&
        !queue_get_traits(db, delta->queue_id).has_groups) {
        DB_RUN(db, "UPDATE queue SET has_groups = 1 WHERE id = ?1", delta->queue_id);
        db->cached_traits.has_groups = true;
    }
    counters_flush(db, delta);
    return QBR_OK;
}

/* A pack for a queue has one share, with all its messages. */
static qb_pack_share get_share(const pack_writer *writer, const qb_pending_pack *pack, size_t index)
{
    return pack->share_count > 0
               ? writer->shares.items[pack->first_share + index]
               : (qb_pack_share){pack->queue, (int64_t)(((uint64_t)1 << pack->count) - 1),
                                 pack->bytes};
}

int64_t entries_count_messages(const pack_writer *writer)
{
    int64_t count = 0;
    for (size_t i = 0; i < writer->pending_packs.count; i++) {
        const qb_pending_pack *pack = &writer->pending_packs.items[i];
        for (size_t j = 0; j < qb_max(pack->share_count, 1); j++)
            count += __builtin_popcountll((uint64_t)get_share(writer, pack, j).mask);
    }
    return count;
}

static void insert_pack(store_db *db, const pack_writer *writer,
                        const qb_pending_pack *pending_pack, int64_t owner_id, int64_t run_id,
                        int64_t first_pack)
{
    const size_t share_count = qb_max(pending_pack->share_count, 1);
    const int64_t first_id = db->last_number + 1;
    stored_pack pack = {.data = {writer->data.data + pending_pack->offset, pending_pack->size}};
    store_entry entry = {.owner_id = owner_id == ENTRY_READY
                                         ? entry_get_unclaimed_owner_id(db, pending_pack->due_at)
                                         : owner_id,
                         .rank = QB_MAX_PRIORITY - pending_pack->priority,
                         .negated_attempts = -pending_pack->attempts,
                         .full_mask = (int64_t)(((uint64_t)1 << pending_pack->count) - 1),
                         .arrived = db->now,
                         .due = pending_pack->due_at,
                         .expires = pending_pack->expires_at,
                         .incoming = owner_id != ENTRY_READY};
    pack_groups groups;
    const bool is_grouped = pending_pack->has_groups && pending_pack->queue > QB_DEAD_LETTER &&
                            group_index_compute(&pack, &groups);
    db->last_number += (int64_t)share_count;
    if (share_count > 1)
        pack_insert_shared_data(db, first_id, db->last_number, pack.data);
    for (size_t i = 0; i < share_count; i++) {
        const qb_pack_share share = get_share(writer, pending_pack, i);
        entry.pack = pack.id = first_id + (int64_t)i;
        entry.queue = pack.queue = share.queue;
        entry.mask = share.mask;
        entry.bytes = (int64_t)share.bytes;
        (share_count > 1 ? pack_insert_shared : pack_insert)(db, &pack);
        entry_insert(db, &entry);
        if (run_id != 0)
            run_part_add_entry(db, run_id, first_pack, &entry);
        if (is_grouped)
            group_index_add_pack(db, entry.pack, &groups);
        if (is_grouped && entry.owner_id < 0)
            group_index_add_blockers(db, &entry);
    }
    /* After all the packs exist, since the data is sparse only if one pack is left. */
    for (size_t i = 0; i < pending_pack->share_count; i++) {
        const qb_pack_share share = get_share(writer, pending_pack, i);
        if (share.mask != entry.full_mask)
            pack_release_messages(
                db, &(store_entry){.pack = first_id + (int64_t)i,
                                   .mask = entry.full_mask & ~share.mask,
                                   .full_mask = entry.full_mask,
                                   .bytes = (int64_t)(pending_pack->bytes - share.bytes)});
    }
}

/* Charges every queue that @p writer has messages for. */
static qbr_status charge_quotas(store_db *db, const pack_writer *writer, int64_t owner_id,
                                qbr_error *error)
{
    const bool is_committed = owner_id == ENTRY_READY;
    QB_VECTOR(counter_delta) deltas = {0};
    for (size_t i = 0; i < writer->pending_packs.count; i++) {
        const qb_pending_pack *pack = &writer->pending_packs.items[i];
        for (size_t j = 0; j < qb_max(pack->share_count, 1); j++) {
            const qb_pack_share share = get_share(writer, pack, j);
            size_t index = deltas.count;
            while (index > 0 && deltas.items[index - 1].queue_id != share.queue)
                index--;
            counter_delta *delta = index > 0 ? &deltas.items[index - 1] : QB_VECTOR_PUSH(&deltas);
            if (!delta)
                break;
            delta->queue_id = share.queue;
            delta->bytes += (int64_t)share.bytes;
            /* Notify even if a branch holds the messages: if the sender dies, a receiver has to
             * run recovery. */
            delta->has_arrivals = true;
            delta->arrival_count = delta->depth +=
                is_committed ? __builtin_popcountll((uint64_t)share.mask) : 0;
            delta->adds_groups |= pack->has_groups;
        }
    }
    qbr_status status = deltas.failed ? qb_fail_memory(error) : QBR_OK;
    for (size_t i = 0; i < deltas.count && status == QBR_OK; i++)
        status = charge_quota(db, owner_id, &deltas.items[i], error);
    QB_VECTOR_FREE(&deltas);
    return status;
}

qbr_status entries_add(store_db *db, const pack_writer *writer, int64_t owner_id, qbr_error *error)
{
    return entries_add_to_run(db, writer, owner_id, 0, error);
}

qbr_status entries_add_to_run(store_db *db, const pack_writer *writer, int64_t owner_id,
                              int64_t run_id, qbr_error *error)
{
    const int64_t first_pack = db->last_number + 1;
    assert(db->is_writing);
    if (pack_writer_has_failed(writer))
        return qb_fail_memory(error);
    if (charge_quotas(db, writer, owner_id, error) != QBR_OK)
        return error->status;
    for (size_t i = 0; i < writer->pending_packs.count; i++)
        insert_pack(db, writer, &writer->pending_packs.items[i], owner_id, run_id, first_pack);
    return QBR_OK;
}
