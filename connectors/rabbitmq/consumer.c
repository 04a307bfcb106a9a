#include "rabbitmq/consumer.h"

#include "core/dedup.h"
#include "rabbitmq/declaration.h"
#include "rabbitmq/properties.h"

#include <stdio.h>
#include <stdlib.h>

enum {
    INITIAL_PREFETCH = 32, /* Until a delivery is processed and message sizes are known. */
    WINDOW_BYTES = 16 << 20,
    MAX_BUFFERED_BYTES = 64 << 20, /* Above this, reading from the socket is paused. */
    BATCHES_PER_WINDOW = 4,        /* Lets the broker send while other batches commit. */
    LINGER_MS = 3,           /* A partial batch is returned after this long without a delivery. */
    MAX_BATCH_WAIT_MS = 100, /* The limit on the total wait for one batch. */
    /* After this long without a delivery, check whether the queue is empty. */
    EMPTY_CHECK_DELAY_MS = 10,
    STANDBY_TIMEOUT_MS = 5000,
    CANCEL_LINGER_MS = 25,
    MAX_CANCEL_WAIT_MS = 500,
    STARVATION_TIMEOUT_MS = 20000,
    RETURN_LIMIT = 2, /* A message returned once, as by an ordinary restart, stays on the broker. */
    TAG_SIZE = 32
};

static void copy_span(qb_span *span, char **cursor)
{
    span->data = span->size > 0 ? memcpy(*cursor, span->data, span->size) : *cursor;
    *cursor += span->size;
}

static size_t get_delivery_size(const rmq_delivery *delivery)
{
    return qb_message_get_size(&delivery->message);
}

static bool on_delivery(void *context, const rmq_command *command)
{
    rmq_consumer *consumer = context;
    rmq_decoded_delivery decoded;
    const qb_message *message = &decoded.item.message;
    if (command->method != AMQP_BASIC_DELIVER_METHOD)
        return true;
    if (!rmq_read_delivery(&decoded, command, qb_buffer_get_span(&consumer->origin),
                           &consumer->id_generator, &consumer->scratch))
        return false;
    rmq_delivery *delivery =
        malloc(sizeof *delivery + qb_message_get_size(message) + message->content_type.size);
    if (!delivery)
        return false;
    *delivery = (rmq_delivery){nullptr,
                               ((const amqp_basic_deliver_t *)command->arguments)->delivery_tag,
                               consumer->prefetch > 0 ? consumer->subscription_id : 0,
                               ++consumer->last_ticket,
                               decoded.return_count,
                               decoded.item.key,
                               decoded.legacy_key,
                               *message};
    qb_span *const spans[] = {&delivery->message.body,         &delivery->message.subject,
                              &delivery->message.content_type, &delivery->message.correlation_id,
                              &delivery->message.group,        &delivery->message.headers};
    char *cursor = delivery->bytes;
    for (size_t i = 0; i < QB_COUNT(spans); i++)
        copy_span(spans[i], &cursor);
    *consumer->tail = delivery;
    consumer->tail = &delivery->next;
    consumer->first_unclaimed = consumer->first_unclaimed ? consumer->first_unclaimed : delivery;
    consumer->buffered_count++;
    if (delivery->return_count > 0)
        consumer->returned_count++;
    consumer->stale_count += consumer->prefetch == 0;
    consumer->credit -= consumer->credit > 0;
    consumer->buffered_bytes += get_delivery_size(delivery);
    consumer->average_size = consumer->average_size == 0
                                 ? get_delivery_size(delivery)
                                 : (15 * consumer->average_size + get_delivery_size(delivery)) / 16;
    consumer->connection.is_read_paused = consumer->buffered_bytes > MAX_BUFFERED_BYTES;
    consumer->starved_since = 0;
    return true;
}

/* Unlinks and returns the delivery that @p slot points to. */
static rmq_delivery *unlink_delivery(rmq_consumer *consumer, rmq_delivery **slot)
{
    rmq_delivery *delivery = *slot;
    *slot = delivery->next;
    if (consumer->tail == &delivery->next)
        consumer->tail = slot;
    return delivery;
}

