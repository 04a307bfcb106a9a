/* Parses the values in qbridge.ini: quotes, trailing comments and a program's arguments. */
#ifndef QB_SUPERVISOR_VALUE_H
#define QB_SUPERVISOR_VALUE_H

#include "base/arena.h"
#include "base/buffer.h"

/** Whether inih truncated @p value by parsing part of the value in @p line as a comment. */
bool value_was_truncated(qb_span line, const char *key, const char *value);

/** Replaces @p text with a copy in @p arena that has no enclosing quotes and no trailing
 * comment. */
qbr_status value_unquote(const char **text, const char *key, qb_arena *arena, qbr_error *error);

/** Splits @p text with shell quoting rules, and appends each argument and a NUL to @p arguments.
 * Rejects shell operators and command substitution. */
qbr_status value_split_program(const char *text, qb_buffer *arguments, qbr_error *error);

#endif
