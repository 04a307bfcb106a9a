/* The --columns and --where of a table, and those of a schema. */
#ifndef QB_SQL_CAPTURE_SELECTION_H
#define QB_SQL_CAPTURE_SELECTION_H

#include "sql/capture/selection_options.h"

/* selection.c */

/** Sets the columns and rows to send in @p table, after sync_describe_table(). If @p is_named,
 * `options.columns` and `options.where` apply, except that those of `options.schema` do not replace
 * one that was given with --table. An option that is absent or does not apply keeps the value of
 * the table's current capture, or for a new table that of its schema. Fails if the selection is
 * invalid for the table.
 *
 * No transaction may be open, since a condition is checked on a temporary table. */
qbr_status sync_apply_capture_selection(sync_log *log, sync_table *table, bool is_named,
                                        qbr_error *error);

/** Describes the table of @p capture, with the capture's selection. If the table is unchanged,
 * `out->definition` equals the capture's. The caller frees `out->table`, even on failure. */
qbr_status sync_describe_capture(sync_log *log, const sync_capture *capture, sync_table *out,
                                 qbr_error *error);

/* schema_selection.c */

/** Sets @p out to the selection that is stored for @p schema, in @p arena. */
qbr_status sync_read_schema_selection(const sync_log *log, const char *schema, sync_selection *out,
                                      qb_arena *arena, qbr_error *error);

/** Stores the options of this run for `options.schema`, if that is set. */
qbr_status sync_store_schema_selection(sync_log *log, qbr_error *error);

/** @p schema is from sync_resolve_schema(). */
qbr_status sync_delete_schema_selection(sync_log *log, const char *schema, qbr_error *error);

/** How a capture differs from the selection that is stored for its schema, as sync_selection_option
 * flags. An option that was given for the table with --table is no difference. */
typedef struct sync_schema_difference {
    unsigned schema_options;   /* The options that the schema has. */
    unsigned wider_options;    /* The capture may send data that the schema's option excludes. */
    unsigned narrower_options; /* The capture may exclude data that the schema's option sends. */
} sync_schema_difference;

/** No transaction may be open. */
qbr_status sync_compare_with_schema(sync_log *log, const sync_capture *capture,
                                    sync_schema_difference *out, qbr_error *error);

/** For a table of @p schema that has no capture: fails if a restored node may have lost an option
 * of that schema, which the run does not give. The evidence is the source's copy, or a capture that
 * has such an option. */
qbr_status sync_check_lost_schema_options(sync_log *log, const char *schema, qbr_error *error);

#endif
