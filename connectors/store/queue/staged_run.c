#include "store/queue/staged_run.h"

#include "store/engine/space.h"
#include "store/queue/arrival.h"
#include "store/queue/branch_resolve.h"
#include "store/queue/quota.h"
#include "store/queue/run_part.h"

typedef struct staging_write {
    const staged_run *run;
    const staged_batch *batch;
    qb_span xid;
    int64_t owner_id; /* Of the run's branch, or 0 if it has none. */
    int64_t local_run_id;
    int64_t position, received_count, held_count;
} staging_write;

static qbr_status read_routing(store_db *db, void *context, qbr_error *error)
{
    staged_run *run = context;
    run->routing = DB_RUN(
        db, "SELECT checksum(?1, sum(checksum)) FROM subscription WHERE topic = ?1", run->queue_id);
    return db_get_status(db, error);
}

qbr_status staged_run_read_routing(staged_run *run, qbr_error *error)
{
    return store_read(run->store, read_routing, run, error);
}

static void discard_run(store_db *db, staging_write *write)
{
    branch_resolve(db, write->owner_id, false);
    write->owner_id = write->position = write->received_count = write->held_count = 0;
}

/* Loads what the sender has staged for the address, or discards that if it is not the start of
 * `write->run`. The staged run of a revoked token passes to a token that may send to its queue. */
static qbr_status load_run(store_db *db, staging_write *write, qbr_error *error)
{
    const staged_run *run = write->run;
    sqlite3_stmt *statement = DB_QUERY(
        db,
        "SELECT holder, branch.run, position, received_count, held_count, length(superior) > 0,"
        " staged.run = ?2 AND routing = ?3 AND message_count = ?4"
        " AND staged.checksum = checksum(staged.run, position, received_count)"
        " FROM staged_run AS staged CROSS JOIN branch ON branch.id = holder"
        " WHERE staged.node = ?5 AND address = ?6 AND (token = ?7 COLLATE NOCASE"
        " OR queue = ?1 AND NOT EXISTS (SELECT 1 FROM token WHERE name = branch.token))",
        run->queue_id, run->id, run->routing, run->message_count);
    db_bind_text(db, statement, 5, run->node);
    db_bind_text(db, statement, 6, run->address);
    if (!db_step(db, db_bind_text(db, statement, 7, run->token)))
        return db_get_status(db, error);
    write->owner_id = sqlite3_column_int64(statement, 0);
    write->local_run_id = sqlite3_column_int64(statement, 1);
    write->position = sqlite3_column_int64(statement, 2);
    write->received_count = sqlite3_column_int64(statement, 3);
    write->held_count = sqlite3_column_int64(statement, 4);
    const bool is_prepared = sqlite3_column_int(statement, 5);
    const bool can_continue = sqlite3_column_int(statement, 6);
    sqlite3_reset(statement);
    if (is_prepared)
        return qb_fail(error, QBR_TRANSIENT,
                       "an atomic run is prepared for this queue, and must be resolved first; see "
                       "\"qbridge tx list --db peer:NAME\" on the sender");
    if (!can_continue)
        discard_run(db, write);
    return db_get_status(db, error);
}

static void create_run(store_db *db, staging_write *write)
{
    const staged_run *run = write->run;
    write->local_run_id = run_generate_id(db);
    sqlite3_stmt *insert = DB_QUERY(db,
                                    "INSERT INTO branch (node, run, number, state, handles, "
                                    "superior, token) SELECT id, ?1, 1, ?2, 0, X'', ?3 FROM node",
                                    write->local_run_id, BRANCH_ACTIVE);
    db_fetch_int(db, db_bind_text(db, insert, 3, run->token), 0);
    write->owner_id = sqlite3_last_insert_rowid(db->handle);
    insert = DB_QUERY(db,
                      "INSERT INTO staged_run (holder, queue, run, message_count, routing, node, "
                      "address) VALUES (?, ?, ?, ?, ?, ?, ?)",
                      write->owner_id, run->queue_id, run->id, run->message_count, run->routing);
    db_fetch_int(db, db_bind_text(db, db_bind_text(db, insert, 6, run->node), 7, run->address), 0);
}

