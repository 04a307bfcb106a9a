/* The beginning and end of a session's transactions. */
#include "sql/core/session.h"

#include <inttypes.h>
#include <stdio.h>

enum {
    LOCK_SLOT_COUNT = 16 /* More than the number of transactions that a run has open. */
};

qbr_status sql_run_on_branch(sql_session *session, const char *template, const xa_id *id,
                             sql_statement *statement, qbr_error *error)
{
    const xa_name branch = xa_id_format(id, XA_BRANCH);
    const xa_name transaction = xa_id_format(id, XA_TRANSACTION);
    char slot[4];
    snprintf(session->run, sizeof session->run, "%" PRIu64, id->run);
    snprintf(slot, sizeof slot, "%u", (unsigned)(id->number % LOCK_SLOT_COUNT));
    const sql_var *vars = SQL_VARS({"run", session->run}, {"slot", slot}, {"branch", branch.text},
                                   {"transaction", transaction.text},
                                   {"part", branch.text + strlen(transaction.text)});
    if (statement)
        return sql_execute_template(session, template, vars, statement, error);
    sql_defer_statement(session, template, vars);
    return QBR_OK;
}

qbr_status sql_begin_transaction(sql_session *session, const xa_id *id, bool prepares,
                                 qbr_error *error)
{
    sql_connection *connection = session->connection;
    const char *const *steps = prepares ? session->dialect->begin_branch : session->dialect->begin;
    if (!steps[0] &&
        (sql_run_statements(session, nullptr, 0, error) != QBR_OK ||
         connection->driver->control_transaction(connection, SQL_TX_BEGIN, error) != QBR_OK))
        return error->status;
    session->id = id ? *id : (xa_id){0};
    session->in_tx = true;
    session->in_branch = prepares;
    session->is_tx_sent = !steps[0];
    const char *const *borrowed_steps = session->dialect->begin_borrowed;
    const bool uses_borrowed_steps = connection->is_borrowed && borrowed_steps[0];
    for (size_t i = 0; uses_borrowed_steps && i < SQL_MAX_STEPS && borrowed_steps[i]; i++)
        sql_defer_statement(session, borrowed_steps[i], nullptr);
    /* The steps after the first take the lock that identifies the session as its run's. */
    for (size_t i = uses_borrowed_steps; i < (id ? SQL_MAX_STEPS : 1) && steps[i]; i++)
        (void)sql_run_on_branch(session, steps[i], &session->id, nullptr, error);
    if (connection->is_pooled && !connection->is_borrowed)
        sql_defer_setup(session);
    return QBR_OK;
}

qbr_status sql_begin_read(sql_session *session, const sql_steps steps, const sql_var *vars,
                          qbr_error *error)
{
    session->in_branch = false;
    for (size_t i = 0; i < SQL_MAX_STEPS && steps[i]; i++) {
        if (sql_execute_template(session, steps[i], vars, nullptr, error) != QBR_OK)
            return error->status;
        session->in_tx = session->is_tx_sent = true;
    }
    if (session->connection->is_pooled)
        sql_defer_setup(session);
    return QBR_OK;
}

qbr_status sql_commit_transaction(sql_session *session, qbr_error *error)
{
    sql_connection *connection = session->connection;
    qbr_status status = session->dialect->begin[0]
                            ? sql_execute_template(session, "COMMIT", nullptr,
                                                   &(sql_statement){.tag = "COMMIT"}, error)
                            : sql_run_statements(session, nullptr, 0, error);
    if (status == QBR_OK && !session->dialect->begin[0])
        status = connection->driver->control_transaction(connection, SQL_TX_COMMIT, error);
    if (status == QBR_OK)
        session->in_tx = session->is_tx_sent = false;
    return status;
}

qbr_status sql_await_replication(sql_session *session, qbr_error *error)
{
    const char *statement = session->dialect->await_replication;
    if (!statement)
        return QBR_OK;
    const qbr_status status = sql_execute_template(session, statement, nullptr, nullptr, error);
    if (status != QBR_OK || !session->connection->has_warning)
        return status;
    return qb_fail(error, QBR_TRANSIENT,
                   "the database stopped waiting for the synchronous standby to confirm a commit");
}

/* Cancelling the wait, as statement_timeout does, gives only a warning. The warnings of a borrowed
 * connection go to its application. */
qbr_status sql_check_replicated(sql_session *session, qbr_error *error)
{
    const sql_connection *connection = session->connection;
    if (connection->has_warning || (connection->is_borrowed && session->has_synchronous_standby))
        return sql_await_replication(session, error);
    return QBR_OK;
}

