/* A database as an xa_resource, with the behaviour of connectors/sql/commit/participant.c and
 * marker.c. */
#include "database.h"
#include "locks.h"
#include "oracle.h"

enum {
    LOCK_TIMEOUT_MS = 5000
};

static sim_session *as_session(xa_resource *resource)
{
    return (sim_session *)resource;
}

static qbr_status fail_disconnected(qbr_error *error)
{
    return qb_fail_as(error, QBR_TRANSIENT, QBR_CAUSE_DISCONNECTED, "no connection");
}

static bool is_down(sim_resource_id resource)
{
    return sim.now < model.databases[resource].down_until;
}

qbr_status session_send_request(sim_session *session, sim_request request, const char *name,
                                qbr_error *error)
{
    sim_check(session->is_open && session->process_id == sim.process_id,
              "a session is used after it was closed");
    if (session->is_broken)
        return fail_disconnected(error);
    session->request = session->is_alive ? request : REQUEST_NONE;
    model.changed |= request == REQUEST_PREPARE;
    sim_step(name);
    if (!session->is_alive || is_down(session->resource) || should_inject_fault(FAULT_DISCONNECT)) {
        session->is_broken = true;
        database_orphan_session(session);
        return fail_disconnected(error);
    }
    session->request = REQUEST_NONE;
    return QBR_OK;
}

static qbr_status begin_branch(xa_resource *self, const xa_id *id, qbr_error *error)
{
    sim_session *session = as_session(self);
    sim_check(!session->in_transaction || session->is_broken,
              "a session begins a transaction inside another");
    if (session_send_request(session, REQUEST_NONE, "database: begin", error) != QBR_OK)
        return error->status;
    session->work = (sim_branch){.tx = oracle_get_tx_key(id), .qualifier = (uint8_t)id->branch};
    session->in_transaction = session->in_run = true;
    return QBR_OK;
}

static bool abandon_branch(xa_resource *self)
{
    sim_session *session = as_session(self);
    qbr_error ignored;
    if (session_send_request(session, REQUEST_NONE, "database: rollback", &ignored) != QBR_OK)
        return false;
    session->in_transaction = session->has_marker = false;
    sim_wake(&model.databases[session->resource]);
    return true;
}

static void leave_run(xa_resource *self)
{
    sim_session *session = as_session(self);
    sim_check(!session->in_transaction || session->is_broken,
              "a transaction has ended, but its session still works");
    session->in_run &= session->is_broken;
}

static qbr_status fence_run(xa_resource *self, const xa_id *run, bool terminate, bool *is_fenced,
                            qbr_error *error)
{
    sim_session *session = as_session(self);
    if (session_send_request(session, REQUEST_NONE, "database: fence", error) != QBR_OK)
        return error->status;
    const uint16_t index = oracle_get_tx_key(run).run;
    *is_fenced = true;
    for (sim_session *other = sessions; other < sessions + session_count; other++) {
        if (other->resource == session->resource && other->in_run && other->work.tx.run == index) {
            *is_fenced = false;
            if (terminate)
                database_end_session(other);
        }
    }
    return QBR_OK;
}

static void close_session(xa_resource *self)
{
    sim_session *session = as_session(self);
    sim_check(session->is_open, "a session is closed twice");
    session->is_open = false;
    if (!session->is_broken)
        database_end_session(session);
}

static qbr_status fail_constraint(qbr_error *error)
{
    return qb_fail(error, QBR_ITEM, "a deferred constraint is violated");
}

static qbr_status prepare_branch(xa_resource *self, qbr_error *error)
{
    sim_session *session = as_session(self);
    if (session_send_request(session, REQUEST_PREPARE, "database: prepare", error) != QBR_OK)
        return qb_error_set_status(error, QBR_UNKNOWN);
    if (!should_inject_fault(FAULT_STATEMENT_ERROR))
        return database_execute_request(session, REQUEST_PREPARE) ? QBR_OK : fail_constraint(error);
    if (sim_random_one_in(3) && !(session->work.inserted & model.scenario.fails_commit) &&
        database_execute_request(session, REQUEST_PREPARE))
        return qb_fail(error, QBR_UNKNOWN, "a check that travelled with the prepare has failed");
    return sim_random_one_in(2)
               ? qb_fail(error, QBR_TRANSIENT, "could not serialize access")
               : qb_fail_as(error, QBR_FAILED, QBR_CAUSE_CANNOT_PREPARE, "refused");
}

