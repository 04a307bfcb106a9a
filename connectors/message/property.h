/* The properties of a message as values for columns. */
#ifndef QB_MESSAGE_PROPERTY_H
#define QB_MESSAGE_PROPERTY_H

#include "message/row.h"

typedef enum qb_property_type {
    QB_PROPERTY_ID,
    QB_PROPERTY_SUBJECT,
    QB_PROPERTY_GROUP,
    QB_PROPERTY_CONTENT_TYPE,
    QB_PROPERTY_CORRELATION_ID,
    QB_PROPERTY_PRIORITY,
    QB_PROPERTY_SENT_AT,
    QB_PROPERTY_HEADERS,
    QB_PROPERTY_BODY
} qb_property_type;

typedef struct qb_property {
    qb_property_type type;
    qb_span header_name; /* "No value" for all the headers. */
} qb_property;

/** Parses a name such as "@id" or "@headers.tenant". @p out points into @p name. */
qbr_status qb_property_parse(qb_property *out, qb_span name, qbr_error *error);

/** Returns false if no value of @p property converts to the type of @p column. */
bool qb_property_can_fill(const qb_property *property, const qb_column *column);

/** Sets the field and the type of @p out for @p column, and @p is_present unless @p message lacks
 * the property. Fails with QBR_ITEM. */
qbr_status qb_property_read(const qb_property *property, const qb_message *message,
                            const qb_column *column, qb_mapped_value *out, bool *is_present,
                            qb_arena *arena, qbr_error *error);

#endif
