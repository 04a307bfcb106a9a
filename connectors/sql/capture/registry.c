#include "sql/capture/log.h"

#include "sql/capture/announcement.h"

#define SELECT_CAPTURES                                                                            \
    "SELECT id, source, state, reached, definition FROM {registry} WHERE log = {:log}"

/* FNV-1a, with the high 32 bits XORed into the low 32. */
uint64_t sync_hash_text(const char *text)
{
    uint64_t hash = 0xcbf29ce484222325U;
    for (; *text; text++)
        hash = (hash ^ (unsigned char)*text) * 0x100000001b3U;
    return hash ^ hash >> 32;
}

void sync_log_init(sync_log *log, const sql_table_config *config, const sql_sync_options *options)
{
    *log = (sync_log){.config = *config, .options = *options};
    log->announcer = sync_announcer_create(options->header_limits);
    pthread_mutex_init(&log->mutex, nullptr);
}

void sync_log_free(sync_log *log)
{
    sql_session_close(log->session);
    sync_announcer_free(log->announcer);
    sync_snapshot_free(log->snapshot);
    pthread_mutex_destroy(&log->mutex);
    QB_VECTOR_FREE(&log->captures);
    QB_VECTOR_FREE(&log->checked_tables);
    QB_VECTOR_FREE(&log->known_tables);
    qb_arena_free(&log->known_table_arena);
    sync_free_named_tables(log);
    sync_discard_descriptions(log, nullptr);
    qb_arena_free(&log->capture_arena);
    qb_arena_free(&log->arena);
}

/* The hash is independent of the database's address, except for a file, which only its path
 * identifies. */
static uint64_t hash_database(const sql_session *session)
{
    const bool is_file = session->dialect->overlap == SQL_OVERLAP_SINGLE_WRITER;
    const char *file = strstr(session->connection->address, "Database=");
    return sync_hash_text(is_file && file ? file : session->identity);
}

static qbr_status set_up_session(sync_log *log, qbr_error *error)
{
    const sql_dialect *dialect = log->session->dialect;
    log->session->for_triggers = true;
    log->database_hash = hash_database(log->session);
    /* Some versions are relative to the session or to the server's start. */
    log->needs_check = true;
    if (!dialect->supports_capture)
        return qb_fail(error, QBR_FAILED, "sync works on PostgreSQL, MariaDB and SQLite");
    if (!log->registry && sync_locate_log(log, error) != QBR_OK)
        return error->status;
    /* Behind a connection pooler, a setting would leak into another client's session. */
    const char *settings = sql_get_dialect_file(dialect, "sync/session_settings.sql");
    if (!settings || log->session->connection->is_pooled)
        return QBR_OK;
    return sql_execute_template(log->session, settings, nullptr, nullptr, error);
}

qbr_status sync_connect(sync_log *log, qbr_error *error)
{
    if (log->session && !log->session->connection->is_broken)
        return QBR_OK;
    sql_session_close(log->session);
    log->session = nullptr;
    if (sql_session_open(&log->session, log->config.connect, log->config.address, error) != QBR_OK)
        return error->status;
    const qbr_status status = set_up_session(log, error);
    if (status != QBR_OK)
        log->session->connection->is_broken = true; /* The next call reconnects. */
    return status;
}

static qbr_status run_statement(sync_log *log, const char *statement, const sql_var *vars,
                                qbr_error *error)
{
    sql_session *session = log->session;
    const bool is_compound = session->dialect->run_stored && strstr(statement, "\nEND");
    if (!log->script && !is_compound)
        return sql_execute_template(session, statement, vars, nullptr, error);
    sql_builder expanded = {.connection = session->connection};
    sql_add_template(&expanded, statement, vars);
    qbr_status status = expanded.text.failed ? qb_fail_memory(error) : QBR_OK;
    if (log->script) {
        qb_buffer_add_text(log->script, is_compound ? "DELIMITER //\n" : "");
        qb_buffer_add_span(log->script, qb_span_trim(qb_buffer_get_span(&expanded.text)));
        qb_buffer_add_text(log->script, is_compound ? "//\nDELIMITER ;\n\n" : ";\n\n");
    } else if (status == QBR_OK && (status = sql_execute_template(
                                        session, "SET @qbridge = {:text}",
                                        SQL_VARS({"text", qb_buffer_get_text(&expanded.text)}),
                                        nullptr, error)) == QBR_OK) {
        status =
            sql_execute_template(session, session->dialect->run_stored, nullptr, nullptr, error);
    }
    sql_builder_free(&expanded);
    return log->script && log->script->failed ? qb_fail_memory(error) : status;
}

