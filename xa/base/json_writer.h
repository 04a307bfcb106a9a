/* Appends compact JSON to a buffer that is empty or ends in JSON from these functions. The buffer's
 * last byte determines whether a comma is needed, so there is no other state.
 *
 * In each function, @p name is the member's name and must need no escapes. @p name is nullptr for
 * an array element, the top-level value, or the value after json_write_name(). */
#ifndef QB_BASE_JSON_WRITER_H
#define QB_BASE_JSON_WRITER_H

#include "base/buffer.h"

void json_begin_object(qb_buffer *out, const char *name);
void json_end_object(qb_buffer *out);
void json_begin_array(qb_buffer *out, const char *name);
void json_end_array(qb_buffer *out);

/** Begins a member whose name is arbitrary @p text. */
void json_write_name(qb_buffer *out, qb_span text);

/** Invalid UTF-8 in @p text becomes U+FFFD. */
void json_write_string(qb_buffer *out, const char *name, qb_span text);

/** Like json_write_string(), but writes null if @p text is nullptr. */
void json_write_text(qb_buffer *out, const char *name, const char *text);

void json_write_int(qb_buffer *out, const char *name, int64_t value);
void json_write_bool(qb_buffer *out, const char *name, bool value);
void json_write_timestamp(qb_buffer *out, const char *name, int64_t milliseconds);

/** Writes the separator and @p name of a value that the caller then appends to @p out. */
void json_begin_value(qb_buffer *out, const char *name);

#endif
