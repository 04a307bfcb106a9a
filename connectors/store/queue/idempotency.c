#include "store/queue/idempotency.h"

#include "store/engine/space.h"
#include "store/engine/transaction.h"
#include "store/queue/arrival.h"
#include "store/queue/entry.h"

static sqlite3_stmt *bind_key(store_db *db, sqlite3_stmt *statement, const qb_request *request)
{
    db_bind_text(db, statement, 3, request->token);
    db_bind_text(db, statement, 4, request->key);
    return db_bind_blob(
        db, statement, 5,
        (qb_span){(const char *)request->digest.bytes, sizeof request->digest.bytes});
}

static qbr_status look_up_key(store_db *db, qb_request *request, qbr_error *error)
{
    sqlite3_stmt *statement =
        DB_QUERY(db,
                 "SELECT digest = ?5, message, unmatched FROM request"
                 " WHERE queue = ?1 AND sent_at >= ?2 AND token = ?3 AND key = ?4",
                 request->queue->id, db->now - QB_REQUEST_RETENTION_MS);
    if (!db_step(db, bind_key(db, statement, request)))
        return QBR_OK;
    const qb_span id = db_column_blob(db, statement, 1);
    memcpy(request->first_id.bytes, id.data, qb_min(id.size, sizeof request->first_id.bytes));
    request->is_duplicate = sqlite3_column_int(statement, 0);
    request->unmatched_count = sqlite3_column_int64(statement, 2);
    sqlite3_reset(statement);
    return request->is_duplicate
               ? QBR_OK
               : qb_fail_as(error, QBR_FAILED, QBR_CAUSE_EXISTS,
                            "idempotency key \"%.200s\" has been used for another message",
                            request->key);
}

static void insert_key(store_db *db, const qb_request *request)
{
    /* Deletes up to 16 expired keys for each insert, so the table shrinks, and the cost of one send
     * after a long idle period is bounded. */
    DB_RUN(db,
           "DELETE FROM request WHERE (token, queue, key) IN"
           " (SELECT token, queue, key FROM request WHERE sent_at < ?1 LIMIT 16)",
           db->now - QB_REQUEST_RETENTION_MS);
    sqlite3_stmt *insert =
        DB_QUERY(db, "INSERT OR REPLACE INTO request VALUES (?3, ?1, ?4, ?5, ?6, ?2, ?7)",
                 request->queue->id, db->now, 0, 0, 0, 0, request->unmatched_count);
    db_fetch_int(
        db, db_bind_blob(db, bind_key(db, insert, request), 6, qb_id_to_span(&request->first_id)),
        0);
}

static qbr_status write_request(store_db *db, void *context, qbr_error *error)
{
    qb_request *request = context;
    if (request->key && look_up_key(db, request, error) != QBR_OK)
        return error->status;
    if (request->is_duplicate)
        return QBR_OK;
    if (space_check_admission(db, request->messages->data.size, error) != QBR_OK)
        return error->status;
    if (request->key)
        insert_key(db, request);
    return entries_add(db, request->messages, ENTRY_READY, error);
}

qbr_status qb_request_send(qb_store *store, qb_request *request, qbr_error *error)
{
    store_expect_bytes(store, request->messages->data.size);
    return store_write(store, request->queue->kind == QB_EXPRESS ? STORE_LAZY : STORE_SYNCED,
                       write_request, request, error);
}
