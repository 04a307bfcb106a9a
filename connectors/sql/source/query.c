#include "sql/source/query.h"

#include <inttypes.h>
#include <stdio.h>

enum {
    LOG_BLOCK_SIZE = 100
};

static void add_size(const sql_query *query, sql_builder *builder, const sql_column *column)
{
    sql_add_template(builder, query->dialect->size_of,
                     SQL_VARS({"value", column->size_expression}));
}

static void add_total_size(const sql_query *query, sql_builder *builder)
{
    const char *separator = "COALESCE(";
    for (size_t i = 0; i < query->width; i++) {
        if (!query->cells[i]->is_long)
            continue;
        sql_add_text(builder, separator);
        add_size(query, builder, query->cells[i]);
        sql_add_text(builder, ", 0)");
        separator = " + COALESCE(";
    }
}

static void add_cells(const sql_query *query, sql_builder *builder, size_t cap)
{
    for (size_t i = 0; i < query->width; i++) {
        const sql_column *column = query->cells[i];
        sql_add_text(builder, i > 0 ? ", " : "SELECT ");
        if (query->is_capped && cap > 0 && column->is_long) {
            sql_add_text(builder, "CASE WHEN ");
            add_size(query, builder, column);
            qb_buffer_printf(&builder->text, " <= %zu THEN %s END", cap, column->read);
        } else if (!query->is_capped && query->max_cell_size > 0 && column->has_prefix) {
            qb_buffer_printf(&builder->text,
                             "CASE WHEN octet_length(%s) > %zu THEN substr(%s, 1, %zu) ELSE %s END",
                             column->quoted, query->max_cell_size, column->quoted,
                             query->max_cell_size + 1, column->read);
        } else {
            sql_add_text(builder, column->read);
        }
    }
    if (query->is_capped) {
        sql_add_text(builder, ", ");
        add_total_size(query, builder);
    }
}

static void add_from(const sql_query *query, sql_builder *builder, bool is_claim)
{
    sql_add_template(builder, " FROM {table}{hint} WHERE ",
                     SQL_VARS({"table", query->table->quoted},
                              {"hint", is_claim ? query->table->claim_hint : ""}));
    if (query->options->where)
        sql_add_user_fragment(builder, "(", query->options->where, ")");
    else
        sql_add_text(builder, "1 = 1");
}

static void add_lower_bound(const sql_query *query, sql_builder *builder, const int64_t *bound)
{
    if (bound)
        qb_buffer_printf(&builder->text, " AND %s > %" PRId64,
                         query->cells[query->key_cells[0]]->quoted, *bound);
}

static const int64_t *get_lower_bound(const sql_query *query)
{
    return query->is_bounded ? &query->lower_bound : nullptr;
}

/* Whether each block of numbers between the first and the last of @p rows has a listed row. A block
 * belongs to one transaction, so a change that commits late cannot be in that range. */
static bool covers_every_block(sql_locators rows)
{
    int64_t previous_seq = 0;
    for (size_t i = 0; i < rows.count; i++) {
        int64_t seq = 0;
        if (!qb_span_to_int(rows.cells[i], &seq) || (i > 0 && seq - previous_seq > LOG_BLOCK_SIZE))
            return false;
        previous_seq = seq;
    }
    return true;
}

static void add_listed_keys(const sql_query *query, sql_builder *builder, sql_locators rows)
{
    if (!query->has_blocks || !covers_every_block(rows)) {
        sql_add_key_in(builder, query->scan_table, rows.cells, rows.count);
        return;
    }
    qb_buffer_printf(&builder->text, "seq BETWEEN %.*s AND %.*s", QB_SPAN_ARGS(rows.cells[0]),
                     QB_SPAN_ARGS(rows.cells[rows.count - 1]));
}

static void add_order(const sql_query *query, sql_builder *builder, const char *user_order)
{
    if (user_order)
        sql_add_user_fragment(builder, " ORDER BY ", user_order, "");
    if (query->scan_table->key_count > 0)
        sql_add_text(builder, user_order ? ", " : " ORDER BY ");
    sql_add_key_order(builder, query->scan_table, query->table->quoted);
}

static void add_limit(const sql_query *query, sql_builder *builder, uint64_t limit)
{
    char count[24];
    snprintf(count, sizeof count, "%llu", (unsigned long long)limit);
    sql_add_template(builder, query->limit, SQL_VARS({"count", count}));
}

static void add_lock(const sql_query *query, sql_builder *builder,
                     sql_select_options select_options)
{
    if (!select_options.lock || !query->dialect->lock_rows)
        return;
    sql_add_text(builder, query->dialect->lock_rows);
    /* The later rows of its group would overtake a skipped row. */
    if (!query->options->properties.group)
        sql_add_text(builder, " SKIP LOCKED");
}

