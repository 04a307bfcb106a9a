#include "sql/capture/zero_columns.h"

#include <stdio.h>

#include "sql/source/zero_signs.h"

static bool has_zero_column(const sql_table *table, size_t index)
{
    return index < SQL_ZERO_INDEX_LIMIT && qb_column_has_no_affinity(&table->columns[index]);
}

/* Concatenates @p template for the {column} and {index} of each column that has a zero column. */
static const char *format_list(sql_table *table, const char *template)
{
    sql_builder list = {0};
    for (size_t i = 0; i < table->column_count; i++) {
        if (!has_zero_column(table, i))
            continue;
        char index[24];
        snprintf(index, sizeof index, "%zu", i);
        sql_add_template(&list, template,
                         SQL_VARS({"column", table->sql[i].quoted}, {"index", index}));
    }
    return qb_arena_take_text(&table->arena, &list.text);
}

void sync_set_zero_variables(sync_table *table)
{
    static const char *const lists[][2] = {
        {"old_zero_columns", ", " SQL_OLD_ZERO_PREFIX "{index}"},
        {"new_zero_columns", ", " SQL_NEW_ZERO_PREFIX "{index}"},
        {"old_zeros", ", iif(OLD.{column} = 0, OLD.{column}, NULL)"},
        {"row_zeros", ", iif(qbridge.{column} = 0, qbridge.{column}, NULL)"}};
    const char *list = nullptr;
    for (size_t i = 0; i < QB_COUNT(lists); i++) {
        list = format_list(&table->table, lists[i][1]);
        sync_set_variable(table, lists[i][0], list);
    }
    sync_set_template_variable(table, "join_new_row",
                               list && *list ? " LEFT JOIN {table} AS qbridge ON {is_new}" : "");
}

static qbr_status add_missing_column(sync_log *log, const char *prefix, size_t index,
                                     qb_arena *arena, qbr_error *error)
{
    char name[SYNC_NAME_SIZE];
    const char *row = nullptr;
    snprintf(name, sizeof name, "%s%zu", prefix, index);
    const sql_var *vars =
        SQL_VARS({"log", log->qualified_name}, {"log_name", log->name}, {"column", name});
    if (sync_read_cell(log, "SELECT 1 FROM pragma_table_info({:log_name}) WHERE name = {:column}",
                       vars, &row, arena, error) != QBR_OK)
        return error->status;
    return row ? QBR_OK : sync_run_script(log, "sync/zero_column.sql", vars, error);
}

qbr_status sync_add_zero_columns(sync_log *log, sync_table *table, qbr_error *error)
{
    qb_arena *arena = &table->table.arena;
    for (size_t i = 0; i < table->table.column_count; i++)
        if (has_zero_column(&table->table, i) &&
            (add_missing_column(log, SQL_OLD_ZERO_PREFIX, i, arena, error) != QBR_OK ||
             add_missing_column(log, SQL_NEW_ZERO_PREFIX, i, arena, error) != QBR_OK))
            return error->status;
    return QBR_OK;
}
