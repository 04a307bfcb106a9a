/* Handlers for a peer's requests that send messages. The caller has locked @p lease. */
#ifndef QB_SERVER_PUT_HANDLERS_H
#define QB_SERVER_PUT_HANDLERS_H

#include "server/lease.h"

qbr_status peer_handle_put(http_request *request, server_lease *lease, qbr_error *error);
qbr_status peer_handle_stage(http_request *request, server_lease *lease, qbr_error *error);
qbr_status peer_handle_put_staged(http_request *request, server_lease *lease, qbr_error *error);

#endif
