/* Bulk inserts, with COPY. */
#include "postgres/connection.h"

#include <stdlib.h>

enum {
    CHUNK_SIZE = 32 << 10 /* The server processes one chunk while the next is encoded. */
};

static void add_cell(qb_buffer *out, qb_span cell)
{
    static const char escapes[256] = {['\\'] = '\\', ['\n'] = 'n', ['\r'] = 'r', ['\t'] = 't'};
    if (!cell.data) {
        qb_buffer_add_text(out, "\\N");
        return;
    }
    char *cursor = qb_buffer_reserve(out, 2 * cell.size);
    for (size_t i = 0; cursor && i < cell.size; i++) {
        const char escape = escapes[(unsigned char)cell.data[i]];
        if (escape)
            *cursor++ = '\\';
        *cursor++ = (char)(escape ? escape : cell.data[i]);
    }
    if (cursor)
        out->size = (size_t)(cursor - out->data);
}

static qbr_status send_chunk(pg_connection *connection, qbr_error *error)
{
    qb_buffer *out = &connection->bytes;
    for (size_t offset = 0; offset < out->size; offset += 2 * (size_t)CHUNK_SIZE) {
        const size_t size = qb_min(2 * (size_t)CHUNK_SIZE, out->size - offset);
        if (libpq.PQputCopyData(connection->handle, out->data + offset, (int)size) != 1)
            return pg_fail_disconnected(connection, error);
        if (pg_flush_output(connection, error) != QBR_OK)
            return error->status;
    }
    out->size = 0;
    return QBR_OK;
}

static qbr_status send_rows(pg_connection *connection, const sql_bulk_load *load, qbr_error *error)
{
    qb_buffer *out = &connection->bytes;
    qb_buffer_clear(out);
    for (size_t row = 0; row < load->row_count && !out->failed; row++) {
        for (size_t i = 0; i < load->first_insert->param_count; i++) {
            add_cell(out, load->rows[row][i]);
            qb_buffer_add_char(out, i + 1 < load->first_insert->param_count ? '\t' : '\n');
        }
        if (!out->failed && (out->size >= CHUNK_SIZE || row + 1 == load->row_count) &&
            send_chunk(connection, error) != QBR_OK)
            return error->status;
    }
    if (libpq.PQputCopyEnd(connection->handle, out->failed ? "out of memory" : nullptr) != 1)
        return pg_fail_disconnected(connection, error);
    return pg_flush_output(connection, error);
}

/* The error context is "COPY t, line 7..." if the server's locale is English. The result is only a
 * hint. */
static size_t parse_failed_row_index(const PGresult *result)
{
    const char *context = libpq.PQresultErrorField(result, PG_DIAG_CONTEXT);
    const char *copy = context ? strstr(context, "COPY ") : nullptr;
    const char *line = copy ? strstr(copy, ", line ") : nullptr;
    return line ? strtoul(line + strlen(", line "), nullptr, 10) - 1 : SIZE_MAX;
}

qbr_status pg_copy_rows(sql_connection *self, sql_bulk_load *load, qbr_error *error)
{
    pg_connection *connection = (pg_connection *)self;
    qb_buffer_clear(&connection->bytes);
    qb_buffer_printf(&connection->bytes, "COPY %s FROM STDIN", load->target);
    if (connection->bytes.failed)
        return qb_fail_memory(error);
    if (!libpq.PQsendQuery(connection->handle, qb_buffer_get_text(&connection->bytes)))
        return pg_fail_disconnected(connection, error);
    qbr_status status = pg_flush_output(connection, error);
    for (PGresult *result = nullptr; !self->is_broken; libpq.PQclear(result)) {
        qbr_error connection_error;
        if (pg_wait_result(connection, &result, &connection_error) != QBR_OK) {
            *error = connection_error;
            return connection_error.status;
        }
        if (!result)
            break;
        if (libpq.PQresultStatus(result) == PGRES_COPY_IN) {
            status = send_rows(connection, load, error);
        } else if (libpq.PQresultStatus(result) == PGRES_COMMAND_OK) {
            load->affected_rows = strtoll(libpq.PQcmdTuples(result), nullptr, 10);
        } else {
            status = pg_fail(connection, result, error);
            load->failed_row_index = parse_failed_row_index(result);
        }
    }
    return status;
}
