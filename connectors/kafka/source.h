/* A topic as the source of a move. */
#ifndef QB_KAFKA_SOURCE_H
#define QB_KAFKA_SOURCE_H

#include "core/connector.h"

qbr_status kafka_source_open(qb_source **out, const qb_target *target,
                             const qb_source_options *options, qbr_error *error);

#endif
