#include "server/router.h"

#include "base/record.h"
#include "server/http.h"
#include "server/query.h"

#include <stdlib.h>

static bool match_path(http_request *request, const char *pattern, const char *path)
{
    qb_span remaining_pattern = qb_span_from_text(pattern);
    qb_span remaining_path = qb_span_from_text(path);
    for (size_t wildcard_count = 0; remaining_pattern.data && remaining_path.data;) {
        const qb_span pattern_segment = qb_span_split(&remaining_pattern, '/');
        const qb_span path_segment = qb_span_split(&remaining_path, '/');
        if (qb_span_equal_text(pattern_segment, "*"))
            request->path_arguments[wildcard_count++] =
                qb_arena_copy(&request->arena, path_segment).data;
        else if (!qb_span_equal(pattern_segment, path_segment))
            return false;
    }
    return !remaining_pattern.data && !remaining_path.data;
}

static qbr_status find_route(http_request *request, const char *path, const char *method,
                             qbr_error *error)
{
    const http_route *const tables[] = {LEASE_ROUTES, PEER_ROUTES, QUEUE_ROUTES, OPERATOR_ROUTES};
    const http_route *path_match = nullptr;
    for (size_t i = 0; i < QB_COUNT(tables); i++) {
        for (const http_route *route = tables[i]; route->path; route++) {
            if (!match_path(request, route->path, path))
                continue;
            path_match = route;
            if (strcmp(route->method, method) == 0) {
                request->route = route;
                request->content_type = route->content_type;
                return request->arena.failed ? qb_fail_memory(error) : QBR_OK;
            }
        }
    }
    if ((request->route = path_match) != nullptr)
        return http_reject_request(request, REMOTE_WRONG_METHOD, error,
                                   "route %s needs %s, not %.20s", path_match->path,
                                   path_match->method, method);
    (void)http_reject_request(request, REMOTE_UNKNOWN_ROUTE, error, "unknown route %.200s", path);
    qb_error_set_hint(error, "/v1/openapi.json describes all routes");
    return QBR_FAILED;
}

static qbr_status check_size(http_request *request, uint64_t size, qbr_error *error)
{
    if (size <= request->body_limit)
        return QBR_OK;
    return request->body_limit == 0
               ? qb_fail(error, QBR_USAGE, "route %s takes no body; its parameters go in the URL",
                         request->route->path)
               : http_reject_request(request, REMOTE_TOO_LARGE, error,
                                     "the body is too large: the limit is %zu bytes",
                                     request->body_limit);
}

/* Performs every check that does not need the request body. */
static qbr_status authorize_request(http_request *request, const char *path, const char *method,
                                    qbr_error *error)
{
    const char *expected_node = http_get_header(request, REMOTE_NODE_HEADER);
    const char *length = http_get_header(request, MHD_HTTP_HEADER_CONTENT_LENGTH);
    if (request->server->stop != 0)
        return qb_fail_as(error, QBR_TRANSIENT, QBR_CAUSE_OTHER, "the server is stopping");
    const qbr_status route_status = find_route(request, path, method, error);
    if (route_status == QBR_OK && request->route->rights == 0)
        return check_size(request, length ? strtoull(length, nullptr, 10) : 0, error);
    if (http_authenticate(request, error) != QBR_OK || route_status != QBR_OK ||
        http_authorize(request, request->route->rights, nullptr, error) != QBR_OK ||
        query_parse(request, error) != QBR_OK)
        return error->status;
    if (expected_node && strcmp(expected_node, request->server->node->manager.log->node) != 0)
        return http_reject_request(
            request, REMOTE_WRONG_NODE, error,
            "this address reaches node %s, but the request is for node %.40s",
            request->server->node->manager.log->node, expected_node);
    if (request->route->check_request && request->route->check_request(request, error) != QBR_OK)
        return error->status;
    return check_size(request, length ? strtoull(length, nullptr, 10) : 0, error);
}

static void write_error_reply(http_request *request)
{
    const remote_error_info *info = &REMOTE_ERRORS[request->error_code == REMOTE_ERROR_CODE_COUNT
                                                       ? remote_get_error_code(&request->error)
                                                       : request->error_code];
    qb_record record = {.json = true};
    record_add_text(&record, "error", request->error.message);
    record_add_text(&record, "code", info->code);
    if (request->error.hint[0])
        record_add_text(&record, "hint", request->error.hint);
    qb_buffer_free(&request->reply);
    record_end(&record, &request->reply);
    request->status = info->http_status;
    request->content_type = QB_JSON_TYPE;
}

