#include "debezium/event_write.h"

#include "base/wait.h"
#include "debezium/value_write.h"
#include "format/json.h"
#include "message/change.h"
#include "sql/replica/schema_headers.h"

#define FIELD(type, optional, name)                                                                \
    "{\"type\":\"" type "\",\"optional\":" #optional ",\"field\":\"" name "\"}"

/* clang-format off */
#define ENVELOPE_FIELDS \
    "{\"type\":\"struct\",\"fields\":[" \
    FIELD("string", false, "version") "," FIELD("string", false, "connector") "," \
    FIELD("string", false, "name") "," FIELD("int64", false, "ts_ms") "," \
    FIELD("string", true, "snapshot") "," FIELD("string", false, "db") "," \
    FIELD("string", false, "schema") "," FIELD("string", false, "table") "," \
    FIELD("string", true, "database_id") "," FIELD("string", true, "lineage") \
    "],\"optional\":false,\"name\":\"io.debezium.connector.qbridge.Source\",\"field\":\"source\"}," \
    FIELD("string", false, "op") "," FIELD("int64", true, "ts_ms")
/* clang-format on */

/* A table with one type for each column. A value that its column's type cannot hold needs another
 * format. */
typedef struct event_format {
    struct event_format *next;
    qb_span definition_json;
    sql_table_definition definition;
    size_t *key; /* The indexes of the key's columns. */
    size_t key_count;
    debezium_type_id *types;
    qb_span *prefixes; /* For each column, its name in JSON and a colon. */
    qb_span key_schema;
    qb_span value_schema;
} event_format;

typedef struct row_image {
    qb_field_list fields;
    qb_span headers;
    bool exists;
} row_image;

typedef struct event_writer {
    debezium_event_vector *events;
    qb_arena *arena;  /* The batch's. */
    qb_arena scratch; /* For one change. */
    int64_t now_ms;
    event_format *formats; /* Those with the columns' own types. */
    qb_document envelope;
    qb_buffer text;
    qbr_error error;

    /* The current change. */
    size_t item_index;
    qb_change change;
    event_format *format;
    /* After a value that its type cannot hold, its column's index and the value. */
    size_t fallback_index;
    debezium_cell fallback_cell;
} event_writer;

static qb_span take_text(event_writer *writer)
{
    writer->arena->failed |= writer->text.failed;
    const qb_span text = qb_arena_copy(writer->arena, qb_buffer_get_span(&writer->text));
    writer->text.size = 0;
    return text;
}

/* Appends the end of a struct's schema, which has no closing brace yet. */
static void end_struct(qb_buffer *out, const event_format *format, bool is_optional,
                       const char *suffix)
{
    const sql_table_name *table = &format->definition.name;
    qb_buffer name = {0};
    qb_buffer_printf(&name, "qbridge.%s%s%s.%s", table->schema, *table->schema ? "." : "",
                     table->table, suffix);
    qb_buffer_printf(out, "],\"optional\":%s,\"name\":", is_optional ? "true" : "false");
    qb_json_add_text(out, qb_buffer_get_span(&name));
    out->failed |= name.failed;
    qb_buffer_free(&name);
}

/* @p indexes is nullptr for all columns. */
static void begin_struct(qb_buffer *out, const event_format *format, const size_t *indexes,
                         size_t count)
{
    qb_buffer_add_text(out, "{\"type\":\"struct\",\"fields\":[");
    for (size_t i = 0; i < count; i++) {
        const size_t index = indexes ? indexes[i] : i;
        qb_buffer_add_text(out, i > 0 ? "," : "");
        debezium_write_field_schema(out, &format->definition.columns[index], format->types[index]);
    }
}

static qb_span write_key_schema(event_writer *writer, const event_format *format, bool is_optional)
{
    qb_buffer_add_text(&writer->text, "{\"schema\":");
    begin_struct(&writer->text, format, format->key, format->key_count);
    end_struct(&writer->text, format, is_optional, "Key");
    qb_buffer_add_text(&writer->text, "},\"payload\":");
    return take_text(writer);
}

