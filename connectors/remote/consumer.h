/* A queue on a peer as a consumer. */
#ifndef QB_REMOTE_CONSUMER_H
#define QB_REMOTE_CONSUMER_H

#include "core/connector.h"

qbr_status remote_consumer_open(qb_consumer **out, const qb_target *target,
                                const qb_consumer_options *options, qbr_error *error);

#endif
