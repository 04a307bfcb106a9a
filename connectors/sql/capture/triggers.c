/* Creates, replaces and drops a table's triggers, together with its capture. */
#include "sql/capture/log.h"

#include <stdio.h>
#include <stdlib.h>

#include "sql/capture/pending_changes.h"

qbr_status sync_insert_capture(sync_log *log, const sync_table *table, const char *state,
                               const char *last_key, qbr_error *error)
{
    return sql_execute_template(
        log->session,
        "INSERT INTO {registry} (id, log, destination, source, state, reached, definition)"
        " VALUES ({id}, {:log}, {:destination}, {:source}, {:state}, {:reached}, {:definition})",
        SQL_VARS({"registry", log->registry}, {"id", table->capture}, {"log", log->name},
                 {"destination", log->destination}, {"source", table->table.quoted},
                 {"state", state}, {"reached", last_key}, {"definition", table->definition}),
        nullptr, error);
}

/* Sets the new capture of @p table to @p state, and the table's other captures to "retired". */
static qbr_status activate_capture(sync_log *log, const sync_table *table, const char *state,
                                   qbr_error *error)
{
    return sql_execute_template(
        log->session,
        "UPDATE {registry} SET state = CASE id WHEN {id} THEN '{state}' ELSE "
        "'retired' END WHERE log = {:log} AND source = {:source}",
        SQL_VARS({"registry", log->registry}, {"id", table->capture}, {"state", state},
                 {"log", log->name}, {"source", table->table.quoted}),
        nullptr, error);
}

static qbr_status create_triggers(sync_log *log, sync_table *table, qbr_error *error)
{
    if (log->session->dialect == &sql_mariadb)
        return sync_create_mariadb_triggers(log, table, error);
    return log->session->dialect == &sql_sqlite
               ? sync_create_sqlite_triggers(log, table, error)
               : sync_run_trigger_script(log, "sync/triggers.sql", table->vars, error);
}

/* A partition that was attached after @p table was described has the new triggers, so its writes
 * insert no marker. The fingerprint must include that partition instead. MariaDB's fingerprint
 * detects any later change. */
static qbr_status check_fingerprint_is_current(sync_log *log, sync_table *table, qbr_error *error)
{
    const char *fingerprint = nullptr;
    if (log->session->dialect != &sql_postgresql)
        return QBR_OK;
    if (sync_read_fingerprint(log, table->vars, &fingerprint, &table->table.arena, error) != QBR_OK)
        return error->status;
    if (strcmp(fingerprint, table->fingerprint) == 0)
        return QBR_OK;
    return qb_fail_as(error, QBR_TRANSIENT, QBR_CAUSE_OUTDATED,
                      "table \"%s\" changed while the capture triggers were installed",
                      table->table.name);
}

/* SQLite's triggers record a gap in the registry or as an open write. New triggers discard both
 * records, so call this with the write lock held. */
static qbr_status find_recorded_gap(sync_log *log, sync_table *table, bool *is_found,
                                    qbr_error *error)
{
    const char *row = nullptr;
    const qbr_status status = sync_read_cell(log,
                                             "SELECT 1 FROM {registry} WHERE log = {:log_name} AND "
                                             "source = {:table} AND state = 'changing'",
                                             table->vars, &row, &table->table.arena, error);
    *is_found = row != nullptr;
    return status != QBR_OK || row ? status : sync_resolve_open_writes(log, table, is_found, error);
}

/* Keeps the old triggers of @p table from logging further changes, and then checks the pending
 * ones. On SQLite the transaction excludes the writers. Triggers that are not intact may be on a
 * renamed table, which a lock would not cover. */
