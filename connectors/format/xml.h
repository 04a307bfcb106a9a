/* XML parsing and serialization, in the format of .NET's XmlMessageFormatter: a root that is named
 * for the type, with a child for each field. Only xml_read.c depends on the parser library. */
#ifndef QB_FORMAT_XML_H
#define QB_FORMAT_XML_H

#include "base/arena.h"
#include "base/buffer.h"
#include "base/vector.h"
#include "format/field.h"

#define QB_XSI "http://www.w3.org/2001/XMLSchema-instance"
#define QB_XSD "http://www.w3.org/2001/XMLSchema"

/* In the `json` of a QB_FIELD_MARKUP. */
#define QB_XML_ATTRIBUTE_PREFIX "@"
#define QB_XML_TEXT_KEY "#text"

/** Must be zero-initialized. */
typedef struct qb_xml_reader {
    struct XML_ParserStruct *parser;
    unsigned long salt;
    qb_buffer text;
    qb_buffer markup;   /* Of the current child of the root. */
    bool has_root_text; /* The last document's only field is the text of its root. */
} qb_xml_reader;

/** Replaces the contents of @p fields with a qb_field, in @p arena, for each attribute and child of
 * the root, or for the root itself if that has only text. Text that is not such a document, or has
 * a DTD, is a QBR_ITEM error. */
qbr_status qb_xml_read(qb_xml_reader *reader, qb_span text, qb_field_vector *fields,
                       qb_arena *arena, qbr_error *error);

/** Replaces the contents of @p members with the attributes, elements and text of the
 * QB_FIELD_MARKUP @p parent. */
qbr_status qb_xml_read_members(const qb_field *parent, qb_field_vector *members, qb_arena *arena,
                               qbr_error *error);

/** Replaces the QB_FIELD_MARKUP @p field with JSON whose scalars are strings. Elements that all
 * have one name are an array, and with @p expects_array so is any sole element. */
qbr_status qb_xml_convert_to_json(qb_field *field, bool expects_array, qb_arena *arena,
                                  qbr_error *error);

void qb_xml_reader_free(qb_xml_reader *reader);

/** Whether the non-ASCII @p character is valid in an XML name, or with @p is_first at its start. */
bool qb_xml_is_name_character(qb_span character, bool is_first);

/** Appends the UTF-8 @p name, with _xHHHH_ for each character that XML does not allow, as .NET
 * does. */
void qb_xml_add_name(qb_buffer *out, qb_span name);

/** Appends @p text, escaped. Returns false, leaving @p out incomplete, if XML cannot represent
 * @p text. */
bool qb_xml_add_text(qb_buffer *out, qb_span text);

#endif
