/* The list of connectors. No other file outside a broker's directory names that broker. */
#ifndef QB_NODE_REGISTRY_H
#define QB_NODE_REGISTRY_H

#include "core/connector.h"

/** Returns the connector of the broker at @p index, or nullptr after the last. */
const qb_connector *registry_get_connector(size_t index);

/** Finds the first broker's address in @p text, ignoring letter case. Returns its start, or
 * nullptr. Sets @p connector unless @p connector is nullptr. */
const char *registry_find_broker_address(const char *text, const qb_connector **connector);

const qb_connector *registry_get_local_connector(void);

/** Returns the connector that delivers the outgoing queue @p name. For a broker that this qbridge
 * does not know, that connector can open nothing. */
const qb_connector *registry_get_outgoing_connector(const char *name);

#endif
