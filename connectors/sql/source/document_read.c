/* Reads the children of a batch's rows, one table at a time. */
#include "sql/source/document.h"

#include "sql/source/row_message.h"

enum {
    CELL_LIMIT = 191 /* See sql_statement. */
};

typedef struct level_reader {
    sql_documents *documents;
    sql_session *session;
    sql_document_claim *claim;
    size_t remaining_bytes;
    bool is_over_limit;

    sql_document_level *level;
    const sql_document_level *parent;
    size_t *slots; /* A hash index of the parent's rows. A slot holds 1 + an index, or 0. */
    size_t slot_mask;
    qbr_error failure; /* Its status is QBR_OK until a row fails. */
} level_reader;

static bool are_cells_equal(const qb_span *first, const qb_span *second, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (!qb_span_equal(first[i], second[i]))
            return false;
    return true;
}

static size_t *find_slot(const level_reader *reader, const qb_span *locator)
{
    const size_t width = reader->parent->query->locator_width;
    for (size_t index = sql_hash_cells(locator, width, 0);; index++) {
        size_t *slot = &reader->slots[index & reader->slot_mask];
        if (*slot == 0 ||
            are_cells_equal(reader->parent->rows.items[*slot - 1].locator, locator, width))
            return slot;
    }
}

static void index_parents(level_reader *reader)
{
    size_t slot_count = 2;
    while (slot_count < 2 * reader->parent->rows.count)
        slot_count *= 2;
    reader->slots =
        qb_arena_alloc_array(&reader->documents->batch_arena, slot_count, sizeof *reader->slots);
    reader->slot_mask = slot_count - 1;
    for (size_t i = 0; reader->slots && i < reader->parent->rows.count; i++)
        *find_slot(reader, reader->parent->rows.items[i].locator) = i + 1;
}

static const qb_span *copy_cells(const qb_span *cells, const size_t *indexes, size_t count,
                                 qb_arena *arena)
{
    qb_span *copy = qb_arena_alloc_array(arena, count, sizeof *copy);
    for (size_t i = 0; copy && i < count; i++)
        copy[i] = qb_arena_copy(arena, cells[indexes[i]]);
    return copy;
}

/* Sets the body and the headers of @p row. */
static qbr_status write_row(level_reader *reader, const qb_span *cells, sql_document_row *row)
{
    sql_document_level *level = reader->level;
    const sql_query *query = level->query;
    qb_arena *arena = &reader->documents->batch_arena;
    qb_message message = {0};
    qb_span name;
    if (query->escapes.token[0])
        cells = sql_invalidate_tokens(query->escapes.token, cells, query->width, arena);
    if (sql_write_row_message(query, level->writer, cells, &message, arena, &reader->failure) !=
        QBR_OK)
        return reader->failure.status;
    row->body = message.body;
    row->value_headers = message.headers;
    (void)qb_headers_next(&row->value_headers, &name, &level->types_header);
    return QBR_OK;
}

static bool on_child_row(void *context, const qb_span *cells, size_t count)
{
    level_reader *reader = context;
    sql_document_level *level = reader->level;
    const sql_query *query = level->query;
    qb_arena *arena = &reader->documents->batch_arena;
    const size_t slot = count == query->width + reader->parent->query->locator_width
                            ? *find_slot(reader, cells + query->width)
                            : 0;
    if (slot == 0) {
        (void)qb_fail(&reader->failure, QBR_TRANSIENT,
                      "a row of table \"%s\" has a parent that was not claimed",
                      query->table->name);
        return false;
    }
    sql_document_row row = {
        .locator = copy_cells(cells, query->locator_cells, query->locator_width, arena),
        .item_index = reader->parent->rows.items[slot - 1].item_index,
        .parent_index = slot - 1};
    if (level->deletes_by_foreign_key)
        row.foreign_key =
            copy_cells(cells, level->link->child_columns, level->link->key->column_count, arena);
    if (write_row(reader, cells, &row) == QBR_ITEM) {
        qb_batch *batch = reader->claim->batch;
        qb_item *item = qb_batch_get_item(batch, row.item_index);
        qb_error_add_prefix(&reader->failure, "table \"%s\"", query->table->name);
        if (!item->rejection)
            qb_batch_reject(batch, item, &reader->failure);
        reader->failure.status = QBR_OK;
    }
    QB_VECTOR_ADD(&level->rows, row);
    const size_t size = qb_max(level->min_row_size, row.body.size + row.value_headers.size);
    reader->is_over_limit = size >= reader->remaining_bytes;
    reader->remaining_bytes -= qb_min(size, reader->remaining_bytes);
    return !reader->is_over_limit && reader->failure.status == QBR_OK && !arena->failed;
}

static sql_child_selection select_children(const level_reader *reader, sql_locators parents)
{
    return (sql_child_selection){.link = reader->level->link,
                                 .parent_query = reader->parent->query,
                                 .parents = parents,
                                 .locks_rows = reader->claim->locks_rows,
                                 .limit =
                                     reader->remaining_bytes / reader->level->min_row_size + 1};
}

static qbr_status measure_children(level_reader *reader, sql_locators parents, qbr_error *error)
{
    sql_builder *builder = &reader->documents->builder;
    int64_t byte_count = 0;
    sql_builder_reset(builder, reader->session->connection);
    sql_query_measure_children(reader->level->query, builder, select_children(reader, parents));
    const qbr_status status = sql_run_builder(
        reader->session, builder,
        &(sql_statement){.on_row = sql_on_integer_row, .context = &byte_count}, error);
    /* MariaDB measures text in a character set of up to four bytes. */
    reader->is_over_limit = (size_t)byte_count / 4 > reader->remaining_bytes;
    return status;
}

