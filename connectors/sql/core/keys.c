/* Values and keys, as parts of a statement. */
#include "sql/core/table.h"

#include "sql/core/local_time.h"

enum {
    /* A planner takes more than linear time over a chain of ORs, and in the end scans the table. */
    MAX_COMPOSITE_KEYS = 250,
    MAX_KEYS = 1000,
    MAX_INTEGER_KEYS = 50000 /* These are written as literals, and not passed as parameters. */
};

void sql_add_verb(sql_builder *builder, const sql_table *table, sql_operation operation)
{
    const char *override = builder->connection->dialect->abort_on_conflict;
    sql_add_text(builder, sql_get_operation_keyword(operation));
    /* The override also applies inside triggers, and so is used only for a table that needs the
     * override. */
    if (table->has_conflict_clause && override)
        sql_add_text(builder, override);
}

void sql_add_key(sql_builder *builder, const sql_table *table)
{
    for (size_t i = 0; i < table->key_count; i++) {
        sql_add_text(builder, i > 0 ? ", " : "");
        sql_add_text(builder, table->sql[table->key[i]].quoted);
    }
}

static bool is_integer(qb_span cell)
{
    const size_t sign = qb_span_starts_with(cell, "-");
    size_t digits = sign;
    while (digits < cell.size && (unsigned)(cell.data[digits] - '0') <= 9)
        digits++;
    return digits == cell.size && digits > sign;
}

void sql_add_value(sql_builder *builder, const sql_column *column, qb_span cell)
{
    sql_add_param(builder, column->write, (sql_param){cell, column->param});
}

/* PostgreSQL would take a parameter that is compared with a composite for an anonymous record. */
static void add_typed_value(sql_builder *builder, const sql_column *column, qb_span cell)
{
    const bool needs_cast =
        builder->connection->dialect->has_unnest && !column->write && !column->is_scalar;
    sql_add_text(builder, needs_cast ? "CAST(" : "");
    sql_add_value(builder, column, cell);
    if (needs_cast)
        qb_buffer_printf(&builder->text, " AS %s)", column->type);
}

void sql_add_compared_value(sql_builder *builder, const sql_column *column, qb_span cell)
{
    if (column->is_integer && is_integer(cell))
        qb_buffer_add_span(&builder->text, cell);
    else
        add_typed_value(builder, column, cell);
}

/* The cast still uses the index. */
static void add_compared_column(sql_builder *builder, const sql_column *column)
{
    if (column->may_be_enum)
        qb_buffer_printf(&builder->text, "CAST(%s AS %s)", column->quoted, column->type);
    else
        sql_add_text(builder, column->quoted);
}

void sql_add_comparison(sql_builder *builder, const sql_column *column, const char *comparison,
                        qb_span cell)
{
    if (column->is_local_time) {
        sql_add_instant_comparison(builder, column, comparison, cell);
        return;
    }
    add_compared_column(builder, column);
    qb_buffer_printf(&builder->text, " %s ", comparison);
    sql_add_compared_value(builder, column, cell);
}

/* Compares each of @p count cells with the column of @p columns that @p indexes selects. */
static void add_equalities(sql_builder *builder, const sql_column *columns, const size_t *indexes,
                           const qb_span *cells, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        sql_add_text(builder, i > 0 ? " AND " : "");
        sql_add_comparison(builder, &columns[indexes[i]], "=", cells[i]);
    }
}

void sql_add_key_equals(sql_builder *builder, const sql_table *table, const qb_span *cells,
                        size_t count)
{
    add_equalities(builder, table->sql, table->key, cells, count);
}

/* Matches any of @p row_count rows of @p width cells with a chain of ORs, since an IN list cannot
 * compare a local-time column. */
static void add_equality_chain(sql_builder *builder, const sql_column *columns,
                               const size_t *indexes, size_t width, const qb_span *cells,
                               size_t row_count)
{
    for (size_t row = 0; row < row_count; row++) {
        sql_add_text(builder, row > 0 ? " OR " : "(");
        add_equalities(builder, columns, indexes, &cells[row * width], width);
    }
    sql_add_text(builder, ")");
}

/* Whether @p cells are consecutive ascending integers. */
static bool is_consecutive(const qb_span *cells, size_t count)
{
    int64_t previous = 0;
    for (size_t i = 0; i < count; i++) {
        int64_t value = 0;
        if (!qb_span_to_int(cells[i], &value) ||
            (i > 0 && (previous == INT64_MAX || value != previous + 1)))
            return false;
        previous = value;
    }
    return true;
}

void sql_add_in_list(sql_builder *builder, const sql_column *column, const qb_span *cells,
                     size_t count)
{
    if (column->is_local_time) {
        add_equality_chain(builder, column, &(size_t){0}, 1, cells, count);
        return;
    }
    add_compared_column(builder, column);
    if (column->is_integer && count > 1 && is_consecutive(cells, count)) {
        sql_add_text(builder, " BETWEEN ");
        sql_add_compared_value(builder, column, cells[0]);
        sql_add_text(builder, " AND ");
        sql_add_compared_value(builder, column, cells[count - 1]);
        return;
    }
    for (size_t i = 0; i < count; i++) {
        sql_add_text(builder, i > 0 ? ", " : " IN (");
        sql_add_compared_value(builder, column, cells[i]);
    }
    sql_add_text(builder, ")");
}

