#include "store/queue/group_range.h"

#include <endian.h>

#include "store/engine/row_checksum.h"

enum {
    MIN_STORED_ENTRIES = 8, /* Fewer are examined faster than a range is written. */
    MAX_BLOCK_ENTRIES = 64,
    MAX_RANGE_IDS = 4096,
    MAX_DELETED_RANGES = 256, /* For each entry. */
    /* An id that is merged into a range can later cause all its entries to be examined again. This
     * many such entries are accepted for each id that the range had. */
    MERGE_TOLERANCE = 32
};

static int64_t compute_checksum(int64_t queue_id, const group_range *range, qb_span ids)
{
    const int64_t columns[] = {queue_id, range->rank, range->first_pack, range->last_pack};
    return row_compute_checksum(columns, QB_COUNT(columns), ids);
}

static void convert_byte_order(group_id_vector *ids)
{
    for (size_t i = 0; i < ids->count; i++)
        ids->items[i] = (int64_t)htole64((uint64_t)ids->items[i]);
}

static void insert_range(store_db *db, int64_t queue_id, group_range range)
{
    if (range.first_pack > range.last_pack || range.ids.failed || range.ids.count == 0)
        return;
    convert_byte_order(&range.ids);
    const qb_span ids = {(const char *)range.ids.items, range.ids.count * sizeof(int64_t)};
    sqlite3_stmt *insert = DB_QUERY(
        db, "REPLACE INTO group_range VALUES (?1, ?2, ?3, ?4, min(?5, ?3 - ?4 + 1), ?6, ?7)",
        queue_id, range.rank, range.last_pack, range.first_pack, range.entry_count,
        compute_checksum(queue_id, &range, ids));
    db_fetch_int(db, db_bind_blob(db, insert, 7, ids), 0);
    convert_byte_order(&range.ids);
}

/* Reads the first range that does not end before @p pack of @p rank. A damaged range has no ids. */
static void find_range(store_db *db, int64_t queue_id, int64_t rank, int64_t pack, group_range *out)
{
    sqlite3_stmt *statement = DB_QUERY(
        db,
        "SELECT rank, first_pack, last_pack, entry_count, checksum, ids FROM group_range"
        " WHERE queue = ?1 AND (rank, last_pack) >= (?2, ?3) ORDER BY rank, last_pack LIMIT 1",
        queue_id, rank, pack);
    out->ids.count = 0;
    *out = (group_range){.rank = INT64_MAX, .ids = out->ids};
    if (!db_step(db, statement))
        return;
    *out = (group_range){sqlite3_column_int64(statement, 0), sqlite3_column_int64(statement, 1),
                         sqlite3_column_int64(statement, 2),
                         (sqlite3_column_int64(statement, 3) & INT32_MAX) | 1, out->ids};
    const qb_span ids = {sqlite3_column_blob(statement, 5),
                         (size_t)sqlite3_column_bytes(statement, 5)};
    if (ids.data && sqlite3_column_int64(statement, 4) == compute_checksum(queue_id, out, ids))
        QB_VECTOR_ADD_ALL(&out->ids, ids.data, ids.size / sizeof(int64_t));
    convert_byte_order(&out->ids);
    sqlite3_reset(statement);
}

static bool contains_pack(const group_range *range, int64_t rank, int64_t pack)
{
    return range->rank == rank && range->first_pack <= pack && pack <= range->last_pack;
}

static void delete_ranges(store_db *db, int64_t queue_id, int64_t rank, int64_t first_end,
                          int64_t last_end)
{
    DB_RUN(db,
           "DELETE FROM group_range WHERE queue = ?1 AND rank = ?2 AND last_pack BETWEEN ?3 AND ?4",
           queue_id, rank, first_end, last_end);
}

/* Removes the packs up to @p pack from the stored @p range. */
static void trim_range(store_db *db, int64_t queue_id, group_range range, int64_t pack)
{
    delete_ranges(db, queue_id, range.rank, range.last_pack, range.last_pack);
    range.first_pack = pack + 1;
    insert_range(db, queue_id, range);
}

void group_range_split(store_db *db, const store_entry *entry)
{
    group_range range = {0};
    find_range(db, entry->queue, entry->rank, entry->pack, &range);
    if (contains_pack(&range, entry->rank, entry->pack)) {
        trim_range(db, entry->queue, range, entry->pack);
        range.last_pack = entry->pack - 1;
        insert_range(db, entry->queue, range);
    }
    QB_VECTOR_FREE(&range.ids);
}

