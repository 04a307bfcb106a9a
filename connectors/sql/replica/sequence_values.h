/* Advances a replica's sequences to the values that a sync sends for those of its source. */
#ifndef QB_SQL_REPLICA_SEQUENCE_VALUES_H
#define QB_SQL_REPLICA_SEQUENCE_VALUES_H

#include "core/batch.h"
#include "sql/replica/routing.h"

/** Applies the headers of the messages that precede the first rejected one. A sequence keeps its
 * value if the batch is rolled back, and the batch's commit makes that value durable. */
qbr_status sql_apply_sequence_values(sql_router *router, qb_batch *batch, qbr_error *error);

#endif
