/* Brings the captures in line with the tables: starts those that are missing, and renews those
 * whose table has changed. */
#include "sql/capture/log.h"

#include "sql/capture/known_tables.h"
#include "sql/capture/pending_changes.h"
#include "sql/capture/selection.h"

/* A table's state at its last successful check. */
typedef struct checked_table {
    uint64_t source_hash; /* A hash of the table's quoted name. */
    uint64_t version;
    bool is_missing;
} checked_table;

static checked_table *get_or_create_checked_table(sync_log *log, const char *source)
{
    const uint64_t hash = sync_hash_text(source);
    for (size_t i = 0; i < log->checked_tables.count; i++)
        if (log->checked_tables.items[i].source_hash == hash)
            return &log->checked_tables.items[i];
    checked_table *entry = QB_VECTOR_PUSH(&log->checked_tables);
    if (entry)
        entry->source_hash = hash;
    return entry;
}

static qbr_status visit_table(sync_log *log, const char *name, sync_table_fn *visit,
                              bool caches_new_table, qbr_error *error)
{
    sync_table table = {0};
    qbr_status status = sync_describe_table(log, name, &table, error);
    if (status == QBR_OK)
        status = visit(log, &table, error);
    if (status == QBR_OK && caches_new_table && !sync_find_current_capture(log, table.table.quoted))
        sync_cache_description(log, &table);
    if (status != QBR_OK && status != QBR_TRANSIENT)
        qb_error_add_prefix(error, "table \"%s\"", table.table.name ? table.table.name : name);
    sql_table_free(&table.table);
    return status;
}

qbr_status sync_visit_table(sync_log *log, const char *name, sync_table_fn *visit, qbr_error *error)
{
    return visit_table(log, name, visit, false, error);
}

static qbr_status check_table(sync_log *log, sync_table *table, qbr_error *error)
{
    if (sync_apply_capture_selection(log, table, true, error) != QBR_OK ||
        sync_run_check(log, "sync/access.sql", table->vars, error) != QBR_OK)
        return error->status;
    /* A table that is captured already is checked for risks again after a change. */
    if (sync_find_current_capture(log, table->table.quoted))
        return QBR_OK;
    return sync_check_risks(log, table, false, error);
}

/* Refuses a new condition before any table is changed. After a crash on MariaDB, a capture that is
 * "changing" can still have the triggers of the former condition. */
static qbr_status check_table_and_changes(sync_log *log, sync_table *table, qbr_error *error)
{
    bool has_new_condition = false;
    if (check_table(log, table, error) != QBR_OK ||
        sync_has_new_condition(log, table, &has_new_condition, error) != QBR_OK)
        return error->status;
    const sync_capture *capture = sync_find_current_capture(log, table->table.quoted);
    has_new_condition |= table->condition && capture && sync_has_state(capture, "changing");
    return has_new_condition ? sync_check_pending_changes(log, table, error) : QBR_OK;
}

/* After the first set-up, a table of the schema is checked when it is started, unless the run may
 * change its selection. Only a table that has no capture is cached, since any other must be
 * compared as it is then. */
static qbr_status validate_table(sync_log *log, sync_named_table *named, void *context,
                                 qbr_error *error)
{
    sync_table_fn *const *check = context;
    const bool may_change_selection = sync_get_given_options(sync_get_run_selection(log)) != 0 &&
                                      sync_find_capture(log, named->name);
    if (named->is_validated ||
        (log->captures.count > 0 && !named->is_required && !may_change_selection))
        return QBR_OK;
    const qbr_status status = visit_table(log, named->name, *check, true, error);
    named->is_validated = status == QBR_OK;
    return status;
}

qbr_status sync_validate_tables_with(sync_log *log, sync_table_fn *check, qbr_error *error)
{
    return sync_visit_named_tables(log, log->captures.count == 0, validate_table, &check, error);
}

qbr_status sync_validate_tables(sync_log *log, qbr_error *error)
{
    return sync_validate_tables_with(log, check_table_and_changes, error);
}

