#include "store/catalog/tokens.h"

#include "store/engine/transaction.h"

static qb_span get_digest_span(const qb_token *token)
{
    return (qb_span){(const char *)token->digest.bytes, sizeof token->digest.bytes};
}

static qbr_status write_token(store_db *db, void *context, qbr_error *error)
{
    const qb_token *token = context;
    sqlite3_stmt *insert =
        DB_QUERY(db, "INSERT OR IGNORE INTO token VALUES (?3, ?4, ?1, ?5, ?2) RETURNING 1",
                 token->rights, db->now);
    db_bind_text(db, insert, 3, token->name);
    db_bind_blob(db, insert, 4, get_digest_span(token));
    if (db_fetch_int(db, db_bind_text(db, insert, 5, token->queues), 0))
        return QBR_OK;
    (void)qb_fail_as(error, QBR_FAILED, QBR_CAUSE_EXISTS, "token \"%s\" already exists",
                     token->name);
    qb_error_set_hint(error, "to replace the token, first run \"qbridge token revoke %s\"",
                      token->name);
    return QBR_FAILED;
}

qbr_status qb_token_add(qb_store *store, const qb_token *token, qbr_error *error)
{
    qb_token copy = *token;
    return store_write(store, STORE_SYNCED, write_token, &copy, error);
}

static qbr_status erase_token(store_db *db, void *name, qbr_error *error)
{
    sqlite3_stmt *erase = db_query(db, "DELETE FROM token WHERE name = ?1 RETURNING 1", nullptr, 0);
    if (db_fetch_int(db, db_bind_text(db, erase, 1, *(const char **)name), 0))
        return QBR_OK;
    /* The error omits the name, in case the caller passed the secret token as the name. */
    return qb_fail_as(error, QBR_FAILED, QBR_CAUSE_NOT_FOUND, "no token has the given name");
}

qbr_status qb_token_remove(qb_store *store, const char *name, qbr_error *error)
{
    return store_write(store, STORE_SYNCED, erase_token, &name, error);
}

static void read_row(sqlite3_stmt *statement, qb_token *token)
{
    DB_COPY_TEXT(token->name, statement, 0);
    token->rights = (unsigned)sqlite3_column_int(statement, 2);
    DB_COPY_TEXT(token->queues, statement, 3);
    token->created_at = sqlite3_column_int64(statement, 4);
}

static qbr_status read_tokens(store_db *db, void *context, qbr_error *error)
{
    qb_token_vector *tokens = context;
    sqlite3_stmt *statement = db_query(db, "SELECT * FROM token ORDER BY name", nullptr, 0);
    for (qb_token token = {0}; db_step(db, statement);) {
        read_row(statement, &token);
        QB_VECTOR_ADD(tokens, token);
    }
    return tokens->failed ? qb_fail_memory(error) : QBR_OK;
}

qbr_status qb_token_list(qb_store *store, qb_token_vector *tokens, qbr_error *error)
{
    return store_read(store, read_tokens, tokens, error);
}

static qbr_status read_token(store_db *db, void *token, qbr_error *error)
{
    sqlite3_stmt *statement = db_query(db, "SELECT * FROM token WHERE digest = ?1", nullptr, 0);
    if (!db_step(db, db_bind_blob(db, statement, 1, get_digest_span(token))))
        return qb_fail_as(error, QBR_FAILED, QBR_CAUSE_NOT_FOUND,
                          "the token is unknown to this node, or has been revoked");
    read_row(statement, token);
    sqlite3_reset(statement);
    return QBR_OK;
}

qbr_status qb_token_find(qb_store *store, qb_token *token, qbr_error *error)
{
    return store_read(store, read_token, token, error);
}
