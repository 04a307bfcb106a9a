/* The HTTP headers of a message's request. A message controls only Content-Type and the headers
 * that start with "qbridge-", and cannot put a control character in either. */
#ifndef QB_WEBHOOK_HEADERS_H
#define QB_WEBHOOK_HEADERS_H

#include "message/message.h"
#include "webhook/signature.h"

typedef struct webhook_headers {
    QB_VECTOR(const char *) lines; /* For http_post_request.headers. Points into `text`. */
    qb_buffer text;
} webhook_headers;

/** Returns false if out of memory. Call webhook_headers_free() on @p out in either case. */
bool webhook_headers_build(webhook_headers *out, const qb_message *message,
                           const webhook_signer *signer);

void webhook_headers_free(webhook_headers *headers);

#endif
