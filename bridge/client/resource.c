#include "client/resource.h"

#include <stdio.h>
#include <stdlib.h>

#include "node/recovery.h"
#include "node/xopen_managers.h"
#include "odbc/odbc.h"
#include "postgres/postgres.h"
#include "sql/commit/participant.h"
#include "sql/commit/session_pool.h"
#include "xopen/resource.h"

struct qbr_resource {
    qbr_node *node;
    xa_resource *participant;
    const enlisted_resources *enlisted_in;
    qbr_resource *next_enlisted;

    /* A database. */
    sql_session *session;
    qbr_commit commit;

    /* Or an X/Open resource manager. */
    open_xopen_manager xopen;
};

/* Servers with the same setup can have the same identity, but only one holds the lock of
 * @p session. */
static qbr_status check_same_server(sql_session *session, xa_resource *other_connection,
                                    bool *is_same, qbr_error *error)
{
    const qb_id random_id = qb_id_generate(&(qb_id_generator){0});
    const xa_id probe_id = {.run = qb_load_word((const char *)random_id.bytes) >> 3};
    bool is_fenced = true;
    qbr_status status = sql_begin_transaction(session, &probe_id, false, error);
    if (status == QBR_OK && (status = sql_run_statements(session, nullptr, 0, error)) == QBR_OK)
        status =
            other_connection->ops->fence(other_connection, &probe_id, false, &is_fenced, error);
    sql_rollback_transaction(session);
    sql_release_run_lock(session);
    *is_same = !is_fenced;
    return status;
}

/* Verifies now, rather than after a crash, that recovery can connect to the same database. */
static qbr_status check_reachable(qbr_resource *resource, qbr_error *error)
{
    const xa_locator *locator = &resource->participant->locator;
    xa_resource *other_connection = nullptr;
    qbr_status status = node_reopen_resource(resource->node, locator, &other_connection, error);
    if (status == QBR_OK) {
        bool is_same = strcmp(other_connection->locator.identity, locator->identity) == 0;
        if (is_same && resource->session->dialect->fence &&
            !resource->session->connection->is_pooled)
            status = check_same_server(resource->session, other_connection, &is_same, error);
        if (status == QBR_OK && !is_same)
            status = qb_fail(
                error, QBR_FAILED,
                "the address reaches a different server or database (identity %s, expected %s)",
                other_connection->locator.identity, locator->identity);
        other_connection->ops->close(other_connection);
    }
    if (status != QBR_OK)
        qb_error_add_prefix(error, "recovery could not reach the connection's database at %s",
                            locator->address);
    return status;
}

static qbr_status choose_role(qbr_resource *resource, qbr_error *error)
{
    const char *reason = nullptr;
    if (sql_would_prepare(resource->session, &(sql_table){0}, (sql_commit_mode)resource->commit,
                          &reason)) {
        sql_init_two_phase_resource(resource->session);
        return QBR_OK;
    }
    if (resource->commit == QBR_COMMIT_XA)
        return qb_fail_as(error, QBR_FAILED, QBR_CAUSE_CANNOT_PREPARE,
                          "QBR_COMMIT_XA cannot be used: %s", reason);
    return sql_init_last_resource(resource->session, nullptr, true, error);
}

static qbr_status wrap_connection(qbr_resource **out, qbr_node *node, sql_connection *connection,
                                  const char *address, qbr_commit commit, qbr_error *error)
{
    qbr_resource resource = {.node = node, .commit = node_resolve_commit_mode(node, commit)};
    if (sql_session_start(&resource.session, connection, error) != QBR_OK)
        return error->status;
    resource.participant = &resource.session->resource;
    qbr_status status = choose_role(&resource, error);
    if (status == QBR_OK) {
        node_cache_credential(node, &resource.participant->locator, address);
        status = check_reachable(&resource, error);
    }
    if (status != QBR_OK || !(*out = malloc(sizeof resource))) {
        sql_session_close(resource.session);
        return status == QBR_OK ? qb_fail_memory(error) : status;
    }
    **out = resource;
    node_recover(node, resource.participant, true);
    return QBR_OK;
}

qbr_status qbr_resource_postgres(qbr_resource **out, qbr_node *node, struct pg_conn *connection,
                                 qbr_commit commit, qbr_error *error)
{
    sql_connection *borrowed = nullptr;
    const char *address = nullptr;
    *out = nullptr;
    const qbr_status status = pg_borrow_connection(&borrowed, connection, &address, error);
    return status == QBR_OK ? wrap_connection(out, node, borrowed, address, commit, error) : status;
}

qbr_status qbr_resource_odbc(qbr_resource **out, qbr_node *node, void *connection,
                             const char *address, qbr_commit commit, qbr_error *error)
{
    sql_connection *borrowed = nullptr;
    *out = nullptr;
    if (!connection || !address || !odbc_supports_address(address))
        return qb_fail(error, QBR_USAGE,
                       "an ODBC resource needs a connection and its ODBC address");
    const qbr_status status = odbc_borrow_connection(&borrowed, connection, address, error);
    return status == QBR_OK ? wrap_connection(out, node, borrowed, address, commit, error) : status;
}

