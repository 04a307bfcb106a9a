#include "store/engine/store.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "format/binary.h"
#include "format/id.h"
#include "store/engine/directory.h"
#include "store/engine/format.h"
#include "store/engine/transaction.h"
#include "store/engine/write_lock.h"

enum {
    MIN_SHRINK_PAGES = 256
};

static void generate_node_id(char id[XA_NODE_SIZE])
{
    qb_id_generator generator = {0};
    const qb_id random = qb_id_generate(&generator);
    qb_hex_format(id, random.bytes, QB_ID_SIZE);
}

static void initialise_store(qb_store *store)
{
    store_db *db = &store->db;
    char id[XA_NODE_SIZE];
    char fingerprint[FINGERPRINT_SIZE];
    generate_node_id(id);
    directory_get_fingerprint(store->directory, fingerprint);
    format_begin_create(db, "WAL");
    sqlite3_stmt *insert = DB_QUERY(db,
                                    "INSERT INTO node (only, clock, last_number, created_at, id, "
                                    "fingerprint) VALUES (1, 1, 0, ?, ?, ?)",
                                    qb_realtime_ms());
    db_fetch_int(db, db_bind_text(db, db_bind_text(db, insert, 2, id), 3, fingerprint), 0);
    format_add_dead_letter_queues(db);
    format_commit(db);
    if (db->code == SQLITE_OK)
        store->lock_file.page->clock = 1;
}

static void load_identity(qb_store *store)
{
    store_db *db = &store->db;
    char fingerprint[FINGERPRINT_SIZE];
    directory_get_fingerprint(store->directory, fingerprint);
    /* A concurrent write advances these after the store's clock, so they are read first. */
    const int64_t last_clock =
        (int64_t)qb_max((size_t)store->lock_file.page->clock,
                        (size_t)directory_exchange_clock(store->directory, 0));
    sqlite3_stmt *node = db_query(
        db, "SELECT id, fingerprint, clock, next_upgraded_pack NOTNULL FROM node", nullptr, 0);
    if (!db_step(db, node)) {
        db_fail(db, SQLITE_CORRUPT);
        return;
    }
    DB_COPY_TEXT(store->log.node, node, 0);
    db->is_upgrading = sqlite3_column_int(node, 3);
    store->has_lost_writes = sqlite3_column_int64(node, 2) < last_clock;
    if (store->has_lost_writes)
        store->adoption_reason = "the store is older than the one last used in this directory, as "
                                 "after a restore or damage to its write-ahead log";
    else if (strcmp(fingerprint, db_column_text(node, 1)) != 0)
        store->adoption_reason =
            "the node's files were copied, restored, or moved from another file system";
    sqlite3_reset(node);
}

static qbr_status fail_missing_store(const char *directory, qbr_error *error)
{
    (void)qb_fail(error, QBR_FAILED, "the store of the node at \"%s\" has been deleted or emptied",
                  directory);
    qb_error_set_hint(error, "restore " STORE_FILE
                             ", or remove the directory to create a new node; \"qbridge tx list "
                             "--db URL\" then lists the old node's prepared branches");
    return QBR_FAILED;
}

/* Runs under the write lock, so a node is created or upgraded once. */
static qbr_status prepare_format(qb_store *store, const char *directory, bool create,
                                 qbr_error *error)
{
    store_db *db = &store->db;
    const bool was_used = store->lock_file.page->clock > 0;
    const bool has_file = directory_has_file(store->directory, STORE_FILE);
    int64_t format = 0;
    if (!has_file && create && !was_used &&
        directory_add_store(store->directory, directory, error) != QBR_OK)
        return error->status;
    if (has_file || (create && !was_used)) {
        if (!db->handle)
            format_connect(db, directory, STORE_FILE);
        if (format_read_version(db, &format, error) != QBR_OK)
            return error->status;
    }
    if (format == 0 && (was_used || !create))
        return was_used ? fail_missing_store(directory, error)
                        : directory_fail_no_node(directory, error);
    if (format == 0) {
        initialise_store(store);
    } else if (format < STORE_FORMAT) {
        wal_guard_install(&store->guard, db->handle, store->lock_file.page);
        format_upgrade(db);
    }
    return db_get_status(db, error);
}

