/* Internal functions for the resources that an application enlists. */
#ifndef QB_CLIENT_RESOURCE_H
#define QB_CLIENT_RESOURCE_H

#include "node/node.h"
#include "tm/tx.h"

/** The resources of one transaction. Must be zero-initialized. */
typedef struct enlisted_resources {
    qbr_resource *first;
} enlisted_resources;

/** Returns the address of @p resource, without a password. */
const char *resource_get_address(const qbr_resource *resource);

/** Joins @p resource to @p tx, a transaction of @p node, unless @p resource is in @p enlisted
 * already. */
qbr_status resources_enlist(enlisted_resources *enlisted, qbr_resource *resource, qbr_node *node,
                            xa_tx *tx, qbr_error *error);

/** Call before a commit. Fails if the transaction of any enlisted database is no longer active. */
qbr_status resources_check_active(const enlisted_resources *enlisted, qbr_error *error);

/** Empties @p enlisted, whose transaction has ended with @p status. Returns @p status, or
 * QBR_TRANSIENT if a retry can commit with a marker. */
qbr_status resources_delist(enlisted_resources *enlisted, qbr_status status, qbr_error *error);

#endif
