#include "remote/atomic_run.h"

#include "remote/branch.h"

static void add_run_header(qb_buffer *out, const remote_run *run)
{
    qb_wire_add_number(out, REMOTE_RUN_VERSION);
    qb_wire_add_text(out, run->session->target.address.name);
    qb_wire_add_number(out, (uint64_t)run->id);
    qb_wire_add_number(out, (uint64_t)run->message_count);
}

static qbr_status send_stage_request(remote_run *run, const pack_writer *messages,
                                     int64_t end_position, bool *is_supported, qbr_error *error)
{
    remote_lease lease;
    if (remote_session_acquire_lease(run->session, &lease, error) != QBR_OK)
        return error->status;
    remote_request request = remote_create_lease_request(&lease, "stage");
    request.cancel_event = REMOTE_CANCEL_ON_STOP;
    add_run_header(&request.body, run);
    qb_wire_add_number(&request.body, (uint64_t)run->position);
    qb_wire_add_number(&request.body, (uint64_t)end_position);
    remote_add_messages(&request.body, messages);
    const qbr_status status = remote_connection_send(run->session->connection, &request, error);
    run->position = (int64_t)qb_wire_read_number(&request.reply_reader);
    *is_supported = !request.is_verb_unknown;
    if (status != QBR_OK)
        remote_session_drop_lease(run->session, &lease);
    return remote_request_finish(&request, status, error);
}

qbr_status remote_run_resume(remote_run *run, qb_queue *queue, bool *is_supported, qbr_error *error)
{
    *is_supported = true;
    const qbr_status status = send_stage_request(run, &(pack_writer){0}, 0, is_supported, error);
    *queue = remote_session_get_queue(run->session);
    return *is_supported ? status : QBR_OK;
}

qbr_status remote_run_stage(remote_run *run, qb_batch *batch, int64_t end_position,
                            qbr_error *error)
{
    pack_writer messages = {.is_for_peer = true};
    for (size_t i = 0; i < qb_batch_get_count(batch); i++) {
        qb_message *message = &qb_batch_get_item(batch, i)->message;
        messages.data.failed |= !qb_message_strip_routing_headers(message, &batch->arena);
        pack_writer_add(&messages, 0, message);
    }
    const qbr_status status =
        send_stage_request(run, &messages, end_position, &(bool){true}, error);
    pack_writer_free(&messages);
    if (status != QBR_OK || run->position == end_position)
        return status;
    return qb_fail(error, QBR_TRANSIENT,
                   "the peer has discarded its copy of an atomic run, which must be sent again");
}

qbr_status remote_run_prepare(const remote_run *run, xa_tx *tx, qbr_error *error)
{
    remote_branch *branch = nullptr;
    remote_lease lease;
    if (remote_session_acquire_lease(run->session, &lease, error) != QBR_OK ||
        remote_branch_get_or_join(&branch, run->session, &lease, tx, error) != QBR_OK)
        return error->status;
    remote_request request = remote_branch_create_request(branch, "put-staged");
    add_run_header(&request.body, run);
    return remote_branch_send_put(branch, &request, error);
}

/* No run has the id 0. */
qbr_status remote_run_discard(remote_session *session, qbr_error *error)
{
    return remote_run_resume(&(remote_run){.session = session}, &(qb_queue){0}, &(bool){true},
                             error);
}
