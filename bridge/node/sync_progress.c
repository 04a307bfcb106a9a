#include "node/sync_progress.h"

#include <inttypes.h>
#include <stdio.h>
#include <strings.h>

#include "node/address.h"
#include "node/queue_location.h"

qbr_status sync_read_database_id(sql_session *session, int64_t *out, qbr_error *error)
{
    /* `identity` alone is the same for many MariaDB servers, and for every SQLite file. */
    const char *file =
        session->dialect == &sql_mariadb ? "replica/instance.sql" : "replica/location.sql";
    const char *query = sql_get_dialect_file(session->dialect, file);
    uint64_t hash = sync_hash_text(session->identity);
    const qbr_status status =
        query ? sql_execute_template(session, query, nullptr,
                                     &(sql_statement){.on_row = sql_hash_row, .context = &hash},
                                     error)
              : QBR_OK;
    *out = (int64_t)(hash >> 1);
    return status;
}

qbr_status sync_resolve_queue_name(qbr_node *node, const char *name, const char **out,
                                   qb_arena *arena, qbr_error *error)
{
    queue_location location;
    queue_address address;
    *out = nullptr;
    if (!name)
        return QBR_OK;
    if (address_parse_queue(&address, name, error) != QBR_OK)
        return error->status;
    if (node && location_resolve(&location, node, name, error) == QBR_OK)
        *out = qb_arena_copy_text(arena, location_get_address(&location));
    else if (address.kind == ADDRESS_BROKER)
        *out = qb_arena_copy_text(arena, address.broker.name);
    else
        *out = sql_format_template(address.host[0] ? "{host}/{name}" : "{name}",
                                   SQL_VARS({"host", address.host}, {"name", address.name}), arena);
    return QBR_OK;
}

void sync_set_report_id(qb_sync_report *report, const sync_entry *entry)
{
    const qb_span names[] = {qb_span_from_text(entry->schema), qb_span_from_text(entry->name)};
    snprintf(report->id, sizeof report->id, "%016" PRIx64,
             sql_hash_cells(names, QB_COUNT(names), (uint64_t)report->database_id));
}

static void raise_sent_until(qb_sync_report *report, int64_t timestamp)
{
    if (timestamp > report->sent_until)
        report->sent_until = timestamp;
}

qbr_status sync_load_wal_progress(qbr_node *node, const sql_session *session, sync_entry *entry,
                                  qb_sync_report *report, wal_progress *progress, qbr_error *error)
{
    qb_sync_report_vector stored_reports = {0};
    progress->store = node->store;
    qbr_status status = wal_progress_load(progress, entry->name, session, error);
    if (status == QBR_OK)
        status = qb_sync_report_list(node->store, &stored_reports, error);
    for (size_t i = 0; i < stored_reports.count; i++)
        if (strcmp(stored_reports.items[i].id, report->id) == 0)
            raise_sent_until(report, stored_reports.items[i].sent_until);
    QB_VECTOR_FREE(&stored_reports);
    if (status != QBR_OK || !entry->slot)
        return status;
    const int64_t now = entry->slot->measured_at;
    /* Transactions are sent in the order of their commits. */
    if (!progress->is_damaged)
        raise_sent_until(report, progress->position.last.time_ms);
    if (entry->figures.backlog_bytes == 0)
        raise_sent_until(report, now);
    if (report->sent_until != 0)
        entry->figures.lag_ms = now > report->sent_until ? now - report->sent_until : 0;
    return QBR_OK;
}

qbr_status sync_find_skipped_tables(void *context, sql_session *session, sync_entry *entry,
                                    qbr_error *error)
{
    const qbr_node *node = context;
    if (!node || strcasecmp(node->manager.log->node, entry->node) != 0)
        return QBR_OK;
    wal_progress progress = {.store = node->store};
    const qbr_status status = wal_progress_load(&progress, entry->name, session, error);
    for (size_t i = 0; i < entry->captures.count && status == QBR_OK; i++) {
        const sync_capture *capture = &entry->captures.items[i];
        const wal_table *table = wal_find_table(&progress, capture->source);
        if (sync_is_current(capture) && table && table->state.skip_reason)
            sync_add_skipped_table(entry, capture->source, table->state.skip_reason);
    }
    wal_progress_clear(&progress);
    return status;
}
