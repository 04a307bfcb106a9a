#include "sql/core/document_schema.h"

#include <strings.h>

#include "message/row.h"

/* Returns the first @p character of @p text that is not in a quoted name, or nullptr. */
static const char *find_unquoted(const char *text, char character)
{
    for (char quote = 0; *text; text++) {
        if (!quote && *text == character)
            return text;
        if (*text == quote)
            quote = 0;
        else if (!quote && (*text == '"' || *text == '`'))
            quote = *text;
    }
    return nullptr;
}

static const char *copy_trimmed(const char *start, const char *end, qb_arena *arena)
{
    return qb_arena_copy(arena, qb_span_trim((qb_span){start, (size_t)(end - start)})).data;
}

/* Sets `field` and `key_columns` of @p out, and @p name to the table's name. */
static qbr_status parse_option(const char *option, sql_document_table *out, const char **name,
                               qb_arena *arena, qbr_error *error)
{
    const char *equals = find_unquoted(option, '=');
    const char *start = equals ? equals + 1 : option;
    const char *opening = find_unquoted(start, '(');
    const char *closing = opening ? find_unquoted(opening, ')') : nullptr;
    *name = copy_trimmed(start, opening ? opening : strchr(start, '\0'), arena);
    out->field = equals ? copy_trimmed(option, equals, arena) : nullptr;
    out->key_columns = closing ? copy_trimmed(opening + 1, closing, arena) : nullptr;
    if (arena->failed)
        return qb_fail_memory(error);
    if (!**name || (out->field && !*out->field) ||
        (opening && (!closing || qb_span_trim(qb_span_from_text(closing + 1)).size > 0)))
        return qb_fail(error, QBR_USAGE, "expected the form [FIELD=]TABLE[(COLUMN,...)]");
    return QBR_OK;
}

static qbr_status check_last_table(const sql_document_schema *schema, qbr_error *error)
{
    const sql_document_table *last = &schema->tables.items[schema->tables.count - 1];
    for (const sql_document_table *other = schema->tables.items; other < last; other++) {
        if (strcmp(other->table->quoted, last->table->quoted) == 0)
            return qb_fail(error, QBR_USAGE, "the table is in the document already");
        if (other->field && strcasecmp(other->field, last->field) == 0) {
            (void)qb_fail(error, QBR_USAGE, "table %s has the field name \"%s\" too",
                          other->table->quoted, last->field);
            qb_error_set_hint(error, "choose another with --include FIELD=TABLE");
            return QBR_USAGE;
        }
    }
    return strchr(last->field, '/')
               ? qb_fail(error, QBR_USAGE,
                         "a field's name cannot have a slash; choose another with FIELD=TABLE")
               : QBR_OK;
}

static qbr_status add_table(sql_session *session, sql_document_schema *schema, const char *option,
                            qbr_error *error)
{
    const char *name = nullptr;
    sql_table *table = qb_arena_alloc_array(&schema->arena, 1, sizeof *table);
    sql_document_table *added = table ? QB_VECTOR_PUSH(&schema->tables) : nullptr;
    if (!added)
        return qb_fail_memory(error);
    added->table = table;
    if (schema->tables.count > SQL_MAX_DOCUMENT_TABLES)
        return qb_fail(error, QBR_USAGE, "a document can have at most %d tables",
                       SQL_MAX_DOCUMENT_TABLES);
    if (parse_option(option, added, &name, &schema->arena, error) != QBR_OK ||
        sql_table_describe_versioned(session, name, table, &added->version, error) != QBR_OK)
        return error->status;
    if (!added->field)
        added->field = table->name;
    return check_last_table(schema, error);
}

/* Whether @p child has a foreign key to one of the @p count @p parents, other than itself. */
static bool references_any(const sql_document_table *child, const sql_document_table *parents,
                           size_t count)
{
    for (const sql_document_table *parent = parents; parent < parents + count; parent++)
        for (size_t i = 0; parent != child && i < parent->referencing_keys.count; i++)
            if (strcmp(parent->referencing_keys.items[i].child_quoted, child->table->quoted) == 0)
                return true;
    return false;
}

/* Returns the index of the table that best follows the first @p sorted_count. */
static size_t choose_next_table(const sql_document_schema *schema, size_t sorted_count)
{
    const sql_document_table *tables = schema->tables.items;
    const size_t count = schema->tables.count;
    for (size_t i = sorted_count; i < count; i++)
        if (!references_any(&tables[i], tables + sorted_count, count - sorted_count))
            return i;
    for (size_t i = sorted_count; i < count; i++)
        if (references_any(&tables[i], tables, sorted_count))
            return i;
    return sorted_count;
}

static void sort_tables(sql_document_schema *schema)
{
    sql_document_table *tables = schema->tables.items;
    for (size_t sorted_count = 1; sorted_count < schema->tables.count; sorted_count++) {
        const size_t index = choose_next_table(schema, sorted_count);
        const sql_document_table next = tables[index];
        memmove(&tables[sorted_count + 1], &tables[sorted_count],
                (index - sorted_count) * sizeof next);
        tables[sorted_count] = next;
    }
}

static size_t find_column(const sql_table *table, const char *name)
{
    return name ? qb_column_find(table->columns, table->column_count, qb_span_from_text(name))
                : table->column_count;
}