/* Takes the write lock only to create or upgrade the store. */
static qbr_status load_store(qb_store *store, const char *directory, bool create, qbr_error *error)
{
    store_db *db = &store->db;
    int64_t format = 0;
    if (store->lock_file.page->clock > 0 && directory_has_file(store->directory, STORE_FILE)) {
        format_connect(db, directory, STORE_FILE);
        if (format_read_version(db, &format, error) != QBR_OK)
            return error->status;
    }
    if (format != STORE_FORMAT) {
        if (write_lock_acquire(&store->lock_file, &store->db_mutex, error) != QBR_OK)
            return error->status;
        const qbr_status status = prepare_format(store, directory, create, error);
        write_lock_release(&store->lock_file, &store->db_mutex);
        if (status != QBR_OK)
            return status;
    }
    db_run_script(db, "PRAGMA cache_size = -6000; PRAGMA journal_size_limit = 33554432");
    load_identity(store);
    wal_guard_install(&store->guard, db->handle, store->lock_file.page);
    return db_get_status(db, error);
}

static qbr_status load_in_memory(qb_store *store, qbr_error *error)
{
    store->log.in_memory = true;
    format_connect(&store->db, nullptr, nullptr);
    initialise_store(store);
    load_identity(store);
    return db_get_status(&store->db, error);
}

qbr_status store_open_database(qb_store **out, const char *directory, bool create, qbr_error *error)
{
    qb_store *store = calloc(1, sizeof *store);
    if (!store)
        return qb_fail_memory(error);
    store->directory = store->lock_file.file = -1;
    store->synchronous = -1;
    store->db.lock_file = &store->lock_file;
    pthread_mutex_init(&store->db_mutex, nullptr);
    pthread_mutex_init(&store->writer_queue_mutex, nullptr);

    qbr_status status =
        directory ? directory_open(&store->directory, directory, create, error) : QBR_OK;
    if (status == QBR_OK) {
        space_prepare_open(store->directory);
        status = lock_file_open(&store->lock_file, store->directory,
                                directory ? directory : ":memory:", error);
    }
    if (status == QBR_OK)
        status =
            directory ? load_store(store, directory, create, error) : load_in_memory(store, error);
    if (status != QBR_OK) {
        qb_store_close(store);
        return status;
    }
    *out = store;
    return QBR_OK;
}

void qb_store_close(qb_store *store)
{
    qbr_error ignored;
    if (!store)
        return;
    if (store->db.handle) {
        /* The last connection to close checkpoints, which needs the lock like any write. A process
         * that keeps the lock has a connection, so this one is not the last. */
        const qb_lock_timeout previous =
            qb_set_lock_timeout((qb_lock_timeout){.is_optional = true});
        const bool locked =
            write_lock_acquire(&store->lock_file, &store->db_mutex, &ignored) == QBR_OK;
        qb_set_lock_timeout(previous);
        sqlite3_db_config(store->db.handle, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE,
                          !locked || store->poisoned, nullptr);
        db_close(&store->db);
        if (locked && store->recorded_clock != 0 &&
            store->recorded_clock != store->lock_file.page->clock)
            directory_exchange_clock(store->directory, store->lock_file.page->clock);
        if (locked)
            write_lock_release(&store->lock_file, &store->db_mutex);
    }
    lock_file_close(&store->lock_file);
    if (store->directory >= 0)
        close(store->directory);
    pthread_mutex_destroy(&store->db_mutex);
    pthread_mutex_destroy(&store->writer_queue_mutex);
    free(store);
}

