/* Refuses a selection whose column was replaced. In each function, `stored` is the layout of the
 * current capture of `table`. */
#ifndef QB_SQL_CAPTURE_SELECTION_GUARD_H
#define QB_SQL_CAPTURE_SELECTION_GUARD_H

#include "sql/capture/log.h"

/** For triggers: sets `withholds_changes` in @p capture if one of its pending changes may have been
 * logged while a name in its selection denoted another column. */
qbr_status sync_withhold_unsafe_changes(sync_log *log, const sync_capture *capture,
                                        const sync_layout *stored, sync_table *table,
                                        qbr_error *error);

/** Fails because the column @p name was replaced. @p options has sync_selection_option flags. */
qbr_status sync_fail_replaced_column(qb_span name, unsigned options, qbr_error *error);

/** Fails if an option has a name in both @p stored and @p table, and that name may denote different
 * columns. An option in @p given_options accepts that, with `options.resnapshot`. */
qbr_status sync_check_replaced_columns(const sync_log *log, const sync_layout *stored,
                                       sync_table *table, unsigned given_options, qbr_error *error);

/** For the write-ahead log, whose capture outlasts DDL: stores the definition of @p table in
 * @p capture if the column ids differ. */
qbr_status sync_store_column_ids(sync_log *log, const sync_capture *capture,
                                 const sync_layout *stored, const sync_table *table,
                                 qbr_error *error);

/** Fails with QBR_TRANSIENT if a column in the selection of @p table has been replaced since the
 * table was described. Call this after reading rows, in the same transaction. */
qbr_status sync_check_column_ids(sync_log *log, const sync_table *table, qbr_error *error);

#endif
