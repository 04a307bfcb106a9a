#include "message/row_mapping.h"

#include "message/outbox.h"
#include "message/property.h"

typedef struct qb_mapping_rule {
    qb_span path; /* Or "no value", for `property`. */
    qb_property property;
    size_t column;
    bool is_optional;
} qb_mapping_rule;

/* A rule whose path has been followed up to `remaining`. */
typedef struct path_cursor {
    const qb_mapping_rule *rule;
    qb_span remaining;
    const qb_field *member; /* To which its last step led, or nullptr. */
    bool is_ambiguous;      /* Another member has the name of that step. */
} path_cursor;

typedef struct path_search {
    qb_row_mapper *mapper;
    qb_arena *arena;
    qbr_error *error;
} path_search;

/* Splits @p text at its last "=". Returns "no value" if there is none. */
static qb_span split_assignment(const char *text, qb_span *value)
{
    const char *separator = strrchr(text, '=');
    *value = qb_span_trim(qb_span_from_text(separator ? separator + 1 : text));
    return separator ? qb_span_trim((qb_span){text, (size_t)(separator - text)}) : (qb_span){0};
}

static qbr_status find_column(const char *option, qb_span name, const qb_column *columns,
                              size_t count, size_t *out, qbr_error *error)
{
    if ((*out = qb_column_find(columns, count, name)) < count)
        return QBR_OK;
    return qb_fail_as(error, QBR_FAILED, QBR_CAUSE_NOT_FOUND,
                      "%s names column \"%.*s\", which does not exist", option, QB_SPAN_ARGS(name));
}

/* Returns the digits of a second that @p unit has, or -1. */
static int parse_unit(qb_span unit)
{
    static const char *const units[] = {"s", "ms", "us", "ns"};
    for (size_t i = 0; i < QB_COUNT(units); i++)
        if (qb_span_equal_text(unit, units[i]))
            return 3 * (int)i;
    return -1;
}

static bool is_time_column(const qb_column *column)
{
    return column->kind == QB_DATE || column->kind == QB_TIMESTAMP || column->kind == QB_ZONED;
}

qbr_status qb_set_epoch_columns(const qb_mapping_options *options, qb_column *columns, size_t count,
                                qbr_error *error)
{
    for (const char *const *text = options->epochs; text && *text; text++) {
        qb_span unit;
        const qb_span name = split_assignment(*text, &unit);
        size_t index = count;
        if (parse_unit(unit) < 0)
            return qb_fail(error, QBR_USAGE, "--epoch \"%s\" needs the unit s, ms, us or ns",
                           *text);
        if (name.data && find_column("--epoch", name, columns, count, &index, error) != QBR_OK)
            return error->status;
        if (name.data && !is_time_column(&columns[index]))
            return qb_fail(error, QBR_FAILED,
                           "--epoch names column \"%.*s\", which is not a date or a timestamp",
                           QB_SPAN_ARGS(name));
        for (size_t i = 0; i < count; i++) {
            if (name.data ? i != index : !is_time_column(&columns[i]) || columns[i].accepts_epoch)
                continue;
            columns[i].accepts_epoch = true;
            columns[i].accepts_epoch_text = name.data != nullptr;
            columns[i].epoch_digits = parse_unit(unit);
        }
    }
    return QBR_OK;
}

