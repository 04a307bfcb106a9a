#include "debezium/event_read.h"

#include "debezium/schema_read.h"
#include "format/json.h"
#include "format/number.h"
#include "format/source_type.h"
#include "message/change.h"
#include "message/group.h"
#include "message/row.h"
#include "sql/replica/schema_headers.h"

/* What the events with one schema have in common. */
typedef struct event_format {
    struct event_format *next;
    qb_span prefix; /* Of a body, up to its payload. Empty if the body has another layout. */
    debezium_schema schema;
    qb_span headers;
    qb_span key_prefix; /* Likewise, of the last record key. */
    size_t *key;        /* The indexes of that key's columns. */
    size_t key_count;
    uint64_t defined_hash; /* Of the table and the key whose definition a message has. */
} event_format;

typedef struct event_reader {
    qb_batch *batch;
    qb_arena *arena;  /* The batch's. */
    qb_arena scratch; /* For one event. */
    bool allows_loss;
    event_format *formats; /* The most recently used is first. */
    qb_document envelope;
    qb_field_vector members;
    qb_buffer text;
    qbr_error error;

    /* The current event. */
    bool is_from_qbridge; /* Then no value is a placeholder. */
    qb_buffer storage_headers;
} event_reader;

static qbr_status fail_event(event_reader *reader, const char *text, const char *hint)
{
    (void)qb_fail(&reader->error, QBR_ITEM, "%s", text);
    qb_error_set_hint(&reader->error, "%s", hint);
    return QBR_ITEM;
}

static const qb_field *find_member(const qb_field_vector *members, const char *name)
{
    return qb_find_field((qb_field_list){members->items, members->count}, qb_span_from_text(name));
}

static bool has_prefix(qb_span text, qb_span prefix)
{
    return prefix.size > 0 && text.size > prefix.size &&
           memcmp(text.data, prefix.data, prefix.size) == 0 && text.data[text.size - 1] == '}';
}

/* Returns the start of @p wrapper up to its last member @p payload, or an empty span. */
static qb_span get_prefix(qb_span wrapper, qb_span payload)
{
    const bool is_last = payload.data + payload.size + 1 == wrapper.data + wrapper.size;
    return (qb_span){wrapper.data, is_last ? (size_t)(payload.data - wrapper.data) : 0};
}

static event_format *find_format(event_reader *reader, qb_span body)
{
    for (event_format **link = &reader->formats; *link; link = &(*link)->next) {
        event_format *format = *link;
        if (!has_prefix(body, format->prefix))
            continue;
        *link = format->next;
        format->next = reader->formats;
        return reader->formats = format;
    }
    return nullptr;
}

/* qbridge's envelope has no version in its source. */
static bool is_schemaless_event(event_reader *reader, qb_span json)
{
    qb_change change;
    return qb_change_read(&change, &(qb_message){.body = json}, &reader->envelope, &reader->scratch,
                          &reader->error) == QBR_OK &&
           qb_change_get_source_member(&change, "version").data &&
           qb_change_get_source_member(&change, "connector").data;
}

/* Leaves @p out as nullptr if @p body is no event. */
static qbr_status add_format(event_reader *reader, qb_span body, event_format **out,
                             qb_span *payload)
{
    if (qb_json_read(body, QB_JSON_OBJECT, &reader->members, &reader->scratch, &reader->error) !=
        QBR_OK)
        return reader->error.status == QBR_ITEM ? QBR_OK : reader->error.status;
    const qb_field *schema = find_member(&reader->members, "schema");
    const qb_field *wrapped = find_member(&reader->members, "payload");
    if (!schema || !wrapped || schema->type != QB_FIELD_NESTED)
        return is_schemaless_event(reader, wrapped ? wrapped->json : body)
                   ? fail_event(reader,
                                "the Debezium event has no schema, without which a string could be "
                                "a decimal, bytes or JSON",
                                "set the connector's value.converter.schemas.enable to true")
                   : QBR_OK;
    event_format *format = qb_arena_alloc_array(reader->arena, 1, sizeof *format);
    if (!format)
        return qb_fail_memory(&reader->error);
    if (debezium_read_schema(&format->schema, schema->json, reader->arena, &reader->error) !=
        QBR_OK)
        return reader->error.status;
    qb_buffer_clear(&reader->text);
    qb_headers_add(&reader->text, qb_span_from_text(QB_TYPES_HEADER), format->schema.types_header);
    format->headers = qb_arena_copy(reader->arena, qb_buffer_get_span(&reader->text));
    format->key =
        qb_arena_alloc_array(reader->arena, format->schema.column_count, sizeof *format->key);
    format->prefix = get_prefix(body, wrapped->json);
    if (format->prefix.size > 0) {
        format->next = reader->formats;
        reader->formats = format;
    }
    *payload = wrapped->json;
    *out = format;
    return reader->text.failed || reader->arena->failed ? qb_fail_memory(&reader->error) : QBR_OK;
}

