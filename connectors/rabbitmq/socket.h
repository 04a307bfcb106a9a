/* A non-blocking TCP or TLS socket. libcurl connects the socket, and verifies the certificate and
 * the host name. Not thread-safe. */
#ifndef QB_RABBITMQ_SOCKET_H
#define QB_RABBITMQ_SOCKET_H

#include "rabbitmq/url.h"

typedef struct rmq_socket rmq_socket;

/** Starts connecting. */
qbr_status rmq_socket_open(rmq_socket **out, const broker_url *url, const broker_host *host,
                           qbr_error *error);

/** Continues connecting for up to @p timeout_ms, or until @p wake_fd is readable. Returns
 * QBR_TIMEOUT while the connection is in progress. */
qbr_status rmq_socket_connect(rmq_socket *socket, int wake_fd, int timeout_ms, qbr_error *error);

/** Returns the file descriptor to poll, once connected. */
int rmq_socket_get_fd(const rmq_socket *socket);

/** Both functions set @p transferred_size to 0 instead of blocking. A send must then be retried
 * with the same arguments. */
qbr_status rmq_socket_send(rmq_socket *socket, qb_span bytes, size_t *transferred_size,
                           qbr_error *error);
qbr_status rmq_socket_receive(rmq_socket *socket, char *destination, size_t size,
                              size_t *transferred_size, qbr_error *error);

void rmq_socket_close(rmq_socket *socket);

#endif
