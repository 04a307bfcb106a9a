/* Converts a sync between triggers and the write-ahead log. One transaction, which excludes the
 * table's writers, ends one mode for a table and starts the other. So each change is captured by
 * exactly one mode, and draining the old mode first keeps the order. */
#include "wal/state.h"

#include "sql/capture/known_tables.h"
#include "sql/capture/option_changes.h"
#include "sql/capture/pending_changes.h"
#include "sql/capture/restored_options.h"
#include "sql/capture/selection.h"

typedef qbr_status capture_fn(wal_source *source, const sync_capture *capture, sync_table *table,
                              qbr_error *error);

/* Calls @p visit for each current capture of @p log, with nullptr for a table that is gone. A table
 * is described for the trigger log, since only its scripts name the log. */
static qbr_status visit_captures(wal_source *source, const sync_log *log, capture_fn *visit,
                                 qbr_error *error)
{
    qbr_status status = QBR_OK;
    for (size_t i = 0; sync_get_capture(log, i) && status == QBR_OK; i++) {
        const sync_capture *capture = sync_get_capture(log, i);
        sync_table table = {0};
        if (!sync_is_current(capture))
            continue;
        status = sync_describe_capture(source->trigger_log, capture, &table, error);
        if (status == QBR_OK || (status == QBR_FAILED && error->cause == QBR_CAUSE_NOT_FOUND))
            status = visit(source, capture, status == QBR_OK ? &table : nullptr, error);
        if (status != QBR_OK && status != QBR_TRANSIENT)
            qb_error_add_prefix(error, "table %s", capture->source);
        sql_table_free(&table.table);
    }
    return status;
}

static qbr_status fail_outdated(const sync_table *table, qbr_error *error)
{
    return qb_fail_as(error, QBR_TRANSIENT, QBR_CAUSE_OUTDATED,
                      "table \"%s\" changed while its capture mode was converted",
                      table->table.name);
}

static qbr_status set_trigger_state(wal_source *source, const char *table, const char *state,
                                    qbr_error *error)
{
    const sync_log *log = source->trigger_log;
    return sql_execute_template(
        log->session,
        "UPDATE {registry} SET state = {:state} WHERE log = {:log} AND source = {:table}",
        SQL_VARS({"registry", log->registry}, {"state", state}, {"log", log->name},
                 {"table", table}),
        nullptr, error);
}

/* A table with the selection that it gets after the conversion. */
typedef struct requested_table {
    sync_table table;
    bool has_new_condition;
    bool excludes_sent_column; /* Its --columns lacks a column that its capture sends. */
} requested_table;

typedef qbr_status request_check_fn(sync_log *trigger_log, requested_table *request,
                                    qbr_error *error);

static qbr_status compare_request(const sync_log *log, requested_table *request, qbr_error *error)
{
    sync_table *table = &request->table;
    qb_arena *arena = &table->table.arena;
    const sync_capture *capture = sync_find_current_capture(log, table->table.quoted);
    sync_layout stored = {0};
    if (sync_read_layout(&stored, capture->definition, arena, error) != QBR_OK)
        return error->status;
    request->excludes_sent_column =
        sync_has_extra_column(stored.sent_columns, qb_span_from_text(table->sent_columns), arena);
    return sync_has_new_condition(log, table, &request->has_new_condition, error);
}

/* Sets @p out, which must be zeroed, if the run gives --columns or --where for the captured table
 * @p name. The caller frees `out->table.table`, even on failure. */
static qbr_status describe_request(wal_source *source, const char *name, requested_table *out,
                                   qbr_error *error)
{
    sync_log *log =
        sync_find_current_capture(source->trigger_log, name) ? source->trigger_log : &source->log;
    const sync_named_table *named = sync_find_named_table(log, name);
    if (!sync_get_given_options(sync_get_run_selection(log)) || !named ||
        !sync_find_current_capture(log, name))
        return QBR_OK;
    const bool has_reported_selection = log->has_reported_selection;
    log->has_reported_selection = true; /* The step that starts the table reports it. */
    qbr_status status = sync_describe_table(log, name, &out->table, error);
    if (status == QBR_OK &&
        (status = sync_apply_capture_selection(log, &out->table, true, error)) == QBR_OK)
        status = compare_request(log, out, error);
    log->has_reported_selection = has_reported_selection;
    /* That step also skips a table of the schema. */
    if (status != QBR_FAILED || named->is_required)
        return status;
    return sync_may_skip_table(log, name, error) ? QBR_OK : error->status;
}

