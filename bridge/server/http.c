#include "server/http.h"

#include "base/utf8.h"
#include "node/address.h"
#include "node/token.h"

#include <strings.h>

const char *http_get_header(const http_request *request, const char *name)
{
    return libmhd.MHD_lookup_connection_value(request->connection, MHD_HEADER_KIND, name);
}

qbr_status http_authorize(http_request *request, unsigned rights, const char *name,
                          qbr_error *error)
{
    if (token_allows(&request->token, rights, name))
        return QBR_OK;
    const char *action = rights == QBR_MAY_SEND         ? "send to"
                         : rights == QBR_MAY_RECEIVE    ? "receive from"
                         : rights == QBR_MAY_ADMINISTER ? "administer"
                         : rights == QBR_MAY_MONITOR    ? "monitor"
                                                        : "inspect";
    return name
               ? http_reject_request(request, REMOTE_FORBIDDEN, error,
                                     "token \"%s\" may not %s queue \"%s\"", request->token.name,
                                     action, name)
               : http_reject_request(request, REMOTE_FORBIDDEN, error,
                                     "token \"%s\" may not %s queues", request->token.name, action);
}

/* Checks the token's rights before the lookup, so that a client cannot discover other queues. */
qbr_status http_find_queue(http_request *request, const char *address, unsigned rights,
                           qbr_error *error)
{
    queue_address parsed;
    if (address_parse_queue(&parsed, address, error) != QBR_OK)
        return error->status;
    if (parsed.kind != ADDRESS_LOCAL && parsed.kind != ADDRESS_PUBLIC)
        return qb_fail(error, QBR_USAGE, "the address must name an ordinary queue of this node");
    if ((parsed.kind == ADDRESS_LOCAL &&
         http_authorize(request, rights, parsed.name, error) != QBR_OK) ||
        qb_queue_find(http_get_store(request), parsed.name, &request->queue, error) != QBR_OK)
        return error->status;
    return http_authorize(request, rights, request->queue.name, error);
}

bool http_may_wait(const http_request *request, int64_t deadline, int64_t *slice_ms)
{
    const int64_t remaining_ms = deadline - qb_monotonic_ms();
    *slice_ms = remaining_ms < SERVER_SLICE_MS ? remaining_ms : SERVER_SLICE_MS;
    return remaining_ms > 0 && request->server->stop == 0 &&
           !client_is_disconnected(request->client);
}

bool http_wait_for_condition(const http_request *request, const qb_wait_condition *condition,
                             int64_t deadline)
{
    for (int64_t slice_ms = 0; http_may_wait(request, deadline, &slice_ms);)
        if (qb_wait_for_condition(condition, slice_ms))
            return true;
    return false;
}

qbr_status http_authenticate(http_request *request, qbr_error *error)
{
    static const char scheme[] = "Bearer ";
    const char *header = http_get_header(request, MHD_HTTP_HEADER_AUTHORIZATION);
    if (!header || strncasecmp(header, scheme, strlen(scheme)) != 0) {
        (void)http_reject_request(request, REMOTE_UNAUTHORIZED, error, "the request has no token");
        qb_error_set_hint(error, "add the header \"Authorization: Bearer TOKEN\"; \"qbridge token "
                                 "create\" creates a token");
        return QBR_FAILED;
    }
    const qb_span token =
        qb_span_trim(qb_utf8_skip_bom(qb_span_from_text(header + strlen(scheme))));
    request->token.digest = token_compute_digest(&token, 1);
    const qbr_status status = qb_token_find(http_get_store(request), &request->token, error);
    if (status != QBR_OK)
        request->error_code =
            error->cause == QBR_CAUSE_NOT_FOUND ? REMOTE_UNAUTHORIZED : REMOTE_ERROR_CODE_COUNT;
    return status;
}
