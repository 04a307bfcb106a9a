#include "store/queue/timers.h"

#include <assert.h>

#include "store/engine/store.h"
#include "store/queue/arrival.h"
#include "store/queue/dead_letter.h"
#include "store/queue/entry.h"

enum {
    MAX_ENTRIES = 1024,
    MAX_DEAD_LETTER_BYTES = 4 << 20
};

int64_t timers_get_next(store_db *db)
{
    const int64_t due = -db_run(db, "SELECT max(holder) FROM entry WHERE holder < 0");
    const int64_t expiry = db_run(db, "SELECT min(expires) FROM entry INDEXED BY entry_by_expiry"
                                      " WHERE expires > 0 AND holder <= 0");
    return due == 0 || (expiry != 0 && expiry < due) ? expiry : due;
}

static bool release_due_entry(store_db *db)
{
    sqlite3_stmt *statement = DB_QUERY(
        db, "SELECT * FROM entry WHERE holder BETWEEN -?1 AND -1 ORDER BY holder DESC LIMIT 1",
        db->now);
    store_entry delayed;
    if (!entry_fetch(db, statement, &delayed))
        return false;
    store_entry ready = delayed;
    sqlite3_reset(statement);
    ready.owner_id = ENTRY_READY;
    entry_split(db, &delayed, &ready);
    entries_notify(db, ready.queue);
    return true;
}

/* If @p message came from a peer, adds its dead letter to the returns queue that the peer fetches
 * from. Returns false if there is no such queue. */
static bool dead_letter_to_returns(store_db *db, const qb_message *message,
                                   pack_writer *dead_letters, qb_buffer *scratch)
{
    qb_span origin = qb_headers_find(message->headers, qb_span_from_text(QB_RETURN_PATH));
    const qb_span name = qb_span_split(&origin, ' ');
    if (!origin.data || !qb_span_starts_with(name, QB_RETURNS))
        return false;
    sqlite3_stmt *statement =
        db_query(db, "SELECT id FROM queue WHERE name = CAST(?1 AS TEXT)", nullptr, 0);
    const int64_t returns_queue_id = db_fetch_int(db, db_bind_blob(db, statement, 1, name), 0);
    if (returns_queue_id == 0)
        return false;
    qb_message dead_letter = *message;
    qb_message_dead_letter(&dead_letter, origin.data,
                           "its time to live ran out after it had arrived", scratch);
    pack_writer_add(dead_letters, returns_queue_id, &dead_letter);
    dead_letters->data.failed |= scratch->failed;
    return true;
}

static const char *get_expiry_reason(const qb_message *message)
{
    return qb_headers_find(message->headers, qb_span_from_text(QB_EXPIRY_AFTER_DELIVERY)).data
               ? "it did not reach its queue in time"
               : QB_EXPIRED;
}

static bool expire_entry(store_db *db, pack_writer *dead_letters, qb_buffer *scratch)
{
    sqlite3_stmt *statement =
        DB_QUERY(db,
                 "SELECT entry.*, name, kind FROM entry INDEXED BY entry_by_expiry"
                 " CROSS JOIN queue ON queue.id = queue"
                 " WHERE expires > 0 AND holder <= 0 AND expires <= ?1 LIMIT 1",
                 db->now);
    store_entry entry;
    entry_reader reader;
    if (!entry_fetch(db, statement, &entry))
        return false;
    const qb_queue_kind kind = (qb_queue_kind)sqlite3_column_int(statement, ENTRY_COLUMNS + 1);
    const qb_message *message = &reader.cursor.message;
    entry_open_reader(db, &entry, &reader);
    while (entry_read_next(db, &reader))
        if (!dead_letter_to_returns(db, message, dead_letters, scratch))
            store_queue_dead_letter(dead_letters, kind, db_column_text(statement, ENTRY_COLUMNS),
                                    message, get_expiry_reason(message), scratch);
    entry_close_reader(&reader);
    sqlite3_reset(statement);
    entry_remove(db, &entry, &(qb_exit){.outcome = QB_EXIT_EXPIRED});
    return true;
}

qbr_status timers_run(store_db *db, qbr_error *error)
{
    assert(db->is_writing);
    history_prune(db);
    const int64_t next = timers_get_next(db);
    if (next == 0 || next > db->now)
        return QBR_OK;
    const size_t max_bytes = qb_min(MAX_DEAD_LETTER_BYTES, db->write_limit_bytes);
    pack_writer dead_letters = {0};
    qb_buffer scratch = {0};
    for (int i = 0; i < MAX_ENTRIES && release_due_entry(db); i++) {
    }
    for (int i = 0; i < MAX_ENTRIES && dead_letters.data.size < max_bytes &&
                    expire_entry(db, &dead_letters, &scratch);
         i++) {
    }
    const qbr_status status = entries_add(db, &dead_letters, ENTRY_READY, error);
    pack_writer_free(&dead_letters);
    qb_buffer_free(&scratch);
    return status;
}

static qbr_status check_timers_due(store_db *db, void *is_due, qbr_error *error)
{
    const int64_t next = timers_get_next(db);
    *(bool *)is_due = (next != 0 && next <= db->now) || history_has_expired(db);
    return db_get_status(db, error);
}

static qbr_status run_due_timers(store_db *db, void *context, qbr_error *error)
{
    (void)context;
    return timers_run(db, error);
}

void timers_run_all_due(qb_store *store)
{
    qbr_error ignored;
    bool is_due = false;
    bool has_written = false;
    while (store_read(store, check_timers_due, &is_due, &ignored) == QBR_OK && is_due &&
           store_try_write(store, STORE_LAZY, run_due_timers, nullptr))
        has_written = true;
    if (has_written)
        qb_store_shrink(store);
}
