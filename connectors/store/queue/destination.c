#include "store/queue/destination.h"

#include <strings.h>

#include "message/change.h"
#include "store/engine/transaction.h"
#include "store/queue/dead_letter.h"

static void clear_subscriptions(qb_destination *destination)
{
    for (size_t i = 0; i < destination->selectors.count; i++)
        qb_selector_free(destination->selectors.items[i]);
    QB_VECTOR_FREE(&destination->selectors);
    qb_subscription_list_free(&destination->list);
    destination->has_subscriptions = destination->has_broker = false;
}

static qbr_status read_settings(store_db *db, void *context, qbr_error *error)
{
    qb_destination *destination = context;
    qb_queue queue;
    if (queue_read_by_id(db, &destination->queue, &queue, error) != QBR_OK ||
        topic_read_subscriptions(db, queue.id, &destination->list, error) != QBR_OK)
        return error->status;
    queue.settings_sequence = destination->queue.settings_sequence;
    destination->queue = queue;
    return QBR_OK;
}

qbr_status destination_refresh(qb_destination *destination, qbr_error *error)
{
    const uint32_t sequence = queue_get_settings_sequence(destination->store);
    if (destination->queue.id == 0 ||
        (sequence == destination->queue.settings_sequence &&
         (destination->has_subscriptions || !destination->queue.is_topic)))
        return QBR_OK;
    clear_subscriptions(destination);
    if (store_read(destination->store, read_settings, destination, error) != QBR_OK)
        return error->status;
    if (!QB_VECTOR_EXTEND(&destination->selectors, destination->list.subscriptions.count))
        return qb_fail_memory(error);
    for (size_t i = 0; i < destination->selectors.count; i++) {
        const qb_subscription *subscription = &destination->list.subscriptions.items[i];
        if (destination->source_name &&
            strcasecmp(destination->source_name, subscription->queue.name) == 0)
            return qb_fail(
                error, QBR_USAGE,
                "queue \"%s\" cannot be moved into itself, and it subscribes to topic \"%s\"",
                subscription->queue.name, destination->queue.name);
        destination->has_broker |= qb_is_broker_outgoing_name(subscription->queue.name);
        if (qb_selector_open(&destination->selectors.items[i], &subscription->conditions, error) !=
            QBR_OK)
            return error->status;
    }
    destination->queue.settings_sequence = sequence;
    destination->has_subscriptions = true;
    return QBR_OK;
}

qbr_status destination_check(qb_destination *destination, const qb_message *message,
                             qbr_error *error)
{
    const qb_queue *topic = &destination->queue;
    qbr_status status = qb_queue_check(topic, message, error);
    for (size_t i = 0; i < destination->selectors.count; i++) {
        const qb_queue *queue = &destination->list.subscriptions.items[i].queue;
        if ((message->body.size <= (size_t)queue->max_body &&
             (queue->max_bytes == 0 || qb_message_get_size(message) <= (size_t)queue->max_bytes)) ||
            !qb_selector_matches_subscription(destination->selectors.items[i], message))
            continue;
        status = qb_queue_check(queue, message, error);
        qb_error_add_prefix(error, "subscriber \"%s\" of topic \"%s\"", queue->name, topic->name);
        break;
    }
    return status;
}

/* Returns the first subscription from @p index on that matches @p message, or their count. */
static size_t find_match(qb_destination *destination, const qb_message *message, size_t index)
{
    while (index < destination->selectors.count &&
           !qb_selector_matches_subscription(destination->selectors.items[index], message))
        index++;
    return index;
}

bool destination_is_unmatched(qb_destination *destination, const qb_message *message)
{
    return destination->queue.is_topic && !qb_is_change(message) &&
           find_match(destination, message, 0) == destination->selectors.count;
}

static qbr_status add_unmatched(qb_destination *destination, pack_writer *writer,
                                const qb_message *message, qbr_error *error)
{
    if (!qb_is_change(message)) {
        store_queue_dead_letter(writer, QB_TRANSACTIONAL, destination->queue.name, message,
                                QB_UNMATCHED_REASON, &destination->headers);
        return QBR_OK;
    }
    (void)qb_fail_as(error, QBR_TRANSIENT, QBR_CAUSE_QUEUE_FULL,
                     "no subscription of topic \"%s\" matches a change with subject \"%.*s\", and "
                     "a change cannot be skipped",
                     destination->queue.name, QB_SPAN_ARGS(message->subject));
    qb_error_set_hint(error, "the change waits in its source; add a subscription with \"qbridge "
                             "topic subscribe\"");
    return QBR_TRANSIENT;
}

