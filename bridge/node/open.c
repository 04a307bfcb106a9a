/* Opens, closes and adopts a node. */
#include <stdio.h>
#include <stdlib.h>

#include "node/recovery.h"
#include "node/run_pool.h"
#include "store/open.h"

static const char *get_environment_variable(const char *name)
{
    const char *value = secure_getenv(name);
    return value && *value ? value : nullptr;
}

qbr_status node_resolve_directory(char **out, const char *user_directory, qbr_error *error)
{
    const char *base_directory =
        user_directory ? user_directory : get_environment_variable("QBRIDGE_NODE");
    const char *suffix = "";
    if (!base_directory && (base_directory = get_environment_variable("XDG_DATA_HOME")) != nullptr)
        suffix = "/qbridge";
    else if (!base_directory && (base_directory = get_environment_variable("HOME")) != nullptr)
        suffix = "/.local/share/qbridge";
    if (!base_directory || !*base_directory)
        return qb_fail(error, QBR_USAGE, "no node directory is given: use --node or $QBRIDGE_NODE");
    if (asprintf(out, "%s%s", base_directory, suffix) >= 0)
        return QBR_OK;
    *out = nullptr;
    return qb_fail_memory(error);
}

qbr_status qbr_node_open(qbr_node **out, const char *directory, qbr_node_mode mode,
                         qbr_error *error)
{
    qbr_node *node = calloc(1, sizeof *node);
    *out = nullptr;
    if (!node)
        return qb_fail_memory(error);
    pthread_mutex_init(&node->mutex, nullptr);
    if ((mode != QBR_NODE_MEMORY &&
         node_resolve_directory(&node->directory, directory, error) != QBR_OK) ||
        qb_store_open(&node->store, node->directory, mode == QBR_NODE_CREATE, error) != QBR_OK) {
        qbr_node_close(node);
        return error->status;
    }
    qb_store_set_log(node->store, node_warn, node);
    node->manager = (xa_manager){qb_store_get_log(node->store), node_reopen_resource, node};
    *out = node;
    return QBR_OK;
}

void qbr_node_close(qbr_node *node)
{
    if (!node)
        return;
    node_close_idle_runs(node);
    qb_store_close(node->store);
    QB_VECTOR_FREE(&node->credentials);
    QB_VECTOR_FREE(&node->brokers);
    qb_arena_free(&node->arena);
    qb_set_free(&node->warning_hashes);
    QB_VECTOR_FREE(&node->reachable_peers);
    pthread_mutex_destroy(&node->mutex);
    free(node->directory);
    free(node);
}

qbr_status qbr_node_adopt(qbr_node *node, bool generates_new_id, qbr_error *error)
{
    node_close_idle_runs(node);
    return qb_store_adopt(node->store, generates_new_id, error);
}
