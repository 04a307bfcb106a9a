#include "message/path.h"

#include "format/json.h"
#include "format/xml.h"

static bool is_separator(char character)
{
    return character == '.' || character == '[';
}

qbr_status qb_path_check(qb_span path, qbr_error *error)
{
    size_t separator_count = 0;
    for (size_t i = 0; i < path.size; i++)
        separator_count += is_separator(path.data[i]);
    return path.size > 0 && separator_count < QB_MAX_PATH_DEPTH
               ? QBR_OK
               : qb_fail(error, QBR_USAGE, "the path \"%.*s\" is empty, or has over %d steps",
                         QB_SPAN_ARGS(path), QB_MAX_PATH_DEPTH);
}

/* Returns what follows the first @p size bytes of @p path and their dot. */
static qb_span skip_step(qb_span path, size_t size)
{
    return size == path.size ? (qb_span){0} : qb_span_skip(path, size + (path.data[size] == '.'));
}

static const qb_field *find_by_name(qb_field_list members, qb_span path)
{
    const qb_field *found = nullptr;
    for (size_t i = 0; i < members.count; i++) {
        const qb_span name = members.items[i].name;
        if (name.size == 0 || name.size > path.size ||
            (name.size < path.size && !is_separator(path.data[name.size])) ||
            (found && name.size < found->name.size))
            continue;
        const qb_span step = {path.data, name.size};
        const bool is_longest = !found || name.size > found->name.size;
        if (qb_span_equal(step, name) || (found && qb_span_equal(found->name, name)) ||
            (is_longest && qb_span_equal_fold(step, name)))
            found = &members.items[i];
    }
    return found;
}

static const qb_field *find_by_index(qb_field_list members, qb_span *path)
{
    const size_t start = qb_span_starts_with(*path, "[") ? 1 : 0;
    size_t end = start;
    int64_t index = 0;
    while (end < path->size && path->data[end] >= '0' && path->data[end] <= '9')
        end++;
    if (!qb_span_to_int((qb_span){path->data + start, end - start}, &index) ||
        (start > 0 && !qb_span_starts_with(qb_span_skip(*path, end), "]")))
        return nullptr;
    end += start;
    if (end < path->size && !is_separator(path->data[end]))
        return nullptr;
    for (size_t i = 0; i < members.count; i++) {
        if (!members.items[i].is_element || index-- > 0)
            continue;
        *path = skip_step(*path, end);
        return &members.items[i];
    }
    return nullptr;
}

const qb_field *qb_path_find_member(qb_path_level level, qb_span *path, bool *is_ambiguous)
{
    const qb_field *found = find_by_name(level.members, *path);
    for (const qb_field *member = level.members.items; found && member < found; member++)
        *is_ambiguous |= qb_span_equal(member->name, found->name);
    if (found)
        *path = skip_step(*path, found->name.size);
    return found || !level.has_indexes ? found : find_by_index(level.members, path);
}

static qbr_status add_text_member(const qb_field *element, qb_field_vector *members,
                                  qbr_error *error)
{
    qb_field text = *element;
    text.name = qb_span_from_text(QB_XML_TEXT_KEY);
    QB_VECTOR_ADD(members, text);
    return members->failed ? qb_fail_memory(error) : QBR_OK;
}

qbr_status qb_path_read_members(qb_path_reader *reader, size_t depth, const qb_field *parent,
                                qb_path_level *out, qb_arena *arena, qbr_error *error)
{
    qb_field_vector *members = &reader->levels[depth];
    const bool is_array = parent->type == QB_FIELD_NESTED && qb_span_starts_with(parent->json, "[");
    qbr_status status = QBR_OK;
    members->count = 0;
    if (parent->type == QB_FIELD_MARKUP)
        status = qb_xml_read_members(parent, members, arena, error);
    else if (parent->type == QB_FIELD_NESTED)
        status = qb_json_read(parent->json, is_array ? QB_JSON_ARRAY : QB_JSON_OBJECT, members,
                              arena, error);
    else if (parent->type == QB_FIELD_UNTYPED && parent->text.size > 0)
        status = add_text_member(parent, members, error);
    for (size_t i = 0; is_array && i < members->count; i++)
        members->items[i].is_element = true;
    *out = (qb_path_level){{members->items, members->count},
                           is_array || parent->type == QB_FIELD_MARKUP};
    return status;
}

const qb_field *qb_path_find(qb_path_reader *reader, qb_field_list fields, qb_span path,
                             qb_arena *arena)
{
    qb_path_level level = {.members = fields};
    qbr_error ignored;
    bool is_ambiguous = false;
    const qb_field *field = qb_path_find_member(level, &path, &(bool){false});
    for (size_t depth = 0; field && path.data; depth++)
        field = depth < QB_MAX_PATH_DEPTH && qb_path_read_members(reader, depth, field, &level,
                                                                  arena, &ignored) == QBR_OK
                    ? qb_path_find_member(level, &path, &is_ambiguous)
                    : nullptr;
    return is_ambiguous ? nullptr : field;
}

void qb_path_reader_free(qb_path_reader *reader)
{
    for (size_t i = 0; i < QB_COUNT(reader->levels); i++)
        QB_VECTOR_FREE(&reader->levels[i]);
}
