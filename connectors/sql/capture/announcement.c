#include "sql/capture/announcement.h"

#include "base/set.h"
#include "base/wait.h"
#include "sql/capture/sequences.h"
#include "sql/replica/schema_headers.h"

enum {
    HEADER_OVERHEAD = 32, /* An upper bound for a header's name and brackets. */
    /* The space that stays free for the headers of a route or a dead letter. */
    RESERVED_HEADER_BYTES = 4 << 10
};

/* The seeds of a definition's two hashes. A selector may skip the message that has listed a table,
 * so the table's own first message has the definition too. */
enum {
    SEED_LISTED,
    SEED_OWN
};

/* A definition, or a sequence and its value, in a batch that has not committed. */
typedef struct pending_entry {
    const qb_batch *batch;
    uint64_t hash;
    bool is_sequence;
    int64_t value;
} pending_entry;

typedef struct delivered_value {
    uint64_t hash;
    int64_t value;
} delivered_value;

struct sync_announcer {
    const sync_header_limits *limits;
    pthread_mutex_t mutex; /* Protects the following members. */
    qb_set delivered_hashes;
    QB_VECTOR(delivered_value) delivered_values;
    QB_VECTOR(pending_entry) pending;
    uint64_t table_list_hash;
    qb_arena table_arena;
    qb_span_vector undelivered_tables; /* Their definitions. */
    qb_span_vector schemas;
    sync_sequence_list sequences;
    qb_buffer text;
};

sync_announcer *sync_announcer_create(const sync_header_limits *limits)
{
    sync_announcer *announcer = calloc(1, sizeof *announcer);
    if (announcer) {
        announcer->limits = limits;
        pthread_mutex_init(&announcer->mutex, nullptr);
    }
    return announcer;
}

void sync_announcer_free(sync_announcer *announcer)
{
    if (!announcer)
        return;
    pthread_mutex_destroy(&announcer->mutex);
    qb_set_free(&announcer->delivered_hashes);
    QB_VECTOR_FREE(&announcer->delivered_values);
    QB_VECTOR_FREE(&announcer->pending);
    qb_arena_free(&announcer->table_arena);
    QB_VECTOR_FREE(&announcer->undelivered_tables);
    QB_VECTOR_FREE(&announcer->schemas);
    sync_sequence_list_free(&announcer->sequences);
    qb_buffer_free(&announcer->text);
    free(announcer);
}

static void add_schema(qb_span_vector *schemas, qb_span schema)
{
    for (size_t i = 0; i < schemas->count; i++)
        if (qb_span_equal(schemas->items[i], schema))
            return;
    QB_VECTOR_ADD(schemas, schema);
}

static qbr_status read_tables(sync_announcer *announcer, const qb_span_vector *definitions,
                              qbr_error *error)
{
    qb_arena *arena = &announcer->table_arena;
    qb_arena scratch = {0};
    qbr_status status = QBR_OK;
    qb_arena_clear(arena);
    announcer->undelivered_tables.count = announcer->schemas.count = 0;
    announcer->sequences.expires_at = 0;
    for (size_t i = 0; i < definitions->count && status == QBR_OK; i++) {
        sync_layout layout = {0};
        qb_arena_clear(&scratch);
        status = sync_read_layout(&layout, definitions->items[i].data, &scratch, error);
        add_schema(&announcer->schemas, qb_arena_copy(arena, layout.schema));
        if (layout.table_definition.data && announcer->limits->lists_tables)
            QB_VECTOR_ADD(&announcer->undelivered_tables,
                          qb_arena_copy(arena, layout.table_definition));
    }
    qb_arena_free(&scratch);
    return arena->failed || announcer->undelivered_tables.failed || announcer->schemas.failed
               ? qb_fail_memory(error)
               : status;
}

qbr_status sync_announcer_set_tables(sync_announcer *announcer, const qb_span_vector *definitions,
                                     qbr_error *error)
{
    if (!announcer || definitions->failed)
        return qb_fail_memory(error);
    uint64_t hash = 0;
    for (size_t i = 0; i < definitions->count; i++)
        hash = qb_span_hash(definitions->items[i], hash);
    pthread_mutex_lock(&announcer->mutex);
    const qbr_status status =
        hash == announcer->table_list_hash ? QBR_OK : read_tables(announcer, definitions, error);
    announcer->table_list_hash = status == QBR_OK ? hash : 0;
    pthread_mutex_unlock(&announcer->mutex);
    return status;
}