static qbr_status update_capture(sync_log *log, sync_table *table, bool resnapshot,
                                 qbr_error *error)
{
    const sync_capture *capture = sync_find_current_capture(log, table->table.quoted);
    sync_plan plan = {.action = SYNC_RESEND, .state = "reading", .last_key = ""};
    if (capture && (sync_run_check(log, "sync/access.sql", table->vars, error) != QBR_OK ||
                    sync_plan_update(log, capture, table, &plan, error) != QBR_OK))
        return error->status;
    /* A table whose capture was removed or lost has missed changes, so its replica may be stale. */
    bool is_known = false;
    if (!capture && sync_find_known_table(log, &table->table, &is_known, error) != QBR_OK)
        return error->status;
    if (resnapshot || is_known)
        plan = (sync_plan){.action = SYNC_TRUNCATE,
                           .is_intact = plan.is_intact,
                           .state = "reading",
                           .last_key = ""};
    if (plan.action == SYNC_KEEP)
        return QBR_OK;
    if (capture && plan.action == SYNC_UPDATE_DEFINITION)
        return sync_update_definition(log, capture, table->definition, error);
    if (capture && !log->options.remove &&
        sync_check_risks(log, table, plan.action == SYNC_RENEW, error) != QBR_OK)
        return error->status;
    if (sync_install_triggers(log, table, !capture, &plan, error) != QBR_OK)
        return error->status;
    if (plan.reason)
        sync_report_resend(log, table->table.name, plan.reason, plan.action == SYNC_TRUNCATE);
    return sync_reload_captures(log, table->table.quoted, error);
}

static qbr_status update_and_record(sync_log *log, sync_table *table, bool resnapshot,
                                    qbr_error *error)
{
    const qbr_status status = update_capture(log, table, resnapshot, error);
    checked_table *entry = get_or_create_checked_table(log, table->table.quoted);
    if (status == QBR_OK && entry)
        *entry = (checked_table){entry->source_hash, table->description_version, false};
    return status;
}

static qbr_status start_checked_table(sync_log *log, sync_table *table, qbr_error *error)
{
    if (log->script)
        return sync_install_triggers(log, table, true, &(sync_plan){0}, error);
    if (sync_run_script(log, "sync/restrict.sql", table->vars, error) != QBR_OK)
        return error->status;
    const bool is_first = !sync_find_current_capture(log, table->table.quoted);
    const qbr_status status = update_and_record(log, table, log->options.resnapshot, error);
    if (status == QBR_OK && is_first)
        sync_cache_description(log, table); /* For the snapshot. */
    return status;
}

static qbr_status start_validated_table(sync_log *log, sync_table *table, qbr_error *error)
{
    return sync_apply_capture_selection(log, table, true, error) == QBR_OK
               ? start_checked_table(log, table, error)
               : error->status;
}

static qbr_status check_and_start_table(sync_log *log, sync_table *table, qbr_error *error)
{
    return check_table(log, table, error) == QBR_OK ? start_checked_table(log, table, error)
                                                    : error->status;
}

static qbr_status refresh_table(sync_log *log, sync_table *table, qbr_error *error)
{
    return sync_apply_capture_selection(log, table, false, error) == QBR_OK
               ? update_and_record(log, table, false, error)
               : error->status;
}

/* A cheap test for whether @p table could have changed, since sync_describe_table() is expensive.
 * An error counts as a change, and recurs in sync_describe_table(). */
static bool is_table_unchanged(sync_log *log, sync_stored_table *table, uint64_t checked_version)
{
    const char *source = table->source;
    const char *fingerprint = nullptr;
    const char *types = nullptr;
    uint64_t version = 0;
    bool is_intact = false;
    bool has_open_write = false;
    qbr_error error;
    if (sync_read_table_version(log, table->vars, &version, &table->arena, &error) != QBR_OK ||
        version == 0 || version != checked_version ||
        sync_check_intact(log, table->vars, &is_intact, &error) != QBR_OK || !is_intact ||
        sync_find_open_write(log, table->vars, &has_open_write, &error) != QBR_OK ||
        has_open_write ||
        sync_read_fingerprint(log, table->vars, &fingerprint, &table->arena, &error) != QBR_OK ||
        sync_run_check(log, "sync/access.sql", table->vars, &error) != QBR_OK)
        return false;
    if (table->layout.type_fingerprint.data &&
        sync_read_type_fingerprint(log, source, &table->layout, &types, &table->arena, &error) !=
            QBR_OK)
        return false;
    return qb_span_equal_text(table->layout.fingerprint, fingerprint) &&
           qb_span_equal_text(table->layout.type_fingerprint, types);
}

