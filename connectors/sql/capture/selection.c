/* A table's selection: the columns and the rows that are sent. It is part of the definition, and
 * stays until an option replaces it, so that a forgotten option reveals nothing. */
#include "sql/capture/selection.h"

#include "sql/capture/column_ids.h"
#include "sql/capture/envelope.h"
#include "sql/capture/known_tables.h"
#include "sql/capture/option_copies.h"
#include "sql/capture/record.h"
#include "sql/capture/selection_guard.h"
#include "sql/core/system_table.h"

static qbr_status mark_listed_columns(sql_table *table, const char *list, bool *is_sent,
                                      qbr_error *error)
{
    while (list) {
        size_t index = 0;
        if (sql_parse_column(&list, table, &index, &table->arena, error) != QBR_OK) {
            error->cause = QBR_CAUSE_OTHER; /* QBR_CAUSE_NOT_FOUND is for a missing table. */
            qb_error_add_prefix(error, "--columns");
            return error->status;
        }
        is_sent[index] = true;
    }
    return QBR_OK;
}

static qbr_status mark_stored_columns(sql_table *table, qb_span record, bool *is_sent,
                                      qbr_error *error)
{
    qb_span_vector names = {0};
    qbr_status status = record_read(record, &names, &table->arena)
                            ? QBR_OK
                            : qb_fail(error, QBR_FAILED, "the stored --columns list is damaged");
    for (size_t i = 0; i < names.count && status == QBR_OK; i++) {
        size_t index = 0;
        while (index < table->column_count &&
               !qb_span_equal(table->columns[index].name, names.items[i]))
            index++;
        if (index < table->column_count) {
            is_sent[index] = true;
            continue;
        }
        status = qb_fail(error, QBR_FAILED,
                         "the stored --columns list has column \"%.*s\", which no longer exists",
                         QB_SPAN_ARGS(names.items[i]));
        qb_error_set_hint(error, "give a new list with --columns");
    }
    QB_VECTOR_FREE(&names);
    return status;
}

/* The record is in the table's order, so that the order of @p list is irrelevant. */
static qbr_status select_columns(sync_table *source, const char *list, qb_span stored,
                                 qbr_error *error)
{
    sql_table *table = &source->table;
    source->sent_columns = nullptr;
    if (list ? sync_is_keyword(list, "*") : !stored.data)
        return QBR_OK;
    bool *is_sent = qb_arena_alloc_array(&table->arena, table->column_count, sizeof *is_sent);
    if (!is_sent)
        return qb_fail_memory(error);
    if ((list ? mark_listed_columns(table, list, is_sent, error)
              : mark_stored_columns(table, stored, is_sent, error)) != QBR_OK)
        return error->status;
    for (size_t i = 0; i < table->key_count; i++) {
        if (is_sent[table->key[i]])
            continue;
        (void)qb_fail(error, QBR_FAILED, "%s lacks key column \"%.*s\"",
                      list ? "--columns" : "the stored --columns list",
                      QB_SPAN_ARGS(table->columns[table->key[i]].name));
        qb_error_set_hint(error, "include the key in --columns, since it identifies each change");
        return QBR_FAILED;
    }
    qb_buffer record = {0};
    for (size_t i = 0; i < table->column_count; i++)
        if (is_sent[i])
            record_add(&record, table->columns[i].name);
    source->sent_columns = qb_arena_take_text(&table->arena, &record);
    return QBR_OK;
}

/* Returns @p stored if @p text is nullptr, or differs only in white space and comments. */
static const char *keep_stored_text(const sync_log *log, qb_span stored, const char *text)
{
    return !text || sync_have_same_tokens(log->session->dialect, stored, qb_span_from_text(text))
               ? stored.data
               : text;
}

static qbr_status select_rows(sync_log *log, sync_table *table, const char *where,
                              const sync_layout *stored, qbr_error *error)
{
    table->condition = table->given_condition = nullptr;
    table->condition_settings = table->condition_functions = nullptr;
    if (where ? sync_is_keyword(where, "true") : !stored->condition.data)
        return QBR_OK;
    const char *text = where ? where : stored->condition.data;
    const qbr_status status = sync_resolve_condition(log, table, text, error);
    if (status == QBR_OK) {
        table->condition =
            keep_stored_text(log, stored->condition, where ? table->condition : nullptr);
        table->given_condition = keep_stored_text(log, stored->given_condition, where);
    }
    if (status == QBR_OK || status == QBR_TRANSIENT)
        return status;
    error->cause = QBR_CAUSE_OTHER;
    qb_error_add_prefix(error, "cannot use %s--where \"%.100s\"", where ? "" : "the stored ", text);
    if (!where)
        qb_error_set_hint(error,
                          "give a new condition with --where, or clear it with --where true");
    return qb_error_set_status(error, QBR_FAILED);
}

static void report_stored_selection(sync_log *log, const sync_table *table)
{
    const bool keeps_columns = table->sent_columns && !log->options.columns;
    const bool keeps_condition = table->condition && !log->options.where;
    if (log->has_reported_selection || (!keeps_columns && !keeps_condition))
        return;
    log->has_reported_selection = true;
    const char *text = "the --columns and --where of an earlier run still apply; to clear them, "
                       "pass --columns '*' --where true";
    if (!keeps_condition)
        text = "the --columns of an earlier run still applies; to clear it, pass --columns '*'";
    else if (!keeps_columns)
        text = "the --where of an earlier run still applies; to clear it, pass --where true";
    sync_report_warning(log, table->table.name, text);
}

