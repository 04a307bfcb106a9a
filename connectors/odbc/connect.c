#include "odbc/odbc.h"

#include <stdlib.h>
#include <strings.h>

#include "odbc/connection.h"

enum {
    LOGIN_TIMEOUT_SECONDS = 10,
    MAX_DIAGNOSTIC_SIZE = 2000
};

/* Strips the "[vendor][driver]" prefixes that each layer adds, and masks the password. */
static const char *sanitize_message(const odbc_connection *connection, char *message)
{
    const char *password = connection->address.password;
    for (char *cursor = message; password && *password && (cursor = strstr(cursor, password));
         cursor += strlen(password))
        memset(cursor, '*', strlen(password));
    while (message[0] == '[' && strchr(message, ']'))
        message = strchr(message, ']') + 1;
    char *trailer = strstr(message, ";\nError while ");
    if (trailer)
        *trailer = '\0';
    return message +
           (qb_span_starts_with(qb_span_from_text(message), "ERROR: ") ? strlen("ERROR: ") : 0);
}

qbr_status odbc_fail(odbc_connection *connection, SQLHSTMT statement, qbr_error *error)
{
    char state[SQL_SQLSTATE_SIZE + 1] = "HY000";
    char message[MAX_DIAGNOSTIC_SIZE] = "the ODBC driver failed without a diagnostic record";
    SQLINTEGER native_code = 0;
    SQLSMALLINT length = 0;
    SQLUINTEGER connection_state = SQL_CD_FALSE;
    SQLGetDiagRec(statement ? SQL_HANDLE_STMT : SQL_HANDLE_DBC,
                  statement ? statement : connection->handle, 1, (SQLCHAR *)state, &native_code,
                  (SQLCHAR *)message, sizeof message, &length);
    qb_error_set(error, QBR_CAUSE_OTHER, "%s", sanitize_message(connection, message));
    if (!connection->is_connected) {
        memcpy(connection->base.state, state, sizeof state);
        return qb_error_set_status(error, QBR_FAILED);
    }
    /* Some drivers have no specific SQLSTATE for a lost connection. */
    if (sql_classify_error(&connection->base, state, native_code, error) == QBR_FAILED &&
        SQL_SUCCEEDED(SQLGetConnectAttr(connection->handle, SQL_ATTR_CONNECTION_DEAD,
                                        &connection_state, 0, nullptr)) &&
        connection_state == SQL_CD_TRUE)
        return sql_fail_connection_lost(&connection->base, error);
    const sql_dialect *native_dialect = connection->address.traits->native_errors;
    const sql_error_rule *rule =
        native_dialect ? sql_find_rule(native_dialect->errors, state, native_code) : nullptr;
    return rule && rule->status == QBR_TRANSIENT ? qb_error_set_status(error, QBR_TRANSIENT)
                                                 : error->status;
}

qbr_status odbc_check_warnings(odbc_connection *connection, SQLHSTMT statement, qbr_error *error)
{
    char state[SQL_SQLSTATE_SIZE + 1];
    char message[MAX_DIAGNOSTIC_SIZE];
    SQLINTEGER native_code = 0;
    for (SQLSMALLINT record = 1;
         record < INT16_MAX &&
         SQL_SUCCEEDED(SQLGetDiagRec(SQL_HANDLE_STMT, statement, record, (SQLCHAR *)state,
                                     &native_code, (SQLCHAR *)message, sizeof message,
                                     &(SQLSMALLINT){0}));
         record++) {
        qbr_error warning;
        qb_error_set(&warning, QBR_CAUSE_OTHER, "%s", sanitize_message(connection, message));
        if (sql_check_warning(&connection->base, state, native_code, &warning) != QBR_OK) {
            *error = warning;
            return error->status;
        }
    }
    return QBR_OK;
}

static qbr_status set_attribute(odbc_connection *connection, SQLINTEGER name, uintptr_t value,
                                qbr_error *error)
{
    return odbc_check_result(
        connection, nullptr,
        SQLSetConnectAttr(connection->handle, name, odbc_cast_number(value), 0), error);
}

static qbr_status run_transaction_boundary(sql_connection *self, sql_tx_operation boundary,
                                           qbr_error *error)
{
    odbc_connection *connection = (odbc_connection *)self;
    if (boundary == SQL_TX_BEGIN)
        return set_attribute(connection, SQL_ATTR_AUTOCOMMIT, SQL_AUTOCOMMIT_OFF, error);
    const SQLRETURN result = SQLEndTran(SQL_HANDLE_DBC, connection->handle,
                                        boundary == SQL_TX_COMMIT ? SQL_COMMIT : SQL_ROLLBACK);
    /* Enabling autocommit would commit an open transaction, so enable autocommit only if
     * SQLEndTran() succeeded. */
    if (odbc_check_result(connection, nullptr, result, error) != QBR_OK)
        return error->status;
    qbr_error ignored;
    odbc_clear_prepared(connection); /* Some drivers drop prepared statements here. */
    self->is_broken =
        set_attribute(connection, SQL_ATTR_AUTOCOMMIT, SQL_AUTOCOMMIT_ON, &ignored) != QBR_OK;
    return QBR_OK;
}

