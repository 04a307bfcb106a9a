/* Deleting or updating the rows that were claimed. */
#include "sql/source/loss_guard.h"
#include "sql/source/state.h"

#include <inttypes.h>

enum {
    MIN_RANGE_ROWS = 100
};

/* The state of the rows after an update. */
typedef struct update_result {
    bool still_matching;
    int64_t found_count;
} update_result;

static bool on_update_result(void *context, const qb_span *cells, size_t count)
{
    update_result *result = context;
    result->still_matching |= count > 0 && !qb_span_equal_text(cells[0], "0");
    if (count > 1)
        qb_span_to_int(cells[1], &result->found_count);
    return true;
}

static qbr_status run_removal(sql_source_worker *worker, const qb_batch *batch, sql_locators rows,
                              qbr_error *error)
{
    sql_table_source *source = sql_worker_get_source(worker);
    sql_session *session = sql_worker_get_session(&worker->base);
    sql_builder *builder = &worker->state.builder;
    const bool rechecks = source->options.set && !session->dialect->has_update_returning;
    update_result result = {0};
    const sql_operation operation = source->options.set ? SQL_UPDATE_ROWS : SQL_DELETE_ROWS;
    /* MariaDB's UPDATE does not count an unchanged row. */
    sql_statement statement = {
        .effect = (rechecks ? sql_expect_at_most : sql_expect_exactly)(operation, rows.count),
        .on_row = on_update_result,
        .context = &result,
        .is_reused = source->query.matches_row_ids ||
                     (rows.count == source->query.max_rows && source->query.locator_width == 1)};
    sql_builder_reset(builder, session->connection);
    sql_query_remove(&source->query, builder, rows);
    if (!source->options.set && source->documents.level_count == 0 &&
        sql_can_defer(&source->pool.table, batch) &&
        sql_defer_change(session, builder, statement.effect))
        return QBR_OK;
    if (sql_run_builder(session, builder, &statement, error) != QBR_OK)
        return error->status;
    if (rechecks) {
        statement.effect = (sql_effect){SQL_NO_CHANGE, 0, 0};
        sql_builder_reset(builder, session->connection);
        sql_query_recheck(&source->query, builder, rows);
        if (sql_run_builder(session, builder, &statement, error) != QBR_OK)
            return error->status;
        if (result.found_count != (int64_t)rows.count)
            return qb_fail(error, QBR_FAILED,
                           "--set must not change a row's key on this database: expected %zu rows "
                           "with their old keys, found %" PRId64,
                           rows.count, result.found_count);
    }
    if (!result.still_matching)
        return QBR_OK;
    (void)qb_fail(error, QBR_FAILED,
                  "a row still matches --where after --set, and would be sent again");
    qb_error_set_hint(error, "make --set change what --where tests");
    return QBR_FAILED;
}

/* Deletes adjacent rows as a key range, which is faster than a list of keys. The range excludes the
 * first and last of @p rows, so that the scan stops at a row that is already locked. If the DELETE
 * would wait for a lock or has the wrong count, the range contains a row that this batch did not
 * claim, and @p rows is unchanged. Otherwise @p rows becomes the two excluded rows, stored in
 * @p boundary_locators. */
static qbr_status remove_range(sql_source_worker *worker, sql_locators *rows,
                               qb_span *boundary_locators, qbr_error *error)
{
    sql_table_source *source = sql_worker_get_source(worker);
    sql_session *session = sql_worker_get_session(&worker->base);
    sql_builder *builder = &worker->state.builder;
    const size_t width = source->query.locator_width;
    const qb_span *last = rows->cells + (rows->count - 1) * width;
    sql_statement statement = {.effect = sql_expect_exactly(SQL_DELETE_ROWS, rows->count - 2)};
    sql_builder_reset(builder, session->connection);
    sql_query_remove_range(&source->query, builder, rows->cells, last - width);
    sql_set_savepoint(session, true);
    qbr_status status = sql_run_builder(session, builder, &statement, error);
    if (status == QBR_OK) {
        memcpy(boundary_locators, rows->cells, width * sizeof *boundary_locators);
        memcpy(boundary_locators + width, last, width * sizeof *boundary_locators);
        *rows = (sql_locators){boundary_locators, 2, rows->scratch};
        return sql_end_savepoint(session, true, status, error);
    }
    if (session->connection->is_broken)
        return status;
    source->speculation_disabled = true;
    status = qb_fail(error, QBR_ITEM, "another transaction is modifying the same rows");
    return sql_end_optional_savepoint(session, status, error) == QBR_OK
               ? QBR_OK
               : qb_error_set_status(error, QBR_TRANSIENT);
}

