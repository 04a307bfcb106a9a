#include "sql/capture/pending_changes.h"

/* Sets @p out to the definition of @p capture, and @p is_different unless that has the condition of
 * @p table. */
static qbr_status compare_condition(const sync_capture *capture, sync_table *table,
                                    sync_layout *out, bool *is_different, qbr_error *error)
{
    const qbr_status status =
        sync_read_layout(out, capture->definition, &table->table.arena, error);
    *is_different = !sync_has_same_condition(out, table);
    return status;
}

qbr_status sync_has_new_condition(const sync_log *log, sync_table *table, bool *is_new,
                                  qbr_error *error)
{
    const sync_capture *capture = sync_find_current_capture(log, table->table.quoted);
    *is_new = table->condition && sync_find_capture(log, table->table.quoted);
    return *is_new && capture ? compare_condition(capture, table, &(sync_layout){0}, is_new, error)
                              : QBR_OK;
}

static qbr_status refuse_condition(sync_log *log, const sync_table *table, qbr_error *error)
{
    sync_named_table *named = sync_find_named_table(log, table->table.quoted);
    if (named)
        named->is_required = true;
    (void)qb_fail(error, QBR_FAILED,
                  "cannot change --where while the table has pending changes, which could include "
                  "rows that the new condition excludes");
    qb_error_set_hint(
        error, "to send those changes unfiltered by the new condition, undo any renaming, run "
               "the sync without --where, and if writers are active then with --remove; or run it "
               "with --remove --allow-loss, which discards them");
    return QBR_FAILED;
}

/* Sets @p is_found if the log has a row of @p table. With @p is_untested, ignores the rows that
 * were tested against `table->condition`. A truncation has no row, and a withheld change is sent
 * without its values. */
static qbr_status find_pending_change(sync_log *log, sync_table *table, bool is_untested,
                                      bool *is_found, qbr_error *error)
{
    bool has_log = false;
    const char *row = nullptr;
    if (sync_find_table(log, log->qualified_name, &has_log, error) != QBR_OK)
        return error->status;
    for (size_t i = 0; has_log && sync_get_capture(log, i) && !row; i++) {
        const sync_capture *capture = sync_get_capture(log, i);
        sync_layout layout = {0};
        bool is_different = false;
        if (strcmp(capture->source, table->table.quoted) != 0)
            continue;
        if (compare_condition(capture, table, &layout, &is_different, error) != QBR_OK)
            return error->status;
        if ((is_untested && !is_different) || layout.withholds_changes)
            continue;
        if (sync_read_cell(
                log, "SELECT 1 FROM {log} WHERE capture = {id} AND seq > 0 AND op <> 't' LIMIT 1",
                SQL_VARS({"log", log->qualified_name}, {"id", capture->id}), &row,
                &table->table.arena, error) != QBR_OK)
            return error->status;
    }
    *is_found = row != nullptr;
    return QBR_OK;
}

qbr_status sync_check_pending_changes(sync_log *log, sync_table *table, qbr_error *error)
{
    bool is_found = false;
    if (find_pending_change(log, table, true, &is_found, error) != QBR_OK)
        return error->status;
    return is_found ? refuse_condition(log, table, error) : QBR_OK;
}

qbr_status sync_find_pending_change(sync_log *log, sync_table *table, bool *is_found,
                                    qbr_error *error)
{
    return find_pending_change(log, table, false, is_found, error);
}
