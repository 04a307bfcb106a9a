#include "store/queue/entry.h"

#include <assert.h>

#include "store/engine/row_checksum.h"
#include "store/queue/group_range.h"
#include "store/queue/kind.h"
#include "store/queue/run_part.h"

#define ENTRY_KEY "holder = ?1 AND queue = ?2 AND rank = ?3 AND pack = ?4 AND credit = ?5"
#define KEY_OF(entry)                                                                              \
    (entry)->owner_id, (entry)->queue, (entry)->rank, (entry)->pack, (entry)->negated_attempts
/* Sets the mask and the size of an entry. A checksum that did not match stays invalid. */
#define SET_MESSAGES(mask, bytes)                                                                  \
    " SET mask = " mask ", bytes = " bytes ", checksum = iif(checksum <> " ENTRY_CHECKSUM          \
    ", -1, " ENTRY_CHECKSUM_OF("holder", "credit", mask, bytes, "incoming") ")"
#define MERGE                                                                                      \
    " ON CONFLICT DO UPDATE" SET_MESSAGES(                                                         \
        "mask | excluded.mask", "bytes + excluded.bytes") ", returned = excluded.returned"
#define UNCLAIMED_OWNER "iif(due > ?3, -due, 0)"
#define RESOLVED_ENTRIES "holder = ?1 AND (queue, rank, pack, credit) <= (?5, ?6, ?7, ?8)"

enum {
    MAX_RESOLVED_ENTRIES = 1024 /* SQLite keeps the rows that one statement moves in memory. */
};

store_entry entry_from_row(sqlite3_stmt *statement)
{
    int64_t columns[ENTRY_COLUMNS];
    store_entry entry;
    static_assert(sizeof columns == sizeof entry, "an entry is its columns");
    for (int i = 0; i < ENTRY_COLUMNS; i++)
        columns[i] = sqlite3_column_int64(statement, i);
    memcpy(&entry, columns, sizeof entry);
    return entry;
}

static int64_t compute_checksum(const store_entry *entry)
{
    int64_t columns[offsetof(store_entry, checksum) / sizeof(int64_t)];
    memcpy(columns, entry, sizeof columns);
    return row_compute_checksum(columns, QB_COUNT(columns), (qb_span){0});
}

bool entry_is_intact(const store_db *db, const store_entry *entry)
{
    return row_checksum_matches(db, entry->checksum, compute_checksum(entry));
}

static void record_damage(store_db *db, const store_entry *entry, bool is_in_entry)
{
    db->damage = (store_damage){true, is_in_entry, *entry};
    db_fail(db, SQLITE_CORRUPT);
}

bool entry_fetch(store_db *db, sqlite3_stmt *statement, store_entry *out)
{
    if (!db_step(db, statement))
        return false;
    *out = entry_from_row(statement);
    if (entry_is_intact(db, out))
        return true;
    record_damage(db, out, true);
    return false;
}

int64_t entry_get_unclaimed_owner_id(const store_db *db, int64_t due)
{
    return due > db->now ? -due : ENTRY_READY;
}

/* Receivers on the dead-letter queues set their wakeup time from the earliest expiry when they
 * began to wait, so they must recompute that time. */
static void notify_expiry(store_db *db)
{
    entries_notify(db, QB_DEAD_XACT);
    entries_notify(db, QB_DEAD_LETTER);
}

static bool has_groups(store_db *db, int64_t queue_id)
{
    return queue_get_traits(db, queue_id).has_groups;
}

/* Updates the indexes of groups for messages that have left a branch or a delay. */
static void index_unclaimed_entry(store_db *db, const store_entry *entry)
{
    if (entry->owner_id > 0 || !has_groups(db, entry->queue))
        return;
    if (entry->owner_id == ENTRY_READY)
        group_range_split(db, entry);
    else
        group_index_add_blockers(db, entry);
}

static void insert_entry(store_db *db, const store_entry *entry, int64_t returned)
{
    DB_RUN(db,
           "INSERT INTO entry VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11, ?12, ?13, "
           "?14)" MERGE,
           KEY_OF(entry), entry->mask, entry->full_mask, entry->bytes, entry->arrived, entry->due,
           entry->expires, entry->incoming, compute_checksum(entry), returned);
    if (entry->expires > 0 && entry->owner_id <= 0)
        notify_expiry(db);
}

