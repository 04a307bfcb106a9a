#include "base/span.h"

#include <stdckdint.h>

static int fold_case(char c)
{
    return c >= 'A' && c <= 'Z' ? c - 'A' + 'a' : c;
}

bool qb_span_equal_fold(qb_span a, qb_span b)
{
    if (a.size != b.size)
        return false;
    for (size_t i = 0; i < a.size; i++)
        if (fold_case(a.data[i]) != fold_case(b.data[i]))
            return false;
    return true;
}

qb_span qb_span_split(qb_span *remaining, char separator)
{
    qb_span head = *remaining;
    const char *match = head.size ? memchr(head.data, separator, head.size) : nullptr;
    *remaining = (qb_span){nullptr, 0};
    if (match) {
        *remaining = qb_span_skip(head, (size_t)(match - head.data) + 1);
        head.size = (size_t)(match - head.data);
    }
    return head;
}

bool qb_span_to_int(qb_span span, int64_t *out)
{
    const bool negative = qb_span_starts_with(span, "-");
    int64_t value = 0;
    if (span.size == (size_t)negative)
        return false;
    for (size_t i = negative; i < span.size; i++) {
        const int digit = span.data[i] - '0';
        if (digit < 0 || digit > 9 || ckd_mul(&value, value, 10) ||
            ckd_add(&value, value, negative ? -digit : digit))
            return false;
    }
    *out = value;
    return true;
}

static uint64_t mix_bits(uint64_t value)
{
    value = (value ^ (value >> 32)) * 0x9e3779b97f4a7c15U;
    return (value ^ (value >> 29)) * 0xbf58476d1ce4e5b9U;
}

uint64_t qb_span_hash(qb_span span, uint64_t seed)
{
    uint64_t hash = mix_bits(seed + span.size + 1);
    size_t offset = 0;
    for (; span.size - offset >= 8; offset += 8)
        hash = mix_bits(hash ^ qb_load_word(span.data + offset));
    uint64_t tail = 0;
    if (offset < span.size)
        memcpy(&tail, span.data + offset, span.size - offset);
    hash = mix_bits(hash ^ tail);
    return hash ^ (hash >> 32);
}

static bool is_blank(char byte)
{
    return byte == ' ' || byte == '\t' || byte == '\r' || byte == '\n';
}

qb_span qb_span_trim(qb_span span)
{
    while (span.size > 0 && is_blank(span.data[0]))
        span = qb_span_skip(span, 1);
    while (span.size > 0 && is_blank(span.data[span.size - 1]))
        span.size--;
    return span;
}