static void store_pending_range(range_cursor *cursor)
{
    group_range *pending = &cursor->pending;
    if (cursor->is_pending_changed && pending->entry_count >= MIN_STORED_ENTRIES) {
        group_range next = {0};
        delete_ranges(cursor->db, cursor->queue_id, pending->rank, pending->first_pack,
                      pending->last_pack);
        find_range(cursor->db, cursor->queue_id, pending->rank, pending->last_pack, &next);
        if (contains_pack(&next, pending->rank, pending->last_pack))
            trim_range(cursor->db, cursor->queue_id, next, pending->last_pack);
        insert_range(cursor->db, cursor->queue_id, *pending);
        QB_VECTOR_FREE(&next.ids);
    }
    pending->entry_count = 0;
    cursor->is_pending_changed = false;
}

static group_id_vector unite_ids(const group_id_vector *a, const group_id_vector *b)
{
    group_id_vector result = {0};
    for (size_t i = 0, j = 0; i < a->count || j < b->count;) {
        const bool is_from_a = j == b->count || (i < a->count && a->items[i] <= b->items[j]);
        const int64_t id = is_from_a ? a->items[i++] : b->items[j++];
        if (result.count == 0 || result.items[result.count - 1] != id)
            QB_VECTOR_ADD(&result, id);
    }
    result.failed |= a->failed || b->failed;
    return result;
}

static bool tolerates_ids(const group_range *range, size_t id_count)
{
    return id_count <= MAX_RANGE_IDS &&
           (id_count - range->ids.count) * (size_t)range->entry_count <=
               MERGE_TOLERANCE * range->ids.count;
}

static void append_range(range_cursor *cursor, const group_range *range, bool is_stored)
{
    group_range *pending = &cursor->pending;
    group_id_vector ids = {0};
    if (pending->entry_count > 0)
        ids = unite_ids(&pending->ids, &range->ids);
    if (pending->entry_count > 0 && !ids.failed && tolerates_ids(pending, ids.count) &&
        tolerates_ids(range, ids.count)) {
        QB_VECTOR_REPLACE(&pending->ids, &ids);
        pending->last_pack = range->last_pack;
        pending->entry_count += range->entry_count;
        cursor->is_pending_changed = true;
        return;
    }
    QB_VECTOR_FREE(&ids);
    store_pending_range(cursor);
    ids = pending->ids;
    ids.count = 0;
    QB_VECTOR_ADD_ALL(&ids, range->ids.items, range->ids.count);
    ids.failed |= range->ids.failed;
    *pending = *range;
    pending->ids = ids;
    cursor->is_pending_changed = !is_stored;
}

static int compare_ids(const void *a, const void *b)
{
    return (*(const int64_t *)a > *(const int64_t *)b) -
           (*(const int64_t *)a < *(const int64_t *)b);
}

static void discard_block(range_cursor *cursor)
{
    cursor->block.entry_count = 0;
    cursor->block.ids.count = 0;
    qb_map_clear(&cursor->block_ids);
}

/* Ends the block before @p next_pack, which can have more entries than the block has seen. */
static void end_block(range_cursor *cursor, int64_t next_pack)
{
    group_range *block = &cursor->block;
    if (block->last_pack >= next_pack)
        block->last_pack = next_pack - 1;
    if (block->entry_count > 0 && block->first_pack <= block->last_pack && block->ids.count > 0) {
        qsort(block->ids.items, block->ids.count, sizeof(int64_t), compare_ids);
        append_range(cursor, block, false);
    }
    discard_block(cursor);
}

/* No range may reach from before @p pack to after it. */
static void exclude_pack(range_cursor *cursor, int64_t pack)
{
    end_block(cursor, pack);
    store_pending_range(cursor);
    cursor->first_buildable_pack = pack == INT64_MAX ? 0 : pack + 1;
}

static bool ends_before(const group_range *range, const store_entry *entry)
{
    return range->rank < entry->rank ||
           (range->rank == entry->rank && range->last_pack < entry->pack);
}

