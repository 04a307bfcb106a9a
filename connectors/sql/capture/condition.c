/* Checks the condition of --where. The triggers and the snapshot evaluate it at different times and
 * in different sessions, so it must depend only on the row. The database decides that, by the rules
 * for a partial index or a stored column, on an empty temporary copy of the table. */
#include "sql/capture/log.h"

#include "sql/capture/sqlite_condition.h"
#include "sql/core/lexer.h"

#define ROW_ONLY_HINT                                                                              \
    "use only the row's columns, constants and deterministic functions, with no subquery"

/* Skips the table's name and a dot, if they begin @p remaining. */
static void skip_qualifier(qb_span *remaining, const sql_table *table, const sql_syntax *syntax)
{
    qb_span cursor = *remaining;
    if (sql_token_is_name(sql_read_token(&cursor, syntax), qb_span_from_text(table->name)) &&
        sql_token_is(sql_read_token(&cursor, syntax), "."))
        *remaining = cursor;
}

/* Returns @p text with single spaces in place of comments and white space, and with unqualified
 * column names. */
static const char *normalize_text(sql_table *table, const char *text, const sql_syntax *syntax)
{
    qb_buffer out = {0};
    for (qb_span remaining = qb_span_from_text(text);;) {
        const bool has_separator = sql_skip_separators(&remaining, syntax);
        skip_qualifier(&remaining, table, syntax);
        const char *start = remaining.data;
        if (sql_read_token(&remaining, syntax).type == SQL_TOKEN_END)
            return qb_arena_take_text(&table->arena, &out);
        if (has_separator && out.size > 0)
            qb_buffer_add_char(&out, ' ');
        qb_buffer_add(&out, start, (size_t)(remaining.data - start));
    }
}

/* Prefixes E to each string that has a backslash, which pg_get_expr() has doubled. The result is
 * independent of standard_conforming_strings. */
static const char *mark_escape_strings(const char *text, qb_arena *arena)
{
    qb_buffer out = {0};
    const char *copied_end = text;
    for (qb_span remaining = qb_span_from_text(text); remaining.size > 0;) {
        const sql_token token = sql_read_token(&remaining, &sql_postgresql.syntax);
        if (token.type != SQL_TOKEN_STRING || !qb_span_contains(token.text, '\\'))
            continue;
        const char *quote = token.text.data - 1;
        qb_buffer_add(&out, copied_end, (size_t)(quote - copied_end));
        qb_buffer_add_char(&out, 'E');
        copied_end = quote;
    }
    qb_buffer_add_text(&out, copied_end);
    return qb_arena_take_text(arena, &out);
}

/* Unlike sync_run_script(), also runs in a dry run. */
static qbr_status run_check_script(sync_log *log, const char *file, const sql_var *vars,
                                   qbr_error *error)
{
    qb_buffer *script = log->script;
    log->script = nullptr;
    const qbr_status status = sync_run_script(log, file, vars, error);
    log->script = script;
    return status;
}

static qbr_status check_depends_on_row(sync_log *log, const char *file, const sql_var *vars,
                                       qbr_error *error)
{
    const qbr_status status = run_check_script(log, file, vars, error);
    if (status == QBR_FAILED)
        qb_error_set_hint(error, ROW_ONLY_HINT);
    return status;
}

/* The condition is first parsed as a constraint, because creating an index already calls the
 * functions that have constant arguments. */
static qbr_status check_on_postgresql(sync_log *log, sync_table *table, qbr_error *error)
{
    qb_arena *arena = &table->table.arena;
    const char *canonical = nullptr;
    if (run_check_script(log, "sync/condition_copy.sql", table->vars, error) != QBR_OK ||
        sync_run_check(log, "sync/condition_code.sql", table->vars, error) != QBR_OK ||
        check_depends_on_row(log, "sync/condition_parse.sql", table->vars, error) != QBR_OK ||
        sync_run_check(log, "sync/condition_code.sql", table->vars, error) != QBR_OK ||
        sync_read_cell_from_file(log, "sync/condition_text.sql", table->vars, &canonical, arena,
                                 error) != QBR_OK ||
        sync_read_cell_from_file(log, "sync/condition_functions.sql", table->vars,
                                 &table->condition_functions, arena, error) != QBR_OK)
        return error->status;
    table->condition = mark_escape_strings(canonical ? canonical : "", arena);
    sync_set_variable(table, "condition", table->condition);
    return check_depends_on_row(log, "sync/condition_check.sql", table->vars, error);
}

