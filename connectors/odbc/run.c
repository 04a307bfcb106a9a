/* Statements and their parameters. */
#include "odbc/connection.h"

#include <stdlib.h>

#include "format/number.h"
#include "format/value.h"
#include "sql/core/lexer.h"

enum {
    MAX_PREPARED = 32,
    MIN_PARAMS_TO_CACHE = 16,    /* Applies if caching requires a second statement. */
    MAX_SHORT_PARAM_SIZE = 4000, /* Some databases need a larger parameter declared as long. */
    MAX_ARRAY_BYTES = 1 << 20
};

typedef struct cached_statement {
    char *text;
    bool for_arrays;
    SQLHSTMT handle;
} cached_statement;

/* Storage for a bound parameter, which must stay valid until its statement has run. */
typedef struct param_binding {
    SQLLEN length;
    union {
        int64_t integer;
        double real;
    } number;
} param_binding;

qbr_status odbc_new_statement(odbc_connection *connection, SQLHSTMT *out, qbr_error *error)
{
    return odbc_check_result(connection, nullptr,
                             SQLAllocHandle(SQL_HANDLE_STMT, connection->handle, out), error);
}

void odbc_clear_prepared(odbc_connection *connection)
{
    for (size_t i = 0; i < connection->prepared_statements.count; i++) {
        SQLFreeHandle(SQL_HANDLE_STMT, connection->prepared_statements.items[i].handle);
        free(connection->prepared_statements.items[i].text);
    }
    connection->prepared_statements.count = 0;
}

/* Returns the cached prepared statement for @p text, prepared on first use. The connection owns
 * the statement. */
static qbr_status get_prepared_statement(odbc_connection *connection, const char *text,
                                         bool for_arrays, SQLHSTMT *out, qbr_error *error)
{
    for (size_t i = 0; i < connection->prepared_statements.count; i++) {
        const cached_statement *cached = &connection->prepared_statements.items[i];
        if (cached->for_arrays == for_arrays && strcmp(cached->text, text) == 0) {
            *out = cached->handle;
            return QBR_OK;
        }
    }
    if (connection->prepared_statements.count == MAX_PREPARED)
        odbc_clear_prepared(connection);
    cached_statement entry = {.for_arrays = for_arrays};
    if (odbc_new_statement(connection, &entry.handle, error) != QBR_OK)
        return error->status;
    qbr_status status = odbc_check_result(
        connection, entry.handle, SQLPrepare(entry.handle, odbc_cast_text(text), SQL_NTS), error);
    if (status == QBR_OK &&
        (!QB_VECTOR_RESERVE(&connection->prepared_statements, 1) || !(entry.text = strdup(text))))
        status = qb_fail_memory(error);
    if (status != QBR_OK) {
        SQLFreeHandle(SQL_HANDLE_STMT, entry.handle);
        return status;
    }
    QB_VECTOR_ADD(&connection->prepared_statements, entry);
    *out = entry.handle; /* NOLINT(clang-analyzer-unix.Malloc): the text is in the buffer */
    return QBR_OK;
}

/* Closes the cursor of a cached statement. A failure other than QBR_ITEM may be due to a stale
 * plan, and so clears the cache. */
static void release_statement(odbc_connection *connection, SQLHSTMT handle, qbr_status status)
{
    SQLFreeStmt(handle, SQL_CLOSE);
    if (status != QBR_OK && status != QBR_ITEM)
        odbc_clear_prepared(connection);
}

/* The SQL type to declare for a parameter of @p size bytes. */
static SQLSMALLINT choose_sql_type(const odbc_connection *connection, bool binary, size_t size)
{
    /* psqlODBC treats a long binary as a large object, and MariaDB's driver ignores the
     * difference. */
    const bool wide = connection->address.traits->needs_wide_params;
    const bool is_long =
        size > MAX_SHORT_PARAM_SIZE && (wide || !connection->address.traits->library);
    if (binary)
        return is_long ? SQL_LONGVARBINARY : SQL_VARBINARY;
    if (wide)
        return is_long ? SQL_WLONGVARCHAR : SQL_WVARCHAR;
    return is_long ? SQL_LONGVARCHAR : SQL_VARCHAR;
}

