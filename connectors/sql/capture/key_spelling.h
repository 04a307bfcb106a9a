/* A database can treat two spellings as one key, such as 1.0 and 1.00, or "e" and "é". They are
 * different groups, so a change that adds or removes such a key must keep order with its table. */
#ifndef QB_SQL_CAPTURE_KEY_SPELLING_H
#define QB_SQL_CAPTURE_KEY_SPELLING_H

#include "sql/capture/log.h"

/** Whether the JSON object @p key, of a table with @p layout, may not be in its plainest spelling.
 * Two keys that are equal, and both plain, differ at most in ASCII letter case. */
bool sync_key_is_ambiguous(const sync_layout *layout, qb_span key, qb_arena *arena);

#endif
