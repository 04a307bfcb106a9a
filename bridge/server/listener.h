/* The socket, TLS and the HTTP library. */
#ifndef QB_SERVER_LISTENER_H
#define QB_SERVER_LISTENER_H

#include <qbridge/server.h>

typedef struct server_listener server_listener;

/** Replaces the listener in @p listener_slot, which may be nullptr, unless @p options are unchanged
 * or invalid. */
qbr_status listener_replace(server_listener **listener_slot, qbr_server *server,
                            const qbr_server_options *options, qbr_error *error);
const char *listener_get_url(const server_listener *listener);
void listener_close(server_listener *listener);

#endif
