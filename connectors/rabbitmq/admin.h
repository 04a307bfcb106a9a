/* Describes and creates queues. A new queue is a quorum queue. Describing an existing exchange
 * fails with QBR_USAGE. The retention check succeeds if the broker does not reveal the declaration:
 * for an exchange, or without the configure permission. */
#ifndef QB_RABBITMQ_ADMIN_H
#define QB_RABBITMQ_ADMIN_H

#include "core/connector.h"

qbr_status rmq_admin_open(qb_admin **out, const qb_target *target, qbr_error *error);

#endif
