/* The privileges that an apply needs on a replica's table. */
#ifndef QB_SQL_REPLICA_PRIVILEGES_H
#define QB_SQL_REPLICA_PRIVILEGES_H

#include "sql/core/table.h"

/** Sets @p missing, in @p arena, to a list such as "UPDATE, DELETE", or to nullptr. Finds none on a
 * database other than PostgreSQL, MariaDB and MySQL. @p table must have a key. */
qbr_status sql_find_missing_privileges(sql_session *session, const sql_table *table,
                                       const char **missing, qb_arena *arena, qbr_error *error);

#endif
