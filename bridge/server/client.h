/* Connections, and the deadlines that disconnect slow clients. The timeout of libmicrohttpd
 * restarts with each byte, and would also end a long poll. */
#ifndef QB_SERVER_CLIENT_H
#define QB_SERVER_CLIENT_H

#include "server/libmhd.h"
#include "server/state.h"

enum {
    CLIENT_INITIAL_TIMEOUT_MS =
        10000, /* For the first headers, and the initial allowance for a body. */
    CLIENT_IDLE_TIMEOUT_MS = 30000, /* In the middle of a body or a reply, or between requests. */
    CLIENT_MIN_BYTES_PER_MS = 1     /* The minimum transfer rate of a body or a reply. */
};

typedef struct server_client {
    struct server_client *next;
    int socket;
    /* In monotonic milliseconds, or 0 while the server is handling a request. */
    _Atomic int64_t deadline;
    _Atomic bool reply_pending; /* The request is complete, but its reply is not. */
} server_client;

void client_on_connection(void *server, struct MHD_Connection *connection, void **client_slot,
                          enum MHD_ConnectionNotificationCode event);

/** Returns nullptr if allocation failed when @p connection was accepted. */
server_client *client_from_connection(struct MHD_Connection *connection);

/** Whether either side has closed the connection of @p client. */
bool client_is_disconnected(const server_client *client);

/** Disconnects the clients whose `deadline` has passed. */
void clients_disconnect_expired(qbr_server *server);

/** Waits up to SHUTDOWN_GRACE_MS for pending replies to be sent. */
void clients_await_replies(qbr_server *server);

#endif
