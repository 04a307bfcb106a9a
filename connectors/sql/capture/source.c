/* The sync endpoint, which delegates most operations to a table source that drains the log. */
#include "sql/capture/copier.h"

#include <stdlib.h>
#include <sys/stat.h>

#include "sql/capture/announcement.h"
#include "sql/capture/batch_counter.h"
#include "sql/capture/restored_options.h"

enum {
    REFRESH_INTERVAL_MS = 1000,
    SMALL_TABLES_MS = 50 /* The time limit of copy_small_tables(). */
};

struct sync_source {
    qb_source base;
    sync_log log;
    qb_source *row_source;
    bool is_started;
    bool is_drained; /* The last claim drained the log. */
    sync_copier copier;
    int64_t refresh_at;
    int64_t settled_id;    /* Of the last capture that existed before the last claim. */
    int64_t counter_id;    /* See batch_counter.h. */
    bool is_restored;      /* discard_cached_state() is due. */
    const char *file_path; /* Of a SQLite database, or nullptr. */
    ino_t file_inode;
};

typedef struct sync_session {
    qb_session base;
    qb_session *row_session; /* Of `row_source`. */
    bool is_counted;         /* sync_count_batch() was called for the current batch. */
} sync_session;

static const qb_source_ops *get_row_ops(const qb_session *session)
{
    return ((const sync_source *)session->endpoint)->row_source->ops;
}

static qb_session *get_row_session(const qb_session *session)
{
    return ((const sync_session *)session)->row_session;
}

/* Connects and validates the tables. Sets @p has_log to false if the log must be created or
 * upgraded. */
static qbr_status inspect_log(sync_log *log, bool *has_log, qbr_error *error)
{
    bool has_registry = false;
    if (sync_connect(log, error) != QBR_OK ||
        sync_load_registry(log, &has_registry, error) != QBR_OK ||
        sync_find_table(log, log->qualified_name, has_log, error) != QBR_OK)
        return error->status;
    /* The sync of an empty schema has a log and no capture. */
    const bool is_installed =
        log->captures.count > 0 || (*has_log && has_registry && log->options.schema);
    if (*has_log && sync_check_installation(log, has_log, error) != QBR_OK)
        return error->status;
    if (log->options.remove && !is_installed)
        return qb_fail_as(error, QBR_FAILED, QBR_CAUSE_NOT_FOUND,
                          "no table feeds queue \"%s\" of this node", log->options.queue);
    return log->options.remove ? QBR_OK : sync_validate_tables(log, error);
}

/* Returns 0 if the database has no file. */
static ino_t get_file_inode(const sync_source *source)
{
    struct stat info;
    return source->file_path && stat(source->file_path, &info) == 0 ? info.st_ino : 0;
}

/* A connection would keep reading a file that a restore has unlinked. */
static qbr_status check_file_is_current(sync_source *source, qbr_error *error)
{
    const ino_t inode = get_file_inode(source);
    if (inode == source->file_inode)
        return QBR_OK;
    source->file_inode = inode;
    source->log.session->connection->is_broken = true;
    return qb_fail_as(error, QBR_TRANSIENT, QBR_CAUSE_OUTDATED,
                      "the database file %s was replaced or deleted", source->file_path);
}

static qbr_status connect_log(sync_source *source, qbr_error *error)
{
    if (sync_connect(&source->log, error) != QBR_OK)
        return error->status;
    source->base.exclusive_lock_id = sync_get_lock_id(&source->log);
    if (source->file_path)
        return QBR_OK;
    const qbr_status status = sync_read_cell_from_file(
        &source->log, "sync/file_path.sql", nullptr, &source->file_path, &source->log.arena, error);
    source->file_inode = get_file_inode(source);
    return status;
}

static qbr_status prepare_log(void *context, qbr_error *error)
{
    sync_source *source = context;
    sync_log *log = &source->log;
    bool has_log = false;
    if (inspect_log(log, &has_log, error) != QBR_OK ||
        (!has_log && sync_install_log(log, error) != QBR_OK))
        return error->status;
    sql_table_config config = log->config;
    config.table = log->qualified_name;
    /* A negative seq is a marker and not a change: see schemas/postgresql/sync/functions.sql. */
    const bool has_markers =
        sql_get_dialect_file(log->session->dialect, "sync/functions.sql") != nullptr;
    const sql_source_options options = {
        .where = has_markers ? "seq > 0" : nullptr, .translator = &sync_translator, .context = log};
    return sql_source_create(&source->row_source, &config, &options, error);
}