/* Whether the child's columns of @p link are those that the option of @p child lists, if any. */
static bool has_listed_columns(const sql_document_link *link, const sql_document_table *child,
                               qb_arena *arena)
{
    size_t count = 0;
    for (const char *remaining = child->key_columns; remaining; count++) {
        const size_t column =
            find_column(child->table, sql_parse_name(&remaining, ',', &(bool){false}, arena));
        bool is_found = false;
        for (size_t i = 0; i < link->key->column_count; i++)
            is_found |= link->child_columns[i] == column;
        if (!is_found)
            return false;
    }
    return !child->key_columns || count == link->key->column_count;
}

static bool has_link(const sql_document_schema *schema, const sql_document_link *link)
{
    for (size_t i = 0; i < schema->links.count; i++)
        if (schema->links.items[i].parent == link->parent &&
            schema->links.items[i].key->hash == link->key->hash)
            return true;
    return false;
}

/* Adds @p link, which lacks its columns, unless it cannot be used or repeats another. */
static void add_link(sql_document_schema *schema, sql_document_link link)
{
    const sql_table *parent = schema->tables.items[link.parent].table;
    const sql_document_table *child = &schema->tables.items[link.child];
    const size_t count = link.key->column_count;
    link.parent_columns = qb_arena_alloc_array(&schema->arena, count, sizeof(size_t));
    link.child_columns = qb_arena_alloc_array(&schema->arena, count, sizeof(size_t));
    if (schema->arena.failed)
        return;
    for (size_t i = 0; i < count; i++) {
        link.parent_columns[i] = find_column(parent, link.key->columns[i].parent_name);
        link.child_columns[i] = find_column(child->table, link.key->columns[i].child_name);
        if (link.parent_columns[i] == parent->column_count ||
            link.child_columns[i] == child->table->column_count)
            return;
    }
    if (has_listed_columns(&link, child, &schema->arena) && !has_link(schema, &link))
        QB_VECTOR_ADD(&schema->links, link);
}

static qbr_status add_links(sql_document_schema *schema, size_t child_index, qbr_error *error)
{
    const sql_document_table *child = &schema->tables.items[child_index];
    const size_t previous_count = schema->links.count;
    for (size_t parent = 0; parent < child_index; parent++) {
        const sql_foreign_key_list keys = schema->tables.items[parent].referencing_keys;
        for (size_t i = 0; i < keys.count; i++)
            if (strcmp(keys.items[i].child_quoted, child->table->quoted) == 0)
                add_link(schema, (sql_document_link){.parent = parent,
                                                     .child = child_index,
                                                     .key = &keys.items[i]});
    }
    if (schema->arena.failed || schema->links.failed)
        return qb_fail_memory(error);
    if (!child->key_columns || schema->links.count > previous_count)
        return QBR_OK;
    return qb_fail(error, QBR_FAILED,
                   "table \"%s\" has no foreign key (%s) to another table of the document",
                   child->table->name, child->key_columns);
}

qbr_status sql_describe_document(sql_session *session, sql_table *root, const char *const *includes,
                                 sql_document_schema *out, qbr_error *error)
{
    if (!sql_can_list_foreign_keys(session->dialect))
        return qb_fail(error, QBR_FAILED, "--include needs PostgreSQL, MariaDB, MySQL or SQLite");
    QB_VECTOR_ADD(&out->tables, (sql_document_table){.table = root});
    for (const char *const *option = includes; *option; option++) {
        if (add_table(session, out, *option, error) != QBR_OK) {
            qb_error_add_prefix(error, "--include %s", *option);
            return error->status;
        }
    }
    for (size_t i = 0; i < out->tables.count; i++)
        if (sql_list_foreign_keys(session, out->tables.items[i].table,
                                  &out->tables.items[i].referencing_keys, &out->arena,
                                  error) != QBR_OK)
            return error->status;
    sort_tables(out);
    for (size_t i = 1; i < out->tables.count; i++)
        if (add_links(out, i, error) != QBR_OK)
            return error->status;
    return QBR_OK;
}

qbr_status sql_check_document_versions(sql_session *session, const sql_document_schema *schema,
                                       qbr_error *error)
{
    for (size_t i = 1; i < schema->tables.count; i++)
        if (sql_check_version_of_table(session, schema->tables.items[i].table,
                                       schema->tables.items[i].version, error) != QBR_OK)
            return error->status;
    return QBR_OK;
}

qbr_status sql_check_field_name(const sql_document_schema *schema, const sql_document_link *link,
                                const qb_column *columns, size_t column_count, qbr_error *error)
{
    const sql_document_table *child = &schema->tables.items[link->child];
    if (qb_column_find(columns, column_count, qb_span_from_text(child->field)) == column_count)
        return QBR_OK;
    (void)qb_fail(error, QBR_FAILED,
                  "table \"%s\" has a column \"%s\", which is also the field for table \"%s\"",
                  schema->tables.items[link->parent].table->name, child->field, child->table->name);
    qb_error_set_hint(error, "name another field with --include FIELD=TABLE");
    return QBR_FAILED;
}

const char *sql_format_link_columns(const sql_document_link *link, qb_arena *arena)
{
    qb_buffer names = {0};
    for (size_t i = 0; i < link->key->column_count; i++)
        qb_buffer_printf(&names, "%s%s", i > 0 ? ", " : "", link->key->columns[i].child_name);
    return qb_arena_take_text(arena, &names);
}

void sql_document_schema_free(sql_document_schema *schema)
{
    for (size_t i = 1; i < schema->tables.count; i++)
        sql_table_free(schema->tables.items[i].table);
    QB_VECTOR_FREE(&schema->tables);
    QB_VECTOR_FREE(&schema->links);
    qb_arena_free(&schema->arena);
    *schema = (sql_document_schema){0};
}
