#include "sql/source/state.h"

#include <stdlib.h>

#include "sql/core/lexer.h"
#include "sql/source/export.h"
#include "sql/source/loss_guard.h"
#include "sql/source/prefetch.h"
#include "sql/source/unsent_columns.h"
#include "sql/source/zero_signs.h"

enum {
    INITIAL_BUFFERED_CLAIM_ROWS = 1000,
    INITIAL_DOCUMENT_COUNT = 100
};

static void on_batch_committed(qb_session *self, const qb_batch *batch)
{
    const sql_source_worker *worker = (sql_source_worker *)self;
    sql_table_source *source = sql_worker_get_source(worker);
    const sql_position *end = &worker->state.end;
    pthread_mutex_lock(&source->mutex);
    if (end->claim > source->committed.claim)
        sql_position_copy(&source->committed, end);
    for (size_t i = 0; i < qb_batch_get_count(batch); i++)
        if (qb_batch_get_item(batch, i)->rejection)
            /* If this fails, the row is retried. */
            (void)qb_set_add(&source->retained_ids, qb_batch_get_item(batch, i)->identity);
    pthread_mutex_unlock(&source->mutex);
}

static void rewind_source(qb_source *self)
{
    sql_table_source *source = (sql_table_source *)self;
    sql_prefetch_free(source);
    if (source->options.keeps_rows && source->pool.first_session)
        sql_rollback_transaction(source->pool.first_session);
    sql_scan_bound_reset(&source->scan_bound, &source->query);
    const uint64_t claim_count = source->position.claim;
    source->in_pass = source->committed.pass == source->position.pass &&
                      source->committed.started && !source->options.translator &&
                      !source->options.keeps_rows;
    if (source->in_pass)
        sql_position_copy(&source->position, &source->committed);
    source->position.claim = claim_count;
}

static qbr_status run_builder(sql_table_source *source, sql_statement *statement, qbr_error *error)
{
    return sql_run_builder(source->pool.first_session, &source->scratch.builder, statement, error);
}

static sql_builder *start_statement(sql_table_source *source, const char *text)
{
    sql_builder_reset(&source->scratch.builder, source->pool.first_session->connection);
    sql_add_text(&source->scratch.builder, text);
    return &source->scratch.builder;
}

static int64_t count_rows(qb_source *self)
{
    sql_table_source *source = (sql_table_source *)self;
    int64_t count = -1;
    qbr_error ignored;
    if (source->query.original) /* A view can be as slow to count as to read. */
        return -1;
    sql_query_count(&source->query, start_statement(source, ""));
    (void)run_builder(source, &(sql_statement){.on_row = sql_on_integer_row, .context = &count},
                      &ignored);
    return count;
}

/* Has the database validate the statements without running them, so that an error in the user's SQL
 * stops the job instead of rejecting every row. */
static qbr_status check_statements(sql_table_source *source, qbr_error *error)
{
    sql_session *session = source->pool.first_session;
    const sql_dialect *dialect = session->dialect;
    const char *explain = dialect->explain ? dialect->explain : "";
    const sql_locators no_rows = {.scratch = &source->scratch.scratch};
    const sql_select_options select_options = {.lock = !source->options.keeps_rows};
    sql_query *query = &source->query;
    sql_query_select_listed(query, start_statement(source, explain), no_rows, select_options);
    qbr_status status = run_builder(source, &(sql_statement){0}, error);
    if (status == QBR_OK && (!query->uses_list || dialect->limit[1])) {
        const qb_span *nulls =
            qb_arena_alloc_array(&query->arena, query->scan_table->key_count, sizeof *nulls);
        sql_query_select_after(query, start_statement(source, explain), nulls, 1, select_options);
        if ((status = run_builder(source, &(sql_statement){0}, error)) == QBR_FAILED) {
            /* Use the alternative limit syntax, or else a list: the key may have an order but no
             * ">", like a domain over an enum. */
            query->limit = dialect->limit[dialect->limit[1] != nullptr];
            query->uses_list |= !dialect->limit[1];
            status = QBR_OK;
        }
    }
    /* Without EXPLAIN the statement must run, which matches no row but may fire a trigger. */
    if (status == QBR_OK && !dialect->explain)
        status = sql_begin_transaction(session, nullptr, false, error);
    if (status == QBR_OK && !source->options.keeps_rows) {
        sql_query_remove(query, start_statement(source, explain), no_rows);
        status = run_builder(source, &(sql_statement){0}, error);
    }
    sql_rollback_transaction(session);
    return status == QBR_ITEM ? qb_error_set_status(error, QBR_FAILED) : status;
}

