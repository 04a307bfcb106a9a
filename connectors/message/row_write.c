#include "message/row.h"

#include <stdlib.h>

#include "base/utf8.h"
#include "base/vector.h"
#include "format/json.h"
#include "format/json_space.h"
#include "message/group.h"
#include "message/outbox.h"

struct qb_row_writer {
    const qb_column *columns;
    size_t count;
    size_t body_column_count;
    qb_arena arena;
    bool is_xml;
    qb_span body_prefix, body_suffix;
    qb_span types_header; /* The first header of every message. */
    qb_span *keys;        /* For each column, its JSON key prefix or its XML element name. */
    qb_template subject, group;
    qb_header_writer header_writer;
    bool has_column_body;
    bool *is_sent; /* For each column: see qb_row_writer_forbid_loss(). */
    bool needs_exact_group;
    qb_span content_type; /* Or "no value". */
    qb_buffer body;
    qb_buffer label; /* The subject or the group. */
    qb_buffer headers;
    qb_buffer scratch;
};

static qbr_status parse_template(qb_row_writer *writer, const char *property, const char *text,
                                 qb_template *out, qbr_error *error)
{
    return qb_template_parse(out, property, text, writer->columns, writer->count, &writer->arena,
                             error);
}

qbr_status qb_row_writer_set_properties(qb_row_writer *writer, const qb_row_properties *properties,
                                        qbr_error *error)
{
    qb_header_writer *header_writer = &writer->header_writer;
    writer->has_column_body = properties->has_column_body;
    writer->content_type = qb_span_from_text(properties->content_type);
    if (properties->has_column_body)
        writer->types_header = (qb_span){"", 0};
    for (const char *const *pair = properties->headers; pair && *pair; pair++)
        if (qb_header_writer_add(header_writer, *pair, writer->columns, writer->count,
                                 &writer->arena, error) != QBR_OK)
            return error->status;
    if (properties->headers_column) {
        header_writer->cell_index = qb_column_find(writer->columns, writer->count,
                                                   qb_span_from_text(properties->headers_column));
        if (header_writer->cell_index == writer->count)
            return qb_fail_as(error, QBR_FAILED, QBR_CAUSE_NOT_FOUND,
                              "--headers names column \"%s\", which does not exist",
                              properties->headers_column);
        header_writer->column = &writer->columns[header_writer->cell_index];
    }
    return properties->group
               ? parse_template(writer, "group", properties->group, &writer->group, error)
               : QBR_OK;
}

/* Claims the cells of the templates that have @p column_count columns. The group is the last, since
 * it may be hashed. */
static void claim_template_cells(qb_row_writer *writer, size_t column_count)
{
    for (size_t i = 0; i < writer->header_writer.templates.count; i++) {
        qb_template *header = &writer->header_writer.templates.items[i].value;
        if (qb_template_count_columns(header) == column_count)
            qb_template_claim_cells(header, writer->is_sent);
    }
    if (qb_template_count_columns(&writer->subject) == column_count)
        qb_template_claim_cells(&writer->subject, writer->is_sent);
    if (qb_template_count_columns(&writer->group) == column_count)
        qb_template_claim_cells(&writer->group, writer->is_sent);
}

/* Each column is recovered from the first of these that has it: the body, a header of only that
 * column, and the template with the fewest columns. */
void qb_row_writer_forbid_loss(qb_row_writer *writer)
{
    qb_header_writer *header_writer = &writer->header_writer;
    size_t max_column_count = qb_max(writer->subject.segments.count, writer->group.segments.count);
    for (size_t i = 0; i < writer->body_column_count; i++)
        writer->is_sent[i] = true;
    if (header_writer->column)
        writer->is_sent[header_writer->cell_index] = true;
    for (size_t i = 0; i < header_writer->templates.count; i++) {
        qb_template *header = &header_writer->templates.items[i].value;
        max_column_count = qb_max(max_column_count, header->segments.count);
        if (header->omits_null)
            qb_template_claim_cells(header, writer->is_sent);
    }
    for (size_t column_count = 1; column_count <= max_column_count; column_count++)
        claim_template_cells(writer, column_count);
    for (size_t i = 0; i < writer->group.segments.count; i++)
        writer->needs_exact_group |= writer->group.segments.items[i].is_only_copy;
}

