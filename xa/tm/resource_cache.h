/* The connection cache of one recovery. Each resource gets one connection attempt, however many
 * runs refer to that resource. */
#ifndef QB_TM_RESOURCE_CACHE_H
#define QB_TM_RESOURCE_CACHE_H

#include "base/vector.h"
#include "tm/log.h"

typedef struct xa_resource_cache {
    const xa_manager *manager;
    QB_VECTOR(struct cache_entry) entries;
} xa_resource_cache;

/** Connects to the resource that @p locator names, and fails if its identity differs. The strings
 * of @p locator must outlive @p cache. */
qbr_status xa_resource_cache_open(xa_resource_cache *cache, const xa_locator *locator,
                                  xa_resource **out, qbr_error *error);

void xa_resource_cache_close(xa_resource_cache *cache);

#endif