static enum MHD_Result send_reply(http_request *request)
{
    if (request->error.status == QBR_OK && request->reply.failed)
        (void)qb_fail_memory(&request->error);
    if (request->error.status != QBR_OK)
        write_error_reply(request);
    if (strcmp(request->content_type, QB_JSON_TYPE) == 0)
        qb_buffer_add_char(&request->reply, '\n');
    struct MHD_Response *response = libmhd.MHD_create_response_from_buffer(
        request->reply.size, request->reply.data, MHD_RESPMEM_PERSISTENT);
    if (!response)
        return MHD_NO;
    libmhd.MHD_add_response_header(response, MHD_HTTP_HEADER_CONTENT_TYPE, request->content_type);
    libmhd.MHD_add_response_header(response, MHD_HTTP_HEADER_CACHE_CONTROL, "no-store");
    libmhd.MHD_add_response_header(response, "X-Content-Type-Options", "nosniff");
    libmhd.MHD_add_response_header(response, "Content-Security-Policy",
                                   "default-src 'self'; img-src data:; form-action 'none'; "
                                   "frame-ancestors 'none'; base-uri 'none'");
    if (strcmp(request->content_type, REMOTE_CONTENT_TYPE) == 0)
        libmhd.MHD_add_response_header(
            response, REMOTE_CHECKSUM_HEADER,
            remote_format_checksum(qb_buffer_get_span(&request->reply)).text);
    if (request->status == MHD_HTTP_UNAUTHORIZED) {
        libmhd.MHD_add_response_header(response, MHD_HTTP_HEADER_WWW_AUTHENTICATE, "Bearer");
        libmhd.MHD_add_response_header(response, MHD_HTTP_HEADER_CONNECTION, "close");
    } else if (request->status == MHD_HTTP_METHOD_NOT_ALLOWED) {
        libmhd.MHD_add_response_header(response, MHD_HTTP_HEADER_ALLOW, request->route->method);
    }
    request->client->deadline = qb_monotonic_ms() + CLIENT_INITIAL_TIMEOUT_MS +
                                (int64_t)request->reply.size / CLIENT_MIN_BYTES_PER_MS;
    const enum MHD_Result result =
        libmhd.MHD_queue_response(request->connection, request->status, response);
    libmhd.MHD_destroy_response(response);
    return result;
}

static void free_body(http_request *request)
{
    request->server->reserved_bytes -= request->body.size;
    qb_buffer_free(&request->body);
}

/* libmicrohttpd cannot reply in the middle of a body. After an error the remaining bytes are
 * discarded, and the deadline is no longer extended. */
static void append_body(http_request *request, const char *bytes, size_t size)
{
    qbr_error *error = &request->error;
    const int64_t now = qb_monotonic_ms();
    if (error->status != QBR_OK)
        return;
    if (check_size(request, request->body.size + size, error) != QBR_OK ||
        (qb_buffer_reserve(&request->body, size)
             ? server_reserve_memory(request->server, size, error)
             : qb_fail_memory(error)) != QBR_OK) {
        free_body(request);
        request->client->deadline = now + CLIENT_INITIAL_TIMEOUT_MS;
        return;
    }
    qb_buffer_add(&request->body, bytes, size);
    if (request->on_bytes)
        request->on_bytes(request);
    const int64_t min_rate_deadline = request->started_at + CLIENT_INITIAL_TIMEOUT_MS +
                                      (int64_t)request->body.size / CLIENT_MIN_BYTES_PER_MS;
    request->client->deadline = min_rate_deadline < now + CLIENT_IDLE_TIMEOUT_MS
                                    ? min_rate_deadline
                                    : now + CLIENT_IDLE_TIMEOUT_MS;
}

static qbr_status handle_request(http_request *request, qbr_error *error)
{
    const char *checksum = http_get_header(request, REMOTE_CHECKSUM_HEADER);
    if (checksum &&
        strcmp(checksum, remote_format_checksum(qb_buffer_get_span(&request->body)).text) != 0)
        return qb_fail(error, QBR_TRANSIENT,
                       "the request's body of %zu bytes does not match its checksum",
                       request->body.size);
    qb_set_lock_timeout((qb_lock_timeout){.stop = &request->server->stop});
    return request->route->handle_request(request, error);
}

enum MHD_Result http_on_request(void *server, struct MHD_Connection *connection, const char *path,
                                const char *method, const char *version, const char *bytes,
                                size_t *size, void **request_slot)
{
    http_request *request = *request_slot;
    (void)version;
    if (!request) {
        if (!client_from_connection(connection) ||
            !(*request_slot = request = calloc(1, sizeof *request)))
            return MHD_NO;
        *request = (http_request){.server = server,
                                  .connection = connection,
                                  .client = client_from_connection(connection),
                                  .started_at = qb_monotonic_ms(),
                                  .status = MHD_HTTP_OK,
                                  .error_code = REMOTE_ERROR_CODE_COUNT};
        request->client->deadline = request->started_at + CLIENT_INITIAL_TIMEOUT_MS;
        return (request->error.status =
                    authorize_request(request, path, method, &request->error)) == QBR_OK
                   ? MHD_YES
                   : send_reply(request);
    }
    if (*size > 0) {
        append_body(request, bytes, *size);
        *size = 0;
        return MHD_YES;
    }
    request->client->deadline = 0;
    request->client->reply_pending = true;
    request->body_reader.remaining = qb_buffer_get_span(&request->body);
    if (request->error.status == QBR_OK)
        request->error.status = handle_request(request, &request->error);
    free_body(request);
    return send_reply(request);
}

void http_on_completed(void *server, struct MHD_Connection *connection, void **request_slot,
                       enum MHD_RequestTerminationCode termination_code)
{
    http_request *request = *request_slot;
    (void)server, (void)connection, (void)termination_code;
    if (!request)
        return;
    request->client->deadline = qb_monotonic_ms() + CLIENT_IDLE_TIMEOUT_MS;
    request->client->reply_pending = false;
    free_body(request);
    qb_buffer_free(&request->reply);
    QB_VECTOR_FREE(&request->parameters);
    qb_arena_free(&request->arena);
    free(request);
    *request_slot = nullptr;
}
