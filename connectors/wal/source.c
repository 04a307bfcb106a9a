/* The endpoint, which sequences the other parts. */
#include "wal/state.h"

#include "base/wait.h"
#include "store/queue/branch.h"

enum {
    /* A position that covers no message is stored only to let the server discard its log, and no
     * sooner than this after a batch. */
    SAVE_DELAY_MS = 1000,
    POLL_INTERVAL_MS = 100,
    KEEPALIVE_PAUSE_MS = 1,
    /* While the server commits this often, a batch collects changes for BUSY_PAUSE_MS. A synced
     * write for every few transactions would take CPU and disk time from the server's writers. */
    BUSY_TRANSACTIONS_PER_SECOND = 2000,
    BUSY_WINDOW_MS = 100,
    BUSY_PAUSE_MS = 8
};

typedef struct wal_session {
    qb_session base;
    store_checkpoint checkpoint; /* Of the session's batch. */
    uint64_t lsn;
} wal_session;

/* Discards everything that is not in the store. */
static void unload_source(wal_source *source)
{
    if (source->stream.has_diverged && !source->reset_reason)
        source->reset_reason = "the server's log does not continue this node's position";
    wal_stream_close(&source->stream);
    wal_copy_reset(&source->copy);
    sync_envelopes_free(&source->envelopes);
    source->envelopes = (sync_envelopes){.log = &source->log};
    source->is_loaded = false;
    source->transition_lsn = source->unbound_lsn = source->next_unbound_lsn = 0;
}

static qbr_status connect_source(qb_endpoint *self, qbr_error *error)
{
    wal_source *source = (wal_source *)self;
    const bool needs_load = !source->is_inspected;
    source->is_inspected = false;
    unload_source(source);
    if ((needs_load && wal_load(source, error) != QBR_OK) ||
        wal_check_server(source, error) != QBR_OK ||
        (!source->is_validated && wal_validate_tables(source, error) != QBR_OK))
        return error->status;
    source->is_validated = true;
    return QBR_OK;
}

static qbr_status list_tables(const wal_source *source, qbr_error *error)
{
    qb_span_vector definitions = {0};
    for (size_t i = 0; i < source->progress.tables.count; i++) {
        const wal_table *table = source->progress.tables.items[i];
        const char *definition =
            table->next.definition ? table->next.definition : table->state.definition;
        if (definition && table->transition != WAL_DELETE && !table->is_partition)
            QB_VECTOR_ADD(&definitions, qb_span_from_text(definition));
    }
    const qbr_status status = sync_announcer_set_tables(source->log.announcer, &definitions, error);
    QB_VECTOR_FREE(&definitions);
    return status;
}

/* Runs under the registry's lock. The stream starts last, since the server ends a stream that is
 * not read for a minute. */
static qbr_status refresh_source(void *context, qbr_error *error)
{
    wal_source *source = context;
    const bool was_loaded = source->is_loaded;
    if (!was_loaded && wal_load(source, error) != QBR_OK)
        return error->status;
    if (!was_loaded && source->is_registered && !wal_is_installed(source))
        return qb_fail(error, QBR_FAILED,
                       "another job has removed the sync, or the database was replaced");
    if ((!was_loaded && wal_open_slot(source, error) != QBR_OK) ||
        wal_register_tables(source, error) != QBR_OK ||
        wal_reconcile_tables(source, error) != QBR_OK || list_tables(source, error) != QBR_OK ||
        (!was_loaded && wal_start_stream(source, error) != QBR_OK))
        return error->status;
    source->stream.has_new_gap = false;
    if (source->start_lsn == 0 || source->start_lsn > source->transition_lsn)
        source->start_lsn = source->transition_lsn;
    source->is_loaded = true;
    return QBR_OK;
}

/* Another job may have removed the registry, which the next load finds. */
static qbr_status check_catalog(wal_source *source, bool *has_changed, qbr_error *error)
{
    uint64_t version = 0;
    const qbr_status status = wal_read_catalog_version(source, &version, error);
    *has_changed = version != source->catalog_version;
    if (status != QBR_FAILED)
        return status;
    error->cause = QBR_CAUSE_OUTDATED;
    return qb_error_set_status(error, QBR_TRANSIENT);
}

