#include "local/replay.h"

#include <stdlib.h>

#include "base/set.h"
#include "format/checksum.h"
#include "store/engine/transaction.h"
#include "store/queue/entry.h"

enum {
    MAX_SKIPPED_PACKS = 256 /* For each claim, so that this process's other threads go on. */
};

typedef struct replay_position {
    int64_t pack;
    int bit;               /* The first that has not been read. */
    int64_t message_count; /* In the earlier packs. */
} replay_position;

typedef struct replay_source {
    qb_source base;
    qb_store *store;
    qb_queue queue;
    qb_selector *selector;
    int64_t since, until;
    int64_t last_pack;
    int64_t expected_count; /* The messages in the time range when the replay began. */
    replay_position position, committed_position;
    qb_set replayed, uncommitted; /* Hashes of the ids and bodies. */

    /* Of the current claim. */
    qb_limits limits;
    qb_batch *batch;
} replay_source;

/* Returns false if the batch is full. */
static bool add_message(replay_source *source, qb_message message)
{
    qb_batch *batch = source->batch;
    const uint64_t hash = qb_compute_checksum(message.body, qb_message_hash_id(&message));
    if (!qb_selector_matches(source->selector, &message) ||
        qb_set_contains(&source->replayed, hash) || qb_set_contains(&source->uncommitted, hash))
        return true;
    if (qb_batch_get_count(batch) > 0 &&
        (qb_batch_get_count(batch) >= source->limits.items ||
         batch->bytes + qb_message_get_size(&message) > source->limits.bytes))
        return false;
    batch->items.failed |= !qb_set_add(&source->uncommitted, hash);
    qb_batch_add(batch, &message);
    return true;
}

/* Combines the records of the next pack that are within the time range. */
static qbr_status read_next_records(store_db *db, const replay_source *source, store_entry *out,
                                    qbr_error *error)
{
    sqlite3_stmt *statement = DB_QUERY(
        db,
        SELECT_HISTORY_ENTRIES " FROM history WHERE queue = ?1 AND pack BETWEEN ?2 AND ?3"
                               " AND +left_at >= ?4 AND +left_at < ?5 ORDER BY pack",
        source->queue.id, source->position.pack, source->last_pack, source->since, source->until);
    bool is_intact = true;
    *out = (store_entry){0};
    while (db_step(db, statement)) {
        store_entry record = entry_from_row(statement);
        is_intact &= record.checksum == 1;
        if (out->mask != 0 && record.pack != out->pack)
            break;
        record.mask |= out->mask;
        *out = record;
    }
    sqlite3_reset(statement);
    return is_intact
               ? QBR_OK
               : db_fail_damaged(db, "a record of a history does not match its checksum", error);
}

static qbr_status fail_incomplete(const replay_source *source, qbr_error *error)
{
    (void)qb_fail(error, QBR_FAILED,
                  "the replay is incomplete: up to %lld messages left the history of queue \"%s\" "
                  "before they were read",
                  (long long)(source->expected_count - source->position.message_count),
                  source->queue.name);
    qb_error_set_hint(error, "they expired, or were discarded for lack of disk space; raise "
                             "--retain before a replay of the oldest history");
    return QBR_FAILED;
}

static qbr_status read_messages(store_db *db, void *context, qbr_error *error)
{
    replay_source *source = context;
    replay_position *position = &source->position;
    bool can_add = true;
    bool is_incomplete = false;
    for (size_t pack_count = 0;
         can_add && pack_count < MAX_SKIPPED_PACKS + qb_batch_get_count(source->batch);
         pack_count++) {
        store_entry entry;
        entry_reader reader;
        if (read_next_records(db, source, &entry, error) != QBR_OK)
            return error->status;
        if ((is_incomplete = entry.mask == 0 && position->message_count < source->expected_count))
            break;
        if (entry.mask == 0) {
            source->batch->source_state = QB_DRAINED;
            break;
        }
        const int64_t message_count = entry_count_messages(&entry);
        if (entry.pack != position->pack)
            *position = (replay_position){entry.pack, 0, position->message_count};
        entry.mask &= (int64_t)(UINT64_MAX << position->bit);
        entry_open_reader(db, &entry, &reader);
        while (can_add && entry_read_next(db, &reader))
            can_add = add_message(source, reader.cursor.message);
        entry_close_reader(&reader);
        *position =
            can_add ? (replay_position){entry.pack + 1, 0, position->message_count + message_count}
                    : (replay_position){entry.pack, reader.cursor.bit, position->message_count};
    }
    if (qb_batch_has_failed(source->batch))
        return qb_fail_memory(error);
    return is_incomplete && qb_batch_get_count(source->batch) == 0 ? fail_incomplete(source, error)
                                                                   : QBR_OK;
}

