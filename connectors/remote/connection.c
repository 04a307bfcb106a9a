#include "remote/connection.h"

#include <errno.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "format/json.h"
#include "http/client.h"
#include "remote/credentials.h"
#include "remote/protocol.h"

struct remote_connection {
    http_client *client;
    /* An eventfd for each event, and -1 for REMOTE_CANCEL_NEVER. */
    int cancel_fds[REMOTE_CANCEL_EVENT_COUNT];
    pthread_mutex_t mutex; /* Guards all below. */
    qb_peer peer;
    char token[REMOTE_TOKEN_SIZE];
};

qbr_status remote_connection_open(remote_connection **out, qbr_error *error)
{

    remote_connection *connection = calloc(1, sizeof *connection);
    if (!connection)
        return qb_fail_memory(error);
    pthread_mutex_init(&connection->mutex, nullptr);
    connection->cancel_fds[REMOTE_CANCEL_NEVER] = -1;
    connection->cancel_fds[REMOTE_CANCEL_ON_STOP] = eventfd(0, EFD_CLOEXEC);
    connection->cancel_fds[REMOTE_CANCEL_ON_CLOSE] = eventfd(0, EFD_CLOEXEC);
    const qbr_status status =
        connection->cancel_fds[REMOTE_CANCEL_ON_STOP] < 0 ||
                connection->cancel_fds[REMOTE_CANCEL_ON_CLOSE] < 0
            ? qb_fail(error, QBR_FAILED, "cannot create an eventfd for a peer connection: %s",
                      strerror(errno))
            : http_client_open(&connection->client, error);
    if (status != QBR_OK) {
        remote_connection_close(connection);
        return status;
    }
    *out = connection;
    return QBR_OK;
}

void remote_connection_close(remote_connection *connection)
{
    if (!connection)
        return;
    http_client_close(connection->client);
    close(connection->cancel_fds[REMOTE_CANCEL_ON_STOP]);
    close(connection->cancel_fds[REMOTE_CANCEL_ON_CLOSE]);
    pthread_mutex_destroy(&connection->mutex);
    free(connection);
}

qbr_status remote_connection_set_target(remote_connection *connection, const qb_peer *peer,
                                        qbr_error *error)
{
    char token[REMOTE_TOKEN_SIZE];
    remote_host host;
    if (remote_check_url(peer->url, &host, error) != QBR_OK ||
        remote_read_token(peer->token_file, token, error) != QBR_OK) {
        qb_error_add_prefix(error, "peer \"%s\"", peer->name);
        return qb_error_set_status(error, QBR_FAILED);
    }
    pthread_mutex_lock(&connection->mutex);
    connection->peer = *peer;
    memcpy(connection->token, token, sizeof token);
    pthread_mutex_unlock(&connection->mutex);
    return QBR_OK;
}

void remote_connection_interrupt(remote_connection *connection, remote_cancel_event event)
{
    const int saved_errno = errno;
    eventfd_write(connection->cancel_fds[event], 1);
    errno = saved_errno;
}

static qbr_status fail_transport(const qb_peer *peer, qbr_error *error)
{
    qb_error_add_prefix(error, "cannot reach peer \"%s\" at %s", peer->name, peer->url);
    if (error->cause == QBR_CAUSE_REFUSED)
        qb_error_set_hint(
            error, "the peer's certificate must match the URL's host, and be signed by a CA in the "
                   "system's trust store or in the file of \"qbridge peer add --ca-file\"");
    return error->status;
}

static qb_span find_json_member(const qb_field_vector *fields, const char *name)
{
    for (size_t i = 0; i < fields->count; i++)
        if (qb_span_equal_text(fields->items[i].name, name))
            return fields->items[i].text;
    return (qb_span){"", 0};
}

