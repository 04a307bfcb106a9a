/* Adds tables to the registry and the publication, and removes them. Any job of the node may do so.
 * The job that reads the stream then finds the change: see reconciliation.c. */
#include "wal/state.h"

#include "sql/capture/known_tables.h"
#include "sql/capture/restored_options.h"
#include "sql/capture/selection.h"

qbr_status wal_check_table(wal_source *source, sync_table *table, qbr_error *error)
{
    sync_log *log = &source->log;
    wal_table_state state = {0};
    qbr_status status = wal_check_leaves(source, table, error);
    if (status == QBR_OK &&
        (status = sync_run_check(log, "sync/access.sql", table->vars, error)) == QBR_OK)
        status = wal_make_state(source, table, "", &state, error);
    wal_table_state_free(&state);
    return status == QBR_OK ? sync_check_risks(log, table, false, error) : status;
}

static qbr_status check_named_table(sync_log *log, sync_table *table, qbr_error *error)
{
    if (sync_apply_capture_selection(log, table, true, error) != QBR_OK)
        return error->status;
    return sync_find_current_capture(log, table->table.quoted)
               ? QBR_OK
               : wal_check_table(log->owner, table, error);
}

qbr_status wal_validate_tables(wal_source *source, qbr_error *error)
{
    sync_log *log = &source->log;
    if (wal_load_lost_captures(source, error) != QBR_OK)
        return error->status;
    return log->options.remove ? QBR_OK : sync_validate_tables_with(log, check_named_table, error);
}

qbr_status wal_replace_row(wal_source *source, const sync_table *table, const char *state,
                           const char *identities, qbr_error *error)
{
    sync_log *log = &source->log;
    if (sql_execute_template(log->session,
                             "DELETE FROM {registry} WHERE log = {:log} AND source = {:table}",
                             SQL_VARS({"registry", log->registry}, {"log", log->name},
                                      {"table", table->table.quoted}),
                             nullptr, error) != QBR_OK)
        return error->status;
    return sync_insert_capture(log, table, state, identities, error);
}

qbr_status wal_insert_capture(wal_source *source, sync_table *table, const char *state,
                              qbr_error *error)
{
    sync_log *log = &source->log;
    const sync_capture *previous = sync_find_current_capture(log, table->table.quoted);
    const char *identities =
        previous ? qb_arena_copy_text(&table->table.arena, previous->last_key) : "{}";
    sync_assign_capture_id(log, table);
    if (wal_replace_row(source, table, state, identities, error) != QBR_OK)
        return error->status;
    return wal_publish_leaves(source, table, identities, error);
}

static qbr_status has_new_selection(const sync_capture *capture, sync_table *table, bool *is_new,
                                    qbr_error *error)
{
    sync_layout stored = {0};
    if (sync_read_layout(&stored, capture->definition, &table->table.arena, error) != QBR_OK)
        return error->status;
    *is_new = !qb_span_equal_text(stored.sent_columns, table->sent_columns) ||
              !qb_span_equal_text(stored.condition, table->condition);
    return QBR_OK;
}

/* A new row of the registry, with a new id, restarts the table. */
static qbr_status add_table(sync_log *log, sync_table *table, qbr_error *error)
{
    wal_source *source = log->owner;
    const char *name = table->table.quoted;
    const sync_named_table *named = sync_find_named_table(log, name);
    const sync_capture *capture = sync_find_current_capture(log, name);
    bool is_restarted = false;
    if ((named && named->is_validated ? sync_apply_capture_selection(log, table, true, error)
                                      : check_named_table(log, table, error)) != QBR_OK ||
        (capture ? has_new_selection(capture, table, &is_restarted, error)
                 : sync_find_known_table(log, &table->table, &is_restarted, error)) != QBR_OK)
        return error->status;
    is_restarted |= log->options.resnapshot;
    if (capture && !is_restarted)
        return QBR_OK;
    if (log->script)
        return wal_publish_leaves(source, table, "{}", error);
    qbr_status status = sql_begin_transaction(log->session, nullptr, false, error);
    if (status == QBR_OK)
        status = wal_insert_capture(source, table,
                                    is_restarted ? WAL_STATE_RESTARTED : WAL_STATE_NEW, error);
    if (sync_end_trigger_change(log, table->vars, status, error) != QBR_OK)
        return error->status;
    return sync_reload_captures(log, name, error);
}