static qbr_status refuse_columns(qbr_error *error)
{
    (void)qb_fail(error, QBR_FAILED,
                  "cannot exclude a column with --columns while changing the capture mode, since "
                  "the pending changes would be sent with that column");
    qb_error_set_hint(error, "first run the sync with the new --columns and without --capture; if "
                             "a change of mode was interrupted, omit --columns to send those "
                             "changes, or discard them with --remove --allow-loss");
    return QBR_FAILED;
}

static qbr_status check_request_for_wal(sync_log *trigger_log, requested_table *request,
                                        qbr_error *error)
{
    bool has_pending_change = false;
    if ((request->has_new_condition &&
         sync_check_pending_changes(trigger_log, &request->table, error) != QBR_OK) ||
        (request->excludes_sent_column &&
         sync_find_pending_change(trigger_log, &request->table, &has_pending_change, error) !=
             QBR_OK))
        return error->status;
    return has_pending_change ? refuse_columns(error) : QBR_OK;
}

/* The old mode is drained under the old selections. So this calls @p check for each table of
 * @p old_log that the run names. */
static qbr_status check_requests(wal_source *source, const sync_log *old_log,
                                 request_check_fn *check, qbr_error *error)
{
    if (!sync_get_given_options(sync_get_run_selection(old_log)))
        return QBR_OK;
    qbr_status status = sync_list_named_tables(source->trigger_log, error);
    if (status == QBR_OK)
        status = sync_list_named_tables(&source->log, error);
    for (size_t i = 0; i < old_log->named_tables.count && status == QBR_OK; i++) {
        const char *name = old_log->named_tables.items[i].name;
        requested_table request = {0};
        if (sync_find_capture(old_log, name))
            status = describe_request(source, name, &request, error);
        if (status == QBR_OK)
            status = check(source->trigger_log, &request, error);
        if (status != QBR_OK && status != QBR_TRANSIENT)
            qb_error_add_prefix(error, "table %s", name);
        sql_table_free(&request.table.table);
    }
    return status;
}

static qbr_status check_for_wal(wal_source *source, const sync_capture *, sync_table *table,
                                qbr_error *error)
{
    return table ? wal_check_table(source, table, error) : QBR_OK;
}

/* The state is stored before the transaction commits. After a rollback no row of the registry
 * refers to that state. */
static qbr_status store_state(wal_source *source, sync_table *table, bool is_complete,
                              qbr_error *error)
{
    wal_table *stored = wal_get_or_create_table(&source->progress, table->table.quoted);
    bool has_unpublished = false;
    if (!stored)
        return qb_fail_memory(error);
    wal_table_state *state = &stored->state;
    wal_table_state_free(state);
    if (wal_make_state(source, table, table->capture, state, error) != QBR_OK ||
        wal_read_leaves(source, table, state, &has_unpublished, error) != QBR_OK)
        return error->status;
    for (size_t i = 0; i < state->leaves.count; i++)
        state->leaves.items[i].is_copied = true;
    state->has_gap = !is_complete;
    stored->is_dirty = true;
    return wal_progress_save(&source->progress, error);
}

static qbr_status replace_triggers(wal_source *source, const sync_capture *capture,
                                   sync_table *table, requested_table *request,
                                   const sync_plan *plan, qbr_error *error)
{
    sync_log *trigger_log = source->trigger_log;
    const char *fingerprint = nullptr;
    bool is_intact = false;
    if (sync_run_trigger_script(&source->log, "sync/lock_table.sql", table->vars, error) !=
            QBR_OK ||
        check_request_for_wal(trigger_log, request, error) != QBR_OK ||
        sync_check_intact(trigger_log, table->vars, &is_intact, error) != QBR_OK ||
        sync_read_fingerprint(trigger_log, table->vars, &fingerprint, &table->table.arena, error) !=
            QBR_OK)
        return error->status;
    if (strcmp(fingerprint, table->fingerprint) != 0)
        return fail_outdated(table, error);
    if (sync_drop_capture_triggers(trigger_log, capture, error) != QBR_OK ||
        set_trigger_state(source, capture->source, "removed", error) != QBR_OK ||
        wal_insert_capture(source, table, WAL_STATE_RESTARTED, error) != QBR_OK)
        return error->status;
    return store_state(source, table,
                       is_intact && plan->action < SYNC_RESEND && sync_has_state(capture, "live"),
                       error);
}

