/* A SQLite trigger runs in the writer's connection, and cannot catch an error. So the condition of
 * --where is restricted to what cannot fail, and does not depend on that connection. */
#ifndef QB_SQL_CAPTURE_SQLITE_CONDITION_H
#define QB_SQL_CAPTURE_SQLITE_CONDITION_H

#include "sql/core/table.h"

/** Fails if @p condition could raise an error or read the clock. Otherwise replaces it with an
 * equivalent in the arena of @p table that has no LIKE, which PRAGMA case_sensitive_like changes,
 * and no name in double quotes, which becomes a string if no column has that name. */
qbr_status sync_rewrite_sqlite_condition(const char **condition, sql_table *table,
                                         qbr_error *error);

#endif