/* Only the names of the key's columns are needed, since the row has their values. */
static qbr_status read_key(event_reader *reader, event_format *format, const qb_message *message)
{
    const qb_span header =
        qb_headers_find(message->headers, qb_span_from_text(QB_RECORD_KEY_HEADER));
    const qb_span key = header.data ? header : message->group;
    qb_field_vector *members = &reader->members;
    if (has_prefix(key, format->key_prefix))
        return QBR_OK;
    format->key_prefix.size = format->key_count = 0;
    bool is_valid = key.size > 0 && qb_json_read(key, QB_JSON_OBJECT, members, &reader->scratch,
                                                 &reader->error) == QBR_OK;
    const qb_field *payload = is_valid && members->count == 2 && find_member(members, "schema")
                                  ? find_member(members, "payload")
                                  : nullptr;
    const qb_span prefix = payload ? get_prefix(key, payload->json) : (qb_span){0};
    if (payload && payload->type == QB_FIELD_NESTED)
        is_valid = qb_json_read(payload->json, QB_JSON_OBJECT, members, &reader->scratch,
                                &reader->error) == QBR_OK;
    is_valid = is_valid && members->count > 0 && members->count <= format->schema.column_count;
    for (size_t i = 0; is_valid && i < members->count; i++)
        is_valid = (format->key[i] = debezium_find_column(&format->schema, members->items[i].name,
                                                          i)) < format->schema.column_count;
    if (!is_valid)
        return reader->allows_loss ? QBR_OK
                                   : fail_event(reader,
                                                "the Debezium event has no record key of its "
                                                "table's columns, so two rows could be merged",
                                                "give the source's table a primary key, or rely on "
                                                "the replica's with --allow-loss");
    format->key_count = members->count;
    format->key_prefix = prefix;
    return QBR_OK;
}

static void read_storage_headers(event_reader *reader, qb_span headers)
{
    qb_buffer_clear(&reader->storage_headers);
    for (qb_span name, value; reader->is_from_qbridge && qb_headers_next(&headers, &name, &value);)
        if (qb_span_starts_with(name, QB_STORED_AS_HEADER) ||
            qb_span_starts_with(name, QB_STORED_TEXT_HEADER))
            qb_headers_add(&reader->storage_headers, name, value);
    reader->arena->failed |= reader->storage_headers.failed;
}

static bool is_quoted_number(event_reader *reader, const qb_field *value)
{
    if (reader->storage_headers.size == 0 || value->type != QB_FIELD_STRING)
        return false;
    const qb_span name =
        qb_arena_join(&reader->scratch, qb_span_from_text(QB_STORED_AS_HEADER), value->name);
    return qb_span_equal_text(qb_headers_find(qb_buffer_get_span(&reader->storage_headers), name),
                              "number") &&
           qb_number_parse(&(qb_number){0}, value->text);
}

static bool is_unavailable(const event_reader *reader, const debezium_column *column,
                           const qb_field *value)
{
    return !reader->is_from_qbridge && debezium_is_unavailable(column, value);
}

static qbr_status add_value(event_reader *reader, const debezium_column *column,
                            const qb_field *value)
{
    qb_buffer *text = &reader->text;
    if (!text->failed && text->data[text->size - 1] != '{')
        qb_buffer_add_char(text, ',');
    qb_buffer_add_span(text, column->prefix);
    if (is_quoted_number(reader, value)) {
        qb_buffer_add_span(text, value->text);
        return QBR_OK;
    }
    const char *error_text = debezium_read_value(text, column, value, &reader->scratch);
    return error_text ? qb_fail(&reader->error, QBR_ITEM,
                                "column \"%.*s\" of type %.*s: the value %.*s %s",
                                QB_SPAN_ARGS(column->name), QB_SPAN_ARGS(column->type_name),
                                QB_SPAN_ARGS(value->json), error_text)
                      : QBR_OK;
}

