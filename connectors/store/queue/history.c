#include "store/queue/history.h"

#include <assert.h>

enum {
    MAX_DELETED_ROWS = 1024 /* For each write, so that other writers are not starved. */
};

/* The table `taken` may still need these messages. */
#define IS_RELEASED "pack NOT IN (SELECT pack FROM taken)"

qb_exit qb_exit_make(qb_exit_outcome outcome, const char *destination)
{
    qb_exit exit = {.outcome = outcome};
    snprintf(exit.destination, sizeof exit.destination, "%s", destination ? destination : "");
    return exit;
}

void history_add(store_db *db, const store_entry *entry, const qb_exit *exit)
{
    assert(db->is_writing);
    sqlite3_stmt *insert =
        DB_QUERY(db,
                 "INSERT INTO history VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11,"
                 " checksum(?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11))",
                 entry->queue, entry->pack, entry->mask, entry->full_mask, entry->rank,
                 entry->negated_attempts, entry->bytes, entry->arrived, db->now, exit->outcome);
    db_fetch_int(db, db_bind_text(db, insert, 11, exit->destination), 0);
}

/* A queue's oldest record. */
typedef struct history_head {
    int64_t queue_id, left_at;
    int64_t retain_ms; /* 0 also if the queue was deleted. */
} history_head;

/* Advances @p head to the next queue that has records. */
static bool read_next_head(store_db *db, history_head *head)
{
    sqlite3_stmt *statement = DB_QUERY(
        db,
        "SELECT queue, left_at, (SELECT retain_ms FROM queue WHERE id = queue) FROM history"
        " WHERE queue > ?1 AND " IS_RELEASED " ORDER BY queue, left_at LIMIT 1",
        head->queue_id);
    const bool is_found =
        db_step(db, statement) && sqlite3_column_int64(statement, 0) > head->queue_id;
    if (is_found)
        *head =
            (history_head){sqlite3_column_int64(statement, 0), sqlite3_column_int64(statement, 1),
                           sqlite3_column_int64(statement, 2)};
    sqlite3_reset(statement);
    return is_found;
}

static int64_t get_expiry_limit(const store_db *db, const history_head *head)
{
    return head->retain_ms > 0 ? db->now - head->retain_ms : INT64_MAX;
}

static bool find_expired_head(store_db *db, history_head *head)
{
    while (read_next_head(db, head))
        if (head->left_at <= get_expiry_limit(db, head))
            return true;
    return false;
}

/* Deletes the oldest records up to @p last_left_at, and returns the time of the last one. */
static int64_t delete_records(store_db *db, int64_t queue_id, int64_t last_left_at)
{
    assert(db->is_writing);
    int64_t left_at = 0;
    size_t byte_count = 0;
    sqlite3_stmt *statement = DB_QUERY(
        db,
        "SELECT pack, mask, whole, bytes, left_at, checksum = " HISTORY_CHECKSUM " FROM history"
        " WHERE queue = ?1 AND left_at <= ?2 AND " IS_RELEASED " ORDER BY left_at LIMIT ?3",
        queue_id, last_left_at, MAX_DELETED_ROWS);
    while (byte_count < db->write_limit_bytes && db_step(db, statement)) {
        const store_entry entry = {.pack = sqlite3_column_int64(statement, 0),
                                   .mask = sqlite3_column_int64(statement, 1),
                                   .full_mask = sqlite3_column_int64(statement, 2),
                                   .bytes = sqlite3_column_int64(statement, 3)};
        left_at = sqlite3_column_int64(statement, 4);
        /* A damaged record could name messages that are still in a queue. */
        if (sqlite3_column_int(statement, 5))
            pack_release_messages(db, &entry);
        DB_RUN(db, "DELETE FROM history WHERE queue = ?1 AND pack = ?2 AND mask = ?3", queue_id,
               entry.pack, entry.mask);
        if (sqlite3_changes(db->handle) == 0)
            db_fail(db, SQLITE_CORRUPT);
        byte_count += (size_t)entry.bytes;
    }
    sqlite3_reset(statement);
    return left_at;
}

bool history_has_expired(store_db *db)
{
    return find_expired_head(db, &(history_head){0});
}

void history_prune(store_db *db)
{
    history_head head = {0};
    if (find_expired_head(db, &head))
        delete_records(db, head.queue_id, get_expiry_limit(db, &head));
}

qbr_status history_discard_oldest(store_db *db, void *has_warned, qbr_error *error)
{
    history_head oldest = {.left_at = INT64_MAX};
    for (history_head head = {0}; read_next_head(db, &head);)
        if (head.left_at < oldest.left_at)
            oldest = head;
    /* Earlier deletions have left free pages, which this commit returns to the file system. */
    if (db_run(db, "PRAGMA freelist_count") > 0 && oldest.queue_id != 0)
        return db_get_status(db, error);
    if (oldest.queue_id == 0)
        return qb_fail(error, QBR_FAILED, "no queue has a history");
    if (!*(bool *)has_warned)
        lock_file_warn(db->lock_file,
                       "disk space is short, so the oldest retained messages are discarded");
    *(bool *)has_warned = true;
    DB_RUN(db, "UPDATE queue SET history_since = max(history_since, ?2 + 1) WHERE id = ?1",
           oldest.queue_id, delete_records(db, oldest.queue_id, INT64_MAX));
    return db_get_status(db, error);
}
