/* The preconditions of a sync. Each dialect defines them as queries, in schemas/<dialect>/sync/. */
#include "sql/capture/log.h"

#include "sql/core/label_key.h"

/* The columns of sync/risks.sql. */
enum {
    RISK_OF_NEW_TRIGGERS,
    RISK_DESCRIPTION,
    RISK_HINT
};

void sync_report_warning(const sync_log *log, const char *table, const char *text)
{
    qbr_error line;
    qb_error_set(&line, QBR_CAUSE_OTHER, "table \"%s\": %s", table, text);
    log->options.warn(log->options.context, line.message);
}

void sync_report_resend(const sync_log *log, const char *table, const char *reason, bool truncates)
{
    qbr_error line;
    qb_error_set(&line, QBR_CAUSE_OTHER, "%s, so %sthe table's rows are sent again", reason,
                 truncates ? "a truncation is sent and " : "");
    sync_report_warning(log, table, line.message);
}

qbr_status sync_run_check(sync_log *log, const char *file, const sql_var *vars, qbr_error *error)
{
    qb_arena arena = {0};
    sql_rows rows = {.arena = &arena};
    qbr_status status = sync_fetch_from_file(log, file, vars, &rows, error);
    if (status == QBR_OK && rows.count > 0) {
        status = qb_fail(error, QBR_FAILED, "%s", sql_get_cell(&rows, 0, 0));
        qb_error_set_hint(error, "%s", sql_get_cell(&rows, 0, 1));
    }
    QB_VECTOR_FREE(&rows.cells);
    qb_arena_free(&arena);
    return status;
}

qbr_status sync_begin_reading(sync_log *log, const sync_table *table, qbr_error *error)
{
    if (sql_begin_transaction(log->session, nullptr, false, error) != QBR_OK ||
        sync_run_check(log, "sync/snapshot_code.sql", table->vars, error) != QBR_OK)
        return error->status;
    return sync_run_script(log, "sync/snapshot_settings.sql", table->vars, error);
}

static qbr_status check_no_null_key(sync_log *log, sql_table *table, qbr_error *error)
{
    for (size_t i = 0; table->has_nullable_key && i < table->key_count; i++) {
        const char *found = nullptr;
        if (sync_read_cell(
                log, "SELECT 1 FROM {table} WHERE {column} IS NULL LIMIT 1",
                SQL_VARS({"table", table->quoted}, {"column", table->sql[table->key[i]].quoted}),
                &found, &table->arena, error) != QBR_OK)
            return error->status;
        if (found)
            return qb_fail(error, QBR_FAILED, "a row has NULL in key column %s",
                           table->sql[table->key[i]].quoted);
    }
    return QBR_OK;
}

qbr_status sync_check_risks(sync_log *log, sync_table *table, bool is_unchanged, qbr_error *error)
{
    if (!is_unchanged &&
        (check_no_null_key(log, &table->table, error) != QBR_OK ||
         sql_check_label_keys(&table->table, error) != QBR_OK ||
         sync_run_check(log, "sync/snapshot_code.sql", table->vars, error) != QBR_OK))
        return error->status;
    sql_rows risks = {.arena = &table->table.arena};
    qbr_status status = sync_fetch_from_file(log, "sync/risks.sql", table->vars, &risks, error);
    for (size_t i = 0; i < risks.count && status == QBR_OK; i++) {
        const char *description = sql_get_cell(&risks, i, RISK_DESCRIPTION);
        if (is_unchanged && strcmp(sql_get_cell(&risks, i, RISK_OF_NEW_TRIGGERS), "1") != 0)
            continue;
        if (log->options.allow_loss) {
            sync_report_warning(log, table->table.name, description);
        } else {
            status = qb_fail(error, QBR_FAILED, "%s", description);
            qb_error_set_hint(error, "%s, or accept that a replica could diverge with --allow-loss",
                              sql_get_cell(&risks, i, RISK_HINT));
        }
    }
    QB_VECTOR_FREE(&risks.cells);
    return status;
}