static void close_connection(sql_connection *self)
{
    odbc_connection *connection = (odbc_connection *)self;
    odbc_clear_prepared(connection);
    if (self->is_borrowed)
        connection->handle = nullptr;
    else if (connection->is_connected && !SQL_SUCCEEDED(SQLDisconnect(connection->handle))) {
        SQLEndTran(SQL_HANDLE_DBC, connection->handle, SQL_ROLLBACK);
        SQLDisconnect(connection->handle);
    }
    if (connection->handle)
        SQLFreeHandle(SQL_HANDLE_DBC, connection->handle);
    if (connection->environment)
        SQLFreeHandle(SQL_HANDLE_ENV, connection->environment);
    QB_VECTOR_FREE(&connection->prepared_statements);
    qb_buffer_free(&connection->block);
    qb_buffer_free(&connection->text);
    qb_arena_free(&connection->scratch);
    qb_arena_free(&connection->arena);
    free(connection);
}

static qbr_status classify_connect_error(const odbc_connection *connection, qbr_error *error)
{
    const char *package = connection->address.traits->package;
    if (strstr(error->message, "Can't open lib") ||
        qb_span_starts_with(qb_span_from_text(connection->base.state), "IM00")) {
        (void)qb_fail(error, QBR_FAILED, "the ODBC driver \"%.100s\" is not installed",
                      connection->address.driver);
        if (package)
            qb_error_set_hint(error, "install the package %s", package);
        else
            qb_error_set_hint(error,
                              "\"qbridge doctor\" lists the usual drivers and their packages");
        return QBR_FAILED;
    }
    qb_error_add_prefix(error, "cannot connect");
    const bool is_auth_failure =
        qb_span_starts_with(qb_span_from_text(connection->base.state), "28") ||
        sql_is_login_error(error->message);
    error->cause = is_auth_failure ? QBR_CAUSE_REFUSED : QBR_CAUSE_DISCONNECTED;
    qb_error_set_hint(error,
                      "check that the server is running, and check the address, such as "
                      "mariadb://USER@HOST:PORT/DATABASE; set MariaDB's password in $MYSQL_PWD");
    return qb_error_set_status(error, QBR_TRANSIENT);
}

static qbr_status connect_driver(odbc_connection *connection, qbr_error *error)
{
    if (!SQL_SUCCEEDED(SQLAllocHandle(SQL_HANDLE_ENV, SQL_NULL_HANDLE, &connection->environment)) ||
        !SQL_SUCCEEDED(SQLSetEnvAttr(connection->environment, SQL_ATTR_ODBC_VERSION,
                                     odbc_cast_number(SQL_OV_ODBC3), 0)) ||
        !SQL_SUCCEEDED(
            SQLAllocHandle(SQL_HANDLE_DBC, connection->environment, &connection->handle)))
        return qb_fail(
            error, QBR_FAILED,
            "the ODBC driver manager cannot allocate an environment or connection handle");
    SQLSetConnectAttr(connection->handle, SQL_ATTR_LOGIN_TIMEOUT,
                      odbc_cast_number(LOGIN_TIMEOUT_SECONDS), 0);
    const SQLRETURN result = SQLDriverConnect(connection->handle, nullptr,
                                              odbc_cast_text(connection->address.connection_string),
                                              SQL_NTS, nullptr, 0, nullptr, SQL_DRIVER_NOPROMPT);
    if (odbc_check_result(connection, nullptr, result, error) != QBR_OK)
        return classify_connect_error(connection, error);
    connection->is_connected = true;
    return QBR_OK;
}

static qbr_status choose_dialect(odbc_connection *connection, qbr_error *error)
{
    const char *requested_name = connection->address.dialect;
    char product[100] = "";
    SQLGetInfo(connection->handle, SQL_DBMS_NAME, product, sizeof product, nullptr);
    for (const sql_dialect *const *dialect = SQL_DIALECTS; *dialect; dialect++) {
        const bool is_last = !dialect[1];
        if (requested_name
                ? strcasecmp(requested_name, is_last ? (*dialect)->name : (*dialect)->product) == 0
                : is_last || strcasecmp(product, (*dialect)->product) == 0) {
            connection->base.dialect = *dialect;
            return QBR_OK;
        }
    }
    return qb_fail(error, QBR_USAGE, "unknown Dialect \"%.40s\" in the ODBC address",
                   requested_name);
}

