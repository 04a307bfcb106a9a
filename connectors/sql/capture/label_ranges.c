#include "sql/capture/label_ranges.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    /* The values of the key's first column in one range. From 1000, MariaDB turns an IN list into a
     * subquery. */
    MAX_FIRST_VALUES = 500,
    /* For another column. With more, the range optimizer would reach optimizer_max_sel_args. */
    MAX_LISTED_VALUES = 4000,
    MAX_ENUMERATED_MEMBERS = 8, /* The values of a larger SET are read from the table. */
    NUMBER_TEXT_SIZE = 24
};

/* Ascending. */
typedef struct number_list {
    const uint64_t *items;
    size_t count;
} number_list;

typedef QB_VECTOR(uint64_t) number_vector;

struct sync_label_ranges {
    const sql_table *table;
    number_list values[]; /* For each column of the key. Empty unless it is a label column. */
};

typedef enum comparison_type {
    GREATER,
    LESS,
    LESS_OR_EQUAL
} comparison_type;

static const char *const OPERATORS[] = {[GREATER] = ">", [LESS] = "<", [LESS_OR_EQUAL] = "<="};

static bool is_label_column(const sql_table *table, size_t key_index)
{
    return table->columns[table->key[key_index]].labels != nullptr;
}

static const sql_column *get_key_column(const sql_table *table, size_t key_index)
{
    return &table->sql[table->key[key_index]];
}

static uint64_t parse_number(qb_span cell)
{
    char text[NUMBER_TEXT_SIZE];
    snprintf(text, sizeof text, "%.*s", QB_SPAN_ARGS(cell));
    return strtoull(text, nullptr, 10);
}

static bool collect_number(void *context, const qb_span *cells, size_t count)
{
    (void)count;
    QB_VECTOR_ADD((number_vector *)context, parse_number(cells[0]));
    return true;
}

static qbr_status read_values(sql_session *session, sql_table *table, size_t key_index,
                              number_list *out, qbr_error *error)
{
    const qb_column *column = &table->columns[table->key[key_index]];
    number_vector numbers = {0};
    qbr_status status = QBR_OK;
    if (column->is_set && column->label_count > MAX_ENUMERATED_MEMBERS) {
        status = sql_execute_template(
            session, "SELECT DISTINCT CAST({column} AS UNSIGNED) FROM {table} ORDER BY 1",
            SQL_VARS({"column", get_key_column(table, key_index)->quoted},
                     {"table", table->quoted}),
            &(sql_statement){.on_row = collect_number, .context = &numbers}, error);
    } else {
        /* An ENUM has the value 0 where a write in non-strict mode gave an invalid label. */
        const size_t value_count =
            column->is_set ? (size_t)1 << column->label_count : column->label_count + 1;
        for (uint64_t number = 0; number < value_count; number++)
            QB_VECTOR_ADD(&numbers, number);
    }
    uint64_t *items = qb_arena_alloc_array(&table->arena, numbers.count + 1, sizeof *items);
    if (status == QBR_OK && (!items || numbers.failed))
        status = qb_fail_memory(error);
    else if (items && numbers.count > 0)
        memcpy(items, numbers.items, numbers.count * sizeof *items);
    *out = (number_list){items, numbers.count};
    QB_VECTOR_FREE(&numbers);
    return status;
}

qbr_status sync_open_label_ranges(sync_label_ranges **out, sql_session *session, sql_table *table,
                                  qbr_error *error)
{
    *out = nullptr;
    if (!table->has_unordered_key)
        return QBR_OK;
    sync_label_ranges *ranges = qb_arena_alloc_array(
        &table->arena, 1, sizeof *ranges + table->key_count * sizeof(number_list));
    if (!ranges)
        return qb_fail_memory(error);
    ranges->table = table;
    for (size_t i = 0; i < table->key_count; i++)
        if (is_label_column(table, i) &&
            read_values(session, table, i, &ranges->values[i], error) != QBR_OK)
            return error->status;
    *out = ranges;
    return QBR_OK;
}

/* Returns the part of @p list that satisfies @p comparison with @p bound. */
static number_list filter_numbers(number_list list, comparison_type comparison, uint64_t bound)
{
    size_t low = 0;
    for (size_t high = list.count; low < high;) {
        const size_t middle = low + (high - low) / 2;
        if (list.items[middle] < bound || (list.items[middle] == bound && comparison != LESS))
            low = middle + 1;
        else
            high = middle;
    }
    return comparison == GREATER ? (number_list){list.items + low, list.count - low}
                                 : (number_list){list.items, low};
}

/* Returns the values of the key's first column, a label column, from the value in @p after on. */
static number_list get_remaining_values(const sync_label_ranges *ranges,
                                        const qb_span_vector *after)
{
    const uint64_t first = after->count > 0 ? parse_number(after->items[0]) : 0;
    return first > 0 ? filter_numbers(ranges->values[0], GREATER, first - 1) : ranges->values[0];
}

/* MariaDB compares a SET as a signed number. */
static void add_number_list(sql_builder *builder, const sql_column *column, number_list list)
{
    for (size_t i = 0; i < list.count; i++)
        qb_buffer_printf(&builder->text, "%s%s%" PRId64, i > 0 ? "" : column->quoted,
                         i > 0 ? ", " : " IN (", (int64_t)list.items[i]);
    sql_add_text(builder, list.count > 0 ? ")" : "1 = 0");
}

