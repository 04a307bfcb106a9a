/* The marker table, which lets a database that cannot prepare decide a transaction. */
#ifndef QB_SQL_COMMIT_MARKER_H
#define QB_SQL_COMMIT_MARKER_H

#include "sql/core/system_table.h"

/** See sql_init_last_resource(). */
extern const sql_system_table SQL_MARKER;

/** Appends the random id of @p table to @p out, and fails on a newer format. With @p create,
 * assigns an id to a table that has none. */
qbr_status sql_marker_get_id(sql_session *session, const char *table, bool create, qb_buffer *out,
                             qbr_error *error);

/* The xa_resource_ops of a last resource. */
qbr_status sql_marker_register_run(xa_resource *resource, const xa_id *run, qbr_error *error);
qbr_status sql_marker_write(xa_resource *resource, qbr_error *error);
qbr_status sql_marker_commit(xa_resource *resource, qbr_error *error);
qbr_status sql_marker_query_outcome(xa_resource *resource, const xa_id *id, xa_marker_state *out,
                                    qbr_error *error);
qbr_status sql_marker_forget(xa_resource *resource, const xa_id *last, qbr_error *error);

#endif