/* As in MariaDB, a branch that is attached to another session is listed, but finishing that branch
 * fails with "unknown id". */
static bool is_attached_elsewhere(const sim_session *session, tx_key tx)
{
    for (const sim_session *other = sessions; other < sessions + session_count; other++)
        if (other != session && other->resource == session->resource && other->in_run &&
            is_same_tx(other->work.tx, tx))
            return true;
    return false;
}

static qbr_status finish_branch(xa_resource *self, const xa_id *id, bool commit, qbr_error *error)
{
    sim_session *session = as_session(self);
    const sim_request request = commit ? REQUEST_COMMIT_PREPARED : REQUEST_ROLLBACK_PREPARED;
    locks_check_ownership(id);
    if (!session->is_broken)
        session->target = oracle_get_tx_key(id);
    if (session_send_request(session, request, "database: finish", error) != QBR_OK)
        return error->status;
    if (is_attached_elsewhere(session, session->target) ||
        should_inject_fault(FAULT_STATEMENT_ERROR) || !database_execute_request(session, request))
        return qb_fail_as(error, QBR_TRANSIENT, QBR_CAUSE_NOT_FOUND, "unknown id");
    return QBR_OK;
}

/* Lists the branches from a random offset, and adds another node's branch whose run id equals a
 * local run's. */
static qbr_status list_branches(xa_resource *self, xa_branch_info_vector *out, qbr_error *error)
{
    sim_session *session = as_session(self);
    const resource_contents *tables = &model.databases[session->resource].contents;
    if (session_send_request(session, REQUEST_NONE, "database: list", error) != QBR_OK)
        return error->status;
    const size_t first = sim_random_below(MAX_RESOURCE_BRANCHES);
    for (size_t i = 0; i < tables->branch_count; i++) {
        const sim_branch *branch = &tables->branches[(first + i) % tables->branch_count];
        QB_VECTOR_ADD(out, (xa_branch_info){.id = oracle_make_xa_id(branch->tx, branch->qualifier),
                                            .prepared = true});
    }
    if (oracle_get_run_count() > 0) {
        xa_branch_info other_node_branch = {.id = oracle_make_xa_id((tx_key){0, 1}, 0),
                                            .prepared = true};
        other_node_branch.id.node[0] = 'f';
        QB_VECTOR_ADD(out, other_node_branch);
    }
    return out->failed ? qb_fail_memory(error) : QBR_OK;
}

static qbr_status register_run(xa_resource *self, const xa_id *run, qbr_error *error)
{
    sim_session *session = as_session(self);
    if (session_send_request(session, REQUEST_NONE, "last resource: register", error) != QBR_OK)
        return error->status;
    database_add_marker(session->resource, (marker_row){oracle_get_tx_key(run), false});
    return QBR_OK;
}

static qbr_status insert_marker(xa_resource *self, qbr_error *error)
{
    sim_session *session = as_session(self);
    if (session_send_request(session, REQUEST_NONE, "last resource: insert marker", error) !=
        QBR_OK)
        return error->status;
    if (database_find_marker(session->resource, session->work.tx))
        return qb_fail(error, QBR_FAILED, "duplicate key");
    session->has_marker = true;
    return QBR_OK;
}

static qbr_status commit_one_phase(xa_resource *self, qbr_error *error)
{
    sim_session *session = as_session(self);
    if (session_send_request(session, REQUEST_COMMIT, "last resource: commit", error) != QBR_OK)
        return qb_error_set_status(error, QBR_UNKNOWN);
    if (!should_inject_fault(FAULT_STATEMENT_ERROR))
        return database_execute_request(session, REQUEST_COMMIT) ? QBR_OK : fail_constraint(error);
    (void)abandon_branch(self);
    return qb_fail_as(error, QBR_UNKNOWN, QBR_CAUSE_REFUSED, "the commit was refused");
}

