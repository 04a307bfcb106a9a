#include "store/queue/branch_resolve.h"

#include <assert.h>
#include <stdio.h>

#include "base/map.h"
#include "store/catalog/sync_counters.h"
#include "store/queue/consumed.h"
#include "store/queue/group_index.h"
#include "store/queue/inbox_rows.h"

typedef struct branch_outcome {
    const xa_id *id;
    bool commit;
    bool by_recovery;
} branch_outcome;

static void unblock_groups(store_db *db, int64_t owner_id)
{
    bool has_rows = false;
    sqlite3_stmt *statement =
        DB_QUERY(db, "SELECT queue FROM group_blocker WHERE holder > 0 AND holder = ?1", owner_id);
    for (; db_step(db, statement); has_rows = true)
        entries_notify(db, sqlite3_column_int64(statement, 0));
    if (has_rows)
        DB_RUN(db, "DELETE FROM group_blocker WHERE holder > 0 AND holder = ?1", owner_id);
}

static void add_counted_batches(store_db *db, int64_t owner_id)
{
    sqlite3_stmt *query = DB_QUERY(
        db, "SELECT counter, batch_count FROM branch WHERE id = ?1 AND batch_count > 0", owner_id);
    while (db_step(db, query))
        qb_sync_counter_add(db, sqlite3_column_int64(query, 0), sqlite3_column_int64(query, 1));
}

void branch_resolve(store_db *db, int64_t owner_id, bool commit)
{
    assert(db->is_writing);
    if (!commit)
        consumed_apply(db, owner_id);
    entries_resolve(db, owner_id, commit);
    store_inbox_resolve(db, owner_id, commit);
    unblock_groups(db, owner_id);
    if (commit)
        add_counted_batches(db, owner_id);
    DB_RUN(db, "DELETE FROM branch WHERE id = ?1", owner_id);
}

/* Counts the messages of @p entry that a handler may have had, which is one of each group. */
static int64_t count_candidates(store_db *db, const store_entry *entry, qb_map *counted_ids)
{
    pack_groups groups;
    int64_t count = 0;
    group_index_read(db, entry->pack, &groups);
    for (uint64_t mask = (uint64_t)entry->mask; mask != 0; mask &= mask - 1) {
        const int64_t id = groups.ids[__builtin_ctzll(mask)].current;
        if (id == 0 || !qb_map_get(counted_ids, id, false))
            count++;
        if (id != 0)
            qb_map_set_minimum(counted_ids, id, true);
    }
    return count;
}

/* A processor has died, and any message of @p owner_id may be the cause. The messages will be
 * handled one at a time. An attempt is counted only if the branch held exactly one message. */
static void record_handler_crash(store_db *db, int64_t owner_id)
{
    int64_t message_count = 0;
    int64_t candidate_count = 0;
    int64_t queue_id = 0;
    qb_map counted_ids = {0};
    consumed_apply(db, owner_id);
    sqlite3_stmt *statement = DB_QUERY(db, "SELECT * FROM entry WHERE holder = ?1", owner_id);
    for (store_entry entry; entry_fetch(db, statement, &entry);) {
        message_count += entry_count_messages(&entry);
        candidate_count += count_candidates(db, &entry, &counted_ids);
        queue_id = entry.queue;
    }
    qb_map_free(&counted_ids);
    if (message_count == 1)
        DB_RUN(db,
               "UPDATE entry SET credit = credit - 1, checksum = " ENTRY_CHECKSUM_OF(
                   "holder", "credit - 1", "mask", "bytes", "incoming") " WHERE holder = ?1",
               owner_id);
    DB_RUN(db, "UPDATE queue SET suspects = suspects + ?2 WHERE id = ?1", queue_id,
           candidate_count);
}

static qbr_status write_outcome(store_db *db, void *context, qbr_error *error)
{
    const branch_outcome *outcome = context;
    sqlite3_stmt *statement =
        DB_QUERY(db,
                 "SELECT id, handles, superior IS NOT NULL, length(superior) = 0 FROM branch"
                 " WHERE run = ?1 AND number = ?2 AND state <= ?3",
                 (int64_t)outcome->id->run, (int64_t)outcome->id->number, BRANCH_PREPARED);
    if (!db_step(db, statement))
        return db_get_status(db, error);
    const int64_t owner_id = sqlite3_column_int64(statement, 0);
    const bool is_for_handlers = sqlite3_column_int(statement, 1);
    const bool foreign = sqlite3_column_int(statement, 2);
    const bool is_staged = sqlite3_column_int(statement, 3);
    sqlite3_reset(statement);
    if (is_for_handlers && outcome->by_recovery)
        record_handler_crash(db, owner_id);
    if (foreign && (outcome->commit || !is_staged)) {
        /* Keep the row, so that the branch's transaction manager learns the heuristic outcome, or
         * the sender of a staged run continues after the committed messages. */
        entries_resolve(db, owner_id, outcome->commit);
        DB_RUN(db, "UPDATE staged_run SET held_count = 0 WHERE holder = ?1", owner_id);
        DB_RUN(db, "UPDATE branch SET state = ?2 WHERE id = ?1", owner_id,
               outcome->commit ? BRANCH_HEURISTIC_COMMIT : BRANCH_HEURISTIC_ROLLBACK);
    } else {
        branch_resolve(db, owner_id, outcome->commit);
    }
    return db_get_status(db, error);
}

/* Not synced: if a power failure undoes this write, recovery finds the branch and the decision
 * again. */
qbr_status branch_write_outcome(qb_store *store, const xa_commit_ticket *commit_ticket,
                                const xa_id *id, bool commit, qbr_error *error)
{
    branch_outcome outcome = {id, commit, false};
    return store_write_ordered(store, commit_ticket, STORE_LAZY, write_outcome, &outcome, error);
}

