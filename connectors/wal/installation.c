/* Finds, creates and drops the objects that the tables of one sync share. */
#include "wal/state.h"

#include "sql/capture/known_tables.h"
#include "sql/core/system_table.h"

/* The columns of wal/installation.sql. */
enum {
    PUBLICATION_VERSION,
    REGISTRY_SCHEMA,
    CONFIRMED_LSN,
    IS_SLOT_LOST
};

/* A slot's name is unique in the cluster. It omits the system identifier, so that a slot which
 * pg_upgrade has kept is found. */
static void set_names(wal_source *source)
{
    sync_log *log = &source->log;
    const char *identity = log->session->identity;
    snprintf(log->name, sizeof log->name, "qbridge_wal_%s",
             strrchr(source->trigger_log->name, '_') + 1);
    snprintf(source->slot, sizeof source->slot, "%s_%.10s", log->name, strrchr(identity, ':') + 1);
    log->qualified_name = log->name;
    log->destination = source->trigger_log->destination;
    log->database_hash = source->trigger_log->database_hash;
    log->options.tables = source->trigger_log->options.tables; /* Qualified. */
    source->base.exclusive_lock_id = sync_get_lock_id(log);
}

static qbr_status fetch_installation(wal_source *source, sql_rows *rows, qbr_error *error)
{
    sql_session *session = source->log.session;
    if (sql_fetch_rows(session, sql_get_dialect_file(session->dialect, "wal/installation.sql"),
                       SQL_VARS({"log_name", source->log.name}, {"slot", source->slot}), rows,
                       error) != QBR_OK)
        return error->status;
    wal_installation *installation = &source->installation;
    const char *version = sql_get_cell(rows, 0, PUBLICATION_VERSION);
    int64_t lsn = 0;
    installation->publication_version = version ? sync_hash_text(version) | 1 : 0;
    installation->has_slot =
        qb_span_to_int(qb_span_from_text(sql_get_cell(rows, 0, CONFIRMED_LSN)), &lsn);
    installation->confirmed_lsn = (uint64_t)lsn;
    installation->is_slot_lost =
        qb_span_equal_text(qb_span_from_text(sql_get_cell(rows, 0, IS_SLOT_LOST)), "1");
    return QBR_OK;
}

qbr_status wal_read_installation(wal_source *source, qbr_error *error)
{
    qb_arena arena = {0};
    sql_rows rows = {.arena = &arena};
    const qbr_status status = fetch_installation(source, &rows, error);
    QB_VECTOR_FREE(&rows.cells);
    qb_arena_free(&arena);
    return status;
}

static qbr_status try_schema(wal_source *source, const char *schema, qbr_error *error)
{
    sync_log *log = &source->log;
    if (!log->schema || strcmp(schema, log->schema) != 0) {
        log->schema = qb_arena_copy_text(&log->arena, schema);
        log->registry = sql_format_template("{schema}." SYNC_REGISTRY, SQL_VARS({"schema", schema}),
                                            &log->arena);
    }
    snprintf(source->progress.schema, sizeof source->progress.schema, "%s", log->schema);
    return log->arena.failed ? qb_fail_memory(error)
                             : sync_load_registry(log, &source->installation.has_registry, error);
}

static qbr_status write_comment(sync_log *log, qbr_error *error)
{
    return sync_run_script(
        log, "wal/comment.sql",
        SQL_VARS({"log_name", log->name},
                 {"schema_literal", sql_escape_literal(log->schema, &log->arena)}),
        error);
}

/* The registry's schema may have been renamed. If no registry has the sync's rows, a new one goes
 * where a change log would. */
static qbr_status search_registries(wal_source *source, sql_rows *schemas, qbr_error *error)
{
    sync_log *log = &source->log;
    if (sql_fetch_rows(log->session,
                       sql_get_dialect_file(log->session->dialect, "wal/registries.sql"), nullptr,
                       schemas, error) != QBR_OK)
        return error->status;
    for (size_t i = 0; i < schemas->count; i++) {
        if (try_schema(source, sql_get_cell(schemas, i, 0), error) == QBR_TRANSIENT)
            return QBR_TRANSIENT;
        if (log->captures.count == 0)
            continue;
        qbr_error ignored; /* Only the publication's owner may comment. */
        if (!log->config.dry_run)
            (void)write_comment(log, &ignored);
        return QBR_OK;
    }
    return try_schema(source, source->trigger_log->schema, error);
}

