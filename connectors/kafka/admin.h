/* Describes and creates a topic. */
#ifndef QB_KAFKA_ADMIN_H
#define QB_KAFKA_ADMIN_H

#include "core/connector.h"

qbr_status kafka_admin_open(qb_admin **out, const qb_target *target, qbr_error *error);

#endif
