#include "sql/core/session.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/wait.h"
#include "core/schemas.h"

const char *sql_get_dialect_file(const sql_dialect *dialect, const char *name)
{
    char path[100];
    snprintf(path, sizeof path, "%s/%s", dialect->name, name);
    return qb_schema_get(path);
}

void sql_defer_statement(sql_session *session, const char *template, const sql_var *vars)
{
    if (session->deferred_count == SQL_MAX_DEFERRED)
        abort(); /* No caller defers so many; dropping a statement could commit half a batch. */
    session->deferred_outputs[session->deferred_count] = nullptr;
    sql_builder *builder = &session->deferred[session->deferred_count++];
    sql_builder_reset(builder, session->connection);
    sql_add_template(builder, template, vars);
}

void sql_set_deferred_output(sql_session *session, int64_t *number)
{
    session->deferred_outputs[session->deferred_count - 1] = number;
}

bool sql_defer_change(sql_session *session, sql_builder *builder, sql_effect effect)
{
    if (!session->connection->driver->supports_streaming || !session->table)
        return false;
    sql_defer_statement(session, "", nullptr);
    sql_builder *slot = &session->deferred[session->deferred_count - 1];
    const sql_builder empty = *slot;
    *slot = *builder;
    *builder = empty;
    session->change.end = session->deferred_count;
    session->change.effect = effect;
    return true;
}

void sql_defer_version_check(sql_session *session)
{
    if (!session->table)
        return;
    const sql_var *vars = SQL_VARS({"table", session->table});
    const char *column_query = sql_get_dialect_file(session->dialect, "catalog/column_version.sql");
    if (column_query)
        sql_defer_statement(session, column_query, vars);
    sql_defer_statement(session, sql_get_dialect_file(session->dialect, "catalog/version.sql"),
                        vars);
    session->check_end = session->deferred_count;
    session->check_count = column_query ? 2 : 1;
    session->observed_version = 0;
}

bool sql_hash_row(void *hash, const qb_span *cells, size_t count)
{
    *(uint64_t *)hash = sql_hash_cells(cells, count, *(uint64_t *)hash);
    return true;
}

qbr_status sql_get_version_check_result(const sql_session *session, qbr_error *error)
{
    if (!session->table || (session->observed_version == session->table_version &&
                            !session->change.has_count_mismatch))
        return QBR_OK;
    return qb_fail_as(error, QBR_TRANSIENT, QBR_CAUSE_OUTDATED,
                      "the table's definition has changed");
}

qbr_status sql_check_table_version(sql_session *session, qbr_error *error)
{
    sql_defer_version_check(session);
    const qbr_status status = sql_run_statements(session, nullptr, 0, error);
    return status == QBR_OK ? sql_get_version_check_result(session, error) : status;
}

void sql_defer_setup(sql_session *session)
{
    for (size_t i = 0; i < SQL_MAX_STEPS && session->dialect->setup[i]; i++)
        sql_defer_statement(session, session->dialect->setup[i],
                            SQL_VARS({"local", session->connection->is_pooled ? "true" : "false"}));
}

static qbr_status run_with_deferred(sql_session *session, sql_statement *statements, size_t count,
                                    qbr_error *error)
{
    sql_connection *connection = session->connection;
    const size_t deferred_count = session->deferred_count;
    const size_t check_end = session->check_end;
    const size_t change_end = session->change.end;
    session->deferred_count = session->check_end = session->change.end = 0;
    session->change.failed = session->change.has_count_mismatch = false;
    if (connection->is_broken)
        return qb_fail_as(error, QBR_TRANSIENT, QBR_CAUSE_DISCONNECTED,
                          "the connection to the database was lost");
    if (session->in_tx && !session->is_tx_sent && session->transaction_timeout_ms > 0)
        session->tx_start_ms = qb_monotonic_ms();
    session->is_tx_sent = session->in_tx;
    connection->has_warning = false;
    session->at_savepoint = false;
    connection->native_code = 0;
    connection->state[0] = '\0';
    if (deferred_count == 0)
        return count ? connection->driver->run(connection, statements, count, error) : QBR_OK;

    session->statements.count = 0;
    sql_statement *all_statements = QB_VECTOR_EXTEND(&session->statements, deferred_count + count);
    if (!all_statements)
        return qb_fail_memory(error);
    for (size_t i = 0; i < deferred_count; i++) {
        all_statements[i].is_reused = true;
        all_statements[i].context = session->deferred_outputs[i];
        all_statements[i].on_row = session->deferred_outputs[i] ? sql_on_integer_row : nullptr;
        if (sql_builder_finish(&session->deferred[i], &all_statements[i], error) != QBR_OK)
            return error->status;
    }
    for (size_t i = 0; i < count; i++)
        all_statements[deferred_count + i] = statements[i];
    for (size_t i = 1; check_end > 0 && i <= session->check_count; i++) {
        all_statements[check_end - i].on_row = sql_hash_row;
        all_statements[check_end - i].context = &session->observed_version;
    }
    const qbr_status status =
        connection->driver->run(connection, all_statements, deferred_count + count, error);
    if (check_end > 0)
        session->observed_version ^= all_statements[check_end - 1].column_set_hash;
    if (change_end > 0) {
        session->change.failed = all_statements[change_end - 1].failed;
        /* A prepare may have run after the change, so sql_get_version_check_result() reports
         * this. */
        qbr_error ignored;
        session->change.has_count_mismatch =
            sql_check_effect(session->change.effect, all_statements[change_end - 1].affected_rows,
                             &ignored) != QBR_OK;
    }
    for (size_t i = 0; i < count; i++)
        statements[i] = all_statements[deferred_count + i];
    return status;
}

