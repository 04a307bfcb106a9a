/* Creates and upgrades the objects that the tables of one log share: the registry, the log table
 * and its functions. */
#include "sql/capture/log.h"

#include "sql/core/system_table.h"

/* The suffixes of the functions in schemas/postgresql/sync/functions.sql. */
static const char *const FUNCTION_SUFFIXES[] = {
    "_write",    "_note",   "_count", "_image",  "_key",      "_reorder", "_allocate",
    "_mark_gap", "_append", "_shape", "_is_new", "_relation", "_cached",  "_inspect"};
static const char *const RELATION_SUFFIXES[] = {"", "_seq_seq", "_last", "_order"};

/* The condition under which _write() may resolve the names in its body. The schema is tested first,
 * since to_regclass() fails for a schema that the function's owner cannot use. */
static const char LOCATION_CHECK[] =
    "CASE WHEN pg_catalog.to_regnamespace(E'{schema}')::pg_catalog.oid OPERATOR(pg_catalog.=) "
    "'{schema_oid}'\n        THEN pg_catalog.to_regclass(E'{log}')::pg_catalog.oid "
    "OPERATOR(pg_catalog.=) '{log_oid}' END";

/* The columns of sync/installation.sql. */
enum {
    INSTALLATION_SCHEMA_OID,
    INSTALLATION_LOG_OID,
    INSTALLATION_BODY
};

typedef struct log_location {
    const char *log_oid;
    const char *check;         /* The expansion of LOCATION_CHECK. */
    const char *function_body; /* Of the installed _write(), or nullptr. */
} log_location;

/* Returns the format of the last loaded capture, or 0. No capture has a newer one, since an older
 * qbridge refuses the sync. An unreadable format counts as newer than SYNC_FORMAT. */
static int64_t get_newest_format(const sync_log *log)
{
    const sync_capture *last = sync_get_capture(log, log->captures.count - 1);
    qb_arena arena = {0};
    sync_layout layout = {0};
    qbr_error error;
    if (last && sync_read_layout(&layout, last->definition, &arena, &error) != QBR_OK)
        layout.format = INT64_MAX;
    qb_arena_free(&arena);
    return layout.format;
}

/* A newer format is rejected when its table is checked, and must not be downgraded first. */
bool sync_is_installed(const sync_log *log)
{
    return get_newest_format(log) >= SYNC_FORMAT;
}

/* The OIDs are 0 if the log does not exist, as in a dry run. */
static qbr_status read_location(sync_log *log, log_location *out, qbr_error *error)
{
    qb_arena *arena = &log->arena;
    sql_rows rows = {.arena = arena};
    const qbr_status status = sync_fetch_from_file(
        log, "sync/installation.sql",
        SQL_VARS({"log", log->qualified_name}, {"log_name", log->name}), &rows, error);
    const bool is_found = rows.count > 0;
    out->log_oid = is_found ? sql_get_cell(&rows, 0, INSTALLATION_LOG_OID) : "0";
    out->function_body = sql_get_cell(&rows, 0, INSTALLATION_BODY);
    out->check = sql_format_template(
        LOCATION_CHECK,
        SQL_VARS({"schema", sql_escape_literal(log->schema, arena)},
                 {"schema_oid", is_found ? sql_get_cell(&rows, 0, INSTALLATION_SCHEMA_OID) : "0"},
                 {"log", sql_escape_literal(log->qualified_name, arena)},
                 {"log_oid", out->log_oid}),
        arena);
    QB_VECTOR_FREE(&rows.cells);
    return arena->failed ? qb_fail_memory(error) : status;
}

static qbr_status check_function_body(sync_log *log, bool *is_current, qbr_error *error)
{
    log_location location;
    if (read_location(log, &location, error) != QBR_OK)
        return error->status;
    *is_current = location.function_body && strstr(location.function_body, location.check);
    return QBR_OK;
}

static qbr_status find_mariadb_tables(sync_log *log, bool *are_found, qbr_error *error)
{
    static const char *const templates[] = {"{log}_gap", "{log}_active"};
    *are_found = true;
    for (size_t i = 0; i < QB_COUNT(templates) && *are_found; i++) {
        const char *name =
            sql_format_template(templates[i], SQL_VARS({"log", log->qualified_name}), &log->arena);
        if (log->arena.failed)
            return qb_fail_memory(error);
        if (sync_find_table(log, name, are_found, error) != QBR_OK)
            return error->status;
    }
    return QBR_OK;
}

