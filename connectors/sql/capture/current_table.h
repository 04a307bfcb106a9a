/* The table of a stored definition, as the catalog describes it now. DDL takes effect before a
 * sync sees it, so changes can be logged under a definition that is outdated. */
#ifndef QB_SQL_CAPTURE_CURRENT_TABLE_H
#define QB_SQL_CAPTURE_CURRENT_TABLE_H

#include "sql/capture/log.h"

/** Describes the table that has the name in @p layout. If there is no such table, @p out has no
 * column. The caller frees @p out, even on failure. */
qbr_status sync_describe_current_table(sync_log *log, const sync_layout *layout, sql_table *out,
                                       qbr_error *error);

/** Sets @p is_obsolete if the table exists, and two of its rows can have the key of @p layout. The
 * next comparison of the table then sends a truncation, or stops syncing the table. */
qbr_status sync_check_obsolete_key(sync_log *log, const sync_layout *layout, bool *is_obsolete,
                                   qbr_error *error);

/** Sets @p out to a number, never 0, that changes whenever the result of sync_check_obsolete_key()
 * may. */
qbr_status sync_read_key_version(sql_session *session, const sync_layout *layout, uint64_t *out,
                                 qb_arena *arena, qbr_error *error);

#endif
