/* What a process knows of brokers' queues. The store never contains a broker's password, so the
 * node caches the password for this process's forwarders and for recovery. Thread-safe. */
#ifndef QB_NODE_BROKER_CACHE_H
#define QB_NODE_BROKER_CACHE_H

#include "core/connector.h"
#include "node/node.h"

typedef struct cached_broker {
    qb_address address;
    int64_t verified_until; /* Of the retention check, in qb_monotonic_ms(). */
} cached_broker;

/** Returns a copy of the entry for the canonical address @p name, or one that has only the name. */
cached_broker node_get_cached_broker(qbr_node *node, const char *name);

/** Adds or replaces the entry for @p address. Returns false if allocation fails. */
bool node_cache_broker_address(qbr_node *node, const qb_address *address);

/** Sets `verified_until` of the entry for @p name, unless allocation fails. */
void node_cache_retention_check(qbr_node *node, const char *name, int64_t verified_until);

#endif
