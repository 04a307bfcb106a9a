/* What the health check, the status and the metrics may reveal to a token.
 *
 * An error text can quote a message, and so requires the right to peek at every queue involved. */
#ifndef QB_SERVER_VISIBILITY_H
#define QB_SERVER_VISIBILITY_H

#include "server/status_snapshot.h"
#include "store/catalog/tokens.h"

/** Fills in the jobs and transactions of @p status from its locked monitor, and removes from
 * @p status whatever @p token may not see. */
void visibility_filter_status(server_status *status, const qb_token *token);

#endif