/* A refresh can fail in many ways if a restore drops or creates the sync's objects meanwhile. */
static qbr_status run_refresh(wal_source *source, qbr_error *error)
{
    const qbr_status status = sync_run_with_lock(&source->log, refresh_source, source, error);
    const wal_installation previous = source->installation;
    bool has_registry = false;
    qbr_error ignored; /* @p error has the first failure. */
    if (status != QBR_FAILED || !source->log.session || !source->log.registry ||
        wal_read_installation(source, &ignored) != QBR_OK ||
        sync_find_table(&source->log, source->log.registry, &has_registry, &ignored) != QBR_OK ||
        (has_registry == previous.has_registry &&
         source->installation.publication_version == previous.publication_version))
        return status;
    error->cause = QBR_CAUSE_OUTDATED;
    return qb_error_set_status(error, QBR_TRANSIENT);
}

/* Stores a table's changed state, and a position that the server waits for. With @p is_due, also
 * stores any other position. */
static qbr_status save_position(wal_source *source, bool is_due, qbr_error *error)
{
    wal_progress *progress = &source->progress;
    wal_stream *stream = &source->stream;
    if (wal_progress_is_dirty(progress) || ((is_due || stream->is_reply_needed) &&
                                            progress->position.lsn != progress->checkpoint_lsn)) {
        if (wal_progress_save(progress, error) != QBR_OK)
            return error->status;
        stream->durable_lsn = progress->checkpoint_lsn;
    }
    if (stream->is_reply_needed)
        stream->feedback_at = 0;
    stream->is_reply_needed = false;
    return wal_stream_send_feedback(stream, false, error);
}

/* Only a refresh stores an idle position. Any other call may precede a change that has just
 * arrived, which would wait for that write. */
static qbr_status maintain_stream(wal_source *source, qbr_error *error)
{
    bool has_changed = !source->is_loaded || source->stream.has_new_gap;
    const bool is_refresh_due = has_changed || qb_monotonic_ms() >= source->refresh_at;
    if (is_refresh_due) {
        if ((!has_changed && check_catalog(source, &has_changed, error) != QBR_OK) ||
            (has_changed && run_refresh(source, error) != QBR_OK))
            return error->status;
        source->refresh_at = qb_monotonic_ms() + WAL_REFRESH_INTERVAL_MS;
    }
    return save_position(source, is_refresh_due && qb_monotonic_ms() >= source->save_at, error);
}

static qbr_status run_maintenance(qb_source *self, bool has_exclusive_lock, bool *has_work,
                                  qbr_error *error)
{
    wal_source *source = (wal_source *)self;
    if (!has_exclusive_lock)
        return wal_run_standby(source, has_work, error);
    const qbr_status status = maintain_stream(source, error);
    if (status != QBR_OK)
        unload_source(source);
    return status;
}

static qbr_status claim_changes(qb_session *self, xa_tx *tx, qb_limits limits, qb_batch *batch,
                                qbr_error *error)
{
    wal_source *source = (wal_source *)self->endpoint;
    wal_session *session = (wal_session *)self;
    store_branch *branch = nullptr;
    if (!source->is_loaded)
        return qb_fail_as(error, QBR_TRANSIENT, QBR_CAUSE_OUTDATED, "the stream has to restart");
    if (wal_fill_batch(source, limits, batch, error) != QBR_OK ||
        (qb_batch_get_count(batch) > 0 &&
         store_branch_get_or_create(&branch, source->progress.store, tx, error) != QBR_OK)) {
        source->is_loaded = false; /* `progress` covers items that will not be sent. */
        qb_batch_clear(batch);
        return error->status;
    }
    source->empty_claim_count = branch ? 0 : source->empty_claim_count + 1;
    if (branch) {
        wal_progress_make_checkpoint(&source->progress, &session->checkpoint);
        store_branch_set_checkpoint(branch, &session->checkpoint);
        session->lsn = source->progress.checkpoint_lsn;
        source->save_at = qb_monotonic_ms() + SAVE_DELAY_MS;
    }
    batch->ends_round = qb_monotonic_ms() >= source->refresh_at || source->stream.has_new_gap;
    return QBR_OK;
}

