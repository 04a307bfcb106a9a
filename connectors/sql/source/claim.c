/* Selects the next rows: passes over the table, each a sequence of claims. */
#include "sql/commit/participant.h"
#include "sql/source/packed_rows.h"
#include "sql/source/prefetch.h"
#include "sql/source/state.h"

#include <inttypes.h>
#include <stdio.h>

enum {
    LIST_GROWTH_FACTOR = 16,
    LISTED_BATCHES = 10, /* The number of batches in one list of a log. */
    MIN_LISTED_ROWS = 1000,
    MAX_INTEGER_TEXT_SIZE = 127, /* Of an integer key or a row id. */
    MIN_ROWS_FOR_EMPTY_CHECK = 20000,
    /* If fewer rows fit in a batch, one worker reads at a time, to bound memory. */
    MIN_CONCURRENT_BATCH_ROWS = 16,
    SLOW_CLAIM_US = 30000,
    SLOW_ROW_US = 5
};

static qbr_status build_row_list(sql_table_source *source, sql_session *session,
                                 sql_builder *builder, qbr_error *error)
{
    const size_t *cells =
        source->query.lists_keys ? source->query.key_cells : source->query.locator_cells;
    const bool is_integer_list =
        sql_get_list_width(&source->query) == 1 && source->query.cells[*cells]->is_integer;
    sql_statement statement = {.on_row = sql_spool_add,
                               .context = &source->spool,
                               .is_large = true,
                               .cell_limit = is_integer_list ? MAX_INTEGER_TEXT_SIZE : 0};
    sql_builder_reset(builder, session->connection);
    sql_query_select_list(&source->query, builder, source->list_limit);
    if (sql_spool_start(&source->spool, source->options.translator != nullptr, error) != QBR_OK ||
        sql_builder_finish(builder, &statement, error) != QBR_OK)
        return error->status;
    const qbr_status status = sql_run_statements(session, &statement, 1, error);
    return status == QBR_OK && statement.is_truncated
               ? qb_fail(error, QBR_FAILED, "an integer key is too long for the claim statement")
               : status;
}

static qbr_status begin_pass(sql_table_source *source, sql_session *session, sql_builder *builder,
                             qbr_error *error)
{
    source->position.pass++;
    source->pass_row_count = 0;
    source->position.started = false;
    source->position.offset = 0;
    const qbr_status status =
        source->query.uses_list ? build_row_list(source, session, builder, error) : QBR_OK;
    source->in_pass = status == QBR_OK;
    return status;
}

static void update_size_estimates(sql_table_source *source, const sql_attempt *attempt)
{
    const size_t item_count = qb_batch_get_count(attempt->batch);
    const size_t row_capacity =
        item_count > 0 ? attempt->limits.bytes / (attempt->batch->bytes / item_count + 1)
                       : source->row_capacity;
    const size_t recent_max_size = source->max_long_size;
    const size_t max_size = qb_max(attempt->max_long_size, recent_max_size - recent_max_size / 4);
    source->max_long_size = max_size;
    if (item_count > 0)
        source->has_read_items = true;
    source->row_capacity =
        qb_max(1, qb_min(row_capacity, SQL_MAX_RESULT_BYTES / (2 * max_size + 1)));
}

static void advance_position(sql_table_source *source, sql_position *end, bool has_moved)
{
    end->started |= has_moved;
    end->claim++;
    sql_position_copy(&source->position, end);
}

/* A change that committed late can appear anywhere before the position, so a pass over such a log
 * covers the snapshot of one statement: a single claim, or a list once a claim has returned full.
 * The next pass restarts at the head, so the batches of this pass must have been removed first. */
static void end_log_pass(sql_table_source *source, const sql_attempt *attempt,
                         bool is_pass_complete, bool from_start)
{
    const bool is_truncated = source->query.uses_list && source->spool.rows == source->list_limit;
    source->needs_unpack = attempt->needs_unpack;
    if (source->query.uses_list && !is_pass_complete && !attempt->needs_unpack)
        return;
    source->in_pass = false;
    /* While a list is in use, other workers may be reading these members. */
    if (!source->query.uses_list)
        source->query.uses_list = source->query.lists_keys = !is_pass_complete;
    source->list_limit = qb_max(MIN_LISTED_ROWS, qb_min(LISTED_BATCHES * attempt->limits.items,
                                                        SQL_MAX_BUFFERED_LIST_ROWS));
    attempt->batch->ends_round = true;
    attempt->batch->source_state =
        is_pass_complete && from_start && !is_truncated ? QB_DRAINED : QB_MORE;
}

