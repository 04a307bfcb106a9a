/* Checks, creates and extends a replica's tables, around the staging of each batch.
 *
 * 1. Before the replica's first change, an error in any table of the sync fails the batch.
 * 2. Later, an error rejects only the message that has the definition. So the changes before that
 *    message are applied, which may need the table as it is.
 * 3. DDL only adds or widens. So it commits on its own, and is valid whatever becomes of the
 *    batch. */
#ifndef QB_SQL_REPLICA_PREPARATION_H
#define QB_SQL_REPLICA_PREPARATION_H

#include "core/batch.h"
#include "sql/replica/change_reader.h"
#include "sql/replica/routing.h"

/** Precedes the staging of @p batch, and may invalidate the targets of @p router. Sets
 * `has_key_mismatch` in @p details, which has an element for each item. */
qbr_status sql_prepare_tables(sql_router *router, qb_batch *batch, sql_change_details *details,
                              qbr_error *error);

/** Follows the staging of @p batch, and advances the sequences that its headers name. With
 * --create-tables, fails with QBR_CAUSE_OUTDATED if a rejected change may fit at the next
 * attempt. */
qbr_status sql_complete_staging(sql_router *router, qb_batch *batch, qbr_error *error);

/** The caller holds `settings->mutex`. */
void sql_warn_once(sql_replica_settings *settings, const char *line);

#endif
