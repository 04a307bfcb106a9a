/* Fetches results: in blocks if the cell size is bounded, and otherwise in chunks, row by row. */
#include "odbc/connection.h"

#include <math.h>

#include "format/number.h"

enum {
    BLOCK_BYTES = 1 << 20,
    MAX_BLOCK_ROWS = 128,

    INITIAL_CHUNK_SIZE = 4096
};

typedef struct result_reader {
    odbc_connection *connection;
    SQLHSTMT handle;
    sql_statement *statement;
    size_t column_count;
    SQLSMALLINT *types; /* The C type in which to fetch each column. */
    qb_span *cells;
    bool *is_unknown; /* For each column: the driver has no type for the column, and corrupts its
                         values. */
    bool has_unknown_type;
} result_reader;

static SQLSMALLINT choose_c_type(const odbc_connection *connection, SQLSMALLINT type)
{
    /* A dialect with tagged cells returns every value as text, whatever type the driver reports. */
    if (connection->base.dialect == &sql_sqlite || connection->address.traits->has_dynamic_types)
        return SQL_C_CHAR;
    if (type == SQL_BINARY || type == SQL_VARBINARY || type == SQL_LONGVARBINARY)
        return SQL_C_BINARY;
    /* An unknown driver may lose digits when formatting a float as text. */
    return connection->base.dialect->uses_driver_catalog &&
                   (type == SQL_REAL || type == SQL_FLOAT || type == SQL_DOUBLE)
               ? SQL_C_DOUBLE
               : SQL_C_CHAR;
}

static qbr_status describe_columns(result_reader *reader, qbr_error *error)
{
    uint64_t column_set_hash = 0;
    for (size_t i = 0; i < reader->column_count; i++) {
        char name[256] = "";
        SQLSMALLINT type = 0;
        SQLSMALLINT scale = 0;
        SQLULEN size = 0;
        if (odbc_check_result(reader->connection, reader->handle,
                              SQLDescribeCol(reader->handle, (SQLUSMALLINT)(i + 1), (SQLCHAR *)name,
                                             sizeof name, nullptr, &type, &size, &scale, nullptr),
                              error) != QBR_OK)
            return error->status;
        reader->is_unknown[i] = type == SQL_UNKNOWN_TYPE;
        reader->has_unknown_type |= reader->is_unknown[i];
        reader->types[i] = choose_c_type(reader->connection, type);
        column_set_hash = qb_span_hash(qb_span_from_text(name),
                                       column_set_hash + (size << 32) +
                                           ((uint64_t)(uint16_t)type << 16) + (uint16_t)scale);
    }
    reader->statement->column_set_hash = column_set_hash;
    if (!reader->statement->type_name)
        return QBR_OK;
    return odbc_check_result(reader->connection, reader->handle,
                             SQLColAttribute(reader->handle, 1, SQL_DESC_TYPE_NAME,
                                             *reader->statement->type_name, SQL_TYPE_NAME_SIZE,
                                             nullptr, nullptr),
                             error);
}

static qbr_status read_double(result_reader *reader, SQLUSMALLINT column, bool *is_null,
                              qbr_error *error)
{
    qb_buffer *out = &reader->connection->block;
    double value = 0;
    SQLLEN length = 0;
    if (odbc_check_result(
            reader->connection, reader->handle,
            SQLGetData(reader->handle, column, SQL_C_DOUBLE, &value, sizeof value, &length),
            error) != QBR_OK)
        return error->status;
    if ((*is_null = length == SQL_NULL_DATA))
        return QBR_OK;
    if (isfinite(value))
        qb_double_add(out, value, false);
    else
        qb_buffer_add_text(out, isnan(value) ? "NaN" : value < 0 ? "-Infinity" : "Infinity");
    return QBR_OK;
}

/* Appends a cell to `block`. SQLGetData() reports the size that remained before the call, and
 * terminates text with a NUL. */
static qbr_status read_chunks(result_reader *reader, SQLUSMALLINT column, bool *is_null,
                              qbr_error *error)
{
    qb_buffer *out = &reader->connection->block;
    const SQLSMALLINT type = reader->types[column - 1];
    for (size_t chunk_size = INITIAL_CHUNK_SIZE;;) {
        char *destination = qb_buffer_reserve(out, chunk_size);
        SQLLEN remaining_size = 0;
        if (!destination)
            return qb_fail_memory(error);
        const SQLRETURN return_code =
            SQLGetData(reader->handle, column, type, destination,
                       (SQLLEN)(chunk_size + (type == SQL_C_CHAR)), &remaining_size);
        if (return_code == SQL_NO_DATA ||
            (*is_null = SQL_SUCCEEDED(return_code) && remaining_size == SQL_NULL_DATA))
            return QBR_OK;
        if (odbc_check_result(reader->connection, reader->handle, return_code, error) != QBR_OK)
            return error->status;
        const bool has_more = remaining_size == SQL_NO_TOTAL || (size_t)remaining_size > chunk_size;
        out->size += has_more ? chunk_size : (size_t)remaining_size;
        if (!has_more)
            return QBR_OK;
        chunk_size =
            remaining_size == SQL_NO_TOTAL ? 2 * chunk_size : (size_t)remaining_size - chunk_size;
    }
}

