#include "store/queue/run_part.h"

#include <assert.h>

#include "store/queue/kind.h"

int64_t run_generate_id(store_db *db)
{
    return db_run(db, "SELECT max(random() & 0x1fffffffffffffff, 1)");
}

void run_part_add_entry(store_db *db, int64_t run_id, int64_t first_pack, const store_entry *entry)
{
    assert(db->is_writing);
    DB_RUN(db,
           "INSERT INTO run_part SELECT id, ?2, ?3, ?4, max(?5, 0), bit_count(?6), ?7, ?8, 0"
           " FROM queue WHERE id = ?1 AND name LIKE '" QB_OUTGOING "%' AND NOT instr(name, '://')"
           " ON CONFLICT DO UPDATE SET last_pack = ?3, bytes = bytes + ?7, due = min(due, ?8),"
           " message_count = message_count + excluded.message_count",
           entry->queue, first_pack, entry->pack, run_id, entry->owner_id, entry->mask,
           entry->bytes, entry->due);
}

void run_parts_resolve(store_db *db, int64_t owner_id, bool commit)
{
    assert(db->is_writing);
    if (!DB_RUN(db, "SELECT 1 FROM run_part WHERE holder > 0 AND holder = ?1", owner_id))
        return;
    DB_RUN(db,
           commit ? "UPDATE run_part SET holder = 0 WHERE holder > 0 AND holder = ?1"
                  : "DELETE FROM run_part WHERE holder > 0 AND holder = ?1",
           owner_id);
}

/* A ready entry can be due in the future after the clock was set back. */
int64_t run_parts_find_first_pack(store_db *db, int64_t queue_id)
{
    return DB_RUN(db,
                  "SELECT first_pack FROM run_part WHERE queue = ?1 AND holder = 0 AND (due <= ?2"
                  " OR EXISTS (SELECT 1 FROM entry WHERE holder = 0 AND queue = ?1 AND"
                  " rank IN (0, 1, 2, 3, 4, 5, 6, 7) AND pack BETWEEN first_pack AND last_pack))"
                  " ORDER BY first_pack LIMIT 1",
                  queue_id, db->now);
}
