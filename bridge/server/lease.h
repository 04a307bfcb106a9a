/* The state that a client holds between requests: claimed messages, and for a peer the right to
 * prepare. All of this state is released when the lease ends, except prepared branches (invariant
 * 9). */
#ifndef QB_SERVER_LEASE_H
#define QB_SERVER_LEASE_H

#include "base/vector.h"
#include "server/http.h"

/** The messages of one claim. An item whose `lease_ended` is set has been settled. */
typedef struct lease_claim {
    uint64_t number;
    uint64_t run;
    size_t unsettled_count;
    size_t reserved_bytes;
    qb_batch batch;
} lease_claim;

typedef struct server_lease {
    /* The server's mutex guards these four members. */
    struct server_lease *next;
    unsigned reference_count;
    bool listed;
    int64_t expires_at; /* In monotonic milliseconds. */

    /* These members are immutable. */
    qbr_server *server;
    qb_id id;
    char token[QB_SHORT_NAME_SIZE];
    char node[XA_NODE_SIZE]; /* The peer's node id, or empty for a client of the public API. */
    remote_access_mode access_mode;
    qb_queue queue;
    int64_t duration_ms;
    int64_t max_attempts; /* If not 0, expiry counts as an attempt for each message. */

    pthread_mutex_t mutex; /* Held for a whole request. Guards all members below. */
    bool ended;
    local_reader *reader; /* nullptr for REMOTE_MODE_PUT. */
    qb_set excluded_ids;
    size_t selector_bytes;
    size_t reserved_bytes;         /* Reserved for `excluded_ids` and the selector. */
    QB_VECTOR(lease_claim) claims; /* Sorted by `number`. */
    uint64_t last_claim;
    uint64_t last_claim_run; /* The run that claimed last, or 0. */
    qb_set fenced_runs;      /* Runs that can no longer claim or prepare. */
    xa_id last_put;
} server_lease;

typedef QB_VECTOR(server_lease *) server_lease_vector;

typedef struct lease_options {
    const char *node;
    remote_access_mode access_mode;
    int64_t duration_ms;
    int64_t max_attempts;
} lease_options;

/** Grants a locked lease on `request->queue`. Like lease_lock(), must be followed by
 * lease_unlock(). */
qbr_status lease_grant(server_lease **out, http_request *request, const lease_options *options,
                       qbr_error *error);

/** Finds and locks the lease @p id, unless the lease has ended or the request's token may not use
 * the lease. */
qbr_status lease_lock(server_lease **out, http_request *request, const qb_id *id, qbr_error *error);

/** Resets the expiry time of the lease @p id, if that lease has not ended, without waiting for its
 * mutex. */
void lease_renew(const http_request *request, const qb_id *id);

/** Unlocks @p lease and resets its expiry time. @p lease may be nullptr. */
void lease_unlock(server_lease *lease);

/** Ends the locked @p lease and releases its messages. */
void lease_end(server_lease *lease);

/** Returns the token rights that @p access_mode requires. */
unsigned lease_get_required_rights(remote_access_mode access_mode);

/** Whether the qb_token @p token has the right to a branch that sends to @p queue (if @p is_send)
 * or receives from @p queue. */
bool token_allows_branch(const void *token, const char *queue, bool is_send);

/** Claims the next messages. The batch in @p out is borrowed until @p lease next changes. An empty
 * batch is not stored in the lease, and is returned in @p scratch. */
qbr_status lease_claim_next(server_lease *lease, uint64_t run, qb_limits limits, qb_batch *scratch,
                            const qb_batch **out, qbr_error *error);

/** Returns the claim with @p number, or nullptr. */
lease_claim *lease_find_claim(server_lease *lease, uint64_t number);

/** Applies @p disposition to item @p index of @p claim as part of @p tx. Fails if the item is
 * already settled. If this function or @p tx fails, end the lease. */
qbr_status lease_dispose(server_lease *lease, qbr_tx *tx, lease_claim *claim, size_t index,
                         const qb_disposition *disposition, qbr_error *error);

/** Frees the claims whose items are all settled. Must be called after their transaction has
 * ended. */
void lease_prune_claims(server_lease *lease);

/** Returns once nothing more can be prepared for @p run and its claims are released. If @p run uses
 * a lease of another token, rejects @p request and leaves that lease unchanged. */
qbr_status leases_fence(http_request *request, const xa_id *run, qbr_error *error);

/** Ends the expired leases, or with @p all every lease. */
void leases_end_expired(qbr_server *server, bool all);

/** Releases the messages that dead processes held, without waiting for any other machine. */
void leases_release_orphans(qbr_server *server);

#endif