void entry_insert(store_db *db, const store_entry *entry)
{
    insert_entry(db, entry, 0);
}

/* Removes the messages in @p part from the stored entry that has the key of @p from. */
static void subtract_from_entry(store_db *db, const store_entry *from, const store_entry *part)
{
    DB_RUN(db,
           "UPDATE entry" SET_MESSAGES(
               "mask & ~?6", "bytes - ?7") " WHERE " ENTRY_KEY " AND mask & ?6 = ?6 AND mask <> ?6",
           KEY_OF(from), part->mask, part->bytes);
    if (sqlite3_changes(db->handle) == 0)
        DB_RUN(db, "DELETE FROM entry WHERE " ENTRY_KEY " AND mask = ?6", KEY_OF(from), part->mask);
    if (sqlite3_changes(db->handle) == 0)
        db_fail(db, SQLITE_CORRUPT);
    if (from->owner_id < 0 && has_groups(db, from->queue)) {
        store_entry delayed = *from;
        delayed.mask = part->mask;
        group_index_remove_blockers(db, &delayed);
    }
}

void entry_split(store_db *db, const store_entry *from, const store_entry *to)
{
    assert(db->is_writing);
    subtract_from_entry(db, from, to);
    insert_entry(db, to, to->owner_id == ENTRY_READY ? ++db->last_number : 0);
    index_unclaimed_entry(db, to);
}

/* The messages of @p entry, which is deleted, have left their queue. */
static void record_exit(store_db *db, const store_entry *entry, const qb_exit *exit)
{
    const bool has_retention = queue_get_traits(db, entry->queue).has_retention;
    if (has_retention)
        history_add(db, entry, exit);
    if (db->retaining_tx_id)
        DB_RUN(db, "INSERT INTO taken VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8)",
               (int64_t)db->retaining_tx_id->run, (int64_t)db->retaining_tx_id->number, entry->pack,
               entry->mask, has_retention ? 0 : entry->full_mask, entry->queue, entry->rank,
               entry->bytes);
    else if (!has_retention)
        pack_release_messages(db, entry);
}

void entry_remove(store_db *db, const store_entry *entry, const qb_exit *exit)
{
    assert(db->is_writing);
    counter_delta delta = {
        .queue_id = entry->queue, .depth = -entry_count_messages(entry), .bytes = -entry->bytes};
    subtract_from_entry(db, entry, entry);
    record_exit(db, entry, exit);
    counters_flush(db, &delta);
}

void entry_mark_rejected(store_db *db, const store_entry *entry)
{
    DB_RUN(db, "INSERT INTO rejection VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7)", KEY_OF(entry),
           entry->mask, entry->bytes);
}

static void resolve_rejections(store_db *db, int64_t owner_id, bool commit)
{
    bool has_rows = false;
    sqlite3_stmt *statement =
        DB_QUERY(db,
                 "SELECT entry.*, rejection.mask, rejection.bytes FROM rejection"
                 " CROSS JOIN entry USING (holder, queue, rank, pack, credit) WHERE holder = ?1",
                 owner_id);
    for (store_entry entry; entry_fetch(db, statement, &entry); has_rows = true) {
        entry.mask = sqlite3_column_int64(statement, ENTRY_COLUMNS);
        entry.bytes = sqlite3_column_int64(statement, ENTRY_COLUMNS + 1);
        if (commit)
            entry_remove(db, &entry, &(qb_exit){.outcome = QB_EXIT_REJECTED});
    }
    if (has_rows)
        DB_RUN(db, "DELETE FROM rejection WHERE holder = ?1", owner_id);
}

static qb_exit read_branch_exit(store_db *db, int64_t owner_id)
{
    qb_exit exit = {0};
    sqlite3_stmt *statement =
        DB_QUERY(db, "SELECT outcome, destination FROM branch WHERE id = ?1", owner_id);
    while (db_step(db, statement)) {
        exit.outcome = (qb_exit_outcome)sqlite3_column_int(statement, 0);
        DB_COPY_TEXT(exit.destination, statement, 1);
    }
    return exit;
}