static SQLRETURN bind_number(SQLHSTMT handle, SQLUSMALLINT index, qb_span cell, param_binding *slot)
{
    const bool real = cell.data[0] == 'r';
    if (real)
        slot->number.real = qb_double_parse(qb_span_skip(cell, 1));
    else if (!qb_span_to_int(cell, &slot->number.integer))
        return SQL_ERROR;
    slot->length = sizeof slot->number;
    return SQLBindParameter(handle, index, SQL_PARAM_INPUT, real ? SQL_C_DOUBLE : SQL_C_SBIGINT,
                            real ? SQL_DOUBLE : SQL_BIGINT, 0, 0, &slot->number, 0, &slot->length);
}

static SQLRETURN bind_param(odbc_connection *connection, SQLHSTMT handle, SQLUSMALLINT index,
                            sql_param param, param_binding *slot)
{
    qb_span value = param.value;
    bool binary = param.type == SQL_AS_BINARY;
    if (param.type == SQL_AS_TAGGED && value.size > 0) {
        const char tag = value.data[0];
        if (!strchr("tbhx", tag))
            return bind_number(handle, index, value, slot);
        binary = tag == 'b' || tag == 'x';
        value = qb_span_skip(value, 1);
        if (tag == 'h' || tag == 'x') {
            qb_dynamic_decode_hex(&connection->block, param.value);
            value = qb_arena_copy(&connection->scratch, qb_buffer_get_span(&connection->block));
        }
    }
    slot->length = value.data ? (SQLLEN)value.size : SQL_NULL_DATA;
    /* Some drivers scan empty text for a NUL, regardless of its declared length. */
    return SQLBindParameter(handle, index, SQL_PARAM_INPUT, binary ? SQL_C_BINARY : SQL_C_CHAR,
                            choose_sql_type(connection, binary, value.size), qb_max(1, value.size),
                            0, odbc_cast_text(value.size > 0 ? value.data : ""), (SQLLEN)value.size,
                            &slot->length);
}

static qbr_status bind_params(odbc_connection *connection, SQLHSTMT handle,
                              const sql_statement *statement, qbr_error *error)
{
    param_binding *slots =
        qb_arena_alloc_array(&connection->scratch, statement->param_count, sizeof *slots);
    qbr_status status = QBR_OK;
    for (size_t i = 0; slots && i < statement->param_count && status == QBR_OK; i++)
        status = odbc_check_result(
            connection, handle,
            bind_param(connection, handle, (SQLUSMALLINT)(i + 1), statement->params[i], &slots[i]),
            error);
    return connection->scratch.failed || connection->block.failed ? qb_fail_memory(error) : status;
}

/* Reads every result, since an error can follow an earlier result, and a trigger's row count
 * precedes the statement's. */
static qbr_status read_results(odbc_connection *connection, SQLHSTMT handle, SQLRETURN result,
                               sql_statement *statement, qbr_error *error)
{
    statement->affected_rows = 0;
    for (; result != SQL_NO_DATA; result = SQLMoreResults(handle)) {
        SQLLEN count = 0;
        if (odbc_check_result(connection, handle, result, error) != QBR_OK ||
            (result == SQL_SUCCESS_WITH_INFO &&
             odbc_check_warnings(connection, handle, error) != QBR_OK))
            return error->status;
        if (SQL_SUCCEEDED(SQLRowCount(handle, &count)) && count >= 0)
            statement->affected_rows = count;
        if (odbc_fetch_result(connection, handle, statement, error) != QBR_OK)
            return error->status;
    }
    return QBR_OK;
}