static void write_schemas(event_writer *writer, event_format *format)
{
    static const char *const images[] = {"before", "after"};
    qb_buffer *text = &writer->text;
    text->size = 0;
    format->key_schema = write_key_schema(writer, format, false);
    qb_buffer_add_text(text, "{\"schema\":{\"type\":\"struct\",\"fields\":[");
    for (size_t i = 0; i < QB_COUNT(images); i++) {
        begin_struct(text, format, nullptr, format->definition.column_count);
        end_struct(text, format, true, "Value");
        qb_buffer_printf(text, ",\"field\":\"%s\"},", images[i]);
    }
    qb_buffer_add_text(text, ENVELOPE_FIELDS);
    end_struct(text, format, false, "Envelope");
    qb_buffer_add_text(text, ",\"version\":2},\"payload\":");
    format->value_schema = take_text(writer);
}

static qbr_status add_format(event_writer *writer, qb_span json)
{
    qb_arena *arena = writer->arena;
    event_format format = {.next = writer->formats, .definition_json = json};
    if (sql_read_definition(&format.definition, json, arena, &writer->error) != QBR_OK)
        return writer->error.status;
    const size_t count = format.definition.column_count;
    format.key = qb_arena_alloc_array(arena, count, sizeof *format.key);
    format.types = qb_arena_alloc_array(arena, count, sizeof *format.types);
    format.prefixes = qb_arena_alloc_array(arena, count, sizeof *format.prefixes);
    event_format *copy = qb_arena_alloc_array(arena, 1, sizeof *copy);
    if (arena->failed)
        return qb_fail_memory(&writer->error);
    for (size_t i = 0; i < count; i++) {
        const sql_column_definition *column = &format.definition.columns[i];
        format.types[i] = debezium_choose_type(column);
        qb_json_add_text(&writer->text, qb_span_from_text(column->name));
        qb_buffer_add_char(&writer->text, ':');
        format.prefixes[i] = take_text(writer);
        if (column->key_position > 0) {
            format.key[column->key_position - 1] = i;
            format.key_count++;
        }
    }
    write_schemas(writer, &format);
    *copy = format;
    writer->format = writer->formats = copy;
    return QBR_OK;
}

static qbr_status select_format(event_writer *writer, qb_span json)
{
    for (writer->format = writer->formats; writer->format; writer->format = writer->format->next)
        if (qb_span_equal(writer->format->definition_json, json))
            return QBR_OK;
    return add_format(writer, json);
}

static const qb_field *find_field(const event_format *format, const row_image *row, size_t index)
{
    const qb_span name = qb_span_from_text(format->definition.columns[index].name);
    if (index < row->fields.count && qb_span_equal(row->fields.items[index].name, name))
        return &row->fields.items[index];
    for (size_t i = 0; i < row->fields.count; i++)
        if (qb_span_equal(row->fields.items[i].name, name))
            return &row->fields.items[i];
    return nullptr;
}

static void add_row(event_writer *writer, const row_image *row, const size_t *indexes, size_t count)
{
    const event_format *format = writer->format;
    qb_buffer_add_text(&writer->text, row->exists ? "{" : "null");
    for (size_t i = 0; row->exists && i < count; i++) {
        const size_t index = indexes ? indexes[i] : i;
        const debezium_cell cell = {find_field(format, row, index), row->headers};
        qb_buffer_add_span(&writer->text, format->prefixes[index]);
        if (!debezium_write_value(&writer->text, &format->definition.columns[index],
                                  format->types[index], cell, &writer->scratch)) {
            writer->fallback_index = index;
            writer->fallback_cell = cell;
        }
        qb_buffer_add_char(&writer->text, i + 1 < count ? ',' : '}');
    }
}

static debezium_text write_key(event_writer *writer, const row_image *row)
{
    add_row(writer, row, writer->format->key, writer->format->key_count);
    qb_buffer_add_char(&writer->text, '}');
    return (debezium_text){writer->format->key_schema, take_text(writer)};
}

static qb_span write_headers(event_writer *writer, const row_image *row, bool is_key_only)
{
    const event_format *format = writer->format;
    for (size_t i = 0; i < format->definition.column_count; i++) {
        const sql_column_definition *column = &format->definition.columns[i];
        if (column->traits & SQL_TRAIT_DYNAMIC && (!is_key_only || column->key_position > 0))
            debezium_write_storage_headers(
                &writer->text, format->types[i],
                (debezium_cell){find_field(format, row, i), row->headers}, &writer->scratch);
    }
    return writer->text.size > 0 ? take_text(writer) : (qb_span){0};
}

