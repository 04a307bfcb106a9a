/* The node's backup of the sync's rows in the registry. The registry is dropped or restored
 * together with the application's schema, and a lost row would silently end its table's capture, or
 * discard its selection. The backup is a checkpoint of its own, with one part for each table, since
 * every job that holds the registry's lock may write it. */
#include "wal/state.h"

#include "base/wire.h"
#include "sql/capture/selection_options.h"

/* The data of the part with the empty name. */
#define BACKUP_FORMAT "1"

typedef struct backup_entry {
    sync_capture capture; /* Has the state WAL_STATE_RESTARTED. */
    bool is_removed;
    bool was_interrupted; /* The row has been removed or lost at some time. */
} backup_entry;

typedef struct registry_backup {
    wal_source *source;
    qb_arena arena;
    QB_VECTOR(backup_entry) entries;
    store_checkpoint update;
    bool is_newer_format;
} registry_backup;

static const char *read_text(qb_wire *in, qb_arena *arena)
{
    return qb_arena_copy(arena, qb_wire_read_bytes(in)).data;
}

/* A damaged part is ignored, and so is replaced by the registry's row. */
static void on_part(void *context, const char *name, qb_span data)
{
    registry_backup *backup = context;
    if (!name[0]) {
        backup->is_newer_format = data.data && !qb_span_equal_text(data, BACKUP_FORMAT);
        return;
    }
    qb_wire in = {data, !data.data};
    backup_entry entry = {.capture = {.source = qb_arena_copy_text(&backup->arena, name),
                                      .state = WAL_STATE_RESTARTED}};
    entry.capture.id = read_text(&in, &backup->arena);
    entry.capture.last_key = read_text(&in, &backup->arena);
    entry.capture.definition = read_text(&in, &backup->arena);
    entry.is_removed = qb_wire_read_number(&in) != 0;
    entry.was_interrupted = qb_wire_read_number(&in) != 0;
    if (qb_wire_is_complete(&in))
        QB_VECTOR_ADD(&backup->entries, entry);
}

static const char *format_stream_name(const wal_source *source, qb_arena *arena)
{
    return qb_arena_join(arena, qb_span_from_text("registry/"),
                         qb_span_from_text(source->progress.stream))
        .data;
}

/* Call close_backup() even if this fails. */
static qbr_status open_backup(registry_backup *backup, wal_source *source, qbr_error *error)
{
    *backup = (registry_backup){.source = source};
    backup->update.stream = format_stream_name(source, &backup->arena);
    if (!backup->arena.failed &&
        store_checkpoint_read(source->progress.store, backup->update.stream,
                              &backup->update.previous_version, on_part, backup, error) != QBR_OK)
        return error->status;
    if (backup->is_newer_format)
        return qb_fail(error, QBR_FAILED,
                       "the node's backup of " SYNC_REGISTRY " needs a newer qbridge");
    return backup->arena.failed || backup->entries.failed ? qb_fail_memory(error) : QBR_OK;
}

/* Commits the entries that have been written, if @p status is QBR_OK. */
static qbr_status close_backup(registry_backup *backup, qbr_status status, qbr_error *error)
{
    if (status == QBR_OK && (backup->update.parts.size > 0 || backup->update.parts.failed)) {
        store_checkpoint_set_part(&backup->update, "", qb_span_from_text(BACKUP_FORMAT));
        status = store_checkpoint_commit(backup->source->progress.store, &backup->update, error);
    }
    qb_buffer_free(&backup->update.parts);
    QB_VECTOR_FREE(&backup->entries);
    qb_arena_free(&backup->arena);
    return status;
}

static void write_entry(registry_backup *backup, const backup_entry *entry)
{
    qb_buffer data = {0};
    qb_wire_add_bytes(&data, qb_span_from_text(entry->capture.id));
    qb_wire_add_bytes(&data, qb_span_from_text(entry->capture.last_key));
    qb_wire_add_bytes(&data, qb_span_from_text(entry->capture.definition));
    qb_wire_add_number(&data, entry->is_removed);
    qb_wire_add_number(&data, entry->was_interrupted);
    store_checkpoint_set_part(&backup->update, entry->capture.source, qb_buffer_get_span(&data));
    backup->update.parts.failed |= data.failed;
    qb_buffer_free(&data);
}

