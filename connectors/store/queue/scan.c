#include "store/queue/scan.h"

#include "message/change.h"
#include "store/queue/group_range.h"

enum {
    MAX_SKIPPED_BYTES = 2 << 20, /* Per scan, so that other users of the store are not starved. */
    /* What a blocked entry counts towards that. A scan that has messages gives up sooner. */
    BLOCKED_ENTRY_BYTES = 512,
    BLOCKED_ENTRY_BYTES_AFTER_MATCH = 8192,
    /* Splitting many entries would let some groups run ahead, and scatter the later claims. */
    SPLIT_ENTRY_BYTES = 65536
};

static const qb_message *get_last_message(const qb_batch *batch)
{
    return &qb_batch_get_item(batch, qb_batch_get_count(batch) - 1)->message;
}

static bool has_capacity(store_scan *scan, const qb_batch *batch, const qb_message *message)
{
    const qb_limits limits = scan->limits;
    const size_t count = qb_batch_get_count(batch);
    const size_t bytes = batch->bytes + qb_message_get_size(message);
    if (count == 0 || (count < limits.items && bytes <= limits.bytes))
        return true;
    if (!scan->keeps_transactions)
        return false;
    scan->has_next_transaction = !qb_change_continues_transaction(get_last_message(batch), message);
    return !scan->has_next_transaction && bytes <= limits.bytes + limits.bytes / 4;
}

bool scan_ends_within_transaction(const store_scan *scan, const qb_batch *batch)
{
    return scan->keeps_transactions && !scan->has_next_transaction &&
           qb_batch_get_count(batch) > 0 && qb_change_has_successor(get_last_message(batch));
}

static bool needs_more_messages(const store_scan *scan, const qb_batch *batch)
{
    return (qb_batch_get_count(batch) < scan->limits.items && batch->bytes < scan->limits.bytes) ||
           scan_ends_within_transaction(scan, batch);
}

static bool is_before(scan_position a, scan_position b)
{
    return a.rank != b.rank ? a.rank < b.rank : a.pack < b.pack;
}

static void move_back(store_scan *scan, scan_position position)
{
    if (!is_before(scan->position, position))
        scan->position = (scan_position){ENTRY_READY, position.rank, position.pack, INT64_MIN, 0};
}

void scan_record_blocked(store_scan *scan, scan_position position)
{
    if (scan->min_blocked_pack == 0 || is_before(position, scan->first_blocked))
        scan->first_blocked = position;
    if (scan->min_blocked_pack == 0 || position.pack < scan->min_blocked_pack)
        scan->min_blocked_pack = position.pack;
}

void scan_forget_blocked(store_scan *scan)
{
    if (scan->min_blocked_pack != 0)
        move_back(scan, scan->first_blocked);
    scan->min_blocked_pack = 0;
    group_filter_clear(&scan->group_filter);
}

void scan_rewind_to_returned(store_db *db, store_scan *scan, int64_t number)
{
    sqlite3_stmt *statement = DB_QUERY(
        db,
        "SELECT rank, pack FROM entry INDEXED BY entry_by_return"
        " WHERE returned <> 0 AND queue = ?1 AND returned > ?2 ORDER BY rank, pack LIMIT 1",
        scan->queue_id, number);
    while (db_step(db, statement)) {
        scan_forget_blocked(scan);
        move_back(scan, (scan_position){.rank = sqlite3_column_int64(statement, 0),
                                        .pack = sqlite3_column_int64(statement, 1)});
    }
}

/* @p groups is nullptr if the scan has no need of them. */
static bool skip_if_blocked(store_db *db, store_scan *scan, const pack_groups *groups, int bit)
{
    if (!groups || !group_filter_skip_if_blocked(&scan->group_filter, db, groups->ids[bit],
                                                 group_get_position(scan->position.pack, bit)))
        return false;
    scan_record_blocked(scan, scan->position);
    return true;
}

/* Returns @p mask without its leading blocked messages, which takes no read of their pack. */
static int64_t skip_blocked_prefix(store_db *db, store_scan *scan, const pack_groups *groups,
                                   int64_t mask)
{
    while (mask != 0 && skip_if_blocked(db, scan, groups, __builtin_ctzll((uint64_t)mask)))
        mask &= mask - 1;
    return mask;
}

