/* The message type that all connectors share. A qb_message owns none of its bytes. */
#ifndef QB_MESSAGE_MESSAGE_H
#define QB_MESSAGE_MESSAGE_H

#include "base/arena.h"
#include "base/buffer.h"
#include "base/vector.h"
#include "format/id.h"

enum {

    QB_MAX_PRIORITY = 7,
    QB_DEFAULT_PRIORITY = 3,
    QB_DEFAULT_BODY_LIMIT = 16 << 20,
    QB_MAX_BODY_LIMIT = 512 << 20,
    QB_LABEL_LIMIT = 1024, /* Subject, content type, correlation id and group. */
    QB_HEADERS_LIMIT = 64 << 10
};

#define QB_JSON_TYPE "application/json"
#define QB_XML_TYPE "application/xml"

/* The headers of a dead letter. */
#define QB_DEAD_REASON "dead-reason"
#define QB_DEAD_ORIGIN "dead-origin"
#define QB_EXPIRED "its time to live ran out"
/* In an outgoing queue, a message with this header expires at its delivery timeout. The value is
 * the `expires_at` that applies after delivery. */
#define QB_EXPIRY_AFTER_DELIVERY "qbridge-expires-at"
/* Where a message from a peer goes on expiry: the name of a return queue, a space, and the
 * origin for its dead letter. */
#define QB_RETURN_PATH "qbridge-return-path"
/* In a broker's outgoing queue, a message that may have been delivered before has this header, with
 * a new nonce each time. The nonce makes this delivery's id differ from the previous one's. */
#define QB_DELIVERY_NONCE "qbridge-hop"

/** The kind of queue that a message in an outgoing queue requires. Packs store these values. */
typedef enum qb_target_queue_kind {
    QB_TARGET_TRANSACTIONAL = 0,
    QB_TARGET_NON_TRANSACTIONAL = 1,
    QB_TARGET_ANY = 2
} qb_target_queue_kind;

typedef struct qb_message {
    qb_id id;
    qb_span body;
    qb_span subject;
    qb_span content_type;
    qb_span correlation_id;
    qb_span group;
    qb_span headers; /* Name, NUL, value, NUL, for each. */
    /* Milliseconds since 1970. An `expires_at` of 0 is "never", and a `due_at` of 0
     * "immediately". */
    int64_t sent_at;
    int64_t expires_at;
    int64_t due_at;
    int32_t attempts;
    uint8_t priority;
    uint8_t target_queue_kind; /* A qb_target_queue_kind. */
    bool is_disposable;        /* Dropped, rather than dead-lettered, on failure or expiry. */
} qb_message;

typedef QB_VECTOR(qb_message) qb_message_vector;

/** Copies the bytes of @p message into @p arena. Labels equal to those of @p previous, which may be
 * nullptr, are shared with @p previous. */
void qb_message_copy_to_arena(qb_message *message, const qb_message *previous, qb_arena *arena);

/** Returns the size of @p message for batch limits and quotas. */
static inline size_t qb_message_get_size(const qb_message *message)
{
    return message->body.size + message->subject.size + message->correlation_id.size +
           message->group.size + message->headers.size;
}

static inline qb_span qb_id_to_span(const qb_id *id)
{
    return (qb_span){(const char *)id->bytes, sizeof id->bytes};
}

static inline bool qb_id_equal(const qb_id *a, const qb_id *b)
{
    return qb_span_equal(qb_id_to_span(a), qb_id_to_span(b));
}

static inline uint64_t qb_message_hash_id(const qb_message *message)
{
    return qb_span_hash(qb_id_to_span(&message->id), 0);
}

/** Fails with QBR_ITEM if the message is over a limit. */
qbr_status qb_message_check(const qb_message *message, size_t body_limit, qbr_error *error);

/** Removes the first header from @p remaining. @p name and @p value are NUL-terminated. Returns
 * false if there are no more headers. */
bool qb_headers_next(qb_span *remaining, qb_span *name, qb_span *value);

/** Returns the value of header @p name, or "no value". */
qb_span qb_headers_find(qb_span headers, qb_span name);

void qb_headers_add(qb_buffer *headers, qb_span name, qb_span value);

bool qb_is_routing_header(qb_span name);

/** Appends @p headers, except those that qb_is_routing_header() matches. */
void qb_headers_add_without_routing(qb_buffer *out, qb_span headers);
/** Appends @p headers, except the routing headers, QB_DEAD_REASON and QB_DEAD_ORIGIN. */
void qb_headers_add_for_requeue(qb_buffer *out, qb_span headers);

/** Prepares a message of an outgoing queue for delivery. If @p message has an `expires_at`, applies
 * QB_EXPIRY_AFTER_DELIVERY and strips the routing headers. Returns false if an allocation fails. */
bool qb_message_strip_routing_headers(qb_message *message, qb_arena *arena);

/** Makes @p message a dead letter, whose headers are built in @p scratch. */
void qb_message_dead_letter(qb_message *message, const char *origin, const char *reason,
                            qb_buffer *scratch);

#endif
