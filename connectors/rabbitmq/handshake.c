/* The I/O thread's protocol handling: the open and close handshakes, and error classification. */
#include "rabbitmq/connection.h"
#include "rabbitmq/fields.h"

#include <stdio.h>

static amqp_table_entry_t make_capability(const char *name)
{
    return (amqp_table_entry_t){rmq_text_to_bytes(name),
                                {.kind = AMQP_FIELD_KIND_BOOLEAN, .value.boolean = true}};
}

static void send_login(rmq_connection *connection)
{
    /* Without these, the broker would not report a wrong password, a resource alarm or a deleted
     * queue. */
    amqp_table_entry_t capabilities[] = {
        make_capability("authentication_failure_close"), make_capability("connection.blocked"),
        make_capability("consumer_cancel_notify"), make_capability("basic.nack"),
        make_capability("publisher_confirms")};
    amqp_table_entry_t client_properties[] = {
        rmq_make_text_entry(qb_span_from_text("product"), qb_span_from_text("qbridge")),
        {rmq_text_to_bytes("capabilities"),
         {.kind = AMQP_FIELD_KIND_TABLE, .value.table = {QB_COUNT(capabilities), capabilities}}}};
    char response[2 * RMQ_TEXT_SIZE + 1];
    const int size = snprintf(response, sizeof response, "%c%s%c%s", '\0', connection->url.user,
                              '\0', connection->password);
    rmq_add_method(&connection->output, AMQP_CONNECTION_START_OK_METHOD,
                   &(amqp_connection_start_ok_t){{QB_COUNT(client_properties), client_properties},
                                                 rmq_text_to_bytes("PLAIN"),
                                                 {(size_t)size, response},
                                                 rmq_text_to_bytes("en_US")});
}

static void tune_connection(rmq_connection *connection, const amqp_connection_tune_t *offer)
{
    connection->max_frame_size =
        offer->frame_max == 0
            ? RMQ_MAX_FRAME_SIZE
            : qb_max(AMQP_FRAME_MIN_SIZE, qb_min(offer->frame_max, RMQ_MAX_FRAME_SIZE));
    rmq_add_method(
        &connection->output, AMQP_CONNECTION_TUNE_OK_METHOD,
        &(amqp_connection_tune_ok_t){RMQ_CHANNEL, (uint32_t)connection->max_frame_size,
                                     (uint16_t)rmq_get_heartbeat_seconds(&connection->url)});
    rmq_add_method(&connection->output, AMQP_CONNECTION_OPEN_METHOD,
                   &(amqp_connection_open_t){rmq_text_to_bytes(connection->url.path),
                                             rmq_text_to_bytes(""), false});
}

static qbr_status fail_stream(const rmq_connection *connection, qbr_error *error)
{
    (void)qb_fail(
        error, QBR_FAILED,
        "cannot read queue \"%s\": the queue is a stream, which does not remove acknowledged "
        "messages",
        connection->url.parameters[RMQ_QUEUE]);
    qb_error_set_hint(
        error, "read a quorum queue, as created by \"qbridge queue create\", that is bound to "
               "the stream's exchange or filled by a shovel");
    return QBR_FAILED;
}

/* Not every version of RabbitMQ names the missing permission. */
static void add_permission_hint(const rmq_connection *connection, amqp_method_number_t method,
                                qbr_error *error)
{
    const char *permission = nullptr;
    if (method == AMQP_QUEUE_DECLARE_METHOD || method == AMQP_EXCHANGE_DECLARE_METHOD)
        permission = "configure";
    else if (method == AMQP_BASIC_CONSUME_METHOD)
        permission = "read";
    else if (method == AMQP_BASIC_PUBLISH_METHOD)
        permission = "write";
    else
        return;
    qb_error_add_prefix(error, "user \"%s\" lacks the %s permission", connection->url.user,
                        permission);
    qb_error_set_hint(
        error, "grant the permission with \"rabbitmqctl set_permissions\"%s",
        method == AMQP_QUEUE_DECLARE_METHOD
            ? "; RabbitMQ 4.2.6 and 4.3.0 require the permission even to look up an existing queue"
            : "");
}

static qbr_status fail_closed(const rmq_connection *connection, unsigned code,
                              amqp_bytes_t reply_text, qbr_error *error)
{
    const qb_span text = rmq_bytes_to_span(reply_text);
    (void)qb_fail(error, QBR_FAILED, "%.*s", (int)text.size, text.data);
    /* AMQP_NOT_FOUND is also returned for a queue whose node is down, or that has just failed. */
    if (code == AMQP_NOT_FOUND &&
        (strstr(error->message, "- no queue") || strstr(error->message, "- no exchange")))
        error->cause = QBR_CAUSE_NOT_FOUND;
    else if (connection->state == RMQ_CONNECTING &&
             (code == AMQP_ACCESS_REFUSED || code == AMQP_NOT_ALLOWED) &&
             !strstr(error->message, "limit"))
        error->cause = QBR_CAUSE_REFUSED;
    else if (strstr(error->message, "- inequivalent arg"))
        error->cause = QBR_CAUSE_EXISTS;
    else if (code != AMQP_ACCESS_REFUSED && code != AMQP_NOT_IMPLEMENTED)
        return qb_fail_as(error, QBR_TRANSIENT, QBR_CAUSE_DISCONNECTED, "%s", error->message);
    return QBR_FAILED;
}