/* Whether to prepare and cache @p statement. A result's description is not refreshed, so only
 * statements without a result are cached. */
static bool is_cacheable(const sql_statement *statement)
{
    return statement->is_reused && statement->param_count > 0 && !statement->on_row;
}

/* Replaces the driver's obscure @p error if the user's SQL has added a parameter marker to @p text.
 * ODBC has no escape for one. */
static void explain_excess_marker(const sql_dialect *dialect, const char *text, size_t param_count,
                                  qbr_error *error)
{
    qb_span remaining = qb_span_from_text(text);
    size_t marker_count = 0;
    for (sql_token token;
         (token = sql_read_token(&remaining, &dialect->syntax)).type != SQL_TOKEN_END;)
        marker_count += sql_token_is(token, "?");
    if (marker_count > param_count)
        qb_error_set(error, QBR_CAUSE_OTHER,
                     "the SQL has a \"?\" outside quotes, which ODBC reads as a parameter marker%s",
                     dialect == &sql_postgresql
                         ? "; use a postgresql:// address, or jsonb_exists(), jsonb_exists_any(), "
                           "jsonb_exists_all() and jsonb_path_exists() for ?, ?|, ?& and @?"
                         : "");
}

static qbr_status execute_statement(odbc_connection *connection, const char *text,
                                    sql_statement *statement, qbr_error *error)
{
    const bool is_cached = is_cacheable(statement);
    SQLHSTMT handle = nullptr;
    qbr_status status = is_cached ? get_prepared_statement(connection, text, false, &handle, error)
                                  : odbc_new_statement(connection, &handle, error);
    if (status != QBR_OK)
        return status;
    if ((status = bind_params(connection, handle, statement, error)) == QBR_OK)
        status = read_results(
            connection, handle,
            (SQLRETURN)(is_cached ? SQLExecute(handle)
                                  : SQLExecDirect(handle, odbc_cast_text(text), SQL_NTS)),
            statement, error);
    if (status == QBR_FAILED && connection->base.dialect)
        explain_excess_marker(connection->base.dialect, text, statement->param_count, error);
    if (is_cached)
        release_statement(connection, handle, status);
    else
        SQLFreeHandle(SQL_HANDLE_STMT, handle);
    qb_arena_clear(&connection->scratch);
    qb_buffer_clear(&connection->block);
    return status;
}

/* SQLite's driver recompiles every statement but a query on each execution, which for a long VALUES
 * list takes longer than inserting the rows. The driver treats a statement that starts with WITH as
 * a query, and reports no row count for that statement. */
static qbr_status insert_as_query(odbc_connection *connection, sql_statement *statement,
                                  qbr_error *error)
{
    sql_statement count_query = {.on_row = sql_on_integer_row,
                                 .context = &statement->affected_rows};
    qb_buffer_clear(&connection->text);
    qb_buffer_add_text(&connection->text, "WITH qbridge AS (SELECT 1) ");
    qb_buffer_add_text(&connection->text, statement->text);
    if (connection->text.failed)
        return qb_fail_memory(error);
    const qbr_status status =
        execute_statement(connection, qb_buffer_get_text(&connection->text), statement, error);
    return status == QBR_OK ? execute_statement(connection, "SELECT changes()", &count_query, error)
                            : status;
}

static qbr_status run_statement(odbc_connection *connection, sql_statement *statement,
                                qbr_error *error)
{
    /* SQLite's driver also returns rows only from a query. */
    const bool has_returning =
        statement->on_row && qb_span_starts_with(qb_span_from_text(statement->text), "INSERT");
    if (connection->address.traits->recompiles_statements &&
        (has_returning ||
         (is_cacheable(statement) && statement->param_count >= MIN_PARAMS_TO_CACHE)))
        return insert_as_query(connection, statement, error);
    return execute_statement(connection, statement->text, statement, error);
}

