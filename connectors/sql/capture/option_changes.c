#include "sql/capture/option_changes.h"

#include "sql/capture/known_tables.h"

static bool is_stored_list(const sync_layout *stored, const char *list, qb_arena *arena)
{
    const qb_span names = sync_parse_column_list(stored, list, arena);
    return !sync_has_extra_column(names, stored->sent_columns, arena) &&
           !sync_has_extra_column(stored->sent_columns, names, arena);
}

/* Sets @p out to the sync_selection_option flags of the values in @p requested that would replace
 * another in the capture of @p source. */
static qbr_status find_changed_options(const sync_log *log, const char *source,
                                       sync_selection requested, bool is_in_table_option,
                                       unsigned *out, qbr_error *error)
{
    const sync_capture *capture = sync_find_current_capture(log, source);
    unsigned own_options = 0;
    *out = 0;
    if (!capture)
        capture = sync_find_latest_capture(log, source);
    if (!capture || sync_get_given_options(requested) == 0)
        return QBR_OK;
    if (!is_in_table_option && sync_read_own_options(log, source, &own_options, error) != QBR_OK)
        return error->status;
    qb_arena arena = {0};
    sync_layout stored = {0};
    qbr_status status = sync_read_layout(&stored, capture->definition, &arena, error);
    if (status == QBR_OK && requested.columns &&
        !is_stored_list(&stored, requested.columns, &arena))
        *out |= SYNC_OPTION_COLUMNS;
    if (status == QBR_OK && requested.where &&
        !sync_is_stored_condition(log, &stored, requested.where))
        *out |= SYNC_OPTION_WHERE;
    *out &= ~own_options;
    if (arena.failed)
        status = qb_fail_memory(error);
    qb_arena_free(&arena);
    return status;
}

qbr_status sync_check_removal_options(const sync_log *log, const char *source,
                                      bool is_in_table_option, qbr_error *error)
{
    unsigned options = 0;
    if (find_changed_options(log, source, sync_get_run_selection(log), is_in_table_option, &options,
                             error) != QBR_OK)
        return error->status;
    if (options == 0)
        return QBR_OK;
    const char *names = sync_get_option_names(options);
    (void)qb_fail(error, QBR_FAILED,
                  "table %s: --remove cannot change %s, since it sends the pending changes with "
                  "the stored options",
                  source, names);
    qb_error_set_hint(error,
                      "omit %s to send those changes with the options that sync --status shows, "
                      "or add --allow-loss to discard them",
                      names);
    return QBR_FAILED;
}

typedef qbr_status capture_check_fn(const sync_log *log, const char *source, qbr_error *error);

/* Calls @p check for each capture of `options.schema`, including one whose removal has not
 * finished, since its changes are sent too. */
static qbr_status check_schema_captures(sync_log *log, capture_check_fn *check, qbr_error *error)
{
    qb_arena arena = {0};
    const char *schema = nullptr;
    qbr_status status = sync_resolve_schema(log, &schema, &arena, error);
    for (size_t i = 0; sync_get_capture(log, i) && status == QBR_OK; i++) {
        const sync_capture *capture = sync_get_capture(log, i);
        sync_layout layout = {0};
        status = sync_read_layout(&layout, capture->definition, &arena, error);
        if (status == QBR_OK && qb_span_equal_text(layout.schema, schema))
            status = check(log, capture->source, error);
    }
    qb_arena_free(&arena);
    return status;
}

static qbr_status check_removed_table(const sync_log *log, const char *source, qbr_error *error)
{
    return sync_check_removal_options(log, source, false, error);
}

qbr_status sync_check_schema_removal_options(sync_log *log, qbr_error *error)
{
    return check_schema_captures(log, check_removed_table, error);
}

bool sync_may_skip_table(const sync_log *log, const char *source, qbr_error *error)
{
    const sync_selection requested = sync_remove_clearing_options(sync_get_run_selection(log));
    unsigned options = 0;
    qbr_error read_error;
    if (error->cause == QBR_CAUSE_NOT_FOUND)
        return true;
    if (find_changed_options(log, source, requested, false, &options, &read_error) != QBR_OK) {
        *error = read_error;
        return false;
    }
    if (options != 0)
        qb_error_set_hint(error,
                          "if the table were skipped, its changes would be sent without the new "
                          "%s; fix the table, sync it once with --table and its own options, or "
                          "discard its changes with --table, --remove and --allow-loss",
                          sync_get_option_names(options));
    return options == 0;
}

static qbr_status check_unlisted_table(const sync_log *log, const char *source, qbr_error *error)
{
    const sync_selection requested = sync_remove_clearing_options(sync_get_run_selection(log));
    unsigned options = 0;
    if (sync_find_named_table(log, source))
        return QBR_OK;
    if (find_changed_options(log, source, requested, false, &options, error) != QBR_OK)
        return error->status;
    if (options == 0)
        return QBR_OK;
    (void)qb_fail(error, QBR_FAILED,
                  "table %s was dropped or renamed, or is not a table of --schema, so its pending "
                  "changes would be sent without the new %s",
                  source, sync_get_option_names(options));
    qb_error_set_hint(error, "first run the sync with --remove and this name as --table, which "
                             "sends those changes with the stored options; add --allow-loss to "
                             "discard them");
    return QBR_FAILED;
}

qbr_status sync_check_unlisted_tables(sync_log *log, qbr_error *error)
{
    const sync_selection requested = sync_remove_clearing_options(sync_get_run_selection(log));
    if (!log->options.schema || log->options.remove || sync_get_given_options(requested) == 0)
        return QBR_OK;
    return check_schema_captures(log, check_unlisted_table, error);
}