static void set_branch_state(store_db *db, const staging_write *write, branch_state state)
{
    sqlite3_stmt *update = DB_QUERY(
        db, "UPDATE branch SET state = ?2, superior = coalesce(?3, X''), token = ?4 WHERE id = ?1",
        write->owner_id, state);
    db_bind_blob(db, update, 3, write->xid);
    db_fetch_int(db, db_bind_text(db, update, 4, write->run->token), 0);
}

static int64_t count_held_messages(store_db *db, int64_t owner_id)
{
    return DB_RUN(db, "SELECT sum(bit_count(mask)) FROM entry WHERE holder = ?1", owner_id);
}

static qbr_status write_batch(store_db *db, void *context, qbr_error *error)
{
    staging_write *write = context;
    const staged_batch *batch = write->batch;
    if (load_run(db, write, error) != QBR_OK)
        return error->status;
    if (batch->message_count == 0 || batch->start_position != write->position)
        return QBR_OK;
    if (write->owner_id == 0)
        create_run(db, write);
    set_branch_state(db, write, BRANCH_ACTIVE);
    write->position = batch->end_position;
    DB_RUN(db,
           "UPDATE staged_run SET position = ?2, received_count = ?3, held_count = ?4,"
           " checksum = checksum(run, ?2, ?3) WHERE holder = ?1",
           write->owner_id, write->position, write->received_count + batch->message_count,
           write->held_count + entries_count_messages(&batch->packs));
    if (space_check_admission(db, batch->packs.data.size, error) != QBR_OK)
        return error->status;
    /* The run stays atomic for a topic's subscribers on further peers. */
    return entries_add_to_run(db, &batch->packs, write->owner_id, write->local_run_id, error);
}

qbr_status staged_run_append(const staged_run *run, const staged_batch *batch, int64_t *position,
                             qbr_error *error)
{
    staging_write write = {.run = run, .batch = batch};
    store_expect_bytes(run->store, batch->packs.data.size);
    const qbr_status status =
        store_write(run->store, STORE_SYNCED_ALONE, write_batch, &write, error);
    *position = write.position;
    return status;
}

static qbr_status check_quotas(store_db *db, int64_t owner_id, qbr_error *error)
{
    qbr_status status = QBR_OK;
    sqlite3_stmt *statement = DB_QUERY(
        db, "SELECT queue, sum(bytes) FROM entry WHERE holder = ?1 GROUP BY queue", owner_id);
    while (status == QBR_OK && db_step(db, statement))
        status = quota_check(db, sqlite3_column_int64(statement, 0), 0,
                             sqlite3_column_int64(statement, 1), error);
    sqlite3_reset(statement);
    return status;
}

/* Succeeds with an `owner_id` of 0 if the run was discarded, since a failure would undo that. */
static qbr_status write_prepare(store_db *db, void *context, qbr_error *error)
{
    staging_write *write = context;
    const qbr_status status = load_run(db, write, error);
    if (status != QBR_OK || write->owner_id == 0)
        return status;
    if (write->received_count != write->run->message_count ||
        write->held_count != count_held_messages(db, write->owner_id)) {
        discard_run(db, write);
        return db_get_status(db, error);
    }
    if (check_quotas(db, write->owner_id, error) != QBR_OK)
        return error->status;
    set_branch_state(db, write, BRANCH_PREPARED);
    return db_get_status(db, error);
}

qbr_status staged_run_prepare(const staged_run *run, qb_span xid, qbr_error *error)
{
    staging_write write = {.run = run, .xid = xid};
    const qbr_status status =
        store_write(run->store, STORE_SYNCED_ALONE, write_prepare, &write, error);
    if (status != QBR_OK || write.owner_id != 0)
        return status;
    return qb_fail(error, QBR_TRANSIENT,
                   "the staged copy of an atomic run is incomplete, and must be sent again");
}

bool staged_run_undo_prepare(store_db *db, int64_t owner_id)
{
    if (!DB_RUN(db, "SELECT 1 FROM staged_run WHERE holder = ?1", owner_id))
        return false;
    DB_RUN(db, "UPDATE branch SET state = ?2, superior = X'' WHERE id = ?1", owner_id,
           BRANCH_ACTIVE);
    return true;
}