/* Finds the range for @p entry. A write deletes the ranges before it that have no entry. */
static void look_up_range(range_cursor *cursor, const store_entry *entry)
{
    group_range *stored = &cursor->stored;
    for (int i = 0;
         i < MAX_DELETED_RANGES && (!cursor->has_looked_up || ends_before(stored, entry)); i++) {
        if (cursor->can_build && (cursor->has_looked_up || cursor->starts_at_head))
            find_range(cursor->db, cursor->queue_id, stored->rank,
                       (stored->last_pack & INT64_MAX >> 1) + 1, stored);
        else
            find_range(cursor->db, cursor->queue_id, entry->rank, entry->pack, stored);
        cursor->has_looked_up = true;
        cursor->blocked_count = 0;
        if (cursor->can_build && ends_before(stored, entry))
            delete_ranges(cursor->db, cursor->queue_id, stored->rank, stored->last_pack,
                          stored->last_pack);
    }
}

int64_t range_cursor_skip(range_cursor *cursor, group_filter *filter, const store_entry *entry)
{
    group_range *stored = &cursor->stored;
    if (entry->rank != cursor->rank)
        exclude_pack(cursor, INT64_MAX);
    cursor->rank = entry->rank;
    look_up_range(cursor, entry);
    if (!contains_pack(stored, entry->rank, entry->pack) || stored->ids.count == 0)
        return 0;
    for (; cursor->blocked_count < stored->ids.count; cursor->blocked_count++)
        if (!group_filter_skip_if_blocked(
                filter, cursor->db, (qb_group_ids){stored->ids.items[cursor->blocked_count], 0},
                group_get_position(entry->pack, 0)))
            return 0;
    if (cursor->can_build) {
        if (cursor->pending.entry_count == 0 && cursor->block.entry_count < MIN_STORED_ENTRIES &&
            cursor->block.first_pack >= stored->first_pack)
            discard_block(cursor);
        end_block(cursor, entry->pack);
        stored->first_pack = entry->pack;
        append_range(cursor, stored, true);
    }
    return stored->last_pack;
}

static void add_block_id(range_cursor *cursor, int64_t id)
{
    if (id == 0 || qb_map_get(&cursor->block_ids, id, false))
        return;
    qb_map_set_minimum(&cursor->block_ids, id, true);
    QB_VECTOR_ADD(&cursor->block.ids, id);
}

void range_cursor_add_entry(range_cursor *cursor, const store_entry *entry,
                            const pack_groups *groups, int64_t remaining_mask, bool has_claims)
{
    group_range *block = &cursor->block;
    if (!cursor->can_build || entry->pack < cursor->first_buildable_pack)
        return;
    bool has_ungrouped = false;
    for (uint64_t mask = (uint64_t)remaining_mask; mask != 0; mask &= mask - 1)
        has_ungrouped |= groups->ids[__builtin_ctzll(mask)].current == 0;
    /* The next claim starts where this one found messages, so ranges should end there. */
    if (has_ungrouped || (has_claims && remaining_mask != 0)) {
        exclude_pack(cursor, entry->pack);
        return;
    }
    if (entry->pack > block->last_pack && (has_claims || block->entry_count >= MAX_BLOCK_ENTRIES))
        end_block(cursor, entry->pack);
    if (remaining_mask == 0)
        return;
    if (block->entry_count++ == 0)
        block->first_pack = entry->pack;
    block->rank = entry->rank;
    block->last_pack = entry->pack;
    for (uint64_t mask = (uint64_t)remaining_mask; mask != 0; mask &= mask - 1) {
        add_block_id(cursor, groups->ids[__builtin_ctzll(mask)].current);
        add_block_id(cursor, groups->ids[__builtin_ctzll(mask)].previous);
    }
}

void range_cursor_finish(range_cursor *cursor, const store_entry *next_entry)
{
    if (cursor->can_build && !next_entry)
        look_up_range(cursor, &(store_entry){.rank = INT64_MAX});
    if (cursor->can_build)
        exclude_pack(cursor,
                     next_entry && next_entry->rank == cursor->rank ? next_entry->pack : INT64_MAX);
    QB_VECTOR_FREE(&cursor->stored.ids);
    QB_VECTOR_FREE(&cursor->block.ids);
    QB_VECTOR_FREE(&cursor->pending.ids);
    qb_map_free(&cursor->block_ids);
}
