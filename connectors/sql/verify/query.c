#include "sql/verify/query.h"

#include "base/wait.h"

enum {
    RETRY_TIMEOUT_MS = 30000,
    RETRY_DELAY_MS = 50
};

sql_builder *verify_begin_query(const verify_side *side)
{
    sql_session *session = side->database->session;
    sql_builder_reset(&session->builder, session->connection);
    sql_add_text(&session->builder, "SELECT ");
    return &session->builder;
}

static void add_size(sql_builder *builder, const sql_column *column)
{
    sql_add_template(builder, builder->connection->dialect->size_of,
                     SQL_VARS({"value", column->size_expression}));
}

void verify_add_cells(sql_builder *builder, const verify_side *side, size_t size_cap)
{
    for (size_t i = 0; i < side->cells.count; i++) {
        const sql_column *column = &side->table->sql[side->cells.items[i]];
        sql_add_text(builder, i > 0 ? ", " : "");
        if (size_cap == 0 || !column->is_long) {
            sql_add_text(builder, column->read);
            continue;
        }
        sql_add_text(builder, "CASE WHEN ");
        add_size(builder, column);
        qb_buffer_printf(&builder->text, " <= %zu THEN %s END", size_cap, column->read);
    }
    if (size_cap == 0)
        return;
    sql_add_text(builder, ", CASE");
    for (size_t i = 0; i < side->cells.count; i++) {
        const sql_column *column = &side->table->sql[side->cells.items[i]];
        if (!column->is_long)
            continue;
        sql_add_text(builder, " WHEN ");
        add_size(builder, column);
        qb_buffer_printf(&builder->text, " > %zu THEN ", size_cap);
        add_size(builder, column);
    }
    sql_add_text(builder, " END");
}

void verify_add_source(sql_builder *builder, const verify_side *side)
{
    qb_buffer_printf(&builder->text, " FROM %s WHERE ", sql_get_scanned_name(side->table));
    if (side->condition.text)
        sql_add_user_fragment(builder, "(", side->condition.text, ")");
    else
        sql_add_text(builder, "1 = 1");
}

/* MariaDB's driver expects no rows from SET STATEMENT, so the session's variables are set. */
static qbr_status run_with_variables(const verify_side *side, sql_statement *statement,
                                     qbr_error *error)
{
    sql_session *session = side->database->session;
    const char *settings = side->condition.settings;
    if (settings)
        sql_defer_statement(session, "SET SESSION {settings}", SQL_VARS({"settings", settings}));
    const qbr_status status = sql_run_builder(session, &session->builder, statement, error);
    if (settings)
        sql_defer_statement(session, "SET SESSION {settings}",
                            SQL_VARS({"settings", side->database->settings}));
    return status;
}

qbr_status verify_run_query(const verify_side *side, sql_statement *statement, qbr_error *error)
{
    sql_session *session = side->database->session;
    const char *settings = sql_get_dialect_file(session->dialect, "verify/settings.sql");
    if (!settings)
        return run_with_variables(side, statement, error);
    qbr_status status = sql_begin_transaction(session, nullptr, false, error);
    if (status == QBR_OK) {
        const sql_var *vars =
            SQL_VARS({"table", side->table->quoted},
                     {"search_path", side->condition.is_stored ? "" : side->database->settings});
        sql_defer_statement(
            session, sql_get_dialect_file(session->dialect, "sync/snapshot_settings.sql"), vars);
        sql_defer_statement(session, settings, vars);
        sql_escapes_configure(&side->escapes, session);
        status = sql_run_builder(session, &session->builder, statement, error);
    }
    /* The rollback is a statement too, and would reset the SQLSTATE of a failure. */
    char state[sizeof session->connection->state];
    memcpy(state, session->connection->state, sizeof state);
    sql_rollback_transaction(session);
    memcpy(session->connection->state, state, sizeof state);
    return status;
}

bool verify_prepare_retry(verify_side *side, const qbr_error *failure, int64_t *deadline)
{
    const sql_connection *connection = side->database->session->connection;
    if (sql_escapes_handle_error(&side->escapes, side->table, connection, failure))
        return true;
    if (failure->status != QBR_TRANSIENT || connection->is_broken)
        return false;
    if (*deadline == 0)
        *deadline = qb_monotonic_ms() + RETRY_TIMEOUT_MS;
    qb_sleep(RETRY_DELAY_MS, nullptr);
    return qb_monotonic_ms() < *deadline;
}

bool verify_is_unusable_key(const verify_side *side, const qb_span *cells, size_t count)
{
    /* On PostgreSQL, a key's parameter restores the characters that the token marks. */
    const char *token = side->escapes.count == 0 ? side->escapes.token : "";
    for (size_t i = 0; i < count; i++)
        if (!cells[i].data ||
            (*token && memmem(cells[i].data, cells[i].size, token, strlen(token))))
            return true;
    return false;
}

qbr_status verify_count_rows(const verify_side *side, int64_t *out, qbr_error *error)
{
    sql_builder *builder = verify_begin_query(side);
    sql_add_text(builder, "COUNT(*)");
    verify_add_source(builder, side);
    return verify_run_query(side, &(sql_statement){.on_row = sql_on_integer_row, .context = out},
                            error);
}
