#include "message/row.h"

#include "format/json.h"
#include "format/json_space.h"
#include "format/number.h"

size_t qb_column_find(const qb_column *columns, size_t count, qb_span name)
{
    size_t found = count;
    size_t match_count = 0;
    for (size_t i = 0; i < count; i++) {
        if (qb_span_equal(columns[i].name, name))
            return i;
        if (qb_span_equal_fold(columns[i].name, name)) {
            found = i;
            match_count++;
        }
    }
    return match_count == 1 ? found : count;
}

void qb_row_reader_set_columns(qb_row_reader *reader, const qb_column *columns, size_t count)
{
    reader->columns = columns;
    reader->count = count;
    reader->source_types.count = 0;
}

void qb_row_reader_set_aliases(qb_row_reader *reader, const qb_field_alias *aliases, size_t count)
{
    reader->aliases = aliases;
    reader->alias_count = count;
    reader->source_types.count = 0;
}

static qb_span resolve_alias(const qb_row_reader *reader, qb_span field)
{
    for (size_t i = 0; i < reader->alias_count; i++)
        if (qb_span_equal(reader->aliases[i].field, field))
            return reader->aliases[i].column;
    for (size_t i = 0; reader->ignores_alias_case && i < reader->alias_count; i++)
        if (qb_span_equal_fold(reader->aliases[i].field, field))
            return reader->aliases[i].column;
    return field;
}

size_t qb_row_reader_find_column(const qb_row_reader *reader, qb_span field)
{
    return qb_column_find(reader->columns, reader->count, resolve_alias(reader, field));
}

static qbr_status parse_types_header(qb_row_reader *reader, qb_span name, qb_span json,
                                     qb_source_column *types, qb_arena *arena, qbr_error *error)
{
    qb_field_vector *entries = &reader->type_entries;
    if (!qb_span_equal_text(name, QB_TYPES_HEADER))
        return qb_fail(error, QBR_ITEM,
                       "header \"%.*s\" needs a newer qbridge: this version reads " QB_TYPES_HEADER,
                       QB_SPAN_ARGS(name));
    if (qb_json_read(json, QB_JSON_OBJECT, entries, arena, error) != QBR_OK) {
        qb_error_add_prefix(error, "header " QB_TYPES_HEADER " is malformed");
        return error->status;
    }
    reader->has_types = true;
    for (size_t i = 0; i < reader->count; i++)
        types[i].type = QB_FROM_TEXT;
    for (size_t i = 0; i < entries->count; i++) {
        const qb_field *entry = &entries->items[i];
        const size_t index = qb_row_reader_find_column(reader, entry->name);
        if (index < reader->count && !qb_source_column_parse(entry->text, &types[index]))
            return qb_fail(error, QBR_ITEM,
                           "header " QB_TYPES_HEADER " gives column \"%.*s\" the unknown type %.*s",
                           QB_SPAN_ARGS(entry->name), QB_SPAN_ARGS(entry->json));
    }
    return QBR_OK;
}

static qbr_status read_headers(qb_row_reader *reader, qb_span headers, qb_arena *arena,
                               qbr_error *error)
{
    if (reader->source_types.count > 0 &&
        qb_span_equal(headers, qb_buffer_get_span(&reader->headers)))
        return QBR_OK;
    reader->source_types.count = reader->headers.size = 0;
    reader->has_types = reader->has_value_headers = false;
    qb_buffer_add_span(&reader->headers, headers);
    qb_source_column *types = QB_VECTOR_EXTEND(&reader->source_types, reader->count);
    qbr_status status = !types || reader->headers.failed ? qb_fail_memory(error) : QBR_OK;
    for (qb_span name, value; status == QBR_OK && qb_headers_next(&headers, &name, &value);) {
        if (qb_span_starts_with(name, QB_TYPES_HEADER_PREFIX))
            status = parse_types_header(reader, name, value, types, arena, error);
        else if (qb_span_starts_with(name, QB_JSON_NULL_HEADER) ||
                 qb_span_starts_with(name, QB_JSON_SPACE_HEADER) ||
                 qb_span_starts_with(name, QB_STORED_AS_HEADER) ||
                 qb_span_starts_with(name, QB_STORED_TEXT_HEADER))
            reader->has_value_headers = true;
    }
    if (status != QBR_OK)
        reader->source_types.count = 0;
    return status;
}

static qb_span find_value_header(const qb_row_reader *reader, const char *prefix, qb_span key)
{
    if (!reader->has_value_headers)
        return (qb_span){nullptr, 0};
    qb_span remaining = qb_buffer_get_span(&reader->headers);
    for (qb_span name, value; qb_headers_next(&remaining, &name, &value);)
        if (qb_span_starts_with(name, prefix) &&
            qb_span_equal(qb_span_skip(name, strlen(prefix)), key))
            return value;
    return (qb_span){nullptr, 0};
}

