/** @file
 * Topics. A topic is opened with qbr_queue_open(), and its name is accepted wherever a destination
 * queue's is. Every subscriber that matches a message gets it, in the sender's transaction. A
 * message that no subscription matches goes to "dead-xact", except for a sync's change, whose send
 * fails with QBR_CAUSE_QUEUE_FULL. A topic cannot be read.
 */
#ifndef QBRIDGE_TOPIC_H
#define QBRIDGE_TOPIC_H

#include <qbridge/queue.h>

#ifdef __cplusplus
extern "C" {
#endif

/** Creates a topic, unless it exists. Topics and queues share their names. */
QBR_API qbr_status qbr_topic_create(qbr_node *node, const char *topic, qbr_error *error);

/** Deletes a topic and its subscriptions. The subscribers keep their messages. */
QBR_API qbr_status qbr_topic_delete(qbr_node *node, const char *topic, qbr_error *error);

/**
 * Gives @p queue, which is local, on a peer or on a broker, the later messages of @p topic that
 * match @p selector. Only its `subject` and `fields` may be set, and NULL matches every message.
 *
 * A queue with several subscriptions gets a message once, if any of them matches.
 */
QBR_API qbr_status qbr_topic_subscribe(qbr_node *node, const char *topic, const char *queue,
                                       const qbr_selector *selector, qbr_error *error);

/** Removes every subscription of @p queue to @p topic. */
QBR_API qbr_status qbr_topic_unsubscribe(qbr_node *node, const char *topic, const char *queue,
                                         qbr_error *error);

typedef struct qbr_subscription {
    const char *topic;
    const char *queue;         /**< Its address, or NULL for a topic without subscriptions. */
    const char *subject;       /**< Or NULL. */
    const char *const *fields; /**< Ends with NULL. */
} qbr_subscription;

typedef void qbr_subscription_fn(void *context, const qbr_subscription *subscription);

/** Calls @p visit for each subscription, and for each topic that has none. */
QBR_API qbr_status qbr_topic_list(qbr_node *node, qbr_subscription_fn *visit, void *context,
                                  qbr_error *error);

QBR_API bool qbr_queue_is_topic(const qbr_queue *queue);

/** Returns how many messages that were sent in @p tx matched no subscription, and so become dead
 * letters when @p tx commits. */
QBR_API uint64_t qbr_tx_count_unmatched(const qbr_tx *tx);

#ifdef __cplusplus
}
#endif

#endif
