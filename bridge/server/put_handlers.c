#include "server/put_handlers.h"

#include "client/tx.h"
#include "server/peer_branch.h"
#include "server/peer_handlers.h"
#include "store/queue/branch.h"
#include "store/queue/staged_run.h"
#include "tm/crash_point.h"

#include <stdio.h>

typedef qbr_status message_handler(void *context, qb_destination *destination,
                                   const qb_message *message, qbr_error *error);

/* Adds QB_RETURN_PATH to @p headers: the destination of a message that expires on this node. */
static qbr_status add_return_path(http_request *request, const server_lease *lease,
                                  const char *address, const char **path, qb_buffer *headers,
                                  qbr_error *error)
{
    if (!*path) {
        char text[2 * QB_QUEUE_NAME_SIZE];
        qb_queue returns_queue;
        snprintf(text, sizeof text, QB_RETURNS "%s/%s/%s", request->token.name, lease->node,
                 lease->queue.name);
        if (qb_queue_get_or_create(http_get_store(request), text, &returns_queue, error) != QBR_OK)
            return error->status;
        snprintf(text, sizeof text, "%s " QB_OUTGOING "%.300s", returns_queue.name, address);
        *path = qb_arena_copy_text(&request->arena, text);
    }
    qb_headers_add(headers, qb_span_from_text(QB_RETURN_PATH), qb_span_from_text(*path));
    return request->arena.failed ? qb_fail_memory(error) : QBR_OK;
}

static qbr_status read_messages(http_request *request, const server_lease *lease,
                                const char *address, message_handler *add_message, void *context,
                                qbr_error *error)
{
    const char *path = nullptr;
    qb_buffer headers = {0};
    qb_destination destination = {
        .store = http_get_store(request), .queue = request->queue, .may_repeat_ids = true};
    qbr_status status = destination_refresh(&destination, error);
    for (remote_message_reader reader = {.in = &request->body_reader};
         status == QBR_OK && remote_read_message(&reader);) {
        qb_message message = reader.message;
        status = qb_queue_check_arrival(&request->queue, &message, error);
        if (status == QBR_OK)
            status = destination_check(&destination, &message, error);
        if (status == QBR_ITEM) {
            char id[QB_ID_TEXT_SIZE];
            qb_id_format(&message.id, id);
            qb_error_add_prefix(error, "message %s", id);
        }
        message.target_queue_kind = QB_TARGET_TRANSACTIONAL;
        if (status == QBR_OK && message.expires_at != 0) {
            headers.size = 0;
            qb_headers_add_without_routing(&headers, message.headers);
            /* A requeue by the sender would reach every subscriber of a topic again. */
            if (request->queue.kind == QB_TRANSACTIONAL && !request->queue.is_topic)
                status = add_return_path(request, lease, address, &path, &headers, error);
            message.headers = qb_buffer_get_span(&headers);
        }
        if (status == QBR_OK)
            status = headers.failed ? qb_fail_memory(error)
                                    : add_message(context, &destination, &message, error);
    }
    destination_free(&destination);
    qb_buffer_free(&headers);
    return status;
}

static qbr_status check_may_send(const server_lease *lease, qbr_error *error)
{
    if (lease->access_mode == REMOTE_MODE_PUT)
        return QBR_OK;
    return qb_fail(error, QBR_USAGE, "the lease on queue \"%s\" does not allow sending",
                   lease->queue.name);
}

/* Sets `request->queue` to the current state of the queue of @p lease. */
static qbr_status refresh_queue(http_request *request, const server_lease *lease, qbr_error *error)
{
    if (qb_queue_find(http_get_store(request), lease->queue.name, &request->queue, error) != QBR_OK)
        return error->status;
    if (request->queue.id != lease->queue.id)
        return qb_fail_as(error, QBR_FAILED, QBR_CAUSE_NOT_FOUND, "queue \"%s\" has been deleted",
                          lease->queue.name);
    return QBR_OK;
}

/* A lease serves one run at a time, and a run puts in order. So a put that is not the latest is a
 * late duplicate of a put that may have been committed and forgotten, and must not be prepared
 * again. */
static qbr_status begin_put(http_request *request, server_lease *lease, xa_id *id,
                            bool *is_prepared, qbr_error *error)
{
    if (check_may_send(lease, error) != QBR_OK ||
        peer_read_branch(request, lease, id, is_prepared, error) != QBR_OK)
        return error->status;
    if (*is_prepared)
        return QBR_OK;
    if (id->run == lease->last_put.run ? id->number <= lease->last_put.number
                                       : !qb_set_add(&lease->fenced_runs, lease->last_put.run))
        return peer_reject_stale_request(request, error);
    lease->last_put = *id;
    return refresh_queue(request, lease, error);
}

