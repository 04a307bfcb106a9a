/* Describes a table through ODBC's catalog functions, for the generic dialect. Produces the same
 * rows as the other dialects' catalog queries. */
#include "odbc/connection.h"

#include <stdio.h>

#include "sql/core/session.h"

/* Zero-based column indexes in the catalog results that ODBC specifies. */
enum {
    ANY_SCHEMA = 1,
    ANY_TABLE = 2,
    ANY_COLUMN = 3,
    TABLES_TYPE = 3
};
enum {
    COLUMNS_TYPE = 4,
    COLUMNS_TYPE_NAME = 5,
    COLUMNS_SIZE = 6,
    COLUMNS_SCALE = 8,
    KEYS_POSITION = 4
};
enum {
    REFERENCES_TABLE = 6,
    REFERENCES_ON_DELETE = 10
};

typedef enum catalog_query_kind {
    TABLES,
    COLUMNS,
    KEYS,
    REFERENCES
} catalog_query_kind;

static qbr_status query_catalog(odbc_connection *connection, catalog_query_kind query_kind,
                                const char *schema, const char *name, sql_rows *rows,
                                qbr_error *error)
{
    SQLCHAR *schema_name = schema && *schema ? odbc_cast_text(schema) : nullptr;
    SQLCHAR *table = odbc_cast_text(name);
    const SQLSMALLINT schema_length = schema_name ? SQL_NTS : 0;
    SQLCHAR catalog_name[256] = "";
    SQLHSTMT handle = nullptr;
    SQLRETURN result;
    /* Without a catalog name, some drivers return rows for every database on the server. */
    SQLGetConnectAttr(connection->handle, SQL_ATTR_CURRENT_CATALOG, catalog_name,
                      sizeof catalog_name, nullptr);
    SQLCHAR *catalog = catalog_name[0] ? catalog_name : nullptr;
    const SQLSMALLINT catalog_length = catalog ? SQL_NTS : 0;
    rows->count = rows->cells.count = 0;
    if (odbc_new_statement(connection, &handle, error) != QBR_OK)
        return error->status;
    if (query_kind == TABLES)
        result = SQLTables(handle, catalog, catalog_length, schema_name, schema_length, table,
                           SQL_NTS, nullptr, 0);
    else if (query_kind == COLUMNS)
        result = SQLColumns(handle, catalog, catalog_length, schema_name, schema_length, table,
                            SQL_NTS, nullptr, 0);
    else if (query_kind == KEYS)
        result = SQLPrimaryKeys(handle, catalog, catalog_length, schema_name, schema_length, table,
                                SQL_NTS);
    else
        result = SQLForeignKeys(handle, catalog, catalog_length, schema_name, schema_length, table,
                                SQL_NTS, nullptr, 0, nullptr, 0, nullptr, 0);
    qbr_status status = odbc_check_result(connection, handle, result, error);
    if (status == QBR_OK)
        status =
            odbc_fetch_result(connection, handle,
                              &(sql_statement){.on_row = sql_collect_row, .context = rows}, error);
    SQLFreeHandle(SQL_HANDLE_STMT, handle);
    qb_arena_clear(&connection->scratch);
    return rows->cells.failed || rows->arena->failed ? qb_fail_memory(error) : status;
}

static int64_t get_cell_number(const sql_rows *rows, size_t row, size_t column)
{
    int64_t number = -1;
    qb_span_to_int(qb_span_from_text(sql_get_cell(rows, row, column)), &number);
    return number;
}

/* Catalog functions treat names as patterns, in which "_" matches any character. */
static bool row_matches_table(const sql_rows *rows, size_t row, const char *schema,
                              const char *name)
{
    return qb_span_equal_text(qb_span_from_text(sql_get_cell(rows, row, ANY_TABLE)), name) &&
           (!*schema || qb_span_equal_fold(qb_span_from_text(sql_get_cell(rows, row, ANY_SCHEMA)),
                                           qb_span_from_text(schema)));
}

static void emit_row(sql_statement *result, const char *const *texts, size_t count)
{
    qb_span cells[10];
    for (size_t i = 0; i < count; i++)
        cells[i] = qb_span_from_text(texts[i]);
    result->on_row(result->context, cells, count);
}

static const char *quote_table_name(odbc_connection *connection, const char *schema,
                                    const char *name, qb_arena *arena)
{
    sql_builder builder = {.connection = &connection->base};
    if (schema && *schema) {
        sql_add_name(&builder, qb_span_from_text(schema));
        sql_add_text(&builder, ".");
    }
    sql_add_name(&builder, qb_span_from_text(name));
    return qb_arena_take_text(arena, &builder.text);
}