static qbr_status check_offer_is_safe(sql_table_source *source, qbr_error *error)
{
    sql_session *session = source->pool.first_session;
    const sql_source_options *options = &source->options;
    const sql_syntax *syntax = &session->dialect->syntax;
    if (sql_check_fragment("--where", options->where, syntax, error) != QBR_OK ||
        sql_check_fragment("--set", options->set, syntax, error) != QBR_OK ||
        sql_check_fragment("--order-by", options->order_by, syntax, error) != QBR_OK ||
        sql_check_export(options, session->dialect, error) != QBR_OK)
        return error->status;
    if (options->keeps_rows)
        return QBR_OK;
    if (sql_check_operation(session, &source->pool.table,
                            options->set ? SQL_UPDATE_ROWS : SQL_DELETE_ROWS, error) != QBR_OK)
        return error->status;
    return sql_is_loss_guard_enabled(options)
               ? sql_start_loss_watch(&source->loss_watch, session, &source->pool.table, error)
               : QBR_OK;
}

static qbr_status open_writer(qb_row_writer **out, const sql_table_source *source, qbr_error *error)
{
    const char *root =
        source->options.xml_root ? source->options.xml_root : source->pool.table.name;
    qb_buffer subject = {0};
    for (const char *cursor = source->pool.table.name; *cursor && !source->options.subject;
         cursor++)
        qb_buffer_add(&subject, (const char[]){*cursor, *cursor},
                      *cursor == '{' || *cursor == '}' ? 2 : 1);
    qbr_status status = qb_row_writer_open(
        out, source->query.columns, source->query.selected_count, source->query.sent_count,
        source->options.subject ? source->options.subject : qb_buffer_get_text(&subject),
        source->options.xml ? root : nullptr, error);
    qb_buffer_free(&subject);
    qb_row_properties properties = source->options.properties;
    properties.has_column_body = source->options.body_column != nullptr;
    if (status == QBR_OK &&
        (status = qb_row_writer_set_properties(*out, &properties, error)) != QBR_OK) {
        qb_row_writer_free(*out);
        *out = nullptr;
    }
    if (status == QBR_OK && sql_is_loss_guard_enabled(&source->options))
        qb_row_writer_forbid_loss(*out);
    return status;
}

static qbr_status check_writer_options(const sql_table_source *source, qbr_error *error)
{
    qb_row_writer *writer = nullptr;
    qbr_status status = open_writer(&writer, source, error);
    if (status == QBR_OK && sql_is_loss_guard_enabled(&source->options))
        status = sql_check_columns_are_sent(&source->query, writer, error);
    qb_row_writer_free(writer);
    return status;
}

static void free_plan(sql_table_source *source)
{
    for (qb_session *session = source->pool.endpoint.sessions; session; session = session->next) {
        sql_source_worker *worker = (sql_source_worker *)session;
        qb_row_writer_free(worker->writer);
        worker->writer = nullptr;
    }
    sql_scan_bound_reset(&source->scan_bound, &source->query);
    sql_documents_free(&source->documents);
    sql_worker_disconnect(&source->observer);
    sql_loss_watch_free(&source->loss_watch);
    sql_query_free(&source->query);
    source->reference_precheck.is_loaded = false;
    source->in_pass = false;
    source->position.pass++;
    qb_set_free(&source->retained_ids);
}

static qbr_status plan_source(sql_session_pool *pool, qbr_error *error)
{
    sql_table_source *source = (sql_table_source *)pool;
    free_plan(source);
    /* A log's values have the types that its columns declare, and need no tags. */
    for (size_t i = 0; source->options.translator && i < pool->table.column_count; i++)
        if (pool->table.columns[i].is_dynamic)
            pool->table.sql[i].read = pool->table.sql[i].quoted;
    if (source->options.translator && pool->first_session->dialect == &sql_sqlite &&
        sql_fold_zero_columns(&pool->table, error) != QBR_OK)
        return error->status;
    /* Checking a foreign key could wait for a row that the next batch has locked. */
    if (pool->table.is_referenced || source->options.keeps_rows)
        pool->endpoint.max_sessions = 1;
    source->options.prefers_key = sql_needs_stable_locator(&pool->document_schema, 0);
    if (sql_link_documents(&source->documents, &pool->document_schema, &source->loss_watch,
                           error) != QBR_OK ||
        check_offer_is_safe(source, error) != QBR_OK ||
        sql_query_plan(&source->query, pool->first_session, &pool->table, &source->options,
                       error) != QBR_OK ||
        check_writer_options(source, error) != QBR_OK ||
        sql_plan_documents(&source->documents, pool->first_session, &source->query, error) !=
            QBR_OK)
        return error->status;
    const sql_connection *connection = pool->first_session->connection;
    /* Removing by key could scan the rows of a later batch, and wait for their locks. */
    if (source->query.uses_list && !source->query.matches_row_ids)
        pool->endpoint.max_sessions = 1;
    if (!connection->driver->supports_streaming && !pool->config.dry_run &&
        !source->options.keeps_rows && source->list_limit == 0)
        source->list_limit = SQL_MAX_BUFFERED_LIST_ROWS;
    /* Nothing bounds the size of a buffered claim of short columns, so start with a small claim. */
    source->row_capacity =
        connection->driver->supports_streaming ? SIZE_MAX : INITIAL_BUFFERED_CLAIM_ROWS;
    if (source->documents.level_count > 0)
        source->row_capacity = INITIAL_DOCUMENT_COUNT;
    return source->query.original ? QBR_OK : check_statements(source, error);
}