/* Narrows @p entry to those messages in @p mask that are added to @p batch. The first of them is
 * not blocked. Returns false if @p batch became full. */
static bool select_messages(store_db *db, store_scan *scan, entry_reader *reader,
                            const pack_groups *groups, int64_t mask, store_entry *entry,
                            qb_batch *batch, size_t entry_index, scan_ticket_vector *tickets)
{
    const qb_message *message = &reader->cursor.message;
    entry->mask = entry->bytes = 0;
    for (; mask != 0; mask = skip_blocked_prefix(db, scan, groups, mask & (mask - 1))) {
        const int bit = __builtin_ctzll((uint64_t)mask);
        while (reader->cursor.bit < bit && entry_read_next(db, reader)) {
        }
        if (db->code != SQLITE_OK)
            break;
        if (!qb_selector_matches(scan->selector, message))
            continue;
        if (scan->excluded_ids &&
            qb_set_contains(scan->excluded_ids, qb_message_hash_id(message))) {
            scan->has_excluded = true;
            if (groups && groups->ids[bit].current != 0) {
                group_filter_block(&scan->group_filter, groups->ids[bit],
                                   group_get_position(entry->pack, bit));
                scan_record_blocked(scan, scan->position);
            }
            continue;
        }
        scan->position.bit = bit;
        if (!has_capacity(scan, batch, message))
            return false;
        if (groups &&
            !group_filter_take(&scan->group_filter, groups->ids[bit],
                               group_get_position(entry->pack, bit), scan->limits.run_length)) {
            scan_record_blocked(scan, scan->position);
            continue;
        }
        qb_item *item = qb_batch_add(batch, message);
        if (item && tickets) {
            const scan_ticket ticket = {entry_index, bit};
            item->source_index = tickets->count;
            QB_VECTOR_ADD(tickets, ticket);
        }
        entry->mask |= (int64_t)1 << bit;
        entry->bytes += (int64_t)qb_message_get_size(message);
    }
    scan->position.bit = PACK_MAX_MESSAGES;
    return true;
}

static sqlite3_stmt *seek_position(store_db *db, const store_scan *scan)
{
    const scan_position *start = &scan->position;
    return DB_QUERY(db,
                    "SELECT * FROM entry WHERE holder = ?7 AND queue = ?1"
                    " AND (rank, pack, credit) >= (?2, ?3, ?4) AND +pack <= ?5"
                    " AND (expires = 0 OR expires > ?6) ORDER BY rank, pack, credit",
                    scan->queue_id, start->rank, start->pack,
                    start->negated_attempts + (start->bit == PACK_MAX_MESSAGES), scan->last_pack,
                    db->now, start->owner_id);
}

static void move_to_key(store_scan *scan, scan_key key)
{
    scan->position = (scan_position){key.owner_id, key.rank, key.pack, INT64_MIN, 0};
}

/* Moves to the delayed messages with the next due time. Returns false if there are none. */
static bool move_to_next_due_time(store_db *db, store_scan *scan)
{
    const int64_t owner_id = DB_RUN(
        db,
        "SELECT holder FROM entry WHERE holder < ?1 AND +queue = ?2 ORDER BY holder DESC LIMIT 1",
        scan->position.owner_id, scan->queue_id);
    if (owner_id < 0)
        move_to_key(scan, (scan_key){.owner_id = owner_id});
    return owner_id < 0;
}

static bool precedes(const scan_key *key, const store_entry *entry)
{
    if (key->owner_id != entry->owner_id)
        return key->owner_id > entry->owner_id;
    return key->rank != entry->rank ? key->rank < entry->rank : key->pack < entry->pack;
}

static bool has_key(const store_entry *entry, const scan_key *key)
{
    return key->owner_id == entry->owner_id && key->rank == entry->rank && key->pack == entry->pack;
}

/* Returns the first of the scan's keys that does not precede @p entry, or nullptr. */
static const scan_key *find_key(const store_scan *scan, const store_entry *entry)
{
    size_t low = 0;
    for (size_t high = scan->keys.count; low < high;) {
        const size_t middle = low + (high - low) / 2;
        if (precedes(&scan->keys.items[middle], entry))
            low = middle + 1;
        else
            high = middle;
    }
    return low < scan->keys.count ? &scan->keys.items[low] : nullptr;
}

