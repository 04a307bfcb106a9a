/* Requests to one peer: authentication, cancellation and error replies. A remote_connection is
 * thread-safe. */
#ifndef QB_REMOTE_CONNECTION_H
#define QB_REMOTE_CONNECTION_H

#include "base/wire.h"
#include "store/catalog/peers.h"

typedef struct remote_connection remote_connection;

qbr_status remote_connection_open(remote_connection **out, qbr_error *error);
void remote_connection_close(remote_connection *connection);

/** Sets the peer for later requests, and rereads its token file. */
qbr_status remote_connection_set_target(remote_connection *connection, const qb_peer *peer,
                                        qbr_error *error);

/** The event that cancels a request. */
typedef enum remote_cancel_event {
    REMOTE_CANCEL_NEVER,
    REMOTE_CANCEL_ON_STOP,
    REMOTE_CANCEL_ON_CLOSE,
    REMOTE_CANCEL_EVENT_COUNT
} remote_cancel_event;

/** Cancels the current and future requests whose `cancel_event` is @p event. Safe in a signal
 * handler. */
void remote_connection_interrupt(remote_connection *connection, remote_cancel_event event);

enum {
    REMOTE_SHORT_TIMEOUT_MS = 4000, /* For a request that is cheap for the peer. */
    REMOTE_LONG_TIMEOUT_MS = 10000
};

typedef struct remote_request {
    const char *verb;
    const char *node;   /* The id that the peer must have, or nullptr. */
    int64_t timeout_ms; /* The maximum time without any bytes transferred. */
    remote_cancel_event cancel_event;
    qb_buffer body;
    qb_buffer reply;
    qb_wire reply_reader; /* Output: reads `reply`. */
    bool is_verb_unknown; /* Output: the peer is an older qbridge, which has no such verb. */
} remote_request;

/** A request that gets no reply fails with QBR_TRANSIENT and QBR_CAUSE_DISCONNECTED. The request
 * may still take effect, and any request may reach the peer twice, since libcurl resends a request
 * if a pooled socket turns out to be closed. */
qbr_status remote_connection_send(remote_connection *connection, remote_request *request,
                                  qbr_error *error);

/** Frees the buffers of @p request. Returns @p status, or a failure if the reply was malformed or
 * not fully read. */
qbr_status remote_request_finish(remote_request *request, qbr_status status, qbr_error *error);

#endif
