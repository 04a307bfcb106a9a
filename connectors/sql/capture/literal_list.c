#include "sql/capture/literal_list.h"

#include "format/value.h"
#include "sql/capture/record.h"

static char decode_escape(char escaped)
{
    if (escaped == '0')
        return '\0';
    return escaped == 'Z' ? '\x1a' : escaped;
}

static qb_span unescape_string(qb_span text, char escape, qb_arena *arena)
{
    char *unescaped = qb_arena_alloc(arena, text.size);
    size_t size = 0;
    for (size_t i = 0; unescaped && i < text.size; i++)
        unescaped[size++] = text.data[i] == escape ? decode_escape(text.data[++i]) : text.data[i];
    return (qb_span){unescaped ? unescaped : "", size};
}

/* Reads the literal at the start of @p text. Returns its size, or 0 if it is malformed. */
static size_t read_literal(qb_span text, char escape, qb_span *out, qb_arena *arena)
{
    *out = (qb_span){0};
    if (!qb_span_starts_with(text, "'"))
        return qb_span_starts_with(text, "NULL") ? strlen("NULL") : 0;
    bool has_escapes = false;
    for (size_t i = 1; i < text.size; i++) {
        if (text.data[i] == escape && i + 1 < text.size &&
            (escape != '\'' || text.data[i + 1] == '\'')) {
            has_escapes = true;
            i++;
        } else if (text.data[i] == '\'') {
            const qb_span string = {text.data + 1, i - 1};
            *out = has_escapes ? unescape_string(string, escape, arena) : string;
            return i + 1;
        }
    }
    return 0;
}

static bool read_literals(qb_span text, char escape, qb_span_vector *cells, qb_arena *arena)
{
    for (cells->count = 0;;) {
        qb_span cell;
        const size_t size = read_literal(text, escape, &cell, arena);
        if (size == 0 || (size < text.size && text.data[size] != ','))
            return false;
        QB_VECTOR_ADD(cells, cell);
        if (size == text.size)
            return !cells->failed && !arena->failed;
        text = qb_span_skip(text, size + 1);
    }
}

static bool read_sqlite_image(qb_span text, qb_span_vector *cells, qb_arena *arena)
{
    const char *end = memrchr(text.data, ']', text.size);
    if (!end ||
        !read_literals((qb_span){text.data + 1, (size_t)(end - text.data) - 1}, '\'', cells, arena))
        return false;
    qb_span indexes = qb_span_skip(text, (size_t)(end - text.data) + 1);
    if (qb_span_split(&indexes, ' ').size > 0)
        return false;
    while (indexes.data) {
        int64_t index = 0;
        if (!qb_span_to_int(qb_span_split(&indexes, ' '), &index) ||
            (uint64_t)index >= cells->count)
            return false;
        cells->items[index] = qb_span_from_text(QB_NEGATIVE_ZERO_CELL);
    }
    return true;
}

bool sync_read_image(qb_span text, qb_span_vector *cells, qb_arena *arena)
{
    if (qb_span_starts_with(text, "("))
        return record_read(text, cells, arena);
    if (qb_span_starts_with(text, "["))
        return read_sqlite_image(text, cells, arena);
    return read_literals(text, '\\', cells, arena);
}
