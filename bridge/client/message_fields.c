/* A message's body as named fields. */
#include <stdlib.h>

#include "client/message.h"
#include "message/row.h"

static bool build_document(qb_message *out, const char *root, const qbr_field *fields, size_t count,
                           qb_arena *arena)
{
    static const qb_kind kinds[] = {QB_TEXT, QB_DECIMAL, QB_BOOLEAN};
    qb_column *columns = qb_arena_alloc_array(arena, count, sizeof *columns);
    qb_span *cells = qb_arena_alloc_array(arena, count, sizeof *cells);
    qb_row_writer *writer = nullptr;
    qbr_error error;
    for (size_t i = 0; i < count; i++) {
        if (arena->failed || !fields[i].name || (size_t)fields[i].type >= QB_COUNT(kinds))
            return false;
        columns[i] =
            (qb_column){.name = qb_span_from_text(fields[i].name), .kind = kinds[fields[i].type]};
        cells[i] = qb_span_from_text(fields[i].value);
    }
    const bool is_written =
        qb_row_writer_open(&writer, columns, count, count, "", root, &error) == QBR_OK &&
        qb_row_write(writer, cells, out, arena, &error) == QBR_OK;
    qb_row_writer_free(writer);
    return is_written;
}

void qbr_message_set_fields(qbr_message *message, qbr_format format, const char *type,
                            const qbr_field *fields, size_t count)
{
    const bool is_xml = format == QBR_FORMAT_XML;
    qb_arena arena = {0};
    qb_message document = {0};
    if (!is_xml && format != QBR_FORMAT_JSON) {
        message->setter_error = "the format of a message's fields must be JSON or XML";
    } else if (is_xml && (!type || !*type)) {
        message->setter_error = "an XML body needs a type, which names the root element";
    } else if (!build_document(&document, is_xml ? type : nullptr, fields, count, &arena)) {
        message->setter_error =
            "a field has no name, or has text that the body's format cannot represent";
    } else {
        qbr_message_set_body(message, document.body.data, document.body.size);
        qbr_message_set_content_type(message, document.content_type.data);
    }
    qb_arena_free(&arena);
}

qbr_status qbr_message_field(char **out, const qbr_message *message, const char *name,
                             qbr_error *error)
{
    qb_document document = {0};
    qb_arena arena = {0};
    qbr_status status = qb_document_read(&document, &message->view, &arena, error);
    const qb_field *field =
        status == QBR_OK ? qb_document_find(&document, qb_span_from_text(name)) : nullptr;
    *out = nullptr;
    if (field && (field->type == QB_FIELD_MARKUP || qb_span_contains(field->text, '\0')))
        status = qb_fail(error, QBR_ITEM, "field \"%s\" is not plain text", name);
    else if (field && field->type != QB_FIELD_NULL &&
             !(*out = strndup(field->text.data, field->text.size)))
        status = qb_fail_memory(error);
    qb_document_free(&document);
    qb_arena_free(&arena);
    return status;
}
