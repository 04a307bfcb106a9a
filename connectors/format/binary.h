/* Binary data as text: base64 in messages, and hex for databases that require hex. */
#ifndef QB_FORMAT_BINARY_H
#define QB_FORMAT_BINARY_H

#include "base/buffer.h"

void qb_base64_encode(qb_buffer *out, qb_span bytes);

/** Appends the bytes of standard, padded base64, which may contain white space. Returns false if
 * @p text is malformed. */
bool qb_base64_decode(qb_buffer *out, qb_span text);

/** Writes 2 * @p size lowercase hex digits and a NUL to @p text. */
void qb_hex_format(char *text, const void *data, size_t size);

void qb_hex_encode(qb_buffer *out, qb_span bytes);

/** Appends the bytes that the hex digits in @p text encode. Does not validate @p text, which comes
 * from a database. */
void qb_hex_decode(qb_buffer *out, qb_span text);

#endif
