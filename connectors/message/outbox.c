#include "message/outbox.h"

#include "base/utf8.h"
#include "format/binary.h"
#include "format/json.h"
#include "format/json_space.h"
#include "message/group.h"
#include "message/row.h"

/* A row must not route its message, change how a take reads it, or have a header replaced. */
bool qb_is_reserved_header(qb_span name)
{
    static const char *const prefixes[] = {"qbridge-",          QB_TYPES_HEADER_PREFIX,
                                           QB_JSON_NULL_HEADER, QB_JSON_SPACE_HEADER,
                                           QB_STORED_AS_HEADER, QB_STORED_TEXT_HEADER};
    for (size_t i = 0; i < QB_COUNT(prefixes); i++)
        if (qb_span_starts_with(name, prefixes[i]))
            return true;
    static const char *const names[] = {QB_NULL_BODY_HEADER,      QB_RUN_ID_HEADER,
                                        QB_DEAD_REASON,           QB_DEAD_ORIGIN,
                                        QB_PREVIOUS_GROUP_HEADER, QB_BODY_TYPE_HEADER};
    for (size_t i = 0; i < QB_COUNT(names); i++)
        if (qb_span_equal_text(name, names[i]))
            return true;
    return false;
}

static qbr_status check_name(qb_span name, qbr_status status, qbr_error *error)
{
    if (name.size == 0 || !qb_utf8_is_text(name))
        return qb_fail(error, status, "a header's name is empty, or has a NUL or invalid UTF-8");
    return qb_is_reserved_header(name)
               ? qb_fail(error, status, "the header name \"%.*s\" is reserved", QB_SPAN_ARGS(name))
               : QBR_OK;
}

qbr_status qb_header_template_parse(qb_header_template *out, qb_span name, const char *text,
                                    const qb_column *columns, size_t column_count, qb_arena *arena,
                                    qbr_error *error)
{
    out->name = qb_arena_copy(arena, name);
    const qbr_status status =
        qb_template_parse(&out->value, "header", text, columns, column_count, arena, error);
    out->value.omits_null = qb_template_is_column(&out->value);
    return status;
}

static bool has_template(const qb_header_writer *writer, qb_span name)
{
    for (size_t i = 0; i < writer->templates.count; i++)
        if (qb_span_equal(writer->templates.items[i].name, name))
            return true;
    return false;
}

qbr_status qb_header_writer_add(qb_header_writer *writer, const char *pair,
                                const qb_column *columns, size_t column_count, qb_arena *arena,
                                qbr_error *error)
{
    qb_span value = qb_span_from_text(pair);
    const qb_span name = qb_span_split(&value, '=');
    if (!value.data)
        return qb_fail(error, QBR_USAGE, "a header has no \"=\", expected NAME=VALUE");
    if (check_name(name, QBR_USAGE, error) != QBR_OK)
        return error->status;
    if (has_template(writer, name))
        return qb_fail(error, QBR_USAGE, "--header names \"%.*s\" twice", QB_SPAN_ARGS(name));
    qb_header_template *header = QB_VECTOR_PUSH(&writer->templates);
    if (!header)
        return qb_fail_memory(error);
    return qb_header_template_parse(header, name, value.data, columns, column_count, arena, error);
}

/* The headers of this row start at the beginning of @p out. */
static qbr_status add_header(qb_buffer *out, qb_span name, qb_span value, qbr_error *error)
{
    if (!qb_utf8_is_text(value))
        return qb_fail(error, QBR_ITEM, "header \"%.*s\" would have a NUL or invalid UTF-8",
                       QB_SPAN_ARGS(name));
    if (out->size > QB_HEADERS_LIMIT)
        return qb_fail_as(error, QBR_ITEM, QBR_CAUSE_TOO_LARGE,
                          "the message is too large: its headers exceed %d bytes",
                          QB_HEADERS_LIMIT);
    if (qb_headers_find(qb_buffer_get_span(out), name).data)
        return qb_fail(error, QBR_ITEM, "header \"%.*s\" would have two values",
                       QB_SPAN_ARGS(name));
    qb_headers_add(out, name, value);
    return QBR_OK;
}

static qbr_status add_members(qb_header_writer *writer, qb_span cell, qb_buffer *out,
                              qb_arena *arena, qbr_error *error)
{
    qb_field object;
    qb_cell_export(writer->column, cell, &object, &writer->scratch);
    const qb_span json = qb_span_trim(object.text);
    if (json.size == 0 || qb_span_equal_text(json, "null"))
        return QBR_OK;
    qbr_status status = qb_json_read(json, QB_JSON_OBJECT, &writer->members, arena, error);
    if (status == QBR_ITEM)
        return qb_fail(error, QBR_ITEM, "column \"%.*s\" is not a JSON object of headers",
                       QB_SPAN_ARGS(writer->column->name));
    for (size_t i = 0; i < writer->members.count && status == QBR_OK; i++) {
        const qb_field *member = &writer->members.items[i];
        status = check_name(member->name, QBR_ITEM, error);
        if (status != QBR_OK || member->type == QB_FIELD_NULL)
            continue;
        /* Even if that header is omitted, since the member would stand for its NULL column. */
        status = has_template(writer, member->name)
                     ? qb_fail(error, QBR_ITEM, "header \"%.*s\" is also set by --header",
                               QB_SPAN_ARGS(member->name))
                     : add_header(out, member->name, member->text, error);
    }
    return status;
}

