#include "store/repair.h"

#include "base/wait.h"
#include "core/schemas.h"
#include "store/engine/format.h"
#include "store/queue/arrival.h"
#include "store/queue/dead_letter.h"
#include "store/queue/entry.h"
#include "store/queue/quarantine.h"

#define RECOVERY_REASON                                                                            \
    "it was salvaged without the record of its state, and may have been delivered already"

/* Dead-letters the messages of @p pack that are not in @p covered_mask, or quarantines them if the
 * pack is damaged. @p full_mask is 0 if unknown. */
static qbr_status recover_messages(store_db *db, const stored_pack *pack, int64_t covered_mask,
                                   int64_t full_mask, const char *queue, qb_salvage_counts *counts,
                                   qbr_error *error)
{
    pack_writer dead_letters = {0};
    qb_buffer scratch = {0};
    store_entry lost = {.pack = pack->id,
                        .full_mask = pack->omitted_mask | covered_mask | full_mask};
    for (pack_reader reader = pack_make_reader(pack); pack_read_next(&reader);) {
        const int64_t bit_mask = (int64_t)1 << reader.bit;
        if (pack->is_intact || (full_mask == 0 && !pack_is_at_zeroed_data(&reader)))
            lost.full_mask |= bit_mask;
        reader.message.priority = QB_DEFAULT_PRIORITY;
        reader.message.target_queue_kind = QB_TARGET_TRANSACTIONAL;
        if (pack->is_intact && !(covered_mask & bit_mask))
            store_queue_dead_letter(&dead_letters, QB_TRANSACTIONAL, queue, &reader.message,
                                    RECOVERY_REASON, &scratch);
    }
    pack_close(pack);
    /* The omitted messages are spent, even if the record of that was lost. */
    lost.mask = lost.full_mask & ~covered_mask;
    if (lost.mask != 0 && pack->is_intact)
        pack_release_messages(db, &lost);
    else if (lost.mask != 0)
        DB_RUN(db, "INSERT INTO quarantine VALUES (?1, ?2, ?3, ?4, 0, 0, ?5)", pack->id, lost.mask,
               lost.full_mask, pack->queue, db->now);
    else if (covered_mask == 0 || pack_get_spent_mask(db, pack->id) == lost.full_mask)
        DB_RUN(db, "DELETE FROM pack WHERE id = ?1", pack->id);
    if (pack->is_intact)
        counts->dead_lettered += __builtin_popcountll((uint64_t)(lost.mask & ~pack->omitted_mask));
    const qbr_status status = entries_add(db, &dead_letters, ENTRY_READY, error);
    pack_writer_free(&dead_letters);
    qb_buffer_free(&scratch);
    return status;
}

static qbr_status recover_packs(store_db *db, qb_salvage_counts *counts, qbr_error *error)
{
    qbr_status status = QBR_OK;
    sqlite3_stmt *statement = db_query(db, "SELECT * FROM temp.coverage", nullptr, 0);
    while (status == QBR_OK && db_step(db, statement)) {
        const stored_pack pack = pack_open(db, sqlite3_column_int64(statement, 0));
        status = recover_messages(db, &pack, sqlite3_column_int64(statement, 1),
                                  sqlite3_column_int64(statement, 2), db_column_text(statement, 3),
                                  counts, error);
    }
    sqlite3_reset(statement);
    return status;
}

qbr_status store_repair(store_db *db, qb_salvage_counts *counts, qbr_error *error)
{
    const int64_t expected_count = db_run(
        db, "SELECT total(depth) + (SELECT total(bit_count(mask)) FROM quarantine) FROM queue");
    *counts = (qb_salvage_counts){0};
    db->is_writing = true;
    db->now = qb_realtime_ms();
    DB_RUN(db, "DELETE FROM entry WHERE NOT coalesce(checksum = " ENTRY_CHECKSUM ", ?1)",
           db->is_upgrading);
    DB_RUN(db, "DELETE FROM spent WHERE NOT coalesce(checksum = checksum(pack, mask), ?1)",
           db->is_upgrading);
    db_run(db, "DELETE FROM history WHERE checksum <> " HISTORY_CHECKSUM);
    format_add_dead_letter_queues(db);
    db_run_script(db, qb_schema_get("store/repair.sql"));
    db->last_number = db_run(db, "SELECT last_number FROM node");
    if (recover_packs(db, counts, error) != QBR_OK)
        return error->status;
    DB_RUN(db, "UPDATE node SET last_number = ?1", db->last_number);
    quarantine_recount_queues(db);
    counts->queued = db_run(db, "SELECT total(bit_count(mask)) FROM entry") - counts->dead_lettered;
    counts->quarantined = db_run(db, "SELECT total(bit_count(mask)) FROM quarantine");
    const int64_t found_count = counts->queued + counts->dead_lettered + counts->quarantined;
    counts->missing = expected_count > found_count ? expected_count - found_count : 0;
    return db_get_status(db, error);
}