static qbr_status drop_missing_capture(wal_source *source, const sync_capture *capture,
                                       qbr_error *error)
{
    sync_log *log = source->trigger_log;
    sync_stored_table table = {0};
    qbr_status status = sync_load_stored_table(log, capture, &table, error);
    if (status == QBR_OK && (status = sync_record_table(log, capture->source, error)) == QBR_OK)
        status = sync_drop_triggers(log, &table, error);
    qb_arena_free(&table.arena);
    return status == QBR_OK ? set_trigger_state(source, capture->source, "removed", error) : status;
}

static qbr_status move_table_to_wal(wal_source *source, const sync_capture *capture,
                                    sync_table *table, qbr_error *error)
{
    sync_log *log = &source->log;
    sync_plan plan = {0};
    if (!table)
        return drop_missing_capture(source, capture, error);
    if (sync_plan_update(source->trigger_log, capture, table, &plan, error) != QBR_OK)
        return error->status;
    requested_table request = {0};
    qbr_status status = describe_request(source, capture->source, &request, error);
    if (status == QBR_OK &&
        (status = sql_begin_transaction(log->session, nullptr, false, error)) == QBR_OK)
        status = replace_triggers(source, capture, table, &request, &plan, error);
    sql_table_free(&request.table.table);
    return sync_end_trigger_change(log, table->vars, status, error) == QBR_OK
               ? sync_reload_captures(log, capture->source, error)
               : error->status;
}

/* The slot precedes the publishing, so that it has every change that the triggers lack. */
static qbr_status convert_to_wal(wal_source *source, wal_step *step, qbr_error *error)
{
    *step = WAL_STEP_DRAIN_TRIGGERS;
    if (wal_check_server(source, error) != QBR_OK ||
        sync_check_restored_options(source->trigger_log, error) != QBR_OK ||
        check_requests(source, source->trigger_log, check_request_for_wal, error) != QBR_OK ||
        visit_captures(source, source->trigger_log, check_for_wal, error) != QBR_OK)
        return error->status;
    qbr_status status = wal_open_slot(source, error);
    wal_stream_close(&source->stream);
    if (status == QBR_OK)
        status = visit_captures(source, source->trigger_log, move_table_to_wal, error);
    qbr_error ignored; /* The next run does the same. */
    if (status != QBR_OK && source->log.captures.count == 0)
        (void)wal_drop_if_unused(source, &ignored);
    return status;
}

static qbr_status check_for_triggers(wal_source *source, const sync_capture *, sync_table *table,
                                     qbr_error *error)
{
    sync_log *log = source->trigger_log;
    if (!table)
        return QBR_OK;
    return sync_run_check(log, "sync/access.sql", table->vars, error) == QBR_OK
               ? sync_check_risks(log, table, false, error)
               : error->status;
}

static bool has_usable_slot(const wal_source *source)
{
    return source->installation.has_slot && !source->installation.is_slot_lost;
}

static qbr_status record_gap(wal_source *source, const sync_capture *capture, qbr_error *error)
{
    wal_table *table = wal_find_table(&source->progress, capture->source);
    if (!table)
        return QBR_OK;
    wal_record_gap(table);
    return wal_progress_save(&source->progress, error);
}

static qbr_status replace_publishing(wal_source *source, const sync_capture *capture,
                                     sync_table *table, bool is_complete, qbr_error *error)
{
    wal_table_state current = {0};
    bool has_unpublished = false;
    qbr_status status =
        sync_run_trigger_script(&source->log, "sync/lock_table.sql", table->vars, error);
    if (status == QBR_OK && is_complete)
        status = wal_read_leaves(source, table, &current, &has_unpublished, error);
    wal_table_state_free(&current);
    if (status != QBR_OK ||
        ((!is_complete || has_unpublished) && record_gap(source, capture, error) != QBR_OK) ||
        sync_run_script(&source->log, "wal/bypass_guard.sql", nullptr, error) != QBR_OK ||
        sync_create_live_triggers(source->trigger_log, table, error) != QBR_OK)
        return error->status;
    return wal_stop_capture(source, capture, "retired", error);
}