static qbr_status add_to_branch(void *branch, qb_destination *destination,
                                const qb_message *message, qbr_error *error)
{
    return store_branch_send(branch, destination, message, &(bool){false}, error);
}

qbr_status peer_handle_put(http_request *request, server_lease *lease, qbr_error *error)
{
    qbr_tx *tx = nullptr;
    store_branch *branch = nullptr;
    bool is_prepared = false;
    xa_id id;
    qbr_status status = begin_put(request, lease, &id, &is_prepared, error);
    if (status != QBR_OK || is_prepared)
        return status;
    if (qbr_tx_begin(&tx, request->server->node, error) != QBR_OK)
        return error->status;
    const char *address = qb_wire_read_text(&request->body_reader);
    status = store_branch_get_or_create(&branch, http_get_store(request), tx->tx, error);
    if (status == QBR_OK)
        status = read_messages(request, lease, address, add_to_branch, branch, error);
    return peer_prepare_branch(request, tx, &id, status, error);
}

static qbr_status read_run_header(http_request *request, const server_lease *lease, staged_run *out,
                                  qbr_error *error)
{
    qb_wire *in = &request->body_reader;
    const uint64_t version = qb_wire_read_number(in);
    if (version != REMOTE_RUN_VERSION && !in->failed)
        return qb_fail(error, QBR_USAGE,
                       "the atomic run has version %llu, and this node supports version %d",
                       (unsigned long long)version, REMOTE_RUN_VERSION);
    *out = (staged_run){.store = http_get_store(request),
                        .token = request->token.name,
                        .node = lease->node,
                        .queue_id = lease->queue.id};
    out->address = qb_wire_read_text(in);
    out->id = (int64_t)qb_wire_read_number(in);
    out->message_count = (int64_t)qb_wire_read_number(in);
    in->failed |= strlen(out->address) >= QB_QUEUE_NAME_SIZE;
    return staged_run_read_routing(out, error);
}

static qbr_status add_to_batch(void *context, qb_destination *destination,
                               const qb_message *message, qbr_error *error)
{
    staged_batch *batch = context;
    batch->message_count++;
    return destination_add(destination, &batch->packs, message, &(bool){false}, error);
}

qbr_status peer_handle_stage(http_request *request, server_lease *lease, qbr_error *error)
{
    staged_run run = {0};
    staged_batch batch = {0};
    int64_t position = 0;
    /* A late duplicate would stage the start of a run that may have committed. */
    if (lease->last_put.number != 0)
        return peer_reject_stale_request(request, error);
    if (check_may_send(lease, error) != QBR_OK ||
        read_run_header(request, lease, &run, error) != QBR_OK ||
        refresh_queue(request, lease, error) != QBR_OK)
        return error->status;
    batch.start_position = (int64_t)qb_wire_read_number(&request->body_reader);
    batch.end_position = (int64_t)qb_wire_read_number(&request->body_reader);
    qbr_status status = read_messages(request, lease, run.address, add_to_batch, &batch, error);
    if (status == QBR_OK)
        status = peer_check_body_consumed(request, error);
    if (status == QBR_OK)
        status = staged_run_append(&run, &batch, &position, error);
    pack_writer_free(&batch.packs);
    /* After a crash here, the sender would ask for the position, and continue from there. */
    xa_mark_crash_point("staged");
    qb_wire_add_number(&request->reply, (uint64_t)position);
    return status;
}

qbr_status peer_handle_put_staged(http_request *request, server_lease *lease, qbr_error *error)
{
    staged_run run = {0};
    bool is_prepared = false;
    xa_id id;
    qbr_status status = begin_put(request, lease, &id, &is_prepared, error);
    if (status != QBR_OK || is_prepared)
        return status;
    if (read_run_header(request, lease, &run, error) != QBR_OK ||
        peer_check_body_consumed(request, error) != QBR_OK)
        return error->status;
    const xa_name name = xa_id_format(&id, XA_BRANCH);
    status = staged_run_prepare(&run, qb_span_from_text(name.text), error);
    /* After a crash here, the sender would roll the branch back, which leaves the run staged. */
    xa_mark_crash_point("prepared");
    return status;
}
