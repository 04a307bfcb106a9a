#include "sql/verify/stored_selection.h"

#include <strings.h>

#include "sql/capture/selection_options.h"
#include "sql/core/lexer.h"
#include "sql/status/query.h"

/* Sets @p out if the dialect's @p file selects a row. */
static qbr_status query_exists(sql_session *session, const char *file, const sql_var *vars,
                               bool *out, qbr_error *error)
{
    qb_arena arena = {0};
    sql_rows rows = {.arena = &arena};
    const qbr_status status = status_fetch_catalog(session, file, vars, &rows, error);
    *out = rows.count > 0;
    QB_VECTOR_FREE(&rows.cells);
    qb_arena_free(&arena);
    return status;
}

static const sync_capture *find_capture(const sync_entry *entry, const sql_table *table)
{
    for (size_t i = 0; i < entry->captures.count; i++) {
        const sync_capture *capture = &entry->captures.items[i];
        if (sync_is_current(capture) && strcmp(capture->source, table->quoted) == 0)
            return capture;
    }
    return nullptr;
}

qbr_status verify_find_selection(const sync_inventory *inventory, const char *queue,
                                 verify_pair *pair, verify_stored_selection *out, qbr_error *error)
{
    for (size_t i = 0; i < inventory->entries.count; i++) {
        const sync_entry *entry = &inventory->entries.items[i];
        const sync_capture *capture = find_capture(entry, &pair->source_table);
        sync_layout layout = {0};
        bool is_foreign = false;
        if (!capture || (queue && strcasecmp(queue, entry->queue) != 0))
            continue;
        if (sync_read_layout(&layout, capture->definition, &pair->arena, error) != QBR_OK ||
            query_exists(inventory->session, "verify/foreign_registry.sql",
                         SQL_VARS({"schema", entry->schema}, {"id", pair->source_table.id}),
                         &is_foreign, error) != QBR_OK)
            return error->status;
        out->has_ignored_option |= is_foreign && sync_get_used_options(&layout) != 0;
        if (is_foreign)
            continue;
        if (out->entries.count == 0)
            out->layout = layout;
        out->has_conflicting_columns |=
            !qb_span_equal(layout.sent_columns, out->layout.sent_columns);
        out->has_conflicting_conditions |= !qb_span_equal(layout.condition, out->layout.condition);
        QB_VECTOR_ADD(&out->entries, i);
    }
    return out->entries.failed ? qb_fail_memory(error) : QBR_OK;
}

static bool is_name(sql_token token)
{
    return token.type == SQL_TOKEN_QUOTED_NAME ||
           (token.type == SQL_TOKEN_WORD && (unsigned)(token.text.data[0] - '0') > 9);
}

static bool starts_query(sql_token token)
{
    return sql_token_is(token, "SELECT") || sql_token_is(token, "TABLE") ||
           sql_token_is(token, "VALUES") || sql_token_is(token, "$");
}

/* Appends a record for each name that could be code: a function call, or a name after a dot.
 * Returns false if @p condition has a subquery, or anything else after a dot than a name or
 * digits. */
static bool list_code_names(qb_span condition, qb_buffer *names)
{
    const sql_syntax *syntax = &sql_postgresql.syntax;
    sql_token previous = {0};
    for (sql_token token; (token = sql_read_token(&condition, syntax)).type != SQL_TOKEN_END;
         previous = token) {
        const bool is_qualified = sql_token_is(previous, ".");
        qb_span remaining = condition;
        const bool is_call = sql_token_is(sql_read_token(&remaining, syntax), "(");
        if (starts_query(token) ||
            (is_qualified && token.type != SQL_TOKEN_WORD && !is_name(token)))
            return false;
        if (!is_name(token) || (!is_qualified && !is_call))
            continue;
        if (is_qualified && is_call)
            return false;
        qb_buffer_add_text(names, names->size > 0 ? "," : "");
        qb_buffer_add_text(names, is_qualified ? "\"t" : "\"f");
        for (size_t i = 0; i < token.text.size; i++)
            qb_buffer_printf(names, "\\%c", token.text.data[i]);
        qb_buffer_add_char(names, '"');
    }
    return true;
}

qbr_status verify_check_stored_condition(const sync_inventory *inventory,
                                         const verify_stored_selection *selection, qbr_error *error)
{
    sql_session *session = inventory->session;
    const qb_span condition = selection->layout.condition;
    if (sql_check_fragment("the stored --where", condition.data, &session->dialect->syntax,
                           error) != QBR_OK)
        return qb_error_set_status(error, QBR_FAILED);
    if (session->dialect != &sql_postgresql)
        return QBR_OK;
    qb_buffer names = {0};
    const bool is_plain = list_code_names(condition, &names);
    bool is_untrusted = false;
    qbr_status status = query_exists(
        session, "verify/untrusted_condition.sql",
        SQL_VARS({"schema", inventory->entries.items[selection->entries.items[0]].schema},
                 {"is_plain", is_plain ? "true" : "false"}, {"names", qb_buffer_get_text(&names)}),
        &is_untrusted, error);
    if (names.failed)
        status = qb_fail_memory(error);
    qb_buffer_free(&names);
    if (status != QBR_OK || !is_untrusted)
        return status;
    (void)qb_fail(error, QBR_FAILED,
                  "the sync's --where was stored by another role, and could run code with the "
                  "rights of role %s: %s",
                  session->user, condition.data);
    qb_error_set_hint(error, "review that condition, and pass it with --where");
    return QBR_FAILED;
}
