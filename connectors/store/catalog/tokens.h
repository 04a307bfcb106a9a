/* The tokens that authenticate a node's clients. The store has only their digests. */
#ifndef QB_STORE_CATALOG_TOKENS_H
#define QB_STORE_CATALOG_TOKENS_H

#include "base/vector.h"
#include "store/catalog/peers.h"

enum {
    QB_DIGEST_SIZE = 32
};

typedef struct qb_digest {
    unsigned char bytes[QB_DIGEST_SIZE];
} qb_digest;

typedef struct qb_token {
    char name[QB_SHORT_NAME_SIZE];
    qb_digest digest;
    unsigned rights;
    char queues[QB_SETTING_SIZE]; /* Comma-separated name patterns. */
    int64_t created_at;
} qb_token;

typedef QB_VECTOR(qb_token) qb_token_vector;

/** Fails with QBR_CAUSE_EXISTS if a token named `token->name` exists. */
qbr_status qb_token_add(qb_store *store, const qb_token *token, qbr_error *error);
qbr_status qb_token_remove(qb_store *store, const char *name, qbr_error *error);
/** Appends every qb_token to @p tokens, sorted by name. */
qbr_status qb_token_list(qb_store *store, qb_token_vector *tokens, qbr_error *error);
/** Fills in the token that has `token->digest`, or fails with QBR_CAUSE_NOT_FOUND. */
qbr_status qb_token_find(qb_store *store, qb_token *token, qbr_error *error);

#endif