/* The publication's comment is quoted again, since another role may have written it. */
static qbr_status load_registry(wal_source *source, sql_rows *rows, qbr_error *error)
{
    if (fetch_installation(source, rows, error) != QBR_OK)
        return error->status;
    const char *comment = sql_get_cell(rows, 0, REGISTRY_SCHEMA);
    const char *schema = source->trigger_log->schema;
    bool is_quoted = false;
    if (source->progress.schema[0])
        schema = qb_arena_copy_text(rows->arena, source->progress.schema);
    else if (comment)
        schema =
            sync_quote_name(source->log.session,
                            sql_parse_name(&comment, '\0', &is_quoted, rows->arena), rows->arena);
    if (try_schema(source, schema, error) != QBR_OK)
        return error->status;
    return source->log.captures.count == 0 && wal_is_installed(source) &&
                   (source->progress.tables.count > 0 || !source->installation.has_registry)
               ? search_registries(source, rows, error)
               : QBR_OK;
}

qbr_status wal_load(wal_source *source, qbr_error *error)
{
    sync_log *log = &source->log;
    qbr_status status = sync_connect(source->trigger_log, error);
    log->session = source->trigger_log->session;
    if (status != QBR_OK || log->session->dialect != &sql_postgresql)
        return status;
    set_names(source);
    if (wal_progress_load(&source->progress, log->name, log->session, error) != QBR_OK)
        return error->status;
    qb_arena arena = {0};
    sql_rows rows = {.arena = &arena};
    status = load_registry(source, &rows, error);
    QB_VECTOR_FREE(&rows.cells);
    qb_arena_free(&arena);
    return status;
}

static qbr_status refuse_connection(const char *problem, const char *hint, qbr_error *error)
{
    (void)qb_fail(error, QBR_FAILED, "--capture wal %s", problem);
    qb_error_set_hint(error, "%s", hint);
    return QBR_FAILED;
}

qbr_status wal_check_server(wal_source *source, qbr_error *error)
{
    sync_log *log = &source->log;
    const sql_session *session = log->session;
    if (session->dialect != &sql_postgresql)
        return refuse_connection("works only on PostgreSQL", "use --capture triggers", error);
    if (!pg_supports_replication(session))
        return refuse_connection("cannot use ODBC", "use a postgresql:// address", error);
    if (session->connection->is_pooled)
        return refuse_connection("cannot use a connection pooler",
                                 "give the address of the server itself", error);
    if (sync_run_check(log, "wal/server.sql", SQL_VARS({"log_name", log->name}), error) != QBR_OK)
        return error->status;
    const qbr_status status = sql_execute_template(
        log->session, sql_get_dialect_file(session->dialect, "wal/encoding.sql"), nullptr, nullptr,
        error);
    return status == QBR_ITEM
               ? refuse_connection("cannot read this database's encoding, in which one character "
                                   "with no UTF-8 form would stop the stream",
                                   "use --capture triggers", error)
               : status;
}

static qbr_status create_objects(wal_source *source, qbr_error *error)
{
    sync_log *log = &source->log;
    const char *options = nullptr;
    if ((!source->installation.has_registry && sync_install_registry(log, error) != QBR_OK) ||
        sync_read_cell_from_file(log, "wal/options.sql", nullptr, &options, &log->arena, error) !=
            QBR_OK)
        return error->status;
    const char *file = source->installation.publication_version != 0 ? "wal/reset_publication.sql"
                                                                     : "wal/publication.sql";
    return sync_run_script(log, file, SQL_VARS({"log_name", log->name}, {"options", options}),
                           error) == QBR_OK
               ? write_comment(log, error)
               : error->status;
}

qbr_status wal_create_publication(wal_source *source, qbr_error *error)
{
    qbr_status status = sql_begin_transaction(source->log.session, nullptr, false, error);
    if (status == QBR_OK)
        status = create_objects(source, error);
    status = sync_end_transaction(&source->log, status, error);
    source->installation.has_registry |= status == QBR_OK && !source->log.script;
    return status;
}

qbr_status wal_drop_installation(wal_source *source, qbr_error *error)
{
    sync_log *log = &source->log;
    const sql_var *vars = SQL_VARS({"slot", source->slot}, {"log_name", log->name});
    if (sync_run_script(log, "wal/drop_slot.sql", vars, error) != QBR_OK ||
        sync_run_script(log, "wal/drop_publication.sql", vars, error) != QBR_OK)
        return error->status;
    if (log->script)
        return QBR_OK;
    if (source->installation.has_registry && sync_drop_empty_registry(log, error) != QBR_OK)
        return error->status;
    /* These have been sent, and so their next sync must start with a truncation. */
    for (size_t i = 0; i < source->progress.tables.count && !source->progress.position.is_leaving;
         i++)
        if (sync_record_table(source->trigger_log, source->progress.tables.items[i]->source,
                              error) != QBR_OK)
            return error->status;
    if (wal_delete_registry_backup(source, error) != QBR_OK)
        return error->status;
    return store_checkpoint_delete(source->progress.store, source->progress.stream, error);
}

qbr_status wal_drop_if_unused(void *context, qbr_error *error)
{
    wal_source *source = context;
    if (wal_load(source, error) != QBR_OK)
        return error->status;
    return source->log.captures.count == 0 && wal_is_installed(source)
               ? wal_drop_installation(source, error)
               : QBR_OK;
}