static qbr_status connect_source(qb_endpoint *self, qbr_error *error)
{
    sync_source *source = (sync_source *)self;
    pthread_mutex_lock(&source->log.mutex);
    qbr_status status = connect_log(source, error);
    if (status == QBR_OK && !source->row_source)
        status = sync_run_with_lock(&source->log, prepare_log, source, error);
    pthread_mutex_unlock(&source->log.mutex);
    if (status != QBR_OK || qb_endpoint_connect(&source->row_source->endpoint, error) == QBR_OK)
        return status;
    pthread_mutex_lock(&source->log.mutex);
    sync_explain_missing_log(&source->log, error);
    pthread_mutex_unlock(&source->log.mutex);
    return error->status;
}

static qbr_status connect_session(qb_session *self, qbr_error *error)
{
    sync_source *source = (sync_source *)self->endpoint;
    sync_session *session = (sync_session *)self;
    qbr_status status = QBR_OK;
    /* The copier holds the mutex for a whole range, and reports a lost connection itself. */
    if (!source->copier.is_running) {
        pthread_mutex_lock(&source->log.mutex);
        status = sync_connect(&source->log, error);
        pthread_mutex_unlock(&source->log.mutex);
    }
    if (status != QBR_OK ||
        (!session->row_session &&
         qb_endpoint_add_session(&session->row_session, &source->row_source->endpoint, error) !=
             QBR_OK))
        return error->status;
    return qb_session_connect(session->row_session, error);
}

static qbr_status list_tables(const sync_log *log, qbr_error *error)
{
    qb_span_vector definitions = {0};
    for (size_t i = 0; i < log->captures.count; i++)
        if (sync_is_current(sync_get_capture(log, i)))
            QB_VECTOR_ADD(&definitions, qb_span_from_text(sync_get_capture(log, i)->definition));
    const qbr_status status = sync_announcer_set_tables(log->announcer, &definitions, error);
    QB_VECTOR_FREE(&definitions);
    return status;
}

static qbr_status reconcile_captures(void *context, qbr_error *error)
{
    sync_source *source = context;
    sync_log *log = &source->log;

    if (sync_load_captures(log, error) != QBR_OK)
        return error->status;
    if (!source->is_started && log->options.remove &&
        (sync_check_restored_options(log, error) != QBR_OK ||
         sync_stop_captures(log, error) != QBR_OK))
        return error->status;
    source->is_started = true;
    return sync_reconcile_captures(log, error) == QBR_OK ? sync_check_restored_options(log, error)
                                                         : error->status;
}

static qbr_status check_counter_and_reconcile(void *context, qbr_error *error)
{
    sync_source *source = context;
    sync_log *log = &source->log;
    if (check_file_is_current(source, error) != QBR_OK ||
        sync_check_batch_counter(log, &source->counter_id, &source->is_restored, error) != QBR_OK)
        return error->status;
    log->needs_full_check |= source->is_restored;
    return reconcile_captures(source, error);
}

static qbr_status check_backlog(sync_log *log, bool *has_work, qbr_error *error)
{
    int64_t found = 0;
    const qbr_status status = sql_execute_template(
        log->session, "SELECT 1 FROM {log} WHERE seq > 0 LIMIT 1",
        SQL_VARS({"log", log->qualified_name}),
        &(sql_statement){.on_row = sql_on_integer_row, .context = &found}, error);
    *has_work = found || sync_find_pending_snapshot(log);
    return status;
}

static int64_t get_id(const sync_capture *capture)
{
    return strtoll(capture->id, nullptr, 10);
}

/* The copier waits for a drained log before each table, which would dominate the time for many
 * small tables. So once the log is drained, this copies consecutive tables that fit in one range,
 * except the last table. Rule 6 of README.md holds for the captures that preceded that claim. */
static qbr_status copy_small_tables(sync_source *source, qbr_error *error)
{
    sync_log *log = &source->log;
    const int64_t deadline = qb_monotonic_ms() + SMALL_TABLES_MS;
    while (source->is_drained && qb_monotonic_ms() < deadline) {
        const sync_capture *next = sync_find_pending_snapshot(log);
        if (!next || *next->last_key || get_id(next) >= source->settled_id)
            break;
        if (sync_copy_next_range(log, next, error) != QBR_OK)
            return error->status;
    }
    source->settled_id =
        log->captures.count > 0 ? get_id(sync_get_capture(log, log->captures.count - 1)) : 0;
    return QBR_OK;
}

