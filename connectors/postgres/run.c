/* Statements, in a pipeline. */
#include "postgres/connection.h"

#include <stdio.h>
#include <stdlib.h>

enum {
    MAX_PREPARED = 200,
    MAX_DISCARDED_BYTES =
        4 << 20 /* Cancel the statement after discarding this many bytes of rows. */
};

typedef struct pg_prepared {
    uint64_t hash;
    const char *text;
    char name[24];
    bool is_prepared;
} pg_prepared;

static const char *const *build_text_params(pg_connection *connection,
                                            const sql_statement *statement)
{
    size_t total_size = 0;
    for (size_t i = 0; i < statement->param_count; i++)
        total_size += statement->params[i].value.size + 1;
    qb_buffer_clear(&connection->bytes);
    QB_VECTOR_CLEAR(&connection->values);
    const char **values = QB_VECTOR_EXTEND(&connection->values, statement->param_count);
    char *bytes = qb_buffer_reserve(&connection->bytes, total_size);
    for (size_t i = 0; i < statement->param_count && values && bytes; i++) {
        const qb_span param = statement->params[i].value;
        if (!param.data)
            continue;
        values[i] = memcpy(bytes, param.data, param.size);
        bytes[param.size] = '\0';
        bytes += param.size + 1;
    }
    return bytes ? values : nullptr;
}

/* Returns the cache entry for @p statement, or nullptr if @p statement should not be prepared. A
 * pooler would lose track of prepared statements, and an application may deallocate them. */
static pg_prepared *get_prepared_entry(pg_connection *connection, const sql_statement *statement)
{
    const size_t count = connection->prepared_statements.count;
    if (!statement->is_reused || connection->base.is_pooled || connection->base.is_borrowed)
        return nullptr;
    const uint64_t hash = qb_span_hash(qb_span_from_text(statement->text), 0);
    for (size_t i = 0; i < count; i++) {
        pg_prepared *entry = &connection->prepared_statements.items[i];
        if (entry->hash == hash && strcmp(entry->text, statement->text) == 0)
            return entry;
    }
    pg_prepared *entry =
        count < MAX_PREPARED ? QB_VECTOR_PUSH(&connection->prepared_statements) : nullptr;
    if (entry)
        *entry = (pg_prepared){.hash = hash,
                               .text = qb_arena_copy_text(&connection->arena, statement->text)};
    return entry;
}

static bool send_statement(pg_connection *connection, const sql_statement *statement,
                           size_t *prepare_index)
{
    const char *const *values = build_text_params(connection, statement);
    const int param_count = (int)statement->param_count;
    pg_prepared *entry = get_prepared_entry(connection, statement);
    if (!values)
        return false;
    if (!entry)
        return libpq.PQsendQueryParams(connection->handle, statement->text, param_count, nullptr,
                                       values, nullptr, nullptr, 0);
    if (!entry->is_prepared) {
        snprintf(entry->name, sizeof entry->name, "qbridge%u", connection->name_count++);
        entry->is_prepared = true; /* Cleared if the prepare fails. */
        *prepare_index = 1 + (size_t)(entry - connection->prepared_statements.items);
        if (!libpq.PQsendPrepare(connection->handle, entry->name, statement->text, param_count,
                                 nullptr))
            return false;
    }
    return libpq.PQsendQueryPrepared(connection->handle, entry->name, param_count, values, nullptr,
                                     nullptr, 0);
}

/* The state for receiving a pipeline's results. Only the first failure is reported. */
typedef struct pipeline_receiver {
    pg_connection *connection;
    qbr_status status;
    qbr_error *error;
    /* Nonzero once a statement's rows are being discarded: their bytes, plus 1 for each row. */
    size_t discarded_bytes;
    bool is_cancelled;
} pipeline_receiver;

void pg_cancel_statement(pg_connection *connection)
{
    char ignored[200];
    PGcancel *request = libpq.PQgetCancel(connection->handle);
    if (request)
        libpq.PQcancel(request, ignored, sizeof ignored);
    libpq.PQfreeCancel(request);
}

static void emit_rows(pipeline_receiver *receiver, sql_statement *statement, const PGresult *result)
{
    const int column_count = libpq.PQnfields(result);
    qb_span_vector *scratch = &receiver->connection->cells;
    qb_span *cells = QB_VECTOR_RESERVE(scratch, (size_t)column_count) ? scratch->items : nullptr;
    if (!cells && receiver->status == QBR_OK)
        receiver->status = qb_fail_memory(receiver->error);
    for (int row = 0; cells && statement->on_row && row < libpq.PQntuples(result); row++) {
        size_t size = 0;
        for (int i = 0; i < column_count; i++) {
            cells[i] = (qb_span){libpq.PQgetvalue(result, row, i),
                                 (size_t)libpq.PQgetlength(result, row, i)};
            if (cells[i].size == 0 && libpq.PQgetisnull(result, row, i))
                cells[i].data = nullptr;
            size += cells[i].size;
        }
        if (!statement->is_truncated &&
            !statement->on_row(statement->context, cells, (size_t)column_count))
            statement->is_truncated = true;
        if (statement->is_truncated && !statement->must_finish &&
            (receiver->discarded_bytes += size + 1) > MAX_DISCARDED_BYTES &&
            !receiver->is_cancelled) {
            pg_cancel_statement(receiver->connection);
            receiver->is_cancelled = true;
        }
    }
}

