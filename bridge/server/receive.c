#include "server/receive.h"

#include "base/backoff.h"
#include "base/json_writer.h"
#include "client/message.h"
#include "client/tx.h"
#include "server/lease.h"
#include "server/query.h"

#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum {
    MAX_WAIT_MS = 5 * 60 * 1000,
    DEFAULT_LEASE_MS = 30 * 1000,
    MAX_LEASE_MS = 12 * 3600 * 1000,
    MAX_DELAY_MS = 7 * 24 * 3600 * 1000
};

/* Of the long polls without a selector on one queue, one waits on the queue's event and the others
 * wait here. Otherwise each message would wake them all, and each would write to the store. */
typedef struct server_wait_queue {
    struct server_wait_queue *next;
    int64_t queue_id;
    unsigned reference_count;
    bool is_acquired;
    pthread_cond_t released;
} server_wait_queue;

static void leave_wait_queue(qbr_server *server, server_wait_queue *wait_queue, bool is_holder)
{
    pthread_mutex_lock(&server->mutex);
    wait_queue->is_acquired &= !is_holder;
    if (!wait_queue->is_acquired)
        pthread_cond_signal(&wait_queue->released);
    if (--wait_queue->reference_count == 0) {
        server_wait_queue **link = &server->wait_queues;
        while (*link != wait_queue)
            link = &(*link)->next;
        *link = wait_queue->next;
        pthread_cond_destroy(&wait_queue->released);
        free(wait_queue);
    }
    pthread_mutex_unlock(&server->mutex);
}

/* Returns the wait queue once acquired by @p request, or nullptr if @p request must stop
 * waiting. */
static server_wait_queue *acquire_wait_queue(http_request *request, int64_t deadline)
{
    qbr_server *server = request->server;
    pthread_mutex_lock(&server->mutex);
    server_wait_queue *wait_queue = server->wait_queues;
    while (wait_queue && wait_queue->queue_id != request->queue.id)
        wait_queue = wait_queue->next;
    if (!wait_queue && (wait_queue = malloc(sizeof *wait_queue)) != nullptr) {
        *wait_queue = (server_wait_queue){server->wait_queues, request->queue.id, 0, false,
                                          PTHREAD_COND_INITIALIZER};
        server->wait_queues = wait_queue;
    }
    if (wait_queue)
        wait_queue->reference_count++;
    for (int64_t slice_ms = 0;
         wait_queue && wait_queue->is_acquired && http_may_wait(request, deadline, &slice_ms);) {
        const int64_t slice_end_ms = qb_monotonic_ms() + slice_ms;
        pthread_cond_clockwait(
            &wait_queue->released, &server->mutex, CLOCK_MONOTONIC,
            &(struct timespec){slice_end_ms / 1000, slice_end_ms % 1000 * 1000000});
    }
    const bool is_holder = wait_queue && !wait_queue->is_acquired;
    if (is_holder)
        wait_queue->is_acquired = true;
    pthread_mutex_unlock(&server->mutex);
    if (wait_queue && !is_holder)
        leave_wait_queue(server, wait_queue, false);
    return is_holder ? wait_queue : nullptr;
}

qbr_status http_read_conditions(http_request *request, qb_conditions *out, qbr_error *error)
{
    *out = (qb_conditions){.ids = query_get_list(request, "id"),
                           .subject = query_get_text(request, "subject"),
                           .fields = query_get_list(request, "match"),
                           .origin = nullptr};
    return request->arena.failed ? qb_fail_memory(error) : QBR_OK;
}

void http_add_message(http_request *request, const qb_message *message, const char *receipt)
{
    qb_buffer *out = &request->reply;
    json_begin_object(out, nullptr);
    if (receipt)
        json_write_text(out, "receipt", receipt);
    message_append_json_members(out, message);
    json_end_object(out);
}

