/* The body of an XML message. */
#include "base/utf8.h"
#include "format/xml.h"
#include "fuzz/fuzz.h"

/* Requires that @p field survives a write and a read, with a @p reader that has been used
 * before. */
static void require_round_trip(qb_xml_reader *reader, const qb_field *field, qb_arena *arena)
{
    qb_buffer text = {0};
    qb_field_vector fields = {0};
    qbr_error error;
    require(field->name.size > 0 && qb_utf8_is_valid(field->name));
    qb_buffer_add_text(&text, "<row><");
    qb_xml_add_name(&text, field->name);
    qb_buffer_add_char(&text, '>');
    require(qb_xml_add_text(&text, field->text));
    qb_buffer_add_text(&text, "</");
    qb_xml_add_name(&text, field->name);
    qb_buffer_add_text(&text, "></row>");
    require(qb_xml_read(reader, qb_buffer_get_span(&text), &fields, arena, &error) == QBR_OK);
    require(fields.count == 1);
    require(qb_span_equal(fields.items->name, field->name));
    require(qb_span_equal(fields.items->text, field->text));
    QB_VECTOR_FREE(&fields);
    qb_buffer_free(&text);
}

void fuzz_xml_row(qb_span input)
{
    qb_xml_reader reader = {0};
    qb_arena arena = {0};
    qb_field_vector fields = {0};
    qbr_error error;
    if (check_result(qb_xml_read(&reader, input, &fields, &arena, &error), &error)) {
        for (size_t i = 0; i < fields.count; i++)
            require_round_trip(&reader, &fields.items[i], &arena);
        require_stable_row(input, QB_XML_TYPE);
    } else {
        require(error.status == QBR_ITEM);
    }
    qb_xml_reader_free(&reader);
    QB_VECTOR_FREE(&fields);
    qb_arena_free(&arena);
}
