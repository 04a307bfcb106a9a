#include "sql/replica/eviction.h"

/* Sets @p columns and @p column_set to the selected columns. */
static qbr_status select_missing_columns(sql_session *session, const sql_table *table,
                                         const qb_span *key, const sql_column_set *present,
                                         qb_column *columns, sql_column_set *column_set,
                                         sql_rows *rows, qbr_error *error)
{
    sql_builder *builder = &session->builder;
    sql_builder_reset(builder, session->connection);
    for (size_t i = 0, present_index = 0; i < table->column_count; i++) {
        if (present && present_index < present->count && present->columns[present_index] == i) {
            present_index++;
        } else if (!table->columns[i].is_generated) {
            sql_add_text(builder, column_set->count > 0 ? ", " : "SELECT ");
            sql_add_text(builder, table->sql[i].read);
            columns[column_set->count] = table->columns[i];
            column_set->columns[column_set->count++] = i;
        }
    }
    sql_add_template(builder, " FROM {table} WHERE ",
                     SQL_VARS({"table", sql_get_scanned_name(table)}));
    sql_add_key_equals(builder, table, key, table->key_count);
    return sql_run_builder(session, builder,
                           &(sql_statement){.on_row = sql_collect_row, .context = rows}, error);
}

/* A cell that was read differs from one that can be written, so the values are converted as for a
 * move between two tables. */
static qbr_status convert_cells(const qb_column *columns, size_t count, qb_span *cells,
                                qb_arena *arena, qbr_error *error)
{
    qb_row_writer *writer = nullptr;
    qb_row_reader reader = {.columns = columns, .count = count};
    qb_message message = {0};
    bool *has_value = qb_arena_alloc_array(arena, count, sizeof *has_value);
    qbr_status status = has_value
                            ? qb_row_writer_open(&writer, columns, count, count, "", nullptr, error)
                            : qb_fail_memory(error);
    if (status == QBR_OK)
        status = qb_row_write(writer, cells, &message, arena, error);
    if (status == QBR_OK)
        status = qb_row_read(&reader, &message, cells, has_value, arena, error);
    for (size_t i = 0; status == QBR_OK && i < count; i++)
        cells[i] = qb_arena_copy(arena, cells[i]);
    qb_row_reader_free(&reader);
    qb_row_writer_free(writer);
    return status;
}

qbr_status sql_read_missing_columns(sql_session *session, const sql_table *table,
                                    const qb_span *key, const sql_row *row, sql_row *out,
                                    qb_arena *arena, qbr_error *error)
{
    *out = (sql_row){0};
    if (row->column_set && sql_row_is_complete(table, row))
        return QBR_OK;
    const size_t width = table->column_count;
    sql_rows rows = {.arena = arena};
    qb_span *cells = qb_arena_alloc_array(arena, width, sizeof *cells);
    qb_column *columns = qb_arena_alloc_array(arena, width, sizeof *columns);
    sql_column_set *column_set =
        qb_arena_alloc_array(arena, 1, sizeof *column_set + width * sizeof(size_t));
    if (arena->failed)
        return qb_fail_memory(error);
    qbr_status status = select_missing_columns(session, table, key, row->column_set, columns,
                                               column_set, &rows, error);
    if (status == QBR_OK && rows.count > 0 && !rows.cells.failed) {
        memcpy(cells, rows.cells.items, column_set->count * sizeof *cells);
        *out = (sql_row){.column_set = column_set, .cells = cells};
        status = convert_cells(columns, column_set->count, cells, arena, error);
    }
    if (arena->failed || rows.cells.failed)
        status = qb_fail_memory(error);
    QB_VECTOR_FREE(&rows.cells);
    return status;
}

static qbr_status save_missing_columns(sql_session *session, sql_postponed *postponed,
                                       sql_postponed_change *change, qbr_error *error)
{
    const sql_edit *edit = &change->edit;
    qb_arena arena = {0};
    sql_row stored_row;
    const qbr_status status = sql_read_missing_columns(session, &edit->target->table, edit->new_key,
                                                       &edit->row, &stored_row, &arena, error);
    if (status == QBR_OK && stored_row.column_set)
        sql_complete_postponed_row(postponed, change, &stored_row);
    qb_arena_free(&arena);
    return status;
}

/* Appends the indexes of the changes whose rows can be evicted. */
static void find_candidates(const sql_postponed *postponed, const sql_replica_table *target,
                            qb_index_vector *indexes)
{
    for (size_t i = 0; i < postponed->changes.count; i++) {
        const sql_postponed_change *change = &postponed->changes.items[i];
        if (change->edit.target != target || change->is_removed)
            continue;
        /* A later change may be of another row than the one that has its key now. */
        if (!change->index_key.data)
            return;
        if (change->edit.new_key && !change->rejection && !change->is_evicted)
            QB_VECTOR_ADD(indexes, i);
    }
}

static qbr_status delete_candidates(sql_replica *replica, sql_postponed *postponed,
                                    const qb_index_vector *indexes, qbr_error *error)
{
    QB_VECTOR(sql_edit) deletions = {0};
    qbr_status status = QBR_OK;
    for (size_t i = 0; i < indexes->count && status == QBR_OK; i++) {
        sql_postponed_change *change = &postponed->changes.items[indexes->items[i]];
        if (!change->edit.replaces_row)
            status = save_missing_columns(replica->inserter.session, postponed, change, error);
        QB_VECTOR_ADD(&deletions,
                      (sql_edit){.target = change->edit.target, .old_key = change->edit.new_key});
    }
    if (status == QBR_OK)
        status = deletions.failed || indexes->failed || postponed->arena.failed
                     ? qb_fail_memory(error)
                     : sql_replica_write(replica, deletions.items,
                                         (qb_range){0, deletions.count, 0}, error);
    QB_VECTOR_FREE(&deletions);
    return status;
}

qbr_status sql_evict_rows(sql_replica *replica, sql_postponed *postponed, sql_replica_table *target,
                          bool *has_evicted, qbr_error *error)
{
    sql_session *session = replica->inserter.session;
    qb_index_vector indexes = {0};
    qbr_status status = QBR_OK;
    find_candidates(postponed, target, &indexes);
    if (indexes.count > 0) {
        sql_set_savepoint(session, true);
        status = sql_end_savepoint(session, true,
                                   delete_candidates(replica, postponed, &indexes, error), error);
    }
    for (size_t i = 0; i < indexes.count && status == QBR_OK; i++)
        *has_evicted = postponed->changes.items[indexes.items[i]].is_evicted = true;
    QB_VECTOR_FREE(&indexes);
    return sql_has_rolled_back(status, error) ? QBR_OK : status;
}
