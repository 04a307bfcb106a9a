#include "rabbitmq/sink.h"

#include <inttypes.h>

#include "message/change.h"
#include "message/group.h"
#include "rabbitmq/connection.h"
#include "rabbitmq/properties.h"

#include <stdlib.h>

enum {
    /* The maximum number of unconfirmed messages, and so of duplicates after a lost connection. */
    CONFIRM_WINDOW = 4096,
    MAX_QUEUED_BYTES = 1 << 20,
    SMALL_BODY_SIZE = 4096,
    ROW_SLOTS = 1 << 15,
    STALL_THRESHOLD_MS = 2000, /* After this long without progress, `on_stall` is called. */
    CONFIRM_TIMEOUT_MS = 15000,
    SHUTDOWN_GRACE_MS = 1000, /* The wait for outstanding confirms after an interrupt. */
    POLL_INTERVAL_MS = 250
};

typedef enum confirm_state {
    UNCONFIRMED,
    CONFIRMED,
    RETURNED,
    NACKED
} confirm_state;

typedef struct pending_publish {
    qb_item *item;
    qb_span frames;
    char id[QB_ID_TEXT_SIZE];
    bool is_returned; /* Its confirm has yet to follow the return. */
    confirm_state state;
    bool is_change;
    qb_change_scope scope;
    uint64_t group_hash; /* Of a message that is not a change, or 0. */
    /* Why a change cannot be sent, which blocks all later messages, or nullptr. */
    const char *encode_error;
} pending_publish;

typedef struct sink_session {
    qb_session base;
    qb_buffer frames;
    rmq_table_entry_vector header_entries;
    pending_publish *publishes; /* In the batch's arena. */
    size_t publish_count;
    uint64_t last_tag; /* The last delivery tag that this worker published. */
} sink_session;

typedef struct broker_sink {
    qb_sink base;
    qb_sink_options options;
    /* The next two members change only while the workers are idle. */
    size_t max_body_size; /* The broker's limit, once reported by an error. */
    size_t max_frame_size;

    rmq_connection connection; /* Its mutex guards all below. */
    pending_publish
        *in_flight[CONFIRM_WINDOW]; /* Indexed by tag. nullptr after an ack or a nack. */
    uint64_t oldest_tag;            /* Every earlier tag has been acked or nacked. */
    uint64_t next_tag;
    uint64_t last_returned_tag;
    /* The tag of the last message of each row or group, by hash, and of the last whole-table
     * change. */
    uint64_t row_tags[ROW_SLOTS];
    uint64_t table_tag;
    uint64_t last_table; /* The table of the last change. */
    size_t max_confirmed_size;
    int64_t last_confirm_at; /* This and `stopped_at` are in monotonic milliseconds. */
    int64_t stopped_at;
    bool is_stalled;
    qbr_error
        halt_error; /* Unless its status is QBR_OK, the error that has suspended publishing. */
} broker_sink;

/* Returns arrive in publish order, so the search starts at `last_returned_tag`. */
static void record_return(broker_sink *sink, const amqp_basic_properties_t *properties)
{
    const uint64_t in_flight_count = sink->next_tag - sink->oldest_tag;
    const uint64_t skipped =
        sink->last_returned_tag > sink->oldest_tag ? sink->last_returned_tag - sink->oldest_tag : 0;
    for (uint64_t i = 0;
         properties && properties->_flags & AMQP_BASIC_MESSAGE_ID_FLAG && i < in_flight_count;
         i++) {
        const uint64_t tag = sink->oldest_tag + (skipped + i) % in_flight_count;
        pending_publish *pending = sink->in_flight[tag % CONFIRM_WINDOW];
        if (pending && !pending->is_returned &&
            qb_span_equal_text(rmq_bytes_to_span(properties->message_id), pending->id)) {
            pending->is_returned = true;
            sink->last_returned_tag = tag;
            return;
        }
    }
    /* The returned message's confirm must not count as delivery, but its tag is unknown. */
    qbr_error reason;
    (void)qb_fail(&reason, QBR_TRANSIENT,
                  "the broker returned a message that matches no pending publish");
    (void)rmq_connection_abort(&sink->connection, &reason);
}

