/* Delivers an outgoing queue to a topic. */
#ifndef QB_KAFKA_SINK_H
#define QB_KAFKA_SINK_H

#include "core/connector.h"

qbr_status kafka_sink_open(qb_sink **out, const qb_target *target, const qb_sink_options *options,
                           qbr_error *error);

#endif