/* The server's own error for a timeout does not always arrive before the connection is closed. */
static qbr_status classify_timeout(const sql_session *session, qbr_status status, qbr_error *error)
{
    if (status == QBR_TRANSIENT && session->connection->is_broken && session->is_tx_sent &&
        session->transaction_timeout_ms > 0 &&
        qb_monotonic_ms() - session->tx_start_ms >= session->transaction_timeout_ms)
        error->cause = QBR_CAUSE_TOO_LARGE;
    return status;
}

qbr_status sql_run_statements(sql_session *session, sql_statement *statements, size_t count,
                              qbr_error *error)
{
    qbr_status status = run_with_deferred(session, statements, count, error);
    for (size_t i = 0; i < count && status == QBR_OK; i++) {
        status = sql_check_effect(statements[i].effect, statements[i].affected_rows, error);
        statements[i].failed = status != QBR_OK;
        if (statements[i].effect.operation != SQL_NO_CHANGE) {
            session->change_count++;
            session->changed_row_count += statements[i].affected_rows;
        }
    }
    return classify_timeout(session, status, error);
}

qbr_status sql_run_load(sql_session *session, sql_bulk_load *load, qbr_error *error)
{
    sql_connection *connection = session->connection;
    qbr_status status = sql_run_statements(session, nullptr, 0, error);
    if (status == QBR_OK)
        status =
            classify_timeout(session, connection->driver->load(connection, load, error), error);
    if (status != QBR_OK)
        return status;
    session->change_count++;
    session->changed_row_count += load->affected_rows;
    return sql_check_effect(sql_expect_exactly(SQL_INSERT_ROWS, load->row_count),
                            load->affected_rows, error);
}

qbr_status sql_run_builder(sql_session *session, sql_builder *builder, sql_statement *statement,
                           qbr_error *error)
{
    const qbr_status status = sql_builder_finish(builder, statement, error);
    return status == QBR_OK ? sql_run_statements(session, statement, 1, error) : status;
}

qbr_status sql_execute_template(sql_session *session, const char *template, const sql_var *vars,
                                sql_statement *statement, qbr_error *error)
{
    sql_statement default_statement = {0};
    if (!statement)
        statement = &default_statement;
    sql_builder_reset(&session->builder, session->connection);
    sql_add_template(&session->builder, template, vars);
    return sql_run_builder(session, &session->builder, statement, error);
}

int64_t sql_get_data_version(sql_session *session)
{
    const char *query = session->dialect->get_data_version;
    int64_t version = -1;
    qbr_error ignored;
    if (query)
        (void)sql_execute_template(
            session, query, nullptr,
            &(sql_statement){.on_row = sql_on_integer_row, .context = &version}, &ignored);
    return version;
}

bool sql_collect_row(void *context, const qb_span *cells, size_t count)
{
    sql_rows *rows = context;
    for (size_t i = 0; i < count; i++) {
        const qb_span copy = qb_arena_copy(rows->arena, cells[i]);
        QB_VECTOR_ADD(&rows->cells, copy);
    }
    rows->width = count;
    rows->count += !rows->cells.failed; /* Only whole rows can be read. */
    return true;
}

qbr_status sql_fetch_rows(sql_session *session, const char *template, const sql_var *vars,
                          sql_rows *rows, qbr_error *error)
{
    sql_statement statement = {
        .on_row = sql_collect_row, .context = rows, .is_reused = rows->is_reused};
    rows->count = rows->cells.count = 0;
    const qbr_status status = sql_execute_template(session, template, vars, &statement, error);
    return rows->cells.failed || rows->arena->failed ? qb_fail_memory(error) : status;
}

const char *sql_get_cell(const sql_rows *rows, size_t row, size_t column)
{
    return row < rows->count && column < rows->width
               ? rows->cells.items[row * rows->width + column].data
               : nullptr;
}

bool sql_has_trait(const char *traits, const char *name)
{
    for (qb_span remaining = qb_span_from_text(traits); remaining.data;)
        if (qb_span_equal_text(qb_span_split(&remaining, ','), name))
            return true;
    return false;
}