static void remove_delivery(rmq_consumer *consumer, rmq_delivery **slot)
{
    rmq_delivery *delivery = unlink_delivery(consumer, slot);
    consumer->buffered_count--;
    if (delivery->return_count > 0)
        consumer->returned_count--;
    consumer->stale_count -=
        consumer->prefetch == 0 || delivery->subscription_id != consumer->subscription_id;
    consumer->buffered_bytes -= get_delivery_size(delivery);
    free(delivery);
}

void rmq_consumer_rewind(rmq_consumer *consumer)
{
    consumer->first_unclaimed = consumer->head;
    consumer->claimed_count = 0;
}

/* Discards the buffered deliveries, which the broker has requeued. If the job is failing, as when
 * the broker times out during a long outage, one delivery is retained to retry with, so that no
 * others are requested until the job succeeds. The inbox deduplicates that delivery. */
static void reset_connection_state(rmq_consumer *consumer)
{
    const bool retains_head =
        consumer->last_attempt_failed && consumer->head && consumer->head->key.digest != 0;
    consumer->prefetch = consumer->credit = 0;
    consumer->connection_generation++;
    consumer->stale_count = consumer->buffered_count;
    consumer->is_connected = consumer->has_succeeded = false;
    consumer->starved_since = 0;
    for (rmq_delivery **slot = retains_head ? &consumer->head->next : &consumer->head; *slot;)
        remove_delivery(consumer, slot);
    if (retains_head)
        consumer->head->tag = 0;
    consumer->claimed_count = retains_head && consumer->claimed_count > 0;
    consumer->first_unclaimed = consumer->claimed_count > 0 ? nullptr : consumer->head;
}

static qbr_status read_declaration(rmq_consumer *consumer, qbr_error *error)
{
    rmq_declaration declaration;
    if (consumer->has_read_declaration)
        return QBR_OK;
    if (rmq_declaration_discover(&declaration, &consumer->connection, error) != QBR_OK)
        return error->status;
    if (declaration.is_auto_delete) {
        (void)qb_fail(error, QBR_FAILED,
                      "cannot read queue \"%s\": the queue is auto-delete, so the broker would "
                      "delete the remaining messages when a subscription ends",
                      consumer->connection.url.parameters[RMQ_QUEUE]);
        qb_error_set_hint(error, "use a queue created by \"qbridge queue create\"");
        return rmq_connection_abort(&consumer->connection, error);
    }
    consumer->delivery_limit = rmq_declaration_get_delivery_limit(&declaration);
    consumer->has_read_declaration = true;
    return QBR_OK;
}

qbr_status rmq_consumer_open(rmq_consumer *consumer, qbr_error *error)
{
    if (consumer->connection.state == RMQ_UP && consumer->has_read_declaration)
        return QBR_OK;
    reset_connection_state(consumer);
    if (read_declaration(consumer, error) != QBR_OK ||
        rmq_connection_open(&consumer->connection, error) != QBR_OK)
        return error->status;
    consumer->is_connected = true;
    return rmq_declare_passive(&consumer->connection, error);
}

static size_t get_optimal_prefetch(const rmq_consumer *consumer)
{
    const size_t window_count = qb_max(1, WINDOW_BYTES / (consumer->average_size + 1));
    return qb_min(consumer->max_prefetch, consumer->in_order ? SIZE_MAX
                                          : consumer->has_succeeded
                                              ? window_count
                                              : qb_min(window_count, INITIAL_PREFETCH));
}

static amqp_bytes_t format_consumer_tag(const rmq_consumer *consumer, char tag[TAG_SIZE])
{
    return (amqp_bytes_t){(size_t)snprintf(tag, TAG_SIZE, "qbridge-%llu",
                                           (unsigned long long)consumer->subscription_id),
                          tag};
}

/* When a subscription is cancelled, a quorum queue requeues its in-flight deliveries and increments
 * their delivery counts. So wait for those deliveries to arrive first. */
