/* The white space of a JSON value, which PostgreSQL's json, MariaDB and SQLite store as given. A
 * body must be one line, and a JSON parser drops the white space around a nested value. So a value
 * with a line break or with outer white space is encoded, in a way that leaves the value equal as
 * JSON:
 *
 * - Inside the value, where a tab can only be white space, a tab starts an escape sequence.
 * - A header has the leading white space, a comma and the trailing white space, as the letters
 *   s (space), t (tab), n (line feed) and r (carriage return). */
#ifndef QB_FORMAT_JSON_SPACE_H
#define QB_FORMAT_JSON_SPACE_H

#include "base/buffer.h"

/** The prefix, before a column's name, of the header of an encoded value. */
#define QB_JSON_SPACE_HEADER "json-space."

bool qb_json_space_needs_encoding(qb_span json);

/** Appends the encoded @p json to @p body, and the header's value to @p header_value. */
void qb_json_space_encode(qb_buffer *body, qb_buffer *header_value, qb_span json);

/** Appends the original text of @p encoded to @p out. The result is equal to @p encoded as JSON,
 * whatever @p header_value contains. */
void qb_json_space_decode(qb_buffer *out, qb_span encoded, qb_span header_value);

#endif
