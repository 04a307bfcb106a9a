/* Queries about a queue on a peer. */
#ifndef QB_REMOTE_ADMIN_H
#define QB_REMOTE_ADMIN_H

#include "core/connector.h"

qbr_status remote_admin_open(qb_admin **out, const qb_target *target, qbr_error *error);

#endif