static bool copy_info(char out[XOPEN_INFO_SIZE], const char *prefix, const char *text)
{
    return snprintf(out, XOPEN_INFO_SIZE, "%s%s", prefix, text ? text : "") < XOPEN_INFO_SIZE;
}

qbr_status qbr_resource_xa(qbr_resource **out, qbr_node *node, const qbr_xa_options *options,
                           qbr_error *error)
{
    qbr_xa_options resolved_options;
    *out = nullptr;
    if (read_options(&resolved_options, sizeof resolved_options, options, error) != QBR_OK)
        return error->status;
    qbr_resource resource = {.node = node,
                             .xopen.manager = {resolved_options.calls, resolved_options.rmid,
                                               node_warn, node, "", "", ""},
                             .xopen.thread = pthread_self()};
    if (!resolved_options.calls || !resolved_options.name ||
        !copy_info(resource.xopen.manager.address, XOPEN_PREFIX, resolved_options.name) ||
        !copy_info(resource.xopen.manager.open_info, "", resolved_options.open_info) ||
        !copy_info(resource.xopen.manager.close_info, "", resolved_options.close_info))
        return qb_fail(
            error, QBR_USAGE,
            "an X/Open resource needs a switch and a name, and strings of under 250 bytes");
    if (xopen_connect(&resource.participant, &resource.xopen.manager, false, error) != QBR_OK)
        return error->status;
    if (!(*out = malloc(sizeof resource))) {
        resource.participant->ops->close(resource.participant);
        return qb_fail_memory(error);
    }
    **out = resource;
    node_add_xopen_manager(node, &(*out)->xopen);
    node_recover(node, resource.participant, true);
    return QBR_OK;
}

void qbr_resource_close(qbr_resource *resource)
{
    if (!resource)
        return;
    node_remove_xopen_manager(resource->node, &resource->xopen);
    resource->participant->ops->close(resource->participant);
    free(resource);
}

static qbr_status check_ready(const qbr_resource *resource, const qbr_node *node, qbr_error *error)
{
    sql_connection *connection = resource->session ? resource->session->connection : nullptr;
    if (resource->enlisted_in || resource->node != node)
        return qb_fail(
            error, QBR_USAGE,
            "cannot enlist %s: the resource is in another transaction, or belongs to another node",
            resource->participant->locator.address);
    if (connection && connection->is_broken)
        return qb_fail_as(error, QBR_TRANSIENT, QBR_CAUSE_DISCONNECTED,
                          "the connection to %s was lost; reconnect and create a new qbr_resource",
                          resource->participant->locator.address);
    return connection ? connection->driver->check_idle(connection, error) : QBR_OK;
}

const char *resource_get_address(const qbr_resource *resource)
{
    return resource->participant->locator.address;
}

qbr_status resources_enlist(enlisted_resources *enlisted, qbr_resource *resource, qbr_node *node,
                            xa_tx *tx, qbr_error *error)
{
    if (resource->enlisted_in == enlisted)
        return QBR_OK;
    if (check_ready(resource, node, error) != QBR_OK)
        return error->status;
    node_recover(node, resource->participant, false);
    const qbr_status status = xa_tx_join(tx, resource->participant, error);
    if (status != QBR_OK)
        return status;
    resource->enlisted_in = enlisted;
    resource->next_enlisted = enlisted->first;
    enlisted->first = resource;
    return resource->session ? sql_begin_application_work(resource->session, error) : QBR_OK;
}

qbr_status resources_check_active(const enlisted_resources *enlisted, qbr_error *error)
{
    for (const qbr_resource *resource = enlisted->first; resource;
         resource = resource->next_enlisted)
        if (resource->session && sql_end_application_work(resource->session, error) != QBR_OK)
            return error->status;
    return QBR_OK;
}

qbr_status resources_delist(enlisted_resources *enlisted, qbr_status status, qbr_error *error)
{
    qbr_resource *single_resource =
        enlisted->first && !enlisted->first->next_enlisted ? enlisted->first : nullptr;
    qbr_error ignored; /* If switching to a marker fails, the prepare error is more useful. */
    for (; enlisted->first; enlisted->first = enlisted->first->next_enlisted)
        enlisted->first->enlisted_in = nullptr;
    if (status != QBR_OK && error->cause == QBR_CAUSE_CANNOT_PREPARE && single_resource &&
        single_resource->session && single_resource->commit == QBR_COMMIT_AUTO &&
        single_resource->participant->locator.role == XA_PREPARES &&
        sql_init_last_resource(single_resource->session, nullptr, true, &ignored) == QBR_OK) {
        qb_error_set_hint(error, "retry the transaction: the resource now commits with a marker");
        return qb_error_set_status(error, QBR_TRANSIENT);
    }
    return status;
}
