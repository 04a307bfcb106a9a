/* A queue or an exchange on a RabbitMQ broker. README.md explains the design. */
#ifndef QB_RABBITMQ_CONNECTOR_H
#define QB_RABBITMQ_CONNECTOR_H

#include "core/connector.h"

extern const qb_connector rmq_connector;

#endif