static void add_source_member(event_writer *writer, const char *prefix, const char *name,
                              const char *default_json)
{
    const qb_field *member = qb_find_field(writer->change.source.fields, qb_span_from_text(name));
    qb_buffer_add_text(&writer->text, prefix);
    qb_buffer_add_span(&writer->text, member && member->type != QB_FIELD_NULL
                                          ? member->json
                                          : qb_span_from_text(default_json));
}

/* A change has no database name, except as MariaDB's schema. */
static debezium_text write_value(event_writer *writer, char op, const row_image *before,
                                 const row_image *after)
{
    qb_buffer *text = &writer->text;
    const size_t count = writer->format->definition.column_count;
    const bool has_database_name =
        qb_span_equal_text(qb_change_get_source_member(&writer->change, "connector"), "mariadb");
    qb_buffer_add_text(text, "{\"before\":");
    add_row(writer, before, nullptr, count);
    qb_buffer_add_text(text, ",\"after\":");
    add_row(writer, after, nullptr, count);
    add_source_member(writer,
                      ",\"source\":{\"version\":\"" DEBEZIUM_QBRIDGE_VERSION "\",\"connector\":",
                      "connector", "\"\"");
    add_source_member(writer, ",\"name\":\"qbridge\",\"ts_ms\":", "ts_ms", "0");
    qb_buffer_add_text(text, op == 'r' ? ",\"snapshot\":\"true\"" : ",\"snapshot\":\"false\"");
    add_source_member(writer, ",\"db\":", has_database_name ? "schema" : "database_id", "\"\"");
    add_source_member(writer, ",\"schema\":", "schema", "\"\"");
    add_source_member(writer, ",\"table\":", "table", "\"\"");
    add_source_member(writer, ",\"database_id\":", "database_id", "null");
    add_source_member(writer, ",\"lineage\":", "lineage", "null");
    qb_buffer_add_text(text, "},\"op\":\"");
    qb_buffer_add_char(text, op);
    qb_buffer_add_text(text, "\",\"ts_ms\":");
    qb_buffer_add_int(text, writer->now_ms);
    qb_buffer_add_text(text, "}}");
    return (debezium_text){writer->format->value_schema, take_text(writer)};
}

/* A tombstone follows, so that compaction can remove the key. */
static void add_deletion(event_writer *writer, debezium_event event, const row_image *before)
{
    event.value = write_value(writer, 'd', before, &(row_image){0});
    event.headers = write_headers(writer, before, false);
    QB_VECTOR_ADD(writer->events, event);
    QB_VECTOR_ADD(writer->events,
                  ((debezium_event){.item_index = event.item_index, .key = event.key}));
}

/* A truncation's key is null to a consumer, and yet a compacted topic accepts it. */
static void add_events(event_writer *writer, char op, const row_image *before,
                       const row_image *after)
{
    debezium_event event = {.item_index = writer->item_index};
    if (op == 't')
        event.key = (debezium_text){write_key_schema(writer, writer->format, true),
                                    qb_span_from_text("null}")};
    else
        event.key = write_key(writer, op == 'd' ? before : after);
    if (op == 'd') {
        add_deletion(writer, event, before);
        return;
    }
    const bool has_old_row = op == 'u' && before->exists;
    const debezium_text old_key = has_old_row ? write_key(writer, before) : event.key;
    if (!has_old_row ||
        (qb_span_equal(old_key.payload, event.key.payload) &&
         qb_span_equal(write_headers(writer, before, true), write_headers(writer, after, true)))) {
        event.value = write_value(writer, op, before, after);
    } else {
        add_deletion(writer, (debezium_event){.item_index = event.item_index, .key = old_key},
                     before);
        event.value = write_value(writer, 'c', &(row_image){0}, after);
    }
    event.headers = write_headers(writer, after, false);
    QB_VECTOR_ADD(writer->events, event);
}

/* Gives the column of the unfit value another type, in a format for this change only. Returns
 * false if that has been tried. */