static qbr_status maintain_captures(sync_source *source, bool has_exclusive_lock, bool *has_work,
                                    qbr_error *error)
{
    if (qb_monotonic_ms() >= source->refresh_at || !has_exclusive_lock) {
        if (sync_run_with_lock(
                &source->log, has_exclusive_lock ? check_counter_and_reconcile : reconcile_captures,
                source, error) != QBR_OK ||
            list_tables(&source->log, error) != QBR_OK)
            return error->status;
        source->refresh_at = has_exclusive_lock ? qb_monotonic_ms() + REFRESH_INTERVAL_MS : 0;
    }
    if (source->is_restored)
        return QBR_OK;
    return has_exclusive_lock ? copy_small_tables(source, error)
                              : check_backlog(&source->log, has_work, error);
}

static void rewind_source(qb_source *self)
{
    sync_source *source = (sync_source *)self;
    source->is_drained = source->copier.has_drained = false;
    source->refresh_at = 0;
    source->row_source->ops->rewind(source->row_source);
}

/* A restored source reuses capture ids and sequence numbers. The caller must not hold the log's
 * mutex, which a prefetching translator may need. */
static qbr_status discard_cached_state(sync_source *source, qbr_error *error)
{
    rewind_source(&source->base);
    sync_snapshot_free(source->log.snapshot);
    source->log.snapshot = nullptr;
    source->settled_id = 0;
    const qbr_status status = sql_source_recreate_translators(source->row_source, error);
    source->is_restored = status != QBR_OK;
    return status;
}

static qbr_status run_maintenance(qb_source *self, bool has_exclusive_lock, bool *has_work,
                                  qbr_error *error)
{
    sync_source *source = (sync_source *)self;
    if (sync_copier_is_busy(&source->copier) && !source->is_drained)
        return QBR_OK;
    qbr_status status = sync_copier_finish(&source->copier, error);
    pthread_mutex_lock(&source->log.mutex);
    if (status == QBR_OK)
        status = maintain_captures(source, has_exclusive_lock, has_work, error);
    if (status != QBR_OK) {
        source->refresh_at = 0;
        source->log.needs_full_check |= error->cause == QBR_CAUSE_OUTDATED;
        sync_explain_missing_log(&source->log, error);
    }
    pthread_mutex_unlock(&source->log.mutex);
    if (status == QBR_OK && source->is_restored)
        status = discard_cached_state(source, error);
    if (status == QBR_OK && has_exclusive_lock)
        sync_copier_resume(&source->copier);
    return status;
}

static void finish_snapshot(qb_source *self)
{
    qbr_error ignored; /* The next job copies the failed range. */
    (void)sync_copier_finish(&((sync_source *)self)->copier, &ignored);
}

static qbr_status claim_changes(qb_session *self, xa_tx *tx, qb_limits limits, qb_batch *batch,
                                qbr_error *error)
{
    sync_source *source = (sync_source *)self->endpoint;
    const qbr_status status =
        get_row_ops(self)->claim(get_row_session(self), tx, limits, batch, error);
    ((sync_session *)self)->is_counted = false;
    source->is_drained = status == QBR_OK && batch->source_state == QB_DRAINED;
    sync_copier_record_claim(&source->copier, qb_batch_get_count(batch) + batch->deferred_count,
                             source->is_drained);
    self->endpoint->max_sessions =
        source->is_drained ? 1 : source->row_source->endpoint.max_sessions;
    if (source->copier.capture[0]) {
        batch->ends_round |= source->is_drained;
        batch->source_state = QB_MORE;
    }
    return status;
}

static qbr_status read_deferred(qb_session *self, qb_batch *batch, qbr_error *error)
{
    return get_row_ops(self)->read_deferred(get_row_session(self), batch, error);
}

static void on_committed(qb_session *self, const qb_batch *batch)
{
    sync_announcer_confirm(((sync_source *)self->endpoint)->log.announcer, batch);
}

static bool handle_error(qb_endpoint *self, qbr_error *error)
{
    sync_source *source = (sync_source *)self;
    pthread_mutex_lock(&source->log.mutex);
    /* If one connection was lost, the log's connection is probably lost too. */
    if (error->cause == QBR_CAUSE_DISCONNECTED && source->log.session)
        source->log.session->connection->is_broken = true;
    sync_explain_missing_log(&source->log, error);
    pthread_mutex_unlock(&source->log.mutex);
    return source->row_source && qb_endpoint_handle_error(&source->row_source->endpoint, error);
}

