/* Quotes and escapes JSON strings. */
#ifndef QB_BASE_JSON_STRING_H
#define QB_BASE_JSON_STRING_H

#include "base/buffer.h"

/** Appends a quoted string. Returns false, leaving @p out incomplete, if @p text is not UTF-8. */
bool qb_json_add_string(qb_buffer *out, qb_span text);

/** Like qb_json_add_string(), for display text such as a path: invalid bytes become U+FFFD. */
void qb_json_add_text(qb_buffer *out, qb_span text);

#endif