static void record_confirm(broker_sink *sink, uint64_t last_tag, bool multiple, bool is_ack)
{
    last_tag = multiple && last_tag == 0 ? sink->next_tag - 1 : last_tag;
    for (uint64_t tag = multiple ? sink->oldest_tag : last_tag;
         tag >= sink->oldest_tag && tag <= last_tag && tag < sink->next_tag; tag++) {
        pending_publish *pending = sink->in_flight[tag % CONFIRM_WINDOW];
        if (!pending)
            continue;
        pending->state = !is_ack || (pending->is_returned && pending->is_change) ? NACKED
                         : pending->is_returned                                  ? RETURNED
                                                                                 : CONFIRMED;
        if (is_ack && pending->state == NACKED && sink->halt_error.status == QBR_OK)
            (void)qb_fail(&sink->halt_error, QBR_TRANSIENT,
                          "the broker has no queue for a change, and a change cannot be skipped");
        sink->max_confirmed_size =
            qb_max(sink->max_confirmed_size, pending->item->message.body.size);
        sink->in_flight[tag % CONFIRM_WINDOW] = nullptr;
    }
    while (sink->oldest_tag < sink->next_tag && !sink->in_flight[sink->oldest_tag % CONFIRM_WINDOW])
        sink->oldest_tag++;
    sink->last_confirm_at = qb_monotonic_ms();
    sink->is_stalled = false;
    if (!is_ack && sink->halt_error.status == QBR_OK)
        (void)qb_fail_as(&sink->halt_error, QBR_TRANSIENT, QBR_CAUSE_QUEUE_FULL,
                         "the broker refuses the messages: a queue may be full or unavailable");
}

static bool on_publish_reply(void *context, const rmq_command *command)
{
    const amqp_basic_ack_t *ack = command->arguments;
    const amqp_basic_nack_t *nack = command->arguments;
    if (command->method == AMQP_BASIC_RETURN_METHOD)
        record_return(context, command->properties);
    else if (command->method == AMQP_BASIC_ACK_METHOD)
        record_confirm(context, ack->delivery_tag, ack->multiple, true);
    else if (command->method == AMQP_BASIC_NACK_METHOD)
        record_confirm(context, nack->delivery_tag, nack->multiple, false);
    return true;
}

static qbr_status connect_sink(qb_endpoint *self, qbr_error *error)
{
    broker_sink *sink = (broker_sink *)self;
    qbr_status status = QBR_OK;
    pthread_mutex_lock(&sink->connection.mutex);
    sink->halt_error.status = QBR_OK;
    if (sink->connection.state != RMQ_UP) {
        sink->oldest_tag = sink->next_tag = 1;
        sink->last_returned_tag = sink->table_tag = 0;
        memset(sink->row_tags, 0, sizeof sink->row_tags);
        if ((status = rmq_connection_open(&sink->connection, error)) == QBR_OK)
            status = rmq_connection_call(&sink->connection, AMQP_CONFIRM_SELECT_METHOD,
                                         &(amqp_confirm_select_t){0}, error);
        sink->max_frame_size = sink->connection.max_frame_size;
    }
    pthread_mutex_unlock(&sink->connection.mutex);
    return status;
}

/* A broker reports its message size limit only when closing the channel for exceeding that
 * limit. */
static bool handle_error(qb_endpoint *self, qbr_error *error)
{
    static const char marker[] = " max size ";
    broker_sink *sink = (broker_sink *)self;
    const char *found =
        strstr(error->message, "message size ") ? strstr(error->message, marker) : nullptr;
    const size_t limit = found ? strtoull(found + strlen(marker), nullptr, 10) : 0;
    if (limit == 0 || limit >= sink->max_body_size)
        return false;
    sink->max_body_size = limit;
    return true;
}