static qbr_status emit_table(odbc_connection *connection, const sql_name *table_name,
                             const char *name, const char *type, sql_rows *rows,
                             sql_statement *result, qbr_error *error)
{
    char side_effect[300] = "";
    if (query_catalog(connection, REFERENCES, table_name->schema, name, rows, error) != QBR_OK)
        return error->status;
    for (size_t i = 0; i < rows->count; i++) {
        const int64_t rule = get_cell_number(rows, i, REFERENCES_ON_DELETE);
        if (rule == SQL_CASCADE || rule == SQL_SET_NULL || rule == SQL_SET_DEFAULT)
            snprintf(side_effect, sizeof side_effect, "%s in \"%.200s\"",
                     rule == SQL_CASCADE ? "delete rows" : "erase references",
                     sql_get_cell(rows, i, REFERENCES_TABLE));
    }
    const char *const cells[] = {
        name,
        quote_table_name(connection, table_name->schema, name, rows->arena),
        nullptr,
        type && !strcasestr(type, "TABLE") ? "the object is not an ordinary table" : nullptr,
        side_effect[0] ? side_effect : nullptr,
        "triggers,fills,discards by lookup",
        name,
        nullptr,
        table_name->schema};
    emit_row(result, cells, QB_COUNT(cells));
    return QBR_OK;
}

static qbr_status find_table(odbc_connection *connection, const sql_name *table_name,
                             sql_rows *rows, sql_statement *result, qbr_error *error)
{
    char *upper_name = qb_arena_alloc_array(rows->arena, strlen(table_name->name) + 1, 1);
    for (size_t i = 0; upper_name && table_name->name[i]; i++)
        upper_name[i] = (char)(table_name->name[i] >= 'a' && table_name->name[i] <= 'z'
                                   ? table_name->name[i] - 'a' + 'A'
                                   : table_name->name[i]);
    const char *const spellings[] = {table_name->name, table_name->folded_name,
                                     upper_name ? upper_name : ""};
    for (size_t s = 0; s < QB_COUNT(spellings); s++) {
        size_t match_count = 0;
        const char *type = nullptr;
        if (query_catalog(connection, TABLES, table_name->schema, spellings[s], rows, error) !=
            QBR_OK)
            return error->status;
        for (size_t i = 0; i < rows->count; i++) {
            if (row_matches_table(rows, i, table_name->schema, spellings[s])) {
                type = sql_get_cell(rows, i, TABLES_TYPE);
                match_count++;
            }
        }
        if (match_count > 1)
            return qb_fail(error, QBR_FAILED,
                           "several schemas have a table \"%s\"; qualify the name with its schema",
                           spellings[s]);
        if (match_count == 1)
            return emit_table(connection, table_name, spellings[s], type, rows, result, error);
    }
    return QBR_OK;
}

static const char *get_type_kind(int64_t type)
{
    static const struct {
        int64_t type;
        const char *kind;
    } kinds[] = {{SQL_TINYINT, "integer"},
                 {SQL_SMALLINT, "integer"},
                 {SQL_INTEGER, "integer"},
                 {SQL_BIGINT, "integer"},
                 {SQL_DECIMAL, "decimal"},
                 {SQL_NUMERIC, "decimal"},
                 {SQL_REAL, "single"},
                 {SQL_FLOAT, "float"},
                 {SQL_DOUBLE, "float"},
                 {SQL_BIT, "boolean"},
                 {SQL_BINARY, "binary"},
                 {SQL_VARBINARY, "binary"},
                 {SQL_LONGVARBINARY, "binary"},
                 {SQL_TYPE_DATE, "date"},
                 {SQL_TYPE_TIME, "time"},
                 {SQL_TYPE_TIMESTAMP, "timestamp"},
                 {SQL_CHAR, "text"},
                 {SQL_VARCHAR, "text"},
                 {SQL_LONGVARCHAR, "text"},
                 {SQL_WCHAR, "text"},
                 {SQL_WVARCHAR, "text"},
                 {SQL_WLONGVARCHAR, "text"},
                 {SQL_GUID, "literal"}};
    for (size_t i = 0; i < QB_COUNT(kinds); i++)
        if (kinds[i].type == type)
            return kinds[i].kind;
    return nullptr;
}

/* ODBC has no type for a time with a time zone, so a driver that maps one to a standard type drops
 * the zone. */
