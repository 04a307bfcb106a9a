#include "sql/source/select_list.h"

#include "message/row.h"
#include "sql/core/lexer.h"

/* An element of the list. Its spans include any quotes. */
typedef struct list_item {
    qb_span expression;
    qb_span alias; /* Or "no value". */
    sql_token first_token;
    size_t token_count; /* Of `expression`. */
} list_item;

static qb_span make_range(const char *start, const char *end)
{
    return qb_span_trim((qb_span){start, (size_t)(end - start)});
}

/* Consumes an item and its comma. Sets @p remaining to "no value" after the last item. */
static list_item read_item(qb_span *remaining, const sql_syntax *syntax)
{
    list_item item = {0};
    (void)sql_skip_separators(remaining, syntax);
    const char *start = remaining->data;
    const char *end = start;
    const char *keyword = nullptr; /* The previous token, if that is an AS outside parentheses. */
    list_item aliased = {0};
    for (size_t depth = 0;; item.token_count++) {
        (void)sql_skip_separators(remaining, syntax);
        const char *token_start = remaining->data;
        const sql_token token = sql_read_token(remaining, syntax);
        if (token.type == SQL_TOKEN_END)
            *remaining = (qb_span){0};
        if (token.type == SQL_TOKEN_END || (depth == 0 && sql_token_is(token, ",")))
            break;
        if (item.token_count == 0)
            item.first_token = token;
        aliased =
            keyword && sql_token_is_identifier(token)
                ? (list_item){make_range(start, keyword), make_range(token_start, remaining->data),
                              item.first_token, item.token_count - 1}
                : (list_item){0};
        keyword = depth == 0 && sql_token_is(token, "AS") ? token_start : nullptr;
        end = remaining->data;
        if (sql_token_is(token, "(") || sql_token_is(token, "["))
            depth++;
        else if (depth > 0 && (sql_token_is(token, ")") || sql_token_is(token, "]")))
            depth--;
    }
    item.expression = make_range(start, end);
    return aliased.alias.data ? aliased : item;
}

bool sql_has_position(const char *order_by, const sql_syntax *syntax)
{
    for (qb_span remaining = qb_span_from_text(order_by); remaining.data;) {
        qb_span term = read_item(&remaining, syntax).expression;
        const sql_token first = sql_read_token(&term, syntax);
        if (first.type == SQL_TOKEN_WORD && qb_span_to_int(first.text, &(int64_t){0}) &&
            sql_read_token(&term, syntax).type != SQL_TOKEN_SYMBOL)
            return true;
    }
    return false;
}

static qb_span unquote_name(qb_span name, qb_arena *arena)
{
    if (qb_span_starts_with(name, "[") && name.size > 1)
        return qb_arena_copy(arena, (qb_span){name.data + 1, name.size - 2});
    const char *text = qb_arena_copy(arena, name).data;
    return qb_span_from_text(
        text && !arena->failed ? sql_parse_name(&text, '\0', &(bool){false}, arena) : "");
}

static bool consume_token(qb_span *remaining, const sql_syntax *syntax, const char *text)
{
    qb_span after = *remaining;
    const bool matches = sql_token_is(sql_read_token(&after, syntax), text);
    if (matches)
        *remaining = after;
    return matches;
}

static bool consume_json_type(qb_span *remaining, const sql_syntax *syntax)
{
    qb_span after = *remaining;
    const bool matches = consume_token(&after, syntax, "AS") &&
                         consume_token(&after, syntax, "JSON") &&
                         consume_token(&after, syntax, ")");
    if (matches)
        *remaining = after;
    return matches;
}

/* Consumes CAST(X AS JSON), or returns false. */
static bool consume_json_cast(qb_span *remaining, const sql_syntax *syntax)
{
    qb_span after = *remaining;
    if (!consume_token(&after, syntax, "CAST") || !consume_token(&after, syntax, "("))
        return false;
    for (size_t depth = 1; depth > 1 || !consume_json_type(&after, syntax);) {
        const sql_token token = sql_read_token(&after, syntax);
        depth += sql_token_is(token, "(");
        depth -= sql_token_is(token, ")");
        if (depth == 0 || token.type == SQL_TOKEN_END)
            return false;
    }
    *remaining = after;
    return true;
}

static bool is_json_cast(qb_span expression, const sql_syntax *syntax)
{
    while (consume_token(&expression, syntax, "(")) {
    }
    if (!consume_json_cast(&expression, syntax))
        return false;
    while (consume_token(&expression, syntax, ")")) {
    }
    return sql_read_token(&expression, syntax).type == SQL_TOKEN_END;
}

/* Returns @p expression in parentheses. The dialect's function replaces each CAST to JSON, which
 * SQLite would treat as a cast to a number. */
