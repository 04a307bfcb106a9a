/* The source's copy of the --columns and --where that no capture has: those of a schema, and those
 * of a removed table. It also records which options were given for a table with --table. A node
 * that was restored from a backup may have lost its own record of them.
 *
 * The copies are rows of the registry under a log name of their own, in the states "schema",
 * "former" and "own". They last until the destination's last table is removed. */
#ifndef QB_SQL_CAPTURE_OPTION_COPIES_H
#define QB_SQL_CAPTURE_OPTION_COPIES_H

#include "sql/capture/selection_options.h"

/** Sets @p out to the copy for @p schema, in @p arena. The registry need not exist. */
qbr_status sync_read_schema_copy(sync_log *log, const char *schema, sync_selection *out,
                                 qb_arena *arena, qbr_error *error);

/** Replaces the copy for @p schema, or deletes it if @p selection has no option. */
qbr_status sync_write_schema_copy(sync_log *log, const char *schema, sync_selection selection,
                                  qbr_error *error);

/** Stores the @p definition of the removed table @p source, or deletes the copy if that is nullptr.
 * @p own_options is as in sync_read_own_options(). */
qbr_status sync_write_table_copy(sync_log *log, const char *source, const char *definition,
                                 unsigned own_options, qbr_error *error);

/** Adds to @p options the sync_selection_option flags that are recorded for the table @p source. */
qbr_status sync_read_own_options_copy(sync_log *log, const char *source, unsigned *options,
                                      qbr_error *error);

/** Records that the sync_selection_option flags @p options were given for the table @p source. */
qbr_status sync_add_own_options_copy(sync_log *log, const char *source, unsigned options,
                                     qbr_error *error);

/** Deletes every copy if the registry has no other row of the destination. */
qbr_status sync_delete_unused_copies(sync_log *log, qbr_error *error);

#endif
