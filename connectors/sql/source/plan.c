/* Plans the columns that a source selects, and the locator of its rows. */
#include "sql/source/query.h"

#include "message/row.h"
#include "sql/source/export.h"
#include "sql/source/select_list.h"

/* Returns the index of the cell. */
static size_t select_field(sql_query *query, const qb_column *column, const sql_column *sql)
{
    for (size_t i = 0; i < query->selected_count; i++)
        if (query->cells[i] == sql && qb_span_equal(query->columns[i].name, column->name))
            return i;
    query->columns[query->selected_count] = *column;
    query->cells[query->selected_count] = sql;
    return query->selected_count++;
}

static size_t select_column(sql_query *query, size_t column)
{
    return select_field(query, &query->table->columns[column], &query->table->sql[column]);
}

/* Selects the field of --select that --body names, or else the table's column. */
static qbr_status select_body(sql_query *query, const sql_field_vector *fields, qbr_error *error)
{
    const sql_table *table = query->table;
    const char *remaining = query->options->body_column;
    const qb_span name =
        qb_span_from_text(sql_parse_name(&remaining, ',', &(bool){false}, &query->arena));
    if (remaining)
        return qb_fail(error, QBR_USAGE, "--body names several columns, expected one");
    qb_column *field_columns =
        qb_arena_alloc_array(&query->arena, fields->count, sizeof *field_columns);
    if (query->arena.failed)
        return qb_fail_memory(error);
    for (size_t i = 0; i < fields->count; i++)
        field_columns[i] = fields->items[i].column;
    const size_t field = qb_column_find(field_columns, fields->count, name);
    const size_t column = qb_column_find(table->columns, table->column_count, name);
    if (field < fields->count)
        select_field(query, &fields->items[field].column, fields->items[field].sql);
    else if (column < table->column_count)
        select_column(query, column);
    else
        return qb_fail_as(error, QBR_FAILED, QBR_CAUSE_NOT_FOUND,
                          "--body names column \"%.*s\", which does not exist", QB_SPAN_ARGS(name));
    return QBR_OK;
}

static qbr_status select_requested_columns(sql_query *query, const sql_field_vector *fields,
                                           qbr_error *error)
{
    const sql_table *table = query->table;
    const sql_source_options *options = query->options;
    if (options->body_column && select_body(query, fields, error) != QBR_OK)
        return error->status;
    for (const char *remaining = options->columns; remaining;) {
        size_t column = 0;
        if (sql_parse_column(&remaining, table, &column, &query->arena, error) != QBR_OK)
            return error->status;
        select_column(query, column);
    }
    /* With --body, the other fields are only for the templates. */
    for (size_t i = 0; i < fields->count; i++)
        select_field(query, &fields->items[i].column, fields->items[i].sql);
    if (query->selected_count == 0)
        for (size_t i = 0; i < table->column_count; i++)
            select_column(query, i);
    query->sent_count = options->body_column ? 1 : query->selected_count;
    return QBR_OK;
}

static qbr_status select_fields(sql_query *query, sql_session *session, sql_table *table,
                                qbr_error *error)
{
    sql_field_vector fields = {0};
    const char *list = query->options->select;
    qbr_status status = list ? sql_describe_fields(session, table, list, &fields, error) : QBR_OK;
    const size_t capacity = table->column_count + fields.count;
    query->columns = qb_arena_alloc_array(&query->arena, capacity, sizeof *query->columns);
    query->cells = qb_arena_alloc_array(&query->arena, capacity + 1, sizeof(const sql_column *));
    if (status == QBR_OK)
        status = query->arena.failed ? qb_fail_memory(error)
                                     : select_requested_columns(query, &fields, error);
    QB_VECTOR_FREE(&fields);
    return status;
}

/* Whether a part of the message other than its body may have the value of a column. */
static bool has_column_properties(const sql_source_options *options)
{
    const qb_row_properties *properties = &options->properties;
    return (options->subject && strchr(options->subject, '{')) ||
           (properties->group && strchr(properties->group, '{')) || properties->headers ||
           properties->headers_column;
}

static qbr_status check_unmasked(const sql_query *query, qbr_error *error)
{
    for (size_t i = 0; i < query->selected_count; i++) {
        if (!query->cells[i]->is_masked)
            continue;
        (void)qb_fail(error, QBR_FAILED, "this user would read a mask in place of column \"%.*s\"",
                      QB_SPAN_ARGS(query->columns[i].name));
        qb_error_set_hint(error, "GRANT UNMASK to this user");
        return QBR_FAILED;
    }
    return QBR_OK;
}