static bool is_in_table_option(const sync_log *log, const sync_table *table)
{
    const sync_named_table *named = sync_find_named_table(log, table->table.quoted);
    return named && named->is_in_table_option;
}

static sync_selection remove_options(sync_selection selection, unsigned options)
{
    return (sync_selection){options & SYNC_OPTION_COLUMNS ? nullptr : selection.columns,
                            options & SYNC_OPTION_WHERE ? nullptr : selection.where};
}

/* @p capture is nullptr for a new table, and otherwise has the layout @p stored. Each value of
 * @p requested replaces the stored one, except that a value of --schema does not replace one that
 * was given with --table. */
static qbr_status apply_selection(sync_log *log, sync_table *table, const sync_capture *capture,
                                  const sync_layout *stored, sync_selection requested,
                                  qbr_error *error)
{
    unsigned own_options = 0;
    if (capture && sync_read_own_options(log, capture->source, &own_options, error) != QBR_OK)
        return error->status;
    /* A restored node may not know that the table has its own option. */
    if (capture && !is_in_table_option(log, table) &&
        (sync_get_given_options(requested) & sync_get_used_options(stored) & ~own_options) != 0 &&
        sync_read_own_options_copy(log, capture->source, &own_options, error) != QBR_OK)
        return error->status;
    if (is_in_table_option(log, table))
        own_options |= sync_get_given_options(requested);
    else
        requested = remove_options(requested, own_options);
    qb_arena *arena = &table->table.arena;
    const bool needs_ids = stored->column_ids.data || requested.columns || requested.where;
    if ((needs_ids && sync_read_table_ids(log, table, error) != QBR_OK) ||
        (capture && sync_withhold_unsafe_changes(log, capture, stored, table, error) != QBR_OK) ||
        select_columns(table, requested.columns, stored->sent_columns, error) != QBR_OK ||
        select_rows(log, table, requested.where, stored, error) != QBR_OK ||
        sync_check_replaced_columns(log, stored, table, sync_get_given_options(requested), error) !=
            QBR_OK)
        return error->status;
    if (capture && (sync_check_replaced_table(log, table, own_options, error) != QBR_OK ||
                    sync_check_renamed_table(log, table, stored, sync_get_given_options(requested),
                                             error) != QBR_OK))
        return error->status;
    if (!table->sent_columns && !table->condition)
        table->column_ids = nullptr;
    const char *condition =
        table->condition
            ? sql_format_template("({condition})", SQL_VARS({"condition", table->condition}), arena)
            : "TRUE";
    sync_set_variable(table, "condition", condition);
    sync_set_variable(table, "condition_literal", sql_escape_literal(condition, arena));
    sync_set_former_columns(table, stored);
    sync_write_definition(table);
    return arena->failed ? qb_fail_memory(error) : sync_read_conflicts(log, table, error);
}

qbr_status sync_describe_capture(sync_log *log, const sync_capture *capture, sync_table *out,
                                 qbr_error *error)
{
    sync_layout stored = {0};
    if (sync_describe_table(log, capture->source, out, error) != QBR_OK ||
        sync_read_layout(&stored, capture->definition, &out->table.arena, error) != QBR_OK ||
        apply_selection(log, out, capture, &stored, (sync_selection){0}, error) != QBR_OK)
        return error->status;
    return sync_store_column_ids(log, capture, &stored, out, error);
}

static qbr_status select_for_new_table(sync_log *log, sync_table *table, qbr_error *error)
{
    const sync_selection run_selection = sync_get_run_selection(log);
    sync_selection inherited = {0};
    if (sync_read_schema_selection(log, table->table.catalog_name.schema, &inherited,
                                   &table->table.arena, error) != QBR_OK)
        return error->status;
    const sync_selection requested = sync_override_selection(inherited, run_selection);
    const sync_option_sources sources = {
        .own_options = is_in_table_option(log, table) ? sync_get_given_options(run_selection) : 0,
        .schema_options = sync_get_given_options(requested)};
    if (sync_check_new_table(log, table, sources, error) != QBR_OK ||
        sync_check_lost_schema_options(log, table->table.catalog_name.schema, error) != QBR_OK)
        return error->status;
    const qbr_status status =
        apply_selection(log, table, nullptr, &(sync_layout){0}, requested, error);
    if (status == QBR_FAILED && sources.schema_options != sync_get_given_options(run_selection))
        qb_error_set_hint(error,
                          "the --columns or --where of an earlier run with --schema applies "
                          "to new tables; sync this one once with --table and its own options");
    return status;
}

static qbr_status select_for_capture(sync_log *log, sync_table *table, const sync_capture *capture,
                                     bool is_named, qbr_error *error)
{
    const sync_selection requested = is_named ? sync_get_run_selection(log) : (sync_selection){0};
    sync_layout stored = {0};
    if (sync_read_layout(&stored, capture->definition, &table->table.arena, error) != QBR_OK)
        return error->status;
    return apply_selection(log, table, capture, &stored, requested, error);
}

qbr_status sync_apply_capture_selection(sync_log *log, sync_table *table, bool is_named,
                                        qbr_error *error)
{
    const sync_capture *capture = sync_find_current_capture(log, table->table.quoted);
    if ((capture ? select_for_capture(log, table, capture, is_named, error)
                 : select_for_new_table(log, table, error)) != QBR_OK)
        return error->status;
    if (!is_named)
        return QBR_OK;
    if (log->options.subject && sync_check_subject(log, table, error) != QBR_OK)
        return error->status;
    report_stored_selection(log, table);
    return QBR_OK;
}