bool qb_row_writer_sends_column(const qb_row_writer *writer, size_t index)
{
    return writer->is_sent[index];
}

bool qb_row_writer_has_template_column(const qb_row_writer *writer, size_t index)
{
    for (size_t i = 0; i < writer->header_writer.templates.count; i++)
        if (qb_template_has_cell(&writer->header_writer.templates.items[i].value, index))
            return true;
    return qb_template_has_cell(&writer->subject, index) ||
           qb_template_has_cell(&writer->group, index);
}

static qb_span move_body_to_arena(qb_row_writer *writer)
{
    const qb_span copy = qb_arena_copy(&writer->arena, qb_buffer_get_span(&writer->body));
    writer->body.size = 0;
    return copy;
}

static void format_root_tags(qb_row_writer *writer, qb_span root)
{
    qb_buffer_add_text(&writer->body, "<?xml version=\"1.0\"?><");
    qb_xml_add_name(&writer->body, root);
    qb_buffer_add_text(&writer->body, " xmlns:xsi=\"" QB_XSI "\" xmlns:xsd=\"" QB_XSD "\">");
    writer->body_prefix = move_body_to_arena(writer);
    qb_buffer_add_text(&writer->body, "</");
    qb_xml_add_name(&writer->body, root);
    qb_buffer_add_char(&writer->body, '>');
    writer->body_suffix = move_body_to_arena(writer);
}

static qbr_status format_keys(qb_row_writer *writer, qbr_error *error)
{
    writer->keys =
        qb_arena_alloc_array(&writer->arena, writer->body_column_count, sizeof *writer->keys);
    for (size_t i = 0; writer->keys && i < writer->body_column_count; i++) {
        const qb_span name = writer->columns[i].name;
        if (!qb_utf8_is_valid(name) || (writer->is_xml && name.size == 0))
            return qb_fail(error, QBR_FAILED, "the name of column %zu is empty or not UTF-8",
                           i + 1);
        if (writer->is_xml) {
            qb_xml_add_name(&writer->body, name);
        } else {
            qb_buffer_add(&writer->body, ",", i > 0);
            qb_json_add_string(&writer->body, name);
            qb_buffer_add_char(&writer->body, ':');
        }
        writer->keys[i] = move_body_to_arena(writer);
    }
    qb_buffer_add(&writer->body, QB_TYPES_HEADER, sizeof QB_TYPES_HEADER);
    qb_source_types_write(&writer->body, writer->columns, writer->body_column_count,
                          writer->is_xml);
    qb_buffer_add_char(&writer->body, '\0');
    writer->types_header = move_body_to_arena(writer);
    return writer->arena.failed || writer->body.failed ? qb_fail_memory(error) : QBR_OK;
}

qbr_status qb_row_writer_open(qb_row_writer **out, const qb_column *columns, size_t count,
                              size_t body_column_count, const char *subject, const char *root,
                              qbr_error *error)
{
    qb_row_writer *writer = calloc(1, sizeof *writer);
    if (!writer)
        return qb_fail_memory(error);
    *writer = (qb_row_writer){.columns = columns,
                              .count = count,
                              .body_column_count = body_column_count,
                              .is_xml = root != nullptr,
                              .body_prefix = qb_span_from_text("{"),
                              .body_suffix = qb_span_from_text("}")};
    writer->is_sent = qb_arena_alloc_array(&writer->arena, count, sizeof *writer->is_sent);
    if (root)
        format_root_tags(writer, qb_span_from_text(root));
    qbr_status status = parse_template(writer, "subject", subject, &writer->subject, error);
    if (status == QBR_OK)
        status = format_keys(writer, error);
    if (status != QBR_OK) {
        qb_row_writer_free(writer);
        return status;
    }
    *out = writer;
    return QBR_OK;
}

