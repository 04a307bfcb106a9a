/* Percent coding for the parts of a URL (RFC 3986). libcurl and libpq have decoders, but they are
 * loaded only on demand. */
#ifndef QB_FORMAT_PERCENT_H
#define QB_FORMAT_PERCENT_H

#include "base/buffer.h"

typedef enum qb_percent_case {
    QB_PERCENT_MIXED_CASE, /* Letters are not escaped, and hex digits are uppercase. */
    QB_PERCENT_LOWERCASE   /* Uppercase letters are escaped, and hex digits are lowercase. */
} qb_percent_case;

/** Appends @p text, and escapes each byte that is neither unreserved nor in @p safe_chars. */
void qb_percent_encode(qb_buffer *out, const char *text, const char *safe_chars,
                       qb_percent_case letter_case);

/** Appends the decoded @p text. Returns false if an escape is malformed or a byte decodes to NUL.
 */
bool qb_percent_decode(qb_buffer *out, qb_span text);

#endif
