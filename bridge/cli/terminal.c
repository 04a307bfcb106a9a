#include "cli/terminal.h"

#include <errno.h>
#include <stdio.h>
#include <unistd.h>

#include "base/buffer.h"
#include "base/utf8.h"

enum {
    MAX_CHARACTER_SIZE = 4
};

typedef struct terminal_stream {
    int descriptor;
    /* The end of the previous write, if stdio may have split a character there. */
    char pending[MAX_CHARACTER_SIZE - 1];
    size_t pending_size;
} terminal_stream;

static bool needs_escape(uint32_t code_point)
{
    if (code_point == '\n' || code_point == '\t')
        return false;
    return code_point < 0x20 || (code_point >= 0x7f && code_point <= 0x9f);
}

/* Whether more bytes could complete @p text, which does not start with a valid character. */
static bool is_incomplete_character(qb_span text)
{
    if (text.size >= MAX_CHARACTER_SIZE)
        return false;
    for (size_t i = 0; i < text.size; i++)
        if ((unsigned char)text.data[i] < 0x80)
            return false;
    return true;
}

/* Appends @p text to @p output with escapes. Returns any incomplete character at its end. */
static qb_span append_escaped(qb_buffer *output, qb_span text)
{
    while (text.size > 0) {
        const size_t length = qb_utf8_get_char_length(text.data, text.size);
        if (length == 0 && is_incomplete_character(text))
            break;
        if (length == 0)
            qb_buffer_printf(output, "\\x%02x", (unsigned char)text.data[0]);
        else if (needs_escape(qb_utf8_decode(text.data, length)))
            qb_buffer_printf(output, "\\u%04x", qb_utf8_decode(text.data, length));
        else
            qb_buffer_add(output, text.data, length);
        text = qb_span_skip(text, qb_max(length, 1));
    }
    return text;
}

static bool write_all(int descriptor, qb_span bytes)
{
    while (bytes.size > 0) {
        const ssize_t written = write(descriptor, bytes.data, bytes.size);
        if (written < 0 && errno != EINTR)
            return false;
        if (written > 0)
            bytes = qb_span_skip(bytes, (size_t)written);
    }
    return true;
}

/* A cookie_write_function_t: returns @p size, or 0 with errno set. */
static ssize_t write_escaped(void *cookie, const char *bytes, size_t size)
{
    terminal_stream *stream = cookie;
    qb_buffer input = {0};
    qb_buffer output = {0};
    qb_buffer_add(&input, stream->pending, stream->pending_size);
    qb_buffer_add(&input, bytes, size);
    const qb_span remainder = append_escaped(&output, qb_buffer_get_span(&input));
    if (remainder.size > 0)
        memcpy(stream->pending, remainder.data, remainder.size);
    stream->pending_size = remainder.size;
    const bool is_written = !input.failed && !output.failed &&
                            write_all(stream->descriptor, qb_buffer_get_span(&output));
    qb_buffer_free(&input);
    qb_buffer_free(&output);
    return is_written ? (ssize_t)size : 0;
}

static bool replace_stream(FILE **file, terminal_stream *stream, int buffering_mode)
{
    if (!isatty(stream->descriptor))
        return true;
    FILE *escaping_file = fopencookie(stream, "w", (cookie_io_functions_t){.write = write_escaped});
    if (!escaping_file)
        return false;
    *file = escaping_file;
    return setvbuf(escaping_file, nullptr, buffering_mode, 0) == 0;
}

bool terminal_escape_streams(void)
{
    static terminal_stream output_stream = {.descriptor = STDOUT_FILENO};
    static terminal_stream error_stream = {.descriptor = STDERR_FILENO};
    return replace_stream(&stdout, &output_stream, _IOLBF) &&
           replace_stream(&stderr, &error_stream, _IONBF);
}
