#include "client/csv_templates.h"

#include "client/message.h"
#include "format/source_type.h"

qbr_status csv_templates_parse(csv_templates *templates, const qbr_message *message,
                               const qb_csv_header *header, qbr_error *error)
{
    qb_arena *arena = &templates->arena;
    const qb_message *view = &message->view;
    const size_t count = header->min_field_count;
    qb_column *columns = qb_arena_alloc_array(arena, count, sizeof *columns);
    if (!columns)
        return qb_fail_memory(error);
    for (size_t i = 0; i < count; i++)
        columns[i].name = header->names.items[i];
    if ((qb_span_contains(view->subject, '{') &&
         qb_template_parse(&templates->subject, "subject", view->subject.data, columns, count,
                           arena, error) != QBR_OK) ||
        (qb_span_contains(view->group, '{') &&
         qb_template_parse(&templates->group, "group", view->group.data, columns, count, arena,
                           error) != QBR_OK))
        return error->status;
    for (qb_span remaining = view->headers, name, value;
         qb_headers_next(&remaining, &name, &value);) {
        if (!qb_span_contains(value, '{') || qb_span_equal_text(name, QB_TYPES_HEADER))
            continue;
        qb_header_template *template = QB_VECTOR_PUSH(&templates->headers);
        if (!template)
            return qb_fail_memory(error);
        if (qb_header_template_parse(template, name, value.data, columns, count, arena, error) !=
            QBR_OK)
            return error->status;
    }
    return QBR_OK;
}

/* Leaves the result in `templates->text`. */
static qbr_status expand_template(csv_templates *templates, const qb_template *template,
                                  const qb_csv_record *record, qbr_error *error)
{
    templates->text.size = 0;
    const qbr_status status =
        qb_template_expand(template, record->fields, &templates->text, &templates->scratch, error);
    (void)qb_buffer_get_text(&templates->text);
    return templates->text.failed ? qb_fail_memory(error) : status;
}

qbr_status csv_templates_apply(csv_templates *templates, const qb_csv_record *record,
                               qbr_message *message, qbr_error *error)
{
    if (templates->subject.segments.count > 0) {
        if (expand_template(templates, &templates->subject, record, error) != QBR_OK)
            return error->status;
        qbr_message_set_subject(message, qb_buffer_get_text(&templates->text));
    }
    if (templates->group.segments.count > 0) {
        if (expand_template(templates, &templates->group, record, error) != QBR_OK)
            return error->status;
        qbr_message_set_group(message, qb_buffer_get_text(&templates->text));
    }
    for (size_t i = 0; i < templates->headers.count; i++) {
        const qb_header_template *header = &templates->headers.items[i];
        if (expand_template(templates, &header->value, record, error) != QBR_OK)
            return error->status;
        qbr_message_set_header(message, header->name.data,
                               qb_header_template_is_omitted(header, record->fields)
                                   ? nullptr
                                   : qb_buffer_get_text(&templates->text));
    }
    return QBR_OK;
}

void csv_templates_free(csv_templates *templates)
{
    QB_VECTOR_FREE(&templates->subject.segments);
    QB_VECTOR_FREE(&templates->group.segments);
    for (size_t i = 0; i < templates->headers.count; i++)
        QB_VECTOR_FREE(&templates->headers.items[i].value.segments);
    QB_VECTOR_FREE(&templates->headers);
    qb_arena_free(&templates->arena);
    qb_buffer_free(&templates->text);
    qb_buffer_free(&templates->scratch);
}
