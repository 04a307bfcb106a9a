#include <stdlib.h>

#include "base/set.h"
#include "message/row.h"
#include "sql/commit/session_pool.h"
#include "sql/core/precheck.h"
#include "sql/sink/document.h"
#include "sql/sink/partial_row.h"
#include "sql/sink/precheck_constraints.h"
#include "sql/sink/read_back.h"
#include "sql/sink/sequence.h"

typedef struct sink_worker {
    sql_worker base;
    qb_row_reader reader;
    qb_row_mapper mapper;
    sql_row *staged_rows; /* One for each item, in the batch's arena. */
    sql_row_vector selected_rows;
    sql_inserter inserter;
    sql_document_sink documents;
    sql_constraints constraints;
    bool is_independent;
    bool has_partial_rows; /* In `staged_rows`, under SQL_CONFLICT_UPDATE. */
    qb_set dry_run_keys;   /* Hashes of the keys that a dry run would have inserted. */
} sink_worker;

typedef struct table_sink {
    sql_session_pool pool;
    sql_conflict_policy conflict;
    qb_mapping_options mapping;
    int64_t highest_key; /* Of the rows that this job has begun to insert. */
    /* The number of batches still to precheck for duplicate keys, and for constraint violations. */
    _Atomic int key_precheck_count;
    _Atomic int constraint_precheck_count;
} table_sink;

/* Under SQL_CONFLICT_UPDATE, rejects @p item if @p row can neither be inserted nor select a row. */
static void check_required_columns(const sql_table *table, const sql_row *row, qb_batch *batch,
                                   qb_item *item)
{
    const qb_column *missing_column = sql_find_missing_column(table, row->column_set);
    qbr_error reason;
    if (!missing_column || sql_row_get_key(table, row, &batch->arena))
        return;
    (void)qb_fail_missing_value(missing_column, &reason);
    qb_batch_reject(batch, item, &reason);
}

static qbr_status configure_mapper(const table_sink *sink, sink_worker *worker, qbr_error *error)
{
    const sql_session_pool *pool = &sink->pool;
    sql_document_sink *documents = &worker->documents;
    if (pool->config.includes && documents->level_count == 0 &&
        sql_document_sink_plan(documents, &pool->document_schema, &sink->mapping, sink->conflict,
                               pool->config.allows_rounding, error) != QBR_OK) {
        sql_document_sink_free(documents);
        return error->status;
    }
    if (pool->config.includes)
        qb_row_reader_set_columns(&worker->reader, documents->levels[0].columns,
                                  documents->levels[0].column_count);
    else
        qb_row_reader_set_columns(&worker->reader, pool->table.columns, pool->table.column_count);
    worker->reader.allows_rounding = pool->config.allows_rounding;
    worker->reader.allows_missing_values = sink->conflict == SQL_CONFLICT_UPDATE;
    return qb_row_mapper_configure(&worker->mapper, &sink->mapping, &worker->reader, error);
}

/* The buffers of one batch's staging. `cells` and `has_value` have an element for each column of
 * the reader. */
typedef struct row_stager {
    qb_span *cells;
    bool *has_value;
    const sql_column_set *column_set; /* Of the previous row. */
} row_stager;

static qbr_status stage_item(sink_worker *worker, row_stager *stager, qb_batch *batch, size_t index,
                             qbr_error *error)
{
    const table_sink *sink = (table_sink *)worker->base.base.endpoint;
    const sql_table *table = &sink->pool.table;
    sql_session *session = sql_worker_get_session(&worker->base);
    qb_item *item = qb_batch_get_item(batch, index);
    sql_row *row = &worker->staged_rows[index];
    if (sql_check_row_size(session, item->message.body.size, error) != QBR_OK ||
        qb_row_mapper_read(&worker->mapper, &item->message, stager->cells, stager->has_value,
                           &batch->arena, error) != QBR_OK)
        return error->status;
    *row = sql_row_compact(stager->cells, stager->has_value, table->column_count,
                           stager->column_set, &batch->arena);
    row->item_index = index;
    sql_set_expected_cells(row, table, stager->cells, stager->has_value, sink->conflict,
                           &batch->arena);
    if (!row->column_set || batch->arena.failed)
        return qb_fail_memory(error);
    if (row->column_set != stager->column_set &&
        sql_check_sequence_privileges(session, table, row->column_set, error) != QBR_OK)
        return error->status;
    stager->column_set = row->column_set;
    if (sink->conflict == SQL_CONFLICT_UPDATE && row->column_set->count < table->column_count) {
        worker->has_partial_rows |= sql_is_partial(table, row->column_set);
        check_required_columns(table, row, batch, item);
    }
    return sink->pool.config.includes
               ? sql_stage_document(&worker->documents, session, row, stager->cells,
                                    stager->has_value, batch, error)
               : QBR_OK;
}

