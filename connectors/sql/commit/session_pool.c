#include "sql/commit/session_pool.h"

#include <stdlib.h>

#include "sql/commit/participant.h"

void sql_worker_disconnect(sql_worker *worker)
{
    sql_session_close(worker->session);
    worker->session = nullptr;
}

static void close_other_sessions(const sql_session_pool *pool)
{
    for (qb_session *worker = pool->endpoint.sessions; worker; worker = worker->next)
        sql_worker_disconnect((sql_worker *)worker);
}

static void close_all_sessions(sql_session_pool *pool)
{
    sql_session_close(pool->first_session);
    pool->first_session = nullptr;
    close_other_sessions(pool);
}

static bool is_broken(const sql_session *session)
{
    return session && session->connection->is_broken;
}

bool sql_would_prepare(const sql_session *session, const sql_table *table, sql_commit_mode mode,
                       const char **reason)
{
    if (!session->dialect->prepare[0])
        *reason = "qbridge has no prepared transactions for this kind of database";
    else if (session->prepare_slots == 0)
        *reason = "the database has prepared transactions turned off";
    else if (mode == SQL_COMMIT_MARKER)
        *reason = "--commit marker is given";
    else if (mode == SQL_COMMIT_AUTO && table->uses_notify)
        *reason = "a trigger on the table uses NOTIFY, after which a transaction cannot prepare";
    else
        *reason = nullptr;
    return *reason == nullptr;
}

static qbr_status choose_role(sql_session_pool *pool, qbr_error *error)
{
    sql_session *session = pool->first_session;
    const char *hint = session->dialect->enable_prepare_hint;
    const char *reason = nullptr;
    if (sql_would_prepare(session, &pool->table, pool->config.commit_mode, &reason) &&
        !pool->prepare_disabled) {
        sql_init_two_phase_resource(session);
        pool->endpoint.max_sessions =
            (unsigned)qb_min(pool->endpoint.max_sessions, (size_t)session->prepare_slots);
        return QBR_OK;
    }
    if (pool->config.commit_mode == SQL_COMMIT_XA) {
        (void)qb_fail_as(error, QBR_FAILED, QBR_CAUSE_CANNOT_PREPARE,
                         "--commit xa cannot be used: %s", reason);
        qb_error_set_hint(error, "use --commit marker%s%s", hint ? ", or " : "", hint ? hint : "");
        return QBR_FAILED;
    }
    return pool->config.dry_run ? QBR_OK
                                : sql_init_last_resource(session, pool->table.schema, true, error);
}

static bool needs_utc(const sql_table *table)
{
    for (size_t i = 0; i < table->column_count; i++)
        if (table->sql[i].needs_utc)
            return true;
    return false;
}

static bool has_triggers(const sql_table *table)
{
    return table->has_triggers;
}

static bool uses_notify(const sql_table *table)
{
    return table->uses_notify;
}

/* Whether @p predicate holds for the job's table or an included one. */
static bool holds_for_any_table(const sql_session_pool *pool, bool (*predicate)(const sql_table *))
{
    for (size_t i = 1; i < pool->document_schema.tables.count; i++)
        if (predicate(pool->document_schema.tables.items[i].table))
            return true;
    return predicate(&pool->table);
}

static qbr_status set_time_zone(const sql_session_pool *pool, sql_session *session,
                                qbr_error *error)
{
    return holds_for_any_table(pool, needs_utc)
               ? sql_execute_template(session, session->dialect->use_utc, nullptr, nullptr, error)
               : QBR_OK;
}

static qbr_status describe_table(sql_session_pool *pool, qbr_error *error)
{
    sql_session *session = pool->first_session;
    close_other_sessions(pool);
    if (!pool->config.table)
        return QBR_OK;
    session->table = nullptr;
    session->accepts_unprotected = pool->config.is_read_only;
    sql_document_schema_free(&pool->document_schema);
    sql_table_free(&pool->table);
    if (sql_table_describe_versioned(session, pool->config.table, &pool->table,
                                     &session->table_version, error) != QBR_OK ||
        (pool->config.includes &&
         sql_describe_document(session, &pool->table, pool->config.includes, &pool->document_schema,
                               error) != QBR_OK))
        return error->status;
    pool->table.uses_notify = holds_for_any_table(pool, uses_notify);
    session->table = pool->table.quoted;
    return QBR_OK;
}

/* The table of offsets is in the schema of the job's table, so that schema is not part of the name.
 */
static const char *get_destination_name(const sql_session_pool *pool)
{
    const sql_table *table = &pool->table;
    if (!table->quoted)
        return pool->replica_name;
    return table->schema && qb_span_starts_with(qb_span_from_text(table->quoted), table->schema)
               ? table->quoted + strlen(table->schema) + 1
               : table->quoted;
}

qbr_status sql_session_pool_connect(qb_endpoint *self, qbr_error *error)
{
    sql_session_pool *pool = (sql_session_pool *)self;
    qbr_status status = QBR_OK;
    if (!pool->first_session || pool->first_session->connection->is_broken) {
        /* The other sessions may also be lost, or connected to a server that has been replaced. */
        close_all_sessions(pool);
        pool->is_described = false;
        status = (pool->config.is_read_only ? sql_session_open_read_only : sql_session_open)(
            &pool->first_session, pool->config.connect, pool->config.address, error);
    }
    if (status != QBR_OK || pool->is_described)
        return status;
    status = describe_table(pool, error);
    /* A trigger could read, or wait for, the rows of a concurrent batch. */
    pool->endpoint.max_sessions =
        holds_for_any_table(pool, has_triggers) ||
                pool->first_session->dialect->overlap != SQL_OVERLAP_ROW_LOCKS
            ? 1
            : QB_MAX_WORKERS;
    if (status == QBR_OK)
        status = pool->plan(pool, error);
    if (status == QBR_OK)
        status = set_time_zone(pool, pool->first_session, error);
    if (status == QBR_OK && !pool->config.is_read_only)
        status = choose_role(pool, error);
    if (status == QBR_OK && pool->config.has_inbox)
        status = sql_inbox_open(&pool->inbox, pool->first_session, pool->table.schema,
                                pool->table.quoted ? pool->table.quoted : "", error);
    if (status == QBR_OK && pool->config.has_offsets)
        status = sql_offsets_open(&pool->offsets, pool->first_session, pool->table.schema,
                                  get_destination_name(pool), pool->config.dry_run, error);
    pool->is_described = status == QBR_OK;
    return status;
}