/* Reads the next entry that is not skipped, and sets @p mask to its messages that are not. */
static bool fetch_next_entry(store_db *db, store_scan *scan, sqlite3_stmt **statement,
                             store_entry *entry, int64_t *mask)
{
    for (;; *statement = seek_position(db, scan)) {
        if ((scan->is_delayed && scan->position.owner_id == ENTRY_READY) ||
            !entry_fetch(db, *statement, entry)) {
            if (!scan->is_delayed || !move_to_next_due_time(db, scan))
                return false;
            continue;
        }
        *mask = INT64_MAX;
        if (entry->pack > scan->last_skipped_pack)
            return true;
        const scan_key *key = find_key(scan, entry);
        if (key && has_key(entry, key)) {
            *mask = key->mask;
            return true;
        }
        if (scan->last_skipped_pack != INT64_MAX && (!key || key->rank != entry->rank))
            move_to_key(scan, (scan_key){ENTRY_READY, entry->rank, scan->last_skipped_pack + 1, 0});
        else if (key)
            move_to_key(scan, *key);
        else
            return false;
    }
}

/* A damaged entry's key is unreliable, so the position moves past the entry by way of the next one.
 */
static void skip_damage(store_db *db, store_scan *scan, sqlite3_stmt *statement)
{
    scan->damage = db->damage;
    scan->ended = false;
    db_clear_corruption(db);
    if (!scan->damage.is_in_entry)
        return;
    while (db_step(db, statement)) {
        const store_entry entry = entry_from_row(statement);
        if (entry_is_intact(db, &entry)) {
            scan->position =
                (scan_position){entry.owner_id, entry.rank, entry.pack, entry.negated_attempts, 0};
            return;
        }
    }
    move_to_key(scan, (scan_key){scan->position.owner_id, INT64_MAX, 0, 0});
}

/* The state of one call of scan_read_next(). */
typedef struct scan_step {
    store_db *db;
    store_scan *scan;
    qb_batch *batch;
    store_entry_vector *selected_entries;
    scan_ticket_vector *tickets;
    bool checks_groups;
    range_cursor ranges;
    size_t skipped_bytes;
} scan_step;

static void count_blocked_entry(scan_step *step)
{
    step->skipped_bytes +=
        qb_batch_get_count(step->batch) > 0
            ? qb_max(BLOCKED_ENTRY_BYTES,
                     BLOCKED_ENTRY_BYTES_AFTER_MATCH / qb_max(step->scan->limits.run_length, 1))
            : BLOCKED_ENTRY_BYTES;
}

/* Selects among the messages of @p entry that are in @p mask. Returns false if the batch is full.
 */
static bool examine_entry(scan_step *step, const store_entry *entry, int64_t mask)
{
    store_db *db = step->db;
    store_scan *scan = step->scan;
    store_entry selected = {0};
    pack_groups groups;
    const bool has_groups = step->checks_groups && group_index_read(db, entry->pack, &groups);
    bool can_add = true;
    mask = skip_blocked_prefix(db, scan, has_groups ? &groups : nullptr,
                               mask & entry->mask & (int64_t)(UINT64_MAX << scan->position.bit));
    if (mask == 0) {
        scan->position.bit = PACK_MAX_MESSAGES;
        count_blocked_entry(step);
    } else {
        entry_reader reader;
        selected = *entry;
        entry_open_reader(db, entry, &reader);
        can_add =
            select_messages(db, scan, &reader, has_groups ? &groups : nullptr, mask, &selected,
                            step->batch, step->selected_entries ? step->selected_entries->count : 0,
                            step->tickets) &&
            db->code == SQLITE_OK;
        /* A pack stores repeated headers once, so `selected.bytes` can exceed its size. */
        if (selected.mask == 0 || scan->selector || !has_groups)
            step->skipped_bytes +=
                reader.pack.data.size - qb_min(reader.pack.data.size, (size_t)selected.bytes);
        else if (selected.mask != entry->mask && scan->limits.run_length > 1 &&
                 __builtin_popcountll((uint64_t)(entry->mask & ~selected.mask)) >
                     entry_count_messages(&selected))
            step->skipped_bytes += SPLIT_ENTRY_BYTES;
        entry_close_reader(&reader);
    }
    if (step->selected_entries && selected.mask != 0)
        QB_VECTOR_ADD(step->selected_entries, selected);
    if (step->checks_groups && can_add)
        range_cursor_add_entry(&step->ranges, entry, &groups, entry->mask & ~selected.mask,
                               selected.mask != 0);
    return can_add;
}

