#include "format/percent.h"

#include <ctype.h>

#include "format/binary.h"

void qb_percent_encode(qb_buffer *out, const char *text, const char *safe_chars,
                       qb_percent_case letter_case)
{
    const bool is_lowercase = letter_case == QB_PERCENT_LOWERCASE;
    for (; *text; text++) {
        if (strchr("abcdefghijklmnopqrstuvwxyz0123456789-._~", *text) ||
            strchr(safe_chars, *text) || (!is_lowercase && *text >= 'A' && *text <= 'Z'))
            qb_buffer_add_char(out, *text);
        else
            qb_buffer_printf(out, is_lowercase ? "%%%02x" : "%%%02X", (unsigned char)*text);
    }
}

bool qb_percent_decode(qb_buffer *out, qb_span text)
{
    const size_t start = out->size;
    for (size_t i = 0; i < text.size; i++) {
        if (text.data[i] != '%') {
            qb_buffer_add_char(out, text.data[i]);
            continue;
        }
        if (text.size - i < 3 || !isxdigit((unsigned char)text.data[i + 1]) ||
            !isxdigit((unsigned char)text.data[i + 2]))
            return false;
        qb_hex_decode(out, (qb_span){text.data + i + 1, 2});
        i += 2;
    }
    return !qb_span_contains(qb_span_skip(qb_buffer_get_span(out), start), '\0');
}