static bool widen_format(event_writer *writer)
{
    const event_format *format = writer->format;
    const size_t count = format->definition.column_count;
    const size_t index = writer->fallback_index;
    const debezium_type_id type = debezium_choose_fallback_type(
        &format->definition.columns[index], writer->fallback_cell, &writer->scratch);
    event_format *widened = qb_arena_alloc_array(&writer->scratch, 1, sizeof *widened);
    debezium_type_id *types = qb_arena_alloc_array(&writer->scratch, count, sizeof *types);
    if (!widened || !types || format->types[index] == type)
        return false;
    *widened = *format;
    widened->types = memcpy(types, format->types, count * sizeof *types);
    types[index] = type;
    write_schemas(writer, widened);
    writer->format = widened;
    return true;
}

/* Each column needs at most one other type. */
static bool add_fitting_events(event_writer *writer, event_format *format, char op,
                               const row_image *before, const row_image *after)
{
    const size_t event_count = writer->events->count;
    writer->format = format;
    for (size_t attempt = 0; attempt <= format->definition.column_count; attempt++) {
        writer->fallback_index = SIZE_MAX;
        add_events(writer, op, before, after);
        if (writer->fallback_index == SIZE_MAX)
            return true;
        writer->events->count = event_count;
        if (!widen_format(writer))
            break;
    }
    return false;
}

static qbr_status write_change(event_writer *writer, const qb_message *message)
{
    const qb_span definition =
        qb_headers_find(message->headers, qb_span_from_text(SQL_DEFINITION_HEADER));
    const size_t event_count = writer->events->count;
    qb_change *change = &writer->change;
    if (!definition.data || !qb_is_change(message))
        return qb_fail(
            &writer->error, QBR_ITEM,
            "format=debezium needs the changes of a sync whose own destination has that format");
    if (qb_change_read(change, message, &writer->envelope, &writer->scratch, &writer->error) !=
            QBR_OK ||
        select_format(writer, definition) != QBR_OK)
        return writer->error.status;
    /* Such a change could overwrite another row, and a truncation follows. */
    if (qb_change_has_obsolete_key(change))
        return QBR_OK;
    const row_image before = {change->before.fields,
                              qb_change_get_before_headers(message->headers, &writer->scratch),
                              change->before.json.data != nullptr};
    const row_image after = {change->after.fields, message->headers,
                             change->after.json.data != nullptr};
    event_format *format = writer->format;
    if (after.exists && after.fields.count != format->definition.column_count)
        return qb_fail(&writer->error, QBR_ITEM,
                       "the change does not have the columns of its definition");
    if (add_fitting_events(writer, format, change->op, &before, &after))
        return QBR_OK;
    /* No one type holds both bytes and text, so such an update is a delete and a create. */
    if (change->op == 'u' && add_fitting_events(writer, format, 'd', &before, &(row_image){0}) &&
        add_fitting_events(writer, format, 'c', &(row_image){0}, &after))
        return QBR_OK;
    writer->events->count = event_count;
    return qb_fail(&writer->error, QBR_ITEM,
                   "column \"%s\" has a value that no type of Debezium holds",
                   format->definition.columns[writer->fallback_index].name);
}

qbr_status debezium_write_events(debezium_event_vector *events, qb_batch *batch, qbr_error *error)
{
    event_writer writer = {.events = events, .arena = &batch->arena, .now_ms = qb_realtime_ms()};
    bool has_failed = false;
    events->count = 0;
    for (size_t i = 0; i < qb_batch_get_count(batch) && !has_failed; i++) {
        qb_item *item = qb_batch_get_item(batch, i);
        writer.item_index = i;
        qb_arena_clear(&writer.scratch);
        const qbr_status status = item->rejection ? QBR_OK : write_change(&writer, &item->message);
        if (status == QBR_ITEM)
            qb_batch_reject(batch, item, &writer.error);
        has_failed = (status != QBR_OK && status != QBR_ITEM) || writer.scratch.failed ||
                     batch->arena.failed || events->failed;
    }
    qb_arena_free(&writer.scratch);
    qb_document_free(&writer.envelope);
    qb_buffer_free(&writer.text);
    return has_failed ? qb_fail_memory(error) : QBR_OK;
}
