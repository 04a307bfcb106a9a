#include "store/copy.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "store/check.h"
#include "store/engine/directory.h"
#include "store/engine/format.h"
#include "store/engine/transaction.h"
#include "store/queue/entry.h"
#include "store/queue/group_index.h"
#include "store/queue/kind.h"

#define PARTIAL_COPY_FILE STORE_FILE ".unfinished"

typedef struct store_copy {
    store_db *source;
    store_db target;
    const char *directory;
    qb_salvage_counts *counts; /* nullptr for a backup, which tolerates no damage. */
    pack_writer compacted;
} store_copy;

/* Returns whether the source had a corrupt page that a salvage skips. */
static bool skip_corruption(store_copy *copy)
{
    return copy->counts && db_clear_corruption(copy->source);
}

/* Inserts the rows of @p query into @p table. A salvage skips a row that breaks a constraint. */
static void copy_rows(store_copy *copy, const char *table, const char *query)
{
    sqlite3_stmt *select = nullptr;
    sqlite3_stmt *insert = nullptr;
    qb_buffer sql = {0};
    if (copy->source->code == SQLITE_OK) {
        const int code = sqlite3_prepare_v2(copy->source->handle, query, -1, &select, nullptr);
        db_fail(copy->source, code == SQLITE_ERROR ? SQLITE_CORRUPT
                                                   : code); /* A damaged schema lacks the table. */
    }
    const int column_count = sqlite3_column_count(select);
    qb_buffer_printf(&sql, "INSERT OR REPLACE INTO %s VALUES (?", table);
    for (int i = 1; i < column_count; i++)
        qb_buffer_add_text(&sql, ", ?");
    qb_buffer_add_char(&sql, ')');
    if (select && sqlite3_prepare_v2(copy->target.handle, qb_buffer_get_text(&sql), -1, &insert,
                                     nullptr) != SQLITE_OK)
        db_fail(copy->source, sql.failed ? SQLITE_NOMEM : SQLITE_CORRUPT);
    while (copy->target.code == SQLITE_OK && db_step(copy->source, select)) {
        for (int i = 0; i < column_count; i++)
            db_fail(&copy->target,
                    sqlite3_bind_value(insert, i + 1, sqlite3_column_value(select, i)));
        db_step(&copy->target, insert);
        if (copy->counts && ((copy->target.code & 0xff) == SQLITE_CONSTRAINT ||
                             copy->target.code == SQLITE_MISMATCH))
            copy->target.code = SQLITE_OK;
    }
    sqlite3_finalize(select);
    sqlite3_finalize(insert);
    qb_buffer_free(&sql);
}

/* A salvage reads a table up to its first corrupt page, and then backwards up to its last. */
static void copy_table(store_copy *copy, const char *table, const char *descending_key)
{
    char query[200];
    snprintf(query, sizeof query, "SELECT * FROM %s", table);
    copy_rows(copy, table, query);
    if (skip_corruption(copy)) {
        snprintf(query, sizeof query, "SELECT * FROM %s ORDER BY %s", table, descending_key);
        copy_rows(copy, table, query);
        skip_corruption(copy);
    }
}

/* Copies every table of the schema but the packs, and the tables that are derived from them. */
static void copy_tables(store_copy *copy)
{
    store_db *target = &copy->target;
    sqlite3_stmt *tables = db_query(
        target,
        "SELECT name, coalesce((SELECT group_concat(name || ' DESC') FROM"
        " (SELECT name FROM pragma_table_info(schema.name) WHERE pk ORDER BY pk)), 'rowid DESC')"
        " FROM sqlite_schema AS schema WHERE type = 'table' AND name NOT IN"
        " ('pack', 'shared_data', 'pack_group', 'group_blocker', 'group_range') ORDER BY rowid",
        nullptr, 0);
    while (db_step(target, tables)) {
        if (strcmp(db_column_text(tables, 0), "sqlite_sequence") == 0)
            db_run(target, "DELETE FROM sqlite_sequence");
        copy_table(copy, db_column_text(tables, 0), db_column_text(tables, 1));
    }
    sqlite3_reset(tables);
}

static void rebuild_group_blockers(store_db *db)
{
    db_run(db, "UPDATE queue SET has_groups = 1 WHERE NOT has_groups AND id IN (SELECT queue FROM "
               "entry WHERE pack IN (SELECT pack FROM pack_group))");
    db_run(db, "DELETE FROM pack_group WHERE pack NOT IN (SELECT id FROM pack)");
    sqlite3_stmt *statement = db_query(db, "SELECT * FROM entry WHERE holder < 0", nullptr, 0);
    while (db_step(db, statement)) {
        const store_entry entry = entry_from_row(statement);
        group_index_add_blockers(db, &entry);
    }
}