static bool can_remove_range(const sql_table_source *source, const qb_batch *batch, size_t count)
{
    const sql_table *table = &source->pool.table;
    return source->query.dialect->no_wait_prefix && count >= MIN_RANGE_ROWS &&
           count == qb_batch_get_count(batch) && !source->speculation_disabled &&
           !batch->use_savepoints && !source->options.where && !source->options.order_by &&
           !source->options.translator && !table->has_unordered_key && !table->has_triggers &&
           !table->is_referenced;
}

/* Returns the index of the @p nth unrejected item in @p range, or of the first whose key @p failure
 * names, or SIZE_MAX. */
static size_t find_failed_item(const qb_batch *batch, qb_range range, size_t nth,
                               const qbr_error *failure)
{
    qb_span column;
    const qb_span key = sql_parse_failed_value(failure->message, &column);
    for (size_t i = range.from, live_index = 0; i < range.to; i++) {
        const qb_item *item = qb_batch_get_item(batch, i);
        if (!item->rejection &&
            (live_index++ == nth || (key.data && qb_span_equal(item->label, key))))
            return i;
    }
    return SIZE_MAX;
}

static qbr_status check_cascades(sql_table_source *source, qbr_error *error)
{
    sql_worker *observer = &source->observer;
    observer->base = (qb_session){.endpoint = &source->pool.endpoint, .index = 1};
    return sql_worker_connect(&observer->base, error) == QBR_OK
               ? sql_check_cascades(&source->documents, observer->session, error)
               : error->status;
}

qbr_status sql_remove_rows(qb_session *self, xa_tx *tx, qb_batch *batch, qb_range *range,
                           qbr_error *error)
{
    sql_source_worker *worker = (sql_source_worker *)self;
    sql_table_source *source = sql_worker_get_source(worker);
    sql_claim_state *state = &worker->state;
    sql_session *session = sql_worker_get_session(&worker->base);
    const size_t width = source->query.locator_width;
    (void)tx;
    state->selected_locators.count = 0;
    /* The items of a packed row are adjacent, and have the same locator. */
    for (size_t i = range->from, previous_index = SIZE_MAX; i < range->to; i++) {
        const qb_item *item = qb_batch_get_item(batch, i);
        if (item->rejection || item->source_index == previous_index)
            continue;
        QB_VECTOR_ADD_ALL(&state->selected_locators, &state->locators.items[item->source_index],
                          width);
        previous_index = item->source_index;
    }
    if (state->selected_locators.failed)
        return qb_fail_memory(error);
    const size_t count = state->selected_locators.count / width;
    sql_locators rows = {state->selected_locators.items, count, &state->scratch};
    qb_span *boundary_locators =
        rows.cells && can_remove_range(source, batch, count)
            ? qb_arena_alloc_array(&batch->arena, 2 * width, sizeof *boundary_locators)
            : nullptr;
    qbr_status status =
        boundary_locators ? remove_range(worker, &rows, boundary_locators, error) : QBR_OK;
    const bool is_guarded = sql_is_loss_guard_enabled(&source->options);
    int64_t deletion_count = 0;
    sql_set_savepoint(session, batch->use_savepoints);
    if (status == QBR_OK && !source->options.set && source->documents.level_count > 0)
        status = sql_delete_children(&source->documents, session, batch, *range, error);
    if (status == QBR_OK && is_guarded)
        status = sql_count_deletions(&source->loss_watch, session, &source->pool.table,
                                     &deletion_count, error);
    for (size_t offset = 0, chunk_size; offset < rows.count && status == QBR_OK;
         offset += chunk_size) {
        chunk_size = qb_min(source->query.max_rows, rows.count - offset);
        status = run_removal(worker, batch,
                             (sql_locators){rows.cells + offset * width, chunk_size, rows.scratch},
                             error);
    }
    if (status == QBR_OK && is_guarded)
        status = sql_check_deletions(&source->loss_watch, session, &source->pool.table,
                                     deletion_count, rows.count, error);
    if (status == QBR_OK && sql_needs_cascade_check(&source->documents))
        status = check_cascades(source, error);
    if (status == QBR_ITEM && batch->use_savepoints)
        range->failed_index_hint =
            find_failed_item(batch, *range, sql_get_failed_row(session, count), error);
    return sql_end_savepoint(session, batch->use_savepoints, status, error);
}
