/* The canonical form of a JSON document: a tag for each token, with sorted members. */
#include "format/json.h"

#include <yajl/yajl_parse.h>

#include "base/wire.h"
#include "format/number.h"

/* The offset of an object's member in the output, which starts with the member's name. */
typedef struct object_member {
    size_t offset, size;
    qb_span name; /* Set only for sorting. */
} object_member;

typedef struct canonical_writer {
    qb_buffer *out;
    QB_VECTOR(object_member) members; /* Of the objects that enclose the position. */
    qb_index_vector first_members;    /* For each of those objects, an index in `members`. */
    qb_buffer sorted;
} canonical_writer;

static int add_tag(void *context, char tag)
{
    const canonical_writer *writer = context;
    qb_buffer_add_char(writer->out, tag);
    return writer->out->failed ? 0 : 1;
}

static int on_null(void *context)
{
    return add_tag(context, '0');
}

static int on_boolean(void *context, int value)
{
    return add_tag(context, value ? 'T' : 'F');
}

static int on_number(void *context, const char *text, size_t size)
{
    const canonical_writer *writer = context;
    qb_number number;
    if (!qb_number_parse(&number, (qb_span){text, size}))
        return 0;
    qb_buffer_add_char(writer->out, 'n');
    qb_number_add_canonical(writer->out, &number);
    return add_tag(context, ';');
}

static int on_string(void *context, const unsigned char *text, size_t size)
{
    const canonical_writer *writer = context;
    qb_buffer_add_char(writer->out, 's');
    qb_wire_add_bytes(writer->out, (qb_span){(const char *)text, size});
    return writer->out->failed ? 0 : 1;
}

static int on_key(void *context, const unsigned char *text, size_t size)
{
    canonical_writer *writer = context;
    QB_VECTOR_ADD(&writer->members, (object_member){.offset = writer->out->size});
    return writer->members.failed ? 0 : on_string(context, text, size);
}

static int on_object_start(void *context)
{
    canonical_writer *writer = context;
    QB_VECTOR_ADD(&writer->first_members, writer->members.count);
    if (writer->first_members.failed || writer->first_members.count > QB_MAX_NESTING)
        return 0;
    return add_tag(context, '{');
}

/* Members with the same name keep their order, since a reader takes the last. */
static int compare_members(const void *left_item, const void *right_item)
{
    const object_member *left = left_item;
    const object_member *right = right_item;
    const int order = qb_span_compare(left->name, right->name);
    if (order != 0)
        return order;
    return left->offset < right->offset ? -1 : 1;
}

static void sort_members(canonical_writer *writer, object_member *members, size_t count)
{
    qb_buffer *out = writer->out;
    const size_t start = members[0].offset;
    for (size_t i = 0; i < count; i++) {
        members[i].size = (i + 1 < count ? members[i + 1].offset : out->size) - members[i].offset;
        qb_wire name = {.remaining = {out->data + members[i].offset + 1, members[i].size - 1}};
        members[i].name = qb_wire_read_bytes(&name);
    }
    qsort(members, count, sizeof *members, compare_members);
    writer->sorted.size = 0;
    for (size_t i = 0; i < count; i++)
        qb_buffer_add(&writer->sorted, out->data + members[i].offset, members[i].size);
    out->size = start;
    qb_buffer_add_span(out, qb_buffer_get_span(&writer->sorted));
    out->failed |= writer->sorted.failed;
}

static int on_object_end(void *context)
{
    canonical_writer *writer = context;
    const size_t first = writer->first_members.items[--writer->first_members.count];
    if (writer->members.count - first > 1)
        sort_members(writer, writer->members.items + first, writer->members.count - first);
    writer->members.count = first;
    return add_tag(context, '}');
}

static int on_array_start(void *context)
{
    return add_tag(context, '[');
}

static int on_array_end(void *context)
{
    return add_tag(context, ']');
}

/* The parser ignores an unterminated string after a document, and accepts more white space. */
static bool is_whole_document(yajl_handle parser, qb_span text)
{
    if (yajl_parse(parser, (const unsigned char *)text.data, text.size) != yajl_status_ok)
        return false;
    const size_t parsed_size = yajl_get_bytes_consumed(parser);
    return yajl_complete_parse(parser) == yajl_status_ok &&
           qb_span_trim(qb_span_skip(text, parsed_size)).size == 0 &&
           !qb_span_contains(text, '\f') && !qb_span_contains(text, '\v');
}

bool qb_json_add_canonical(qb_buffer *out, qb_span text)
{
    static const yajl_callbacks callbacks = {.yajl_null = on_null,
                                             .yajl_boolean = on_boolean,
                                             .yajl_number = on_number,
                                             .yajl_string = on_string,
                                             .yajl_start_map = on_object_start,
                                             .yajl_map_key = on_key,
                                             .yajl_end_map = on_object_end,
                                             .yajl_start_array = on_array_start,
                                             .yajl_end_array = on_array_end};
    canonical_writer writer = {.out = out};
    if (qb_span_contains(text, '\\') && qb_json_has_lone_surrogate(text))
        return false;
    yajl_handle parser = yajl_alloc(&callbacks, nullptr, &writer);
    if (!parser) {
        out->failed = true;
        return false;
    }
    yajl_config(parser, yajl_dont_validate_strings, 1);
    yajl_config(parser, yajl_allow_trailing_garbage, 1);
    const bool is_valid = is_whole_document(parser, text);
    yajl_free(parser);
    out->failed |= writer.members.failed || writer.first_members.failed;
    QB_VECTOR_FREE(&writer.members);
    QB_VECTOR_FREE(&writer.first_members);
    qb_buffer_free(&writer.sorted);
    return is_valid;
}
