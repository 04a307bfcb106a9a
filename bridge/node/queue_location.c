#include "node/queue_location.h"

#include "node/address.h"
#include "node/broker_cache.h"
#include "node/directory.h"
#include "node/peer.h"
#include "node/recovery.h"
#include "node/registry.h"
#include "remote/protocol.h"

#include <stdio.h>
#include <strings.h>

enum {
    RETENTION_CACHE_MS = 60000 /* Each check can write errors to the broker's log. */
};

queue_location location_from_outgoing_queue(qbr_node *node, const qb_queue *outgoing)
{
    return (queue_location){.node = node,
                            .connector = registry_get_outgoing_connector(outgoing->name),
                            .is_remote = true,
                            .queue = *outgoing};
}

static queue_location make_remote_location(qbr_node *node, const char *outgoing_name)
{
    qb_queue outgoing = {.kind = QB_TRANSACTIONAL, .max_body = QB_MAX_BODY_LIMIT};
    snprintf(outgoing.name, sizeof outgoing.name, "%s", outgoing_name);
    return location_from_outgoing_queue(node, &outgoing);
}

static queue_location make_peer_location(qbr_node *node, const char *peer, const char *name)
{
    char outgoing_name[QB_QUEUE_NAME_SIZE];
    snprintf(outgoing_name, sizeof outgoing_name, QB_OUTGOING "%s%s%.*s", peer, *peer ? "/" : "",
             QB_MAX_NAME_LENGTH, name);
    return make_remote_location(node, outgoing_name);
}

queue_location location_get_returns_queue(qbr_node *node, const char *peer)
{
    return make_peer_location(node, peer, REMOTE_RETURNS);
}

/* Resolves an ADDRESS_PEER or ADDRESS_PUBLIC address, which may still refer to a local queue. Fills
 * in @p peer only for an ADDRESS_PEER address that names a peer. */
static qbr_status resolve_peer_or_public(queue_location *out, const queue_address *address,
                                         qb_peer *peer, qbr_error *error)
{
    qbr_error ignored;
    qb_registration registration;
    const qbr_status status =
        address->kind == ADDRESS_PEER
            ? peer_find_host(out->node, address->host, peer, error)
            : qb_queue_find(out->node->store, address->name, &out->queue, error);
    out->is_remote = (address->kind == ADDRESS_PEER) == (status == QBR_OK);
    if (status == QBR_OK || error->cause != QBR_CAUSE_NOT_FOUND ||
        qb_registration_read(out->node->store, &registration, &ignored) != QBR_OK)
        return status;
    if (address->kind == ADDRESS_PUBLIC)
        return registration.directory[0] ? QBR_OK : directory_fail_not_configured(error);
    return strcasecmp(registration.name, address->host) == 0
               ? qb_queue_find(out->node->store, address->name, &out->queue, error)
               : status;
}

static qbr_status resolve_broker(queue_location *out, const queue_address *address,
                                 qbr_error *error)
{
    *out = make_remote_location(out->node, address->name);
    out->dedup_retention_ms = address->broker.dedup_retention_ms;
    out->needs_definitions = address->broker.needs_definitions;
    return !address->broker.password[0] || node_cache_broker_address(out->node, &address->broker)
               ? QBR_OK
               : qb_fail_memory(error);
}

qbr_status location_resolve(queue_location *out, qbr_node *node, const char *address,
                            qbr_error *error)
{
    queue_address parsed;
    qb_peer peer = {0};
    *out = (queue_location){.node = node, .connector = registry_get_local_connector()};
    if (address_parse_queue(&parsed, address, error) != QBR_OK)
        return error->status;
    if (parsed.kind == ADDRESS_LOCAL || parsed.kind == ADDRESS_INTERNAL)
        return qb_queue_find(node->store, parsed.name, &out->queue, error);
    if (parsed.kind == ADDRESS_BROKER)
        return resolve_broker(out, &parsed, error);
    if (resolve_peer_or_public(out, &parsed, &peer, error) != QBR_OK)
        return error->status;
    if (out->is_remote)
        *out = make_peer_location(node, peer.name, parsed.name);
    return QBR_OK;
}

qbr_status location_check_send(const queue_location *location, bool transactional, qbr_error *error)
{
    if (!location->is_remote && qb_queue_get_destination(&location->queue))
        return qb_fail(error, QBR_USAGE, "to fill an outgoing queue, send to the destination: %s",
                       qb_queue_get_destination(&location->queue));
    if (qb_span_starts_with(qb_span_from_text(location->queue.name), QB_RETRIES))
        return qb_fail(error, QBR_USAGE, "only a processor fills a queue of retries");
    return qb_queue_check_kind(&location->queue, transactional, error);
}

qbr_status location_ensure_outgoing_queue(queue_location *location, qbr_error *error)
{
    const qb_queue requested = location->queue;
    return location->is_remote ? qb_queue_get_or_create(location->node->store, requested.name,
                                                        &location->queue, error)
                               : QBR_OK;
}

static qbr_status find_target_peer(void *node, const char *address, qb_peer *out, qbr_error *error)
{
    qb_span remaining = qb_span_from_text(address);
    if (qb_span_starts_with(remaining, QB_PUBLIC))
        return directory_find_peer(node, address + strlen(QB_PUBLIC), out, error);
    return peer_find(node, qb_span_split(&remaining, '/'), out, error);
}

