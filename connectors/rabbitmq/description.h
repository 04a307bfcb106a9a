/* The members of rmq_connector that a build without RabbitMQ also has. */
#ifndef QB_RABBITMQ_DESCRIPTION_H
#define QB_RABBITMQ_DESCRIPTION_H

#define RMQ_PASSWORD_VARIABLE "QBRIDGE_AMQP_PASSWORD"

#define RMQ_DESCRIPTION                                                                            \
    .product = "RabbitMQ", .schemes = (const char *const[]){"amqp://", "amqps://", nullptr},       \
    .address_example = "amqp://host?queue=offered", .password_variable = RMQ_PASSWORD_VARIABLE

#endif