static void wait_for_in_flight(rmq_consumer *consumer)
{
    const int64_t start_time = qb_monotonic_ms();
    int64_t changed_at = start_time;
    for (int64_t now = start_time;
         consumer->credit > 0 && consumer->connection.state == RMQ_UP &&
         !consumer->connection.interrupted && now - changed_at < CANCEL_LINGER_MS &&
         now - start_time < MAX_CANCEL_WAIT_MS;
         now = qb_monotonic_ms()) {
        const size_t last_ticket = consumer->last_ticket;
        rmq_connection_wait(&consumer->connection, changed_at + CANCEL_LINGER_MS - now);
        changed_at = last_ticket == consumer->last_ticket ? changed_at : qb_monotonic_ms();
    }
}

void rmq_consumer_cancel(rmq_consumer *consumer)
{
    char tag[TAG_SIZE];
    wait_for_in_flight(consumer);
    if (consumer->prefetch == 0)
        return;
    rmq_connection_send(&consumer->connection, AMQP_BASIC_CANCEL_METHOD,
                        &(amqp_basic_cancel_t){format_consumer_tag(consumer, tag), true});
    consumer->prefetch = consumer->credit = 0;
    consumer->stale_count = consumer->buffered_count;
}

static qbr_status check_single_consumer(rmq_consumer *consumer, uint32_t own_count,
                                        qbr_error *error)
{
    if (rmq_declare_passive(&consumer->connection, error) != QBR_OK)
        return error->status;
    if (consumer->connection.consumer_count <= own_count)
        return QBR_OK;
    (void)qb_fail(error, QBR_TRANSIENT,
                  "the queue has another consumer, but an ordered job requires exclusive access");
    return own_count > 0 ? rmq_connection_abort(&consumer->connection, error) : QBR_TRANSIENT;
}

/* The prefetch count of a new subscription, or 0 if none is needed or allowed. */
static size_t choose_prefetch(const rmq_consumer *consumer)
{
    if (consumer->connection.is_read_paused || (consumer->head && consumer->head->tag == 0))
        return 0;
    if (consumer->scan_prefetch > 0)
        return consumer->scan_prefetch;
    return consumer->remaining_limit > consumer->buffered_count
               ? qb_min(get_optimal_prefetch(consumer),
                        consumer->remaining_limit - consumer->buffered_count)
               : 0;
}

static qbr_status start_subscription(rmq_consumer *consumer, qbr_error *error)
{
    rmq_connection *connection = &consumer->connection;
    char tag[TAG_SIZE];
    /* This is the default priority, and so changes nothing. But a stream rejects the argument, and
     * nothing else reveals a stream to a user that has only the read permission. */
    amqp_table_entry_t priority = {rmq_text_to_bytes("x-priority"), {.kind = AMQP_FIELD_KIND_I32}};
    if (consumer->prefetch > 0 || choose_prefetch(consumer) == 0)
        return QBR_OK;
    /* After the reply to this request, all deliveries of the previous subscription have arrived. */
    if ((consumer->in_order              ? check_single_consumer(consumer, 0, error)
         : consumer->subscription_id > 0 ? rmq_declare_passive(connection, error)
                                         : QBR_OK) != QBR_OK)
        return error->status;
    if (choose_prefetch(consumer) == 0)
        return QBR_OK;
    consumer->subscription_id++;
    consumer->stale_count = consumer->buffered_count;
    consumer->prefetch = consumer->credit = choose_prefetch(consumer);
    connection->request_count++; /* basic.qos has a reply, although nothing waits for that reply. */
    rmq_connection_send(connection, AMQP_BASIC_QOS_METHOD,
                        &(amqp_basic_qos_t){.prefetch_count = (uint16_t)consumer->prefetch});
    const qbr_status status = rmq_connection_call(
        connection, AMQP_BASIC_CONSUME_METHOD,
        &(amqp_basic_consume_t){.queue = rmq_text_to_bytes(connection->url.parameters[RMQ_QUEUE]),
                                .consumer_tag = format_consumer_tag(consumer, tag),
                                .arguments = {1, &priority}},
        error);
    return status == QBR_OK && consumer->in_order ? check_single_consumer(consumer, 1, error)
                                                  : status;
}

static bool expects_more(const rmq_consumer *consumer)
{
    return consumer->credit > 0 && !consumer->connection.is_read_paused;
}