static qb_target make_target(const queue_location *location)
{
    qb_target target = {.queue = &location->queue,
                        .store = location->node->store,
                        .node_id = location->node->manager.log->node,
                        .find_peer = find_target_peer,
                        .on_peer_status = node_record_peer_status,
                        .warn = node_warn,
                        .context = location->node};
    if (location_is_broker(location))
        target.address =
            node_get_cached_broker(location->node, location_get_address(location)).address;
    target.address.dedup_retention_ms = location->dedup_retention_ms;
    snprintf(target.address.name, sizeof target.address.name, "%.*s", (int)QB_ADDRESS_SIZE - 1,
             location_get_address(location));
    return target;
}

static qbr_status fail_unsupported(const queue_location *location, const char *operation,
                                   qbr_error *error)
{
    return qb_fail(error, QBR_FAILED,
                   "cannot %s queue \"%s\": the operation is not supported for %s", operation,
                   location_get_address(location), location->connector->product);
}

qbr_status location_open_admin(qb_admin **out, const queue_location *location, qbr_error *error)
{
    if (!location->connector->open_admin)
        return fail_unsupported(location, "query", error);
    const qb_target target = make_target(location);
    return location->connector->open_admin(out, &target, error);
}

qbr_status location_check_retention(const queue_location *location, qb_admin *admin,
                                    qbr_error *error)
{
    const char *address = location_get_address(location);
    if (qb_monotonic_ms() < node_get_cached_broker(location->node, address).verified_until)
        return QBR_OK;
    if (admin->ops->check_retention(admin, error) != QBR_OK)
        return error->status;
    node_cache_retention_check(location->node, address, qb_monotonic_ms() + RETENTION_CACHE_MS);
    return QBR_OK;
}

qbr_status location_describe_queue(const queue_location *location, qb_queue *out, qbr_error *error)
{
    qb_admin *admin = nullptr;
    if (!location->is_remote)
        return qb_queue_find(location->node->store, location->queue.name, out, error);
    if (location_open_admin(&admin, location, error) != QBR_OK)
        return error->status;
    const qbr_status status = admin->ops->describe(admin, out, error);
    qb_admin_close(admin);
    return status;
}

qbr_status location_create_queue(const queue_location *location,
                                 const qb_broker_queue_settings *settings, qbr_error *error)
{
    qb_admin *admin = nullptr;
    if (location_open_admin(&admin, location, error) != QBR_OK)
        return error->status;
    const qbr_status status = admin->ops->create(admin, settings, error);
    qb_admin_close(admin);
    return status;
}

qbr_status location_check_can_peek(const queue_location *location, qbr_error *error)
{
    if (location_has_capability(location, QB_CAN_PEEK))
        return QBR_OK;
    (void)qb_fail(error, QBR_USAGE,
                  "cannot peek at queue \"%s\", or read the queue in a dry run: %s cannot show a "
                  "message without delivering the message",
                  location_get_address(location), location->connector->product);
    qb_error_set_hint(error, "move the messages to a local queue first");
    return QBR_USAGE;
}

static qbr_status check_conditions(const queue_location *location, const qb_conditions *conditions,
                                   qbr_error *error)
{
    qb_selector *selector = nullptr;
    if (location_has_capability(location, QB_CAN_SELECT))
        return QBR_OK;
    if (qb_selector_open(&selector, conditions, error) != QBR_OK)
        return error->status;
    if (!selector)
        return QBR_OK;
    qb_selector_free(selector);
    (void)qb_fail(
        error, QBR_USAGE,
        "cannot read queue \"%s\" with --id, --subject or --match: %s does not support selectors",
        location_get_address(location), location->connector->product);
    qb_error_set_hint(error, "move the messages to a local queue first, or have the broker route "
                             "each subject to a separate queue");
    return QBR_USAGE;
}

qbr_status location_open_source(qb_source **out, const queue_location *location,
                                const qb_source_options *options, qbr_error *error)
{
    if (!location->connector->open_source)
        return fail_unsupported(location, "read", error);
    if (check_conditions(location, options->conditions, error) != QBR_OK ||
        (options->is_read_only && location_check_can_peek(location, error) != QBR_OK))
        return error->status;
    const qb_target target = make_target(location);
    return location->connector->open_source(out, &target, options, error);
}

qbr_status location_open_source_session(qb_source **source, qb_session **session,
                                        const queue_location *location,
                                        const qb_source_options *options, qbr_error *error)
{
    if (location_open_source(source, location, options, error) != QBR_OK)
        return error->status;
    if (qb_endpoint_add_session(session, &(*source)->endpoint, error) == QBR_OK)
        return QBR_OK;
    qb_source_close(*source);
    *source = nullptr;
    return error->status;
}

qbr_status location_open_consumer(qb_consumer **out, const queue_location *location,
                                  const qb_consumer_options *options, qbr_error *error)
{
    if (!location->connector->open_consumer)
        return fail_unsupported(location, "process", error);
    if (check_conditions(location, options->conditions, error) != QBR_OK)
        return error->status;
    const qb_target target = make_target(location);
    return location->connector->open_consumer(out, &target, options, error);
}

qbr_status location_open_sink(qb_sink **out, const queue_location *location,
                              const qb_sink_options *options, qbr_error *error)
{
    if (!location->connector->open_sink)
        return fail_unsupported(location, "send to", error);
    const qb_target target = make_target(location);
    return location->connector->open_sink(out, &target, options, error);
}
