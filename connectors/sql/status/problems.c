/* Finds the tables whose sync captures nothing, or would be refused. */
#include "sql/status/inventory.h"

#include <stdio.h>

#include "base/wait.h"
#include "sql/capture/column_ids.h"
#include "sql/capture/selection_guard.h"
#include "sql/status/query.h"
#include "sql/status/stored_condition.h"

enum {
    MARIADB_NO_SUCH_TRIGGER = 1360
};

static void describe_missing_column(qb_span name, unsigned options, qbr_error *problem)
{
    const char *option_names = sync_get_option_names(options);
    (void)qb_fail(problem, QBR_FAILED, "column \"%.*s\" in %s no longer exists", QB_SPAN_ARGS(name),
                  option_names);
    qb_error_set_hint(problem, "restore the column, or run the sync with a new %s", option_names);
}

/* Sets @p problem if a column in the selection of @p layout was dropped, renamed or replaced. */
static void check_selection(const sql_dialect *dialect, const sync_layout *layout,
                            const char *current_ids, qb_arena *arena, qbr_error *problem)
{
    const sync_column_ids stored = sync_parse_column_ids(layout->column_ids, arena);
    const sync_column_ids current = sync_parse_column_ids(qb_span_from_text(current_ids), arena);
    for (size_t i = 0; i < stored.count && problem->status == QBR_OK; i++) {
        const qb_span name = stored.items[i].name;
        const unsigned options = sync_get_referring_options(dialect, layout, name, arena);
        if (options == 0)
            continue;
        if (sync_find_column_id(current, name) == current.count)
            describe_missing_column(name, options, problem);
        else if (sync_is_column_replaced(stored, i, current))
            (void)sync_fail_replaced_column(name, options, problem);
    }
}

/* MariaDB's catalog hides the triggers from a user without the TRIGGER privilege. */
static bool are_triggers_hidden(sync_log *log, sync_stored_table *table)
{
    const char *row = nullptr;
    qbr_error error;
    return sync_read_cell_from_file(log, "status/show_trigger.sql", table->vars, &row,
                                    &table->arena, &error) != QBR_OK &&
           log->session->connection->native_code != MARIADB_NO_SUCH_TRIGGER;
}

/* Sets @p is_damaged unless the triggers of @p table are intact, or cannot be seen. */
static qbr_status check_triggers(sync_log *log, sync_stored_table *table, bool *is_damaged,
                                 qbr_error *error)
{
    sql_rows rows = {.arena = &table->arena};
    const qbr_status status = status_fetch_rows(
        log->session, sql_get_dialect_file(log->session->dialect, "sync/intact.sql"), table->vars,
        log->qualified_name, &rows, error);
    *is_damaged =
        status == QBR_OK && status_get_number(&rows, 0, 0) != 1 && !are_triggers_hidden(log, table);
    QB_VECTOR_FREE(&rows.cells);
    return status;
}

static void describe_missing_table(qbr_error *problem)
{
    (void)qb_fail(problem, QBR_FAILED, "the table was dropped or renamed");
    qb_error_set_hint(problem, "restore the table and run the sync, or else run the sync with "
                               "--remove and this name as --table, which sends its pending "
                               "changes; sync a renamed table under its new name first");
}

static qbr_status check_table(sync_log *log, sync_stored_table *table, bool checks_triggers,
                              qbr_error *problem, qbr_error *error)
{
    const sync_layout *layout = &table->layout;
    const char *current_ids = nullptr;
    bool is_damaged = false;
    if (sync_read_column_ids(log->session, layout->schema.data, table->name, &current_ids,
                             &table->arena, error) != QBR_OK)
        return error->status;
    if (!current_ids) {
        /* MariaDB's catalog also hides a table on which the user has no privilege. */
        if (!are_triggers_hidden(log, table))
            describe_missing_table(problem);
        return QBR_OK;
    }
    check_selection(log->session->dialect, layout, current_ids, &table->arena, problem);
    if (problem->status == QBR_OK &&
        (status_check_condition(log->session, table, problem, error) != QBR_OK ||
         (checks_triggers && check_triggers(log, table, &is_damaged, error) != QBR_OK)))
        return error->status;
    if (is_damaged && problem->status == QBR_OK) {
        (void)qb_fail(problem, QBR_FAILED,
                      "its triggers are disabled or dropped, or may have missed a change");
        qb_error_set_hint(problem, "run the sync, which installs the triggers again, and sends a "
                                   "truncation and the rows");
    }
    return table->arena.failed ? qb_fail_memory(error) : QBR_OK;
}

