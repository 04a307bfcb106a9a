/* A broker's queue as the at-least-once source of a move. */
#ifndef QB_RABBITMQ_SOURCE_H
#define QB_RABBITMQ_SOURCE_H

#include "core/connector.h"

qbr_status rmq_source_open(qb_source **out, const qb_target *target,
                           const qb_source_options *options, qbr_error *error);

#endif
