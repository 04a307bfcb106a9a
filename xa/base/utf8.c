#include "base/utf8.h"

size_t qb_utf8_get_char_length(const char *text, size_t size)
{
    const unsigned char *byte = (const unsigned char *)text;
    if (byte[0] < 0x80)
        return 1;
    if (byte[0] < 0xc2 || byte[0] > 0xf4)
        return 0;
    const size_t length = byte[0] < 0xe0 ? 2 : byte[0] < 0xf0 ? 3 : 4;
    const unsigned low = byte[0] == 0xe0 ? 0xa0 : byte[0] == 0xf0 ? 0x90 : 0x80;
    const unsigned high = byte[0] == 0xed ? 0x9f : byte[0] == 0xf4 ? 0x8f : 0xbf;
    if (size < length || byte[1] < low || byte[1] > high)
        return 0;
    for (size_t i = 2; i < length; i++)
        if ((byte[i] & 0xc0) != 0x80)
            return 0;
    return length;
}

bool qb_utf8_is_valid(qb_span text)
{
    for (size_t offset = 0; offset < text.size;) {
        if (text.size - offset >= 8 && !(qb_load_word(text.data + offset) & 0x8080808080808080U)) {
            offset += 8;
            continue;
        }
        const size_t length = qb_utf8_get_char_length(text.data + offset, text.size - offset);
        if (length == 0)
            return false;
        offset += length;
    }
    return true;
}

size_t qb_utf8_count_chars(qb_span text)
{
    size_t count = 0;
    for (size_t i = 0; i < text.size; i++)
        count += ((unsigned char)text.data[i] & 0xc0) != 0x80;
    return count;
}

qb_span qb_utf8_skip_bom(qb_span text)
{
    return qb_span_starts_with(text, "\xef\xbb\xbf") ? qb_span_skip(text, 3) : text;
}

uint32_t qb_utf8_decode(const char *text, size_t length)
{
    uint32_t code = (unsigned char)text[0] & (length == 1 ? 0x7fU : 0x7fU >> length);
    for (size_t i = 1; i < length; i++)
        code = code << 6 | ((unsigned char)text[i] & 0x3fU);
    return code;
}

size_t qb_utf8_encode(char out[4], uint32_t code)
{
    if (code > 0x10ffff || (code >= 0xd800 && code <= 0xdfff))
        return 0;
    const size_t length = code < 0x80 ? 1 : code < 0x800 ? 2 : code < 0x10000 ? 3 : 4;
    for (size_t i = length - 1; i > 0; i--, code >>= 6)
        out[i] = (char)(0x80 | (code & 0x3f));
    out[0] = (char)(length == 1 ? code : 0xff00U >> length | code);
    return length;
}

bool qb_line_to_body(qb_span *line)
{
    size_t blank_count = 0;
    *line = qb_utf8_skip_bom(*line);
    line->size -= line->size > 0 && line->data[line->size - 1] == '\r';
    while (blank_count < line->size &&
           (line->data[blank_count] == ' ' || line->data[blank_count] == '\t'))
        blank_count++;
    return blank_count < line->size;
}