static const char *format_expression(qb_span expression, const sql_dialect *dialect,
                                     qb_arena *arena)
{
    const sql_syntax *syntax = &dialect->syntax;
    qb_buffer text = {0};
    qb_buffer_add_char(&text, '(');
    while (expression.size > 0) {
        const char *start = expression.data;
        if (dialect->json_function &&
            consume_json_cast(&(qb_span){start, expression.size}, syntax)) {
            (void)sql_read_token(&expression, syntax);
            qb_buffer_printf(&text, " %s", dialect->json_function);
        } else if (dialect->json_function && consume_json_type(&expression, syntax)) {
            qb_buffer_add_char(&text, ')');
        } else {
            (void)sql_read_token(&expression, syntax);
            qb_buffer_add(&text, start, (size_t)(expression.data - start));
        }
    }
    qb_buffer_add_text(&text, "\n)");
    return qb_arena_take_text(arena, &text);
}

static qbr_status describe_expression(sql_session *session, sql_table *table, qb_span expression,
                                      sql_field *out, qbr_error *error)
{
    const sql_dialect *dialect = session->dialect;
    qb_arena *arena = &table->arena;
    const char *text = format_expression(expression, dialect, arena);
    if (arena->failed)
        return qb_fail_memory(error);
    /* A WHERE refuses the functions whose results would depend on the batches. */
    if (sql_execute_template(session, "SELECT 1 FROM {table} WHERE 1 = 0 AND {value} IS NULL",
                             SQL_VARS({"table", table->quoted}, {"value", text}), nullptr,
                             error) != QBR_OK) {
        qb_error_set_hint(error, "an expression is computed for each row, so any aggregate or "
                                 "window function belongs in a subquery or a view");
        return error->status;
    }
    sql_column *sql = qb_arena_alloc_array(arena, 1, sizeof *sql);
    if (!sql)
        return qb_fail_memory(error);
    out->sql = sql;
    const qbr_status status =
        sql_describe_expression(session, table, text, &out->column, sql, error);
    if (dialect->json_function && is_json_cast(expression, &dialect->syntax))
        out->column.kind = QB_JSON;
    return status;
}

static qbr_status add_field(sql_field_vector *fields, sql_field field, qbr_error *error)
{
    for (size_t i = 0; i < fields->count; i++)
        if (qb_span_equal(fields->items[i].column.name, field.column.name))
            return qb_fail(error, QBR_USAGE, "--select has two fields named \"%.*s\"",
                           QB_SPAN_ARGS(field.column.name));
    QB_VECTOR_ADD(fields, field);
    return fields->failed ? qb_fail_memory(error) : QBR_OK;
}

static qbr_status add_item(sql_session *session, sql_table *table, const list_item *item,
                           sql_field_vector *fields, qbr_error *error)
{
    const bool is_single_token = item->token_count == 1;
    if (is_single_token && !item->alias.data && sql_token_is(item->first_token, "*")) {
        for (size_t i = 0; i < table->column_count; i++)
            if (add_field(fields, (sql_field){table->columns[i], &table->sql[i]}, error) != QBR_OK)
                return error->status;
        return QBR_OK;
    }
    const size_t index = is_single_token && sql_token_is_identifier(item->first_token)
                             ? qb_column_find(table->columns, table->column_count,
                                              unquote_name(item->expression, &table->arena))
                             : table->column_count;
    sql_field field = {0};
    if (index < table->column_count) {
        field = (sql_field){table->columns[index], &table->sql[index]};
    } else if (!item->alias.data || item->token_count == 0) {
        return qb_fail(error, QBR_USAGE,
                       "in --select, \"%.*s\" is not a column, or an expression with AS and a name",
                       QB_SPAN_ARGS(item->expression));
    } else if (describe_expression(session, table, item->expression, &field, error) != QBR_OK) {
        qb_error_add_prefix(error, "in --select, field %.*s", QB_SPAN_ARGS(item->alias));
        return error->status == QBR_ITEM ? qb_error_set_status(error, QBR_FAILED) : error->status;
    }
    if (item->alias.data)
        field.column.name = unquote_name(item->alias, &table->arena);
    return table->arena.failed ? qb_fail_memory(error) : add_field(fields, field, error);
}

qbr_status sql_describe_fields(sql_session *session, sql_table *table, const char *list,
                               sql_field_vector *out, qbr_error *error)
{
    const sql_syntax *syntax = &session->dialect->syntax;
    if (sql_check_fragment("--select", list, syntax, error) != QBR_OK)
        return error->status;
    for (qb_span remaining = qb_span_from_text(list); remaining.data;) {
        const list_item item = read_item(&remaining, syntax);
        if (add_item(session, table, &item, out, error) != QBR_OK)
            return error->status;
    }
    return QBR_OK;
}

static bool on_warning(void *context, const qb_span *cells, size_t count)
{
    qbr_error *failure = context;
    if (count == 3 && failure->status == QBR_OK && !qb_span_equal_text(cells[0], "Note"))
        (void)qb_fail(failure, QBR_FAILED,
                      "the database may have altered a value of --select: %.*s",
                      QB_SPAN_ARGS(cells[2]));
    return true;
}

qbr_status sql_check_select_warnings(sql_session *session, qbr_error *error)
{
    qbr_error failure = {0};
    if (!session->dialect->list_warnings)
        return QBR_OK;
    if (sql_execute_template(session, session->dialect->list_warnings, nullptr,
                             &(sql_statement){.on_row = on_warning, .context = &failure},
                             error) != QBR_OK)
        return error->status;
    if (failure.status != QBR_OK)
        *error = failure;
    return failure.status;
}