static qbr_status resolve_on_postgresql(sync_log *log, sync_table *table, qbr_error *error)
{
    qbr_status status = sql_begin_transaction(log->session, nullptr, false, error);
    if (status == QBR_OK)
        status = check_on_postgresql(log, table, error);
    sql_rollback_transaction(log->session);
    return status;
}

/* Consumes a token, and returns its text with any quotes. The lexer splits an operator into
 * characters. On PostgreSQL they are joined again, since "@ -" and "@-" are both valid there. */
static qb_span read_token_text(qb_span *remaining, const sql_dialect *dialect)
{
    static const char operator_characters[] = "+-*/<>=~!@#%^&|`?";
    sql_skip_separators(remaining, &dialect->syntax);
    const char *start = remaining->data;
    const size_t size = remaining->size;
    const sql_token token = sql_read_token(remaining, &dialect->syntax);
    if (dialect == &sql_postgresql && token.type == SQL_TOKEN_SYMBOL &&
        strchr(operator_characters, *start))
        while (remaining->size > 0 && strchr(operator_characters, *remaining->data) &&
               !qb_span_starts_with(*remaining, "--") && !qb_span_starts_with(*remaining, "/*"))
            *remaining = qb_span_skip(*remaining, 1);
    return (qb_span){start, size - remaining->size};
}

bool sync_have_same_tokens(const sql_dialect *dialect, qb_span first, qb_span second)
{
    if (!first.data || !second.data)
        return first.data == second.data;
    while (first.size > 0 || second.size > 0)
        if (!qb_span_equal(read_token_text(&first, dialect), read_token_text(&second, dialect)))
            return false;
    return true;
}

bool sync_has_same_condition(const sync_layout *stored, const sync_table *table)
{
    return qb_span_equal_text(stored->condition, table->condition) ||
           (table->given_condition &&
            qb_span_equal_text(stored->given_condition, table->given_condition));
}

bool sync_condition_has_name(const sql_dialect *dialect, qb_span condition, qb_span name)
{
    while (condition.size > 0) {
        const sql_token token = sql_read_token(&condition, &dialect->syntax);
        if (sql_token_is_name(token, name) ||
            (token.type == SQL_TOKEN_QUOTED_NAME && qb_span_equal_fold(token.text, name)))
            return true;
    }
    return false;
}

bool sync_is_in_condition(const sync_log *log, const sync_table *table, size_t index)
{
    return index == table->table.key[0] ||
           sync_condition_has_name(log->session->dialect, qb_span_from_text(table->condition),
                                   table->table.columns[index].name);
}

const char *sync_list_condition_columns(const sync_log *log, sync_table *table, const char *prefix)
{
    qb_buffer list = {0};
    for (size_t i = 0; i < table->table.column_count; i++)
        if (sync_is_in_condition(log, table, i))
            qb_buffer_printf(&list, "%s%s%s", list.size > 0 ? ", " : "", prefix,
                             table->table.sql[i].quoted);
    return qb_arena_take_text(&table->table.arena, &list);
}

/* For MariaDB and SQLite, where the copy is not made in a transaction. */
static qbr_status check_and_drop_copy(sync_log *log, sync_table *table, qbr_error *error)
{
    qbr_error drop_error;
    sync_set_variable(table, "condition_columns", sync_list_condition_columns(log, table, ""));
    const qbr_status status =
        check_depends_on_row(log, "sync/condition_check.sql", table->vars, error);
    if (run_check_script(log, "sync/condition_drop.sql", table->vars, &drop_error) != QBR_OK)
        log->session->connection->is_broken = true;
    if (status != QBR_OK)
        return status;
    return sync_read_cell_from_file(log, "sync/condition_settings.sql", table->vars,
                                    &table->condition_settings, &table->table.arena, error);
}

qbr_status sync_resolve_condition(sync_log *log, sync_table *table, const char *text,
                                  qbr_error *error)
{
    const sql_dialect *dialect = log->session->dialect;
    qb_arena *arena = &table->table.arena;
    if (sql_check_fragment("--where", text, &dialect->syntax, error) != QBR_OK)
        return error->status;
    /* On PostgreSQL, the table's name can also be the schema of a function or a type. */
    table->condition =
        dialect == &sql_postgresql ? text : normalize_text(&table->table, text, &dialect->syntax);
    if (dialect == &sql_sqlite &&
        sync_rewrite_sqlite_condition(&table->condition, &table->table, error) != QBR_OK)
        return error->status;
    if (arena->failed)
        return qb_fail_memory(error);
    sync_set_variable(table, "condition", table->condition);
    return dialect == &sql_postgresql ? resolve_on_postgresql(log, table, error)
                                      : check_and_drop_copy(log, table, error);
}
