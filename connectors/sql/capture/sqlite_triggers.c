/* Creates the capture triggers of a SQLite table. */
#include "sql/capture/zero_columns.h"

#include <stdio.h>

/* A copy of the schema has an empty registry. */
static const char IS_SOURCE[] =
    "EXISTS (SELECT 1 FROM {registry} WHERE log = '{log_name}' AND id = {capture})";

qbr_status sync_read_conflicts(sync_log *log, sync_table *table, qbr_error *error)
{
    const qbr_status status = sync_read_cell_from_file(
        log, "sync/conflicts.sql",
        SQL_VARS({"name", table->table.name}, {"has_condition", table->condition ? "1" : "0"}),
        &table->conflict_condition, &table->table.arena, error);
    sync_set_variable(table, "clashes", table->conflict_condition);
    return status;
}

static qbr_status create_old_table(sync_log *log, sync_table *source, qbr_error *error)
{
    sql_table *table = &source->table;
    qb_buffer definitions = {0};
    qbr_status status = QBR_OK;
    for (size_t i = 0; i < table->column_count && status == QBR_OK; i++) {
        if (!sync_is_in_condition(log, source, i))
            continue;
        const char *type = nullptr;
        char index[24];
        snprintf(index, sizeof index, "%zu", i);
        status =
            sync_read_cell_from_file(log, "sync/old_column.sql",
                                     SQL_VARS({"table", table->quoted}, {"name", table->name},
                                              {"column", table->sql[i].quoted}, {"index", index}),
                                     &type, &table->arena, error);
        qb_buffer_printf(&definitions, "%s%s %s", definitions.size > 0 ? ", " : "",
                         table->sql[i].quoted, type ? type : "");
    }
    const sql_var *vars =
        SQL_VARS({"trigger", source->trigger},
                 {"column_definitions", qb_arena_take_text(&table->arena, &definitions)});
    return status == QBR_OK ? sync_run_script(log, "sync/old_table.sql", vars, error) : status;
}

static void set_variables(sync_log *log, sync_table *table)
{
    /* The templates of the variables, without a condition and with one. */
    static const char *const templates[][3] = {
        {"and_selected", "", " AND {condition}"},
        {"save_old", "", "    INSERT INTO {trigger}_old VALUES ({old_values});\n"},
        {"clear_old", "", "    DELETE FROM {trigger}_old;\n"},
        {"from_selected_old", "", " FROM {trigger}_old WHERE {condition}"},
        {"old_image", "{old}", "(SELECT {old}{from_selected_old})"}};
    sync_set_variable(table, "old_values", sync_list_condition_columns(log, table, "OLD."));
    for (size_t i = 0; i < QB_COUNT(templates); i++)
        sync_set_template_variable(table, templates[i][0], templates[i][table->condition ? 2 : 1]);
    sync_set_template_variable(table, "is_source", IS_SOURCE);
    sync_set_variable(table, "keeps_key",
                      sync_format_key(&table->table, "OLD.{column} IS NEW.{column} COLLATE BINARY",
                                      " AND ", nullptr));
}

static const char *expand_file(sync_table *table, const char *file)
{
    return sql_format_template(sql_get_dialect_file(&sql_sqlite, file), table->vars,
                               &table->table.arena);
}

/* Appends the statement that records a gap under @p condition, unless that is nullptr. */
static void add_gap_check(qb_buffer *out, sync_table *table, const char *condition)
{
    if (!condition)
        return;
    sync_set_variable(table, "gap_condition", condition);
    qb_buffer_add_text(out, expand_file(table, "sync/record_gap.sql"));
}

/* Creates the BEFORE trigger of @p event, and sets @p after_variable to the statements with which
 * its AFTER trigger begins. SQLite scans the catalog for each new entry, and each connection parses
 * them all, so the checks share those two triggers. */
