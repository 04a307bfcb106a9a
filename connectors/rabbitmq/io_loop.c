/* The I/O thread, which runs for the lifetime of one socket. The thread holds the connection's
 * mutex except during socket I/O. */
#include "rabbitmq/connection.h"
#include "rabbitmq/socket.h"

#include <inttypes.h>
#include <poll.h>
#include <sys/eventfd.h>

enum {
    LOGIN_TIMEOUT_MS = 5000,
    READ_SIZE = 128 << 10,
    MAX_MISSED_HEARTBEATS = 5 /* Each side sends two heartbeats per negotiated interval. */
};

typedef struct io_loop_state {
    rmq_connection *connection;
    rmq_socket *socket;
    rmq_reader reader;
    qb_buffer
        send_buffer; /* TLS requires a retried send to use the same bytes at the same address. */
    size_t sent_size;
    bool is_heartbeat_only; /* `send_buffer` contains at most a heartbeat. */
    int64_t started_at;     /* All three times are in monotonic milliseconds. */
    int64_t last_received_at;
    int64_t last_sent_at;
} io_loop_state;

static qbr_status fail_timeout(const char *awaited, int64_t timeout_ms, qbr_error *error)
{
    return qb_fail_as(error, QBR_TRANSIENT, QBR_CAUSE_DISCONNECTED,
                      "timed out after %" PRId64 " ms waiting for the broker's %s", timeout_ms,
                      awaited);
}

static void clear_wake_fd(const rmq_connection *connection)
{
    eventfd_t count;
    (void)eventfd_read(connection->wake_fd, &count);
}

static qbr_status connect_socket(io_loop_state *loop, qbr_error *error)
{
    static const char protocol_header[] = {'A', 'M', 'Q', 'P', 0, 0, 9, 1};
    rmq_connection *connection = loop->connection;
    qbr_status status = rmq_socket_open(&loop->socket, &connection->url,
                                        &connection->url.hosts[connection->host_index], error);
    if (status != QBR_OK)
        return status;
    for (status = QBR_TIMEOUT; status == QBR_TIMEOUT && connection->state != RMQ_DOWN;) {
        const int64_t remaining_ms = loop->started_at + LOGIN_TIMEOUT_MS - qb_monotonic_ms();
        if (remaining_ms <= 0)
            return fail_timeout("connection", LOGIN_TIMEOUT_MS, error);
        pthread_mutex_unlock(&connection->mutex);
        status = rmq_socket_connect(loop->socket, connection->wake_fd, (int)remaining_ms, error);
        clear_wake_fd(connection);
        pthread_mutex_lock(&connection->mutex);
    }
    qb_buffer_add(&connection->output, protocol_header, sizeof protocol_header);
    return status == QBR_TIMEOUT ? QBR_OK : status;
}

static int64_t get_heartbeat_interval_ms(const io_loop_state *loop)
{
    return rmq_get_heartbeat_seconds(&loop->connection->url) * 500L;
}

static void swap_output_buffers(io_loop_state *loop)
{
    rmq_connection *connection = loop->connection;
    const qb_buffer previous_buffer = loop->send_buffer;
    if (loop->sent_size < loop->send_buffer.size)
        return;
    loop->is_heartbeat_only = connection->output.size == 0;
    if (loop->is_heartbeat_only && connection->state == RMQ_UP &&
        qb_monotonic_ms() - loop->last_sent_at >= get_heartbeat_interval_ms(loop))
        rmq_add_heartbeat(&connection->output);
    loop->send_buffer = connection->output;
    loop->sent_size = 0;
    connection->output = previous_buffer;
    qb_buffer_clear(&connection->output);
}

/* Runs without the mutex. Reads before polling, since TLS may have buffered bytes that poll() does
 * not report. */
