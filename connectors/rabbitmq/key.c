#include "rabbitmq/key.h"

#include <nettle/sha2.h>
#include <stdlib.h>

/* Returns two 63-bit values from the SHA-256 of @p parts, each prefixed with its size. */
static qb_inbox_key hash_parts(const qb_span *parts, size_t count)
{
    struct sha256_ctx state;
    uint8_t bytes[SHA256_DIGEST_SIZE];
    uint64_t halves[2] = {0};
    sha256_init(&state);
    for (size_t i = 0; i < count; i++) {
        for (size_t j = 0; j < 4; j++)
            bytes[j] = (uint8_t)(parts[i].size >> 8 * j);
        sha256_update(&state, 4, bytes);
        if (parts[i].size > 0)
            sha256_update(&state, parts[i].size, (const uint8_t *)parts[i].data);
    }
    sha256_digest(&state, sizeof bytes, bytes);
    constexpr size_t key_size = sizeof halves;
    for (size_t i = 0; i < key_size; i++)
        halves[i / 8] = halves[i / 8] << 8 | bytes[i];
    return (qb_inbox_key){(int64_t)(halves[0] >> 1), (int64_t)(halves[1] >> 1)};
}

/* qbridge's message ids increment in their last four hex digits. Those digits become the low bits
 * of `series`, so that a batch touches a few pages of the inbox's index rather than one for each
 * item. */
qb_inbox_key rmq_compute_key(qb_span origin, qb_span id, const qb_message *message)
{
    char headers[8];
    uint64_t sum = 0;
    /* A broker adds headers that start with "x-", and sorts the others when doing so. */
    for (qb_span remaining = message->headers, name, value;
         qb_headers_next(&remaining, &name, &value);)
        if (!qb_span_starts_with(name, "x-"))
            sum += (uint64_t)hash_parts((qb_span[]){name, value}, 2).digest;
    for (size_t i = 0; i < sizeof headers; i++)
        headers[i] = (char)(sum >> 8 * i);
    const qb_span parts[] = {origin,
                             id,
                             message->subject,
                             message->content_type,
                             message->correlation_id,
                             {headers, sizeof headers},
                             message->body};
    qb_inbox_key key = hash_parts(parts, QB_COUNT(parts));
    char digits[5] = "";
    if (id.size == QB_ID_TEXT_SIZE - 1) {
        const qb_span prefix_parts[] = {origin, {id.data, id.size - 4}};
        memcpy(digits, id.data + prefix_parts[1].size, 4);
        key.series =
            (hash_parts(prefix_parts, QB_COUNT(prefix_parts)).series & ~QB_INBOX_ORDINAL_MASK) |
            (strtol(digits, nullptr, 16) & QB_INBOX_ORDINAL_MASK);
    }
    key.digest |= 1;
    return key;
}
