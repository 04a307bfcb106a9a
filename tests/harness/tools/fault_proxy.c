/* A TCP proxy to a loopback port that injects delays and faults. Prints its listening port.
 *
 * usage: fault-proxy PORT DELAY_MS NAME
 *
 * DELAY_MS applies in each direction. While the file NAME.cut exists, the proxy closes every
 * connection. While NAME.frozen exists, the proxy buffers all data for delivery afterwards. If
 * NAME.corrupt exists, the proxy flips a bit of the next text "corrupt-me", and deletes that file.
 */
#include <arpa/inet.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum {
    CHUNK_SIZE = 128 << 10,
    POLL_INTERVAL_MS = 1
};

typedef struct chunk {
    struct chunk *next;
    long long due_at_ms;
    ssize_t size; /* 0 at end of stream. */
    char bytes[CHUNK_SIZE];
} chunk;

typedef struct socket_pair {
    int fds[2];
    atomic_int started_count, ended_count;
} socket_pair;

static long delay_ms;
static char disconnect_path[4096];
static char stall_path[4096];
static char corrupt_path[4096];

static long long get_monotonic_ms(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000LL + now.tv_nsec / 1000000;
}

/* Forwards one direction of a connection. */
static void *forward_direction(void *context)
{
    socket_pair *pair = context;
    const int side = pair->started_count++;
    struct pollfd from = {.fd = pair->fds[side], .events = POLLIN};
    chunk *first = nullptr;
    chunk *last = nullptr; /* Valid only while `first` is not nullptr. */
    for (bool is_open = true; is_open && access(disconnect_path, F_OK) != 0;) {
        chunk *new_chunk =
            poll(&from, 1, first ? POLL_INTERVAL_MS : 20) > 0 ? malloc(sizeof *new_chunk) : nullptr;
        if (new_chunk) {
            const ssize_t size = read(from.fd, new_chunk->bytes, CHUNK_SIZE);
            new_chunk->next = nullptr;
            new_chunk->due_at_ms = get_monotonic_ms() + delay_ms;
            new_chunk->size = size > 0 ? size : 0;
            char *target = memmem(new_chunk->bytes, (size_t)new_chunk->size, "corrupt-me",
                                  strlen("corrupt-me"));
            if (target && unlink(corrupt_path) == 0)
                *target ^= 1;
            from.fd = size > 0 ? from.fd : -1;
            *(first ? &last->next : &first) = new_chunk;
            last = new_chunk;
        }
        while (is_open && first && first->due_at_ms <= get_monotonic_ms() &&
               access(stall_path, F_OK) != 0) {
            chunk *sent = first;
            is_open =
                sent->size > 0 && access(disconnect_path, F_OK) != 0 &&
                send(pair->fds[!side], sent->bytes, (size_t)sent->size, MSG_NOSIGNAL) == sent->size;
            first = sent == last ? nullptr : sent->next;
            free(sent);
        }
    }
    shutdown(pair->fds[!side], access(disconnect_path, F_OK) == 0 ? SHUT_RDWR : SHUT_WR);
    for (chunk *next; first; first = next) {
        next = first->next;
        free(first);
    }
    if (++pair->ended_count == 2) {
        close(pair->fds[0]);
        close(pair->fds[1]);
        free(pair);
    }
    return nullptr;
}

static void proxy_connection(int client, const struct sockaddr_in *target)
{
    socket_pair *pair = calloc(1, sizeof *pair);
    const int server = socket(AF_INET, SOCK_STREAM, 0);
    if (!pair || access(disconnect_path, F_OK) == 0 ||
        connect(server, (const struct sockaddr *)target, sizeof *target) != 0) {
        close(client);
        close(server);
        free(pair);
        return;
    }
    pair->fds[0] = client;
    pair->fds[1] = server;
    setsockopt(client, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    setsockopt(server, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    for (int side = 0; side < 2; side++) {
        pthread_t thread;
        if (pthread_create(&thread, nullptr, forward_direction, pair) != 0)
            abort();
        pthread_detach(thread);
    }
}

int main(int argc, char **argv)
{
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    const int listener = socket(AF_INET, SOCK_STREAM, 0);
    if (argc != 4 || bind(listener, (struct sockaddr *)&address, sizeof address) != 0 ||
        listen(listener, SOMAXCONN) != 0 ||
        getsockname(listener, (struct sockaddr *)&address, &(socklen_t){sizeof address}) != 0)
        return 1;
    printf("%d\n", ntohs(address.sin_port));
    fflush(stdout);
    address.sin_port = htons((uint16_t)strtol(argv[1], nullptr, 10));
    delay_ms = strtol(argv[2], nullptr, 10);
    snprintf(disconnect_path, sizeof disconnect_path, "%s.cut", argv[3]);
    snprintf(stall_path, sizeof stall_path, "%s.frozen", argv[3]);
    snprintf(corrupt_path, sizeof corrupt_path, "%s.corrupt", argv[3]);
    for (int client; (client = accept(listener, nullptr, nullptr)) >= 0;)
        proxy_connection(client, &address);
    return 1;
}