qbr_status sql_worker_connect(qb_session *self, qbr_error *error)
{
    const sql_session_pool *pool = (sql_session_pool *)self->endpoint;
    sql_worker *worker = (sql_worker *)self;
    if (self->index == 0 || (worker->session && !is_broken(worker->session)))
        return QBR_OK;
    const xa_locator *first_locator = &pool->first_session->resource.locator;
    sql_session *session = nullptr;
    sql_worker_disconnect(worker);
    qbr_status status =
        sql_session_open(&session, pool->config.connect, pool->config.address, error);
    if (status == QBR_OK)
        status = set_time_zone(pool, session, error);
    if (status == QBR_OK)
        status = sql_init_resource(session, first_locator, error);
    if (status == QBR_OK &&
        strcmp(session->resource.locator.identity, first_locator->identity) != 0)
        status = qb_fail(error, QBR_FAILED, "the address resolves to more than one database");
    if (status != QBR_OK) {
        sql_session_close(session);
        return status;
    }
    session->table = pool->first_session->table;
    session->table_version = pool->first_session->table_version;
    worker->session = session;
    return QBR_OK;
}

static bool fall_back_to_marker(sql_session_pool *pool, qbr_error *error)
{
    qbr_error secondary_error;
    if (pool->config.commit_mode != SQL_COMMIT_AUTO) {
        qb_error_set_hint(error, "use --commit marker, which does not prepare");
        return false;
    }
    if (sql_init_last_resource(pool->first_session, pool->table.schema, true, &secondary_error) ==
        QBR_OK)
        return pool->prepare_disabled = true;
    if (error->status == QBR_FAILED) {
        qb_error_add_prefix(&secondary_error, "%s, and the alternative commit mode failed",
                            error->message);
        *error = secondary_error;
    }
    return false;
}

bool sql_session_pool_handle_error(qb_endpoint *self, qbr_error *error)
{
    sql_session_pool *pool = (sql_session_pool *)self;
    qbr_error secondary_error;
    /* If the statement failed because the table changed, report QBR_CAUSE_OUTDATED instead. */
    if (error->status == QBR_FAILED && pool->is_described && pool->first_session &&
        (sql_check_table_version(pool->first_session, &secondary_error) != QBR_OK ||
         sql_check_document_versions(pool->first_session, &pool->document_schema,
                                     &secondary_error) != QBR_OK) &&
        secondary_error.cause == QBR_CAUSE_OUTDATED)
        *error = secondary_error;
    bool must_reconnect = error->cause == QBR_CAUSE_OUTDATED || is_broken(pool->first_session);
    for (const qb_session *worker = self->sessions; worker; worker = worker->next)
        must_reconnect |= is_broken(((const sql_worker *)worker)->session);
    if (must_reconnect)
        close_all_sessions(pool);
    if (error->cause != QBR_CAUSE_CANNOT_PREPARE || !pool->is_described || pool->prepare_disabled)
        return false;
    pool->endpoint.max_sessions = 1;
    if (!fall_back_to_marker(pool, error))
        return false;
    pool->is_described = false;
    return true;
}

xa_resource *sql_session_pool_get_resource(qb_endpoint *self)
{
    sql_session *session = ((sql_session_pool *)self)->first_session;
    return session && session->resource.ops && !session->connection->is_broken ? &session->resource
                                                                               : nullptr;
}

qbr_status sql_worker_deduplicate(qb_session *self, xa_tx *tx, qb_batch *batch, qbr_error *error)
{
    sql_inbox *inbox = &((sql_session_pool *)self->endpoint)->inbox;
    sql_session *session = sql_worker_get_session((sql_worker *)self);
    if (self->index == 0 && sql_inbox_prune(inbox, session, error) != QBR_OK)
        return error->status;
    return sql_inbox_deduplicate(inbox, session, tx, batch, error);
}

qbr_status sql_worker_read_offsets(qb_session *self, const qb_stream *stream,
                                   qb_stored_offsets *out, qbr_error *error)
{
    return sql_offsets_read(&((sql_session_pool *)self->endpoint)->offsets,
                            sql_worker_get_session((sql_worker *)self), stream, out, error);
}

qbr_status sql_worker_write_offsets(qb_session *self, xa_tx *tx, const qb_offset_update *update,
                                    qbr_error *error)
{
    sql_session *session = sql_worker_get_session((sql_worker *)self);
    return xa_tx_join(tx, &session->resource, error) == QBR_OK
               ? sql_offsets_write(&((sql_session_pool *)self->endpoint)->offsets, session, update,
                                   error)
               : error->status;
}

void sql_session_pool_close(qb_endpoint *self)
{
    sql_session_pool *pool = (sql_session_pool *)self;
    close_all_sessions(pool);
    sql_document_schema_free(&pool->document_schema);
    sql_table_free(&pool->table);
    free(pool);
}
