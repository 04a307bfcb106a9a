#include "store/queue/outgoing_run.h"

#include "store/queue/arrival.h"
#include "store/queue/dead_letter.h"
#include "store/queue/group_index.h"
#include "store/queue/run_part.h"
#include "store/queue/timers.h"

#define FROM_PARTS " FROM run_part WHERE run = ?1 AND queue = ?2 AND holder = 0"

/* Iterates over the packs of a run that have ready messages. The caller may change their entries.
 */
typedef struct run_cursor {
    const outgoing_run *run;
    int64_t pack;
    int64_t last_pack; /* Of the current part. */
    store_entry entries[PACK_MAX_MESSAGES];
    size_t entry_count;
} run_cursor;

static bool move_to_next_part(store_db *db, run_cursor *cursor)
{
    sqlite3_stmt *statement = DB_QUERY(
        db, "SELECT first_pack, last_pack" FROM_PARTS " AND last_pack > ?3 ORDER BY first_pack",
        cursor->run->id, cursor->run->queue->id, cursor->pack);
    if (!db_step(db, statement))
        return false;
    if (cursor->pack < sqlite3_column_int64(statement, 0))
        cursor->pack = sqlite3_column_int64(statement, 0) - 1;
    cursor->last_pack = sqlite3_column_int64(statement, 1);
    sqlite3_reset(statement);
    return true;
}

static bool move_to_next_pack(store_db *db, run_cursor *cursor)
{
    for (cursor->entry_count = 0; cursor->entry_count == 0;) {
        if (db->code != SQLITE_OK ||
            (cursor->pack >= cursor->last_pack && !move_to_next_part(db, cursor)))
            return false;
        sqlite3_stmt *statement = DB_QUERY(db,
                                           "SELECT * FROM entry WHERE holder = 0 AND queue = ?1 AND"
                                           " rank IN (0, 1, 2, 3, 4, 5, 6, 7) AND pack = ?2",
                                           cursor->run->queue->id, ++cursor->pack);
        while (cursor->entry_count < PACK_MAX_MESSAGES &&
               entry_fetch(db, statement, &cursor->entries[cursor->entry_count]))
            cursor->entry_count++;
        sqlite3_reset(statement);
    }
    return true;
}

static int64_t count_unexpired_messages(const store_db *db, const store_entry *entry)
{
    return entry->expires == 0 || entry->expires > db->now ? entry_count_messages(entry) : 0;
}

static qbr_status read_first_run(store_db *db, void *context, qbr_error *error)
{
    outgoing_run *run = context;
    run->id = DB_RUN(db, "SELECT run FROM run_part WHERE queue = ?1 AND first_pack = ?2",
                     run->queue->id, run_parts_find_first_pack(db, run->queue->id));
    sqlite3_stmt *statement =
        DB_QUERY(db, "SELECT sum(message_count), sum(bytes), sum(read_pack)" FROM_PARTS, run->id,
                 run->queue->id);
    while (db_step(db, statement)) {
        run->message_count = sqlite3_column_int64(statement, 0);
        run->bytes = sqlite3_column_int64(statement, 1);
        run->read_pack = sqlite3_column_int64(statement, 2);
    }
    return db_get_status(db, error);
}

qbr_status outgoing_run_find(outgoing_run *out, qb_store *store, const qb_queue *queue,
                             qbr_error *error)
{
    *out = (outgoing_run){.store = store, .queue = queue};
    return store_read(store, read_first_run, out, error);
}

/* Whether an earlier message in the group of one of the messages of @p entry is delayed. */
static bool is_entry_blocked(store_db *db, const store_entry *entry)
{
    pack_groups groups;
    if (!group_index_read(db, entry->pack, &groups))
        return false;
    for (int bit = 0; bit < PACK_MAX_MESSAGES; bit++)
        if (entry->mask >> bit & 1 && groups.ids[bit].current != 0 &&
            DB_RUN(db, "SELECT 1 FROM group_blocker WHERE queue = ?1 AND id = ?2 AND position < ?3",
                   entry->queue, groups.ids[bit].current, group_get_position(entry->pack, bit)))
            return true;
    return false;
}

static bool has_unready_entry(store_db *db, const outgoing_run *run)
{
    return DB_RUN(db,
                  "SELECT 1 FROM (SELECT pack FROM entry WHERE holder < 0 AND queue = ?2"
                  " UNION ALL SELECT pack FROM entry WHERE holder > 0 AND queue = ?2)"
                  " WHERE EXISTS (SELECT 1" FROM_PARTS
                  " AND pack BETWEEN first_pack AND last_pack)",
                  run->id, run->queue->id);
}

static qbr_status fail_unready(qbr_error *error)
{
    return qb_fail(error, QBR_TRANSIENT,
                   "some messages of an atomic run are delayed, or held by a transaction");
}

static qbr_status check_entries(store_db *db, void *context, qbr_error *error)
{
    const outgoing_run *run = context;
    const bool has_blockers =
        DB_RUN(db, "SELECT 1 FROM group_blocker WHERE queue = ?1", run->queue->id);
    bool is_blocked = false;
    int64_t ready_count = 0;
    for (run_cursor cursor = {.run = run}; move_to_next_pack(db, &cursor);) {
        for (size_t i = 0; i < cursor.entry_count; i++) {
            ready_count += count_unexpired_messages(db, &cursor.entries[i]);
            is_blocked = is_blocked || (has_blockers && is_entry_blocked(db, &cursor.entries[i]));
        }
    }
    const bool is_complete = ready_count == run->message_count;
    if (is_complete && is_blocked)
        return qb_fail(error, QBR_TRANSIENT,
                       "an atomic run follows a delayed message of one of its groups");
    if (!is_complete && has_unready_entry(db, run))
        return fail_unready(error);
    if (is_complete || db->code != SQLITE_OK)
        return db_get_status(db, error);
    return qb_fail(error, QBR_ITEM,
                   "%lld of its %lld messages expired, were damaged, or were removed from the "
                   "outgoing queue",
                   (long long)(run->message_count - ready_count), (long long)run->message_count);
}

