/* Binary encoding of numbers and strings, for packs and for requests between nodes. A number is a
 * varint: seven bits per byte, least significant first, with the top bit set in every byte but the
 * last. A string is prefixed with its size. */
#ifndef QB_BASE_WIRE_H
#define QB_BASE_WIRE_H

#include "base/buffer.h"

/** @p value must be below 2^63. */
static inline void qb_wire_add_number(qb_buffer *out, uint64_t value)
{
    for (; value >= 0x80; value >>= 7)
        qb_buffer_add_char(out, (char)(value | 0x80));
    qb_buffer_add_char(out, (char)value);
}

void qb_wire_add_bytes(qb_buffer *out, qb_span bytes);
/** Encodes @p text with its NUL terminator, and nullptr as zero bytes. */
void qb_wire_add_text(qb_buffer *out, const char *text);

/** A decoder for this encoding. After a failure `failed` stays set and every read returns 0 or an
 * empty string, so the caller checks once, at the end. */
typedef struct qb_wire {
    qb_span remaining;
    bool failed;
} qb_wire;

static inline uint64_t qb_wire_read_number(qb_wire *in)
{
    uint64_t value = 0;
    for (size_t i = 0; i < in->remaining.size && i < 9 && !in->failed; i++) {
        value |= (uint64_t)(in->remaining.data[i] & 0x7f) << 7 * i;
        if (!(in->remaining.data[i] & 0x80)) {
            in->remaining = qb_span_skip(in->remaining, i + 1);
            return value;
        }
    }
    in->failed = true;
    return 0;
}

static inline qb_span qb_wire_read_bytes(qb_wire *in)
{
    const uint64_t size = qb_wire_read_number(in);
    if ((in->failed |= size > in->remaining.size))
        return (qb_span){"", 0};
    const qb_span bytes = {in->remaining.data, size};
    in->remaining = qb_span_skip(in->remaining, size);
    return bytes;
}

/** Reads a number, and sets `in->failed` if the number exceeds @p max_value. */
uint64_t qb_wire_read_bounded(qb_wire *in, uint64_t max_value);
/** Returns valid UTF-8, or nullptr. */
const char *qb_wire_read_optional_text(qb_wire *in);
/** Never returns nullptr. */
const char *qb_wire_read_text(qb_wire *in);
/** Copies a string of exactly @p size bytes. */
void qb_wire_read_exact(qb_wire *in, void *out, size_t size);

/** Whether all input was consumed without a failure. */
static inline bool qb_wire_is_complete(const qb_wire *in)
{
    return !in->failed && in->remaining.size == 0;
}

#endif
