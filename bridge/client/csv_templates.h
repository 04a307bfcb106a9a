/* The subject, the group and the headers of a CSV record's message, as templates of its fields. */
#ifndef QB_CLIENT_CSV_TEMPLATES_H
#define QB_CLIENT_CSV_TEMPLATES_H

#include <qbridge/message.h>

#include "format/csv_header.h"
#include "message/outbox.h"

/** Must be zero-initialized. */
typedef struct csv_templates {
    qb_template subject, group;
    QB_VECTOR(qb_header_template) headers;
    qb_arena arena;
    qb_buffer text, scratch;
} csv_templates;

/** Parses those properties of @p message that have an opening brace, except QB_TYPES_HEADER.
 * @p header must outlive @p templates. */
qbr_status csv_templates_parse(csv_templates *templates, const qbr_message *message,
                               const qb_csv_header *header, qbr_error *error);

/** Sets the parsed properties of @p message from @p record. */
qbr_status csv_templates_apply(csv_templates *templates, const qb_csv_record *record,
                               qbr_message *message, qbr_error *error);

void csv_templates_free(csv_templates *templates);

#endif