/* The source's order makes a rejected item stop the job. */
static qbr_status dispose_rejected([[maybe_unused]] qb_session *session, [[maybe_unused]] xa_tx *tx,
                                   [[maybe_unused]] qb_batch *batch,
                                   [[maybe_unused]] qbr_error *error)
{
    return QBR_OK;
}

static void on_committed(qb_session *self, const qb_batch *batch)
{
    wal_stream *stream = &((wal_source *)self->endpoint)->stream;
    sync_announcer_confirm(((wal_source *)self->endpoint)->log.announcer, batch);
    stream->durable_lsn = qb_max(stream->durable_lsn, ((wal_session *)self)->lsn);
}

static void rewind_source(qb_source *self)
{
    unload_source((wal_source *)self);
}

static bool handle_error(qb_endpoint *self, qbr_error *error)
{
    const sql_session *session = ((wal_source *)self)->log.session;
    /* If one connection was lost, the other is probably lost too. */
    if (error->cause == QBR_CAUSE_DISCONNECTED && session)
        session->connection->is_broken = true;
    return false;
}

static int64_t count_changes([[maybe_unused]] qb_source *self)
{
    return -1;
}

static bool is_server_busy(wal_source *source)
{
    const int64_t now = qb_monotonic_ms();
    if (now >= source->window_end_ms) {
        const uint64_t window_ms = (uint64_t)(now - source->window_end_ms + BUSY_WINDOW_MS);
        source->is_busy =
            source->stream.transaction_count * 1000 >= window_ms * BUSY_TRANSACTIONS_PER_SECOND;
        source->stream.transaction_count = 0;
        source->window_end_ms = now + BUSY_WINDOW_MS;
    }
    return source->is_busy;
}

/* The server sends a keepalive for each commit in any database. A single one can directly precede a
 * change, and so causes no pause. */
static void throttle_keepalives(wal_source *source, qb_event *stop)
{
    if (source->empty_claim_count > 1 &&
        qb_monotonic_ms() - source->wait_started_at <= KEEPALIVE_PAUSE_MS)
        qb_sleep(KEEPALIVE_PAUSE_MS, stop);
    source->wait_started_at = qb_monotonic_ms();
}

static void wait_for_changes(qb_source *self, int64_t timeout_ms, qb_event *stop)
{
    wal_source *source = (wal_source *)self;
    int64_t deadline = source->refresh_at;
    if (source->stream.is_reply_needed)
        return;
    if (timeout_ms >= 0 && timeout_ms < deadline - qb_monotonic_ms())
        deadline = qb_monotonic_ms() + timeout_ms;
    throttle_keepalives(source, stop);
    if (is_server_busy(source))
        qb_sleep(BUSY_PAUSE_MS, stop);
    for (int64_t remaining_ms; *stop == 0 && (remaining_ms = deadline - qb_monotonic_ms()) > 0;) {
        if (pg_replication_wait(source->stream.connection,
                                (int)qb_min((size_t)remaining_ms, POLL_INTERVAL_MS)) ||
            source->stream.durable_lsn != source->stream.confirmed_lsn)
            return;
    }
}

/* The stored version makes the save fail if a batch has failed. */
static void finish_source(qb_source *self)
{
    wal_source *source = (wal_source *)self;
    qbr_error ignored; /* The next job repeats whatever fails here. */
    if (source->is_loaded && save_position(source, true, &ignored) == QBR_OK)
        wal_stream_end(&source->stream);
    unload_source(source);
    if (source->is_validated && !source->is_registered && source->log.captures.count == 0 &&
        source->progress.tables.count == 0)
        (void)sync_run_with_lock(&source->log, wal_drop_if_unused, source, &ignored);
}