/* The columns of catalog/server.sql. */
enum {
    SERVER_IDENTITY,
    SERVER_HISTORY,
    SERVER_SLOTS,
    SERVER_ERROR_TEXT,
    SERVER_USER,
    SERVER_WARNING,
    SERVER_MAX_BYTES,
    SERVER_TRAITS,
    SERVER_TRANSACTION_TIMEOUT
};

static qbr_status read_server_properties(sql_session *session, qbr_error *error)
{
    sql_rows rows = {.arena = &session->arena};
    if (session->dialect->uses_driver_catalog) {
        session->identity = session->dialect->name;
        session->history = "";
        session->warning = "qbridge cannot check the durability of this kind of database";
        return QBR_OK;
    }
    const bool is_borrowed = session->connection->is_borrowed;
    if (!session->connection->is_pooled && !is_borrowed)
        sql_defer_setup(session);
    /* The probe shows whether the driver passes non-ASCII text unchanged. */
    qbr_status status = sql_fetch_rows(
        session, sql_get_dialect_file(session->dialect, "catalog/server.sql"),
        SQL_VARS({"writes", session->is_read_only ? "false" : "true"},
                 {"probe", session->connection->driver->supports_streaming || is_borrowed
                               ? nullptr
                               : "\u00e9"}),
        &rows, error);
    session->identity = sql_get_cell(&rows, 0, SERVER_IDENTITY);
    session->history = sql_get_cell(&rows, 0, SERVER_HISTORY);
    session->user = sql_get_cell(&rows, 0, SERVER_USER);
    session->warning = sql_get_cell(&rows, 0, SERVER_WARNING);
    if (session->dialect->prepare[0])
        qb_span_to_int(qb_span_from_text(sql_get_cell(&rows, 0, SERVER_SLOTS)),
                       &session->prepare_slots);
    qb_span_to_int(qb_span_from_text(sql_get_cell(&rows, 0, SERVER_MAX_BYTES)),
                   &session->max_statement_bytes);
    qb_span_to_int(qb_span_from_text(sql_get_cell(&rows, 0, SERVER_TRANSACTION_TIMEOUT)),
                   &session->transaction_timeout_ms);
    const char *traits = sql_get_cell(&rows, 0, SERVER_TRAITS);
    session->has_synchronous_standby = sql_has_trait(traits, "replicated");
    /* During a failover the address leads to a standby until that is promoted. */
    if (status == QBR_OK && !session->is_read_only && sql_has_trait(traits, "standby"))
        status = qb_fail_as(error, QBR_TRANSIENT, QBR_CAUSE_DISCONNECTED, "%s",
                            sql_get_cell(&rows, 0, SERVER_ERROR_TEXT));
    else if (status == QBR_OK && sql_get_cell(&rows, 0, SERVER_ERROR_TEXT))
        status = qb_fail(error, QBR_FAILED, "%s", sql_get_cell(&rows, 0, SERVER_ERROR_TEXT));
    else if (status == QBR_OK && !(session->identity && session->history))
        status = qb_fail(error, QBR_FAILED, "the database does not report an identity");
    QB_VECTOR_FREE(&rows.cells);
    return status == QBR_ITEM ? qb_error_set_status(error, QBR_FAILED) : status;
}

static qbr_status start_session(sql_session **out, sql_connection *connection, bool is_read_only,
                                qbr_error *error)
{
    sql_session *session = calloc(1, sizeof *session);
    if (!session) {
        connection->driver->close(connection);
        return qb_fail_memory(error);
    }
    session->connection = connection;
    session->dialect = connection->dialect;
    session->is_read_only = is_read_only;
    const qbr_status status = read_server_properties(session, error);
    if (status == QBR_OK)
        *out = session;
    else
        sql_session_close(session);
    return status;
}

qbr_status sql_session_start(sql_session **out, sql_connection *connection, qbr_error *error)
{
    return start_session(out, connection, false, error);
}

qbr_status sql_session_open_read_only(sql_session **out, sql_connect_fn *connect,
                                      const char *address, qbr_error *error)
{
    sql_connection *connection = nullptr;
    const qbr_status status = connect(&connection, address, error);
    return status == QBR_OK ? start_session(out, connection, true, error) : status;
}

qbr_status sql_session_open(sql_session **out, sql_connect_fn *connect, const char *address,
                            qbr_error *error)
{
    sql_connection *connection = nullptr;
    const qbr_status status = connect(&connection, address, error);
    return status == QBR_OK ? sql_session_start(out, connection, error) : status;
}

void sql_session_close(sql_session *session)
{
    if (!session)
        return;
    session->connection->driver->close(session->connection);
    for (size_t i = 0; i < SQL_MAX_DEFERRED; i++)
        sql_builder_free(&session->deferred[i]);
    sql_builder_free(&session->builder);
    QB_VECTOR_FREE(&session->statements);
    qb_arena_free(&session->arena);
    free(session);
}