static qbr_status add_key(event_reader *reader, const event_format *format, qb_field_list row)
{
    qb_buffer_add_text(&reader->text, format->key_count > 0 ? "{" : "null");
    for (size_t i = 0; i < format->key_count; i++) {
        const debezium_column *column = &format->schema.columns[format->key[i]];
        const qb_field *value = qb_find_field(row, column->name);
        if (!value || value->type == QB_FIELD_NULL || is_unavailable(reader, column, value))
            return qb_fail(&reader->error, QBR_ITEM,
                           "the Debezium event has no value for column \"%.*s\" of its key",
                           QB_SPAN_ARGS(column->name));
        if (add_value(reader, column, value) != QBR_OK)
            return reader->error.status;
    }
    qb_buffer_add_text(&reader->text, format->key_count > 0 ? "}" : "");
    return QBR_OK;
}

/* Sets @p is_partial if a value is omitted because it is unavailable. */
static qbr_status add_row(event_reader *reader, const debezium_schema *schema, qb_field_list row,
                          bool *is_partial)
{
    qb_buffer_add_char(&reader->text, '{');
    for (size_t i = 0; i < row.count; i++) {
        const size_t index = debezium_find_column(schema, row.items[i].name, i);
        if (index == schema->column_count)
            return qb_fail(&reader->error, QBR_ITEM,
                           "the Debezium event's schema lacks field \"%.*s\"",
                           QB_SPAN_ARGS(row.items[i].name));
        if (is_unavailable(reader, &schema->columns[index], &row.items[i]))
            *is_partial = true;
        else if (add_value(reader, &schema->columns[index], &row.items[i]) != QBR_OK)
            return reader->error.status;
    }
    qb_buffer_add_char(&reader->text, '}');
    return QBR_OK;
}

static void add_source_member(qb_buffer *text, const char *prefix, qb_span value)
{
    qb_buffer_add_text(text, prefix);
    qb_json_add_text(text, value.data ? value : qb_span_from_text(""));
}

/* MySQL's database is what qbridge calls its schema. */
static qb_change_source read_source(const qb_change *event, qb_arena *arena)
{
    qb_change_source source = qb_change_get_source(event);
    const qb_span database = qb_change_get_source_member(event, "db");
    const qb_span name = qb_change_get_source_member(event, "name");
    if (qb_span_equal_text(source.connector, "mysql"))
        source.connector = qb_span_from_text("mariadb");
    if (!source.schema.data)
        source.schema = database;
    if (!source.database_id.data && name.data && database.data)
        source.database_id =
            qb_arena_join(arena, qb_arena_join(arena, name, qb_span_from_text("/")), database);
    return source;
}

static void add_source(qb_buffer *text, const event_format *format, const qb_change_source *source,
                       bool is_partial)
{
    add_source_member(text, ",\"source\":{\"connector\":", source->connector);
    add_source_member(text, ",\"schema\":", source->schema);
    add_source_member(text, ",\"table\":", source->table);
    if (source->database_id.data)
        add_source_member(text, ",\"database_id\":", source->database_id);
    if (source->lineage.data)
        add_source_member(text, ",\"lineage\":", source->lineage);
    for (size_t i = 0; i < format->key_count; i++) {
        const debezium_column *column = &format->schema.columns[format->key[i]];
        if (!column->collation)
            continue;
        qb_buffer_add_text(text, ",\"collation.");
        qb_buffer_add_span(text, qb_span_skip(column->prefix, 1));
        qb_json_add_text(text, qb_span_from_text(column->collation));
    }
    qb_buffer_add_text(text, is_partial ? ",\"" QB_PARTIAL_ROW_MEMBER "\":true}}" : "}}");
}

/* A batch's first change of each table has the definition. */
static qb_span make_headers(event_reader *reader, event_format *format,
                            const qb_change_source *source)
{
    const qb_span key = {(const char *)format->key, format->key_count * sizeof *format->key};
    const uint64_t hash =
        qb_span_hash(source->table, qb_span_hash(source->schema, qb_span_hash(key, 0)));
    qb_buffer *text = &reader->text;
    if (format->key_count == 0 || source->table.size == 0 || hash == format->defined_hash)
        return format->headers;
    const sql_table_name name = {
        .schema = source->schema.data ? qb_arena_copy(&reader->scratch, source->schema).data : "",
        .table = qb_arena_copy(&reader->scratch, source->table).data};
    format->defined_hash = hash;
    text->size = 0;
    qb_buffer_add_span(text, format->headers);
    qb_buffer_add(text, SQL_DEFINITION_HEADER, sizeof SQL_DEFINITION_HEADER);
    debezium_write_definition(text, &format->schema, name, format->key, format->key_count,
                              qb_span_equal_text(source->connector, "postgresql"),
                              &reader->scratch);
    qb_buffer_add_char(text, '\0');
    return qb_arena_copy(reader->arena, qb_buffer_get_span(text));
}

