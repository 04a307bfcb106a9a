#include "message/property.h"

#include "base/json_string.h"
#include "base/timestamp.h"
#include "base/utf8.h"
#include "format/binary.h"
#include "message/outbox.h"

qbr_status qb_property_parse(qb_property *out, qb_span name, qbr_error *error)
{
    static const char *const names[] = {[QB_PROPERTY_ID] = "@id",
                                        [QB_PROPERTY_SUBJECT] = "@subject",
                                        [QB_PROPERTY_GROUP] = "@group",
                                        [QB_PROPERTY_CONTENT_TYPE] = "@content_type",
                                        [QB_PROPERTY_CORRELATION_ID] = "@correlation_id",
                                        [QB_PROPERTY_PRIORITY] = "@priority",
                                        [QB_PROPERTY_SENT_AT] = "@sent_at",
                                        [QB_PROPERTY_HEADERS] = "@headers"};
    qb_span member = name;
    const qb_span base = qb_span_split(&member, '.');
    for (size_t i = 0; i < QB_COUNT(names); i++) {
        *out = (qb_property){(qb_property_type)i, member};
        if (qb_span_equal_text(base, names[i]) &&
            (!member.data || (i == QB_PROPERTY_HEADERS && member.size > 0)))
            return QBR_OK;
    }
    (void)qb_fail(error, QBR_USAGE, "a message has no property \"%.*s\"", QB_SPAN_ARGS(name));
    qb_error_set_hint(error,
                      "use @id, @subject, @group, @content_type, @correlation_id, @priority, "
                      "@sent_at, @headers or @headers.NAME; for a field of the body, write .%.*s",
                      QB_SPAN_ARGS(name));
    return QBR_USAGE;
}

static bool describes_body(qb_span header_name)
{
    static const char *const names[] = {QB_NULL_BODY_HEADER, QB_BODY_TYPE_HEADER,
                                        QB_STORED_AS_HEADER QB_BODY_FIELD_NAME,
                                        QB_STORED_TEXT_HEADER QB_BODY_FIELD_NAME};
    for (size_t i = 0; i < QB_COUNT(names); i++)
        if (qb_span_equal_text(header_name, names[i]))
            return true;
    return false;
}

static bool add_headers(qb_buffer *out, qb_span headers)
{
    bool is_valid = true;
    qb_buffer_add_char(out, '{');
    for (qb_span name, value; qb_headers_next(&headers, &name, &value);) {
        if (qb_is_routing_header(name) || describes_body(name))
            continue;
        qb_buffer_add(out, ",", out->size > 1);
        is_valid &= qb_json_add_string(out, name);
        qb_buffer_add_char(out, ':');
        is_valid &= qb_json_add_string(out, value);
    }
    qb_buffer_add_char(out, '}');
    return is_valid;
}

/* For a property that is not stored as text. Returns false if a header is not UTF-8. */
static bool format_property(qb_property_type type, const qb_message *message, qb_mapped_value *out,
                            qb_arena *arena)
{
    qb_buffer text = {0};
    char id[QB_ID_TEXT_SIZE];
    bool is_valid = true;
    if (type == QB_PROPERTY_ID) {
        qb_id_format(&message->id, id);
        qb_buffer_add_text(&text, id);
    } else if (type == QB_PROPERTY_PRIORITY) {
        qb_buffer_add_int(&text, message->priority);
        out->field.type = QB_FIELD_NUMBER;
    } else if (type == QB_PROPERTY_SENT_AT) {
        qb_timestamp_format(&text, message->sent_at);
    } else {
        is_valid = add_headers(&text, message->headers);
        out->field.type = QB_FIELD_NESTED;
    }
    out->field.text = qb_span_from_text(qb_arena_take_text(arena, &text));
    return is_valid;
}

/* Ignores letter case, unless a name matches exactly. */
static qb_span find_header(qb_span headers, qb_span name)
{
    qb_span found = qb_headers_find(headers, name);
    for (qb_span key, value; !found.data && qb_headers_next(&headers, &key, &value);)
        if (qb_span_equal_fold(key, name))
            found = value;
    return found;
}

/* Returns "no value" unless the message stores @p property as text. */
static qb_span get_text(const qb_property *property, const qb_message *message)
{
    switch (property->type) {
    case QB_PROPERTY_SUBJECT:
        return message->subject;
    case QB_PROPERTY_GROUP:
        return message->group;
    case QB_PROPERTY_CONTENT_TYPE:
        return message->content_type;
    case QB_PROPERTY_CORRELATION_ID:
        return message->correlation_id;
    default:
        return find_header(message->headers, property->header_name);
    }
}

static bool is_formatted(const qb_property *property)
{
    const qb_property_type type = property->type;
    return type == QB_PROPERTY_ID || type == QB_PROPERTY_PRIORITY || type == QB_PROPERTY_SENT_AT ||
           (type == QB_PROPERTY_HEADERS && !property->header_name.data);
}