static void wait_for_batch(rmq_consumer *consumer, qb_limits limits)
{
    rmq_connection *connection = &consumer->connection;
    const size_t window_share = consumer->prefetch > INITIAL_PREFETCH
                                    ? consumer->prefetch / BATCHES_PER_WINDOW
                                    : consumer->prefetch;
    const size_t target_count = qb_max(
        1, qb_min(qb_min(limits.items, window_share), limits.bytes / (consumer->average_size + 1)));
    const int64_t start_time = qb_monotonic_ms();
    int64_t changed_at = start_time;
    for (size_t last_ticket = consumer->last_ticket;
         consumer->buffered_count - consumer->claimed_count < target_count &&
         connection->state == RMQ_UP && !connection->interrupted;) {
        const int64_t now = qb_monotonic_ms();
        changed_at = last_ticket == consumer->last_ticket ? changed_at : now;
        last_ticket = consumer->last_ticket;
        /* If the prefetch window is full, this waits for an acknowledgement. */
        const int64_t deadline =
            consumer->first_unclaimed
                ? changed_at + (expects_more(consumer)
                                    ? LINGER_MS * (consumer->claimed_count > 0 ? 5 : 1)
                                    : 0)
            : expects_more(consumer) ? start_time + EMPTY_CHECK_DELAY_MS
            : consumer->prefetch > 0 || consumer->claimed_count > 0 ? start_time + MAX_BATCH_WAIT_MS
                                                                    : start_time;
        if (now >= deadline || now - start_time >= MAX_BATCH_WAIT_MS)
            return;
        rmq_connection_wait(connection, deadline - now);
        if (consumer->prefetch == 0 && consumer->remaining_limit > consumer->buffered_count)
            return;
    }
}

/* The broker does not report that a queue has become empty, so query its depth. Query twice, since
 * deliveries that left the queue before the first reply may still arrive after that reply. */
static qbr_status detect_source_state(rmq_consumer *consumer, qb_batch *batch, qbr_error *error)
{
    rmq_connection *connection = &consumer->connection;
    for (int query_count = 0; query_count < 2 && !consumer->first_unclaimed; query_count++) {
        if (rmq_declare_passive(connection, error) != QBR_OK)
            return error->status;
        /* If a quorum queue responds slowly, the broker reports 0 messages and 0 consumers. */
        if (connection->ready_count > 0 || connection->consumer_count == 0)
            break;
        if (query_count == 1 && !consumer->first_unclaimed) {
            batch->source_state = QB_DRAINED;
            consumer->starved_since = 0;
            return QBR_OK;
        }
    }
    if (consumer->first_unclaimed)
        return QBR_OK;
    consumer->starved_since = consumer->starved_since ? consumer->starved_since : qb_monotonic_ms();
    /* Another consumer may get every message, as the single active consumer or by higher
     * priority. */
    if (connection->consumer_count > 1 &&
        qb_monotonic_ms() - consumer->starved_since >= STANDBY_TIMEOUT_MS)
        batch->source_state = QB_DRAINED;
    if (batch->source_state == QB_DRAINED ||
        qb_monotonic_ms() - consumer->starved_since < STARVATION_TIMEOUT_MS)
        return QBR_OK;
    (void)qb_fail_as(error, QBR_TRANSIENT, QBR_CAUSE_DISCONNECTED,
                     "timed out after %d ms waiting for a delivery from the non-empty queue",
                     STARVATION_TIMEOUT_MS);
    return rmq_connection_abort(connection, error);
}

static qbr_status fill_batch(rmq_consumer *consumer, qb_limits limits, qb_batch *batch,
                             qbr_error *error)
{
    for (; consumer->first_unclaimed && qb_batch_get_count(batch) < limits.items &&
           (qb_batch_get_count(batch) == 0 ||
            batch->bytes + get_delivery_size(consumer->first_unclaimed) <= limits.bytes);
         consumer->first_unclaimed = consumer->first_unclaimed->next, consumer->claimed_count++) {
        qb_item *item = qb_batch_add(batch, &consumer->first_unclaimed->message);
        if (!item)
            break;
        item->source_index = consumer->first_unclaimed->ticket;
        item->key = consumer->first_unclaimed->key;
        qb_inbox_set_legacy_key(item, consumer->first_unclaimed->legacy_key, &batch->arena);
    }
    return qb_batch_has_failed(batch) ? qb_fail_memory(error) : QBR_OK;
}