static qbr_status fail_http_error(const qb_peer *peer, long http_status, remote_request *request,
                                  qbr_error *error)
{
    qb_field_vector fields = {0};
    qb_arena arena = {0};
    if (qb_json_read(qb_buffer_get_span(&request->reply), QB_JSON_OBJECT, &fields, &arena, error) !=
        QBR_OK)
        fields.count = 0;
    /* A 5xx status is what a reverse proxy returns if the peer is down. */
    (void)qb_fail_as(
        error, http_status >= 500 ? QBR_TRANSIENT : QBR_FAILED,
        http_status >= 500 ? QBR_CAUSE_DISCONNECTED : QBR_CAUSE_OTHER,
        "peer \"%s\" at %s sent a reply with HTTP status %ld that is not a qbridge reply",
        peer->name, peer->url, http_status);
    const qb_span error_text = find_json_member(&fields, "error");
    for (int i = 0; i < REMOTE_ERROR_CODE_COUNT; i++) {
        if (!qb_span_equal_text(find_json_member(&fields, "code"), REMOTE_ERRORS[i].code))
            continue;
        (void)qb_fail_as(error, i == REMOTE_BAD_REQUEST ? QBR_FAILED : REMOTE_ERRORS[i].status,
                         REMOTE_ERRORS[i].cause, "peer \"%s\" returned an error: %.*s", peer->name,
                         (int)qb_min(error_text.size, sizeof error->message), error_text.data);
        request->is_verb_unknown = i == REMOTE_UNKNOWN_ROUTE;
        if (i == REMOTE_UNAUTHORIZED || i == REMOTE_FORBIDDEN)
            qb_error_set_hint(error,
                              "run \"qbridge token create\" on the peer, and save the token as %s",
                              peer->token_file);
    }
    QB_VECTOR_FREE(&fields);
    qb_arena_free(&arena);
    return error->status;
}

qbr_status remote_connection_send(remote_connection *connection, remote_request *request,
                                  qbr_error *error)
{
    char url[sizeof connection->peer.url + 40];
    char authorization_header[REMOTE_TOKEN_SIZE + 40];
    char node_header[REMOTE_TOKEN_SIZE + 40];
    char checksum_header[sizeof REMOTE_CHECKSUM_HEADER + sizeof(remote_checksum) + 2];
    request->reply.size = 0;
    request->reply_reader = (qb_wire){{"", 0}, false};
    if (request->body.failed)
        return qb_fail_memory(error);
    pthread_mutex_lock(&connection->mutex);
    const qb_peer peer = connection->peer;
    snprintf(authorization_header, sizeof authorization_header, "Authorization: Bearer %s",
             connection->token);
    pthread_mutex_unlock(&connection->mutex);
    snprintf(url, sizeof url, "%s" REMOTE_PATH "%s", peer.url, request->verb);
    if (request->node)
        snprintf(node_header, sizeof node_header, REMOTE_NODE_HEADER ": %s", request->node);
    snprintf(checksum_header, sizeof checksum_header, REMOTE_CHECKSUM_HEADER ": %s",
             remote_format_checksum(qb_buffer_get_span(&request->body)).text);

    const char *const headers[] = {authorization_header, checksum_header,
                                   ("Content-Type: " REMOTE_CONTENT_TYPE),
                                   request->node ? node_header : nullptr, nullptr};
    const http_post_request post = {.url = url,
                                    .headers = headers,
                                    .body = qb_buffer_get_span(&request->body),
                                    .reply_header_name = REMOTE_CHECKSUM_HEADER,
                                    .ca_file = peer.ca_file,
                                    .timeout_ms = request->timeout_ms,
                                    .cancel_fd = connection->cancel_fds[request->cancel_event],
                                    .max_reply_bytes =
                                        (size_t)QB_MAX_BODY_LIMIT + REMOTE_MAX_OVERHEAD_BYTES};
    http_reply reply = {.body = &request->reply};
    if (http_client_post(connection->client, &post, &reply, error) != QBR_OK)
        return fail_transport(&peer, error);
    /* A captive portal returns 200 for every request, which must not count as an
     * acknowledgement. */
    if (reply.status_code != 200 || strcmp(reply.content_type, REMOTE_CONTENT_TYPE) != 0)
        return fail_http_error(&peer, reply.status_code, request, error);
    /* A damaged reply is handled like a lost one. */
    if (reply.header[0] &&
        strcmp(reply.header, remote_format_checksum(qb_buffer_get_span(&request->reply)).text) !=
            0) {
        (void)qb_fail_as(error, QBR_TRANSIENT, QBR_CAUSE_DISCONNECTED,
                         "the reply of %zu bytes does not match its checksum", request->reply.size);
        return fail_transport(&peer, error);
    }
    request->reply_reader.remaining = qb_buffer_get_span(&request->reply);
    return QBR_OK;
}

qbr_status remote_request_finish(remote_request *request, qbr_status status, qbr_error *error)
{
    qb_buffer_free(&request->body);
    qb_buffer_free(&request->reply);
    if (status == QBR_OK && !qb_wire_is_complete(&request->reply_reader))
        return qb_fail(error, QBR_FAILED, "the peer's reply to the \"%s\" request is malformed",
                       request->verb);
    return status;
}
