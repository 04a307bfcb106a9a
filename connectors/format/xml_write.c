#include "format/xml.h"

#include "base/utf8.h"

#include <ctype.h>

static bool is_ascii_name(char byte, bool is_first)
{
    return ((byte | 0x20) >= 'a' && (byte | 0x20) <= 'z') ||
           (!is_first && ((byte >= '0' && byte <= '9') || byte == '.' || byte == '-'));
}

/* Whether @p remaining starts like _xHHHH_. The closing underscore could also be the start of the
 * next character's escape. */
static bool starts_like_escape(qb_span remaining)
{
    size_t end = 2;
    while (end < remaining.size && isxdigit((unsigned char)remaining.data[end]))
        end++;
    return (end == 6 || end == 10) && end < remaining.size && (remaining.data[1] | 0x20) == 'x' &&
           !is_ascii_name(remaining.data[end], false);
}

static bool is_literal_name_character(qb_span name, size_t offset, size_t length)
{
    const char byte = name.data[offset];
    if (length > 1)
        return qb_xml_is_name_character((qb_span){name.data + offset, length}, offset == 0);
    return byte == '_' ? !starts_like_escape(qb_span_skip(name, offset))
                       : is_ascii_name(byte, offset == 0);
}

void qb_xml_add_name(qb_buffer *out, qb_span name)
{
    for (size_t offset = 0, length; offset < name.size; offset += length) {
        length = qb_max(1, qb_utf8_get_char_length(name.data + offset, name.size - offset));
        if (is_literal_name_character(name, offset, length))
            qb_buffer_add(out, name.data + offset, length);
        else
            qb_buffer_printf(out, "_x%0*X_", length == 4 ? 8 : 4,
                             qb_utf8_decode(name.data + offset, length));
    }
}

bool qb_xml_add_text(qb_buffer *out, qb_span text)
{
    size_t written = 0;
    for (size_t offset = 0; offset < text.size; offset++) {
        const unsigned char byte = (unsigned char)text.data[offset];
        if (byte >= 0x80) {
            const size_t length = qb_utf8_get_char_length(text.data + offset, text.size - offset);
            if (length == 0 || (length == 3 && qb_utf8_decode(text.data + offset, 3) >= 0xfffe))
                return false;
            offset += length - 1;
        } else if (byte < ' ' ? byte != '\t' : byte == '<' || byte == '>' || byte == '&') {
            /* A parser would change a bare CR, and a message should be one line. */
            static const char special[] = "<>&\n\r";
            static const char *const escapes[] = {"&lt;", "&gt;", "&amp;", "&#xA;", "&#xD;"};
            const char *found = memchr(special, byte, sizeof special - 1);
            if (!found)
                return false;
            qb_buffer_add(out, text.data + written, offset - written);
            qb_buffer_add_text(out, escapes[found - special]);
            written = offset + 1;
        }
    }
    if (written < text.size)
        qb_buffer_add_span(out, qb_span_skip(text, written));
    return true;
}
