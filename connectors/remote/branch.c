#include "remote/branch.h"

#include <stdlib.h>

#include "base/vector.h"
#include "remote/resource.h"
#include "tm/crash_point.h"

/* Consecutive messages of one claim that have the same disposition. */
typedef struct message_range {
    uint64_t claim;
    size_t first, count;
} message_range;

struct remote_branch {
    remote_resource resource;
    remote_session *session;
    remote_lease lease;
    xa_id id;
    enum {
        NOT_SENT,
        PREPARED,
        IN_DOUBT /* A prepare request may still reach the peer. */
    } state;
    qb_buffer dispositions;
    message_range consumed_range; /* Not yet added to `dispositions`. */
    QB_VECTOR(bool *) lease_ended_flags;
};

static void add_disposition(remote_branch *branch, message_range messages,
                            const qb_disposition *disposition)
{
    /* Send a delay rather than a timestamp, since the two nodes' clocks may differ. */
    const int64_t delay_ms = disposition->due_at > 0 ? disposition->due_at - qb_realtime_ms() : 0;
    const uint64_t numbers[] = {messages.claim,
                                messages.first,
                                messages.count,
                                disposition->action,
                                (uint64_t)disposition->attempts,
                                delay_ms > 0 ? (uint64_t)delay_ms : 0};
    for (size_t i = 0; i < QB_COUNT(numbers); i++)
        qb_wire_add_number(&branch->dispositions, numbers[i]);
    qbr_error printable;
    qb_error_set(&printable, QBR_CAUSE_OTHER, "%s",
                 disposition->action == QB_MOVE_TO_DEAD_LETTER ? disposition->reason : "");
    qb_wire_add_text(&branch->dispositions, printable.message);
}

static void flush_consumed_range(remote_branch *branch)
{
    if (branch->consumed_range.count > 0)
        add_disposition(branch, branch->consumed_range, &(qb_disposition){.action = QB_CONSUME});
    branch->consumed_range.count = 0;
}

void remote_branch_add_disposition(remote_branch *branch, uint64_t claim, size_t index,
                                   const qb_disposition *disposition, bool *lease_ended)
{
    message_range *range = &branch->consumed_range;
    if (lease_ended)
        QB_VECTOR_ADD(&branch->lease_ended_flags, lease_ended);
    if (disposition->action != QB_CONSUME) {
        add_disposition(branch, (message_range){claim, index, 1}, disposition);
        return;
    }
    if (range->claim != claim || range->first + range->count != index) {
        flush_consumed_range(branch);
        *range = (message_range){claim, index, 0};
    }
    range->count++;
}

remote_request remote_branch_create_request(const remote_branch *branch, const char *verb)
{
    remote_request request = remote_create_lease_request(&branch->lease, verb);
    remote_add_id(&request.body, &branch->id, XA_BRANCH);
    return request;
}

/* An error may be the reply to a resent request whose original has prepared or is still in transit.
 * Only a queue-full error also guarantees that the original cannot prepare. */
static qbr_status send_prepare(remote_branch *branch, remote_request *request, qbr_error *error)
{
    const qbr_status status = remote_request_finish(
        request, remote_connection_send(branch->resource.connection, request, error), error);
    if (status == QBR_OK) {
        branch->state = PREPARED;
    } else if (error->cause != QBR_CAUSE_QUEUE_FULL) {
        branch->state = IN_DOUBT;
        remote_session_drop_lease(branch->session, &branch->lease);
    }
    return status;
}

qbr_status remote_branch_send_put(remote_branch *branch, remote_request *request, qbr_error *error)
{
    const qbr_status status = send_prepare(branch, request, error);
    /* Recovery would find this branch and no decision, and roll the branch back. */
    xa_mark_crash_point("delivered");
    return status;
}

qbr_status remote_branch_put(remote_branch *branch, const pack_writer *messages, qbr_error *error)
{
    remote_request request = remote_branch_create_request(branch, "put");
    qb_wire_add_text(&request.body, branch->session->target.address.name);
    remote_add_messages(&request.body, messages);
    return remote_branch_send_put(branch, &request, error);
}

static qbr_status prepare_branch(xa_resource *self, qbr_error *error)
{
    remote_branch *branch = (remote_branch *)self;
    flush_consumed_range(branch);
    if (branch->dispositions.failed || branch->lease_ended_flags.failed)
        return qb_fail_memory(error);
    if (branch->state == PREPARED || branch->dispositions.size == 0)
        return QBR_OK;
    remote_request request = remote_branch_create_request(branch, "settle");
    qb_buffer_add_span(&request.body, qb_buffer_get_span(&branch->dispositions));
    const qbr_status status = send_prepare(branch, &request, error);
    for (size_t i = 0; i < branch->lease_ended_flags.count; i++)
        *branch->lease_ended_flags.items[i] = true;
    return status == QBR_OK ? QBR_OK : qb_error_set_status(error, QBR_UNKNOWN);
}

static qbr_status finish_branch(xa_resource *self, const xa_id *id, bool commit, qbr_error *error)
{
    const remote_branch *branch = (remote_branch *)self;
    return branch->state == NOT_SENT
               ? QBR_OK
               : remote_finish_branch(&branch->resource, id, commit, true, error);
}

/* Messages that were only claimed stay under the lease until the source drops the lease. */
static bool abandon_branch(xa_resource *self)
{
    const remote_branch *branch = (remote_branch *)self;
    qbr_error ignored;
    return branch->state != IN_DOUBT && finish_branch(self, &branch->id, false, &ignored) == QBR_OK;
}

static qbr_status begin_branch(xa_resource *self, const xa_id *id, qbr_error *error)
{
    (void)error;
    ((remote_branch *)self)->id = *id;
    return QBR_OK;
}

static void free_branch(xa_resource *self)
{
    remote_branch *branch = (remote_branch *)self;
    qb_buffer_free(&branch->dispositions);
    QB_VECTOR_FREE(&branch->lease_ended_flags);
    free(branch);
}

static const xa_resource_ops ops = {.begin = begin_branch,
                                    .rollback = abandon_branch,
                                    .detach = free_branch,
                                    .prepare = prepare_branch,
                                    .finish = finish_branch,
                                    .finishes_last = true};

qbr_status remote_branch_get_or_join(remote_branch **out, remote_session *session,
                                     const remote_lease *lease, xa_tx *tx, qbr_error *error)
{
    xa_resource *member;
    for (size_t i = 0; (member = xa_tx_get_participant(tx, i)) != nullptr; i++) {
        if (member->ops != &ops || (*out = (remote_branch *)member)->session != session)
            continue;
        return qb_id_equal(&(*out)->lease.id, &lease->id)
                   ? QBR_OK
                   : qb_fail(error, QBR_TRANSIENT, "the lease at peer \"%s\" was lost",
                             lease->peer);
    }
    remote_branch *branch = calloc(1, sizeof *branch);
    if (!branch)
        return qb_fail_memory(error);
    *branch = (remote_branch){.resource = {.base.ops = &ops,
                                           .connection = session->connection,
                                           .warn = session->target.warn,
                                           .context = session->target.context},
                              .session = session,
                              .lease = *lease};
    remote_resource_set_locator(&branch->resource, lease->peer, lease->node);
    const qbr_status status = xa_tx_join(tx, &branch->resource.base, error);
    if (status == QBR_OK)
        *out = branch;
    else
        free(branch);
    return status;
}
