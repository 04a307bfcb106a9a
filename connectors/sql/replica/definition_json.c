/* The JSON form of a definition. A column is an array, since many tables must fit in a header. */
#include "sql/replica/table_definition.h"

#include "format/json.h"

enum {
    ELEMENT_NAME,
    ELEMENT_FAMILY,
    ELEMENT_SIZE,
    ELEMENT_SCALE,
    ELEMENT_SOURCE_TYPE,
    ELEMENT_TRAITS,
    ELEMENT_KEY_POSITION, /* This and the collation are present only for a column of the key. */
    ELEMENT_COLLATION,
    ELEMENT_COUNT
};

enum {
    MAX_SCALE = 20000
};

static const char *const FAMILY_NAMES[SQL_FAMILY_COUNT] = {[SQL_FAMILY_TEXT] = "text",
                                                           [SQL_FAMILY_INTEGER] = "integer",
                                                           [SQL_FAMILY_DECIMAL] = "decimal",
                                                           [SQL_FAMILY_FLOAT] = "float",
                                                           [SQL_FAMILY_BOOLEAN] = "boolean",
                                                           [SQL_FAMILY_BINARY] = "binary",
                                                           [SQL_FAMILY_BITS] = "bits",
                                                           [SQL_FAMILY_JSON] = "json",
                                                           [SQL_FAMILY_DATE] = "date",
                                                           [SQL_FAMILY_TIME] = "time",
                                                           [SQL_FAMILY_DURATION] = "duration",
                                                           [SQL_FAMILY_TIMESTAMP] = "timestamp",
                                                           [SQL_FAMILY_UUID] = "uuid",
                                                           [SQL_FAMILY_LITERAL] = "literal",
                                                           [SQL_FAMILY_ANY] = "any"};

/* In the order of the bits of sql_column_trait. */
static const char *const TRAIT_NAMES[] = {"not null", "generated",     "auto",
                                          "unsigned", "zoned",         "bytes",
                                          "dynamic",  "text affinity", "approximate"};

static void add_string(qb_buffer *out, const char *prefix, const char *text)
{
    qb_buffer_add_text(out, prefix);
    if (text)
        qb_json_add_text(out, qb_span_from_text(text));
    else
        qb_buffer_add_text(out, "null");
}

static void write_column(qb_buffer *out, const sql_column_definition *column)
{
    add_string(out, "[", column->name);
    add_string(out, ",", FAMILY_NAMES[column->family]);
    qb_buffer_add_char(out, ',');
    qb_buffer_add_int(out, column->size);
    qb_buffer_add_char(out, ',');
    if (column->scale == QB_ANY_SCALE)
        qb_buffer_add_text(out, "null");
    else
        qb_buffer_add_int(out, column->scale);
    add_string(out, ",", column->source_type);
    qb_buffer_add_text(out, ",\"");
    const char *separator = "";
    for (size_t i = 0; i < QB_COUNT(TRAIT_NAMES); i++) {
        if (column->traits & 1U << i) {
            qb_buffer_printf(out, "%s%s", separator, TRAIT_NAMES[i]);
            separator = ",";
        }
    }
    qb_buffer_add_char(out, '"');
    if (column->key_position > 0) {
        qb_buffer_printf(out, ",%zu", column->key_position);
        add_string(out, ",", column->collation);
    }
    qb_buffer_add_char(out, ']');
}

void sql_write_definition(qb_buffer *out, const sql_table_definition *definition)
{
    add_string(out, "{\"schema\":", definition->name.schema);
    add_string(out, ",\"table\":", definition->name.table);
    qb_buffer_add_text(out, ",\"columns\":[");
    for (size_t i = 0; i < definition->column_count; i++) {
        qb_buffer_add_text(out, i > 0 ? "," : "");
        write_column(out, &definition->columns[i]);
    }
    qb_buffer_add_text(out, "]}");
}

/* Returns nullptr unless @p field is a string without a NUL. */
static const char *read_string(const qb_field *field, qb_arena *arena)
{
    if (field->type != QB_FIELD_STRING || qb_span_contains(field->text, '\0'))
        return nullptr;
    return field->text.size > 0 ? qb_arena_copy(arena, field->text).data : "";
}

static bool read_integer(const qb_field *field, int64_t min, int64_t max, int64_t *out)
{
    return field->type == QB_FIELD_NUMBER && qb_span_to_int(field->text, out) && *out >= min &&
           *out <= max;
}

