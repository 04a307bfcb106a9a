/* The libpq driver. */
#ifndef QB_POSTGRES_POSTGRES_H
#define QB_POSTGRES_POSTGRES_H

#include "sql/core/driver.h"

/** Connects to a postgresql:// address, which may use everything that libpq accepts. */
qbr_status pg_connect(sql_connection **out, const char *address, qbr_error *error);

struct pg_conn;

/** Wraps an application's connection. Sets @p address to an address of the same database, which is
 * valid for the lifetime of @p out. */
qbr_status pg_borrow_connection(sql_connection **out, struct pg_conn *handle, const char **address,
                                qbr_error *error);

#endif
