/* Converts the children in a message to rows of their tables. */
#include "sql/sink/document.h"

#include <stdlib.h>

#include "format/json.h"
#include "sql/sink/partial_row.h"
#include "sql/sink/read_back.h"
#include "sql/sink/sequence.h"

typedef struct document_reader {
    sql_document_sink *sink;
    sql_session *session;
    qb_arena *arena;
    size_t item_index;
    qbr_error *error;
} document_reader;

typedef struct row_header {
    int64_t row_number;
    qb_span header; /* A list of that one header, without its prefix. */
} row_header;

/* A row that has been read, with an element of `cells` and `has_value` for each column of its
 * level. It is the last staged row of that level. */
typedef struct parent_row {
    size_t level_index;
    const qb_span *cells;
    const bool *has_value;
} parent_row;

/* Returns the only foreign key from the table @p child to the table @p parent, or nullptr. */
static const sql_document_link *find_link(const sql_document_schema *schema, size_t parent,
                                          size_t child)
{
    const sql_document_link *found = nullptr;
    for (size_t i = 0; i < schema->links.count; i++) {
        const sql_document_link *link = &schema->links.items[i];
        if (link->parent != parent || link->child != child)
            continue;
        if (found)
            return nullptr;
        found = link;
    }
    return found;
}

static qbr_status plan_columns(sql_document_sink *sink, size_t index, qbr_error *error)
{
    sql_sink_level *level = &sink->levels[index];
    const sql_table *table = level->table = sink->schema->tables.items[index].table;
    const size_t capacity = table->column_count + sink->level_count;
    level->columns = qb_arena_alloc_array(&sink->arena, capacity, sizeof *level->columns);
    level->cells = qb_arena_alloc_array(&sink->arena, capacity, sizeof *level->cells);
    level->has_value = qb_arena_alloc_array(&sink->arena, capacity, sizeof *level->has_value);
    level->child_levels = qb_arena_alloc_array(&sink->arena, sink->level_count, sizeof(size_t));
    if (sink->arena.failed)
        return qb_fail_memory(error);
    memcpy(level->columns, table->columns, table->column_count * sizeof *level->columns);
    level->column_count = table->column_count;
    for (size_t child = 1; child < sink->level_count; child++) {
        const qb_span field = qb_span_from_text(sink->schema->tables.items[child].field);
        if (child == index ||
            qb_column_find(table->columns, table->column_count, field) < table->column_count)
            continue;
        level->child_levels[level->column_count - table->column_count] = child;
        level->columns[level->column_count++] =
            (qb_column){.name = field, .kind = QB_JSON, .accepts_nul = true};
    }
    return QBR_OK;
}

/* An --epoch that names a column is for the root. */
static qbr_status plan_reader(sql_sink_level *level, const qb_mapping_options *mapping,
                              sql_conflict_policy conflict, qbr_error *error)
{
    for (const char *const *epoch = mapping->epochs; epoch && *epoch; epoch++)
        if (!strchr(*epoch, '=') &&
            qb_set_epoch_columns(&(qb_mapping_options){.epochs = (const char *[]){*epoch, nullptr}},
                                 level->columns, level->table->column_count, error) != QBR_OK)
            return error->status;
    for (size_t i = 0; i < level->table->key_count; i++)
        level->columns[level->table->key[i]].selects_row = conflict == SQL_CONFLICT_UPDATE;
    qb_row_reader_set_columns(&level->reader, level->columns, level->column_count);
    level->reader.ignores_unknown_keys = mapping->ignores_unknown_fields;
    level->reader.allows_missing_values = true;
    return QBR_OK;
}

