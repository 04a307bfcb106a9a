/* A queue on another node. */
#ifndef QB_REMOTE_CONNECTOR_H
#define QB_REMOTE_CONNECTOR_H

#include "core/connector.h"

extern const qb_connector remote_connector;

#endif
