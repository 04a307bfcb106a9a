#include "sql/commit/participant.h"

#include <inttypes.h>
#include <stdio.h>

#include "sql/commit/marker.h"

static sql_session *get_session(xa_resource *resource)
{
    return (sql_session *)resource;
}

static qbr_status begin_branch(xa_resource *resource, const xa_id *id, qbr_error *error)
{
    return sql_begin_transaction(get_session(resource), id, resource->locator.role == XA_PREPARES,
                                 error);
}

static void release_branch(xa_resource *resource)
{
    sql_release_run_lock(get_session(resource));
}

/* The server rolls back a lost session, but possibly late, so recovery fences that session. */
static bool rollback_active_branch(xa_resource *resource)
{
    return sql_rollback_transaction(get_session(resource));
}

qbr_status sql_restart_branch(sql_session *session, qbr_error *error)
{
    const xa_id id = session->id;
    const bool is_rolled_back = sql_rollback_transaction(session);
    sql_release_run_lock(session);
    return is_rolled_back ? begin_branch(&session->resource, &id, error)
                          : sql_run_statements(session, nullptr, 0, error);
}

static qbr_status run_on_branch(sql_session *session, const char *template, const xa_id *id,
                                const char *tag, qbr_error *error)
{
    const sql_connection *connection = session->connection;
    sql_statement statement = {.tag = tag};
    const qbr_status status = sql_run_on_branch(session, template, id, &statement, error);
    const sql_error_rule *rule = statement.failed
                                     ? sql_find_rule(session->dialect->prepare_errors,
                                                     connection->state, connection->native_code)
                                     : nullptr;
    if (!rule)
        return status;
    error->cause = rule->cause;
    return qb_error_set_status(error, rule->status);
}

static qbr_status prepare_branch(xa_resource *resource, qbr_error *error)
{
    sql_session *session = get_session(resource);
    sql_defer_version_check(session);
    if (session->dialect->get_native_xid) {
        sql_defer_statement(session, session->dialect->get_native_xid, nullptr);
        sql_set_deferred_output(session, &resource->native_xid);
    }
    qbr_status status = QBR_OK;
    for (size_t i = 0; i < SQL_MAX_STEPS && session->dialect->prepare[i] && status == QBR_OK; i++)
        status = run_on_branch(session, session->dialect->prepare[i], &session->id,
                               "PREPARE TRANSACTION", error);
    if (status != QBR_OK)
        return session->connection->is_broken ? qb_error_set_status(error, QBR_UNKNOWN) : status;
    session->in_tx = session->is_tx_sent = false;
    /* The version check was pipelined with the prepare, so recovery rolls back if the check
     * failed. */
    return sql_get_version_check_result(session, error) == QBR_OK
               ? QBR_OK
               : qb_error_set_status(error, QBR_UNKNOWN);
}

/* An application can prepare under SET ROLE, and then only that role can finish. */
static qbr_status finish_branch(xa_resource *resource, const xa_id *id, bool commit,
                                qbr_error *error)
{
    sql_session *session = get_session(resource);
    sql_connection *connection = session->connection;
    const char *const *role_statements = session->dialect->assume_owner_role;
    const char *statement =
        commit ? session->dialect->commit_prepared : session->dialect->rollback_prepared;
    const char *tag = commit ? "COMMIT PREPARED" : "ROLLBACK PREPARED";
    qbr_error secondary_error;
    qbr_status status = run_on_branch(session, statement, id, tag, error);
    if (status == QBR_OK)
        return commit ? sql_check_replicated(session, error) : QBR_OK;
    if (!role_statements[0] || strcmp(connection->state, "42501") != 0 || connection->is_borrowed ||
        connection->is_pooled ||
        run_on_branch(session, role_statements[0], id, nullptr, &secondary_error) != QBR_OK)
        return status;
    status = run_on_branch(session, statement, id, tag, error);
    if (status == QBR_OK && commit)
        status = sql_check_replicated(session, error);
    connection->is_broken |=
        run_on_branch(session, role_statements[1], id, nullptr, &secondary_error) != QBR_OK;
    return status;
}

static bool on_prepared_branch(void *context, const qb_span *cells, size_t count)
{
    xa_branch_info_vector *branches = context;
    xa_branch_info branch = {.prepared = true};
    if (count > 0 && xa_id_parse(&branch.id, cells[count - 1], XA_BRANCH))
        QB_VECTOR_ADD(branches, branch);
    return true;
}