qbr_status sql_document_sink_plan(sql_document_sink *out, const sql_document_schema *schema,
                                  const qb_mapping_options *mapping, sql_conflict_policy conflict,
                                  bool allows_rounding, qbr_error *error)
{
    out->schema = schema;
    out->conflict = conflict;
    out->levels = qb_arena_alloc_array(&out->arena, schema->tables.count, sizeof *out->levels);
    if (!out->levels)
        return qb_fail_memory(error);
    out->level_count = schema->tables.count;
    for (size_t i = 0; i < out->level_count; i++) {
        out->levels[i].reader.allows_rounding = allows_rounding;
        if (plan_columns(out, i, error) != QBR_OK ||
            (i > 0 && plan_reader(&out->levels[i], mapping, conflict, error) != QBR_OK))
            return error->status;
    }
    for (size_t i = 0; i < schema->links.count; i++) {
        const sql_document_link *link = &schema->links.items[i];
        const sql_table *parent = out->levels[link->parent].table;
        if (sql_check_field_name(schema, link, parent->columns, parent->column_count, error) !=
            QBR_OK)
            return error->status;
    }
    return QBR_OK;
}

void sql_document_sink_begin_batch(sql_document_sink *sink)
{
    for (size_t i = 0; i < sink->level_count; i++) {
        sink->levels[i].rows.count = 0;
        sink->levels[i].column_set = nullptr;
    }
}

static int compare_row_headers(const void *first, const void *second)
{
    const int64_t left = ((const row_header *)first)->row_number;
    const int64_t right = ((const row_header *)second)->row_number;
    return (left > right) - (left < right);
}

/* Finds the headers of the level at @p index among the @p headers of a document, which a broker may
 * have reordered. Returns false if an allocation fails. */
static bool begin_level(sql_document_sink *sink, size_t index, qb_span headers)
{
    sql_sink_level *level = &sink->levels[index];
    const qb_span field = qb_span_from_text(sink->schema->tables.items[index].field);
    level->is_open = false;
    level->read_count = level->row_headers.count = level->row_header_index = 0;
    level->types_header = (qb_span){0};
    for (qb_span name, value; qb_headers_next(&headers, &name, &value);) {
        if (!qb_span_starts_with(name, SQL_CHILD_HEADER_PREFIX))
            continue;
        qb_span rest = qb_span_skip(name, strlen(SQL_CHILD_HEADER_PREFIX));
        int64_t row_number = 0;
        if (!qb_span_equal_fold(qb_span_split(&rest, '/'), field) || !rest.data)
            continue;
        if (qb_span_starts_with(rest, QB_TYPES_HEADER_PREFIX))
            level->types_header = (qb_span){rest.data, rest.size + value.size + 2};
        else if (qb_span_to_int(qb_span_split(&rest, '/'), &row_number) && row_number >= 0 &&
                 rest.data)
            QB_VECTOR_ADD(&level->row_headers,
                          (row_header){row_number, {rest.data, rest.size + value.size + 2}});
    }
    if (level->row_headers.count > 1)
        qsort(level->row_headers.items, level->row_headers.count, sizeof(row_header),
              compare_row_headers);
    return !level->row_headers.failed;
}

/* Returns the headers of the next row of @p level, as a message of only that row would have them.
 */
static qb_span read_row_headers(sql_sink_level *level, qb_arena *arena)
{
    const row_header *row_headers = level->row_headers.items;
    qb_span headers = level->types_header;
    while (level->row_header_index < level->row_headers.count &&
           (size_t)row_headers[level->row_header_index].row_number == level->read_count)
        headers = qb_arena_join(arena, headers, row_headers[level->row_header_index++].header);
    level->read_count++;
    return headers;
}

static sql_staged_row *get_last_row(const sql_sink_level *level)
{
    return &level->rows.items[level->rows.count - 1];
}

/* Whether the last row of @p level may be stored with another value in @p column than it has. A
 * trigger of SQLite cannot change a new row. */
static bool may_change(const document_reader *reader, const sql_sink_level *level, size_t column)
{
    const sql_document_link *link = get_last_row(level)->unresolved_link;
    for (size_t i = 0; link && i < link->key->column_count; i++)
        if (link->child_columns[i] == column)
            return true;
    return level->table->has_filling_trigger && reader->session->dialect != &sql_sqlite;
}

/* Fills the foreign key @p link in the row that its child's level has just read, as far as the
 * message allows, and sets the members of @p out for the rest. */