/* In a message without source types, @p column determines the type of an XML element. */
static qb_source_type infer_element_type(const qb_column *column)
{
    return column->kind == QB_JSON ? QB_FROM_JSON : QB_FROM_STRING;
}

/* Sets the type and text of an XML element's @p field as a JSON body would. Returns false if the
 * text must be JSON and is not. */
static bool resolve_element(qb_value *value, qb_field *field, const qb_column *column,
                            qb_arena *arena)
{
    qb_number number;
    if (value->type == QB_FROM_STRING)
        value->type = infer_element_type(column);
    if (value->type == QB_FROM_JSON)
        return qb_json_read_value(field->text, field, arena);
    if (value->type == QB_FROM_STRING && column->kind != QB_TEXT && column->kind != QB_ANY)
        field->text = qb_span_trim(field->text);
    if (value->type == QB_FROM_NUMBER && qb_span_equal_text(field->text, "INF"))
        field->text = qb_span_from_text("Infinity");
    if (value->type == QB_FROM_NUMBER && qb_span_equal_text(field->text, "-INF"))
        field->text = qb_span_from_text("-Infinity");
    if (value->type == QB_FROM_BOOLEAN && qb_number_parse(&number, field->text))
        value->type = QB_FROM_NUMBER;
    return true;
}

/* Fills @p value in place: copying the struct just after writing its members stalls the CPU. */
static void describe_value(const qb_row_reader *reader, qb_source_column source,
                           const qb_field *field, qb_value *value)
{
    *value =
        (qb_value){.field = field,
                   .type = source.type,
                   .stored_text = find_value_header(reader, QB_STORED_TEXT_HEADER, field->name),
                   .is_declared = reader->has_types || source.is_declared};
    qb_value_resolve_type(value, find_value_header(reader, QB_STORED_AS_HEADER, field->name));
}

static void decode_json_space(qb_field *field, qb_span header_value, qb_arena *arena)
{
    qb_buffer original = {0};
    qb_json_space_decode(&original, qb_span_trim(field->json), header_value);
    field->json = qb_arena_copy(arena, qb_buffer_get_span(&original));
    arena->failed |= original.failed;
    qb_buffer_free(&original);
}

/* .NET writes an empty array as an empty element. */
static bool has_elements(const qb_field *field, const qb_column *column, qb_source_type type)
{
    return field->type == QB_FIELD_MARKUP ||
           (field->type == QB_FIELD_UNTYPED && field->text.size == 0 && type == QB_FROM_STRING &&
            (column->syntax == QB_SYNTAX_ARRAY || column->kind == QB_JSON));
}

static qbr_status convert_elements(qb_field *field, const qb_column *column, qb_arena *arena,
                                   qbr_error *error)
{
    if (column->syntax != QB_SYNTAX_ARRAY && column->kind != QB_JSON)
        return qb_fail(error, QBR_ITEM,
                       "element \"%.*s\" has elements or attributes, which only a JSON or an array "
                       "column can hold",
                       QB_SPAN_ARGS(field->name));
    if (field->type == QB_FIELD_MARKUP)
        return qb_xml_convert_to_json(field, column->kind != QB_JSON, arena, error);
    field->type = QB_FIELD_NESTED;
    field->text = field->json = qb_span_from_text("[]");
    return QBR_OK;
}

static qbr_status read_cell(qb_row_reader *reader, size_t index, const qb_field *field,
                            qb_source_column source, qb_span *cell, qbr_error *error)
{
    const qb_column *column = &reader->columns[index];
    *cell = (qb_span){nullptr, 0};
    /* A value that its source computed from the rest of the row is not data. */
    if (column->is_row_version || (column->is_generated && source.is_generated))
        return QBR_OK;
    if (field->type == QB_FIELD_NULL &&
        !find_value_header(reader, QB_JSON_NULL_HEADER, field->name).data) {
        /* A sender may request a generated key with null. In an offered row, null is a value. */
        if (!column->replaces_null && !(column->generates_for_null && reader->has_types))
            return QBR_OK;
        return qb_fail(error, QBR_ITEM,
                       "the value for column \"%.*s\" is null, but the column is NOT NULL",
                       QB_SPAN_ARGS(column->name));
    }
    qb_field resolved = *field;
    qb_value value;
    if (has_elements(field, column, source.type) &&
        convert_elements(&resolved, column, reader->converter.arena, error) != QBR_OK)
        return error->status;
    describe_value(reader, source, &resolved, &value);
    if (resolved.type == QB_FIELD_UNTYPED &&
        !resolve_element(&value, &resolved, column, reader->converter.arena))
        return qb_fail(error, QBR_ITEM, "the value for column \"%.*s\" is not JSON: %.*s",
                       QB_SPAN_ARGS(column->name), QB_SPAN_ARGS(field->text));
    const qb_span space_header = find_value_header(reader, QB_JSON_SPACE_HEADER, field->name);
    if (space_header.data && value.type == QB_FROM_JSON)
        decode_json_space(&resolved, space_header, reader->converter.arena);
    return qb_convert_to_cell(&reader->converter, column, &value, cell, error);
}

