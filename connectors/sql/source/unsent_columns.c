#include "sql/source/unsent_columns.h"

#include "sql/source/loss_guard.h"

typedef bool cell_predicate(const qb_row_writer *writer, size_t index);

/* Whether @p predicate holds for any cell that selects @p column. */
static bool has_matching_cell(const sql_query *query, const qb_row_writer *writer, size_t column,
                              cell_predicate *predicate)
{
    for (size_t i = 0; i < query->selected_count; i++)
        if (query->cells[i] == &query->table->sql[column] && predicate(writer, i))
            return true;
    return false;
}

/* The counter that numbers an outbox only orders its rows, and the queue keeps that order. SQLite
 * generates any INTEGER PRIMARY KEY, also one that holds data. */
static bool is_outbox_counter(const sql_query *query, size_t column)
{
    const sql_table *table = query->table;
    return query->options->body_column && table->key_count == 1 && table->key[0] == column &&
           !table->columns[column].is_dynamic &&
           (table->sql[column].sequence || table->columns[column].generates_for_null);
}

static void set_loss_error(const sql_query *query, const qb_row_writer *writer, size_t column,
                           const char *header_options, qbr_error *error)
{
    const sql_source_options *options = query->options;
    const bool is_in_template =
        has_matching_cell(query, writer, column, qb_row_writer_has_template_column);
    const char *cause = "--columns leaves out";
    if (is_in_template)
        cause = "is only in a template that has two columns with no text between them";
    else if (options->body_column)
        cause = "--body leaves out";
    else if (options->select)
        cause = "--select leaves out";
    (void)qb_fail(error, QBR_FAILED,
                  "deleting the table's rows would lose column \"%.*s\", which %s",
                  QB_SPAN_ARGS(query->table->columns[column].name), cause);
    if (options->body_column || is_in_template)
        qb_error_set_hint(error, "add%s, or " SQL_LOSS_HINT, header_options);
    else
        qb_error_set_hint(error, SQL_LOSS_HINT);
}

qbr_status sql_check_columns_are_sent(const sql_query *query, const qb_row_writer *writer,
                                      qbr_error *error)
{
    const sql_table *table = query->table;
    size_t first_unsent = SIZE_MAX;
    qb_buffer options = {0};
    for (size_t i = 0; i < table->column_count; i++) {
        const qb_column *column = &table->columns[i];
        if (column->is_generated ||
            has_matching_cell(query, writer, i, qb_row_writer_sends_column) ||
            is_outbox_counter(query, i))
            continue;
        first_unsent = qb_min(first_unsent, i);
        qb_buffer_printf(&options, " --header '%.*s={%.*s}'", QB_SPAN_ARGS(column->name),
                         QB_SPAN_ARGS(column->name));
    }
    if (first_unsent != SIZE_MAX)
        set_loss_error(query, writer, first_unsent, qb_buffer_get_text(&options), error);
    qb_buffer_free(&options);
    return first_unsent == SIZE_MAX ? QBR_OK : QBR_FAILED;
}