/* Applies to an unknown database the session settings that a specific dialect would apply. */
static qbr_status make_serializable(odbc_connection *connection, qbr_error *error)
{
    SQLUSMALLINT transaction_support = SQL_TC_NONE;
    char quote[8] = "";
    SQLGetInfo(connection->handle, SQL_TXN_CAPABLE, &transaction_support,
               sizeof transaction_support, nullptr);
    SQLGetInfo(connection->handle, SQL_IDENTIFIER_QUOTE_CHAR, quote, sizeof quote, nullptr);
    connection->base.quote = (char)(quote[0] == ' ' ? '\0' : quote[0]);
    if (transaction_support == SQL_TC_NONE)
        return qb_fail(error, QBR_FAILED,
                       "the ODBC driver \"%.100s\" does not support transactions",
                       connection->address.driver);
    if (connection->base.is_borrowed)
        return QBR_OK;
    sql_statement strict_mode = {.text = connection->address.traits->enable_strict_mode};
    if (strict_mode.text &&
        odbc_run_statements(&connection->base, &strict_mode, 1, error) != QBR_OK)
        return error->status;
    SQLUINTEGER level = 0;
    SQLGetInfo(connection->handle, SQL_DEFAULT_TXN_ISOLATION, &level, sizeof level, nullptr);
    if (set_attribute(connection, SQL_ATTR_TXN_ISOLATION, SQL_TXN_SERIALIZABLE, error) == QBR_OK ||
        level == SQL_TXN_SERIALIZABLE)
        return QBR_OK;
    qb_error_add_prefix(error, "the database does not support serializable transactions");
    return qb_error_set_status(error, QBR_FAILED);
}

static qbr_status check_idle(sql_connection *self, qbr_error *error)
{
    odbc_connection *connection = (odbc_connection *)self;
    SQLULEN autocommit = 0;
    if (odbc_check_result(
            connection, nullptr,
            SQLGetConnectAttr(connection->handle, SQL_ATTR_AUTOCOMMIT, &autocommit, 0, nullptr),
            error) != QBR_OK)
        return error->status;
    /* Enabling autocommit here would commit the application's open transaction. */
    return autocommit == SQL_AUTOCOMMIT_OFF
               ? qb_fail(error, QBR_USAGE, "the connection must have autocommit on")
               : QBR_OK;
}

static qbr_status create_connection(sql_connection **out, void *handle, const char *address,
                                    bool with_timeout, qbr_error *error)
{
    static const sql_driver driver = {.run = odbc_run_statements,
                                      .load = odbc_load_rows,
                                      .control_transaction = run_transaction_boundary,
                                      .describe_table = odbc_describe_table,
                                      .check_idle = check_idle,
                                      .close = close_connection};
    odbc_connection *connection = calloc(1, sizeof *connection);
    if (!connection)
        return qb_fail_memory(error);
    connection->base = (sql_connection){
        .driver = &driver, .dialect = &sql_generic, .is_borrowed = handle != nullptr};
    connection->handle = handle;
    connection->is_connected = handle != nullptr;
    qbr_status status =
        odbc_read_address(&connection->address, address, with_timeout, &connection->arena, error);
    if (status == QBR_OK)
        status = handle ? check_idle(&connection->base, error) : connect_driver(connection, error);
    if (status == QBR_OK)
        status = choose_dialect(connection, error);
    if (status == QBR_OK && !connection->base.dialect->quote)
        status = make_serializable(connection, error);
    if (status != QBR_OK) {
        close_connection(&connection->base);
        return status;
    }
    if (connection->base.dialect->quote)
        connection->base.quote = connection->base.dialect->quote[0];
    connection->base.address = connection->address.persistent_address;
    connection->base.has_errors_in_warnings = connection->address.traits->has_errors_in_warnings;
    connection->base.is_sqlite = connection->address.traits->has_dynamic_types;
    connection->base.omits_unchanged_rows = connection->address.traits->omits_unchanged_rows;
    connection->base.min_load_rows =
        connection->address.traits->has_fast_arrays && connection->base.dialect == &sql_mariadb ? 2
                                                                                                : 0;
    *out = &connection->base;
    return QBR_OK;
}

qbr_status odbc_connect(sql_connection **out, const char *address, bool with_timeout,
                        qbr_error *error)
{
    return create_connection(out, nullptr, address, with_timeout, error);
}

qbr_status odbc_borrow_connection(sql_connection **out, void *handle, const char *address,
                                  qbr_error *error)
{
    return create_connection(out, handle, address, false, error);
}