/* Waits briefly for deliveries, and sets `batch->supply`. */
static qbr_status receive_deliveries(rmq_consumer *consumer, qb_limits limits, qb_batch *batch,
                                     qbr_error *error)
{
    rmq_connection *connection = &consumer->connection;
    qbr_status status = consumer->is_connected ? rmq_connection_check(connection, error)
                                               : rmq_consumer_open(consumer, error);
    if (status == QBR_OK)
        status = start_subscription(consumer, error);
    if (status == QBR_OK)
        wait_for_batch(consumer, limits);
    if (status == QBR_OK && !consumer->first_unclaimed && expects_more(consumer) &&
        !connection->interrupted)
        status = detect_source_state(consumer, batch, error);
    if (status == QBR_OK && (status = rmq_connection_check(connection, error)) == QBR_OK)
        return QBR_OK;
    consumer->is_connected &= connection->state == RMQ_UP;
    return status;
}

bool rmq_consumer_exceeds_return_limit(const rmq_consumer *consumer)
{
    const int64_t return_limit = consumer->delivery_limit < RETURN_LIMIT ? 1 : RETURN_LIMIT;
    if (!consumer->has_spool || consumer->returned_count == 0)
        return false;
    for (const rmq_delivery *delivery = consumer->first_unclaimed; delivery;
         delivery = delivery->next)
        if (delivery->return_count >= return_limit)
            return true;
    return false;
}

qbr_status rmq_consumer_claim(rmq_consumer *consumer, qb_limits limits, qb_batch *batch,
                              qbr_error *error)
{
    if (receive_deliveries(consumer, limits, batch, error) != QBR_OK)
        return error->status;
    return rmq_consumer_exceeds_return_limit(consumer) ? QBR_OK
                                                       : fill_batch(consumer, limits, batch, error);
}

qbr_status rmq_consumer_scan(rmq_consumer *consumer, size_t max_count, qb_limits limits,
                             qb_batch *batch, qbr_error *error)
{
    if (!consumer->first_unclaimed && !expects_more(consumer)) {
        rmq_consumer_cancel(consumer);
        /* Doubling limits the number of messages requested beyond the one that ends the scan. */
        const size_t step = qb_min(qb_max(INITIAL_PREFETCH, consumer->buffered_count),
                                   qb_max(1, WINDOW_BYTES / (consumer->average_size + 1)));
        consumer->scan_prefetch = consumer->buffered_count < max_count
                                      ? qb_min(step, max_count - consumer->buffered_count)
                                      : 0;
        if (consumer->scan_prefetch == 0 || choose_prefetch(consumer) == 0) {
            consumer->scan_prefetch = 0;
            batch->source_state = QB_PASS_ENDED;
            return QBR_OK;
        }
    }
    const qbr_status status =
        consumer->first_unclaimed ? QBR_OK : receive_deliveries(consumer, limits, batch, error);
    consumer->scan_prefetch = 0;
    return status == QBR_OK ? fill_batch(consumer, limits, batch, error) : status;
}

qbr_status rmq_consumer_drain(rmq_consumer *consumer, qb_batch *batch, qbr_error *error)
{
    rmq_consumer_cancel(consumer);
    return fill_batch(consumer, (qb_limits){SIZE_MAX, SIZE_MAX, 0, 0}, batch, error);
}

void rmq_consumer_wait(rmq_consumer *consumer, int64_t timeout_ms)
{
    qbr_error ignored; /* The next claim reports the same error. */
    if (consumer->connection.state == RMQ_UP && !consumer->connection.interrupted &&
        start_subscription(consumer, &ignored) == QBR_OK && !consumer->first_unclaimed)
        rmq_connection_wait(&consumer->connection, timeout_ms);
}

