#include "store/log/log.h"

#include <stdio.h>
#include <unistd.h>

#include "store/log/heuristic.h"
#include "store/queue/branch.h"
#include "store/queue/branch_resolve.h"

static const int64_t RESOLVED_RETENTION_MS = 30LL * 24 * 3600 * 1000;

static qb_store *store_from_log(xa_log *log)
{
    return (qb_store *)log;
}

static qbr_status lock_run(xa_log *log, uint64_t run, xa_lock_kind kind, int *handle,
                           qbr_error *error)
{
    return lock_file_lock_run(&store_from_log(log)->lock_file, run, kind, handle, error);
}

static void unlock_run(xa_log *log, int handle)
{
    (void)log;
    close(handle);
}

typedef struct registration_context {
    const xa_id *run;
    const xa_locator *resource;
} registration_context;

static qbr_status write_run_resource(store_db *db, void *context, qbr_error *error)
{
    const registration_context *registration = context;
    const int64_t run = (int64_t)registration->run->run;
    sqlite3_stmt *insert = DB_QUERY(
        db, "INSERT OR IGNORE INTO run (id, started_at, node) VALUES (?1, ?2, ?3)", run, db->now);
    db_fetch_int(db, db_bind_text(db, insert, 3, registration->run->node), 0);
    insert =
        DB_QUERY(db, "INSERT OR IGNORE INTO run_resource VALUES (?1, ?2, ?3, ?4, ?5, ?6, NULL)",
                 run, registration->resource->role);
    db_bind_text(db, insert, 3, registration->resource->identity);
    db_bind_text(db, insert, 4, registration->resource->history);
    db_bind_text(db, insert, 5, registration->resource->address);
    db_fetch_int(db, db_bind_text(db, insert, 6, registration->resource->detail), 0);
    return db_get_status(db, error);
}

static qbr_status register_resource(xa_log *log, const xa_id *run, const xa_locator *resource,
                                    qbr_error *error)
{
    registration_context registration = {run, resource};
    return store_write(store_from_log(log), STORE_SYNCED, write_run_resource, &registration, error);
}

static qbr_status update_run_record(store_db *db, const xa_decision *decision,
                                    const sent_summary *sent, qbr_error *error)
{
    const int64_t run = (int64_t)decision->id.run;
    DB_RUN(db, "UPDATE run SET committed = ?2 WHERE id = ?1", run, (int64_t)decision->id.number);
    if (db->code == SQLITE_OK && sqlite3_changes(db->handle) != 1)
        return qb_fail(error, QBR_FAILED,
                       "cannot record the decision of transaction %s: the store at \"%s\" has no "
                       "record of its run",
                       xa_id_format(&decision->id, XA_TRANSACTION).text,
                       db->lock_file->directory_path);
    heuristic_drop_native_xids(db, run, (int64_t)decision->completed_number);
    heuristic_add_native_xids(db, decision, sent);
    return db_get_status(db, error);
}

typedef struct decision_context {
    const xa_decision *decision;
    store_branch *branch; /* nullptr if the store is not a participant. */
} decision_context;

static qbr_status write_decision(store_db *db, void *context, qbr_error *error)
{
    const decision_context *write = context;
    const xa_decision *decision = write->decision;
    if (!write->branch)
        return update_run_record(db, decision, &(sent_summary){0}, error);
    const qbr_status status = store_branch_write_commit(write->branch, db, decision, error);
    if (status != QBR_OK)
        return status;
    return update_run_record(db, decision, store_branch_get_sent_summary(write->branch), error);
}

static qbr_status record_decision(xa_log *log, xa_resource *local, const xa_decision *decision,
                                  const xa_commit_ticket *commit_ticket, qbr_error *error)
{
    if (!decision)
        return store_branch_commit(local, commit_ticket, error);
    decision_context context = {decision, store_branch_from_resource(local)};
    const qbr_status status = store_write_ordered(
        store_from_log(log), commit_ticket, store_branch_get_decision_durability(context.branch),
        write_decision, &context, error);
    if (context.branch)
        store_branch_finish_write(context.branch, status == QBR_OK);
    return status;
}

/* Every synced write advances the clock, so there is always something to sync. */
static qbr_status write_nothing(store_db *db, void *context, qbr_error *error)
{
    (void)context;
    return db_get_status(db, error);
}

static qbr_status sync_log(xa_log *log, qbr_error *error)
{
    return store_write(store_from_log(log), STORE_SYNCED, write_nothing, nullptr, error);
}

typedef struct record_query {
    int64_t run;
    xa_record *record;
    qb_arena *arena;
} record_query;

static qbr_status fail_damaged_run(const store_db *db, qbr_error *error)
{
    return db_fail_damaged(db, "a record of the decision log does not match its checksum", error);
}