static qbr_status move_table_to_triggers(wal_source *source, const sync_capture *capture,
                                         sync_table *table, qbr_error *error)
{
    sync_log *log = &source->log;
    bool is_complete = false;
    if (!table)
        return wal_remove_capture(source, capture,
                                  SQL_VARS({"table", capture->source}, {"name", capture->source}),
                                  error);
    /* A table that can no longer be published is the likely reason for the conversion. */
    if (wal_check_complete(source, capture, table, &is_complete, error) == QBR_TRANSIENT)
        return QBR_TRANSIENT;
    qbr_status status = sql_begin_transaction(log->session, nullptr, false, error);
    if (status == QBR_OK)
        status = replace_publishing(source, capture, table, is_complete, error);
    return sync_end_trigger_change(log, table->vars, status, error);
}

/* Only reading the slot would show whether it has changes of the table. */
static qbr_status check_request_for_triggers(sync_log *, requested_table *request, qbr_error *error)
{
    if (!request->has_new_condition)
        return request->excludes_sent_column ? refuse_columns(error) : QBR_OK;
    (void)qb_fail(error, QBR_FAILED,
                  "cannot change --where while converting to triggers, since the slot could have "
                  "changes of rows that the new condition excludes");
    qb_error_set_hint(error,
                      "first run the sync with the new --where and --capture wal, or without "
                      "--where to send those changes; --remove --allow-loss discards them");
    return QBR_FAILED;
}

static qbr_status convert_to_triggers(wal_source *source, wal_step *step, qbr_error *error)
{
    sync_log *trigger_log = source->trigger_log;
    if (trigger_log->captures.count == 0 && wal_repair_registry(source, error) != QBR_OK)
        return error->status;
    const bool must_drain = source->log.captures.count > 0 && has_usable_slot(source);
    if (sync_check_restored_options(&source->log, error) != QBR_OK ||
        (must_drain && wal_check_server(source, error) != QBR_OK) ||
        (must_drain &&
         check_requests(source, &source->log, check_request_for_triggers, error) != QBR_OK) ||
        visit_captures(source, &source->log, check_for_triggers, error) != QBR_OK)
        return error->status;
    source->progress.position.is_leaving = true;
    if (wal_progress_save(&source->progress, error) != QBR_OK ||
        (source->log.captures.count > 0 && !sync_is_installed(trigger_log) &&
         sync_install_log(trigger_log, error) != QBR_OK) ||
        visit_captures(source, &source->log, move_table_to_triggers, error) != QBR_OK)
        return error->status;
    *step = must_drain ? WAL_STEP_DRAIN_WAL : WAL_STEP_RUN_TRIGGERS;
    return must_drain ? QBR_OK : wal_purge_captures(source, error);
}

/* For each table that has moved to triggers after a gap in the stream, makes the trigger sync send
 * a truncation and a new copy. */
static qbr_status transfer_gaps(wal_source *source, qbr_error *error)
{
    const sync_log *log = &source->log;
    const bool is_drained = has_usable_slot(source) && !log->options.remove;
    for (size_t i = 0; sync_get_capture(log, i); i++) {
        const sync_capture *capture = sync_get_capture(log, i);
        if (sync_has_state(capture, "retired") &&
            !(is_drained &&
              wal_table_is_complete(wal_find_table(&source->progress, capture->source))) &&
            set_trigger_state(source, capture->source, "changing", error) != QBR_OK)
            return error->status;
    }
    return QBR_OK;
}

