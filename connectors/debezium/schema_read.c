#include "debezium/schema_read.h"

#include "format/json.h"
#include "format/source_type.h"
#include "message/document.h"

/* Returns the members of a JSON object or array, or none if @p json is not one. */
static qb_field_list read_members(qb_span json, qb_arena *arena)
{
    qb_field_vector members = {0};
    qbr_error ignored;
    const bool is_valid =
        json.data &&
        qb_json_read(json, qb_span_starts_with(json, "[") ? QB_JSON_ARRAY : QB_JSON_OBJECT,
                     &members, arena, &ignored) == QBR_OK;
    qb_field *copy = is_valid && members.count > 0
                         ? qb_arena_alloc_array(arena, members.count, sizeof *copy)
                         : nullptr;
    const qb_field_list list = {copy ? memcpy(copy, members.items, members.count * sizeof *copy)
                                     : nullptr,
                                copy ? members.count : 0};
    QB_VECTOR_FREE(&members);
    return list;
}

static qb_span get_text(qb_field_list members, const char *name)
{
    const qb_field *member = qb_find_field(members, qb_span_from_text(name));
    return member && member->type != QB_FIELD_NULL ? member->text : (qb_span){0};
}

static bool read_column(debezium_column *out, qb_span json, qb_arena *arena)
{
    qb_field_list members = read_members(json, arena);
    const qb_field *name = qb_find_field(members, qb_span_from_text("field"));
    if (!name || name->type != QB_FIELD_STRING || qb_span_contains(name->text, '\0'))
        return false;
    out->name = qb_arena_copy(arena, name->text);
    out->prefix = qb_arena_join(arena, name->json, qb_span_from_text(":"));
    out->is_array = qb_span_equal_text(get_text(members, "type"), "array");
    if (out->is_array)
        members = read_members(get_text(members, "items"), arena);
    const qb_span base = get_text(members, "type");
    const qb_span type_name = get_text(members, "name");
    const qb_field_list parameters = read_members(get_text(members, "parameters"), arena);
    const qb_span collation = get_text(parameters, DEBEZIUM_COLLATION_PARAMETER);
    out->collation = collation.data ? qb_arena_copy(arena, collation).data : nullptr;
    out->type = debezium_find_type(base, type_name);
    out->type_name = type_name.data ? type_name : base;
    if (!qb_span_to_int(get_text(parameters, "connect.decimal.precision"), &out->size) &&
        !qb_span_to_int(get_text(parameters, "length"), &out->size))
        out->size = 0;
    return !out->type || out->type->encoding != DEBEZIUM_DECIMAL ||
           qb_span_to_int(get_text(parameters, "scale"), &out->scale);
}

/* JSON stays a string, which is text that a JSON column parses. */
static qb_source_type get_source_type(const debezium_column *column)
{
    if (!column->type)
        return QB_FROM_TEXT;
    switch (column->is_array ? SQL_FAMILY_LITERAL : column->type->family) {
    case SQL_FAMILY_BINARY:
        return QB_FROM_BINARY;
    case SQL_FAMILY_BITS:
        return QB_FROM_BITS;
    case SQL_FAMILY_DATE:
    case SQL_FAMILY_TIME:
    case SQL_FAMILY_TIMESTAMP:
        return QB_FROM_TIME;
    case SQL_FAMILY_UUID:
    case SQL_FAMILY_LITERAL:
        return QB_FROM_LITERAL;
    default:
        return QB_FROM_TEXT;
    }
}

static qb_span format_types_header(const debezium_schema *schema, qb_arena *arena)
{
    qb_buffer text = {0};
    qb_buffer_add_char(&text, '{');
    for (size_t i = 0; i < schema->column_count; i++) {
        const qb_source_type type = get_source_type(&schema->columns[i]);
        if (type == QB_FROM_TEXT)
            continue;
        qb_buffer_add_text(&text, text.size > 1 ? "," : "");
        qb_buffer_add_span(&text, schema->columns[i].prefix);
        qb_buffer_printf(&text, "\"%s\"", qb_source_type_get_name(type));
    }
    qb_buffer_add_char(&text, '}');
    return qb_span_from_text(qb_arena_take_text(arena, &text));
}

