/* Keeps a following job from recreating its objects while a dump that has them is being restored.
 * Waiting loses nothing, since each table is sent again afterwards. */
#include "wal/state.h"

#include "base/wait.h"

enum {
    /* An application that runs DDL all the time must not stop the sync. */
    SESSION_TIMEOUT_MS = 10 * 60 * 1000
};

static qbr_status list_tables(wal_source *source, sync_name_vector *names, qb_arena *arena,
                              qbr_error *error)
{
    sync_log *log = &source->log;
    for (const char *const *name = log->options.tables; *name; name++)
        QB_VECTOR_ADD(names, *name);
    for (size_t i = 0; sync_get_capture(log, i); i++)
        QB_VECTOR_ADD(names, sync_get_capture(log, i)->source);
    for (size_t i = 0; i < source->progress.tables.count; i++)
        if (!sync_find_capture(log, source->progress.tables.items[i]->source))
            QB_VECTOR_ADD(names, source->progress.tables.items[i]->source);
    if (sync_list_schema_tables(log, names, arena, error) != QBR_OK &&
        error->cause != QBR_CAUSE_NOT_FOUND)
        return error->status;
    return names->failed ? qb_fail_memory(error) : QBR_OK;
}

/* A restore adds the keys after the rows, and a table with no key cannot be described. */
static qbr_status check_any_table_exists(wal_source *source, qb_arena *arena, qbr_error *error)
{
    sync_name_vector names = {0};
    qbr_status status = list_tables(source, &names, arena, error);
    bool is_found = false;
    for (size_t i = 0; i < names.count && status == QBR_OK && !is_found; i++) {
        sync_table table = {0};
        const qbr_status result = sync_describe_table(&source->log, names.items[i], &table, error);
        is_found = result == QBR_OK;
        if (result == QBR_TRANSIENT)
            status = result;
        sql_table_free(&table.table);
    }
    QB_VECTOR_FREE(&names);
    if (status != QBR_OK || is_found)
        return status;
    source->restore_deadline = qb_monotonic_ms() + SESSION_TIMEOUT_MS;
    return qb_fail(error, QBR_TRANSIENT, "%s, and none of the sync's tables exists with a key",
                   source->reset_reason);
}

static qbr_status check_no_session_restores(wal_source *source, qb_arena *arena, qbr_error *error)
{
    const char *pid = nullptr;
    if (qb_monotonic_ms() < source->restore_deadline &&
        sync_read_cell_from_file(&source->log, "wal/restoring_session.sql", nullptr, &pid, arena,
                                 error) != QBR_OK)
        return error->status;
    return pid ? qb_fail(error, QBR_TRANSIENT, "%s, and session %s may be restoring a dump",
                         source->reset_reason, pid)
               : QBR_OK;
}

qbr_status wal_check_no_restore(wal_source *source, qbr_error *error)
{
    const wal_position *position = &source->progress.position;
    const bool has_lost_objects =
        !source->installation.has_registry ||
        source->installation.publication_version != position->publication_version;
    if (source->options.stops_at_start || position->lsn == 0 ||
        (!has_lost_objects && source->restore_deadline == 0))
        return QBR_OK;
    if (source->restore_deadline == 0)
        source->restore_deadline = qb_monotonic_ms() + SESSION_TIMEOUT_MS;
    qb_arena arena = {0};
    qbr_status status = check_any_table_exists(source, &arena, error);
    if (status == QBR_OK && (status = check_no_session_restores(source, &arena, error)) == QBR_OK)
        source->restore_deadline = 0;
    qb_arena_free(&arena);
    return status;
}
