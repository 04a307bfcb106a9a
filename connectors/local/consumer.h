/* A local queue as a consumer. */
#ifndef QB_LOCAL_CONSUMER_H
#define QB_LOCAL_CONSUMER_H

#include "core/connector.h"

qbr_status local_consumer_open(qb_consumer **out, const qb_target *target,
                               const qb_consumer_options *options, qbr_error *error);

#endif