/* Resolves the first MAX_RESOLVED_ENTRIES entries of a branch, and returns whether it had as many.
 */
static bool resolve_next_entries(store_db *db, int64_t owner_id, bool commit, const qb_exit *exit)
{
    counter_delta delta = {0};
    bool any_remains = false;
    bool any_expires = false;
    int entry_count = 0;
    store_entry entry = {0};
    sqlite3_stmt *statement = DB_QUERY(
        db, "SELECT * FROM entry WHERE holder = ?1 ORDER BY queue, rank, pack, credit", owner_id);
    for (; entry_count < MAX_RESOLVED_ENTRIES && entry_fetch(db, statement, &entry);
         entry_count++) {
        const bool remains = entry.incoming == commit;
        if (entry.queue != delta.queue_id)
            counters_flush(db, &delta);
        delta.queue_id = entry.queue;
        delta.has_arrivals |= remains;
        any_remains |= remains;
        any_expires |= remains && entry.expires > 0;
        if (commit)
            delta.depth += remains ? entry_count_messages(&entry) : -entry_count_messages(&entry);
        delta.arrival_count += commit && remains ? entry_count_messages(&entry) : 0;
        delta.bytes -= remains ? 0 : entry.bytes;
        entry.owner_id = entry_get_unclaimed_owner_id(db, entry.due);
        if (remains)
            index_unclaimed_entry(db, &entry);
        else if (commit)
            record_exit(db, &entry, exit);
        else
            pack_release_messages(db, &entry);
    }
    sqlite3_reset(statement);
    counters_flush(db, &delta);
    if (any_expires)
        notify_expiry(db);
    if (any_remains)
        DB_RUN(db,
               "INSERT INTO entry SELECT " UNCLAIMED_OWNER
               ", queue, rank, pack, credit, mask, whole, bytes, arrived, due, expires, "
               "0, " ENTRY_CHECKSUM_OF(UNCLAIMED_OWNER, "credit", "mask", "bytes",
                                       "0") ", iif(due > ?3, 0, ?4)"
                                            " FROM entry WHERE " RESOLVED_ENTRIES
                                            " AND incoming = ?2" MERGE,
               owner_id, commit, db->now, ++db->last_number, entry.queue, entry.rank, entry.pack,
               entry.negated_attempts);
    if (entry_count > 0)
        DB_RUN(db, "DELETE FROM entry WHERE " RESOLVED_ENTRIES, owner_id, 0, 0, 0, entry.queue,
               entry.rank, entry.pack, entry.negated_attempts);
    return entry_count == MAX_RESOLVED_ENTRIES;
}

void entries_resolve(store_db *db, int64_t owner_id, bool commit)
{
    assert(db->is_writing);
    const qb_exit exit = commit ? read_branch_exit(db, owner_id) : (qb_exit){0};
    resolve_rejections(db, owner_id, commit);
    run_parts_resolve(db, owner_id, commit);
    while (resolve_next_entries(db, owner_id, commit, &exit)) {
    }
}

void entry_open_reader(store_db *db, const store_entry *entry, entry_reader *reader)
{
    const bool had_failed = db->code != SQLITE_OK;
    reader->entry = *entry;
    reader->pack = pack_open(db, entry->pack);
    reader->cursor = pack_make_reader(&reader->pack);
    reader->cursor.message = (qb_message){.expires_at = entry->expires,
                                          .attempts = (int32_t)-entry->negated_attempts,
                                          .priority = (uint8_t)(QB_MAX_PRIORITY - entry->rank)};
    const bool is_readable = reader->pack.is_intact && !(reader->pack.omitted_mask & entry->mask);
    if (!had_failed && (db_clear_corruption(db) || (db->code == SQLITE_OK && !is_readable)))
        record_damage(db, entry, false);
}

bool entry_read_next(store_db *db, entry_reader *reader)
{
    pack_reader *cursor = &reader->cursor;
    while (db->code == SQLITE_OK && (uint64_t)reader->entry.mask >> (cursor->bit + 1) != 0) {
        if (!pack_read_next(cursor))
            record_damage(db, &reader->entry, false);
        else if (reader->entry.mask >> cursor->bit & 1)
            return true;
    }
    return false;
}