qbr_status wal_purge_captures(wal_source *source, qbr_error *error)
{
    sync_log *log = &source->log;
    if (log->captures.count == 0)
        return wal_drop_if_unused(source, error);
    if (sync_load_captures(log, error) != QBR_OK || sync_copy_removed_tables(log, error) != QBR_OK)
        return error->status;
    qbr_status status = sql_begin_transaction(log->session, nullptr, false, error);
    if (status == QBR_OK && (status = sync_load_captures(log, error)) == QBR_OK &&
        (status = transfer_gaps(source, error)) == QBR_OK)
        status = sql_execute_template(
            log->session,
            "DELETE FROM {registry} WHERE log = {:log} AND state IN ('removed', 'retired')",
            SQL_VARS({"registry", log->registry}, {"log", log->name}), nullptr, error);
    return sync_end_transaction(log, status, error) == QBR_OK ? wal_drop_if_unused(source, error)
                                                              : error->status;
}

/* Only a restore, of either side, leaves the node with a position in a publication that the
 * database has replaced by triggers. */
static qbr_status record_gaps_if_restored(wal_source *source, qbr_error *error)
{
    const wal_position *position = &source->progress.position;
    sync_log *log = source->trigger_log;
    if (position->lsn == 0 || position->is_leaving || log->captures.count == 0 ||
        source->installation.publication_version != 0)
        return QBR_OK;
    return sync_record_log_gap(log, error) == QBR_OK ? sync_load_captures(log, error)
                                                     : error->status;
}

/* Holds the exclusive locks of both modes. */
static qbr_status run_exclusively(wal_source *source,
                                  qbr_status (*convert)(wal_source *, wal_step *, qbr_error *),
                                  wal_step *step, qbr_error *error)
{
    xa_log *locks = source->log.options.log;
    const sync_log *logs[] = {&source->log, source->trigger_log};
    int handles[] = {-1, -1};
    qbr_status status = QBR_OK;
    for (size_t i = 0; i < QB_COUNT(logs) && status == QBR_OK; i++) {
        status =
            locks->ops->lock(locks, sync_get_lock_id(logs[i]), XA_LOCK_OWNER, &handles[i], error);
        if (status == QBR_OK && handles[i] < 0) {
            status = qb_fail(error, QBR_TRANSIENT,
                             "cannot change the capture mode while another job runs the sync");
            qb_error_set_hint(error, "stop that job first");
        }
    }
    /* Another job may have converted the sync since the last load. */
    const int64_t version = source->progress.version;
    if (status == QBR_OK && (status = wal_load(source, error)) == QBR_OK &&
        (status = record_gaps_if_restored(source, error)) == QBR_OK)
        status = version == source->progress.version
                     ? convert(source, step, error)
                     : qb_fail_as(error, QBR_TRANSIENT, QBR_CAUSE_OUTDATED, "the sync has changed");
    for (size_t i = 0; i < QB_COUNT(handles); i++)
        if (handles[i] >= 0)
            locks->ops->unlock(locks, handles[i]);
    return status;
}

/* An interrupted conversion is completed before any other, since a table's pending changes can be
 * in both modes. */
qbr_status wal_begin_step(wal_source *source, wal_mode mode, bool is_read_only, wal_step *out,
                          qbr_error *error)
{
    bool has_registry = false;
    if (wal_load(source, error) != QBR_OK)
        return error->status;
    source->is_inspected = true;
    *out =
        wal_is_installed(source) || mode == WAL_MODE_WAL ? WAL_STEP_RUN_WAL : WAL_STEP_RUN_TRIGGERS;
    if (is_read_only && mode == WAL_MODE_TRIGGERS)
        *out = WAL_STEP_RUN_TRIGGERS;
    if (is_read_only || *out == WAL_STEP_RUN_TRIGGERS ||
        source->log.session->dialect != &sql_postgresql)
        return QBR_OK;
    if (sync_load_registry(source->trigger_log, &has_registry, error) != QBR_OK)
        return error->status;
    const bool has_triggers = source->trigger_log->captures.count > 0;
    const bool has_moved_nothing = has_triggers && source->log.captures.count == 0;
    if (source->progress.position.is_leaving || (mode == WAL_MODE_TRIGGERS && !has_triggers) ||
        (mode != WAL_MODE_WAL && has_moved_nothing))
        return run_exclusively(source, convert_to_triggers, out, error);
    return has_triggers ? run_exclusively(source, convert_to_wal, out, error) : QBR_OK;
}
