/* An HTTP/1.1 client with a pool of keep-alive sockets. An http_client is thread-safe. */
#ifndef QB_HTTP_CLIENT_H
#define QB_HTTP_CLIENT_H

#include "base/buffer.h"

typedef struct http_client http_client;

/** Loads libcurl, unless already loaded. */
qbr_status http_client_open(http_client **out, qbr_error *error);
void http_client_close(http_client *client);

typedef struct http_post_request {
    const char *url;
    const char *const *headers; /* Each is "Name: value". Terminated by nullptr. */
    qb_span body;
    const char *ca_file;   /* nullptr or empty for the system's CA certificates. */
    int64_t timeout_ms;    /* The maximum time without any bytes transferred. */
    bool is_total_timeout; /* `timeout_ms` limits the whole request instead. */
    int cancel_fd;         /* The request is cancelled once this is readable. -1 for none. */
    size_t max_reply_bytes;
    bool accepts_partial_reply; /* A final status code is a success, even if the transfer fails. */
    /* HTTP/1.1 would pair a second reply to one request with the next request, so a connection that
     * has unread bytes is not reused. */
    bool checks_surplus;
    const char *reply_header_name; /* See http_reply.header. */
} http_post_request;

typedef struct http_reply {
    long status_code;
    char content_type[128]; /* Empty if the reply has none. */
    char header[64];        /* The value of the header `reply_header_name`, or empty. */
    bool is_unsent;         /* After a failure: no connection could be opened. */
    qb_buffer *body;        /* Input: the buffer to append the body to. */
} http_reply;

/**
 * Sends a POST request. A complete reply is a success, whatever its status code.
 *
 * The server may receive @p request twice, since libcurl resends the request if a pooled socket was
 * closed.
 *
 * @return QBR_TRANSIENT with QBR_CAUSE_DISCONNECTED if there is no reply, in which case @p request
 *         may still take effect; QBR_FAILED with QBR_CAUSE_REFUSED if the server's certificate
 *         cannot be verified. The caller adds the server's name to @p error.
 */
qbr_status http_client_post(http_client *client, const http_post_request *request,
                            http_reply *reply, qbr_error *error);

#endif