/* Returns the bytes that a further header of @p message may have, beside @p used_size bytes that
 * this file has already added. */
static size_t get_free_size(const sync_announcer *announcer, const qb_message *message,
                            size_t used_size)
{
    const size_t max_size = QB_HEADERS_LIMIT - RESERVED_HEADER_BYTES;
    const size_t budget = announcer->limits->max_size;
    const size_t size = qb_min(budget - qb_min(budget, used_size),
                               max_size - qb_min(max_size, message->headers.size));
    return message->body.data ? size - qb_min(size, HEADER_OVERHEAD) : 0;
}

static void add_header(qb_batch *batch, qb_message *message, const char *name, qb_span value)
{
    qb_buffer headers = {0};
    qb_buffer_add_span(&headers, message->headers);
    qb_headers_add(&headers, qb_span_from_text(name), value);
    batch->bytes += headers.size - message->headers.size;
    batch->arena.failed |= headers.failed;
    message->headers = qb_arena_copy(&batch->arena, qb_buffer_get_span(&headers));
    qb_buffer_free(&headers);
}

static void add_pending(sync_announcer *announcer, const qb_batch *batch, uint64_t hash)
{
    QB_VECTOR_ADD(&announcer->pending, (pending_entry){batch, hash, false, 0});
}

static void add_own_definitions(sync_announcer *announcer,
                                const sync_first_message_vector *first_messages, qb_batch *batch,
                                qb_set *listed_hashes)
{
    size_t next = 0;
    for (size_t i = 0; i < qb_batch_get_count(batch) && next < first_messages->count; i++) {
        qb_message *message = &qb_batch_get_item(batch, i)->message;
        const sync_first_message *first = &first_messages->items[next];
        if (!qb_id_equal(&message->id, &first->id))
            continue;
        next++;
        const uint64_t hash = qb_span_hash(first->definition, SEED_OWN);
        if ((!first->is_truncation && qb_set_contains(&announcer->delivered_hashes, hash)) ||
            first->definition.size > get_free_size(announcer, message, 0))
            continue;
        add_header(batch, message, SQL_DEFINITION_HEADER, first->definition);
        add_pending(announcer, batch, hash);
        if (i == 0) {
            add_pending(announcer, batch, qb_span_hash(first->definition, SEED_LISTED));
            (void)qb_set_add(listed_hashes, qb_span_hash(first->definition, SEED_LISTED));
        }
    }
}

/* Appends @p element to the JSON array in `announcer->text`, unless that would exceed
 * @p max_size. */
static bool add_element(sync_announcer *announcer, qb_span element, size_t max_size)
{
    qb_buffer *text = &announcer->text;
    if (text->size + element.size > max_size)
        return false;
    qb_buffer_add_char(text, text->size == 0 ? '[' : ',');
    qb_buffer_add_span(text, element);
    return true;
}

/* Moves the JSON array in `announcer->text`, if any, to a header of @p message. */
static void flush_array(sync_announcer *announcer, qb_batch *batch, qb_message *message,
                        const char *name)
{
    qb_buffer *text = &announcer->text;
    if (text->size > 0) {
        qb_buffer_add_char(text, ']');
        add_header(batch, message, name, qb_buffer_get_span(text));
    }
    batch->arena.failed |= text->failed;
    qb_buffer_clear(text);
}

/* Removes the tables that are delivered, or too large for any header. Returns the size of the
 * others. */
static size_t prune_tables(sync_announcer *announcer)
{
    qb_span_vector *tables = &announcer->undelivered_tables;
    const size_t count = tables->count;
    size_t size = 0;
    tables->count = 0;
    for (size_t i = 0; i < count; i++) {
        const qb_span table = tables->items[i];
        if (table.size + HEADER_OVERHEAD <= announcer->limits->max_size &&
            !qb_set_contains(&announcer->delivered_hashes, qb_span_hash(table, SEED_LISTED))) {
            tables->items[tables->count++] = table;
            size += table.size;
        }
    }
    return size;
}