static qbr_status stage_batch(qb_session *self, qb_batch *batch, qbr_error *error)
{
    const table_sink *sink = (table_sink *)self->endpoint;
    sink_worker *worker = (sink_worker *)self;
    sql_session *session = sql_worker_get_session(&worker->base);
    const size_t count = qb_batch_get_count(batch);
    if (configure_mapper(sink, worker, error) != QBR_OK)
        return error->status;
    row_stager stager = {
        .cells = qb_arena_alloc_array(&batch->arena, worker->reader.count, sizeof(qb_span)),
        .has_value = qb_arena_alloc_array(&batch->arena, worker->reader.count, sizeof(bool))};
    worker->staged_rows = qb_arena_alloc_array(&batch->arena, count, sizeof *worker->staged_rows);
    worker->has_partial_rows = false;
    sql_document_sink_begin_batch(&worker->documents);
    for (size_t i = 0; i < count && !batch->arena.failed; i++) {
        qb_item *item = qb_batch_get_item(batch, i);
        const qbr_status status =
            item->rejection ? QBR_OK : stage_item(worker, &stager, batch, i, error);
        if (status == QBR_ITEM)
            qb_batch_reject(batch, item, error);
        else if (status != QBR_OK)
            return status;
    }
    if (batch->arena.failed)
        return qb_fail_memory(error);
    if (qb_batch_count_accepted(batch, (qb_range){0, count, 0}) > 0)
        return QBR_OK;
    /* A batch with no rows to insert runs no later version check, and its messages may match the
     * table's current definition. */
    return sql_check_table_version(session, error) == QBR_OK
               ? sql_check_document_versions(session, &sink->pool.document_schema, error)
               : error->status;
}

/* A batch whose keys all exceed those of earlier batches cannot conflict with them. A row that
 * takes a default, such as from a sequence, depends on the insert order. */
static bool is_batch_independent(qb_session *self, const qb_batch *batch)
{
    table_sink *sink = (table_sink *)self->endpoint;
    const sql_table *table = &sink->pool.table;
    sink_worker *worker = (sink_worker *)self;
    const sql_row *rows = worker->staged_rows;
    const int64_t highest_before = sink->highest_key;
    bool are_keys_higher = true;
    worker->is_independent = false;
    /* Later batches could exhaust a connection pool, and then wait for this batch. */
    if (sink->pool.sink.serial_puts || sink->pool.first_session->connection->is_pooled ||
        table->key_count != 1 || !table->sql[table->key[0]].is_integer || table->has_other_keys ||
        table->is_referenced || sink->pool.config.includes ||
        sink->conflict != SQL_CONFLICT_REJECT ||
        (batch->use_savepoints && !table->supports_bulk_load))
        return false;
    for (size_t i = 0; i < qb_batch_get_count(batch); i++) {
        int64_t key = INT64_MAX; /* If the key is unknown, no later batch is independent. */
        if (qb_batch_get_item(batch, i)->rejection)
            continue;
        if (rows[i].column_set->count == table->column_count)
            qb_span_to_int(rows[i].cells[table->key[0]], &key);
        are_keys_higher &= key > highest_before && key < INT64_MAX;
        sink->highest_key = key > sink->highest_key ? key : sink->highest_key;
    }
    return worker->is_independent = are_keys_higher;
}

