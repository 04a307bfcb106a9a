/* The --columns and --where that were given with --schema, for the tables that are created later.
 * The node stores them, since the schema may have no table yet, and may be dropped and recreated
 * together with the registry. The registry has a copy: see option_copies.h. */
#include "sql/capture/selection.h"

#include "sql/capture/known_tables.h"
#include "sql/capture/option_copies.h"
#include "store/catalog/sync_tables.h"

static qb_sync_schema make_key(const sync_log *log, const char *schema)
{
    return (qb_sync_schema){.destination = log->destination,
                            .database_id = (int64_t)log->database_hash,
                            .name = schema};
}

qbr_status sync_read_schema_selection(const sync_log *log, const char *schema, sync_selection *out,
                                      qb_arena *arena, qbr_error *error)
{
    qb_sync_schema row = make_key(log, schema);
    const qbr_status status = qb_sync_schema_find(log->options.store, &row, arena, error);
    *out = (sync_selection){row.columns, row.where};
    return status;
}

/* Returns the sync_selection_option flags of the options whose values differ. */
static unsigned find_different_options(sync_selection first, sync_selection second)
{
    return (qb_text_equal(first.columns, second.columns) ? 0U : SYNC_OPTION_COLUMNS) |
           (qb_text_equal(first.where, second.where) ? 0U : SYNC_OPTION_WHERE);
}

static sync_selection apply_run_selection(const sync_log *log, sync_selection stored)
{
    return sync_remove_clearing_options(
        sync_override_selection(stored, sync_get_run_selection(log)));
}

/* An option of the copy that the run does not give is kept, as evidence of a restore. */
qbr_status sync_store_schema_selection(sync_log *log, qbr_error *error)
{
    const char *schema = nullptr;
    sync_selection stored = {0};
    sync_selection copy = {0};
    if (!log->options.schema || log->script || log->has_stored_schema_selection)
        return QBR_OK;
    if (sync_resolve_schema(log, &schema, &log->name_arena, error) != QBR_OK ||
        sync_read_schema_selection(log, schema, &stored, &log->name_arena, error) != QBR_OK ||
        sync_read_schema_copy(log, schema, &copy, &log->name_arena, error) != QBR_OK)
        return error->status;
    const sync_selection merged = apply_run_selection(log, stored);
    const sync_selection new_copy = apply_run_selection(log, sync_override_selection(stored, copy));
    qb_sync_schema row = make_key(log, schema);
    row.columns = merged.columns;
    row.where = merged.where;
    if ((find_different_options(stored, merged) != 0 &&
         qb_sync_schema_put(log->options.store, &row, error) != QBR_OK) ||
        (find_different_options(copy, new_copy) != 0 &&
         sync_write_schema_copy(log, schema, new_copy, error) != QBR_OK))
        return error->status;
    log->has_stored_schema_selection = true;
    return QBR_OK;
}

qbr_status sync_delete_schema_selection(sync_log *log, const char *schema, qbr_error *error)
{
    const qb_sync_schema row = make_key(log, schema);
    sync_selection copy = {0};
    if (log->script)
        return QBR_OK;
    if (sync_read_schema_copy(log, schema, &copy, &log->arena, error) != QBR_OK ||
        (sync_get_given_options(copy) != 0 &&
         sync_write_schema_copy(log, schema, (sync_selection){0}, error) != QBR_OK))
        return error->status;
    return qb_sync_schema_put(log->options.store, &row, error);
}

/* One condition has many texts, and a capture of the write-ahead log keeps its first text. So if
 * the texts differ, @p where is resolved for the table. */
static qbr_status compare_condition(sync_log *log, const sync_capture *capture,
                                    const sync_layout *stored, const char *where, bool *is_equal,
                                    qbr_error *error)
{
    *is_equal = sync_is_stored_condition(log, stored, where);
    if (*is_equal || !where || !stored->condition.data)
        return QBR_OK;
    sync_table table = {0};
    qbr_status status = sync_describe_table(log, capture->source, &table, error);
    if (status == QBR_OK)
        status = sync_resolve_condition(log, &table, where, error);
    *is_equal = status == QBR_OK && sync_has_same_condition(stored, &table);
    sql_table_free(&table.table);
    return status == QBR_TRANSIENT ? status : qb_error_set_status(error, QBR_OK);
}