qbr_status odbc_run_statements(sql_connection *self, sql_statement *statements, size_t count,
                               qbr_error *error)
{
    for (size_t i = 0; i < count; i++) {
        const qbr_status status = run_statement((odbc_connection *)self, &statements[i], error);
        if ((statements[i].failed = status != QBR_OK))
            return status;
    }
    return QBR_OK;
}

/* Counts the rows from @p first_row that fit in MAX_ARRAY_BYTES, and sets @p widths to each
 * column's element size. */
static size_t count_fitting_rows(const sql_bulk_load *load, size_t first_row, size_t *widths)
{
    const size_t column_count = load->first_insert->param_count;
    size_t row_count = 0;
    for (size_t i = 0; i < column_count; i++)
        widths[i] = 1;
    for (; first_row + row_count < load->row_count; row_count++) {
        const qb_span *cells = load->rows[first_row + row_count];
        size_t row_size = 0;
        for (size_t i = 0; i < column_count; i++)
            row_size += qb_max(widths[i], cells[i].size);
        if (row_count > 0 && row_size * (row_count + 1) > MAX_ARRAY_BYTES)
            break;
        for (size_t i = 0; i < column_count; i++)
            widths[i] = qb_max(widths[i], cells[i].size);
    }
    return row_count;
}

static qbr_status load_chunk(odbc_connection *connection, SQLHSTMT handle, sql_bulk_load *load,
                             size_t *first_row, qbr_error *error)
{
    const size_t column_count = load->first_insert->param_count;
    size_t *widths = qb_arena_alloc_array(&connection->scratch, column_count, sizeof *widths);
    if (!widths)
        return qb_fail_memory(error);
    const size_t row_count = count_fitting_rows(load, *first_row, widths);
    SQLRETURN result =
        SQLSetStmtAttr(handle, SQL_ATTR_PARAMSET_SIZE, odbc_cast_number(row_count), 0);
    for (size_t i = 0; i < column_count && result == SQL_SUCCESS; i++) {
        const bool binary = load->first_insert->params[i].type == SQL_AS_BINARY;
        char *values = qb_arena_alloc(&connection->scratch, row_count * widths[i]);
        SQLLEN *lengths = qb_arena_alloc_array(&connection->scratch, row_count, sizeof *lengths);
        if (!values || !lengths)
            return qb_fail_memory(error);
        for (size_t row = 0; row < row_count; row++) {
            const qb_span cell = load->rows[*first_row + row][i];
            lengths[row] = cell.data ? (SQLLEN)cell.size : SQL_NULL_DATA;
            values[row * widths[i]] = '\0';
            if (cell.data)
                memcpy(values + row * widths[i], cell.data, cell.size);
        }
        result = SQLBindParameter(handle, (SQLUSMALLINT)(i + 1), SQL_PARAM_INPUT,
                                  binary ? SQL_C_BINARY : SQL_C_CHAR,
                                  choose_sql_type(connection, binary, widths[i]), widths[i], 0,
                                  values, (SQLLEN)widths[i], lengths);
    }
    sql_statement statement = {0};
    const qbr_status status = read_results(
        connection, handle, (SQLRETURN)(result == SQL_SUCCESS ? SQLExecute(handle) : SQL_ERROR),
        &statement, error);
    load->affected_rows += statement.affected_rows;
    *first_row += row_count;
    return status;
}

qbr_status odbc_load_rows(sql_connection *self, sql_bulk_load *load, qbr_error *error)
{
    odbc_connection *connection = (odbc_connection *)self;
    SQLHSTMT handle = nullptr;
    qbr_status status =
        get_prepared_statement(connection, load->first_insert->text, true, &handle, error);
    for (size_t first_row = 0; first_row < load->row_count && status == QBR_OK;
         qb_arena_clear(&connection->scratch))
        status = load_chunk(connection, handle, load, &first_row, error);
    if (handle)
        release_statement(connection, handle, status);
    return status;
}