static qbr_status add_rule(qb_row_mapper *mapper, const char *option, qb_mapping_rule rule,
                           qb_span column, qbr_error *error)
{
    const qb_row_reader *reader = mapper->reader;
    if (find_column(option, column, reader->columns, reader->count, &rule.column, error) != QBR_OK)
        return error->status;
    for (size_t i = 0; i < mapper->rules.count; i++) {
        const qb_mapping_rule *other = &mapper->rules.items[i];
        if (other->column == rule.column)
            return qb_fail(error, QBR_USAGE, "column \"%.*s\" is mapped twice",
                           QB_SPAN_ARGS(column));
        if (rule.path.data && qb_span_equal(other->path, rule.path))
            return qb_fail(error, QBR_USAGE, "field \"%.*s\" is mapped twice",
                           QB_SPAN_ARGS(rule.path));
    }
    if (!rule.path.data && !qb_property_can_fill(&rule.property, &reader->columns[rule.column]))
        return qb_fail(error, QBR_FAILED,
                       "the type of column \"%.*s\" cannot hold the property that is mapped to it",
                       QB_SPAN_ARGS(column));
    QB_VECTOR_ADD(&mapper->rules, rule);
    if (rule.path.data) {
        QB_VECTOR_ADD(&mapper->aliases,
                      (qb_field_alias){rule.path, reader->columns[rule.column].name});
        mapper->has_nested_path |=
            qb_span_contains(rule.path, '.') || qb_span_contains(rule.path, '[');
    }
    return mapper->rules.failed || mapper->aliases.failed ? qb_fail_memory(error) : QBR_OK;
}

static qbr_status parse_rule(qb_row_mapper *mapper, const char *text, qbr_error *error)
{
    qb_span column;
    qb_span source = split_assignment(text, &column);
    qb_mapping_rule rule = {.is_optional = qb_span_starts_with(source, "?")};
    if (rule.is_optional)
        source = qb_span_skip(source, 1);
    if (source.size == 0 || column.size == 0)
        return qb_fail(error, QBR_USAGE, "--map \"%s\" is not of the form FIELD=COLUMN", text);
    if (!qb_span_starts_with(source, "@"))
        rule.path = qb_span_skip(source, qb_span_starts_with(source, ".") ? 1 : 0);
    if ((rule.path.data ? qb_path_check(rule.path, error)
                        : qb_property_parse(&rule.property, source, error)) != QBR_OK)
        return error->status;
    return add_rule(mapper, "--map", rule, column, error);
}

qbr_status qb_row_mapper_configure(qb_row_mapper *mapper, const qb_mapping_options *options,
                                   qb_row_reader *reader, qbr_error *error)
{
    qbr_status status = QBR_OK;
    mapper->reader = reader;
    mapper->rules.count = mapper->aliases.count = 0;
    mapper->has_nested_path = false;
    mapper->has_body = options->body_column != nullptr;
    if (mapper->has_body)
        status = add_rule(mapper, "--body", (qb_mapping_rule){.property.type = QB_PROPERTY_BODY},
                          qb_span_from_text(options->body_column), error);
    for (const char *const *text = options->rules; text && *text && status == QBR_OK; text++)
        status = parse_rule(mapper, *text, error);
    qb_row_reader_set_aliases(reader, mapper->aliases.items, mapper->aliases.count);
    reader->ignores_alias_case = true;
    reader->ignores_unknown_keys = options->ignores_unknown_fields;
    return status;
}

/* A nested value has no source type, whatever the message declares for its top-level field. */
static void add_nested_value(const path_search *search, const path_cursor *cursor)
{
    QB_VECTOR_ADD(&search->mapper->reader->mapped_values,
                  (qb_mapped_value){.column = cursor->rule->column,
                                    .field = *cursor->member,
                                    .source.type = QB_FROM_STRING});
}

static qbr_status fail_unmapped(const path_cursor *parent, qb_path_level level, size_t index,
                                qbr_error *error)
{
    const qb_span path = parent->rule->path;
    const qb_span name = level.members.items[index].name;
    qb_span prefix = {path.data, (size_t)(parent->remaining.data - path.data)};
    prefix.size -= prefix.data[prefix.size - 1] == '.';
    return name.size > 0
               ? qb_fail_as(error, QBR_ITEM, QBR_CAUSE_MISFIT,
                            "no column receives field \"%.*s.%.*s\"", QB_SPAN_ARGS(prefix),
                            QB_SPAN_ARGS(name))
               : qb_fail_as(error, QBR_ITEM, QBR_CAUSE_MISFIT,
                            "no column receives field \"%.*s[%zu]\"", QB_SPAN_ARGS(prefix), index);
}

