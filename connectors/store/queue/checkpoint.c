#include "store/queue/checkpoint.h"

#include <assert.h>

#include "base/wire.h"

void store_checkpoint_set_part(store_checkpoint *checkpoint, const char *name, qb_span data)
{
    qb_wire_add_bytes(&checkpoint->parts, (qb_span){name, strlen(name) + 1});
    qb_wire_add_bytes(&checkpoint->parts, data);
}

void store_checkpoint_set_only_part(store_checkpoint *checkpoint, qb_buffer *data)
{
    checkpoint->parts.size = 0;
    store_checkpoint_set_part(checkpoint, "", qb_buffer_get_span(data));
    checkpoint->parts.failed |= data->failed;
    qb_buffer_free(data);
}

static int64_t read_version(store_db *db, const char *stream)
{
    sqlite3_stmt *query =
        db_query(db, "SELECT version FROM checkpoint WHERE stream = ?1 AND name = ''", nullptr, 0);
    return db_fetch_int(db, db_bind_text(db, query, 1, stream), 0);
}

qbr_status store_checkpoint_apply(store_db *db, const store_checkpoint *checkpoint,
                                  qbr_error *error)
{
    assert(db->is_writing);
    if (checkpoint->parts.failed)
        return qb_fail_memory(error);
    if (read_version(db, checkpoint->stream) != checkpoint->previous_version &&
        db->code == SQLITE_OK)
        return qb_fail_as(error, QBR_TRANSIENT, QBR_CAUSE_OUTDATED,
                          "the stored position of %s is not the one that this batch continues",
                          checkpoint->stream);
    for (qb_wire parts = {qb_buffer_get_span(&checkpoint->parts), false};
         parts.remaining.size > 0;) {
        const qb_span name = qb_wire_read_bytes(&parts);
        const qb_span data = qb_wire_read_bytes(&parts);
        sqlite3_stmt *statement =
            DB_QUERY(db,
                     data.size > 0 ? "INSERT INTO checkpoint VALUES (?2, ?3, ?1, ?4, checksum(?2, "
                                     "?3, ?4)) ON CONFLICT DO UPDATE SET version = ?1, data = ?4, "
                                     "checksum = excluded.checksum"
                                   : "DELETE FROM checkpoint WHERE stream = ?2 AND name = ?3",
                     checkpoint->version ? checkpoint->version : checkpoint->previous_version + 1);
        if (data.size > 0)
            db_bind_blob(db, statement, 4, data);
        db_bind_text(db, statement, 2, checkpoint->stream);
        db_fetch_int(db, db_bind_text(db, statement, 3, name.data), 0);
    }
    return db_get_status(db, error);
}

static qbr_status write_checkpoint(store_db *db, void *checkpoint, qbr_error *error)
{
    return store_checkpoint_apply(db, checkpoint, error);
}

/* The caller reads the state again after any failure, so an unknown outcome needs no recovery. */
static qbr_status write_synced(qb_store *store, store_work *work, void *context, qbr_error *error)
{
    const qbr_status status = store_write(store, STORE_SYNCED, work, context, error);
    return status == QBR_UNKNOWN ? qb_error_set_status(error, QBR_FAILED) : status;
}

qbr_status store_checkpoint_commit(qb_store *store, store_checkpoint *checkpoint, qbr_error *error)
{
    return write_synced(store, write_checkpoint, checkpoint, error);
}

static qbr_status write_unconditionally(store_db *db, void *context, qbr_error *error)
{
    store_checkpoint *checkpoint = context;
    checkpoint->previous_version = read_version(db, checkpoint->stream);
    return store_checkpoint_apply(db, checkpoint, error);
}

qbr_status store_checkpoint_overwrite(qb_store *store, const char *stream, qb_buffer *data,
                                      qbr_error *error)
{
    store_checkpoint checkpoint = {.stream = stream};
    store_checkpoint_set_only_part(&checkpoint, data);
    const qbr_status status =
        store_write(store, STORE_LAZY, write_unconditionally, &checkpoint, error);
    qb_buffer_free(&checkpoint.parts);
    return status == QBR_UNKNOWN ? qb_error_set_status(error, QBR_FAILED) : status;
}

typedef struct checkpoint_reader {
    const char *stream;
    int64_t version;
    store_checkpoint_fn *on_part;
    void *context;
} checkpoint_reader;

static qbr_status read_parts(store_db *db, void *context, qbr_error *error)
{
    checkpoint_reader *reader = context;
    reader->version = read_version(db, reader->stream);
    sqlite3_stmt *query = db_query(db,
                                   "SELECT name, data, checksum = checksum(stream, name, data)"
                                   " FROM checkpoint WHERE stream = ?1 ORDER BY rowid",
                                   nullptr, 0);
    for (db_bind_text(db, query, 1, reader->stream); db_step(db, query);)
        reader->on_part(reader->context, db_column_text(query, 0),
                        sqlite3_column_int(query, 2) ? db_column_blob(db, query, 1) : (qb_span){0});
    return db_get_status(db, error);
}

qbr_status store_checkpoint_read(qb_store *store, const char *stream, int64_t *version,
                                 store_checkpoint_fn *on_part, void *context, qbr_error *error)
{
    checkpoint_reader reader = {stream, 0, on_part, context};
    const qbr_status status = store_read(store, read_parts, &reader, error);
    *version = reader.version;
    return status;
}

static qbr_status write_deletion(store_db *db, void *context, qbr_error *error)
{
    sqlite3_stmt *statement = db_query(db, "DELETE FROM checkpoint WHERE stream = ?1", nullptr, 0);
    db_fetch_int(db, db_bind_text(db, statement, 1, *(const char **)context), 0);
    return db_get_status(db, error);
}

qbr_status store_checkpoint_try_lock(qb_store *store, const char *stream, int *file,
                                     qbr_error *error)
{
    /* A run's id is 61 random bits, so the hash can share their range. */
    return lock_file_lock_run(&store->lock_file, qb_span_hash(qb_span_from_text(stream), 0) >> 3,
                              XA_LOCK_OWNER, file, error);
}

qbr_status store_checkpoint_delete(qb_store *store, const char *stream, qbr_error *error)
{
    return write_synced(store, write_deletion, (void *)&stream, error);
}

qbr_status store_checkpoint_fail_format(const char *subject, uint64_t format, int supported_format,
                                        qbr_error *error)
{
    return qb_fail(error, QBR_FAILED,
                   "%s has format %llu, and needs a newer qbridge than this, which reads format %d",
                   subject, (unsigned long long)format, supported_format);
}