static bool needs_group_checks(store_db *db, store_scan *scan)
{
    return scan->keeps_group_order && !scan->is_delayed &&
           queue_get_traits(db, scan->queue_id).has_groups &&
           (group_filter_load(&scan->group_filter, db, scan->queue_id) ||
            (scan->excluded_ids && scan->excluded_ids->count > 0));
}

void scan_read_next(store_db *db, store_scan *scan, qb_batch *batch,
                    store_entry_vector *selected_entries, scan_ticket_vector *tickets)
{
    scan_position *position = &scan->position;
    scan_step step = {db,
                      scan,
                      batch,
                      selected_entries,
                      tickets,
                      needs_group_checks(db, scan),
                      .ranges = {db, scan->queue_id, db->is_writing && scan->last_skipped_pack == 0,
                                 position->pack == 0, position->rank, position->pack + 1}};
    sqlite3_stmt *statement = seek_position(db, scan);
    store_entry entry = {0};
    int64_t mask = 0;
    bool can_add = true;
    scan->damage.is_found = db->damage.is_found = scan->has_next_transaction = false;
    while (!(scan->ended = can_add && !fetch_next_entry(db, scan, &statement, &entry, &mask)) &&
           can_add && needs_more_messages(scan, batch) && step.skipped_bytes < MAX_SKIPPED_BYTES) {
        if (entry.rank != position->rank || entry.pack != position->pack ||
            entry.negated_attempts != position->negated_attempts)
            *position =
                (scan_position){entry.owner_id, entry.rank, entry.pack, entry.negated_attempts, 0};
        const int64_t last_blocked_pack =
            step.checks_groups ? range_cursor_skip(&step.ranges, &scan->group_filter, &entry) : 0;
        if (last_blocked_pack == 0) {
            can_add = examine_entry(&step, &entry, mask);
            continue;
        }
        scan_record_blocked(scan, *position);
        step.skipped_bytes += BLOCKED_ENTRY_BYTES;
        move_to_key(scan, (scan_key){ENTRY_READY, entry.rank, last_blocked_pack + 1, 0});
        statement = seek_position(db, scan);
    }
    if (db->damage.is_found && !db->is_writing)
        skip_damage(db, scan, statement);
    sqlite3_reset(statement);
    if (step.checks_groups)
        range_cursor_finish(&step.ranges, scan->ended ? nullptr : &entry);
    if (qb_batch_has_failed(batch) || scan->keys.failed || scan->group_filter.positions.failed ||
        (selected_entries && selected_entries->failed) || (tickets && tickets->failed))
        db_fail(db, SQLITE_NOMEM);
}

void scan_limit_to_arrivals(store_db *db, store_scan *scan, int64_t number)
{
    scan->last_skipped_pack = number;
    QB_VECTOR_CLEAR(&scan->keys);
    if (number == 0)
        return;
    sqlite3_stmt *statement = DB_QUERY(
        db,
        "SELECT DISTINCT rank, pack FROM entry INDEXED BY entry_by_return"
        " WHERE returned <> 0 AND queue = ?1 AND returned > ?2 AND pack <= ?2 ORDER BY rank, pack",
        scan->queue_id, number);
    while (db_step(db, statement)) {
        const scan_key key = {ENTRY_READY, sqlite3_column_int64(statement, 0),
                              sqlite3_column_int64(statement, 1), INT64_MAX};
        QB_VECTOR_ADD(&scan->keys, key);
    }
}

void scan_limit_to_entries(store_scan *scan, const store_entry_vector *entries)
{
    scan_key_vector *keys = &scan->keys;
    scan->last_skipped_pack = INT64_MAX;
    QB_VECTOR_CLEAR(keys);
    for (size_t i = 0; i < entries->count; i++) {
        const store_entry *entry = &entries->items[i];
        const scan_key key = {entry->owner_id, entry->rank, entry->pack, entry->mask};
        if (keys->count > 0 && has_key(entry, &keys->items[keys->count - 1]))
            keys->items[keys->count - 1].mask |= entry->mask;
        else
            QB_VECTOR_ADD(keys, key);
    }
}
