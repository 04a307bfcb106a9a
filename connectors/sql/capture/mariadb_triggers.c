/* Creates the capture triggers of a MariaDB table. */
#include "sql/capture/log.h"

#include "format/binary.h"
#include "message/row.h"
#include "sql/capture/column_ids.h"
#include "sql/capture/record.h"

/* The columns of sync/guarded_columns.sql. */
enum {
    GUARDED_NAME,
    GUARDED_CAN_BOUND_PERIOD,
    GUARDED_IS_GENERATED
};

/* In the log's own database, names are unqualified. A dump can then be restored under another name,
 * where its triggers do not reach the original log. */
static void set_local_names(const sync_log *log, sync_table *table)
{
    const bool is_local = strcmp(table->table.schema, log->schema) == 0;
    sync_set_template_variable(table, "local_table", is_local ? "{quoted_name}" : "{table}");
    sync_set_template_variable(table, "local_trigger",
                               is_local ? "{trigger}" : "{schema}.{trigger}");
    sync_set_template_variable(table, "local_log", is_local ? "{log_name}" : "{log}");
}

static bool is_true(const sql_rows *rows, size_t row, size_t column)
{
    return qb_span_equal_text(qb_span_from_text(sql_get_cell(rows, row, column)), "1");
}

/* Strings are compared as bytes, as a foreign key compares them. */
static void add_is_unchanged(qb_buffer *out, const sql_table *table, size_t index)
{
    const char *name = table->sql[index].quoted;
    const char *prefix =
        table->sql[index].collation || table->columns[index].kind == QB_TEXT ? "BINARY " : "";
    qb_buffer_printf(out, " AND %sOLD.%s <=> %sNEW.%s", prefix, name, prefix, name);
}

static qbr_status read_guarded_columns(sync_log *log, sync_table *source, qbr_error *error)
{
    sql_table *table = &source->table;
    sql_rows rows = {.arena = &table->arena};
    const qbr_status status =
        sync_fetch_from_file(log, "sync/guarded_columns.sql", source->vars, &rows, error);
    qb_buffer is_unchanged = {0};
    size_t period_column_count = 0;
    bool needs_stored_row = false;
    qb_buffer_add_text(&is_unchanged, "TRUE");
    for (size_t row = 0; row < rows.count; row++) {
        const size_t index =
            qb_column_find(table->columns, table->column_count,
                           qb_span_from_text(sql_get_cell(&rows, row, GUARDED_NAME)));
        /* System versioning adds a hidden column to each index. */
        needs_stored_row |=
            index == table->column_count || is_true(&rows, row, GUARDED_IS_GENERATED);
        if (is_true(&rows, row, GUARDED_CAN_BOUND_PERIOD))
            period_column_count++;
        if (index < table->column_count)
            add_is_unchanged(&is_unchanged, table, index);
    }
    QB_VECTOR_FREE(&rows.cells);
    const char *condition = qb_arena_take_text(&table->arena, &is_unchanged);
    sync_set_variable(source, "keeps_guarded_columns", needs_stored_row ? "FALSE" : condition);
    const bool may_have_period = period_column_count >= 2;
    sync_set_variable(source, "may_have_period", may_have_period ? "TRUE" : "FALSE");
    sync_set_template_variable(source, "delete_op",
                               may_have_period ? "IF(EXISTS (SELECT 1 {at_old_key}), 'u', 'd')"
                                               : "'d'");
    sync_set_template_variable(source, "remainder",
                               may_have_period ? "(SELECT {row} {at_old_key})" : "NULL");
    return status;
}

static void set_hex_variable(sync_table *table, const char *name, qb_span value)
{
    qb_buffer hex = {0};
    qb_hex_encode(&hex, value);
    sync_set_variable(table, name, qb_arena_take_text(&table->table.arena, &hex));
}

/* Makes the triggers append the table's column names to each image: see sync/check_columns.sql. */
static void add_column_check(sync_table *table)
{
    qb_arena *arena = &table->table.arena;
    const sync_column_ids ids = sync_parse_column_ids(qb_span_from_text(table->column_ids), arena);
    qb_buffer names = {0};
    for (size_t i = 0; i < ids.count; i++)
        record_add(&names, ids.items[i].name);
    set_hex_variable(table, "column_names_hex",
                     qb_span_from_text(qb_arena_take_text(arena, &names)));
    set_hex_variable(table, "name_hex", qb_span_from_text(table->table.name));
    sync_set_template_variable(table, "check_columns",
                               sql_get_dialect_file(&sql_mariadb, "sync/check_columns.sql"));
    sync_set_template_variable(table, "old", "CONCAT_WS(x'2c', {old}, @names_{trigger})");
    sync_set_template_variable(table, "new", "CONCAT_WS(x'2c', {new}, @names_{trigger})");
    sync_set_template_variable(table, "row", "CONCAT_WS(x'2c', {row}, @names_{trigger})");
}

static qbr_status create_triggers(sync_log *log, sync_table *table, qbr_error *error)
{
    sql_table *source = &table->table;
    const char *installed_at = nullptr;
    if (sync_read_cell(log, "SELECT UNIX_TIMESTAMP()", table->vars, &installed_at, &source->arena,
                       error) != QBR_OK)
        return error->status;
    sync_set_variable(table, "installed_at", installed_at);
    sync_set_variable(table, "check_columns", "");
    if (table->column_ids)
        add_column_check(table);
    set_local_names(log, table);
    sync_set_variable(table, "has_old_key",
                      sync_format_key(source, "qbridge.{column} = OLD.{column}", " AND ", nullptr));
    sync_set_variable(table, "has_new_key",
                      sync_format_key(source, "qbridge.{column} = NEW.{column}", " AND ", nullptr));
    sync_set_template_variable(
        table, "at_old_key",
        "FROM {local_table} AS qbridge WHERE {has_old_key} LOCK IN SHARE MODE");
    sync_set_template_variable(
        table, "at_new_key",
        "FROM {local_table} AS qbridge WHERE {has_new_key} LOCK IN SHARE MODE");
    sync_set_variable(table, "keeps_key",
                      sync_format_key(source, "OLD.{column} <=> NEW.{column}", " AND ", nullptr));
    sync_set_template_variable(table, "check_source",
                               sql_get_dialect_file(&sql_mariadb, "sync/check_source.sql"));
    sync_set_template_variable(table, "record_gap",
                               sql_get_dialect_file(&sql_mariadb, "sync/record_gap.sql"));
    if (table->condition) {
        sync_set_variable(table, "condition_settings", table->condition_settings);
        sync_set_template_variable(table, "evaluate_old_row",
                                   sql_get_dialect_file(&sql_mariadb, "sync/evaluate_old_row.sql"));
        sync_set_template_variable(table, "log_images",
                                   sql_get_dialect_file(&sql_mariadb, "sync/log_images.sql"));
    }
    if (read_guarded_columns(log, table, error) != QBR_OK)
        return error->status;
    if (source->arena.failed)
        return qb_fail_memory(error);
    return sync_run_trigger_script(
        log, table->condition ? "sync/conditional_triggers.sql" : "sync/triggers.sql", table->vars,
        error);
}

/* The variables are restored, since a snapshot uses the original {row}. */
qbr_status sync_create_mariadb_triggers(sync_log *log, sync_table *table, qbr_error *error)
{
    sql_var original_vars[QB_COUNT(table->vars)];
    memcpy(original_vars, table->vars, sizeof original_vars);
    const qbr_status status = create_triggers(log, table, error);
    memcpy(table->vars, original_vars, sizeof original_vars);
    return status;
}
