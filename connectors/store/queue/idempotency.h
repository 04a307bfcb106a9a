/* Idempotent sends, for network requests that may be delivered twice. */
#ifndef QB_STORE_QUEUE_IDEMPOTENCY_H
#define QB_STORE_QUEUE_IDEMPOTENCY_H

#include "store/catalog/tokens.h"
#include "store/queue/queue.h"

enum {
    QB_REQUEST_RETENTION_MS = 7 * 24 * 3600 * 1000
};

typedef struct qb_request {
    const qb_queue *queue;
    const pack_writer *messages;
    const char *token;
    const char *key; /* The idempotency key, or nullptr for none. */
    qb_digest digest;
    qb_id first_id;          /* The first message's id. For a duplicate, set to the original's. */
    int64_t unmatched_count; /* For a duplicate, replaced like `first_id`. */
    bool is_duplicate;       /* Output. */
} qb_request;

/** Stores the messages and the key in one write, unless the key exists. Fails with QBR_CAUSE_EXISTS
 * if the key exists with a different digest. */
qbr_status qb_request_send(qb_store *store, qb_request *request, qbr_error *error);

#endif
