#include "client/queue.h"

#include <qbridge/peer.h>
#include <stdio.h>
#include <stdlib.h>

#include "node/address.h"
#include "node/directory.h"
#include "node/recovery.h"
#include "store/queue/removal.h"

static_assert((int)QBR_QUEUE_TRANSACTIONAL == QB_TRANSACTIONAL &&
                  (int)QBR_QUEUE_PLAIN == QB_NON_TRANSACTIONAL &&
                  (int)QBR_QUEUE_EXPRESS == QB_EXPRESS,
              "the kinds are converted by casts");

static qbr_status parse_new_queue_name(queue_address *out, const char *address, qbr_error *error)
{
    if (address_parse_queue(out, address, error) != QBR_OK)
        return error->status;
    return out->kind == ADDRESS_LOCAL || out->kind == ADDRESS_BROKER
               ? QBR_OK
               : qb_fail(error, QBR_USAGE,
                         "cannot create queue \"%s\": a queue must be created on its own node, "
                         "with an unqualified name",
                         address);
}

qbr_status qbr_queue_check_name(const char *address, qbr_error *error)
{
    queue_address parsed;
    return parse_new_queue_name(&parsed, address, error);
}

static qbr_status create_on_broker(qbr_node *node, const char *address,
                                   const qbr_queue_options *options, qbr_error *error)
{
    queue_location location;
    const qb_broker_queue_settings settings = {options->max_bytes, options->max_message_bytes,
                                               options->retain_ms, options->partition_count};
    if (options->kind != QBR_QUEUE_TRANSACTIONAL)
        return qb_fail(error, QBR_USAGE, "a queue on a broker is always transactional");
    const qbr_status status = location_resolve(&location, node, address, error);
    return status == QBR_OK ? location_create_queue(&location, &settings, error) : status;
}

static qbr_status check_settings(int64_t max_message_bytes, int64_t retain_ms, qbr_error *error)
{
    if (max_message_bytes < 0 || max_message_bytes > QB_MAX_BODY_LIMIT)
        return qb_fail(error, QBR_USAGE,
                       "the maximum message size must be from 0 to 512 MiB, not %lld bytes",
                       (long long)max_message_bytes);
    return is_valid_duration(retain_ms)
               ? QBR_OK
               : qb_fail(error, QBR_USAGE,
                         "the retention must be from 0 to 1000 years, not %lld ms",
                         (long long)retain_ms);
}

qbr_status qbr_queue_create(qbr_node *node, const char *address, const qbr_queue_options *options,
                            qbr_error *error)
{
    qbr_queue_options resolved_options;
    queue_address parsed;
    if (read_options(&resolved_options, sizeof resolved_options, options, error) != QBR_OK ||
        parse_new_queue_name(&parsed, address, error) != QBR_OK)
        return error->status;
    if ((unsigned)resolved_options.kind > QBR_QUEUE_EXPRESS || resolved_options.max_bytes < 0)
        return qb_fail(error, QBR_USAGE,
                       "qbr_queue_options.kind (%d) or max_bytes (%lld) is out of range",
                       (int)resolved_options.kind, (long long)resolved_options.max_bytes);
    if (check_settings(resolved_options.max_message_bytes, resolved_options.retain_ms, error) !=
        QBR_OK)
        return error->status;
    if (parsed.kind == ADDRESS_BROKER)
        return create_on_broker(node, address, &resolved_options, error);
    if (resolved_options.partition_count != 0)
        return qb_fail(error, QBR_USAGE, "only a topic on a broker has --partitions");
    qb_queue queue = {.kind = (qb_queue_kind)resolved_options.kind,
                      .max_bytes = resolved_options.max_bytes,
                      .max_body = resolved_options.max_message_bytes
                                      ? resolved_options.max_message_bytes
                                      : QB_DEFAULT_BODY_LIMIT,
                      .retain_ms = resolved_options.retain_ms};
    snprintf(queue.name, sizeof queue.name, "%s", parsed.name);
    const qbr_status status = qb_queue_create(node->store, &queue, error);
    if (status == QBR_OK || error->cause != QBR_CAUSE_EXISTS)
        return status;

    qb_queue existing;
    if (qb_queue_find(node->store, queue.name, &existing, error) != QBR_OK)
        return error->status;
    if (existing.is_topic)
        return qb_fail_as(error, QBR_FAILED, QBR_CAUSE_EXISTS, "\"%s\" is a topic, not a queue",
                          existing.name);
    if (existing.kind == queue.kind && existing.max_bytes == queue.max_bytes &&
        existing.max_body == queue.max_body && existing.retain_ms == queue.retain_ms)
        return QBR_OK;
    (void)qb_fail_as(error, QBR_FAILED, QBR_CAUSE_EXISTS,
                     "queue \"%s\" already exists, with a different kind, quota, maximum message "
                     "size or retention",
                     existing.name);
    qb_error_set_hint(error, "\"qbridge queue set\" changes all but the kind");
    return QBR_FAILED;
}

