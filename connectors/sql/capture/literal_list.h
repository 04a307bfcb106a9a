/* The row images of MariaDB and SQLite: comma-separated SQL literals, each a string or NULL.
 *
 *     '1','it\'s',NULL      from MariaDB's QUOTE(), which escapes with a backslash
 *     ['1','tit''s',NULL]   from SQLite's printf('%Q'), which doubles an apostrophe
 *
 * SQLite's list can be followed by the indexes of its negative zeros, each after a space.
 * PostgreSQL, and the triggers of format 1, write a record instead: see record.h. */
#ifndef QB_SQL_CAPTURE_LITERAL_LIST_H
#define QB_SQL_CAPTURE_LITERAL_LIST_H

#include "base/arena.h"
#include "base/vector.h"

/** Like record_read(), for a list of literals or a record. */
bool sync_read_image(qb_span text, qb_span_vector *cells, qb_arena *arena);

#endif
