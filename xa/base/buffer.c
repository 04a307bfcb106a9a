#include "base/buffer.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    MIN_SPARE_CAPACITY = 256,
    MAX_RETAINED_CAPACITY = 8 << 20
};

bool qb_buffer_grow(qb_buffer *buffer, size_t extra)
{
    char *data = nullptr;
    size_t capacity = 0;
    if (!buffer->failed && extra < SIZE_MAX / 4 - buffer->size) {
        capacity = qb_max(buffer->size + extra + MIN_SPARE_CAPACITY,
                          buffer->capacity + buffer->capacity / 2);
        data = realloc(buffer->data, capacity);
    }
    if (!data) {
        buffer->failed = true;
        buffer->capacity = buffer->size; /* Makes every later append call this function. */
        return false;
    }
    buffer->data = data;
    buffer->capacity = capacity;
    return true;
}

void qb_buffer_add_int(qb_buffer *buffer, int64_t value)
{
    char digits[20];
    size_t offset = sizeof digits;
    uint64_t magnitude = value < 0 ? -(uint64_t)value : (uint64_t)value;
    do {
        digits[--offset] = (char)('0' + magnitude % 10);
        magnitude /= 10;
    } while (magnitude > 0);
    if (value < 0)
        digits[--offset] = '-';
    qb_buffer_add(buffer, digits + offset, sizeof digits - offset);
}

void qb_buffer_printf(qb_buffer *buffer, const char *format, ...)
{
    char *text = nullptr;
    va_list arguments;
    va_start(arguments, format);
    const int size = vasprintf(&text, format, arguments);
    va_end(arguments);
    if (size < 0) {
        buffer->failed = true;
        return;
    }
    qb_buffer_add(buffer, text, (size_t)size);
    free(text);
}

const char *qb_buffer_get_text(qb_buffer *buffer)
{
    char *end = qb_buffer_reserve(buffer, 0);
    if (!end)
        return "";
    *end = '\0';
    return buffer->data;
}

void qb_buffer_clear(qb_buffer *buffer)
{
    if (buffer->failed || buffer->capacity > MAX_RETAINED_CAPACITY)
        qb_buffer_free(buffer);
    buffer->size = 0;
}

void qb_buffer_free(qb_buffer *buffer)
{
    free(buffer->data);
    *buffer = (qb_buffer){0};
}