static qbr_status check_exact_type(const odbc_connection *connection, const sql_rows *columns,
                                   size_t row, qbr_error *error)
{
    const char *exact_types = connection->address.traits->exact_types;
    const char *type_name = sql_get_cell(columns, row, COLUMNS_TYPE_NAME);
    const int64_t type = get_cell_number(columns, row, COLUMNS_TYPE);
    bool is_exact = type_name && get_type_kind(type) && !strcasestr(type_name, "with time zone") &&
                    !strcasestr(type_name, "local time zone") && !strcasestr(type_name, "tz");
    if (is_exact && exact_types) {
        qb_span base_name = qb_span_from_text(type_name);
        base_name = qb_span_split(&base_name, ' '); /* Without "unsigned". */
        is_exact = false;
        for (qb_span remaining = qb_span_from_text(exact_types); remaining.data;)
            is_exact |= qb_span_equal_fold(qb_span_split(&remaining, ','), base_name);
        is_exact &= type == SQL_BIT || !qb_span_equal_fold(base_name, qb_span_from_text("bit"));
    }
    if (is_exact)
        return QBR_OK;
    (void)qb_fail(error, QBR_FAILED,
                  "the generic dialect cannot transfer column \"%s\" of type %s exactly",
                  sql_get_cell(columns, row, ANY_COLUMN), type_name ? type_name : "unknown");
    qb_error_set_hint(error, exact_types
                                 ? "remove Dialect=generic from the address"
                                 : "change the column to a standard SQL type, such as varchar");
    return QBR_FAILED;
}

static qbr_status list_columns(odbc_connection *connection, const sql_name *table, sql_rows *rows,
                               sql_statement *result, qbr_error *error)
{
    sql_rows keys = {.arena = rows->arena};
    qbr_status status = query_catalog(connection, KEYS, table->schema, table->name, &keys, error);
    if (status == QBR_OK)
        status = query_catalog(connection, COLUMNS, table->schema, table->name, rows, error);
    for (size_t i = 0; i < rows->count && status == QBR_OK; i++) {
        const int64_t type = get_cell_number(rows, i, COLUMNS_TYPE);
        const bool has_width =
            type == SQL_CHAR || type == SQL_VARCHAR || type == SQL_WCHAR || type == SQL_WVARCHAR;
        const bool has_scale = type == SQL_DECIMAL || type == SQL_NUMERIC ||
                               type == SQL_TYPE_TIME || type == SQL_TYPE_TIMESTAMP;
        const char *cells[] = {sql_get_cell(rows, i, ANY_COLUMN), get_type_kind(type),
                               has_width && get_cell_number(rows, i, COLUMNS_SIZE) > 0
                                   ? sql_get_cell(rows, i, COLUMNS_SIZE)
                                   : nullptr,
                               has_scale ? sql_get_cell(rows, i, COLUMNS_SCALE) : nullptr, nullptr};
        for (size_t k = 0; k < keys.count; k++)
            if (qb_span_equal_text(qb_span_from_text(sql_get_cell(&keys, k, ANY_COLUMN)), cells[0]))
                cells[4] = sql_get_cell(&keys, k, KEYS_POSITION);
        if (row_matches_table(rows, i, table->schema, table->name) &&
            (status = check_exact_type(connection, rows, i, error)) == QBR_OK)
            emit_row(result, cells, QB_COUNT(cells));
    }
    QB_VECTOR_FREE(&keys.cells);
    return status;
}

static qbr_status list_dynamic_columns(odbc_connection *connection, const sql_name *table,
                                       sql_statement *result, qbr_error *error)
{
    sql_builder query = {.connection = &connection->base};
    sql_add_template(&query, sql_get_dialect_file(&sql_sqlite, "catalog/columns.sql"),
                     SQL_VARS({"id", table->name}));
    qbr_status status = sql_builder_finish(&query, result, error);
    if (status == QBR_OK)
        status = odbc_run_statements(&connection->base, result, 1, error);
    sql_builder_free(&query);
    return status;
}

qbr_status odbc_describe_table(sql_connection *self, const sql_name *table, bool lists_columns,
                               sql_statement *result, qbr_error *error)
{
    if (lists_columns && ((odbc_connection *)self)->address.traits->has_dynamic_types)
        return list_dynamic_columns((odbc_connection *)self, table, result, error);
    qb_arena arena = {0};
    sql_rows rows = {.arena = &arena};
    qbr_status status = (lists_columns ? list_columns : find_table)((odbc_connection *)self, table,
                                                                    &rows, result, error);
    if (arena.failed)
        status = qb_fail_memory(error);
    QB_VECTOR_FREE(&rows.cells);
    qb_arena_free(&arena);
    return status;
}