static void clear_session(qb_session *self)
{
    qb_buffer_free(&((wal_session *)self)->checkpoint.parts);
}

static void close_source(qb_endpoint *self)
{
    wal_source *source = (wal_source *)self;
    unload_source(source);
    wal_progress_clear(&source->progress);
    source->log.session = nullptr;
    sync_log_free(&source->log);
    if (source->trigger_source)
        qb_source_close(sql_sync_get_source(source->trigger_source));
    free(source);
}

qbr_status wal_source_create(wal_source **out, const sql_table_config *config,
                             const sql_sync_options *sync_options, const wal_options *options,
                             qbr_error *error)
{
    static const qb_endpoint_ops endpoint_ops = {.session_size = sizeof(wal_session),
                                                 .connect = connect_source,
                                                 .clear_session = clear_session,
                                                 .handle_error = handle_error,
                                                 .close = close_source};
    static const qb_source_ops ops = {.claim = claim_changes,
                                      .dispose_rejected = dispose_rejected,
                                      .on_committed = on_committed,
                                      .rewind = rewind_source,
                                      .count_items = count_changes,
                                      .wait = wait_for_changes,
                                      .run_maintenance = run_maintenance,
                                      .finish = finish_source};
    wal_source *source = calloc(1, sizeof *source);
    if (!source)
        return qb_fail_memory(error);
    if (sql_sync_create(&source->trigger_source, config, sync_options, error) != QBR_OK) {
        free(source);
        return error->status;
    }
    source->trigger_log = sql_sync_get_log(source->trigger_source);
    source->base = (qb_source){.endpoint = {.ops = &endpoint_ops, .max_sessions = 1},
                               .ops = &ops,
                               .order = QB_WITHOUT_GAPS,
                               .needs_maintenance = true};
    source->options = *options;
    sync_log_init(&source->log, config, sync_options);
    source->log.owner = source;
    source->progress.store = options->store;
    source->envelopes.log = &source->log;
    *out = source;
    return QBR_OK;
}

qb_source *wal_get_source(wal_source *source)
{
    return &source->base;
}

sync_source *wal_take_trigger_source(wal_source *source)
{
    sync_source *trigger_source = source->trigger_source;
    source->trigger_source = nullptr;
    return trigger_source;
}

qbr_status wal_dry_run(wal_source *source, qb_buffer *script, qbr_error *error)
{
    sync_log *log = &source->log;
    if (connect_source(&source->base.endpoint, error) != QBR_OK)
        return error->status;
    log->script = script;
    if (log->options.remove) {
        if (wal_remove_tables(source, error) != QBR_OK)
            return error->status;
        qb_buffer_add_text(script, "-- Once the slot is drained, if no other table uses it:\n");
        return wal_drop_installation(source, error);
    }
    if (source->installation.publication_version == 0 &&
        wal_create_publication(source, error) != QBR_OK)
        return error->status;
    if (!source->installation.has_slot)
        qb_buffer_printf(script, "-- Here the sync creates the replication slot %s.\n\n",
                         source->slot);
    return wal_add_tables(source, error);
}

qbr_status wal_check_skipped_tables(const wal_source *source, qbr_error *error)
{
    return sync_check_skipped_tables(&source->log, error);
}

static qbr_status uninstall_tables(void *context, qbr_error *error)
{
    wal_source *source = context;
    if (wal_load(source, error) != QBR_OK ||
        (source->log.options.remove && wal_repair_registry(source, error) != QBR_OK) ||
        (source->log.options.remove && source->log.captures.count > 0 &&
         wal_register_tables(source, error) != QBR_OK))
        return error->status;
    return wal_purge_captures(source, error);
}

qbr_status wal_uninstall(wal_source *source, qbr_error *error)
{
    return wal_load(source, error) == QBR_OK
               ? sync_run_with_lock(&source->log, uninstall_tables, source, error)
               : error->status;
}