/* Returns a copy of the @p count @p cursors, each advanced by one step in @p level. */
static path_cursor *advance_cursors(const path_cursor *cursors, size_t count, qb_path_level level,
                                    const qb_field *parent, qb_arena *arena)
{
    path_cursor *advanced = qb_arena_alloc_array(arena, count, sizeof *advanced);
    for (size_t i = 0; advanced && i < count; i++) {
        advanced[i] = cursors[i];
        advanced[i].member =
            cursors[i].member == parent && cursors[i].remaining.data
                ? qb_path_find_member(level, &advanced[i].remaining, &advanced[i].is_ambiguous)
                : nullptr;
    }
    return advanced;
}

static qbr_status check_unambiguous(const path_search *search, const path_cursor *cursors)
{
    for (size_t i = 0; i < search->mapper->rules.count; i++)
        if (cursors[i].is_ambiguous)
            return qb_fail(search->error, QBR_ITEM,
                           "the path \"%.*s\" is ambiguous, since the name \"%.*s\" repeats",
                           QB_SPAN_ARGS(cursors[i].rule->path),
                           QB_SPAN_ARGS(cursors[i].member->name));
    return QBR_OK;
}

/* Whether @p field goes to a column that no nested path fills. */
static bool has_own_column(const qb_row_mapper *mapper, const path_cursor *cursors,
                           const qb_field *field)
{
    const size_t column = qb_row_reader_find_column(mapper->reader, field->name);
    for (size_t i = 0; i < mapper->rules.count; i++)
        if (cursors[i].rule->column == column && cursors[i].remaining.data)
            return false;
    return column < mapper->reader->count;
}

/* Returns a cursor that ends at @p member or, with @p is_inside, continues into it, or nullptr. */
static const path_cursor *find_cursor(const path_cursor *cursors, size_t count,
                                      const qb_field *member, bool is_inside)
{
    for (size_t i = 0; i < count; i++)
        if (cursors[i].member == member && (cursors[i].remaining.data != nullptr) == is_inside)
            return &cursors[i];
    return nullptr;
}

static bool accepts_unmapped_fields(const qb_row_mapper *mapper)
{
    return mapper->has_body || mapper->reader->ignores_unknown_keys;
}

/* Follows the paths that continue into @p parent. Unless @p is_stored, they must cover its members.
 */
/* NOLINTNEXTLINE(misc-no-recursion): qb_path_check() bounds it */
static qbr_status search_members(const path_search *search, const path_cursor *cursors,
                                 const qb_field *parent, size_t depth, bool is_stored)
{
    const size_t count = search->mapper->rules.count;
    const path_cursor *inner = find_cursor(cursors, count, parent, true);
    qb_path_level level;
    if (qb_path_read_members(&search->mapper->paths, depth, parent, &level, search->arena,
                             search->error) != QBR_OK)
        return search->error->status;
    /* An element's attributes are optional. JSON in its text has members that no path finds. */
    const bool may_have_members =
        parent->type == QB_FIELD_UNTYPED
            ? !qb_span_starts_with(parent->text, "{") && !qb_span_starts_with(parent->text, "[")
            : parent->type == QB_FIELD_NULL || parent->type == QB_FIELD_NESTED ||
                  parent->type == QB_FIELD_MARKUP;
    if (!may_have_members)
        return qb_fail_as(search->error, QBR_ITEM, QBR_CAUSE_MISFIT,
                          "the path \"%.*s\" leads into the scalar %.*s",
                          QB_SPAN_ARGS(inner->rule->path), QB_SPAN_ARGS(parent->json));
    const path_cursor *advanced = advance_cursors(cursors, count, level, parent, search->arena);
    if (!advanced)
        return qb_fail_memory(search->error);
    if (check_unambiguous(search, advanced) != QBR_OK)
        return search->error->status;
    for (size_t i = 0; i < count; i++) {
        if (parent->type == QB_FIELD_NULL && cursors[i].member == parent &&
            cursors[i].remaining.data)
            add_nested_value(search, &cursors[i]);
        else if (advanced[i].member && !advanced[i].remaining.data)
            add_nested_value(search, &advanced[i]);
    }
    for (size_t i = 0; i < level.members.count; i++) {
        const qb_field *member = &level.members.items[i];
        const bool is_member_stored = is_stored || find_cursor(advanced, count, member, false);
        if (find_cursor(advanced, count, member, true)) {
            if (search_members(search, advanced, member, depth + 1, is_member_stored) != QBR_OK)
                return search->error->status;
        } else if (!is_member_stored && accepts_unmapped_fields(search->mapper)) {
            search->mapper->unmapped_name =
                member->name.size > 0 ? member->name : qb_span_from_text("[]");
        } else if (!is_member_stored) {
            return fail_unmapped(inner, level, i, search->error);
        }
    }
    return QBR_OK;
}