qbr_queue_info queue_make_info(const qb_queue *queue)
{
    return (qbr_queue_info){queue->name,
                            (qbr_queue_kind)queue->kind,
                            qb_queue_is_dead_letter(queue),
                            queue->depth,
                            queue->bytes,
                            queue->max_bytes,
                            queue->max_body,
                            queue->oldest_arrived_at,
                            nullify_empty(queue->public_id),
                            qb_queue_get_destination(queue),
                            queue->depth > 0 ? nullify_empty(queue->last_error) : nullptr,
                            queue->retain_ms,
                            queue->retained_since,
                            queue->is_topic};
}

static void visit_queue(const qb_queue *queue, qbr_queue_fn *visit, void *context)
{
    const qbr_queue_info info = queue_make_info(queue);
    visit(context, &info);
}

qbr_status qbr_queue_list(qbr_node *node, qbr_queue_fn *visit, void *context, qbr_error *error)
{
    qb_queue_vector queues = {0};
    node_recover(node, nullptr, false);
    const qbr_status status = qb_queue_list(node->store, &queues, error);
    for (size_t i = 0; i < queues.count && status == QBR_OK; i++)
        visit_queue(&queues.items[i], visit, context);
    QB_VECTOR_FREE(&queues);
    return status;
}

qbr_status qbr_queue_open(qbr_queue **out, qbr_node *node, const char *address, qbr_error *error)
{
    queue_location location;
    *out = nullptr;
    if (location_resolve(&location, node, address, error) != QBR_OK)
        return error->status;
    if (!(*out = calloc(1, sizeof **out)))
        return qb_fail_memory(error);
    (*out)->location = location;
    (*out)->destination = (qb_destination){.store = node->store, .queue = location.queue};
    (*out)->body_limit = (size_t)location.queue.max_body;
    pthread_mutex_init(&(*out)->mutex, nullptr);
    return QBR_OK;
}

void qbr_queue_close(qbr_queue *queue)
{
    if (!queue)
        return;
    destination_free(&queue->destination);
    pthread_mutex_destroy(&queue->mutex);
    free(queue);
}

const char *qbr_queue_address(const qbr_queue *queue)
{
    return location_get_address(&queue->location);
}

const char *qbr_queue_outgoing(const qbr_queue *queue)
{
    return queue->location.is_remote ? queue->location.queue.name : nullptr;
}

qbr_queue_kind qbr_queue_kind_of(const qbr_queue *queue)
{
    return (qbr_queue_kind)queue->location.queue.kind;
}

size_t qbr_queue_body_limit(const qbr_queue *queue)
{
    return queue->body_limit;
}

qbr_status qbr_queue_describe(qbr_queue *queue, qbr_queue_fn *visit, void *context,
                              qbr_error *error)
{
    qb_queue current;
    node_recover(queue->location.node, nullptr, false);
    if (location_describe_queue(&queue->location, &current, error) != QBR_OK)
        return error->status;
    visit_queue(&current, visit, context);
    return QBR_OK;
}

qbr_status qbr_queue_publish(qbr_queue *queue, qbr_error *error)
{
    qb_queue current;
    if (queue->location.is_remote || qb_queue_is_dead_letter(&queue->location.queue) ||
        queue->location.queue.is_topic || strchr(queue->location.queue.name, ':'))
        return qb_fail(
            error, QBR_USAGE,
            "cannot publish queue \"%s\": only an ordinary queue of this node can be public",
            queue->location.queue.name);
    if (location_describe_queue(&queue->location, &current, error) != QBR_OK)
        return error->status;
    return directory_publish_queue(queue->location.node, &current, error);
}