static const backup_entry *find_entry(const registry_backup *backup, const char *source)
{
    for (size_t i = 0; i < backup->entries.count; i++)
        if (strcmp(backup->entries.items[i].capture.source, source) == 0)
            return &backup->entries.items[i];
    return nullptr;
}

static long parse_id(const sync_capture *capture)
{
    return strtol(capture->id, nullptr, 10);
}

/* A removal that the backup lacks, as after a restore of the node, has left the table's relations
 * outside the publication. A job that has already registered its tables has a current backup. */
static qbr_status check_was_released(wal_source *source, const backup_entry *entry,
                                     bool *was_released, qbr_error *error)
{
    qb_arena arena = {0};
    const char *row = nullptr;
    const qbr_status status = sync_read_cell_from_file(
        &source->log, "wal/released.sql",
        SQL_VARS({"identities", entry->capture.last_key}, {"log_name", source->log.name}), &row,
        &arena, error);
    *was_released = row != nullptr;
    qb_arena_free(&arena);
    return status;
}

/* Sets @p is_lost if the registry lacks the row of @p entry, or has an older one. A table's ids
 * increase until it is removed. */
static qbr_status check_is_lost(wal_source *source, const backup_entry *entry, bool *is_lost,
                                qbr_error *error)
{
    const sync_capture *row = sync_find_capture(&source->log, entry->capture.source);
    bool was_released = false;
    *is_lost = !entry->is_removed && !source->progress.position.is_leaving &&
               (!row || parse_id(row) < parse_id(&entry->capture));
    if (*is_lost && !row && !source->is_registered &&
        check_was_released(source, entry, &was_released, error) != QBR_OK)
        return error->status;
    *is_lost &= !was_released;
    return QBR_OK;
}

/* The new id makes the table start again, with a truncation. */
static qbr_status restore_row(registry_backup *backup, const sync_capture *capture,
                              qbr_error *error)
{
    wal_source *source = backup->source;
    sync_log *log = &source->log;
    long last_id = 0;
    for (size_t i = 0; i < backup->entries.count; i++)
        if (parse_id(&backup->entries.items[i].capture) > last_id)
            last_id = parse_id(&backup->entries.items[i].capture);
    sync_table table = {.table.quoted = capture->source, .definition = capture->definition};
    /* Ids start again after a removal, so a row with a lower id is the newer one if the node was
     * restored. */
    const sync_capture *row = sync_find_current_capture(log, capture->source);
    unsigned widened_options = 0;
    if (row && sync_compare_options(row->definition, capture->definition, &widened_options,
                                    error) != QBR_OK)
        return error->status;
    if (widened_options != 0)
        table.definition = row->definition;
    sync_assign_capture_id(log, &table);
    if (strtol(table.capture, nullptr, 10) <= last_id)
        snprintf(table.capture, sizeof table.capture, "%d", (int)last_id + 1);
    qbr_status status = sql_begin_transaction(log->session, nullptr, false, error);
    if (status == QBR_OK && !source->installation.has_registry)
        status = sync_install_registry(log, error);
    if (status == QBR_OK)
        status = wal_replace_row(source, &table, capture->state, capture->last_key, error);
    if (sync_end_transaction(log, status, error) != QBR_OK)
        return error->status;
    source->installation.has_registry = true;
    qbr_error line;
    qb_error_set(&line, QBR_CAUSE_OTHER,
                 "table %s: its row in " SYNC_REGISTRY " was lost or outdated and has been "
                 "restored, so a truncation is sent and the table's rows are sent again",
                 capture->source);
    log->options.warn(log->options.context, line.message);
    return sync_load_captures(log, error);
}

