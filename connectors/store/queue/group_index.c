#include "store/queue/group_index.h"

#include <endian.h>

#include "store/engine/row_checksum.h"

bool group_index_compute(const stored_pack *pack, pack_groups *out)
{
    bool has_groups = false;
    *out = (pack_groups){0};
    for (pack_reader reader = pack_make_reader(pack); pack_read_next(&reader);) {
        out->ids[reader.bit] = qb_message_get_group_ids(&reader.message);
        has_groups |= out->ids[reader.bit].current != 0;
    }
    return has_groups;
}

void group_index_add_pack(store_db *db, int64_t pack, const pack_groups *groups)
{
    uint64_t words[2 * PACK_MAX_MESSAGES];
    int64_t count = PACK_MAX_MESSAGES;
    bool has_previous = false;
    while (count > 0 && groups->ids[count - 1].current == 0)
        count--;
    for (int64_t bit = 0; bit < count; bit++) {
        words[bit] = htole64((uint64_t)groups->ids[bit].current);
        words[count + bit] = htole64((uint64_t)groups->ids[bit].previous);
        has_previous |= groups->ids[bit].previous != 0;
    }
    const qb_span ids = {(const char *)words, (size_t)count * (has_previous ? 16 : 8)};
    sqlite3_stmt *insert = DB_QUERY(db, "INSERT INTO pack_group VALUES (?1, ?2, ?3, ?4)", pack,
                                    row_compute_checksum((int64_t[]){pack, count}, 2, ids), count);
    db_fetch_int(db, db_bind_blob(db, insert, 4, ids), 0);
}

static int64_t load_id(qb_span ids, size_t index)
{
    return index < ids.size / 8 ? (int64_t)le64toh(qb_load_word(ids.data + 8 * index)) : 0;
}

bool group_index_read(store_db *db, int64_t pack, pack_groups *out)
{
    sqlite3_stmt *statement =
        DB_QUERY(db, "SELECT checksum, count, ids FROM pack_group WHERE pack = ?1", pack);
    *out = (pack_groups){0};
    if (!db_step(db, statement))
        return false;
    const int64_t count = sqlite3_column_int64(statement, 1);
    const qb_span ids = db_column_blob(db, statement, 2);
    const bool is_intact = sqlite3_column_int64(statement, 0) ==
                           row_compute_checksum((int64_t[]){pack, count}, 2, ids);
    for (size_t bit = 0; is_intact && bit < qb_min((size_t)count, PACK_MAX_MESSAGES); bit++)
        out->ids[bit] = (qb_group_ids){load_id(ids, bit), load_id(ids, (size_t)count + bit)};
    sqlite3_reset(statement);
    if (!is_intact) {
        const stored_pack stored = pack_open(db, pack);
        group_index_compute(&stored, out);
        pack_close(&stored);
    }
    return true;
}

static void write_blockers(store_db *db, const store_entry *entry, const char *sql)
{
    pack_groups groups;
    if (!group_index_read(db, entry->pack, &groups))
        return;
    for (int bit = 0; bit < PACK_MAX_MESSAGES; bit++) {
        const int64_t ids[] = {groups.ids[bit].current, groups.ids[bit].previous};
        for (size_t i = 0; entry->mask >> bit & 1 && i < QB_COUNT(ids) && ids[i] != 0; i++)
            DB_RUN(db, sql, entry->queue, ids[i],
                   entry->owner_id < 0 ? group_get_position(entry->pack, bit) : 0, entry->owner_id);
    }
}

void group_index_add_blockers(store_db *db, const store_entry *entry)
{
    write_blockers(db, entry, "INSERT OR IGNORE INTO group_blocker VALUES (?1, ?2, ?3, ?4)");
}

void group_index_remove_blockers(store_db *db, const store_entry *entry)
{
    write_blockers(
        db, entry,
        "DELETE FROM group_blocker WHERE queue = ?1 AND id = ?2 AND position = ?3 AND holder = ?4");
}
