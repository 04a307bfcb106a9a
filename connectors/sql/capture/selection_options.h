/* The options --columns and --where, as values and as flags. */
#ifndef QB_SQL_CAPTURE_SELECTION_OPTIONS_H
#define QB_SQL_CAPTURE_SELECTION_OPTIONS_H

#include "sql/capture/log.h"

/** The values of --columns and --where. Either is nullptr if it is not given. */
typedef struct sync_selection {
    const char *columns;
    const char *where;
} sync_selection;

/** The options that can refer to a column, as flags. */
typedef enum sync_selection_option {
    SYNC_OPTION_COLUMNS = 1,
    SYNC_OPTION_WHERE = 2
} sync_selection_option;

/** Returns the names of @p options, one or both of those flags, for a message. */
const char *sync_get_option_names(unsigned options);

/** Returns the sync_selection_option flags of the options that @p layout has. */
unsigned sync_get_used_options(const sync_layout *layout);

/** Whether the value of @p option is only @p keyword, in any case. */
bool sync_is_keyword(const char *option, const char *keyword);

/** Returns the --columns value @p list, which may be nullptr, in the form of
 * `stored->sent_columns`. Sets `arena->failed` if out of memory. */
qb_span sync_parse_column_list(const sync_layout *stored, const char *list, qb_arena *arena);

/** Whether the --where value @p where, which may be nullptr, has the text of the condition of
 * @p stored. */
bool sync_is_stored_condition(const sync_log *log, const sync_layout *stored, const char *where);

/** Returns @p selection, with each value replaced that @p overrides has. */
sync_selection sync_override_selection(sync_selection selection, sync_selection overrides);

/** Returns @p selection without --columns '*' and --where true. */
sync_selection sync_remove_clearing_options(sync_selection selection);

/** Returns the sync_selection_option flags of the values that @p selection has. */
unsigned sync_get_given_options(sync_selection selection);

/** Whether @p columns has a name that @p allowed lacks. Each is a record of column names, or "no
 * value" for every column. Sets `arena->failed` if out of memory. */
bool sync_has_extra_column(qb_span columns, qb_span allowed, qb_arena *arena);

/** Sets @p out to the sync_selection_option flags of the options under which @p definition may send
 * data that @p reference excludes. */
qbr_status sync_compare_options(const char *reference, const char *definition, unsigned *out,
                                qbr_error *error);

static inline sync_selection sync_get_run_selection(const sync_log *log)
{
    return (sync_selection){log->options.columns, log->options.where};
}

#endif