qbr_status debezium_read_schema(debezium_schema *out, qb_span json, qb_arena *arena,
                                qbr_error *error)
{
    const qb_field_list envelope =
        read_members(get_text(read_members(json, arena), "fields"), arena);
    qb_field_list columns = {0};
    for (size_t i = 0; i < envelope.count; i++) {
        const qb_field_list members = read_members(envelope.items[i].json, arena);
        if (qb_span_equal_text(get_text(members, "field"), "after"))
            columns = read_members(get_text(members, "fields"), arena);
    }
    *out = (debezium_schema){
        .columns = qb_arena_alloc_array(arena, columns.count + 1, sizeof *out->columns),
        .column_count = columns.count};
    bool is_valid = columns.count > 0;
    for (size_t i = 0; is_valid && !arena->failed && i < columns.count; i++)
        is_valid = read_column(&out->columns[i], columns.items[i].json, arena);
    if (is_valid && !arena->failed)
        out->types_header = format_types_header(out, arena);
    if (arena->failed)
        return qb_fail_memory(error);
    if (is_valid)
        return QBR_OK;
    (void)qb_fail(
        error, QBR_ITEM,
        "the message's schema is not that of a Debezium event with the columns of a table");
    qb_error_set_hint(error, "remove any transform that flattens the events");
    return QBR_ITEM;
}

size_t debezium_find_column(const debezium_schema *schema, qb_span name, size_t expected_index)
{
    if (expected_index < schema->column_count &&
        qb_span_equal(schema->columns[expected_index].name, name))
        return expected_index;
    size_t index = 0;
    while (index < schema->column_count && !qb_span_equal(schema->columns[index].name, name))
        index++;
    return index;
}

static sql_column_definition define_column(const debezium_column *column, qb_arena *arena)
{
    const debezium_type *type =
        column->type ? column->type : debezium_get_type(DEBEZIUM_TYPE_STRING);
    sql_column_definition definition = {.name = column->name.data,
                                        .family = type->family,
                                        .scale = QB_ANY_SCALE,
                                        .source_type = type->postgresql_type};
    if (column->is_array) {
        definition.family = SQL_FAMILY_LITERAL;
        definition.source_type =
            qb_arena_join(arena, qb_span_from_text(type->postgresql_type), qb_span_from_text("[]"))
                .data;
    } else if (type->family == SQL_FAMILY_INTEGER || type->family == SQL_FAMILY_FLOAT) {
        definition.size = type->size;
    } else if (type->family == SQL_FAMILY_TIME || type->family == SQL_FAMILY_TIMESTAMP) {
        definition.scale = type->size;
        definition.traits =
            type == debezium_get_type(DEBEZIUM_TYPE_ZONED_TIMESTAMP) ? SQL_TRAIT_TIME_ZONE : 0;
    } else if (type->encoding == DEBEZIUM_DECIMAL && column->scale >= 0 &&
               column->scale <= column->size && column->size > 0 && column->size <= 1000) {
        definition.size = column->size;
        definition.scale = column->scale;
        definition.source_type = "";
    }
    return definition;
}

void debezium_write_definition(qb_buffer *out, const debezium_schema *schema, sql_table_name name,
                               const size_t *key, size_t key_count, bool is_postgresql,
                               qb_arena *arena)
{
    sql_column_definition *columns =
        qb_arena_alloc_array(arena, schema->column_count, sizeof *columns);
    for (size_t i = 0; columns && i < schema->column_count; i++) {
        columns[i] = define_column(&schema->columns[i], arena);
        columns[i].traits |= SQL_TRAIT_APPROXIMATE;
        if (!is_postgresql)
            columns[i].source_type = "";
    }
    for (size_t i = 0; columns && i < key_count; i++) {
        columns[key[i]].key_position = i + 1;
        columns[key[i]].collation = schema->columns[key[i]].collation;
        columns[key[i]].traits |= SQL_TRAIT_NOT_NULL;
    }
    if (!arena->failed)
        sql_write_definition(out, &(sql_table_definition){name, schema->column_count, columns});
}
