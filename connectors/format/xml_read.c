#include "format/xml.h"

#include <expat.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/random.h>

#include "base/json_string.h"
#include "base/utf8.h"

#define SEPARATOR " " /* Between a namespace and a name. */

typedef struct xml_parse_state {
    qb_xml_reader *reader;
    qb_field_vector *fields;
    qb_arena *arena;
    size_t depth;
    qb_span root_name;
    qb_field field;    /* The current child of the root. */
    bool is_container; /* The current element has an attribute or an element so far. */
    bool is_nil;       /* Likewise the attribute xsi:nil, if it is below `field`. */
    qb_span subclass;  /* Its xsi:type, until that is added to the markup. */
    const char *error_text;
} xml_parse_state;

static void fail_parse(xml_parse_state *parser, const char *error_text)
{
    parser->error_text = error_text;
    XML_StopParser(parser->reader->parser, XML_FALSE);
}

/* Reads _xHHHH_ or _xHHHHHHHH_. Returns its length, or 0. */
static size_t read_escape(const char *cursor, uint32_t *code)
{
    if (cursor[0] != '_' || (cursor[1] | 0x20) != 'x')
        return 0;
    const size_t digits = strspn(cursor + 2, "0123456789abcdefABCDEF");
    if ((digits != 4 && digits != 8) || cursor[2 + digits] != '_')
        return 0;
    *code = (uint32_t)strtoul(cursor + 2, nullptr, 16);
    return digits + 3;
}

static qb_span decode_local_name(xml_parse_state *parser, const char *name)
{
    const char *separator = strrchr(name, SEPARATOR[0]);
    const char *cursor = separator ? separator + 1 : name;
    char *decoded = qb_arena_alloc(parser->arena, strlen(cursor) + 1);
    size_t size = 0;
    while (decoded && *cursor) {
        uint32_t code = 0;
        const size_t escape_length = read_escape(cursor, &code);
        const size_t length = escape_length ? qb_utf8_encode(decoded + size, code) : 0;
        if (length == 0)
            decoded[size++] = *cursor++;
        size += length;
        cursor += length ? escape_length : 0;
    }
    return (qb_span){decoded ? decoded : "", size};
}

static void add_field(xml_parse_state *parser, qb_span text)
{
    qb_field *field = &parser->field;
    if (field->type == QB_FIELD_NULL && text.size > 0)
        fail_parse(parser, "a nil element has text content");
    if (parser->fields->count == QB_MAX_FIELDS)
        fail_parse(parser, "the root element has more than 4096 fields");
    field->text = field->json = field->type == QB_FIELD_NULL ? qb_span_from_text("null")
                                                             : qb_arena_copy(parser->arena, text);
    if (field->type == QB_FIELD_MARKUP)
        field->text = qb_span_from_text("");
    QB_VECTOR_ADD(parser->fields, *field);
}

static bool is_metadata_attribute(const char *attribute)
{
    return qb_span_starts_with(qb_span_from_text(attribute), QB_XSI SEPARATOR) ||
           qb_span_equal_text(qb_span_from_text(attribute),
                              "http://www.w3.org/XML/1998/namespace" SEPARATOR "space");
}

/* Maps the xsi:type @p name, which a field without a fixed type carries, to a qb_field_type. */
static qb_field_type parse_xsi_type(const char *name)
{
    static const char *const numbers[] = {"decimal", "double", "float", "int", "long", "short"};
    const char *local = strchr(name, ':') ? strchr(name, ':') + 1 : name;
    for (size_t i = 0; i < QB_COUNT(numbers); i++)
        if (strcmp(local, numbers[i]) == 0)
            return QB_FIELD_NUMBER;
    return QB_FIELD_UNTYPED;
}

static qb_field_type get_child_type(const char **attribute)
{
    qb_field_type type = QB_FIELD_UNTYPED;
    for (; *attribute; attribute += 2) {
        if (strcmp(attribute[0], QB_XSI SEPARATOR "nil") == 0 &&
            (strcmp(attribute[1], "true") == 0 || strcmp(attribute[1], "1") == 0))
            type = QB_FIELD_NULL;
        else if (strcmp(attribute[0], QB_XSI SEPARATOR "type") == 0 && type != QB_FIELD_NULL)
            type = parse_xsi_type(attribute[1]);
    }
    return type;
}

