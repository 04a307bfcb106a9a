/* Prechecks a source's batch for rows that a foreign key references. */
#include "sql/core/precheck.h"
#include "sql/source/state.h"

enum {
    MAX_LOCATOR_SIZE = 1100 /* A row with a longer locator is found when its delete fails. */
};

static bool on_candidate_row(void *candidates, const qb_span *cells, size_t count)
{
    return qb_set_add(candidates, sql_hash_cells(cells, count, 0));
}

static sql_locators get_locators(sql_source_worker *worker, size_t ticket, size_t count)
{
    return (sql_locators){worker->state.locators.items + ticket, count, &worker->state.scratch};
}

static qbr_status find_candidates(sql_source_worker *worker, const qb_batch *batch,
                                  qb_set *candidates, qbr_error *error)
{
    sql_table_source *source = sql_worker_get_source(worker);
    sql_session *session = sql_worker_get_session(&worker->base);
    const size_t count = qb_batch_get_count(batch);
    qbr_status status = QBR_OK;
    sql_set_savepoint(session, true);
    for (size_t offset = 0, chunk_size = 0; offset < count && status == QBR_OK;
         offset += chunk_size) {
        chunk_size = qb_min(source->query.max_rows, count - offset);
        sql_builder_reset(&session->builder, session->connection);
        sql_query_select_locators(
            &source->query, &session->builder,
            get_locators(worker, qb_batch_get_item(batch, offset)->source_index, chunk_size),
            source->reference_precheck.condition);
        status = sql_run_builder(session, &session->builder,
                                 &(sql_statement){.on_row = on_candidate_row,
                                                  .context = candidates,
                                                  .must_finish = true,
                                                  .cell_limit = MAX_LOCATOR_SIZE},
                                 error);
    }
    if (status == QBR_FAILED)
        source->reference_precheck.condition = nullptr;
    return sql_end_optional_savepoint(session, status, error);
}

static qbr_status try_delete_row(sql_source_worker *worker, qb_batch *batch, qb_item *item,
                                 qbr_error *error)
{
    sql_table_source *source = sql_worker_get_source(worker);
    sql_session *session = sql_worker_get_session(&worker->base);
    sql_set_savepoint(session, true);
    sql_builder_reset(&session->builder, session->connection);
    sql_query_remove(&source->query, &session->builder,
                     get_locators(worker, item->source_index, 1));
    sql_statement statement = {.is_reused = session->dialect->match_row_ids[0] != nullptr};
    return sql_finish_row_check(session,
                                sql_run_builder(session, &session->builder, &statement, error),
                                batch, item, error);
}

/* If false, a row that cannot be deleted in isolation might be deletable after the preceding
 * rows. */
static bool are_deletes_independent(const sql_table_source *source)
{
    const sql_table *table = &source->pool.table;
    return !source->options.set && !table->has_triggers && !table->delete_side_effect &&
           !table->has_child_tables && source->documents.level_count == 0;
}

qbr_status sql_precheck_references(qb_session *self, xa_tx *tx, qb_batch *batch, qbr_error *error)
{
    sql_source_worker *worker = (sql_source_worker *)self;
    sql_table_source *source = sql_worker_get_source(worker);
    const size_t count = qb_batch_get_count(batch);
    qb_set candidates = {0};
    size_t false_positive_count = 0;
    bool has_rejected = false;
    qbr_status status = QBR_OK;
    (void)tx;
    if (!(batch->use_savepoints || source->reference_precheck.remaining_batches > 0) ||
        !source->pool.table.is_referenced || !are_deletes_independent(source) ||
        count < SQL_MIN_PRECHECK_ROWS)
        return QBR_OK;
    if (!source->reference_precheck.is_loaded)
        status = sql_fetch_condition(sql_worker_get_session(&worker->base), &source->pool.table,
                                     "catalog/references.sql", &source->query.arena,
                                     &source->reference_precheck.condition, error);
    source->reference_precheck.is_loaded = true;
    if (status == QBR_OK && source->reference_precheck.condition)
        status = find_candidates(worker, batch, &candidates, error);
    for (size_t i = 0; i < count && status == QBR_OK && source->reference_precheck.condition; i++) {
        qb_item *item = qb_batch_get_item(batch, i);
        const qb_span *locator = get_locators(worker, item->source_index, 1).cells;
        if (item->rejection ||
            !qb_set_contains(&candidates, sql_hash_cells(locator, source->query.locator_width, 0)))
            continue;
        status = try_delete_row(worker, batch, item, error);
        if (item->rejection)
            has_rejected = true;
        else if (++false_positive_count == SQL_MAX_FALSE_POSITIVES)
            source->reference_precheck.condition = nullptr;
    }
    qb_set_free(&candidates);
    sql_update_precheck_count(&source->reference_precheck.remaining_batches, has_rejected);
    return batch->arena.failed ? qb_fail_memory(error) : status;
}
