/* The fields of a message's JSON or XML body. */
#ifndef QB_MESSAGE_DOCUMENT_H
#define QB_MESSAGE_DOCUMENT_H

#include "format/xml.h"
#include "message/message.h"

/** Must be zero-initialized. Can be reused for successive messages. */
typedef struct qb_document {
    qb_field_vector fields;   /* They point into the body or the arena. */
    qb_field_vector children; /* For qb_json_read_nested(). */
    qb_xml_reader xml;
} qb_document;

/** Parses the body as XML if its content type is XML, or if the body has no content type and begins
 * with "<". Otherwise parses the body as JSON. */
qbr_status qb_document_read(qb_document *document, const qb_message *message, qb_arena *arena,
                            qbr_error *error);

/** Returns the field called @p name, or else a case-insensitive match, or nullptr. */
const qb_field *qb_find_field(qb_field_list fields, qb_span name);

static inline qb_field_list qb_document_get_fields(const qb_document *document)
{
    return (qb_field_list){document->fields.items, document->fields.count};
}

static inline const qb_field *qb_document_find(const qb_document *document, qb_span name)
{
    return qb_find_field(qb_document_get_fields(document), name);
}

void qb_document_free(qb_document *document);

#endif
