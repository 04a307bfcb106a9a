/* The publishing sink. Each worker encodes its batch, publishes the batch in claim order, and waits
 * for its confirms while the next worker publishes. A message counts as delivered only if confirmed
 * and not returned. The sink joins no transaction, and leaves unconfirmed messages in the
 * source. */
#ifndef QB_RABBITMQ_SINK_H
#define QB_RABBITMQ_SINK_H

#include "core/connector.h"

qbr_status rmq_sink_open(qb_sink **out, const qb_target *target, const qb_sink_options *options,
                         qbr_error *error);

#endif
