/* Strict UTF-8: no overlong forms, no surrogates, nothing above U+10FFFF. */
#ifndef QB_BASE_UTF8_H
#define QB_BASE_UTF8_H

#include "base/span.h"

/** Returns the length in bytes of the first character of @p text, or 0 if that character is
 * invalid. @p size must not be 0. */
size_t qb_utf8_get_char_length(const char *text, size_t size);

bool qb_utf8_is_valid(qb_span text);

/** Returns the code point of a valid character of @p length bytes. */
uint32_t qb_utf8_decode(const char *text, size_t length);

/** Encodes @p code into @p out. Returns the length in bytes, or 0 if @p code is not a Unicode
 * scalar value. */
size_t qb_utf8_encode(char out[4], uint32_t code);

/** Returns the number of characters in @p text, which must be valid. */
size_t qb_utf8_count_chars(qb_span text);

/** Returns @p text without a leading byte order mark, which some editors write. */
qb_span qb_utf8_skip_bom(qb_span text);

/** Strips a byte order mark and a trailing carriage return from @p line. Returns false if @p line
 * is blank. */
bool qb_line_to_body(qb_span *line);

/** Whether @p text starts with the byte order mark of UTF-16. */
static inline bool qb_is_utf16(qb_span text)
{
    return qb_span_starts_with(text, "\xff\xfe") || qb_span_starts_with(text, "\xfe\xff");
}

/** Whether @p bytes are UTF-8 with no NUL. */
static inline bool qb_utf8_is_text(qb_span bytes)
{
    return !qb_span_contains(bytes, '\0') && qb_utf8_is_valid(bytes);
}

#endif