/* Whether add_table() would have nothing to change or to report for @p named. */
static bool is_unchanged(const sync_log *log, const sync_named_table *named)
{
    const sql_sync_options *options = &log->options;
    const sync_capture *capture = sync_find_current_capture(log, named->name);
    if (!capture || options->where || options->columns || options->resnapshot)
        return false;
    if (named->is_required)
        return named->is_validated;
    qb_arena arena = {0};
    sync_layout stored = {0};
    qbr_error ignored; /* add_table() reports the same error. */
    const bool has_nothing_to_report =
        log->has_reported_selection ||
        (sync_read_layout(&stored, capture->definition, &arena, &ignored) == QBR_OK &&
         sync_get_used_options(&stored) == 0);
    qb_arena_free(&arena);
    return has_nothing_to_report;
}

qbr_status wal_add_named_table(sync_log *log, sync_named_table *named, void *, qbr_error *error)
{
    if (named->is_started)
        return QBR_OK;
    const qbr_status status =
        is_unchanged(log, named) ? QBR_OK : sync_visit_table(log, named->name, add_table, error);
    named->is_started = status == QBR_OK;
    return status;
}

qbr_status wal_add_tables(wal_source *source, qbr_error *error)
{
    sync_log *log = &source->log;
    if (wal_install_guard(source, error) != QBR_OK ||
        sync_start_named_tables(log, wal_add_named_table, nullptr, error) != QBR_OK)
        return error->status;
    for (size_t i = 0; sync_get_capture(log, i); i++) {
        const sync_capture *capture = sync_get_capture(log, i);
        if (sync_is_current(capture) && !sync_find_named_table(log, capture->source))
            sync_report_unnamed_table(log, capture->source);
    }
    return QBR_OK;
}

qbr_status wal_stop_capture(wal_source *source, const sync_capture *capture, const char *state,
                            qbr_error *error)
{
    sync_log *log = &source->log;
    if (wal_release_all(source, capture, error) != QBR_OK ||
        (!log->script && wal_back_up_removal(source, capture, error) != QBR_OK))
        return error->status;
    return log->script
               ? QBR_OK
               : sql_execute_template(log->session,
                                      "UPDATE {registry} SET state = {:state}, reached = '{}' "
                                      "WHERE log = {:log} AND id = {id}",
                                      SQL_VARS({"registry", log->registry}, {"state", state},
                                               {"log", log->name}, {"id", capture->id}),
                                      nullptr, error);
}

static qbr_status check_fully_captured(sync_log *log, sync_table *table, qbr_error *error)
{
    const sync_capture *capture = sync_find_current_capture(log, table->table.quoted);
    bool is_complete = false;
    if (sync_apply_capture_selection(log, table, false, error) != QBR_OK ||
        wal_check_complete(log->owner, capture, table, &is_complete, error) != QBR_OK)
        return error->status;
    return is_complete ? QBR_OK : sync_refuse_removal("some rows have yet to be copied", error);
}

qbr_status wal_remove_capture(wal_source *source, const sync_capture *capture, const sql_var *vars,
                              qbr_error *error)
{
    sync_log *log = &source->log;
    if (log->script)
        return wal_stop_capture(source, capture, "removed", error);
    if (sync_record_table(source->trigger_log, capture->source, error) != QBR_OK)
        return error->status;
    qbr_status status = sql_begin_transaction(log->session, nullptr, false, error);
    if (status == QBR_OK)
        status = wal_stop_capture(source, capture, "removed", error);
    return sync_end_trigger_change(log, vars, status, error);
}

static qbr_status remove_table(sync_log *log, const sync_stored_table *table, qbr_error *error)
{
    const sync_capture *capture = sync_find_current_capture(log, table->source);
    if (!capture)
        return QBR_OK;
    /* A dropped table has nothing more to copy. */
    if (!log->options.allow_loss && !log->script &&
        sync_visit_table(log, table->source, check_fully_captured, error) != QBR_OK &&
        error->cause != QBR_CAUSE_NOT_FOUND)
        return error->status;
    return wal_remove_capture(log->owner, capture, table->vars, error);
}

qbr_status wal_remove_tables(wal_source *source, qbr_error *error)
{
    if (!source->log.options.allow_loss &&
        sync_check_restored_options(&source->log, error) != QBR_OK)
        return error->status;
    return sync_visit_removed_tables(&source->log, remove_table, error);
}

qbr_status wal_register_tables(wal_source *source, qbr_error *error)
{
    if (source->is_registered)
        return QBR_OK;
    if (wal_repair_registry(source, error) != QBR_OK ||
        (source->log.options.remove ? wal_remove_tables : wal_add_tables)(source, error) != QBR_OK)
        return error->status;
    source->is_registered = true;
    return QBR_OK;
}
