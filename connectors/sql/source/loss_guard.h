/* The loss guard: an offer must not destroy data that is not in its messages.
 *
 * Before a job starts, the catalog and the source of the table's triggers show what a DELETE would
 * do. Source cannot show everything, so each batch also counts the rows that its session deletes.
 */
#ifndef QB_SQL_SOURCE_LOSS_GUARD_H
#define QB_SQL_SOURCE_LOSS_GUARD_H

#include "base/set.h"
#include "sql/core/document_schema.h"
#include "sql/core/endpoints.h"

/** The hint of the loss guard's errors. */
#define SQL_LOSS_HINT                                                                              \
    "keep the rows with --set \"offered = true\", or accept that with --allow-loss"

/** Whether a source with @p options deletes a user's rows, and must not destroy other rows. */
static inline bool sql_is_loss_guard_enabled(const sql_source_options *options)
{
    return !options->set && !options->keeps_rows && !options->allow_loss && !options->translator;
}

/** Schedules repeats of the checks, for a database where a new foreign key or trigger does not
 * change the table's version. Must be zero-initialized. */
typedef struct sql_loss_watch {
    _Atomic int64_t ddl_count;           /* The server's, at the last check. */
    _Atomic int64_t cascade_count;       /* From count_cascades(), at the last check. */
    _Atomic int64_t expiry_time;         /* In qb_monotonic_ms(). */
    const sql_document_schema *document; /* Or nullptr. */
    qb_set included_key_hashes; /* Of the foreign keys whose rows are sent and deleted first. */
} sql_loss_watch;

/** Fails if deleting rows of @p table would destroy other rows, or if the role lacks the privileges
 * to check that. */
qbr_status sql_start_loss_watch(sql_loss_watch *watch, sql_session *session, const sql_table *table,
                                qbr_error *error);

/** Sets @p out to a counter of all the rows that the session has deleted, or to 0 where no trigger
 * or cascade could delete any or the database has no such counter. */
qbr_status sql_count_deletions(const sql_loss_watch *watch, sql_session *session,
                               const sql_table *table, int64_t *out, qbr_error *error);

/** Must be called between a batch's DELETE and its commit. Fails if sql_count_deletions() exceeds
 * @p count_before by more than @p row_count, and repeats the checks of sql_start_loss_watch() if
 * they are due. */
qbr_status sql_check_deletions(sql_loss_watch *watch, sql_session *session, const sql_table *table,
                               int64_t count_before, size_t row_count, qbr_error *error);

void sql_loss_watch_free(sql_loss_watch *watch);

#endif
