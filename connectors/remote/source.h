/* A queue on a peer as a source. */
#ifndef QB_REMOTE_SOURCE_H
#define QB_REMOTE_SOURCE_H

#include "core/connector.h"

qbr_status remote_source_open(qb_source **out, const qb_target *target,
                              const qb_source_options *options, qbr_error *error);

#endif
