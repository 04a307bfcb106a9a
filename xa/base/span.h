/* A non-owning view of bytes. A span whose data is nullptr has no value, like NULL in SQL. */
#ifndef QB_BASE_SPAN_H
#define QB_BASE_SPAN_H

#include <stddef.h>
#include <stdint.h>
#include <string.h>

typedef struct qb_span {
    const char *data;
    size_t size;
} qb_span;

/** The arguments for "%.*s", truncated to 100 bytes for an error message. */
#define QB_SPAN_ARGS(span)                                                                         \
    (int)((span).size < 100 ? (span).size : 100), (span).data ? (span).data : ""

static inline qb_span qb_span_from_text(const char *text)
{
    return (qb_span){text, text ? strlen(text) : 0};
}

static inline qb_span qb_span_skip(qb_span span, size_t offset)
{
    return (qb_span){span.data + offset, span.size - offset};
}

static inline bool qb_span_equal(qb_span a, qb_span b)
{
    return a.size == b.size && (a.size == 0 || memcmp(a.data, b.data, a.size) == 0);
}

static inline bool qb_span_equal_text(qb_span span, const char *text)
{
    return qb_span_equal(span, qb_span_from_text(text));
}

/** Either string may be nullptr, which equals an empty string. */
static inline bool qb_text_equal(const char *first, const char *second)
{
    return qb_span_equal_text(qb_span_from_text(first), second);
}

static inline bool qb_span_starts_with(qb_span span, const char *prefix)
{
    const size_t size = strlen(prefix);
    return span.data && span.size >= size && memcmp(span.data, prefix, size) == 0;
}

static inline bool qb_span_contains(qb_span span, char byte)
{
    return span.size > 0 && memchr(span.data, byte, span.size) != nullptr;
}

static inline uint64_t qb_load_word(const char *bytes)
{
    uint64_t word;
    memcpy(&word, bytes, sizeof word);
    return word;
}

static inline size_t qb_min(size_t a, size_t b)
{
    return a < b ? a : b;
}

static inline size_t qb_max(size_t a, size_t b)
{
    return a > b ? a : b;
}

/** Orders by bytes, and returns a negative number, 0 or a positive number, like memcmp(). */
static inline int qb_span_compare(qb_span a, qb_span b)
{
    const size_t size = qb_min(a.size, b.size);
    const int order = size > 0 ? memcmp(a.data, b.data, size) : 0;
    if (order != 0 || a.size == b.size)
        return order;
    return a.size < b.size ? -1 : 1;
}

/** Compares without regard to the case of ASCII letters. */
bool qb_span_equal_fold(qb_span a, qb_span b);

/** Returns the bytes before the first @p separator, and leaves the following bytes in @p remaining.
 * If there is no @p separator, returns all bytes and sets `remaining->data` to nullptr. */
qb_span qb_span_split(qb_span *remaining, char separator);

/** Returns @p span without leading and trailing spaces, tabs and line breaks. */
qb_span qb_span_trim(qb_span span);

/** Parses all of @p span as a decimal integer. */
bool qb_span_to_int(qb_span span, int64_t *out);

/** Returns a 64-bit hash. Chain calls by passing one result as the next @p seed. Its values name
 * locks between processes and are sent to peers, so they must never change. */
uint64_t qb_span_hash(qb_span span, uint64_t seed);

#endif
