/** @file
 * Queues. Any number of threads can share a qbr_queue.
 *
 * An address is a name, whose letter case is ignored. As in MSMQ, ".\" or ".\private$\" may come
 * before the name. Every node has the queues "dead-xact" and "dead-letter".
 *
 * "tokyo/offered" is a queue on a peer (see qbridge/peer.h), and "PUBLIC=<id>" one that the
 * directory lists. A send to either commits to a local outgoing queue, from which a server or a
 * QBR_FORWARD job delivers the message. Every other call goes to the peer, and fails with
 * QBR_TRANSIENT if the peer is unreachable.
 *
 * A URL with one of the schemes from qbr_broker_list() is a queue on a broker. Such a queue can be
 * created, described, watched, and sent to in the same way. Only a move or a processor can read
 * such a queue.
 */
#ifndef QBRIDGE_QUEUE_H
#define QBRIDGE_QUEUE_H

#include <qbridge/message.h>
#include <qbridge/tx.h>

#ifdef __cplusplus
extern "C" {
#endif

/** The dead-letter queues of every node, for transactional and for plain messages. */
#define QBR_DEAD_XACT_QUEUE "dead-xact"
#define QBR_DEAD_LETTER_QUEUE "dead-letter"

typedef struct qbr_queue qbr_queue;
typedef struct qbr_cursor qbr_cursor;

typedef enum qbr_queue_kind {
    /** Accepts only messages that are sent in a transaction, and loses none. */
    QBR_QUEUE_TRANSACTIONAL,
    /** Accepts only messages that are sent outside a transaction, and loses none. */
    QBR_QUEUE_PLAIN,
    /** Plain, and skips fsync: a power failure may undo its latest sends and receives. */
    QBR_QUEUE_EXPRESS
} qbr_queue_kind;

typedef struct qbr_queue_options {
    size_t size;
    qbr_queue_kind kind;
    /** A quota. When the quota is reached, sends fail, and nothing is dropped. */
    int64_t max_bytes;
    /** The largest body: 16 MiB by default, and at most 512 MiB. */
    int64_t max_message_bytes;
    /** How long to keep the messages that have left the queue: see qbridge/history.h. */
    int64_t retain_ms;
    /** For a Kafka topic. By default, the broker decides. */
    int64_t partition_count;
} qbr_queue_options;

#define QBR_QUEUE_OPTIONS_INIT {.size = sizeof(qbr_queue_options)}

/** For qbr_queue_set(). The members are as in qbr_queue_options, and -1 leaves one unchanged. */
typedef struct qbr_queue_settings {
    size_t size;
    int64_t max_bytes;
    int64_t max_message_bytes;
    int64_t retain_ms;
} qbr_queue_settings;

#define QBR_QUEUE_SETTINGS_INIT {sizeof(qbr_queue_settings), -1, -1, -1}

typedef struct qbr_queue_info {
    const char *name;
    qbr_queue_kind kind;
    bool holds_dead_letters;
    /** Includes messages that are delayed, or received by a transaction that is still open. */
    int64_t depth;
    int64_t bytes; /**< -1 on a broker, which counts only the messages that are ready. */
    int64_t max_bytes;
    int64_t max_message_bytes; /**< -1 on a broker. */
    /** When the message that has been ready longest arrived, or 0. */
    int64_t oldest_at;
    /** `public_id`, `destination` and `trouble` may be NULL. */
    const char *public_id;
    const char *destination; /**< For an outgoing queue, the address that its messages wait for. */
    const char *trouble;     /**< For an outgoing queue, why the last delivery attempt failed. */
    int64_t retain_ms;
    /** The history has every message that left from this time on. 0 without retention. */
    int64_t retained_since;
    bool is_topic;
} qbr_queue_info;

typedef void qbr_queue_fn(void *context, const qbr_queue_info *queue);

/** Returns "transactional", "plain" or "express". @p kind must be valid. */
QBR_API const char *qbr_queue_get_kind_name(qbr_queue_kind kind);

/** These two functions format @p queue as one line of JSON, or as a "name: value" line for each
 * member. The caller passes the result to free(). They return NULL if memory allocation fails. */
QBR_API char *qbr_queue_info_to_json(const qbr_queue_info *queue);
QBR_API char *qbr_queue_info_to_text(const qbr_queue_info *queue);

enum {
    QBR_NO_WAIT = 0,
    QBR_WAIT_FOREVER = -1
};

/** Fails with QBR_USAGE unless @p address could name a new queue. */
QBR_API qbr_status qbr_queue_check_name(const char *address, qbr_error *error);

/**
 * Creates a queue. A name has up to 124 letters, digits, dots, dashes and underscores.
 *
 * Succeeds if the queue exists with the same @p options, which may be NULL. With
 * different options, the cause is QBR_CAUSE_EXISTS.
 */
QBR_API qbr_status qbr_queue_create(qbr_node *node, const char *address,
                                    const qbr_queue_options *options, qbr_error *error);

/** Calls @p visit for each queue. */
QBR_API qbr_status qbr_queue_list(qbr_node *node, qbr_queue_fn *visit, void *context,
                                  qbr_error *error);

/** Opens a queue that exists. For a queue on a peer, existence is not checked yet. */
QBR_API qbr_status qbr_queue_open(qbr_queue **out, qbr_node *node, const char *address,
                                  qbr_error *error);
QBR_API void qbr_queue_close(qbr_queue *queue);

/** Returns the address in canonical form, such as "tokyo/offered". */
QBR_API const char *qbr_queue_address(const qbr_queue *queue);

/** For a queue on a peer, returns the name of its outgoing queue, and otherwise NULL. */
QBR_API const char *qbr_queue_outgoing(const qbr_queue *queue);

/** For a queue on a peer, this function and qbr_queue_body_limit() describe the outgoing queue. */
QBR_API qbr_queue_kind qbr_queue_kind_of(const qbr_queue *queue);

/** Returns the maximum body size that the queue accepted when it was opened, or last sent to. */
QBR_API size_t qbr_queue_body_limit(const qbr_queue *queue);

/** Calls @p visit once. The cost is independent of the queue's depth. */
QBR_API qbr_status qbr_queue_describe(qbr_queue *queue, qbr_queue_fn *visit, void *context,
                                      qbr_error *error);

/**
 * Asks the broker of @p queue whether the queue can discard messages, for example at a length
 * limit. Succeeds for a queue that is not on a broker.
 *
 * @return QBR_FAILED with QBR_CAUSE_MISFIT if the queue can discard messages. Any other failure
 *         means that the check could not be made.
 */
QBR_API qbr_status qbr_queue_check_retention(qbr_queue *queue, qbr_error *error);

/** Changes a local queue in place, also for the senders that have it open. Messages over a new
 * limit stay in the queue. A shorter retention deletes the older history. */
QBR_API qbr_status qbr_queue_set(qbr_queue *queue, const qbr_queue_settings *settings,
                                 qbr_error *error);

/** Destroys the messages that no transaction holds, and counts them in @p purged. */
QBR_API qbr_status qbr_queue_purge(qbr_queue *queue, int64_t *purged, qbr_error *error);

/** Fails if qbr_queue_delete() would refuse @p queue even when empty. */
QBR_API qbr_status qbr_queue_check_delete(qbr_queue *queue, qbr_error *error);

/** Deletes a queue, which must be empty, with its history. The handle must still be closed. */
QBR_API qbr_status qbr_queue_delete(qbr_queue *queue, qbr_error *error);

/**
 * Sends a copy of @p message, and sets the id and send time of @p message.
 *
 * A transactional queue needs a @p tx, and makes the message visible when @p tx commits. A plain
 * queue takes NULL, or a @p tx from qbr_tx_begin_plain().
 *
 * @return QBR_ITEM with QBR_CAUSE_TOO_LARGE, or QBR_TRANSIENT with QBR_CAUSE_QUEUE_FULL, which in a
 *         transaction may come from the commit instead.
 */
QBR_API qbr_status qbr_queue_send(qbr_queue *queue, qbr_tx *tx, qbr_message *message,
                                  qbr_error *error);

/**
 * Receives the first message that matches @p selector (which may be NULL), waiting up to
 * @p timeout_ms.
 *
 * The message leaves the queue when @p tx commits, and returns to its position otherwise. With no
 * @p tx, the message has left when the call returns. The caller frees @p *out with
 * qbr_message_free().
 *
 * A transaction can receive several messages of one group. Until it ends, no other receiver gets
 * any.
 *
 * After 16 receives from a local queue, a transaction prefetches: one more message for each 16, and
 * at most 1,024. Other receivers cannot get the prefetched messages until the transaction ends, and
 * a message of higher priority that arrives meanwhile comes after them.
 *
 * @return QBR_TIMEOUT if nothing arrived, which is not a failure and leaves @p error unset.
 *         QBR_UNKNOWN, with no @p tx, if you have the message but a copy may also be in the queue.
 */
QBR_API qbr_status qbr_queue_receive(qbr_message **out, qbr_queue *queue, qbr_tx *tx,
                                     const qbr_selector *selector, int64_t timeout_ms,
                                     qbr_error *error);

/** Opens a cursor that peeks at the ready messages in order, without removing or locking any. One
 * thread may use a cursor at a time. */
QBR_API qbr_status qbr_cursor_open(qbr_cursor **out, qbr_queue *queue, const qbr_selector *selector,
                                   qbr_error *error);

/**
 * Sets @p out to the next message, which is valid until @p cursor is next used. The message may
 * already have been received.
 *
 * @return QBR_TIMEOUT at the end. A later call continues with messages that have since been
 *         appended.
 */
QBR_API qbr_status qbr_cursor_next(const qbr_message **out, qbr_cursor *cursor, qbr_error *error);

QBR_API void qbr_cursor_close(qbr_cursor *cursor);

#ifdef __cplusplus
}
#endif

#endif