qbr_status sync_run_script(sync_log *log, const char *file, const sql_var *vars, qbr_error *error)
{
    qb_arena arena = {0};
    qbr_status status = QBR_OK;
    for (const char *cursor = sql_get_dialect_file(log->session->dialect, file);
         cursor && status == QBR_OK;) {
        const char *end = strstr(cursor, "\n\n");
        const qb_span statement =
            qb_arena_copy(&arena, (qb_span){cursor, end ? (size_t)(end - cursor) : strlen(cursor)});
        status =
            arena.failed ? qb_fail_memory(error) : run_statement(log, statement.data, vars, error);
        cursor = end ? end + 2 : nullptr;
    }
    qb_arena_free(&arena);
    return status == QBR_ITEM ? qb_error_set_status(error, QBR_FAILED) : status;
}

qbr_status sync_read_cell(sync_log *log, const char *query, const sql_var *vars, const char **out,
                          qb_arena *arena, qbr_error *error)
{
    sql_rows rows = {.arena = arena};
    const qbr_status status = sql_fetch_rows(log->session, query, vars, &rows, error);
    *out = sql_get_cell(&rows, 0, 0);
    QB_VECTOR_FREE(&rows.cells);
    return status;
}

qbr_status sync_fetch_from_file(sync_log *log, const char *file, const sql_var *vars,
                                sql_rows *rows, qbr_error *error)
{
    const sql_dialect *dialect = log->session->dialect;
    const char *query = sql_get_dialect_file(dialect, file);
    if (!query)
        return QBR_OK;
    if (strstr(query, "{type_tree}"))
        query = sql_format_template(
            query,
            SQL_VARS({"type_tree", sql_get_dialect_file(dialect, "sync/type_tree.sql")},
                     {"untrusted_code",
                      sql_format_template(sql_get_dialect_file(dialect, "sync/untrusted_code.sql"),
                                          nullptr, rows->arena)}),
            rows->arena);
    /* Planning a catalog query takes longer than running it, so one that has the table only as a
     * parameter is prepared. */
    rows->is_reused =
        strstr(query, "{:table}") && !strstr(query, "{table}") && !strstr(query, "{trigger}");
    return rows->arena->failed ? qb_fail_memory(error)
                               : sql_fetch_rows(log->session, query, vars, rows, error);
}

qbr_status sync_read_cell_from_file(sync_log *log, const char *file, const sql_var *vars,
                                    const char **out, qb_arena *arena, qbr_error *error)
{
    if (!sql_get_dialect_file(log->session->dialect, file))
        return QBR_OK;
    sql_rows rows = {.arena = arena};
    const qbr_status status = sync_fetch_from_file(log, file, vars, &rows, error);
    *out = sql_get_cell(&rows, 0, 0);
    QB_VECTOR_FREE(&rows.cells);
    return status;
}

const char *sync_escape_identifier(const char *name, qb_arena *arena)
{
    qb_buffer escaped = {0};
    bool is_quoted = false;
    if (!strchr(name, '$'))
        return name;
    for (const char *cursor = name; *cursor; cursor++) {
        if (*cursor == '"' && !is_quoted && (cursor == name || cursor[-1] != '"'))
            qb_buffer_add_text(&escaped, "U&");
        if (*cursor == '"')
            is_quoted = !is_quoted;
        if (*cursor == '$' || *cursor == '\\')
            qb_buffer_printf(&escaped, "\\%04x", (unsigned)*cursor);
        else
            qb_buffer_add_char(&escaped, *cursor);
    }
    return qb_arena_take_text(arena, &escaped);
}

static size_t find_capture_index(const sync_log *log, const char *id)
{
    size_t index = 0;
    while (index < log->captures.count && strcmp(log->captures.items[index].id, id) != 0)
        index++;
    return index;
}

