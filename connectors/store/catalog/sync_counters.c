#include "store/catalog/sync_counters.h"

#define MATCHES_KEY "id = ?1 OR (database_id = ?2 AND destination = ?3)"

typedef struct counter_request {
    const qb_sync_counter_key *key;
    qb_sync_counter_summary *summary;
    int64_t new_id;
    int64_t batch_count;
} counter_request;

static sqlite3_stmt *bind_key(store_db *db, const char *statement, const qb_sync_counter_key *key)
{
    return db_bind_text(db, DB_QUERY(db, statement, key->id, key->database_id), 3,
                        key->destination);
}

static qbr_status read_summary(store_db *db, void *context, qbr_error *error)
{
    const counter_request *request = context;
    sqlite3_stmt *query =
        bind_key(db,
                 "SELECT sum(batch_count), min(id = ?1), max(database_id <> ?2),"
                 " max(id IN (SELECT counter FROM branch)) FROM sync_counter WHERE " MATCHES_KEY,
                 request->key);
    while (db_step(db, query))
        *request->summary =
            (qb_sync_counter_summary){.batch_count = sqlite3_column_int64(query, 0),
                                      .is_only_id = sqlite3_column_int(query, 1),
                                      .has_other_database = sqlite3_column_int(query, 2),
                                      .has_prepared_branch = sqlite3_column_int(query, 3)};
    return db_get_status(db, error);
}

qbr_status qb_sync_counter_summarize(qb_store *store, const qb_sync_counter_key *key,
                                     qb_sync_counter_summary *out, qbr_error *error)
{
    return store_read(store, read_summary, &(counter_request){.key = key, .summary = out}, error);
}

static qbr_status write_replacement(store_db *db, void *context, qbr_error *error)
{
    const counter_request *request = context;
    qb_sync_counter_key key = *request->key;
    db_fetch_int(db, bind_key(db, "DELETE FROM sync_counter WHERE " MATCHES_KEY, &key), 0);
    key.id = request->new_id;
    if (key.id != 0) {
        db_fetch_int(db, bind_key(db, "INSERT INTO sync_counter VALUES (?1, ?3, ?2, 0)", &key), 0);
        qb_sync_counter_add(db, key.id, request->batch_count);
    }
    return db_get_status(db, error);
}

qbr_status qb_sync_counter_replace(qb_store *store, const qb_sync_counter_key *key, int64_t new_id,
                                   int64_t batch_count, qbr_error *error)
{
    counter_request request = {.key = key, .new_id = new_id, .batch_count = batch_count};
    const qbr_status status = store_write(store, STORE_SYNCED, write_replacement, &request, error);
    /* The next job reads the counters again, so an unknown outcome needs no recovery. */
    return status == QBR_UNKNOWN ? qb_error_set_status(error, QBR_FAILED) : status;
}

void qb_sync_counter_add(store_db *db, int64_t id, int64_t batch_count)
{
    DB_RUN(db, "UPDATE sync_counter SET batch_count = batch_count + ?2 WHERE id = ?1", id,
           batch_count);
}