static qbr_status read_row(result_reader *reader, qbr_error *error)
{
    qb_buffer *block = &reader->connection->block;
    block->size = 0;
    for (size_t i = 0; i < reader->column_count; i++) {
        const size_t start = block->size;
        bool is_null = false;
        if ((reader->types[i] == SQL_C_DOUBLE ? read_double : read_chunks)(
                reader, (SQLUSMALLINT)(i + 1), &is_null, error) != QBR_OK)
            return error->status;
        if (reader->is_unknown[i] && !is_null)
            return qb_fail(error, QBR_FAILED,
                           "the ODBC driver reports no type for selected column %zu, so its values "
                           "cannot be read exactly",
                           i + 1);
        reader->cells[i] = (qb_span){is_null ? nullptr : "", block->size - start};
    }
    const char *cursor =
        qb_buffer_get_text(block); /* The buffer is no longer reallocated from here on. */
    for (size_t i = 0; i < reader->column_count; cursor += reader->cells[i++].size)
        reader->cells[i].data = reader->cells[i].data ? cursor : nullptr;
    return block->failed ? qb_fail_memory(error) : QBR_OK;
}

static qbr_status fetch_rows(result_reader *reader, qbr_error *error)
{
    sql_statement *statement = reader->statement;
    for (SQLRETURN return_code;
         !statement->is_truncated && (return_code = SQLFetch(reader->handle)) != SQL_NO_DATA;) {
        if (odbc_check_result(reader->connection, reader->handle, return_code, error) != QBR_OK ||
            read_row(reader, error) != QBR_OK)
            return error->status;
        statement->is_truncated =
            !statement->on_row(statement->context, reader->cells, reader->column_count);
    }
    return QBR_OK;
}

/* The length is the only indication of a truncated cell that every driver provides. */
static bool emit_block_row(result_reader *reader, const SQLLEN *lengths, size_t row_capacity,
                           size_t row, size_t cell_capacity)
{
    for (size_t i = 0; i < reader->column_count; i++) {
        const SQLLEN length = lengths[i * row_capacity + row];
        if (length != SQL_NULL_DATA && (length < 0 || (size_t)length >= cell_capacity))
            return false;
        reader->cells[i] = length == SQL_NULL_DATA
                               ? (qb_span){nullptr, 0}
                               : (qb_span){reader->connection->block.data +
                                               (i * row_capacity + row) * cell_capacity,
                                           (size_t)length};
    }
    return reader->statement->on_row(reader->statement->context, reader->cells,
                                     reader->column_count);
}

static qbr_status fetch_blocks(result_reader *reader, size_t cell_capacity, size_t row_capacity,
                               qbr_error *error)
{
    odbc_connection *connection = reader->connection;
    SQLLEN *lengths = qb_arena_alloc_array(&connection->scratch,
                                           reader->column_count * row_capacity, sizeof *lengths);
    SQLUSMALLINT *row_states =
        qb_arena_alloc_array(&connection->scratch, row_capacity, sizeof *row_states);
    SQLULEN *fetched_count = qb_arena_alloc_array(&connection->scratch, 1, sizeof *fetched_count);
    connection->block.size = 0;
    char *block =
        qb_buffer_reserve(&connection->block, reader->column_count * row_capacity * cell_capacity);
    if (!lengths || !row_states || !fetched_count || !block)
        return qb_fail_memory(error);
    SQLRETURN return_code =
        SQLSetStmtAttr(reader->handle, SQL_ATTR_ROW_ARRAY_SIZE, odbc_cast_number(row_capacity), 0);
    SQLSetStmtAttr(reader->handle, SQL_ATTR_ROW_STATUS_PTR, row_states, 0);
    if (SQL_SUCCEEDED(return_code))
        return_code = SQLSetStmtAttr(reader->handle, SQL_ATTR_ROWS_FETCHED_PTR, fetched_count, 0);
    for (size_t i = 0; i < reader->column_count && SQL_SUCCEEDED(return_code); i++)
        return_code = SQLBindCol(reader->handle, (SQLUSMALLINT)(i + 1), reader->types[i],
                                 block + i * row_capacity * cell_capacity, (SQLLEN)cell_capacity,
                                 lengths + i * row_capacity);
    while (SQL_SUCCEEDED(return_code) && !reader->statement->is_truncated &&
           SQL_SUCCEEDED(return_code = SQLFetch(reader->handle))) {
        for (size_t row = 0; row < *fetched_count && !reader->statement->is_truncated; row++) {
            if (row_states[row] == SQL_ROW_ERROR)
                return odbc_check_result(connection, reader->handle, SQL_ERROR, error);
            reader->statement->is_truncated =
                !emit_block_row(reader, lengths, row_capacity, row, cell_capacity);
        }
    }
    return return_code == SQL_NO_DATA
               ? QBR_OK
               : odbc_check_result(connection, reader->handle, return_code, error);
}

qbr_status odbc_fetch_result(odbc_connection *connection, SQLHSTMT handle, sql_statement *statement,
                             qbr_error *error)
{
    SQLSMALLINT column_count = 0;
    if (odbc_check_result(connection, handle, SQLNumResultCols(handle, &column_count), error) !=
        QBR_OK)
        return error->status;
    if (column_count <= 0 || !statement->on_row)
        return QBR_OK;
    result_reader reader = {
        connection,
        handle,
        statement,
        (size_t)column_count,
        qb_arena_alloc_array(&connection->scratch, (size_t)column_count, sizeof *reader.types),
        qb_arena_alloc_array(&connection->scratch, (size_t)column_count, sizeof *reader.cells),
        qb_arena_alloc_array(&connection->scratch, (size_t)column_count, sizeof *reader.is_unknown),
        false};
    if (!reader.types || !reader.cells || !reader.is_unknown)
        return qb_fail_memory(error);
    if (describe_columns(&reader, error) != QBR_OK)
        return error->status;
    const size_t cell_capacity = statement->cell_limit + 1;
    const size_t block_rows =
        qb_min(MAX_BLOCK_ROWS, BLOCK_BYTES / (cell_capacity * reader.column_count));
    return statement->cell_limit > 0 && block_rows > 0 && !reader.has_unknown_type
               ? fetch_blocks(&reader, cell_capacity, block_rows, error)
               : fetch_rows(&reader, error);
}
