/* Decides whether the slot continues the stored position, and otherwise replaces the slot. */
#include "wal/state.h"

#include <inttypes.h>

#include "base/wait.h"
#include "sql/commit/participant.h"

enum {
    POLL_INTERVAL_MS = 100,
    REPORT_AFTER_MS = 2000,
    FAILOVER_VERSION = 170000
};

typedef struct server_position {
    uint64_t timeline;
    uint64_t flushed_lsn;
} server_position;

/* Parses a position such as 0/16B3748. */
static uint64_t parse_lsn(const char *text)
{
    char *end = nullptr;
    const uint64_t high = strtoull(text ? text : "", &end, 16);
    return *end == '/' ? high << 32 | strtoull(end + 1, nullptr, 16) : 0;
}

static qbr_status run_command(wal_source *source, const char *command, sql_rows *rows,
                              qbr_error *error)
{
    pg_replication *connection = source->stream.connection;
    return pg_replication_send(connection, command, error) == QBR_OK
               ? pg_replication_finish(connection, rows, error)
               : error->status;
}

/* Values are formatted under the settings of the replication connection, so those must be the
 * settings of the session that copies rows. */
static qbr_status connect_stream(wal_source *source, sql_rows *rows, server_position *out,
                                 qbr_error *error)
{
    const sql_session *session = source->log.session;
    const char *const settings[] = {
        sql_get_dialect_file(session->dialect, "sync/session_settings.sql"),
        session->dialect->setup[0],
        sql_get_dialect_file(session->dialect, "wal/stream_settings.sql")};
    qbr_status status = pg_replication_open(&source->stream.connection, session, error);
    for (size_t i = 0; i < QB_COUNT(settings) && status == QBR_OK; i++)
        status = run_command(
            source, sql_format_template(settings[i], SQL_VARS({"local", "false"}), rows->arena),
            nullptr, error);
    if (status != QBR_OK || run_command(source, "IDENTIFY_SYSTEM", rows, error) != QBR_OK)
        return error->status;
    if (rows->count != 1 || rows->width < 3 || rows->cells.failed || rows->arena->failed)
        return qb_fail(error, QBR_FAILED, "the reply to IDENTIFY_SYSTEM is incomplete");
    out->timeline = strtoull(sql_get_cell(rows, 0, 1), nullptr, 10);
    out->flushed_lsn = parse_lsn(sql_get_cell(rows, 0, 2));
    char history[32];
    snprintf(history, sizeof history, "timeline %08" PRIX64, out->timeline);
    if (strstr(session->identity, sql_get_cell(rows, 0, 0)) &&
        strcmp(history, session->history) == 0)
        return QBR_OK;
    session->connection->is_broken = true;
    return qb_fail_as(error, QBR_TRANSIENT, QBR_CAUSE_DISCONNECTED,
                      "two connections to the address reached different servers");
}

/* Sets @p out to where the stored timeline ended, or to 0 if the server does not descend from it.
 * Each line of a history has a timeline, a tab and its end. */
static qbr_status find_timeline_end(wal_source *source, const server_position *server,
                                    sql_rows *rows, uint64_t *out, qbr_error *error)
{
    const uint64_t timeline = source->progress.position.timeline;
    char command[48];
    snprintf(command, sizeof command, "TIMELINE_HISTORY %" PRIu64, server->timeline);
    *out = 0;
    rows->count = rows->cells.count = 0;
    if (server->timeline < timeline)
        return QBR_OK;
    if (run_command(source, command, rows, error) != QBR_OK)
        return error->status;
    for (qb_span lines = qb_span_from_text(sql_get_cell(rows, 0, 1)); lines.data;) {
        char *end = nullptr;
        if (strtoull(qb_span_split(&lines, '\n').data, &end, 10) == timeline)
            *out = parse_lsn(end);
    }
    return QBR_OK;
}

/* After a failover, what the old primary wrote beyond the end of its timeline never happened. That
 * is harmless if it had no transaction of this sync. */
static qbr_status follow_timeline(wal_source *source, const server_position *server, sql_rows *rows,
                                  qbr_error *error)
{
    wal_position *position = &source->progress.position;
    uint64_t end_lsn = 0;
    if (find_timeline_end(source, server, rows, &end_lsn, error) != QBR_OK)
        return error->status;
    if (end_lsn <= position->last.commit_lsn) {
        source->reset_reason = "the server was failed over or restored, and lacks sent changes";
        return QBR_OK;
    }
    position->lsn = qb_min(position->lsn, end_lsn);
    position->timeline = server->timeline;
    return wal_progress_save(&source->progress, error);
}

/* The server silently moves a start that is below the slot's position, and silently skips
 * transactions up to a start that is beyond its log. */
static const char *find_reset_reason(const wal_source *source, const server_position *server)
{
    const wal_installation *installation = &source->installation;
    const wal_position *position = &source->progress.position;
    if (position->lsn == 0)
        return "this node has no valid position for the sync";
    if (!installation->has_registry)
        return "table " SYNC_REGISTRY " no longer exists";
    if (installation->is_slot_lost)
        return "the server has invalidated the replication slot";
    if (installation->publication_version != position->publication_version)
        return "the publication was altered or dropped";
    if (!installation->has_slot)
        return "the replication slot no longer exists";
    if (installation->confirmed_lsn > position->lsn)
        return "the replication slot is ahead of this node, which may have been restored";
    if (position->lsn > server->flushed_lsn || position->last.commit_lsn >= server->flushed_lsn)
        return "the server was restored, and lacks sent changes";
    return nullptr;
}

