#include "store/queue/topic.h"

#include "store/engine/transaction.h"

typedef struct subscription_change {
    const qb_queue *topic;
    const char *queue_name;
    const char *subject;
    qb_span fields;
} subscription_change;

static qbr_status insert_subscription(store_db *db, void *context, qbr_error *error)
{
    const subscription_change *change = context;
    qb_queue topic;
    qb_queue queue;
    if (queue_read_by_id(db, change->topic, &topic, error) != QBR_OK ||
        queue_read_by_name(db, change->queue_name, &queue, error) != QBR_OK)
        return error->status;
    sqlite3_stmt *insert = DB_QUERY(
        db, "INSERT OR IGNORE INTO subscription VALUES (?1, ?2, ?3, ?4, checksum(?1, ?2, ?3, ?4))",
        topic.id, queue.id);
    db_bind_text(db, insert, 3, change->subject);
    db_fetch_int(db, db_bind_blob(db, insert, 4, change->fields), 0);
    return db_get_status(db, error);
}

qbr_status qb_topic_subscribe(qb_store *store, const qb_queue *topic, const qb_queue *queue,
                              const qb_conditions *conditions, qbr_error *error)
{
    qb_buffer fields = {0};
    for (const char *const *field = conditions->fields; field && *field; field++)
        qb_buffer_add(&fields, *field, strlen(*field) + 1);
    subscription_change change = {topic,
                                  queue->name,
                                  conditions->subject ? conditions->subject : "",
                                  {qb_buffer_get_text(&fields), fields.size}};
    const qbr_status status =
        fields.failed ? qb_fail_memory(error)
                      : queue_write_settings(store, insert_subscription, &change, error);
    qb_buffer_free(&fields);
    return status;
}

static qbr_status delete_subscriptions(store_db *db, void *context, qbr_error *error)
{
    const subscription_change *change = context;
    sqlite3_stmt *statement = DB_QUERY(db,
                                       "DELETE FROM subscription WHERE topic = ?1 AND queue = "
                                       "(SELECT id FROM queue WHERE name = ?2)",
                                       change->topic->id);
    db_fetch_int(db, db_bind_text(db, statement, 2, change->queue_name), 0);
    if (sqlite3_changes(db->handle) > 0)
        return QBR_OK;
    (void)qb_fail_as(error, QBR_FAILED, QBR_CAUSE_NOT_FOUND,
                     "queue \"%s\" does not subscribe to topic \"%s\"", change->queue_name,
                     change->topic->name);
    qb_error_set_hint(error, "\"qbridge topic list\" lists the subscriptions");
    return QBR_FAILED;
}

qbr_status qb_topic_unsubscribe(qb_store *store, const qb_queue *topic, const char *queue_name,
                                qbr_error *error)
{
    subscription_change change = {.topic = topic, .queue_name = queue_name};
    return queue_write_settings(store, delete_subscriptions, &change, error);
}

static const char *const *split_fields(qb_span text, qb_arena *arena)
{
    size_t count = 0;
    for (size_t i = 0; i < text.size; i++)
        count += text.data[i] == '\0';
    const char **fields = qb_arena_alloc_array(arena, count + 1, sizeof *fields);
    text = qb_arena_copy(arena, text);
    for (size_t i = 0; !arena->failed && i < count; i++)
        fields[i] = qb_span_split(&text, '\0').data;
    return fields;
}

qbr_status topic_read_subscriptions(store_db *db, int64_t topic_id, qb_subscription_list *list,
                                    qbr_error *error)
{
    qbr_status status = QBR_OK;
    sqlite3_stmt *statement =
        DB_QUERY(db,
                 "SELECT queue, subject, fields, checksum = checksum(topic, queue, subject, fields)"
                 " FROM subscription WHERE topic = ?1",
                 topic_id);
    while (status == QBR_OK && db_step(db, statement)) {
        const char *subject = db_column_text(statement, 1);
        const qb_span fields = sqlite3_column_bytes(statement, 2) > 0
                                   ? db_column_blob(db, statement, 2)
                                   : (qb_span){"", 0};
        qb_subscription subscription = {
            .conditions = {.subject =
                               *subject ? qb_arena_copy_text(&list->arena, subject) : nullptr,
                           .fields = split_fields(fields, &list->arena)}};
        status = sqlite3_column_int(statement, 3)
                     ? queue_read_by_id(db, &(qb_queue){.id = sqlite3_column_int64(statement, 0)},
                                        &subscription.queue, error)
                     : db_fail_damaged(db, "a subscription does not match its checksum", error);
        QB_VECTOR_ADD(&list->subscriptions, subscription);
    }
    sqlite3_reset(statement);
    return list->subscriptions.failed || list->arena.failed ? qb_fail_memory(error) : status;
}

typedef struct list_context {
    int64_t topic_id;
    qb_subscription_list *list;
} list_context;

static qbr_status read_list(store_db *db, void *context, qbr_error *error)
{
    const list_context *query = context;
    return topic_read_subscriptions(db, query->topic_id, query->list, error);
}

qbr_status qb_topic_list_subscriptions(qb_store *store, const qb_queue *topic,
                                       qb_subscription_list *list, qbr_error *error)
{
    return store_read(store, read_list, &(list_context){topic->id, list}, error);
}

void qb_subscription_list_free(qb_subscription_list *list)
{
    QB_VECTOR_FREE(&list->subscriptions);
    qb_arena_free(&list->arena);
}