static qbr_status handle_missing_table(sync_log *log, const sync_stored_table *table,
                                       qbr_error *error)
{
    /* If the table was renamed, its changes must not be attributed to a new table with the old
     * name. */
    if (sync_drop_triggers(log, table, error) != QBR_OK ||
        sync_run_script(log, "sync/clear_gaps.sql", table->vars, error) != QBR_OK ||
        sql_execute_template(
            log->session,
            "UPDATE {registry} SET state = 'changing' WHERE log = {:log_name} AND source = "
            "{:table} AND state = 'reading'",
            table->vars, nullptr, error) != QBR_OK)
        return error->status;
    sync_report_warning(
        log, table->name,
        "the table no longer exists; if the table is recreated, all rows will be sent again");
    get_or_create_checked_table(log, table->source)->is_missing = true;
    return sync_reload_captures(log, table->source, error);
}

static qbr_status refresh_stored_table(sync_log *log, const sync_capture *capture,
                                       sync_stored_table *table, qbr_error *error)
{
    const checked_table *entry = get_or_create_checked_table(log, table->source);
    if (!entry)
        return qb_fail_memory(error);
    const bool was_missing = entry->is_missing;
    if ((sync_has_state(capture, "live") || sync_has_state(capture, "reading")) && !was_missing &&
        !log->needs_full_check && is_table_unchanged(log, table, entry->version))
        return QBR_OK;
    sync_discard_descriptions(log, table->source);
    const qbr_status status = sync_visit_table(log, table->source, refresh_table, error);
    if (status != QBR_FAILED || error->cause != QBR_CAUSE_NOT_FOUND)
        return status;
    return was_missing ? QBR_OK : handle_missing_table(log, table, error);
}

/* Runs @p operation on the current capture of @p source, if there is one. */
static qbr_status visit_capture(sync_log *log, const char *source,
                                qbr_status (*operation)(sync_log *, const sync_capture *,
                                                        sync_stored_table *, qbr_error *),
                                qbr_error *error)
{
    const sync_capture *capture = sync_find_current_capture(log, source);
    if (!capture)
        return QBR_OK;
    sync_stored_table table = {0};
    qbr_status status = sync_load_stored_table(log, capture, &table, error);
    if (status == QBR_OK)
        status = operation(log, capture, &table, error);
    qb_arena_free(&table.arena);
    return status;
}

/* A table that is skipped keeps its triggers, and its changes are still sent. So it cannot be
 * skipped if the log would reveal too much. Its snapshot stops, and starts again with a truncation.
 */
static qbr_status suspend_capture(sync_log *log, const sync_capture *capture,
                                  sync_stored_table *table, qbr_error *error)
{
    if (sync_run_check(log, "sync/access.sql", table->vars, error) != QBR_OK) {
        qb_error_add_prefix(error, "table \"%s\"", table->name);
        return error->status;
    }
    if (log->script || sync_has_state(capture, "changing"))
        return QBR_OK;
    return sync_record_gap(log, table, error);
}

static qbr_status reconcile_named_table(sync_log *log, sync_named_table *named, void *,
                                        qbr_error *error)
{
    const qbr_status status =
        named->is_started
            ? visit_capture(log, named->name, refresh_stored_table, error)
            : sync_visit_table(log, named->name,
                               named->is_validated ? start_validated_table : check_and_start_table,
                               error);
    named->is_started |= status == QBR_OK;
    if (status != QBR_FAILED || named->is_required)
        return status;
    named->is_validated = false;
    qbr_error suspend_error;
    if (visit_capture(log, named->name, suspend_capture, &suspend_error) == QBR_OK)
        return status;
    *error = suspend_error;
    named->is_required = error->status == QBR_FAILED;
    return error->status;
}

qbr_status sync_start_captures(sync_log *log, qbr_error *error)
{
    return sync_start_named_tables(log, reconcile_named_table, nullptr, error);
}

/* Appends the tables that have a current capture. The names are copied, since the captures are
 * reloaded when one changes. */
static void list_captured_tables(const sync_log *log, sync_name_vector *out, qb_arena *arena)
{
    for (size_t i = 0; sync_get_capture(log, i); i++)
        if (sync_is_current(sync_get_capture(log, i)))
            QB_VECTOR_ADD(out, qb_arena_copy_text(arena, sync_get_capture(log, i)->source));
}

