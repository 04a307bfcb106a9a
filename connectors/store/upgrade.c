#include "store/upgrade.h"

#include "store/queue/entry.h"

enum {
    MAX_BYTES = 1 << 20,  /* Of packs, for each transaction. */
    MAX_GROWTH_PAGES = 4, /* For each transaction, if disk space is low. */
    ENTRY_BYTES = 64
};

typedef struct upgrade_state {
    store_entry last_entry; /* Entries up to this key have a checksum. */
    bool has_more;
} upgrade_state;

static int64_t count_used_pages(store_db *db)
{
    return db_run(db, "PRAGMA page_count") - db_run(db, "PRAGMA freelist_count");
}

/* Returns false if the next pack does not fit on the disk. In ascending order, SQLite leaves the
 * rewritten pages nearly full. A pack that has a queue is of the current format, as are all later
 * ones. */
static bool upgrade_packs(store_db *db, int64_t next_id, size_t max_bytes)
{
    bool has_space = true;
    for (size_t byte_count = 0; has_space && byte_count < max_bytes && next_id > 0;) {
        next_id =
            DB_RUN(db, "SELECT iif(queue = 0, id, 0) FROM pack WHERE id >= ?1 ORDER BY id LIMIT 1",
                   next_id);
        byte_count += (size_t)DB_RUN(db, "SELECT length(data) FROM pack WHERE id = ?1", next_id);
        has_space = 2 * (int64_t)byte_count < db->free_bytes;
        if (has_space && next_id > 0)
            pack_compact(db, next_id++);
    }
    DB_RUN(db, "UPDATE node SET next_upgraded_pack = ?1", next_id);
    return has_space;
}

/* An entry that moves gets a checksum, so one pass in key order finds all others. Returns false
 * after the last entry. */
static bool upgrade_entries(store_db *db, store_entry *last, size_t max_count)
{
#define AFTER_KEY "(holder, queue, rank, pack, credit) > (?1, ?2, ?3, ?4, ?5)"
    store_entry end = {.owner_id = INT64_MAX};
    sqlite3_stmt *statement =
        DB_QUERY(db,
                 "SELECT * FROM entry WHERE " AFTER_KEY
                 " ORDER BY holder, queue, rank, pack, credit LIMIT 1 OFFSET ?6",
                 last->owner_id, last->queue, last->rank, last->pack, last->negated_attempts,
                 (int64_t)max_count);
    const bool has_more = db_step(db, statement);
    if (has_more)
        end = entry_from_row(statement);
    sqlite3_reset(statement);
    DB_RUN(db,
           "UPDATE entry SET checksum = " ENTRY_CHECKSUM " WHERE checksum IS NULL AND " AFTER_KEY
           " AND (holder, queue, rank, pack, credit) <= (?6, ?7, ?8, ?9, ?10)",
           last->owner_id, last->queue, last->rank, last->pack, last->negated_attempts,
           end.owner_id, end.queue, end.rank, end.pack, end.negated_attempts);
    *last = end;
    return has_more;
}

static qbr_status write_checksums(store_db *db, void *context, qbr_error *error)
{
    upgrade_state *state = context;
    const size_t max_bytes = qb_min(MAX_BYTES, db->write_limit_bytes);
    const int64_t next_id =
        db_fetch_int(db, db_query(db, "SELECT next_upgraded_pack FROM node", nullptr, 0), -1);
    const int64_t page_count = count_used_pages(db);
    if (next_id < 0 || db->free_bytes <= 0)
        state->has_more = false;
    else if (next_id > 0)
        state->has_more = upgrade_packs(db, next_id, max_bytes);
    else if (!(state->has_more = upgrade_entries(db, &state->last_entry, max_bytes / ENTRY_BYTES)))
        db_run(db, "UPDATE node SET next_upgraded_pack = NULL");
    /* Very small packs grow by a tenth, which must not use up the space that senders have left. */
    if (next_id > 0 && db->is_space_low && count_used_pages(db) > page_count + MAX_GROWTH_PAGES)
        return qb_fail(error, QBR_FAILED, "the disk is too full to add checksums");
    return db_get_status(db, error);
}

static qbr_status read_progress(store_db *db, [[maybe_unused]] void *context, qbr_error *error)
{
    db->is_upgrading = db_run(db, "SELECT next_upgraded_pack NOTNULL FROM node");
    return db_get_status(db, error);
}

void store_finish_upgrade(qb_store *store)
{
    qbr_error ignored; /* Rows without a checksum then stay acceptable. */
    upgrade_state state = {.last_entry.owner_id = INT64_MIN, .has_more = true};
    if (!store->db.is_upgrading)
        return;
    while (state.has_more && store_try_write(store, STORE_LAZY, write_checksums, &state)) {
    }
    (void)store_read(store, read_progress, nullptr, &ignored);
}