static qbr_status compare_selection(sync_log *log, const sync_capture *capture,
                                    sync_schema_difference *out, qb_arena *arena, qbr_error *error)
{
    sync_layout stored = {0};
    sync_selection selection = {0};
    unsigned own_options = 0;
    bool has_same_condition = true;
    if (sync_read_layout(&stored, capture->definition, arena, error) != QBR_OK ||
        sync_read_schema_selection(log, stored.schema.data, &selection, arena, error) != QBR_OK)
        return error->status;
    out->schema_options = sync_get_given_options(selection);
    if ((out->schema_options | sync_get_used_options(&stored)) == 0)
        return QBR_OK;
    if (sync_read_own_options(log, capture->source, &own_options, error) != QBR_OK ||
        (!(own_options & SYNC_OPTION_WHERE) &&
         compare_condition(log, capture, &stored, selection.where, &has_same_condition, error) !=
             QBR_OK))
        return error->status;
    if (!has_same_condition) {
        out->wider_options = out->schema_options & SYNC_OPTION_WHERE;
        out->narrower_options = sync_get_used_options(&stored) & SYNC_OPTION_WHERE;
    }
    if (own_options & SYNC_OPTION_COLUMNS)
        return QBR_OK;
    const qb_span columns = sync_parse_column_list(&stored, selection.columns, arena);
    if (sync_has_extra_column(stored.sent_columns, columns, arena))
        out->wider_options |= SYNC_OPTION_COLUMNS;
    if (sync_has_extra_column(columns, stored.sent_columns, arena))
        out->narrower_options |= SYNC_OPTION_COLUMNS;
    return arena->failed ? qb_fail_memory(error) : QBR_OK;
}

qbr_status sync_compare_with_schema(sync_log *log, const sync_capture *capture,
                                    sync_schema_difference *out, qbr_error *error)
{
    qb_arena arena = {0};
    *out = (sync_schema_difference){0};
    const qbr_status status = compare_selection(log, capture, out, &arena, error);
    qb_arena_free(&arena);
    return status;
}

/* Fails if @p capture has an option that the node has neither for its table nor for its schema. */
static qbr_status check_recorded_options(sync_log *log, const sync_capture *capture,
                                         qbr_error *error)
{
    sync_schema_difference difference;
    if (sync_compare_with_schema(log, capture, &difference, error) != QBR_OK)
        return error->status;
    const unsigned options =
        difference.narrower_options & ~sync_get_given_options(sync_get_run_selection(log));
    if (options == 0)
        return QBR_OK;
    const char *names = sync_get_option_names(options);
    (void)qb_fail(error, QBR_FAILED,
                  "this node has no record of the %s of table %s, as after a restore, and the "
                  "schema's new tables may need that too",
                  names, capture->source);
    qb_error_set_hint(error,
                      "run the sync once with --schema and %s, or sync either table once "
                      "with --table and that; --remove a table that was dropped",
                      names);
    return QBR_FAILED;
}

static qbr_status check_schema_copy(sync_log *log, const char *schema, qb_arena *arena,
                                    qbr_error *error)
{
    sync_selection stored = {0};
    sync_selection copy = {0};
    if (sync_read_schema_selection(log, schema, &stored, arena, error) != QBR_OK ||
        sync_read_schema_copy(log, schema, &copy, arena, error) != QBR_OK)
        return error->status;
    const unsigned options = find_different_options(stored, copy) & sync_get_given_options(copy) &
                             ~sync_get_given_options(sync_get_run_selection(log));
    if (options == 0)
        return QBR_OK;
    const char *names = sync_get_option_names(options);
    (void)qb_fail(error, QBR_FAILED,
                  "this node has no record of the %s that the database has for schema \"%s\", as "
                  "after a restore",
                  names, schema);
    qb_error_set_hint(
        error,
        "run the sync once with --schema and %s; --columns '*' and --where true send everything",
        names);
    return QBR_FAILED;
}

qbr_status sync_check_lost_schema_options(sync_log *log, const char *schema, qbr_error *error)
{
    const uint64_t schema_hash = sync_hash_text(schema) | 1;
    qb_arena arena = {0};
    if (log->checked_schema_hash == schema_hash)
        return QBR_OK;
    qbr_status status = check_schema_copy(log, schema, &arena, error);
    for (size_t i = 0; sync_get_capture(log, i) && status == QBR_OK; i++) {
        const sync_capture *capture = sync_get_capture(log, i);
        sync_layout layout = {0};
        if (!sync_is_current(capture))
            continue;
        qb_arena_clear(&arena);
        status = sync_read_layout(&layout, capture->definition, &arena, error);
        if (status == QBR_OK && qb_span_equal_text(layout.schema, schema))
            status = check_recorded_options(log, capture, error);
    }
    qb_arena_free(&arena);
    if (status == QBR_OK)
        log->checked_schema_hash = schema_hash;
    return status;
}
