#include "postgres/connection.h"

#include <errno.h>
#include <poll.h>
#include <sys/socket.h>

enum {
    IDLE_TIMEOUT_MS = 10000 /* After this long without I/O, query the backend's state. */
};

void pg_set_message(qbr_error *error, const char *prefix, const char *text)
{
    const size_t line_length = strcspn(text, "\n");
    qb_error_set(error, QBR_CAUSE_OTHER, "%s%.*s", prefix, (int)line_length, text);
}

qbr_status pg_fail_disconnected(pg_connection *connection, qbr_error *error)
{
    pg_set_message(error, "", libpq.PQerrorMessage(connection->handle));
    return sql_fail_connection_lost(&connection->base, error);
}

qbr_status pg_fail(pg_connection *connection, const PGresult *result, qbr_error *error)
{
    const char *state = libpq.PQresultErrorField(result, PG_DIAG_SQLSTATE);
    const char *message = libpq.PQresultErrorField(result, PG_DIAG_MESSAGE_PRIMARY);
    const char *detail = libpq.PQresultErrorField(result, PG_DIAG_MESSAGE_DETAIL);
    const char *hint = libpq.PQresultErrorField(result, PG_DIAG_MESSAGE_HINT);
    const char *severity = libpq.PQresultErrorField(result, PG_DIAG_SEVERITY_NONLOCALIZED);
    const char *function = libpq.PQresultErrorField(result, PG_DIAG_SOURCE_FUNCTION);
    if (!state || !message) {
        pg_set_message(error, "", libpq.PQresultErrorMessage(result));
        return sql_fail_connection_lost(&connection->base, error);
    }
    qb_error_set(error, QBR_CAUSE_OTHER, "%s%s%s", message, detail ? ": " : "",
                 detail ? detail : "");
    if (hint)
        qb_error_set_hint(error, "%s", hint);
    if (severity && strcmp(severity, "ERROR") != 0)
        return sql_fail_connection_lost(&connection->base, error);
    /* The columns of a prepared statement's table have changed. The SQLSTATE is not specific to
     * this. */
    if (function && strcmp(function, "RevalidateCachedQuery") == 0)
        return qb_fail_as(error, QBR_TRANSIENT, QBR_CAUSE_OUTDATED,
                          "the table's columns have changed");
    return sql_classify_error(&connection->base, state, 0, error);
}

static qbr_status wait_for_socket(pg_connection *connection, short events, qbr_error *error)
{
    struct pollfd socket = {.fd = libpq.PQsocket(connection->handle), .events = events};
    /* Poll twice, since the reply may have been sent just before the backend's state was
     * queried. */
    for (int idle_poll_count = 0; idle_poll_count < 2;) {
        const int ready =
            socket.fd < 0 ? 1 : poll(&socket, 1, idle_poll_count ? 1000 : IDLE_TIMEOUT_MS);
        if (ready > 0 || (ready < 0 && errno != EINTR))
            return libpq.PQconsumeInput(connection->handle)
                       ? QBR_OK
                       : pg_fail_disconnected(connection, error);
        if (ready == 0)
            idle_poll_count =
                idle_poll_count == 0 && pg_is_backend_active(connection) ? 0 : idle_poll_count + 1;
    }
    qb_error_set(error, QBR_CAUSE_OTHER,
                 "no reply for %d ms, and the server's backend is not running the statement",
                 IDLE_TIMEOUT_MS);
    shutdown(socket.fd, SHUT_RDWR); /* Makes the server release the session's resources. */
    return sql_fail_connection_lost(&connection->base, error);
}

qbr_status pg_flush_output(pg_connection *connection, qbr_error *error)
{
    int unsent = 0;
    while ((unsent = libpq.PQflush(connection->handle)) > 0)
        if (wait_for_socket(connection, POLLIN | POLLOUT, error) != QBR_OK)
            return error->status;
    return unsent == 0 ? QBR_OK : pg_fail_disconnected(connection, error);
}

/* Waits for more input. */
static qbr_status wait_for_input(pg_connection *connection, qbr_error *error)
{
    return wait_for_socket(connection, POLLIN, error);
}

qbr_status pg_wait_result(pg_connection *connection, PGresult **out, qbr_error *error)
{
    *out = nullptr;
    while (libpq.PQisBusy(connection->handle))
        if (wait_for_input(connection, error) != QBR_OK)
            return error->status;
    *out = libpq.PQgetResult(connection->handle);
    return QBR_OK;
}
