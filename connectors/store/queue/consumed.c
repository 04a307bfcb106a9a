#include "store/queue/consumed.h"

#include "base/wire.h"

typedef struct consumed_part {
    int64_t queue, rank, pack, attempts, mask, bytes;
} consumed_part;

typedef QB_VECTOR(consumed_part) consumed_part_vector;

void consumed_append(store_db *db, const store_entry_vector *entries)
{
    qb_buffer data = {0};
    for (size_t i = 0; i < entries->count; i++) {
        const store_entry *entry = &entries->items[i];
        const int64_t numbers[] = {entry->queue, entry->rank, entry->pack, -entry->negated_attempts,
                                   entry->mask,  entry->bytes};
        for (size_t j = 0; j < QB_COUNT(numbers); j++)
            qb_wire_add_number(&data, (uint64_t)numbers[j]);
    }
    if (data.failed)
        db_fail(db, SQLITE_NOMEM);
    sqlite3_stmt *insert = DB_QUERY(db, "INSERT INTO consumed VALUES (?1, checksum(?1, ?2), ?2)",
                                    entries->items[0].owner_id);
    db_fetch_int(db, db_bind_blob(db, insert, 2, qb_buffer_get_span(&data)), 0);
    qb_buffer_free(&data);
}

/* The messages of a damaged row are delivered again. Returns false if there is no row. */
static bool read_parts(store_db *db, int64_t owner_id, consumed_part_vector *parts)
{
    bool has_rows = false;
    sqlite3_stmt *statement = DB_QUERY(
        db, "SELECT data, checksum = checksum(holder, data) FROM consumed WHERE holder = ?1",
        owner_id);
    for (; db_step(db, statement); has_rows = true) {
        if (!sqlite3_column_int(statement, 1))
            continue;
        for (qb_wire in = {db_column_blob(db, statement, 0), false};
             in.remaining.size > 0 && !in.failed;) {
            int64_t numbers[sizeof(consumed_part) / sizeof(int64_t)];
            for (size_t i = 0; i < QB_COUNT(numbers); i++)
                numbers[i] = (int64_t)qb_wire_read_number(&in);
            QB_VECTOR_ADD(parts, (consumed_part){numbers[0], numbers[1], numbers[2], numbers[3],
                                                 numbers[4], numbers[5]});
        }
    }
    if (parts->failed)
        db_fail(db, SQLITE_NOMEM);
    return has_rows;
}

/* A pack has one queue and one rank. */
static int compare_parts(const void *a, const void *b)
{
    const consumed_part *left = a;
    const consumed_part *right = b;
    if (left->pack != right->pack)
        return left->pack < right->pack ? -1 : 1;
    return (left->attempts > right->attempts) - (left->attempts < right->attempts);
}

/* The entry is missing if it has been quarantined. */
static void remove_part(store_db *db, int64_t owner_id, const consumed_part *part)
{
    store_entry entry;
    sqlite3_stmt *statement =
        DB_QUERY(db,
                 "SELECT * FROM entry WHERE holder = ?1 AND queue = ?2 AND rank = ?3 AND pack = ?4"
                 " AND credit = ?5 AND mask & ?6 = ?6",
                 owner_id, part->queue, part->rank, part->pack, -part->attempts, part->mask);
    if (!entry_fetch(db, statement, &entry))
        return;
    sqlite3_reset(statement);
    entry.mask = part->mask;
    entry.bytes = part->bytes;
    entry_remove(db, &entry, &(qb_exit){.outcome = QB_EXIT_RECEIVED});
}

void consumed_apply(store_db *db, int64_t owner_id)
{
    consumed_part_vector parts = {0};
    if (read_parts(db, owner_id, &parts))
        DB_RUN(db, "DELETE FROM consumed WHERE holder = ?1", owner_id);
    if (parts.count > 0)
        qsort(parts.items, parts.count, sizeof *parts.items, compare_parts);
    for (size_t i = 0; i < parts.count; i++) {
        consumed_part *part = &parts.items[i];
        if (i + 1 < parts.count && compare_parts(part, part + 1) == 0) {
            part[1].mask |= part->mask;
            part[1].bytes += part->bytes;
        } else {
            remove_part(db, owner_id, part);
        }
    }
    QB_VECTOR_FREE(&parts);
}
