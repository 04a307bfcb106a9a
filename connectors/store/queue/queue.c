#include "store/queue/queue.h"

#include <stdio.h>

#include "store/queue/timers.h"

#define QUEUE_COLUMNS                                                                              \
    "id, name, kind, max_bytes, max_body, depth, bytes, public_id, trouble, arrivals, "            \
    "checksum IS checksum(id, name, kind, max_bytes, max_body, is_topic, has_groups, retain_ms), " \
    "is_topic, retain_ms, history_since"

static qbr_status write_queue(store_db *db, void *context, qbr_error *error)
{
    const qb_queue *queue = context;
    sqlite3_stmt *insert =
        DB_QUERY(db,
                 "INSERT OR IGNORE INTO queue (kind, max_bytes, max_body, is_topic, retain_ms, "
                 "name) VALUES (?, ?, ?, ?, ?, ?)",
                 queue->kind, queue->max_bytes, queue->max_body, queue->is_topic, queue->retain_ms);
    db_fetch_int(db, db_bind_text(db, insert, 6, queue->name), 0);
    if (sqlite3_changes(db->handle) == 0)
        return qb_fail_as(error, QBR_FAILED, QBR_CAUSE_EXISTS, "queue \"%s\" already exists",
                          queue->name);
    return QBR_OK;
}

qbr_status qb_queue_create(qb_store *store, const qb_queue *queue, qbr_error *error)
{
    qb_queue copy = *queue;
    return store_write(store, STORE_SYNCED, write_queue, &copy, error);
}

/* Reads the first entry of each priority, and up to MAX_DELAYED_ENTRIES while they were delayed. */
static int64_t find_oldest_arrival(store_db *db, int64_t queue_id)
{
    enum {
        MAX_DELAYED_ENTRIES = 64
    };
    int64_t oldest = 0;
    for (int64_t rank = 0; rank <= QB_MAX_PRIORITY; rank++) {
        sqlite3_stmt *head =
            DB_QUERY(db,
                     "SELECT max(arrived, due), due > arrived FROM entry WHERE holder = 0"
                     " AND queue = ?1 AND rank = ?2 ORDER BY pack LIMIT ?3",
                     queue_id, rank, MAX_DELAYED_ENTRIES);
        for (bool delayed = true; delayed && db_step(db, head);
             delayed = sqlite3_column_int(head, 1))
            if (oldest == 0 || sqlite3_column_int64(head, 0) < oldest)
                oldest = sqlite3_column_int64(head, 0);
        sqlite3_reset(head);
    }
    return oldest;
}

static qb_queue queue_from_row(store_db *db, sqlite3_stmt *statement)
{
    qb_queue queue = {.id = sqlite3_column_int64(statement, 0),
                      .kind = (qb_queue_kind)sqlite3_column_int(statement, 2),
                      .max_bytes = sqlite3_column_int64(statement, 3),
                      .max_body = sqlite3_column_int64(statement, 4),
                      .depth = sqlite3_column_int64(statement, 5),
                      .bytes = sqlite3_column_int64(statement, 6),
                      .arrivals = sqlite3_column_int64(statement, 9),
                      .is_topic = sqlite3_column_int(statement, 11),
                      .retain_ms = sqlite3_column_int64(statement, 12)};
    if (queue.retain_ms > 0)
        queue.retained_since = (int64_t)qb_max(
            qb_max((size_t)sqlite3_column_int64(statement, 13), 1),
            queue.retain_ms < db->now ? (size_t)(db->now - queue.retain_ms + 1) : 0);
    if (queue.is_topic)
        queue.max_body = DB_RUN(db,
                                "SELECT coalesce(max(max_body), ?2) FROM subscription CROSS JOIN "
                                "queue ON id = queue WHERE topic = ?1",
                                queue.id, QB_DEFAULT_BODY_LIMIT);
    DB_COPY_TEXT(queue.name, statement, 1);
    DB_COPY_TEXT(queue.public_id, statement, 7);
    DB_COPY_TEXT(queue.last_error, statement, 8);
    queue.oldest_arrived_at = queue.depth > 0 ? find_oldest_arrival(db, queue.id) : 0;
    return queue;
}

