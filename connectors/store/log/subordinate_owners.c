#include "store/log/subordinate_owners.h"

#include "store/engine/transaction.h"

static qbr_status read_owners(store_db *db, void *context, qbr_error *error)
{
    qb_subordinate_owner_vector *owners = context;
    /* With min(), SQLite takes queue.name from the row that has the minimum. */
    sqlite3_stmt *statement = db_query(
        db,
        "SELECT superior, token, NOT EXISTS (SELECT 1 FROM token WHERE name = "
        "branch.token), coalesce(queue.name, ''), min(incoming) FROM branch"
        " LEFT JOIN entry ON holder = branch.id LEFT JOIN queue ON queue.id = entry.queue"
        " WHERE token IS NOT NULL AND length(superior) > 0 GROUP BY branch.id ORDER BY branch.id",
        nullptr, 0);
    while (db_step(db, statement)) {
        qb_subordinate_owner owner = {.is_token_revoked = sqlite3_column_int(statement, 2),
                                      .sends_to_queue = sqlite3_column_int(statement, 4)};
        if (!xa_id_parse(&owner.id, db_column_blob(db, statement, 0), XA_BRANCH))
            db_fail(db, SQLITE_CORRUPT);
        DB_COPY_TEXT(owner.token, statement, 1);
        DB_COPY_TEXT(owner.queue, statement, 3);
        QB_VECTOR_ADD(owners, owner);
    }
    return owners->failed ? qb_fail_memory(error) : db_get_status(db, error);
}

qbr_status qb_subordinates_list_owners(qb_store *store, qb_subordinate_owner_vector *owners,
                                       qbr_error *error)
{
    return store_read(store, read_owners, owners, error);
}