static sql_inserter *get_inserter(table_sink *sink, sink_worker *worker)
{
    sql_inserter *inserter = &worker->inserter;
    inserter->session = sql_worker_get_session(&worker->base);
    inserter->table = &sink->pool.table;
    inserter->conflict = sink->conflict;
    inserter->update_first =
        sink->conflict == SQL_CONFLICT_UPDATE ? SQL_UPDATE_FIRST_IF_NEEDED : SQL_UPDATE_FIRST_NEVER;
    inserter->may_defer = inserter->locates_failed_row = false;
    return inserter;
}

/* Fails with QBR_ITEM if @p row can only be an update, and there would be no row to update. */
static qbr_status preview_row(table_sink *sink, sink_worker *worker, const sql_row *row,
                              qb_arena *arena, bool is_dry_run, qbr_error *error)
{
    const sql_table *table = &sink->pool.table;
    const qb_column *missing_column = sql_find_missing_column(table, row->column_set);
    const qb_span *key = sql_row_get_key(table, row, arena);
    if (!key)
        return arena->failed ? qb_fail_memory(error) : QBR_OK;
    const uint64_t key_hash = sql_hash_cells(key, table->key_count, 0);
    if (!missing_column)
        return !is_dry_run || qb_set_add(&worker->dry_run_keys, key_hash) ? QBR_OK
                                                                          : qb_fail_memory(error);
    bool is_found = qb_set_contains(&worker->dry_run_keys, key_hash);
    if (!is_found && sql_look_up_key(get_inserter(sink, worker), key, &is_found, error) != QBR_OK)
        return error->status;
    return is_found ? QBR_OK : qb_fail_missing_value(missing_column, error);
}

static qbr_status preview_batch(qb_session *self, qb_batch *batch, bool is_dry_run,
                                qbr_error *error)
{
    table_sink *sink = (table_sink *)self->endpoint;
    sink_worker *worker = (sink_worker *)self;
    for (size_t i = 0; sink->conflict == SQL_CONFLICT_UPDATE && i < qb_batch_get_count(batch);
         i++) {
        qb_item *item = qb_batch_get_item(batch, i);
        if (item->rejection)
            continue;
        const qbr_status status =
            preview_row(sink, worker, &worker->staged_rows[i], &batch->arena, is_dry_run, error);
        if (status == QBR_ITEM)
            qb_batch_reject(batch, item, error);
        else if (status != QBR_OK || !is_dry_run)
            return status;
    }
    return QBR_OK;
}

static qbr_status precheck_batch(qb_session *self, xa_tx *tx, qb_batch *batch, qbr_error *error)
{
    table_sink *sink = (table_sink *)self->endpoint;
    sink_worker *worker = (sink_worker *)self;
    sql_session *session = sql_worker_get_session(&worker->base);
    const bool checks_keys = batch->use_savepoints || sink->key_precheck_count > 0;
    const bool checks_constraints = batch->use_savepoints || sink->constraint_precheck_count > 0;
    bool has_duplicate_keys = false;
    bool has_violations = false;
    if (sink->conflict != SQL_CONFLICT_REJECT || !(checks_keys || checks_constraints))
        return QBR_OK;
    if (xa_tx_join(tx, &session->resource, error) != QBR_OK ||
        (checks_keys && sql_precheck_keys(session, &sink->pool.table, worker->staged_rows, batch,
                                          &has_duplicate_keys, error) != QBR_OK) ||
        (checks_constraints &&
         sql_precheck_constraints(&worker->constraints, get_inserter(sink, worker),
                                  worker->staged_rows, batch, &has_violations, error) != QBR_OK))
        return error->status;
    sql_update_precheck_count(&sink->key_precheck_count, has_duplicate_keys);
    sql_update_precheck_count(&sink->constraint_precheck_count, has_violations);
    return QBR_OK;
}

/* Returns the item index of the row that the database reports, or of the first row with the value
 * that @p failure names, or SIZE_MAX. */