/* An acknowledgement triggers another delivery, so a subscription whose prefetch count is no longer
 * appropriate must be cancelled before the acknowledgement is sent. */
static void cancel_if_resize_needed(rmq_consumer *consumer)
{
    const size_t optimal_prefetch =
        qb_min(get_optimal_prefetch(consumer), consumer->remaining_limit);
    if (consumer->connection.interrupted ||
        consumer->stale_count + consumer->prefetch > consumer->remaining_limit ||
        consumer->prefetch > 4 * optimal_prefetch ||
        (2 * consumer->prefetch <= optimal_prefetch && consumer->stale_count == 0 &&
         consumer->credit == 0))
        rmq_consumer_cancel(consumer);
}

void rmq_consumer_acknowledge(rmq_consumer *consumer, size_t ticket, bool with_earlier)
{
    uint64_t tag = 0;
    const uint64_t connection_generation = consumer->connection_generation;
    const uint64_t subscription_id = consumer->subscription_id;
    size_t freed_count = 0;
    rmq_delivery **slot = &consumer->head;
    consumer->has_succeeded = true;
    consumer->last_attempt_failed = false;
    while (!with_earlier && *slot != consumer->first_unclaimed && (*slot)->ticket != ticket)
        slot = &(*slot)->next;
    while (*slot != consumer->first_unclaimed &&
           (with_earlier ? (*slot)->ticket <= ticket : (*slot)->ticket == ticket)) {
        tag = (*slot)->tag;
        freed_count += (*slot)->subscription_id == subscription_id;
        remove_delivery(consumer, slot);
        consumer->claimed_count--;
        consumer->remaining_limit -= with_earlier && consumer->remaining_limit > 0;
    }
    cancel_if_resize_needed(consumer);
    if (consumer->prefetch > 0 && consumer->subscription_id == subscription_id)
        consumer->credit += freed_count;
    /* On another connection the tag would identify a different message. */
    if (tag != 0 && consumer->connection_generation == connection_generation)
        rmq_connection_send(&consumer->connection, AMQP_BASIC_ACK_METHOD,
                            &(amqp_basic_ack_t){tag, with_earlier});
    consumer->connection.is_read_paused = consumer->buffered_bytes > MAX_BUFFERED_BYTES;
    qb_event_signal(&consumer->connection.change_event);
}

void rmq_consumer_release(rmq_consumer *consumer, size_t ticket)
{
    rmq_delivery *found = nullptr;
    rmq_delivery **slot = &consumer->head;
    while (*slot != consumer->first_unclaimed) {
        if ((*slot)->ticket == ticket)
            found = unlink_delivery(consumer, slot);
        else
            slot = &(*slot)->next;
    }
    if (!found)
        return;
    found->next = *slot;
    *slot = consumer->first_unclaimed = found;
    if (!found->next)
        consumer->tail = &found->next;
    consumer->claimed_count--;
    qb_event_signal(&consumer->connection.change_event);
}

qbr_status rmq_consumer_init(rmq_consumer *consumer, const qb_address *address, qbr_error *error)
{
    const broker_url *target = &consumer->connection.url;
    consumer->tail = &consumer->head;
    consumer->connection.on_command = on_delivery;
    consumer->connection.context = consumer;
    if (rmq_connection_init(&consumer->connection, address, error) != QBR_OK)
        return error->status;
    if (!target->parameters[RMQ_QUEUE][0])
        return qb_fail(error, QBR_USAGE,
                       "an exchange cannot be read; specify a queue that is bound to the exchange");
    /* The origin excludes the hosts, since nodes that name them differently must still detect the
     * same duplicates. */
    qb_headers_add(&consumer->origin, qb_span_from_text(target->path),
                   qb_span_from_text(target->parameters[RMQ_QUEUE]));
    return consumer->origin.failed ? qb_fail_memory(error) : QBR_OK;
}

void rmq_consumer_free(rmq_consumer *consumer)
{
    rmq_connection_free(&consumer->connection);
    while (consumer->head)
        remove_delivery(consumer, &consumer->head);
    qb_buffer_free(&consumer->origin);
    qb_buffer_free(&consumer->scratch);
}
