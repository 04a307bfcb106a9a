#include "store/catalog/peers.h"

#include "store/engine/transaction.h"

static qbr_status write_peer(store_db *db, void *context, qbr_error *error)
{
    const qb_peer *peer = context;
    sqlite3_stmt *insert =
        db_query(db, "INSERT OR REPLACE INTO peer VALUES (?, ?, ?, ?)", nullptr, 0);
    db_bind_text(db, insert, 1, peer->name);
    db_bind_text(db, insert, 2, peer->url);
    db_bind_text(db, insert, 3, peer->token_file);
    db_fetch_int(db, db_bind_text(db, insert, 4, peer->ca_file), 0);
    return db_get_status(db, error);
}

qbr_status qb_peer_save(qb_store *store, const qb_peer *peer, qbr_error *error)
{
    qb_peer copy = *peer;
    return store_write(store, STORE_SYNCED, write_peer, &copy, error);
}

static qbr_status erase_peer(store_db *db, void *context, qbr_error *error)
{
    const char *name = *(const char **)context;
    sqlite3_stmt *erase = db_query(db, "DELETE FROM peer WHERE name = ?1 RETURNING 1", nullptr, 0);
    if (db_fetch_int(db, db_bind_text(db, erase, 1, name), 0))
        return QBR_OK;
    return qb_fail_as(error, QBR_FAILED, QBR_CAUSE_NOT_FOUND, "peer \"%s\" does not exist", name);
}

qbr_status qb_peer_remove(qb_store *store, const char *name, qbr_error *error)
{
    return store_write(store, STORE_SYNCED, erase_peer, &name, error);
}

static qbr_status read_peers(store_db *db, void *context, qbr_error *error)
{
    qb_peer_vector *peers = context;
    sqlite3_stmt *statement = db_query(db, "SELECT * FROM peer ORDER BY name", nullptr, 0);
    while (db_step(db, statement)) {
        qb_peer peer;
        DB_COPY_TEXT(peer.name, statement, 0);
        DB_COPY_TEXT(peer.url, statement, 1);
        DB_COPY_TEXT(peer.token_file, statement, 2);
        DB_COPY_TEXT(peer.ca_file, statement, 3);
        QB_VECTOR_ADD(peers, peer);
    }
    return peers->failed ? qb_fail_memory(error) : QBR_OK;
}

qbr_status qb_peer_list(qb_store *store, qb_peer_vector *peers, qbr_error *error)
{
    return store_read(store, read_peers, peers, error);
}

static qbr_status read_registration(store_db *db, void *context, qbr_error *error)
{
    qb_registration *registration = context;
    sqlite3_stmt *statement = db_query(db, "SELECT name, directory FROM node", nullptr, 0);
    while (db_step(db, statement)) {
        DB_COPY_TEXT(registration->name, statement, 0);
        DB_COPY_TEXT(registration->directory, statement, 1);
    }
    return db_get_status(db, error);
}

qbr_status qb_registration_read(qb_store *store, qb_registration *out, qbr_error *error)
{
    *out = (qb_registration){0};
    return store_read(store, read_registration, out, error);
}

static qbr_status write_registration(store_db *db, void *context, qbr_error *error)
{
    const qb_registration *registration = context;
    sqlite3_stmt *update = db_query(db, "UPDATE node SET name = ?1, directory = ?2", nullptr, 0);
    db_fetch_int(db,
                 db_bind_text(db, db_bind_text(db, update, 1, registration->name), 2,
                              registration->directory),
                 0);
    return db_get_status(db, error);
}

qbr_status qb_registration_save(qb_store *store, const qb_registration *registration,
                                qbr_error *error)
{
    qb_registration copy = *registration;
    return store_write(store, STORE_SYNCED, write_registration, &copy, error);
}