static void add_markup_key(xml_parse_state *parser, const char *prefix, qb_span name)
{
    qb_buffer *markup = &parser->reader->markup;
    qb_buffer_add_char(markup, parser->is_container ? ',' : '{');
    parser->is_container = true;
    qb_json_add_string(
        markup, *prefix ? qb_arena_join(parser->arena, qb_span_from_text(prefix), name) : name);
    qb_buffer_add_char(markup, ':');
}

/* White space between elements is not content. */
static void flush_text(xml_parse_state *parser)
{
    const qb_span text = qb_buffer_get_span(&parser->reader->text);
    if (qb_span_trim(text).size > 0 && parser->depth == 1) {
        fail_parse(parser,
                   "the root element has text content, expected only an element for each field");
    } else if (qb_span_trim(text).size > 0) {
        add_markup_key(parser, "", qb_span_from_text(QB_XML_TEXT_KEY));
        qb_json_add_string(&parser->reader->markup, text);
    }
    parser->reader->text.size = 0;
}

static void add_attribute(xml_parse_state *parser, const char *name, qb_span value)
{
    if (parser->depth == 1) {
        parser->field =
            (qb_field){.name = decode_local_name(parser, name), .type = QB_FIELD_UNTYPED};
        add_field(parser, value);
        return;
    }
    add_markup_key(parser, QB_XML_ATTRIBUTE_PREFIX, decode_local_name(parser, name));
    qb_json_add_string(&parser->reader->markup, value);
}

/* An xsi:type without a prefix names a subclass. A child of the root that has only text needs none.
 */
static void add_subclass(xml_parse_state *parser)
{
    const qb_span subclass = parser->subclass;
    parser->subclass = (qb_span){0};
    if (!subclass.data)
        return;
    add_markup_key(parser, QB_XML_ATTRIBUTE_PREFIX, qb_span_from_text("xsi:type"));
    qb_json_add_string(&parser->reader->markup, subclass);
}

static void on_start(void *context, const char *name, const char **attribute)
{
    xml_parse_state *parser = context;
    const qb_span local_name = decode_local_name(parser, name);
    if (parser->depth == 2)
        add_subclass(parser);
    flush_text(parser);
    if (++parser->depth > QB_MAX_NESTING) {
        fail_parse(parser, "the nesting depth exceeds 4096");
    } else if (parser->depth > 2) {
        add_markup_key(parser, "", local_name);
    } else if (parser->depth == 2) {
        parser->field = (qb_field){.name = local_name, .type = get_child_type(attribute)};
        parser->reader->markup.size = 0;
    } else {
        parser->root_name = local_name;
    }
    parser->is_container = false;
    parser->is_nil = get_child_type(attribute) == QB_FIELD_NULL;
    parser->subclass = (qb_span){0};
    for (; *attribute && !parser->error_text; attribute += 2) {
        if (!is_metadata_attribute(attribute[0]))
            add_attribute(parser, attribute[0], qb_span_from_text(attribute[1]));
        else if (strcmp(attribute[0], QB_XSI SEPARATOR "type") == 0 && !strchr(attribute[1], ':'))
            parser->subclass = qb_arena_copy(parser->arena, qb_span_from_text(attribute[1]));
    }
    if (parser->depth > 2 || (parser->depth == 2 && parser->is_container))
        add_subclass(parser);
}

static void end_root(xml_parse_state *parser)
{
    const qb_span text = qb_buffer_get_span(&parser->reader->text);
    parser->reader->has_root_text = parser->fields->count == 0 && qb_span_trim(text).size > 0;
    parser->field = (qb_field){.name = parser->root_name, .type = QB_FIELD_UNTYPED};
    if (parser->reader->has_root_text)
        add_field(parser, text);
    else
        flush_text(parser);
}

static void on_end(void *context, const char *)
{
    xml_parse_state *parser = context;
    qb_buffer *markup = &parser->reader->markup;
    const qb_span text = qb_buffer_get_span(&parser->reader->text);
    if (parser->depth == 1) {
        end_root(parser);
    } else if (parser->is_container) {
        flush_text(parser);
        qb_buffer_add_char(markup, '}');
        parser->field.type = QB_FIELD_MARKUP;
    } else if (parser->depth > 2 && parser->is_nil && text.size == 0) {
        qb_buffer_add_text(markup, "null");
    } else if (parser->depth > 2) {
        qb_json_add_string(markup, text);
    }
    if (parser->depth-- == 2)
        add_field(parser, parser->is_container ? qb_buffer_get_span(markup) : text);
    parser->reader->text.size = 0;
    parser->is_container = true;
}