/* The creation waits for every transaction that is running or prepared. */
static qbr_status create_slot(wal_source *source, sql_rows *rows, qbr_error *error)
{
    pg_replication *connection = source->stream.connection;
    char command[160];
    snprintf(command, sizeof command,
             "CREATE_REPLICATION_SLOT %s LOGICAL pgoutput (SNAPSHOT 'nothing'%s)", source->slot,
             pg_replication_get_version(connection) >= FAILOVER_VERSION ? ", FAILOVER true" : "");
    sql_init_two_phase_resource(source->log.session);
    source->options.recover(source->options.context, &source->log.session->resource);
    if (pg_replication_send(connection, command, error) != QBR_OK)
        return error->status;
    int64_t report_at = qb_monotonic_ms() + REPORT_AFTER_MS;
    for (bool is_ready = false; !is_ready;) {
        if (*source->options.stop != 0)
            return qb_fail_as(error, QBR_TRANSIENT, QBR_CAUSE_OUTDATED, "the job is stopping");
        if (qb_monotonic_ms() > report_at) {
            report_at = INT64_MAX;
            source->log.options.warn(
                source->log.options.context,
                "the replication slot is created once the transactions that were open or prepared "
                "have ended; see pg_stat_activity and pg_prepared_xacts");
        }
        if (pg_replication_poll(connection, POLL_INTERVAL_MS, &is_ready, error) != QBR_OK)
            return error->status;
    }
    rows->count = rows->cells.count = 0;
    if (pg_replication_finish(connection, rows, error) == QBR_OK)
        return QBR_OK;
    /* No slot is free. */
    return strcmp(pg_replication_get_state(connection), "53400") == 0
               ? qb_error_set_status(error, QBR_FAILED)
               : error->status;
}

/* A table that has no state may have had one in a node that was restored. */
static qbr_status record_gaps(wal_source *source, qbr_error *error)
{
    const sync_log *log = &source->log;
    for (size_t i = 0; i < source->progress.tables.count; i++)
        wal_record_gap(source->progress.tables.items[i]);
    for (size_t i = 0; sync_get_capture(log, i); i++) {
        const sync_capture *capture = sync_get_capture(log, i);
        wal_table *table = wal_get_or_create_table(&source->progress, capture->source);
        if (!table)
            return qb_fail_memory(error);
        wal_table_state_free(&table->state);
        table->state.capture = "";
        table->state.definition = qb_arena_copy_text(&table->state.arena, capture->definition);
        wal_record_gap(table);
    }
    if (source->progress.tables.count > 0) {
        qbr_error line;
        qb_error_set(&line, QBR_CAUSE_OTHER, "%s, so each table is sent again, after a truncation",
                     source->reset_reason);
        log->options.warn(log->options.context, line.message);
    }
    return QBR_OK;
}

static qbr_status drop_slot(wal_source *source, qbr_error *error)
{
    return sync_run_script(&source->log, "wal/drop_slot.sql", SQL_VARS({"slot", source->slot}),
                           error);
}

/* The gaps are stored first, so that no crash can attach the old position to the new slot. The
 * publication precedes the slot, since a change is decoded with the catalog of its own time. */
static qbr_status reset_slot(wal_source *source, const server_position *server, sql_rows *rows,
                             qbr_error *error)
{
    wal_progress *progress = &source->progress;
    wal_position *position = &progress->position;
    *position = (wal_position){.sequence = position->sequence, .is_leaving = position->is_leaving};
    if (record_gaps(source, error) != QBR_OK || wal_progress_save(progress, error) != QBR_OK ||
        drop_slot(source, error) != QBR_OK || wal_create_publication(source, error) != QBR_OK ||
        wal_install_guard(source, error) != QBR_OK ||
        wal_read_installation(source, error) != QBR_OK ||
        create_slot(source, rows, error) != QBR_OK)
        return error->status;
    source->reset_reason = nullptr;
    position->lsn = parse_lsn(sql_get_cell(rows, 0, 1));
    position->timeline = server->timeline;
    position->publication_version = source->installation.publication_version;
    return wal_progress_save(progress, error);
}

static qbr_status open_slot(wal_source *source, sql_rows *rows, qbr_error *error)
{
    const wal_position *position = &source->progress.position;
    server_position server = {0};
    if (connect_stream(source, rows, &server, error) != QBR_OK ||
        (position->lsn != 0 && position->timeline != server.timeline &&
         follow_timeline(source, &server, rows, error) != QBR_OK))
        return error->status;
    const char *reason = find_reset_reason(source, &server);
    if (reason && (!source->reset_reason || !source->installation.has_slot))
        source->reset_reason = reason;
    if (!source->reset_reason)
        return QBR_OK;
    if (wal_check_no_restore(source, error) == QBR_OK)
        return reset_slot(source, &server, rows, error);
    qbr_error ignored; /* The slot is of no use, and would retain the log while the job waits. */
    (void)drop_slot(source, &ignored);
    return error->status;
}

qbr_status wal_open_slot(wal_source *source, qbr_error *error)
{
    qb_arena arena = {0};
    sql_rows rows = {.arena = &arena};
    const qbr_status status = open_slot(source, &rows, error);
    QB_VECTOR_FREE(&rows.cells);
    qb_arena_free(&arena);
    return status;
}

/* The slot is read again once this job owns it, since another client could advance it until then.
 */
qbr_status wal_start_stream(wal_source *source, qbr_error *error)
{
    wal_stream *stream = &source->stream;
    stream->relations.progress = &source->progress;
    stream->relations.envelopes = &source->envelopes;
    if (wal_stream_start(stream, source->slot, source->log.name, &source->progress.position,
                         error) != QBR_OK ||
        wal_read_installation(source, error) != QBR_OK)
        return error->status;
    return wal_stream_check_start(stream, source->installation.confirmed_lsn, error);
}
