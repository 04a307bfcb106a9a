/* The node's record of the tables that it has synced, which outlasts their captures. */
#ifndef QB_SQL_CAPTURE_KNOWN_TABLES_H
#define QB_SQL_CAPTURE_KNOWN_TABLES_H

#include "sql/capture/selection_options.h"

/** Sets @p is_found if this sync has ever started @p table, or a table of that name that has left
 * another schema. */
qbr_status sync_find_known_table(sync_log *log, const sql_table *table, bool *is_found,
                                 qbr_error *error);

/** Sets @p out to the sync_selection_option flags of the options that were ever given for the table
 * @p source with --table. */
qbr_status sync_read_own_options(const sync_log *log, const char *source, unsigned *out,
                                 qbr_error *error);

/** Like sync_compare_options(), for the node's record of the table of @p capture. */
qbr_status sync_find_widened_options(const sync_log *log, const sync_capture *capture,
                                     unsigned *out, qbr_error *error);

/** Sets @p is_found if the node has recorded an option for any table of the sync's destination. */
qbr_status sync_find_recorded_options(const sync_log *log, bool *is_found, qbr_error *error);

/** Stores on the node that the table @p source has been started. */
qbr_status sync_record_table(const sync_log *log, const char *source, qbr_error *error);

/** Like sync_record_table(), with the selection, for each current capture. Keeps a
 * recorded selection that the capture widens, unless this run has just given that option. */
qbr_status sync_record_captures(sync_log *log, qbr_error *error);

/** Copies the options of the removed captures, before those are deleted: see option_copies.h. */
qbr_status sync_copy_removed_tables(sync_log *log, qbr_error *error);

/** Makes the next check below read the node's rows again. */
void sync_discard_known_tables(sync_log *log);

/** The sync_selection_option flags of the options that a new table has. */
typedef struct sync_option_sources {
    unsigned own_options;    /* Given with --table. */
    unsigned schema_options; /* Given or stored for its schema. */
} sync_option_sources;

/** Fails if @p table, which has no capture, resembles a known table whose option @p sources does
 * not replace. A schema's option does not replace one that was given with --table. */
qbr_status sync_check_new_table(sync_log *log, sync_table *table, sync_option_sources sources,
                                qbr_error *error);

/** Fails if @p table, which has a capture and its selection, is now a table that was synced under
 * another name with an option that @p table lacks. The options in @p own_options are exempt. */
qbr_status sync_check_replaced_table(sync_log *log, sync_table *table, unsigned own_options,
                                     qbr_error *error);

/** Fails if @p table had another synced name when its capture, with the layout @p stored, was made,
 * and the selection of @p table could reveal what was excluded under that name. An option in @p
 * given_options accepts that, with `options.resnapshot`. */
qbr_status sync_check_renamed_table(sync_log *log, sync_table *table, const sync_layout *stored,
                                    unsigned given_options, qbr_error *error);

#endif
