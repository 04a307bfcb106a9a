#include "base/json_string.h"

#include "base/utf8.h"

/* Whether any of eight bytes is a control character, a quote, a backslash or not ASCII. */
static bool has_special_byte(uint64_t word)
{
    const uint64_t ones = 0x0101010101010101U;
    const uint64_t control = word - ones * ' ';
    const uint64_t quote = (word ^ ones * '"') - ones;
    const uint64_t backslash = (word ^ ones * '\\') - ones;
    return ((word | control | quote | backslash) & ones * 0x80) != 0;
}

static void add_escape(qb_buffer *out, unsigned char byte)
{
    static const char short_escape_bytes[] = "\"\\\n\r\t";
    const char *found = memchr(short_escape_bytes, byte, sizeof short_escape_bytes - 1);
    if (found) {
        const char escape[] = {'\\', "\"\\nrt"[found - short_escape_bytes]};
        qb_buffer_add(out, escape, sizeof escape);
    } else {
        const char escape[] = {'\\', 'u', '0', '0', "01"[byte >> 4], "0123456789abcdef"[byte & 15]};
        qb_buffer_add(out, escape, sizeof escape);
    }
}

bool qb_json_add_string(qb_buffer *out, qb_span text)
{
    size_t written = 0;
    qb_buffer_add_char(out, '"');
    for (size_t offset = 0; offset < text.size;) {
        const unsigned char byte = (unsigned char)text.data[offset];
        if (text.size - offset >= 8 && !has_special_byte(qb_load_word(text.data + offset))) {
            offset += 8;
        } else if (byte >= 0x80) {
            const size_t length = qb_utf8_get_char_length(text.data + offset, text.size - offset);
            if (length == 0)
                return false;
            offset += length;
        } else if (byte < ' ' || byte == '"' || byte == '\\') {
            qb_buffer_add(out, text.data + written, offset - written);
            add_escape(out, byte);
            written = ++offset;
        } else {
            offset++;
        }
    }
    if (written < text.size)
        qb_buffer_add_span(out, qb_span_skip(text, written));
    qb_buffer_add_char(out, '"');
    return true;
}

void qb_json_add_text(qb_buffer *out, qb_span text)
{
    const size_t start = out->size;
    if (qb_json_add_string(out, text))
        return;
    qb_buffer sanitized = {0};
    for (size_t offset = 0, length; offset < text.size; offset += qb_max(length, 1)) {
        length = qb_utf8_get_char_length(text.data + offset, text.size - offset);
        qb_buffer_add_span(&sanitized, length ? (qb_span){text.data + offset, length}
                                              : qb_span_from_text("\uFFFD"));
    }
    out->size = start;
    qb_json_add_string(out, qb_buffer_get_span(&sanitized));
    out->failed |= sanitized.failed;
    qb_buffer_free(&sanitized);
}