static void complete_statement(pipeline_receiver *receiver, sql_statement *statement,
                               PGresult *result)
{
    const char *tag = libpq.PQcmdStatus(result);
    /* After an undetected error, COMMIT and PREPARE roll back and report success. */
    if (statement->tag && strcmp(tag, statement->tag) != 0 && receiver->status == QBR_OK) {
        receiver->status =
            qb_fail(receiver->error, QBR_FAILED,
                    "PostgreSQL returned the command tag %s, expected %s", tag, statement->tag);
        statement->failed = true;
    }
    statement->affected_rows = strtoll(libpq.PQcmdTuples(result), nullptr, 10);
    statement->column_set_hash = 0;
    for (int i = 0; i < libpq.PQnfields(result); i++)
        statement->column_set_hash =
            qb_span_hash(qb_span_from_text(libpq.PQfname(result, i)),
                         statement->column_set_hash + ((uint64_t)libpq.PQftype(result, i) << 32) +
                             (uint32_t)libpq.PQfmod(result, i));
}

/* Reads the results of one pipelined command. Returns false if the command failed. */
static bool receive_results(pipeline_receiver *receiver, sql_statement *statement)
{
    pg_connection *connection = receiver->connection;
    bool succeeded = false;
    qbr_error result_error;
    for (PGresult *result = nullptr; !connection->base.is_broken; libpq.PQclear(result)) {
        if (pg_wait_result(connection, &result, &result_error) != QBR_OK) {
            *receiver->error = result_error;
            receiver->status = result_error.status;
        }
        if (!result)
            break;
        const ExecStatusType kind = libpq.PQresultStatus(result);
        if (kind == PGRES_SINGLE_TUPLE || kind == PGRES_TUPLES_OK)
            emit_rows(receiver, statement, result);
        succeeded = kind == PGRES_TUPLES_OK || kind == PGRES_COMMAND_OK;
        if (succeeded) {
            complete_statement(receiver, statement, result);
        } else if (kind != PGRES_SINGLE_TUPLE && kind != PGRES_PIPELINE_ABORTED) {
            const qbr_status status = pg_fail(connection, result, &result_error);
            if (connection->base.is_broken ||
                (receiver->status == QBR_OK && receiver->discarded_bytes == 0)) {
                *receiver->error = result_error;
                receiver->status = status;
                statement->failed = true;
            }
        }
    }
    return succeeded;
}

static qbr_status send_pipeline(pg_connection *connection, const sql_statement *statements,
                                size_t count, size_t *prepare_indexes, qbr_error *error)
{
    bool sent = libpq.PQenterPipelineMode(connection->handle);
    for (size_t i = 0; i < count && sent; i++)
        sent = send_statement(connection, &statements[i], &prepare_indexes[i]);
    if (!sent && (connection->bytes.failed || connection->values.failed)) {
        connection->base.is_broken = true; /* Part of the pipeline may have been sent. */
        return qb_fail_memory(error);
    }
    return sent && libpq.PQpipelineSync(connection->handle)
               ? pg_flush_output(connection, error)
               : pg_fail_disconnected(connection, error);
}

static void on_notice(void *connection, const PGresult *notice)
{
    const char *state = libpq.PQresultErrorField(notice, PG_DIAG_SQLSTATE);
    qbr_error ignored; /* A PostgreSQL notice is never a failure by itself. */
    if (state)
        (void)sql_check_warning(connection, state, 0, &ignored);
}

qbr_status pg_run_statements(sql_connection *self, sql_statement *statements, size_t count,
                             qbr_error *error)
{
    pg_connection *connection = (pg_connection *)self;
    pipeline_receiver receiver = {.connection = connection, .error = error};
    if (!self->is_borrowed)
        libpq.PQsetNoticeReceiver(connection->handle, on_notice, self);
    connection->prepare_indexes.count = 0;
    size_t *prepare_indexes = QB_VECTOR_EXTEND(&connection->prepare_indexes, count);
    if (!prepare_indexes)
        return qb_fail_memory(error);
    if (send_pipeline(connection, statements, count, prepare_indexes, error) != QBR_OK)
        return error->status;
    for (size_t i = 0; i < count; i++) {
        sql_statement preparation = {0};
        if (prepare_indexes[i] != 0 && !receive_results(&receiver, &preparation))
            connection->prepared_statements.items[prepare_indexes[i] - 1].is_prepared = false;
        if (statements[i].is_large)
            libpq.PQsetSingleRowMode(connection->handle);
        receive_results(&receiver, &statements[i]);
    }
    /* Outside a transaction block the commit comes last, and can still fail. */
    PGresult *sync = nullptr;
    while (!self->is_broken && libpq.PQresultStatus(sync) != PGRES_PIPELINE_SYNC) {
        qbr_error sync_error;
        libpq.PQclear(sync);
        if (pg_wait_result(connection, &sync, &sync_error) != QBR_OK ||
            (libpq.PQstatus(connection->handle) != CONNECTION_OK &&
             pg_fail_disconnected(connection, &sync_error)) ||
            (sync && libpq.PQresultStatus(sync) != PGRES_PIPELINE_SYNC &&
             pg_fail(connection, sync, &sync_error) && receiver.discarded_bytes == 0)) {
            *error = sync_error;
            receiver.status = sync_error.status;
        }
    }
    libpq.PQclear(sync);
    if (!self->is_broken && !libpq.PQexitPipelineMode(connection->handle))
        return pg_fail_disconnected(connection, error);
    return receiver.status;
}
