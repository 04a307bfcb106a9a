/* Stops capturing tables, and drops what no capture needs any longer. */
#include "sql/capture/batch_counter.h"

#include "sql/capture/known_tables.h"
#include "sql/capture/option_changes.h"
#include "sql/capture/option_copies.h"
#include "sql/capture/selection.h"

qbr_status sync_refuse_removal(const char *reason, qbr_error *error)
{
    (void)qb_fail(error, QBR_FAILED, "%s, so a replica would lack changes", reason);
    qb_error_set_hint(error, "first run the sync without --remove and with no new --where, or "
                             "accept that with --allow-loss");
    return QBR_FAILED;
}

static qbr_status check_fully_captured(sync_log *log, sync_table *table, qbr_error *error)
{
    const sync_capture *capture = sync_find_current_capture(log, table->table.quoted);
    sync_plan plan = {0};
    if (!capture)
        return QBR_OK;
    if (sync_apply_capture_selection(log, table, false, error) != QBR_OK) {
        if (error->status == QBR_FAILED)
            qb_error_set_hint(error, "first undo the change of the table, or discard its pending "
                                     "changes with --allow-loss");
        return error->status;
    }
    if (sync_plan_update(log, capture, table, &plan, error) != QBR_OK)
        return error->status;
    if (plan.action < SYNC_RESEND && sync_has_state(capture, "live"))
        return QBR_OK;
    return sync_refuse_removal(plan.reason ? plan.reason : "the snapshot is incomplete", error);
}

static qbr_status stop_capture(sync_log *log, const sync_stored_table *table, qbr_error *error)
{
    /* Without allow_loss, the pending changes are still sent. */
    if (!log->options.allow_loss && !log->script &&
        sync_run_check(log, "sync/access.sql", table->vars, error) != QBR_OK) {
        qb_error_add_prefix(error, "table \"%s\"", table->name);
        return error->status;
    }
    /* A dropped table has nothing more to send. */
    if (!log->options.allow_loss && !log->script &&
        sync_visit_table(log, table->source, check_fully_captured, error) != QBR_OK &&
        error->cause != QBR_CAUSE_NOT_FOUND)
        return error->status;
    if ((!log->script && sync_record_table(log, table->source, error) != QBR_OK) ||
        sync_drop_triggers(log, table, error) != QBR_OK)
        return error->status;
    return log->script ? QBR_OK
                       : sql_execute_template(log->session,
                                              "UPDATE {registry} SET state = 'removed' WHERE log = "
                                              "{:log_name} AND source = {:table}",
                                              table->vars, nullptr, error);
}

/* The database cannot resolve the name of a table that is gone. */
static bool names_dropped_table(const char *name, const sync_stored_table *table)
{
    const char *dot = strrchr(name, '.');
    const qb_span schema = table->layout.schema;
    if (strcmp(name, table->source) == 0)
        return true;
    if (dot && schema.size > 0 &&
        !qb_span_equal_fold(schema, (qb_span){name, (size_t)(dot - name)}))
        return false;
    return qb_span_equal_fold(table->layout.table, qb_span_from_text(dot ? dot + 1 : name));
}

static qbr_status stop_table(sync_log *log, const char *name, sync_stop_fn *stop, qbr_error *error)
{
    sql_table found = {0};
    qbr_status status =
        sql_table_find(log->session, name, &found, error) == QBR_TRANSIENT ? QBR_TRANSIENT : QBR_OK;
    bool is_match = false;
    for (size_t i = 0; sync_get_capture(log, i) && status == QBR_OK && !is_match; i++) {
        sync_stored_table table = {0};
        status = sync_load_stored_table(log, sync_get_capture(log, i), &table, error);
        is_match = status == QBR_OK && (found.quoted ? strcmp(found.quoted, table.source) == 0
                                                     : names_dropped_table(name, &table));
        if (is_match)
            status = stop(log, &table, error);
        if (is_match && status == QBR_OK && !log->script)
            status = sync_reload_captures(log, table.source, error);
        qb_arena_free(&table.arena);
    }
    sql_table_free(&found);
    if (status == QBR_OK && !is_match)
        return qb_fail_as(error, QBR_FAILED, QBR_CAUSE_NOT_FOUND,
                          "table \"%s\" does not feed queue \"%s\" of this node", name,
                          log->options.queue);
    return status;
}