static qbr_status fill_foreign_key(const document_reader *reader, const sql_document_link *link,
                                   const parent_row *parent, sql_staged_row *out)
{
    const sql_sink_level *level = &reader->sink->levels[link->child];
    const sql_sink_level *parent_level = &reader->sink->levels[link->parent];
    qb_span *parent_key =
        qb_arena_alloc_array(reader->arena, link->key->column_count, sizeof *parent_key);
    if (!parent_key)
        return qb_fail_memory(reader->error);
    for (size_t i = 0; i < link->key->column_count; i++) {
        const size_t parent_column = link->parent_columns[i];
        const size_t column = link->child_columns[i];
        const bool is_generated = level->columns[column].is_generated;
        if (parent->has_value[parent_column] || parent_level->columns[parent_column].is_generated)
            parent_key[i] = parent->cells[parent_column];
        if (is_generated && !parent_key[i].data)
            return qb_fail(reader->error, QBR_ITEM,
                           "column \"%.*s\" is generated, and the message lacks the parent's value "
                           "that it must have",
                           QB_SPAN_ARGS(level->columns[column].name));
        /* The cell of a generated column is the value that its table must compute. */
        if (!level->has_value[column] || !level->cells[column].data)
            level->cells[column] = parent_key[i];
        level->has_value[column] = !is_generated;
        const bool is_unknown =
            !parent_key[i].data || may_change(reader, parent_level, parent_column);
        get_last_row(parent_level)->needs_stored_cells |= is_unknown;
        if (is_unknown || !qb_span_equal(level->cells[column], parent_key[i]))
            out->unresolved_link = link;
    }
    out->parent_key = parent_key;
    return QBR_OK;
}

/* With no foreign key, only the values that an offer has sent relate a child to its parent. */
static qbr_status check_unlinked_row(const document_reader *reader, const sql_sink_level *level,
                                     const parent_row *parent)
{
    const sql_table *table = reader->sink->levels[parent->level_index].table;
    bool has_key = true;
    for (size_t i = 0; i < table->key_count; i++) {
        const size_t index = table->key[i];
        has_key &= parent->has_value[index];
        if (level->types_header.data && parent->has_value[index] && !parent->cells[index].data)
            return qb_fail(reader->error, QBR_ITEM,
                           "the parent's key column \"%.*s\" is null, so nothing would relate the "
                           "row to its parent",
                           QB_SPAN_ARGS(table->columns[index].name));
    }
    if (has_key && level->types_header.data)
        return QBR_OK;
    (void)qb_fail_as(
        reader->error, QBR_ITEM, QBR_CAUSE_MISFIT,
        "table \"%s\" has no foreign key to \"%s\", or several, so nothing would relate "
        "the row to its parent",
        level->table->name, table->name);
    qb_error_set_hint(reader->error,
                      "add the foreign key, or choose one with --include 'TABLE(COLUMN)'");
    return QBR_ITEM;
}

/* Stages the row that the level at @p index has just read. */
static qbr_status add_row(const document_reader *reader, size_t index, const parent_row *parent)
{
    sql_document_sink *sink = reader->sink;
    sql_sink_level *level = &sink->levels[index];
    const sql_table *table = level->table;
    const sql_document_link *link = find_link(sink->schema, parent->level_index, index);
    sql_staged_row staged = {.parent_index = sink->levels[parent->level_index].rows.count - 1};
    if ((link ? fill_foreign_key(reader, link, parent, &staged)
              : check_unlinked_row(reader, level, parent)) != QBR_OK)
        return reader->error->status;
    staged.row = sql_row_compact(level->cells, level->has_value, table->column_count,
                                 level->column_set, reader->arena);
    staged.row.item_index = reader->item_index;
    sql_set_expected_cells(&staged.row, table, level->cells, level->has_value, sink->conflict,
                           reader->arena);
    QB_VECTOR_ADD(&level->rows, staged);
    if (reader->arena->failed || level->rows.failed)
        return qb_fail_memory(reader->error);
    if (staged.row.column_set == level->column_set)
        return QBR_OK;
    const qb_column *missing_column = sql_find_missing_column(table, staged.row.column_set);
    if (missing_column && sink->conflict != SQL_CONFLICT_UPDATE)
        return qb_fail_missing_value(missing_column, reader->error);
    level->column_set = staged.row.column_set;
    return sql_check_sequence_privileges(reader->session, table, level->column_set, reader->error);
}

