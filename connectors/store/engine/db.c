#include "store/engine/db.h"

#include <stdio.h>

void db_fail(store_db *db, int code)
{
    if (db->code != SQLITE_OK || code == SQLITE_OK)
        return;
    const bool is_from_sqlite = db->handle && sqlite3_extended_errcode(db->handle) == code;
    const int system_errno =
        is_from_sqlite && ((code & 0xff) == SQLITE_IOERR || (code & 0xff) == SQLITE_CANTOPEN)
            ? sqlite3_system_errno(db->handle)
            : 0;
    db->code = code;
    db->system_errno = system_errno;
    snprintf(db->error_text, sizeof db->error_text, "%s%s%s",
             is_from_sqlite ? sqlite3_errmsg(db->handle) : sqlite3_errstr(code),
             system_errno ? ": " : "", system_errno ? strerror(system_errno) : "");
}

sqlite3_stmt *db_query(store_db *db, const char *sql, const int64_t *parameters,
                       size_t parameter_count)
{
    if (db->code != SQLITE_OK)
        return nullptr;
    size_t slot = (uintptr_t)sql / 8 % DB_CACHE_SIZE;
    while (db->cache[slot].sql && db->cache[slot].sql != sql)
        slot = (slot + 1) % DB_CACHE_SIZE;
    sqlite3_stmt **statement = &db->cache[slot].statement;
    if (*statement)
        sqlite3_reset(*statement);
    else
        db_fail(db, sqlite3_prepare_v3(db->handle, sql, -1, SQLITE_PREPARE_PERSISTENT, statement,
                                       nullptr));
    if (!*statement)
        return nullptr;
    db->cache[slot].sql = sql;
    for (size_t i = 0; i < parameter_count; i++)
        db_fail(db, sqlite3_bind_int64(*statement, (int)i + 1, parameters[i]));
    return *statement;
}

sqlite3_stmt *db_bind_text(store_db *db, sqlite3_stmt *statement, int index, const char *text)
{
    if (statement)
        db_fail(db, sqlite3_bind_text(statement, index, text, -1, SQLITE_STATIC));
    return statement;
}

sqlite3_stmt *db_bind_blob(store_db *db, sqlite3_stmt *statement, int index, qb_span bytes)
{
    if (statement)
        db_fail(db, sqlite3_bind_blob64(statement, index, bytes.data, bytes.size, SQLITE_STATIC));
    return statement;
}

bool db_step(store_db *db, sqlite3_stmt *statement)
{
    const int code = db->code == SQLITE_OK ? sqlite3_step(statement) : SQLITE_DONE;
    if (code == SQLITE_ROW)
        return true;
    if (code != SQLITE_DONE)
        db_fail(db, code);
    sqlite3_reset(statement);
    return false;
}

int64_t db_fetch_int(store_db *db, sqlite3_stmt *statement, int64_t default_value)
{
    int64_t value = default_value;
    if (db_step(db, statement)) {
        if (sqlite3_column_type(statement, 0) != SQLITE_NULL)
            value = sqlite3_column_int64(statement, 0);
        db_fail(db, sqlite3_reset(statement));
    }
    return value;
}

int64_t db_run(store_db *db, const char *sql)
{
    return db_fetch_int(db, db_query(db, sql, nullptr, 0), 0);
}

void db_run_script(store_db *db, const char *sql)
{
    if (db->code == SQLITE_OK)
        db_fail(db, sqlite3_exec(db->handle, sql, nullptr, nullptr, nullptr));
}

const char *db_column_text(sqlite3_stmt *statement, int column)
{
    const unsigned char *text = sqlite3_column_text(statement, column);
    return text ? (const char *)text : "";
}

qb_span db_column_blob(store_db *db, sqlite3_stmt *statement, int column)
{
    const char *data = sqlite3_column_blob(statement, column);
    if (!data)
        db_fail(db, sqlite3_errcode(db->handle) == SQLITE_NOMEM ? SQLITE_NOMEM : SQLITE_CORRUPT);
    return (qb_span){data ? data : "", data ? (size_t)sqlite3_column_bytes(statement, column) : 0};
}

static bool is_corruption(int code)
{
    return (code & 0xff) == SQLITE_CORRUPT || (code & 0xff) == SQLITE_NOTADB;
}

bool db_clear_corruption(store_db *db)
{
    if (!is_corruption(db->code))
        return false;
    db->code = SQLITE_OK;
    db->damage.is_found = false;
    return true;
}

qbr_status db_fail_damaged(const store_db *db, const char *violation, qbr_error *error)
{
    (void)qb_fail_as(error, QBR_FAILED, QBR_CAUSE_CORRUPT, "the store at \"%s\" is damaged: %s",
                     db->lock_file->directory_path, violation);
    qb_error_set_hint(error,
                      "\"qbridge node salvage DIRECTORY\" copies what is intact to a new node");
    return QBR_FAILED;
}

qbr_status db_get_status(const store_db *db, qbr_error *error)
{
    const char *path = db->lock_file->directory_path;
    if (is_corruption(db->code))
        return db_fail_damaged(db, db->error_text, error);
    switch (db->code & 0xff) {
    case SQLITE_OK:
        return QBR_OK;
    case SQLITE_FULL:
        (void)qb_fail(error, QBR_FAILED, "cannot write to the store at \"%s\": the disk is full",
                      path);
        qb_error_set_hint(error, "no data was lost; free disk space and run the command again");
        return QBR_FAILED;
    case SQLITE_BUSY:
        return qb_fail(error, QBR_TRANSIENT, "another program has locked the store at \"%s\"",
                       path);
    default:
        return qb_fail_as(error, QBR_FAILED, store_get_errno_cause(db->system_errno),
                          "the store at \"%s\" failed: %s", path, db->error_text);
    }
}

void db_close(store_db *db)
{
    for (size_t i = 0; i < DB_CACHE_SIZE; i++)
        sqlite3_finalize(db->cache[i].statement);
    sqlite3_close(db->handle);
}
