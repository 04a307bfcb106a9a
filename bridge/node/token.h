/* Digests and permissions of the tokens that authenticate a node's clients. */
#ifndef QB_NODE_TOKEN_H
#define QB_NODE_TOKEN_H

#include "store/catalog/tokens.h"

#define TOKEN_PREFIX "qbt_"

/** Returns the SHA-256 of the concatenation of @p parts. */
qb_digest token_compute_digest(const qb_span *parts, size_t count);

/** Whether @p token has any of @p rights on the queue @p name, or on some queue if @p name is
 * nullptr. */
bool token_allows(const qb_token *token, unsigned rights, const char *name);

#endif