qbr_status sync_check_installation(sync_log *log, bool *is_usable, qbr_error *error)
{
    const int64_t format = get_newest_format(log);
    *is_usable = format >= SYNC_FORMAT;
    if (format != SYNC_FORMAT || log->session->dialect == &sql_sqlite)
        return QBR_OK;
    return log->session->dialect == &sql_mariadb ? find_mariadb_tables(log, is_usable, error)
                                                 : check_function_body(log, is_usable, error);
}

qbr_status sync_record_log_gap(sync_log *log, qbr_error *error)
{
    if (sync_run_script(log, "wal/restart_tables.sql",
                        SQL_VARS({"registry", log->registry}, {"log_name", log->name}),
                        error) != QBR_OK)
        return error->status;
    return sql_execute_template(log->session,
                                "UPDATE {registry} SET state = 'changing' WHERE log = {:log} AND "
                                "state IN ('reading', 'live')",
                                SQL_VARS({"registry", log->registry}, {"log", log->name}), nullptr,
                                error);
}

/* A running job does not install the sync again, since that would undo a --remove. */
void sync_explain_missing_log(sync_log *log, qbr_error *error)
{
    const char *const names[] = {log->qualified_name, log->registry};
    qbr_error ignored; /* @p error stays as it is. */
    for (size_t i = 0; i < QB_COUNT(names) && error->status == QBR_FAILED && log->session; i++) {
        bool is_found = false;
        if (sync_find_table(log, names[i], &is_found, &ignored) != QBR_OK || is_found)
            continue;
        (void)qb_fail(error, QBR_FAILED,
                      "the sync's table %s is gone: it or its schema was dropped or renamed, or "
                      "another job has removed the sync",
                      names[i]);
        qb_error_set_hint(error,
                          "to resume, run the sync again, which sends a truncation and the rows");
        return;
    }
}

/* The triggers log nothing while their log is missing or unusable. So unless the installation that
 * follows is only an upgrade, each table starts again with a truncation. */
static qbr_status record_gaps(sync_log *log, qbr_error *error)
{
    bool has_log = false;
    if (log->script || log->captures.count == 0)
        return QBR_OK;
    if (sync_find_table(log, log->qualified_name, &has_log, error) != QBR_OK)
        return error->status;
    if (has_log && !sync_is_installed(log))
        return QBR_OK;
    return sync_record_log_gap(log, error);
}

static void add_literals(qb_buffer *out, const char *prefix, const char *const *suffixes,
                         size_t count)
{
    for (size_t i = 0; i < count; i++)
        qb_buffer_printf(out, "%sE'%s%s'", i > 0 ? ", " : "", prefix, suffixes[i]);
}

/* Runs @p file, which creates the table @p name if missing. */
static qbr_status create_table(sync_log *log, const char *file, const char *name,
                               const sql_var *vars, qbr_error *error)
{
    if (sync_run_script(log, file, vars, error) != QBR_OK)
        return error->status;
    if (log->script)
        return QBR_OK;
    sql_builder definition = {0};
    sql_add_template(&definition, sql_get_dialect_file(log->session->dialect, file),
                     SQL_VARS({"log", name}, {"registry", name}));
    const qbr_status status = sql_system_table_check_publications(
        log->session, log->schema, name, qb_buffer_get_text(&definition.text), error);
    sql_builder_free(&definition);
    return status;
}

static qbr_status create_functions(sync_log *log, qbr_error *error)
{
    qb_arena *arena = &log->arena;
    log_location location;
    if (read_location(log, &location, error) != QBR_OK)
        return error->status;
    const sql_var *vars =
        SQL_VARS({"log", log->qualified_name}, {"log_name", log->name},
                 {"log_literal", sql_escape_literal(log->qualified_name, arena)},
                 {"log_in_body", sync_escape_identifier(log->qualified_name, arena)},
                 {"log_oid", location.log_oid}, {"location_check", location.check});
    return arena->failed ? qb_fail_memory(error)
                         : sync_run_script(log, "sync/functions.sql", vars, error);
}

/* Returns the list of the log's functions, as literals, in `log->arena`. */
static const char *format_function_list(sync_log *log)
{
    qb_buffer list = {0};
    add_literals(&list, sql_escape_literal(log->qualified_name, &log->arena), FUNCTION_SUFFIXES,
                 QB_COUNT(FUNCTION_SUFFIXES));
    return qb_arena_take_text(&log->arena, &list);
}