static qbr_status check_every_table(sync_log *log, const sync_name_vector *captured,
                                    qbr_error *error)
{
    if (!log->options.remove &&
        (sync_repair_privileges(log, error) != QBR_OK || sync_start_captures(log, error) != QBR_OK))
        return error->status;
    for (size_t i = 0; i < captured->count; i++) {
        const char *source = captured->items[i];
        if (sync_find_named_table(log, source))
            continue;
        if (visit_capture(log, source, refresh_stored_table, error) != QBR_OK)
            return error->status;
        const checked_table *entry = get_or_create_checked_table(log, source);
        if (!log->has_checked_tables && !log->options.remove && entry && !entry->is_missing)
            sync_report_unnamed_table(log, source);
    }
    return QBR_OK;
}

/* Sets @p is_found if a trigger may have recorded a gap, in the log or as an open write. */
static qbr_status find_gap(sync_log *log, const sync_name_vector *captured, bool *is_found,
                           qbr_error *error)
{
    qb_arena arena = {0};
    const char *row = nullptr;
    const qbr_status status =
        sync_read_cell_from_file(log, "sync/any_gap.sql",
                                 SQL_VARS({"log", log->qualified_name}, {"log_name", log->name},
                                          {"registry", log->registry}),
                                 &row, &arena, error);
    *is_found = row != nullptr;
    qb_arena_free(&arena);
    if (status != QBR_OK || *is_found || log->session->dialect != &sql_sqlite)
        return status;
    const int64_t data_version = sql_get_data_version(log->session);
    const bool has_new_commit = data_version < 0 || data_version != log->checked_data_version;
    log->checked_data_version = data_version;
    for (size_t i = 0; has_new_commit && i < captured->count && !*is_found; i++) {
        char trigger[SYNC_NAME_SIZE];
        const checked_table *entry = get_or_create_checked_table(log, captured->items[i]);
        sync_format_trigger_name(log, captured->items[i], trigger);
        /* An error recurs in the table's own check. */
        if (entry && !entry->is_missing &&
            sync_find_open_write(log, SQL_VARS({"trigger", trigger}), is_found, error) != QBR_OK)
            *is_found = true;
    }
    return QBR_OK;
}

/* Sets @p out to a number that changes with the catalog, and with the captures of other jobs. */
static qbr_status read_version(sync_log *log, sync_name_vector *captured, uint64_t *out,
                               qbr_error *error)
{
    QB_VECTOR_ADD(captured, log->qualified_name);
    if (captured->failed)
        return qb_fail_memory(error);
    const qbr_status status = sync_read_catalog_version(log, captured, out, error);
    captured->count--;
    for (size_t i = 0; sync_get_capture(log, i); i++) {
        const sync_capture *capture = sync_get_capture(log, i);
        if (sync_is_current(capture))
            *out = qb_span_hash(qb_span_from_text(capture->id),
                                *out + (sync_has_state(capture, "changing") ? 1 : 0));
    }
    return status;
}

static qbr_status check_if_changed(sync_log *log, sync_name_vector *captured, qbr_error *error)
{
    uint64_t version = 0;
    if (read_version(log, captured, &version, error) != QBR_OK)
        return error->status;
    bool has_changed = log->needs_check || log->needs_full_check || version != log->checked_version;
    if (!has_changed && find_gap(log, captured, &has_changed, error) != QBR_OK)
        return error->status;
    if (!has_changed)
        return QBR_OK;
    log->needs_check = true;
    if (check_every_table(log, captured, error) != QBR_OK ||
        sync_advance_index_check(log, error) != QBR_OK)
        return error->status;
    log->checked_version = version;
    log->needs_check = log->needs_full_check = false;
    log->has_checked_tables = true;
    return QBR_OK;
}

qbr_status sync_reconcile_captures(sync_log *log, qbr_error *error)
{
    qb_arena arena = {0};
    sync_name_vector captured = {0};
    list_captured_tables(log, &captured, &arena);
    const qbr_status status =
        arena.failed ? qb_fail_memory(error) : check_if_changed(log, &captured, error);
    QB_VECTOR_FREE(&captured);
    qb_arena_free(&arena);
    return status;
}
