/* The input and the state of a conversion, which both of its steps share. */
#ifndef QB_FORMAT_CONVERTER_H
#define QB_FORMAT_CONVERTER_H

#include "format/source_type.h"

/** A field that is not SQL NULL, with the type information from its message. */
typedef struct qb_value {
    const qb_field *field;
    qb_source_type type; /* Never QB_FROM_ANY. An array is QB_FROM_LITERAL. */
    qb_span stored_text; /* SQLite's original text of a date or time, or "no value". */
    bool is_bit_array;
    bool is_number_array;
    bool is_declared;         /* The message has source types, and so originates from a row. */
    bool has_undeclared_type; /* In SQLite, stored as another type than its column declares. */
    bool is_mixed;            /* Its source column declares no type. */
} qb_value;

/** Runs one conversion at a time. Set `allows_rounding` and `arena`, and zero the other members. */
typedef struct qb_converter {
    bool allows_rounding; /* Excess precision is rounded, and is not an error. */
    qb_arena *arena;

    const qb_column *column;
    const qb_value *value;
    qb_span text;       /* The current value, in the field, `arena`, `decoded` or `adjusted`. */
    qb_buffer decoded;  /* The output of the first step. */
    qb_buffer adjusted; /* The output of the second step. */
    qb_column dynamic_column; /* A copy of `column`, if the value's type determines its kind. */
} qb_converter;

/** Whether an allocation has failed. */
static inline bool qb_converter_has_failed(const qb_converter *converter)
{
    return converter->decoded.failed || converter->adjusted.failed || converter->arena->failed;
}

void qb_converter_free(qb_converter *converter);

#endif
