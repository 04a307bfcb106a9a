/* One session's branch of one transaction. */
#ifndef QB_REMOTE_BRANCH_H
#define QB_REMOTE_BRANCH_H

#include "remote/session.h"

typedef struct remote_branch remote_branch;

/** Returns the session's branch of @p tx, joining @p tx under @p lease if necessary. The branch is
 * freed when @p tx ends. Fails if the branch joined under another lease, since that lease is
 * lost. */
qbr_status remote_branch_get_or_join(remote_branch **out, remote_session *session,
                                     const remote_lease *lease, xa_tx *tx, qbr_error *error);

/** Records the disposition of a claimed message, which is sent to the peer when the branch
 * prepares. @p lease_ended may be nullptr; see qb_item.lease_ended. */
void remote_branch_add_disposition(remote_branch *branch, uint64_t claim, size_t index,
                                   const qb_disposition *disposition, bool *lease_ended);

/** Creates a request that names the lease and the id of @p branch. */
remote_request remote_branch_create_request(const remote_branch *branch, const char *verb);

/** Sends and frees @p request, which prepares @p branch with messages for the peer's queue. */
qbr_status remote_branch_send_put(remote_branch *branch, remote_request *request, qbr_error *error);

/** Sends @p messages and prepares the branch in one request, which fixes their position in the
 * queue. */
qbr_status remote_branch_put(remote_branch *branch, const pack_writer *messages, qbr_error *error);

#endif
