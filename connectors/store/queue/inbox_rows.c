#include "store/queue/inbox_rows.h"

#include <assert.h>

qbr_status store_inbox_add(store_db *db, const store_inbox_row_vector *rows, int64_t owner_id,
                           qbr_error *error)
{
    assert(db->is_writing);
    enum {
        MIN_PRUNED_ROWS = 64
    };
    const size_t count = rows->count;
    if (rows->failed)
        return qb_fail_memory(error);
    /* The limit exceeds the number of inserts, so the table shrinks, and bounds the cost of one
     * write after a long idle period. */
    if (count > 0)
        DB_RUN(db,
               "DELETE FROM inbox WHERE (series, digest) IN"
               " (SELECT series, digest FROM inbox WHERE expires_at < ?1 AND holder = 0 LIMIT ?2)",
               db->now, (int64_t)(2 * count + MIN_PRUNED_ROWS));
    for (size_t i = 0; i < count; i++) {
        const store_inbox_row *row = &rows->items[i];
        DB_RUN(db, "INSERT OR IGNORE INTO inbox VALUES (?1, ?2, ?3, ?4)", row->key.series,
               row->key.digest, row->expires_at, owner_id);
        if (db->code == SQLITE_OK && sqlite3_changes(db->handle) == 0)
            return qb_inbox_fail_conflict(error);
    }
    return QBR_OK;
}

void store_inbox_resolve(store_db *db, int64_t owner_id, bool commit)
{
    assert(db->is_writing);
    if (commit)
        DB_RUN(db, "UPDATE inbox SET holder = 0 WHERE holder = ?1 AND holder > 0", owner_id);
    else
        DB_RUN(db, "DELETE FROM inbox WHERE holder = ?1 AND holder > 0", owner_id);
}