typedef struct queue_lookup {
    const char *name;
    qb_queue *result;
} queue_lookup;

static qbr_status read_verified_row(store_db *db, sqlite3_stmt *statement, qb_queue *out,
                                    qbr_error *error)
{
    const bool is_intact = sqlite3_column_int(statement, 10);
    *out = queue_from_row(db, statement);
    sqlite3_reset(statement);
    return is_intact
               ? QBR_OK
               : db_fail_damaged(db, "the settings of a queue do not match their checksum", error);
}

qbr_status queue_read_by_name(store_db *db, const char *name, qb_queue *out, qbr_error *error)
{
    const bool by_id = qb_span_starts_with(qb_span_from_text(name), QB_PUBLIC);
    sqlite3_stmt *statement =
        db_query(db,
                 by_id ? "SELECT " QUEUE_COLUMNS " FROM queue WHERE public_id = ?1"
                       : "SELECT " QUEUE_COLUMNS " FROM queue WHERE name = ?1",
                 nullptr, 0);
    if (db_step(db, db_bind_text(db, statement, 1, name + (by_id ? strlen(QB_PUBLIC) : 0))))
        return read_verified_row(db, statement, out, error);
    (void)qb_fail_as(error, QBR_FAILED, QBR_CAUSE_NOT_FOUND, "queue \"%s\" does not exist", name);
    qb_error_set_hint(
        error, "\"qbridge queue list\" lists the queues, and \"qbridge queue create\" creates one");
    return QBR_FAILED;
}

qbr_status queue_read_by_id(store_db *db, const qb_queue *queue, qb_queue *out, qbr_error *error)
{
    sqlite3_stmt *statement =
        DB_QUERY(db, "SELECT " QUEUE_COLUMNS " FROM queue WHERE id = ?1", queue->id);
    if (db_step(db, statement))
        return read_verified_row(db, statement, out, error);
    return qb_fail_as(error, QBR_FAILED, QBR_CAUSE_NOT_FOUND, "%s \"%s\" has been deleted",
                      queue->is_topic ? "topic" : "queue", queue->name);
}

static qbr_status read_queue(store_db *db, void *context, qbr_error *error)
{
    const queue_lookup *lookup = context;
    return queue_read_by_name(db, lookup->name, lookup->result, error);
}

uint32_t queue_get_settings_sequence(const qb_store *store)
{
    return store->lock_file.page->settings_changed;
}

qbr_status queue_write_settings(qb_store *store, store_work *work, void *context, qbr_error *error)
{
    /* The signal before the write is for a process that is killed right after its commit. */
    qb_event_signal(&store->lock_file.page->settings_changed);
    const qbr_status status = store_write(store, STORE_SYNCED, work, context, error);
    qb_event_signal(&store->lock_file.page->settings_changed);
    return status;
}

qbr_status qb_queue_find(qb_store *store, const char *name, qb_queue *out, qbr_error *error)
{
    queue_lookup lookup = {name, out};
    timers_run_all_due(store);
    const uint32_t settings_sequence = queue_get_settings_sequence(store);
    const qbr_status status = store_read(store, read_queue, &lookup, error);
    if (status == QBR_OK)
        out->settings_sequence = settings_sequence;
    return status;
}

typedef struct settings_change {
    const qb_queue *queue;
    const qb_queue_settings *settings;
} settings_change;

static qbr_status update_settings(store_db *db, void *context, qbr_error *error)
{
    const settings_change *change = context;
    qb_queue queue;
    if (queue_read_by_id(db, change->queue, &queue, error) != QBR_OK)
        return error->status;
    /* A longer retention does not bring back the records that have expired. */
    DB_RUN(db,
           "UPDATE queue SET max_bytes = iif(?2 < 0, max_bytes, ?2), max_body = iif(?3 < 0, "
           "max_body, ?3),"
           " retain_ms = iif(?4 < 0, retain_ms, ?4), history_since = ?5 WHERE id = ?1",
           queue.id, change->settings->max_bytes, change->settings->max_body,
           change->settings->retain_ms, queue.retain_ms > 0 ? queue.retained_since : db->now);
    return db_get_status(db, error);
}

