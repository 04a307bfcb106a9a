#include "server/client.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/socket.h>

enum {
    SHUTDOWN_GRACE_MS = 1500
};

/* libmicrohttpd reports the end of a connection before closing the socket, so a listed client
 * never has a reused descriptor. */
void client_on_connection(void *server, struct MHD_Connection *connection, void **client_slot,
                          enum MHD_ConnectionNotificationCode event)
{
    qbr_server *owner = server;
    server_client *client =
        event == MHD_CONNECTION_NOTIFY_STARTED ? calloc(1, sizeof *client) : *client_slot;
    if (!client)
        return;
    pthread_mutex_lock(&owner->mutex);
    if (event == MHD_CONNECTION_NOTIFY_STARTED) {
        client->socket =
            libmhd.MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD)
                ->connect_fd;
        client->deadline = qb_monotonic_ms() + CLIENT_INITIAL_TIMEOUT_MS;
        setsockopt(client->socket, IPPROTO_TCP, TCP_USER_TIMEOUT, &(int){CLIENT_IDLE_TIMEOUT_MS},
                   sizeof(int));
        client->next = owner->clients;
        *client_slot = owner->clients = client;
    } else {
        server_client **link = &owner->clients;
        while (*link != client)
            link = &(*link)->next;
        *link = client->next;
        free(client);
    }
    pthread_mutex_unlock(&owner->mutex);
}

server_client *client_from_connection(struct MHD_Connection *connection)
{
    return libmhd.MHD_get_connection_info(connection, MHD_CONNECTION_INFO_SOCKET_CONTEXT)
        ->socket_context;
}

bool client_is_disconnected(const server_client *client)
{
    return poll(&(struct pollfd){.fd = client->socket, .events = POLLRDHUP}, 1, 0) > 0;
}

void clients_disconnect_expired(qbr_server *server)
{
    const int64_t now = qb_monotonic_ms();
    pthread_mutex_lock(&server->mutex);
    for (const server_client *client = server->clients; client; client = client->next) {
        const int64_t deadline = client->deadline;
        if (deadline != 0 && deadline < now)
            shutdown(client->socket, SHUT_RDWR);
    }
    pthread_mutex_unlock(&server->mutex);
}

static bool has_pending_reply(qbr_server *server)
{
    bool is_pending = false;
    pthread_mutex_lock(&server->mutex);
    for (const server_client *client = server->clients; client; client = client->next)
        is_pending |= client->reply_pending;
    pthread_mutex_unlock(&server->mutex);
    return is_pending;
}

void clients_await_replies(qbr_server *server)
{
    for (const int64_t deadline = qb_monotonic_ms() + SHUTDOWN_GRACE_MS;
         has_pending_reply(server) && qb_monotonic_ms() < deadline;)
        qb_sleep(5, nullptr);
}
