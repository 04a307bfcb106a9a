/* Inserts staged documents, one table at a time. */
#include "sql/sink/document.h"

typedef struct document_inserter {
    sql_document_sink *sink;
    sql_inserter *inserter;
    qb_batch *batch;
    qb_range range;
    size_t discarded_count;
    qbr_error *error;
} document_inserter;

/* Returns the index of the first row of @p level whose item is at or after @p item_index. */
static size_t find_first_row(const sql_sink_level *level, size_t item_index)
{
    size_t low = 0;
    for (size_t high = level->rows.count; low < high;) {
        const size_t middle = low + (high - low) / 2;
        if (level->rows.items[middle].row.item_index < item_index)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static bool is_document_discarded(const sql_document_sink *sink, size_t item_index)
{
    const sql_sink_level *root = sink->levels;
    return sink->conflict == SQL_CONFLICT_DISCARD &&
           root->rows.items[find_first_row(root, item_index)].is_discarded;
}

/* Returns the index of the cell of @p row for @p column, or SIZE_MAX if that is generated. */
static size_t find_cell(const sql_row *row, size_t column)
{
    for (size_t i = 0; i < row->column_set->count; i++)
        if (row->column_set->columns[i] == column)
            return i;
    return SIZE_MAX;
}

/* Appends a condition that the referenced column @p index of @p link equals @p cell, a value of @p
 * column. */
static void add_key_comparison(sql_builder *builder, const sql_table *parent,
                               const sql_document_link *link, size_t index,
                               const sql_column *column, qb_span cell)
{
    const bool needs_cast = builder->connection->dialect->has_unnest;
    qb_buffer_printf(&builder->text, " AND %s %s %s",
                     parent->sql[link->parent_columns[index]].quoted,
                     link->key->columns[index].equality_operator, needs_cast ? "CAST(" : "");
    sql_add_value(builder, column, cell);
    if (needs_cast)
        qb_buffer_printf(&builder->text, " AS %s)", column->type);
}

/* Fails unless @p row references the row that has @p parent_key. Only the database can compare
 * values of two types, or under a collation. */
static qbr_status check_reference(const document_inserter *self, const sql_document_link *link,
                                  const sql_row *row, const qb_span *parent_key)
{
    sql_session *session = self->inserter->session;
    sql_builder *builder = &session->builder;
    const sql_table *parent = self->sink->levels[link->parent].table;
    const sql_table *table = self->sink->levels[link->child].table;
    int64_t is_found = 0;
    sql_builder_reset(builder, session->connection);
    qb_buffer_printf(&builder->text, "SELECT 1 FROM %s WHERE 1 = 1", parent->quoted);
    for (size_t i = 0; i < link->key->column_count; i++) {
        const size_t index = find_cell(row, link->child_columns[i]);
        add_key_comparison(builder, parent, link, i, &parent->sql[link->parent_columns[i]],
                           parent_key[i]);
        if (index != SIZE_MAX)
            add_key_comparison(builder, parent, link, i, &table->sql[link->child_columns[i]],
                               row->cells[index]);
    }
    if (sql_run_builder(session, builder,
                        &(sql_statement){.on_row = sql_on_integer_row, .context = &is_found},
                        self->error) != QBR_OK)
        return self->error->status;
    return is_found ? QBR_OK
                    : qb_fail(self->error, QBR_ITEM,
                              "a row's (%s) does not reference the row of \"%s\" that contains it",
                              sql_format_link_columns(link, &self->batch->arena), parent->name);
}

/* Gives @p row the values that its parent was stored with, unless the message has other values for
 * it, which are then checked. */
static qbr_status resolve_foreign_key(const document_inserter *self, const sql_staged_row *staged,
                                      sql_row *row)
{
    const sql_document_link *link = staged->unresolved_link;
    const sql_sink_level *parent_level = &self->sink->levels[link->parent];
    const sql_staged_row *parent = &parent_level->rows.items[staged->parent_index];
    qb_arena *arena = &self->batch->arena;
    qb_span *cells = qb_arena_alloc_array(arena, row->column_set->count, sizeof *cells);
    qb_span *stored_key = qb_arena_alloc_array(arena, link->key->column_count, sizeof *stored_key);
    bool needs_check = false;
    if (arena->failed)
        return qb_fail_memory(self->error);
    row->cells = memcpy(cells, row->cells, row->column_set->count * sizeof *cells);
    for (size_t i = 0; i < link->key->column_count; i++) {
        const size_t index = find_cell(row, link->child_columns[i]);
        const qb_span input_cell = staged->parent_key[i];
        stored_key[i] =
            parent->needs_stored_cells ? parent->stored_cells[link->parent_columns[i]] : input_cell;
        if (!stored_key[i].data)
            return qb_fail(self->error, QBR_ITEM,
                           "its parent's column \"%.*s\" is null, so the row cannot reference it",
                           QB_SPAN_ARGS(parent_level->columns[link->parent_columns[i]].name));
        if (index != SIZE_MAX && input_cell.data && !qb_span_equal(cells[index], input_cell))
            needs_check = true;
        else if (index != SIZE_MAX)
            cells[index] = stored_key[i];
    }
    return needs_check ? check_reference(self, link, row, stored_key) : QBR_OK;
}

static qbr_status flush_rows(const document_inserter *self)
{
    sql_row_vector *rows = &self->sink->selected_rows;
    const size_t count = rows->count;
    rows->count = 0;
    if (rows->failed)
        return qb_fail_memory(self->error);
    return count > 0 ? sql_insert_rows(self->inserter, rows->items, count, self->error) : QBR_OK;
}

/* Rows are inserted together, unless the result of one is needed for its children. */
static qbr_status insert_row(document_inserter *self, sql_staged_row *staged)
{
    sql_inserter *inserter = self->inserter;
    sql_row row = staged->row;
    inserter->failed_index_hint = row.item_index;
    if (staged->unresolved_link && resolve_foreign_key(self, staged, &row) != QBR_OK)
        return self->error->status;
    if (!staged->needs_stored_cells && inserter->conflict != SQL_CONFLICT_DISCARD) {
        QB_VECTOR_ADD(&self->sink->selected_rows, row);
        return QBR_OK;
    }
    if (flush_rows(self) != QBR_OK ||
        (staged->needs_stored_cells ? sql_insert_and_return(inserter, &row, &staged->stored_cells,
                                                            &self->batch->arena, self->error)
                                    : sql_insert_rows(inserter, &row, 1, self->error)) != QBR_OK)
        return self->error->status;
    staged->is_discarded = inserter->discarded_count > 0;
    self->discarded_count += inserter->discarded_count;
    return QBR_OK;
}

static qbr_status insert_level(document_inserter *self, size_t index)
{
    const sql_document_sink *sink = self->sink;
    const sql_sink_level *level = &sink->levels[index];
    const size_t end = find_first_row(level, self->range.to);
    self->inserter->table = level->table;
    /* A document is discarded whole, or not at all. */
    self->inserter->conflict =
        index > 0 && sink->conflict == SQL_CONFLICT_DISCARD ? SQL_CONFLICT_REJECT : sink->conflict;
    self->sink->selected_rows.count = 0;
    for (size_t i = find_first_row(level, self->range.from); i < end; i++) {
        sql_staged_row *staged = &level->rows.items[i];
        const size_t item_index = staged->row.item_index;
        if (!qb_batch_get_item(self->batch, item_index)->rejection &&
            !(index > 0 && is_document_discarded(sink, item_index)) &&
            insert_row(self, staged) != QBR_OK)
            return self->error->status;
    }
    return flush_rows(self);
}

qbr_status sql_insert_documents(sql_document_sink *sink, sql_inserter *inserter, qb_batch *batch,
                                qb_range range, qbr_error *error)
{
    document_inserter self = {sink, inserter, batch, range, 0, error};
    inserter->failed_index_hint = SIZE_MAX;
    for (size_t i = 0; i < sink->level_count; i++) {
        if (insert_level(&self, i) == QBR_OK)
            continue;
        if (i > 0)
            qb_error_add_prefix(error, "table \"%s\"", sink->levels[i].table->name);
        return error->status;
    }
    inserter->discarded_count = self.discarded_count;
    return QBR_OK;
}