static qbr_status handle_channel_close(rmq_connection *connection,
                                       const amqp_channel_close_t *reason, qbr_error *error)
{
    const qb_span text = rmq_bytes_to_span(reason->reply_text);
    if (connection->reopens_channel && connection->state == RMQ_UP &&
        (reason->reply_code == AMQP_PRECONDITION_FAILED || reason->reply_code == AMQP_NOT_FOUND)) {
        snprintf(connection->channel_error, sizeof connection->channel_error, "%.*s",
                 (int)text.size, text.data);
        rmq_add_method(&connection->output, AMQP_CHANNEL_CLOSE_OK_METHOD,
                       &(amqp_channel_close_ok_t){0});
        rmq_add_method(&connection->output, AMQP_CHANNEL_OPEN_METHOD,
                       &(amqp_channel_open_t){rmq_text_to_bytes("")});
        return QBR_OK;
    }
    const amqp_method_number_t method = (uint32_t)reason->class_id << 16 | reason->method_id;
    const qbr_status status =
        fail_closed(connection, reason->reply_code, reason->reply_text, error);
    if (method == AMQP_BASIC_CONSUME_METHOD && strstr(error->message, "invalid arg 'x-priority'"))
        return fail_stream(connection, error);
    if (reason->reply_code == AMQP_ACCESS_REFUSED && strstr(error->message, "refused for user"))
        add_permission_hint(connection, method, error);
    return status;
}

/* Any method that rmq_handle_command() has no case for is the reply to a request. */
static void record_reply(rmq_connection *connection, const rmq_command *command)
{
    if (command->method == AMQP_QUEUE_DECLARE_OK_METHOD) {
        const amqp_queue_declare_ok_t *queue = command->arguments;
        connection->ready_count = queue->message_count;
        connection->consumer_count = queue->consumer_count;
    }
    connection->reply_count++;
}

qbr_status rmq_handle_command(rmq_connection *connection, const rmq_command *command,
                              qbr_error *error)
{
    const amqp_connection_close_t *close_method = command->arguments;
    const amqp_connection_blocked_t *blocked = command->arguments;
    switch (command->method) {
    case AMQP_BASIC_DELIVER_METHOD:
    case AMQP_BASIC_RETURN_METHOD:
    case AMQP_BASIC_ACK_METHOD:
    case AMQP_BASIC_NACK_METHOD:
        return connection->state != RMQ_UP || !connection->on_command ||
                       connection->on_command(connection->context, command)
                   ? QBR_OK
                   : qb_fail_memory(error);
    case AMQP_CONNECTION_START_METHOD:
        send_login(connection);
        break;
    case AMQP_CONNECTION_TUNE_METHOD:
        tune_connection(connection, command->arguments);
        break;
    case AMQP_CONNECTION_OPEN_OK_METHOD:
        rmq_add_method(&connection->output, AMQP_CHANNEL_OPEN_METHOD,
                       &(amqp_channel_open_t){rmq_text_to_bytes("")});
        break;
    case AMQP_CHANNEL_OPEN_OK_METHOD:
        if (connection->state == RMQ_CONNECTING)
            connection->state = RMQ_UP;
        else
            connection->reply_count++; /* Completes the request that closed the channel. */
        break;
    case AMQP_CONNECTION_BLOCKED_METHOD:
        snprintf(connection->blocked_reason, sizeof connection->blocked_reason,
                 "the broker blocks publishers: %.*s",
                 QB_SPAN_ARGS(rmq_bytes_to_span(blocked->reason)));
        break;
    case AMQP_CONNECTION_UNBLOCKED_METHOD:
        connection->blocked_reason[0] = '\0';
        connection->written_at = qb_monotonic_ms();
        break;
    case AMQP_BASIC_CANCEL_METHOD:
        return qb_fail_as(error, QBR_TRANSIENT, QBR_CAUSE_DISCONNECTED,
                          "the queue has failed or been deleted");
    case AMQP_CHANNEL_CLOSE_METHOD:
        return handle_channel_close(connection, command->arguments, error);
    case AMQP_CONNECTION_CLOSE_METHOD:
        return fail_closed(connection, close_method->reply_code, close_method->reply_text, error);
    case AMQP_CHANNEL_CLOSE_OK_METHOD:
        rmq_add_method(&connection->output, AMQP_CONNECTION_CLOSE_METHOD,
                       &(amqp_connection_close_t){.reply_code = AMQP_REPLY_SUCCESS,
                                                  .reply_text = rmq_text_to_bytes("")});
        break;
    case AMQP_CONNECTION_CLOSE_OK_METHOD:
        return qb_fail_as(error, QBR_TRANSIENT, QBR_CAUSE_DISCONNECTED, "the connection is closed");
    default:
        record_reply(connection, command);
    }
    return QBR_OK;
}
