/** @file
 * What became of a message. A queue with `retain_ms` keeps the messages that have left it, which a
 * QBR_REPLAY job can send again.
 */
#ifndef QBRIDGE_HISTORY_H
#define QBRIDGE_HISTORY_H

#include <qbridge/message.h>
#include <qbridge/node.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef enum qbr_message_state {
    QBR_STATE_READY,    /**< In its queue, though possibly behind an earlier one of its group. */
    QBR_STATE_DELAYED,  /**< Until `due_at`, also for a retry. */
    QBR_STATE_HELD,     /**< Leased, or received by a transaction that has not ended. */
    QBR_STATE_ARRIVING, /**< Sent by a transaction that has not ended. */
    QBR_STATE_QUARANTINED,
    /* In these states the message has left its queue, at `left_at`. */
    QBR_STATE_RECEIVED,
    QBR_STATE_MOVED,
    QBR_STATE_TAKEN,
    QBR_STATE_REJECTED, /**< Dead-lettered, or dropped if it was disposable. */
    QBR_STATE_EXPIRED,  /**< Likewise. */
    QBR_STATE_PURGED
} qbr_message_state;

/** Returns a name such as "ready". @p state must be valid. */
QBR_API const char *qbr_message_get_state_name(qbr_message_state state);

/** One stay of a message in a queue. A time that does not apply is 0. */
typedef struct qbr_trace_record {
    const char *queue;
    qbr_message_state state;
    const qbr_message *message;
    int64_t arrived_at;
    int64_t due_at;
    int64_t left_at;
    /** The queue that the message was moved to, the table that it was taken into, or the token that
     * received it through the server. Otherwise NULL. */
    const char *destination;
    const char *transaction; /**< The id of the transaction that holds the message, or NULL. */
} qbr_trace_record;

typedef void qbr_trace_fn(void *context, const qbr_trace_record *record);

/** Calls @p visit for each queue of @p node that has or retains the message @p id, in order of
 * arrival, and never if the node does not know the id. Reads all the messages of the node. */
QBR_API qbr_status qbr_node_trace(qbr_node *node, const char *id, qbr_trace_fn *visit,
                                  void *context, qbr_error *error);

/** Parses an ISO 8601 date or time, which without a zone is local, or an age such as "24h". */
QBR_API qbr_status qbr_time_parse(int64_t *out, const char *text, qbr_error *error);

#ifdef __cplusplus
}
#endif

#endif