static qbr_status read_rows(store_db *db, void *context, qbr_error *error)
{
    const record_query *query = context;
    xa_record *record = query->record;
    if (DB_RUN(
            db,
            "SELECT 1 FROM damaged_record WHERE table_name IN ('run', 'run_resource') AND id = ?1",
            query->run))
        return fail_damaged_run(db, error);
    sqlite3_stmt *statement =
        DB_QUERY(db, "SELECT committed, vouched, started_at FROM run WHERE id = ?1", query->run);
    *record = (xa_record){0};
    while (db_step(db, statement))
        *record = (xa_record){.found = true,
                              .committed_number = (uint64_t)sqlite3_column_int64(statement, 0),
                              .authoritative = sqlite3_column_int(statement, 1),
                              .started_at = sqlite3_column_int64(statement, 2)};
    const int64_t count =
        DB_RUN(db, "SELECT count(*) FROM run_resource WHERE run = ?1", query->run);
    record->resources = qb_arena_alloc_array(query->arena, (size_t)count, sizeof(xa_locator));
    statement = DB_QUERY(db,
                         "SELECT role, identity, history, address, detail FROM run_resource"
                         " WHERE run = ?1",
                         query->run);
    while (record->resources && db_step(db, statement))
        record->resources[record->resource_count++] =
            (xa_locator){(xa_role)sqlite3_column_int(statement, 0),
                         qb_arena_copy_text(query->arena, db_column_text(statement, 1)),
                         qb_arena_copy_text(query->arena, db_column_text(statement, 2)),
                         qb_arena_copy_text(query->arena, db_column_text(statement, 3)),
                         qb_arena_copy_text(query->arena, db_column_text(statement, 4))};
    heuristic_read_native_xids(db, query->run, record, query->arena);
    return query->arena->failed ? qb_fail_memory(error) : QBR_OK;
}

static qbr_status read_record(xa_log *log, uint64_t run, xa_record *out, qb_arena *arena,
                              qbr_error *error)
{
    record_query query = {(int64_t)run, out, arena};
    return store_read(store_from_log(log), read_rows, &query, error);
}

typedef struct damage_context {
    const xa_id *id;
    const xa_native_xid *native_xid;
    qbr_error *damage_report;
} damage_context;

static qbr_status write_recovered_messages(store_db *db, void *context, qbr_error *error)
{
    const damage_context *damage = context;
    return heuristic_recover_messages(db, damage->id, damage->native_xid, damage->damage_report,
                                      error);
}

static qbr_status recover_messages(xa_log *log, const xa_id *id, const xa_native_xid *native_xid,
                                   qbr_error *damage_report, qbr_error *error)
{
    damage_context damage = {id, native_xid, damage_report};
    return store_write(store_from_log(log), STORE_SYNCED, write_recovered_messages, &damage, error);
}

static qbr_status write_prune(store_db *db, void *context, qbr_error *error)
{
    const xa_id *last = context;
    heuristic_drop_native_xids(db, (int64_t)last->run, (int64_t)last->number);
    return db_get_status(db, error);
}

static void prune_native_xids(xa_log *log, const xa_id *last)
{
    xa_id copy = *last;
    qbr_error ignored;
    (void)store_write(store_from_log(log), STORE_LAZY, write_prune, &copy, &ignored);
}

static qbr_status read_unresolved_runs(store_db *db, void *context, qbr_error *error)
{
    xa_id_vector *runs = context;
    if (db_run(db, "SELECT 1 FROM damaged_record WHERE table_name = 'run'"))
        return fail_damaged_run(db, error);
    sqlite3_stmt *statement =
        db_query(db, "SELECT id, node FROM run WHERE settled_at IS NULL", nullptr, 0);
    while (db_step(db, statement)) {
        xa_id id = {.run = (uint64_t)sqlite3_column_int64(statement, 0)};
        DB_COPY_TEXT(id.node, statement, 1);
        QB_VECTOR_ADD(runs, id);
    }
    return db_get_status(db, error);
}

static qbr_status list_unresolved_runs(xa_log *log, xa_id_vector *runs, qbr_error *error)
{
    return store_read(store_from_log(log), read_unresolved_runs, runs, error);
}

typedef struct retire_context {
    int64_t run;
    bool erase;
} retire_context;

static qbr_status write_retired_run(store_db *db, void *context, qbr_error *error)
{
    const retire_context *retirement = context;
    heuristic_drop_native_xids(db, retirement->run, INT64_MAX);
    if (retirement->erase) {
        DB_RUN(db, "DELETE FROM run WHERE id = ?1", retirement->run);
        DB_RUN(db, "DELETE FROM run_resource WHERE run = ?1", retirement->run);
    } else {
        DB_RUN(db, "UPDATE run SET settled_at = ?2 WHERE id = ?1", retirement->run, db->now);
        DB_RUN(db, "DELETE FROM run WHERE settled_at < ?1", db->now - RESOLVED_RETENTION_MS);
        if (sqlite3_changes(db->handle) > 0)
            db_run(db, "DELETE FROM run_resource WHERE run NOT IN (SELECT id FROM run)");
    }
    return db_get_status(db, error);
}

static qbr_status retire_run(xa_log *log, uint64_t run, bool erase, qbr_error *error)
{
    retire_context retirement = {(int64_t)run, erase};
    return store_write(store_from_log(log), STORE_LAZY, write_retired_run, &retirement, error);
}

void store_log_init(qb_store *store)
{
    static const xa_log_ops ops = {.lock = lock_run,
                                   .unlock = unlock_run,
                                   .register_resource = register_resource,
                                   .decide = record_decision,
                                   .prepare = store_branch_prepare,
                                   .publish = store_branch_publish,
                                   .sync = sync_log,
                                   .read = read_record,
                                   .recover_messages = recover_messages,
                                   .prune = prune_native_xids,
                                   .list_unresolved = list_unresolved_runs,
                                   .finalize_run = retire_run};
    branch_init_resource(store);
    store->log.ops = &ops;
    store->log.local = &store->branches.base;
}