/* Reads the captures of the table @p source, or all if it is nullptr. */
static qbr_status read_captures(sync_log *log, const char *source, qbr_error *error)
{
    sql_rows rows = {.arena = &log->capture_arena};
    const qbr_status status = sql_fetch_rows(
        log->session,
        source ? SELECT_CAPTURES " AND source = {:source} ORDER BY id"
               : SELECT_CAPTURES " ORDER BY id",
        SQL_VARS({"registry", log->registry}, {"log", log->name}, {"source", source}), &rows,
        error);
    for (size_t i = 0; i < rows.count && status == QBR_OK; i++) {
        const sync_capture capture = {sql_get_cell(&rows, i, 0), sql_get_cell(&rows, i, 1),
                                      sql_get_cell(&rows, i, 2), sql_get_cell(&rows, i, 3),
                                      sql_get_cell(&rows, i, 4)};
        const size_t index = source ? find_capture_index(log, capture.id) : log->captures.count;
        if (index < log->captures.count)
            log->captures.items[index] = capture;
        else
            QB_VECTOR_ADD(&log->captures, capture);
    }
    QB_VECTOR_FREE(&rows.cells);
    return log->captures.failed ? qb_fail_memory(error) : status;
}

qbr_status sync_load_captures(sync_log *log, qbr_error *error)
{
    qb_arena_clear(&log->capture_arena);
    log->captures.count = 0;
    return read_captures(log, nullptr, error);
}

qbr_status sync_reload_captures(sync_log *log, const char *source, qbr_error *error)
{
    return read_captures(log, source, error);
}

qbr_status sync_update_definition(sync_log *log, const sync_capture *capture,
                                  const char *definition, qbr_error *error)
{
    if (sql_execute_template(
            log->session,
            "UPDATE {registry} SET definition = {:definition} WHERE log = {:log} AND id = {id}",
            SQL_VARS({"registry", log->registry}, {"definition", definition}, {"log", log->name},
                     {"id", capture->id}),
            nullptr, error) != QBR_OK)
        return error->status;
    return sync_reload_captures(log, capture->source, error);
}

const sync_capture *sync_find_capture(const sync_log *log, const char *source)
{
    for (size_t i = 0; sync_get_capture(log, i); i++)
        if (strcmp(sync_get_capture(log, i)->source, source) == 0)
            return sync_get_capture(log, i);
    return nullptr;
}

const sync_capture *sync_find_latest_capture(const sync_log *log, const char *source)
{
    for (size_t i = log->captures.count; i-- > 0;)
        if (strcmp(log->captures.items[i].source, source) == 0)
            return &log->captures.items[i];
    return nullptr;
}

const sync_capture *sync_find_current_capture(const sync_log *log, const char *source)
{
    for (size_t i = 0; sync_get_capture(log, i); i++)
        if (strcmp(sync_get_capture(log, i)->source, source) == 0 &&
            sync_is_current(sync_get_capture(log, i)))
            return sync_get_capture(log, i);
    return nullptr;
}

qbr_status sync_find_table(sync_log *log, const char *name, bool *is_found, qbr_error *error)
{
    sql_table table = {0};
    const qbr_status status = sql_table_find(log->session, name, &table, error);
    sql_table_free(&table);
    *is_found = status == QBR_OK;
    return status == QBR_FAILED && error->cause == QBR_CAUSE_NOT_FOUND ? QBR_OK : status;
}

qbr_status sync_load_registry(sync_log *log, bool *has_registry, qbr_error *error)
{
    log->captures.count = 0;
    if (sync_run_check(log, "sync/log_code.sql",
                       SQL_VARS({"log", log->qualified_name}, {"registry", log->registry}),
                       error) != QBR_OK ||
        sync_find_table(log, log->registry, has_registry, error) != QBR_OK)
        return error->status;
    return *has_registry ? sync_load_captures(log, error) : QBR_OK;
}

qbr_status sync_end_transaction(sync_log *log, qbr_status status, qbr_error *error)
{
    if (status == QBR_OK)
        status = sql_commit_transaction(log->session, error);
    sql_rollback_transaction(log->session);
    return status == QBR_ITEM ? qb_error_set_status(error, QBR_FAILED) : status;
}
