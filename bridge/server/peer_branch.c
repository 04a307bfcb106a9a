#include "server/peer_branch.h"

#include "client/tx.h"
#include "server/peer_handlers.h"
#include "store/log/subordinate.h"

qbr_status peer_reject_stale_request(http_request *request, qbr_error *error)
{
    return http_reject_request(request, REMOTE_LEASE_ENDED, error,
                               "the request is a duplicate, or belongs to a job that has ended");
}

qbr_status peer_read_branch(http_request *request, server_lease *lease, xa_id *id,
                            bool *is_prepared, qbr_error *error)
{
    *id = remote_read_id(&request->body_reader, XA_BRANCH);
    if (request->body_reader.failed || strcmp(id->node, lease->node) != 0)
        return qb_fail(error, QBR_USAGE,
                       "the request does not name a branch of the lease's node %s", lease->node);
    if (qb_set_contains(&lease->fenced_runs, id->run))
        return peer_reject_stale_request(request, error);
    return qb_subordinates_check(http_get_store(request), id,
                                 lease->access_mode == REMOTE_MODE_PUT ? lease->queue.id : 0,
                                 is_prepared, error);
}

qbr_status peer_prepare_branch(http_request *request, qbr_tx *tx, const xa_id *id,
                               qbr_status status, qbr_error *error)
{
    const xa_name name = xa_id_format(id, XA_BRANCH);
    if (status == QBR_OK && (status = peer_check_body_consumed(request, error)) == QBR_OK)
        return tx_prepare_subordinate(tx, qb_span_from_text(name.text), request->token.name, error);
    qbr_tx_rollback(tx);
    return status;
}
