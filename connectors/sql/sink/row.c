/* The rows that a sink inserts. */
#include "sql/sink/row.h"

static bool matches_column_set(const sql_column_set *column_set, const bool *has_value,
                               size_t value_count)
{
    if (!column_set || column_set->count != value_count)
        return false;
    for (size_t i = 0; i < value_count; i++)
        if (!has_value[column_set->columns[i]])
            return false;
    return true;
}

sql_row sql_row_compact(const qb_span *cells, const bool *has_value, size_t width,
                        const sql_column_set *previous, qb_arena *arena)
{
    size_t count = 0;
    for (size_t i = 0; i < width; i++)
        count += has_value[i];
    qb_span *compacted_cells = qb_arena_alloc_array(arena, count, sizeof *compacted_cells);
    sql_column_set *column_set =
        matches_column_set(previous, has_value, count)
            ? nullptr
            : qb_arena_alloc_array(arena, 1, sizeof *column_set + count * sizeof(size_t));
    for (size_t i = 0, cell_index = 0; i < width && compacted_cells; i++) {
        if (has_value[i] && column_set)
            column_set->columns[column_set->count++] = i;
        if (has_value[i])
            compacted_cells[cell_index++] = cells[i];
    }
    return (sql_row){.column_set = column_set ? column_set : previous, .cells = compacted_cells};
}

const qb_span *sql_row_get_key(const sql_table *table, const sql_row *row, qb_arena *arena)
{
    qb_span *key = qb_arena_alloc_array(arena, table->key_count, sizeof *key);
    size_t value_count = 0;
    for (size_t k = 0; key && k < table->key_count; k++) {
        for (size_t i = 0; i < row->column_set->count; i++) {
            if (row->column_set->columns[i] == table->key[k] && row->cells[i].data) {
                key[k] = row->cells[i];
                value_count++;
                break;
            }
        }
    }
    return value_count > 0 && value_count == table->key_count ? key : nullptr;
}

qbr_status sql_check_row_size(const sql_session *session, size_t size, qbr_error *error)
{
    enum {
        STATEMENT_OVERHEAD = 1024
    };
    const size_t max_bytes = (size_t)session->max_statement_bytes;
    if (max_bytes == 0 || size + STATEMENT_OVERHEAD <= max_bytes)
        return QBR_OK;
    return qb_fail_as(
        error, QBR_ITEM, QBR_CAUSE_TOO_LARGE,
        "the message is too large for the database, which accepts at most %zu bytes per statement",
        max_bytes);
}
