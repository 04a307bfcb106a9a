/* Detects the row changes of a SQLite table whose AFTER triggers were skipped. A writer's TEMP
 * trigger fires before all others, is absent from the catalog, and with RAISE(IGNORE) or a FAIL
 * keeps the change and skips the remaining triggers.
 *
 * A BEFORE trigger therefore pushes the row's key and state onto a stack, and an AFTER trigger pops
 * them. An entry that remains is an open write. If its row is unchanged, the write had no effect,
 * as with INSERT OR IGNORE or the INSERT of an upsert. Otherwise a change was missed. */
#include "sql/capture/log.h"

enum {
    /* A table has at most 2000 columns, and the stack also has two for each column of the key. */
    MAX_VALUE_COLUMNS = 500
};

/* The columns of the stack that hold a row's state, and the expressions for all but the first, each
 * after a comma. */
typedef struct state_columns {
    const char *names;
    const char *values;
} state_columns;

/* Whether two values of the column at @p index are identical if they compare equal. Without an
 * affinity, a column can hold both 1 and 1.0. */
static bool can_store_verbatim(const sql_table *table, size_t index)
{
    const qb_column *column = &table->columns[index];
    return index < MAX_VALUE_COLUMNS && !qb_column_has_no_affinity(column);
}

/* For the first @p column_count columns of the row aliased qbridge. Formatting a value is slow, so
 * only those that cannot be stored verbatim are in an image. */
static state_columns format_state_columns(sql_table *table, size_t column_count)
{
    qb_buffer names = {0};
    qb_buffer values = {0};
    size_t *other_indexes = qb_arena_alloc_array(&table->arena, column_count, sizeof(size_t));
    size_t other_count = 0;
    qb_buffer_add_text(&names, "state");
    for (size_t i = 0; other_indexes && i < column_count; i++) {
        if (can_store_verbatim(table, i)) {
            qb_buffer_printf(&names, ", value_%zu", i);
            qb_buffer_printf(&values, ", qbridge.%s", table->sql[i].quoted);
        } else {
            other_indexes[other_count++] = i;
        }
    }
    if (other_count > 0) {
        qb_buffer_add_text(&names, ", other_values");
        qb_buffer_printf(&values, ", %s",
                         sync_format_sqlite_image(table, "qbridge", other_indexes, other_count));
    }
    return (state_columns){qb_arena_take_text(&table->arena, &names),
                           qb_arena_take_text(&table->arena, &values)};
}

/* Templates for sync_format_key(), of a key column's value before and after a write. */
typedef struct write_keys {
    const char *source;
    const char *target;
} write_keys;

static const write_keys STACK_ENTRY = {"{row}_open.source_{index}", "{row}_open.target_{index}"};

static write_keys get_write_keys(const char *event)
{
    return (write_keys){strcmp(event, "insert") == 0 ? "NEW.{column}" : "OLD.{column}",
                        strcmp(event, "delete") == 0 ? "OLD.{column}" : "NEW.{column}"};
}

/* Expands @p template for each column of the key, with the {source} and {target} of @p keys. */
static const char *format_key(sync_table *table, write_keys keys, const char *template,
                              const char *separator)
{
    const char *column_template = sql_format_template(
        template, SQL_VARS({"source", keys.source}, {"target", keys.target}), &table->table.arena);
    return sync_format_key(&table->table, column_template, separator, table->trigger);
}

static const char *format_state(sync_table *table, write_keys keys, state_columns columns)
{
    sql_table *source = &table->table;
    const char *target_state = sql_format_template(
        strcmp(keys.source, keys.target) == 0
            ? "''"
            : "iif({keeps_key}, '', EXISTS (SELECT 1 FROM {table} AS qbridge WHERE {has_key}))",
        SQL_VARS({"table", source->quoted},
                 {"keeps_key", format_key(table, keys, "{source} IS {target}", " AND ")},
                 {"has_key", format_key(table, keys, "qbridge.{column} = {target}", " AND ")}),
        &source->arena);
    const sql_var *vars = SQL_VARS(
        {"table", source->quoted}, {"values", columns.values}, {"target_state", target_state},
        {"first_key", source->sql[source->key[0]].quoted},
        {"has_key", format_key(table, keys, "{source} IS NOT NULL", " AND ")},
        {"is_automatic", format_key(table, keys, "{source} IS -1", " AND ")},
        {"has_source_key", format_key(table, keys, "qbridge.{column} = {source}", " AND ")});
    return sql_format_template(sql_get_dialect_file(&sql_sqlite, "sync/open_state.sql"), vars,
                               &source->arena);
}

