/* The store's SQLite connection. The first error is sticky and makes every later call a no-op,
 * because SQLite may have rolled the transaction back and would autocommit the next statement. So
 * code inside a transaction need not check each call. */
#ifndef QB_STORE_ENGINE_DB_H
#define QB_STORE_ENGINE_DB_H

#include <sqlite3.h>
#include <stdio.h>

#include "base/error.h"
#include "base/span.h"
#include "store/engine/lock_file.h"

enum {
    DB_CACHE_SIZE = 512,
    STORE_PAGE_SIZE = 8192,
    STORE_BUSY_TIMEOUT_MS = 30000 /* Only other software keeps the database locked for long. */
};

/** A row of the entry table; schemas/store/tables.sql explains the columns. `owner_id`,
 * `negated_attempts` and `full_mask` are the columns holder, credit and whole. */
typedef struct store_entry {
    int64_t owner_id, queue, rank, pack, negated_attempts, mask, full_mask, bytes, arrived, due,
        expires, incoming, checksum, returned;
} store_entry;

/** An entry whose messages cannot be delivered. */
typedef struct store_damage {
    bool is_found;
    bool is_in_entry; /* Otherwise the entry is intact, and its pack is damaged. */
    store_entry entry;
} store_damage;

/** What the writes of entries need to know about a queue. */
typedef struct queue_traits {
    int64_t id;
    bool has_groups;
    bool has_retention;
} queue_traits;

typedef struct store_db {
    sqlite3 *handle;
    const store_lock_file *lock_file;
    int code;         /* SQLITE_OK, or the first error code. */
    int system_errno; /* The errno value behind `code`, or 0. */
    char error_text[200];
    bool is_writing;     /* Inside a write, which holds `db_mutex` and the write lock. */
    int64_t now;         /* When the transaction began. */
    int64_t last_number; /* Loaded and saved by each write. */
    bool should_shrink;  /* This write returns the free pages to the file system. */
    bool is_upgrading;   /* Some rows may have no checksum yet. */
    int64_t free_bytes;  /* The disk space that this write can use. */
    int64_t spare_bytes; /* The same for new messages, which must also leave the reserve whole. */
    bool is_space_low;
    int64_t history_bytes;      /* The part of `spare_bytes` that may be left to histories. */
    bool is_freeing_space;      /* This write returns as many free pages as it safely can. */
    bool is_log_busy;           /* The last truncation of the log failed. */
    size_t write_limit_bytes;   /* How many bytes of messages this write should touch at most. */
    queue_traits cached_traits; /* Cleared by each transaction. */
    store_damage damage;        /* The cause of `code`, if found. */
    /* Unless nullptr, removed messages are retained in the table `taken` under this id. */
    const xa_id *retaining_tx_id;
    struct {
        const char *sql;
        sqlite3_stmt *statement;
    } cache[DB_CACHE_SIZE];
} store_db;

/** Returns the cached statement for @p sql, which must be a string constant, with its first
 * parameters bound. After an error, returns nullptr, which the other functions accept. */
sqlite3_stmt *db_query(store_db *db, const char *sql, const int64_t *parameters,
                       size_t parameter_count);

#define DB_QUERY(db, sql, ...)                                                                     \
    db_query(db, sql, (const int64_t[]){__VA_ARGS__}, QB_COUNT(((const int64_t[]){__VA_ARGS__})))
#define DB_RUN(db, sql, ...) db_fetch_int(db, DB_QUERY(db, sql, __VA_ARGS__), 0)

/** Binds text or a blob that must stay valid until @p statement has run. Returns @p statement. */
sqlite3_stmt *db_bind_text(store_db *db, sqlite3_stmt *statement, int index, const char *text);
sqlite3_stmt *db_bind_blob(store_db *db, sqlite3_stmt *statement, int index, qb_span bytes);

/** True if there is another row. Call sqlite3_reset() to stop before the last. */
bool db_step(store_db *db, sqlite3_stmt *statement);

/** Runs @p statement, and returns the first column of its first row, or @p default_value. */
int64_t db_fetch_int(store_db *db, sqlite3_stmt *statement, int64_t default_value);

/** Runs @p sql, a string constant that has no parameter. */
int64_t db_run(store_db *db, const char *sql);

/** Runs the statements in @p sql without caching them. */
void db_run_script(store_db *db, const char *sql);

const char *db_column_text(sqlite3_stmt *statement, int column);
#define DB_COPY_TEXT(array, statement, column)                                                     \
    snprintf(array, sizeof(array), "%s", db_column_text(statement, column))
qb_span db_column_blob(store_db *db, sqlite3_stmt *statement, int column);

/** Records an error @p code that SQLite did not report itself. */
void db_fail(store_db *db, int code);

/** Clears the error of @p db if that is corruption, and returns whether it was. */
bool db_clear_corruption(store_db *db);

/** Fails with QBR_CAUSE_CORRUPT, for the @p violation of the store's integrity. */
qbr_status db_fail_damaged(const store_db *db, const char *violation, qbr_error *error);

/** Returns QBR_OK, or converts the sticky error to a user-facing @p error. */
qbr_status db_get_status(const store_db *db, qbr_error *error);

void db_close(store_db *db);

#endif