/* In the order of another key, each batch would rewrite pages throughout the table's file. */
static void use_row_id_as_key(sql_query *query)
{
    query->row_id.param = SQL_AS_TAGGED;
    query->row_id_table = (sql_table){.quoted = query->table->quoted,
                                      .sql = &query->row_id,
                                      .key = qb_arena_alloc_array(&query->arena, 1, sizeof(size_t)),
                                      .key_count = 1};
    query->scan_table = &query->row_id_table;
    query->key_cells = query->locator_cells;
    query->has_unique_key = true;
    query->uses_list = false;
}

static qbr_status choose_locator(sql_query *query, qbr_error *error)
{
    const sql_table *table = query->table;
    const sql_dialect *dialect = query->dialect;
    query->width = query->selected_count;
    query->max_rows = SIZE_MAX;
    query->reuses_keys =
        table->has_row_id && !query->options->order_by && !query->options->translator;
    if (query->options->needs_no_locator)
        return QBR_OK;
    if (query->matches_row_ids ||
        (table->has_row_id && (table->key_count != 1 || table->has_nullable_key ||
                               !table->sql[table->key[0]].is_integer))) {
        const char *id = dialect->row_id[table->has_child_tables];
        query->row_id = (sql_column){.quoted = id, .read = id, .is_integer = true};
        query->cells[query->width] = &query->row_id;
        query->locator_cells[0] = query->width++;
        query->locator_width = 1;
        if (!query->matches_row_ids && !query->options->order_by)
            use_row_id_as_key(query);
        return query->arena.failed ? qb_fail_memory(error) : QBR_OK;
    }
    if (table->key_count == 0 || table->has_nullable_key) {
        (void)qb_fail(
            error, QBR_FAILED,
            "the table has no primary key, or unique key of NOT NULL columns, to identify rows");
        qb_error_set_hint(error, "add a primary key, such as an auto-incrementing id");
        return QBR_FAILED;
    }
    query->locator_cells = query->key_cells;
    query->locator_width = table->key_count;
    query->max_rows = sql_get_max_keys(dialect, table);
    return QBR_OK;
}

qbr_status sql_query_plan(sql_query *query, sql_session *session, sql_table *table,
                          const sql_source_options *options, qbr_error *error)
{
    qb_arena *arena = &query->arena;
    query->table = query->scan_table = table;
    query->options = options;
    query->dialect = session->dialect;
    query->limit = session->dialect->limit[0];
    query->has_blocks = options->translator && session->dialect == &sql_postgresql;
    query->can_have_packed_rows =
        query->has_blocks || (options->translator && session->dialect == &sql_mariadb);
    query->has_unique_key =
        table->key_count > 0 && !table->has_inheritance && !table->has_nullable_key;
    query->matches_row_ids =
        session->dialect->match_row_ids[0] && !(options->prefers_key && query->has_unique_key);
    query->uses_list = options->order_by || !query->has_unique_key || table->has_unordered_key;
    /* A row that is updated after it was listed has another row id, and would be overtaken. */
    query->lists_keys = options->properties.group && query->uses_list && query->has_unique_key &&
                        query->matches_row_ids;
    query->key_cells = qb_arena_alloc_array(arena, table->key_count, sizeof *query->key_cells);
    query->locator_cells = qb_arena_alloc_array(arena, 1, sizeof *query->locator_cells);
    if (arena->failed)
        return qb_fail_memory(error);
    if (select_fields(query, session, table, error) != QBR_OK)
        return error->status;
    for (size_t i = 0; i < table->key_count; i++)
        query->key_cells[i] = select_column(query, table->key[i]);
    for (size_t i = 0; i < table->column_count && has_column_properties(options); i++)
        select_column(query, i);
    for (size_t i = 0; i < query->selected_count; i++)
        query->is_capped |= query->cells[i]->is_long && session->dialect->size_of &&
                            !session->connection->driver->supports_streaming;
    for (size_t i = 0; i < query->sent_count; i++)
        query->has_json |= query->columns[i].kind == QB_JSON;
    /* A cell may be hexadecimal. MariaDB measures text in a character set of up to four bytes. */
    query->max_cell_size = options->max_body * (query->is_capped ? 4 : 2);
    for (size_t i = query->sent_count; i < query->selected_count; i++)
        query->max_cell_size = query->cells[i]->is_long ? 0 : query->max_cell_size;
    query->label_cell = table->key_count > 0 ? query->key_cells[0] : query->selected_count;
    if (check_unmasked(query, error) != QBR_OK)
        return error->status;
    return options->keeps_rows && sql_needs_copy(query, session) ? sql_plan_copy(query, error)
                                                                 : choose_locator(query, error);
}

void sql_query_free(sql_query *query)
{
    qb_arena_free(&query->arena);
    *query = (sql_query){0};
}
