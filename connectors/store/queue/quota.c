#include "store/queue/quota.h"

static bool is_staged(store_db *db, int64_t owner_id)
{
    return DB_RUN(db, "SELECT 1 FROM branch WHERE id = ?1 AND length(superior) = 0", owner_id);
}

/* Sums the entries of the staged run @p owner_id, or with 0 of every staged run. */
static int64_t sum_staged_bytes(store_db *db, int64_t queue_id, int64_t owner_id)
{
    return DB_RUN(db,
                  "SELECT sum(bytes) FROM branch CROSS JOIN entry ON holder = id AND queue = ?1"
                  " WHERE length(superior) = 0 AND ?2 IN (0, id)",
                  queue_id, owner_id);
}

/* @p queue_row has the columns name, max_bytes and bytes. */
static qbr_status check_counted_bytes(store_db *db, sqlite3_stmt *queue_row, int64_t queue_id,
                                      int64_t owner_id, int64_t new_bytes, qbr_error *error)
{
    const char *name = db_column_text(queue_row, 0);
    const int64_t quota = sqlite3_column_int64(queue_row, 1);
    const int64_t total_bytes = sqlite3_column_int64(queue_row, 2);
    if (quota == 0 || total_bytes + new_bytes <= quota)
        return QBR_OK;
    if (is_staged(db, owner_id)) {
        const int64_t run_bytes = sum_staged_bytes(db, queue_id, owner_id) + new_bytes;
        if (run_bytes <= quota)
            return QBR_OK;
        return qb_fail_as(error, QBR_TRANSIENT, QBR_CAUSE_QUEUE_FULL,
                          "an atomic run has at least %lld bytes for queue \"%s\", whose quota is "
                          "%lld; raise its --max-bytes",
                          (long long)run_bytes, name, (long long)quota);
    }
    const int64_t stored_bytes = total_bytes - sum_staged_bytes(db, queue_id, 0);
    if (stored_bytes + new_bytes <= quota)
        return QBR_OK;
    return qb_fail_as(
        error, QBR_TRANSIENT, QBR_CAUSE_QUEUE_FULL,
        "queue \"%s\" is full: %lld new bytes and %lld stored bytes exceed its quota of %lld", name,
        (long long)new_bytes, (long long)stored_bytes, (long long)quota);
}

qbr_status quota_check(store_db *db, int64_t queue_id, int64_t owner_id, int64_t new_bytes,
                       qbr_error *error)
{
    sqlite3_stmt *queue_row =
        DB_QUERY(db, "SELECT name, max_bytes, bytes FROM queue WHERE id = ?1", queue_id);
    if (!db_step(db, queue_row))
        return qb_fail_as(error, QBR_FAILED, QBR_CAUSE_NOT_FOUND,
                          "the queue with id %lld has been deleted", (long long)queue_id);
    const qbr_status status =
        check_counted_bytes(db, queue_row, queue_id, owner_id, new_bytes, error);
    sqlite3_reset(queue_row);
    return status;
}