static qbr_status create_event_checks(sync_log *log, sync_table *table, const char *event,
                                      const char *after_variable, const char *has_new_index,
                                      qbr_error *error)
{
    qb_arena *arena = &table->table.arena;
    const bool can_replace = strcmp(event, "delete") != 0;
    const char *replace_condition = nullptr;
    sync_set_variable(table, "event", event);
    if (can_replace && sync_read_cell_from_file(log, "sync/replace_condition.sql", table->vars,
                                                &replace_condition, arena, error) != QBR_OK)
        return error->status;
    qb_buffer before = {0};
    qb_buffer after = {0};
    add_gap_check(&before, table, replace_condition);
    add_gap_check(&after, table, can_replace ? has_new_index : nullptr);
    qb_buffer_add_text(&after, sync_format_pop(table, event));
    if (table->conflict_condition) {
        const char *sweep = can_replace ? expand_file(table, "sync/sweep.sql") : "";
        add_gap_check(&before, table, expand_file(table, "sync/clash_condition.sql"));
        qb_buffer_add_text(&before, sweep);
        qb_buffer_add_text(&after,
                           can_replace ? sweep : expand_file(table, "sync/discard_clash.sql"));
    }
    sync_set_variable(table, after_variable, qb_arena_take_text(arena, &after));
    return sync_create_push_trigger(log, table, event,
                                    sql_format_template(IS_SOURCE, table->vars, arena),
                                    qb_arena_take_text(arena, &before), error);
}

qbr_status sync_create_sqlite_triggers(sync_log *log, sync_table *table, qbr_error *error)
{
    static const char *const events[][2] = {
        {"insert", "after_insert"}, {"update", "after_update"}, {"delete", "after_delete"}};
    const sql_var *vars = table->vars;
    const char *has_new_index = nullptr;
    set_variables(log, table);
    if (table->table.arena.failed)
        return qb_fail_memory(error);
    if (sync_run_script(log, "sync/drop_triggers.sql", vars, error) != QBR_OK ||
        sync_add_zero_columns(log, table, error) != QBR_OK ||
        (table->condition && create_old_table(log, table, error) != QBR_OK) ||
        (table->conflict_condition &&
         sync_run_script(log, "sync/replacing.sql", vars, error) != QBR_OK) ||
        sync_create_write_stack(log, table, error) != QBR_OK ||
        sync_read_cell_from_file(log, "sync/index_check.sql", vars, &has_new_index,
                                 &table->table.arena, error) != QBR_OK)
        return error->status;
    for (size_t i = 0; i < QB_COUNT(events); i++)
        if (create_event_checks(log, table, events[i][0], events[i][1], has_new_index, error) !=
            QBR_OK)
            return error->status;
    if (sync_run_script(log, "sync/triggers.sql", vars, error) != QBR_OK)
        return error->status;
    return log->options.allow_loss ? QBR_OK
                                   : sync_run_script(log, "sync/blob_guard.sql", vars, error);
}

/* The triggers will no longer find a unique index that exists now. So if one is unknown to
 * @p capture, the gap is recorded in advance. */
static qbr_status record_unknown_index(sync_log *log, const sync_capture *capture, qbr_error *error)
{
    sync_stored_table table = {0};
    const char *fingerprint = nullptr;
    qbr_status status = sync_load_stored_table(log, capture, &table, error);
    if (status == QBR_OK)
        status = sync_read_fingerprint(log, table.vars, &fingerprint, &table.arena, error);
    if (status == QBR_OK && !qb_span_equal_text(table.layout.fingerprint, fingerprint))
        status = sync_record_gap(log, &table, error);
    qb_arena_free(&table.arena);
    return status;
}

qbr_status sync_advance_index_check(sync_log *log, qbr_error *error)
{
    const sql_var *vars = SQL_VARS({"log", log->qualified_name}, {"registry", log->registry});
    qb_arena arena = {0};
    const char *row = nullptr;
    qbr_status status =
        sync_read_cell_from_file(log, "sync/unchecked_entries.sql", vars, &row, &arena, error);
    const bool is_needed = row && !log->options.remove;
    qb_arena_free(&arena);
    if (status != QBR_OK || !is_needed)
        return status;
    status = sql_begin_transaction(log->session, nullptr, false, error);
    if (status == QBR_OK)
        status = sync_load_captures(log, error);
    for (size_t i = 0; sync_get_capture(log, i) && status == QBR_OK; i++)
        if (sync_is_current(sync_get_capture(log, i)))
            status = record_unknown_index(log, sync_get_capture(log, i), error);
    if (status == QBR_OK)
        status = sync_run_script(log, "sync/checked_index.sql", vars, error);
    return sync_end_transaction(log, status, error);
}
