#include "store/queue/removal.h"

#include "store/queue/entry.h"
#include "store/queue/timers.h"

typedef struct purge_state {
    int64_t queue_id;
    int64_t last_pack; /* Packs that arrive during the purge are not deleted. */
    int64_t owner_id;  /* Descends from ENTRY_READY through the delayed entries. */
    int64_t purged_count;
    bool has_more;
} purge_state;

static qbr_status purge_chunk(store_db *db, void *context, qbr_error *error)
{
    enum {
        MAX_ENTRIES = 4096 /* Per write, so that other writers are not starved. */
    };
    purge_state *purge = context;
    if (purge->last_pack == 0)
        purge->last_pack = db->last_number;
    purge->purged_count = 0;
    size_t purged_bytes = 0;
    for (int i = 0; i < MAX_ENTRIES && purged_bytes < db->write_limit_bytes && purge->has_more;
         i++) {
        store_entry entry;
        sqlite3_stmt *statement = DB_QUERY(
            db, "SELECT * FROM entry WHERE holder = ?1 AND queue = ?2 AND pack <= ?3 LIMIT 1",
            purge->owner_id, purge->queue_id, purge->last_pack);
        if (entry_fetch(db, statement, &entry)) {
            purged_bytes += (size_t)entry.bytes;
            sqlite3_reset(statement);
            entry_remove(db, &entry, &(qb_exit){.outcome = QB_EXIT_PURGED});
            purge->purged_count += entry_count_messages(&entry);
        } else {
            purge->owner_id =
                DB_RUN(db, "SELECT max(holder) FROM entry WHERE holder < ?1", purge->owner_id);
            purge->has_more = purge->owner_id < 0;
        }
    }
    return db_get_status(db, error);
}

qbr_status qb_queue_purge(qb_store *store, const qb_queue *queue, int64_t *purged_count,
                          qbr_error *error)
{
    purge_state purge = {.queue_id = queue->id, .has_more = true};
    *purged_count = 0;
    while (purge.has_more) {
        const purge_state previous = purge;
        const qbr_status status = store_write(store, STORE_SYNCED, purge_chunk, &purge, error);
        if (status == QBR_OK)
            *purged_count += purge.purged_count;
        else if (store_has_quarantined(status, error))
            purge = previous;
        else
            return status;
    }
    qb_store_shrink(store);
    return QBR_OK;
}

static qbr_status check_not_subscribed(store_db *db, void *context, qbr_error *error)
{
    const qb_queue *queue = context;
    sqlite3_stmt *statement = DB_QUERY(
        db, "SELECT name FROM subscription CROSS JOIN queue ON id = topic WHERE queue = ?1",
        queue->id);
    if (!db_step(db, statement))
        return db_get_status(db, error);
    (void)qb_fail(error, QBR_FAILED, "queue \"%s\" subscribes to topic \"%s\"", queue->name,
                  db_column_text(statement, 0));
    qb_error_set_hint(error, "run \"qbridge topic unsubscribe\" first");
    sqlite3_reset(statement);
    return QBR_FAILED;
}

qbr_status qb_queue_check_not_subscribed(qb_store *store, const qb_queue *queue, qbr_error *error)
{
    qb_queue copy = *queue;
    return store_read(store, check_not_subscribed, &copy, error);
}

static qbr_status erase_queue(store_db *db, void *context, qbr_error *error)
{
    const qb_queue *queue = context;
    if (check_not_subscribed(db, context, error) != QBR_OK)
        return error->status;
    if (DB_RUN(db, "SELECT 1 FROM entry WHERE holder > 0 AND queue = ?1 LIMIT 1", queue->id)) {
        (void)qb_fail(error, QBR_FAILED, "a transaction holds messages of queue \"%s\"",
                      queue->name);
        qb_error_set_hint(
            error,
            "wait for the transaction to end; \"qbridge tx list\" lists unresolved transactions");
        return QBR_FAILED;
    }
    const int64_t depth = DB_RUN(db, "SELECT depth FROM queue WHERE id = ?1", queue->id);
    if (depth > 0) {
        (void)qb_fail(error, QBR_FAILED, "queue \"%s\" is not empty: its depth is %lld",
                      queue->name, (long long)depth);
        qb_error_set_hint(error, "receive the messages first, or delete them with --force");
        return QBR_FAILED;
    }
    DB_RUN(db, "DELETE FROM queue WHERE id = ?1", queue->id);
    DB_RUN(db, "DELETE FROM subscription WHERE topic = ?1", queue->id);
    DB_RUN(db, "DELETE FROM group_range WHERE queue = ?1", queue->id);
    DB_RUN(db, "DELETE FROM run_part WHERE queue = ?1", queue->id);
    entries_notify(db, queue->id);
    return QBR_OK;
}

qbr_status qb_queue_delete(qb_store *store, const qb_queue *queue, qbr_error *error)
{
    qb_queue copy = *queue;
    const qbr_status status = queue_write_settings(store, erase_queue, &copy, error);
    timers_run_all_due(store); /* Deletes its history. */
    return status;
}