static qbr_status encode_item(const broker_sink *sink, sink_session *session, qb_batch *batch,
                              qb_item *item, qbr_error *error)
{
    pending_publish *pending = &session->publishes[session->publish_count];
    qb_message message = item->message;
    const size_t start = session->frames.size;
    if (message.body.size > sink->max_body_size)
        return qb_fail_as(
            error, QBR_ITEM, QBR_CAUSE_TOO_LARGE,
            "the message is too large: the body is over the broker's limit of %zu bytes",
            sink->max_body_size);
    const qb_span delivery_nonce =
        qb_headers_find(message.headers, qb_span_from_text(QB_DELIVERY_NONCE));
    if (!qb_message_strip_routing_headers(&message, &batch->arena))
        return qb_fail_memory(error);
    if (rmq_add_publish(&session->frames, &sink->connection.url, &message, delivery_nonce,
                        sink->max_frame_size, pending->id, &session->header_entries,
                        error) != QBR_OK)
        return error->status;
    pending->item = item;
    if ((pending->is_change = qb_is_change(&message)))
        pending->scope = qb_change_get_scope(&message, &batch->arena);
    else
        pending->group_hash = (uint64_t)qb_message_get_group_ids(&message).current;
    pending->frames.size = session->frames.size - start;
    session->publish_count++;
    return QBR_OK;
}

static qbr_status stage_batch(qb_session *self, qb_batch *batch, qbr_error *error)
{
    broker_sink *sink = (broker_sink *)self->endpoint;
    sink_session *session = (sink_session *)self;
    session->publish_count = session->last_tag = 0;
    qb_buffer_clear(&session->frames);
    if (!(session->publishes = qb_arena_alloc_array(&batch->arena, qb_batch_get_count(batch),
                                                    sizeof *session->publishes)))
        return qb_fail_memory(error);
    for (size_t i = 0; i < qb_batch_get_count(batch); i++) {
        qb_item *item = qb_batch_get_item(batch, i);
        const qbr_status status =
            item->rejection ? QBR_OK : encode_item(sink, session, batch, item, error);
        if (status == QBR_ITEM && qb_is_change(&item->message))
            session->publishes[session->publish_count++] = (pending_publish){
                .item = item, .encode_error = qb_arena_copy_text(&batch->arena, error->message)};
        else if (status == QBR_ITEM)
            qb_batch_reject(batch, item, error);
        else if (status != QBR_OK)
            return status;
    }
    for (size_t i = 0, offset = 0; i < session->publish_count;
         offset += session->publishes[i++].frames.size)
        session->publishes[i].frames.data = session->frames.data + offset;
    return QBR_OK;
}

/* Waits briefly for confirms, and aborts the connection on timeout. Disconnecting from a broker
 * that blocks publishers would only duplicate the messages that the broker has yet to read, so
 * there is no timeout in that case if `waits_indefinitely` is set. */
