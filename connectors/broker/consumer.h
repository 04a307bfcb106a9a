/* The consumer for any broker.
 *
 * A message is acknowledged once its outcome has committed on the node, with its key in the store's
 * inbox. A message to be retried is moved to a local retry queue in the same commit: a broker can
 * neither delay such a message nor count its attempts, and requeueing would count towards its
 * delivery limit. */
#ifndef QB_BROKER_CONSUMER_H
#define QB_BROKER_CONSUMER_H

#include "broker/subscription.h"
#include "core/connector.h"

/** The scope of the store's inbox for the messages that have been handled, or moved to a retry
 * queue. */
qb_inbox_key broker_get_inbox_scope(void);

/** Takes ownership of @p subscription, even on failure. */
qbr_status broker_consumer_open(qb_consumer **out, broker_subscription *subscription,
                                const qb_target *target, qbr_error *error);

#endif