static void finish_claim(sql_table_source *source, const sql_attempt *attempt)
{
    sql_position *end = &attempt->state->end;
    const bool from_start = !source->position.started;
    const bool is_pass_complete =
        source->query.uses_list
            ? end->offset == source->spool.size
            : (attempt->row_count < attempt->requested_count && !attempt->needs_list) ||
                  attempt->at_end;
    const bool streams = source->pool.first_session->connection->driver->supports_streaming;
    advance_position(source, end, attempt->row_count > 0 || source->query.uses_list);
    update_size_estimates(source, attempt);
    if (sql_has_out_of_order_commits(source)) {
        end_log_pass(source, attempt, is_pass_complete, from_start);
        return;
    }
    if (!is_pass_complete)
        return;
    source->in_pass = false;
    if (source->list_limit > 0 && source->spool.rows == source->list_limit)
        source->list_limit =
            qb_min(source->list_limit * LIST_GROWTH_FACTOR,
                   streams ? INT64_MAX / LIST_GROWTH_FACTOR
                           : SQL_MAX_BUFFERED_LIST_ROWS + source->retained_ids.count);
    else /* Rows can appear before the position, so only a claim from the start is conclusive. */
        attempt->batch->source_state =
            from_start || !attempt->select_options.lock ? QB_DRAINED : QB_PASS_ENDED;
}

/* An index scan past many rows that fail --where is several times slower than one table scan. */
static void switch_to_list_if_sparse(sql_table_source *source, const sql_attempt *attempt,
                                     int64_t duration_us)
{
    sql_query *query = &source->query;
    if (query->uses_list || !source->options.where || !attempt->select_options.lock ||
        !query->matches_row_ids || query->table->key_count != 1 || duration_us < SLOW_CLAIM_US ||
        (size_t)duration_us < SLOW_ROW_US * attempt->row_count)
        return;
    query->uses_list = query->lists_keys = true;
    source->in_pass = false;
    source->position.pass++; /* So that a rewind does not use a key as a list offset. */
}

/* If the last key of a full claim is cheap to look up, as for large rows, reserves the key
 * range so that the next claim need not wait for these rows to be read. */
static qbr_status reserve_range(sql_attempt *attempt, sql_session *session, qbr_error *error)
{
    sql_table_source *source = attempt->source;
    const sql_query *query = &source->query;
    const bool is_cheap = attempt->requested_count >= SQL_MIN_OVERLAP_ROWS
                              ? query->dialect->has_fast_offset
                              : attempt->requested_count == source->row_capacity;
    const bool can_find_last_key = is_cheap && source->position.started && !source->options.where &&
                                   !source->options.translator;
    const bool fits_in_memory =
        (source->has_read_items || !query->can_have_packed_rows) &&
        source->row_capacity >= MIN_CONCURRENT_BATCH_ROWS &&
        2 * source->max_long_size * attempt->requested_count <= SQL_MAX_CONCURRENT_RESULT_BYTES;
    if (attempt->limits.prefetch_count == 0 || source->speculation_disabled || !fits_in_memory ||
        !(query->uses_list || can_find_last_key))
        return QBR_OK;
    attempt->is_concurrent = true;
    if (sql_attempt_build(attempt, session, error) != QBR_OK ||
        (!query->uses_list && sql_attempt_find_last(attempt, session, error) != QBR_OK))
        return error->status;
    attempt->is_concurrent =
        query->uses_list ? attempt->state->end.offset < source->spool.size && !attempt->needs_unpack
                         : attempt->last_key.data != nullptr;
    if (attempt->is_concurrent) {
        advance_position(source, &attempt->state->end, true);
        attempt->batch->deferred_count =
            query->uses_list ? attempt->listed_item_count : attempt->requested_count;
    }
    return QBR_OK;
}

