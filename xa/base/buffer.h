/* A growable byte buffer. After an allocation fails, later appends do nothing, so a writer checks
 * `failed` once, at the end. A zeroed buffer is valid and empty. */
#ifndef QB_BASE_BUFFER_H
#define QB_BASE_BUFFER_H

#include "base/error.h"
#include "base/span.h"

typedef struct qb_buffer {
    char *data;
    size_t size;
    size_t capacity;
    bool failed;
} qb_buffer;

bool qb_buffer_grow(qb_buffer *buffer, size_t extra);

/** Reserves capacity for @p extra bytes and a NUL, and returns their address, or nullptr. The
 * caller adds the number of bytes written to `size`. */
static inline char *qb_buffer_reserve(qb_buffer *buffer, size_t extra)
{
    if ((!buffer->data || buffer->capacity - buffer->size <= extra) &&
        !qb_buffer_grow(buffer, extra))
        return nullptr;
    return buffer->data + buffer->size;
}

static inline void qb_buffer_add(qb_buffer *buffer, const void *bytes, size_t size)
{
    char *destination = qb_buffer_reserve(buffer, size);
    if (destination && size > 0) {
        memcpy(destination, bytes, size);
        buffer->size += size;
    }
}

static inline void qb_buffer_add_span(qb_buffer *buffer, qb_span span)
{
    qb_buffer_add(buffer, span.data, span.size);
}

static inline void qb_buffer_add_text(qb_buffer *buffer, const char *text)
{
    qb_buffer_add(buffer, text, strlen(text));
}

static inline void qb_buffer_add_char(qb_buffer *buffer, char byte)
{
    qb_buffer_add(buffer, &byte, 1);
}

static inline qb_span qb_buffer_get_span(const qb_buffer *buffer)
{
    return (qb_span){buffer->data ? buffer->data : "", buffer->size};
}

void qb_buffer_add_int(qb_buffer *buffer, int64_t value);
void qb_buffer_printf(qb_buffer *buffer, const char *format, ...) QB_PRINTF(2, 3);

/** Returns the contents as a C string, which is valid until @p buffer next changes. */
const char *qb_buffer_get_text(qb_buffer *buffer);

/** Empties @p buffer. Retains its memory, unless @p buffer is very large or an allocation has
 * failed. */
void qb_buffer_clear(qb_buffer *buffer);

void qb_buffer_free(qb_buffer *buffer);

#endif
