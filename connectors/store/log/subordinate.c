#include "store/log/subordinate.h"

#include "base/vector.h"
#include "store/queue/branch_resolve.h"
#include "store/queue/staged_run.h"

typedef struct subordinate_branch {
    xa_id id;
    int64_t owner_id;
    branch_state state;
    bool is_token_owner;   /* The requesting token prepared the branch. */
    bool is_token_revoked; /* The token that prepared the branch has been revoked. */
} subordinate_branch;

typedef QB_VECTOR(subordinate_branch) subordinate_branch_vector;

static qbr_status read_subordinates(store_db *db, const char *token,
                                    subordinate_branch_vector *subordinates, qbr_error *error)
{
    sqlite3_stmt *statement =
        db_query(db,
                 "SELECT superior, id, state, token = ?1 COLLATE NOCASE,"
                 " NOT EXISTS (SELECT 1 FROM token WHERE name = branch.token)"
                 " FROM branch WHERE token IS NOT NULL AND length(superior) > 0 ORDER BY id",
                 nullptr, 0);
    for (db_bind_text(db, statement, 1, token); db_step(db, statement);) {
        subordinate_branch subordinate = {.owner_id = sqlite3_column_int64(statement, 1),
                                          .state = (branch_state)sqlite3_column_int(statement, 2),
                                          .is_token_owner = sqlite3_column_int(statement, 3),
                                          .is_token_revoked = sqlite3_column_int(statement, 4)};
        if (!xa_id_parse(&subordinate.id, db_column_blob(db, statement, 0), XA_BRANCH))
            db_fail(db, SQLITE_CORRUPT);
        QB_VECTOR_ADD(subordinates, subordinate);
    }
    return subordinates->failed ? qb_fail_memory(error) : db_get_status(db, error);
}

static bool is_same_run(const xa_id *a, const xa_id *b)
{
    return a->run == b->run && strcmp(a->node, b->node) == 0;
}

static bool is_same_branch(const xa_id *a, const xa_id *b)
{
    return is_same_run(a, b) && a->number == b->number && a->branch == b->branch;
}

typedef struct check_context {
    const xa_id *id;
    int64_t queue_id;
    bool found;
} check_context;

static qbr_status read_check(store_db *db, void *context, qbr_error *error)
{
    check_context *check = context;
    subordinate_branch_vector subordinates = {0};
    const xa_id *blocking_id = nullptr;
    qbr_status status = read_subordinates(db, "", &subordinates, error);
    for (size_t i = 0; i < subordinates.count; i++) {
        const subordinate_branch *other = &subordinates.items[i];
        check->found |= is_same_branch(&other->id, check->id);
        if (check->queue_id != 0 && other->id.run != check->id->run &&
            strcmp(other->id.node, check->id->node) == 0 &&
            DB_RUN(db,
                   "SELECT 1 FROM entry WHERE holder = ?1 AND incoming AND queue IN (SELECT ?2 "
                   "UNION ALL SELECT queue FROM subscription WHERE topic = ?2) LIMIT 1",
                   other->owner_id, check->queue_id))
            blocking_id = &other->id;
    }
    if (status == QBR_OK && blocking_id && !check->found)
        status = qb_fail(error, QBR_TRANSIENT,
                         "transaction %s has earlier messages for this queue, and must be resolved "
                         "first; if the sender has no record of that transaction, run \"qbridge tx "
                         "list --db peer:NAME\" on the sender",
                         xa_id_format(blocking_id, XA_TRANSACTION).text);
    QB_VECTOR_FREE(&subordinates);
    return status;
}

qbr_status qb_subordinates_check(qb_store *store, const xa_id *id, int64_t queue_id, bool *found,
                                 qbr_error *error)
{
    check_context check = {id, queue_id, false};
    const qbr_status status = store_read(store, read_check, &check, error);
    *found = check.found;
    return status;
}

static bool may_inherit(store_db *db, const subordinate_branch *branch,
                        const qb_subordinate_decision *decision)
{
    sqlite3_stmt *statement =
        DB_QUERY(db,
                 "SELECT name, incoming FROM entry JOIN queue ON queue.id = queue "
                 "WHERE holder = ?1 ORDER BY incoming LIMIT 1",
                 branch->owner_id);
    const bool allowed = !db_step(db, statement) ||
                         decision->is_allowed(decision->context, db_column_text(statement, 0),
                                              sqlite3_column_int(statement, 1));
    sqlite3_reset(statement);
    return allowed;
}

static qbr_status write_decision(store_db *db, void *context, qbr_error *error)
{
    qb_subordinate_decision *decision = context;
    subordinate_branch_vector subordinates = {0};
    qbr_status status = read_subordinates(db, decision->token, &subordinates, error);
    for (size_t i = 0; i < subordinates.count && status == QBR_OK; i++) {
        const subordinate_branch *branch = &subordinates.items[i];
        const bool is_earlier =
            decision->commit && decision->with_earlier && is_same_run(&branch->id, &decision->id) &&
            branch->id.number < decision->id.number && branch->state == BRANCH_PREPARED;
        if (!is_earlier && !is_same_branch(&branch->id, &decision->id))
            continue;
        if (!branch->is_token_owner &&
            !(branch->is_token_revoked && may_inherit(db, branch, decision)))
            status = qb_fail_as(error, QBR_FAILED, QBR_CAUSE_REFUSED,
                                "transaction %s was prepared with another token",
                                xa_id_format(&branch->id, XA_TRANSACTION).text);
        decision->damaged |= branch->state == (decision->commit ? BRANCH_HEURISTIC_ROLLBACK
                                                                : BRANCH_HEURISTIC_COMMIT);
        if (decision->commit || branch->state != BRANCH_PREPARED ||
            !staged_run_undo_prepare(db, branch->owner_id))
            branch_resolve(db, branch->owner_id, decision->commit);
    }
    QB_VECTOR_FREE(&subordinates);
    return status;
}

static qbr_status read_durability(store_db *db, void *durability, qbr_error *error)
{
    if (db_run(
            db,
            "SELECT 1 FROM staged_run CROSS JOIN branch ON id = holder WHERE length(superior) > 0"))
        *(store_durability *)durability = STORE_SYNCED_ALONE;
    return db_get_status(db, error);
}

/* The sync is needed even if the branch no longer exists: its deletion may not be durable yet. */
qbr_status qb_subordinates_resolve(qb_store *store, qb_subordinate_decision *decision,
                                   qbr_error *error)
{
    store_durability durability = STORE_SYNCED;
    if (store_read(store, read_durability, &durability, error) != QBR_OK)
        return error->status;
    return store_write(store, durability, write_decision, decision, error);
}
