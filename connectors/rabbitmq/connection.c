#include "rabbitmq/connection.h"

#include <errno.h>
#include <sys/eventfd.h>
#include <unistd.h>

enum {
    REPLY_TIMEOUT_MS = 15000,
    CLOSE_TIMEOUT_MS = 1500,
    INTERRUPTED_WAIT_MS = 10
};

qbr_status rmq_connection_init(rmq_connection *connection, const qb_address *address,
                               qbr_error *error)
{
    pthread_mutex_init(&connection->mutex, nullptr);
    (void)qb_fail_as(&connection->close_reason, QBR_TRANSIENT, QBR_CAUSE_DISCONNECTED,
                     "the broker is not connected");
    if ((connection->wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) < 0)
        return qb_fail(error, QBR_FAILED, "cannot initialize the connection to the broker: %s",
                       strerror(errno));
    const qbr_status status = broker_url_parse(&connection->url, &RMQ_SYNTAX, address->name, error);
    memcpy(connection->url.password, address->password, sizeof address->password);
    return status;
}

void rmq_wake_io_thread(const rmq_connection *connection)
{
    (void)eventfd_write(connection->wake_fd, 1);
}

void rmq_connection_interrupt(rmq_connection *connection)
{
    connection->interrupted = true;
    qb_event_signal(&connection->change_event);
}

void rmq_connection_wait(rmq_connection *connection, int64_t timeout_ms)
{
    const uint32_t observed_sequence = connection->change_event;
    if (connection->interrupted && timeout_ms > INTERRUPTED_WAIT_MS)
        timeout_ms = INTERRUPTED_WAIT_MS;
    pthread_mutex_unlock(&connection->mutex);
    qb_event_wait(&connection->change_event, observed_sequence, timeout_ms > 0 ? timeout_ms : 0);
    pthread_mutex_lock(&connection->mutex);
}

qbr_status rmq_connection_check(const rmq_connection *connection, qbr_error *error)
{
    if (connection->state == RMQ_UP)
        return QBR_OK;
    *error = connection->close_reason;
    return error->status;
}

qbr_status rmq_connection_abort(rmq_connection *connection, qbr_error *error)
{
    const broker_host *host = &connection->url.hosts[connection->host_index];
    if (connection->state == RMQ_DOWN)
        return rmq_connection_check(connection, error);
    qb_error_add_prefix(error, "broker %s:%d", host->name, host->port);
    connection->close_reason = *error;
    connection->state = RMQ_DOWN;
    connection->host_index = (connection->host_index + 1) % connection->url.host_count;
    rmq_wake_io_thread(connection);
    qb_event_signal(&connection->change_event);
    return error->status;
}

static qbr_status abort_wait(rmq_connection *connection, qbr_error *error)
{
    if (connection->interrupted)
        (void)qb_fail_as(error, QBR_TRANSIENT, QBR_CAUSE_DISCONNECTED,
                         "stopped while waiting for the broker");
    else
        (void)qb_fail_as(error, QBR_TRANSIENT, QBR_CAUSE_DISCONNECTED,
                         "timed out after %d ms waiting for the broker's reply", REPLY_TIMEOUT_MS);
    return rmq_connection_abort(connection, error);
}

/* Requires the state RMQ_DOWN, in which the I/O thread is about to exit. */
static void join_io_thread(rmq_connection *connection)
{
    if (!connection->has_thread)
        return;
    pthread_mutex_unlock(&connection->mutex);
    pthread_join(connection->thread, nullptr);
    pthread_mutex_lock(&connection->mutex);
    connection->has_thread = false;
}

static qbr_status try_host(rmq_connection *connection, qbr_error *error)
{
    join_io_thread(connection);
    qb_buffer_free(&connection->output);
    connection->request_count = connection->reply_count = 0;
    connection->blocked_reason[0] = '\0';
    connection->is_read_paused = false;
    if (!(connection->has_thread =
              qb_thread_start(&connection->thread, rmq_run_io_loop, connection)))
        return qb_fail(error, QBR_FAILED, "cannot start the I/O thread of the broker connection");
    for (connection->state = RMQ_CONNECTING; connection->state == RMQ_CONNECTING;) {
        if (connection->interrupted)
            return abort_wait(connection, error);
        rmq_connection_wait(connection, REPLY_TIMEOUT_MS);
    }
    return rmq_connection_check(connection, error);
}

