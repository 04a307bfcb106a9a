#include "sql/capture/record.h"

static const char *find_character(const char *cursor, const char *end, char character)
{
    const char *found = memchr(cursor, character, (size_t)(end - cursor));
    return found ? found : end;
}

static qb_span unescape_cell(qb_span quoted, qb_arena *arena)
{
    char *unescaped = qb_arena_alloc(arena, quoted.size);
    size_t size = 0;
    for (size_t i = 0; unescaped && i < quoted.size; i++) {
        i += quoted.data[i] == '"' || quoted.data[i] == '\\';
        unescaped[size++] = quoted.data[i];
    }
    return (qb_span){unescaped ? unescaped : "", size};
}

/* Returns a pointer to the closing quote, or @p end. */
static const char *skip_quoted(const char *cursor, const char *end, bool *has_escapes)
{
    const char *quote = find_character(cursor, end, '"');
    while (quote < end) {
        const char *escape = find_character(cursor, quote, '\\');
        if (escape == quote && (quote + 1 == end || quote[1] != '"'))
            break;
        *has_escapes = true;
        cursor = escape + 2;
        if (cursor > quote)
            quote = find_character(cursor, end, '"');
    }
    return quote;
}

bool record_read(qb_span text, qb_span_vector *cells, qb_arena *arena)
{
    cells->count = 0;
    if (text.size < 2)
        return false;
    const char *end = text.data + text.size - 1;
    for (const char *cursor = text.data + 1; cursor <= end; cursor++) {
        qb_span cell = {cursor, 0};
        if (cursor < end && *cursor == '"') {
            bool has_escapes = false;
            if ((cursor = skip_quoted(++cell.data, end, &has_escapes)) == end)
                return false;
            cell.size = (size_t)(cursor++ - cell.data);
            cell = has_escapes ? unescape_cell(cell, arena) : cell;
        } else {
            cursor = find_character(cursor, end, ',');
            cell = cursor > cell.data ? (qb_span){cell.data, (size_t)(cursor - cell.data)}
                                      : (qb_span){0};
        }
        if (cursor < end && *cursor != ',')
            return false;
        QB_VECTOR_ADD(cells, cell);
    }
    return !cells->failed && !arena->failed;
}

bool record_contains(qb_span record, qb_span cell, qb_arena *arena)
{
    qb_span_vector cells = {0};
    bool is_found = false;
    (void)record_read(record, &cells, arena);
    for (size_t i = 0; i < cells.count && !is_found; i++)
        is_found = qb_span_equal(cells.items[i], cell);
    arena->failed |= cells.failed;
    QB_VECTOR_FREE(&cells);
    return is_found;
}

void record_add(qb_buffer *out, qb_span cell)
{
    if (out->size == 0)
        qb_buffer_add_char(out, '(');
    else
        out->data[out->size - 1] = ',';
    qb_buffer_add(out, "\"", cell.data != nullptr);
    for (size_t i = 0; cell.data && i < cell.size; i++)
        qb_buffer_add(out, (const char[]){cell.data[i], cell.data[i]},
                      cell.data[i] == '"' || cell.data[i] == '\\' ? 2 : 1);
    qb_buffer_add_text(out, cell.data ? "\")" : ")");
}

const char *record_join_cells(const qb_span_vector *cells, qb_arena *arena)
{
    qb_buffer list = {0};
    for (size_t i = 0; i < cells->count; i++) {
        qb_buffer_add_text(&list, i > 0 ? "," : "");
        qb_buffer_add_span(&list, cells->items[i]);
    }
    return qb_arena_take_text(arena, &list);
}
