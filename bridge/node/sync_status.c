#include <qbridge/sync.h>

#include <strings.h>

#include "node/address.h"
#include "node/sync_progress.h"
#include "sql/capture/record.h"

typedef struct status_query {
    qbr_node *node;
    qbr_sync_list_options options;
    sync_inventory inventory;
    int64_t database_id;
    const char *queue;             /* The canonical form of `options.to`, or nullptr. */
    sync_name_vector table_filter; /* Each of `options.tables`, quoted if the table exists. */
} status_query;

static qbr_status resolve_table_filter(status_query *query, qbr_error *error)
{
    for (const char *const *name = query->options.tables; name && *name; name++) {
        sql_table table = {0};
        const qbr_status status = sql_table_find(query->inventory.session, *name, &table, error);
        QB_VECTOR_ADD(&query->table_filter,
                      table.quoted ? qb_arena_copy_text(&query->inventory.arena, table.quoted)
                                   : *name);
        sql_table_free(&table);
        if (status == QBR_TRANSIENT)
            return status;
    }
    return query->table_filter.failed ? qb_fail_memory(error) : QBR_OK;
}

/* A table that no longer exists is matched by its stored name. */
static bool matches_table_filter(const status_query *query, const sync_capture *capture,
                                 const sync_layout *layout)
{
    for (size_t i = 0; i < query->table_filter.count; i++) {
        const char *name = query->table_filter.items[i];
        if (strcmp(name, capture->source) == 0 ||
            qb_span_equal_fold(qb_span_from_text(name), layout->table))
            return true;
    }
    return query->table_filter.count == 0;
}

static const char *join_column_names(qb_span record, qb_arena *arena)
{
    qb_span_vector names = {0};
    if (!record.data)
        return nullptr;
    const char *list = record_read(record, &names, arena) ? record_join_cells(&names, arena) : "";
    QB_VECTOR_FREE(&names);
    return list;
}

/* @p progress is nullptr unless the sync reads the WAL for this node. */
static qbr_sync_state get_table_state(const sync_entry *entry, const sync_capture *capture,
                                      const wal_progress *progress)
{
    if (!sync_is_current(capture))
        return QBR_SYNC_STATE_REMOVED;
    if (!entry->figures.is_wal)
        return sync_has_state(capture, "live") ? QBR_SYNC_STATE_LIVE : QBR_SYNC_STATE_COPYING;
    if (!progress)
        return QBR_SYNC_STATE_UNKNOWN;
    return wal_table_is_complete(wal_find_table(progress, capture->source))
               ? QBR_SYNC_STATE_LIVE
               : QBR_SYNC_STATE_COPYING;
}

/* A removed table may have several captures, or may have been added again. */
static bool is_superseded(const sync_entry *entry, size_t index)
{
    const sync_capture *captures = entry->captures.items;
    for (size_t i = index + 1; !sync_is_current(&captures[index]) && i < entry->captures.count; i++)
        if (strcmp(captures[i].source, captures[index].source) == 0)
            return true;
    return false;
}

static qbr_status describe_tables(status_query *query, const sync_entry *entry,
                                  const wal_progress *progress, qbr_sync_info *info,
                                  qbr_error *error)
{
    qb_arena *arena = &query->inventory.arena;
    const size_t count = entry->captures.count;
    qbr_sync_table *tables = qb_arena_alloc_array(arena, count + 1, sizeof *tables);
    const qbr_sync_table **pointers = qb_arena_alloc_array(arena, count + 1, sizeof(void *));
    if (!tables || !pointers)
        return qb_fail_memory(error);
    info->tables = pointers;
    for (size_t i = 0; i < count; i++) {
        const sync_capture *capture = &entry->captures.items[i];
        sync_layout layout = {0};
        if (sync_read_layout(&layout, capture->definition, arena, error) != QBR_OK)
            return error->status;
        if (is_superseded(entry, i) || !matches_table_filter(query, capture, &layout))
            continue;
        tables[i] = (qbr_sync_table){.name = capture->source,
                                     .state = get_table_state(entry, capture, progress),
                                     .columns = join_column_names(layout.sent_columns, arena),
                                     .where = qb_arena_copy(arena, layout.condition).data};
        const qbr_error *problem = sync_get_problem(entry, capture->source);
        if (problem) {
            tables[i].state = QBR_SYNC_STATE_BROKEN;
            tables[i].problem = problem->message;
            tables[i].hint = problem->hint;
        }
        pointers[info->table_count++] = &tables[i];
    }
    return arena->failed ? qb_fail_memory(error) : QBR_OK;
}