static qbr_status set_owner(sync_log *log, qbr_error *error)
{
    const sql_var *vars =
        SQL_VARS({"log_literal", sql_escape_literal(log->qualified_name, &log->arena)},
                 {"functions", format_function_list(log)});
    return log->arena.failed ? qb_fail_memory(error)
                             : sync_run_script(log, "sync/owner.sql", vars, error);
}

qbr_status sync_repair_privileges(sync_log *log, qbr_error *error)
{
    const sql_var *vars = SQL_VARS({"log", log->qualified_name}, {"log_name", log->name});
    const qbr_status status = sync_run_check(log, "sync/write_failure.sql", vars, error);
    if (status != QBR_FAILED)
        return status;
    qbr_error warning = *error;
    /* If either script is refused, the check gives the fix. */
    if (set_owner(log, error) == QBR_TRANSIENT ||
        sync_run_script(log, "sync/grants.sql", vars, error) == QBR_TRANSIENT ||
        sync_run_check(log, "sync/write_failure.sql", vars, error) != QBR_OK)
        return error->status;
    qb_error_add_prefix(&warning, "repaired the change log");
    log->options.warn(log->options.context, warning.message);
    return QBR_OK;
}

static qbr_status run_scripts(sync_log *log, const sql_var *vars, qbr_error *error)
{
    if (create_table(log, "sync/registry.sql", SYNC_REGISTRY, vars, error) != QBR_OK ||
        create_table(log, "sync/log.sql", log->name, vars, error) != QBR_OK ||
        create_functions(log, error) != QBR_OK || set_owner(log, error) != QBR_OK ||
        sync_run_script(log, "revoke.sql", vars, error) != QBR_OK)
        return error->status;
    return sync_run_script(log, "sync/grants.sql", vars, error);
}

qbr_status sync_install_registry(sync_log *log, qbr_error *error)
{
    const char *relations = sql_format_template(
        "E'{name}'", SQL_VARS({"name", sql_escape_literal(log->registry, &log->arena)}),
        &log->arena);
    const sql_var *vars =
        SQL_VARS({"registry", log->registry}, {"relations", relations}, {"functions", ""});
    return create_table(log, "sync/registry.sql", SYNC_REGISTRY, vars, error) == QBR_OK
               ? sync_run_script(log, "revoke.sql", vars, error)
               : error->status;
}

/* In one transaction, so that no role ever holds a default privilege on the log. */
static qbr_status run_scripts_atomically(sync_log *log, const sql_var *vars, qbr_error *error)
{
    qbr_status status = sql_begin_transaction(log->session, nullptr, false, error);
    if (status == QBR_OK)
        status = run_scripts(log, vars, error);
    return sync_end_transaction(log, status, error);
}

qbr_status sync_install_log(sync_log *log, qbr_error *error)
{
    if (record_gaps(log, error) != QBR_OK)
        return error->status;
    qb_arena *arena = &log->arena;
    qb_buffer relations = {0};
    const char *log_literal = sql_escape_literal(log->qualified_name, arena);
    add_literals(&relations, log_literal, RELATION_SUFFIXES, QB_COUNT(RELATION_SUFFIXES));
    qb_buffer_printf(&relations, ", E'%s'", sql_escape_literal(log->registry, arena));
    const sql_var *vars = SQL_VARS({"log", log->qualified_name}, {"registry", log->registry},
                                   {"relations", qb_buffer_get_text(&relations)},
                                   {"functions", format_function_list(log)});
    qbr_status status = QBR_OK;
    if (arena->failed || relations.failed) {
        status = qb_fail_memory(error);
    } else if (log->script) {
        status = run_scripts(log, vars, error);
    } else {
        status = run_scripts_atomically(log, vars, error);
        /* In PostgreSQL, the second of two concurrent CREATE IF NOT EXISTS statements fails when
         * the first commits. */
        if (status == QBR_FAILED)
            status = run_scripts_atomically(log, vars, error);
    }
    qb_buffer_free(&relations);
    const bool is_upgrade = log->captures.count > 0;
    if (status != QBR_OK)
        qb_error_add_prefix(error, "cannot %s the change log", is_upgrade ? "upgrade" : "create");
    if (status == QBR_FAILED && is_upgrade && !error->hint[0])
        qb_error_set_hint(error, "run the sync once as the owner of table %s", log->qualified_name);
    return status;
}
