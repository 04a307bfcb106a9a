#include "store/catalog/sync_reports.h"

#include "base/wait.h"
#include "store/engine/transaction.h"

static constexpr int64_t EXPIRY_MS = 30LL * 24 * 3600 * 1000;

typedef struct report_update {
    const qb_sync_report *scope;
    const qb_sync_report_vector *reports;
} report_update;

static void insert_report(store_db *db, const qb_sync_report *report)
{
    const sync_figures *figures = &report->figures;
    sqlite3_stmt *insert = DB_QUERY(
        db,
        "INSERT OR REPLACE INTO sync_report VALUES (?13, ?1, ?14, ?15, ?2, ?3, ?4, ?5, ?6, ?7, ?8,"
        " ?9, ?10, ?11, ?12)",
        report->database_id, report->is_remote, report->measured_at, report->sent_until,
        figures->is_wal, figures->is_slot_lost, figures->lag_ms, figures->backlog_count,
        figures->backlog_bytes, figures->retained_bytes, figures->safe_bytes,
        figures->broken_table_count);
    db_bind_text(db, insert, 13, report->id);
    db_bind_text(db, insert, 14, report->address);
    db_fetch_int(db, db_bind_text(db, insert, 15, report->queue), 0);
}

static qbr_status write_reports(store_db *db, void *context, qbr_error *error)
{
    const report_update *update = context;
    sqlite3_stmt *deletion = DB_QUERY(db,
                                      "DELETE FROM sync_report WHERE measured_at < ?1"
                                      " OR (queue = ?3 AND (database_id = ?2 OR address = ?4))",
                                      qb_realtime_ms() - EXPIRY_MS, update->scope->database_id);
    db_bind_text(db, deletion, 3, update->scope->queue);
    db_fetch_int(db, db_bind_text(db, deletion, 4, update->scope->address), 0);
    for (size_t i = 0; i < update->reports->count; i++)
        insert_report(db, &update->reports->items[i]);
    return db_get_status(db, error);
}

qbr_status qb_sync_report_replace(qb_store *store, const qb_sync_report *scope,
                                  const qb_sync_report_vector *reports, qbr_error *error)
{
    return store_write(store, STORE_LAZY, write_reports, &(report_update){scope, reports}, error);
}

static qbr_status read_reports(store_db *db, void *context, qbr_error *error)
{
    qb_sync_report_vector *reports = context;
    sqlite3_stmt *query =
        DB_QUERY(db, "SELECT * FROM sync_report WHERE measured_at >= ?1 ORDER BY queue, id",
                 qb_realtime_ms() - EXPIRY_MS);
    while (db_step(db, query)) {
        qb_sync_report report = {
            .database_id = sqlite3_column_int64(query, 1),
            .is_remote = sqlite3_column_int(query, 4) != 0,
            .measured_at = sqlite3_column_int64(query, 5),
            .sent_until = sqlite3_column_int64(query, 6),
            .figures = {.is_wal = sqlite3_column_int(query, 7) != 0,
                        .is_slot_lost = sqlite3_column_int(query, 8) != 0,
                        .lag_ms = sqlite3_column_int64(query, 9),
                        .backlog_count = sqlite3_column_int64(query, 10),
                        .backlog_bytes = sqlite3_column_int64(query, 11),
                        .retained_bytes = sqlite3_column_int64(query, 12),
                        .safe_bytes = sqlite3_column_int64(query, 13),
                        .broken_table_count = sqlite3_column_int64(query, 14)}};
        DB_COPY_TEXT(report.id, query, 0);
        DB_COPY_TEXT(report.address, query, 2);
        DB_COPY_TEXT(report.queue, query, 3);
        QB_VECTOR_ADD(reports, report);
    }
    return reports->failed ? qb_fail_memory(error) : db_get_status(db, error);
}

qbr_status qb_sync_report_list(qb_store *store, qb_sync_report_vector *out, qbr_error *error)
{
    return store_read(store, read_reports, out, error);
}
