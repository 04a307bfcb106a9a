/* The symmetric signatures of the Standard Webhooks specification, version 1.0.0. */
#ifndef QB_WEBHOOK_SIGNATURE_H
#define QB_WEBHOOK_SIGNATURE_H

#include <nettle/hmac.h>

#include "base/buffer.h"

constexpr size_t WEBHOOK_MAX_SECRETS = 4;

/** A zeroed signer has no keys. A signer is thread-safe once loaded. */
typedef struct webhook_signer {
    struct hmac_sha256_ctx keys[WEBHOOK_MAX_SECRETS];
    size_t key_count;
} webhook_signer;

/** Reads the base64 secrets in the file @p path. The prefix "whsec_" starts a secret, and is
 * optional for the first. White space is ignored. @p error never quotes the file's content. */
qbr_status webhook_signer_load(webhook_signer *signer, const char *path, qbr_error *error);

/** Appends the value of the header "webhook-signature": one signature for each key. */
void webhook_signer_sign(const webhook_signer *signer, const char *id, const char *timestamp,
                         qb_span body, qb_buffer *out);

#endif
