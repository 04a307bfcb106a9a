/* A job without the exclusive lock changes the registry, and then watches the checkpoint until the
 * job that has the lock has sent what the change requires. */
#include "wal/state.h"

#include "base/wait.h"

static bool has_pending_work(const wal_source *source)
{
    const sync_log *log = &source->log;
    for (size_t i = 0; sync_get_capture(log, i); i++) {
        const sync_capture *capture = sync_get_capture(log, i);
        const wal_table *table = wal_find_table(&source->progress, capture->source);
        if (sync_has_state(capture, "removed") && table)
            return true;
        /* A table that is gone or skipped has no capture. */
        if (sync_is_current(capture) &&
            !(wal_table_is_complete(table) &&
              (!table->state.capture[0] || strcmp(table->state.capture, capture->id) == 0)))
            return true;
    }
    return source->start_lsn == 0 || source->progress.position.lsn < source->start_lsn;
}

/* Returns a table that this job names and the other job skips, or nullptr. */
static const wal_table *find_skipped_table(const wal_source *source)
{
    for (size_t i = 0; i < source->progress.tables.count; i++) {
        const wal_table *table = source->progress.tables.items[i];
        const sync_named_table *named = sync_find_named_table(&source->log, table->source);
        if (table->state.skip_reason && named && !named->skip_reason)
            return table;
    }
    return nullptr;
}

/* A stored reason may predate this job. It is current once the other job has had time to compare
 * the tables, and has then passed a new barrier. */
static qbr_status check_skipped_table(wal_source *source, const wal_table *table, qbr_error *error)
{
    if (source->skip_check_at == 0)
        source->skip_check_at = qb_monotonic_ms() + (int64_t)2 * WAL_REFRESH_INTERVAL_MS;
    if (qb_monotonic_ms() < source->skip_check_at)
        return QBR_OK;
    if (source->skip_check_lsn == 0)
        return wal_create_barrier(source->log.session, &source->skip_check_lsn, error);
    if (source->progress.position.lsn < source->skip_check_lsn)
        return QBR_OK;
    (void)qb_fail(error, QBR_FAILED, "the job that follows this sync skips %s",
                  table->state.skip_reason);
    qb_error_set_hint(error, "fix that cause, or restart that job with other options");
    return QBR_FAILED;
}

/* The job with the exclusive lock finds these changes of the registry at its next refresh. */
static qbr_status register_as_standby(void *context, qbr_error *error)
{
    wal_source *source = context;
    if (wal_load(source, error) != QBR_OK)
        return error->status;
    if (source->progress.position.lsn == 0)
        return QBR_OK;
    if (!source->installation.has_slot)
        return qb_fail(error, QBR_TRANSIENT,
                       "the job that follows this sync has not recreated the replication slot");
    if (source->is_registered)
        return QBR_OK;
    if (wal_register_tables(source, error) != QBR_OK ||
        sync_load_captures(&source->log, error) != QBR_OK)
        return error->status;
    return wal_create_barrier(source->log.session, &source->start_lsn, error);
}

qbr_status wal_run_standby(wal_source *source, bool *has_work, qbr_error *error)
{
    if (source->is_registered && !source->options.stops_at_start)
        return QBR_OK;
    *has_work = true;
    if (sync_run_with_lock(&source->log, register_as_standby, source, error) != QBR_OK)
        return error->status;
    const wal_table *skipped =
        source->options.stops_at_start ? find_skipped_table(source) : nullptr;
    if (skipped)
        return check_skipped_table(source, skipped, error);
    *has_work = has_pending_work(source);
    return QBR_OK;
}
