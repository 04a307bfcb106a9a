/* The body of a JSON message. */
#include "base/utf8.h"
#include "format/json.h"
#include "fuzz/fuzz.h"

/* Requires that the name and any string value of @p field are UTF-8, and that the field survives a
 * write and a read. */
static void require_round_trip(const qb_field *field, qb_arena *arena)
{
    qb_buffer text = {0};
    qb_field_vector fields = {0};
    qbr_error error;
    qb_buffer_add_char(&text, '{');
    require(qb_json_add_string(&text, field->name));
    qb_buffer_add_char(&text, ':');
    if (field->type == QB_FIELD_STRING)
        require(qb_json_add_string(&text, field->text));
    else
        qb_buffer_add_span(&text, field->json);
    qb_buffer_add_char(&text, '}');
    require(qb_json_read(qb_buffer_get_span(&text), QB_JSON_OBJECT, &fields, arena, &error) ==
            QBR_OK);
    require(fields.count == 1);
    const qb_field *reparsed = fields.items;
    require(reparsed->type == field->type && qb_span_equal(reparsed->name, field->name));
    require(qb_span_equal(reparsed->text, field->text));
    QB_VECTOR_FREE(&fields);
    qb_buffer_free(&text);
}

void fuzz_json_row(qb_span input)
{
    qb_arena arena = {0};
    qb_field_vector fields = {0};
    qbr_error error;
    if (check_result(qb_json_read(input, QB_JSON_OBJECT, &fields, &arena, &error), &error)) {
        require(qb_utf8_is_valid(input));
        for (size_t i = 0; i < fields.count; i++)
            require_round_trip(&fields.items[i], &arena);
        require_stable_row(input, QB_JSON_TYPE);
    } else {
        require(error.status == QBR_ITEM);
    }
    QB_VECTOR_FREE(&fields);
    qb_arena_free(&arena);
}
