/** @file
 * A server lets peers and HTTP clients use a node's queues, and in the background forwards its
 * outgoing messages, expires old messages and runs recovery. A node has at most one server. One
 * thread may use the handle at a time.
 */
#ifndef QBRIDGE_SERVER_H
#define QBRIDGE_SERVER_H

#include <qbridge/node.h>
#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct qbr_server qbr_server;

typedef struct qbr_server_options {
    size_t size;
    /** "HOST:PORT", by default "127.0.0.1:7801". Port 0 is any free port. A non-loopback address
     * requires TLS. */
    const char *listen;
    const char *tls_cert; /**< The path of a PEM file with the certificate and its chain. */
    const char *tls_key;
    /** By default 1024. Each takes a thread and a file descriptor. */
    unsigned max_connections;
} qbr_server_options;

#define QBR_SERVER_OPTIONS_INIT {.size = sizeof(qbr_server_options)}

/** Fails as qbr_server_start() would for an error in @p options or their files. */
QBR_API qbr_status qbr_server_check(const qbr_server_options *options, qbr_error *error);

/** Starts to serve, on threads of its own. Errors go to the node's log. */
QBR_API qbr_status qbr_server_start(qbr_server **out, qbr_node *node,
                                    const qbr_server_options *options, qbr_error *error);

/** Reads the certificate again, and applies new options. A change closes the open connections, but
 * ends no lease. After a failure the server keeps its previous configuration. */
QBR_API qbr_status qbr_server_reload(qbr_server *server, const qbr_server_options *options,
                                     qbr_error *error);

/** Returns a URL such as "http://127.0.0.1:7801", which is valid until the next reload. */
QBR_API const char *qbr_server_url(const qbr_server *server);

/** The status of a job that runs alongside the server. */
typedef struct qbr_job_report {
    size_t size;
    const char *name;
    const char *schedule; /**< Human-readable, such as "offer, every 5m". */
    bool running;
    bool stalled;         /**< This makes the server unhealthy. */
    int64_t succeeded_at; /**< Like `failed_at`, 0 for never. */
    int64_t failed_at;
    const char *failure;
    /** The addresses of the queues that the job reads and writes, or NULL. A token sees the job if
     * the token may monitor one of them. If both are NULL, the token must cover every queue. */
    const char *from;
    const char *to;
} qbr_job_report;

#define QBR_JOB_REPORT_INIT {.size = sizeof(qbr_job_report)}

/** Replaces the jobs that the console, the metrics and the health check show. */
QBR_API qbr_status qbr_server_report_jobs(qbr_server *server, const qbr_job_report *jobs,
                                          size_t count, qbr_error *error);

/** Lets the in-flight requests finish, releases the leased messages, and frees @p server. */
QBR_API void qbr_server_stop(qbr_server *server);

#ifdef __cplusplus
}
#endif

#endif