static bool read_type(sql_column_definition *out, const qb_field *elements, qb_arena *arena)
{
    const char *traits = read_string(&elements[ELEMENT_TRAITS], arena);
    for (size_t i = 0; i < QB_COUNT(TRAIT_NAMES); i++)
        if (sql_has_trait(traits, TRAIT_NAMES[i]))
            out->traits |= 1U << i;
    while (out->family < SQL_FAMILY_COUNT &&
           !qb_span_equal_text(elements[ELEMENT_FAMILY].text, FAMILY_NAMES[out->family]))
        out->family++;
    out->source_type = read_string(&elements[ELEMENT_SOURCE_TYPE], arena);
    out->scale = QB_ANY_SCALE;
    const bool has_bit_count = out->family == SQL_FAMILY_INTEGER || out->family == SQL_FAMILY_FLOAT;
    return traits && out->family < SQL_FAMILY_COUNT && out->source_type &&
           (has_bit_count ? read_integer(&elements[ELEMENT_SIZE], 1, 64, &out->size)
                          : read_integer(&elements[ELEMENT_SIZE], 0, UINT32_MAX, &out->size)) &&
           (elements[ELEMENT_SCALE].type == QB_FIELD_NULL ||
            read_integer(&elements[ELEMENT_SCALE], -MAX_SCALE, MAX_SCALE, &out->scale));
}

static bool read_column(sql_column_definition *out, const qb_field_vector *elements,
                        qb_arena *arena)
{
    int64_t key_position = 0;
    if (elements->count != ELEMENT_KEY_POSITION && elements->count != ELEMENT_COUNT)
        return false;
    if (elements->count == ELEMENT_COUNT) {
        if (!read_integer(&elements->items[ELEMENT_KEY_POSITION], 1, QB_MAX_FIELDS, &key_position))
            return false;
        out->collation = read_string(&elements->items[ELEMENT_COLLATION], arena);
    }
    out->key_position = (size_t)key_position;
    out->name = read_string(&elements->items[ELEMENT_NAME], arena);
    return out->name && read_type(out, elements->items, arena);
}

/* Whether the key's positions are the numbers from 1 to the key's column count. */
static bool has_valid_key(const sql_table_definition *definition, qb_arena *arena)
{
    size_t key_count = 0;
    for (size_t i = 0; i < definition->column_count; i++)
        key_count += definition->columns[i].key_position > 0 ? 1 : 0;
    bool *is_used = qb_arena_alloc_array(arena, key_count + 1, sizeof *is_used);
    for (size_t i = 0; is_used && i < definition->column_count; i++) {
        const size_t position = definition->columns[i].key_position;
        if (position > key_count || (position > 0 && is_used[position]))
            return false;
        is_used[position] = true;
    }
    return key_count > 0;
}

static qbr_status read_columns(sql_table_definition *out, qb_span json, qb_arena *arena,
                               qbr_error *error)
{
    qb_field_vector columns = {0};
    qb_field_vector elements = {0};
    qbr_status status = qb_json_read(json, QB_JSON_ARRAY, &columns, arena, error);
    out->column_count = columns.count;
    out->columns = qb_arena_alloc_array(arena, columns.count, sizeof *out->columns);
    for (size_t i = 0; i < columns.count && status == QBR_OK && !arena->failed; i++) {
        status = qb_json_read(columns.items[i].json, QB_JSON_ARRAY, &elements, arena, error);
        if (status == QBR_OK && !read_column(&out->columns[i], &elements, arena))
            status = qb_fail(error, QBR_ITEM, "column %zu of table \"%s\" is invalid: %.*s", i + 1,
                             out->name.table, QB_SPAN_ARGS(columns.items[i].json));
    }
    QB_VECTOR_FREE(&columns);
    QB_VECTOR_FREE(&elements);
    if (status == QBR_OK && !arena->failed && !has_valid_key(out, arena))
        status = qb_fail(error, QBR_ITEM, "table \"%s\" has no valid key", out->name.table);
    return arena->failed ? qb_fail_memory(error) : status;
}

qbr_status sql_read_definition(sql_table_definition *out, qb_span json, qb_arena *arena,
                               qbr_error *error)
{
    qb_field_vector members = {0};
    qb_span columns = {0};
    *out = (sql_table_definition){0};
    const qbr_status status = qb_json_read(json, QB_JSON_OBJECT, &members, arena, error);
    for (size_t i = 0; status == QBR_OK && i < members.count; i++) {
        const qb_field *member = &members.items[i];
        if (qb_span_equal_text(member->name, "schema"))
            out->name.schema = read_string(member, arena);
        else if (qb_span_equal_text(member->name, "table"))
            out->name.table = read_string(member, arena);
        else if (qb_span_equal_text(member->name, "columns"))
            columns = member->json;
    }
    QB_VECTOR_FREE(&members);
    if (status != QBR_OK)
        return status;
    if (!out->name.schema || !out->name.table || !*out->name.table || !columns.data)
        return qb_fail(error, QBR_ITEM, "a table lacks \"schema\", \"table\" or \"columns\"");
    return read_columns(out, columns, arena, error);
}
