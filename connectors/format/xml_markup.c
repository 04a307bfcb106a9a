/* The content of an XML element that has attributes or elements. xml_read.c stores it in the
 * field's `json`, as an object in document order, whose keys can repeat. */
#include "format/xml.h"

#include "format/json.h"

enum {
    MAX_JSON_DEPTH = 32 /* Each level parses its content again. */
};

qbr_status qb_xml_read_members(const qb_field *parent, qb_field_vector *members, qb_arena *arena,
                               qbr_error *error)
{
    const qbr_status status = qb_json_read(parent->json, QB_JSON_OBJECT, members, arena, error);
    for (size_t i = 0; i < members->count && status == QBR_OK; i++) {
        qb_field *member = &members->items[i];
        const bool is_attribute = qb_span_starts_with(member->name, QB_XML_ATTRIBUTE_PREFIX);
        member->is_element = !is_attribute && !qb_span_equal_text(member->name, QB_XML_TEXT_KEY);
        member->name = qb_span_skip(member->name, is_attribute ? 1 : 0);
        if (member->type == QB_FIELD_NESTED) {
            member->type = QB_FIELD_MARKUP;
            member->text = qb_span_from_text("");
        } else if (member->type == QB_FIELD_STRING) {
            member->type = QB_FIELD_UNTYPED;
            member->json = member->text;
        }
    }
    return status;
}

/* Whether the sole child @p member is an item of @p parent, as .NET names them: by a primitive
 * type, by the singular of the parent's name, or by a class whose name ends with that. */
static bool is_item(const qb_field *member, qb_span parent)
{
    const qb_span item = member->name;
    static const char *const types[] = {
        "string", "int",     "long",     "short", "unsignedByte", "unsignedInt", "unsignedLong",
        "double", "decimal", "dateTime", "float", "boolean",      "guid",        "anyType"};
    for (size_t i = 0; i < QB_COUNT(types); i++)
        if (qb_span_equal_text(item, types[i]))
            return true;
    const size_t stem_size = parent.size - 1;
    return qb_span_starts_with(parent, "ArrayOf") ||
           (parent.size > 1 && parent.data[stem_size] == 's' &&
            (item.size == stem_size ||
             (item.size > stem_size && member->type == QB_FIELD_MARKUP)) &&
            qb_span_equal_fold(qb_span_skip(item, item.size - stem_size),
                               (qb_span){parent.data, stem_size}));
}

static bool has_only_items(const qb_field_vector *members)
{
    for (size_t i = 0; i < members->count; i++)
        if (!members->items[i].is_element ||
            !qb_span_equal(members->items[i].name, members->items[0].name))
            return false;
    return members->count > 0;
}

/* NOLINTNEXTLINE(misc-no-recursion): MAX_JSON_DEPTH bounds it */
static qbr_status add_value(qb_buffer *out, const qb_field *field, bool expects_array, size_t depth,
                            qb_arena *arena, qbr_error *error)
{
    if (field->type == QB_FIELD_NULL)
        qb_buffer_add_text(out, "null");
    if (field->type == QB_FIELD_UNTYPED)
        qb_json_add_string(out, field->text); /* Validated by the XML parser. */
    if (field->type != QB_FIELD_MARKUP)
        return QBR_OK;
    if (depth == MAX_JSON_DEPTH)
        return qb_fail(error, QBR_ITEM, "the elements nest more than %d deep", MAX_JSON_DEPTH);
    qb_field_vector members = {0};
    qbr_status status = qb_xml_read_members(field, &members, arena, error);
    const bool is_array =
        status == QBR_OK && has_only_items(&members) &&
        (expects_array || members.count > 1 || is_item(&members.items[0], field->name));
    qb_buffer_add_char(out, is_array ? '[' : '{');
    for (size_t i = 0; i < members.count && status == QBR_OK; i++) {
        qb_buffer_add(out, ",", i > 0);
        if (!is_array) {
            qb_json_add_string(out, members.items[i].name);
            qb_buffer_add_char(out, ':');
        }
        status = add_value(out, &members.items[i], expects_array, depth + 1, arena, error);
    }
    qb_buffer_add_char(out, is_array ? ']' : '}');
    QB_VECTOR_FREE(&members);
    return status;
}

qbr_status qb_xml_convert_to_json(qb_field *field, bool expects_array, qb_arena *arena,
                                  qbr_error *error)
{
    qb_buffer json = {0};
    qbr_status status = add_value(&json, field, expects_array, 0, arena, error);
    field->text = field->json = qb_span_from_text(qb_arena_take_text(arena, &json));
    field->type = QB_FIELD_NESTED;
    if (arena->failed)
        return qb_fail_memory(error);
    if (status == QBR_OK && qb_json_find_loss(field->json, false))
        status = qb_fail(error, QBR_ITEM, "element \"%.*s\" repeats a name among other names",
                         QB_SPAN_ARGS(field->name));
    return status;
}
