#include "format/source_type.h"

#include "format/json.h"

#define GENERATED_KEYWORD "generated"

static const char *const TYPE_NAMES[QB_SOURCE_TYPE_COUNT] = {
    [QB_FROM_TEXT] = "text",
    [QB_FROM_NUMBER] = "number",
    [QB_FROM_BOOLEAN] = "boolean",
    [QB_FROM_BINARY] = "binary",
    [QB_FROM_BITS] = "bits",
    [QB_FROM_JSON] = "json",
    [QB_FROM_TIME] = "time",
    [QB_FROM_LITERAL] = "literal",
    [QB_FROM_ANY] = "any",
    [QB_FROM_BIT_ARRAY] = "bit array",
    [QB_FROM_NUMBER_ARRAY] = "number array",
};

static const qb_source_type TYPE_OF_KIND[QB_KIND_COUNT] = {
    [QB_TEXT] = QB_FROM_TEXT,       [QB_INTEGER] = QB_FROM_NUMBER,
    [QB_DECIMAL] = QB_FROM_NUMBER,  [QB_FLOAT] = QB_FROM_NUMBER,
    [QB_DOUBLE] = QB_FROM_NUMBER,   [QB_SINGLE] = QB_FROM_NUMBER,
    [QB_BOOLEAN] = QB_FROM_BOOLEAN, [QB_BINARY] = QB_FROM_BINARY,
    [QB_HEX] = QB_FROM_BINARY,      [QB_BITS] = QB_FROM_BITS,
    [QB_JSON] = QB_FROM_JSON,       [QB_DATE] = QB_FROM_TIME,
    [QB_TIME] = QB_FROM_TIME,       [QB_TIMESTAMP] = QB_FROM_TIME,
    [QB_ZONED] = QB_FROM_TIME,      [QB_LITERAL] = QB_FROM_LITERAL,
    [QB_ARRAY] = QB_FROM_LITERAL,   [QB_ZONED_LIST] = QB_FROM_LITERAL,
    [QB_ANY] = QB_FROM_ANY,
};

qb_source_type qb_get_source_type(const qb_column *column)
{
    if (column->is_number_array)
        return QB_FROM_NUMBER_ARRAY;
    return column->is_bit_array ? QB_FROM_BIT_ARRAY : TYPE_OF_KIND[column->kind];
}

const char *qb_source_type_get_name(qb_source_type type)
{
    return TYPE_NAMES[type];
}

void qb_source_types_write(qb_buffer *out, const qb_column *columns, size_t column_count,
                           bool is_xml)
{
    const char *separator = "";
    qb_buffer_add_char(out, '{');
    for (size_t i = 0; i < column_count; i++) {
        const qb_source_type type = qb_get_source_type(&columns[i]);
        const bool is_inferable = !is_xml && (type == QB_FROM_NUMBER || type == QB_FROM_BOOLEAN);
        const bool has_name = type != QB_FROM_TEXT && !is_inferable;
        if (!has_name && !columns[i].is_generated)
            continue;
        qb_buffer_add_text(out, separator);
        qb_json_add_text(out, columns[i].name);
        if (!columns[i].is_generated)
            qb_buffer_printf(out, ":\"%s\"", TYPE_NAMES[type]);
        else if (has_name)
            qb_buffer_printf(out, ":\"" GENERATED_KEYWORD " %s\"", TYPE_NAMES[type]);
        else
            qb_buffer_add_text(out, ":\"" GENERATED_KEYWORD "\"");
        separator = ",";
    }
    qb_buffer_add_char(out, '}');
}

bool qb_source_column_parse(qb_span text, qb_source_column *out)
{
    qb_span name = text;
    out->type = QB_FROM_TEXT;
    out->is_generated = qb_span_equal_text(qb_span_split(&name, ' '), GENERATED_KEYWORD);
    if (!out->is_generated)
        name = text;
    else if (!name.data)
        return true;
    for (size_t type = QB_FROM_TEXT; type < QB_SOURCE_TYPE_COUNT; type++) {
        if (qb_span_equal_text(name, TYPE_NAMES[type])) {
            out->type = (qb_source_type)type;
            return true;
        }
    }
    return false;
}