static qbr_status check_not_topic(const qb_queue *queue, qbr_error *error)
{
    if (!queue->is_topic)
        return QBR_OK;
    (void)qb_fail(error, QBR_USAGE,
                  "\"%s\" is a topic, and only its subscribers have messages and settings",
                  queue->name);
    qb_error_set_hint(error, "see \"qbridge topic --help\"");
    return QBR_USAGE;
}

qbr_status qbr_queue_set(qbr_queue *queue, const qbr_queue_settings *settings, qbr_error *error)
{
    const queue_location *location = &queue->location;
    qbr_queue_settings options;
    if (read_options(&options, sizeof options, settings, error) != QBR_OK ||
        check_not_topic(&location->queue, error) != QBR_OK ||
        check_settings(options.max_message_bytes == -1 ? 0 : options.max_message_bytes,
                       options.retain_ms == -1 ? 0 : options.retain_ms, error) != QBR_OK)
        return error->status;
    if (options.size < sizeof options || options.max_bytes < -1)
        return qb_fail(error, QBR_USAGE,
                       "qbr_queue_settings.size (%zu) or max_bytes (%lld) is out of range",
                       options.size, (long long)options.max_bytes);
    if (location->is_remote)
        return qb_fail(error, QBR_USAGE, "a queue can only be changed %s",
                       location_is_broker(location) ? "with its broker's own tools"
                                                    : "on its own node");
    /* A limit on such a queue would refuse dead letters or retries. */
    if ((options.max_bytes >= 0 || options.max_message_bytes >= 0) &&
        (qb_queue_is_dead_letter(&location->queue) || strchr(location->queue.name, ':')))
        return qb_fail(error, QBR_USAGE,
                       "the node manages queue \"%s\", so only its retention can be changed",
                       location->queue.name);
    return qb_queue_change_settings(location->node->store, &location->queue,
                                    &(qb_queue_settings){options.max_bytes,
                                                         options.max_message_bytes == 0
                                                             ? QB_DEFAULT_BODY_LIMIT
                                                             : options.max_message_bytes,
                                                         options.retain_ms},
                                    error);
}

static qbr_status prepare_to_destroy(const queue_location *location, qbr_error *error)
{
    if (check_not_topic(&location->queue, error) != QBR_OK)
        return error->status;
    if (location->is_remote) {
        (void)qb_fail(error, QBR_USAGE, "a queue can only be purged or deleted %s",
                      location_is_broker(location) ? "with its broker's own tools"
                                                   : "on its own node");
        qb_error_set_hint(error,
                          "messages that this node has not forwarded yet are in queue \"%s\"",
                          location->queue.name);
        return QBR_USAGE;
    }
    node_recover(location->node, nullptr, false);
    return QBR_OK;
}

qbr_status qbr_queue_purge(qbr_queue *queue, int64_t *purged, qbr_error *error)
{
    const queue_location *location = &queue->location;
    const qbr_status status = prepare_to_destroy(location, error);
    return status == QBR_OK ? qb_queue_purge(location->node->store, &location->queue, purged, error)
                            : status;
}

qbr_status qbr_queue_check_delete(qbr_queue *queue, qbr_error *error)
{
    const queue_location *location = &queue->location;
    if (qb_queue_is_dead_letter(&location->queue))
        return qb_fail(error, QBR_FAILED,
                       "cannot delete queue \"%s\": every node requires its dead-letter queues",
                       location->queue.name);
    if (prepare_to_destroy(location, error) != QBR_OK)
        return error->status;
    return qb_queue_check_not_subscribed(location->node->store, &location->queue, error);
}

qbr_status qbr_queue_delete(qbr_queue *queue, qbr_error *error)
{
    const queue_location *location = &queue->location;
    qb_queue current;
    if (qbr_queue_check_delete(queue, error) != QBR_OK ||
        location_describe_queue(location, &current, error) != QBR_OK ||
        qb_queue_delete(location->node->store, &location->queue, error) != QBR_OK)
        return error->status;
    if (current.id == location->queue.id && current.public_id[0])
        directory_remove_queue(location->node, &current);
    return QBR_OK;
}
