/* Chooses the value of each column of a row: from the body's field of that name, from a path, from
 * a property of the message, or the whole body. docs/mapping.md has the rules. */
#ifndef QB_MESSAGE_ROW_MAPPING_H
#define QB_MESSAGE_ROW_MAPPING_H

#include "message/path.h"
#include "message/row.h"

typedef struct qb_mapping_options {
    const char *body_column;   /* Or nullptr. */
    const char *const *rules;  /* "PATH=COLUMN". Each list is nullptr, or ends with nullptr. */
    const char *const *epochs; /* "[COLUMN=]UNIT" */
    bool ignores_unknown_fields;
} qb_mapping_options;

/** Must be zero-initialized. Not thread-safe. */
typedef struct qb_row_mapper {
    qb_row_reader *reader;
    QB_VECTOR(struct qb_mapping_rule) rules;
    QB_VECTOR(qb_field_alias) aliases;
    bool has_body;
    bool has_nested_path;
    qb_field_vector fields; /* Those that `reader` finds columns for. */
    qb_path_reader paths;
    qb_span
        unmapped_name; /* Of a field of the current message that has no column, or "no value". */
} qb_row_mapper;

/** Sets `epoch_digits` of the @p columns that @p options names. */
qbr_status qb_set_epoch_columns(const qb_mapping_options *options, qb_column *columns, size_t count,
                                qbr_error *error);

/** Makes @p mapper fill the columns of @p reader. @p options must outlive its use. */
qbr_status qb_row_mapper_configure(qb_row_mapper *mapper, const qb_mapping_options *options,
                                   qb_row_reader *reader, qbr_error *error);

/** Like qb_row_read(). */
qbr_status qb_row_mapper_read(qb_row_mapper *mapper, const qb_message *message, qb_span *cells,
                              bool *has_value, qb_arena *arena, qbr_error *error);

void qb_row_mapper_free(qb_row_mapper *mapper);

#endif