static void on_text(void *context, const char *text, int size)
{
    qb_buffer_add(&((xml_parse_state *)context)->reader->text, text, (size_t)size);
}

static void on_doctype(void *context, const char *name, const char *system, const char *public,
                       int subset)
{
    (void)name, (void)system, (void)public, (void)subset;
    fail_parse(context, "the document has a DTD");
}

/* .NET's StringWriter declares UTF-16, whatever encoding its text is stored in later. */
static bool has_false_utf16_declaration(qb_span text)
{
    qb_span remaining = qb_utf8_skip_bom(text);
    const qb_span declaration = qb_span_split(&remaining, '>');
    return qb_span_starts_with(declaration, "<?xml") &&
           (memmem(declaration.data, declaration.size, "utf-16", 6) ||
            memmem(declaration.data, declaration.size, "UTF-16", 6));
}

static bool reset_parser(qb_xml_reader *reader)
{
    /* Without a preset salt, the parser would request one from the kernel for each message. */
    if (reader->salt == 0 && getrandom(&reader->salt, sizeof reader->salt, 0) < 0)
        reader->salt = 0;
    if (reader->parser)
        XML_ParserReset(reader->parser, nullptr);
    else
        reader->parser = XML_ParserCreateNS(nullptr, SEPARATOR[0]);
    return reader->parser && XML_SetHashSalt(reader->parser, reader->salt);
}

qbr_status qb_xml_read(qb_xml_reader *reader, qb_span text, qb_field_vector *fields,
                       qb_arena *arena, qbr_error *error)
{
    xml_parse_state parse_state = {.reader = reader, .fields = fields, .arena = arena};
    static_assert(512 << 20 < INT_MAX, "the largest body is parsed in one call");
    QB_VECTOR_CLEAR(fields);
    qb_buffer_clear(&reader->text);
    qb_buffer_clear(&reader->markup);
    reader->has_root_text = false;
    if (!reset_parser(reader) ||
        (has_false_utf16_declaration(text) && !XML_SetEncoding(reader->parser, "UTF-8")))
        return qb_fail_memory(error);
    XML_Parser parser = reader->parser;
    XML_SetUserData(parser, &parse_state);
    XML_SetElementHandler(parser, on_start, on_end);
    XML_SetCharacterDataHandler(parser, on_text);
    XML_SetStartDoctypeDeclHandler(parser, on_doctype);
    const bool is_parsed = XML_Parse(parser, text.data, (int)text.size, XML_TRUE) == XML_STATUS_OK;
    if (fields->failed || arena->failed || reader->text.failed || reader->markup.failed ||
        XML_GetErrorCode(parser) == XML_ERROR_NO_MEMORY)
        return qb_fail_memory(error);
    if (parse_state.error_text)
        return qb_fail(error, QBR_ITEM, "cannot read the XML: %s", parse_state.error_text);
    if (!is_parsed)
        return qb_fail(error, QBR_ITEM, "the message is not XML: %s, at line %lu",
                       XML_ErrorString(XML_GetErrorCode(parser)), XML_GetCurrentLineNumber(parser));
    return QBR_OK;
}

void qb_xml_reader_free(qb_xml_reader *reader)
{
    XML_ParserFree(reader->parser);
    qb_buffer_free(&reader->text);
    qb_buffer_free(&reader->markup);
}

/* The editions of XML define name characters differently, so this tests the parser. */
bool qb_xml_is_name_character(qb_span character, bool is_first)
{
    char document[16];
    const int size = snprintf(document, sizeof document, "<%s%.*s/>", is_first ? "" : "a",
                              QB_SPAN_ARGS(character));
    XML_Parser parser = XML_ParserCreate(nullptr);
    const bool is_valid = parser && XML_Parse(parser, document, size, XML_TRUE) == XML_STATUS_OK;
    XML_ParserFree(parser);
    return is_valid;
}
