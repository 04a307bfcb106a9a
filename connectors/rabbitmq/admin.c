#include "rabbitmq/admin.h"

#include "rabbitmq/declaration.h"

#include <stdio.h>
#include <stdlib.h>

typedef struct rmq_admin {
    qb_admin base;
    rmq_connection connection;
    char name[QB_ADDRESS_SIZE];
} rmq_admin;

static qbr_status check_is_queue(const rmq_admin *admin, qbr_error *error)
{
    return admin->connection.url.parameters[RMQ_QUEUE][0]
               ? QBR_OK
               : qb_fail(error, QBR_USAGE, "%s is an exchange, but the operation requires a queue",
                         admin->name);
}

static qbr_status describe_queue(qb_admin *self, qb_queue *out, qbr_error *error)
{
    rmq_admin *admin = (rmq_admin *)self;
    rmq_connection *connection = &admin->connection;
    pthread_mutex_lock(&connection->mutex);
    qbr_status status = rmq_connection_open(connection, error);
    if (status == QBR_OK)
        status = rmq_declare_passive(connection, error);
    *out = (qb_queue){
        .kind = QB_TRANSACTIONAL, .depth = connection->ready_count, .bytes = -1, .max_body = -1};
    pthread_mutex_unlock(&connection->mutex);
    snprintf(out->name, sizeof out->name, "%s", admin->name);
    return status == QBR_OK ? check_is_queue(admin, error) : status;
}

static qbr_status create_queue(qb_admin *self, const qb_broker_queue_settings *settings,
                               qbr_error *error)
{
    rmq_admin *admin = (rmq_admin *)self;
    rmq_connection *connection = &admin->connection;
    rmq_declaration declaration;
    if (settings->max_message_bytes != 0 || settings->retain_ms != 0 ||
        settings->partition_count != 0)
        return qb_fail(error, QBR_USAGE,
                       "a queue on RabbitMQ is a quorum queue, and its only option is --max-bytes");
    rmq_declaration_init(&declaration, settings->max_bytes);
    if (check_is_queue(admin, error) != QBR_OK)
        return error->status;
    pthread_mutex_lock(&connection->mutex);
    qbr_status status = rmq_connection_open(connection, error);
    if (status == QBR_OK)
        status = rmq_declaration_send(&declaration, connection, error);
    pthread_mutex_unlock(&connection->mutex);
    if (status != QBR_OK && error->cause == QBR_CAUSE_EXISTS)
        qb_error_add_prefix(error, "the queue already exists with different settings");
    return status;
}

static qbr_status check_retention(qb_admin *self, qbr_error *error)
{
    rmq_admin *admin = (rmq_admin *)self;
    rmq_declaration declaration;
    if (!admin->connection.url.parameters[RMQ_QUEUE][0])
        return QBR_OK;
    pthread_mutex_lock(&admin->connection.mutex);
    const qbr_status status = rmq_declaration_discover(&declaration, &admin->connection, error);
    pthread_mutex_unlock(&admin->connection.mutex);
    if (status != QBR_OK)
        return status;
    return rmq_declaration_check_retention(&declaration,
                                           admin->connection.url.parameters[RMQ_QUEUE], error);
}

static void disconnect_admin(qb_admin *self)
{
    rmq_connection_close(&((rmq_admin *)self)->connection);
}

static void interrupt_admin(qb_admin *self)
{
    rmq_connection_interrupt(&((rmq_admin *)self)->connection);
}

static void close_admin(qb_admin *self)
{
    rmq_connection_free(&((rmq_admin *)self)->connection);
    free(self);
}

qbr_status rmq_admin_open(qb_admin **out, const qb_target *target, qbr_error *error)
{
    static const qb_admin_ops ops = {.describe = describe_queue,
                                     .create = create_queue,
                                     .check_retention = check_retention,
                                     .disconnect = disconnect_admin,
                                     .interrupt = interrupt_admin,
                                     .close = close_admin};
    rmq_admin *admin = calloc(1, sizeof *admin);
    if (!admin)
        return qb_fail_memory(error);
    admin->base.ops = &ops;
    memcpy(admin->name, target->address.name, sizeof admin->name);
    if (rmq_connection_init(&admin->connection, &target->address, error) != QBR_OK) {
        close_admin(&admin->base);
        return error->status;
    }
    *out = &admin->base;
    return QBR_OK;
}
