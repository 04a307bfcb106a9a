/* Keeps a selection from applying to a column that has taken over one of its names: see "Columns
 * and their names" in README.md. */
#include "sql/capture/selection_guard.h"

#include "sql/capture/column_ids.h"

/* Whether @p capture is a row of @p log, and not of the other mode during a conversion. */
static bool is_own_capture(const sync_log *log, const sync_capture *capture)
{
    return !log->script && sync_find_current_capture(log, capture->source) == capture;
}

static bool is_trigger_log(const sync_log *log)
{
    return qb_span_starts_with(qb_span_from_text(log->name), SYNC_LOG_PREFIX);
}

/* Sets @p is_found if a pending change of @p capture could reveal what @p stored excludes. */
static qbr_status find_unsafe_change(sync_log *log, const sync_capture *capture,
                                     const sync_layout *stored, sync_table *table, bool *is_found,
                                     qbr_error *error)
{
    const sql_dialect *dialect = log->session->dialect;
    qb_arena *arena = &table->table.arena;
    sync_logged_columns logged = {.current_ids = table->column_ids};
    *is_found = sync_could_reveal_excluded(dialect, stored, &logged, arena);
    if (*is_found)
        return QBR_OK;
    sql_rows shapes = {.arena = arena};
    const qbr_status status = sync_fetch_from_file(
        log, "sync/logged_shapes.sql",
        SQL_VARS({"log", log->qualified_name}, {"capture", capture->id}), &shapes, error);
    for (size_t i = 0; i < shapes.count && !*is_found; i++) {
        logged.column_set = qb_span_from_text(sql_get_cell(&shapes, i, 0));
        *is_found = sync_could_reveal_excluded(dialect, stored, &logged, arena);
    }
    QB_VECTOR_FREE(&shapes.cells);
    return status;
}

/* SQLite rewrites a trigger when a column is renamed, so its changes keep the original columns. */
qbr_status sync_withhold_unsafe_changes(sync_log *log, const sync_capture *capture,
                                        const sync_layout *stored, sync_table *table,
                                        qbr_error *error)
{
    qb_arena *arena = &table->table.arena;
    bool is_found = false;
    if (!stored->column_ids.data || qb_span_equal_text(stored->column_ids, table->column_ids) ||
        stored->withholds_changes || log->session->dialect == &sql_sqlite || !is_trigger_log(log) ||
        !is_own_capture(log, capture))
        return QBR_OK;
    if (find_unsafe_change(log, capture, stored, table, &is_found, error) != QBR_OK)
        return error->status;
    if (!is_found)
        return QBR_OK;
    const char *definition = sync_make_withholding_definition(capture->definition, arena);
    return arena->failed ? qb_fail_memory(error)
                         : sync_update_definition(log, capture, definition, error);
}

qbr_status sync_fail_replaced_column(qb_span name, unsigned options, qbr_error *error)
{
    const char *option = sync_get_option_names(options);
    (void)qb_fail(error, QBR_FAILED,
                  "the name \"%.*s\" in %s may now denote another column, which could reveal "
                  "excluded data",
                  QB_SPAN_ARGS(name), option);
    qb_error_set_hint(error,
                      "check the table's columns, and then confirm by running the sync once with "
                      "--resnapshot and %s",
                      option);
    return QBR_FAILED;
}

/* Returns a layout that has only the selection of @p table. */
static sync_layout get_selection(const sync_table *table)
{
    return (sync_layout){.sent_columns = qb_span_from_text(table->sent_columns),
                         .condition = qb_span_from_text(table->condition),
                         .column_ids = qb_span_from_text(table->column_ids)};
}

qbr_status sync_check_replaced_columns(const sync_log *log, const sync_layout *stored,
                                       sync_table *table, unsigned given_options, qbr_error *error)
{
    const sql_dialect *dialect = log->session->dialect;
    qb_arena *arena = &table->table.arena;
    const sync_layout selection = get_selection(table);
    const unsigned confirmed_options = log->options.resnapshot ? given_options : 0;
    if (qb_span_equal_text(stored->column_ids, table->column_ids))
        return QBR_OK;
    const sync_column_ids ids = sync_parse_column_ids(stored->column_ids, arena);
    const sync_column_ids current =
        sync_parse_column_ids(qb_span_from_text(table->column_ids), arena);
    for (size_t i = 0; i < ids.count; i++) {
        const unsigned stored_options =
            sync_get_referring_options(dialect, stored, ids.items[i].name, arena);
        if (stored_options == 0 || !sync_is_column_replaced(ids, i, current))
            continue;
        const qb_span name = current.items[sync_find_column_id(current, ids.items[i].name)].name;
        const unsigned options =
            stored_options & sync_get_referring_options(dialect, &selection, name, arena);
        if (options & ~confirmed_options)
            return sync_fail_replaced_column(name, options, error);
    }
    return arena->failed ? qb_fail_memory(error) : QBR_OK;
}

qbr_status sync_store_column_ids(sync_log *log, const sync_capture *capture,
                                 const sync_layout *stored, const sync_table *table,
                                 qbr_error *error)
{
    if (is_trigger_log(log) || !is_own_capture(log, capture) ||
        qb_span_equal_text(stored->column_ids, table->column_ids))
        return QBR_OK;
    return sync_update_definition(log, capture, table->definition, error);
}

qbr_status sync_check_column_ids(sync_log *log, const sync_table *table, qbr_error *error)
{
    if (!table->column_ids)
        return QBR_OK;
    qb_arena arena = {0};
    const sync_layout selection = get_selection(table);
    sync_logged_columns logged = {0};
    qbr_status status = sync_read_column_ids(log->session, table->table.catalog_name.schema,
                                             table->table.name, &logged.current_ids, &arena, error);
    if (status == QBR_OK &&
        sync_could_reveal_excluded(log->session->dialect, &selection, &logged, &arena))
        status = qb_fail_as(error, QBR_TRANSIENT, QBR_CAUSE_OUTDATED,
                            "the columns of table \"%s\" changed while its rows were read",
                            table->table.name);
    qb_arena_free(&arena);
    return status;
}
