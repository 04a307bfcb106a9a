#include "remote/resource.h"

#include <stdio.h>
#include <stdlib.h>

void remote_resource_set_locator(remote_resource *resource, const char *peer, const char *node)
{
    snprintf(resource->node, sizeof resource->node, "%s", node);
    snprintf(resource->address, sizeof resource->address, REMOTE_PREFIX "%s", peer);
    resource->base.locator = (xa_locator){XA_PREPARES, resource->node, "", resource->address, ""};
}

static remote_request create_resource_request(const remote_resource *resource, const char *verb,
                                              const xa_id *id, xa_scope scope)
{
    remote_request request = {
        .verb = verb, .node = resource->node, .timeout_ms = REMOTE_LONG_TIMEOUT_MS};
    if (id)
        remote_add_id(&request.body, id, scope);
    return request;
}

qbr_status remote_finish_branch(const remote_resource *resource, const xa_id *id, bool commit,
                                bool with_earlier, qbr_error *error)
{
    remote_request request = create_resource_request(resource, "finish", id, XA_BRANCH);
    qbr_error damage_report;
    qb_wire_add_number(&request.body, commit);
    qb_wire_add_number(&request.body, with_earlier);
    const qbr_status status = remote_connection_send(resource->connection, &request, error);
    if (status == QBR_OK && qb_wire_read_number(&request.reply_reader)) {
        qb_error_set(&damage_report, QBR_CAUSE_OTHER,
                     "damage: transaction %s was %s by hand at %s, against the logged decision, so "
                     "the items are now in both the source and the destination, or in neither",
                     xa_id_format(id, XA_TRANSACTION).text, commit ? "rolled back" : "committed",
                     resource->address);
        resource->warn(resource->context, damage_report.message);
    }
    return remote_request_finish(&request, status, error);
}

static qbr_status finish_branch(xa_resource *self, const xa_id *id, bool commit, qbr_error *error)
{
    return remote_finish_branch((remote_resource *)self, id, commit, false, error);
}

static qbr_status list_branches(xa_resource *self, xa_branch_info_vector *branches,
                                qbr_error *error)
{
    const remote_resource *resource = (remote_resource *)self;
    remote_request request = create_resource_request(resource, "list", nullptr, XA_RUN);
    const qbr_status status = remote_connection_send(resource->connection, &request, error);
    while (request.reply_reader.remaining.size > 0 && !request.reply_reader.failed) {
        const xa_branch_info branch = {.id = remote_read_id(&request.reply_reader, XA_BRANCH),
                                       .prepared = true};
        if (!request.reply_reader.failed)
            QB_VECTOR_ADD(branches, branch);
    }
    return remote_request_finish(&request, branches->failed ? qb_fail_memory(error) : status,
                                 error);
}

/* The peer replies only when no more branches can be prepared for @p run. */
static qbr_status fence_run(xa_resource *self, const xa_id *run, bool terminate, bool *is_fenced,
                            qbr_error *error)
{
    const remote_resource *resource = (remote_resource *)self;
    remote_request request = create_resource_request(resource, "fence", run, XA_RUN);
    (void)terminate;
    *is_fenced = true;
    return remote_request_finish(
        &request, remote_connection_send(resource->connection, &request, error), error);
}

static void close_resource(xa_resource *self)
{
    remote_connection_close(((remote_resource *)self)->connection);
    free(self);
}

static qbr_status send_hello(remote_connection **connection, const qb_peer *peer,
                             char node[XA_NODE_SIZE], qbr_error *error)
{
    remote_request request = {.verb = "hello", .timeout_ms = REMOTE_SHORT_TIMEOUT_MS};
    if (remote_connection_open(connection, error) != QBR_OK ||
        remote_connection_set_target(*connection, peer, error) != QBR_OK)
        return error->status;
    const qbr_status status = remote_connection_send(*connection, &request, error);
    remote_read_node(&request.reply_reader, node);
    return remote_request_finish(&request, status, error);
}

qbr_status remote_get_node_id(const qb_peer *peer, char node[XA_NODE_SIZE], qbr_error *error)
{
    remote_connection *connection = nullptr;
    const qbr_status status = send_hello(&connection, peer, node, error);
    remote_connection_close(connection);
    return status;
}

qbr_status remote_resource_open(xa_resource **out, const qb_peer *peer,
                                void (*warn)(void *context, const char *line), void *context,
                                qbr_error *error)
{
    static const xa_resource_ops ops = {.fence = fence_run,
                                        .close = close_resource,
                                        .finish = finish_branch,
                                        .list = list_branches};
    char node[XA_NODE_SIZE];
    remote_resource *resource = calloc(1, sizeof *resource);
    if (!resource)
        return qb_fail_memory(error);
    *resource = (remote_resource){.base.ops = &ops, .warn = warn, .context = context};
    if (send_hello(&resource->connection, peer, node, error) != QBR_OK) {
        close_resource(&resource->base);
        return error->status;
    }
    remote_resource_set_locator(resource, peer->name, node);
    *out = &resource->base;
    return QBR_OK;
}