static qb_span add_delivery_nonce(qb_destination *destination, qb_span headers)
{
    const qb_id id = qb_id_generate(&destination->nonce_generator);
    char nonce[QB_ID_TEXT_SIZE];
    qb_id_format(&id, nonce);
    qb_buffer_clear(&destination->headers);
    for (qb_span name, value; qb_headers_next(&headers, &name, &value);)
        if (!qb_span_equal_text(name, QB_DELIVERY_NONCE))
            qb_headers_add(&destination->headers, name, value);
    qb_headers_add(&destination->headers, qb_span_from_text(QB_DELIVERY_NONCE),
                   qb_span_from_text(nonce));
    return qb_buffer_get_span(&destination->headers);
}

typedef enum subscriber_filter {
    ALL_SUBSCRIBERS,
    LOCAL_SUBSCRIBERS,
    REMOTE_SUBSCRIBERS
} subscriber_filter;

/* The subscription at @p index is the first that matches. */
static void add_for_subscribers(qb_destination *destination, pack_writer *writer,
                                const qb_message *message, size_t index, subscriber_filter filter)
{
    const qb_subscription *subscriptions = destination->list.subscriptions.items;
    const size_t count = destination->selectors.count;
    for (bool is_added = false; index < count; index = find_match(destination, message, index)) {
        const qb_queue *queue = &subscriptions[index].queue;
        while (index < count && subscriptions[index].queue.id == queue->id)
            index++;
        if (filter != ALL_SUBSCRIBERS &&
            filter != (qb_queue_get_destination(queue) ? REMOTE_SUBSCRIBERS : LOCAL_SUBSCRIBERS))
            continue;
        if (!is_added)
            pack_writer_add(writer, destination->queue.id, message);
        is_added = true;
        pack_writer_share(writer, queue->id, message);
    }
}

static qbr_status add_to_topic(qb_destination *destination, pack_writer *writer, qb_message message,
                               bool *is_unmatched, qbr_error *error)
{
    const size_t index = find_match(destination, &message, 0);
    message.target_queue_kind = QB_TARGET_ANY;
    if ((*is_unmatched = index == destination->selectors.count))
        return add_unmatched(destination, writer, &message, error);
    if (destination->may_repeat_ids && destination->has_broker)
        message.headers = add_delivery_nonce(destination, message.headers);
    writer->data.failed |= destination->headers.failed;
    if (message.expires_at == 0 ||
        !qb_headers_find(message.headers, qb_span_from_text(QB_EXPIRY_AFTER_DELIVERY)).data) {
        add_for_subscribers(destination, writer, &message, index, ALL_SUBSCRIBERS);
        return QBR_OK;
    }
    /* A delivery timeout does not apply to a local subscriber. */
    add_for_subscribers(destination, writer, &message, index, REMOTE_SUBSCRIBERS);
    qb_arena_clear(&destination->scratch);
    if (!qb_message_strip_routing_headers(&message, &destination->scratch))
        return qb_fail_memory(error);
    add_for_subscribers(destination, writer, &message, index, LOCAL_SUBSCRIBERS);
    return QBR_OK;
}

qbr_status destination_add(qb_destination *destination, pack_writer *writer,
                           const qb_message *message, bool *is_unmatched, qbr_error *error)
{
    *is_unmatched = false;
    if (!destination->queue.is_topic)
        pack_writer_add(writer, destination->queue.id, message);
    else if (add_to_topic(destination, writer, *message, is_unmatched, error) != QBR_OK)
        return error->status;
    return pack_writer_has_failed(writer) ? qb_fail_memory(error) : QBR_OK;
}

void destination_free(qb_destination *destination)
{
    clear_subscriptions(destination);
    qb_buffer_free(&destination->headers);
    qb_arena_free(&destination->scratch);
}
