/* Handlers for a peer's requests under a lease: claims, and prepares of a take. Those that send
 * messages are in put_handlers.c. */
#include "client/tx.h"
#include "server/lease.h"
#include "server/peer_branch.h"
#include "server/peer_handlers.h"
#include "server/put_handlers.h"
#include "tm/crash_point.h"

enum {
    SELECTOR_GROWTH = 8, /* Maximum ratio of a selector's memory to its request's size. */
    MAX_EXCLUDED_IDS = 1000000
};

typedef qbr_status lease_handler(http_request *request, server_lease *lease, qbr_error *error);

static qbr_status lock_requested_lease(server_lease **out, http_request *request, qbr_error *error)
{
    qb_id id = {0};
    qb_wire_read_exact(&request->body_reader, &id, sizeof id);
    return request->body_reader.failed ? qb_fail(error, QBR_USAGE, PEER_MALFORMED)
                                       : lease_lock(out, request, &id, error);
}

/* The client cannot know how far a failed request got, so a failure ends the lease. The exception
 * is QBR_CAUSE_QUEUE_FULL, which changes nothing. */
static qbr_status run_with_lease(http_request *request, lease_handler *handler, qbr_error *error)
{
    server_lease *lease = nullptr;
    if (lock_requested_lease(&lease, request, error) != QBR_OK)
        return error->status;
    const qbr_status status =
        lease->node[0] ? handler(request, lease, error)
                       : qb_fail(error, QBR_USAGE, "the lease was not granted to a peer");
    if (status != QBR_OK && error->cause != QBR_CAUSE_QUEUE_FULL)
        lease_end(lease);
    lease_unlock(lease);
    return status;
}

static qbr_status read_claim_options(http_request *request, server_lease *lease, qb_limits *limits,
                                     qbr_error *error)
{
    qb_wire *in = &request->body_reader;
    qb_conditions conditions;
    *limits = (qb_limits){.items = qb_wire_read_bounded(in, REMOTE_MAX_ITEMS)};
    limits->bytes = qb_wire_read_bounded(in, REMOTE_MAX_BYTES);
    const uint64_t flags =
        qb_wire_read_bounded(in, REMOTE_HAS_CONDITIONS | REMOTE_HAS_EXCLUDED_IDS);
    if (flags & REMOTE_HAS_CONDITIONS)
        remote_read_conditions(in, &conditions, &request->arena);
    if (flags & REMOTE_HAS_EXCLUDED_IDS)
        qb_set_free(&lease->excluded_ids);
    while ((flags & REMOTE_HAS_EXCLUDED_IDS) && in->remaining.size > 0 && !in->failed)
        if (lease->excluded_ids.count == MAX_EXCLUDED_IDS ||
            !qb_set_add(&lease->excluded_ids, qb_wire_read_number(in)))
            return qb_fail(error, QBR_FAILED, "a job can skip at most %d messages on a peer",
                           MAX_EXCLUDED_IDS);
    in->failed |= !lease->reader;
    if (peer_check_body_consumed(request, error) != QBR_OK)
        return error->status;
    if (flags & REMOTE_HAS_CONDITIONS)
        lease->selector_bytes = SELECTOR_GROWTH * request->body.size;
    const size_t reserved_bytes =
        lease->selector_bytes + lease->excluded_ids.capacity * sizeof(uint64_t);
    if (server_reserve_memory(request->server, reserved_bytes, error) != QBR_OK)
        return error->status;
    request->server->reserved_bytes -= lease->reserved_bytes;
    lease->reserved_bytes = reserved_bytes;
    return flags & REMOTE_HAS_CONDITIONS
               ? local_reader_set_conditions(lease->reader, &conditions, error)
               : QBR_OK;
}

static void write_batch(http_request *request, const qb_batch *batch)
{
    pack_writer messages = {.is_for_peer = true};
    qb_wire_add_number(&request->reply, batch->source_state);
    qb_wire_add_number(&request->reply, batch->isolated);
    for (size_t i = 0; i < qb_batch_get_count(batch); i++) {
        qb_message message = qb_batch_get_item(batch, i)->message;
        request->reply.failed |= !qb_message_strip_routing_headers(&message, &request->arena);
        pack_writer_add(&messages, 0, &message);
    }
    remote_add_messages(&request->reply, &messages);
    pack_writer_free(&messages);
}

static qbr_status handle_claim(http_request *request, server_lease *lease, qbr_error *error)
{
    const uint64_t number = qb_wire_read_number(&request->body_reader);
    const uint64_t run = qb_wire_read_number(&request->body_reader);
    qb_batch scratch = {0};
    const qb_batch *batch = &scratch;
    qb_limits limits;
    if (read_claim_options(request, lease, &limits, error) != QBR_OK)
        return error->status;
    if (number != lease->last_claim + 1 || qb_set_contains(&lease->fenced_runs, run))
        return peer_reject_stale_request(request, error);
    if (run != 0 && lease->access_mode == REMOTE_MODE_PEEK)
        return qb_fail(error, QBR_USAGE, "the lease on queue \"%s\" allows only peeking",
                       lease->queue.name);
    lease->last_claim += run == 0;
    const qbr_status status =
        run == 0 ? local_reader_claim(lease->reader, nullptr, limits, &scratch, error)
                 : lease_claim_next(lease, run, limits, &scratch, &batch, error);
    if (status == QBR_OK)
        write_batch(request, batch);
    qb_batch_free(&scratch);
    /* After a crash here, recovery would find a claim of a dead run, and release that claim. */
    xa_mark_crash_point("leased");
    return status;
}