static void copy_figures(const sync_entry *entry, qbr_sync_info *info)
{
    info->capture = entry->figures.is_wal ? QBR_CAPTURE_WAL : QBR_CAPTURE_TRIGGERS;
    info->lag_ms = entry->figures.lag_ms;
    info->backlog_count = entry->figures.backlog_count;
    info->is_estimate = entry->is_estimate;
    info->backlog_bytes = entry->figures.backlog_bytes;
    info->retained_bytes = entry->figures.retained_bytes;
    info->safe_bytes = entry->figures.safe_bytes;
    if (entry->slot) {
        info->slot = entry->slot->name;
        info->wal_status = entry->slot->wal_status;
        info->is_slot_active = entry->slot->is_active;
    } else if (entry->figures.is_wal) {
        info->wal_status = "missing";
    }
}

/* A sync that cannot be measured is still visited, with unknown figures. */
static qbr_status visit_entry(status_query *query, sync_entry *entry, qbr_error *error)
{
    qbr_sync_info info = {.node = entry->node,
                          .queue = entry->queue,
                          .is_this_node = query->node && strcasecmp(query->node->manager.log->node,
                                                                    entry->node) == 0};
    const bool has_progress = info.is_this_node && entry->figures.is_wal;
    qb_sync_report report = {.database_id = query->database_id};
    wal_progress progress = {0};
    sync_set_report_id(&report, entry);
    qbr_status status = sync_measure_entry(&query->inventory, entry, error);
    if (status == QBR_OK && has_progress)
        status = sync_load_wal_progress(query->node, query->inventory.session, entry, &report,
                                        &progress, error);
    const wal_progress *loaded_progress = has_progress && status == QBR_OK ? &progress : nullptr;
    if (status == QBR_OK)
        status = sync_find_problems(&query->inventory, entry, INT64_MAX, error);
    if (describe_tables(query, entry, loaded_progress, &info, error) != QBR_OK) {
        status = error->status;
    } else if (info.table_count == 0 && query->table_filter.count > 0) {
        status = QBR_OK;
    } else if (query->options.visit) {
        copy_figures(entry, &info);
        query->options.visit(query->options.context, &info);
    }
    wal_progress_clear(&progress);
    return status;
}

static qbr_status visit_entries(status_query *query, qbr_error *error)
{
    sync_inventory *inventory = &query->inventory;
    qbr_status status = QBR_OK;
    if (inventory->unreadable_registries.count > 0) {
        *error = inventory->unreadable_registries.items[0].error;
        status = error->status;
    }
    for (size_t i = 0; i < inventory->entries.count; i++) {
        sync_entry *entry = &inventory->entries.items[i];
        qbr_error entry_error;
        if (query->queue && strcasecmp(query->queue, entry->queue) != 0)
            continue;
        if (visit_entry(query, entry, &entry_error) != QBR_OK && status == QBR_OK) {
            *error = entry_error;
            status = error->status;
        }
    }
    return status;
}

static qbr_status run_query(status_query *query, qbr_error *error)
{
    sync_inventory *inventory = &query->inventory;
    if (sync_resolve_queue_name(query->node, query->options.to, &query->queue, &inventory->arena,
                                error) != QBR_OK ||
        sql_session_open(&inventory->session, address_connect, query->options.database, error) !=
            QBR_OK)
        return error->status;
    if (!inventory->session->dialect->supports_capture)
        return qb_fail(error, QBR_FAILED, "sync works on PostgreSQL, MariaDB and SQLite");
    inventory->session->for_triggers = true;
    if (resolve_table_filter(query, error) != QBR_OK ||
        sync_read_database_id(inventory->session, &query->database_id, error) != QBR_OK ||
        sync_inventory_load(inventory, nullptr, error) != QBR_OK)
        return error->status;
    return visit_entries(query, error);
}

qbr_status qbr_sync_list(qbr_node *node, const qbr_sync_list_options *options, qbr_error *error)
{
    status_query query = {
        .node = node,
        .inventory = {.find_skipped_tables = sync_find_skipped_tables, .context = node}};
    if (read_options(&query.options, sizeof query.options, options, error) != QBR_OK)
        return error->status;
    if (!query.options.database)
        return qb_fail(error, QBR_USAGE, "qbr_sync_list_options.database is NULL");
    const qbr_status status = run_query(&query, error);
    sql_session_close(query.inventory.session);
    sync_inventory_free(&query.inventory);
    QB_VECTOR_FREE(&query.table_filter);
    return status;
}
