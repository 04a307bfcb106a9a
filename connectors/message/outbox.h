/* The parts of a message that an outbox table has in columns of their own: the body and the
 * headers. */
#ifndef QB_MESSAGE_OUTBOX_H
#define QB_MESSAGE_OUTBOX_H

#include "format/field.h"
#include "message/message.h"
#include "message/template.h"

/** The header of a message whose empty body stands for NULL. */
#define QB_NULL_BODY_HEADER "null-body"

/** The source type of a body that would otherwise be misread as text. */
#define QB_BODY_TYPE_HEADER "body-type"

/** In place of a column's name, in a header such as QB_STORED_AS_HEADER that describes a body. */
#define QB_BODY_FIELD_NAME "@body"

/** The header that identifies an atomic offer. */
#define QB_RUN_ID_HEADER "run-id"

typedef struct qb_header_template {
    qb_span name;
    qb_template value;
} qb_header_template;

/** Fills the zeroed @p out, with a copy of @p name. See qb_template_parse(). */
qbr_status qb_header_template_parse(qb_header_template *out, qb_span name, const char *text,
                                    const qb_column *columns, size_t column_count, qb_arena *arena,
                                    qbr_error *error);

/** Whether the row @p cells has no such header, since its only column is NULL. */
static inline bool qb_header_template_is_omitted(const qb_header_template *header,
                                                 const qb_span *cells)
{
    return header->value.omits_null && !cells[header->value.segments.items[0].cell_index].data;
}

/** Must be zero-initialized. Not thread-safe. */
typedef struct qb_header_writer {
    QB_VECTOR(qb_header_template) templates;
    const qb_column *column; /* Holds a JSON object of headers, unless nullptr. */
    size_t cell_index;
    qb_field_vector members;
    qb_buffer value, scratch;
} qb_header_writer;

/** Adds a header from @p pair, such as "tenant={tenant_id}". See qb_template_parse(). */
qbr_status qb_header_writer_add(qb_header_writer *writer, const char *pair,
                                const qb_column *columns, size_t column_count, qb_arena *arena,
                                qbr_error *error);

/** Appends the headers of the row @p cells to @p out. Fails with QBR_ITEM. */
qbr_status qb_header_writer_write(qb_header_writer *writer, const qb_span *cells, qb_buffer *out,
                                  qb_arena *arena, qbr_error *error);

void qb_header_writer_free(qb_header_writer *writer);

/** Whether qbridge interprets the header @p name. */
bool qb_is_reserved_header(qb_span name);

/** Sets the body and the content type of @p message from @p cell, in @p arena, and appends any
 * header to @p headers. Fails with QBR_ITEM. */
qbr_status qb_write_column_body(const qb_column *column, qb_span cell, qb_message *message,
                                qb_buffer *headers, qb_buffer *scratch, qb_arena *arena,
                                qbr_error *error);

#endif
