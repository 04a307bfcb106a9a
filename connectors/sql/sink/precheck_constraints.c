#include "sql/sink/precheck_constraints.h"

#include <stdio.h>

#include "sql/core/precheck.h"

enum {
    NUMBER_SIZE = 24
};

static qbr_status load_constraints(sql_constraints *constraints, sql_session *session,
                                   const sql_table *table, qbr_error *error)
{
    const char *condition = nullptr;
    const qbr_status status = sql_fetch_condition(session, table, "catalog/constraints.sql",
                                                  &constraints->arena, &condition, error);
    constraints->is_loaded = true;
    constraints->input_table.sql = qb_arena_alloc_array(
        &constraints->arena, table->column_count + 1, sizeof *constraints->input_table.sql);
    constraints->column_indexes = qb_arena_alloc_array(&constraints->arena, table->column_count + 1,
                                                       sizeof *constraints->column_indexes);
    if (!condition || constraints->arena.failed)
        return status;
    constraints->condition = condition;
    constraints->input_table.sql[constraints->input_table.column_count++] = (sql_column){
        .quoted = "qbridge_row", .type = "int4", .is_integer = true, .is_scalar = true};
    for (size_t i = 0; i < table->column_count; i++) {
        if (strstr(condition, table->columns[i].name.data)) {
            constraints->column_indexes[constraints->input_table.column_count] = i;
            constraints->input_table.sql[constraints->input_table.column_count++] = table->sql[i];
        }
    }
    return status;
}

/* A column that takes its default is passed as NULL, which violates no constraint. */
static const qb_span *project_row(const sql_constraints *constraints, const sql_row *row,
                                  qb_arena *arena)
{
    qb_span *cells =
        qb_arena_alloc_array(arena, constraints->input_table.column_count, sizeof *cells);
    char number[NUMBER_SIZE];
    snprintf(number, sizeof number, "%zu", row->item_index);
    if (cells)
        cells[0] = qb_arena_copy(arena, qb_span_from_text(number));
    for (size_t i = 1, k = 0; cells && i < constraints->input_table.column_count; i++) {
        while (k < row->column_set->count &&
               row->column_set->columns[k] < constraints->column_indexes[i])
            k++;
        if (k < row->column_set->count &&
            row->column_set->columns[k] == constraints->column_indexes[i])
            cells[i] = row->cells[k];
    }
    return cells;
}

static bool on_candidate_row(void *context, const qb_span *cells, size_t count)
{
    qb_index_vector *candidates = context;
    int64_t item_index = 0;
    if (sql_on_integer_row(&item_index, cells, count))
        /* If this fails, the row's insert reports the violation. */
        QB_VECTOR_ADD(candidates, (size_t)item_index);
    return true;
}

static qbr_status query_candidates(const sql_constraints *constraints, sql_inserter *inserter,
                                   const sql_row *rows, size_t count, qb_index_vector *candidates,
                                   qbr_error *error)
{
    sql_session *session = inserter->session;
    sql_builder *builder = &session->builder;
    sql_builder_reset(builder, session->connection);
    for (size_t i = 0; i < constraints->input_table.column_count; i++)
        qb_buffer_printf(&builder->text, "%s%s", i > 0 ? ", " : "WITH qbridge (",
                         constraints->input_table.sql[i].quoted);
    sql_add_text(builder, ") AS (");
    sql_add_rows(inserter, builder, &constraints->input_table, rows, count, true);
    sql_add_user_fragment(builder, ") SELECT qbridge_row FROM qbridge WHERE ",
                          constraints->condition, "");
    return sql_run_builder(session, builder,
                           &(sql_statement){.on_row = on_candidate_row,
                                            .context = candidates,
                                            .cell_limit = NUMBER_SIZE},
                           error);
}

static qbr_status find_candidates(sql_constraints *constraints, sql_inserter *inserter,
                                  const sql_row *rows, const qb_batch *batch,
                                  qb_index_vector *candidates, qbr_error *error)
{
    sql_session *session = inserter->session;
    const size_t width = constraints->input_table.column_count;
    const size_t max_rows =
        session->dialect->has_unnest ? SIZE_MAX : qb_max(1, session->dialect->max_params / width);
    qb_arena arena = {0};
    size_t count = 0;
    sql_column_set *column_set =
        qb_arena_alloc_array(&arena, 1, sizeof *column_set + width * sizeof *column_set->columns);
    sql_row *projected_rows =
        qb_arena_alloc_array(&arena, qb_batch_get_count(batch), sizeof *projected_rows);
    for (size_t i = 0; column_set && i < width; i++)
        column_set->columns[column_set->count++] = i;
    for (size_t i = 0; projected_rows && i < qb_batch_get_count(batch); i++)
        if (!qb_batch_get_item(batch, i)->rejection)
            projected_rows[count++] = (sql_row){
                .column_set = column_set, .cells = project_row(constraints, &rows[i], &arena)};
    qbr_status status = arena.failed ? qb_fail_memory(error) : QBR_OK;
    sql_set_savepoint(session, true);
    for (size_t offset = 0, chunk_size = 0; offset < count && status == QBR_OK;
         offset += chunk_size) {
        chunk_size = qb_min(max_rows, count - offset);
        status = query_candidates(constraints, inserter, projected_rows + offset, chunk_size,
                                  candidates, error);
    }
    qb_arena_free(&arena);
    if (status == QBR_FAILED)
        constraints->condition = nullptr;
    return sql_end_optional_savepoint(session, status, error);
}

qbr_status sql_precheck_constraints(sql_constraints *constraints, sql_inserter *inserter,
                                    const sql_row *rows, qb_batch *batch, bool *has_rejected,
                                    qbr_error *error)
{
    const sql_table *table = inserter->table;
    const size_t count = qb_batch_get_count(batch);
    qb_index_vector candidates = {0};
    size_t false_positive_count = 0;
    /* In such a table, a row that fails in isolation might succeed after the preceding rows. */
    if (table->has_triggers || table->is_referenced || !table->supports_bulk_load ||
        count < SQL_MIN_PRECHECK_ROWS)
        return QBR_OK;
    qbr_status status = constraints->is_loaded
                            ? QBR_OK
                            : load_constraints(constraints, inserter->session, table, error);
    if (status == QBR_OK && constraints->condition)
        status = find_candidates(constraints, inserter, rows, batch, &candidates, error);
    for (size_t i = 0; i < candidates.count && status == QBR_OK && constraints->condition; i++) {
        const size_t item_index = candidates.items[i];
        if (item_index >= count || qb_batch_get_item(batch, item_index)->rejection)
            continue;
        sql_set_savepoint(inserter->session, true);
        status = sql_finish_row_check(inserter->session,
                                      sql_insert_rows(inserter, &rows[item_index], 1, error), batch,
                                      qb_batch_get_item(batch, item_index), error);
        if (qb_batch_get_item(batch, item_index)->rejection)
            *has_rejected = true;
        else if (++false_positive_count == SQL_MAX_FALSE_POSITIVES)
            constraints->condition = nullptr;
    }
    QB_VECTOR_FREE(&candidates);
    return batch->arena.failed ? qb_fail_memory(error) : status;
}

void sql_constraints_free(sql_constraints *constraints)
{
    qb_arena_free(&constraints->arena);
    *constraints = (sql_constraints){0};
}