static size_t find_failed_item(const sql_inserter *inserter, const sql_row_vector *rows,
                               const qbr_error *failure)
{
    const sql_table *table = inserter->table;
    const size_t row_index = sql_get_failed_row(inserter->session, rows->count);
    if (row_index != SIZE_MAX)
        return rows->items[row_index].item_index;
    qb_span name;
    const qb_span value = sql_parse_failed_value(failure->message, &name);
    const size_t column = name.data ? qb_column_find(table->columns, table->column_count, name) : 0;
    for (size_t i = 0; value.data && i < rows->count; i++) {
        const sql_row *row = &rows->items[i];
        for (size_t k = 0; k < row->column_set->count; k++)
            if (row->column_set->columns[k] == column && qb_span_equal(row->cells[k], value))
                return row->item_index;
    }
    return SIZE_MAX;
}

static qbr_status write_selected_rows(sink_worker *worker, const qb_batch *batch,
                                      bool uses_savepoint, qb_range *range, qbr_error *error)
{
    sql_inserter *inserter = &worker->inserter;
    sql_set_savepoint(inserter->session, uses_savepoint);
    const qbr_status status =
        sql_insert_rows(inserter, worker->selected_rows.items, worker->selected_rows.count, error);
    range->failed_index_hint = inserter->failed_index_hint;
    if (status == QBR_ITEM && batch->use_savepoints && range->failed_index_hint == SIZE_MAX)
        range->failed_index_hint = find_failed_item(inserter, &worker->selected_rows, error);
    return sql_end_savepoint(inserter->session, uses_savepoint, status, error);
}

static qbr_status put_documents(table_sink *sink, sink_worker *worker, qb_batch *batch,
                                qb_range *range, qbr_error *error)
{
    sql_inserter *inserter = get_inserter(sink, worker);
    sql_session *session = inserter->session;
    if (sink->conflict == SQL_CONFLICT_UPDATE)
        inserter->update_first = SQL_UPDATE_FIRST_ALWAYS;
    sql_set_savepoint(session, batch->use_savepoints);
    qbr_status status = sql_insert_documents(&worker->documents, inserter, batch, *range, error);
    range->failed_index_hint = inserter->failed_index_hint;
    status = sql_end_savepoint(session, batch->use_savepoints, status, error);
    if (status != QBR_OK)
        return status;
    batch->discarded_count += inserter->discarded_count;
    return sql_check_document_versions(session, &sink->pool.document_schema, error);
}

static qbr_status put_batch(qb_session *self, xa_tx *tx, qb_batch *batch, qb_range *range,
                            qbr_error *error)
{
    table_sink *sink = (table_sink *)self->endpoint;
    sink_worker *worker = (sink_worker *)self;
    sql_inserter *inserter = get_inserter(sink, worker);
    sql_session *session = sql_worker_get_session(&worker->base);
    if (xa_tx_join(tx, &session->resource, error) != QBR_OK)
        return error->status;
    if (sink->pool.config.includes)
        return put_documents(sink, worker, batch, range, error);
    worker->selected_rows.count = 0;
    for (size_t i = range->from; i < range->to; i++)
        if (!qb_batch_get_item(batch, i)->rejection)
            QB_VECTOR_ADD(&worker->selected_rows, worker->staged_rows[i]);
    if (worker->selected_rows.failed)
        return qb_fail_memory(error);
    inserter->may_defer = worker->is_independent && sql_can_defer(inserter->table, batch);
    inserter->locates_failed_row = batch->use_savepoints && session->dialect->insert_until_error &&
                                   sink->conflict == SQL_CONFLICT_REJECT &&
                                   !inserter->table->has_triggers &&
                                   !inserter->table->has_conflict_clause;
    /* An upsert of many rows is much faster than an UPDATE of each, but the defaults of a partial
     * row may violate a constraint that the existing row satisfies. */
    const bool may_retry = worker->has_partial_rows && session->dialect->has_savepoints;
    qbr_status status =
        write_selected_rows(worker, batch, batch->use_savepoints || may_retry, range, error);
    if (may_retry && sql_has_rolled_back(status, error) && error->cause != QBR_CAUSE_MISFIT) {
        inserter->update_first = SQL_UPDATE_FIRST_ALWAYS;
        status = write_selected_rows(worker, batch, true, range, error);
    }
    batch->put_deferred = inserter->may_defer;
    if (status == QBR_OK)
        batch->discarded_count += inserter->discarded_count;
    return status;
}