qbr_status qb_queue_change_settings(qb_store *store, const qb_queue *queue,
                                    const qb_queue_settings *settings, qbr_error *error)
{
    timers_run_all_due(store);
    const qbr_status status =
        queue_write_settings(store, update_settings, &(settings_change){queue, settings}, error);
    timers_run_all_due(store);
    return status;
}

qbr_status qb_queue_get_or_create(qb_store *store, const char *name, qb_queue *out,
                                  qbr_error *error)
{
    const qbr_status status = qb_queue_find(store, name, out, error);
    if (status == QBR_OK || error->cause != QBR_CAUSE_NOT_FOUND)
        return status;
    qb_queue new_queue = {.kind = QB_TRANSACTIONAL, .max_body = QB_MAX_BODY_LIMIT};
    snprintf(new_queue.name, sizeof new_queue.name, "%s", name);
    if (qb_queue_create(store, &new_queue, error) != QBR_OK && error->cause != QBR_CAUSE_EXISTS)
        return error->status;
    return qb_queue_find(store, name, out, error);
}

static qbr_status write_metadata(store_db *db, void *context, qbr_error *error)
{
    const qb_queue *queue = context;
    sqlite3_stmt *update = DB_QUERY(
        db, "UPDATE queue SET public_id = nullif(?2, ''), trouble = ?3 WHERE id = ?1", queue->id);
    db_bind_text(db, update, 2, queue->public_id);
    db_fetch_int(db, db_bind_text(db, update, 3, queue->last_error), 0);
    return db_get_status(db, error);
}

qbr_status qb_queue_save_metadata(qb_store *store, const qb_queue *queue, qbr_error *error)
{
    qb_queue copy = *queue;
    return store_write(store, queue->public_id[0] ? STORE_SYNCED : STORE_LAZY, write_metadata,
                       &copy, error);
}

typedef struct snapshot_context {
    queue_lookup lookup;
    qb_queue_snapshot *snapshot;
} snapshot_context;

static qbr_status fill_snapshot(store_db *db, void *context, qbr_error *error)
{
    snapshot_context *snapshot_query = context;
    snapshot_query->snapshot->next_timer = timers_get_next(db);
    snapshot_query->snapshot->has_held_messages =
        DB_RUN(db, "SELECT 1 FROM entry WHERE holder > 0 AND queue = ?1 LIMIT 1",
               snapshot_query->lookup.result->id);
    return read_queue(db, &snapshot_query->lookup, error);
}

qb_event *qb_queue_get_watcher_event(qb_store *store, const qb_queue *queue)
{
    return lock_file_get_watcher_event(&store->lock_file, queue->id);
}

qbr_status qb_queue_take_snapshot(qb_store *store, const qb_queue *queue, qb_queue_snapshot *out,
                                  qbr_error *error)
{
    snapshot_context snapshot_query = {{queue->name, &out->queue}, out};
    *out = (qb_queue_snapshot){.queue = *queue, .event = qb_queue_get_watcher_event(store, queue)};
    timers_run_all_due(store);
    const bool is_current = store_observe_event(store, out->event, &out->observed_sequence);
    if (store_read(store, fill_snapshot, &snapshot_query, error) != QBR_OK)
        return error->status;
    if (!is_current)
        out->next_timer = qb_realtime_ms() + STORE_RECHECK_MS;
    if (out->queue.id != queue->id)
        return qb_fail_as(error, QBR_FAILED, QBR_CAUSE_NOT_FOUND, "queue \"%s\" has been deleted",
                          queue->name);
    return QBR_OK;
}