static qbr_status connect_source(qb_endpoint *self, qbr_error *error)
{
    sql_prefetch_free((sql_table_source *)self);
    return sql_session_pool_connect(self, error);
}

static qbr_status connect_worker(qb_session *self, qbr_error *error)
{
    sql_source_worker *worker = (sql_source_worker *)self;
    const sql_table_source *source = sql_worker_get_source(worker);
    const sql_translator_ops *translator = source->options.translator;
    if (sql_worker_connect(self, error) != QBR_OK)
        return error->status;
    if (!translator)
        return worker->writer ? QBR_OK : open_writer(&worker->writer, source, error);
    if (!worker->translator)
        worker->translator = translator->create(source->options.context);
    return worker->translator ? QBR_OK : qb_fail_memory(error);
}

qbr_status sql_source_recreate_translators(qb_source *self, qbr_error *error)
{
    sql_table_source *source = (sql_table_source *)self;
    const sql_translator_ops *ops = source->options.translator;
    sql_prefetch_free(source);
    for (qb_session *session = self->endpoint.sessions; session; session = session->next) {
        sql_source_worker *worker = (sql_source_worker *)session;
        if (!worker->translator)
            continue;
        void *translator = ops->create(source->options.context);
        if (!translator)
            return qb_fail_memory(error);
        ops->destroy(worker->translator);
        worker->translator = translator;
    }
    return QBR_OK;
}

static void clear_worker(qb_session *self)
{
    sql_source_worker *worker = (sql_source_worker *)self;
    sql_table_source *source = sql_worker_get_source(worker);
    sql_prefetch_free(source); /* Its thread uses the worker's writer or translator. */
    qb_row_writer_free(worker->writer);
    if (worker->translator)
        source->options.translator->destroy(worker->translator);
    sql_claim_state_free(&worker->state);
    sql_worker_disconnect(&worker->base);
}

static qbr_status keep_rows(qb_session *, xa_tx *, qb_batch *, qb_range *, qbr_error *)
{
    return QBR_OK;
}

static void close_source(qb_endpoint *self)
{
    sql_table_source *source = (sql_table_source *)self;
    free_plan(source);
    sql_claim_state_free(&source->scratch);
    qb_buffer_free(&source->position.key);
    qb_buffer_free(&source->committed.key);
    sql_spool_free(&source->spool);
    pthread_mutex_destroy(&source->mutex);
    sql_session_pool_close(self);
}

qbr_status sql_source_create(qb_source **out, const sql_table_config *config,
                             const sql_source_options *options, qbr_error *error)
{
    static const qb_endpoint_ops endpoint_ops = {.session_size = sizeof(sql_source_worker),
                                                 .connect = connect_source,
                                                 .connect_session = connect_worker,
                                                 .clear_session = clear_worker,
                                                 .handle_error = sql_session_pool_handle_error,
                                                 .get_resource = sql_session_pool_get_resource,
                                                 .close = close_source};
    static const qb_source_ops ops = {.claim = sql_claim_batch,
                                      .read_deferred = sql_read_deferred,
                                      .precheck = sql_precheck_references,
                                      .remove = sql_remove_rows,
                                      .on_committed = on_batch_committed,
                                      .rewind = rewind_source,
                                      .count_items = count_rows,
                                      .wait = sql_source_wait};
    static const qb_source_ops export_ops = {.claim = sql_claim_export,
                                             .remove = keep_rows,
                                             .rewind = rewind_source,
                                             .count_items = count_rows,
                                             .wait = sql_source_wait};
    if (options->set && !options->where)
        return qb_fail(
            error, QBR_USAGE,
            "--set needs a --where that the update makes false, or rows would be sent again");
    sql_table_source *source = calloc(1, sizeof *source);
    if (!source)
        return qb_fail_memory(error);
    source->pool = (sql_session_pool){
        .source = {.endpoint = {.ops = &endpoint_ops, .is_database = !options->keeps_rows},
                   .ops = options->keeps_rows ? &export_ops : &ops,
                   .retains_rejected = true,
                   .removes_before_put = true},
        .config = *config,
        .plan = plan_source};
    source->options = *options;
    source->pool.config.is_read_only = options->keeps_rows;
    source->last_rows_at = source->retained_since = qb_monotonic_ms();
    /* Sorting for a few rows is cheaper than for all. A dry run or an export removes no rows, and
     * so could not continue after a limited list. */
    source->list_limit = config->dry_run || options->keeps_rows || options->limit > INT32_MAX
                             ? 0
                             : options->limit * 2;
    pthread_mutex_init(&source->mutex, nullptr);
    *out = &source->pool.source;
    return QBR_OK;
}
