/* A broker's queue as a consumer: see broker/consumer.h. */
#ifndef QB_RABBITMQ_SUBSCRIPTION_H
#define QB_RABBITMQ_SUBSCRIPTION_H

#include "core/connector.h"

qbr_status rmq_subscription_open(qb_consumer **out, const qb_target *target,
                                 const qb_consumer_options *options, qbr_error *error);

#endif
