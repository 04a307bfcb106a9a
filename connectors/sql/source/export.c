#include "sql/source/export.h"

#include <stdio.h>

#include "sql/source/select_list.h"

#define COPY_TABLE "qbridge_export"
#define ROW_NUMBER_COLUMN "qbridge_row"

qbr_status sql_check_export(const sql_source_options *options, const sql_dialect *dialect,
                            qbr_error *error)
{
    if ((options->keeps_rows || options->select) &&
        sql_has_position(options->order_by, &dialect->syntax))
        return qb_fail(
            error, QBR_USAGE,
            "--order-by has a position, expected a column of the table or an expression");
    return options->keeps_rows && !dialect->begin_snapshot[0]
               ? qb_fail(error, QBR_FAILED, "--keep needs PostgreSQL, MariaDB, MySQL or SQLite")
               : QBR_OK;
}

bool sql_needs_copy(const sql_query *query, const sql_session *session)
{
    const bool reads_in_row_id_order = query->table->has_row_id && !query->options->order_by;
    /* A buffered list of rows would need memory in proportion to the table. */
    return query->table->is_unprotected || (query->uses_list && !reads_in_row_id_order &&
                                            !session->connection->driver->supports_streaming);
}

qbr_status sql_plan_copy(sql_query *query, qbr_error *error)
{
    qb_arena *arena = &query->arena;
    const size_t count = query->selected_count;
    sql_query *original = qb_arena_alloc_array(arena, 1, sizeof *original);
    sql_source_options *options = qb_arena_alloc_array(arena, 1, sizeof *options);
    sql_column *columns = qb_arena_alloc_array(arena, count, sizeof *columns);
    const sql_column **cells = qb_arena_alloc_array(arena, count + 1, sizeof(const sql_column *));
    size_t *key = qb_arena_alloc_array(arena, 1, sizeof *key);
    if (arena->failed)
        return qb_fail_memory(error);
    query->width = count;
    *original = *query;
    *options = *query->options;
    options->where = options->order_by = nullptr;
    for (size_t i = 0; i < count; i++) {
        char name[32];
        snprintf(name, sizeof name, SQL_COPY_COLUMN_PREFIX "%zu", i);
        const char *quoted = qb_arena_copy_text(arena, name);
        columns[i] = (sql_column){.quoted = quoted,
                                  .read = quoted,
                                  .size_expression = quoted,
                                  .param = query->cells[i]->param,
                                  .is_long = query->cells[i]->is_long};
        cells[i] = &columns[i];
    }
    /* SQLite numbers rows itself, and would compare a text parameter as text. */
    const bool is_sqlite = query->dialect == &sql_sqlite;
    const char *number = is_sqlite ? query->dialect->row_id[0] : ROW_NUMBER_COLUMN;
    query->row_id = (sql_column){.quoted = number,
                                 .read = number,
                                 .type = "bigint",
                                 .param = is_sqlite ? SQL_AS_TAGGED : SQL_AS_TEXT,
                                 .is_integer = true};
    query->row_id_table = (sql_table){
        .quoted = COPY_TABLE, .claim_hint = "", .sql = &query->row_id, .key = key, .key_count = 1};
    query->table = query->scan_table = &query->row_id_table;
    query->original = original;
    query->options = options;
    query->cells = cells;
    query->cells[count] = &query->row_id;
    query->locator_cells[0] = query->width++;
    query->key_cells = query->locator_cells;
    query->locator_width = 1;
    query->max_rows = SIZE_MAX;
    query->has_unique_key = true;
    query->uses_list = query->lists_keys = false;
    return arena->failed ? qb_fail_memory(error) : QBR_OK;
}

static qbr_status run_steps(sql_session *session, const sql_steps steps, const sql_var *vars,
                            qbr_error *error)
{
    for (size_t i = 0; i < SQL_MAX_STEPS && steps[i]; i++)
        if (sql_execute_template(session, steps[i], vars, nullptr, error) != QBR_OK)
            return error->status;
    return QBR_OK;
}

static qbr_status copy_rows(sql_table_source *source, sql_session *session, qbr_error *error)
{
    sql_builder *builder = &source->scratch.builder;
    if (sql_escapes_prepare(&source->query.escapes, &source->pool.table, session, error) != QBR_OK)
        return error->status;
    sql_builder_reset(builder, session->connection);
    sql_query_select_all(source->query.original, builder);
    const char *query = qb_buffer_get_text(&builder->text);
    if (builder->text.failed)
        return qb_fail_memory(error);
    const qbr_status status = run_steps(
        session, session->dialect->copy_rows,
        SQL_VARS({"copy", COPY_TABLE}, {"key", ROW_NUMBER_COLUMN}, {"query", query}), error);
    if (status != QBR_OK)
        qb_error_add_prefix(
            error, "no key gives the rows' order, and copying them to a temporary table failed");
    return status == QBR_OK ? sql_check_select_warnings(session, error) : status;
}

static qbr_status begin_export(sql_table_source *source, sql_session *session, qbr_error *error)
{
    const sql_dialect *dialect = session->dialect;
    const bool is_copied = source->query.original != nullptr;
    const sql_document_schema *schema = &source->pool.document_schema;
    qb_buffer tables = {0};
    qb_buffer_add_text(&tables, source->pool.table.quoted);
    for (size_t i = 1; i < schema->tables.count; i++)
        qb_buffer_printf(&tables, ", %s", schema->tables.items[i].table->quoted);
    const char *names = qb_buffer_get_text(&tables);
    const qbr_status status =
        tables.failed
            ? qb_fail_memory(error)
            : sql_begin_read(session, is_copied ? dialect->begin_copy : dialect->begin_snapshot,
                             SQL_VARS({"table", names}), error);
    qb_buffer_free(&tables);
    if (status != QBR_OK || (is_copied && copy_rows(source, session, error) != QBR_OK))
        return error->status;
    return sql_check_table_version(session, error);
}

const char *sql_get_export_address(const qb_source *source)
{
    return ((const sql_table_source *)source)->pool.first_session->connection->address;
}

qbr_status sql_claim_export(qb_session *self, [[maybe_unused]] xa_tx *tx, qb_limits limits,
                            qb_batch *batch, qbr_error *error)
{
    sql_source_worker *worker = (sql_source_worker *)self;
    sql_session *session = sql_worker_get_session(&worker->base);
    qbr_status status =
        session->in_tx ? QBR_OK : begin_export(sql_worker_get_source(worker), session, error);
    if (status == QBR_OK)
        status = sql_claim_batch(self, nullptr, limits, batch, error);
    if (status != QBR_OK || batch->source_state == QB_DRAINED)
        sql_rollback_transaction(session);
    /* The invalid value is in the user's SQL. */
    return status == QBR_ITEM ? qb_error_set_status(error, QBR_FAILED) : status;
}
