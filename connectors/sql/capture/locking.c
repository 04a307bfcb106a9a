/* Changing triggers needs a lock that excludes the table's writers, and they block behind a pending
 * request for that lock. So each request has a short timeout, and is retried after a delay. */
#include "sql/capture/log.h"

#include "base/wait.h"

enum {
    MAX_ATTEMPT_COUNT = 4,
    RETRY_DELAY_MS = 150,
    MARIADB_LOCK_TIMEOUT = 1205,
    MARIADB_STATEMENT_TIMEOUT = 1969
};

uint64_t sync_get_lock_id(const sync_log *log)
{
    return (sync_hash_text(log->qualified_name) + log->database_hash) >> 3;
}

qbr_status sync_run_with_lock(sync_log *log, qbr_status (*operation)(void *, qbr_error *),
                              void *context, qbr_error *error)
{
    xa_log *locks = log->options.log;
    int lock = -1;
    if (locks->ops->lock(locks, sync_get_lock_id(log) ^ 1, XA_LOCK_RECOVERY, &lock, error) !=
        QBR_OK)
        return error->status;
    const qbr_status status = operation(context, error);
    if (lock >= 0)
        locks->ops->unlock(locks, lock);
    return status;
}

static bool has_timed_out(const sql_connection *connection)
{
    return strcmp(connection->state, "55P03") == 0 ||
           connection->native_code == MARIADB_LOCK_TIMEOUT ||
           connection->native_code == MARIADB_STATEMENT_TIMEOUT;
}

static qbr_status run_with_timeout(sync_log *log, const char *file, const sql_var *vars,
                                   qbr_error *error)
{
    qbr_error restore_error;
    qbr_status status = sync_run_script(log, "sync/limit_wait.sql", vars, error);
    if (status == QBR_OK)
        status = sync_run_script(log, file, vars, error);
    log->has_lock_timeout = status == QBR_TRANSIENT && has_timed_out(log->session->connection);
    /* Restore the timeout, which applies only to @p file. */
    if (sync_run_script(log, "sync/restore_wait.sql", vars, &restore_error) != QBR_OK)
        log->session->connection->is_broken = true;
    return status;
}

qbr_status sync_run_trigger_script(sync_log *log, const char *file, const sql_var *vars,
                                   qbr_error *error)
{
    /* Under LOCK TABLES no statement waits, and one that times out unlocks its table. */
    if (log->script || log->has_locked_tables)
        return sync_run_script(log, file, vars, error);
    /* MariaDB commits each trigger, and a partially executed script forces a truncation. */
    const int attempt_count = log->session->dialect == &sql_mariadb ? MAX_ATTEMPT_COUNT : 1;
    qbr_status status = run_with_timeout(log, file, vars, error);
    for (int i = 1; i < attempt_count && log->has_lock_timeout; i++) {
        qb_sleep(RETRY_DELAY_MS, nullptr);
        status = run_with_timeout(log, file, vars, error);
    }
    return status;
}

qbr_status sync_end_trigger_change(sync_log *log, const sql_var *vars, qbr_status status,
                                   qbr_error *error)
{
    const bool has_lock_timeout = log->has_lock_timeout;
    log->has_lock_timeout = log->has_locked_tables = false;
    status = sync_end_transaction(log, status, error);
    if (!has_lock_timeout)
        return status;
    sql_builder name = {0};
    qb_arena arena = {0};
    const char *blocker = nullptr;
    qbr_error ignored; /* The role may lack the privilege to see other sessions. */
    (void)sync_read_cell_from_file(log, "sync/blocker.sql", vars, &blocker, &arena, &ignored);
    sql_add_template(&name, "{name}", vars);
    status = qb_fail(error, QBR_TRANSIENT,
                     "cannot lock table \"%s\" to change its capture: the lock is held by %s",
                     qb_buffer_get_text(&name.text), blocker ? blocker : "another transaction");
    qb_error_set_hint(error, "end that transaction, or run the sync again later");
    sql_builder_free(&name);
    qb_arena_free(&arena);
    return status;
}
