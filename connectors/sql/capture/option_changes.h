/* Refuses a run whose --columns or --where cannot be applied to a table that would still send its
 * changes. The options are compared with the stored ones as text, since the table may be gone or
 * unusable. */
#ifndef QB_SQL_CAPTURE_OPTION_CHANGES_H
#define QB_SQL_CAPTURE_OPTION_CHANGES_H

#include "sql/capture/log.h"

/** For `options.remove`: fails if the run gives an option that differs from the stored one of the
 * table @p source. Unless @p is_in_table_option, the table's own options are exempt. */
qbr_status sync_check_removal_options(const sync_log *log, const char *source,
                                      bool is_in_table_option, qbr_error *error);

/** Calls sync_check_removal_options() for each captured table of `options.schema`. */
qbr_status sync_check_schema_removal_options(sync_log *log, qbr_error *error);

/** Whether the table @p source of `options.schema` may be skipped for the QBR_FAILED in @p error.
 * It may not if its changes would be sent without an option that the run gives. @p error is then
 * amended or replaced. */
bool sync_may_skip_table(const sync_log *log, const char *source, qbr_error *error);

/** Fails if the run gives `options.schema` an option that a captured table of that schema lacks,
 * and that table is not in `named_tables`. Its own options are exempt, and so is
 * `options.remove`. */
qbr_status sync_check_unlisted_tables(sync_log *log, qbr_error *error);

#endif
