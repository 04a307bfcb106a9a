/* The steps that are common to a peer's requests that prepare a branch under a lease. */
#ifndef QB_SERVER_PEER_BRANCH_H
#define QB_SERVER_PEER_BRANCH_H

#include "server/lease.h"

qbr_status peer_reject_stale_request(http_request *request, qbr_error *error);

/** Reads the @p id of the branch to prepare. Sets @p is_prepared if an earlier copy of this request
 * has prepared the branch. */
qbr_status peer_read_branch(http_request *request, server_lease *lease, xa_id *id,
                            bool *is_prepared, qbr_error *error);

/** Prepares @p tx if @p status is QBR_OK and the body is well-formed. Otherwise rolls @p tx back.
 */
qbr_status peer_prepare_branch(http_request *request, qbr_tx *tx, const xa_id *id,
                               qbr_status status, qbr_error *error);

#endif
