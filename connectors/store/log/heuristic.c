#include "store/log/heuristic.h"

#include <assert.h>

#include "store/queue/arrival.h"
#include "store/queue/dead_letter.h"
#include "store/queue/entry.h"

static void format_summary(const sent_summary *sent, char *text, size_t capacity)
{
    char ids[2][QB_ID_TEXT_SIZE];
    qb_id_format(&sent->ids[0], ids[0]);
    qb_id_format(&sent->ids[1], ids[1]);
    const int size = snprintf(text, capacity, "%llu messages, from %s to %s",
                              (unsigned long long)sent->count, ids[0], ids[1]);
    if (sent->labels[0][0])
        snprintf(text + size, capacity - (size_t)size, ", for the rows from %s to %s",
                 sent->labels[0], sent->labels[1]);
}

void heuristic_add_native_xids(store_db *db, const xa_decision *decision, const sent_summary *sent)
{
    assert(db->is_writing);
    char text[400] = "";
    if (sent->count > 0 && decision->native_xid_count > 0)
        format_summary(sent, text, sizeof text);
    for (size_t i = 0; i < decision->native_xid_count; i++) {
        const xa_native_xid *native_xid = &decision->native_xids[i];
        sqlite3_stmt *insert =
            DB_QUERY(db, "INSERT INTO trace VALUES (?1, ?2, ?4, ?5, ?6, ?3, ?7)",
                     (int64_t)decision->id.run, (int64_t)native_xid->number, native_xid->value);
        db_bind_text(db, insert, 4, native_xid->resource.identity);
        db_bind_text(db, insert, 5, native_xid->resource.history);
        db_bind_text(db, insert, 6, native_xid->resource.address);
        db_fetch_int(db, db_bind_text(db, insert, 7, text), 0);
    }
}

static void drop_retained(store_db *db, int64_t run, int64_t first_number, int64_t last_number)
{
    bool has_rows = false;
    sqlite3_stmt *statement = DB_QUERY(
        db, SELECT_RETAINED_ENTRIES " FROM taken WHERE run = ?1 AND number BETWEEN ?2 AND ?3", run,
        first_number, last_number);
    for (; db_step(db, statement); has_rows = true) {
        const store_entry entry = entry_from_row(statement);
        if (entry.full_mask != 0)
            pack_release_messages(db, &entry);
    }
    if (has_rows)
        DB_RUN(db, "DELETE FROM taken WHERE run = ?1 AND number BETWEEN ?2 AND ?3", run,
               first_number, last_number);
}

void heuristic_drop_native_xids(store_db *db, int64_t run, int64_t last_number)
{
    assert(db->is_writing);
    DB_RUN(db, "DELETE FROM trace WHERE run = ?1 AND number <= ?2", run, last_number);
    if (sqlite3_changes(db->handle) > 0)
        drop_retained(db, run, 0, last_number);
}

void heuristic_read_native_xids(store_db *db, int64_t run, xa_record *record, qb_arena *arena)
{
    const int64_t count = DB_RUN(db, "SELECT count(*) FROM trace WHERE run = ?1", run);
    record->native_xids = qb_arena_alloc_array(arena, (size_t)count, sizeof(xa_native_xid));
    sqlite3_stmt *statement = DB_QUERY(
        db, "SELECT number, identity, history, address, value FROM trace WHERE run = ?1", run);
    while (record->native_xids && db_step(db, statement))
        record->native_xids[record->native_xid_count++] =
            (xa_native_xid){(uint64_t)sqlite3_column_int64(statement, 0),
                            {XA_PREPARES, qb_arena_copy_text(arena, db_column_text(statement, 1)),
                             qb_arena_copy_text(arena, db_column_text(statement, 2)),
                             qb_arena_copy_text(arena, db_column_text(statement, 3)), ""},
                            sqlite3_column_int64(statement, 4)};
}

