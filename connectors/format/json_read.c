#include "format/json.h"

#include <strings.h>
#include <yajl/yajl_parse.h>

#include "base/utf8.h"

/* A container whose members are collected. */
typedef struct json_level {
    qb_field_vector *fields; /* nullptr if they are not. */
    size_t member_count;
    size_t token_end; /* The offset just after the last key, member or opening bracket. */
    qb_span name;
} json_level;

typedef struct json_reader {
    yajl_handle parser;
    qb_span text;
    qb_json_container_type container_type;
    qb_field_vector *children; /* Or nullptr. */
    qb_arena *arena;
    size_t depth;
    json_level levels[2]; /* For a `depth` of 1 and 2. */
    const char *error_text;
} json_reader;

static int fail_parse(json_reader *reader, const char *error_text)
{
    reader->error_text = error_text;
    return 0;
}

static int fail_container_type(json_reader *reader)
{
    return fail_parse(reader, reader->container_type == QB_JSON_OBJECT
                                  ? "the top-level value is not an object"
                                  : "the top-level value is not an array");
}

/* Returns the text of the token or member that the parser has just finished, and advances
 * `token_end`. */
static qb_span consume_token(const json_reader *reader, json_level *level)
{
    size_t start = level->token_end;
    level->token_end = yajl_get_bytes_consumed(reader->parser);
    for (char c; start < level->token_end &&
                 ((c = reader->text.data[start]) == ':' || c == ',' || c <= ' ');)
        start++;
    return (qb_span){reader->text.data + start, level->token_end - start};
}

/* Returns nullptr unless the members of the current container are collected. */
static json_level *get_level(json_reader *reader)
{
    const size_t index = reader->depth - 1;
    return index < QB_COUNT(reader->levels) && reader->levels[index].fields ? &reader->levels[index]
                                                                            : nullptr;
}

static bool is_surrogate_escape(qb_span text, size_t offset, const char *third_digits)
{
    return offset + 6 <= text.size && strncasecmp(text.data + offset, "\\ud", 3) == 0 &&
           text.data[offset + 1] == 'u' && strchr(third_digits, text.data[offset + 3]);
}

bool qb_json_has_lone_surrogate(qb_span json)
{
    for (size_t offset = 0; offset < json.size; offset++) {
        if (json.data[offset] != '\\')
            continue;
        if (is_surrogate_escape(json, offset, "89abAB") &&
            is_surrogate_escape(json, offset + 6, "cdefCDEF"))
            offset += 11;
        else if (is_surrogate_escape(json, offset, "89abcdefABCDEF"))
            return true;
        else
            offset++;
    }
    return false;
}

/* Makes @p string outlive the callback. Without escapes, @p string points into @p json. Otherwise
 * @p string is copied from a buffer that the parser reuses. */
static bool retain_string(json_reader *reader, qb_span *string, qb_span json)
{
    if (string->size + 2 == json.size) {
        string->data = json.data + 1;
        return true;
    }
    *string = qb_arena_copy(reader->arena, *string);
    return !qb_json_has_lone_surrogate(json) ||
           fail_parse(reader, "a string has an unpaired surrogate escape");
}

static int add_member(json_reader *reader, qb_field_type type, qb_span text)
{
    json_level *level = get_level(reader);
    if (!level)
        return reader->depth > 1 || fail_container_type(reader);
    qb_field field = {level->name, text, consume_token(reader, level), type, false};
    if (type != QB_FIELD_STRING)
        field.text = field.json;
    else if (!retain_string(reader, &field.text, field.json))
        return 0;
    if (reader->container_type == QB_JSON_OBJECT && level->member_count++ == QB_MAX_FIELDS)
        return fail_parse(reader, "the object has more than 4096 keys");
    QB_VECTOR_ADD(level->fields, field);
    return 1;
}

static int on_null(void *context)
{
    return add_member(context, QB_FIELD_NULL, (qb_span){0});
}

static int on_boolean(void *context, int value)
{
    (void)value;
    return add_member(context, QB_FIELD_BOOLEAN, (qb_span){0});
}

static int on_number(void *context, const char *text, size_t size)
{
    return add_member(context, QB_FIELD_NUMBER, (qb_span){text, size});
}

static int on_string(void *context, const unsigned char *text, size_t size)
{
    return add_member(context, QB_FIELD_STRING, (qb_span){(const char *)text, size});
}

static int on_key(void *context, const unsigned char *text, size_t size)
{
    json_reader *reader = context;
    json_level *level = get_level(reader);
    if (!level)
        return 1;
    level->name = (qb_span){(const char *)text, size};
    return retain_string(reader, &level->name, consume_token(reader, level));
}

static int enter_container(json_reader *reader, qb_json_container_type container_type)
{
    if (reader->depth == 0 && container_type != reader->container_type)
        return fail_container_type(reader);
    if (reader->depth == 1)
        reader->levels[1] =
            (json_level){.fields = container_type == QB_JSON_OBJECT ? reader->children : nullptr};
    if (reader->depth < QB_COUNT(reader->levels))
        reader->levels[reader->depth].token_end = yajl_get_bytes_consumed(reader->parser);
    return ++reader->depth <= QB_MAX_NESTING ||
           fail_parse(reader, "the nesting depth exceeds 4096");
}

