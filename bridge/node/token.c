#include "node/token.h"

#include "format/binary.h"
#include "node/address.h"
#include "node/node.h"

#include <errno.h>
#include <nettle/sha2.h>
#include <qbridge/peer.h>
#include <stdio.h>
#include <sys/random.h>

enum {
    ALL_RIGHTS =
        QBR_MAY_PEEK | QBR_MAY_SEND | QBR_MAY_RECEIVE | QBR_MAY_ADMINISTER | QBR_MAY_MONITOR,
    SECRET_BYTES = 32 /* Enough entropy that storing an unsalted digest is safe. */
};

qb_digest token_compute_digest(const qb_span *parts, size_t count)
{
    struct sha256_ctx state;
    qb_digest digest;
    sha256_init(&state);
    for (size_t i = 0; i < count; i++)
        sha256_update(&state, parts[i].size, (const uint8_t *)parts[i].data);
    sha256_digest(&state, sizeof digest.bytes, digest.bytes);
    return digest;
}

bool token_allows(const qb_token *token, unsigned rights, const char *name)
{
    const unsigned effective_rights = token->rights & QBR_MAY_ADMINISTER ? ALL_RIGHTS
                                      : token->rights & QBR_MAY_RECEIVE
                                          ? token->rights | QBR_MAY_PEEK
                                          : token->rights;
    bool matches_queue = !name;
    for (qb_span remaining = qb_span_from_text(token->queues); remaining.data && !matches_queue;)
        matches_queue = address_matches_pattern(qb_span_trim(qb_span_split(&remaining, ',')), name);
    return matches_queue && (effective_rights & rights);
}

qbr_status qbr_token_create(char out[QBR_TOKEN_SIZE], qbr_node *node, const char *name,
                            unsigned rights, const char *queues, qbr_error *error)
{
    qb_token token = {.rights = rights};
    unsigned char secret[SECRET_BYTES];
    if (address_check_short_name(name, "token", error) != QBR_OK)
        return error->status;
    if (rights == 0 || rights > ALL_RIGHTS)
        return qb_fail(error, QBR_USAGE,
                       "invalid token rights %#x: expected one or more of peek, send, receive, "
                       "monitor and admin",
                       rights);
    if (queues && (!*queues || strlen(queues) >= sizeof token.queues || strpbrk(queues, "/\\:=")))
        return qb_fail(
            error, QBR_USAGE,
            "a token's queue list must have local queue names or patterns, such as \"offered\" or "
            "\"toys.*\", in under %d bytes",
            QB_SETTING_SIZE);
    if (getrandom(secret, sizeof secret, 0) != sizeof secret)
        return qb_fail(error, QBR_FAILED, "cannot generate a token: getrandom() failed: %s",
                       strerror(errno));
    snprintf(token.name, sizeof token.name, "%s", name);
    snprintf(token.queues, sizeof token.queues, "%s", queues ? queues : "*");
    snprintf(out, QBR_TOKEN_SIZE, TOKEN_PREFIX);
    qb_hex_format(out + strlen(TOKEN_PREFIX), secret, sizeof secret);
    token.digest = token_compute_digest(&(qb_span){out, strlen(out)}, 1);
    return qb_token_add(node->store, &token, error);
}

qbr_status qbr_token_list(qbr_node *node, qbr_token_fn *visit, void *context, qbr_error *error)
{
    qb_token_vector tokens = {0};
    const qbr_status status = qb_token_list(node->store, &tokens, error);
    for (size_t i = 0; i < tokens.count && status == QBR_OK; i++) {
        const qb_token *token = &tokens.items[i];
        visit(context,
              &(qbr_token_info){token->name, token->rights, token->queues, token->created_at});
    }
    QB_VECTOR_FREE(&tokens);
    return status;
}

qbr_status qbr_token_revoke(qbr_node *node, const char *name, qbr_error *error)
{
    const qbr_status status = address_check_short_name(name, "token", error);
    return status == QBR_OK ? qb_token_remove(node->store, name, error) : status;
}