static qbr_status check_table(const table_sink *sink, const sql_table *table, qbr_error *error)
{
    if (sink->conflict == SQL_CONFLICT_UPDATE && table->key_count == 0)
        return qb_fail(error, QBR_FAILED,
                       "the table has no primary or unique key, which --on-conflict update needs");
    return sql_check_operation(sink->pool.first_session, table, SQL_INSERT_ROWS, error);
}

static qbr_status plan_sink(sql_session_pool *pool, qbr_error *error)
{
    const table_sink *sink = (table_sink *)pool;
    for (size_t i = 0; i < pool->table.key_count; i++)
        pool->table.columns[pool->table.key[i]].selects_row = sink->conflict != SQL_CONFLICT_REJECT;
    qb_session *worker = pool->endpoint.sessions;
    do {
        sql_constraints_free(&((sink_worker *)worker)->constraints);
        sql_document_sink_free(&((sink_worker *)worker)->documents);
    } while ((worker = worker->next));
    if (qb_set_epoch_columns(&sink->mapping, pool->table.columns, pool->table.column_count,
                             error) != QBR_OK ||
        configure_mapper(sink, (sink_worker *)pool->endpoint.sessions, error) != QBR_OK)
        return error->status;
    pool->sink.serial_puts = pool->first_session->dialect->overlap == SQL_OVERLAP_SINGLE_WRITER;
    if (pool->sink.serial_puts)
        pool->endpoint.max_sessions = 2;
    for (size_t i = 1; i < pool->document_schema.tables.count; i++) {
        const sql_table *table = pool->document_schema.tables.items[i].table;
        if (check_table(sink, table, error) != QBR_OK) {
            qb_error_add_prefix(error, "table \"%s\"", table->name);
            return error->status;
        }
    }
    return check_table(sink, &pool->table, error);
}

static void clear_worker(qb_session *self)
{
    sink_worker *worker = (sink_worker *)self;
    qb_row_reader_free(&worker->reader);
    qb_row_mapper_free(&worker->mapper);
    QB_VECTOR_FREE(&worker->selected_rows);
    qb_set_free(&worker->dry_run_keys);
    sql_inserter_free(&worker->inserter);
    sql_document_sink_free(&worker->documents);
    sql_constraints_free(&worker->constraints);
    sql_worker_disconnect(&worker->base);
}

qbr_status sql_sink_create(qb_sink **out, const sql_table_config *config,
                           sql_conflict_policy conflict, const qb_mapping_options *mapping,
                           qbr_error *error)
{
    static const qb_endpoint_ops endpoint_ops = {.session_size = sizeof(sink_worker),
                                                 .connect = sql_session_pool_connect,
                                                 .connect_session = sql_worker_connect,
                                                 .clear_session = clear_worker,
                                                 .handle_error = sql_session_pool_handle_error,
                                                 .get_resource = sql_session_pool_get_resource,
                                                 .close = sql_session_pool_close};
    static const qb_sink_ops ops = {.stage = stage_batch,
                                    .preview = preview_batch,
                                    .is_independent = is_batch_independent,
                                    .deduplicate = sql_worker_deduplicate,
                                    .read_offsets = sql_worker_read_offsets,
                                    .write_offsets = sql_worker_write_offsets,
                                    .precheck = precheck_batch,
                                    .put = put_batch};
    table_sink *sink = calloc(1, sizeof *sink);
    if (!sink)
        return qb_fail_memory(error);
    sink->pool = (sql_session_pool){
        .sink = {.endpoint = {.ops = &endpoint_ops, .is_database = true}, .ops = &ops},
        .config = *config,
        .plan = plan_sink};
    sink->conflict = conflict;
    sink->mapping = *mapping;
    sink->highest_key = INT64_MIN;
    *out = &sink->pool.sink;
    return QBR_OK;
}
