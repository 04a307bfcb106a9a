/* A request, and the functions that its handlers share. */
#ifndef QB_SERVER_HTTP_H
#define QB_SERVER_HTTP_H

#include "base/vector.h"
#include "local/reader.h"
#include "remote/protocol.h"
#include "server/client.h"
#include "store/catalog/tokens.h"

#include <qbridge/peer.h>

enum {
    HTTP_ANY_RIGHT = QBR_MAY_PEEK | QBR_MAY_SEND
};

typedef struct http_route http_route;

typedef struct http_parameter {
    const char *name;
    const char *value;
} http_parameter;

typedef struct http_request {
    qbr_server *server;
    struct MHD_Connection *connection;
    server_client *client;
    const http_route *route;
    qb_token token;
    const char *path_arguments[2]; /* The path segments that match the route's wildcards. */
    QB_VECTOR(http_parameter) parameters;
    qb_queue queue;
    qb_arena arena;

    int64_t started_at;
    size_t body_limit;
    /* Optional: called when more of the body has arrived. */
    void (*on_bytes)(struct http_request *request);
    qb_buffer body;
    qb_wire body_reader; /* Reads `body`. */

    unsigned status;          /* 200, unless changed by a handler. */
    const char *content_type; /* The route's, unless changed by a handler. */
    qb_buffer reply;
    qbr_error error; /* Sent as the reply unless its status is QBR_OK. */
    /* The HTTP error code for `error`, or REMOTE_ERROR_CODE_COUNT to derive the code from the
     * error's class. */
    remote_error_code error_code;
} http_request;

struct http_route {
    const char *method;
    const char *path; /* A "*" matches any one segment. */
    /* The accepted query parameters, space-separated. A "+" prefix marks a repeatable parameter. */
    const char *parameters;
    unsigned rights; /* The token needs one of these rights. With 0, no token is needed. */
    /** Optional: runs before the body is read, and can set `body_limit`, which starts at 0. */
    qbr_status (*check_request)(http_request *request, qbr_error *error);
    qbr_status (*handle_request)(http_request *request, qbr_error *error);
    const char *content_type;
};

/* Each array ends with a zeroed route. */
extern const http_route LEASE_ROUTES[];
extern const http_route PEER_ROUTES[];
extern const http_route QUEUE_ROUTES[];
extern const http_route OPERATOR_ROUTES[];

/** Fails @p request with an HTTP error code that the error's class and cause do not imply. */
#define http_reject_request(request, http_error_code, error, ...)                                  \
    ((request)->error_code = (http_error_code),                                                    \
     qb_fail_as(error, REMOTE_ERRORS[http_error_code].status,                                      \
                REMOTE_ERRORS[http_error_code].cause, __VA_ARGS__))

static inline qb_store *http_get_store(const http_request *request)
{
    return request->server->node->store;
}

/** Returns the value of the header @p name, or nullptr. */
const char *http_get_header(const http_request *request, const char *name);

/** Sets `request->token`. Must be called again after waiting, in case the token was revoked. */
qbr_status http_authenticate(http_request *request, qbr_error *error);

/** Fails unless the token has one of @p rights on the queue @p name. */
qbr_status http_authorize(http_request *request, unsigned rights, const char *name,
                          qbr_error *error);

/** Sets `request->queue` to the ordinary local queue at @p address. Fails unless the token has one
 * of @p rights on that queue. */
qbr_status http_find_queue(http_request *request, const char *address, unsigned rights,
                           qbr_error *error);

/** Whether @p request may keep waiting: @p deadline (monotonic milliseconds) has not passed, the
 * server is running and the client is connected. Sets @p slice_ms to the time until the next
 * check. */
bool http_may_wait(const http_request *request, int64_t deadline, int64_t *slice_ms);

/** Waits for @p condition while http_may_wait() is true. Returns whether the condition was met. */
bool http_wait_for_condition(const http_request *request, const qb_wait_condition *condition,
                             int64_t deadline);

#endif
