#include "sql/verify/cursor.h"

#include "sql/verify/query.h"
#include "sql/verify/record.h"

enum {
    MAX_PAGE_ROWS = 10000,
    /* Some drivers pad each cell to the limit, so a small limit is tried first. */
    INITIAL_CELL_LIMIT = 191,
    MAX_CELL_LIMIT = 8192
};

typedef struct page_reader {
    verify_cursor *cursor;
    bool has_null_keys; /* The page is all the rows whose key has a NULL, which no bound selects. */
    size_t size_cap;
    size_t row_count;
    size_t max_cell_size;
    bool is_oversized; /* The page ended before a row with a value of `max_cell_size`. */
    qbr_error failure;
} page_reader;

static qbr_status start_cursor(verify_cursor *cursor, qbr_error *error)
{
    const verify_side *side = cursor->side;
    const sql_table *table = side->table;
    cursor->key = qb_arena_alloc_array(&cursor->arena, table->key_count, sizeof *cursor->key);
    cursor->key_cells =
        qb_arena_alloc_array(&cursor->arena, table->key_count, sizeof *cursor->key_cells);
    if (cursor->arena.failed)
        return qb_fail_memory(error);
    const bool is_buffered = !side->database->session->connection->driver->supports_streaming;
    for (size_t i = 0; i < side->cells.count; i++) {
        if (is_buffered && table->sql[side->cells.items[i]].is_long)
            cursor->long_count++;
        for (size_t k = 0; k < table->key_count; k++)
            if (table->key[k] == side->cells.items[i])
                cursor->key_cells[k] = i;
    }
    cursor->has_read_null_keys = !table->has_nullable_key;
    cursor->page_rows = MAX_PAGE_ROWS;
    cursor->cell_limit = INITIAL_CELL_LIMIT;
    return sync_open_label_ranges(&cursor->label_ranges, side->database->session, side->table,
                                  error);
}

/* The range has fewer rows than a page, so that one query usually reads the range to its end. */
static qbr_status find_label_range(verify_cursor *cursor, qbr_error *error)
{
    sql_rows end = {.arena = &cursor->bound_arenas[1]};
    const qbr_status status = sync_find_label_range_end(
        cursor->label_ranges, cursor->side->database->session, &cursor->bounds[0],
        qb_max(cursor->page_rows, 2) - 1, &end, error);
    QB_VECTOR_FREE(&cursor->bounds[1]);
    cursor->bounds[1] = end.cells;
    cursor->has_range = status == QBR_OK;
    return end.cells.failed || end.arena->failed ? qb_fail_memory(error) : status;
}

static void finish_label_range(verify_cursor *cursor)
{
    cursor->is_at_end = cursor->bounds[1].count == 0;
    cursor->has_range = false;
    cursor->last_key.size = 0;
    QB_VECTOR_FREE(&cursor->bounds[0]);
    qb_arena_free(&cursor->bound_arenas[0]);
    cursor->bounds[0] = cursor->bounds[1];
    cursor->bound_arenas[0] = cursor->bound_arenas[1];
    cursor->bounds[1] = (qb_span_vector){0};
    cursor->bound_arenas[1] = (qb_arena){0};
}

/* On SQLite a column can have another collation than its key, and so have ties. Returns the clause
 * that selects the key's collation for the column @p index, or "". */
static const char *format_collation(const verify_side *side, size_t index, qb_arena *arena)
{
    const sql_column *sql = &side->table->sql[index];
    if (!side->table->columns[index].is_dynamic || sql->is_integer)
        return "";
    return sql_format_template(
        " COLLATE {name}", SQL_VARS({"name", sql->collation ? sql->collation : "binary"}), arena);
}

/* Returns the key's column @p index, with expressions that sort as they compare. */
static sql_column describe_sort_column(const verify_side *side, size_t index, qb_arena *arena)
{
    sql_column column = side->table->sql[index];
    const char *collation = format_collation(side, index, arena);
    column.quoted = sql_format_template(
        side->table->columns[index].labels ? "CONCAT({table}.{column})" : "{table}.{column}",
        SQL_VARS({"table", side->table->quoted}, {"column", column.quoted}), arena);
    /* With the clause on the column, SQLite would not use the index for a row value. */
    if (*collation)
        column.write =
            sql_format_template("{value}{clause}", SQL_VARS({"clause", collation}), arena);
    return column;
}

/* Sets @p out to a table that has only the key, from describe_sort_column(). */
static bool describe_sort_key(const verify_side *side, sql_table *out, qb_arena *arena)
{
    const size_t count = side->table->key_count;
    *out = (sql_table){.key_count = count,
                       .key = qb_arena_alloc_array(arena, count, sizeof *out->key),
                       .sql = qb_arena_alloc_array(arena, count, sizeof *out->sql)};
    for (size_t i = 0; i < count && !arena->failed; i++) {
        out->key[i] = i;
        out->sql[i] = describe_sort_column(side, side->table->key[i], arena);
    }
    return !arena->failed;
}

