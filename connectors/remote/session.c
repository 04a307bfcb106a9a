#include "remote/session.h"

#include <stdio.h>
#include <stdlib.h>

enum {
    RENEW_INTERVAL_MS = REMOTE_LEASE_MS / 5,
    CLOSE_TIMEOUT_MS = 1500 /* If the close request times out, the lease expires. */
};

qbr_status remote_session_open(remote_session **out, const qb_target *target,
                               remote_access_mode access_mode, qbr_error *error)
{
    remote_session *session = calloc(1, sizeof *session);
    if (!session)
        return qb_fail_memory(error);
    if (remote_connection_open(&session->connection, error) != QBR_OK) {
        free(session);
        return error->status;
    }
    session->target = *target;
    session->target.queue = nullptr;
    session->access_mode = access_mode;
    pthread_mutex_init(&session->mutex, nullptr);
    *out = session;
    return QBR_OK;
}

remote_lease remote_session_get_last_lease(remote_session *session)
{
    pthread_mutex_lock(&session->mutex);
    const remote_lease lease = session->lease;
    pthread_mutex_unlock(&session->mutex);
    return lease;
}

qb_queue remote_session_get_queue(remote_session *session)
{
    pthread_mutex_lock(&session->mutex);
    const qb_queue queue = session->queue;
    pthread_mutex_unlock(&session->mutex);
    return queue;
}

void remote_session_drop_lease(remote_session *session, const remote_lease *lease)
{
    pthread_mutex_lock(&session->mutex);
    if (qb_id_equal(&session->lease.id, &lease->id))
        session->lease.is_valid = false;
    pthread_mutex_unlock(&session->mutex);
}

remote_request remote_create_lease_request(const remote_lease *lease, const char *verb)
{
    remote_request request = {
        .verb = verb, .node = lease->node, .timeout_ms = REMOTE_LONG_TIMEOUT_MS};
    qb_wire_add_bytes(&request.body, qb_id_to_span(&lease->id));
    return request;
}

static void send_best_effort(remote_session *session, const remote_lease *lease, const char *verb,
                             int64_t timeout_ms, remote_cancel_event cancel_event)
{
    qbr_error ignored; /* The next required request reports the same error. */
    remote_request request = remote_create_lease_request(lease, verb);
    request.timeout_ms = timeout_ms;
    request.cancel_event = cancel_event;
    (void)remote_request_finish(
        &request, remote_connection_send(session->connection, &request, &ignored), &ignored);
}

static void *run_renewal_loop(void *context)
{
    remote_session *session = context;
    while (qb_sleep(RENEW_INTERVAL_MS, &session->close_event), session->close_event == 0) {
        const remote_lease lease = remote_session_get_last_lease(session);
        if (lease.is_valid)
            send_best_effort(session, &lease, "renew", REMOTE_LONG_TIMEOUT_MS,
                             REMOTE_CANCEL_ON_CLOSE);
    }
    return nullptr;
}

static qbr_status start_renewal_thread(remote_session *session, qbr_error *error)
{
    session->is_renewing = session->is_renewing ||
                           qb_thread_start(&session->renewal_thread, run_renewal_loop, session);
    return session->is_renewing
               ? QBR_OK
               : qb_fail(error, QBR_FAILED, "cannot start the lease renewal thread");
}

/* Sends a request that names the queue. Locates the peer again unless the previous such request
 * succeeded. */
static qbr_status send_queue_request(remote_session *session, remote_request *request,
                                     qbr_error *error)
{
    const char *slash = strchr(session->target.address.name, '/');
    qb_peer peer;
    qb_wire_add_text(&request->body, session->target.node_id);
    qb_wire_add_text(&request->body, slash ? slash + 1 : session->target.address.name);
    request->timeout_ms = REMOTE_SHORT_TIMEOUT_MS;
    request->cancel_event = REMOTE_CANCEL_ON_STOP;
    pthread_mutex_lock(&session->mutex);
    const bool has_target = session->has_target;
    pthread_mutex_unlock(&session->mutex);
    if (!has_target &&
        (session->target.find_peer(session->target.context, session->target.address.name, &peer,
                                   error) != QBR_OK ||
         remote_connection_set_target(session->connection, &peer, error) != QBR_OK))
        return error->status;
    const qbr_status status = remote_connection_send(session->connection, request, error);
    pthread_mutex_lock(&session->mutex);
    if (!has_target)
        memcpy(session->lease.peer, peer.name, sizeof peer.name);
    session->has_target = status == QBR_OK;
    memcpy(peer.name, session->lease.peer, sizeof peer.name);
    pthread_mutex_unlock(&session->mutex);
    session->target.on_peer_status(session->target.context, peer.name,
                                   status == QBR_OK || error->cause == QBR_CAUSE_NOT_FOUND);
    return status;
}

qbr_status remote_describe_queue(remote_session *session, qb_queue *out, qbr_error *error)
{
    remote_request request = {.verb = "describe"};
    const qbr_status status = send_queue_request(session, &request, error);
    if (status == QBR_OK) {
        remote_read_queue(&request.reply_reader, out);
        snprintf(out->name, sizeof out->name, "%s", session->target.address.name);
    }
    return remote_request_finish(&request, status, error);
}

qbr_status remote_session_acquire_lease(remote_session *session, remote_lease *out,
                                        qbr_error *error)
{
    if ((*out = remote_session_get_last_lease(session)).is_valid)
        return QBR_OK;
    remote_request request = {.verb = "open"};
    qb_queue queue;
    qb_wire_add_bytes(&request.body, qb_id_to_span(&out->id));
    qb_wire_add_number(&request.body, session->access_mode);
    qbr_status status = send_queue_request(session, &request, error);
    if (status == QBR_OK) {
        qb_wire_read_exact(&request.reply_reader, &out->id, sizeof out->id);
        remote_read_node(&request.reply_reader, out->node);
        remote_read_queue(&request.reply_reader, &queue);
    }
    if (remote_request_finish(&request, status, error) != QBR_OK ||
        start_renewal_thread(session, error) != QBR_OK)
        return error->status;
    pthread_mutex_lock(&session->mutex);
    out->is_valid = true;
    memcpy(out->peer, session->lease.peer, sizeof out->peer);
    session->lease = *out;
    session->queue = queue;
    pthread_mutex_unlock(&session->mutex);
    return QBR_OK;
}

void remote_session_interrupt(remote_session *session)
{
    remote_connection_interrupt(session->connection, REMOTE_CANCEL_ON_STOP);
}

void remote_session_close(remote_session *session)
{
    if (!session)
        return;
    qb_event_signal(&session->close_event);
    remote_connection_interrupt(session->connection, REMOTE_CANCEL_ON_CLOSE);
    if (session->is_renewing) {
        pthread_join(session->renewal_thread, nullptr);
        if (session->has_target)
            send_best_effort(session, &session->lease, "close", CLOSE_TIMEOUT_MS,
                             REMOTE_CANCEL_NEVER);
    }
    remote_connection_close(session->connection);
    pthread_mutex_destroy(&session->mutex);
    free(session);
}