/* Sets @p problem if the triggers of @p log make writes fail. */
static qbr_status check_privileges(sync_log *log, qbr_error *problem, qbr_error *error)
{
    qb_arena arena = {0};
    sql_rows rows = {.arena = &arena};
    const qbr_status status = status_fetch_catalog(
        log->session, "sync/write_failure.sql",
        SQL_VARS({"log", log->qualified_name}, {"log_name", log->name}), &rows, error);
    if (status == QBR_OK && rows.count > 0) {
        (void)qb_fail(problem, QBR_FAILED, "%s", sql_get_cell(&rows, 0, 0));
        qb_error_set_hint(problem, "%s", sql_get_cell(&rows, 0, 1));
    }
    QB_VECTOR_FREE(&rows.cells);
    qb_arena_free(&arena);
    return status;
}

static qbr_status check_capture(sync_log *log, sync_entry *entry, const sync_capture *capture,
                                bool is_full_check, qbr_error *error)
{
    sync_stored_table table = {0};
    sync_problem problem = {.source = capture->source};
    qbr_status status = sync_load_stored_table(log, capture, &table, error);
    /* The triggers of a capture that is "changing" are being installed. intact.sql needs objects
     * that an older format lacks. */
    const bool checks_triggers = is_full_check && !entry->figures.is_wal &&
                                 !sync_has_state(capture, "changing") &&
                                 table.layout.format == SYNC_FORMAT;
    if (status == QBR_OK && (is_full_check || table.layout.column_ids.data))
        status = check_table(log, &table, checks_triggers, &problem.error, error);
    if (problem.error.status != QBR_OK)
        QB_VECTOR_ADD(&entry->problems, problem);
    qb_arena_free(&table.arena);
    return entry->problems.failed ? qb_fail_memory(error) : status;
}

qbr_status sync_find_problems(sync_inventory *inventory, sync_entry *entry,
                              int64_t trigger_deadline, qbr_error *error)
{
    /* The sync's own --allow-loss is not stored. */
    sync_log log = {.session = inventory->session,
                    .options.allow_loss = true,
                    .qualified_name =
                        sync_qualify_name(entry->schema, entry->name, &inventory->arena),
                    .registry = sync_qualify_name(entry->schema, SYNC_REGISTRY, &inventory->arena)};
    snprintf(log.name, sizeof log.name, "%s", entry->name);
    sync_problem shared_problem = {0};
    qbr_status status =
        entry->figures.is_wal ? QBR_OK : check_privileges(&log, &shared_problem.error, error);
    entry->problems.count = 0;
    for (size_t i = 0; i < entry->captures.count && status == QBR_OK; i++) {
        const sync_capture *capture = &entry->captures.items[i];
        shared_problem.source = capture->source;
        if (sync_is_current(capture) && shared_problem.error.status != QBR_OK)
            QB_VECTOR_ADD(&entry->problems, shared_problem);
        else if (sync_is_current(capture))
            status =
                check_capture(&log, entry, capture, qb_monotonic_ms() < trigger_deadline, error);
    }
    if (status == QBR_OK && entry->figures.is_wal && inventory->find_skipped_tables)
        status =
            inventory->find_skipped_tables(inventory->context, inventory->session, entry, error);
    if (status == QBR_OK && entry->problems.failed)
        status = qb_fail_memory(error);
    entry->figures.broken_table_count = (int64_t)entry->problems.count;
    return status;
}

void sync_add_skipped_table(sync_entry *entry, const char *source, const char *reason)
{
    sync_problem problem = {.source = source};
    if (sync_get_problem(entry, source))
        return;
    (void)qb_fail(&problem.error, QBR_FAILED, "%s", reason);
    qb_error_set_hint(&problem.error,
                      "fix that cause and run the sync, or else run the sync with "
                      "--remove and this name as --table, which sends its pending changes");
    QB_VECTOR_ADD(&entry->problems, problem);
}

const qbr_error *sync_get_problem(const sync_entry *entry, const char *source)
{
    for (size_t i = 0; i < entry->problems.count; i++)
        if (strcmp(entry->problems.items[i].source, source) == 0)
            return &entry->problems.items[i].error;
    return nullptr;
}
