/* The result of one request to a webhook. */
#ifndef QB_WEBHOOK_RESPONSE_H
#define QB_WEBHOOK_RESPONSE_H

#include <stdint.h>

typedef enum webhook_result {
    WEBHOOK_ACCEPTED,     /* 2xx. */
    WEBHOOK_INVALID,      /* The status says that the message is invalid, such as 400. */
    WEBHOOK_FAILED,       /* 5xx, a timeout, or any result that is not listed here. */
    WEBHOOK_THROTTLED,    /* 429, or 503 with Retry-After. */
    WEBHOOK_UNREACHABLE,  /* There is no connection, so nothing was sent. */
    WEBHOOK_UNVERIFIED,   /* Likewise, because the server's certificate cannot be verified. */
    WEBHOOK_WRONG_TARGET, /* The status says that the URL or the credentials are wrong. */
    WEBHOOK_GONE          /* 410. */
} webhook_result;

typedef struct webhook_response {
    webhook_result result;
    int64_t retry_after_ms; /* 0 if the response has no valid Retry-After in the future. */
} webhook_response;

#endif