static qbr_status build_page_query(const page_reader *reader, qbr_error *error)
{
    verify_cursor *cursor = reader->cursor;
    const verify_side *side = cursor->side;
    sql_table sort_key;
    qb_arena_clear(&cursor->page_arena);
    qb_span *bound =
        qb_arena_alloc_array(&cursor->page_arena, side->table->key_count, sizeof *bound);
    const qb_span last_key =
        qb_arena_copy(&cursor->page_arena, qb_buffer_get_span(&cursor->last_key));
    if (!describe_sort_key(side, &sort_key, &cursor->page_arena) || cursor->last_key.failed)
        return qb_fail_memory(error);
    sql_builder *builder = verify_begin_query(side);
    verify_add_cells(builder, side, reader->size_cap);
    verify_add_source(builder, side);
    if (cursor->label_ranges) {
        sql_add_text(builder, " AND ");
        sync_add_label_range(builder, cursor->label_ranges, &cursor->bounds[0], &cursor->bounds[1]);
    }
    if (side->table->has_nullable_key) {
        sql_add_text(builder, reader->has_null_keys ? " AND (" : " AND NOT (");
        for (size_t i = 0; i < sort_key.key_count; i++)
            qb_buffer_printf(&builder->text, "%s%s IS NULL", i > 0 ? " OR " : "",
                             sort_key.sql[i].quoted);
        sql_add_text(builder, ")");
    }
    if (reader->has_null_keys)
        return QBR_OK;
    if (last_key.size > 0) {
        verify_decode_key(last_key, bound, sort_key.key_count);
        if (verify_is_unusable_key(side, bound, sort_key.key_count))
            return qb_fail(error, QBR_FAILED, "cannot read past a key that has no UTF-8 form");
        sql_add_text(builder, " AND ");
        sql_add_key_bound(builder, &sort_key, bound, false);
    }
    for (size_t i = 0; i < sort_key.key_count; i++)
        qb_buffer_printf(&builder->text, "%s%s%s", i > 0 ? ", " : " ORDER BY ",
                         sort_key.sql[i].quoted,
                         format_collation(side, side->table->key[i], &cursor->page_arena));
    qb_buffer_printf(&builder->text, " LIMIT %zu", cursor->page_rows);
    return cursor->page_arena.failed ? qb_fail_memory(error) : QBR_OK;
}

static bool on_row(void *context, const qb_span *cells, size_t count)
{
    page_reader *reader = context;
    verify_cursor *cursor = reader->cursor;
    verify_side *side = cursor->side;
    int64_t omitted_size = 0;
    if (reader->size_cap > 0 && cells[count - 1].data) {
        qb_span_to_int(cells[count - 1], &omitted_size);
        reader->max_cell_size = qb_max((size_t)omitted_size, reader->size_cap + 1);
        reader->is_oversized = true;
        return false;
    }
    size_t row_size = 0;
    for (size_t i = 0; i < count; i++) {
        row_size += cells[i].size;
        reader->max_cell_size = qb_max(reader->max_cell_size, cells[i].size);
    }
    side->max_row_size = qb_max(side->max_row_size, row_size);
    reader->row_count++;
    if (!reader->has_null_keys) {
        for (size_t i = 0; i < side->table->key_count; i++)
            cursor->key[i] = cells[cursor->key_cells[i]];
        cursor->last_key.size = 0;
        verify_encode_key(&cursor->last_key, cursor->key, side->table->key_count);
    }
    reader->failure.status = cursor->visit(cursor->context, cells, &reader->failure);
    return reader->failure.status == QBR_OK;
}

/* The page size at most doubles, which bounds the rows that are selected and then discarded. */
static void adapt_page_size(verify_cursor *cursor, const page_reader *reader)
{
    if (cursor->long_count == 0)
        return;
    const size_t fitting_rows =
        VERIFY_MAX_RESULT_BYTES / cursor->long_count / (2 * reader->max_cell_size + 1);
    cursor->page_rows =
        qb_max(1, qb_min(fitting_rows, qb_min(2 * cursor->page_rows, MAX_PAGE_ROWS)));
}

static qbr_status try_page(verify_cursor *cursor, qbr_error *error)
{
    page_reader reader = {.cursor = cursor, .has_null_keys = !cursor->has_read_null_keys};
    if (cursor->long_count > 0 && cursor->page_rows > 1 && !reader.has_null_keys)
        reader.size_cap = VERIFY_MAX_RESULT_BYTES / cursor->long_count / cursor->page_rows + 1;
    sql_statement statement = {.on_row = on_row,
                               .context = &reader,
                               .cell_limit = reader.has_null_keys ? 0 : cursor->cell_limit,
                               .is_large = true};
    if ((cursor->label_ranges && !cursor->has_range && find_label_range(cursor, error) != QBR_OK) ||
        build_page_query(&reader, error) != QBR_OK ||
        verify_run_query(cursor->side, &statement, error) != QBR_OK)
        return error->status;
    if (reader.failure.status != QBR_OK) {
        *error = reader.failure;
        return error->status;
    }
    cursor->has_read_null_keys = true;
    if (reader.has_null_keys)
        return QBR_OK;
    if (statement.is_truncated && !reader.is_oversized)
        cursor->cell_limit = cursor->cell_limit < MAX_CELL_LIMIT / 6 ? 6 * cursor->cell_limit : 0;
    cursor->is_at_end = !statement.is_truncated && reader.row_count < cursor->page_rows;
    if (cursor->is_at_end && cursor->label_ranges)
        finish_label_range(cursor);
    adapt_page_size(cursor, &reader);
    return QBR_OK;
}

qbr_status verify_cursor_read_page(verify_cursor *cursor, qbr_error *error)
{
    if (!cursor->key_cells && start_cursor(cursor, error) != QBR_OK)
        return error->status;
    for (int64_t deadline = 0; try_page(cursor, error) != QBR_OK;)
        if (!verify_prepare_retry(cursor->side, error, &deadline))
            return error->status;
    return QBR_OK;
}

void verify_cursor_free(verify_cursor *cursor)
{
    for (size_t i = 0; i < QB_COUNT(cursor->bounds); i++) {
        QB_VECTOR_FREE(&cursor->bounds[i]);
        qb_arena_free(&cursor->bound_arenas[i]);
    }
    qb_buffer_free(&cursor->last_key);
    qb_arena_free(&cursor->arena);
    qb_arena_free(&cursor->page_arena);
}