static void wait_for_confirms(broker_sink *sink)
{
    rmq_connection *connection = &sink->connection;
    const int64_t now = qb_monotonic_ms();
    const int64_t idle_ms =
        now - (connection->written_at > sink->last_confirm_at ? connection->written_at
                                                              : sink->last_confirm_at);
    const int64_t timeout_ms = !connection->blocked_reason[0]     ? CONFIRM_TIMEOUT_MS
                               : sink->options.waits_indefinitely ? INT64_MAX
                                                                  : STALL_THRESHOLD_MS;
    const broker_host *host = &connection->url.hosts[connection->host_index];
    qbr_error reason;
    if (connection->interrupted && sink->stopped_at == 0)
        sink->stopped_at = now;
    if (connection->blocked_reason[0])
        (void)qb_fail_as(&reason, QBR_TRANSIENT, QBR_CAUSE_DISCONNECTED, "%s",
                         connection->blocked_reason);
    else
        (void)qb_fail_as(
            &reason, QBR_TRANSIENT, QBR_CAUSE_DISCONNECTED,
            "timed out after %" PRId64 " ms waiting for the broker's publisher confirms", idle_ms);
    if (idle_ms >= timeout_ms ||
        (connection->interrupted && now - sink->stopped_at >= SHUTDOWN_GRACE_MS)) {
        (void)rmq_connection_abort(connection, &reason);
    } else if (idle_ms >= STALL_THRESHOLD_MS && !sink->is_stalled) {
        sink->is_stalled = true;
        qb_error_add_prefix(&reason, "broker %s:%d", host->name, host->port);
        pthread_mutex_unlock(&connection->mutex);
        sink->options.on_stall(sink->options.context, reason.message);
        pthread_mutex_lock(&connection->mutex);
    } else {
        rmq_connection_wait(connection, POLL_INTERVAL_MS);
    }
}

/* A full queue may nack one message and accept the next. So a change waits for the confirms of the
 * changes that must precede that change: changes to the same row, to its whole table, and to other
 * tables. Any other message waits for those of its group. */
static bool preserves_order(const broker_sink *sink, const pending_publish *pending)
{
    if (pending->group_hash != 0)
        return sink->row_tags[pending->group_hash / 2 % ROW_SLOTS] < sink->oldest_tag;
    return !pending->is_change ||
           (pending->scope.table_hash == sink->last_table && !pending->scope.affects_table &&
            sink->table_tag < sink->oldest_tag &&
            sink->row_tags[pending->scope.row_hash % ROW_SLOTS] < sink->oldest_tag);
}

static void publish_message(broker_sink *sink, sink_session *session, pending_publish *pending)
{
    qb_buffer_add_span(&sink->connection.output, pending->frames);
    sink->in_flight[(session->last_tag = sink->next_tag++) % CONFIRM_WINDOW] = pending;
    if (pending->group_hash != 0)
        sink->row_tags[pending->group_hash / 2 % ROW_SLOTS] = session->last_tag;
    if (!pending->is_change)
        return;
    sink->last_table = pending->scope.table_hash;
    *(pending->scope.affects_table ? &sink->table_tag
                                   : &sink->row_tags[pending->scope.row_hash % ROW_SLOTS]) =
        session->last_tag;
}

/* An oversized message closes the channel and loses the outstanding confirms, so a message larger
 * than any confirmed so far waits until none are outstanding. */
static bool can_publish(const broker_sink *sink, const pending_publish *pending)
{
    const uint64_t in_flight_count = sink->next_tag - sink->oldest_tag;
    if (pending->encode_error)
        return false;
    return in_flight_count == 0 ||
           (in_flight_count < CONFIRM_WINDOW && preserves_order(sink, pending) &&
            sink->connection.output.size < MAX_QUEUED_BYTES &&
            pending->item->message.body.size <= qb_max(SMALL_BODY_SIZE, sink->max_confirmed_size));
}

/* Never fails with QBR_ITEM, so @p range always covers the whole batch. */
static qbr_status put_batch(qb_session *self, xa_tx *tx, qb_batch *batch, qb_range *range,
                            qbr_error *error)
{
    broker_sink *sink = (broker_sink *)self->endpoint;
    rmq_connection *connection = &sink->connection;
    sink_session *session = (sink_session *)self;
    (void)tx;
    (void)batch;
    (void)range;
    (void)error;
    pthread_mutex_lock(&connection->mutex);
    for (size_t index = 0; index < session->publish_count && connection->state == RMQ_UP &&
                           sink->halt_error.status == QBR_OK && !connection->interrupted;) {
        const size_t first_index = index;
        if (sink->oldest_tag == sink->next_tag)
            sink->last_confirm_at = qb_monotonic_ms();
        for (; index < session->publish_count && can_publish(sink, &session->publishes[index]);
             index++)
            publish_message(sink, session, &session->publishes[index]);
        if (index > first_index)
            rmq_wake_io_thread(connection);
        else if (session->publishes[index].encode_error)
            (void)qb_fail(&sink->halt_error, QBR_FAILED,
                          "a change cannot be sent, and cannot be skipped: %s",
                          session->publishes[index].encode_error);
        else
            wait_for_confirms(sink);
    }
    pthread_mutex_unlock(&connection->mutex);
    return QBR_OK;
}