static void write_claim(http_request *request, const server_lease *lease, const qb_batch *batch)
{
    char id[QB_ID_TEXT_SIZE];
    char receipt[sizeof id + 24];
    qb_id_format(&lease->id, id);
    json_begin_object(&request->reply, nullptr);
    if (qb_batch_get_count(batch) > 0)
        json_write_text(&request->reply, "receipt", id);
    json_begin_array(&request->reply, "messages");
    for (size_t i = 0; i < qb_batch_get_count(batch); i++) {
        snprintf(receipt, sizeof receipt, "%s.%zu", id, i);
        http_add_message(request, &qb_batch_get_item(batch, i)->message, receipt);
    }
    json_end_array(&request->reply);
    json_end_object(&request->reply);
}

static qbr_status poll_messages(http_request *request, server_lease *lease, bool has_selector,
                                qb_limits limits, int64_t deadline, qbr_error *error)
{
    server_wait_queue *wait_queue = nullptr;
    qb_batch scratch = {0};
    const qb_batch *batch = &scratch;
    qbr_status status;
    while ((status = lease_claim_next(lease, 0, limits, &scratch, &batch, error)) == QBR_OK &&
           qb_batch_get_count(batch) == 0) {
        const qb_wait_condition condition = local_reader_get_wait_condition(lease->reader);
        if (batch->source_state == QB_MORE)
            continue;
        if ((!has_selector && !wait_queue &&
             !(wait_queue = acquire_wait_queue(request, deadline))) ||
            !http_wait_for_condition(request, &condition, deadline) ||
            client_is_disconnected(request->client) ||
            (status = http_authenticate(request, error)) != QBR_OK)
            break;
    }
    if (wait_queue)
        leave_wait_queue(request->server, wait_queue, true);
    if (status == QBR_OK)
        write_claim(request, lease, batch);
    qb_batch_free(&scratch);
    return status;
}

qbr_status http_handle_receive(http_request *request, qbr_error *error)
{
    lease_options options = {"", REMOTE_MODE_TAKE, DEFAULT_LEASE_MS, QB_DEFAULT_MAX_ATTEMPTS};
    server_lease *lease = nullptr;
    qb_conditions conditions;
    int64_t limit = 1;
    int64_t wait_ms = 0;
    if (query_get_count(request, "limit", 1, HTTP_MAX_MESSAGES, &limit, error) != QBR_OK ||
        query_get_count(request, "max-attempts", 1, INT32_MAX, &options.max_attempts, error) !=
            QBR_OK ||
        query_get_duration(request, "wait", MAX_WAIT_MS, &wait_ms, error) != QBR_OK ||
        query_get_duration(request, "lease", MAX_LEASE_MS, &options.duration_ms, error) != QBR_OK ||
        http_read_conditions(request, &conditions, error) != QBR_OK)
        return error->status;
    if (options.duration_ms == 0)
        return qb_fail(error, QBR_USAGE, "parameter \"lease\" needs a duration above 0");
    if (lease_grant(&lease, request, &options, error) != QBR_OK)
        return error->status;
    qbr_status status = local_reader_set_conditions(lease->reader, &conditions, error);
    if (status == QBR_OK)
        status = poll_messages(
            request, lease, conditions.ids || conditions.subject || conditions.fields,
            (qb_limits){(size_t)limit, HTTP_MAX_BYTES, 0, 0}, qb_monotonic_ms() + wait_ms, error);
    if (status != QBR_OK || lease->claims.count == 0 || request->reply.failed)
        lease_end(lease);
    lease_unlock(lease);
    return status;
}

typedef enum receipt_action {
    COMMIT,
    RETRY,
    REJECT,
    FAIL,
    RENEW,
    ACTION_COUNT
} receipt_action;

typedef struct receipt_settlement {
    qb_id lease_id;
    size_t from, to;
    receipt_action action;
    int64_t delay_ms; /* -1 for the default backoff. */
    const char *reason;
} receipt_settlement;

