/* The catalog queries that cover all the tables of a sync at once. */
#include "sql/capture/log.h"

/* The columns of sync/schema_tables.sql. */
enum {
    LISTED_SCHEMA,
    LISTED_TABLE
};

/* `options.schema` is matched exactly first, and then case-folded, as a table's name is. */
typedef struct schema_name {
    const char *exact;
    const char *folded;
} schema_name;

static schema_name parse_schema(const sync_log *log, qb_arena *arena)
{
    const char *remaining = log->options.schema;
    if (!remaining)
        return (schema_name){"", ""};
    bool quoted = false;
    const char *name = sql_parse_name(&remaining, '\0', &quoted, arena);
    return (schema_name){name, sql_fold_name(name, quoted, arena)};
}

static qbr_status fetch_schema_tables(sync_log *log, schema_name schema, sql_rows *rows,
                                      qbr_error *error)
{
    return sql_fetch_rows(
        log->session, sql_get_dialect_file(log->session->dialect, "sync/schema_tables.sql"),
        SQL_VARS({"schema", schema.exact}, {"folded_schema", schema.folded}), rows, error);
}

qbr_status sync_resolve_schema(sync_log *log, const char **out, qb_arena *arena, qbr_error *error)
{
    const schema_name schema = parse_schema(log, arena);
    sql_rows rows = {.arena = arena};
    const qbr_status status = fetch_schema_tables(log, schema, &rows, error);
    *out = rows.count > 0 ? sql_get_cell(&rows, 0, LISTED_SCHEMA) : schema.exact;
    QB_VECTOR_FREE(&rows.cells);
    return status;
}

qbr_status sync_list_schema_tables(sync_log *log, sync_name_vector *out, qb_arena *arena,
                                   qbr_error *error)
{
    if (!log->options.schema)
        return QBR_OK;
    const schema_name schema = parse_schema(log, arena);
    sql_rows rows = {.arena = arena};
    qbr_status status = fetch_schema_tables(log, schema, &rows, error);
    if (status == QBR_OK && rows.count == 0) {
        status =
            qb_fail_as(error, QBR_FAILED, QBR_CAUSE_NOT_FOUND, "schema \"%s\" does not exist in %s",
                       schema.exact, log->session->connection->address);
        if (log->session->dialect == &sql_sqlite)
            qb_error_set_hint(error, "on SQLite, use --schema main");
    }
    for (size_t i = 0; i < rows.count && status == QBR_OK; i++)
        if (sql_get_cell(&rows, i, LISTED_TABLE))
            QB_VECTOR_ADD(out, sql_get_cell(&rows, i, LISTED_TABLE));
    QB_VECTOR_FREE(&rows.cells);
    return out->failed ? qb_fail_memory(error) : status;
}

static qbr_status run_version_query(sync_log *log, const sql_var *vars, uint64_t *out,
                                    qbr_error *error)
{
    sql_session *session = log->session;
    const char *settings =
        session->in_tx ? nullptr
                       : sql_get_dialect_file(session->dialect, "sync/catalog_settings.sql");
    if (settings) {
        if (sql_begin_transaction(session, nullptr, false, error) != QBR_OK)
            return sync_end_transaction(log, error->status, error);
        sql_defer_statement(session, settings, nullptr);
    }
    uint64_t version = 0;
    const qbr_status status = sql_execute_template(
        session, sql_get_dialect_file(session->dialect, "sync/catalog_version.sql"), vars,
        &(sql_statement){.on_row = sql_hash_row, .context = &version, .is_reused = true}, error);
    *out = version;
    return settings ? sync_end_transaction(log, status, error) : status;
}

qbr_status sync_read_catalog_version(sync_log *log, const sync_name_vector *tables, uint64_t *out,
                                     qbr_error *error)
{
    qb_arena arena = {0};
    qb_buffer array = {0};
    qb_buffer_add_char(&array, '{');
    for (size_t i = 0; i < tables->count; i++) {
        qb_buffer_add_text(&array, i > 0 ? "," : "");
        qb_array_add_element(&array, qb_span_from_text(tables->items[i]));
    }
    qb_buffer_add_char(&array, '}');
    const schema_name schema = parse_schema(log, &arena);
    const sql_var *vars = SQL_VARS({"tables", qb_arena_take_text(&arena, &array)},
                                   {"schema", schema.exact}, {"folded_schema", schema.folded});
    const qbr_status status =
        arena.failed ? qb_fail_memory(error) : run_version_query(log, vars, out, error);
    qb_arena_free(&arena);
    return status;
}