qbr_status sync_create_write_stack(sync_log *log, sync_table *table, qbr_error *error)
{
    sql_table *source = &table->table;
    const sql_var *vars = SQL_VARS(
        {"trigger", table->trigger},
        {"key_columns", sync_format_key(source, "source_{index}, target_{index}", ", ", nullptr)},
        {"state_columns", format_state_columns(source, source->column_count).names});
    return source->arena.failed ? qb_fail_memory(error)
                                : sync_run_script(log, "sync/open_table.sql", vars, error);
}

qbr_status sync_create_push_trigger(sync_log *log, sync_table *table, const char *event,
                                    const char *is_source, const char *statements, qbr_error *error)
{
    sql_table *source = &table->table;
    const write_keys keys = get_write_keys(event);
    const state_columns columns = format_state_columns(source, source->column_count);
    const sql_var *vars = SQL_VARS(
        {"trigger", table->trigger}, {"table", source->quoted}, {"event", event},
        {"is_source", is_source}, {"before_statements", statements},
        {"state_columns", columns.names}, {"state", format_state(table, STACK_ENTRY, columns)},
        /* A BEFORE trigger can open any number of writes before the one that fired it
           takes effect. */
        {"covered", table->before_writer ? "state" : "'covered'"},
        {"written_state", format_state(table, keys, columns)},
        {"written_keys", format_key(table, keys, "{source}, {target}", ", ")});
    return source->arena.failed ? qb_fail_memory(error)
                                : sync_run_script(log, "sync/open_write.sql", vars, error);
}

const char *sync_format_pop(sync_table *table, const char *event)
{
    sql_table *source = &table->table;
    const state_columns columns = format_state_columns(source, source->column_count);
    const char *is_written =
        strcmp(event, "insert") == 0
            ? "(source_{index} IS {source} OR coalesce(source_{index}, -1) = -1)"
            : "source_{index} IS {source}";
    return sql_format_template(
        sql_get_dialect_file(&sql_sqlite, "sync/close_write.sql"),
        SQL_VARS({"trigger", table->trigger}, {"state_columns", columns.names},
                 {"state", format_state(table, STACK_ENTRY, columns)},
                 {"is_written", format_key(table, get_write_keys(event), is_written, " AND ")}),
        &source->arena);
}

qbr_status sync_find_open_write(sync_log *log, const sql_var *vars, bool *is_found,
                                qbr_error *error)
{
    int64_t result = 0;
    *is_found = false;
    if (log->session->dialect != &sql_sqlite)
        return QBR_OK;
    const qbr_status status = sql_execute_template(
        log->session, "SELECT EXISTS (SELECT 1 FROM {trigger}_open)", vars,
        &(sql_statement){.on_row = sql_on_integer_row, .context = &result}, error);
    *is_found = result == 1;
    return status;
}

#define HAD_NO_EFFECT                                                                              \
    "(state IS 'covered' OR state IS NOT NULL AND ({state_columns}) IS (SELECT {state}))"

qbr_status sync_resolve_open_writes(sync_log *log, sync_table *table, bool *is_missed,
                                    qbr_error *error)
{
    sql_table *source = &table->table;
    *is_missed = false;
    bool is_found = false;
    if (sync_find_open_write(log, table->vars, &is_found, error) != QBR_OK)
        return error->status;
    if (!is_found)
        return QBR_OK;
    /* The stack lacks the columns that were added since its capture. */
    sync_layout stored = {0};
    if (sync_read_layout(&stored, sync_find_current_capture(log, source->quoted)->definition,
                         &source->arena, error) != QBR_OK)
        return error->status;
    const state_columns columns =
        format_state_columns(source, qb_min(stored.column_count, source->column_count));
    const sql_var *vars = SQL_VARS({"trigger", table->trigger}, {"state_columns", columns.names},
                                   {"state", format_state(table, STACK_ENTRY, columns)});
    const char *missed_write = nullptr;
    if (source->arena.failed)
        return qb_fail_memory(error);
    if (sync_read_cell(log, "SELECT 1 FROM {trigger}_open WHERE NOT " HAD_NO_EFFECT " LIMIT 1",
                       vars, &missed_write, &source->arena, error) != QBR_OK)
        return error->status;
    *is_missed = missed_write != nullptr;
    return *is_missed ? QBR_OK
                      : sql_execute_template(log->session,
                                             "DELETE FROM {trigger}_open WHERE " HAD_NO_EFFECT,
                                             vars, nullptr, error);
}
