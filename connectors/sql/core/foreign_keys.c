#include "sql/core/foreign_keys.h"

#define QUERY_FILE "catalog/foreign_keys.sql"

/* The columns of that query. */
enum {
    KEY_ID,
    KEY_CHILD_QUOTED,
    KEY_CHILD_NAME,
    KEY_ACTION,
    KEY_IS_INDEXED,
    KEY_CHILD_COLUMN,
    KEY_PARENT_COLUMN,
    KEY_OPERATOR,
    KEY_COLLATION
};

bool sql_can_list_foreign_keys(const sql_dialect *dialect)
{
    return sql_get_dialect_file(dialect, QUERY_FILE) != nullptr;
}

static bool starts_key(const sql_rows *rows, size_t row)
{
    return row == 0 ||
           !qb_text_equal(sql_get_cell(rows, row, KEY_ID), sql_get_cell(rows, row - 1, KEY_ID)) ||
           !qb_text_equal(sql_get_cell(rows, row, KEY_CHILD_QUOTED),
                          sql_get_cell(rows, row - 1, KEY_CHILD_QUOTED));
}

static sql_foreign_key read_key(const sql_rows *rows, size_t row)
{
    const char *action = sql_get_cell(rows, row, KEY_ACTION);
    sql_foreign_key key = {.child_quoted = sql_get_cell(rows, row, KEY_CHILD_QUOTED),
                           .child_name = sql_get_cell(rows, row, KEY_CHILD_NAME)};
    key.hash = qb_span_hash(qb_span_from_text(key.child_quoted), 0);
    if (action)
        key.delete_side_effect =
            sql_format_template(strcmp(action, "CASCADE") == 0 ? "delete rows in \"{child}\""
                                                               : "erase references in \"{child}\"",
                                SQL_VARS({"child", key.child_name}), rows->arena);
    return key;
}

static void read_keys(const sql_rows *rows, sql_foreign_key_list *out)
{
    sql_foreign_key_column *columns =
        qb_arena_alloc_array(rows->arena, rows->count, sizeof *columns);
    out->items = qb_arena_alloc_array(rows->arena, rows->count, sizeof *out->items);
    for (size_t i = 0; i < rows->count && !rows->arena->failed; i++) {
        if (starts_key(rows, i)) {
            out->items[out->count] = read_key(rows, i);
            out->items[out->count++].columns = &columns[i];
        }
        sql_foreign_key *key = &out->items[out->count - 1];
        columns[i] = (sql_foreign_key_column){
            sql_get_cell(rows, i, KEY_CHILD_COLUMN), sql_get_cell(rows, i, KEY_PARENT_COLUMN),
            sql_get_cell(rows, i, KEY_OPERATOR), sql_get_cell(rows, i, KEY_COLLATION)};
        key->column_count++;
        key->is_indexed |= qb_text_equal(sql_get_cell(rows, i, KEY_IS_INDEXED), "1");
        key->hash =
            sql_hash_cells(&rows->cells.items[i * rows->width + KEY_CHILD_COLUMN], 2, key->hash);
    }
}

qbr_status sql_list_foreign_keys(sql_session *session, const sql_table *table,
                                 sql_foreign_key_list *out, qb_arena *arena, qbr_error *error)
{
    sql_rows rows = {.arena = arena};
    *out = (sql_foreign_key_list){0};
    const qbr_status status = sql_fetch_rows(
        session, sql_get_dialect_file(session->dialect, QUERY_FILE),
        SQL_VARS({"id", table->id}, {"schema", table->catalog_name.schema}, {"name", table->name}),
        &rows, error);
    if (status == QBR_OK)
        read_keys(&rows, out);
    QB_VECTOR_FREE(&rows.cells);
    return arena->failed ? qb_fail_memory(error) : status;
}
