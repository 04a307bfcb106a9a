#include "store/queue/pack_table.h"

#include <assert.h>

#include "store/engine/row_checksum.h"

enum {
    /* The sparse packs that are left as they are. A queue that is read in order has only a few. */
    MAX_SPARSE_PACKS = 16
};

/* The shared data of pack ?1, and the packs that still use it. */
#define FROM_SHARED_DATA                                                                           \
    " FROM shared_data WHERE last_pack = (SELECT min(last_pack) FROM shared_data WHERE last_pack " \
    ">= ?1) AND first_pack <= ?1"
#define FROM_SHARING_PACKS                                                                         \
    " FROM pack WHERE id BETWEEN first_pack AND last_pack AND length(pack.data) = 0"

static int64_t compute_checksum(const stored_pack *pack)
{
    const int64_t columns[] = {pack->id, pack->omitted_mask, pack->queue};
    return row_compute_checksum(columns, QB_COUNT(columns), pack->data);
}

static void insert_row(store_db *db, const stored_pack *pack, qb_span data)
{
    sqlite3_stmt *insert = DB_QUERY(db, "INSERT INTO pack VALUES (?1, ?5, ?2, ?3, ?4)", pack->id,
                                    pack->omitted_mask, pack->queue, compute_checksum(pack));
    db_fetch_int(db, db_bind_blob(db, insert, 5, data), 0);
}

void pack_insert(store_db *db, const stored_pack *pack)
{
    insert_row(db, pack, pack->data);
}

void pack_insert_shared_data(store_db *db, int64_t first_id, int64_t last_id, qb_span data)
{
    sqlite3_stmt *insert =
        DB_QUERY(db, "INSERT INTO shared_data VALUES (?1, ?2, ?3)", last_id, first_id);
    db_fetch_int(db, db_bind_blob(db, insert, 3, data), 0);
}

void pack_insert_shared(store_db *db, const stored_pack *pack)
{
    insert_row(db, pack, (qb_span){"", 0});
}

stored_pack pack_open(store_db *db, int64_t id)
{
    stored_pack pack = {
        .id = id,
        .statement =
            DB_QUERY(db, "SELECT data, omitted, queue, checksum FROM pack WHERE id = ?1", id)};
    if (!db_step(db, pack.statement))
        return pack;
    pack.omitted_mask = sqlite3_column_int64(pack.statement, 1);
    pack.queue = sqlite3_column_int64(pack.statement, 2);
    const int64_t checksum = sqlite3_column_int64(pack.statement, 3);
    if (sqlite3_column_bytes(pack.statement, 0) == 0) {
        sqlite3_reset(pack.statement);
        pack.statement = DB_QUERY(db, "SELECT data" FROM_SHARED_DATA, id);
        if (!db_step(db, pack.statement) || sqlite3_column_bytes(pack.statement, 0) == 0)
            return pack;
    }
    pack.data = db_column_blob(db, pack.statement, 0);
    pack.is_intact = row_checksum_matches(db, checksum, compute_checksum(&pack));
    return pack;
}

void pack_close(const stored_pack *pack)
{
    sqlite3_reset(pack->statement);
}

pack_reader pack_make_reader(const stored_pack *pack)
{
    return (pack_reader){.remaining = pack->data, .omitted_mask = pack->omitted_mask, .bit = -1};
}

bool pack_read_next(pack_reader *reader)
{
    while (++reader->bit < PACK_MAX_MESSAGES)
        if (!(reader->omitted_mask >> reader->bit & 1))
            return pack_read(&reader->remaining, &reader->message);
    return false;
}

int64_t pack_get_spent_mask(store_db *db, int64_t id)
{
    return DB_RUN(
        db,
        "SELECT mask FROM spent WHERE pack = ?1 AND coalesce(checksum = checksum(pack, mask), ?2)",
        id, db->is_upgrading);
}

stored_pack pack_omit_messages(store_db *db, const stored_pack *pack, int64_t spent_mask,
                               pack_writer *writer)
{
    stored_pack result = *pack;
    if ((spent_mask & ~pack->omitted_mask) == 0)
        return result;
    pack_writer_clear(writer);
    /* A subset of a pack's messages is within the limits of one pack. */
    for (pack_reader reader = pack_make_reader(pack); pack_read_next(&reader);)
        if (!(spent_mask >> reader.bit & 1))
            pack_writer_add(writer, pack->queue, &reader.message);
    if (pack_writer_has_failed(writer))
        db_fail(db, SQLITE_NOMEM);
    if (writer->pending_packs.count == 1) {
        result.omitted_mask |= spent_mask;
        result.data = qb_buffer_get_span(&writer->data);
    }
    return result;
}

