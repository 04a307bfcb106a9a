#include "tm/resource_cache.h"

typedef struct cache_entry {
    xa_locator locator;
    xa_resource *resource; /* nullptr if the connection failed. */
    qbr_error error;
} cache_entry;

static void connect_entry(const xa_manager *manager, cache_entry *entry)
{
    if (manager->reopen(manager->context, &entry->locator, &entry->resource, &entry->error) !=
        QBR_OK) {
        entry->resource = nullptr;
    } else if (strcmp(entry->resource->locator.identity, entry->locator.identity) != 0) {
        (void)qb_fail(&entry->error, QBR_FAILED,
                      "the resource at %s now has identity %s, expected %s", entry->locator.address,
                      entry->resource->locator.identity, entry->locator.identity);
        entry->resource->ops->close(entry->resource);
        entry->resource = nullptr;
    }
}

qbr_status xa_resource_cache_open(xa_resource_cache *cache, const xa_locator *locator,
                                  xa_resource **out, qbr_error *error)
{
    cache_entry *match = nullptr;
    for (size_t i = 0; i < cache->entries.count && !match; i++) {
        cache_entry *entry = &cache->entries.items[i];
        if (entry->locator.role == locator->role &&
            strcmp(entry->locator.identity, locator->identity) == 0 &&
            strcmp(entry->locator.address, locator->address) == 0)
            match = entry;
    }
    if (!match) {
        if (!(match = QB_VECTOR_PUSH(&cache->entries)))
            return qb_fail_memory(error);
        match->locator = *locator;
        connect_entry(cache->manager, match);
    }
    *out = match->resource;
    if (match->resource)
        return QBR_OK;
    *error = match->error;
    return error->status == QBR_TRANSIENT ? QBR_TRANSIENT : QBR_FAILED;
}

void xa_resource_cache_close(xa_resource_cache *cache)
{
    for (size_t i = 0; i < cache->entries.count; i++) {
        xa_resource *resource = cache->entries.items[i].resource;
        if (resource)
            resource->ops->close(resource);
    }
    QB_VECTOR_FREE(&cache->entries);
}