/* Returns the number of messages dead-lettered, or -1 on failure. */
static int64_t dead_letter_retained(store_db *db, const xa_id *id, const char *reason,
                                    qbr_error *error)
{
    pack_writer dead_letters = {0};
    qb_buffer scratch = {0};
    int64_t count = 0;
    sqlite3_stmt *statement =
        DB_QUERY(db,
                 SELECT_RETAINED_ENTRIES ", name FROM taken"
                                         " LEFT JOIN (SELECT id AS queue, name FROM queue) "
                                         "USING (queue) WHERE run = ?1 AND number = ?2",
                 (int64_t)id->run, (int64_t)id->number);
    while (count >= 0 && db_step(db, statement)) {
        const store_entry entry = entry_from_row(statement);
        entry_reader reader;
        entry_open_reader(db, &entry, &reader);
        for (; entry_read_next(db, &reader); count++)
            store_queue_dead_letter(&dead_letters, QB_TRANSACTIONAL,
                                    db_column_text(statement, ENTRY_COLUMNS),
                                    &reader.cursor.message, reason, &scratch);
        entry_close_reader(&reader);
        if (entries_add(db, &dead_letters, ENTRY_READY, error) != QBR_OK)
            count = -1;
        pack_writer_clear(&dead_letters);
    }
    sqlite3_reset(statement);
    pack_writer_free(&dead_letters);
    qb_buffer_free(&scratch);
    drop_retained(db, (int64_t)id->run, (int64_t)id->number, (int64_t)id->number);
    return count;
}

/* The report has no origin header, and so cannot be requeued with the other dead letters. */
static qbr_status enqueue_report(store_db *db, const char *text, qbr_error *error)
{
    pack_writer report = {0};
    qb_buffer headers = {0};
    qb_id_generator generator = {0};
    qb_headers_add(&headers, qb_span_from_text(QB_DEAD_REASON),
                   qb_span_from_text("this is a report of damage"));
    pack_writer_add(&report, QB_DEAD_XACT,
                    &(qb_message){.id = qb_id_generate(&generator),
                                  .sent_at = db->now,
                                  .priority = QB_DEFAULT_PRIORITY,
                                  .subject = qb_span_from_text("qbridge.damage"),
                                  .headers = qb_buffer_get_span(&headers),
                                  .body = qb_span_from_text(text)});
    report.data.failed |= headers.failed;
    const qbr_status status = entries_add(db, &report, ENTRY_READY, error);
    pack_writer_free(&report);
    qb_buffer_free(&headers);
    return status;
}

qbr_status heuristic_recover_messages(store_db *db, const xa_id *id,
                                      const xa_native_xid *native_xid, qbr_error *damage_report,
                                      qbr_error *error)
{
    assert(db->is_writing);
    qbr_error reason;
    char sent[sizeof reason.message] = "";
    char retained_text[80] = "";
    sqlite3_stmt *statement =
        DB_QUERY(db,
                 "DELETE FROM trace WHERE run = ?1 AND number = ?2 AND value = ?3 AND address = ?4"
                 " RETURNING sent",
                 (int64_t)id->run, (int64_t)id->number, native_xid->value);
    db_bind_text(db, statement, 4, native_xid->resource.address);
    while (db_step(db, statement))
        DB_COPY_TEXT(sent, statement, 0);
    qb_error_set(&reason, QBR_CAUSE_DAMAGED,
                 "transaction %s committed, but its branch was rolled back manually in %s",
                 xa_id_format(id, XA_TRANSACTION).text, native_xid->resource.address);
    const int64_t count = dead_letter_retained(db, id, reason.message, error);
    if (count < 0)
        return error->status;
    if (count > 0)
        snprintf(retained_text, sizeof retained_text,
                 "; the %lld messages that it received are in dead-xact", (long long)count);
    (void)qb_fail_as(
        damage_report, QBR_FAILED, QBR_CAUSE_DAMAGED, "%s%s%s%s", reason.message, retained_text,
        sent[0] ? "; the deleted rows were restored, although the transaction sent " : "", sent);
    return count > 0 && !sent[0] ? db_get_status(db, error)
                                 : enqueue_report(db, damage_report->message, error);
}
