/* A webhook's URL, to which messages are posted. Errors name only its host and port, since any
 * other part of the URL may be a credential, and a response may quote the URL. */
#ifndef QB_WEBHOOK_ENDPOINT_H
#define QB_WEBHOOK_ENDPOINT_H

#include "message/message.h"
#include "webhook/response.h"

typedef struct webhook_endpoint webhook_endpoint;

typedef struct webhook_config {
    const char *url;
    const char *secret_file; /* nullptr for unsigned requests. */
    const char *ca_file;     /* nullptr for the system's CA certificates. */
    int64_t timeout_ms;      /* The maximum duration of a request. */
    int64_t grace_ms;        /* See webhook_cancel_requests(). */
} webhook_config;

/** Validates and copies @p config. Does not connect. */
qbr_status webhook_open(webhook_endpoint **out, const webhook_config *config, qbr_error *error);

/** Accepts nullptr. */
void webhook_close(webhook_endpoint *endpoint);

/** Posts @p message, and sets @p reason unless the result is WEBHOOK_ACCEPTED. Thread-safe. */
webhook_response webhook_post_message(webhook_endpoint *endpoint, const qb_message *message,
                                      qbr_error *reason);

/** Cancels all requests, `grace_ms` after the first call. Async-signal-safe. */
void webhook_cancel_requests(webhook_endpoint *endpoint);

#endif
