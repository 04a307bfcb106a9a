/* Converts the rows of a change log to messages. */
#include "sql/capture/envelope.h"

#include <stdlib.h>

#include "sql/capture/column_ids.h"
#include "sql/capture/current_table.h"
#include "sql/capture/literal_list.h"
#include "sql/capture/restored_options.h"

/* The columns of the log. */
enum {
    LOG_SEQ,
    LOG_CAPTURE,
    LOG_OP,
    LOG_AT,
    LOG_SHAPE,
    LOG_OLD,
    LOG_NEW
};

/* The translation state of one worker. */
typedef struct log_translator {
    sync_envelopes envelopes;
    qb_span_vector old_cells;
    qb_span_vector new_cells;
} log_translator;

static const sync_capture *find_capture_by_id(const sync_log *log, qb_span id)
{
    for (size_t i = 0; sync_get_capture(log, i); i++)
        if (qb_span_equal_text(id, sync_get_capture(log, i)->id))
            return sync_get_capture(log, i);
    return nullptr;
}

/* The caller holds the log's mutex. */
static qbr_status get_or_create_format(sync_format **out, sync_envelopes *envelopes, qb_span id,
                                       qb_span column_set, qbr_error *error)
{
    sync_log *log = envelopes->log;
    if ((*out = sync_find_format(envelopes, id, column_set)) != nullptr)
        return QBR_OK;
    if (!find_capture_by_id(log, id) && sync_load_captures(log, error) != QBR_OK)
        return error->status;
    const sync_capture *capture = find_capture_by_id(log, id);
    if (!capture)
        return qb_fail(error, QBR_ITEM, "the change's table is not in " SYNC_REGISTRY);
    if (sync_add_format(out, envelopes, id, capture->definition,
                        sync_find_latest_capture(log, capture->source)->definition, column_set,
                        error) != QBR_OK)
        return error->status;
    (*out)->has_logged_names =
        log->session->dialect == &sql_mariadb && (*out)->layout.column_ids.data;
    (*out)->needs_key_check = sync_find_capture(log, capture->source) != capture;
    return QBR_OK;
}

/* Leaves @p out unchanged if @p record is "no value". Sets @p names if the image ends with the
 * table's column names: see schemas/mariadb/sync/check_columns.sql. */
static bool read_image(const qb_span **out, qb_span *names, const sync_format *format,
                       qb_span record, qb_span_vector *cells, qb_arena *arena)
{
    if (!record.data)
        return true;
    if (!sync_read_image(record, cells, arena))
        return false;
    if (format->has_logged_names && cells->count == format->cell_count + 1)
        *names = cells->items[--cells->count];
    *out = cells->items;
    return cells->count == format->cell_count;
}

/* @p names is "no value" if the table had the columns of @p format. */
static bool are_names_safe(sync_envelopes *envelopes, sync_format *format, qb_span names)
{
    if (!names.data || qb_span_equal(names, format->checked_names))
        return true;
    if (sync_could_names_reveal_excluded(&format->layout, names, &envelopes->scratch))
        return false;
    format->checked_names = qb_arena_copy(&envelopes->arena, names);
    return true;
}

static qbr_status write_log_row(log_translator *translator, sync_format *format,
                                const qb_span *cells, qb_message *messages, qb_arena *arena,
                                qbr_error *error)
{
    qb_arena *scratch = &translator->envelopes.scratch;
    sync_change change = {
        .operation = cells[LOG_OP], .sequence = cells[LOG_SEQ], .time_ms = cells[LOG_AT]};
    format->needs_key_check |= !qb_span_equal_text(change.operation, "r");
    if (format->layout.withholds_changes && (cells[LOG_OLD].data || cells[LOG_NEW].data))
        return sync_write_withheld_change(&translator->envelopes, format, &change, messages, arena,
                                          error);
    qb_span names = {0};
    if (!read_image(&change.old_cells, &names, format, cells[LOG_OLD], &translator->old_cells,
                    scratch) ||
        !read_image(&change.new_cells, &names, format, cells[LOG_NEW], &translator->new_cells,
                    scratch))
        return qb_fail_as(error, QBR_ITEM, QBR_CAUSE_MISFIT,
                          "the change's columns do not match the table's %zu columns",
                          format->cell_count);
    if (are_names_safe(&translator->envelopes, format, names))
        return sync_write_envelope(&translator->envelopes, format, &change, messages, arena, error);
    change.old_cells = change.new_cells = nullptr;
    return sync_write_withheld_change(&translator->envelopes, format, &change, messages, arena,
                                      error);
}