static bool is_in_flight(sim_resource_id resource, tx_key tx)
{
    for (const sim_session *session = sessions; session < sessions + session_count; session++)
        if (session->resource == resource && session->has_marker &&
            is_same_tx(session->work.tx, tx))
            return true;
    return false;
}

static qbr_status query_outcome(xa_resource *self, const xa_id *id, xa_marker_state *out,
                                qbr_error *error)
{
    sim_session *session = as_session(self);
    const tx_key tx = oracle_get_tx_key(id);
    if (session_send_request(session, REQUEST_NONE, "last resource: query", error) != QBR_OK)
        return error->status;
    for (const int64_t deadline = sim.now + LOCK_TIMEOUT_MS; is_in_flight(session->resource, tx);) {
        if (sim.now >= deadline)
            return qb_fail(error, QBR_TRANSIENT, "lock timeout");
        sim_wait(&model.databases[session->resource], deadline - sim.now);
    }
    if (!session->is_alive)
        return session_send_request(session, REQUEST_NONE, "last resource: query", error);
    if (should_inject_fault(FAULT_STATEMENT_ERROR))
        return qb_fail(error, QBR_TRANSIENT, "the statement was cancelled");
    database_add_marker(session->resource, (marker_row){tx, true});
    *out = !database_find_marker(session->resource, tx)->aborted       ? XA_HAS_MARKER
           : database_find_previous_marker(session->resource, tx) >= 0 ? XA_NEVER_COMMITTED
                                                                       : XA_MARKER_UNKNOWN;
    return QBR_OK;
}

static qbr_status delete_markers(xa_resource *self, const xa_id *last, qbr_error *error)
{
    sim_session *session = as_session(self);
    const tx_key tx = oracle_get_tx_key(last);
    if (session_send_request(session, REQUEST_NONE, "last resource: delete markers", error) !=
        QBR_OK)
        return error->status;
    database_delete_markers(session->resource, tx.run,
                            tx.number > 0 ? database_find_previous_marker(session->resource, tx)
                                          : INT32_MAX);
    return QBR_OK;
}

qbr_status session_open(sim_session **out, sim_resource_id resource, xa_role role, qbr_error *error)
{
    static const xa_resource_ops ops = {.begin = begin_branch,
                                        .rollback = abandon_branch,
                                        .detach = leave_run,
                                        .fence = fence_run,
                                        .close = close_session,
                                        .prepare = prepare_branch,
                                        .finish = finish_branch,
                                        .list = list_branches,
                                        .register_run = register_run,
                                        .write_marker = insert_marker,
                                        .commit = commit_one_phase,
                                        .query_outcome = query_outcome,
                                        .delete_markers = delete_markers};
    sim_step("database: connect");
    if (is_down(resource) || should_inject_fault(FAULT_DISCONNECT))
        return fail_disconnected(error);
    const resource_entry entry = {(uint8_t)resource, (uint8_t)role,
                                  model.databases[resource].history};
    sim_session *session = *out = database_accept_session();
    session->base =
        (xa_resource){&ops, database_make_locator(entry), resource == LAST_RESOURCE_COPY, 0};
    session->resource = resource;
    session->process_id = sim.process_id;
    session->is_open = true;
    return QBR_OK;
}

qbr_status session_reopen(void *context, const xa_locator *locator, xa_resource **out,
                          qbr_error *error)
{
    sim_resource_id resource = database_parse_locator(locator).resource;
    sim_session *session = nullptr;
    (void)context;
    if (is_down(resource) && should_inject_fault(FAULT_WRONG_DATABASE))
        resource = resource == model_get_last_resource() && model.has_backup ? LAST_RESOURCE_COPY
                                                                             : WRONG_DATABASE;
    if (session_open(&session, resource, locator->role, error) != QBR_OK)
        return error->status;
    *out = &session->base;
    return QBR_OK;
}

int sessions_reclaim(int process_id)
{
    int count = 0;
    for (sim_session *session = sessions; session < sessions + session_count; session++) {
        if (session->is_open && session->process_id == process_id) {
            session->is_open = false;
            database_orphan_session(session);
            count++;
        }
    }
    return count;
}
