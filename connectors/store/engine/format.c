#include "store/engine/format.h"

#include "base/buffer.h"
#include "core/schemas.h"
#include "store/engine/directory.h"
#include "store/engine/row_checksum.h"

enum {
    APPLICATION_ID = 1363300967
};

/* SQLite calls this at each commit. Freeing all pages at once is fast, whereas freeing only some
 * searches the free list for each page, and a busy queue would soon reallocate them. So that is
 * done only if disk space is low. */
static unsigned get_pages_to_free(void *context, [[maybe_unused]] const char *schema,
                                  [[maybe_unused]] unsigned page_count, unsigned free_page_count,
                                  unsigned page_size)
{
    const store_db *db = context;
    if (db->should_shrink)
        return free_page_count;
    return db->is_space_low || db->is_freeing_space
               ? (unsigned)qb_min(free_page_count, db->write_limit_bytes / page_size)
               : 0;
}

void format_connect(store_db *db, const char *directory, const char *name)
{
    qb_buffer path = {0};
    /* A relative name that began with "file:" would be read as a URI. */
    if (directory)
        qb_buffer_printf(&path, "%s%s/%s", directory[0] == '/' ? "" : "./", directory, name);
    else
        qb_buffer_add_text(&path, ":memory:");
    db_fail(db, path.failed ? SQLITE_NOMEM
                            : sqlite3_open_v2(qb_buffer_get_text(&path), &db->handle,
                                              SQLITE_OPEN_READWRITE | SQLITE_OPEN_NOMUTEX |
                                                  SQLITE_OPEN_EXRESCODE,
                                              nullptr));
    qb_buffer_free(&path);
    if (db->code != SQLITE_OK)
        return;
    sqlite3_busy_timeout(db->handle, STORE_BUSY_TIMEOUT_MS);
    /* Without QPSG, a statement whose parameter could affect the use of a partial index is
     * recompiled at every execution. */
    sqlite3_db_config(db->handle, SQLITE_DBCONFIG_ENABLE_QPSG, 1, nullptr);
    /* A checkpoint needs the write lock. */
    sqlite3_db_config(db->handle, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1, nullptr);
    sqlite3_autovacuum_pages(db->handle, get_pages_to_free, db, nullptr);
    row_checksum_register(db);
    db_run_script(
        db, "PRAGMA secure_delete = OFF; PRAGMA temp_store = MEMORY; PRAGMA cell_size_check = ON");
}

qbr_status format_read_version(store_db *db, int64_t *format, qbr_error *error)
{
    const char *directory = db->lock_file->directory_path;
    *format = db_run(db, "PRAGMA user_version");
    const bool is_qbridge_store = db_run(db, "PRAGMA application_id") == APPLICATION_ID;
    const bool is_empty =
        !is_qbridge_store && db_run(db, "SELECT count(*) FROM sqlite_schema") == 0;
    if (db->code != SQLITE_OK)
        return db_get_status(db, error);
    if (is_empty)
        *format = 0;
    else if (!is_qbridge_store || *format < 1)
        return qb_fail(error, QBR_FAILED, "\"%s/" STORE_FILE "\" is not a qbridge store",
                       directory);
    else if (*format > STORE_FORMAT)
        return qb_fail(
            error, QBR_FAILED,
            "the node at \"%s\" has format %lld, and needs a newer qbridge: this version "
            "reads formats 1 to %d",
            directory, (long long)*format, STORE_FORMAT);
    return QBR_OK;
}

/* Adds what format 1 did not have. */
static void add_new_objects(store_db *db)
{
    static const char *const files[] = {
        "store/groups.sql",        "store/topics.sql",       "store/history.sql",
        "store/checkpoints.sql",   "store/sync_reports.sql", "store/sync_tables.sql",
        "store/sync_counters.sql", "store/atomic_runs.sql",  "store/integrity.sql"};
    for (size_t i = 0; i < QB_COUNT(files); i++)
        db_run_script(db, qb_schema_get(files[i]));
}

void format_begin_create(store_db *db, const char *journal_mode)
{
    char settings[160];
    snprintf(settings, sizeof settings,
             "PRAGMA page_size = %d; PRAGMA auto_vacuum = FULL; PRAGMA journal_mode = %s;"
             "PRAGMA synchronous = FULL; BEGIN IMMEDIATE",
             STORE_PAGE_SIZE, journal_mode);
    db_run_script(db, settings);
    db_run_script(db, qb_schema_get("store/tables.sql"));
    add_new_objects(db);
}

void format_add_dead_letter_queues(store_db *db)
{
    db_run_script(db,
                  "INSERT OR IGNORE INTO queue (id, name, kind, max_bytes, max_body)"
                  " VALUES (1, 'dead-xact', 0, 0, 536870912), (2, 'dead-letter', 1, 0, 536870912)");
}

void format_commit(store_db *db)
{
    db_run_script(db,
                  "UPDATE node SET schema_checksum = (SELECT value FROM schema_checksum); COMMIT");
}

void format_upgrade(store_db *db)
{
    db_run_script(db, "PRAGMA synchronous = FULL; BEGIN IMMEDIATE");
    db_run_script(db, qb_schema_get("store/upgrade_1.sql"));
    add_new_objects(db);
    format_commit(db);
}