static qbr_status transfer_bytes(io_loop_state *loop, bool should_read, int64_t timeout_ms,
                                 size_t *written_size, qbr_error *error)
{
    const qb_span unsent = qb_span_skip(qb_buffer_get_span(&loop->send_buffer), loop->sent_size);
    char *destination = qb_buffer_reserve(&loop->reader.input, READ_SIZE);
    size_t received_size = 0;
    if (!destination || loop->send_buffer.failed)
        return qb_fail_memory(error);
    if (should_read &&
        rmq_socket_receive(loop->socket, destination, READ_SIZE, &received_size, error) != QBR_OK)
        return error->status;
    loop->reader.input.size += received_size;
    if (received_size > 0 || !should_read)
        loop->last_received_at = qb_monotonic_ms();
    /* Ignore a send error if data was received, which may be the broker's reason for closing. */
    if (unsent.size > 0 && rmq_socket_send(loop->socket, unsent, written_size, error) != QBR_OK &&
        received_size == 0)
        return error->status;
    loop->sent_size += *written_size;
    if (*written_size > 0)
        loop->last_sent_at = qb_monotonic_ms();
    if (received_size > 0 || *written_size > 0)
        return QBR_OK;
    const short events = (short)((should_read ? POLLIN : 0) | (unsent.size > 0 ? POLLOUT : 0));
    struct pollfd poll_fds[] = {
        {.fd = loop->connection->wake_fd, .events = POLLIN},
        {.fd = events ? rmq_socket_get_fd(loop->socket) : -1, .events = events}};
    if (poll(poll_fds, QB_COUNT(poll_fds), (int)timeout_ms) > 0 && poll_fds[0].revents)
        clear_wake_fd(loop->connection);
    return QBR_OK;
}

static qbr_status dispatch_commands(io_loop_state *loop, qbr_error *error)
{
    rmq_command command;
    qbr_status status = QBR_OK;
    bool has_dispatched = false;
    while (status == QBR_OK && loop->connection->state != RMQ_DOWN &&
           (status = rmq_read_command(&loop->reader, &command, error)) == QBR_OK &&
           command.method != 0) {
        status = rmq_handle_command(loop->connection, &command, error);
        has_dispatched = true;
    }
    if (has_dispatched)
        qb_event_signal(&loop->connection->change_event);
    return status;
}

static qbr_status run_iteration(io_loop_state *loop, qbr_error *error)
{
    rmq_connection *connection = loop->connection;
    const bool should_read =
        !connection->is_read_paused || connection->reply_count < connection->request_count;
    const bool is_connecting = connection->state == RMQ_CONNECTING;
    const int64_t timeout_ms =
        is_connecting ? LOGIN_TIMEOUT_MS : MAX_MISSED_HEARTBEATS * get_heartbeat_interval_ms(loop);
    const int64_t remaining_ms = (is_connecting ? loop->started_at : loop->last_received_at) +
                                 timeout_ms - qb_monotonic_ms();
    const int64_t previous_received_at = loop->last_received_at;
    size_t written_size = 0;
    swap_output_buffers(loop);
    pthread_mutex_unlock(&connection->mutex);
    const qbr_status status = transfer_bytes(loop, should_read,
                                             remaining_ms <= 0 ? 0
                                             : remaining_ms < get_heartbeat_interval_ms(loop) / 2
                                                 ? remaining_ms
                                                 : get_heartbeat_interval_ms(loop) / 2,
                                             &written_size, error);
    pthread_mutex_lock(&connection->mutex);
    if (written_size > 0 && !loop->is_heartbeat_only)
        connection->written_at = loop->last_sent_at;
    if (status != QBR_OK)
        return status;
    return remaining_ms <= 0 && loop->last_received_at == previous_received_at
               ? fail_timeout(is_connecting ? "login reply" : "heartbeat", timeout_ms, error)
               : dispatch_commands(loop, error);
}

void *rmq_run_io_loop(void *connection)
{
    io_loop_state loop = {.connection = connection, .started_at = qb_monotonic_ms()};
    qbr_error error;
    pthread_mutex_lock(&loop.connection->mutex);
    qbr_status status = connect_socket(&loop, &error);
    while (status == QBR_OK && loop.connection->state != RMQ_DOWN)
        status = run_iteration(&loop, &error);
    if (status != QBR_OK)
        (void)rmq_connection_abort(connection, &error);
    pthread_mutex_unlock(&loop.connection->mutex);
    rmq_socket_close(loop.socket);
    rmq_reader_free(&loop.reader);
    qb_buffer_free(&loop.send_buffer);
    return nullptr;
}
