/* A queue of the node's own store. */
#ifndef QB_LOCAL_CONNECTOR_H
#define QB_LOCAL_CONNECTOR_H

#include "core/connector.h"

/** Has no open_sink(), since no outgoing queue leads to this connector. sink.h has its sink. */
extern const qb_connector local_connector;

#endif