qbr_status sql_read_deferred(qb_session *self, qb_batch *batch, qbr_error *error)
{
    sql_source_worker *worker = (sql_source_worker *)self;
    sql_table_source *source = sql_worker_get_source(worker);
    sql_attempt *attempt = &worker->attempt;
    bool too_large = false;
    if (sql_attempt_read(attempt, sql_worker_get_session(&worker->base), &too_large, error) !=
        QBR_OK)
        return error->status;
    /* Rows were inserted, deleted or locked by another job. Continuing could reorder them. */
    const bool has_range_changed =
        attempt->last_key.data &&
        !qb_span_equal(attempt->last_key, qb_buffer_get_span(&attempt->state->end.key));
    if (too_large || has_range_changed || qb_batch_get_count(batch) == 0) {
        source->speculation_disabled = true;
        return qb_fail(error, QBR_TRANSIENT,
                       "the reserved key range changed before the read, which returned %zu rows",
                       qb_batch_get_count(batch));
    }
    update_size_estimates(source, attempt);
    return QBR_OK;
}

/* Reads the rows, reducing `requested_count` until they fit the size limits. */
static qbr_status read_rows(sql_attempt *attempt, sql_session *session, qbr_error *error)
{
    for (bool too_large = false;;) {
        if (sql_attempt_build(attempt, session, error) != QBR_OK ||
            sql_attempt_read(attempt, session, &too_large, error) != QBR_OK)
            return error->status;
        if (attempt->needs_list)
            qb_batch_clear(attempt->batch);
        if (!too_large || attempt->needs_list)
            return QBR_OK;
        const size_t rows_under_cap = attempt->max_long_size > attempt->select_options.size_cap
                                          ? SQL_MAX_RESULT_BYTES / (2 * attempt->max_long_size)
                                          : 0;
        attempt->requested_count =
            qb_max(1, qb_max(attempt->rows_within_limit,
                             qb_min(attempt->requested_count / 2, rows_under_cap)));
        attempt->source->needs_wide_cells = true;
        /* The rows beyond the limit are locked, and the next claim would skip them. */
        if (attempt->select_options.lock && !attempt->batch->cumulative &&
            sql_restart_branch(session, error) != QBR_OK)
            return error->status;
    }
}

/* Checks whether the last pass emptied the table, whose index is then full of dead rows that are
 * slow to scan. */
static qbr_status check_emptied(sql_attempt *attempt, sql_session *session, qbr_error *error)
{
    sql_table_source *source = attempt->source;
    char row_count_text[24];
    int64_t is_empty = 0;
    if (source->in_pass || source->options.keeps_rows ||
        source->pass_row_count < MIN_ROWS_FOR_EMPTY_CHECK ||
        (source->options.where && !source->options.translator) || !session->dialect->check_empty)
        return QBR_OK;
    snprintf(row_count_text, sizeof row_count_text, "%" PRIu64, source->pass_row_count);
    source->pass_row_count = 0;
    const qbr_status status = sql_execute_template(
        session, session->dialect->check_empty,
        SQL_VARS({"table", source->pool.table.quoted}, {"rows", row_count_text}),
        &(sql_statement){.on_row = sql_on_integer_row, .context = &is_empty}, error);
    if (is_empty)
        attempt->batch->source_state = QB_DRAINED;
    return status;
}

/* MariaDB cannot be given a key that has no UTF-8 form, so the next claim can start before that
 * key. If a whole claim consists of such keys, the pass would never end. */
static qbr_status check_key_advances(const sql_attempt *attempt, qbr_error *error)
{
    const sql_position *start = &attempt->source->position;
    if (!attempt->escape_token || attempt->source->query.uses_list || !start->started ||
        attempt->row_count < attempt->requested_count ||
        !qb_span_equal(qb_buffer_get_span(&start->key),
                       qb_buffer_get_span(&attempt->state->end.key)))
        return QBR_OK;
    (void)qb_fail(error, QBR_FAILED,
                  "cannot read past %zu consecutive rows whose keys have no UTF-8 form",
                  attempt->row_count);
    qb_error_set_hint(error, "correct those keys, exclude the rows with --where, or raise --batch");
    return QBR_FAILED;
}

/* The work before a pass that must not be part of a batch's transaction. */
static qbr_status prepare_pass(sql_table_source *source, sql_session *session, sql_builder *builder,
                               qbr_error *error)
{
    if (source->needs_unpack && sql_unpack_log(source, session, error) != QBR_OK)
        return error->status;
    source->needs_unpack = false;
    return sql_scan_bound_update(&source->scan_bound, &source->query, session, builder, error);
}

