#include "sql/replica/mapping.h"

enum {
    MAX_NAME_PARTS = 3
};

/* Returns the first "=" of @p text that is outside quotes, or nullptr. Also returns nullptr if a
 * quote is not closed, or if there is a second "=". */
static const char *find_separator(const char *text)
{
    const char *separator = nullptr;
    char quote = '\0';
    for (; *text; text++) {
        if (*text == quote)
            quote = '\0';
        else if (!quote && (*text == '"' || *text == '`'))
            quote = *text;
        else if (!quote && *text == '=' && separator)
            return nullptr;
        else if (!quote && *text == '=')
            separator = text;
    }
    return quote ? nullptr : separator;
}

/* Splits @p text at its dots into the last elements of the @p count @p parts, and sets the others
 * to "". Returns false if a part is empty, or if there are too many. */
static bool parse_parts(qb_span text, const char **parts, size_t count, qb_arena *arena)
{
    const char *remaining = qb_arena_copy(arena, qb_span_trim(text)).data;
    for (size_t i = 0; i < count; i++)
        parts[i] = "";
    while (remaining && !*parts[0]) {
        bool is_quoted = false;
        memmove((void *)parts, (const void *)(parts + 1), (count - 1) * sizeof *parts);
        parts[count - 1] = sql_parse_name(&remaining, '.', &is_quoted, arena);
        if (!*parts[count - 1])
            return false;
    }
    return !remaining;
}

sql_table_name sql_parse_table_name(const char *text, qb_arena *arena)
{
    const char *parts[2];
    return parse_parts(qb_span_from_text(text), parts, QB_COUNT(parts), arena)
               ? (sql_table_name){parts[0], parts[1]}
               : (sql_table_name){"", text};
}

static bool parse_rule(sql_mapping_rule *out, const char *text, bool is_column, qb_arena *arena)
{
    const char *separator = find_separator(text);
    const char *source[MAX_NAME_PARTS];
    const char *target[2];
    if (!separator ||
        !parse_parts((qb_span){text, (size_t)(separator - text)}, source, is_column ? 3 : 2,
                     arena) ||
        !parse_parts(qb_span_from_text(separator + 1), target, is_column ? 1 : 2, arena))
        return false;
    *out = (sql_mapping_rule){.source = {source[0], source[1]}, .field = ""};
    if (is_column) {
        out->field = source[2];
        out->spelling = target[0];
    } else {
        out->target = (sql_table_name){target[0], target[1]};
        out->spelling = qb_arena_copy(arena, qb_span_trim(qb_span_from_text(separator + 1))).data;
    }
    return true;
}

static bool has_rule(const sql_mapping *mapping, const sql_mapping_rule *rule)
{
    for (size_t i = 0; i < mapping->rules.count; i++) {
        const sql_mapping_rule *other = &mapping->rules.items[i];
        if (strcmp(other->source.schema, rule->source.schema) == 0 &&
            strcmp(other->source.table, rule->source.table) == 0 &&
            strcmp(other->field, rule->field) == 0)
            return true;
    }
    return false;
}

static qbr_status add_rules(sql_mapping *mapping, const char *const *values, bool is_column,
                            qbr_error *error)
{
    const char *option = is_column ? "--map" : "--map-table";
    for (; values && *values; values++) {
        sql_mapping_rule rule;
        const bool is_valid = parse_rule(&rule, *values, is_column, &mapping->arena);
        if (mapping->arena.failed)
            return qb_fail_memory(error);
        if (!is_valid)
            return qb_fail(error, QBR_USAGE, "%s \"%s\" is not of the form %s", option, *values,
                           is_column ? "[[SCHEMA.]TABLE.]FIELD=COLUMN"
                                     : "[SCHEMA.]SOURCE=[SCHEMA.]TARGET");
        if (has_rule(mapping, &rule))
            return qb_fail(error, QBR_USAGE, "%s \"%s\" maps a name that is already mapped", option,
                           *values);
        QB_VECTOR_ADD(&mapping->rules, rule);
    }
    return mapping->rules.failed ? qb_fail_memory(error) : QBR_OK;
}

qbr_status sql_mapping_parse(sql_mapping *out, const char *const *tables,
                             const char *const *columns, qbr_error *error)
{
    const qbr_status status = add_rules(out, tables, false, error);
    return status == QBR_OK ? add_rules(out, columns, true, error) : status;
}

static bool matches_name(const char *pattern, const char *name)
{
    return !*pattern || strcmp(pattern, name) == 0;
}

static const sql_mapping_rule *find_rule(const sql_mapping *mapping, sql_table_name source,
                                         const char *field)
{
    const sql_mapping_rule *found = nullptr;
    for (size_t i = 0; i < mapping->rules.count; i++) {
        const sql_mapping_rule *rule = &mapping->rules.items[i];
        if (strcmp(rule->field, field) == 0 && matches_name(rule->source.schema, source.schema) &&
            matches_name(rule->source.table, source.table) &&
            (!found || !*found->source.table || *rule->source.schema))
            found = rule;
    }
    return found;
}

const sql_mapping_rule *sql_mapping_find_table(const sql_mapping *mapping, sql_table_name source)
{
    return find_rule(mapping, source, "");
}

const char *sql_mapping_find_column(const sql_mapping *mapping, sql_table_name source,
                                    const char *field)
{
    const sql_mapping_rule *rule = *field ? find_rule(mapping, source, field) : nullptr;
    return rule ? rule->spelling : nullptr;
}

qb_field_alias *sql_mapping_list_aliases(const sql_mapping *mapping, sql_table_name source,
                                         size_t *count, qb_arena *arena)
{
    qb_field_alias *aliases = qb_arena_alloc_array(arena, mapping->rules.count, sizeof *aliases);
    *count = 0;
    for (size_t i = 0; aliases && i < mapping->rules.count; i++) {
        const sql_mapping_rule *rule = &mapping->rules.items[i];
        if (*rule->field && find_rule(mapping, source, rule->field) == rule)
            aliases[(*count)++] =
                (qb_field_alias){qb_span_from_text(rule->field), qb_span_from_text(rule->spelling)};
    }
    return aliases;
}

size_t sql_mapping_resolve_field(const sql_mapping *mapping, sql_table_name source,
                                 const char *field, const sql_table *replica)
{
    const char *column = sql_mapping_find_column(mapping, source, field);
    return qb_column_find(replica->columns, replica->column_count,
                          qb_span_from_text(column ? column : field));
}

void sql_mapping_free(sql_mapping *mapping)
{
    QB_VECTOR_FREE(&mapping->rules);
    qb_arena_free(&mapping->arena);
}