static int on_object(void *context)
{
    return enter_container(context, QB_JSON_OBJECT);
}

static int on_array(void *context)
{
    return enter_container(context, QB_JSON_ARRAY);
}

static int on_end(void *context)
{
    json_reader *reader = context;
    if (--reader->depth > 0)
        return add_member(reader, QB_FIELD_NESTED, (qb_span){0});
    /* The parser ignores an unterminated string after the document. */
    if (qb_span_trim(qb_span_skip(reader->text, yajl_get_bytes_consumed(reader->parser))).size > 0)
        return fail_parse(reader, "text that is not JSON follows the top-level value");
    return 1;
}

static qbr_status report_parse_error(const json_reader *reader, qbr_error *error)
{
    if (reader->error_text)
        return qb_fail(error, QBR_ITEM, "cannot read the JSON: %s", reader->error_text);
    unsigned char *parser_message = yajl_get_error(reader->parser, 0, nullptr, 0);
    const char *text = parser_message ? (const char *)parser_message : "";
    (void)qb_fail(error, QBR_ITEM, "the message is not JSON: %.*s", (int)strcspn(text, "\n"), text);
    yajl_free_error(reader->parser, parser_message);
    return QBR_ITEM;
}

static qbr_status read_container(qb_span text, qb_json_container_type container_type,
                                 qb_field_vector *fields, qb_field_vector *children,
                                 qb_arena *arena, qbr_error *error)
{
    static const yajl_callbacks callbacks = {.yajl_null = on_null,
                                             .yajl_boolean = on_boolean,
                                             .yajl_number = on_number,
                                             .yajl_string = on_string,
                                             .yajl_start_map = on_object,
                                             .yajl_map_key = on_key,
                                             .yajl_end_map = on_end,
                                             .yajl_start_array = on_array,
                                             .yajl_end_array = on_end};
    json_reader reader = {.text = qb_utf8_skip_bom(text),
                          .container_type = container_type,
                          .levels[0].fields = fields,
                          .children = children,
                          .arena = arena};
    QB_VECTOR_CLEAR(fields);
    /* The parser's own UTF-8 check accepts overlong forms, and is slower. */
    if (!qb_utf8_is_valid(reader.text))
        return qb_fail(error, QBR_ITEM, "the message is not JSON: the text is not UTF-8");
    /* The parser accepts \f and \v as white space, and rejects them in a string. */
    if (qb_span_contains(reader.text, '\f') || qb_span_contains(reader.text, '\v'))
        return qb_fail(error, QBR_ITEM,
                       "the message is not JSON: the text has a form feed or a vertical tab");
    if (!(reader.parser = yajl_alloc(&callbacks, nullptr, &reader)))
        return qb_fail_memory(error);
    yajl_config(reader.parser, yajl_dont_validate_strings, 1);
    qbr_status status = QBR_OK;
    if (yajl_parse(reader.parser, (const unsigned char *)reader.text.data, reader.text.size) !=
            yajl_status_ok ||
        yajl_complete_parse(reader.parser) != yajl_status_ok)
        status = report_parse_error(&reader, error);
    yajl_free(reader.parser);
    return fields->failed || arena->failed ? qb_fail_memory(error) : status;
}

qbr_status qb_json_read(qb_span text, qb_json_container_type container_type,
                        qb_field_vector *fields, qb_arena *arena, qbr_error *error)
{
    return read_container(text, container_type, fields, nullptr, arena, error);
}

qbr_status qb_json_read_nested(qb_span text, qb_field_vector *fields, qb_field_vector *children,
                               qb_arena *arena, qbr_error *error)
{
    QB_VECTOR_CLEAR(children);
    const qbr_status status = read_container(text, QB_JSON_OBJECT, fields, children, arena, error);
    return children->failed ? qb_fail_memory(error) : status;
}

qb_field_list qb_json_get_children(const qb_field_vector *children, qb_span parent)
{
    size_t start = 0;
    while (parent.data && start < children->count && children->items[start].json.data < parent.data)
        start++;
    size_t end = start;
    while (parent.data && end < children->count &&
           children->items[end].json.data < parent.data + parent.size)
        end++;
    return end > start ? (qb_field_list){&children->items[start], end - start} : (qb_field_list){0};
}

bool qb_json_read_value(qb_span text, qb_field *out, qb_arena *arena)
{
    char *wrapped = qb_arena_alloc(arena, text.size + 2);
    qb_field_vector elements = {0};
    qbr_error error;
    if (!wrapped)
        return false;
    wrapped[0] = '[';
    memcpy(wrapped + 1, text.data, text.size);
    wrapped[text.size + 1] = ']';
    const bool is_valid = qb_json_read((qb_span){wrapped, text.size + 2}, QB_JSON_ARRAY, &elements,
                                       arena, &error) == QBR_OK &&
                          elements.count == 1;
    if (is_valid)
        *out = *elements.items;
    QB_VECTOR_FREE(&elements);
    return is_valid;
}

bool qb_json_is_valid(qb_span text)
{
    qb_arena arena = {0};
    qb_field value;
    const bool is_valid = qb_json_read_value(text, &value, &arena);
    qb_arena_free(&arena);
    return is_valid;
}