static qbr_status stage_children(const document_reader *reader, const parent_row *parent);

/* NOLINTNEXTLINE(misc-no-recursion): a table cannot contain itself */
static qbr_status stage_row(const document_reader *reader, size_t index, qb_span json,
                            const parent_row *parent)
{
    sql_sink_level *level = &reader->sink->levels[index];
    const qb_message message = {.body = json,
                                .headers = read_row_headers(level, reader->arena),
                                .content_type = qb_span_from_text(QB_JSON_TYPE)};
    if (qb_row_read(&level->reader, &message, level->cells, level->has_value, reader->arena,
                    reader->error) != QBR_OK ||
        add_row(reader, index, parent) != QBR_OK)
        return reader->error->status;
    return stage_children(reader, &(parent_row){index, level->cells, level->has_value});
}

/* @p json is an array of rows, one row, or null. */
/* NOLINTNEXTLINE(misc-no-recursion): a table cannot contain itself */
static qbr_status stage_field(const document_reader *reader, size_t index, qb_span json,
                              const parent_row *parent)
{
    sql_sink_level *level = &reader->sink->levels[index];
    const char *field = reader->sink->schema->tables.items[index].field;
    qbr_status status = QBR_OK;
    size_t element_count = 0;
    if (level->is_open)
        return qb_fail(reader->error, QBR_ITEM, "field \"%s\" is nested in itself", field);
    level->is_open = true;
    if (qb_span_starts_with(json, "{")) {
        status = stage_row(reader, index, json, parent);
    } else if (!qb_span_equal_text(json, "null")) {
        status = qb_json_read(json, QB_JSON_ARRAY, &level->elements, reader->arena, reader->error);
        while (status == QBR_OK && element_count < level->elements.count)
            status = stage_row(reader, index, level->elements.items[element_count++].json, parent);
    }
    level->is_open = false;
    if (status == QBR_ITEM && element_count > 0)
        qb_error_add_prefix(reader->error, "%s[%zu]", field, element_count - 1);
    else if (status != QBR_OK)
        qb_error_add_prefix(reader->error, "%s", field);
    return status;
}

/* NOLINTNEXTLINE(misc-no-recursion): a table cannot contain itself */
static qbr_status stage_children(const document_reader *reader, const parent_row *parent)
{
    const sql_sink_level *level = &reader->sink->levels[parent->level_index];
    const size_t first = level->table->column_count;
    for (size_t i = first; i < level->column_count; i++)
        if (parent->has_value[i] && parent->cells[i].data &&
            stage_field(reader, level->child_levels[i - first], qb_span_trim(parent->cells[i]),
                        parent) != QBR_OK)
            return reader->error->status;
    return QBR_OK;
}

qbr_status sql_stage_document(sql_document_sink *sink, sql_session *session, const sql_row *root,
                              const qb_span *cells, const bool *has_value, qb_batch *batch,
                              qbr_error *error)
{
    const document_reader reader = {sink, session, &batch->arena, root->item_index, error};
    QB_VECTOR_ADD(&sink->levels[0].rows, (sql_staged_row){.row = *root});
    if (sink->levels[0].rows.failed)
        return qb_fail_memory(error);
    for (size_t i = 1; i < sink->level_count; i++)
        if (!begin_level(sink, i, qb_batch_get_item(batch, root->item_index)->message.headers))
            return qb_fail_memory(error);
    return stage_children(&reader, &(parent_row){0, cells, has_value});
}

void sql_document_sink_free(sql_document_sink *sink)
{
    for (size_t i = 0; i < sink->level_count; i++) {
        qb_row_reader_free(&sink->levels[i].reader);
        QB_VECTOR_FREE(&sink->levels[i].elements);
        QB_VECTOR_FREE(&sink->levels[i].rows);
        QB_VECTOR_FREE(&sink->levels[i].row_headers);
    }
    QB_VECTOR_FREE(&sink->selected_rows);
    qb_arena_free(&sink->arena);
    *sink = (sql_document_sink){0};
}