bool qb_property_can_fill(const qb_property *property, const qb_column *column)
{
    const qb_source_type type = qb_get_source_type(column);
    const bool is_scalar =
        type == QB_FROM_NUMBER || type == QB_FROM_BOOLEAN || type == QB_FROM_BITS;
    if (property->type == QB_PROPERTY_PRIORITY)
        return type != QB_FROM_TIME;
    return !is_formatted(property) ||
           (!is_scalar && (type != QB_FROM_TIME || property->type == QB_PROPERTY_SENT_AT));
}

static qbr_status fail_not_utf8(const qb_column *column, qbr_error *error)
{
    return qb_fail(error, QBR_ITEM,
                   "the value for column \"%.*s\" is not UTF-8, so it needs a binary column",
                   QB_SPAN_ARGS(column->name));
}

static qb_span encode_bytes(qb_span bytes, qb_arena *arena)
{
    qb_buffer base64 = {0};
    qb_base64_encode(&base64, bytes);
    return qb_span_from_text(qb_arena_take_text(arena, &base64));
}

/* Makes the body in @p out convert as a column of @p type_name would in a row. Like an XML element,
 * the body is text whose type is declared elsewhere. */
static qbr_status apply_body_type(qb_span type_name, qb_span headers, const qb_column *column,
                                  qb_mapped_value *out, qb_arena *arena, qbr_error *error)
{
    qb_field *field = &out->field;
    if (!qb_source_column_parse(type_name, &out->source) || out->source.is_generated)
        return qb_fail(error, QBR_ITEM,
                       "header " QB_BODY_TYPE_HEADER " has the unknown type \"%.*s\"",
                       QB_SPAN_ARGS(type_name));
    const qb_span stored_as =
        qb_headers_find(headers, qb_span_from_text(QB_STORED_AS_HEADER QB_BODY_FIELD_NAME));
    out->source.is_declared = true;
    field->name = qb_span_from_text(QB_BODY_FIELD_NAME);
    field->type = QB_FIELD_UNTYPED;
    if (stored_as.data ? qb_span_equal_text(stored_as, "blob")
                       : out->source.type == QB_FROM_BINARY) {
        field->text = encode_bytes(field->text, arena);
        field->json = qb_span_from_text("(bytes)");
        return arena->failed ? qb_fail_memory(error) : QBR_OK;
    }
    /* Such as an integer in MariaDB's tinyint(1). */
    if (out->source.type == QB_FROM_BOOLEAN && !qb_span_equal_text(field->text, "true") &&
        !qb_span_equal_text(field->text, "false"))
        out->source.type = QB_FROM_NUMBER;
    return qb_utf8_is_valid(field->text) ? QBR_OK : fail_not_utf8(column, error);
}

static qbr_status read_body(const qb_message *message, const qb_column *column,
                            qb_mapped_value *out, qb_arena *arena, qbr_error *error)
{
    const qb_span body = message->body.data ? message->body : qb_span_from_text("");
    const qb_span type_name =
        qb_headers_find(message->headers, qb_span_from_text(QB_BODY_TYPE_HEADER));
    out->source.type = QB_FROM_TEXT;
    out->field = (qb_field){.type = QB_FIELD_STRING, .text = body, .json = body};
    if (body.size == 0 &&
        qb_headers_find(message->headers, qb_span_from_text(QB_NULL_BODY_HEADER)).data) {
        out->field.type = QB_FIELD_NULL;
        return QBR_OK;
    }
    const bool keeps_storage_type =
        column->is_dynamic &&
        qb_headers_find(message->headers, qb_span_from_text(QB_STORED_AS_HEADER QB_BODY_FIELD_NAME))
            .data;
    if (qb_get_source_type(column) == QB_FROM_BINARY &&
        !(type_name.data && (column->is_opaque || keeps_storage_type))) {
        out->source.type = QB_FROM_LITERAL; /* Which is stored as its bytes, whatever they spell. */
        out->field.json = qb_span_from_text("(bytes)");
        return QBR_OK;
    }
    if (type_name.data)
        return apply_body_type(type_name, message->headers, column, out, arena, error);
    return qb_utf8_is_valid(body) ? QBR_OK : fail_not_utf8(column, error);
}

qbr_status qb_property_read(const qb_property *property, const qb_message *message,
                            const qb_column *column, qb_mapped_value *out, bool *is_present,
                            qb_arena *arena, qbr_error *error)
{
    if (property->type == QB_PROPERTY_BODY) {
        *is_present = true;
        return read_body(message, column, out, arena, error);
    }
    qb_field *field = &out->field;
    bool is_valid = true;
    /* A template writes a binary value as base64. */
    out->source.type = qb_get_source_type(column) == QB_FROM_BINARY && !is_formatted(property)
                           ? QB_FROM_STRING
                           : QB_FROM_TEXT;
    out->allows_rounding = property->type == QB_PROPERTY_SENT_AT;
    *field = (qb_field){.type = QB_FIELD_STRING};
    if (is_formatted(property)) {
        is_valid = format_property(property->type, message, out, arena);
    } else {
        field->text = get_text(property, message);
        is_valid = qb_utf8_is_valid(field->text);
    }
    *is_present =
        field->text.data && (property->type == QB_PROPERTY_HEADERS || field->text.size > 0);
    field->json = field->text;
    if (arena->failed)
        return qb_fail_memory(error);
    return is_valid ? QBR_OK : fail_not_utf8(column, error);
}
