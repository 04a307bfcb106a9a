/* The client side of a session: the lease under which a peer holds claims and accepts prepares. */
#ifndef QB_REMOTE_SESSION_H
#define QB_REMOTE_SESSION_H

#include <pthread.h>

#include "remote/connection.h"
#include "remote/remote.h"

/** A lease as granted by the peer. */
typedef struct remote_lease {
    bool is_valid;
    qb_id id;
    char peer[QB_SHORT_NAME_SIZE];
    char node[XA_NODE_SIZE];
} remote_lease;

struct remote_session {
    qb_target target;
    remote_access_mode access_mode;
    remote_connection *connection;
    bool is_renewing;
    pthread_t renewal_thread;
    qb_event close_event;

    pthread_mutex_t mutex; /* Guards all below. */
    remote_lease lease;
    qb_queue queue; /* A snapshot from when the lease was granted. */
    bool has_target;
};

/** Sets @p out to the current lease, if not known to be lost. Otherwise requests a new lease,
 * which also ends the previous one. Calls must not overlap. */
qbr_status remote_session_acquire_lease(remote_session *session, remote_lease *out,
                                        qbr_error *error);
remote_lease remote_session_get_last_lease(remote_session *session);
qb_queue remote_session_get_queue(remote_session *session);

/** Stops using and renewing a lease. */
void remote_session_drop_lease(remote_session *session, const remote_lease *lease);

/** Creates a request under @p lease, which must outlive the request. */
remote_request remote_create_lease_request(const remote_lease *lease, const char *verb);

#endif