static qbr_status claim_batch(qb_session *session, [[maybe_unused]] xa_tx *tx, qb_limits limits,
                              qb_batch *batch, qbr_error *error)
{
    replay_source *source = (replay_source *)session->endpoint;
    source->limits = limits;
    source->batch = batch;
    return store_read(source->store, read_messages, source, error);
}

/* A rejected message stays in the history. */
static qbr_status dispose_rejected(qb_session *, xa_tx *, qb_batch *, qbr_error *)
{
    return QBR_OK;
}

static void on_committed(qb_session *session, [[maybe_unused]] const qb_batch *batch)
{
    replay_source *source = (replay_source *)session->endpoint;
    source->committed_position = source->position;
    qb_set_merge_and_free(&source->replayed, &source->uncommitted);
}

static void rewind_source(qb_source *self)
{
    replay_source *source = (replay_source *)self;
    source->position = source->committed_position;
    qb_set_free(&source->uncommitted);
}

static int64_t count_items([[maybe_unused]] qb_source *self)
{
    return -1;
}

static void close_source(qb_endpoint *self)
{
    replay_source *source = (replay_source *)self;
    qb_selector_free(source->selector);
    qb_set_free(&source->replayed);
    qb_set_free(&source->uncommitted);
    free(source);
}

/* The packs that the replay itself adds come after `last_pack`. */
static qbr_status read_bounds(store_db *db, void *context, qbr_error *error)
{
    replay_source *source = context;
    sqlite3_stmt *statement = DB_QUERY(
        db,
        "SELECT min(pack), max(pack), sum(bit_count(mask)) FROM history INDEXED BY history_by_time"
        " WHERE queue = ?1 AND left_at >= ?2 AND left_at < ?3",
        source->queue.id, source->since, source->until);
    while (db_step(db, statement)) {
        source->position.pack = sqlite3_column_int64(statement, 0);
        source->last_pack = sqlite3_column_int64(statement, 1);
        source->expected_count = sqlite3_column_int64(statement, 2);
    }
    source->committed_position = source->position;
    return db_get_status(db, error);
}

qbr_status local_replay_open(qb_source **out, qb_store *store, const qb_queue *queue,
                             const qb_conditions *conditions, int64_t since, int64_t until,
                             qbr_error *error)
{
    static const qb_endpoint_ops endpoint_ops = {.close = close_source};
    static const qb_source_ops ops = {.claim = claim_batch,
                                      .dispose_rejected = dispose_rejected,
                                      .on_committed = on_committed,
                                      .rewind = rewind_source,
                                      .count_items = count_items};
    replay_source *source = malloc(sizeof *source);
    if (!source)
        return qb_fail_memory(error);
    *source = (replay_source){.base = {.endpoint = {.ops = &endpoint_ops, .max_sessions = 1},
                                       .ops = &ops,
                                       .order = QB_IN_ORDER,
                                       .retains_rejected = true},
                              .store = store,
                              .queue = *queue,
                              .since = since,
                              .until = until};
    if (qb_selector_open(&source->selector, conditions, error) != QBR_OK ||
        store_read(store, read_bounds, source, error) != QBR_OK) {
        close_source(&source->base.endpoint);
        return error->status;
    }
    *out = &source->base;
    return QBR_OK;
}
