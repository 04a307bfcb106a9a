#include "webhook/signature.h"

#include <ctype.h>

#include "base/file.h"
#include "base/utf8.h"
#include "format/binary.h"

#define SECRET_PREFIX "whsec_"

enum {
    MAX_FILE_BYTES = 4096,
    MIN_WRAPPED_LINE_SIZE = 64,
    /* The specification asks for 24 bytes, but some receivers issue secrets of 18. */
    MIN_SECRET_BYTES = 16
};

static void erase_buffer(qb_buffer *buffer)
{
    if (buffer->data)
        explicit_bzero(buffer->data, buffer->capacity);
    qb_buffer_free(buffer);
}

/* Like qb_base64_decode(), but the padding is optional. */
static bool decode_secret(qb_buffer *out, qb_span text)
{
    qb_buffer padded = {0};
    for (size_t i = 0; i < text.size; i++)
        if (!isspace((unsigned char)text.data[i]))
            qb_buffer_add_char(&padded, text.data[i]);
    qb_buffer_add(&padded, "===", (4 - padded.size % 4) % 4);
    const bool is_valid = !padded.failed && qb_base64_decode(out, qb_buffer_get_span(&padded));
    erase_buffer(&padded);
    return is_valid;
}

/* Whether a line before the last is too short to be wrapped base64, and so is a separate secret. */
static bool has_short_line(qb_span text)
{
    for (qb_span remaining = qb_span_trim(text); remaining.data;)
        if (qb_span_split(&remaining, '\n').size < MIN_WRAPPED_LINE_SIZE && remaining.data)
            return true;
    return false;
}

static qbr_status add_key(webhook_signer *signer, qb_span text, qbr_error *error)
{
    qb_buffer key = {0};
    qbr_status status = QBR_OK;
    if (signer->key_count == WEBHOOK_MAX_SECRETS)
        status =
            qb_fail(error, QBR_USAGE, "the file has more than %zu secrets", WEBHOOK_MAX_SECRETS);
    else if (has_short_line(text))
        status = qb_fail(error, QBR_USAGE,
                         "the file has several lines: start each secret with " SECRET_PREFIX);
    else if (!decode_secret(&key, text))
        status = qb_fail(error, QBR_USAGE, "the secret is not base64");
    else if (key.failed)
        status = qb_fail_memory(error);
    else if (key.size < MIN_SECRET_BYTES)
        status = qb_fail(error, QBR_USAGE, "the secret has %zu bytes, expected at least %d",
                         key.size, MIN_SECRET_BYTES);
    else
        hmac_sha256_set_key(&signer->keys[signer->key_count++], key.size,
                            (const uint8_t *)key.data);
    erase_buffer(&key);
    return status;
}

static qbr_status parse_secrets(webhook_signer *signer, qb_span content, qbr_error *error)
{
    const size_t prefix_size = strlen(SECRET_PREFIX);
    qb_span remaining = qb_span_trim(qb_utf8_skip_bom(content));
    if (content.size > MAX_FILE_BYTES)
        return qb_fail(error, QBR_USAGE, "the file exceeds %d bytes", MAX_FILE_BYTES);
    if (remaining.size == 0)
        return qb_fail(error, QBR_USAGE, "the file is empty");
    if (qb_span_contains(remaining, '\0'))
        return qb_fail(error, QBR_USAGE, "the file is UTF-16 or binary, expected UTF-8");
    if (qb_span_starts_with(remaining, "whsk_") || qb_span_starts_with(remaining, "whpk_"))
        return qb_fail(error, QBR_USAGE, "Ed25519 keys are not supported");
    while (remaining.size > 0) {
        if (qb_span_starts_with(remaining, SECRET_PREFIX))
            remaining = qb_span_skip(remaining, prefix_size);
        const char *next = memmem(remaining.data, remaining.size, SECRET_PREFIX, prefix_size);
        const size_t size = next ? (size_t)(next - remaining.data) : remaining.size;
        if (add_key(signer, (qb_span){remaining.data, size}, error) != QBR_OK)
            return error->status;
        remaining = qb_span_skip(remaining, size);
    }
    return QBR_OK;
}

qbr_status webhook_signer_load(webhook_signer *signer, const char *path, qbr_error *error)
{
    char content[MAX_FILE_BYTES + 1];
    size_t size = sizeof content;
    const int error_code = qb_file_read(path, content, &size);
    /* The message omits a `path` that is a secret, given in place of its file. */
    if (error_code)
        return qb_fail(error, QBR_USAGE, "cannot read the secret file: %s", strerror(error_code));
    const qbr_status status = parse_secrets(signer, (qb_span){content, size}, error);
    explicit_bzero(content, sizeof content);
    if (status == QBR_USAGE) {
        qb_error_add_prefix(error, "invalid secret file \"%s\"", path);
        qb_error_set_hint(error, "use the receiver's secret, or generate one with: "
                                 "echo " SECRET_PREFIX "$(openssl rand -base64 32)");
    }
    return status;
}

static void hash_span(struct hmac_sha256_ctx *hmac, qb_span bytes)
{
    if (bytes.size > 0)
        hmac_sha256_update(hmac, bytes.size, (const uint8_t *)bytes.data);
}

void webhook_signer_sign(const webhook_signer *signer, const char *id, const char *timestamp,
                         qb_span body, qb_buffer *out)
{
    const qb_span parts[] = {
        qb_span_from_text(id), {".", 1}, qb_span_from_text(timestamp), {".", 1}, body};
    for (size_t i = 0; i < signer->key_count; i++) {
        struct hmac_sha256_ctx hmac = signer->keys[i];
        uint8_t digest[SHA256_DIGEST_SIZE];
        for (size_t j = 0; j < QB_COUNT(parts); j++)
            hash_span(&hmac, parts[j]);
        hmac_sha256_digest(&hmac, sizeof digest, digest);
        qb_buffer_add_text(out, i == 0 ? "v1," : " v1,");
        qb_base64_encode(out, (qb_span){(const char *)digest, sizeof digest});
    }
}
