#include "sql/status/stored_condition.h"

#include "sql/core/lexer.h"
#include "sql/core/system_table.h"
#include "sql/status/query.h"

/* Parsing a constant of an array, range or composite type runs the checks of the domains in it.
 * Such a constant has a bracket, which a backslash could encode. */
static bool may_be_container(qb_span text)
{
    for (const char *byte = "{[(\\'"; *byte; byte++)
        if (qb_span_contains(text, *byte))
            return true;
    return false;
}

/* Returns @p condition with NULL in place of each string for which may_be_container() is true.
 * Another role may have written @p condition, so the result is assembled from its tokens, without
 * comments, dollar quotes or prefixes of strings. */
static const char *remove_containers(qb_span condition, qb_arena *arena)
{
    qb_buffer out = {0};
    for (;;) {
        const bool has_separator = sql_skip_separators(&condition, &sql_postgresql.syntax);
        const sql_token token = sql_read_token(&condition, &sql_postgresql.syntax);
        if (token.type == SQL_TOKEN_END)
            return qb_arena_take_text(arena, &out);
        if (has_separator)
            qb_buffer_add_char(&out, ' ');
        if (token.type == SQL_TOKEN_QUOTED_NAME)
            qb_buffer_printf(&out, "\"%.*s\"", QB_SPAN_ARGS(token.text));
        else if (sql_token_is(token, "$") ||
                 (token.type == SQL_TOKEN_STRING && may_be_container(token.text)))
            qb_buffer_add_text(&out, " NULL ");
        else if (token.type == SQL_TOKEN_STRING)
            qb_buffer_printf(&out, " '%.*s' ", QB_SPAN_ARGS(token.text));
        else
            qb_buffer_add_span(&out, token.text);
    }
}

qbr_status status_check_condition(sql_session *session, sync_stored_table *table,
                                  qbr_error *problem, qbr_error *error)
{
    const sync_layout *layout = &table->layout;
    qb_arena *arena = &table->arena;
    if (!layout->condition.data || session->dialect != &sql_postgresql)
        return QBR_OK;
    const char *condition = remove_containers(layout->condition, arena);
    const char *name = sync_qualify_name(sync_quote_name(session, layout->schema.data, arena),
                                         sync_quote_name(session, table->name, arena), arena);
    const sql_var *vars = SQL_VARS({"table", sql_escape_literal(name, arena)},
                                   {"condition", sql_escape_literal(condition, arena)});
    if (arena->failed)
        return qb_fail_memory(error);
    sql_rows rows = {.arena = arena};
    qbr_status status = sql_check_fragment("--where", condition, &sql_postgresql.syntax, error);
    if (status == QBR_OK)
        status = status_fetch_catalog(session, "status/parse_condition.sql", vars, &rows, error);
    QB_VECTOR_FREE(&rows.cells);
    if (status != QBR_FAILED)
        return status;
    (void)qb_fail(problem, QBR_FAILED, "the stored --where can no longer be used: %s",
                  error->message);
    qb_error_set_hint(problem, "run the sync with a new --where, or clear it with --where true");
    return QBR_OK;
}
