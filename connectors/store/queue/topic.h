/* The subscriptions of topics: see schemas/store/topics.sql. */
#ifndef QB_STORE_QUEUE_TOPIC_H
#define QB_STORE_QUEUE_TOPIC_H

#include "message/selector.h"
#include "store/engine/db.h"
#include "store/queue/queue.h"

/** Does nothing if @p queue has the subscription already. Uses the subject and the fields of
 * @p conditions. */
qbr_status qb_topic_subscribe(qb_store *store, const qb_queue *topic, const qb_queue *queue,
                              const qb_conditions *conditions, qbr_error *error);

/** Removes every subscription of the queue @p queue_name to @p topic. */
qbr_status qb_topic_unsubscribe(qb_store *store, const qb_queue *topic, const char *queue_name,
                                qbr_error *error);

typedef struct qb_subscription {
    qb_queue queue;
    qb_conditions conditions;
} qb_subscription;

/** Those of one queue are consecutive. */
typedef struct qb_subscription_list {
    QB_VECTOR(qb_subscription) subscriptions;
    qb_arena arena;
} qb_subscription_list;

/** Appends the subscriptions of @p topic_id to @p list. */
qbr_status topic_read_subscriptions(store_db *db, int64_t topic_id, qb_subscription_list *list,
                                    qbr_error *error);
qbr_status qb_topic_list_subscriptions(qb_store *store, const qb_queue *topic,
                                       qb_subscription_list *list, qbr_error *error);
void qb_subscription_list_free(qb_subscription_list *list);

#endif