/* Sets `mapper->fields` to those of @p fields that go to a column whole, or that lack a column. */
static qbr_status search_paths(const path_search *search, qb_field_list fields)
{
    qb_row_mapper *mapper = search->mapper;
    const size_t count = mapper->rules.count;
    path_cursor *cursors = qb_arena_alloc_array(search->arena, count, sizeof *cursors);
    if (!cursors)
        return qb_fail_memory(search->error);
    for (size_t i = 0; i < count; i++) {
        cursors[i] = (path_cursor){.rule = &mapper->rules.items[i],
                                   .remaining = mapper->rules.items[i].path};
        if (cursors[i].remaining.data)
            cursors[i].member =
                qb_path_find_member((qb_path_level){.members = fields}, &cursors[i].remaining,
                                    &cursors[i].is_ambiguous);
    }
    if (check_unambiguous(search, cursors) != QBR_OK)
        return search->error->status;
    for (size_t i = 0; i < fields.count; i++) {
        const qb_field *field = &fields.items[i];
        const bool has_inner_path = find_cursor(cursors, count, field, true) != nullptr;
        const bool is_kept = mapper->has_body
                                 ? find_cursor(cursors, count, field, false) != nullptr
                                 : !has_inner_path || has_own_column(mapper, cursors, field);
        if (is_kept)
            QB_VECTOR_ADD(&mapper->fields, *field);
        else if (!has_inner_path)
            mapper->unmapped_name = field->name;
        if (has_inner_path && search_members(search, cursors, field, 0, is_kept) != QBR_OK)
            return search->error->status;
    }
    return mapper->fields.failed ? qb_fail_memory(search->error) : QBR_OK;
}

static bool is_header_mapped(const qb_row_mapper *mapper, qb_span name)
{
    for (size_t i = 0; i < mapper->rules.count; i++) {
        const qb_property *property = &mapper->rules.items[i].property;
        if (property->type == QB_PROPERTY_HEADERS &&
            (!property->header_name.data || qb_span_equal_fold(property->header_name, name)))
            return true;
    }
    return false;
}

/* A header that the message lacks may be a misspelling of one that is not stored. */
static qbr_status check_missing_header(const qb_row_mapper *mapper, qb_span missing_name,
                                       qb_span headers, qbr_error *error)
{
    for (qb_span name, value; qb_headers_next(&headers, &name, &value);)
        if (!qb_is_reserved_header(name) && !is_header_mapped(mapper, name))
            return qb_fail_as(error, QBR_ITEM, QBR_CAUSE_MISFIT,
                              "--map names header \"%.*s\", which the message lacks, and header "
                              "\"%.*s\" would be discarded; correct the name, or write "
                              "\"?@headers.%.*s\" if it is optional",
                              QB_SPAN_ARGS(missing_name), QB_SPAN_ARGS(name),
                              QB_SPAN_ARGS(missing_name));
    return QBR_OK;
}

