#include "sql/sink/read_back.h"

#include "format/canonical.h"

/* The data of an expected cell that is NULL. A cell with no value is not compared. */
static const char EXPECTED_NULL[] = "null";

void sql_set_expected_cells(sql_row *row, const sql_table *table, const qb_span *cells,
                            const bool *has_value, sql_conflict_policy conflict, qb_arena *arena)
{
    qb_span *expected = nullptr;
    for (size_t i = 0;
         (table->may_need_read_back || table->reads_back_rows) && i < table->column_count; i++) {
        const qb_column *column = &table->columns[i];
        const bool is_identity =
            table->sql[i].is_immutable && !table->sql[i].in_key && conflict == SQL_CONFLICT_UPDATE;
        const bool is_array_key = column->is_replica_key && column->kind == QB_ARRAY;
        if (!(has_value[i] && table->reads_back_rows) &&
            (!(column->is_generated || (has_value[i] && (is_identity || is_array_key))) ||
             !cells[i].data))
            continue;
        if (!expected &&
            !(expected = qb_arena_alloc_array(arena, table->column_count, sizeof *expected)))
            return;
        expected[i] = cells[i].data ? cells[i] : (qb_span){EXPECTED_NULL, strlen(EXPECTED_NULL)};
    }
    row->expected = expected;
}

const qb_span *sql_copy_expected_cells(const sql_row *row, const sql_table *table, qb_arena *arena)
{
    qb_span *copy =
        row->expected ? qb_arena_alloc_array(arena, table->column_count, sizeof *copy) : nullptr;
    for (size_t i = 0; copy && i < table->column_count; i++)
        copy[i] = row->expected[i].data == EXPECTED_NULL ? row->expected[i]
                                                         : qb_arena_copy(arena, row->expected[i]);
    return copy;
}

void sql_add_expected_columns(sql_builder *builder, const char *keyword, const sql_table *table,
                              const sql_row *row)
{
    const char *separator = keyword;
    for (size_t i = 0; i < table->column_count; i++) {
        if (!row->expected[i].data)
            continue;
        sql_add_text(builder, separator);
        sql_add_text(builder, table->sql[i].read);
        separator = ", ";
    }
}

/* The value of @p cell as represented in a message, whether the cell was to be written or has been
 * read.
 */
static qb_span export_cell(const qb_column *column, qb_span cell, qb_buffer *scratch)
{
    static const qb_column blob_column = {.kind = QB_BINARY};
    qb_field field;
    const char *stored_as = nullptr;
    if (!column->is_dynamic)
        qb_value_export(column, cell, &field, scratch);
    else if (qb_span_starts_with(cell, "b"))
        qb_value_export(&blob_column, qb_span_skip(cell, 1), &field, scratch);
    else
        qb_dynamic_export(column, cell, &field, &stored_as, scratch);
    return field.text;
}

static const char *get_read_back_reason(const sql_table *table, const qb_column *column)
{
    if (table->reads_back_rows && !column->is_generated)
        return "changed by a trigger";
    if (column->is_generated)
        return "generated";
    return column->is_replica_key ? "a key by which two rows could be merged"
                                  : "an identity column that UPDATE cannot set";
}

static qbr_status check_cell(const sql_table *table, const qb_column *column, qb_span expected_cell,
                             qb_span stored_cell, qbr_error *error)
{
    qb_buffer expected_text = {0};
    qb_buffer stored_text = {0};
    const bool expects_null = expected_cell.data == EXPECTED_NULL;
    const qb_span expected =
        expects_null ? expected_cell : export_cell(column, expected_cell, &expected_text);
    const qb_span stored = export_cell(column, stored_cell, &stored_text);
    const qb_span display_value = stored.data ? stored : qb_span_from_text("null");
    qbr_status status = QBR_OK;
    /* A message may have text for a number that SQLite computes in a column with no type. */
    bool is_equal =
        expects_null ? !stored_cell.data : stored.data && qb_span_equal(expected, stored);
    if (expected_text.failed || stored_text.failed ||
        (!is_equal && !expects_null &&
         !qb_compare_cells(column, expected_cell, stored_cell, &is_equal)))
        status = qb_fail_memory(error);
    else if (!is_equal)
        status = qb_fail(error, QBR_ITEM,
                         "column \"%.*s\" is %s, and has the value %.*s, not the message's %.*s",
                         QB_SPAN_ARGS(column->name), get_read_back_reason(table, column),
                         QB_SPAN_ARGS(display_value), QB_SPAN_ARGS(expected));
    qb_buffer_free(&expected_text);
    qb_buffer_free(&stored_text);
    return status;
}

qbr_status sql_check_expected_cells(const sql_table *table, const sql_row *row,
                                    const sql_rows *stored, qbr_error *error)
{
    const qb_span *stored_cell = stored->cells.items;
    if (stored->cells.failed || stored->arena->failed)
        return qb_fail_memory(error);
    for (size_t i = 0; i < table->column_count; i++) {
        if (!row->expected[i].data)
            continue;
        if (stored->count != 1 && table->reads_back_rows)
            return qb_fail(
                error, QBR_ITEM,
                "a trigger or a rule changed the row's key, or kept the row from being stored");
        if (stored->count != 1)
            return qb_fail(error, QBR_ITEM,
                           "column \"%.*s\" takes no value, and the row cannot be read back to "
                           "compare the stored value with the message's",
                           QB_SPAN_ARGS(table->columns[i].name));
        if (check_cell(table, &table->columns[i], row->expected[i], *stored_cell++, error) !=
            QBR_OK)
            return error->status;
    }
    return QBR_OK;
}