static void add_equalities(sql_builder *builder, const sql_table *table, const qb_span *key,
                           size_t column_count)
{
    for (size_t i = 0; i < column_count; i++) {
        sql_add_text(builder, i > 0 ? " AND " : "");
        if (is_label_column(table, i))
            add_number_list(builder, get_key_column(table, i),
                            (number_list){&(uint64_t){parse_number(key[i])}, 1});
        else
            sql_add_comparison(builder, get_key_column(table, i), "=", key[i]);
    }
}

/* Only those of a label column's numbers that are in @p candidates can match. */
static void add_inequality(sql_builder *builder, const sql_table *table, size_t key_index,
                           number_list candidates, comparison_type comparison, qb_span cell)
{
    const sql_column *column = get_key_column(table, key_index);
    if (!is_label_column(table, key_index)) {
        sql_add_comparison(builder, column, OPERATORS[comparison], cell);
        return;
    }
    const number_list matches = filter_numbers(candidates, comparison, parse_number(cell));
    if (matches.count <= MAX_LISTED_VALUES)
        add_number_list(builder, column, matches);
    else /* Scans the rows that equal the bound in the preceding columns. */
        qb_buffer_printf(&builder->text, "CAST(%s AS UNSIGNED) %s %" PRIu64, column->quoted,
                         OPERATORS[comparison], parse_number(cell));
}

/* Like sql_add_key_bound(). @p first_values are the candidates for the key's first column. */
static void add_bound(sql_builder *builder, const sync_label_ranges *ranges,
                      number_list first_values, const qb_span_vector *bound, bool is_upper_bound)
{
    for (size_t i = 0; i < bound->count; i++) {
        const comparison_type upper_comparison = i + 1 < bound->count ? LESS : LESS_OR_EQUAL;
        sql_add_text(builder, i > 0 ? " OR " : "(");
        add_equalities(builder, ranges->table, bound->items, i);
        sql_add_text(builder, i > 0 ? " AND " : "");
        add_inequality(builder, ranges->table, i, i > 0 ? ranges->values[i] : first_values,
                       is_upper_bound ? upper_comparison : GREATER, bound->items[i]);
    }
    sql_add_text(builder, ")");
}

void sync_add_label_range(sql_builder *builder, const sync_label_ranges *ranges,
                          const qb_span_vector *after, const qb_span_vector *last)
{
    const bool starts_with_label = is_label_column(ranges->table, 0);
    number_list first_values =
        starts_with_label ? get_remaining_values(ranges, after) : (number_list){0};
    first_values.count = qb_min(first_values.count, MAX_FIRST_VALUES);
    if (after->count > 0)
        add_bound(builder, ranges, first_values, after, false);
    else if (starts_with_label)
        add_number_list(builder, get_key_column(ranges->table, 0), first_values);
    else
        sql_add_text(builder, "1 = 1");
    if (last->count == 0)
        return;
    sql_add_text(builder, " AND ");
    add_bound(builder, ranges, first_values, last, true);
}

void sync_add_label_key(sql_builder *builder, const sync_label_ranges *ranges, const qb_span *key)
{
    add_equalities(builder, ranges->table, key, ranges->table->key_count);
}

/* Omits the leading label columns that have one possible value after @p after. MariaDB would
 * otherwise sort all the remaining rows, in place of reading the index in order. */
static void add_order(sql_builder *builder, const sync_label_ranges *ranges,
                      const qb_span_vector *after)
{
    const sql_table *table = ranges->table;
    size_t first = 0;
    for (; first + 1 < table->key_count && is_label_column(table, first); first++) {
        const number_list values = ranges->values[first];
        if (first < after->count
                ? filter_numbers(values, GREATER, parse_number(after->items[first])).count > 0
                : values.count > 1)
            break;
    }
    for (size_t i = first; i < table->key_count; i++)
        qb_buffer_printf(&builder->text, "%s%s.%s", i > first ? ", " : " ORDER BY ", table->quoted,
                         get_key_column(table, i)->quoted);
}

qbr_status sync_find_label_range_end(const sync_label_ranges *ranges, sql_session *session,
                                     const qb_span_vector *after, size_t row_count, sql_rows *last,
                                     qbr_error *error)
{
    const sql_table *table = ranges->table;
    sql_builder *builder = &session->builder;
    sql_builder_reset(builder, session->connection);
    for (size_t i = 0; i < table->key_count; i++) {
        const sql_column *column = get_key_column(table, i);
        sql_add_text(builder, i > 0 ? ", " : "SELECT ");
        sql_add_template(builder,
                         is_label_column(table, i) ? "CAST({column} AS UNSIGNED)" : "{read}",
                         SQL_VARS({"column", column->quoted}, {"read", column->read}));
    }
    qb_buffer_printf(&builder->text, " FROM %s WHERE ", table->quoted);
    sync_add_label_range(builder, ranges, after, &(qb_span_vector){0});
    add_order(builder, ranges, after);
    qb_buffer_printf(&builder->text, " LIMIT 1 OFFSET %zu", row_count - 1);
    if (sql_run_builder(session, builder,
                        &(sql_statement){.on_row = sql_collect_row, .context = last},
                        error) != QBR_OK)
        return error->status;
    if (last->count > 0 || !is_label_column(table, 0))
        return QBR_OK;
    const number_list remaining = get_remaining_values(ranges, after);
    if (remaining.count > MAX_FIRST_VALUES) {
        char text[NUMBER_TEXT_SIZE];
        snprintf(text, sizeof text, "%" PRIu64, remaining.items[MAX_FIRST_VALUES - 1]);
        const qb_span cell = qb_span_from_text(text);
        (void)sql_collect_row(last, &cell, 1);
    }
    return QBR_OK;
}