/* Each pack gets its own copy of shared data. A damaged pack is copied as it is, if a salvage or
 * the quarantine needs that. */
static void copy_pack(store_copy *copy, int64_t id)
{
    store_db *target = &copy->target;
    const stored_pack pack = pack_open(copy->source, id);
    if (pack.is_intact) {
        const stored_pack compacted =
            pack_omit_messages(target, &pack, pack_get_spent_mask(target, id), &copy->compacted);
        pack_groups groups;
        pack_insert(target, &compacted);
        if (compacted.queue > QB_DEAD_LETTER && group_index_compute(&compacted, &groups))
            group_index_add_pack(target, id, &groups);
    } else if (!copy->counts && !DB_RUN(target, "SELECT 1 FROM quarantine WHERE pack = ?1", id)) {
        db_fail(copy->source, SQLITE_CORRUPT);
    } else if (pack.data.size > 0) {
        db_fetch_int(target,
                     db_bind_blob(target,
                                  DB_QUERY(target, "INSERT INTO pack VALUES (?1, ?4, ?2, ?3, -1)",
                                           id, pack.omitted_mask, pack.queue),
                                  4, pack.data),
                     0);
    }
    pack_close(&pack);
    skip_corruption(copy);
}

/* Returns the lowest id above @p id, or 0 if there is none, or -1 if a salvage cannot read it. */
static int64_t find_next_pack(store_copy *copy, int64_t id)
{
    const int64_t next_id =
        DB_RUN(copy->source, "SELECT id FROM pack WHERE id > ?1 ORDER BY id LIMIT 1", id);
    if (next_id != 0 && next_id <= id)
        db_fail(copy->source, SQLITE_CORRUPT);
    return skip_corruption(copy) ? -1 : copy->source->code == SQLITE_OK ? next_id : 0;
}

/* Returns the id after the corrupt pages that follow @p id, or 0. */
static int64_t skip_corrupt_packs(store_copy *copy, int64_t id)
{
    int64_t distance = 1;
    for (; find_next_pack(copy, id + distance) < 0; distance *= 2)
        if (distance > (INT64_MAX - id) / 2)
            return 0;
    for (int64_t step = distance / 2; step > 0; step /= 2)
        if (find_next_pack(copy, id + distance - step) >= 0)
            distance -= step;
    return find_next_pack(copy, id + distance);
}

static void copy_packs(store_copy *copy)
{
    store_db *target = &copy->target;
    for (int64_t id = 0; target->code == SQLITE_OK;) {
        const int64_t next_id = find_next_pack(copy, id);
        if ((id = next_id < 0 && id < INT64_MAX ? skip_corrupt_packs(copy, id) : next_id) <= 0)
            break;
        copy_pack(copy, id);
    }
    /* The search above can miss a pack between two corrupt pages. */
    sqlite3_stmt *missing =
        db_query(target, "SELECT DISTINCT pack FROM entry WHERE pack NOT IN (SELECT id FROM pack)",
                 nullptr, 0);
    while (copy->source->code == SQLITE_OK && db_step(target, missing))
        copy_pack(copy, sqlite3_column_int64(missing, 0));
    sqlite3_reset(missing);
}

static qbr_status copy_database(store_db *source, void *context, qbr_error *error)
{
    store_copy *copy = context;
    store_db *target = &copy->target;
    target->is_upgrading = source->is_upgrading;
    format_connect(target, copy->directory, PARTIAL_COPY_FILE);
    format_begin_create(target, "OFF");
    copy_tables(copy);
    copy_packs(copy);
    db_run(target, "UPDATE spent SET bytes = 0, is_sparse = 0");
    if (source->code != SQLITE_OK)
        return db_get_status(source, error);
    if (copy->counts && store_repair(target, copy->counts, error) != QBR_OK)
        return error->status;
    rebuild_group_blockers(target);
    format_commit(target);
    if (!copy->counts && target->code == SQLITE_OK && store_check_copy(target, error) != QBR_OK)
        return error->cause == QBR_CAUSE_CORRUPT
                   ? db_fail_damaged(source, "see \"qbridge node check\"", error)
                   : error->status;
    db_run_script(target, "PRAGMA journal_mode = WAL");
    return db_get_status(target, error);
}

static bool is_directory_empty(int directory)
{
    struct dirent **names = nullptr;
    const int count = scandirat(directory, ".", &names, nullptr, nullptr);
    for (int i = 0; i < count; i++)
        free(names[i]);
    free(names);
    return count == 2;
}