qbr_status qb_header_writer_write(qb_header_writer *writer, const qb_span *cells, qb_buffer *out,
                                  qb_arena *arena, qbr_error *error)
{
    for (size_t i = 0; i < writer->templates.count; i++) {
        const qb_header_template *header = &writer->templates.items[i];
        if (qb_header_template_is_omitted(header, cells))
            continue;
        writer->value.size = 0;
        if (qb_template_expand(&header->value, cells, &writer->value, &writer->scratch, error) !=
                QBR_OK ||
            add_header(out, header->name, qb_buffer_get_span(&writer->value), error) != QBR_OK)
            return error->status;
    }
    const qbr_status status =
        writer->column ? add_members(writer, cells[writer->cell_index], out, arena, error) : QBR_OK;
    return writer->value.failed || writer->scratch.failed ? qb_fail_memory(error) : status;
}

void qb_header_writer_free(qb_header_writer *writer)
{
    for (size_t i = 0; i < writer->templates.count; i++)
        QB_VECTOR_FREE(&writer->templates.items[i].value.segments);
    QB_VECTOR_FREE(&writer->templates);
    QB_VECTOR_FREE(&writer->members);
    qb_buffer_free(&writer->value);
    qb_buffer_free(&writer->scratch);
}

static qb_span decode_bytes(qb_span base64, qb_arena *arena)
{
    qb_buffer bytes = {0};
    (void)qb_base64_decode(&bytes, base64); /* qb_cell_export() has encoded it. */
    const qb_span copy = qb_arena_copy(arena, qb_buffer_get_span(&bytes));
    arena->failed |= bytes.failed;
    qb_buffer_free(&bytes);
    return copy;
}

/* Text needs no type, nor does a JSON object, which no column misreads. */
static void add_type_headers(qb_buffer *headers, const qb_column *column, qb_span cell,
                             const qb_field *field, const char *stored_as)
{
    qb_source_type type = qb_get_source_type(column);
    const qb_span json = field->type == QB_FIELD_NESTED ? qb_span_trim(field->text) : (qb_span){0};
    if (type == QB_FROM_ANY && field->type == QB_FIELD_NUMBER)
        type = QB_FROM_NUMBER;
    if ((type == QB_FROM_TEXT && !stored_as) || qb_span_starts_with(json, "{"))
        return;
    qb_headers_add(headers, qb_span_from_text(QB_BODY_TYPE_HEADER),
                   qb_span_from_text(qb_source_type_get_name(type)));
    qb_add_storage_headers(headers, qb_span_from_text(QB_BODY_FIELD_NAME), column, cell, stored_as);
}

qbr_status qb_write_column_body(const qb_column *column, qb_span cell, qb_message *message,
                                qb_buffer *headers, qb_buffer *scratch, qb_arena *arena,
                                qbr_error *error)
{
    qb_field field;
    const char *stored_as = qb_cell_export(column, cell, &field, scratch);
    message->content_type = message->body = qb_span_from_text("");
    if (field.type == QB_FIELD_NULL) {
        qb_headers_add(headers, qb_span_from_text(QB_NULL_BODY_HEADER), qb_span_from_text("true"));
        return QBR_OK;
    }
    add_type_headers(headers, column, cell, &field, stored_as);
    if (stored_as ? strcmp(stored_as, "blob") == 0 : qb_get_source_type(column) == QB_FROM_BINARY) {
        message->content_type = qb_span_from_text("application/octet-stream");
        message->body = decode_bytes(field.text, arena);
        return QBR_OK;
    }
    /* An export replaces the line breaks of JSON. */
    const qb_span text =
        field.type == QB_FIELD_NESTED ? qb_span_skip(cell, column->is_dynamic ? 1 : 0) : field.text;
    if (!qb_utf8_is_valid(text))
        return qb_fail(error, QBR_ITEM, "column \"%.*s\" contains text that is not UTF-8",
                       QB_SPAN_ARGS(column->name));
    if (column->kind == QB_JSON && !stored_as)
        message->content_type = qb_span_from_text(QB_JSON_TYPE);
    message->body = qb_arena_copy(arena, text);
    return QBR_OK;
}