static qbr_status read_dispositions(http_request *request, server_lease *lease, qbr_tx *tx,
                                    qbr_error *error)
{
    qb_wire *in = &request->body_reader;
    while (in->remaining.size > 0 && !in->failed) {
        lease_claim *claim = lease_find_claim(lease, qb_wire_read_number(in));
        const size_t first = qb_wire_read_bounded(in, REMOTE_MAX_ITEMS);
        const size_t count = qb_wire_read_bounded(in, REMOTE_MAX_ITEMS);
        qb_disposition disposition = {.action =
                                          (int)qb_wire_read_bounded(in, QB_MOVE_TO_DEAD_LETTER)};
        disposition.attempts = (int32_t)qb_wire_read_bounded(in, INT32_MAX);
        const int64_t delay_ms = (int64_t)qb_wire_read_number(in);
        disposition.reason = qb_wire_read_text(in);
        in->failed |=
            !is_valid_duration(delay_ms) || strlen(disposition.reason) >= sizeof error->message;
        disposition.due_at = delay_ms > 0 && !in->failed ? qb_realtime_ms() + delay_ms : 0;
        for (size_t i = first; i < first + count && !in->failed; i++)
            if (lease_dispose(lease, tx, claim, i, &disposition, error) != QBR_OK)
                return error->status;
    }
    return QBR_OK;
}

static qbr_status handle_settle(http_request *request, server_lease *lease, qbr_error *error)
{
    qbr_tx *tx = nullptr;
    bool is_prepared = false;
    xa_id id;
    qbr_status status = peer_read_branch(request, lease, &id, &is_prepared, error);
    if (status != QBR_OK || is_prepared)
        return status;
    if (lease->claims.count == 0)
        return peer_reject_stale_request(request, error);
    if (qbr_tx_begin(&tx, request->server->node, error) != QBR_OK)
        return error->status;
    status =
        peer_prepare_branch(request, tx, &id, read_dispositions(request, lease, tx, error), error);
    lease_prune_claims(lease);
    return status;
}

static qbr_status handle_renew(http_request *request, server_lease *lease, qbr_error *error)
{
    (void)lease;
    return peer_check_body_consumed(request, error);
}

static qbr_status handle_close(http_request *request, server_lease *lease, qbr_error *error)
{
    lease_end(lease);
    return peer_check_body_consumed(request, error);
}

static qbr_status dispatch_lease_request(http_request *request, qbr_error *error)
{
    static const struct {
        const char *verb;
        lease_handler *handler;
    } verbs[] = {{"claim", handle_claim},
                 {"settle", handle_settle},
                 {"put", peer_handle_put},
                 {"stage", peer_handle_stage},
                 {"put-staged", peer_handle_put_staged},
                 {"renew", handle_renew},
                 {"close", handle_close}};
    size_t i = 0;
    while (i + 1 < QB_COUNT(verbs) &&
           strcmp(request->route->path + strlen(REMOTE_PATH), verbs[i].verb) != 0)
        i++;
    return run_with_lease(request, verbs[i].handler, error);
}

static qbr_status handle_wait(http_request *request, qbr_error *error)
{
    server_lease *lease = nullptr;
    if (lock_requested_lease(&lease, request, error) != QBR_OK)
        return error->status;
    const int64_t deadline = qb_monotonic_ms() + (int64_t)qb_wire_read_bounded(
                                                     &request->body_reader, REMOTE_MAX_WAIT_MS);
    const qb_wait_condition condition =
        lease->reader ? local_reader_get_wait_condition(lease->reader) : (qb_wait_condition){0};
    lease_unlock(lease);
    if (condition.event && qb_wire_is_complete(&request->body_reader))
        (void)http_wait_for_condition(request, &condition, deadline);
    return peer_check_body_consumed(request, error);
}

/* A long upload can saturate the connection and delay renewals, so each chunk renews the lease. */
static void renew_during_upload(http_request *request)
{
    qb_wire reader = {qb_buffer_get_span(&request->body), false};
    qb_id id = {0};
    qb_wire_read_exact(&reader, &id, sizeof id);
    lease_renew(request, &id);
}

static qbr_status allow_large_body(http_request *request, qbr_error *error)
{
    (void)error;
    request->on_bytes = renew_during_upload;
    request->body_limit = REMOTE_MAX_OVERHEAD_BYTES +
                          (request->route->rights == QBR_MAY_SEND ? QB_MAX_BODY_LIMIT : 0U);
    return QBR_OK;
}

/* clang-format off */
const http_route LEASE_ROUTES[] = {
    PEER_ROUTE("claim",  HTTP_ANY_RIGHT, allow_large_body,       dispatch_lease_request),
    PEER_ROUTE("settle", HTTP_ANY_RIGHT, allow_large_body,       dispatch_lease_request),
    PEER_ROUTE("put",    QBR_MAY_SEND,   allow_large_body,       dispatch_lease_request),
    PEER_ROUTE("stage",  QBR_MAY_SEND,   allow_large_body,       dispatch_lease_request),
    PEER_ROUTE("put-staged", QBR_MAY_SEND, peer_allow_small_body, dispatch_lease_request),
    PEER_ROUTE("renew",  HTTP_ANY_RIGHT, peer_allow_small_body, dispatch_lease_request),
    PEER_ROUTE("close",  HTTP_ANY_RIGHT, peer_allow_small_body, dispatch_lease_request),
    PEER_ROUTE("wait",   HTTP_ANY_RIGHT, peer_allow_small_body, handle_wait),
    {0},
};
/* clang-format on */