/* A PostgreSQL transaction whose snapshot is older than ALTER TABLE writes the new columns, but
 * logs the old column set. Only a later capture of that table can decode such a row. */
static qbr_status write_with_later_format(log_translator *translator, const sync_format *stale,
                                          const qb_span *cells, qb_message *message,
                                          qb_arena *arena, qbr_error *error)
{
    sync_envelopes *envelopes = &translator->envelopes;
    const sync_log *log = envelopes->log;
    const sync_capture *stale_capture = find_capture_by_id(log, stale->id);
    for (const sync_capture *later = stale_capture;
         stale_capture && later < sync_get_capture(log, 0) + log->captures.count; later++) {
        sync_format *format = nullptr;
        if (strcmp(later->source, stale_capture->source) == 0 &&
            get_or_create_format(&format, envelopes, qb_span_from_text(later->id), (qb_span){0},
                                 error) == QBR_OK &&
            write_log_row(translator, format, cells, message, arena, error) == QBR_OK)
            return QBR_OK;
    }
    return qb_fail_as(error, QBR_TRANSIENT, QBR_CAUSE_OUTDATED,
                      "change %.*s does not match the columns of the source table",
                      QB_SPAN_ARGS(cells[LOG_SEQ]));
}

static qbr_status translate_row(void *context, const qb_span *cells, qb_message *message,
                                qb_arena *arena, qbr_error *error)
{
    log_translator *translator = context;
    sync_envelopes *envelopes = &translator->envelopes;
    sync_log *log = envelopes->log;
    qb_arena_clear(&envelopes->scratch);
    qbr_status status = QBR_OK;
    sync_format *format = sync_find_format(envelopes, cells[LOG_CAPTURE], cells[LOG_SHAPE]);
    if (!format) {
        pthread_mutex_lock(&log->mutex);
        status =
            get_or_create_format(&format, envelopes, cells[LOG_CAPTURE], cells[LOG_SHAPE], error);
        pthread_mutex_unlock(&log->mutex);
    }
    if (status == QBR_OK &&
        (status = write_log_row(translator, format, cells, message, arena, error)) == QBR_ITEM &&
        error->cause == QBR_CAUSE_MISFIT) {
        pthread_mutex_lock(&log->mutex);
        status = write_with_later_format(translator, format, cells, message, arena, error);
        pthread_mutex_unlock(&log->mutex);
    }
    return status == QBR_OK ? qb_error_set_status(error, QBR_OK) : status;
}

/* Decides on the changes of @p format, whose table now has the column ids @p current_ids. The
 * caller holds the log's mutex. */
static qbr_status check_altered_table(sync_envelopes *envelopes, sync_format *format,
                                      const char *current_ids, qbr_error *error)
{
    const sync_log *log = envelopes->log;
    const sync_capture *capture = find_capture_by_id(log, format->id);
    const sync_logged_columns logged = {.current_ids = current_ids,
                                        .column_set = format->column_set};
    sync_layout stored = {0};
    if (!capture)
        return qb_fail_as(error, QBR_TRANSIENT, QBR_CAUSE_OUTDATED, "capture %.*s was removed",
                          QB_SPAN_ARGS(format->id));
    if (sync_read_layout(&stored, capture->definition, &envelopes->scratch, error) != QBR_OK)
        return error->status;
    format->layout.withholds_changes = stored.withholds_changes;
    /* The changes of a retired capture were checked before it was replaced. */
    if (stored.withholds_changes || sync_has_state(capture, "retired") ||
        !sync_could_reveal_excluded(log->session->dialect, &stored, &logged, &envelopes->scratch))
        return QBR_OK;
    /* The retry begins with a check of the tables, which refuses the sync or withholds the changes.
     */
    if (current_ids && (sync_has_state(capture, "live") || sync_has_state(capture, "reading")))
        return qb_fail_as(error, QBR_TRANSIENT, QBR_CAUSE_OUTDATED,
                          "the columns of table %s have changed", capture->source);
    format->layout.withholds_changes = true;
    return QBR_OK;
}

/* Any DDL that preceded the changes which were just read is visible now. SQLite's triggers follow
 * a renamed column, and so need no check. */
