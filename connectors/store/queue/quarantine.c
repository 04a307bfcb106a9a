#include "store/queue/quarantine.h"

#include "store/queue/entry.h"
#include "store/queue/group_index.h"

void quarantine_recount_queues(store_db *db)
{
    db_run(db, "UPDATE queue SET depth = 0, bytes = 0");
    db_run(db, "UPDATE queue SET depth = total.depth, bytes = total.bytes FROM"
               " (SELECT queue, total(iif(incoming, 0, bit_count(mask))) AS depth, total(bytes) AS "
               "bytes FROM entry GROUP BY queue) AS total"
               " WHERE id = total.queue");
}

qbr_status quarantine_add_entry(store_db *db, void *damage, qbr_error *error)
{
    const store_entry *entry = &((const store_damage *)damage)->entry;
    const bool is_in_entry = ((const store_damage *)damage)->is_in_entry;
    /* The write that found the damage, and was rolled back, may have made a delayed entry ready. */
    DB_RUN(db,
           "DELETE FROM entry WHERE holder IN (?1, -?7) AND queue = ?2 AND rank = ?3 AND pack = ?4 "
           "AND credit = ?5 AND mask = ?6",
           entry->owner_id, entry->queue, entry->rank, entry->pack, entry->negated_attempts,
           entry->mask, entry->due);
    if (db->code == SQLITE_OK && sqlite3_changes(db->handle) != 1)
        return db_fail_damaged(db, "an entry cannot be found by its key", error);
    DB_RUN(db, "INSERT INTO quarantine VALUES (?, ?, ?, ?, ?, ?, ?)", entry->pack, entry->mask,
           entry->full_mask, entry->queue, entry->arrived, is_in_entry, db->now);
    db_run(db, "DELETE FROM group_blocker WHERE " GROUP_BLOCKER_IS_ORPHANED);
    DB_RUN(db, "DELETE FROM rejection WHERE holder = ?1 AND pack = ?2", entry->owner_id,
           entry->pack);
    if (is_in_entry)
        quarantine_recount_queues(db);
    else
        DB_RUN(db, "UPDATE queue SET depth = depth - ?2, bytes = bytes - ?3 WHERE id = ?1",
               entry->queue, entry->incoming ? 0 : entry_count_messages(entry), entry->bytes);
    entries_notify(db, entry->queue & INT64_MAX);
    return db_get_status(db, error);
}

qbr_status quarantine_check_no_gap(store_db *db, int64_t queue_id, const char *name,
                                   qbr_error *error)
{
    if (!DB_RUN(db, "SELECT 1 FROM quarantine WHERE queue = ?1 OR in_entry", queue_id))
        return QBR_OK;
    (void)qb_fail_as(
        error, QBR_FAILED, QBR_CAUSE_CORRUPT,
        "damaged messages of queue \"%s\" are quarantined, and this job must not skip any", name);
    qb_error_set_hint(error, "see \"qbridge node check\"; once the quarantine is purged, a replica "
                             "needs \"sync --resnapshot\"");
    return QBR_FAILED;
}

typedef struct list_context {
    qb_quarantine_fn *visit;
    void *context;
} list_context;

static qbr_status read_messages(store_db *db, void *context, qbr_error *error)
{
    const list_context *list = context;
    qb_buffer scratch = {0};
    qbr_status status = QBR_OK;
    sqlite3_stmt *statement = db_query(
        db, "SELECT pack, mask, name FROM quarantine LEFT JOIN queue ON id = queue ORDER BY pack",
        nullptr, 0);
    while (status == QBR_OK && db_step(db, statement)) {
        const stored_pack pack = pack_open(db, sqlite3_column_int64(statement, 0));
        db_clear_corruption(db);
        for (pack_reader reader = pack_make_reader(&pack);
             status == QBR_OK && pack_read_next(&reader);) {
            qb_message message = reader.message;
            qb_message_dead_letter(&message, db_column_text(statement, 2),
                                   "it is quarantined, and may have been altered", &scratch);
            message.sent_at = (uint64_t)message.sent_at > (uint64_t)db->now ? 0 : message.sent_at;
            if (sqlite3_column_int64(statement, 1) >> reader.bit & 1 &&
                !pack_is_at_zeroed_data(&reader))
                status = scratch.failed ? qb_fail_memory(error)
                                        : list->visit(list->context, &message, error);
        }
        pack_close(&pack);
    }
    sqlite3_reset(statement);
    qb_buffer_free(&scratch);
    return status;
}

qbr_status qb_quarantine_list(qb_store *store, qb_quarantine_fn *visit, void *context,
                              qbr_error *error)
{
    list_context list = {visit, context};
    return store_read(store, read_messages, &list, error);
}

static qbr_status delete_messages(store_db *db, void *purged_count, qbr_error *error)
{
    *(int64_t *)purged_count = 0;
    sqlite3_stmt *statement = db_query(
        db, "DELETE FROM quarantine WHERE NOT in_entry RETURNING pack, mask, whole", nullptr, 0);
    while (db_step(db, statement)) {
        const store_entry entry = {.pack = sqlite3_column_int64(statement, 0),
                                   .mask = sqlite3_column_int64(statement, 1),
                                   .full_mask = sqlite3_column_int64(statement, 2)};
        *(int64_t *)purged_count += entry_count_messages(&entry);
        pack_release_messages(db, &entry);
    }
    return db_get_status(db, error);
}

qbr_status qb_quarantine_purge(qb_store *store, int64_t *purged_count, qbr_error *error)
{
    return store_write(store, STORE_SYNCED, delete_messages, purged_count, error);
}
