#include "harness/peers.h"

#include <arpa/inet.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

static int peer_port;
static pid_t server_pid;

int find_free_port(void)
{
    static uint64_t seed;
    seed = seed ? seed : (uint64_t)getpid();
    for (;;) {
        const int port_number = 10000 + (int)random_below(&seed, 10000);
        const struct sockaddr_in address = {.sin_family = AF_INET,
                                            .sin_port = htons((uint16_t)port_number),
                                            .sin_addr = {htonl(INADDR_LOOPBACK)}};
        const int socket_fd = socket(AF_INET, SOCK_STREAM, 0);
        const bool is_free =
            bind(socket_fd, (const struct sockaddr *)&address, sizeof address) == 0;
        close(socket_fd);
        if (is_free)
            return port_number;
    }
}

int setup_offline_peer(void **state)
{
    setup_node(state);
    peer_port = find_free_port();
    setenv("API", format_string("http://127.0.0.1:%d/v1", peer_port), 1);
    expect_ok(RELEASE_ON_PEER
              "queue create q && " RELEASE_ON_PEER
              "token create west --allow send,receive >east.token && "
              "$UNSANITIZED peer add east http://127.0.0.1:%d --token-file east.token",
              peer_port);
    return 0;
}

int setup_online_peer(void **state)
{
    setup_offline_peer(state);
    start_peer_server();
    return 0;
}

int get_peer_port(void)
{
    return peer_port;
}

pid_t start_peer_server_with(const char *prefix, const char *options)
{
    unlink("east.log");
    server_pid = start_shell("exec env %s --node east serve --listen 127.0.0.1:%d %s 2>east.log",
                             prefix, peer_port, options);
    wait_until("grep -q 'listening on' east.log");
    return server_pid;
}

pid_t start_peer_server(void)
{
    return start_peer_server_with("qbridge", "");
}

void stop_peer_server(void)
{
    kill(server_pid, SIGTERM);
    const int status = wait_for_exit(server_pid);
    expect_exit(status, "cat east.log >&2");
}

int start_fault_proxy(const char *name, int target_port)
{
    start_shell("exec fault-proxy %d 0 %s >%s.port", target_port, name, name);
    wait_until("test -s %s.port", name);
    return (int)strtol(capture_output("cat %s.port", name), nullptr, 10);
}

long get_peer_queue_depth(const char *queue)
{
    return get_queue_depth(format_string("%s --node east", queue));
}