static qbr_status read_store_info(store_db *db, void *context, qbr_error *error)
{
    qb_store_info *info = context;
    info->created_at = db_run(db, "SELECT created_at FROM node");
    info->file_bytes = db_run(db, "PRAGMA page_count") * STORE_PAGE_SIZE;
    info->quarantined_count = db_run(db, "SELECT sum(max(bit_count(mask), 1)) FROM quarantine");
    return db_get_status(db, error);
}

qbr_status qb_store_describe(qb_store *store, qb_store_info *out, qbr_error *error)
{
    *out = (qb_store_info){.format = STORE_FORMAT,
                           .adoption_reason = store->adoption_reason,
                           .space = space_measure(store->directory)};
    memcpy(out->id, store->log.node, sizeof out->id);
    return store_read(store, read_store_info, out, error);
}

typedef struct adoption_context {
    char id[XA_NODE_SIZE];
    char fingerprint[FINGERPRINT_SIZE];
} adoption_context;

static qbr_status write_adoption(store_db *db, void *context, qbr_error *error)
{
    const adoption_context *adoption = context;
    /* The directory maps the public ids to the original node, so a new node id clears them. */
    sqlite3_stmt *update = db_query(
        db, "UPDATE queue SET public_id = NULL WHERE ?1 <> (SELECT id FROM node)", nullptr, 0);
    db_fetch_int(db, db_bind_text(db, update, 1, adoption->id), 0);
    update = db_query(db, "UPDATE node SET id = ?1, fingerprint = ?2", nullptr, 0);
    db_fetch_int(
        db, db_bind_text(db, db_bind_text(db, update, 1, adoption->id), 2, adoption->fingerprint),
        0);
    db_run(db, "UPDATE run SET vouched = 0");
    return db_get_status(db, error);
}

qbr_status qb_store_adopt(qb_store *store, bool generates_new_id, qbr_error *error)
{
    adoption_context adoption;
    const char *adoption_reason = store->adoption_reason;
    if (!adoption_reason && !generates_new_id)
        return QBR_OK;
    memcpy(adoption.id, store->log.node, sizeof adoption.id);
    if (generates_new_id)
        generate_node_id(adoption.id);
    directory_get_fingerprint(store->directory, adoption.fingerprint);
    store->adoption_reason = nullptr;
    const qbr_status status = store_write(store, STORE_SYNCED, write_adoption, &adoption, error);
    if (status == QBR_OK)
        memcpy(store->log.node, adoption.id, sizeof adoption.id);
    else
        store->adoption_reason = adoption_reason;
    return status;
}

static qbr_status check_free_pages(store_db *db, void *context, qbr_error *error)
{
    const int64_t free_page_count = db_run(db, "PRAGMA freelist_count");
    const int64_t used_page_count = db_run(db, "PRAGMA page_count") - free_page_count;
    /* Shrinking moves up to as many pages as are in use, so its cost follows the space gained. The
     * log needs space for those pages. */
    *(bool *)context = free_page_count >= MIN_SHRINK_PAGES && free_page_count >= used_page_count &&
                       space_measure(db->lock_file->directory).available_bytes / 2 >
                           used_page_count * STORE_PAGE_SIZE;
    return db_get_status(db, error);
}

static qbr_status request_shrink(store_db *db, void *context, qbr_error *error)
{
    (void)context;
    db->should_shrink = true;
    return db_get_status(db, error);
}

void qb_store_shrink(qb_store *store)
{
    qbr_error ignored; /* On failure, the free pages stay in the file for later messages. */
    bool should_shrink = false;
    if (store_read(store, check_free_pages, &should_shrink, &ignored) == QBR_OK && should_shrink)
        store_try_write(store, STORE_SYNCED, request_shrink, nullptr);
}

void qb_store_set_log(qb_store *store, void (*warn)(void *context, const char *line), void *context)
{
    store->lock_file.warn = warn;
    store->lock_file.warn_context = context;
}

int64_t qb_store_count_damaged_messages(const qb_store *store)
{
    return store->damaged_message_count;
}

xa_log *qb_store_get_log(qb_store *store)
{
    return &store->log;
}