static bool write_json(qb_row_writer *writer, size_t column, const qb_field *field)
{
    qb_buffer_add_span(&writer->body, writer->keys[column]);
    if (field->type == QB_FIELD_STRING)
        return qb_json_add_string(&writer->body, field->text);
    qb_buffer_add_span(&writer->body,
                       field->type == QB_FIELD_NULL ? qb_span_from_text("null") : field->text);
    if (field->type == QB_FIELD_NESTED && qb_span_starts_with(qb_span_trim(field->text), "n")) {
        qb_buffer_add_text(&writer->headers, QB_JSON_NULL_HEADER);
        qb_headers_add(&writer->headers, writer->columns[column].name, qb_span_from_text("true"));
    }
    return true;
}

static bool write_xml(qb_row_writer *writer, size_t column, const qb_field *field)
{
    const qb_kind kind = writer->columns[column].kind;
    const bool is_real = kind == QB_FLOAT || kind == QB_DOUBLE || kind == QB_SINGLE;
    qb_span text = field->text;
    qb_buffer_add_char(&writer->body, '<');
    qb_buffer_add_span(&writer->body, writer->keys[column]);
    if (field->type == QB_FIELD_NULL) {
        qb_buffer_add_text(&writer->body, " xsi:nil=\"true\"/>");
        return true;
    }
    if (is_real && (qb_span_equal_text(text, "Infinity") || qb_span_equal_text(text, "-Infinity")))
        text = qb_span_from_text(text.data[0] == '-' ? "-INF" : "INF");
    if (kind == QB_ANY && field->type == QB_FIELD_NUMBER)
        qb_buffer_add_text(&writer->body, qb_span_contains(text, '.') || qb_span_contains(text, 'e')
                                              ? " xsi:type=\"xsd:double\""
                                              : " xsi:type=\"xsd:long\"");
    qb_buffer_add_char(&writer->body, '>');
    const bool is_written = qb_xml_add_text(&writer->body, text);
    qb_buffer_add_text(&writer->body, "</");
    qb_buffer_add_span(&writer->body, writer->keys[column]);
    qb_buffer_add_char(&writer->body, '>');
    return is_written;
}

/* Replaces the text of @p field, the JSON value in @p cell, with its lossless encoding. */
static void encode_json_space(qb_row_writer *writer, const qb_column *column, qb_span cell,
                              qb_field *field)
{
    const qb_span json = qb_span_skip(cell, column->is_dynamic ? 1 : 0);
    if (!qb_json_space_needs_encoding(json))
        return;
    qb_buffer header_value = {0};
    writer->scratch.size = 0;
    qb_json_space_encode(&writer->scratch, &header_value, json);
    field->text = qb_buffer_get_span(&writer->scratch);
    qb_buffer_add_text(&writer->headers, QB_JSON_SPACE_HEADER);
    qb_headers_add(&writer->headers, column->name, qb_buffer_get_span(&header_value));
    writer->headers.failed |= header_value.failed;
    qb_buffer_free(&header_value);
}

void qb_add_storage_headers(qb_buffer *headers, qb_span name, const qb_column *column, qb_span cell,
                            const char *stored_as)
{
    if (stored_as) {
        qb_buffer_add_text(headers, QB_STORED_AS_HEADER);
        qb_headers_add(headers, name, qb_span_from_text(stored_as));
    }
    const qb_span stored_text = column->is_dynamic && !stored_as
                                    ? qb_get_stored_time_text(column, cell)
                                    : (qb_span){nullptr, 0};
    if (stored_text.data) {
        qb_buffer_add_text(headers, QB_STORED_TEXT_HEADER);
        qb_headers_add(headers, name, stored_text);
    }
}

static bool write_value(qb_row_writer *writer, size_t column, qb_span cell)
{
    qb_field field;
    const char *stored_as =
        qb_cell_export(&writer->columns[column], cell, &field, &writer->scratch);
    qb_add_storage_headers(&writer->headers, writer->columns[column].name, &writer->columns[column],
                           cell, stored_as);
    if (field.type == QB_FIELD_NESTED)
        encode_json_space(writer, &writer->columns[column], cell, &field);
    return writer->is_xml ? write_xml(writer, column, &field) : write_json(writer, column, &field);
}

