/* A second node, "east", which the test's own node has as a peer. */
#ifndef QB_HARNESS_PEERS_H
#define QB_HARNESS_PEERS_H

#include "harness/database.h"

/* Prefixes for a qbridge subcommand that runs on the peer node. */
#define ON_PEER "qbridge --node east "
#define RELEASE_ON_PEER "$UNSANITIZED --node east "

/* curl, with a token that may send and receive on the peer. $API is the peer's HTTP API root. */
#define CURL "curl -sS --noproxy '*' -H \"Authorization: Bearer $(<east.token)\" "

/** A free loopback port outside the kernel's ephemeral range. */
int find_free_port(void);

/** cmocka setups: setup_node(), and the peer "east" with its own queue "q". Only
 * setup_online_peer() starts the peer's server. */
int setup_offline_peer(void **state);
int setup_online_peer(void **state);

int get_peer_port(void);

/** Starts the peer's server. @p prefix is the program, preceded by any environment variables. */
pid_t start_peer_server_with(const char *prefix, const char *options);
pid_t start_peer_server(void);

/** Stops the peer's server with SIGTERM, and checks its exit status and its log for sanitizer
 * reports. */
void stop_peer_server(void);

/** Starts a fault-proxy proxy called @p name to @p target_port, and returns its listening port. */
int start_fault_proxy(const char *name, int target_port);

long get_peer_queue_depth(const char *queue);

#endif