static qbr_status list_branches(xa_resource *resource, xa_branch_info_vector *branches,
                                qbr_error *error)
{
    sql_session *session = get_session(resource);
    sql_statement statement = {.on_row = on_prepared_branch, .context = branches};
    const qbr_status status = session->dialect->list_prepared
                                  ? sql_execute_template(session, session->dialect->list_prepared,
                                                         nullptr, &statement, error)
                                  : QBR_OK;
    return branches->failed ? qb_fail_memory(error) : status;
}

static qbr_status check_rolled_back(xa_resource *resource, int64_t native_xid, bool *is_rolled_back,
                                    qbr_error *error)
{
    sql_session *session = get_session(resource);
    char number[24];
    int64_t result = 0;
    snprintf(number, sizeof number, "%" PRId64, native_xid);
    const qbr_status status = sql_execute_template(
        session, session->dialect->was_rolled_back, SQL_VARS({"trace", number}),
        &(sql_statement){.on_row = sql_on_integer_row, .context = &result}, error);
    *is_rolled_back = result == 1;
    /* The decision is about to be pruned, and a failover must not restore the branch. */
    return status == QBR_OK ? sql_await_replication(session, error) : status;
}

static qbr_status fence_run(xa_resource *resource, const xa_id *run, bool terminate,
                            bool *is_fenced, qbr_error *error)
{
    sql_session *session = get_session(resource);
    qb_arena arena = {0};
    sql_rows rows = {.arena = &arena};
    qbr_error ignored; /* The session may have just ended, or be another user's. */
    *is_fenced = !session->dialect->fence;
    if (*is_fenced)
        return QBR_OK;
    snprintf(session->run, sizeof session->run, "%" PRIu64, run->run);
    const qbr_status status = sql_fetch_rows(
        session, session->dialect->fence,
        SQL_VARS({"run", session->run}, {"insist", terminate ? "true" : "false"}), &rows, error);
    *is_fenced = qb_span_equal_text(qb_span_from_text(sql_get_cell(&rows, 0, 0)), "0");
    if (terminate && session->dialect->kill_session && sql_get_cell(&rows, 0, 1))
        (void)sql_execute_template(session, session->dialect->kill_session,
                                   SQL_VARS({"session", sql_get_cell(&rows, 0, 1)}), nullptr,
                                   &ignored);
    QB_VECTOR_FREE(&rows.cells);
    qb_arena_free(&arena);
    return status;
}

static void close_resource(xa_resource *resource)
{
    sql_session_close(get_session(resource));
}

static const xa_resource_ops ops = {.begin = begin_branch,
                                    .rollback = rollback_active_branch,
                                    .detach = release_branch,
                                    .fence = fence_run,
                                    .close = close_resource,
                                    .prepare = prepare_branch,
                                    .finish = finish_branch,
                                    .list = list_branches,
                                    .query_native_xid = check_rolled_back,
                                    .register_run = sql_marker_register_run,
                                    .write_marker = sql_marker_write,
                                    .commit = sql_marker_commit,
                                    .query_outcome = sql_marker_query_outcome,
                                    .delete_markers = sql_marker_forget};

void sql_init_two_phase_resource(sql_session *session)
{
    session->resource = (xa_resource){.ops = &ops,
                                      .locator = {XA_PREPARES, session->identity, session->history,
                                                  session->connection->address, ""}};
}

/* The resource's identity includes the marker table's id, so an emptied table, or a table in
 * another schema, is never mistaken for the original. */
static qbr_status init_last_resource(sql_session *session, const char *table, bool create,
                                     qbr_error *error)
{
    qb_buffer identity = {0};
    qb_buffer_printf(&identity, "%s/", session->identity);
    qbr_status status = sql_marker_get_id(session, table, create, &identity, error);
    const xa_locator locator = {
        XA_LAST_RESOURCE, qb_arena_copy_text(&session->arena, qb_buffer_get_text(&identity)),
        session->history, session->connection->address, qb_arena_copy_text(&session->arena, table)};
    if (identity.failed || session->arena.failed)
        status = qb_fail_memory(error);
    if (status == QBR_OK)
        session->resource = (xa_resource){.ops = &ops, .locator = locator};
    qb_buffer_free(&identity);
    return status;
}

qbr_status sql_init_last_resource(sql_session *session, const char *schema, bool create,
                                  qbr_error *error)
{
    const char *table = nullptr;
    const qbr_status status =
        sql_system_table_find(session, &SQL_MARKER, schema, create, &table, error);
    return status == QBR_OK ? init_last_resource(session, table, create, error) : status;
}

qbr_status sql_init_resource(sql_session *session, const xa_locator *locator, qbr_error *error)
{
    if (locator->role == XA_LAST_RESOURCE)
        return init_last_resource(session, locator->detail, false, error);
    sql_init_two_phase_resource(session);
    return QBR_OK;
}
