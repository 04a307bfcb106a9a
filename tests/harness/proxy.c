#include "harness/proxy.h"

#include <arpa/inet.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <pthread.h>
#include <stdatomic.h>
#include <unistd.h>

enum {
    MAX_CONNECTIONS = 64
};

/* Sockets 2n and 2n + 1 are the client and server sides of connection n. The last socket is the
 * listener. */
static struct pollfd sockets[2 * MAX_CONNECTIONS + 1];
static struct {
    int target_port, countdown, faulty_connection;
    const char *pattern;
    proxy_fault fault;
    bool frozen[MAX_CONNECTIONS];
    atomic_bool was_injected, refusing, stopping;
    pthread_t thread;
} proxy;

static int open_socket(int port, bool listening)
{
    const struct sockaddr_in address = {.sin_family = AF_INET,
                                        .sin_port = htons((uint16_t)port),
                                        .sin_addr = {htonl(INADDR_LOOPBACK)}};
    const int socket_fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    setsockopt(socket_fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    const struct sockaddr *socket_address = (const struct sockaddr *)&address;
    if (listening ? bind(socket_fd, socket_address, sizeof address) == 0 &&
                        listen(socket_fd, MAX_CONNECTIONS) == 0
                  : connect(socket_fd, socket_address, sizeof address) == 0)
        return socket_fd;
    close(socket_fd);
    return -1;
}

static void close_connection(int connection_index)
{
    for (int socket_index = 2 * connection_index; socket_index < 2 * connection_index + 2;
         socket_index++) {
        if (sockets[socket_index].fd >= 0)
            close(sockets[socket_index].fd);
        sockets[socket_index].fd = -1;
    }
    proxy.frozen[connection_index] = false;
    proxy.faulty_connection =
        proxy.faulty_connection == connection_index ? -1 : proxy.faulty_connection;
}

static void accept_client(void)
{
    int connection_index = 0;
    while (connection_index + 1 < MAX_CONNECTIONS && sockets[2 * connection_index].fd >= 0)
        connection_index++;
    sockets[2 * connection_index].fd =
        accept4(sockets[2 * MAX_CONNECTIONS].fd, nullptr, nullptr, SOCK_CLOEXEC);
    if ((proxy.refusing && proxy.fault != FREEZE) ||
        (sockets[2 * connection_index + 1].fd = open_socket(proxy.target_port, false)) < 0)
        close_connection(connection_index);
}

static bool contains_pattern(const char *bytes, size_t size)
{
    const size_t length = strlen(proxy.pattern);
    for (const char *match = bytes;
         (match = memmem(match, size - (size_t)(match - bytes), proxy.pattern, length)); match++)
        if (match + length == bytes + size || match[length] == '\0' ||
            !strchr(" _T", match[length]) || proxy.pattern[length - 1] == ' ')
            return true;
    return false;
}

static void relay_data(int socket_index)
{
    char bytes[1 << 16];
    const int connection_index = socket_index / 2;
    const ssize_t size = read(sockets[socket_index].fd, bytes, sizeof bytes);
    if (size > 0 && socket_index % 2 == 0 && contains_pattern(bytes, (size_t)size) &&
        --proxy.countdown == 0)
        proxy.faulty_connection = connection_index;
    const bool should_inject = connection_index == proxy.faulty_connection &&
                               (socket_index % 2 == 1 || proxy.fault == DROP_REQUEST);
    if (should_inject) {
        proxy.was_injected = true;
        proxy.refusing = proxy.fault == DROP_AND_REFUSE || proxy.fault == FREEZE;
    }
    if (should_inject && proxy.fault == FREEZE)
        proxy.faulty_connection = -1;
    for (int i = 0; i < MAX_CONNECTIONS && proxy.fault == FREEZE && proxy.refusing; i++)
        proxy.frozen[i] = sockets[2 * i].fd >= 0;
    if (size > 0 && proxy.frozen[connection_index])
        return;
    if (size <= 0 || (should_inject && proxy.fault != DISCARD_REPLY) ||
        (!should_inject &&
         send(sockets[socket_index ^ 1].fd, bytes, (size_t)size, MSG_NOSIGNAL) != size))
        close_connection(connection_index);
}

static void *run_proxy_loop(void *unused)
{
    while (!proxy.stopping) {
        poll(sockets, QB_COUNT(sockets), 20);
        for (int socket_index = 0; socket_index < 2 * MAX_CONNECTIONS; socket_index++)
            if (sockets[socket_index].fd >= 0 && sockets[socket_index].revents)
                relay_data(socket_index);
        if (sockets[2 * MAX_CONNECTIONS].revents)
            accept_client();
    }
    return unused;
}

static void shut_down_proxy(void)
{
    if (!proxy.pattern)
        return;
    proxy.stopping = true;
    pthread_join(proxy.thread, nullptr);
    for (int connection_index = 0; connection_index < MAX_CONNECTIONS; connection_index++)
        close_connection(connection_index);
    close(sockets[2 * MAX_CONNECTIONS].fd);
    proxy.pattern = nullptr;
}

int proxy_start(int target_port, const char *pattern, int nth, proxy_fault fault)
{
    struct sockaddr_in bound_address = {0};
    socklen_t size = sizeof bound_address;
    shut_down_proxy();
    for (size_t i = 0; i < QB_COUNT(sockets); i++)
        sockets[i] = (struct pollfd){.fd = -1, .events = POLLIN};
    sockets[2 * MAX_CONNECTIONS].fd = open_socket(0, true);
    assert_int_equal(
        getsockname(sockets[2 * MAX_CONNECTIONS].fd, (struct sockaddr *)&bound_address, &size), 0);
    proxy.target_port = target_port;
    proxy.countdown = nth;
    proxy.faulty_connection = -1;
    proxy.pattern = pattern;
    proxy.fault = fault;
    proxy.was_injected = proxy.refusing = proxy.stopping = false;
    assert_int_equal(pthread_create(&proxy.thread, nullptr, run_proxy_loop, nullptr), 0);
    return ntohs(bound_address.sin_port);
}

bool proxy_was_injected(void)
{
    return proxy.was_injected;
}

void proxy_clear_fault(void)
{
    proxy.refusing = false;
}

void proxy_stop(void)
{
    shut_down_proxy();
    assert_true(proxy.was_injected);
}