static qbr_status write_subject(qb_row_writer *writer, const qb_span *cells, qb_message *message,
                                qb_arena *arena, qbr_error *error)
{
    const qb_template_segment *first = writer->subject.segments.items;
    if (writer->subject.segments.count == 1 && !first->column &&
        !first->text.data[first->text.size]) {
        message->subject = first->text;
        return QBR_OK;
    }
    writer->label.size = 0;
    if (qb_template_expand(&writer->subject, cells, &writer->label, &writer->scratch, error) !=
        QBR_OK)
        return error->status;
    message->subject = qb_arena_copy(arena, qb_buffer_get_span(&writer->label));
    return QBR_OK;
}

static qbr_status write_group(qb_row_writer *writer, const qb_span *cells, qb_message *message,
                              qb_arena *arena, qbr_error *error)
{
    writer->label.size = 0;
    if (qb_template_expand(&writer->group, cells, &writer->label, &writer->scratch, error) !=
        QBR_OK)
        return error->status;
    const qb_span group = qb_buffer_get_span(&writer->label);
    message->group = qb_group_copy_to_arena(group, arena);
    if (writer->needs_exact_group && !arena->failed && group.size > 0 &&
        !qb_span_equal(message->group, group))
        return qb_fail(
            error, QBR_ITEM,
            "the group is the only copy of a column, and is over %d bytes or is not text",
            QB_LABEL_LIMIT);
    return QBR_OK;
}

static qbr_status write_fields(qb_row_writer *writer, const qb_span *cells, qb_message *message,
                               qb_arena *arena, qbr_error *error)
{
    qb_buffer_clear(&writer->body);
    qb_buffer_add_span(&writer->body, writer->body_prefix);
    for (size_t i = 0; i < writer->body_column_count; i++)
        if (!write_value(writer, i, cells[i]))
            return qb_fail(error, QBR_ITEM, "column \"%.*s\" contains text that is not UTF-8%s",
                           QB_SPAN_ARGS(writer->columns[i].name),
                           writer->is_xml ? ", or a control character that XML does not allow"
                                          : "");
    qb_buffer_add_span(&writer->body, writer->body_suffix);
    message->body = qb_arena_copy(arena, qb_buffer_get_span(&writer->body));
    message->content_type = qb_span_from_text(writer->is_xml ? QB_XML_TYPE : QB_JSON_TYPE);
    return QBR_OK;
}

qbr_status qb_row_write(qb_row_writer *writer, const qb_span *cells, qb_message *message,
                        qb_arena *arena, qbr_error *error)
{
    writer->headers.size = 0;
    qbr_status status = writer->has_column_body
                            ? qb_write_column_body(writer->columns, cells[0], message,
                                                   &writer->headers, &writer->scratch, arena, error)
                            : write_fields(writer, cells, message, arena, error);
    if (status == QBR_OK)
        status =
            qb_header_writer_write(&writer->header_writer, cells, &writer->headers, arena, error);
    if (status == QBR_OK)
        status = write_subject(writer, cells, message, arena, error);
    if (status == QBR_OK && writer->group.segments.count > 0)
        status = write_group(writer, cells, message, arena, error);
    if (status != QBR_OK)
        return status;
    if (writer->content_type.data)
        message->content_type = writer->content_type;
    message->headers = writer->types_header;
    if (writer->headers.size > 0)
        message->headers =
            qb_arena_join(arena, message->headers, qb_buffer_get_span(&writer->headers));
    if (arena->failed || writer->body.failed || writer->scratch.failed || writer->headers.failed ||
        writer->label.failed)
        return qb_fail_memory(error);
    return QBR_OK;
}

void qb_row_writer_free(qb_row_writer *writer)
{
    if (!writer)
        return;
    qb_arena_free(&writer->arena);
    QB_VECTOR_FREE(&writer->subject.segments);
    QB_VECTOR_FREE(&writer->group.segments);
    qb_header_writer_free(&writer->header_writer);
    qb_buffer_free(&writer->body);
    qb_buffer_free(&writer->label);
    qb_buffer_free(&writer->headers);
    qb_buffer_free(&writer->scratch);
    free(writer);
}
