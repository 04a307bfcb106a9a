/** @file
 * Other nodes. A peer is a node to which this node may send requests, and a token authorizes
 * requests to this node. The directory is a table, in a database that nodes share, of the queues
 * that they have published.
 */
#ifndef QBRIDGE_PEER_H
#define QBRIDGE_PEER_H

#include <qbridge/queue.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct qbr_peer {
    size_t size;
    const char *name;       /**< Up to 64 letters, digits, dots, dashes and underscores. */
    const char *url;        /**< https, or http to a loopback address. */
    const char *token_file; /**< Read at each connection. The node keeps only its path. */
    const char *ca_file;    /**< The CA of the peer's certificate, or NULL for the system's. */
} qbr_peer;

#define QBR_PEER_INIT {.size = sizeof(qbr_peer)}

typedef void qbr_peer_fn(void *context, const qbr_peer *peer);

/** Adds a peer, or replaces the peer with the same name. Sends no request to the peer. */
QBR_API qbr_status qbr_peer_add(qbr_node *node, const qbr_peer *peer, qbr_error *error);
QBR_API qbr_status qbr_peer_list(qbr_node *node, qbr_peer_fn *visit, void *context,
                                 qbr_error *error);

/** Messages for the peer stay in their outgoing queues. */
QBR_API qbr_status qbr_peer_remove(qbr_node *node, const char *name, qbr_error *error);

/** What a token allows. Combine them with "|". */
typedef enum qbr_right {
    QBR_MAY_PEEK = 1,
    QBR_MAY_SEND = 2,
    QBR_MAY_RECEIVE = 4,    /**< Includes QBR_MAY_PEEK. */
    QBR_MAY_ADMINISTER = 8, /**< Requeue dead letters, and all other rights. */
    QBR_MAY_MONITOR = 16    /**< See depths, jobs, metrics and health, but no message. */
} qbr_right;

enum {
    QBR_TOKEN_SIZE = 69
};

typedef struct qbr_token_info {
    const char *name;
    unsigned rights;
    const char *queues;
    int64_t created_at;
} qbr_token_info;

typedef void qbr_token_fn(void *context, const qbr_token_info *token);

/**
 * Writes a new token to @p out. The node keeps only a digest, so the token cannot be
 * shown again.
 *
 * @param queues The comma-separated queue names that the token applies to, where "*" is any text.
 *               NULL for all.
 */
QBR_API qbr_status qbr_token_create(char out[QBR_TOKEN_SIZE], qbr_node *node, const char *name,
                                    unsigned rights, const char *queues, qbr_error *error);
QBR_API qbr_status qbr_token_list(qbr_node *node, qbr_token_fn *visit, void *context,
                                  qbr_error *error);

/** A server rejects the token from its next request on. */
QBR_API qbr_status qbr_token_revoke(qbr_node *node, const char *name, qbr_error *error);

/**
 * Gives the node a @p name, and the address of the database that has its @p directory. Either may
 * be NULL to leave that setting unchanged. A node that joins a directory with no name uses the host
 * name.
 *
 * The address is stored without its password, and is rejected if a connection without the password
 * fails.
 */
QBR_API qbr_status qbr_node_join(qbr_node *node, const char *name, const char *directory,
                                 qbr_error *error);

/** Fails if @p address is on a broker, or if @p node has no directory. Call this function before
 * creating a queue that must be public. Does no network I/O. */
QBR_API qbr_status qbr_queue_check_publish(qbr_node *node, const char *address, qbr_error *error);

/** Lists a queue of this node in the directory, under a permanent id. */
QBR_API qbr_status qbr_queue_publish(qbr_queue *queue, qbr_error *error);

typedef struct qbr_listing {
    const char *address; /**< "PUBLIC=" and its id. */
    const char *queue;
    const char *node_name;
    const char *node_id;
} qbr_listing;

typedef void qbr_listing_fn(void *context, const qbr_listing *listing);

/** Calls @p visit for each public queue whose name matches @p pattern, where "*" is any text. */
QBR_API qbr_status qbr_queue_locate(qbr_node *node, const char *pattern, qbr_listing_fn *visit,
                                    void *context, qbr_error *error);

#ifdef __cplusplus
}
#endif

#endif
