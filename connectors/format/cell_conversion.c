#include "format/cell_conversion.h"

#include "format/conversion.h"
#include "format/json.h"

static bool is_json_container(qb_span json)
{
    return qb_span_starts_with(json, "{") || qb_span_starts_with(json, "[");
}

/* Makes @p field what the parser of a message would return for the JSON document @p json. */
static void read_document(qb_span json, qb_field *field, qb_arena *arena)
{
    if (!is_json_container(json) && !qb_json_read_value(json, field, arena))
        field->text = json;
    field->json = json;
}

static qb_span quote_string(qb_span text, qb_arena *arena)
{
    qb_buffer json = {0};
    qb_json_add_text(&json, text);
    return qb_span_from_text(qb_arena_take_text(arena, &json));
}

qbr_status qb_convert_cell(qb_converter *converter, const qb_column *source, qb_span cell,
                           const qb_column *target, qb_span *out, qb_buffer *scratch,
                           qbr_error *error)
{
    qb_field field = {0};
    const char *stored_as = qb_cell_export(source, cell, &field, scratch);
    field.json = field.text;
    if (field.type == QB_FIELD_NESTED)
        read_document(qb_span_skip(cell, source->is_dynamic ? 1 : 0), &field, converter->arena);
    else if (field.type == QB_FIELD_STRING && target->kind == QB_JSON)
        field.json = quote_string(field.text, converter->arena);
    if (scratch->failed)
        return qb_fail_memory(error);
    qb_value value = {.field = &field, .type = qb_get_source_type(source), .is_declared = true};
    /* A message does not name these types, so "NaN" arrives as text. */
    if (value.type == QB_FROM_NUMBER || value.type == QB_FROM_BOOLEAN)
        value.type = QB_FROM_TEXT;
    if (source->is_dynamic && !stored_as)
        value.stored_text = qb_get_stored_time_text(source, cell);
    qb_value_resolve_type(&value, qb_span_from_text(stored_as));
    return qb_convert_to_cell(converter, target, &value, out, error);
}
