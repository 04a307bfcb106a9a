/* A text such as "toys.{kind}", whose names in braces stand for the values of a row. "{{" and "}}"
 * are literal braces. */
#ifndef QB_MESSAGE_TEMPLATE_H
#define QB_MESSAGE_TEMPLATE_H

#include "base/arena.h"
#include "base/vector.h"
#include "format/value.h"

/** `text`, and then the value of `column` unless that is nullptr. */
typedef struct qb_template_segment {
    qb_span text;
    const qb_column *column;
    size_t cell_index;
    bool is_only_copy; /* No other part of the message is relied on for the value. */
} qb_template_segment;

typedef struct qb_template {
    QB_VECTOR(qb_template_segment) segments;
    const char *property; /* Names the template in an error. */
    bool omits_null;      /* The caller omits the property for NULL, so no text means empty. */
} qb_template;

/** Appends the segments of @p text to @p out. They point into @p columns and @p arena. */
qbr_status qb_template_parse(qb_template *out, const char *property, const char *text,
                             const qb_column *columns, size_t column_count, qb_arena *arena,
                             qbr_error *error);

size_t qb_template_count_columns(const qb_template *template);

bool qb_template_has_cell(const qb_template *template, size_t cell_index);

/** Whether @p template is one column, without any text. */
static inline bool qb_template_is_column(const qb_template *template)
{
    const qb_template_segment *first = template->segments.items;
    return template->segments.count == 1 && first->column && first->text.size == 0;
}

/** Makes @p template the only copy of each of its cells that lacks @p is_sent, and sets that flag.
 * Does nothing if no text separates two such cells. */
void qb_template_claim_cells(qb_template *template, bool *is_sent);

/** Appends the text for @p cells to @p out. NULL has no text. Fails with QBR_ITEM if the text would
 * not determine the value of each segment that has `is_only_copy`. */
qbr_status qb_template_expand(const qb_template *template, const qb_span *cells, qb_buffer *out,
                              qb_buffer *scratch, qbr_error *error);

#endif