static qbr_status lock_and_check_changes(sync_log *log, sync_table *table, const sync_plan *plan,
                                         qbr_error *error)
{
    const char *script = plan->is_intact ? "sync/lock_table.sql" : "sync/drop_triggers.sql";
    if (sync_run_trigger_script(log, script, table->vars, error) == QBR_OK) {
        log->has_locked_tables = plan->is_intact && log->session->dialect == &sql_mariadb;
        return sync_check_pending_changes(log, table, error);
    }
    if (error->status != QBR_TRANSIENT && plan->is_intact) {
        qb_error_add_prefix(error, "cannot lock the table to change --where");
        qb_error_set_hint(
            error,
            "grant the privilege to lock it, or first run the sync with --remove and without "
            "--where, which sends the pending changes unfiltered by the new condition");
    }
    return error->status;
}

/* MariaDB commits each trigger, so a failure can leave the new capture in its initial state. For a
 * renewal that state is "retired": the new capture's changes can be decoded, and the old capture is
 * renewed again. */
static qbr_status replace_triggers(sync_log *log, sync_table *table, bool is_first, sync_plan *plan,
                                   qbr_error *error)
{
    const sql_var *vars = table->vars;
    bool is_intact = false;
    bool is_missed = false;
    if (sync_run_script(log, "sync/activate.sql", vars, error) != QBR_OK ||
        (plan->has_new_condition && lock_and_check_changes(log, table, plan, error) != QBR_OK) ||
        sync_insert_capture(log, table, "retired", plan->last_key, error) != QBR_OK ||
        (plan->tracks_open_writes && find_recorded_gap(log, table, &is_missed, error) != QBR_OK) ||
        (plan->action != SYNC_RENEW && activate_capture(log, table, "changing", error) != QBR_OK) ||
        (!plan->is_intact &&
         sync_run_trigger_script(log, "sync/drop_triggers.sql", vars, error) != QBR_OK) ||
        create_triggers(log, table, error) != QBR_OK ||
        check_fingerprint_is_current(log, table, error) != QBR_OK ||
        (!is_first && sync_check_intact(log, vars, &is_intact, error) != QBR_OK))
        return error->status;
    /* SQLite's old triggers did not log the new columns. */
    if (!is_missed && plan->action == SYNC_RENEW && log->session->dialect == &sql_sqlite &&
        sync_find_unsent_value(log, table, plan->null_column_count, &is_missed, error) != QBR_OK)
        return error->status;
    /* The old triggers may have missed changes since @p plan was computed. */
    is_intact &= !is_missed;
    if (!is_first && !is_intact && plan->action == SYNC_RENEW)
        return qb_fail_as(error, QBR_TRANSIENT, QBR_CAUSE_OUTDATED,
                          "table \"%s\" changed while the capture triggers were renewed",
                          table->table.name);
    if (!is_first && !is_intact)
        plan->action = SYNC_TRUNCATE;
    if (plan->action == SYNC_TRUNCATE &&
        sql_execute_template(log->session,
                             "INSERT INTO {log} (capture, op) VALUES ({capture}, 't')", vars,
                             nullptr, error) != QBR_OK)
        return error->status;
    if (sync_run_script(log, "sync/clear_gaps.sql", vars, error) != QBR_OK)
        return error->status;
    return activate_capture(log, table, plan->state, error);
}

void sync_assign_capture_id(const sync_log *log, sync_table *table)
{
    const sync_capture *last = sync_get_capture(log, log->captures.count - 1);
    snprintf(table->capture, sizeof table->capture, "%d",
             last ? (int)strtol(last->id, nullptr, 10) + 1 : 1);
}