/* @p store is nullptr for a salvage. The copy is renamed to STORE_FILE only
 * once complete and durable. */
static qbr_status write_copy(store_copy *copy, qb_store *store, qbr_error *error)
{
    store_lock_file lock_file = {.file = -1};
    int directory = -1;
    qbr_status status = directory_open(&directory, copy->directory, true, error);
    if (status == QBR_OK && !is_directory_empty(directory))
        status = qb_fail_as(error, QBR_FAILED, QBR_CAUSE_EXISTS, "the directory is not empty");
    if (status == QBR_OK)
        status = lock_file_open(&lock_file, -1, copy->directory, error);
    const int file = status == QBR_OK ? openat(directory, PARTIAL_COPY_FILE,
                                               O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600)
                                      : -1;
    copy->target.lock_file = &lock_file;
    if (file >= 0)
        status = copy->counts ? copy_database(copy->source, copy, error)
                              : store_read(store, copy_database, copy, error);
    if (copy->target.handle)
        sqlite3_db_config(copy->target.handle, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 0, nullptr);
    db_close(&copy->target);
    if (status == QBR_OK && (file < 0 || fsync(file) != 0 ||
                             renameat(directory, PARTIAL_COPY_FILE, directory, STORE_FILE) != 0 ||
                             fsync(directory) != 0))
        status = qb_fail(error, QBR_FAILED, "%s", strerror(errno));
    if (status != QBR_OK && file >= 0)
        unlinkat(directory, PARTIAL_COPY_FILE, 0);
    if (status != QBR_OK)
        qb_error_add_prefix(error, "cannot %s to \"%s\"", copy->counts ? "salvage" : "back up",
                            copy->directory);
    pack_writer_free(&copy->compacted);
    lock_file_close(&lock_file);
    close(file);
    close(directory);
    return status;
}

qbr_status qb_store_back_up(qb_store *store, const char *directory, qbr_error *error)
{
    store_copy copy = {.source = &store->db, .directory = directory};
    return write_copy(&copy, store, error);
}

/* Whether the store in @p path may lack synced writes that the node's other files have counted. */
static bool has_lost_writes(store_db *source, const char *path)
{
    const int directory = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (directory < 0)
        return true;
    const int lock_file = openat(directory, LOCK_FILE_NAME, O_RDONLY | O_CLOEXEC);
    int64_t locked_clock = 0;
    if (lock_file >= 0) {
        (void)!pread(lock_file, &locked_clock, sizeof locked_clock,
                     offsetof(lock_file_page, clock));
        close(lock_file);
    }
    const int64_t named_clock = directory_exchange_clock(directory, 0);
    const int64_t clock = db_run(source, "SELECT clock FROM node");
    close(directory);
    return clock > 0 && (clock < locked_clock || clock < named_clock);
}

qbr_status qb_store_salvage(const char *source_directory, const char *directory,
                            qb_salvage_counts *counts, qbr_error *error)
{
    store_lock_file lock_file = {.directory = -1};
    store_db source = {.lock_file = &lock_file};
    store_copy copy = {.source = &source, .directory = directory, .counts = counts};
    int64_t format = 0;
    snprintf(lock_file.directory_path, sizeof lock_file.directory_path, "%s", source_directory);
    format_connect(&source, source_directory, STORE_FILE);
    /* With this setting, SQLite reads a truncated file, and skips what it cannot parse of the
     * schema. */
    db_run_script(&source, "PRAGMA writable_schema = ON; PRAGMA query_only = ON; BEGIN");
    qbr_status status = format_read_version(&source, &format, error);
    if (status == QBR_OK && format != STORE_FORMAT)
        status = qb_fail(error, QBR_FAILED,
                         "the store at \"%s\" has format %lld, and a salvage needs format %d",
                         source_directory, (long long)format, STORE_FORMAT);
    if (status == QBR_OK && !db_query(&source, "SELECT * FROM pack", nullptr, 0))
        status = db_fail_damaged(&source, "its schema has no table of packs", error);
    if (status == QBR_OK) {
        const bool is_incomplete = has_lost_writes(&source, source_directory);
        source.code = SQLITE_OK;
        source.is_upgrading = db_run(&source, "SELECT next_upgraded_pack NOTNULL FROM node");
        source.code = SQLITE_OK;
        status = write_copy(&copy, nullptr, error);
        counts->has_lost_writes = is_incomplete;
    }
    if (status != QBR_OK && error->cause == QBR_CAUSE_CORRUPT)
        qb_error_set_hint(error, "the file's header or schema is destroyed; restore a backup");
    db_close(&source);
    return status;
}