static void add_id_array(const sql_query *query, sql_builder *builder, sql_locators rows)
{
    qb_buffer *ids = rows.scratch;
    qb_buffer_clear(ids);
    qb_buffer_add_char(ids, '{');
    for (size_t i = 0; i < rows.count; i++) {
        qb_buffer_add_text(ids, i > 0 ? ",\"" : "\"");
        qb_buffer_add_span(ids, rows.cells[i]);
        qb_buffer_add_char(ids, '"');
    }
    qb_buffer_add_char(ids, '}');
    sql_add_template(builder, query->dialect->match_row_ids[query->table->has_child_tables],
                     SQL_VARS({"ids", qb_buffer_get_text(ids)}));
    builder->text.failed |= ids->failed;
}

static void add_match(const sql_query *query, sql_builder *builder, sql_locators rows)
{
    if (query->matches_row_ids) {
        add_id_array(query, builder, rows);
    } else if (rows.count == 0) {
        sql_add_text(builder, "1 = 0");
    } else if (query->locator_width == 1) {
        sql_add_in_list(builder, query->cells[query->locator_cells[0]], rows.cells, rows.count);
    } else {
        sql_add_key_in(builder, query->table, rows.cells, rows.count);
    }
}

void sql_query_select_after(const sql_query *query, sql_builder *builder, const qb_span *after,
                            size_t limit, sql_select_options select_options)
{
    add_cells(query, builder, select_options.size_cap);
    add_from(query, builder, select_options.lock);
    if (after) {
        sql_add_text(builder, " AND ");
        sql_add_key_bound(builder, query->scan_table, after, false);
    } else {
        add_lower_bound(query, builder, get_lower_bound(query));
    }
    add_order(query, builder, nullptr);
    add_limit(query, builder, limit);
    add_lock(query, builder, select_options);
}

void sql_query_select_all(const sql_query *query, sql_builder *builder)
{
    for (size_t i = 0; i < query->width; i++)
        qb_buffer_printf(&builder->text, "%s%s AS " SQL_COPY_COLUMN_PREFIX "%zu",
                         i > 0 ? ", " : "SELECT ", query->cells[i]->read, i);
    add_from(query, builder, false);
    add_order(query, builder, query->options->order_by);
}

static void select_cells(const sql_query *query, sql_builder *builder, const size_t *cells,
                         size_t count)
{
    for (size_t i = 0; i < count; i++) {
        sql_add_text(builder, i > 0 ? ", " : "SELECT ");
        sql_add_text(builder, query->cells[cells[i]]->read);
    }
}

void sql_query_select_list(const sql_query *query, sql_builder *builder, uint64_t limit)
{
    /* MariaDB compares op without regard to case. */
    if (query->can_have_packed_rows && query->lists_keys)
        sql_add_text(builder, "SELECT CASE ascii(op) WHEN ascii('R') THEN concat(seq, ':', "
                              "CAST(old_row AS integer)) ELSE concat(seq) END");
    else
        select_cells(query, builder, query->lists_keys ? query->key_cells : query->locator_cells,
                     sql_get_list_width(query));
    add_from(query, builder, false);
    add_lower_bound(query, builder, get_lower_bound(query));
    add_order(query, builder, query->options->order_by);
    if (limit > 0)
        add_limit(query, builder, limit);
}

void sql_query_select_first_key(const sql_query *query, sql_builder *builder, const int64_t *bound)
{
    select_cells(query, builder, query->key_cells, 1);
    add_from(query, builder, false);
    add_lower_bound(query, builder, bound);
    add_order(query, builder, nullptr);
    add_limit(query, builder, 1);
}

void sql_query_select_listed(const sql_query *query, sql_builder *builder, sql_locators rows,
                             sql_select_options select_options)
{
    add_cells(query, builder, select_options.size_cap);
    add_from(query, builder, select_options.lock);
    sql_add_text(builder, " AND ");
    if (query->lists_keys && rows.count > 0)
        add_listed_keys(query, builder, rows);
    else
        add_match(query, builder, rows);
    add_order(query, builder, query->options->order_by);
    add_lock(query, builder, select_options);
}

void sql_query_select_locators(const sql_query *query, sql_builder *builder, sql_locators rows,
                               const char *condition)
{
    select_cells(query, builder, query->locator_cells, query->locator_width);
    sql_add_template(builder, " FROM {table} WHERE ", SQL_VARS({"table", query->table->quoted}));
    add_match(query, builder, rows);
    sql_add_user_fragment(builder, " AND (", condition, ")");
}

/* SQLite compares a foreign key under the affinity of the parent's column. A unary plus removes
 * that of the child's, and also prevents the use of its index. */
static bool has_other_affinity(const qb_column *parent, const qb_column *child)
{
    return parent->is_dynamic &&
           (parent->has_text_affinity != child->has_text_affinity ||
            qb_column_has_no_affinity(parent) != qb_column_has_no_affinity(child));
}

/* The parent's columns are renamed, so that the child's need no qualifier. A JOIN would hide
 * PostgreSQL's row id. */