static qbr_status set_cell(qb_row_reader *reader, size_t index, const qb_field *field,
                           qb_source_column source, qb_span *cells, bool *has_value,
                           qbr_error *error)
{
    if (has_value[index])
        return qb_fail(error, QBR_ITEM, "the message has two values for column \"%.*s\"",
                       QB_SPAN_ARGS(reader->columns[index].name));
    has_value[index] = true;
    const qbr_status status = read_cell(reader, index, field, source, &cells[index], error);
    if (status == QBR_ITEM)
        reader->failed_column_number = index + 1;
    return status;
}

/* Keys usually come in column order, so @p index_hint, the index after the previous match, is tried
 * first. */
static size_t find_column_with_hint(const qb_row_reader *reader, size_t index_hint, qb_span key)
{
    if (index_hint < reader->count && qb_span_equal(reader->columns[index_hint].name, key))
        return index_hint;
    return qb_column_find(reader->columns, reader->count, key);
}

qbr_status qb_fail_missing_value(const qb_column *column, qbr_error *error)
{
    return qb_fail_as(error, QBR_ITEM, QBR_CAUSE_MISFIT,
                      "the message has no value for column \"%.*s\", which is NOT NULL and "
                      "has no default",
                      QB_SPAN_ARGS(column->name));
}

qbr_status qb_row_read(qb_row_reader *reader, const qb_message *message, qb_span *cells,
                       bool *has_value, qb_arena *arena, qbr_error *error)
{
    if (qb_document_read(&reader->document, message, arena, error) != QBR_OK)
        return error->status;
    return qb_row_read_fields(reader, qb_document_get_fields(&reader->document), message->headers,
                              cells, has_value, arena, error);
}

qbr_status qb_row_read_fields(qb_row_reader *reader, qb_field_list fields, qb_span headers,
                              qb_span *cells, bool *has_value, qb_arena *arena, qbr_error *error)
{
    qbr_status status = read_headers(reader, headers, arena, error);
    reader->converter.allows_rounding = reader->allows_rounding;
    reader->converter.arena = arena;
    memset(has_value, 0, reader->count * sizeof *has_value);
    size_t next = 0;
    for (size_t i = 0; i < fields.count && status == QBR_OK; i++) {
        const qb_field *field = &fields.items[i];
        const size_t index =
            find_column_with_hint(reader, next, resolve_alias(reader, field->name));
        if (index == reader->count && reader->ignores_unknown_keys)
            continue;
        if (index == reader->count)
            return qb_fail_as(error, QBR_ITEM, QBR_CAUSE_MISFIT, "the table has no column \"%.*s\"",
                              QB_SPAN_ARGS(field->name));
        next = index + 1;
        status = set_cell(reader, index, field, reader->source_types.items[index], cells, has_value,
                          error);
    }
    for (size_t i = 0; i < reader->mapped_values.count && status == QBR_OK; i++) {
        const qb_mapped_value *value = &reader->mapped_values.items[i];
        qb_field field = value->field;
        /* No header of a top-level field applies, and an error names the element. */
        if (field.type != QB_FIELD_MARKUP && !value->source.is_declared)
            field.name = qb_span_from_text("");
        reader->converter.allows_rounding = reader->allows_rounding || value->allows_rounding;
        status = set_cell(reader, value->column, &field, value->source, cells, has_value, error);
    }
    for (size_t i = 0; i < reader->count && status == QBR_OK; i++) {
        const qb_column *column = &reader->columns[i];
        if (column->is_required && !has_value[i] && !reader->allows_missing_values)
            return qb_fail_missing_value(column, error);
        if (column->is_generated && !has_value[i])
            cells[i] = (qb_span){nullptr, 0};
        has_value[i] &= !column->is_generated;
    }
    return status;
}

void qb_row_reader_free(qb_row_reader *reader)
{
    qb_document_free(&reader->document);
    QB_VECTOR_FREE(&reader->type_entries);
    QB_VECTOR_FREE(&reader->mapped_values);
    qb_converter_free(&reader->converter);
    qb_buffer_free(&reader->headers);
    QB_VECTOR_FREE(&reader->source_types);
}
