/* The connector for a Kafka topic: see README.md. */
#ifndef QB_KAFKA_CONNECTOR_H
#define QB_KAFKA_CONNECTOR_H

#include "core/connector.h"

extern const qb_connector kafka_connector;

#endif