/* Sets @p is_truncated if the driver has discarded rows because of a wide cell. */
static qbr_status fetch_children(level_reader *reader, sql_locators parents, bool *is_truncated,
                                 qbr_error *error)
{
    sql_builder *builder = &reader->documents->builder;
    sql_statement statement = {.on_row = on_child_row,
                               .context = reader,
                               .must_finish = true,
                               .cell_limit = reader->level->has_wide_cells ? 0 : CELL_LIMIT,
                               .is_large = true};
    sql_builder_reset(builder, reader->session->connection);
    sql_query_select_children(reader->level->query, builder, select_children(reader, parents));
    if (sql_run_builder(reader->session, builder, &statement, error) != QBR_OK)
        return error->status;
    if (reader->level->rows.failed || reader->documents->batch_arena.failed)
        return qb_fail_memory(error);
    *is_truncated = statement.is_truncated && !reader->is_over_limit;
    if (reader->failure.status != QBR_OK)
        *error = reader->failure;
    return reader->failure.status;
}

static qbr_status read_chunk(level_reader *reader, sql_locators parents, qbr_error *error)
{
    sql_document_level *level = reader->level;
    const size_t row_count = level->rows.count;
    const size_t remaining_bytes = reader->remaining_bytes;
    bool is_truncated = false;
    if ((level->needs_measuring && measure_children(reader, parents, error) != QBR_OK) ||
        (!reader->is_over_limit && fetch_children(reader, parents, &is_truncated, error) != QBR_OK))
        return error->status;
    if (!is_truncated)
        return QBR_OK;
    level->has_wide_cells = true;
    level->rows.count = row_count;
    reader->remaining_bytes = remaining_bytes;
    return fetch_children(reader, parents, &is_truncated, error);
}

static void link_rows(sql_document_level *level, size_t parent_count, qb_arena *arena)
{
    size_t *first_indexes = qb_arena_alloc_array(arena, parent_count, sizeof *first_indexes);
    level->first_indexes = first_indexes;
    for (size_t i = 0; first_indexes && i < parent_count; i++)
        first_indexes[i] = SQL_NO_ROW;
    for (size_t i = level->rows.count; first_indexes && i-- > 0;) {
        sql_document_row *row = &level->rows.items[i];
        row->next_index = first_indexes[row->parent_index];
        first_indexes[row->parent_index] = i;
    }
}

static qbr_status read_level(level_reader *reader, sql_document_level *level, qbr_error *error)
{
    sql_documents *documents = reader->documents;
    const sql_document_level *parent = &documents->levels[level->link->parent];
    const size_t width = parent->query->locator_width;
    reader->level = level;
    reader->parent = parent;
    level->rows.count = documents->cells.count = 0;
    index_parents(reader);
    for (size_t i = 0; i < parent->rows.count; i++)
        QB_VECTOR_ADD_ALL(&documents->cells, parent->rows.items[i].locator, width);
    if (documents->cells.failed || documents->batch_arena.failed)
        return qb_fail_memory(error);
    sql_escapes_configure(&level->query->escapes, reader->session);
    for (size_t offset = 0, count; offset < parent->rows.count && !reader->is_over_limit;
         offset += count) {
        count = qb_min(parent->query->max_rows, parent->rows.count - offset);
        const sql_locators parents = {documents->cells.items + offset * width, count,
                                      &documents->scratch};
        if (read_chunk(reader, parents, error) != QBR_OK)
            return error->status;
    }
    link_rows(level, parent->rows.count, &documents->batch_arena);
    return documents->batch_arena.failed ? qb_fail_memory(error) : QBR_OK;
}

static void add_root_rows(sql_document_level *root, const sql_document_claim *claim)
{
    root->rows.count = 0;
    for (size_t i = 0; i < qb_batch_get_count(claim->batch); i++) {
        const qb_item *item = qb_batch_get_item(claim->batch, i);
        if (!item->rejection)
            QB_VECTOR_ADD(&root->rows,
                          (sql_document_row){.body = item->message.body,
                                             .locator = claim->locators + item->source_index,
                                             .item_index = i});
    }
}

qbr_status sql_read_documents(sql_documents *documents, sql_session *session,
                              sql_document_claim *claim, qbr_error *error)
{
    sql_document_level *root = documents->levels;
    const size_t max_body =
        root->query->options->max_body ? root->query->options->max_body : QB_MAX_BODY_LIMIT;
    qb_arena_clear(&documents->batch_arena);
    add_root_rows(root, claim);
    if (root->rows.failed)
        return qb_fail_memory(error);
    if (root->rows.count == 0)
        return QBR_OK;
    level_reader reader = {
        .documents = documents,
        .session = session,
        .claim = claim,
        .remaining_bytes = root->rows.count == 1
                               ? 2 * max_body
                               : claim->max_bytes - qb_min(claim->max_bytes, claim->batch->bytes)};
    for (size_t i = 1; i < documents->level_count && !reader.is_over_limit; i++)
        if (read_level(&reader, &documents->levels[i], error) != QBR_OK)
            return error->status;
    if (sql_check_document_versions(session, documents->schema, error) != QBR_OK)
        return error->status;
    if (!reader.is_over_limit)
        return sql_write_documents(documents, claim->batch, error);
    claim->is_too_large = root->rows.count > 1;
    (void)qb_fail_as(&reader.failure, QBR_ITEM, QBR_CAUSE_TOO_LARGE,
                     "the message is too large: the row's children are far over the limit of %zu "
                     "bytes for the body",
                     max_body);
    qb_batch_reject(claim->batch, qb_batch_get_item(claim->batch, root->rows.items[0].item_index),
                    &reader.failure);
    return QBR_OK;
}