static void add_other_tables(sync_announcer *announcer, qb_batch *batch,
                             const qb_set *listed_hashes)
{
    const qb_span_vector *tables = &announcer->undelivered_tables;
    /* A run may have too few messages for all tables, so each run starts at another table. */
    const size_t start = prune_tables(announcer) > announcer->limits->max_size
                             ? (size_t)qb_realtime_ms() % tables->count
                             : 0;
    size_t next = 0;
    for (size_t i = 0; i < qb_batch_get_count(batch) && next < tables->count; i++) {
        qb_message *message = &qb_batch_get_item(batch, i)->message;
        const size_t max_size = get_free_size(announcer, message, message->headers.size);
        for (; next < tables->count; next++) {
            const qb_span table = tables->items[(start + next) % tables->count];
            const uint64_t hash = qb_span_hash(table, SEED_LISTED);
            if (!qb_set_contains(listed_hashes, hash) && !add_element(announcer, table, max_size))
                break;
            add_pending(announcer, batch, hash);
        }
        flush_array(announcer, batch, message,
                    SQL_OTHER_TABLES_HEADER_PREFIX SQL_SCHEMA_HEADER_VERSION);
    }
}

static delivered_value *find_delivered_value(const sync_announcer *announcer, uint64_t hash)
{
    for (size_t i = 0; i < announcer->delivered_values.count; i++)
        if (announcer->delivered_values.items[i].hash == hash)
            return &announcer->delivered_values.items[i];
    return nullptr;
}

/* Starts at the last message, which an apply reaches even if it reads the batch in parts. */
static void add_sequences(sync_announcer *announcer, qb_batch *batch)
{
    const sync_sequence_list *list = &announcer->sequences;
    qb_buffer element = {0};
    size_t next = 0;
    for (size_t i = qb_batch_get_count(batch); i-- > 0 && next < list->sequences.count;) {
        qb_message *message = &qb_batch_get_item(batch, i)->message;
        const size_t max_size = get_free_size(announcer, message, 0);
        for (; next < list->sequences.count; next++) {
            const sync_sequence *sequence = &list->sequences.items[next];
            const delivered_value *delivered = find_delivered_value(announcer, sequence->hash);
            if (!sequence->has_value || (delivered && delivered->value == sequence->value))
                continue;
            element.size = 0;
            sync_write_sequence(&element, sequence);
            if (!add_element(announcer, qb_buffer_get_span(&element), max_size))
                break;
            QB_VECTOR_ADD(&announcer->pending,
                          (pending_entry){batch, sequence->hash, true, sequence->value});
        }
        flush_array(announcer, batch, message,
                    SQL_SEQUENCES_HEADER_PREFIX SQL_SCHEMA_HEADER_VERSION);
    }
    batch->arena.failed |= element.failed;
    qb_buffer_free(&element);
}

/* If allocation fails, @p entry is only sent again. */
static void record_delivery(sync_announcer *announcer, const pending_entry *entry)
{
    if (!entry->is_sequence) {
        (void)qb_set_add(&announcer->delivered_hashes, entry->hash);
        return;
    }
    delivered_value *delivered = find_delivered_value(announcer, entry->hash);
    if (delivered)
        delivered->value = entry->value;
    else
        QB_VECTOR_ADD(&announcer->delivered_values, (delivered_value){entry->hash, entry->value});
}

static void remove_pending(sync_announcer *announcer, const qb_batch *batch, bool is_committed)
{
    const size_t count = announcer->pending.count;
    announcer->pending.count = 0;
    for (size_t i = 0; i < count; i++) {
        const pending_entry entry = announcer->pending.items[i];
        if (entry.batch != batch)
            announcer->pending.items[announcer->pending.count++] = entry;
        else if (is_committed)
            record_delivery(announcer, &entry);
    }
}

qbr_status sync_announce(sync_announcer *announcer, sql_session *session,
                         const sync_first_message_vector *first_messages, qb_batch *batch,
                         qbr_error *error)
{
    if (qb_batch_get_count(batch) == 0)
        return QBR_OK;
    if (!announcer || first_messages->failed)
        return qb_fail_memory(error);
    qb_set listed_hashes = {0};
    pthread_mutex_lock(&announcer->mutex);
    remove_pending(announcer, batch, false); /* A worker reuses its batch after a rollback. */
    const qbr_status status =
        sync_read_sequences(&announcer->sequences, session, &announcer->schemas, error);
    if (status == QBR_OK) {
        add_own_definitions(announcer, first_messages, batch, &listed_hashes);
        add_sequences(announcer, batch);
        add_other_tables(announcer, batch, &listed_hashes);
    }
    pthread_mutex_unlock(&announcer->mutex);
    qb_set_free(&listed_hashes);
    return batch->arena.failed ? qb_fail_memory(error) : status;
}

void sync_announcer_confirm(sync_announcer *announcer, const qb_batch *batch)
{
    pthread_mutex_lock(&announcer->mutex);
    remove_pending(announcer, batch, true);
    pthread_mutex_unlock(&announcer->mutex);
}
