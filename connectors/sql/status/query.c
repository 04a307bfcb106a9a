#include "sql/status/query.h"

#include "core/sync_figures.h"
#include "sql/capture/log.h"

enum {
    SQLITE_SCHEMA_CODE = 17 /* Another connection ran DDL while the statement was prepared. */
};

static qbr_status check_table_code(sql_session *session, const char *table, qbr_error *error)
{
    const sql_var *vars = SQL_VARS({"table", table}, {"log", table}, {"registry", table});
    sql_defer_statement(session, sql_get_dialect_file(session->dialect, "status/lock.sql"), vars);
    if (sync_run_check(&(sync_log){.session = session}, "sync/log_code.sql", vars, error) != QBR_OK)
        return error->status;
    sql_defer_statement(session, sql_get_dialect_file(session->dialect, "status/index_only.sql"),
                        nullptr);
    return QBR_OK;
}

qbr_status status_fetch_rows(sql_session *session, const char *query, const sql_var *vars,
                             const char *table, sql_rows *rows, qbr_error *error)
{
    const char *settings = sql_get_dialect_file(session->dialect, "status/settings.sql");
    rows->count = rows->cells.count = 0;
    if (!query)
        return QBR_OK;
    qbr_status status = settings ? sql_begin_transaction(session, nullptr, false, error) : QBR_OK;
    if (status == QBR_OK && settings)
        sql_defer_statement(session, settings, nullptr);
    if (status == QBR_OK && settings && table)
        status = check_table_code(session, table, error);
    if (status == QBR_OK)
        status = sql_fetch_rows(session, query, vars, rows, error);
    if (status != QBR_OK && session->dialect == &sql_sqlite &&
        session->connection->native_code == SQLITE_SCHEMA_CODE)
        status = QBR_TRANSIENT;
    sql_rollback_transaction(session);
    if (status == QBR_OK)
        return QBR_OK;
    rows->count = 0;
    if (table)
        qb_error_add_prefix(error, "cannot read %s", table);
    return qb_error_set_status(error, status == QBR_ITEM ? QBR_FAILED : status);
}

qbr_status status_fetch_catalog(sql_session *session, const char *file, const sql_var *vars,
                                sql_rows *rows, qbr_error *error)
{
    return status_fetch_rows(session, sql_get_dialect_file(session->dialect, file), vars, nullptr,
                             rows, error);
}

int64_t status_get_number(const sql_rows *rows, size_t row, size_t column)
{
    int64_t number = 0;
    if (!qb_span_to_int(qb_span_from_text(sql_get_cell(rows, row, column)), &number))
        return SYNC_UNKNOWN;
    return number < 0 ? 0 : number;
}
