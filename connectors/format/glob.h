/* Patterns in which "*" matches any text, "?" matches one character, and a backslash escapes the
 * next character. */
#ifndef QB_FORMAT_GLOB_H
#define QB_FORMAT_GLOB_H

#include "base/span.h"

enum {
    QB_GLOB_MAX_SEGMENT = 1024 /* The bytes from a star to the next, or to the end. */
};

bool qb_glob_is_within_limit(qb_span pattern);

/** Takes time linear in the size of @p text. A pattern that exceeds the limit matches nothing. */
bool qb_glob_matches(qb_span pattern, qb_span text);

#endif
