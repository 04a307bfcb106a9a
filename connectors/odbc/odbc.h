/* The unixODBC driver. */
#ifndef QB_ODBC_ODBC_H
#define QB_ODBC_ODBC_H

#include "sql/core/driver.h"

/** Whether @p address starts with odbc:, sqlite:, mariadb:// or mysql://. */
bool odbc_supports_address(const char *address);

/** If @p with_timeout, a read timeout is treated as a lost connection, if the driver supports
 * one. */
qbr_status odbc_connect(sql_connection **out, const char *address, bool with_timeout,
                        qbr_error *error);

/** Wraps an application's SQLHDBC, which is connected to the database at @p address. */
qbr_status odbc_borrow_connection(sql_connection **out, void *handle, const char *address,
                                  qbr_error *error);

/** Calls @p visit for each known driver. `installed` is its registered name, or nullptr if the
 * driver is not installed. */
void odbc_list_drivers(void (*visit)(void *context, const char *database, const char *package,
                                     const char *installed),
                       void *context);

#endif