static qbr_status stop_schema(sync_log *log, sync_stop_fn *stop, qbr_error *error)
{
    qb_arena arena = {0};
    const char *schema = nullptr;
    qbr_status status = sync_resolve_schema(log, &schema, &arena, error);
    bool has_match = log->captures.count == 0;
    for (size_t i = 0; sync_get_capture(log, i) && status == QBR_OK; i++) {
        const sync_capture *capture = sync_get_capture(log, i);
        sync_stored_table table = {0};
        status = sync_load_stored_table(log, capture, &table, error);
        const bool is_match = status == QBR_OK && qb_span_equal_text(table.layout.schema, schema);
        has_match |= is_match;
        if (is_match && sync_is_current(capture))
            status = stop(log, &table, error);
        qb_arena_free(&table.arena);
    }
    if (status == QBR_OK && has_match)
        status = sync_delete_schema_selection(log, schema, error);
    qb_arena_free(&arena);
    if (status != QBR_OK || has_match)
        return status;
    return qb_fail_as(error, QBR_FAILED, QBR_CAUSE_NOT_FOUND,
                      "no table of schema \"%s\" feeds queue \"%s\" of this node",
                      log->options.schema, log->options.queue);
}

static qbr_status check_table_options(sync_log *log, const sync_stored_table *table,
                                      qbr_error *error)
{
    return sync_check_removal_options(log, table->source, true, error);
}

/* Checks every table before one is stopped. With `allow_loss` nothing is sent. */
static qbr_status check_options(sync_log *log, qbr_error *error)
{
    if (log->options.allow_loss || sync_get_given_options(sync_get_run_selection(log)) == 0)
        return QBR_OK;
    for (const char *const *name = log->options.tables; *name; name++)
        if (stop_table(log, *name, check_table_options, error) != QBR_OK)
            return error->status;
    return log->options.schema ? sync_check_schema_removal_options(log, error) : QBR_OK;
}

qbr_status sync_visit_removed_tables(sync_log *log, sync_stop_fn *stop, qbr_error *error)
{
    if (check_options(log, error) != QBR_OK)
        return error->status;
    for (const char *const *name = log->options.tables; *name; name++)
        if (stop_table(log, *name, stop, error) != QBR_OK)
            return error->status;
    if (log->options.schema && stop_schema(log, stop, error) != QBR_OK)
        return error->status;
    return log->script ? QBR_OK : sync_load_captures(log, error);
}

qbr_status sync_stop_captures(sync_log *log, qbr_error *error)
{
    return sync_visit_removed_tables(log, stop_capture, error);
}

qbr_status sync_drop_empty_registry(sync_log *log, qbr_error *error)
{
    const sql_var *vars = SQL_VARS({"registry", log->registry});
    const char *row = nullptr;
    if ((log->options.remove && sync_delete_unused_copies(log, error) != QBR_OK) ||
        sync_read_cell(log, "SELECT 1 FROM {registry} LIMIT 1", vars, &row, &log->arena, error) !=
            QBR_OK)
        return error->status;
    return row ? QBR_OK
               : sql_execute_template(log->session, "DROP TABLE {registry}", vars, nullptr, error);
}

/* In one transaction, since a row of the registry whose log is missing means a gap. */
static qbr_status delete_removed_captures(sync_log *log, bool is_log_in_use, qbr_error *error)
{
    const sql_var *vars = SQL_VARS({"log", log->qualified_name}, {"log_name", log->name},
                                   {"registry", log->registry});
    qbr_status status = sql_begin_transaction(log->session, nullptr, false, error);
    if (status == QBR_OK)
        status =
            is_log_in_use
                ? sql_execute_template(log->session,
                                       "DELETE FROM {log} WHERE capture IN (SELECT id FROM "
                                       "{registry} WHERE log = {:log_name} AND state = 'removed')",
                                       vars, nullptr, error)
                : sync_run_script(log, "sync/drop_log.sql", vars, error);
    if (status == QBR_OK)
        status = sql_execute_template(
            log->session, "DELETE FROM {registry} WHERE log = {:log_name} AND state = 'removed'",
            vars, nullptr, error);
    return sync_end_transaction(log, status, error);
}

qbr_status sync_purge_removed_captures(sync_log *log, qbr_error *error)
{
    bool is_log_in_use = false;
    for (size_t i = 0; sync_get_capture(log, i); i++)
        is_log_in_use |= !sync_has_state(sync_get_capture(log, i), "removed");
    if ((is_log_in_use ? sync_copy_removed_tables(log, error)
                       : sync_delete_batch_counter(log, error)) != QBR_OK ||
        delete_removed_captures(log, is_log_in_use, error) != QBR_OK)
        return error->status;
    return sync_drop_empty_registry(log, error);
}
