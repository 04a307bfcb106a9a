#include "message/template.h"

#include "format/number.h"
#include "message/row.h"

qbr_status qb_template_parse(qb_template *out, const char *property, const char *text,
                             const qb_column *columns, size_t column_count, qb_arena *arena,
                             qbr_error *error)
{
    out->property = property;
    for (const char *cursor = qb_arena_copy_text(arena, text); *cursor;) {
        qb_template_segment next = {.text = {cursor, strcspn(cursor, "{}")}};
        cursor += next.text.size;
        if (*cursor && cursor[1] == *cursor) {
            next.text.size++;
            cursor += 2;
        } else if (*cursor) {
            const qb_span name = {cursor + 1, strcspn(cursor + 1, "}")};
            if (*cursor != '{' || !name.data[name.size])
                return qb_fail(error, QBR_USAGE, "the %s \"%s\" has an unmatched brace", property,
                               text);
            if ((next.cell_index = qb_column_find(columns, column_count, name)) == column_count)
                return qb_fail_as(error, QBR_FAILED, QBR_CAUSE_NOT_FOUND,
                                  "the %s names column \"%.*s\", which does not exist", property,
                                  QB_SPAN_ARGS(name));
            next.column = &columns[next.cell_index];
            cursor += name.size + 2;
        }
        QB_VECTOR_ADD(&out->segments, next);
    }
    return out->segments.failed || arena->failed ? qb_fail_memory(error) : QBR_OK;
}

size_t qb_template_count_columns(const qb_template *template)
{
    size_t column_count = 0;
    for (size_t i = 0; i < template->segments.count; i++)
        column_count += template->segments.items[i].column != nullptr;
    return column_count;
}

bool qb_template_has_cell(const qb_template *template, size_t cell_index)
{
    const qb_template_segment *segments = template->segments.items;
    for (size_t i = 0; i < template->segments.count; i++)
        if (segments[i].column && segments[i].cell_index == cell_index)
            return true;
    return false;
}

void qb_template_claim_cells(qb_template *template, bool *is_sent)
{
    qb_template_segment *segments = template->segments.items;
    bool needs_separator = false;
    for (size_t i = 0; i < template->segments.count; i++) {
        needs_separator &= segments[i].text.size == 0;
        if (!segments[i].column || is_sent[segments[i].cell_index])
            continue;
        if (needs_separator)
            return;
        needs_separator = true;
    }
    for (size_t i = 0; i < template->segments.count; i++)
        segments[i].is_only_copy |= segments[i].column && !is_sent[segments[i].cell_index];
    for (size_t i = 0; i < template->segments.count; i++)
        if (segments[i].is_only_copy)
            is_sent[segments[i].cell_index] = true;
}

/* Returns the end of the sentence "the value ...", or nullptr if no other value of @p column has
 * the text of @p field. */
static const char *check_distinct_text(const qb_template *template, const qb_column *column,
                                       const qb_field *field, const char *stored_as)
{
    if (field->type == QB_FIELD_NULL)
        return nullptr;
    if (field->text.size == 0 && !template->omits_null)
        return "is empty, and would be read as NULL";
    if (stored_as && (column->kind == QB_BINARY || strcmp(stored_as, "blob") == 0))
        return "is not of the column's type, and text cannot be told from base64";
    if (column->kind == QB_ANY && field->type == QB_FIELD_STRING &&
        qb_number_parse(&(qb_number){0}, field->text))
        return "is text, and would be read as a number";
    return nullptr;
}

/* Whether @p text, which is two values with @p separator between them, has no other such split. */
static bool has_unique_split(qb_span text, qb_span separator)
{
    const char *first = memmem(text.data, text.size, separator.data, separator.size);
    const qb_span remaining = qb_span_skip(text, (size_t)(first - text.data) + 1);
    return !memmem(remaining.data, remaining.size, separator.data, separator.size);
}

qbr_status qb_template_expand(const qb_template *template, const qb_span *cells, qb_buffer *out,
                              qb_buffer *scratch, qbr_error *error)
{
    bool has_previous = false; /* The offsets are those of the previous only copy in `out`. */
    size_t previous_start = 0;
    size_t previous_end = 0;
    for (size_t i = 0; i < template->segments.count; i++) {
        const qb_template_segment *segment = &template->segments.items[i];
        qb_field field = {0};
        const char *stored_as =
            segment->column
                ? qb_cell_export(segment->column, cells[segment->cell_index], &field, scratch)
                : nullptr;
        qb_buffer_add_span(out, segment->text);
        const size_t start = out->size;
        qb_buffer_add_span(out, field.text);
        if (!segment->column || !segment->is_only_copy || out->failed)
            continue;
        const char *error_text = check_distinct_text(template, segment->column, &field, stored_as);
        if (has_previous &&
            !has_unique_split((qb_span){out->data + previous_start, out->size - previous_start},
                              (qb_span){out->data + previous_end, start - previous_end}))
            error_text = "or the one before it contains their separator";
        if (error_text)
            return qb_fail(error, QBR_ITEM,
                           "the %s is the only copy of column \"%.*s\", but the value %s",
                           template->property, QB_SPAN_ARGS(segment->column->name), error_text);
        has_previous = true;
        previous_start = start;
        previous_end = out->size;
    }
    return QBR_OK;
}