/* Shared data is sparse only for its last pack, so that compaction never duplicates a body. */
static bool mark_if_sparse(store_db *db, int64_t id)
{
    DB_RUN(db,
           "UPDATE spent SET is_sparse = 1 WHERE pack = ?1 AND NOT is_sparse AND 2 * bytes >= "
           "coalesce("
           "(SELECT nullif(length(data), 0) FROM pack WHERE id = ?1),"
           " (SELECT length(data)" FROM_SHARED_DATA " AND (SELECT count(*)" FROM_SHARING_PACKS
           ") = 1))",
           id);
    return sqlite3_changes(db->handle) > 0;
}

/* Pack @p id no longer uses the shared data that it may have had. Returns whether that has made
 * another pack sparse. */
static bool release_shared_data(store_db *db, int64_t id)
{
    const int64_t sharing_id = db_fetch_int(
        db,
        DB_QUERY(db, "SELECT coalesce((SELECT id" FROM_SHARING_PACKS "), 0)" FROM_SHARED_DATA, id),
        -1);
    if (sharing_id == 0)
        DB_RUN(db, "DELETE" FROM_SHARED_DATA, id);
    return sharing_id > 0 && mark_if_sparse(db, sharing_id);
}

void pack_compact(store_db *db, int64_t id)
{
    assert(db->is_writing);
    pack_writer writer = {0};
    qb_buffer data = {0};
    const int64_t spent_mask = pack_get_spent_mask(db, id);
    const stored_pack pack = pack_open(db, id);
    stored_pack compacted =
        pack.is_intact ? pack_omit_messages(db, &pack, spent_mask, &writer) : (stored_pack){0};
    qb_buffer_add_span(&data, compacted.data);
    compacted.data = qb_buffer_get_span(&data);
    pack_close(&pack);
    if (data.failed)
        db_fail(db, SQLITE_NOMEM);
    /* Unlike an UPDATE, a DELETE merges pages that have become sparse. */
    if (pack.is_intact) {
        DB_RUN(db, "DELETE FROM pack WHERE id = ?1", id);
        pack_insert(db, &compacted);
        release_shared_data(db, id);
    }
    DB_RUN(db,
           "UPDATE spent SET bytes = 0, is_sparse = 0, checksum = coalesce(checksum, "
           "checksum(pack, mask)) WHERE pack = ?1",
           id);
    qb_buffer_free(&data);
    pack_writer_free(&writer);
}

/* Each write that makes one more pack sparse compacts another, so the cost is spread over the
 * writes that cause it. */
static void compact_oldest_pack(store_db *db)
{
    if (!DB_RUN(db, "SELECT 1 FROM spent WHERE is_sparse LIMIT 1 OFFSET ?1", MAX_SPARSE_PACKS))
        return;
    const int64_t id = db_run(db, "SELECT min(pack) FROM spent WHERE is_sparse");
    if (db->code == SQLITE_OK)
        pack_compact(db, id);
}

static void record_spent_messages(store_db *db, const store_entry *entry, int64_t spent_mask)
{
    DB_RUN(db,
           "INSERT INTO spent VALUES (?1, ?2, checksum(?1, ?2), ?3, 0) ON CONFLICT DO UPDATE"
           " SET mask = ?2, checksum = excluded.checksum, bytes = bytes + ?3",
           entry->pack, spent_mask, entry->bytes);
    if (mark_if_sparse(db, entry->pack))
        compact_oldest_pack(db);
}

void pack_release_messages(store_db *db, const store_entry *entry)
{
    assert(db->is_writing);
    if (entry->mask != entry->full_mask) {
        const int64_t spent_mask = entry->mask | pack_get_spent_mask(db, entry->pack);
        if (spent_mask != entry->full_mask) {
            record_spent_messages(db, entry, spent_mask);
            return;
        }
        DB_RUN(db, "DELETE FROM spent WHERE pack = ?1", entry->pack);
    }
    DB_RUN(db, "DELETE FROM pack WHERE id = ?1", entry->pack);
    DB_RUN(db, "DELETE FROM pack_group WHERE pack = ?1", entry->pack);
    if (release_shared_data(db, entry->pack))
        compact_oldest_pack(db);
}