typedef struct release_context {
    int64_t owner_id;
    bool handler_crashed;
} release_context;

static qbr_status write_release(store_db *db, void *context, qbr_error *error)
{
    const release_context *release = context;
    if (release->handler_crashed)
        record_handler_crash(db, release->owner_id);
    branch_resolve(db, release->owner_id, false);
    return db_get_status(db, error);
}

void branch_release_reservation(qb_store *store, int64_t owner_id, bool handler_crashed)
{
    release_context release = {owner_id, handler_crashed};
    qbr_error ignored;
    (void)store_write(store, STORE_LAZY, write_release, &release, &ignored);
}

/* Synced, since a heuristic decision is recorded nowhere else. */
static qbr_status finish_branch(xa_resource *resource, const xa_id *id, bool commit,
                                qbr_error *error)
{
    branch_outcome outcome = {id, commit, true};
    return store_write(((store_resource *)resource)->store, STORE_SYNCED, write_outcome, &outcome,
                       error);
}

static qbr_status read_branches(store_db *db, void *context, qbr_error *error)
{
    xa_branch_info_vector *branches = context;
    if (db_run(db, "SELECT 1 FROM damaged_record WHERE table_name = 'branch'"))
        return db_fail_damaged(db, "the record of a transaction does not match its checksum",
                               error);
    /* A staged run is listed as prepared, so that an operator can resolve it. */
    sqlite3_stmt *statement = DB_QUERY(
        db,
        "SELECT node, run, number, state = ?1 OR token IS NOT NULL, superior IS NOT NULL,"
        " iif(token IS NULL, '', iif(length(superior) > 0, superior,"
        " (SELECT printf('%08x, an atomic run with %d of %d messages staged for %s', run >> 32,"
        " received_count, message_count, (SELECT name FROM queue WHERE id = queue))"
        " FROM staged_run WHERE holder = branch.id)))"
        " FROM branch WHERE state <= ?1 ORDER BY run, number",
        BRANCH_PREPARED);
    while (db_step(db, statement)) {
        xa_branch_info branch_info = {
            .id = {.run = (uint64_t)sqlite3_column_int64(statement, 1),
                   .number = (uint64_t)sqlite3_column_int64(statement, 2)},
            .prepared = sqlite3_column_int(statement, 3),
            .foreign = sqlite3_column_int(statement, 4)};
        DB_COPY_TEXT(branch_info.id.node, statement, 0);
        DB_COPY_TEXT(branch_info.superior.text, statement, 5);
        QB_VECTOR_ADD(branches, branch_info);
    }
    return branches->failed ? qb_fail_memory(error) : QBR_OK;
}

static qbr_status list_branches(xa_resource *resource, xa_branch_info_vector *branches,
                                qbr_error *error)
{
    return store_read(((store_resource *)resource)->store, read_branches, branches, error);
}

void branch_init_resource(qb_store *store)
{
    static const xa_resource_ops ops = {.finish = finish_branch, .list = list_branches};
    store->branches = (store_resource){{.ops = &ops, .locator = {.role = XA_LOCAL}}, store};
}

typedef struct command_context {
    qb_span xid;
    foreign_command command;
    branch_state state;
    int64_t owner_id;
} command_context;

static qbr_status read_foreign_state(store_db *db, void *context, qbr_error *error)
{
    command_context *command = context;
    sqlite3_stmt *statement = db_query(
        db, "SELECT id, state FROM branch WHERE superior = ?1 AND token IS NULL", nullptr, 0);
    if (db_step(db, db_bind_blob(db, statement, 1, command->xid))) {
        command->owner_id = sqlite3_column_int64(statement, 0);
        command->state = (branch_state)sqlite3_column_int(statement, 1);
        sqlite3_reset(statement);
    }
    return db_get_status(db, error);
}

qbr_status foreign_find_branch(qb_store *store, qb_span xid, branch_state *state, qbr_error *error)
{
    command_context command = {.xid = xid, .state = BRANCH_MISSING};
    const qbr_status status = store_read(store, read_foreign_state, &command, error);
    *state = command.state;
    return status;
}

static qbr_status write_command(store_db *db, void *context, qbr_error *error)
{
    const command_context *command = context;
    if (read_foreign_state(db, context, error) == QBR_OK && command->state != BRANCH_MISSING &&
        (command->state == BRANCH_PREPARED) != (command->command == FOREIGN_FORGET))
        branch_resolve(db, command->owner_id, command->command == FOREIGN_COMMIT);
    return db_get_status(db, error);
}

qbr_status foreign_apply_command(qb_store *store, qb_span xid, foreign_command command,
                                 branch_state *state, qbr_error *error)
{
    command_context self = {xid, command, BRANCH_MISSING, 0};
    const qbr_status status = store_write(store, STORE_SYNCED, write_command, &self, error);
    *state = self.state;
    return status;
}

static qbr_status read_foreign_xids(store_db *db, void *context, qbr_error *error)
{
    qb_buffer *xids = context;
    sqlite3_stmt *statement = db_query(
        db, "SELECT superior FROM branch WHERE superior IS NOT NULL AND token IS NULL ORDER BY id",
        nullptr, 0);
    while (db_step(db, statement)) {
        const qb_span xid = db_column_blob(db, statement, 0);
        qb_buffer_add_char(xids, (char)xid.size);
        qb_buffer_add_span(xids, xid);
    }
    return xids->failed ? qb_fail_memory(error) : QBR_OK;
}

qbr_status foreign_list_xids(qb_store *store, qb_buffer *xids, qbr_error *error)
{
    return store_read(store, read_foreign_xids, xids, error);
}
