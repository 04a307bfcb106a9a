/* A Kafka URL, whose path is the topic. */
#ifndef QB_KAFKA_URL_H
#define QB_KAFKA_URL_H

#include "broker/url.h"

typedef enum kafka_parameter {
    KAFKA_GROUP,
    KAFKA_GAP,
    KAFKA_FORMAT,
    KAFKA_MECHANISM,
    KAFKA_CA_FILE,
    KAFKA_CERT_FILE,
    KAFKA_KEY_FILE
} kafka_parameter;

extern const broker_syntax KAFKA_SYNTAX;

/** Implements qb_connector.parse_address. */
qbr_status kafka_parse_address(qb_address *out, const char *text, qbr_error *error);

/** Returns the SASL mechanism of @p url, as Kafka spells it, or nullptr for an unknown one. */
const char *kafka_get_mechanism(const broker_url *url);

#endif
