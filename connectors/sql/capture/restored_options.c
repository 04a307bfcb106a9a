#include "sql/capture/restored_options.h"

#include "sql/capture/known_tables.h"
#include "sql/capture/selection.h"

/* Whether the selection of the capture at @p index applies to its table's pending changes. */
static bool is_effective_capture(const sync_log *log, size_t index)
{
    const sync_capture *capture = sync_get_capture(log, index);
    if (sync_is_current(capture))
        return true;
    for (size_t i = index + 1; sync_get_capture(log, i); i++)
        if (strcmp(sync_get_capture(log, i)->source, capture->source) == 0)
            return false;
    return !sync_find_current_capture(log, capture->source);
}

/* @p has_options is true if the node has recorded an option of a table, and is set if the schema of
 * @p capture has one. */
static qbr_status check_capture(sync_log *log, const sync_capture *capture, bool *has_options,
                                qbr_error *error)
{
    unsigned options = 0;
    sync_schema_difference difference;
    if ((*has_options && sync_find_widened_options(log, capture, &options, error) != QBR_OK) ||
        sync_compare_with_schema(log, capture, &difference, error) != QBR_OK)
        return error->status;
    *has_options |= difference.schema_options != 0;
    options |= difference.wider_options;
    if (options == 0)
        return QBR_OK;
    const char *names = sync_get_option_names(options);
    (void)qb_fail(error, QBR_FAILED,
                  "table %s: the database lacks the %s that this node has recorded, so one of them "
                  "may have been restored",
                  capture->source, names);
    qb_error_set_hint(error,
                      "sync it once with --table and %s, and no --capture; if pending changes "
                      "prevent that, first discard them with --remove --allow-loss",
                      names);
    return QBR_FAILED;
}

/* The result is never 0. */
static uint64_t hash_capture(qb_span id, qb_span definition)
{
    return qb_span_hash(definition, qb_span_hash(id, 0)) | 1;
}

qbr_status sync_check_restored_options(sync_log *log, qbr_error *error)
{
    uint64_t version = 0;
    uint64_t capture_hash = 0;
    bool has_options = false;
    for (size_t i = 0; sync_get_capture(log, i); i++) {
        const sync_capture *capture = sync_get_capture(log, i);
        capture_hash =
            hash_capture(qb_span_from_text(capture->id), qb_span_from_text(capture->definition));
        version += capture_hash;
    }
    if (version != 0 && version == log->checked_options_version)
        return QBR_OK;
    if (sync_find_recorded_options(log, &has_options, error) != QBR_OK)
        return error->status;
    for (size_t i = 0; sync_get_capture(log, i); i++)
        if (is_effective_capture(log, i) &&
            check_capture(log, sync_get_capture(log, i), &has_options, error) != QBR_OK)
            return error->status;
    log->checked_options_version = version;
    log->last_capture_hash = capture_hash;
    log->has_recorded_options = has_options;
    return QBR_OK;
}

static bool hash_capture_row(void *hash, const qb_span *cells, size_t)
{
    *(uint64_t *)hash = hash_capture(cells[0], cells[1]);
    return true;
}

/* A change of either option creates a capture, so an older registry has another last capture. */
qbr_status sync_check_last_capture(const sync_log *log, sql_session *session, qbr_error *error)
{
    uint64_t hash = 0;
    if (!log->has_recorded_options)
        return QBR_OK;
    if (sql_execute_template(
            session,
            "SELECT id, definition FROM {registry} WHERE log = {:log} ORDER BY id DESC LIMIT 1",
            SQL_VARS({"registry", log->registry}, {"log", log->name}),
            &(sql_statement){.on_row = hash_capture_row, .context = &hash, .is_reused = true},
            error) != QBR_OK)
        return error->status;
    return hash == log->last_capture_hash ? QBR_OK
                                          : qb_fail_as(error, QBR_TRANSIENT, QBR_CAUSE_OUTDATED,
                                                       "table " SYNC_REGISTRY " has changed");
}
