/* Checks that the stored --where of a table can still be used. */
#ifndef QB_SQL_STATUS_STORED_CONDITION_H
#define QB_SQL_STATUS_STORED_CONDITION_H

#include "sql/capture/log.h"

/** Sets @p problem if PostgreSQL can no longer parse the condition of @p table, which must exist.
 * Changes nothing, and calls no user-defined function. A table that is locked, or whose schema the
 * role cannot use, has no problem. */
qbr_status status_check_condition(sql_session *session, sync_stored_table *table,
                                  qbr_error *problem, qbr_error *error);

#endif
