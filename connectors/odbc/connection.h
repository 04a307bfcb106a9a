/* Internal interface of the ODBC driver. ODBC drivers report success in several cases of data loss,
 * so every length and count is checked here or by the caller. */
#ifndef QB_ODBC_CONNECTION_H
#define QB_ODBC_CONNECTION_H

#include <sql.h>
#include <sqlext.h>

#include "base/vector.h"
#include "odbc/address.h"
#include "sql/core/driver.h"

typedef struct odbc_connection {
    sql_connection base;
    odbc_address address;
    qb_arena arena;
    SQLHENV environment;
    SQLHDBC handle;
    bool is_connected;
    QB_VECTOR(struct cached_statement) prepared_statements; /* Statements cached for reuse. */
    qb_buffer text;
    qb_arena scratch; /* The bindings of the current statement. */
    qb_buffer block;  /* The current statement's rows or parameter arrays. */
} odbc_connection;

/** Casts away const, since ODBC declares its input strings as mutable. */
static inline SQLCHAR *odbc_cast_text(const char *text)
{
    return (union {
               const char *const_pointer;
               SQLCHAR *mutable_pointer;
           }){text}
        .mutable_pointer;
}

/** Casts @p number to a pointer, which is how ODBC takes integer attributes. */
static inline SQLPOINTER odbc_cast_number(uintptr_t number)
{
    return (SQLPOINTER)number; /* NOLINT(performance-no-int-to-ptr) */
}

/** Reports the first diagnostic of @p statement, or of the connection if @p statement is
 * nullptr. */
qbr_status odbc_fail(odbc_connection *connection, SQLHSTMT statement, qbr_error *error);

/** After SQL_SUCCESS_WITH_INFO: fails unless each diagnostic of @p statement is harmless. */
qbr_status odbc_check_warnings(odbc_connection *connection, SQLHSTMT statement, qbr_error *error);

static inline qbr_status odbc_check_result(odbc_connection *connection, SQLHSTMT statement,
                                           SQLRETURN result, qbr_error *error)
{
    return SQL_SUCCEEDED(result) ? QBR_OK : odbc_fail(connection, statement, error);
}

qbr_status odbc_new_statement(odbc_connection *connection, SQLHSTMT *out, qbr_error *error);

void odbc_clear_prepared(odbc_connection *connection);

/** Passes each row of the current result to `statement->on_row`, and sets the statement's column
 * set hash. */
qbr_status odbc_fetch_result(odbc_connection *connection, SQLHSTMT handle, sql_statement *statement,
                             qbr_error *error);

qbr_status odbc_run_statements(sql_connection *self, sql_statement *statements, size_t count,
                               qbr_error *error);
qbr_status odbc_load_rows(sql_connection *self, sql_bulk_load *load, qbr_error *error);
qbr_status odbc_describe_table(sql_connection *self, const sql_name *table, bool lists_columns,
                               sql_statement *result, qbr_error *error);

#endif
