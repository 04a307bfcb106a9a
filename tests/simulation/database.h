/* Simulated databases, each a two-phase participant or a last resource, and their sessions, which
 * can outlive the client. */
#ifndef SIM_DATABASE_H
#define SIM_DATABASE_H

#include "model.h"

/** A request that a session has received but not executed. The request can execute after the client
 * disconnects. */
typedef enum sim_request {
    REQUEST_NONE,
    REQUEST_PREPARE,
    REQUEST_COMMIT,
    REQUEST_COMMIT_PREPARED,
    REQUEST_ROLLBACK_PREPARED
} sim_request;

typedef struct sim_session {
    xa_resource base;
    sim_resource_id resource;
    int process_id;
    bool is_open;    /* The client has not closed the session. */
    bool is_broken;  /* The client has detected a connection failure. */
    bool is_alive;   /* The session exists at the server. */
    int64_t ends_at; /* When the server detects the client's disconnection, or 0. */
    sim_request request;
    tx_key target; /* The branch that a COMMIT_PREPARED or ROLLBACK_PREPARED request names. */
    bool in_run;   /* Fencing the run of `work.tx` finds this session. */
    bool in_transaction;
    bool has_marker;
    sim_branch work;
} sim_session;

extern sim_session sessions[];
extern size_t session_count;

/* The client's side, in session.c. */

qbr_status session_open(sim_session **out, sim_resource_id resource, xa_role role,
                        qbr_error *error);

/** Simulates a round trip. On success @p request has arrived, and the caller executes
 * @p request. */
qbr_status session_send_request(sim_session *session, sim_request request, const char *name,
                                qbr_error *error);

/** The callback with which xa_manager opens the resource at @p locator. */
qbr_status session_reopen(void *context, const xa_locator *locator, xa_resource **out,
                          qbr_error *error);

/** Disconnects the sessions of @p process_id, and returns how many were open. */
int sessions_reclaim(int process_id);

/* The server's side, in database.c. */

xa_locator database_make_locator(resource_entry entry);
resource_entry database_parse_locator(const xa_locator *locator);

/** Allocates a session with `is_alive` set and every other member zero. */
sim_session *database_accept_session(void);

/** Executes @p request. Returns false if a constraint fails or the target branch does not exist. */
bool database_execute_request(sim_session *session, sim_request request);

/** Handles a client's disconnection. The session ends immediately or after a random delay, and may
 * still execute its pending request. */
void database_orphan_session(sim_session *session);
void database_end_session(sim_session *session);

/** The entry point of the thread that ends orphaned sessions. */
void *database_reap_orphans(void *unused);
bool database_has_orphans(void);

void database_crash(sim_resource_id resource);

item_set database_get_locked_items(sim_resource_id resource);
const marker_row *database_find_marker(sim_resource_id resource, tx_key tx);

/** Inserts @p row, unless a marker for `row.tx` exists. */
void database_add_marker(sim_resource_id resource, marker_row row);

/** Returns the highest number below `tx.number` that has a non-aborted marker in `tx.run`, or
 * -1. */
int database_find_previous_marker(sim_resource_id resource, tx_key tx);

/** Deletes the markers of @p run whose number is below @p number. */
void database_delete_markers(sim_resource_id resource, uint16_t run, int number);

#endif
