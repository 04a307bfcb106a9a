/* The requests of the peer protocol, which connectors/remote/README.md explains. lease_handlers.c
 * handles those under a lease, and peer_handlers.c those that find a queue, open a lease, or
 * resolve a prepared branch. */
#ifndef QB_SERVER_PEER_HANDLERS_H
#define QB_SERVER_PEER_HANDLERS_H

#include "server/http.h"

#define PEER_ROUTE(verb, rights, check_request, handle_request)                                    \
    {"POST", REMOTE_PATH verb, nullptr, rights, check_request, handle_request, REMOTE_CONTENT_TYPE}
#define PEER_MALFORMED "the body is not a well-formed peer call"

/** Fails unless the whole body of @p request has been read and was well-formed. */
qbr_status peer_check_body_consumed(const http_request *request, qbr_error *error);

/** Sets the `body_limit` of @p request to MAX_SMALL_BODY_BYTES. */
qbr_status peer_allow_small_body(http_request *request, qbr_error *error);

#endif