void sql_add_key_in(sql_builder *builder, const sql_table *table, const qb_span *cells,
                    size_t count)
{
    if (table->key_count == 1) {
        sql_add_in_list(builder, &table->sql[table->key[0]], cells, count);
        return;
    }
    const size_t last = table->key_count - 1;
    const sql_column *column = &table->sql[table->key[last]];
    if (column->is_local_time) {
        add_equality_chain(builder, table->sql, table->key, table->key_count, cells, count);
        return;
    }
    for (size_t row = 0; row < count; row++) {
        const qb_span *key = &cells[row * table->key_count];
        bool shares_prefix =
            row > 0; /* `key` differs from the previous key only in its last column. */
        for (size_t i = 0; shares_prefix && i < last; i++)
            shares_prefix = qb_span_equal(key[i], (key - table->key_count)[i]);
        sql_add_text(builder, shares_prefix ? ", " : row > 0 ? ") OR " : "(");
        if (!shares_prefix) {
            sql_add_key_equals(builder, table, key, last);
            sql_add_text(builder, " AND ");
            add_compared_column(builder, column);
            sql_add_text(builder, " IN (");
        }
        sql_add_compared_value(builder, column, key[last]);
    }
    sql_add_text(builder, "))");
}

size_t sql_get_max_keys(const sql_dialect *dialect, const sql_table *table)
{
    if (table->key_count == 1 && table->sql[table->key[0]].is_integer && dialect->explain)
        return MAX_INTEGER_KEYS;
    const bool has_chain =
        table->key_count > 1 || (table->key_count == 1 && table->sql[table->key[0]].is_local_time);
    return qb_max(1, qb_min(has_chain ? MAX_COMPOSITE_KEYS : MAX_KEYS,
                            dialect->max_params / qb_max(1, table->key_count)));
}

qbr_status sql_run_on_keys(sql_session *session, const sql_table *table,
                           const char *statement_prefix, const qb_span *cells, size_t count,
                           sql_statement statement, qbr_error *error)
{
    const size_t max_keys = sql_get_max_keys(session->dialect, table);
    for (size_t offset = 0; offset < count; offset += max_keys) {
        sql_builder_reset(&session->builder, session->connection);
        sql_add_template(
            &session->builder, "{head} FROM {table} WHERE ",
            SQL_VARS({"head", statement_prefix}, {"table", sql_get_scanned_name(table)}));
        sql_add_key_in(&session->builder, table, cells + offset * table->key_count,
                       qb_min(max_keys, count - offset));
        statement.effect =
            sql_expect_at_most(statement.effect.operation, qb_min(max_keys, count - offset));
        if (sql_run_builder(session, &session->builder, &statement, error) != QBR_OK)
            return error->status;
    }
    return QBR_OK;
}

void sql_add_key_bound(sql_builder *builder, const sql_table *table, const qb_span *key,
                       bool is_upper_bound)
{
    const bool has_row_values = builder->connection->dialect->has_row_values;
    sql_add_text(builder, "(");
    for (size_t i = 0; has_row_values && i < table->key_count; i++) {
        sql_add_text(builder, i > 0 ? ", " : "");
        add_compared_column(builder, &table->sql[table->key[i]]);
    }
    for (size_t i = 0; i < table->key_count; i++) {
        const sql_column *column = &table->sql[table->key[i]];
        if (has_row_values) {
            sql_add_text(builder, i > 0 ? ", " : is_upper_bound ? ") <= (" : ") > (");
            add_typed_value(builder, column, key[i]);
            continue;
        }
        sql_add_text(builder, i > 0 ? " OR " : "");
        sql_add_key_equals(builder, table, key, i);
        sql_add_text(builder, i > 0 ? " AND " : "");
        const char *upper_comparison = i + 1 < table->key_count ? "<" : "<=";
        sql_add_comparison(builder, column, is_upper_bound ? upper_comparison : ">", key[i]);
    }
    sql_add_text(builder, ")");
}

void sql_add_keys_after(sql_builder *builder, const sql_table *table, const qb_span *key)
{
    if (key)
        sql_add_key_bound(builder, table, key, false);
    else
        sql_add_text(builder, "1 = 1");
}

/* Qualified, since a bare name in ORDER BY would mean the selected expression of that name. */
void sql_add_key_order(sql_builder *builder, const sql_table *table, const char *alias)
{
    for (size_t i = 0; i < table->key_count; i++)
        qb_buffer_printf(&builder->text, "%s%s.%s", i > 0 ? ", " : "", alias,
                         table->sql[table->key[i]].quoted);
}

void sql_select_key(sql_builder *builder, const sql_table *table)
{
    for (size_t i = 0; i < table->key_count; i++) {
        sql_add_text(builder, i > 0 ? ", " : "SELECT ");
        sql_add_text(builder, table->sql[table->key[i]].read);
    }
}

void sql_select_nth_key(sql_builder *builder, const sql_table *table, const qb_span *after,
                        size_t nth)
{
    sql_select_key(builder, table);
    qb_buffer_printf(&builder->text, " FROM %s WHERE ", table->quoted);
    sql_add_keys_after(builder, table, after);
    sql_add_text(builder, " ORDER BY ");
    sql_add_key_order(builder, table, table->quoted);
    qb_buffer_printf(&builder->text, " LIMIT 1 OFFSET %zu", nth - 1);
}