/* This function and outgoing_run_read() use a write, which quarantines the damage that it finds. */
qbr_status outgoing_run_check_ready(const outgoing_run *run, qbr_error *error)
{
    outgoing_run copy = *run;
    timers_run_all_due(run->store);
    return store_write(run->store, STORE_LAZY, check_entries, &copy, error);
}

typedef struct run_read {
    run_cursor cursor;
    qb_limits limits;
    qb_batch *batch;
    const char *dead_letter_reason; /* nullptr leaves the messages in their queue. */
} run_read;

static void read_entry(store_db *db, const store_entry *entry, qb_batch *batch)
{
    entry_reader reader;
    entry_open_reader(db, entry, &reader);
    while (entry_read_next(db, &reader))
        (void)qb_batch_add(batch, &reader.cursor.message);
    entry_close_reader(&reader);
}

static qbr_status add_dead_letters(store_db *db, const run_read *read, qbr_error *error)
{
    const qb_queue *queue = read->cursor.run->queue;
    pack_writer dead_letters = {0};
    qb_buffer scratch = {0};
    for (size_t i = 0; i < qb_batch_get_count(read->batch); i++)
        store_queue_dead_letter(&dead_letters, queue->kind, queue->name,
                                &qb_batch_get_item(read->batch, i)->message,
                                read->dead_letter_reason, &scratch);
    const qbr_status status = entries_add(db, &dead_letters, ENTRY_READY, error);
    pack_writer_free(&dead_letters);
    qb_buffer_free(&scratch);
    return status;
}

static qbr_status read_packs(store_db *db, void *context, qbr_error *error)
{
    run_read *read = context;
    run_cursor *cursor = &read->cursor;
    const size_t max_bytes = qb_min(read->limits.bytes, db->write_limit_bytes);
    while (qb_batch_get_count(read->batch) < read->limits.items && read->batch->bytes < max_bytes &&
           move_to_next_pack(db, cursor)) {
        for (size_t i = 0; i < cursor->entry_count; i++) {
            read_entry(db, &cursor->entries[i], read->batch);
            if (read->dead_letter_reason)
                entry_remove(db, &cursor->entries[i], &(qb_exit){.outcome = QB_EXIT_REJECTED});
        }
    }
    if (qb_batch_has_failed(read->batch))
        return qb_fail_memory(error);
    DB_RUN(db,
           "UPDATE run_part SET read_pack = ?3 WHERE run = ?1 AND queue = ?2 AND last_pack = ?4",
           cursor->run->id, cursor->run->queue->id, cursor->pack, cursor->last_pack);
    return read->dead_letter_reason ? add_dead_letters(db, read, error) : db_get_status(db, error);
}

qbr_status outgoing_run_dead_letter(const outgoing_run *run, const char *reason, qb_limits limits,
                                    int64_t *position, qb_batch *batch, qbr_error *error)
{
    run_read read = {{.run = run, .pack = *position}, limits, batch, reason};
    qb_batch_clear(batch);
    const qbr_status status =
        store_write(run->store, reason ? STORE_SYNCED : STORE_LAZY, read_packs, &read, error);
    *position = read.cursor.pack;
    return status;
}

qbr_status outgoing_run_read(const outgoing_run *run, qb_limits limits, int64_t *position,
                             qb_batch *batch, qbr_error *error)
{
    return outgoing_run_dead_letter(run, nullptr, limits, position, batch, error);
}

qbr_status outgoing_run_claim(store_db *db, const outgoing_run *run, int64_t owner_id,
                              qbr_error *error)
{
    int64_t claimed_count = 0;
    for (run_cursor cursor = {.run = run}; move_to_next_pack(db, &cursor);) {
        for (size_t i = 0; i < cursor.entry_count; i++) {
            store_entry claimed_entry = cursor.entries[i];
            claimed_entry.owner_id = owner_id;
            claimed_entry.due = 0;
            entry_split(db, &cursor.entries[i], &claimed_entry);
            claimed_count += count_unexpired_messages(db, &claimed_entry);
        }
    }
    if (claimed_count == run->message_count || db->code != SQLITE_OK)
        return db_get_status(db, error);
    return qb_fail(error, QBR_TRANSIENT,
                   "only %lld of the %lld messages of an atomic run are still ready",
                   (long long)claimed_count, (long long)run->message_count);
}

static qbr_status delete_parts(store_db *db, void *context, qbr_error *error)
{
    const outgoing_run *run = context;
    DB_RUN(db, "DELETE" FROM_PARTS, run->id, run->queue->id);
    return db_get_status(db, error);
}

qbr_status outgoing_run_delete(const outgoing_run *run, qbr_error *error)
{
    outgoing_run copy = *run;
    return store_write(run->store, STORE_LAZY, delete_parts, &copy, error);
}

static qbr_status delete_empty_parts(store_db *db, void *run, qbr_error *error)
{
    if (move_to_next_pack(db, &(run_cursor){.run = run}) || has_unready_entry(db, run))
        return fail_unready(error);
    return delete_parts(db, run, error);
}

qbr_status outgoing_run_delete_empty(const outgoing_run *run, qbr_error *error)
{
    outgoing_run copy = *run;
    return store_write(run->store, STORE_LAZY, delete_empty_parts, &copy, error);
}