qbr_status sync_install_triggers(sync_log *log, sync_table *table, bool is_first, sync_plan *plan,
                                 qbr_error *error)
{
    sync_assign_capture_id(log, table);
    if (log->script)
        return sync_run_script(log, "sync/activate.sql", table->vars, error) == QBR_OK
                   ? create_triggers(log, table, error)
                   : error->status;
    if (sync_has_new_condition(log, table, &plan->has_new_condition, error) != QBR_OK)
        return error->status;
    qbr_status status = sql_begin_transaction(log->session, nullptr, false, error);
    if (status == QBR_OK)
        status = replace_triggers(log, table, is_first, plan, error);
    status = sync_end_trigger_change(log, table->vars, status, error);
    qbr_error unlock_error;
    if (status != QBR_OK && plan->has_new_condition &&
        sync_run_script(log, "sync/unlock_table.sql", table->vars, &unlock_error) != QBR_OK)
        log->session->connection->is_broken = true;
    if (status != QBR_OK && is_first) {
        qbr_error ignored; /* A leftover capture only causes an extra truncation. */
        (void)sync_run_script(log, "sync/abandon.sql", table->vars, &ignored);
    }
    if (status == QBR_FAILED && plan->action == SYNC_RENEW) {
        qb_error_add_prefix(error, "cannot upgrade the table's triggers");
        qb_error_set_hint(error, "run the sync once as the role that installed the triggers");
    }
    return status;
}

qbr_status sync_create_live_triggers(sync_log *log, sync_table *table, qbr_error *error)
{
    sync_plan plan = {.action = SYNC_RESEND, .state = "live", .last_key = ""};
    sync_assign_capture_id(log, table);
    if (sync_run_script(log, "sync/restrict.sql", table->vars, error) != QBR_OK ||
        replace_triggers(log, table, true, &plan, error) != QBR_OK)
        return error->status;
    return sync_reload_captures(log, table->table.quoted, error);
}

qbr_status sync_load_stored_table(sync_log *log, const sync_capture *capture,
                                  sync_stored_table *out, qbr_error *error)
{
    sync_layout layout = {0};
    if (sync_read_layout(&layout, capture->definition, &out->arena, error) != QBR_OK)
        return error->status;
    sync_format_trigger_name(log, capture->source, out->trigger);
    out->name = layout.table.data;
    out->layout = layout;
    out->source = qb_arena_copy_text(&out->arena, capture->source);
    const sql_var vars[QB_COUNT(out->vars)] = {
        {"table", out->source},
        {"table_in_body", sync_escape_identifier(out->source, &out->arena)},
        {"log", log->qualified_name},
        {"log_name", log->name},
        {"registry", log->registry},
        {"trigger", out->trigger},
        {"name", out->name},
        {"schema", sync_quote_name(log->session, layout.schema.data, &out->arena)},
        {"bare_schema", layout.schema.data},
        {"allows_loss", log->options.allow_loss ? "1" : "0"}};
    memcpy(out->vars, vars, sizeof vars);
    return out->arena.failed ? qb_fail_memory(error) : QBR_OK;
}

qbr_status sync_record_gap(sync_log *log, const sync_stored_table *table, qbr_error *error)
{
    if (sql_execute_template(log->session,
                             "UPDATE {registry} SET state = 'changing' WHERE log = {:log_name} AND "
                             "source = {:table} AND state IN ('reading', 'live')",
                             table->vars, nullptr, error) != QBR_OK)
        return error->status;
    return sync_reload_captures(log, table->source, error);
}

qbr_status sync_drop_triggers(sync_log *log, const sync_stored_table *table, qbr_error *error)
{
    if (log->script)
        return sync_run_script(log, "sync/drop_triggers.sql", table->vars, error);
    qbr_status status = sql_begin_transaction(log->session, nullptr, false, error);
    if (status == QBR_OK)
        status = sync_run_trigger_script(log, "sync/drop_triggers.sql", table->vars, error);
    return sync_end_trigger_change(log, table->vars, status, error);
}

qbr_status sync_drop_capture_triggers(sync_log *log, const sync_capture *capture, qbr_error *error)
{
    sync_stored_table table = {0};
    qbr_status status = sync_load_stored_table(log, capture, &table, error);
    if (status == QBR_OK)
        status = sync_run_trigger_script(log, "sync/drop_triggers.sql", table.vars, error);
    qb_arena_free(&table.arena);
    return status;
}