static qbr_status add_properties(qb_row_mapper *mapper, const qb_message *message, qb_arena *arena,
                                 qbr_error *error)
{
    qb_row_reader *reader = mapper->reader;
    for (size_t i = 0; i < mapper->rules.count; i++) {
        const qb_mapping_rule *rule = &mapper->rules.items[i];
        qb_mapped_value value = {.column = rule->column};
        bool is_present = false;
        if (!rule->path.data &&
            qb_property_read(&rule->property, message, &reader->columns[rule->column], &value,
                             &is_present, arena, error) != QBR_OK)
            return error->status;
        if (is_present)
            QB_VECTOR_ADD(&reader->mapped_values, value);
        else if (rule->property.header_name.data && !rule->is_optional &&
                 check_missing_header(mapper, rule->property.header_name, message->headers,
                                      error) != QBR_OK)
            return error->status;
    }
    return QBR_OK;
}

/* A source that the message lacks may be a misspelling of a field that has no column. */
static qbr_status check_missing_sources(const qb_row_mapper *mapper, qb_field_list fields,
                                        const bool *has_value, qbr_error *error)
{
    const qb_row_reader *reader = mapper->reader;
    for (size_t i = 0; i < mapper->rules.count; i++) {
        const qb_mapping_rule *rule = &mapper->rules.items[i];
        if (!rule->path.data || rule->is_optional || has_value[rule->column] ||
            reader->columns[rule->column].is_generated)
            continue;
        qb_span unmapped_name = mapper->unmapped_name;
        for (size_t k = 0; k < fields.count && !unmapped_name.data; k++)
            if (qb_row_reader_find_column(reader, fields.items[k].name) == reader->count)
                unmapped_name = fields.items[k].name;
        if (!unmapped_name.data)
            return QBR_OK;
        return qb_fail_as(
            error, QBR_ITEM, QBR_CAUSE_MISFIT,
            "--map names field \"%.*s\", which the message lacks, and no column receives "
            "field \"%.*s\"; correct the name, or write \"?%.*s\" if it is optional",
            QB_SPAN_ARGS(rule->path), QB_SPAN_ARGS(unmapped_name), QB_SPAN_ARGS(rule->path));
    }
    return QBR_OK;
}

qbr_status qb_row_mapper_read(qb_row_mapper *mapper, const qb_message *message, qb_span *cells,
                              bool *has_value, qb_arena *arena, qbr_error *error)
{
    qb_row_reader *reader = mapper->reader;
    qb_field_list fields = {0};
    reader->mapped_values.count = mapper->fields.count = 0;
    mapper->unmapped_name = (qb_span){0};
    if (!mapper->has_body || (mapper->aliases.count > 0 && message->body.size > 0)) {
        if (qb_document_read(&reader->document, message, arena, error) != QBR_OK)
            return error->status;
        fields = qb_document_get_fields(&reader->document);
    }
    const size_t field_count = fields.count;
    if (mapper->has_body || mapper->has_nested_path) {
        if (search_paths(&(path_search){mapper, arena, error}, fields) != QBR_OK)
            return error->status;
        fields = (qb_field_list){mapper->fields.items, mapper->fields.count};
    }
    bool has_stored_field = mapper->has_body || reader->mapped_values.count > 0;
    for (size_t i = 0; reader->ignores_unknown_keys && !has_stored_field && i < fields.count; i++)
        has_stored_field = qb_row_reader_find_column(reader, fields.items[i].name) < reader->count;
    if (add_properties(mapper, message, arena, error) != QBR_OK)
        return error->status;
    if (reader->mapped_values.failed)
        return qb_fail_memory(error);
    if (reader->ignores_unknown_keys && !has_stored_field && field_count > 0)
        return qb_fail_as(error, QBR_ITEM, QBR_CAUSE_MISFIT,
                          "no column receives any field of the message");
    const qbr_status status =
        qb_row_read_fields(reader, fields, message->headers, cells, has_value, arena, error);
    return status == QBR_OK && accepts_unmapped_fields(mapper)
               ? check_missing_sources(mapper, fields, has_value, error)
               : status;
}

void qb_row_mapper_free(qb_row_mapper *mapper)
{
    QB_VECTOR_FREE(&mapper->rules);
    QB_VECTOR_FREE(&mapper->aliases);
    QB_VECTOR_FREE(&mapper->fields);
    qb_path_reader_free(&mapper->paths);
}
