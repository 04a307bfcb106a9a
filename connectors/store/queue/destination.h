/* The queue or the topic that a sender writes to, with its current settings. Not thread-safe. */
#ifndef QB_STORE_QUEUE_DESTINATION_H
#define QB_STORE_QUEUE_DESTINATION_H

#include "store/queue/topic.h"

#define QB_UNMATCHED_REASON "no subscription of the topic matches the message"

/** To initialize, set the first four members and zero the others. */
typedef struct qb_destination {
    qb_store *store;
    qb_queue queue;
    /* The messages may have reached a subscriber on a broker before, with the same ids. */
    bool may_repeat_ids;
    const char *source_name; /* Of the queue that the messages are moved from, or nullptr. */

    bool has_subscriptions;
    qb_subscription_list list;
    QB_VECTOR(qb_selector *) selectors; /* One for each subscription. */
    bool has_broker;
    qb_id_generator nonce_generator;
    qb_buffer headers;
    qb_arena scratch;
} qb_destination;

/** Reads the limits and the subscriptions again, if they may have changed. Call this function
 * before the others. Fails if the source subscribes, since that move would never end. */
qbr_status destination_refresh(qb_destination *destination, qbr_error *error);

/** Fails with QBR_ITEM if the queue, or a subscriber that matches, could never hold @p message. */
qbr_status destination_check(qb_destination *destination, const qb_message *message,
                             qbr_error *error);

/** Whether @p destination is a topic that would dead-letter @p message. */
bool destination_is_unmatched(qb_destination *destination, const qb_message *message);

/** Adds @p message to @p writer, or its dead letter if it sets @p is_unmatched. Fails with
 * QBR_CAUSE_QUEUE_FULL for a change that no subscription matches, which must not be skipped. */
qbr_status destination_add(qb_destination *destination, pack_writer *writer,
                           const qb_message *message, bool *is_unmatched, qbr_error *error);

void destination_free(qb_destination *destination);

#endif