qbr_status rmq_connection_open(rmq_connection *connection, qbr_error *error)
{
    qbr_error host_error;
    if (connection->state == RMQ_UP)
        return QBR_OK;
    memcpy(connection->password, connection->url.password, sizeof connection->password);
    if (!connection->password[0] &&
        broker_find_password(&connection->url, connection->password, error) != QBR_OK)
        return error->status;
    for (unsigned i = 0; i < connection->url.host_count; i++) {
        if (try_host(connection, &host_error) == QBR_OK)
            return QBR_OK;
        /* Prefer a permanent error, which is more informative than a transient error. */
        if (i == 0 || error->status == QBR_TRANSIENT)
            *error = host_error;
    }
    return error->status;
}

void rmq_connection_send(rmq_connection *connection, amqp_method_number_t method, void *arguments)
{
    if (connection->state != RMQ_UP)
        return;
    rmq_add_method(&connection->output, method, arguments);
    rmq_wake_io_thread(connection);
}

qbr_status rmq_connection_call(rmq_connection *connection, amqp_method_number_t method,
                               void *arguments, qbr_error *error)
{
    const uint64_t request_number = ++connection->request_count;
    const int64_t deadline = qb_monotonic_ms() + REPLY_TIMEOUT_MS;
    rmq_connection_send(connection, method, arguments);
    while (connection->state == RMQ_UP && connection->reply_count < request_number) {
        /* Keep the connection open, to acknowledge the batches that have yet to commit. */
        if (connection->interrupted)
            return qb_fail(error, QBR_TRANSIENT, "stopped while waiting for the broker");
        if (qb_monotonic_ms() >= deadline)
            return abort_wait(connection, error);
        rmq_connection_wait(connection, deadline - qb_monotonic_ms());
    }
    return rmq_connection_check(connection, error);
}

qbr_status rmq_declare_passive(rmq_connection *connection, qbr_error *error)
{
    amqp_queue_declare_t queue = {.queue = rmq_text_to_bytes(connection->url.parameters[RMQ_QUEUE]),
                                  .passive = true};
    amqp_exchange_declare_t exchange = {
        .exchange = rmq_text_to_bytes(connection->url.parameters[RMQ_EXCHANGE]),
        .type = rmq_text_to_bytes("direct"),
        .passive = true};
    return queue.queue.len > 0
               ? rmq_connection_call(connection, AMQP_QUEUE_DECLARE_METHOD, &queue, error)
               : rmq_connection_call(connection, AMQP_EXCHANGE_DECLARE_METHOD, &exchange, error);
}

void rmq_connection_close(rmq_connection *connection)
{
    const int64_t deadline = qb_monotonic_ms() + CLOSE_TIMEOUT_MS;
    qbr_error unused;
    pthread_mutex_lock(&connection->mutex);
    if (connection->state == RMQ_UP && !connection->blocked_reason[0]) {
        rmq_connection_send(connection, AMQP_CHANNEL_CLOSE_METHOD,
                            &(amqp_channel_close_t){.reply_code = AMQP_REPLY_SUCCESS,
                                                    .reply_text = rmq_text_to_bytes("")});
        connection->state = RMQ_CLOSING;
        connection->is_read_paused = false;
    }
    while (connection->state == RMQ_CLOSING && qb_monotonic_ms() < deadline)
        rmq_connection_wait(connection, deadline - qb_monotonic_ms());
    (void)abort_wait(connection, &unused);
    join_io_thread(connection);
    pthread_mutex_unlock(&connection->mutex);
}

void rmq_connection_free(rmq_connection *connection)
{
    rmq_connection_close(connection);
    pthread_mutex_destroy(&connection->mutex);
    qb_buffer_free(&connection->output);
    if (connection->wake_fd >= 0)
        close(connection->wake_fd);
}