static qbr_status check_selection(sync_envelopes *envelopes, sync_format *format,
                                  sql_session *session, bool *has_changed, qbr_error *error)
{
    const sync_layout *layout = &format->layout;
    const char *current_ids = nullptr;
    if (!layout->column_ids.data || layout->withholds_changes || session->dialect == &sql_sqlite)
        return QBR_OK;
    if (sync_read_column_ids(session, layout->schema.data, layout->table.data, &current_ids,
                             &envelopes->scratch, error) != QBR_OK)
        return error->status;
    if (qb_span_equal_text(format->checked_ids, current_ids))
        return QBR_OK;
    pthread_mutex_lock(&envelopes->log->mutex);
    const qbr_status status = check_altered_table(envelopes, format, current_ids, error);
    pthread_mutex_unlock(&envelopes->log->mutex);
    if (status == QBR_OK)
        format->checked_ids = qb_arena_copy(&envelopes->arena, qb_span_from_text(current_ids));
    *has_changed |= layout->withholds_changes;
    return status;
}

/* The caller holds the log's mutex. */
static qbr_status update_key_state(sync_log *log, sync_format *format, qbr_error *error)
{
    const sync_capture *capture = find_capture_by_id(log, format->id);
    bool is_obsolete = false;
    if (capture && !sync_has_state(capture, "removed") &&
        sync_check_obsolete_key(log, &format->layout, &is_obsolete, error) != QBR_OK)
        return error->status;
    /* The retry begins with a check of the tables, after which a truncation is certain. */
    if (is_obsolete && (sync_has_state(capture, "live") || sync_has_state(capture, "reading")))
        return qb_fail_as(error, QBR_TRANSIENT, QBR_CAUSE_OUTDATED,
                          "the key of table %s has changed", capture->source);
    format->has_obsolete_key = is_obsolete;
    return QBR_OK;
}

/* Like check_selection(), for DDL that lets two rows have the key of @p format. */
static qbr_status check_key(sync_envelopes *envelopes, sync_format *format, sql_session *session,
                            bool *has_changed, qbr_error *error)
{
    const bool was_obsolete = format->has_obsolete_key;
    uint64_t version = 0;
    if (!format->needs_key_check)
        return QBR_OK;
    if (sync_read_key_version(session, &format->layout, &version, &envelopes->scratch, error) !=
        QBR_OK)
        return error->status;
    if (version == format->checked_key_version)
        return QBR_OK;
    pthread_mutex_lock(&envelopes->log->mutex);
    const qbr_status status = update_key_state(envelopes->log, format, error);
    pthread_mutex_unlock(&envelopes->log->mutex);
    if (status == QBR_OK)
        format->checked_key_version = version;
    *has_changed |= format->has_obsolete_key != was_obsolete;
    return status;
}

/* Uses the claim's @p session, since waiting for a second pooled connection could deadlock. */
static qbr_status refresh_formats(void *context, sql_session *session, bool *has_changed,
                                  qbr_error *error)
{
    sync_envelopes *envelopes = &((log_translator *)context)->envelopes;
    if (sync_check_last_capture(envelopes->log, session, error) != QBR_OK)
        return error->status;
    for (sync_format *format = envelopes->formats; format; format = format->next)
        if (format->is_used &&
            (check_selection(envelopes, format, session, has_changed, error) != QBR_OK ||
             check_key(envelopes, format, session, has_changed, error) != QBR_OK))
            return error->status;
    return sync_refresh_lineage(envelopes, session, has_changed, error);
}

static void begin_batch(void *context)
{
    sync_begin_batch(&((log_translator *)context)->envelopes);
}

static qbr_status finish_batch(void *context, sql_session *session, qb_batch *batch,
                               qbr_error *error)
{
    return sync_finish_batch(&((log_translator *)context)->envelopes, session, batch, error);
}

static void *create_translator(void *log)
{
    log_translator *translator = calloc(1, sizeof *translator);
    if (translator)
        translator->envelopes.log = log;
    return translator;
}

static void destroy_translator(void *context)
{
    log_translator *translator = context;
    sync_envelopes_free(&translator->envelopes);
    QB_VECTOR_FREE(&translator->old_cells);
    QB_VECTOR_FREE(&translator->new_cells);
    free(translator);
}

const sql_translator_ops sync_translator = {.create = create_translator,
                                            .begin_batch = begin_batch,
                                            .translate = translate_row,
                                            .refresh = refresh_formats,
                                            .finish_batch = finish_batch,
                                            .destroy = destroy_translator};
