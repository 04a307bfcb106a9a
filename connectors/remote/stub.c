/* Stubs for the files that need libcurl, in a build without HTTP. */
#include "remote/connection.h"
#include "remote/credentials.h"

static qbr_status fail_unsupported(qbr_error *error)
{
    return qb_fail(error, QBR_FAILED, "this qbridge was built without peers (QBRIDGE_HTTP=OFF)");
}

qbr_status remote_check_url(const char *text, remote_host *out, qbr_error *error)
{
    (void)text, (void)out;
    return fail_unsupported(error);
}

qbr_status remote_read_token(const char *path, char out[REMOTE_TOKEN_SIZE], qbr_error *error)
{
    (void)path;
    out[0] = '\0';
    return fail_unsupported(error);
}

qbr_status remote_connection_open(remote_connection **out, qbr_error *error)
{
    *out = nullptr;
    return fail_unsupported(error);
}

void remote_connection_close(remote_connection *connection)
{
    (void)connection;
}

qbr_status remote_connection_set_target(remote_connection *connection, const qb_peer *peer,
                                        qbr_error *error)
{
    (void)connection, (void)peer;
    return fail_unsupported(error);
}

void remote_connection_interrupt(remote_connection *connection, remote_cancel_event event)
{
    (void)connection, (void)event;
}

qbr_status remote_connection_send(remote_connection *connection, remote_request *request,
                                  qbr_error *error)
{
    (void)connection, (void)request;
    return fail_unsupported(error);
}

qbr_status remote_request_finish(remote_request *request, qbr_status status, qbr_error *error)
{
    (void)request, (void)error;
    return status;
}