static void add_child_join(const sql_query *query, sql_builder *builder,
                           const sql_child_selection *selection)
{
    const sql_query *parent = selection->parent_query;
    const sql_document_link *link = selection->link;
    sql_add_text(builder, " FROM (SELECT ");
    for (size_t i = 0; i < parent->locator_width; i++)
        qb_buffer_printf(&builder->text, "%s AS qbridge_locator_%zu, ",
                         parent->cells[parent->locator_cells[i]]->read, i);
    for (size_t i = 0; i < link->key->column_count; i++)
        qb_buffer_printf(&builder->text, "%s%s AS qbridge_key_%zu", i > 0 ? ", " : "",
                         parent->table->sql[link->parent_columns[i]].quoted, i);
    qb_buffer_printf(&builder->text, " FROM %s " SQL_ROW_ALIAS " WHERE ", parent->table->quoted);
    add_match(parent, builder, selection->parents);
    qb_buffer_printf(&builder->text, ") qbridge_parent %s %s " SQL_ROW_ALIAS "%s",
                     query->dialect->ordered_join ? query->dialect->ordered_join : ",",
                     query->table->quoted, query->join_hint ? query->join_hint : "");
    for (size_t i = 0; i < link->key->column_count; i++) {
        const sql_foreign_key_column *column = &link->key->columns[i];
        const size_t index = link->child_columns[i];
        const bool needs_plus = has_other_affinity(&parent->table->columns[link->parent_columns[i]],
                                                   &query->table->columns[index]);
        qb_buffer_printf(&builder->text, " %s qbridge_key_%zu %s %s%s", i > 0 ? "AND" : "WHERE", i,
                         column->equality_operator, needs_plus ? "+" : "",
                         query->table->sql[index].quoted);
        if (column->collation)
            qb_buffer_printf(&builder->text, " COLLATE %s", column->collation);
    }
}

void sql_query_select_children(const sql_query *query, sql_builder *builder,
                               sql_child_selection selection)
{
    const sql_table *ordered_table = query->table->key_count > 0 ? query->table : query->scan_table;
    add_cells(query, builder, 0);
    for (size_t i = 0; i < selection.parent_query->locator_width; i++)
        qb_buffer_printf(&builder->text, ", qbridge_locator_%zu", i);
    add_child_join(query, builder, &selection);
    if (ordered_table->key_count > 0)
        sql_add_text(builder, " ORDER BY ");
    sql_add_key_order(builder, ordered_table, SQL_ROW_ALIAS);
    add_limit(query, builder, selection.limit);
    if (selection.locks_rows && query->dialect->lock_rows)
        sql_add_text(builder, query->dialect->lock_rows);
    if (selection.locks_rows && query->dialect == &sql_postgresql)
        sql_add_text(builder, " OF " SQL_ROW_ALIAS);
}

void sql_query_count_children(const sql_query *query, sql_builder *builder,
                              sql_child_selection selection)
{
    sql_add_text(builder, "SELECT COUNT(*)");
    add_child_join(query, builder, &selection);
}

void sql_query_measure_children(const sql_query *query, sql_builder *builder,
                                sql_child_selection selection)
{
    sql_add_text(builder, "SELECT SUM(");
    add_total_size(query, builder);
    sql_add_text(builder, ")");
    add_child_join(query, builder, &selection);
}

void sql_query_remove(const sql_query *query, sql_builder *builder, sql_locators rows)
{
    const sql_source_options *options = query->options;
    if (options->set)
        sql_add_verb(builder, query->table, SQL_UPDATE_ROWS);
    sql_add_text(builder, options->set ? " " : "DELETE FROM ");
    sql_add_text(builder, query->table->quoted);
    if (options->set)
        sql_add_user_fragment(builder, " SET ", options->set, "");
    sql_add_text(builder, " WHERE ");
    add_match(query, builder, rows);
    /* Otherwise the statement locks the first row of the next batch, which waits for this batch. */
    if (query->dialect->needs_delete_limit && rows.count > 0) {
        add_order(query, builder, nullptr);
        add_limit(query, builder, rows.count);
    }
    if (options->set && query->dialect->has_update_returning)
        sql_add_user_fragment(builder, " RETURNING CASE WHEN (", options->where,
                              ") THEN 1 ELSE 0 END");
}

void sql_query_remove_range(const sql_query *query, sql_builder *builder, const qb_span *after,
                            const qb_span *last)
{
    qb_buffer_printf(&builder->text, "%sDELETE FROM %s WHERE ", query->dialect->no_wait_prefix,
                     query->table->quoted);
    sql_add_key_bound(builder, query->table, after, false);
    sql_add_text(builder, " AND ");
    sql_add_key_bound(builder, query->table, last, true);
}

void sql_query_recheck(const sql_query *query, sql_builder *builder, sql_locators rows)
{
    sql_add_user_fragment(builder, "SELECT COUNT(CASE WHEN (", query->options->where,
                          ") THEN 1 END)");
    sql_add_template(builder, ", COUNT(*) FROM {table} WHERE ",
                     SQL_VARS({"table", query->table->quoted}));
    add_match(query, builder, rows);
}

void sql_query_count(const sql_query *query, sql_builder *builder)
{
    sql_add_text(builder, "SELECT COUNT(*)");
    add_from(query, builder, false);
}
