/* A session as a transaction participant: a two-phase resource or a last resource. */
#ifndef QB_SQL_COMMIT_PARTICIPANT_H
#define QB_SQL_COMMIT_PARTICIPANT_H

#include "sql/core/session.h"

/** Initializes `session->resource` as a two-phase resource. */
void sql_init_two_phase_resource(sql_session *session);

/** Initializes `session->resource` as a last resource. Finds the marker table, which is created if
 * @p create is set, in the default schema or else in @p schema, which may be nullptr. */
qbr_status sql_init_last_resource(sql_session *session, const char *schema, bool create,
                                  qbr_error *error);

/** Initializes `session->resource` as the resource that @p locator describes, for recovery. */
qbr_status sql_init_resource(sql_session *session, const xa_locator *locator, qbr_error *error);

/** Rolls back the current branch, which has not prepared, and begins the branch again. */
qbr_status sql_restart_branch(sql_session *session, qbr_error *error);

#endif