static qbr_status read_settlement(http_request *request, receipt_settlement *out, qbr_error *error)
{
    static const char *const action_names[ACTION_COUNT] = {"commit", "retry", "reject", "fail",
                                                           "renew"};
    char id[QB_ID_TEXT_SIZE + 1];
    qb_span remaining = qb_span_from_text(request->path_arguments[0]);
    const qb_span id_text = qb_span_split(&remaining, '.');
    int64_t index = 0;
    snprintf(id, sizeof id, "%.*s", QB_SPAN_ARGS(id_text));
    *out = (receipt_settlement){.delay_ms = -1, .reason = query_get_text(request, "reason")};
    if (!qb_id_parse(&out->lease_id, id) ||
        (remaining.data && (!qb_span_to_int(remaining, &index) || index < 0)))
        return qb_fail(error, QBR_USAGE, "malformed receipt: expected one that a receive returned");
    out->from = (size_t)index;
    out->to = remaining.data ? out->from + 1 : SIZE_MAX;
    while (out->action < ACTION_COUNT &&
           strcmp(action_names[out->action], request->path_arguments[1]) != 0)
        out->action++;
    if (out->action == ACTION_COUNT)
        return qb_fail(error, QBR_USAGE,
                       "unknown receipt action: expected commit, retry, reject, fail or renew");
    if (out->reason && strlen(out->reason) > QB_LABEL_LIMIT)
        return qb_fail(error, QBR_USAGE, "parameter \"reason\" is at most %d bytes",
                       QB_LABEL_LIMIT);
    return query_get_duration(request, "delay", MAX_DELAY_MS, &out->delay_ms, error);
}

static qb_disposition get_disposition(const receipt_settlement *settlement,
                                      const server_lease *lease, const qb_item *item)
{
    const receipt_action action = settlement->action;
    const bool has_failed = action != COMMIT && action != RETRY;
    const char *default_reason =
        action == FAIL ? "the receiver failed" : "the receiver rejected the message";
    qb_disposition disposition = {.action = action == COMMIT ? QB_CONSUME : QB_RETURN,
                                  .attempts = item->message.attempts};
    if (has_failed)
        disposition =
            qb_get_failure_disposition(item, action == REJECT ? QB_NO_RETRY : lease->max_attempts,
                                       local_reader_retains_rejected(lease->reader),
                                       settlement->reason ? settlement->reason : default_reason);
    const int64_t delay_ms =
        settlement->delay_ms >= 0
            ? settlement->delay_ms
            : qb_compute_backoff(QB_DEFAULT_RETRY_DELAY_MS, QB_MAX_RETRY_DELAY_MS,
                                 has_failed ? disposition.attempts : 1);
    if (disposition.action == QB_RETURN && delay_ms > 0)
        disposition.due_at = qb_realtime_ms() + delay_ms;
    return disposition;
}

/* Settles the receipt's messages that are still leased, and adds their number to @p count. */
static qbr_status settle_leased(const receipt_settlement *settlement, server_lease *lease,
                                int64_t *count, qbr_error *error)
{
    lease_claim *claim = lease_find_claim(lease, lease->last_claim);
    qbr_tx *tx = nullptr;
    qbr_status status = qbr_tx_begin_plain(&tx, lease->server->node, error);
    for (size_t i = settlement->from;
         claim && i < qb_min(settlement->to, qb_batch_get_count(&claim->batch)) && status == QBR_OK;
         i++) {
        const qb_item *item = qb_batch_get_item(&claim->batch, i);
        const qb_disposition disposition = get_disposition(settlement, lease, item);
        *count += !item->lease_ended;
        if (!item->lease_ended && settlement->action != RENEW)
            status = lease_dispose(lease, tx, claim, i, &disposition, error);
    }
    status = tx_commit_or_rollback(tx, status, error);
    lease_prune_claims(lease);
    if (status != QBR_OK || lease->claims.count == 0)
        lease_end(lease);
    return status;
}

qbr_status http_handle_receipt(http_request *request, qbr_error *error)
{
    server_lease *lease = nullptr;
    receipt_settlement settlement;
    int64_t count = 0;
    if (read_settlement(request, &settlement, error) != QBR_OK ||
        lease_lock(&lease, request, &settlement.lease_id, error) != QBR_OK)
        return error->status;
    const qbr_status status =
        lease->node[0] ? QBR_OK : settle_leased(&settlement, lease, &count, error);
    lease_unlock(lease);
    if (status == QBR_OK && count == 0)
        return http_reject_request(request, REMOTE_LEASE_ENDED, error,
                                   "the receipt's message is already settled");
    json_begin_object(&request->reply, nullptr);
    json_write_int(&request->reply, "messages", (int64_t)count);
    json_end_object(&request->reply);
    return status;
}
