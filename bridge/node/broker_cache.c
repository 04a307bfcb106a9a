#include "node/broker_cache.h"

#include <stdio.h>

/* The caller holds the node's mutex. */
static cached_broker *find_entry(const qbr_node *node, const char *name)
{
    for (size_t i = 0; i < node->brokers.count; i++)
        if (strcmp(node->brokers.items[i].address.name, name) == 0)
            return &node->brokers.items[i];
    return nullptr;
}

cached_broker node_get_cached_broker(qbr_node *node, const char *name)
{
    pthread_mutex_lock(&node->mutex);
    const cached_broker *entry = find_entry(node, name);
    cached_broker copy = entry ? *entry : (cached_broker){0};
    pthread_mutex_unlock(&node->mutex);
    snprintf(copy.address.name, sizeof copy.address.name, "%.*s", (int)QB_ADDRESS_SIZE - 1, name);
    return copy;
}

/* The caller holds the node's mutex. Returns nullptr if allocation fails. */
static cached_broker *get_or_add_entry(qbr_node *node, const char *name)
{
    cached_broker *entry = find_entry(node, name);
    if (!entry && (entry = QB_VECTOR_PUSH(&node->brokers)) != nullptr)
        snprintf(entry->address.name, sizeof entry->address.name, "%s", name);
    return entry;
}

bool node_cache_broker_address(qbr_node *node, const qb_address *address)
{
    pthread_mutex_lock(&node->mutex);
    cached_broker *entry = get_or_add_entry(node, address->name);
    if (entry)
        *entry = (cached_broker){.address = *address};
    pthread_mutex_unlock(&node->mutex);
    return entry != nullptr;
}

void node_cache_retention_check(qbr_node *node, const char *name, int64_t verified_until)
{
    pthread_mutex_lock(&node->mutex);
    cached_broker *entry = get_or_add_entry(node, name);
    if (entry)
        entry->verified_until = verified_until;
    pthread_mutex_unlock(&node->mutex);
}
