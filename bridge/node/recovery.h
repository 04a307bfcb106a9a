/* Runs recovery for a node, and reconnects to the resources that its log records. */
#ifndef QB_NODE_RECOVERY_H
#define QB_NODE_RECOVERY_H

#include <qbridge/recovery.h>

#include "node/node.h"

/** Caches @p address, which may contain a password, for recovery to connect to @p database. */
void node_cache_credential(qbr_node *node, const xa_locator *database, const char *address);

qbr_status node_reopen_resource(void *context, const xa_locator *locator, xa_resource **out,
                                qbr_error *error);

/** Resolves the transactions of dead runs, and warns about each that stays unresolved. Also
 * searches @p database, which may be nullptr. Unless @p force is set, does nothing before the
 * node's `next_recovery_at`. Returns true if any transaction was resolved.
 *
 * Peers are often offline, so this contacts only those that answered this process's last
 * request. */
bool node_recover(qbr_node *node, xa_resource *database, bool force);

/** Like node_recover(), but runs immediately and contacts every peer, and so may block. Also calls
 * @p visit for each transaction that stays unresolved. */
void node_recover_fully(qbr_node *node, qbr_tx_fn *visit, void *context);

/** Records whether @p peer answered. @p context is a qbr_node, so this can be a callback. */
void node_record_peer_status(void *context, const char *peer, bool answered);

#endif
