#include <qbridge/topic.h>

#include <stdio.h>

#include "client/message.h"
#include "client/queue.h"
#include "client/tx.h"
#include "node/address.h"
#include "store/queue/removal.h"

static qbr_status parse_topic_name(queue_address *out, const char *name, qbr_error *error)
{
    if (address_parse_queue(out, name, error) != QBR_OK)
        return error->status;
    return out->kind == ADDRESS_LOCAL
               ? QBR_OK
               : qb_fail(error, QBR_USAGE,
                         "a topic is managed on its own node, by an unqualified name");
}

static qbr_status find_topic(qb_queue *out, qbr_node *node, const char *name, qbr_error *error)
{
    queue_address parsed;
    if (parse_topic_name(&parsed, name, error) != QBR_OK)
        return error->status;
    if (qb_queue_find(node->store, parsed.name, out, error) == QBR_OK)
        return out->is_topic ? QBR_OK
                             : qb_fail_as(error, QBR_FAILED, QBR_CAUSE_EXISTS,
                                          "\"%s\" is a queue, not a topic", out->name);
    if (error->cause != QBR_CAUSE_NOT_FOUND)
        return error->status;
    (void)qb_fail_as(error, QBR_FAILED, QBR_CAUSE_NOT_FOUND, "topic \"%s\" does not exist",
                     parsed.name);
    qb_error_set_hint(
        error, "\"qbridge topic list\" lists the topics, and \"qbridge topic create\" creates one");
    return QBR_FAILED;
}

qbr_status qbr_topic_create(qbr_node *node, const char *topic, qbr_error *error)
{
    queue_address parsed;
    qb_queue queue = {.kind = QB_TRANSACTIONAL, .is_topic = true};
    if (parse_topic_name(&parsed, topic, error) != QBR_OK)
        return error->status;
    snprintf(queue.name, sizeof queue.name, "%s", parsed.name);
    const qbr_status status = qb_queue_create(node->store, &queue, error);
    return status != QBR_OK && error->cause == QBR_CAUSE_EXISTS
               ? find_topic(&queue, node, topic, error)
               : status;
}

qbr_status qbr_topic_delete(qbr_node *node, const char *topic, qbr_error *error)
{
    qb_queue queue;
    const qbr_status status = find_topic(&queue, node, topic, error);
    return status == QBR_OK ? qb_queue_delete(node->store, &queue, error) : status;
}

static qbr_status read_subscription_selector(qb_conditions *out, const qbr_selector *selector,
                                             qbr_error *error)
{
    qb_selector *compiled = nullptr;
    if (read_selector(out, selector, error) != QBR_OK ||
        qb_selector_open(&compiled, out, error) != QBR_OK)
        return error->status;
    qb_selector_free(compiled);
    if ((out->ids && out->ids[0]) || out->origin || out->is_delayed ||
        (out->subject && !*out->subject))
        return qb_fail(error, QBR_USAGE,
                       "a subscription selects only by fields, and by a subject that is not empty");
    return QBR_OK;
}

/* A mistyped name would turn every message into a dead letter, so a remote queue is checked if its
 * peer or broker is reachable. */
static qbr_status check_subscriber(const queue_location *location, qbr_error *error)
{
    qb_queue remote_queue;
    if (location->queue.is_topic)
        return qb_fail(error, QBR_USAGE, "\"%s\" is a topic, and only a queue can subscribe",
                       location->queue.name);
    if (location_check_send(location, location->queue.kind == QB_TRANSACTIONAL, error) != QBR_OK)
        return error->status;
    if (location->is_remote && location_describe_queue(location, &remote_queue, error) != QBR_OK &&
        error->cause == QBR_CAUSE_NOT_FOUND)
        return error->status;
    return QBR_OK;
}

qbr_status qbr_topic_subscribe(qbr_node *node, const char *topic, const char *queue,
                               const qbr_selector *selector, qbr_error *error)
{
    qb_queue stored_topic;
    qb_conditions conditions;
    queue_location location;
    if (read_subscription_selector(&conditions, selector, error) != QBR_OK ||
        find_topic(&stored_topic, node, topic, error) != QBR_OK ||
        location_resolve(&location, node, queue, error) != QBR_OK ||
        check_subscriber(&location, error) != QBR_OK ||
        location_ensure_outgoing_queue(&location, error) != QBR_OK)
        return error->status;
    return qb_topic_subscribe(node->store, &stored_topic, &location.queue, &conditions, error);
}

qbr_status qbr_topic_unsubscribe(qbr_node *node, const char *topic, const char *queue,
                                 qbr_error *error)
{
    qb_queue stored_topic;
    queue_address parsed;
    queue_location location;
    if (find_topic(&stored_topic, node, topic, error) != QBR_OK ||
        address_parse_queue(&parsed, queue, error) != QBR_OK)
        return error->status;
    if (location_resolve(&location, node, queue, error) != QBR_OK) {
        if (parsed.kind != ADDRESS_PEER)
            return error->status;
        /* The subscription outlasts its peer. */
        snprintf(location.queue.name, sizeof location.queue.name, QB_OUTGOING "%s/%.*s",
                 parsed.host, QB_MAX_NAME_LENGTH, parsed.name);
    }
    return qb_topic_unsubscribe(node->store, &stored_topic, location.queue.name, error);
}

static qbr_status visit_subscriptions(qbr_node *node, const qb_queue *topic,
                                      qbr_subscription_fn *visit, void *context, qbr_error *error)
{
    qb_subscription_list list = {0};
    const qbr_status status = qb_topic_list_subscriptions(node->store, topic, &list, error);
    if (status == QBR_OK && list.subscriptions.count == 0)
        visit(context,
              &(qbr_subscription){.topic = topic->name, .fields = (const char *[]){nullptr}});
    for (size_t i = 0; i < list.subscriptions.count && status == QBR_OK; i++) {
        const qb_subscription *subscription = &list.subscriptions.items[i];
        const char *destination = qb_queue_get_destination(&subscription->queue);
        visit(context, &(qbr_subscription){
                           topic->name, destination ? destination : subscription->queue.name,
                           subscription->conditions.subject, subscription->conditions.fields});
    }
    qb_subscription_list_free(&list);
    return status;
}

qbr_status qbr_topic_list(qbr_node *node, qbr_subscription_fn *visit, void *context,
                          qbr_error *error)
{
    qb_queue_vector topics = {0};
    qbr_status status = qb_queue_list_topics(node->store, &topics, error);
    for (size_t i = 0; i < topics.count && status == QBR_OK; i++)
        status = visit_subscriptions(node, &topics.items[i], visit, context, error);
    QB_VECTOR_FREE(&topics);
    return status;
}

bool qbr_queue_is_topic(const qbr_queue *queue)
{
    return queue->location.queue.is_topic;
}

uint64_t qbr_tx_count_unmatched(const qbr_tx *tx)
{
    return tx->unmatched_count;
}
