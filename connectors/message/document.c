#include "message/document.h"

#include "base/utf8.h"
#include "format/json.h"

static bool starts_with_tag(qb_span body)
{
    static const qb_span utf16_starts[] = {{"\xff\xfe<\0", 4}, {"\xfe\xff\0<", 4}, {"\0<", 2}};
    for (size_t i = 0; i < QB_COUNT(utf16_starts); i++)
        if (qb_span_equal((qb_span){body.data, qb_min(body.size, utf16_starts[i].size)},
                          utf16_starts[i]))
            return true;
    return qb_span_starts_with(qb_utf8_skip_bom(body), "<");
}

static bool is_xml(const qb_message *message)
{
    qb_span remaining = message->content_type;
    if (remaining.size == 0)
        return starts_with_tag(message->body);
    const qb_span type = qb_span_trim(qb_span_split(&remaining, ';'));
    const qb_span end = qb_span_skip(type, type.size - qb_min(type.size, 4));
    return qb_span_equal_fold(end, qb_span_from_text("/xml")) ||
           qb_span_equal_fold(end, qb_span_from_text("+xml"));
}

static qbr_status read_body(qb_document *document, qb_span body, bool is_xml_body, qb_arena *arena,
                            qbr_error *error)
{
    return is_xml_body ? qb_xml_read(&document->xml, body, &document->fields, arena, error)
                       : qb_json_read(body, QB_JSON_OBJECT, &document->fields, arena, error);
}

/* .NET wraps a message that is a string, and that string is often a document itself. */
static qbr_status unwrap_string(qb_document *document, qb_arena *arena, qbr_error *error)
{
    const qb_field wrapper = document->fields.items[0];
    const qb_span text = qb_span_trim(wrapper.text);
    if (!qb_span_equal_text(wrapper.name, "string") ||
        !(starts_with_tag(text) || qb_span_starts_with(text, "{")))
        return QBR_OK;
    const qbr_status status = read_body(document, text, starts_with_tag(text), arena, error);
    if (status != QBR_ITEM)
        return status;
    document->fields.count = 0;
    QB_VECTOR_ADD(&document->fields, wrapper);
    return QBR_OK;
}

qbr_status qb_document_read(qb_document *document, const qb_message *message, qb_arena *arena,
                            qbr_error *error)
{
    const bool is_xml_body = is_xml(message);
    const qbr_status status = read_body(document, message->body, is_xml_body, arena, error);
    return status == QBR_OK && is_xml_body && document->xml.has_root_text
               ? unwrap_string(document, arena, error)
               : status;
}

const qb_field *qb_find_field(qb_field_list fields, qb_span name)
{
    const qb_field *found = nullptr;
    for (size_t i = 0; i < fields.count; i++) {
        const qb_field *field = &fields.items[i];
        if (field->name.size == name.size &&
            (qb_span_equal(field->name, name) || (!found && qb_span_equal_fold(field->name, name))))
            found = field;
    }
    return found;
}

void qb_document_free(qb_document *document)
{
    QB_VECTOR_FREE(&document->fields);
    QB_VECTOR_FREE(&document->children);
    qb_xml_reader_free(&document->xml);
}