static qbr_status claim_rows(sql_attempt *attempt, xa_tx *tx, qbr_error *error)
{
    sql_table_source *source = attempt->source;
    sql_session *session = sql_worker_get_session(&attempt->worker->base);
    const int64_t start_time = qb_monotonic_us();
    if (tx && xa_tx_join(tx, &session->resource, error) != QBR_OK)
        return error->status;
    sql_escapes_configure(&source->query.escapes, session);
    if (check_emptied(attempt, session, error) != QBR_OK)
        return error->status;
    if (attempt->batch->source_state == QB_DRAINED)
        return QBR_OK;
    if ((!source->in_pass &&
         begin_pass(source, session, &attempt->state->builder, error) != QBR_OK) ||
        reserve_range(attempt, session, error) != QBR_OK)
        return error->status;
    if (attempt->batch->deferred_count > 0)
        return QBR_OK;
    if ((!(tx && sql_prefetch_take(source, attempt)) &&
         read_rows(attempt, session, error) != QBR_OK) ||
        check_key_advances(attempt, error) != QBR_OK)
        return error->status;
    /* After the last row is deleted, new rows get row ids before the pass's position. */
    if (source->query.reuses_keys && attempt->row_count == attempt->requested_count &&
        sql_attempt_check_end(attempt, session, error) != QBR_OK)
        return error->status;
    finish_claim(source, attempt);
    switch_to_list_if_sparse(source, attempt, qb_monotonic_us() - start_time);
    if (tx && source->in_pass && !attempt->batch->cumulative)
        sql_prefetch_start(source, attempt);
    return QBR_OK;
}

/* Repeats a claim for each character that the server cannot convert to UTF-8. A cumulative batch or
 * an export cannot restart its transaction, and would fail on that row in any case. */
static qbr_status claim_with_escapes(sql_attempt *attempt, xa_tx *tx, qbr_error *error)
{
    sql_table_source *source = attempt->source;
    sql_session *session = sql_worker_get_session(&attempt->worker->base);
    const sql_attempt initial = *attempt;
    qbr_status status =
        sql_escapes_prepare(&source->query.escapes, &source->pool.table, session, error);
    if (status != QBR_OK)
        return status;
    while ((status = claim_rows(attempt, tx, error)) == QBR_ITEM && !attempt->batch->cumulative &&
           !source->options.keeps_rows &&
           (sql_escapes_handle_error(&source->query.escapes, &source->pool.table,
                                     session->connection, error) ||
            sql_escape_children(&source->documents, session->connection, error))) {
        if (tx && sql_restart_branch(session, error) != QBR_OK)
            return error->status;
        *attempt = initial;
    }
    return status;
}

qbr_status sql_claim_batch(qb_session *self, xa_tx *tx, qb_limits limits, qb_batch *batch,
                           qbr_error *error)
{
    sql_source_worker *worker = (sql_source_worker *)self;
    sql_table_source *source = sql_worker_get_source(worker);
    sql_attempt *attempt = &worker->attempt;
    *attempt =
        (sql_attempt){.source = source,
                      .worker = worker,
                      .state = &worker->state,
                      .batch = batch,
                      .limits = limits,
                      .select_options = {.lock = tx != nullptr && !source->options.translator},
                      .requested_count = sql_get_claim_size(source, limits),
                      .now = qb_realtime_ms()};
    const bool starts_pass = tx && !source->in_pass && !batch->cumulative;
    qbr_status status = starts_pass ? prepare_pass(source, sql_worker_get_session(&worker->base),
                                                   &worker->state.builder, error)
                                    : QBR_OK;
    const int64_t start_time = qb_monotonic_us();
    if (status == QBR_OK)
        status = claim_with_escapes(attempt, tx, error);
    source->pass_row_count += qb_batch_get_count(batch) + batch->deferred_count;
    if (qb_batch_get_count(batch) + batch->deferred_count > 0) {
        source->last_rows_at = qb_monotonic_ms();
    } else {
        source->empty_poll_durations_us[1] = source->empty_poll_durations_us[0];
        source->empty_poll_durations_us[0] = (size_t)(qb_monotonic_us() - start_time);
    }
    /* Reading a row can fail only on its encoding, so an invalid value is in the user's SQL. */
    return status == QBR_ITEM ? qb_error_set_status(error, QBR_FAILED) : status;
}
