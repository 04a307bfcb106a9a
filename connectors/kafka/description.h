/* The members of kafka_connector that a build without Kafka also has. */
#ifndef QB_KAFKA_DESCRIPTION_H
#define QB_KAFKA_DESCRIPTION_H

#define KAFKA_PASSWORD_VARIABLE "QBRIDGE_KAFKA_PASSWORD"

#define KAFKA_DESCRIPTION                                                                          \
    .product = "Kafka", .schemes = (const char *const[]){"kafka://", "kafkas://", nullptr},        \
    .address_example = "kafka://host/offered", .password_variable = KAFKA_PASSWORD_VARIABLE

#endif
