/* --on-conflict in standard SQL, for a database with no upsert that is safe to use. */
#include "sql/sink/insert.h"

#include "sql/core/local_time.h"
#include "sql/sink/read_back.h"

static bool on_row_found(void *found, const qb_span *cells, size_t count)
{
    (void)cells, (void)count;
    return *(bool *)found = true;
}

static qbr_status run_on_key(sql_inserter *inserter, const qb_span *key, sql_statement *statement,
                             qbr_error *error)
{
    sql_builder *builder = &inserter->builders[0];
    sql_add_text(builder, " WHERE ");
    sql_add_key_equals(builder, inserter->table, key, inserter->table->key_count);
    return sql_builder_finish(builder, statement, error) == QBR_OK
               ? sql_run_row_write(inserter->session, inserter->table, statement, error)
               : error->status;
}

qbr_status sql_look_up_key(sql_inserter *inserter, const qb_span *key, bool *found,
                           qbr_error *error)
{
    *found = false;
    sql_builder_reset(&inserter->builders[0], inserter->session->connection);
    sql_add_template(&inserter->builders[0], "SELECT 1 FROM {table}",
                     SQL_VARS({"table", sql_get_scanned_name(inserter->table)}));
    return run_on_key(inserter, key, &(sql_statement){.on_row = on_row_found, .context = found},
                      error);
}

qbr_status sql_select_expected_columns(sql_inserter *inserter, const sql_row *row,
                                       const qb_span *key, sql_rows *out, qbr_error *error)
{
    sql_builder *builder = &inserter->builders[0];
    sql_builder_reset(builder, inserter->session->connection);
    sql_add_expected_columns(builder, "SELECT ", inserter->table, row);
    sql_add_template(builder, " FROM {table}",
                     SQL_VARS({"table", sql_get_scanned_name(inserter->table)}));
    return run_on_key(
        inserter, key,
        &(sql_statement){.on_row = sql_collect_row, .context = out, .is_reused = true}, error);
}

/* Starts an UPDATE for @p row. Returns false if there is no column to assign. */
static bool add_update(sql_inserter *inserter, const sql_row *row, bool with_key)
{
    sql_builder *builder = &inserter->builders[0];
    bool has_assignment = false;
    sql_builder_reset(builder, inserter->session->connection);
    sql_add_verb(builder, inserter->table, SQL_UPDATE_ROWS);
    sql_add_template(builder, " {table}",
                     SQL_VARS({"table", sql_get_scanned_name(inserter->table)}));
    for (size_t i = 0; i < row->column_set->count; i++) {
        const sql_column *column = &inserter->table->sql[row->column_set->columns[i]];
        if (column->is_immutable ||
            (column->in_key && !with_key &&
             !sql_update_assigns_key_column(inserter, row->column_set->columns[i])))
            continue;
        qb_buffer_printf(&builder->text, "%s%s = ", has_assignment ? ", " : " SET ",
                         column->quoted);
        sql_add_value(builder, column, row->cells[i]);
        has_assignment = true;
    }
    return has_assignment;
}

qbr_status sql_resolve_conflict(sql_inserter *inserter, const sql_row *row, bool *found,
                                qbr_error *error)
{
    sql_statement update = {.effect = sql_expect_at_most(SQL_UPDATE_ROWS, 1)};
    qb_arena_clear(&inserter->arena);
    const qb_span *key = sql_row_get_key(inserter->table, row, &inserter->arena);
    if (!key)
        return inserter->arena.failed ? qb_fail_memory(error) : QBR_OK;
    if (inserter->conflict == SQL_CONFLICT_UPDATE && add_update(inserter, row, false)) {
        const qbr_status status = run_on_key(inserter, key, &update, error);
        /* Some databases do not count a row that already had the values. */
        if (status != QBR_OK || (*found = update.affected_rows > 0))
            return status;
        if (sql_look_up_key(inserter, key, found, error) != QBR_OK)
            return error->status;
        /* The row may instead have been inserted concurrently, with other values. */
        if (!inserter->session->connection->omits_unchanged_rows &&
            !inserter->table->reads_back_rows)
            update.effect = sql_expect_exactly(SQL_UPDATE_ROWS, 1);
        return *found && add_update(inserter, row, false)
                   ? run_on_key(inserter, key, &update, error)
                   : QBR_OK;
    }
    return sql_look_up_key(inserter, key, found, error);
}

qbr_status sql_check_keys_removed(sql_session *session, const sql_table *table, const qb_span *keys,
                                  size_t key_count, sql_operation operation, qbr_error *error)
{
    bool is_found = false;
    if (table->has_triggers &&
        sql_run_on_keys(session, table, "SELECT 1", keys, key_count,
                        (sql_statement){.on_row = on_row_found, .context = &is_found},
                        error) != QBR_OK)
        return error->status;
    return is_found ? sql_check_effect(sql_expect_exactly(operation, 1), 0, error) : QBR_OK;
}

qbr_status sql_update_key(sql_inserter *inserter, const qb_span *key, const sql_row *row,
                          qbr_error *error)
{
    sql_session *session = inserter->session;
    sql_statement update = {.effect = sql_expect_at_most(SQL_UPDATE_ROWS, 1)};
    if (!add_update(inserter, row, true))
        return QBR_OK;
    if (run_on_key(inserter, key, &update, error) != QBR_OK)
        return error->status;
    return update.affected_rows > 0 || session->connection->omits_unchanged_rows
               ? QBR_OK
               : sql_check_keys_removed(session, inserter->table, key, 1, SQL_UPDATE_ROWS, error);
}
