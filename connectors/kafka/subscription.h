/* A topic as the queue of a processor. Records move to the node's retry queue, in one write with
 * their offsets, and are leased from there. */
#ifndef QB_KAFKA_SUBSCRIPTION_H
#define QB_KAFKA_SUBSCRIPTION_H

#include "core/connector.h"

qbr_status kafka_subscription_open(qb_consumer **out, const qb_target *target,
                                   const qb_consumer_options *options, qbr_error *error);

#endif
