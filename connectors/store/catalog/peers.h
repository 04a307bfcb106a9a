/* A node's peers, and its registration in the directory shared with them. */
#ifndef QB_STORE_CATALOG_PEERS_H
#define QB_STORE_CATALOG_PEERS_H

#include "base/vector.h"
#include "store/engine/store.h"

enum {
    QB_SHORT_NAME_SIZE = 65, /* For the name of a peer, a token or a node. */
    QB_SETTING_SIZE = 1024
};

typedef struct qb_peer {
    char name[QB_SHORT_NAME_SIZE];
    char url[QB_SETTING_SIZE];
    char token_file[QB_SETTING_SIZE];
    char ca_file[QB_SETTING_SIZE]; /* Empty for the system's CA certificates. */
} qb_peer;

typedef QB_VECTOR(qb_peer) qb_peer_vector;

/** Adds @p peer, or replaces the peer of the same name. */
qbr_status qb_peer_save(qb_store *store, const qb_peer *peer, qbr_error *error);
qbr_status qb_peer_remove(qb_store *store, const char *name, qbr_error *error);
/** Appends every qb_peer to @p peers, sorted by name. */
qbr_status qb_peer_list(qb_store *store, qb_peer_vector *peers, qbr_error *error);

typedef struct qb_registration {
    char name[QB_SHORT_NAME_SIZE];
    char directory[QB_SETTING_SIZE]; /* The address without a password, or empty for none. */
} qb_registration;

qbr_status qb_registration_read(qb_store *store, qb_registration *out, qbr_error *error);
qbr_status qb_registration_save(qb_store *store, const qb_registration *registration,
                                qbr_error *error);

#endif