static xa_resource *get_resource(qb_endpoint *self)
{
    qb_source *row_source = ((sync_source *)self)->row_source;
    return row_source ? qb_endpoint_get_resource(&row_source->endpoint) : nullptr;
}

static qbr_status remove_rows(qb_session *self, xa_tx *tx, qb_batch *batch, qb_range *range,
                              qbr_error *error)
{
    const sync_source *source = (sync_source *)self->endpoint;
    sync_session *session = (sync_session *)self;
    /* This precedes the batch's first savepoint, so that no rollback to one undoes the count. */
    if (!session->is_counted && sync_count_batch(&source->log, source->counter_id,
                                                 session->row_session, tx, error) != QBR_OK)
        return error->status;
    session->is_counted = true;
    return get_row_ops(self)->remove(get_row_session(self), tx, batch, range, error);
}

static int64_t count_changes(qb_source *self)
{
    (void)self;
    return -1;
}

static void wait_for_changes(qb_source *self, int64_t timeout_ms, qb_event *stop)
{
    qb_source *row_source = ((sync_source *)self)->row_source;
    row_source->ops->wait(row_source, timeout_ms, stop);
}

static void close_source(qb_endpoint *self)
{
    qb_source_close(((sync_source *)self)->row_source);
    sync_log_free(&((sync_source *)self)->log);
    free(self);
}

qbr_status sql_sync_create(sync_source **out, const sql_table_config *config,
                           const sql_sync_options *options, qbr_error *error)
{
    static const qb_endpoint_ops endpoint_ops = {.session_size = sizeof(sync_session),
                                                 .connect = connect_source,
                                                 .connect_session = connect_session,
                                                 .handle_error = handle_error,
                                                 .get_resource = get_resource,
                                                 .close = close_source};
    static const qb_source_ops ops = {.claim = claim_changes,
                                      .read_deferred = read_deferred,
                                      .remove = remove_rows,
                                      .on_committed = on_committed,
                                      .rewind = rewind_source,
                                      .count_items = count_changes,
                                      .wait = wait_for_changes,
                                      .run_maintenance = run_maintenance,
                                      .finish = finish_snapshot};
    sync_source *source = calloc(1, sizeof *source);
    if (!source)
        return qb_fail_memory(error);
    /* A change that is rejected without stopping the sync becomes a dead letter. */
    source->base =
        (qb_source){.endpoint = {.ops = &endpoint_ops, .max_sessions = 1, .is_database = true},
                    .ops = &ops,
                    .order = QB_WITHOUT_GAPS,
                    .retains_rejected = false,
                    .removes_before_put = true,
                    .needs_maintenance = true};
    sync_log_init(&source->log, config, options);
    source->copier.log = &source->log;
    *out = source;
    return QBR_OK;
}

sync_log *sql_sync_get_log(sync_source *source)
{
    return &source->log;
}

qb_source *sql_sync_get_source(sync_source *source)
{
    return &source->base;
}

qbr_status sql_sync_dry_run(sync_source *source, qb_buffer *script, qbr_error *error)
{
    sync_log *log = &source->log;
    bool has_log = false;
    log->script = script;
    if (inspect_log(log, &has_log, error) != QBR_OK)
        return error->status;
    if (!log->options.remove)
        return has_log || sync_install_log(log, error) == QBR_OK ? sync_start_captures(log, error)
                                                                 : error->status;
    if (sync_stop_captures(log, error) != QBR_OK)
        return error->status;
    qb_buffer_add_text(script, "-- Once the log is drained, if no other table feeds it:\n");
    return sync_run_script(log, "sync/drop_log.sql", SQL_VARS({"log", log->qualified_name}), error);
}

qbr_status sql_sync_check_complete(const sync_source *source, qbr_error *error)
{
    return sync_check_skipped_tables(&source->log, error);
}

static qbr_status uninstall_captures(void *context, qbr_error *error)
{
    sync_source *source = context;
    bool has_log = false;
    if (inspect_log(&source->log, &has_log, error) != QBR_OK ||
        sync_stop_captures(&source->log, error) != QBR_OK)
        return error->status;
    return sync_purge_removed_captures(&source->log, error);
}

qbr_status sql_sync_uninstall(sync_source *source, qbr_error *error)
{
    const qbr_status status = connect_log(source, error);
    return status == QBR_OK ? sync_run_with_lock(&source->log, uninstall_captures, source, error)
                            : status;
}