static qbr_status confirm_batch(qb_session *self, qb_batch *batch, qbr_error *error)
{
    broker_sink *sink = (broker_sink *)self->endpoint;
    const sink_session *session = (sink_session *)self;
    qbr_status status = QBR_OK;
    qbr_error unroutable;
    pthread_mutex_lock(&sink->connection.mutex);
    while (sink->connection.state == RMQ_UP && sink->oldest_tag <= session->last_tag)
        wait_for_confirms(sink);
    if (sink->halt_error.status != QBR_OK)
        *error = sink->halt_error;
    else if (rmq_connection_check(&sink->connection, error) == QBR_OK)
        (void)qb_fail(error, QBR_TRANSIENT, "stopped before the messages were sent");
    pthread_mutex_unlock(&sink->connection.mutex);
    (void)qb_fail_as(&unroutable, QBR_ITEM, QBR_CAUSE_NOT_FOUND,
                     "the broker returned the message as unroutable: %s",
                     sink->connection.url.parameters[RMQ_QUEUE][0]
                         ? "the queue does not exist"
                         : "no queue is bound to the exchange for the message's subject");
    for (size_t i = 0; i < session->publish_count; i++) {
        const pending_publish *pending = &session->publishes[i];
        if (pending->state == RETURNED) {
            qb_batch_reject(batch, pending->item, &unroutable);
        } else if (pending->state != CONFIRMED) {
            qb_item_skip(pending->item, QB_SKIP_UNCONFIRMED);
            status = error->status;
        }
    }
    return status;
}

static void interrupt_sink(qb_endpoint *self)
{
    rmq_connection_interrupt(&((broker_sink *)self)->connection);
}

static void clear_session(qb_session *self)
{
    sink_session *session = (sink_session *)self;
    qb_buffer_free(&session->frames);
    QB_VECTOR_FREE(&session->header_entries);
}

static void close_sink(qb_endpoint *self)
{
    rmq_connection_free(&((broker_sink *)self)->connection);
    free(self);
}

qbr_status rmq_sink_open(qb_sink **out, const qb_target *target, const qb_sink_options *options,
                         qbr_error *error)
{
    static const qb_endpoint_ops endpoint_ops = {.session_size = sizeof(sink_session),
                                                 .connect = connect_sink,
                                                 .clear_session = clear_session,
                                                 .handle_error = handle_error,
                                                 .interrupt = interrupt_sink,
                                                 .close = close_sink};
    static const qb_sink_ops ops = {
        .stage = stage_batch, .put = put_batch, .confirm = confirm_batch};
    broker_sink *sink = calloc(1, sizeof *sink);
    if (!sink)
        return qb_fail_memory(error);
    sink->base =
        (qb_sink){.endpoint = {.ops = &endpoint_ops, .max_sessions = QB_MAX_WORKERS}, .ops = &ops};
    sink->options = *options;
    sink->max_body_size = SIZE_MAX;
    sink->connection.on_command = on_publish_reply;
    sink->connection.context = sink;
    if (rmq_connection_init(&sink->connection, &target->address, error) != QBR_OK) {
        close_sink(&sink->base.endpoint);
        return error->status;
    }
    sink->connection.host_index = options->failure_count % sink->connection.url.host_count;
    *out = &sink->base;
    return QBR_OK;
}
