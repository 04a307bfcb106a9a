#include "postgres/replication.h"

#include <poll.h>
#include <stdlib.h>

#include "base/wait.h"
#include "postgres/connection.h"

enum {
    END_TIMEOUT_MS = 500
};

struct pg_replication {
    pg_connection *connection;
    char *frame;
    bool has_command; /* A command has been sent, and has neither ended nor started the stream. */
};

bool pg_supports_replication(const sql_session *session)
{
    return session->connection->driver->run == pg_run_statements;
}

qbr_status pg_replication_open(pg_replication **out, const sql_session *session, qbr_error *error)
{
    pg_replication *replication = calloc(1, sizeof *replication);
    if (!replication)
        return qb_fail_memory(error);
    const qbr_status status =
        pg_open_connection(&replication->connection,
                           ((pg_connection *)session->connection)->original_address, true, error);
    if (status == QBR_OK)
        *out = replication;
    else
        free(replication);
    return status;
}

void pg_replication_close(pg_replication *replication)
{
    if (!replication)
        return;
    sql_connection *base = &replication->connection->base;
    if (replication->has_command && !base->is_broken)
        pg_cancel_statement(replication->connection);
    libpq.PQfreemem(replication->frame);
    base->driver->close(base);
    free(replication);
}

int pg_replication_get_version(const pg_replication *replication)
{
    return libpq.PQserverVersion(replication->connection->handle);
}

const char *pg_replication_get_state(const pg_replication *replication)
{
    return replication->connection->base.state;
}

qbr_status pg_replication_send(pg_replication *replication, const char *command, qbr_error *error)
{
    pg_connection *connection = replication->connection;
    connection->base.state[0] = '\0';
    if (!libpq.PQsendQuery(connection->handle, command))
        return pg_fail_disconnected(connection, error);
    replication->has_command = true;
    return pg_flush_output(connection, error);
}

bool pg_replication_wait(const pg_replication *replication, int timeout_ms)
{
    struct pollfd socket = {.fd = libpq.PQsocket(replication->connection->handle),
                            .events = POLLIN};
    return socket.fd < 0 || poll(&socket, 1, timeout_ms) > 0;
}

qbr_status pg_replication_poll(pg_replication *replication, int timeout_ms, bool *is_ready,
                               qbr_error *error)
{
    pg_connection *connection = replication->connection;
    if (libpq.PQisBusy(connection->handle) && pg_replication_wait(replication, timeout_ms) &&
        !libpq.PQconsumeInput(connection->handle))
        return pg_fail_disconnected(connection, error);
    *is_ready = !libpq.PQisBusy(connection->handle);
    return QBR_OK;
}

static void collect_rows(pg_connection *connection, const PGresult *result, sql_rows *rows)
{
    qb_span_vector *cells = &connection->cells;
    for (int row = 0; row < libpq.PQntuples(result); row++) {
        cells->count = 0;
        for (int i = 0; i < libpq.PQnfields(result); i++)
            QB_VECTOR_ADD(cells, qb_span_from_text(libpq.PQgetvalue(result, row, i)));
        sql_collect_row(rows, cells->items, cells->count);
    }
}

qbr_status pg_replication_finish(pg_replication *replication, sql_rows *rows, qbr_error *error)
{
    pg_connection *connection = replication->connection;
    qbr_status status = QBR_OK;
    for (bool is_finished = false; !is_finished && !connection->base.is_broken;) {
        PGresult *result = nullptr;
        if (pg_wait_result(connection, &result, error) != QBR_OK)
            return error->status;
        const ExecStatusType kind = libpq.PQresultStatus(result);
        is_finished = !result || kind == PGRES_COPY_BOTH || kind == PGRES_COPY_IN;
        if (!is_finished && kind != PGRES_TUPLES_OK && kind != PGRES_COMMAND_OK)
            status = pg_fail(connection, result, error);
        else if (kind == PGRES_TUPLES_OK && rows)
            collect_rows(connection, result, rows);
        libpq.PQclear(result);
    }
    replication->has_command = false;
    return status == QBR_ITEM ? qb_error_set_status(error, QBR_FAILED) : status;
}

qbr_status pg_replication_read(pg_replication *replication, qb_span *out, qbr_error *error)
{
    pg_connection *connection = replication->connection;
    libpq.PQfreemem(replication->frame);
    replication->frame = nullptr;
    int size = libpq.PQgetCopyData(connection->handle, &replication->frame, 1);
    if (size == 0) {
        if (!libpq.PQconsumeInput(connection->handle))
            return pg_fail_disconnected(connection, error);
        size = libpq.PQgetCopyData(connection->handle, &replication->frame, 1);
    }
    *out = (qb_span){replication->frame, size > 0 ? (size_t)size : 0};
    if (size >= 0)
        return QBR_OK;
    if (size != -1)
        return pg_fail_disconnected(connection, error);
    if (pg_replication_finish(replication, nullptr, error) != QBR_OK)
        return error->status;
    qb_error_set(error, QBR_CAUSE_OTHER, "the server ended the replication stream");
    return sql_fail_connection_lost(&connection->base, error);
}

qbr_status pg_replication_write(pg_replication *replication, qb_span frame, qbr_error *error)
{
    pg_connection *connection = replication->connection;
    return libpq.PQputCopyData(connection->handle, frame.data, (int)frame.size) == 1
               ? pg_flush_output(connection, error)
               : pg_fail_disconnected(connection, error);
}

void pg_replication_end(pg_replication *replication)
{
    PGconn *handle = replication->connection->handle;
    const int64_t deadline = qb_monotonic_ms() + END_TIMEOUT_MS;
    if (libpq.PQputCopyEnd(handle, nullptr) != 1 || libpq.PQflush(handle) != 0)
        return;
    qbr_error ignored; /* Reading ends with a failure. The stored position is the authority. */
    for (qb_span frame = {0}; qb_monotonic_ms() < deadline &&
                              pg_replication_read(replication, &frame, &ignored) == QBR_OK;)
        if (!frame.data)
            (void)pg_replication_wait(replication, END_TIMEOUT_MS);
}
