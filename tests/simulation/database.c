#include "database.h"

#include <stdlib.h>

#include "oracle.h"

enum {
    MAX_SESSIONS = 256,
    HANG_MS = 3600 * 1000
};

sim_session sessions[MAX_SESSIONS];
size_t session_count;

static const char *const addresses[RESOURCE_COUNT] = {"", "a", "b", "", "copy", "impostor"};
static const char *const histories[] = {"0", "1", "2", "3", "4", "5", "6", "7", "8", "9"};

xa_locator database_make_locator(resource_entry entry)
{
    const size_t identity = entry.resource == LAST_RESOURCE_COPY ? model_get_last_resource()
                            : entry.resource == DATABASE_B && model.scenario.has_shared_identity
                                ? DATABASE_A
                                : entry.resource;
    return (xa_locator){(xa_role)entry.role, addresses[identity], histories[entry.history],
                        addresses[entry.resource], ""};
}

resource_entry database_parse_locator(const xa_locator *locator)
{
    return (resource_entry){locator->address[0] == 'a' ? DATABASE_A : DATABASE_B,
                            (uint8_t)locator->role, (uint8_t)(locator->history[0] - '0')};
}

sim_session *database_accept_session(void)
{
    sim_session *session = sessions;
    while (session < sessions + session_count && (session->is_open || session->is_alive))
        session++;
    if (session == sessions + MAX_SESSIONS)
        abort();
    session_count += session == sessions + session_count;
    *session = (sim_session){.is_alive = true};
    return session;
}

static bool finish_prepared(database_state *database, tx_key tx, bool commit)
{
    const sim_branch *branch = contents_find_branch(&database->contents, tx);
    if (!branch)
        return false;
    oracle_finish_branch(tx, commit);
    database->has_unsynced_rollback = !commit;
    database->unsynced_rollback = *branch;
    contents_resolve_branch(&database->contents, *branch, commit);
    return true;
}

bool database_execute_request(sim_session *session, sim_request request)
{
    database_state *database = &model.databases[session->resource];
    if (request == REQUEST_COMMIT_PREPARED || request == REQUEST_ROLLBACK_PREPARED)
        return finish_prepared(database, session->target, request == REQUEST_COMMIT_PREPARED);
    const bool has_marker = session->has_marker;
    sim_check(session->in_transaction, "a session with no transaction is asked to end one");
    session->in_transaction = session->has_marker = false;
    sim_wake(database);
    if (session->work.inserted & model.scenario.fails_commit)
        return false;
    database->has_unsynced_rollback = false;
    if (request == REQUEST_PREPARE) {
        sim_check(!contents_find_branch(&database->contents, session->work.tx),
                  "invariant 3: an id is reused");
        session->work.prepared = true;
        contents_put_branch(&database->contents, &session->work);
        return true;
    }
    if (has_marker)
        database_add_marker(session->resource, (marker_row){session->work.tx, false});
    contents_resolve_branch(&database->contents, session->work, true);
    oracle_record_decision(session->work.tx);
    return true;
}

void database_end_session(sim_session *session)
{
    session->is_alive = session->in_transaction = session->has_marker = session->in_run = false;
    session->request = REQUEST_NONE;
    sim_wake(&model.databases[session->resource]);
}

static void expire_session(sim_session *session)
{
    if (session->request != REQUEST_NONE) {
        sim_trace("a request lands after its client has gone");
        (void)database_execute_request(session, session->request);
    }
    database_end_session(session);
}

void database_orphan_session(sim_session *session)
{
    static const uint32_t delays[] = {0, 0, 0, 0, 10, 10, 40, 40, 40, 300, 3000, HANG_MS};
    if (!session->is_alive || session->ends_at != 0)
        return;
    const uint32_t delay = delays[sim_random_below(QB_COUNT(delays))];
    if (sim_random_one_in(4))
        session->request = REQUEST_NONE;
    session->ends_at = sim.now + sim_random_below(delay);
    if (delay == 0 || (!session->in_run && session->request == REQUEST_NONE))
        expire_session(session);
    else
        sim_wake(sessions);
}

void *database_reap_orphans(void *unused)
{
    for (;;) {
        int64_t next = INT64_MAX;
        for (sim_session *session = sessions; session < sessions + session_count; session++) {
            if (session->is_alive && session->ends_at != 0 && session->ends_at <= sim.now)
                expire_session(session);
            else if (session->is_alive && session->ends_at != 0 && session->ends_at < next)
                next = session->ends_at;
        }
        sim_wait(sessions, next == INT64_MAX ? NO_TIMEOUT : next - sim.now);
    }
    return unused;
}

bool database_has_orphans(void)
{
    for (const sim_session *session = sessions; session < sessions + session_count; session++)
        if (session->is_alive && session->ends_at != 0)
            return true;
    return false;
}

void database_crash(sim_resource_id resource)
{
    database_state *database = &model.databases[resource];
    for (size_t i = 0; i < session_count; i++)
        if (sessions[i].resource == resource)
            database_end_session(&sessions[i]);
    if (database->has_unsynced_rollback) {
        sim_trace("a branch that was rolled back is prepared again");
        database->unsynced_rollback.has_reappeared = true;
        contents_put_branch(&database->contents, &database->unsynced_rollback);
        /* The last resource may already have deleted the markers of the branch's run. */
        model.allows_in_doubt |= model_get_last_resource() != STORE || database->marker_count > 0;
    }
    database->has_unsynced_rollback = false;
}

item_set database_get_locked_items(sim_resource_id resource)
{
    item_set locked = contents_get_locked_items(&model.databases[resource].contents);
    for (const sim_session *session = sessions; session < sessions + session_count; session++)
        if (session->resource == resource && session->in_transaction)
            locked |= session->work.locked;
    return locked;
}

const marker_row *database_find_marker(sim_resource_id resource, tx_key tx)
{
    const database_state *database = &model.databases[resource];
    for (size_t i = database->marker_count; i-- > 0;)
        if (is_same_tx(database->markers[i].tx, tx))
            return &database->markers[i];
    return nullptr;
}

void database_add_marker(sim_resource_id resource, marker_row row)
{
    database_state *database = &model.databases[resource];
    sim_check(database->marker_count < MAX_MARKERS, "markers pile up");
    if (!database_find_marker(resource, row.tx))
        database->markers[database->marker_count++] = row;
    database->has_unsynced_rollback = false;
}

int database_find_previous_marker(sim_resource_id resource, tx_key tx)
{
    const database_state *database = &model.databases[resource];
    int highest_number = -1;
    for (const marker_row *row = database->markers;
         row < database->markers + database->marker_count; row++)
        if (row->tx.run == tx.run && !row->aborted && row->tx.number < tx.number &&
            row->tx.number > highest_number)
            highest_number = row->tx.number;
    return highest_number;
}

void database_delete_markers(sim_resource_id resource, uint16_t run, int number)
{
    database_state *database = &model.databases[resource];
    for (size_t i = database->marker_count; i-- > 0;)
        if (database->markers[i].tx.run == run && database->markers[i].tx.number < number)
            database->markers[i] = database->markers[--database->marker_count];
    model.changed = true;
}