static qbr_status restore_rows(registry_backup *backup, qbr_error *error)
{
    for (size_t i = 0; i < backup->entries.count; i++) {
        backup_entry *entry = &backup->entries.items[i];
        bool is_lost = false;
        if (check_is_lost(backup->source, entry, &is_lost, error) != QBR_OK ||
            (is_lost && restore_row(backup, &entry->capture, error) != QBR_OK))
            return error->status;
        entry->was_interrupted |= is_lost;
        if (!entry->is_removed &&
            !sync_find_current_capture(&backup->source->log, entry->capture.source)) {
            entry->is_removed = entry->was_interrupted = true;
            write_entry(backup, entry);
        }
    }
    return QBR_OK;
}

static bool is_up_to_date(const backup_entry *entry, const sync_capture *capture)
{
    return entry && !entry->is_removed && strcmp(entry->capture.id, capture->id) == 0 &&
           strcmp(entry->capture.last_key, capture->last_key) == 0 &&
           strcmp(entry->capture.definition, capture->definition) == 0;
}

static qbr_status back_up_rows(registry_backup *backup, qbr_error *error)
{
    wal_source *source = backup->source;
    for (size_t i = 0; sync_get_capture(&source->log, i); i++) {
        const sync_capture *capture = sync_get_capture(&source->log, i);
        if (!sync_is_current(capture))
            continue;
        const backup_entry *entry = find_entry(backup, capture->source);
        const bool was_interrupted = entry && entry->was_interrupted;
        if (!is_up_to_date(entry, capture))
            write_entry(backup,
                        &(backup_entry){.capture = *capture, .was_interrupted = was_interrupted});
        if (!was_interrupted)
            continue;
        wal_table *table = wal_get_or_create_table(&source->progress, capture->source);
        if (!table)
            return qb_fail_memory(error);
        table->was_interrupted = true;
    }
    return QBR_OK;
}

qbr_status wal_repair_registry(wal_source *source, qbr_error *error)
{
    registry_backup backup;
    if (source->progress.version == 0) /* The sync may be another node's. */
        return QBR_OK;
    qbr_status status = open_backup(&backup, source, error);
    if (status == QBR_OK && (status = restore_rows(&backup, error)) == QBR_OK)
        status = back_up_rows(&backup, error);
    return close_backup(&backup, status, error);
}

static qbr_status load_lost_capture(wal_source *source, const backup_entry *entry, qbr_error *error)
{
    sync_log *log = &source->log;
    qb_arena *arena = &log->capture_arena;
    bool is_lost = false;
    if (check_is_lost(source, entry, &is_lost, error) != QBR_OK)
        return error->status;
    if (!is_lost || sync_find_capture(log, entry->capture.source))
        return QBR_OK;
    sync_capture capture = entry->capture;
    capture.id = qb_arena_copy_text(arena, capture.id);
    capture.source = qb_arena_copy_text(arena, capture.source);
    capture.last_key = qb_arena_copy_text(arena, capture.last_key);
    capture.definition = qb_arena_copy_text(arena, capture.definition);
    QB_VECTOR_ADD(&log->captures, capture);
    return arena->failed || log->captures.failed ? qb_fail_memory(error) : QBR_OK;
}

qbr_status wal_load_lost_captures(wal_source *source, qbr_error *error)
{
    registry_backup backup;
    qbr_status status = open_backup(&backup, source, error);
    for (size_t i = 0; i < backup.entries.count && status == QBR_OK; i++)
        status = load_lost_capture(source, &backup.entries.items[i], error);
    return close_backup(&backup, status, error);
}

qbr_status wal_back_up_removal(wal_source *source, const sync_capture *capture, qbr_error *error)
{
    registry_backup backup;
    const qbr_status status = open_backup(&backup, source, error);
    write_entry(&backup,
                &(backup_entry){.capture = *capture, .is_removed = true, .was_interrupted = true});
    return close_backup(&backup, status, error);
}

qbr_status wal_delete_registry_backup(wal_source *source, qbr_error *error)
{
    qb_arena arena = {0};
    const char *stream = format_stream_name(source, &arena);
    const qbr_status status = arena.failed
                                  ? qb_fail_memory(error)
                                  : store_checkpoint_delete(source->progress.store, stream, error);
    qb_arena_free(&arena);
    return status;
}