/* Debezium sends a new key as a delete and a create, so an update needs no `before`. A delete's may
 * have defaults outside the key. */
static qbr_status add_rows(event_reader *reader, const event_format *format, const qb_change *event,
                           bool *is_partial)
{
    const qb_field_list row = (event->op == 'd' ? event->before : event->after).fields;
    if (add_key(reader, format, row) != QBR_OK)
        return reader->error.status;
    if (event->op == 'd' && format->key_count > 0)
        return QBR_OK;
    qb_buffer_add_text(&reader->text, event->op == 'd' ? ",\"before\":" : ",\"after\":");
    if (add_row(reader, &format->schema, row, is_partial) != QBR_OK)
        return reader->error.status;
    if (*is_partial && (event->op == 'c' || event->op == 'r'))
        return fail_event(
            reader,
            "the Debezium event creates a row, as for a new key, but lacks one of its out-of-line "
            "values",
            "give the source's table REPLICA IDENTITY FULL, and have Debezium send a new snapshot");
    return QBR_OK;
}

static qbr_status convert_event(event_reader *reader, event_format *format, qb_span payload,
                                qb_message *message)
{
    qb_buffer *text = &reader->text;
    qb_change event;
    bool is_partial = false;
    if (qb_change_read(&event, &(qb_message){.body = payload}, &reader->envelope, &reader->scratch,
                       &reader->error) != QBR_OK)
        return reader->error.status;
    if (event.op == 't' && reader->batch->is_partitioned && !reader->allows_loss)
        return fail_event(
            reader, "a truncation is not in order with the rows in the topic's other partitions",
            "sync to a topic of one partition; with --allow-loss the truncation can delete rows "
            "that followed it");
    reader->is_from_qbridge = qb_span_equal_text(qb_change_get_source_member(&event, "version"),
                                                 DEBEZIUM_QBRIDGE_VERSION);
    read_storage_headers(reader, message->headers);
    qb_buffer_clear(text);
    qb_buffer_add_text(text, "{\"op\":\"");
    qb_buffer_add_char(text, event.op);
    qb_buffer_add_text(text, event.op == 't' ? "\",\"key\":null" : "\",\"key\":");
    if (event.op != 't' && (read_key(reader, format, message) != QBR_OK ||
                            add_rows(reader, format, &event, &is_partial) != QBR_OK))
        return reader->error.status;
    const qb_change_source source = read_source(&event, &reader->scratch);
    add_source(text, format, &source, is_partial && event.op == 'u');
    message->body = qb_arena_copy(reader->arena, qb_buffer_get_span(text));
    message->headers = event.op == 't' ? format->headers : make_headers(reader, format, &source);
    if (reader->storage_headers.size > 0)
        message->headers = qb_arena_join(reader->arena, message->headers,
                                         qb_buffer_get_span(&reader->storage_headers));
    return text->failed || reader->scratch.failed ? qb_fail_memory(&reader->error) : QBR_OK;
}

static qbr_status read_event(event_reader *reader, qb_message *message)
{
    const qb_span body = message->body;
    qb_span payload = {0};
    if (qb_is_change(message) || body.size == 0)
        return QBR_OK;
    qb_arena_clear(&reader->scratch);
    event_format *format = find_format(reader, body);
    if (format)
        payload = (qb_span){body.data + format->prefix.size, body.size - format->prefix.size - 1};
    else if (add_format(reader, body, &format, &payload) != QBR_OK)
        return reader->error.status;
    return format ? convert_event(reader, format, payload, message) : QBR_OK;
}

void debezium_read_events(qb_batch *batch, bool allows_loss)
{
    event_reader reader = {.batch = batch, .arena = &batch->arena, .allows_loss = allows_loss};
    for (size_t i = 0; i < qb_batch_get_count(batch) && !batch->arena.failed; i++) {
        qb_item *item = qb_batch_get_item(batch, i);
        const qbr_status status = item->rejection ? QBR_OK : read_event(&reader, &item->message);
        if (status == QBR_ITEM)
            qb_batch_reject(batch, item, &reader.error);
        else if (status != QBR_OK)
            batch->arena.failed = true;
        if (item->rejection)
            break;
    }
    qb_arena_free(&reader.scratch);
    qb_document_free(&reader.envelope);
    QB_VECTOR_FREE(&reader.members);
    qb_buffer_free(&reader.text);
    qb_buffer_free(&reader.storage_headers);
}
