/* One named value of a flat document, whatever the document's format. */
#ifndef QB_FORMAT_FIELD_H
#define QB_FORMAT_FIELD_H

#include "base/span.h"
#include "base/vector.h"

enum {
    QB_MAX_FIELDS = 4096,
    QB_MAX_NESTING = 4096
};

typedef enum qb_field_type {
    QB_FIELD_NULL,
    QB_FIELD_BOOLEAN,
    QB_FIELD_NUMBER,
    QB_FIELD_STRING,
    QB_FIELD_NESTED,
    QB_FIELD_UNTYPED, /* The text of an XML element. Its column determines its type. */
    QB_FIELD_MARKUP   /* An XML element with child elements or attributes: see xml_markup.c. */
} qb_field_type;

typedef struct qb_field {
    qb_span name;
    qb_span text; /* A string's characters, and otherwise the same as `json`. */
    qb_span json; /* The value's source text. */
    qb_field_type type;
    bool is_element; /* Of an array or an XML element. Set only for a path: see message/path.h. */
} qb_field;

typedef QB_VECTOR(qb_field) qb_field_vector;

/** A part of a qb_field_vector. */
typedef struct qb_field_list {
    const qb_field *items;
    size_t count;
} qb_field_list;

#endif