static qbr_status add_queues(store_db *db, sqlite3_stmt *statement, qb_queue_vector *queues,
                             qbr_error *error)
{
    while (db_step(db, statement)) {
        const qb_queue queue = queue_from_row(db, statement);
        QB_VECTOR_ADD(queues, queue);
    }
    return queues->failed ? qb_fail_memory(error) : QBR_OK;
}

static qbr_status read_queues(store_db *db, void *queues, qbr_error *error)
{
    return add_queues(
        db,
        DB_QUERY(db,
                 "SELECT " QUEUE_COLUMNS
                 " FROM queue WHERE NOT is_topic ORDER BY id <= ?1, instr(name, ':') > 0, name",
                 QB_DEAD_LETTER),
        queues, error);
}

static qbr_status read_topics(store_db *db, void *topics, qbr_error *error)
{
    return add_queues(db,
                      db_query(db,
                               "SELECT " QUEUE_COLUMNS " FROM queue WHERE is_topic ORDER BY name",
                               nullptr, 0),
                      topics, error);
}

qbr_status qb_queue_list_topics(qb_store *store, qb_queue_vector *topics, qbr_error *error)
{
    return store_read(store, read_topics, topics, error);
}

typedef struct outgoing_query {
    int64_t topic_id;
    qb_queue_vector *queues;
} outgoing_query;

static qbr_status read_outgoing(store_db *db, void *context, qbr_error *error)
{
    const outgoing_query *query = context;
    return add_queues(
        db,
        DB_QUERY(db,
                 "SELECT " QUEUE_COLUMNS " FROM queue WHERE name LIKE '" QB_OUTGOING "%'"
                 " AND (?1 = 0 OR id IN (SELECT queue FROM subscription WHERE topic = ?1))",
                 query->topic_id),
        query->queues, error);
}

qbr_status qb_queue_list_outgoing(qb_store *store, int64_t topic_id, qb_queue_vector *queues,
                                  qbr_error *error)
{
    return store_read(store, read_outgoing, &(outgoing_query){topic_id, queues}, error);
}

qbr_status qb_queue_list(qb_store *store, qb_queue_vector *queues, qbr_error *error)
{
    timers_run_all_due(store);
    return store_read(store, read_queues, queues, error);
}

qbr_status qb_queue_check(const qb_queue *queue, const qb_message *message, qbr_error *error)
{
    if (qb_message_check(message, (size_t)queue->max_body, error) != QBR_OK)
        return QBR_ITEM;
    if (queue->max_bytes > 0 && qb_message_get_size(message) > (size_t)queue->max_bytes)
        return qb_fail_as(error, QBR_ITEM, QBR_CAUSE_TOO_LARGE,
                          "the message is too large: its size is %zu bytes, and queue \"%s\" has a "
                          "quota of %lld bytes",
                          qb_message_get_size(message), queue->name, (long long)queue->max_bytes);
    return QBR_OK;
}

qbr_status qb_queue_check_kind(const qb_queue *queue, bool transactional, qbr_error *error)
{
    if (qb_queue_is_dead_letter(queue) || qb_queue_is_returns(queue))
        return qb_fail(error, QBR_FAILED, "queue \"%s\" accepts only dead letters", queue->name);
    if (transactional == (queue->kind == QB_TRANSACTIONAL) || qb_queue_get_destination(queue) ||
        queue->is_topic)
        return QBR_OK;
    return qb_fail(
        error, QBR_FAILED,
        transactional
            ? "queue \"%s\" is not transactional, so it cannot accept transactional messages"
            : "queue \"%s\" is transactional, so it cannot accept non-transactional messages",
        queue->name);
}

qbr_status qb_queue_check_arrival(const qb_queue *queue, const qb_message *message,
                                  qbr_error *error)
{
    const bool transactional = message->target_queue_kind == QB_TARGET_ANY
                                   ? queue->kind == QB_TRANSACTIONAL
                                   : message->target_queue_kind == QB_TARGET_TRANSACTIONAL;
    return qb_queue_check_kind(queue, transactional, error) == QBR_OK
               ? qb_queue_check(queue, message, error)
               : qb_error_set_status(error, QBR_ITEM);
}