static qbr_status send_rollback(sql_session *session, qbr_error *error)
{
    const char *const *steps = session->dialect->rollback_active_branch;
    qbr_status status = QBR_OK;
    if (!session->in_branch)
        return session->dialect->begin[0]
                   ? sql_execute_template(session, "ROLLBACK", nullptr, nullptr, error)
                   : session->connection->driver->control_transaction(session->connection,
                                                                      SQL_TX_ROLLBACK, error);
    for (size_t i = 0; i < SQL_MAX_STEPS && steps[i]; i++)
        status = sql_run_on_branch(session, steps[i], &session->id, &(sql_statement){0}, error);
    return status;
}

bool sql_rollback_transaction(sql_session *session)
{
    qbr_error error;
    session->deferred_count = session->check_end = session->change.end = 0;
    /* After a failed rollback the session's state is unknown, so the session is never reused. */
    if (session->is_tx_sent &&
        (session->connection->is_broken || send_rollback(session, &error) != QBR_OK))
        session->connection->is_broken = true;
    session->in_tx = session->is_tx_sent = session->at_savepoint = false;
    return !session->connection->is_broken;
}

void sql_release_run_lock(sql_session *session)
{
    qbr_error ignored; /* Fails only if the session is lost, which also releases the lock. */
    if (session->dialect->release_run_lock)
        (void)sql_run_on_branch(session, session->dialect->release_run_lock, &session->id,
                                &(sql_statement){0}, &ignored);
}

void sql_set_savepoint(sql_session *session, bool use_savepoints)
{
    if (use_savepoints && session->dialect->has_savepoints && !session->at_savepoint)
        sql_defer_statement(session, "SAVEPOINT qbridge", nullptr);
}

qbr_status sql_end_savepoint(sql_session *session, bool use_savepoints, qbr_status status,
                             qbr_error *error)
{
    qbr_error rollback_error = {.status = QBR_TRANSIENT};
    if (!use_savepoints || (status != QBR_OK && status != QBR_ITEM))
        return status;
    if (status == QBR_ITEM && session->connection->driver->supports_streaming) {
        sql_defer_statement(session, "ROLLBACK TO SAVEPOINT qbridge", nullptr);
        session->at_savepoint = true;
    }
    /* SQLite may have rolled the whole transaction back, and would commit what came next. */
    if (status == QBR_ITEM && !session->at_savepoint &&
        (!session->dialect->has_savepoints ||
         sql_execute_template(session, "ROLLBACK TO SAVEPOINT qbridge", nullptr, nullptr,
                              &rollback_error) != QBR_OK)) {
        error->cause = QBR_CAUSE_OVERTAKEN;
        if (session->connection->is_broken)
            *error = rollback_error;
        return error->status;
    }
    session->at_savepoint = status == QBR_ITEM;
    if (session->dialect->has_savepoints && !session->dialect->replaces_savepoint &&
        status == QBR_OK)
        sql_defer_statement(session, "RELEASE SAVEPOINT qbridge", nullptr);
    return status;
}

qbr_status sql_end_optional_savepoint(sql_session *session, qbr_status status, qbr_error *error)
{
    if (status == QBR_FAILED)
        status = qb_error_set_status(error, QBR_ITEM);
    status = sql_end_savepoint(session, true, status, error);
    return sql_has_rolled_back(status, error) ? QBR_OK : status;
}

size_t sql_get_failed_row(sql_session *session, size_t count)
{
    const char *statement = session->dialect->rollback_and_get_failed_row;
    qbr_error ignored; /* sql_end_savepoint() then rolls back. */
    int64_t row = 0;
    if (statement && count > 1)
        session->at_savepoint =
            sql_execute_template(session, statement, nullptr,
                                 &(sql_statement){.on_row = sql_on_integer_row, .context = &row},
                                 &ignored) == QBR_OK;
    return row > 0 && (size_t)row <= count ? (size_t)row - 1 : SIZE_MAX;
}

qbr_status sql_begin_application_work(sql_session *session, qbr_error *error)
{
    if (session->dialect->has_savepoints)
        sql_defer_statement(session, "SAVEPOINT qbridge_enlisted", nullptr);
    return sql_run_statements(session, nullptr, 0, error);
}

qbr_status sql_end_application_work(sql_session *session, qbr_error *error)
{
    if (!session->dialect->has_savepoints ||
        sql_execute_template(session, "RELEASE SAVEPOINT qbridge_enlisted", nullptr, nullptr,
                             error) == QBR_OK)
        return QBR_OK;
    if (session->connection->is_broken)
        return error->status;
    qb_error_add_prefix(error, "a statement has failed or ended the database's transaction");
    return qb_error_set_status(error, QBR_ITEM);
}
