#include "node/xopen_managers.h"

void node_add_xopen_manager(qbr_node *node, open_xopen_manager *entry)
{
    pthread_mutex_lock(&node->mutex);
    entry->next = node->xopen_managers;
    node->xopen_managers = entry;
    pthread_mutex_unlock(&node->mutex);
}

void node_remove_xopen_manager(qbr_node *node, open_xopen_manager *entry)
{
    pthread_mutex_lock(&node->mutex);
    open_xopen_manager **link = &node->xopen_managers;
    while (*link && *link != entry)
        link = &(*link)->next;
    if (*link)
        *link = entry->next;
    pthread_mutex_unlock(&node->mutex);
}

qbr_status node_reopen_xopen_manager(qbr_node *node, const xa_locator *locator, xa_resource **out,
                                     qbr_error *error)
{
    xopen_manager manager = {0};
    bool is_open = false;
    pthread_mutex_lock(&node->mutex);
    for (const open_xopen_manager *entry = node->xopen_managers; entry && !is_open;
         entry = entry->next) {
        if (strcmp(entry->manager.address, locator->address) == 0) {
            manager = entry->manager;
            is_open = pthread_equal(entry->thread, pthread_self());
        }
    }
    pthread_mutex_unlock(&node->mutex);
    if (!manager.xa_switch)
        return qb_fail(error, QBR_FAILED,
                       "cannot reach %s: only a program that opens this X/Open resource can "
                       "resolve its branches",
                       locator->address);
    return xopen_connect(out, &manager, is_open, error);
}
