/* Internal interface of the libpq driver. The connection is non-blocking, so that an unresponsive
 * server is detected. */
#ifndef QB_POSTGRES_CONNECTION_H
#define QB_POSTGRES_CONNECTION_H

#include "base/arena.h"
#include "base/buffer.h"
#include "base/vector.h"
#include "postgres/libpq.h"
#include "sql/core/driver.h"

typedef struct pg_connection {
    sql_connection base;
    PGconn *handle;
    bool is_replication; /* See replication.h. */
    qb_arena arena;
    const char *original_address; /* May contain a password. */
    QB_VECTOR(struct pg_prepared) prepared_statements;
    unsigned name_count; /* The number of statement names generated. */
    /* A size_t for each statement in flight: 0, or 1 + the index of the entry that the statement
     * prepares. */
    qb_index_vector prepare_indexes;
    QB_VECTOR(const char *) values; /* The parameters. */
    qb_buffer bytes;
    qb_span_vector cells;
} pg_connection;

qbr_status pg_open_connection(pg_connection **out, const char *address, bool is_replication,
                              qbr_error *error);

/** Asks the server to cancel the running statement. */
void pg_cancel_statement(pg_connection *connection);

/** Sends all buffered output. */
qbr_status pg_flush_output(pg_connection *connection, qbr_error *error);

/** Waits for the next result. Sets @p out to nullptr after a statement's last result. */
qbr_status pg_wait_result(pg_connection *connection, PGresult **out, qbr_error *error);

/** Sets @p error from the error in @p result. */
qbr_status pg_fail(pg_connection *connection, const PGresult *result, qbr_error *error);

/** Reports libpq's last error, and marks the connection as broken. */
qbr_status pg_fail_disconnected(pg_connection *connection, qbr_error *error);

/** Whether the backend of an unresponsive connection is still executing a statement. */
bool pg_is_backend_active(const pg_connection *connection);

qbr_status pg_run_statements(sql_connection *self, sql_statement *statements, size_t count,
                             qbr_error *error);
qbr_status pg_copy_rows(sql_connection *self, sql_bulk_load *load, qbr_error *error);

/** Sets the message of @p error to @p prefix and the first line of libpq's @p text. */
void pg_set_message(qbr_error *error, const char *prefix, const char *text);

#endif
